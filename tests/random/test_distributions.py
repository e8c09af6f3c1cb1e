"""Samplers against SciPy's distributions, against JAX's numbers, and under transformations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import plait
from plait import random
from tests.jax_records import from_jax

KEY, SAMPLES, SIGNIFICANCE = random.key(11), 4000, 1e-3
WEIGHTS = np.array([0.1, 0.0, 0.6, 0.3])
COVARIANCE = np.array([[2.0, 0.6], [0.6, 1.0]])
LOGITS = np.log([[0.1, 0.2, 0.7], [0.5, 0.25, 0.25]])


def weighted(weights):
    return stats.rv_discrete(values=(range(len(weights)), weights))


# The name, the keywords but `shape`, and the law of the samples or of a function of them.
LAWS = [
    ("uniform", {"minval": -1.0, "maxval": 3.0}, stats.uniform(-1, 4)),
    ("normal", {}, stats.norm()),
    ("normal", {"dtype": "complex128"}, stats.expon(), lambda z: abs(z) ** 2),
    ("exponential", {}, stats.expon()),
    ("cauchy", {}, stats.cauchy()),
    ("laplace", {}, stats.laplace()),
    ("logistic", {}, stats.logistic()),
    ("gumbel", {}, stats.gumbel_r()),
    ("gumbel", {"mode": "high"}, stats.gumbel_r()),
    ("pareto", {"b": 2.5}, stats.pareto(2.5)),
    ("weibull_min", {"scale": 2.0, "concentration": 1.5}, stats.weibull_min(1.5, 0, 2)),
    ("rayleigh", {"scale": 2.0}, stats.rayleigh(0, 2)),
    ("triangular", {"left": 1.0, "mode": 2.0, "right": 5.0}, stats.triang(0.25, 1, 4)),
    ("lognormal", {"sigma": 0.5}, stats.lognorm(0.5)),
    ("maxwell", {}, stats.maxwell()),
    ("double_sided_maxwell", {"loc": 0.0, "scale": 2.0}, stats.maxwell(0, 2), abs),
    ("wald", {"mean": 1.5}, stats.invgauss(1.5)),
    ("truncated_normal", {"lower": -0.5, "upper": 2.0}, stats.truncnorm(-0.5, 2)),
    ("gamma", {"a": 0.3}, stats.gamma(0.3)),
    ("gamma", {"a": 4.5}, stats.gamma(4.5)),
    ("loggamma", {"a": 0.01}, stats.loggamma(0.01)),
    ("beta", {"a": 0.5, "b": 3.0}, stats.beta(0.5, 3)),
    ("dirichlet", {"alpha": np.array([0.5, 2, 1])}, stats.beta(2, 1.5), lambda x: x[:, 1]),
    ("chisquare", {"df": 3.0}, stats.chi2(3)),
    ("t", {"df": 3.0}, stats.t(3)),
    ("f", {"dfnum": 3.0, "dfden": 7.0}, stats.f(3, 7)),
    ("generalized_normal", {"p": 1.5}, stats.gennorm(1.5)),
    ("ball", {"d": 3, "p": 1.5}, stats.uniform(), lambda x: np.linalg.norm(x, 1.5, -1) ** 3),
    ("orthogonal", {"n": 2, "m": 3}, stats.uniform(-1, 2), lambda x: x[:, 0, 0]),
    (
        "multivariate_normal",
        {"mean": np.array([1.0, 2.0]), "cov": COVARIANCE},
        stats.norm(3, 4.2**0.5),
        lambda x: x.sum(-1),
    ),
    ("bernoulli", {"p": 0.3}, stats.bernoulli(0.3)),
    ("bernoulli", {"p": 0.3, "mode": "high"}, stats.bernoulli(0.3)),
    ("rademacher", {}, stats.bernoulli(0.5), lambda x: (x + 1) / 2),
    ("randint", {"minval": -3, "maxval": 8}, stats.randint(-3, 8)),
    ("randint", {"minval": 0, "maxval": 256, "dtype": "uint8"}, stats.randint(0, 256)),
    ("geometric", {"p": 0.2}, stats.geom(0.2)),
    ("poisson", {"lam": 3.5}, stats.poisson(3.5)),
    ("poisson", {"lam": 40.0}, stats.poisson(40)),
    ("binomial", {"n": 12, "p": 0.7}, stats.binom(12, 0.7)),
    ("binomial", {"n": 200, "p": 0.3}, stats.binom(200, 0.3)),
    ("choice", {"a": 5}, stats.randint(0, 5)),
    ("choice", {"a": np.arange(4.0), "p": 3 * WEIGHTS}, weighted(WEIGHTS)),
    ("categorical", {"logits": LOGITS[0]}, weighted(np.exp(LOGITS[0]))),
]
# JAX loses its digits at these.
EXTREME_LAWS = [
    ("truncated_normal", {"lower": 9.0, "upper": np.inf}, stats.truncnorm(9, np.inf)),
    ("truncated_normal", {"lower": -50.03, "upper": -50.0}, stats.truncnorm(-50.03, -50)),
    ("poisson", {"lam": 1e14}, stats.norm(1e14, 1e7)),
    ("binomial", {"n": 1e15, "p": 0.9}, stats.norm(9e14, 9e13**0.5)),
    ("gamma", {"a": 1e18}, stats.norm(1e18, 1e9)),
    ("wald", {"mean": 1e12}, stats.levy()),
]


def names(rows):
    return [row[0] for row in rows]


def assert_follows(samples, law):
    """Kolmogorov and Smirnov's test. A discrete law is made continuous by spreading each atom."""
    samples = np.asarray(samples, float)
    quantiles = law.cdf(samples)
    if hasattr(law, "pmf"):
        assert np.all(law.pmf(samples) > 0)
        quantiles -= law.pmf(samples) * np.random.default_rng(0).random(samples.shape)
    assert stats.kstest(quantiles, "uniform").pvalue > SIGNIFICANCE


