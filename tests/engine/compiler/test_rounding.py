"""A value is the same wherever it is used, and `+ - * / sqrt` give NumPy's bits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp
from plait import grad, jit, lax
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.indexing import Scatter
from plait.engine.primitives.slices import UpdateSlice

rng = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(), (3,), (8,), (1001,), (40, 3)])
def test_arithmetic_gives_numpys_bits(dtype, shape):
    def formula(xp, a, b, c):
        return a * b + c, a * b - c * a, xp.sqrt(a * a + b * b) / 3 - c / a

    operands = rng.normal(size=(3, *shape)).astype(dtype)
    for found, wanted in zip(
        jit(formula, static_argnums=0)(pnp, *operands), formula(np, *operands), strict=True
    ):
        assert_array_equal(found, wanted)


def test_a_mask_on_a_grid_selects_what_numpy_selects():
    @jit
    def after(dt, t0):
        t = pnp.arange(100) * dt
        return t[t - t0 > 0], pnp.argmin(abs(t - t0)), t

    t = np.arange(100) * 0.1
    for k in range(99):
        later, nearest, _ = after(0.1, k * 0.1)
        assert_array_equal(later, t[t - k * 0.1 > 0])
        assert nearest == k


@pytest.mark.parametrize("name", ["sin", "exp", "log", "tanh", "arctan", "cbrt", "sinc", "cumsum"])
@pytest.mark.parametrize("count", [5, 100, 1000])
def test_a_folded_constant_equals_the_computed_value(name, count):
    function, x = getattr(pnp, name), rng.uniform(0.1, 9, count)
    assert jit(lambda y: function(y) == function(x))(x).all()


def test_many_small_constants_are_folded_to_the_computed_values():
    x = rng.uniform(0.1, 9, 100)
    gaps = jit(lambda y: pnp.stack([pnp.exp(float(v)) for v in x]) - pnp.exp(y))
    assert not gaps(x).any()
    assert len(plait.explain(gaps)(x).fused.equations) < 10


@pytest.mark.parametrize("name", ["sin", "exp", "log1p", "tanh", "arcsinh"])
def test_scalar_code_equals_vector_code(name):
    function, x = getattr(pnp, name), rng.uniform(0.1, 9, 500)

    def one_by_one(x):
        return lax.scan(lambda c, v: (0 * function(v + c), function(v + c)), 0.0, x)[1]

    assert_array_equal(jit(one_by_one)(x), jit(function)(x))


def test_the_count_of_a_constant_mask_matches_the_mask():
    """Python reads the count through NumPy, whose `exp` differs from plait's in some last bits."""
    x = np.linspace(0.1, 9, 2000)
    limits = np.exp(x)

    @jit
    def above():
        values = pnp.exp(x)
        return values[values > limits], values - limits

    selected, gaps = above()
    assert len(selected) == np.sum(np.asarray(gaps) > 0)


SUMS = {
    "sum": lambda w: pnp.sum(w),
    "dot": lambda w: w @ pnp.ones_like(w),
    "columns": lambda w: w.reshape(-1, 25).sum(0)[3],
    "product": lambda w: pnp.prod(1 + w / 64),
    "bins": lambda w: pnp.zeros(2).at[pnp.arange(w.size) % 2].add(w)[0],
    "short": lambda w: w.reshape(-1, 10).sum(1)[3],
}
RECOMPUTING = {
    "scan": lambda step, x, rows: lax.scan(step, x, rows),
    "checkpointed scan": lambda step, x, rows: lax.scan(step, x, rows, checkpoint=True),
    "checkpoint": lambda step, x, rows: lax.scan(plait.checkpoint(step), x, rows),
}


