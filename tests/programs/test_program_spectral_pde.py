"""Burgers' equation, by a Fourier spectral method."""

import numpy as np
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax


def burgers(viscosity, end, points=2048, blocks=40, steps_per_block=50):
    """Solves u_t + u u_x = viscosity u_xx from u = -sin(pi x); returns u and u_x on [-1, 1)."""
    x = pnp.linspace(-1, 1, points, endpoint=False)
    k = 2 * pnp.pi * pnp.fft.rfftfreq(points, d=2 / points)
    dt = end / (blocks * steps_per_block)
    half = pnp.exp(-viscosity * k**2 * dt / 2)

    def advect(spectrum):
        return -0.5j * dt * k * pnp.fft.rfft(pnp.fft.irfft(spectrum) ** 2)

    def step(_, v):  # Runge-Kutta of order four, with diffusion in an integrating factor
        a = advect(v)
        b = advect(half * (v + a / 2))
        c = advect(half * v + b / 2)
        d = advect(half**2 * v + half * c)
        return half**2 * (v + a / 6) + half * (b + c) / 3 + d / 6

    @plait.checkpoint
    def block(v, _):
        return lax.fori_loop(0, steps_per_block, step, v), None

    v, _ = lax.scan(block, pnp.fft.rfft(-pnp.sin(pnp.pi * x)), length=blocks)
    return pnp.fft.irfft(pnp.stack([v, 1j * k * v]), n=points, axis=-1)


def test_burgers_shock_and_its_sensitivity():
    def steepness(viscosity):
        u, slope = burgers(viscosity, end=1.6037 / np.pi)
        return pnp.abs(slope).max(), u

    viscosity = 0.01 / np.pi
    (value, u), gradient = plait.jit(plait.value_and_grad(steepness, has_aux=True))(viscosity)
    _, tangent = plait.jvp(plait.jit(lambda nu: steepness(nu)[0]), (viscosity,), (1.0,))

    # Basdevant et al. (1986), Computers & Fluids 14, 23-41: the steepest slope, at that time.
    assert_allclose(value, 152.00516, rtol=1e-6)
    # A central difference of the Cole-Hopf solution, integrated by scipy.integrate.quad.
    assert_allclose(gradient, -49406.582, rtol=1e-5)
    assert_allclose(tangent, gradient, rtol=1e-9)
    assert u.dtype == pnp.float64
    assert_allclose(u, -pnp.roll(pnp.flip(u), 1), atol=1e-10)  # the solution stays odd
