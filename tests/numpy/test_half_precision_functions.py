"""float16 and bfloat16 in the libraries. The function tables try each function on a few of them."""

import itertools
import pickle

import ml_dtypes
import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp
from plait import lax, nn, optimizers, random
from plait.experimental.ode import odeint
from plait.scipy import special, stats
from plait.scipy.optimize import minimize
from plait.scipy.sparse.linalg import cg
from plait.test_util import check_grads
from tests.function_table import HALVES

each_half = pytest.mark.parametrize("dtype", HALVES, ids=str)
OTHERS = "bool uint8 int8 int32 uint64 int64 float32 float64 complex64 complex128"


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        yield jax


def assert_rounded(actual, expected, dtype, steps=1):
    """`actual` has `dtype`, and is within so many of its steps of `expected`."""
    assert actual.dtype == dtype
    limits = ml_dtypes.finfo(dtype)
    tolerances = steps * float(limits.eps), steps * float(limits.smallest_subnormal)
    assert_allclose(np.asarray(actual, float), np.asarray(expected, float), *tolerances)


@each_half
def test_questions_about_the_dtype_have_the_answers_of_jax(jax, dtype):
    kinds = [np.floating, np.inexact, np.number, np.generic, np.integer, np.complexfloating]
    names = ["real floating", "numeric", "integral", ("bool", dtype), np.float32]

    def answers(xp):
        own, others = getattr(xp, dtype.name), [*OTHERS.split(), *HALVES, int, float, complex]
        return (
            [xp.result_type(own, other) for other in others],
            [xp.issubdtype(dtype, other) for other in [*kinds, *others]],
            [xp.issubdtype(other, own) for other in [*kinds, *others]],
            [xp.isdtype(dtype, name) for name in names],
            [float(getattr(xp.finfo(own), name)) for name in ("eps", "max", "tiny", "nmant")],
            [xp.can_cast(own, np.float32), xp.can_cast(np.float32, own), own == dtype],
            [own(1.5).dtype, xp.zeros(2, dtype.name).dtype, xp.array([own(1), own(2)]).dtype],
            [repr(xp.array([0.1, 300], own)), str(own(0.1)), f"{own(0.1):.3f}", own(0.1).item()],
        )

    assert answers(pnp) == answers(jax.numpy)


@each_half
def test_an_array_keeps_its_dtype_in_a_pickle_and_a_file(dtype, tmp_path):
    x = pnp.array([0.5, -3], dtype)
    pnp.save(tmp_path / "x.npy", x)
    for copy in (pickle.loads(pickle.dumps(x)), pnp.load(tmp_path / "x.npy")):
        assert_rounded(copy * 2, [1, -6], dtype, 0)


# Counts and squares of these exceed float16's range, and their sums bfloat16's precision.
LARGE = np.random.default_rng(0).normal(300, 400, 70_000)
FORMULAS = {
    "mean": lambda xp, x: xp.mean(x),
    "std": lambda xp, x: xp.std(x),
    "var": lambda xp, x: xp.var(x / 4),
    "nanstd": lambda xp, x: xp.nanstd(x, ddof=1),
    "average": lambda xp, x: xp.average(x, weights=abs(x)),
    "corrcoef": lambda xp, x: xp.corrcoef(x, abs(x)),
    "quantile": lambda xp, x: xp.quantile(x, 0.999),
    "norm": lambda xp, x: xp.linalg.norm(x[:9000]),
    "einsum": lambda xp, x: xp.einsum("i,i,->", x[:900], x[:900], x[0] / 2048 / 2048),
    "round": lambda xp, x: xp.round(x / 4, 3),
    "linspace": lambda xp, x: xp.linspace(abs(x[0]), abs(x[1]), x.size),
    "polyfit": lambda xp, x: xp.polyfit(x[:50], abs(x[:50]), 1),
    "pad": lambda xp, x: xp.pad(x, 1, "mean"),
    "sort": lambda xp, x: xp.sort(x),
    "unique": lambda xp, x: xp.unique(x),
    "bincount": lambda xp, x: xp.bincount(np.arange(x.size) % 2, x / 1024),
    "convolve": lambda xp, x: xp.convolve(abs(x[:999]) / 1024, abs(x[:900]) / 1024, "valid"),
}


@each_half
@pytest.mark.parametrize("name", FORMULAS)
def test_intermediate_values_may_exceed_the_dtype(name, dtype):
    x = LARGE.astype(dtype)
    expected = FORMULAS[name](np, x.astype(float))
    assert_rounded(FORMULAS[name](pnp, pnp.asarray(x)), expected, dtype)