@pytest.mark.parametrize("loop", RECOMPUTING.values(), ids=RECOMPUTING)
@pytest.mark.parametrize("total", SUMS.values(), ids=SUMS)
def test_the_backward_pass_sees_the_sums_of_the_forward_pass(total, loop):
    """Each step's limit is that step's own sum, so only its last bit decides."""

    def f(x, rows, limits):
        def step(x, row):
            w, limit = row
            found = total(w)
            # Work that only the forward pass does, and that shares the sum's loop.
            extra = pnp.sum(pnp.sin(pnp.exp(w)))
            return pnp.where(found == limit, 1.0, 2.0) * x, (found, extra)

        return loop(step, x, (rows, limits))

    rows, both = rng.normal(size=(6, 204_800)), jit(plait.value_and_grad(f, has_aux=True))
    sums = both(1.0, rows, np.zeros(6))[0][1][0]
    (value, _), slope = both(1.0, rows, sums)
    assert value == slope == 1


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(16, 16), (21, 37), (70, 19)])
def test_a_recomputed_product_does_not_depend_on_where_its_matrix_lies(shape, dtype):
    """A backward pass gets a dense copy of a matrix that the forward pass read transposed."""
    matrix, vector = rng.normal(size=shape).astype(dtype), rng.normal(size=shape[1]).astype(dtype)
    times = Dot(0, 1, repeatable=True)
    both = jit(lambda a, flipped, v: (times(a, v), times(flipped.T, v)))
    by_rows, by_columns = both(matrix, matrix.T.copy(), vector)
    assert_array_equal(by_rows, by_columns)
    assert_allclose(by_columns, matrix @ vector, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("step", "start", "terms"),
    [
        (lambda c, x: c * x, 0.0, np.full(5000, 1.2)),
        (lambda c, x: c * x, 1e300, np.full(1500, 0.5)),
        (lambda c, x: c + x, 2.0**53, np.ones(300_000)),
        (lambda c, x: c - x * x, np.float32(1), rng.random(5000, np.float32)),
        (lambda c, x: c + x, np.zeros(50), rng.normal(size=(9000, 50))),
    ],
)
def test_a_carry_keeps_the_order_of_the_steps(step, start, terms):
    expected = start
    for term in terms:
        expected = step(expected, term)
    assert_array_equal(lax.scan(lambda c, x: (step(c, x), None), start, terms)[0], expected)


def test_the_cotangent_of_a_product_keeps_its_order():
    factors = np.tile([1e200, 1e-200], 500)
    slope = jit(grad(lambda c: lax.scan(lambda c, x: (c * x, None), c, factors)[0]))(1.0)
    assert float(slope) == pytest.approx(1)


def test_a_gradients_sum_over_steps_may_run_in_any_order():
    def total(a, xs):
        return lax.map(lambda x: pnp.sin(a * x), xs).sum()

    assert plait.explain(grad(total))(0.5, np.ones(1000)).loops == []


LONG_SUMS = {
    "columns": lambda x: pnp.sum(x, 0)[0],
    "wide columns": lambda x: pnp.sum(pnp.tile(x, (1, 10)), 0)[0],
    "cumsum": lambda x: pnp.cumsum(x[:, 0])[-1],
    "cumsum down columns": lambda x: pnp.cumsum(pnp.tile(x, (1, 5)), 0)[-1, 0],
    "product": lambda x: (pnp.tile(x, (1, 10)).T @ pnp.ones((len(x), 20), x.dtype))[0, 0],
    "bins": lambda x: pnp.bincount(pnp.zeros(len(x), int), x[:, 0], length=1)[0],
    "gradient": lambda x: grad(
        lambda a: lax.scan(lambda c, v: (c / 2, c + a * v[0]), a * 0, x)[1].sum()
    )(x[0, 0]),
}


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "jit"])
@pytest.mark.parametrize("total", LONG_SUMS.values(), ids=LONG_SUMS)
def test_long_sums_in_single_precision(total, wrap):
    """Added one by one in single precision, these terms come out 1% too large."""
    found = wrap(total)(pnp.full((1_000_000, 2), 0.1, np.float32))
    assert found.dtype == np.float32
    assert float(found) == pytest.approx(1e5, rel=1e-4)


@pytest.mark.parametrize(
    "write",
    [
        lambda x, i: Scatter()(x, x[0], i),
        lambda x, i: UpdateSlice((plait.engine.core.traces.dim_of(i),), (20,), (1,))(x, x[:20]),
    ],
)
def test_a_store_never_trusts_its_index(write):
    with pytest.raises(IndexError, match="was stopped"):
        jit(write)(np.ones(100), np.int64(10**9))
