"""Derivatives at the points where the obvious formula gives NaN or loses its digits."""

import mpmath
import numpy as np
import pytest

import plait
import plait.numpy as pnp

MODES = pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])


def derivatives(function, count):
    """`function` and its first derivatives, for each element of a vector."""
    chain = [function]
    for _ in range(count):
        chain.append(plait.grad(chain[-1]))
    return lambda x: pnp.stack([plait.vmap(f)(x) for f in chain], axis=1)


@MODES
def test_sinc_has_accurate_derivatives_at_and_near_zero(wrap):
    points = np.array([0.0, 1e-300, -1e-9, 1e-3, *np.linspace(0.05, 1.25, 13), -40.3])
    with mpmath.workdps(40):
        expected = [list(map(float, mpmath.diffs(mpmath.sincpi, x, 6))) for x in points]
    scale = np.pi ** np.arange(7)
    actual = wrap(derivatives(pnp.sinc, 6))(points)
    np.testing.assert_allclose(actual / scale, expected / scale, rtol=0, atol=2e-15)
    assert float(actual[2, 1]) == pytest.approx(np.pi**2 / 3 * 1e-9, rel=1e-14)


@MODES
def test_products_with_zeros(wrap):
    x = np.array([[2.0, 0.0, 3.0], [0.0, 0.0, 5.0]])
    slopes, curvatures = wrap(
        plait.vmap(lambda v: (plait.grad(pnp.prod)(v), plait.hessian(pnp.prod)(v)))
    )(x)
    np.testing.assert_array_equal(slopes, [[0, 6, 0], [0, 0, 0]])
    np.testing.assert_array_equal(curvatures[0], [[0, 3, 0], [3, 0, 2], [0, 2, 0]])
    np.testing.assert_array_equal(curvatures[1], [[0, 5, 0], [5, 0, 0], [0, 0, 0]])


@MODES
def test_powers_at_zero(wrap):
    def polynomial(x):
        return x**0 + x**0.0 + x**1.0 + pnp.sum(x ** pnp.arange(4.0))

    np.testing.assert_array_equal(wrap(derivatives(polynomial, 3))(np.zeros(1)), [[3, 2, 2, 6]])


@MODES
def test_logaddexp_at_ties_and_infinities(wrap):
    actual = wrap(derivatives(lambda x: pnp.logaddexp(x, 0.0), 2))(np.array([0, -np.inf, 800]))
    np.testing.assert_allclose(actual, [[np.log(2), 0.5, 0.25], [0, 0, 0], [800, 1, 0]], rtol=1e-15)
    assert np.isfinite(plait.grad(pnp.logaddexp, (0, 1))(-np.inf, -np.inf)).all()


@MODES
def test_spread_of_equal_values_and_of_masked_gaps(wrap):
    def slopes(equal, gappy):
        variance = plait.grad(lambda x: pnp.var(x, where=pnp.isfinite(x)))
        return plait.grad(lambda x: pnp.std(x) ** 2)(equal), variance(gappy)

    flat, masked = wrap(slopes)(np.ones(3), np.array([1.0, np.nan, 3.0]))
    np.testing.assert_array_equal(flat, 0)
    np.testing.assert_array_equal(masked, [-1, 0, 1])