@each_half
def test_formulas_of_nn_and_scipy_are_rounded_once(dtype):
    def formulas(x, counts):
        return (
            nn.log_softmax(x / 1024),
            special.logsumexp(x / 1024),
            lax.cumlogsumexp(abs(x[:2000]) / 1024),
            nn.standardize(x).max(),
            optimizers.global_norm({"w": x[:900]}),
            plait.grad(lambda x: nn.gelu(x).sum())(abs(x) + 300),
            stats.norm.logpdf(x, 300, 400),
            stats.poisson.logpmf(counts, 200),
        )

    x, counts = LARGE.astype(dtype), np.arange(190, 210).astype(dtype)
    wide = x.astype(float)
    expected = (
        scipy.special.log_softmax(wide / 1024),
        scipy.special.logsumexp(wide / 1024),
        np.logaddexp.accumulate(abs(wide[:2000]) / 1024),
        scipy.stats.zscore(wide).max(),
        np.linalg.norm(wide[:900]),
        np.ones_like(wide),
        scipy.stats.norm.logpdf(wide, 300, 400),
        scipy.stats.poisson.logpmf(counts.astype(float), 200),
    )
    for actual, wanted in zip(plait.jit(formulas)(x, counts), expected, strict=True):
        assert_rounded(actual, wanted, dtype)


@each_half
def test_a_wider_result_that_is_asked_for_is_not_rounded(dtype):
    x, third = pnp.ones(3, dtype).at[0].set(0), np.float32(1 / 3)
    for actual in (
        pnp.linspace(x[0], x[1], 4, True, False, np.float32)[1],
        1 - pnp.mean(x, dtype=np.float32),
        pnp.polyval(x[::-1], pnp.float32(0)) + third,
        pnp.dot(x, x, preferred_element_type=np.float32) / 6,
        lax.conv(x[None, None], x[None, None], [1], "VALID", None, np.float32)[0, 0, 0] / 6,
    ):
        assert_rounded(actual, third, np.dtype(np.float32))


@each_half
def test_counts_and_positions_stay_exact(dtype):
    x = pnp.zeros(70_001, dtype)
    assert pnp.histogram(x, 1)[0].tolist() == [70_001]
    assert nn.one_hot(x[0] + 4096, 5000).sum() == 1
    assert plait.grad(pnp.max)(x[:4096])[0] == 1 / 4096


