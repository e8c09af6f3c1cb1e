"""Tails, huge parameters, and derivatives at the points where formulas for them break down."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import plait
from plait.scipy import special


def exact(function, *arrays, orders=None):
    """mpmath's values, or its partial derivatives of these orders."""
    with mp.workdps(30):
        points = [list(map(mp.mpf, point)) for point in zip(*arrays, strict=True)]
        return [float(mp.diff(function, p, orders) if orders else function(*p)) for p in points]


def slope(function, argnum=0):
    return plait.grad(lambda *arrays: function(*arrays).sum(), argnum)


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


def incomplete_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


@pytest.mark.parametrize(
    ("name", "reference", "x"),
    [
        ("erfc", mp.erfc, [5.0, 26.0]),
        ("erfcx", lambda x: mp.erfc(x) * mp.exp(x * x), [-5.0, 11.0, 13.0, 1e4]),
        ("ndtr", mp.ncdf, [-37.0, -8.0]),
        ("log_ndtr", lambda x: mp.log(mp.ncdf(x)), [-1e4, -40.0, 0.0, 5.0]),
        ("expit", mp.sigmoid, [-700.0, 0.5, 30.0]),
        ("i0", lambda x: mp.besseli(0, x), [0.0, 1e-9, 700.0]),
        ("j1", lambda x: mp.besselj(1, x), [0.0, 1e-3, 50.0]),
        ("j0", lambda x: mp.besselj(0, x), [-300.0, 1e10]),
        ("y1", lambda x: mp.bessely(1, x), [1e-3, 3.9, 4.1, 1e10]),
        ("i0e", lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [-1e9, 250.0]),
        ("k1e", lambda x: mp.besselk(1, x) * mp.exp(x), [250.0, 1e9]),
        ("k0", lambda x: mp.besselk(0, x), [1e-3, 600.0]),
        ("gammaln", mp.loggamma, [1e-9, 1.5, 1e9]),
    ],
)
def test_compiled_values_and_two_derivatives_in_the_tails(name, reference, x):
    f = getattr(special, name)
    found = plait.jit(lambda x: (f(x), slope(f)(x), slope(slope(f))(x)))(np.array(x))
    for order, values in enumerate(found):
        floor = 1e-25 * (0.0 in x)  # What differences in mpmath leave of a derivative that is 0.
        assert_allclose(values, exact(reference, x, orders=[order]), 1e-11, floor)


def test_ndtri_inverts_down_to_subnormal_numbers():
    p = 10.0 ** np.linspace(-320, -1, 50)
    assert_allclose(special.log_ndtr(plait.jit(special.ndtri)(p)), np.log(p), 1e-14)


# Every algorithm's region, whole shapes, where the continued fraction ends, and the far tails.
SHAPES = np.array([1e-9, 0.5, 1.0, 3.0, 3.0, 20.0, 20.0, 3000.0, 2e5, 2e5])
POINTS = np.array([0.5, 0.01, 2.0, 7.0, 600.0, 15.0, 21.0, 3100.0, 1.995e5, 2.1e5])


def test_incomplete_gamma_and_its_derivatives_in_the_shape():
    assert_allclose(special.gammaincc(SHAPES, POINTS), exact(upper_gamma, SHAPES, POINTS), 1e-12)
    first = slope(special.gammaincc)
    found = plait.jit(lambda a, x: (first(a, x), slope(first)(a, x)))(SHAPES[1:], POINTS[1:])
    for order, values in enumerate(found, 1):
        assert_allclose(
            values, exact(upper_gamma, SHAPES[1:], POINTS[1:], orders=[order, 0]), 1e-10
        )


def test_incomplete_gamma_of_a_huge_shape_is_normal():
    assert_allclose(
        special.gammainc(np.array([2.0**100]), 2.0**100 + 2.0**50), mp.fp.ncdf(1), 1e-14
    )


def test_slopes_of_incomplete_gamma_at_zero():
    a, x = np.array([1.0, 2.0]), np.zeros(2)
    assert_allclose(slope(special.gammainc, (0, 1))(a, x), [[0, 0], [1, 0]])


def test_incomplete_beta_and_its_derivatives_at_whole_shapes():
    a, b, x = np.array(
        [[2, 1, 0.3], [1, 3, 0.9], [40, 2, 0.01], [0.5, 900, 1e-3], [300, 200, 0.61]]
    ).T
    assert_allclose(special.betainc(a, b, x), exact(incomplete_beta, a, b, x), 1e-12)
    for found, orders in zip(
        slope(special.betainc, (0, 1))(a, b, x), np.eye(2, 3, dtype=int), strict=True
    ):
        assert_allclose(found, exact(incomplete_beta, a, b, x, orders=orders.tolist()), 1e-10)


def test_betaln_does_not_cancel_for_a_large_argument():
    a, b = [0.5, 3.0], [1e15, 1e9]
    assert_allclose(special.betaln(a, b), exact(lambda a, b: mp.log(mp.beta(a, b)), a, b), 1e-14)


