"""Every function of `plait.scipy.stats` against SciPy."""

import importlib
from functools import partial

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import plait
from plait.scipy import stats
from tests.function_table import Entry, assert_covered, case, edge, positive, real, seed, whole

seed(__name__)
INF, NAN = np.inf, np.nan
POINTS = np.array([-INF, -8, -1, 0, 0.3, 1, 2, 7, 45, INF, NAN])
LEVELS = np.array([-0.1, 0, 1e-9, 0.5, 0.99, 1, 1.5, NAN])
# Shapes, and an interval inside the support.
CONTINUOUS = {
    "beta": ((2.5, 0.7), (0.1, 0.9)),
    "cauchy": ((), (-3, 3)),
    "chi2": ((3.0,), (0.5, 6)),
    "expon": ((), (0.2, 3)),
    "gamma": ((2.2,), (0.2, 6)),
    "gennorm": ((1.4,), (-2, 2)),
    "gumbel_l": ((), (-2, 2)),
    "gumbel_r": ((), (-2, 2)),
    "laplace": ((), (-2, 2)),
    "logistic": ((), (-3, 3)),
    "norm": ((), (-3, 3)),
    "pareto": ((2.5,), (1.2, 4)),
    "t": ((3.5,), (-2, 2)),
    "truncnorm": ((-1.0, 2.0), (-0.8, 1.8)),
    "uniform": ((), (0.1, 0.9)),
    "vonmises": ((1.5,), (-3, 3)),
    "wrapcauchy": ((0.4,), (0.5, 6)),
}
DISCRETE = {
    "bernoulli": (0.3,),
    "betabinom": (7, 1.5, 2.5),
    "binom": (7, 0.3),
    "geom": (0.3,),
    "nbinom": (2.5, 0.4),
    "poisson": (3.2,),
}
# These loop, and take long to compile, so the gamma distribution stands for them in slopes.
LOOPING = {"beta": "", "gamma": "logsf", "t": "", "chi2": "", "gennorm": ""}
LOOPING |= {"binom": "", "nbinom": ""}


def compare_values(name, methods, *arguments):
    ours, theirs = getattr(stats, name), getattr(scipy.stats, name)
    for method in filter(partial(hasattr, ours), methods.split()):
        with np.errstate(all="ignore"):
            expected = getattr(theirs, method)(*arguments)
        assert_allclose(getattr(ours, method)(*arguments), expected, 1e-10, 1e-15, err_msg=method)


def compare_compiled_slopes(name, methods, *arguments):
    """One sum stands for all the functions. Floats are differentiated, and integers are not."""
    methods = [method for method in methods.split() if hasattr(getattr(stats, name), method)]
    varied = [k for k, x in enumerate(arguments) if np.asarray(x).dtype.kind == "f"]

    def total(module, *arguments):
        functions = [getattr(getattr(module, name), method) for method in methods]
        return sum(k * f(*arguments).sum() for k, f in enumerate(functions, 1))

    value, slopes = plait.jit(plait.value_and_grad(partial(total, stats), varied))(*arguments)
    assert_allclose(value, total(scipy.stats, *arguments), 1e-11)
    for k, slope in zip(varied, slopes, strict=True):
        ahead, behind = (
            total(scipy.stats, *arguments[:k], arguments[k] + step, *arguments[k + 1 :])
            for step in (1e-6, -1e-6)
        )
        assert_allclose(slope.sum(), (ahead - behind) / 2e-6, 1e-6, 1e-7)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_distribution(name):
    shapes, (low, high) = CONTINUOUS[name]
    x = 0.5 + 2 * real(2, low=low, high=high)
    compare_values(name, "logpdf pdf cdf sf logcdf logsf", x, *shapes, 0.5, 2.0)
    methods = "logpdf " + LOOPING.get(name, "pdf cdf sf logcdf logsf")
    compare_compiled_slopes(name, methods, x, *shapes, 0.5, 2.0)
    if hasattr(getattr(stats, name), "ppf") and (name not in LOOPING or name == "gamma"):
        compare_compiled_slopes(name, "ppf", np.array([0.2, 0.9]), *shapes, 0.5, 2.0)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_ends_of_the_support_and_invalid_parameters(name):
    # The second row has a negative scale, and the third a last shape that is too low.
    *shapes, scale = (np.full((3, 1), value) for value in (*CONTINUOUS[name][0], 1.0))
    scale[1] = -1
    if shapes:
        shapes[-1][2] = -5
    for methods, x in (("pdf", POINTS[1:-2]), ("cdf sf", POINTS), ("ppf isf", LEVELS)):
        compare_values(name, methods, x, *shapes, 0, scale)


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_distribution(name):
    counts = np.array([-2, 0, 0.5, 1, 2, 7, 8, 60, NAN])
    compare_values(name, "logpmf pmf cdf sf", counts, *DISCRETE[name], 1)
    methods = "logpmf " + LOOPING.get(name, "cdf")
    compare_compiled_slopes(name, methods, np.array([1, 1]), *DISCRETE[name])