def test_every_sampler_has_a_law():
    keys = {name for name in random.__all__ if "key" in name.lower()}
    others = {"bits", "clone", "fold_in", "split", "multinomial", "permutation"}
    assert set(random.__all__) == {*names(LAWS), *keys, *others}


@pytest.mark.parametrize("row", LAWS + EXTREME_LAWS, ids=names(LAWS + EXTREME_LAWS))
def test_samples_follow_their_law(row):
    name, keywords, law, *statistic = row
    samples = np.asarray(getattr(random, name)(KEY, shape=(SAMPLES,), **keywords))
    assert_follows(statistic[0](samples) if statistic else samples, law)


def draw_each(module, key, shape, rows=LAWS):
    return [getattr(module, name)(key, shape=shape, **keywords) for name, keywords, *_ in rows]


def draw_arrangements(module, key):
    table = np.arange(12.0).reshape(3, 4)
    return [
        module.permutation(key, 2000)[::50],
        module.permutation(key, table, 1),
        module.permutation(key, table, 1, independent=True),
        module.choice(key, table, (2, 1), replace=False, axis=1),
        module.choice(key, 4, (3,), replace=False, p=WEIGHTS),
        module.categorical(key, LOGITS.T, 0, (4, 2)),
        module.categorical(key, LOGITS, shape=(3, 2), replace=False).astype(int),
        module.multinomial(key, np.array([7, 300]), np.exp(LOGITS)),
        module.randint(key, (2, 3), np.array([-(2**63), 5, 9]), np.array([2**63 - 1, 2**40, 2])),
        module.randint(key, (4,), -(2**31), 2**31, "int32"),
        module.randint(key, (4,), np.array(-500), np.array(500), "int8"),
        module.gamma(key, np.array([0.5, 3.0]), (2, 2), "float32"),
        module.normal(key, (5,), "float32"),
    ]


def assert_all_close(found, expected, labels):
    for x, y, label in zip(map(np.asarray, found), map(np.asarray, expected), labels, strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype), label
        limit = {"f": 1e-5, "d": 1e-11, "D": 1e-11}.get(x.dtype.char)
        if limit:
            assert_allclose(x, y, limit, limit, err_msg=str(label))
        else:
            assert_array_equal(x, y, str(label))


def test_the_numbers_are_those_of_jax():
    def draw(module, key):
        return draw_each(module, key, (2, 3)) + draw_arrangements(module, key)

    expected = from_jax(__file__, lambda jax: draw(jax.random, jax.random.key(11)))
    assert_all_close(draw(random, KEY), expected, [*names(LAWS), *range(13)])


@pytest.mark.parametrize("first", range(6))
def test_samplers_compile_with_traced_sizes_and_lanes(first):
    keys, rows = random.split(KEY, 2), list({row[0]: row for row in LAWS}.values())[first::6]

    def draw(key, n):
        return draw_each(random, key, (n, 3), rows)

    compiled = plait.jit(plait.vmap(draw, (0, None)))
    for n in (2, 0):
        lanes = zip(*(draw(key, n) for key in keys), strict=True)
        assert_all_close(compiled(keys, n), map(np.stack, lanes), names(rows))


def test_arrangements_compile():
    found = plait.jit(draw_arrangements, static_argnums=0)(random, KEY)
    assert_all_close(found, draw_arrangements(random, KEY), range(13))
    traced = plait.jit(lambda n: (random.permutation(KEY, n), random.choice(KEY, n, (n,), False)))
    for n in (0, 1, 2000):
        assert_all_close(traced(n), [random.permutation(KEY, n)] * 2, "ab")


