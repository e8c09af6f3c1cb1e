"""What keeps the work of compiling in proportion to a program. `benchmarks/scaling.py` times it."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax
from plait.engine import tuning
from plait.engine.compiler.lowering import parallel
from plait.engine.compiler.passes.groups import Group
from plait.engine.control.loops.loop import Loop
from tests.engine.compiler.explaining import explained

rng = np.random.default_rng(0)


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or original(*a, **k))
    return calls


def function_lengths(report):
    return [text.count("\n") for text in report.llvm.split("\ndefine ")]


def test_one_update_of_many_leaves_is_recorded_and_generated_once(monkeypatch):
    def update(params, slopes):
        return [p - 0.1 * g / pnp.sqrt(g * g + 1) for p, g in zip(params, slopes, strict=True)]

    leaves = list(rng.normal(size=(60, 20, 7)))
    recorded = counted(monkeypatch, Group, "_record_body")
    generated = counted(monkeypatch, parallel._Independent, "run")
    report = plait.explain(update)(leaves, leaves)
    assert (len(report.kernels), len(recorded), len(generated)) == (60, 1, 1)
    explained(update, leaves, leaves[::-1])


def test_kernels_that_differ_in_a_constant_share_their_code(monkeypatch):
    def smoothed(x):
        for k in range(30):
            x = x[::-1] * (0.9 + k / 1000) + pnp.sin(x)
        return x

    generated = counted(monkeypatch, parallel._Independent, "run")
    plait.explain(smoothed)(x := rng.normal(size=100))
    assert len(generated) <= 3
    explained(smoothed, x)


@pytest.mark.parametrize("place", ["at the top", "in a loop", "in a branch", "in SIMD lanes"])
def test_a_long_function_is_cut_into_parts(monkeypatch, place):
    monkeypatch.setattr(tuning, "LONGEST_FUNCTION", 400)
    choices = np.random.default_rng(1).integers(0, 1000, size=(700, 3))
    operations = [pnp.minimum, pnp.maximum, lambda a, b: (a + b) / 2, lambda a, b: a * b]

    def tangle(x):
        values = [x, 1 - x, x / 3]
        for kind, a, b in choices:
            values.append(operations[kind % 4](values[-1 - a % 3], values[b % len(values)]) + 0.01)
        return sum(values) / len(values)

    function, x = {
        "at the top": (tangle, 0.3),
        "in a loop": (lambda x: lax.fori_loop(0, 3, lambda i, y: tangle(pnp.cos(y)), x), 0.3),
        "in a branch": (lambda x: lax.cond(x > 0, tangle, pnp.negative, x), 0.3),
        "in SIMD lanes": (plait.vmap(tangle), rng.uniform(0.2, 0.4, size=50)),
    }[place]
    lengths = function_lengths(explained(function, x))
    assert len(lengths) > 3
    assert max(lengths) < 2 * tuning.LONGEST_FUNCTION


def test_a_costly_function_of_a_small_array_is_written_once():
    z = rng.normal(size=(2, 3, 4)) + 1j
    small, flat = (sum(function_lengths(explained(pnp.power, x, x))) for x in (z, z.ravel()))
    assert small < 2 * flat
    explained(plait.vmap(pnp.power), *[np.stack([z] * 9)] * 2)


TRANSFORMS = {
    "grad": plait.grad,
    "jvp": lambda f: lambda x: plait.jvp(f, (x,), (1.0,))[1],
    "vmap": lambda f: lambda x: plait.vmap(f)(x * pnp.ones(100)).sum(),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_nested_accumulators_are_not_staged_twice_a_level(monkeypatch, name):
    def nested(depth, x):
        if depth == 0:
            return x * x
        return lax.fori_loop(0, 2, lambda i, total: total + nested(depth - 1, x), 0.0)

    stagings = counted(monkeypatch, Loop, "restaged")
    result = plait.jit(TRANSFORMS[name](lambda x: nested(11, x)))(1.0)
    assert result == 2**11 * (100 if name == "vmap" else 2)
    assert len(stagings) < 500


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_delay_line_is_followed_in_one_go(monkeypatch, name):
    def delayed(x):
        return lax.scan(lambda c, _: ((x, *[2 * v for v in c[:-1]]), None), (0.0,) * 40, length=50)

    stagings = counted(monkeypatch, Loop, "restaged")
    result = plait.jit(TRANSFORMS[name](lambda x: delayed(x)[0][-1]))(1.0)
    assert result == 2**39 * (100 if name == "vmap" else 1)
    assert len(stagings) < 15


def test_a_tangent_stops_where_a_delay_line_stops_it():
    def delayed(x):
        def step(c, _):
            return (x, *c[:4], lax.stop_gradient(c[4]), pnp.sqrt(c[5])), None

        final = lax.scan(step, (0.0,) * 7, length=9)[0]
        return final[4] + final[6]

    assert plait.jit(lambda x: plait.jvp(delayed, (x,), (1.0,))[1])(0.0) == 1


def test_explain_times_the_passes_and_the_driver_dumps_them(monkeypatch, tmp_path):
    monkeypatch.setenv("PLAIT_DUMP_DIR", str(tmp_path / "dumps"))
    report = plait.explain(lambda x: pnp.exp(x).sum())(np.ones(100))
    assert list(report.seconds)[:2] == ["trace", "simplify"]
    assert list(report.seconds)[-1] == "llvm"
    assert "fuse" in repr(report).splitlines()[-1]
    (text,) = (tmp_path / "dumps").glob("*-print.ll")
    assert text.read_text() == report.llvm