def light(name, *cases, **options):
    return Entry(name, *cases, order=1, run_time_sizes=False, vmap=False, **options)


def covariance(size):
    root = real(size, size)
    return root @ root.T + np.eye(size)


def symmetrised(f, x, mean, cov):
    return f(x, mean, (cov + cov.T) / 2)


def normalised(f, x, alpha):
    return f(x / x.sum(0), alpha)


TIES = np.array([[3.0, 1, 3, 2], [1, 1, NAN, 2], [3, 2, NAN, 2]])
OTHERS = [
    Entry(
        "multivariate_normal.logpdf",
        case(real(2, 4, 3), real(3), covariance(3)),
        case(real(4, 3), real(3), positive(3)),
        case(real(4, 3), real(3), positive()),
        case(real(4), real(), positive()),
        through=symmetrised,
        order=1,
    ),
    light("multivariate_normal.pdf", case(real(2), real(2), covariance(2)), through=symmetrised),
    Entry("dirichlet.logpdf", case(positive(3, 4), positive(3)), through=normalised),
    light("dirichlet.pdf", case(np.array([0.2, 0.3]), positive(3))),
    Entry(
        "multinomial.logpmf",
        case(np.array([[1, 0, 4], [2, 2, 1]]), 5, positive(3)),
        through=lambda f, x, n, p: f(x, n, p / p.sum()),
    ),
    light("multinomial.pmf", edge(np.array([[1, 4], [2, 2], [-1, 6]]), 5, np.array([0.25, 0.75]))),
    light("bernoulli.ppf", edge(np.array([-1, 0.2, 0.7, 0.8, 1]), 0.3)),
    light("poisson.entropy", case(np.array([0.1, 4.0, 55.0, 70.0])), tolerance=1e-11),
    Entry(
        "mode",
        edge(whole(5, 4, low=0, high=2)),
        edge(TIES, axis=None, keepdims=True),
        edge(TIES, nan_policy="omit"),
        edge(TIES, 1, keepdims=True),
        vmap=False,
        run_time_sizes=False,
        through=lambda f, *args, **kwargs: tuple(1.0 * x for x in f(*args, **kwargs)),
    ),
    Entry(
        "rankdata",
        edge(TIES, axis=0),
        vmap=False,
    ),
    Entry("sem", case(real(5, 2)), edge(TIES, 1, 0, "omit", keepdims=True)),
]


@pytest.mark.parametrize("entry", OTHERS, ids=str)
def test_function(entry):
    entry.check(stats, scipy.stats)


def test_every_name_has_an_entry():
    assert_covered(stats.__all__, OTHERS, exempt=[*CONTINUOUS, *DISCRETE, "gaussian_kde"])


@pytest.mark.parametrize("method", ["average", "min", "max", "dense", "ordinal"])
def test_ranks_of_ties(method):
    for options in ({"axis": 1, "nan_policy": "omit"}, {"nan_policy": "omit"}):
        expected = scipy.stats.rankdata(TIES, method, **options)
        assert_allclose(stats.rankdata(TIES, method, **options), expected)


def test_a_batch_of_covariances():
    x, covs = real(4, 2), np.stack([covariance(2) for _ in range(4)])
    expected = [
        scipy.stats.multivariate_normal.logpdf(p, cov=c) for p, c in zip(x, covs, strict=True)
    ]
    assert_allclose(stats.multivariate_normal.logpdf(x, np.zeros(2), covs), expected, 1e-12)


