"""A call that recurs outside `jit` is replayed, which must not show in its results."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp
from plait.engine.core.traces import Eager

REPEATS = 12
GRID = np.array([[0.1, -2.0, 0.0], [np.nan, 100.0, 0.5]])
ARRAYS = [
    *(pnp.array(GRID, dtype) for dtype in (float, np.float32, np.complex64, bool)),
    pnp.array([3, -100, 7], np.int8),
    pnp.asarray(0.1),
    pnp.mean(0.1, dtype=np.float32),
]
OPERANDS = [*ARRAYS, GRID[0], 0.1, -0.0, 1e300, 2, True]


def outcome(function, *args, **named):
    try:
        result = function(*args, **named)
    except (TypeError, ValueError) as error:
        return type(error)
    return result.type, result.weak_type, np.asarray(result).tobytes()


def assert_always_the_same(function, *args, **named):
    plain = function
    while hasattr(plain, "__wrapped__"):
        plain = plain.__wrapped__
    expected = outcome(plain, *args, **named)
    for _ in range(REPEATS):
        assert outcome(function, *args, **named) == expected, (args, named)


@pytest.mark.parametrize("name", ["add", "divide", "maximum", "less", "equal", "dot", "outer"])
def test_pairs_of_any_kinds(name):
    for x, y in itertools.product(OPERANDS, repeat=2):
        assert_always_the_same(getattr(pnp, name), x, y)


def test_bounds_and_choices_of_any_kinds():
    for x, y in itertools.product(OPERANDS, repeat=2):
        assert_always_the_same(pnp.clip, x, max=y)
        assert_always_the_same(pnp.where, ARRAYS[3], x, y)


@pytest.mark.parametrize("name", ["sum", "max", "mean", "std", "cumsum", "sort", "any"])
def test_one_array_along_an_axis(name):
    for x, axis in itertools.product(ARRAYS, [None, 0, -1]):
        assert_always_the_same(getattr(pnp, name), x, axis=axis)


def test_a_replay_reads_new_values_and_applies_no_primitive(monkeypatch):
    def call(x, scale):
        return (scale * pnp.sin(x)).mean(axis=0) @ x.sum(0)

    x = pnp.array(np.nan_to_num(GRID))
    for _ in range(REPEATS):
        call(x, 1.0)
    y = np.arange(6.0).reshape(2, 3)
    monkeypatch.delattr(Eager, "apply")
    assert_allclose(call(pnp.array(y), 3.0), (3 * np.sin(y)).mean(0) @ y.sum(0))


def test_a_float_that_is_an_option_keeps_its_meaning():
    x = np.array([3.0, -4.0])
    for order in [1.0] * REPEATS + [2.0, np.inf]:
        assert_allclose(pnp.linalg.norm(pnp.array(x), order), np.linalg.norm(x, order))


def test_a_result_does_not_follow_a_numpy_argument():
    x = np.arange(3, dtype=np.uint8)
    results = [pnp.abs(x) for _ in range(REPEATS)]
    x[:] = 9
    assert_array_equal(results, [[0, 1, 2]] * REPEATS)


def test_a_dtype_that_only_the_function_can_convert():
    assert all(pnp.any(np.ones(3, np.float16)) for _ in range(REPEATS))


def test_errors_and_transformations_after_many_calls():
    x = pnp.array([1.0, 4.0])
    for _ in range(REPEATS):
        pnp.sqrt(x + x)
    with pytest.raises(plait.ShapeError):
        x + pnp.ones(3)
    assert_allclose(plait.grad(lambda y: pnp.sqrt(y).sum())(x), [0.5, 0.25])
    plait.config.update("debug_nans", True)
    try:
        with pytest.raises(plait.NanError):
            pnp.sqrt(-x)
    finally:
        plait.config.update("debug_nans", False)
