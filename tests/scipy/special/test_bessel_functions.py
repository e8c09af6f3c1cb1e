"""Bessel functions of real order, and their derivatives, against mpmath and SciPy."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import plait
from plait.scipy import special

EXACT = {
    "jv": mp.besselj,
    "yv": mp.bessely,
    "iv": mp.besseli,
    "kv": mp.besselk,
    "ive": lambda v, x: mp.besseli(v, x) * mp.exp(-x),
    "kve": lambda v, x: mp.besselk(v, x) * mp.exp(x),
}
# Whole, half and negative orders, on each side of the series' range and of the turning point.
ORDERS = np.array([0.3, 1.0, -2.0, -2.5, 4.0, 30.5, 30.5, 0.75])
POINTS = np.array([1e-40, 0.7, 3.0, 9.0, 5.0, 20.0, 45.0, 600.0])


@pytest.mark.parametrize("name", EXACT)
def test_values_and_slopes_in_the_order_and_the_argument(name):
    both = plait.vmap(plait.value_and_grad(getattr(special, name), (0, 1)))
    value, slopes = plait.jit(both)(ORDERS, POINTS)
    with mp.workdps(30):
        points = [(mp.mpf(v), mp.mpf(x)) for v, x in zip(ORDERS, POINTS, strict=True)]
        f, step = EXACT[name], mp.mpf(1e-9)
        expected = [
            [f(v, x) for v, x in points],
            [(f(v + step, x) - f(v - step, x)) / (2 * step) for v, x in points],
            [
                (f(v, x + x * step / 1e3) - f(v, x - x * step / 1e3)) / (x * step / 500)
                for v, x in points
            ],
        ]
    assert_allclose([value, *slopes], np.array(expected, float), 1e-12)


def test_large_orders_and_arguments():
    v, x = np.array([[300, 40], [1000, 700], [1e5, 1e5], [2.5, 1e12]]).T
    for name in ("jv", "yv"):
        assert_allclose(getattr(special, name)(v, x), getattr(scipy.special, name)(v, x), 1e-10)
    for name in ("iv", "kv"):
        assert_allclose(
            getattr(special, name)(v, x)[:2], getattr(scipy.special, name)(v, x)[:2], 1e-11
        )


def test_limits_and_orders_beyond_reach():
    v, x = np.array([[0, 0], [2, 0], [1e300, 2], [1e9, 1e8], [1e9, 1e9]]).T
    assert_array_equal(special.jv(v, x), [1, 0, 0, 0, np.nan])
    assert_array_equal(special.yv(v, x), [-np.inf] * 4 + [np.nan])
    assert_array_equal(special.iv(v, x), [1, 0, 0, 0, np.inf])
    assert_array_equal(special.kv(v, x), [np.inf] * 4 + [0])


def test_curvature_at_zero():
    curvature = plait.vmap(plait.grad(plait.grad(special.jv, 1), 1), (0, None))
    assert_allclose(curvature(np.arange(3.0), 0.0), [-0.5, 0, 0.25])