@pytest.mark.parametrize("method", [None, "silverman", 0.4])
def test_kernel_density_estimate(method):
    data, weights, points, cov = real(2, 30), positive(30), real(2, 5), covariance(2)
    ours, theirs = (m.gaussian_kde(data, method, weights) for m in (stats, scipy.stats))

    def measures(kde):
        integrals = [kde.integrate_gaussian(points[:, 0], cov), kde.integrate_kde(kde)]
        return [kde(points), kde.logpdf(points[:, 0]), kde.inv_cov, *integrals]

    for found, expected in zip(plait.jit(measures)(ours), measures(theirs), strict=True):
        assert_allclose(found, expected, 1e-11)


def test_resampled_points_follow_the_estimate():
    data = real(20)
    kde, expected = stats.gaussian_kde(data), scipy.stats.gaussian_kde(data).integrate_box_1d(0, 1)
    points = np.asarray(kde.resample(plait.random.key(0), (20_000,)))
    assert points.shape == (1, 20_000)
    assert_allclose(kde.integrate_box_1d(0, 1), expected, 1e-12)
    assert abs(np.mean((points > 0) & (points < 1)) - expected) < 0.015


@pytest.mark.parametrize(
    ("name", "shapes"),
    [("gamma", (0.05,)), ("gamma", (3e6,)), ("beta", (900.0, 2000.0)), ("t", (2.5,)),
     ("t", (INF,)), ("truncnorm", (-INF, -50.0))],
)  # fmt: skip
def test_quantiles_invert_far_tails(name, shapes):
    distribution, q = getattr(stats, name), np.array([1e-12, 1e-3, 0.5, 0.9])
    assert_allclose(distribution.logcdf(distribution.ppf(q, *shapes), *shapes), np.log(q), 1e-9)


def test_logarithms_of_tails_stay_finite_where_the_tails_underflow():
    assert_allclose(stats.gamma.logsf(2000.0, 2.0), np.log(2001) - 2000, 1e-14)
    assert_allclose(stats.beta.logcdf(1e-200, 3.0, 1.0), 3 * np.log(1e-200), 1e-14)
    assert_allclose(stats.gumbel_r.logsf(900.0), -900, 1e-14)


def test_points_off_the_support_and_infinite_bounds_leave_gradients_finite():
    def loss(scale):
        cuts = stats.norm.cdf(np.array([-INF, 1.0, INF]), 0, scale).sum()
        density = stats.gamma.pdf(np.array([-1.0, 2.0]), 1 + scale).sum()
        return cuts + density + stats.truncnorm.logpdf(2.0, scale, INF)

    assert_allclose(plait.grad(loss)(1.5), (loss(1.5 + 1e-6) - loss(1.5 - 1e-6)) / 2e-6, 1e-7)


@pytest.mark.parametrize(("name", "shapes"), [("laplace", ()), ("cauchy", ()), ("t", (3.0,))])
def test_slopes_at_the_centre_of_symmetric_distributions(name, shapes):
    ours, density = getattr(stats, name), getattr(scipy.stats, name).pdf(0, *shapes)
    assert_allclose(plait.grad(ours.cdf)(0.0, *shapes), density, 1e-12)
    assert_allclose(plait.grad(ours.ppf)(0.5, *shapes), 1 / density, 1e-12)


def test_curvature_of_the_logistic_density_at_its_centre():
    assert_allclose(plait.hessian(stats.logistic.logpdf)(0.0), -0.5, 1e-14)


def test_single_precision_is_kept():
    x = np.float32([0.25, 0.5])
    for value in (stats.norm.logpdf(x, 1, 2.0), stats.t.ppf(x, 3), stats.poisson.cdf(2, x)):
        assert value.dtype == np.float32


def test_distributions_import_as_modules():
    assert importlib.import_module("plait.scipy.stats.norm").logpdf == stats.norm.logpdf


def test_bad_arguments_are_explained():
    with pytest.raises(TypeError, match=r"parameters are \(a, loc=0, scale=1\)"):
        stats.gamma.logpdf(1.0, shape=2.0)
    with pytest.raises(ValueError, match="does not fit"):
        stats.multivariate_normal.logpdf(np.ones(2), np.ones(2), np.eye(3))
    with pytest.raises(NotImplementedError, match="positive definite"):
        stats.multivariate_normal.logpdf(np.ones(2), np.ones(2), np.eye(2), allow_singular=True)
