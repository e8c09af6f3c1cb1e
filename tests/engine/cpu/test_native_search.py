"""Many searches in one table, which compiled code answers from a tree."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait
import plait.numpy as pnp


def both_sides(xp, table, queries):
    return [xp.searchsorted(table, queries, side) for side in ("left", "right")]


def drawn(dtype, size):
    rng = np.random.default_rng(size)
    x = rng.integers(-100, 2000, size).astype(dtype)
    if x.dtype.kind == "f":
        x[::7] = rng.choice([np.nan, np.inf, -np.inf, -0.0, 0.0], x[::7].size)
    return x


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1"])
def test_run_time_lengths_around_each_level(dtype):
    compiled = plait.jit(lambda *xs: both_sides(pnp, *xs), dynamic_axes={0: ("n",), 1: ("m",)})
    for length in (0, 1, 15, 16, 17, 255, 256, 257, 4096, 4097, 70_001):
        for count in (0, 3, 5001):
            table, queries = np.sort(drawn(dtype, length)), drawn(dtype, count)
            assert_array_equal(compiled(table, queries), both_sides(np, table, queries))


def test_operands_with_gaps():
    def searches(xp, table, queries):
        return both_sides(xp, table[::2], queries.T[1:])

    table, queries = np.sort(drawn("f8", 3001)), drawn("f8", 9000).reshape(90, 100)
    compiled = plait.jit(lambda *xs: searches(pnp, *xs))
    assert_array_equal(compiled(table, queries), searches(np, table, queries))


def test_an_unsorted_table_gives_positions_in_range():
    found = plait.jit(pnp.searchsorted)(drawn("f8", 1001), drawn("f8", 3000))
    assert 0 <= found.min() <= found.max() <= 1001
