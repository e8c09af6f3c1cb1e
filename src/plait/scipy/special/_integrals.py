"""Exponential, trigonometric and Fresnel integrals.

Near 0 each is a power series. Elsewhere it is an incomplete gamma function, of a real or an
imaginary argument.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.scipy.special._building import (
    first_case,
    per_element,
    real_operands,
    series,
    sin_pi,
)
from plait.scipy.special._incomplete import legendre_fraction


def _ei_series(x: Array) -> Array:
    return (
        np.euler_gamma + pnp.log(abs(x)) + series(x, lambda k: x / (k + 1), lambda k: 1 / (k + 1))
    )


def _generalised(n: Array, x: Array) -> Array:
    def edge() -> Array:
        at_zero = pnp.where(n > 1, 1 / (n - 1), math.inf)
        return pnp.where((n >= 0) & (x >= 0), pnp.where(x == 0, at_zero, 0), math.nan)

    def upwards() -> Array:
        def step(state: Any) -> Any:
            k, value = state
            return k + 1, (pnp.exp(-x) - x * value) / k

        return lax.while_loop(lambda state: state[0] < n, step, (1.0, -_ei_series(-x)))[1]

    return first_case(
        (~((n >= 0) & (n < math.inf) & (x > 0) & (x < math.inf)), edge),
        (n == 0, lambda: pnp.exp(-x) / x),
        ((x < 1) & (n < 30), upwards),
        otherwise=lambda: pnp.exp(-x) / legendre_fraction(1 - n, x),
    )


def _expn_slope(result: Array, n: Array, x: Array) -> Array:
    below_zero = result * (1 + 1 / pnp.where(n == 0, x, 1))
    return -pnp.where(n == 0, below_zero, expn(pnp.where(n == 0, 2, n - 1), x))


_expn = per_element(_generalised, {1: _expn_slope})


def expn(n: Any, x: Any) -> Array:
    """The integral of `exp(-x * t) / t**n` from 1 to infinity. `n` is rounded towards zero."""
    n, x = real_operands("expn", n, x)
    return _expn(pnp.trunc(n), x)


def exp1(x: Any) -> Array:
    """The integral of `exp(-t) / t` from `x` to infinity."""
    return expn(1, *real_operands("exp1", x))


def _ei(x: Array) -> Array:
    def asymptotic() -> Array:
        root = pnp.exp(x / 2)
        total = series(1 / x, lambda k: pnp.where(k < 44, k / x, 0))
        return pnp.where(x == math.inf, x, root * total * root)

    return first_case(
        (x < -1, lambda: pnp.where(x < -800, -0.0, -pnp.exp(x) / legendre_fraction(0, -x))),
        (x > 44, asymptotic),
        otherwise=lambda: _ei_series(x),
    )


_expi = per_element(_ei, {0: lambda _, x: pnp.exp(x) / x})


def expi(x: Any) -> Array:
    """The principal value of the integral of `exp(t) / t` up to `x`."""
    return _expi(*real_operands("expi", x))


def _oscillating_tail(x: Array) -> Array:
    """The integral of `exp(1j * t) / t` from `x` to infinity."""
    return pnp.where(x == math.inf, 0, pnp.exp(1j * x) / legendre_fraction(0, -1j * x))


def _sine_integral(x: Array) -> Array:
    def near() -> Array:
        return series(x, lambda k: -x * x / (2 * k * (2 * k + 1)), lambda k: 1 / (2 * k + 1))

    return lax.cond(
        abs(x) < 3, near, lambda: pnp.sign(x) * (math.pi / 2 - _oscillating_tail(abs(x)).imag)
    )


def _cosine_integral(x: Array) -> Array:
    def near() -> Array:
        first = -x * x / 2
        total = series(first, lambda k: first / ((2 * k + 1) * (k + 1)), lambda k: 0.5 / (k + 1))
        return np.euler_gamma + pnp.log(abs(x)) + total

    return lax.cond(abs(x) < 3, near, lambda: -_oscillating_tail(abs(x)).real)


_si = per_element(_sine_integral, {0: lambda _, x: pnp.sinc(x / math.pi)})
_ci = per_element(_cosine_integral, {0: lambda _, x: pnp.cos(x) / x})


def sici(x: Any) -> tuple[Array, Array]:
    """The sine and cosine integrals. For negative `x` the latter is the real part."""
    (x,) = real_operands("sici", x)
    return _si(x), _ci(x)


def _chirp(x: Array) -> Array:
    """`exp(1j * pi * x**2 / 2)`. Whole turns are removed before the square is rounded."""
    whole = pnp.rint(x)
    rest = x - whole
    half_turns = (whole % 2) / 2 + (whole * rest) % 2 + rest * rest / 2
    return sin_pi(half_turns + 0.5) + 1j * sin_pi(half_turns)


def _fresnel(x: Array) -> Array:
    z = 0.5j * math.pi * x * x

    def far() -> Array:
        tail = pnp.where(abs(x) > 1e17, 0, x / 2 * _chirp(x) / legendre_fraction(0.5, -z))
        return pnp.sign(x) * (0.5 + 0.5j) - tail

    def near() -> Array:
        return series(x + 0j, lambda k: z / k, lambda k: 1 / (2 * k + 1), at_least=2)

    return lax.cond(abs(x) < 1.4, near, far)


_fresnel_s = per_element(lambda x: _fresnel(x).imag, {0: lambda _, x: _chirp(x).imag})
_fresnel_c = per_element(lambda x: _fresnel(x).real, {0: lambda _, x: _chirp(x).real})


def fresnel(x: Any) -> tuple[Array, Array]:
    """The integrals of `sin(pi * t**2 / 2)` and `cos(pi * t**2 / 2)` from 0 to `x`."""
    (x,) = real_operands("fresnel", x)
    return _fresnel_s(x), _fresnel_c(x)
