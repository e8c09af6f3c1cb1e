"""Passes over large arrays: how many there are, and what they copy."""

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp
import plait.scipy.signal
from plait import lax
from tests.engine.compiler.explaining import explained, inside_loops

rng = np.random.default_rng(0)


def neighbours(u):
    return u[2:, 1:-1] + 2 * u[:-2, 1:-1] + u[1:-1, 2:] - u[1:-1, :-2]


def test_windows_of_a_volume_are_read_in_place():
    report = explained(lambda u: u[1:, :-1, 1:] - u[:-1, 1:, :-1], rng.normal(size=(20, 20, 20)))
    assert report.copies == []


def test_the_transpose_of_a_stencil_takes_two_passes():
    def diffused(u):
        step = lambda _, u: u.at[1:-1, 1:-1].add(0.1 * neighbours(u))  # noqa: E731
        return pnp.sum(lax.fori_loop(0, 3, step, u) * np.arange(50.0))

    report = explained(plait.grad(diffused), rng.normal(size=(40, 50)))
    assert len(inside_loops(report, "kernel")) == 4  # Each has a loop over rows, and one inside.
    assert inside_loops(report, "copy") == []


def test_adding_to_windows_leaves_the_rest_as_it_is():
    def twice(u, v):
        return u.at[1:].add(v * v).at[2:].add(v[1:] * 3).at[1:].add(-v)

    u, v = np.full(100, -0.0), np.r_[np.inf, rng.normal(size=98)]
    expected = u.copy()
    with np.errstate(invalid="ignore"):
        expected[1:] += v * v
        expected[2:] += v[1:] * 3
        expected[1:] += -v
    result = plait.jit(twice)(u, v)
    assert_allclose(result, expected)
    assert np.signbit(result[0])


@pytest.mark.parametrize("shapes", [[(500,), (9,)], [(500,), (70,)], [(30, 40), (3, 4)]])
def test_the_gradient_of_a_convolution_holds_no_windows(shapes):
    x, kernel = (rng.normal(size=shape) for shape in shapes)
    weights = rng.normal(size=np.add(*shapes) - 1)
    slopes = plait.grad(lambda *xs: pnp.sum(plait.scipy.signal.convolve(*xs) * weights), (0, 1))
    for slope, other in zip(plait.jit(slopes)(x, kernel), (kernel, x), strict=True):
        assert_allclose(slope, scipy.signal.correlate(weights, other, "valid"), atol=1e-10)
    for buffer in plait.explain(slopes)(x, kernel).buffers:
        assert np.prod([int(n) for n in buffer[len("float64[") : -1].split(",")]) < 2 * x.size


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shape", [(50, 30), (1, 70), (3, 9, 20)])
def test_sums_down_columns_go_by_whole_rows(shape, reverse):
    axis, x = len(shape) - 2, rng.normal(size=shape)
    report = explained(lambda x: lax.cumsum(x, axis, reverse), x)
    assert "inner=1" in str(report.fused)
    order = slice(None, None, -1 if reverse else 1)
    expected = np.cumsum(x[..., order, :], axis)[..., order, :]
    assert_allclose(plait.jit(lambda x: lax.cumsum(x, axis, reverse))(x), expected)


@pytest.mark.parametrize("length", [19, 45, 700, 100_013])
def test_the_last_few_elements_are_folded_once(length):
    x = rng.integers(1, 99, length).astype(float)
    total, largest, doubled = plait.jit(lambda x: (x.sum(), x.max(), 2 * x))(x)
    assert (total, largest) == (x.sum(), x.max())
    assert_array_equal(doubled, 2 * x)


@pytest.mark.parametrize("place", [0, 17, 44])
def test_an_extreme_is_nan_wherever_one_lies(place):
    x = np.where(np.arange(45) == place, np.nan, 1.0)
    assert np.isnan(plait.jit(lambda x: (x.max(), x.min()))(x)).all()


@pytest.mark.parametrize("shape", [(100_003,), (301, 333), (2, 70_001), (7, 150, 90)])
def test_large_copies_run_on_threads(shape):
    def moved(x):
        return x.T, pnp.concatenate([x, x[::-1]], -1), pnp.full(shape, x.ravel()[0])

    assert "plait_run_tasks" in explained(moved, rng.normal(size=shape)).llvm


def test_the_totals_of_chunks_are_merged_in_blocks():
    bins, weights = rng.integers(20_001, size=2_000_000), rng.integers(9, size=2_000_000) / 1.0
    totals = plait.jit(lambda i, w: pnp.zeros(20_001).at[i].add(w))(bins, weights)
    assert_array_equal(totals, np.bincount(bins, weights, 20_001))


def test_binary_searches_run_in_simd_lanes():
    table, queries = np.sort(rng.normal(size=201)), np.r_[rng.normal(size=98), np.nan, -np.inf]
    (kernel,) = explained(pnp.searchsorted, table, queries).kernels
    assert "at a time" in kernel


def test_padding_writes_each_element_once():
    report = explained(lambda x: pnp.pad(x[1:], (0, 1)), rng.normal(size=500))
    assert "fill" not in [step.kind for step in report.steps]


@pytest.mark.parametrize("extreme", [pnp.maximum, pnp.minimum])
def test_an_extreme_of_two_zeros_is_the_second(extreme):
    zeros = np.array([0.0, -0.0] * 20)
    assert_array_equal(np.signbit(plait.jit(extreme)(zeros, -zeros)), np.signbit(-zeros))
