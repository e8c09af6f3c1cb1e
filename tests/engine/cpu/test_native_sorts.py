"""Compiled sorts of long rows, against NumPy's stable sort."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait
import plait.numpy as pnp
from plait import lax
from plait.engine import tuning

PART = tuning.SORTED_PER_TASK
LENGTHS = [0, 1, 2, 15, 63, 64, 65, 129, 1000, 1025, 4097, 20_000]


def patterns(dtype, length):
    rng, ramp = np.random.default_rng(length), np.arange(length)
    bits = rng.integers(0, 256, length * np.dtype(dtype).itemsize, np.uint8)
    yield bits % 2 == 1 if dtype == "?" else bits.view(dtype)  # With NaNs of both signs.
    yield from ((x - 3).astype(dtype) for x in (-ramp, 0 * ramp, rng.integers(0, 9, length)))
    if np.dtype(dtype).kind == "f":
        yield rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, -1.0], length).astype(dtype)
    if np.dtype(dtype).itemsize == 8:  # Clusters whose members differ only in their lowest bits.
        centres = rng.integers(-(2**62), 2**62, 1 + length // 50)
        yield (rng.choice(centres, length) + rng.integers(0, 40, length)).view(dtype)


def falling_order(x):
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], stable=True)[..., ::-1]


def assert_sorted(x, values, order):
    assert_array_equal(order, np.argsort(x, stable=True))
    assert_array_equal(values, x[order], strict=True)
    if x.dtype.kind == "f":
        assert_array_equal(np.signbit(values)[values == 0], np.signbit(x[x == 0]))


def both_sorts(x):
    return pnp.sort(x), pnp.argsort(x)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u8", "u4", "i1", "u2", "?"])
def test_every_dtype_at_run_time_lengths(dtype):
    compiled = plait.jit(both_sorts, dynamic_axes={0: ("n",)})
    for length in LENGTHS:
        for x in patterns(dtype, length):
            assert_sorted(x, *map(np.asarray, compiled(x)))


@pytest.mark.parametrize(
    ("dtype", "length"), [("f8", 13), ("i8", 100), ("f4", PART + 1), ("f8", 9 * PART + 77)]
)
def test_static_lengths(dtype, length):
    compiled = plait.jit(both_sorts)
    for x in patterns(dtype, length):
        assert_sorted(x, *map(np.asarray, compiled(x)))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_top_k_for_any_k(dtype):
    compiled = plait.jit(lambda x, k: lax.top_k(x, k)[1], dynamic_axes={0: ("n",)})
    for length in (64, 1003, 5000):
        for x in patterns(dtype, length):
            for k in (0, 1, 16, 17, length // 5, length // 4, length - 1, length):
                assert_array_equal(compiled(x, k), falling_order(x)[:k])


def test_several_keys_along_a_leading_axis():
    rng = np.random.default_rng(0)
    first, second = rng.integers(0, 2, (2, 300, 5)) == 1, rng.integers(0, 4, (2, 300, 5)) / 2
    carried = rng.normal(size=first.shape) + 1j

    def sorts(*xs):
        return *lax.sort(xs, 1, num_keys=2), pnp.argsort(xs[1], 1, descending=True)

    *results, falling = plait.jit(sorts)(first, second, carried)
    order = np.lexsort((second, first), 1)
    for result, x in zip(results, (first, second, carried), strict=True):
        assert_array_equal(result, np.take_along_axis(x, order, 1))
    assert_array_equal(falling, np.argsort(-second, 1, stable=True))
    assert plait.explain(sorts)(first, second, carried).callbacks == []


def test_the_gradient_of_sorted_examples_follows_the_ranks():
    x, weights = np.random.default_rng(0).normal(size=(3, 200)), np.arange(200.0)
    slopes = plait.jit(plait.vmap(plait.grad(lambda x: pnp.sort(x) @ weights)))(x)
    assert_array_equal(slopes, np.argsort(np.argsort(x)))
