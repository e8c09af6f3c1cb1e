"""Derivatives where a probability or a density is zero, against those of its closed form."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait.scipy import stats

exp = mpmath.exp
CASES = {
    "poisson 0": (lambda t: stats.poisson.pmf(0, t), lambda t: exp(-t), 0),
    "poisson 1": (lambda t: stats.poisson.pmf(1, t), lambda t: t * exp(-t), 0),
    "poisson 2": (lambda t: stats.poisson.pmf(2, t), lambda t: t**2 * exp(-t) / 2, 0),
    "poisson outside": (lambda t: stats.poisson.pmf(-1, t), lambda t: 0 * t, 0),
    "bernoulli 1": (lambda t: stats.bernoulli.pmf(1, t), lambda t: t, 0),
    "bernoulli 0": (lambda t: stats.bernoulli.pmf(0, t), lambda t: 1 - t, 1),
    "binom low": (lambda t: stats.binom.pmf(1, 4, t), lambda t: 4 * t * (1 - t) ** 3, 0),
    "binom high": (lambda t: stats.binom.pmf(2, 4, t), lambda t: 6 * (t - t * t) ** 2, 1),
    "binom huge": (lambda t: stats.binom.pmf(2000, 4000, t), lambda t: 0 * t, 0),
    "geom": (lambda t: stats.geom.pmf(2, t), lambda t: t * (1 - t), 1),
    "geom sf": (lambda t: stats.geom.sf(1, t), lambda t: 1 - t, 1),
    "geom cdf": (lambda t: stats.geom.cdf(2, t), lambda t: 1 - (1 - t) ** 2, 1),
    "nbinom": (lambda t: stats.nbinom.pmf(1, 3, t), lambda t: 3 * t**3 * (1 - t), 1),
    "gamma": (lambda t: stats.gamma.pdf(t, 2, scale=2), lambda t: t * exp(-t / 2) / 4, 0),
    "gamma 1": (lambda t: stats.gamma.pdf(t, 1), lambda t: exp(-t), 0),
    "gamma shape": (lambda t: stats.gamma.pdf(0, t), lambda t: 0 * t, 3),
    "gamma scale": (lambda t: stats.gamma.pdf(0, 2, scale=t), lambda t: 0 * t, 3),
    "chi2": (lambda t: stats.chi2.pdf(t, 6), lambda t: t**2 * exp(-t / 2) / 16, 0),
    "beta low": (lambda t: stats.beta.pdf(t, 2, 3), lambda t: 12 * t * (1 - t) ** 2, 0),
    "beta high": (lambda t: stats.beta.pdf(t, 2, 3), lambda t: 12 * t * (1 - t) ** 2, 1),
    "vonmises": (
        lambda t: stats.vonmises.pdf(0.3, t),
        lambda t: exp(t * mpmath.cos(0.3)) / (2 * mpmath.pi * mpmath.besseli(0, t)),
        0,
    ),
    "dirichlet": (
        lambda t: stats.dirichlet.pdf(pnp.stack([t, t]), np.array([2, 2, 1])),
        lambda t: 24 * t * t,
        0,
    ),
    "multinomial": (
        lambda t: stats.multinomial.pmf(np.array([1, 0, 2]), 3, pnp.stack([t, t, 1 - 2 * t])),
        lambda t: 3 * t * (1 - 2 * t) ** 2,
        0,
    ),
}


@pytest.mark.parametrize(("function", "closed_form", "point"), CASES.values(), ids=CASES)
def test_derivatives_are_those_from_inside(function, closed_form, point):
    expected = [float(x) for x in mpmath.diffs(closed_form, point, 2)]
    for mode in (plait.grad, plait.jacfwd):
        got = [f(float(point)) for f in (function, mode(function), mode(mode(function)))]
        assert_allclose(got, expected, rtol=1e-12, atol=1e-13)


def test_compiled_slopes_at_and_beside_the_edge():
    k, mu = np.array([0, 1, 2, 1]), np.array([0, 0, 0, 0.5])
    slopes = plait.jit(plait.vmap(plait.grad(stats.poisson.pmf, 1)))(k, mu)
    assert_allclose(slopes, [-1, 1, 0, 0.5 * np.exp(-0.5)], rtol=1e-14)


def test_a_density_with_a_pole_stays_infinite():
    assert stats.gamma.pdf(0.0, 0.5) == stats.beta.pdf(1.0, 2.0, 0.5) == np.inf


@pytest.mark.parametrize("method", ["pmf", "cdf", "sf"])
def test_an_invalid_parameter_behind_a_mask_has_no_slope(method):
    assert plait.grad(lambda p: pnp.where(p <= 1, getattr(stats.geom, method)(2, p), 0))(1.5) == 0
