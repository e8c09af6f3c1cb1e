"""Scatters with the hint that their indices are sorted."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait
import plait.numpy as pnp
from plait import ops

SEGMENTS = 300


def cases(dtype):
    rng = np.random.default_rng(0)
    for count, used in [(0, 1), (271, 9), (272, 9), (5000, 1), (5000, 40), (3001, 299), (900, 299)]:
        ids, values = rng.integers(-1, used + 2, count), rng.integers(-9, 9, count).astype(dtype)
        yield from ((values, np.sort(ids)), (values, ids))  # The hint may be untrue.


@pytest.mark.parametrize(
    ("function", "ufunc", "start", "dtype"),
    [
        (ops.segment_sum, np.add, 0, "f8"),
        (ops.segment_sum, np.add, 0, "i2"),
        (ops.segment_max, np.maximum, -np.inf, "f4"),
    ],
)
def test_each_value_reaches_its_segment(function, ufunc, start, dtype):
    compiled = plait.jit(
        lambda x, ids: function(x, ids, SEGMENTS, indices_are_sorted=True),
        dynamic_axes={0: ("n",), 1: ("n",)},
    )
    for values, ids in cases(dtype):
        expected, kept = np.full(SEGMENTS, start, dtype), (ids >= 0) & (ids < SEGMENTS)
        ufunc.at(expected, ids[kept], values[kept])
        assert_array_equal(compiled(values, ids), expected, strict=True)


def totals(values, ids):
    return pnp.zeros(SEGMENTS).at[ids].add(values, indices_are_sorted=True)


IDS = np.arange(3000) // 10


def test_a_nan_stays_in_its_segment():
    values = np.where(np.arange(3000) == 777, np.nan, 1.0)
    assert_array_equal(plait.jit(totals)(values, IDS), np.bincount(IDS, values))
    assert "scatter_runs" in str(plait.explain(totals)(values, IDS).program)


def test_the_hint_composes_with_vmap_and_grad():
    values = np.arange(6000.0).reshape(2, 3000)
    slopes = plait.jit(plait.vmap(plait.grad(lambda x: pnp.sum(totals(x, IDS) ** 2))))(values)
    assert_array_equal(slopes, [2 * np.bincount(IDS, row)[IDS] for row in values])
