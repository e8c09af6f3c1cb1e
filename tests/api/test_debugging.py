import logging
import traceback
from xml.etree import ElementTree

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax


@pytest.fixture
def debug_nans(monkeypatch):
    monkeypatch.setattr(plait.config, "debug_nans", True)


def files_in(error):
    return {frame.filename for frame in traceback.extract_tb(error.__traceback__)}


def mismatched(x):
    return lax.scan(lambda c, row: (c + (row * pnp.ones(5)).sum(), None), 0.0, x)[0]


@pytest.mark.parametrize(
    "transform", [plait.jit, plait.grad, lambda f: plait.jit(plait.grad(f)), lambda f: f]
)
def test_tracebacks_hold_only_the_users_frames(transform):
    with pytest.raises(plait.ShapeError) as caught:
        transform(mismatched)(np.ones((2, 3)))
    assert files_in(caught.value) == {__file__}


def test_a_users_own_error_is_trimmed_too_unless_asked_otherwise(monkeypatch):
    failing = plait.jit(plait.vmap(lambda x: {}["missing"]))
    with pytest.raises(KeyError) as caught:
        failing(np.ones(2))
    assert files_in(caught.value) == {__file__}
    monkeypatch.setattr(plait.config, "full_tracebacks", True)
    with pytest.raises(KeyError) as caught:
        failing(np.ones(2))
    assert len(files_in(caught.value)) > 1


@pytest.mark.parametrize("transform", [plait.jit, lambda f: f])
def test_debug_nans_names_the_line_inside_a_loop(debug_nans, transform):
    def step(total, x):
        root = pnp.sqrt(x)
        return total + root, root

    with pytest.raises(FloatingPointError, match=r"(?s)sqrt\(-1.0\).*root = pnp.sqrt"):
        transform(lambda xs: lax.scan(step, 0.0, xs))(np.arange(200.0, -3, -1))


def test_debug_nans_names_the_line_of_a_backward_pass(debug_nans):
    def masked(x):
        root = pnp.sqrt(x)
        return ((x > 0) * root).sum()

    with pytest.raises(plait.NanError, match=r"root = pnp.sqrt"):
        plait.jit(plait.grad(masked))(np.array([1.0, 0.0]))


def test_debug_nans_passes_over_discarded_and_given_nans(debug_nans):
    def function(x):
        hidden = pnp.where(x > 0, pnp.log(x), 0.0)
        return hidden + (x - x) / (x + 1)

    with pytest.raises(plait.NanError, match=r"divide\(0.0, 0.0\) made a NaN at index \(1,\)"):
        plait.jit(function)(np.array([1.0, -1.0]))
    assert np.isnan(plait.jit(lambda x: x + 1)(np.nan))


def test_debug_nans_runs_effects_once(debug_nans):
    seen = []

    def function(x):
        plait.debug.callback(seen.append, x)
        return pnp.log(x)

    with pytest.raises(plait.NanError):
        plait.jit(function)(-1.0)
    assert seen == [-1.0]


def test_the_log_says_why_a_function_is_compiled_again(monkeypatch, caplog):
    monkeypatch.setattr(plait.config, "log_compiles", True)
    scaled = plait.jit(lambda data, power: data["x"] ** power, static_argnames="power")
    with caplog.at_level(logging.WARNING, "plait"):
        for size, power in [(2, 2), (2, 2), (3, 2), (3, 4)]:
            scaled({"x": np.ones(size)}, power)
    first, resized, restated = caplog.messages
    assert "is new" in first
    assert "argument data['x'] is f64[3], not f64[2]" in resized
    assert "static arguments {1: 4}" in restated


def two_phases(x, w):
    hidden = pnp.tanh(x @ w)
    return pnp.sum(hidden**2)


def test_explain_lists_kernels_with_their_lines_and_draws_them():
    report = plait.explain(two_phases)(np.ones((300, 40)), np.ones((40, 50)))
    assert report.products == ["float64[300,40,50]"]
    lines = {s.line for step in report.steps if step.kind == "kernel" for s in step.sources}
    assert lines == {two_phases.__code__.co_firstlineno + k for k in (1, 2)}
    assert "define i32 @program" in report.llvm
    assert "program:" in report.assembly
    drawing = ElementTree.fromstring(f"<div>{report._repr_html_()}</div>")
    assert any(text.startswith("kernel over 300") for text in drawing.itertext())


def test_explain_shows_callbacks():
    def function(x):
        return plait.pure_callback(np.sin, x, x)

    assert plait.explain(function)(1.0).callbacks == ["pure_callback"]


def test_profile_counts_runs_and_divides_the_time_by_line():
    def repeated(x, w):
        return lax.fori_loop(0, 7, lambda i, total: total + two_phases(x + total, w), 0.0)

    report = plait.profile(repeated)(np.ones((30, 40)), np.ones((40, 50)))
    assert {k.runs for k in report.kernels if k.name.startswith("dot")} == {7}
    assert sum(report.lines.values()) == pytest.approx(sum(k.seconds for k in report.kernels))
    assert "hidden = pnp.tanh(x @ w)" in repr(report)


def test_without_jit_the_bodies_of_loops_and_branches_see_values():
    seen = []

    def step(total, x):
        seen.append(float(lax.stop_gradient(x)))
        total = lax.cond(x > 1, lambda: total * x, lambda: seen.append("small") or total)
        return lax.while_loop(lambda t: bool(t < 5), lambda t: 2 * t, total), total

    def function(xs):
        total, history = lax.scan(step, 1.0, xs, reverse=True)
        return total + history[0]

    with plait.disable_jit():
        value, slope = plait.jit(plait.value_and_grad(function))(np.array([3.0, 0.5]))
    assert (value, slope.tolist(), seen) == (48, [16, 0], [0.5, "small", 3.0])
