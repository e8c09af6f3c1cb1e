"""Callbacks, printing, checks and progress bars."""

import io
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait
from plait import debug, lax
from plait import numpy as pnp
from plait.engine.ir.fingerprint import fingerprint

SCALAR = plait.ShapeDtypeStruct((), float)
both_ways = pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])


@pytest.mark.parametrize(
    ("method", "shapes"),
    [
        (None, [((2,), ())] * 3),
        ("sequential", [((2,), ())] * 3),
        ("expand_dims", [((3, 2), (1,))]),
        ("broadcast_all", [((3, 2), (3,))]),
    ],
)
def test_vmap_methods(method, shapes):
    seen, rows = [], np.arange(6.0).reshape(3, 2)

    def scaled_sum(x, factor):
        seen.append((x.shape, factor.shape))
        return x.sum(-1) * factor

    def lane(x):
        return plait.pure_callback(scaled_sum, SCALAR, x, factor=2.0, vmap_method=method)

    assert_array_equal(plait.jit(plait.vmap(lane))(rows), 2 * rows.sum(1))
    assert seen == shapes


def test_trees_static_leaves_and_run_time_sizes():
    def host(tree, label):
        return {"sorted": np.sort(tree["x"]), "letters": [len(label)]}

    @plait.jit
    def f(x):
        positive = x[x > 0]
        declared = {"sorted": plait.ShapeDtypeStruct(positive.shape, float), "letters": [0]}
        return plait.pure_callback(host, declared, {"x": positive}, "four")

    result = f(np.array([3.0, -1.0, 2.0]))
    assert result["sorted"].tolist() == [2.0, 3.0]
    assert result["letters"] == [4]


@both_ways
@pytest.mark.parametrize(
    ("returned", "error"),
    [
        (np.zeros(2), plait.ShapeError),
        (np.float32(0), plait.DTypeError),
        (None, plait.DTypeError),
        ((0.0, 0.0), plait.ShapeError),
    ],
)
def test_a_result_must_be_as_declared(wrap, returned, error):
    with pytest.raises(error, match="declared"):
        wrap(lambda: plait.pure_callback(lambda: returned, SCALAR))()


def test_an_exception_keeps_its_type_and_the_function_stays_usable():
    def picky(x):
        if x > 5:
            raise KeyError("too large")
        return x + 1

    count = plait.jit(
        lambda n: lax.fori_loop(0, n, lambda i, x: plait.pure_callback(picky, SCALAR, x), 0.0)
    )
    with pytest.raises(KeyError, match="too large"):
        count(10)
    assert count(3) == 3


def test_a_callback_may_use_plait_and_keep_or_change_its_arguments():
    kept = []

    def host(x):
        kept.append(x)
        x += 1
        return plait.jit(plait.grad(lambda y: (y**2).sum()))(x)

    def step(x, _):
        return plait.io_callback(host, x, x) + x, None

    assert plait.jit(lambda x: lax.scan(step, x, length=2)[0])(np.ones(1)) == 17
    assert np.concatenate(kept).tolist() == [2.0, 6.0]


def test_a_bare_callback_has_a_derivative_only_if_none_is_needed():
    def f(x):
        return plait.pure_callback(np.sin, SCALAR, x)

    with pytest.raises(plait.DerivativeError, match="pure_callback has no derivative"):
        plait.grad(f)(1.0)
    assert plait.grad(lambda x: pnp.where(f(x) > 0, x, -x))(1.0) == 1


def test_equal_callbacks_make_equal_programs():
    def traced(function, label):
        return fingerprint(plait.make_program(lambda x: debug.callback(function, x, label))(1.0))

    first, second = [], []
    assert traced(first.insert, "a") == traced(first.insert, "a")
    assert traced(first.insert, "a") != traced(second.insert, "a")
    assert traced(first.insert, "a") != traced(first.insert, "b")


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        plait.grad,
        lambda f: plait.grad(plait.checkpoint(f)),
        lambda f: plait.jacfwd(plait.grad(plait.jit(f))),
        lambda f: plait.grad(plait.grad(f)),
    ],
)
@both_ways
def test_effects_happen_once_and_in_order(wrap, transform):
    seen = []

    def step(x):
        debug.callback(lambda v: seen.append(float(v)), x)
        plait.io_callback(lambda: seen.append("next"), None)
        return x * x

    wrap(transform(lambda x: lax.while_loop(lambda y: y < 10, step, x)))(2.0)
    assert seen == [2.0, "next", 4.0, "next"]


