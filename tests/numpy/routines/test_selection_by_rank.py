"""Long rows, from which `median`, `partition` and `top_k` select without a sort."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp

LENGTH = 131
WRAPS = pytest.mark.parametrize(
    "wrap",
    [lambda f: f, plait.jit, lambda f: plait.jit(f, dynamic_axes={0: (None, "n")})],
    ids=["eager", "jit", "run-time size"],
)


def rows(dtype):
    rng, ramp = np.random.default_rng(0), np.arange(LENGTH) - 60
    patterns = [ramp, -ramp, abs(ramp), 0 * ramp, *rng.integers(0, 4, (4, LENGTH))]
    patterns += list(30 * rng.normal(size=(20, LENGTH)))
    if np.dtype(dtype).kind == "f":
        patterns += list(rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0], (8, LENGTH)))
        patterns += [np.nan * ramp, np.where(ramp == 3, 1, np.nan)]
    return np.array(patterns).astype(dtype)


@WRAPS
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_top_k_is_the_start_of_a_stable_sort(wrap, dtype):
    x = rows(dtype)
    rising = np.argsort(x, stable=True)
    falling = LENGTH - 1 - np.argsort(x[:, ::-1], stable=True)[:, ::-1]
    uses = [(1, "largest"), (7, "largest"), (8, "smallest"), (LENGTH, "smallest")]
    results = wrap(lambda x: [pnp.top_k(x.T, k, axis=0, mode=mode) for k, mode in uses])(x)
    for (k, mode), (values, positions) in zip(uses, results, strict=True):
        expected = (falling if mode == "largest" else rising)[:, :k]
        assert_array_equal(positions.T, expected.astype(np.int32), strict=True)
        assert_array_equal(values.T, np.take_along_axis(x, expected, -1), strict=True)


@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_partition_at_every_rank(dtype):
    x, ordered = rows(dtype), np.sort(rows(dtype))
    compiled = plait.jit(lambda x, k: (pnp.partition(x, k), pnp.argpartition(x, k)))
    for k in range(-1, LENGTH):
        values, order = map(np.asarray, compiled(x, k))
        assert_array_equal(order, pnp.argpartition(x, k))
        assert_array_equal(values, np.take_along_axis(x, order, -1))
        parts = [np.sort(part) for part in np.split(values, [k % LENGTH, k % LENGTH + 1], -1)]
        assert_array_equal(np.concatenate(parts, -1), ordered)


@WRAPS
def test_quantiles_agree_with_those_of_sorted_rows(wrap):
    def quantiles(x, q):
        return pnp.quantile(x, q, -1), pnp.nanquantile(x, q, -1)

    x, levels, wrapped = rows("f8"), np.linspace(0, 1, 40), wrap(quantiles)
    got = np.concatenate([wrapped(x, q) for q in levels.reshape(-1, 2)], 1)
    assert_allclose(got, quantiles(x, levels), rtol=1e-13, atol=1e-13)
    finite = ~np.isinf(x).any(-1)
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(got[1][:, finite], np.nanquantile(x[finite], levels, -1), atol=1e-12)


def test_the_median_of_a_short_or_empty_selection():
    median = plait.jit(lambda x, limit: pnp.median(x[x < limit]))
    assert_array_equal([median(np.arange(9.0), k) for k in range(4)], [np.nan, 0, 0.5, 1])


def test_derivatives_go_to_the_elements_that_a_stable_sort_picks():
    x = rows("f8")[:12, :-1]
    expected = np.zeros_like(x)
    np.put_along_axis(expected, np.argsort(x, stable=True)[:, 64:66], 0.5, -1)
    assert_array_equal(plait.jit(plait.vmap(plait.grad(pnp.median)))(x), expected)
    assert_array_equal(plait.grad(lambda x: pnp.median(x, 1).sum())(x), expected)


def test_nothing_sorts():
    def selections(x):
        return pnp.median(x), pnp.partition(x, 3), plait.lax.top_k(x, 3)

    program = plait.make_program(selections)(np.ones(200))
    assert "sort" not in {equation.operation.name for equation in program.walk()}
    assert plait.explain(selections)(np.ones(200)).callbacks == []


def test_top_k_refuses_bad_arguments():
    with pytest.raises(plait.ShapeError, match="top 4 of 3"):
        pnp.top_k(np.ones(3), 4)
    with pytest.raises(plait.ShapeError, match="top 2 of 1"):
        plait.jit(lambda x: pnp.top_k(x[x < 1], 2))(np.arange(50.0))
    with pytest.raises(plait.errors.PlaitError):
        pnp.top_k(np.ones(3), -1)
    with pytest.raises(ValueError, match="mode"):
        pnp.top_k(np.ones(3), 1, mode="least")


def test_minmax():
    x = np.array([[2, 5, 1], [3, -7, 9]])
    assert_array_equal(pnp.minmax(x, 1), [[1, -7], [5, 9]])
    assert_array_equal(pnp.minmax(x, initial=(0, 20), where=x > 0), [0, 20])
    assert_array_equal(pnp.minmax(x, initial=10, keepdims=True), [[[-7]], [[10]]])