@each_half
def test_functions_of_the_bits(dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        wide = x.astype(float)
        x, wide = x[np.isfinite(wide)], wide[np.isfinite(wide)]
        powers = np.random.default_rng(0).integers(-300, 300, x.size)
        scaled = np.ldexp(wide, powers).astype(dtype)
    for actual, expected in zip(pnp.frexp(x), np.frexp(wide), strict=True):
        assert_array_equal(np.asarray(actual, float), expected)
    assert_rounded(pnp.ldexp(x, powers), scaled, dtype, 0)
    assert_array_equal(pnp.signbit(x), np.signbit(wide))
    limits = ml_dtypes.finfo(dtype)
    assert pnp.spacing(dtype.type(1)) == limits.eps
    assert pnp.nan_to_num(dtype.type(np.inf)) == limits.max
    pair = lax.bitcast_convert_type(pnp.array([0, 1], dtype), np.uint32)
    assert pair == int(np.ones((), dtype).view(np.uint16)) << 16


@each_half
def test_solvers_converge(dtype):
    start = {"a": pnp.array([1.0, 2.0], dtype)}
    path = odeint(lambda y, t: {"a": -y["a"]}, start, pnp.array([0, 1], dtype))
    assert_rounded(path["a"][1], np.array([1, 2]) / np.e, dtype)
    found = minimize(lambda y: pnp.sum((y["a"] - 300) ** 2), start, method="BFGS")
    assert_rounded(found.x["a"], [300, 300], dtype)
    assert_rounded(cg(pnp.array([[4, 1], [1, 3]], dtype), start["a"])[0], [1 / 11, 7 / 11], dtype)


@each_half
def test_derivatives_can_be_checked(dtype):
    check_grads(pnp.sin, (pnp.array([0.5, 1.0], dtype),), order=2)
    with pytest.raises(AssertionError):
        check_grads(lambda x: 4 * lax.stop_gradient(x) + x, (pnp.array([0.5, 1.0], dtype),), 1)


@each_half
@pytest.mark.parametrize("point", [[0, 0], [3, 4]])
def test_the_square_of_a_length_is_smooth(point, dtype):
    for square in (lambda r: r**2, lambda r: r * r):
        curvature = plait.hessian(lambda x, square=square: square(pnp.linalg.norm(x)))
        actual = np.asarray(curvature(pnp.array(point, dtype)), float)
        assert_allclose(actual, 2 * np.eye(2), atol=4 * float(ml_dtypes.finfo(dtype).eps))


@each_half
def test_cotangents_of_complex_results_have_the_dtype(dtype):
    def spectrum(x):
        return pnp.fft.rfft(x) + lax.complex(x, x)

    (pulled,) = plait.linear_transpose(spectrum, pnp.ones(2, dtype))(pnp.ones(2, np.complex64))
    assert_rounded(pulled, [3, 1], dtype)


@each_half
def test_the_bridge_to_jax(jax, dtype):
    from plait import interop

    x = jax.numpy.array([0.5, 3], dtype)
    for bridge in (interop.to_jax, interop.as_jax):
        value, gradient = jax.jit(jax.value_and_grad(bridge(lambda x: pnp.sum(x * x))))(x)
        assert_rounded(value, 9.25, dtype, 0)
        assert_rounded(gradient, [1, 6], dtype, 0)


@each_half
def test_the_simple_samplers_draw_what_jax_does(jax, dtype):
    def samples(library, name, *parameters):
        return getattr(library, name)(library.key(1), *parameters, shape=(999,), dtype=dtype)

    assert_rounded(samples(random, "uniform"), samples(jax.random, "uniform"), dtype, 0)
    for name in ("normal", "exponential", "laplace"):
        assert_rounded(samples(random, name), samples(jax.random, name), dtype, 2)


@each_half
def test_every_sampler_gives_finite_samples_of_the_dtype(dtype):
    by_parameters = {
        (): "uniform normal exponential cauchy laplace logistic gumbel maxwell rademacher",
        (3,): "pareto rayleigh lognormal wald gamma loggamma chisquare t generalized_normal ball "
        "poisson orthogonal",
        (2, 3): "weibull_min truncated_normal double_sided_maxwell beta f",
        (1, 2, 3): "triangular",
        (9, 0.5): "binomial",
        ((1, 2),): "dirichlet",
        ((0, 0), ((2, 1), (1, 2))): "multivariate_normal",
    }
    for parameters, names in by_parameters.items():
        for name in names.split():
            drawn = getattr(random, name)(random.key(0), *parameters, shape=(500,), dtype=dtype)
            assert drawn.dtype == dtype, name
            assert pnp.isfinite(drawn).all(), name


@each_half
def test_the_coarse_dtype_biases_no_choice_and_no_gamma_sample(dtype):
    key, count = random.key(0), 200_000
    p = pnp.array([2.0**-12, 1], dtype)
    for is_rare in (
        random.bernoulli(key, p[0], (count,)),
        random.categorical(key, pnp.log(p), shape=(count,)) == 0,
        random.choice(key, 2, (count,), p=p) == 0,
    ):
        assert scipy.stats.binomtest(int(is_rare.sum()), count, 2.0**-12).pvalue > 1e-3
    samples = random.gamma(key, 1000, (20_000,), dtype)
    assert_allclose(np.asarray(samples, float).std(), 1000**0.5, 0.02)


@each_half
def test_transformations_compose(dtype):
    def loss(w, xs):
        def step(h, x):
            h = pnp.tanh(w @ h + pnp.where(x > 0, pnp.sqrt(x), 0))
            return h, h[:3] @ h[3:6]

        return lax.scan(plait.checkpoint(step), xs[0], xs)[1].sum()

    def everything(w, xs):
        gradients = plait.vmap(plait.grad(loss), (None, 0))(w, xs)
        return gradients, plait.hessian(loss, 1)(w, xs[0])

    rng = np.random.default_rng(0)
    given = (rng.normal(0, 0.2, (14, 14)).astype(dtype), rng.uniform(-1, 2, (2, 3, 14)).round() * 2)
    given = [x.astype(dtype) for x in given]
    expected = plait.jit(everything)(*(x.astype(float) for x in given))
    for actual, wanted in zip(plait.jit(everything)(*given), expected, strict=True):
        assert actual.dtype == dtype
        tolerance = 8 * float(ml_dtypes.finfo(dtype).eps) * float(abs(wanted).max())
        assert_allclose(np.asarray(actual, float), wanted, atol=tolerance)


@each_half
def test_repeated_eager_calls_keep_their_results(dtype):
    x = pnp.full(512, 1 + 2**-7, dtype)
    for function, _ in itertools.product([pnp.sum, pnp.mean, lambda x: x @ x], range(12)):
        assert_rounded(function(x), function(pnp.asarray(x, float)), dtype)


@each_half
def test_checks_report_values(dtype):
    checked = plait.jit(lambda x: plait.debug.check(x > 0, "it is {:.2f}", x))
    with pytest.raises(plait.CheckError, match=r"it is -1\.50"):
        checked(pnp.array(-1.5, dtype))