@both_ways
def test_only_lanes_that_take_a_branch_print(wrap, capsys):
    def lane(x):
        lax.cond(x > 0, lambda: debug.print("{:.1f} of {all}", x, all=np.arange(2)), lambda: None)

    wrap(plait.vmap(lane))(np.array([1.0, -2.0, 3.0]))
    assert capsys.readouterr().out == "1.0 of [0 1]\n3.0 of [0 1]\n"


@pytest.mark.parametrize(
    "arguments", [("{} {}", 1.0), ("{x}", 1.0), ("{:d}", 1.0), ("x:", 1.0), (1.0,)]
)
def test_a_bad_format_fails_while_tracing(arguments):
    with pytest.raises(plait.PlaitError, match="format"):
        plait.make_program(lambda: debug.print(*arguments))()


def shrink(x):
    def step(i, y):
        debug.check(y > 0, "step {} reached {value:.2f}", i, value=y)
        return y - 1

    return lax.fori_loop(0, 3, step, x)


@pytest.mark.parametrize("transform", [lambda f: f, plait.grad])
@both_ways
def test_a_check_names_its_line_and_values(wrap, transform):
    function = wrap(plait.vmap(transform(shrink)))
    x = np.full(50, 9.0, np.float32)
    function(x)
    x[37] = 1.75
    with pytest.raises(plait.CheckError, match=r"step 2 reached -0\.25\n.*in step\n.*debug\.check"):
        function(x)


def test_a_check_with_scalars_is_native_and_outlives_its_result():
    assert not plait.make_program(shrink)(1.0).calls_python
    with pytest.raises(plait.CheckError):
        plait.jit(lambda x: (shrink(x), x)[1])(1.0)


@both_ways
def test_a_check_formats_any_values(wrap):
    def fails(*values):
        with pytest.raises(plait.CheckError) as caught:
            wrap(lambda *xs: debug.check(np.array([True, False]), "{} " * len(xs), *xs))(*values)
        assert caught.value.source.file == __file__
        return str(caught.value).splitlines()[0]

    assert fails(True, np.uint64(2**64 - 1), np.int8(-3)) == f"True {2**64 - 1} -3 "
    assert fails(np.arange(2), 1j) == "[0 1] 1j "


@both_ways
def test_a_check_that_is_not_reached_does_not_fail(wrap):
    def lane(x):
        lax.cond(x > 0, lambda: debug.check(False, "positive {braces}"), lambda: None)
        lax.fori_loop(0, x.astype(int), lambda i, _: debug.check(x > 0, "looped"), None)

    wrap(plait.vmap(lane))(-np.ones(20))
    with pytest.raises(plait.CheckError, match=r"positive \{braces\}"):
        wrap(plait.vmap(lane))(np.arange(20.0) - 18)
    with pytest.raises(plait.DTypeError, match="truth values"):
        debug.check(1.0, "a number")


def test_a_progress_bar_calls_back_rarely_and_serves_every_run(monkeypatch):
    tqdm, advances, screen = pytest.importorskip("tqdm.auto").tqdm, [], io.StringIO()
    original = tqdm.update
    monkeypatch.setattr(tqdm, "update", lambda bar, n: (advances.append(n), original(bar, n)))
    bar = debug.ProgressBar(1003, updates=4, file=screen, desc="fit")

    def run(x):
        return lax.fori_loop(0, 1003, lambda i, y: (bar.step(i), y + 1)[1], x)

    compiled = plait.jit(plait.grad(run))
    assert compiled(0.0) == compiled(1.0) == 1
    assert advances == [1, 250, 251, 251, 250] * 2
    plait.vmap(run)(np.zeros(3))
    assert sum(advances) == 3 * 1003
    assert screen.getvalue().count("\n") == 3
    assert "fit: 100%" in screen.getvalue()


def test_a_progress_bar_can_be_closed_early():
    pytest.importorskip("tqdm")
    screen = io.StringIO()
    bar = debug.ProgressBar(100, file=screen)

    @plait.jit
    def run(stop):
        lax.while_loop(lambda i: i < stop, lambda i: (bar.step(i), i + 1)[1], 0)
        bar.close()

    run(30)
    assert "30/100" in screen.getvalue().split("\r")[-1]


def test_a_progress_bar_says_that_it_needs_tqdm(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(plait.UnsupportedError, match="pip install tqdm"):
        debug.ProgressBar(10)
