"""`odeint` across fields that switch, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax, nn
from plait.experimental.ode import odeint

TIMES = np.array([0.0, 1.0, 3.0])


def count_of_periods(t, p):
    return lax.while_loop(lambda i: t > (i + 1) * p, lambda i: i + 1, 0)


def doses(t, p):
    return lax.fori_loop(1, 3, lambda i, total: total + (t > i * p), 0.0)


# The slopes of components that start at 0, and their values at time 3 for a `p` near 1.2.
SWITCHES = {
    "comparisons": [
        (lambda y, t, p: pnp.where(t < p, 2, 0) - y / 2, lambda p: 4 * np.expm1(p / 2) / np.e**1.5),
        (lambda y, t, p: 2.0 * (y < p) + 0.5 * (y >= p), lambda p: p + (3 - p / 2) / 2),
        (lambda y, t, p: lax.cond(y < p, lambda: 2 - y, lambda: 0.0), lambda p: p),
        (lambda y, t, p: 2 + pnp.sign(y - p), lambda p: p + 3 * (3 - p)),
        (lambda y, t, p: 1e3 * (abs(t - p) < p / 1e3), lambda p: 2 * p),
    ],
    "whole numbers": [
        (lambda y, t, p: 1 + pnp.floor(y / p / 2), lambda p: 6 - 2 * p),
        (lambda y, t, p: 1.0 * (t % p < p / 4), lambda p: 3 * p / 4),
        (lambda y, t, p: pnp.searchsorted(p * pnp.array([1, 2]), t), lambda p: 6 - 3 * p),
        (lambda y, t, p: pnp.argmax(pnp.stack([p, t, 2 * t - 2 * p])), lambda p: 6 - 3 * p),
    ],
    "steps at a kink": [
        (lambda y, t, p: pnp.sign(nn.relu(p - t)), lambda p: p),
        (lambda y, t, p: pnp.ceil(pnp.clip(t / p, 0.5, 1)), lambda p: 3 + 0 * p),
        (lambda y, t, p: pnp.floor(pnp.maximum(2 - t / p, 0)), lambda p: p),
        (lambda y, t, p: 1 + (pnp.minimum(y, p) > p), lambda p: 3 + 0 * p),
    ],
    "loops": [
        (lambda y, t, p: doses(t, p), lambda p: 6 - 3 * p),
        (lambda y, t, p: count_of_periods(t, 0.9 * p), lambda p: 6 - 2.7 * p),
    ],
}


@pytest.mark.parametrize("name", SWITCHES)
def test_a_derivative_follows_the_moment_of_a_switch(name):
    slopes, closed_forms = zip(*SWITCHES[name], strict=True)

    def final(p):
        def field(y, t):
            return pnp.stack([1.0 * slope(y[k], t, p) for k, slope in enumerate(slopes)])

        return odeint(field, np.zeros(len(slopes)), TIMES, rtol=1e-10, atol=1e-10)[-1]

    values, tangents = plait.jit(lambda p: plait.jvp(final, (p,), (1.0,)))(1.2)
    stepped = np.array([f(1.2 + 1e-20j) for f in closed_forms])
    assert_allclose(values, stepped.real, 1e-8)
    assert_allclose(tangents, 1e20 * stepped.imag, 1e-7)


def test_thresholds_that_are_reached_at_once_keep_their_own_gradients():
    def total(thresholds):
        def field(y, t):
            return pnp.where(y < thresholds, 2.0, 0.5)

        y0 = pnp.zeros_like(thresholds)
        return odeint(field, y0, np.float32(TIMES))[-1] @ pnp.arange(1, y0.size + 1)

    gradient = plait.jit(plait.vmap(plait.grad(total)), dynamic_axes={0: (None, "n")})
    # The second lane reaches a threshold at a time that is asked for, and another never.
    found = gradient(np.float32([[1.2, 1.2, 1.2], [2, 9, 0.4]]))
    assert_allclose(found, 0.75 * np.array([[1, 2, 3], [1, 0, 3]]), atol=1e-4)


def test_second_derivative_across_the_kinks_of_a_layer():
    def final(p):  # It is p + exp(3 - p) - 1.
        return odeint(lambda y, t: 1 + nn.relu(y - p), np.zeros(40), TIMES)[-1, 0]

    assert_allclose(plait.jit(plait.jacfwd(plait.jacfwd(final)))(1.2), np.exp(1.8), 1e-6)


def test_no_pulse_of_a_square_wave_is_stepped_over():
    @plait.jit
    def time_above(p):
        return odeint(lambda y, t: 1.0 * (pnp.sin(20 * t) > p), 0.0, np.array([0, np.pi]))[-1]

    assert_allclose([time_above(p) for p in (0.5, 0.999)], np.arccos([0.5, 0.999]), 1e-9)


def test_sliding_along_a_threshold_has_no_derivative():
    def heights(p):
        return odeint(lambda y, t: 0.3 - 2 * p * pnp.sign(y - p), 2.0, TIMES, rtol=1e-4, atol=1e-4)

    assert_allclose(plait.jit(plait.jacrev(heights))(0.5), [0, -2, np.nan])


def test_a_failed_solve_has_no_gradient():
    assert np.isnan(plait.grad(lambda y0: odeint(lambda y, t: -y, y0, TIMES, mxstep=2)[-1])(1.0))


def test_switches_that_flicker_do_not_stall_the_solver():
    def cube_root(c):
        def halve(_, ends):
            middle = (ends[0] + ends[1]) / 2
            return pnp.where(middle**3 > c, ends.at[1].set(middle), ends.at[0].set(middle))

        return lax.fori_loop(0, 50, halve, pnp.array([0.0, 4.0]))[0]

    found = odeint(lambda y, t: cube_root(1 + t), 0.0, TIMES)[-1]
    assert_allclose(found, 0.75 * (4 ** (4 / 3) - 1), 1e-7)


def test_gradient_after_the_solution_has_settled_exactly():
    def total(p):
        return odeint(lambda y, t: 30 * (p - y), p, np.array([0.0, 9.0]))[-1]

    assert_allclose(plait.jit(plait.grad(total))(1.2), 1, 1e-7)