def test_arrangements_follow_their_laws():
    def lane(key):
        return (
            random.permutation(key, 3),
            random.choice(key, 4, (2,), replace=False, p=WEIGHTS),
            random.multinomial(key, 50, WEIGHTS),
        )

    orders, pairs, counts = plait.device_get(plait.vmap(lane)(random.split(KEY, SAMPLES)))
    assert_array_equal(np.sort(orders), np.tile(np.arange(3), (SAMPLES, 1)))
    assert_follows(2 * orders[:, 0] + (orders[:, 1] < orders[:, 2]), stats.randint(0, 6))
    assert_follows(pairs[:, 0], weighted(WEIGHTS))
    assert_follows(pairs[pairs[:, 0] == 2, 1], weighted([0.25, 0, 0, 0.75]))
    assert_array_equal(counts.sum(1), 50)
    assert_follows(counts[:, 3], stats.binom(50, 0.3))


@pytest.mark.parametrize("method", ["eigh", "svd"])
def test_a_singular_covariance_keeps_samples_on_its_line(method):
    line = np.array([1.0, 2.0, -3.0])
    x = random.multivariate_normal(KEY, np.zeros(3), np.outer(line, line), (SAMPLES,), None, method)
    assert_allclose(x, x[:, :1] * line, atol=1e-6)
    assert_follows(x[:, 0], stats.norm())


def test_gamma_moves_along_its_quantile_to_second_order():
    a = np.repeat([0.02, 0.4, 1.0, 3.0, 50.0, 2e4, 4e6], 6)

    def slopes(b):
        return plait.grad(lambda c: random.loggamma(KEY, c).sum())(b)

    first, second = plait.jit(lambda b: plait.jvp(slopes, (b,), (b,)))(a)
    quantile, step = special.gammainc(a, np.asarray(random.gamma(KEY, a))), 1e-4
    below, at, above = (
        np.log(special.gammaincinv(a * (1 + k * step), quantile)) for k in (-1, 0, 1)
    )
    assert_allclose(a * first, (above - below) / (2 * step), rtol=1e-6)
    assert_allclose(a * second, (above - 2 * at + below) / step**2, rtol=1e-4)


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: random.uniform(KEY, (3,), minval=-x, maxval=x * x),
        lambda x: random.truncated_normal(KEY, x * np.array([-1, 9, 40]), np.inf),
        lambda x: random.truncated_normal(KEY, -np.inf, x, (3,)),
        lambda x: random.triangular(KEY, -x, 0.2 * x, x * x, (5,)),
        lambda x: random.wald(KEY, x, (3,)),
        lambda x: random.multivariate_normal(KEY, x * np.ones(2), x * COVARIANCE),
        lambda x: x * random.poisson(KEY, x, (3,)) * random.binomial(KEY, 9, x / 2),
        lambda x: random.permutation(KEY, x * np.arange(4.0)),
    ],
)
def test_samples_are_differentiable_in_their_parameters(draw):
    plait.test_util.check_grads(draw, (1.3,), order=1)


def test_degenerate_parameters_give_their_limit_or_nan():
    nan, inf = np.nan, np.inf
    assert_array_equal(
        random.gamma(KEY, np.array([0, -1, -0.5, nan, inf])), [0, nan, nan, nan, inf]
    )
    n, p = np.array([[5, 5, 0, 5, -1, nan, 5, inf], [0, 1, 0.5, 1.5, 0.5, 0.5, nan, 0.5]])
    assert_array_equal(random.binomial(KEY, n, p), [0, 5, 0, nan, nan, nan, nan, inf])
    assert_array_equal(random.truncated_normal(KEY, np.array([1.0, 2.0]), 1.0), [1, nan])
    assert (random.poisson(KEY, 0), random.geometric(KEY, 1.0)) == (0, 1)
    assert random.choice(KEY, 0, (0,)).shape == (0,)


@pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("draw", "value", "words"),
    [
        (lambda x: random.poisson(KEY, x), -1.0, "lam"),
        (lambda x: random.geometric(KEY, x), 0.0, "0 < p"),
        (lambda x: random.binomial(KEY, 3, x, dtype=int), 2.0, "p <= 1"),
        (lambda x: random.choice(KEY, x), 0, "no items"),
        (lambda x: random.choice(KEY, x, (4,), replace=False), 3, "4 different items from 3"),
        (lambda x: random.choice(KEY, 4, (4,), False, x), WEIGHTS, "4 different items from 3"),
        (lambda x: random.choice(KEY, 4, p=x), WEIGHTS - 0.1, "not negative"),
        (lambda x: random.choice(KEY, 5, p=x), WEIGHTS, "one weight"),
        (lambda x: random.bernoulli(KEY, x, (3,)), WEIGHTS, "broadcast"),
        (lambda x: random.multivariate_normal(KEY, x, COVARIANCE), WEIGHTS, "covariance"),
        (lambda x: random.gamma(KEY, x, dtype=int), 1.0, "dtype"),
        (lambda x: random.gamma(KEY, x), 1j, "real"),
    ],
)
def test_mistakes_are_named(wrap, draw, value, words):
    with pytest.raises(plait.PlaitError, match=words):
        wrap(draw)(value)
