"""`hyp1f1` and `hyp2f1` where their series cancel, overflow or converge slowly, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
from plait.scipy import special

POINTS = {
    "hyp1f1": [
        (100, 200, -800),
        (5, 2000, -760),
        (1e-3, 3000, -2900),
        (-60, 2.5, 90),  # A Laguerre polynomial among its zeros, and beyond them.
        (-60, 2.5, 400),
        (-80.5, 1, 150),
        (90, 3, -70),
        (1e-30, 1, 200),  # The terms are negligible before they are large.
        (-20.5, 400, 900),
        (0.5, 1.5, -1e12),
        (3, 3, -600),
        (1.5, -20.5, 30),
    ],
    "hyp2f1": [
        (3, -28, 3, 0.7),
        (20, -35, 20.5, 0.5),
        (-150, 151, 1, 0.3),  # A Legendre polynomial.
        (-40.5, 60, 2, 0.6),
        (300, 400, 900, 0.99),
        (200, 300, 700.5, 1),
        (-30, 12, 50, 1),
        (1, 1, 2, 1 - 1e-15),
        (20, 25, 3.5, -1e9),
        (-25, 9, 4, 2.5),
        (1, 2, 2, 3),
        (-4, 3, -9, 0.5),
    ],
}


@pytest.mark.parametrize("name", POINTS)
def test_values_keep_their_digits(name):
    with mp.workdps(40):
        expected = [float(getattr(mp, name)(*point).real) for point in POINTS[name]]
    assert_allclose(getattr(special, name)(*np.array(POINTS[name]).T), expected, 1e-11)


@pytest.mark.parametrize(("name", "count"), [("hyp1f1", 7), ("hyp2f1", 6)])
def test_slopes_in_a_parameter_and_in_the_argument(name, count):
    points = np.array(POINTS[name][:count], float)
    ends = 0, points.shape[1] - 1
    slopes = plait.grad(lambda *xs: getattr(special, name)(*xs).sum(), ends)(*points.T)
    for k, found in zip(ends, slopes, strict=True):
        orders = np.eye(points.shape[1], dtype=int)[k].tolist()
        with mp.workdps(40):
            expected = [
                mp.diff(getattr(mp, name), p, orders, direction=-1) for p in points.tolist()
            ]
        assert_allclose(found, np.array(expected, float), 1e-9)


def test_zeros_limits_and_poles():
    assert_array_equal(
        special.hyp1f1([-1, 1, 1, 1], [1, 2, 2, -2], [1, -np.inf, np.inf, 1]),
        [0, 0, np.inf, np.inf],
    )
    found = special.hyp2f1([-9, -0.5, 1], [3, 9, 1], [3, 1, 2], [1.0, 1, 2])
    assert_array_equal(found, [0, -np.inf, np.inf])


def test_a_value_that_no_route_can_reach_is_nan_or_right():
    found = special.hyp2f1(-164.0, 0.25, -33.75, 1.5)
    assert np.isnan(found) or abs(found / float(mp.hyp2f1(-164, 0.25, -33.75, 1.5)) - 1) < 1e-7
