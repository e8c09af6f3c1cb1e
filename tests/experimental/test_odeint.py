"""`odeint`, against closed forms and SciPy."""

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait.experimental.ode import odeint


def predators(y, t, rate):
    return {
        "prey": y["prey"] * (rate - y["foe"]),
        "foe": y["foe"] * (y["prey"] - 1) + pnp.sin(t) / 9,
    }


def test_a_pytree_under_vmap_with_any_number_of_times():
    def solve(times, rate):
        return odeint(predators, {"prey": 2, "foe": 0.5}, times, rate)

    compiled = plait.jit(plait.vmap(solve, (None, 0)), dynamic_axes={0: ("n",)})
    rates = np.array([0.5, 2.0])
    for times in (np.linspace(0, 10, 7), np.array([0.0]), np.array([0, -1, -1, -2.5])):
        found = compiled(times, rates)
        for k, rate in enumerate(rates):
            expected = scipy.integrate.odeint(
                lambda y, t, r: [y[0] * (r - y[1]), y[1] * (y[0] - 1) + np.sin(t) / 9],
                [2, 0.5], times, (rate,), rtol=1e-12, atol=1e-12,
            )  # fmt: skip
            assert_allclose([found["prey"][k], found["foe"][k]], expected.T, atol=3e-6)


def decayed(y0, rate, times):
    return odeint(lambda y, t: -rate * y, y0, times, rtol=1e-10, atol=1e-10)[-1]


def test_derivatives_for_start_closure_and_times_even_at_rest():
    gradient = plait.jit(plait.grad(decayed, (0, 1, 2)))
    for y0 in (1.5, 0.0):
        factor = np.exp(-0.8 * 4)
        by_start, by_rate, by_times = gradient(y0, 0.8, np.array([1.0, 2.0, 5.0]))
        assert_allclose([by_start, by_rate], [factor, -4 * y0 * factor], rtol=1e-7)
        assert_allclose(by_times, 0.8 * y0 * factor * np.array([1, 0, -1]), atol=1e-8)


def test_second_derivative_without_an_enclosing_jit():
    found = plait.hessian(decayed, 1)(1.5, 0.8, np.array([0.0, 2.0]))
    assert_allclose(found, 4 * 1.5 * np.exp(-1.6), rtol=1e-6)


def test_sensitivity_to_a_forcing_that_is_switched_off():
    def driven(amplitude):
        return odeint(lambda y, t: amplitude * pnp.cos(20 * t), 0.0, pnp.array([0.0, 3.0]))[-1]

    assert_allclose(plait.jit(plait.jacfwd(driven))(0.0), np.sin(60) / 20, atol=1e-6)


def test_a_field_with_only_a_backward_rule():
    @plait.custom_vjp
    def negated(y):
        return -y

    negated.defvjp(lambda y: (-y, None), lambda _, g: (plait.pure_callback(np.negative, g, g),))
    final = lambda y0: odeint(lambda y, t: negated(y), y0, pnp.array([0.0, 1.0]))[-1]  # noqa: E731
    assert_allclose(plait.jit(plait.grad(final))(2.0), np.exp(-1), rtol=1e-6)


def test_complex_and_single_precision():
    h, start = np.array([[1, 0.5], [0.5, -1]]), np.array([1, 0], np.complex64)
    found = odeint(lambda y, t: -1j * h @ y, start, np.array([0.0, 2.0]), rtol=1e-6, atol=1e-6)
    assert found.dtype == np.complex64
    assert_allclose(found[-1], scipy.linalg.expm(-2j * h)[:, 0], atol=1e-4)


def test_failure_gives_nan_from_there_on():
    @plait.jit
    def solve(y0, mxstep, hmax):
        return odeint(lambda y, t: y**2, y0, pnp.array([0, 0.5, 2, 3]), mxstep=mxstep, hmax=hmax)

    assert_allclose(solve(1.0, 10**9, 9.0), [1, 2, np.nan, np.nan], rtol=1e-6)
    assert_allclose(solve(0.1, 100, 0.01), [0.1, 1 / 9.5, np.nan, np.nan], rtol=1e-6)
    assert np.isnan(solve(np.nan, 10**9, 9.0)).all()


def test_a_field_of_the_wrong_shape_is_an_error():
    with pytest.raises(plait.ShapeError, match=r"dy/dt is f64\[1\], but y0 is f64\[2\]"):
        odeint(lambda y, t: y[:1], np.ones(2), np.array([0.0, 1.0]))