def test_polygamma_far_below_zero_takes_no_time():
    x = -1e15 - 0.5
    assert_allclose([special.polygamma(1, x), plait.jit(special.polygamma)(1, x)], np.pi**2, 1e-13)


def test_a_series_that_cannot_end_gives_nan():
    assert np.isnan(special.hyp1f1([-1e300], -np.inf, 1e300))


def test_logsumexp_keeps_small_terms_and_has_no_nan_slope():
    assert_allclose(special.logsumexp([0.0, -50.0]), np.exp(-50), 1e-15)
    rows = np.array([[-np.inf, -np.inf], [0.0, 0.0], [-np.inf, 3.0]])
    slopes = plait.grad(lambda a: special.logsumexp(special.logsumexp(a, 1)))(rows)
    assert_allclose(slopes, np.exp(rows) / np.exp(rows).sum(), 1e-14)


def test_slopes_where_a_factor_is_zero():
    assert_allclose(plait.grad(special.xlogy, (0, 1))(0.0, 2.0), [np.log(2), 0])
    assert plait.grad(special.xlogy, 1)(0.0, 0.0) == plait.grad(special.xlog1py, 1)(0.0, -1.0) == 0
    assert_allclose(plait.grad(special.boxcox, 1)(3.0, 0.0), np.log(3) ** 2 / 2, 1e-14)
    assert_allclose(plait.grad(special.poch)(0.0, 3.0), 2, 1e-14)


def test_slopes_that_are_infinite_where_the_value_is_not():
    assert plait.grad(special.entr)(0.0) == plait.jit(plait.grad(special.entr))(0.0) == np.inf
    for function, y in [(special.xlogy, 0.0), (special.xlog1py, -1.0), (special.rel_entr, 0.5)]:
        assert plait.value_and_grad(function)(0.0, y) == (0, -np.inf)
    assert plait.grad(special.spence)(0.0) == -np.inf


def test_eager_values_at_extreme_arguments():
    assert_allclose(special.j1([-1e17, 1e10]), exact(mp.j1, [-1e17, 1e10]), 1e-13)
    assert special.poch(-3.0, 200.0) == special.zeta(-750.0) == 0
    assert special.gammaln(-np.inf) == np.inf
    assert_allclose(plait.grad(lambda x: special.wofz(x).imag)(1e9), -1e-18 / np.pi**0.5, 1e-14)


def test_spherical_harmonics_beyond_the_poles():
    point = [1, 3, 2], [1, -1, 2], [-0.7, 4.0, -4.0], 0.3
    assert_allclose(special.sph_harm_y(*point), scipy.special.sph_harm_y(*point), 1e-13)


def test_incomplete_beta_of_tiny_and_of_huge_shapes():
    a, b, x = [1e-14, 1e-3], [3.0, 1e-9], [0.1, 0.2]
    expected = exact(lambda a, b, x: mp.betainc(b, a, 0, 1 - x, regularized=True), a, b, x)
    assert_allclose(special.betaincc(a, b, x), expected, 1e-13)
    assert_allclose(special.betainc(1e300, 1e300, 0.5), 0.5)
    x = 0.25 + np.array([-3e-6, 0, 1e-6])
    assert_allclose(special.betainc(1e11, 3e11, x), scipy.special.betainc(1e11, 3e11, x), 1e-9)


def test_inverses_of_incomplete_functions_at_extreme_shapes():
    a, q = np.array([1e-3, 0.5, 3e12, 1e15, 1e300]), np.array([0.9, 1e-100, 1e-150, 0.3, 0.5])
    assert_allclose(special.gammainc(a, special.gammaincinv(a, q))[:4], q[:4], 1e-5)
    assert_allclose(special.gammaincinv(a, q)[4], 1e300, 1e-12)
    assert_allclose(special.betainc(a, 4e15, special.betaincinv(a, 4e15, q))[:4], q[:4], 1e-5)
    assert plait.grad(special.gammaincinv, 1)(1.0, 0.0) == 1


def test_nothing_calls_back_into_python():
    def everything(x):
        names = "erf erfc erfcx erfinv ndtr ndtri log_ndtr logit gamma gammaln digamma i0 j0 k1e"
        return [getattr(special, name)(x) for name in names.split()], special.gammainc(x, x)

    assert not plait.explain(everything)(np.linspace(0.1, 0.9, 50)).callbacks


def test_complex_arguments_are_refused_by_name():
    with pytest.raises(TypeError, match="gammaln takes real arguments"):
        special.gammaln(1j)


@pytest.mark.parametrize("order", [2, 20, 60])
def test_polygamma_halfway_between_two_poles(order):
    """By the reflection formula, an even order has the same value at `x` and at `1 - x` there."""
    x = np.array([-0.5, -2.5, -7.5])
    expected = scipy.special.polygamma(order, 1 - x)
    assert_allclose(special.polygamma(order, x), expected, 1e-12)
    assert_allclose(plait.jit(special.polygamma, static_argnums=0)(order, x), expected, 1e-12)
    assert_allclose(special.polygamma(np.array([order]), x), expected, 1e-12)
