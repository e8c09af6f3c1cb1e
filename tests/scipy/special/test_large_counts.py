"""Log-probabilities whose terms cancel, against mpmath. Every argument is exact in float32."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
from plait.scipy import stats

N, STEP = 2.0**40, 2.0**20
log, log_gamma = mp.log, mp.loggamma


def log_beta(a, b):
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


def log_ways(n, k):
    return -log_beta(k + 1, n - k + 1) - log(n + 1)


CASES = {
    "poisson": (lambda k, m: k * log(m) - m - log_gamma(k + 1), [(N + STEP, N), (3, 2)]),
    "binom": (
        lambda k, n, p: log_ways(n, k) + k * log(p) + (n - k) * log(1 - p),
        [(N / 4 + STEP, N, 0.25), (2, N, 1 / N), (2**23, 2**24, 0.5)],
    ),
    "nbinom": (
        lambda k, n, p: log_ways(n + k - 1, k) + n * log(p) + k * log(1 - p),
        [(3 * N + STEP, N, 0.25), (N, 2, 1 / N)],
    ),
    "betabinom": (
        lambda k, n, a, b: log_ways(n, k) + log_beta(a + k, b + n - k) - log_beta(a, b),
        [(N / 4, N, 2, 3), (N / 4 + STEP, N, N, 3 * N), (1, N, 0.5, N)],
    ),
    "gamma": (lambda x, a: (a - 1) * log(x) - x - log_gamma(a), [(N + STEP, N), (2, 3)]),
    "chi2": (lambda x, d: d / 2 * log(x / 2) - log(x) - x / 2 - log_gamma(d / 2), [(N + STEP, N)]),
    "beta": (
        lambda x, a, b: (a - 1) * log(x) + (b - 1) * log(1 - x) - log_beta(a, b),
        [(0.25 + 1 / STEP, N, 3 * N), (1 / N, 2, N)],
    ),
    "t": (
        lambda t, d: -(d + 1) / 2 * mp.log1p(t * t / d) - log(d) / 2 - log_beta(d / 2, 0.5),
        [(2, N), (2.0**100, 3)],
    ),
    "truncnorm": (
        lambda x, a, b: log(mp.npdf(x) / (mp.ncdf(-a) - mp.ncdf(-b))),
        [(STEP, STEP, 2 * STEP), (0, -1 / N, 1 / N), (3, 3, 3 + 1 / STEP)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_slopes(name):
    (exact, points), family = CASES[name], getattr(stats, name)
    function, columns = getattr(family, "logpmf", None) or family.logpdf, np.array(points, float).T
    last = len(columns) - 1
    with mp.workdps(60):
        points = [list(map(mp.mpf, point)) for point in points]
        values = [float(exact(*point)) for point in points]
        slopes = [float(mp.diff(exact, point, [0] * last + [1])) for point in points]
    found = plait.jit(plait.vmap(plait.value_and_grad(function, last)))(*columns)
    assert_allclose(found[0], values, 1e-10)
    assert_allclose(found[1], slopes, 1e-7, 1e-13)
    single = function(*np.float32(columns))
    assert single.dtype == np.float32
    assert_allclose(single, values, 2e-7)


def test_vectors_of_large_and_small_counts():
    p = np.array([0.25, 0.75 - 2**-20, 2**-20])
    counts = np.array([2**28 + 5001, 3 * 2**28 - 5900, 899])
    with mp.workdps(40):
        terms = [
            k * log(share) - log_gamma(k + 1) for k, share in zip(counts.tolist(), p, strict=True)
        ]
        mass = log_gamma(2**30 + 1) + sum(terms)
        density = float(mass + log(2**30 + 1) + log(2**30 + 2))
    for wrap in (lambda f: f, plait.jit):  # Float32 cannot hold these counts.
        assert_allclose(
            wrap(stats.multinomial.logpmf)(counts, 2**30, np.float32(p)), float(mass), 2e-7
        )
        assert_allclose(wrap(stats.dirichlet.logpdf)(p, counts + 1.0), density, 1e-11)


def test_a_density_beyond_the_range_of_a_square():
    assert_allclose(stats.t.logpdf(1e200, 1.0), -np.log(np.pi) - 400 * np.log(10), 1e-14)
    assert_allclose(stats.t.sf(1e200, 1.0), 1e-200 / np.pi, 1e-12)


def test_a_bound_that_was_standardised_in_single_precision_is_in_the_support():
    bound, loc, scale = np.float32([0.1, 0.7, 0.3])
    for x in (bound, -bound):
        assert np.isfinite(stats.truncnorm.logpdf(x, (x - loc) / scale, np.inf, loc, scale))
