"""Zeta and polygamma functions, and the dilogarithm."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.engine.base.errors import DTypeError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_integer
from plait.engine.kernel.maths.gamma_functions import EULER_MACLAURIN, SUMMED_TERMS
from plait.engine.primitives.functions.special import Polygamma, zero_with_slope
from plait.numpy._promotion import to_array
from plait.scipy.special._building import (
    horner,
    in_double,
    is_whole,
    minus_one_to,
    per_element,
    real_operands,
    sin_pi,
)
from plait.scipy.special._gamma import digamma, gamma, gammaln


def _zeta_sum(s: Array, q: Array) -> Array:
    """For `q > 0`, by the Euler-Maclaurin formula."""
    end = q + SUMMED_TERMS
    rate = pnp.minimum(s, 1e4)  # For larger s the tail is 0, and its series must stay finite.
    tail, factor = 1 / (s - 1) + 0.5 / end, rate / end / end
    for k, coefficient in enumerate(EULER_MACLAURIN):
        tail = tail + coefficient * factor
        factor = factor * ((rate + (2 * k + 1)) * (rate + (2 * k + 2)) / end / end)

    def add_term(k: Array, total: Array) -> Array:
        return total + (q + (SUMMED_TERMS - 1 - k)) ** -s

    return lax.fori_loop(0, SUMMED_TERMS, add_term, tail * end ** (1 - s))


def _hurwitz_zeta(s: Array, q: Array) -> Array:
    def reflected() -> Array:
        # The terms below 0 are all those to the left of the fraction, less those left of q.
        floor = pnp.floor(q)
        right, left, beyond = lax.map(
            lambda start: _zeta_sum(s, start), pnp.stack([q - floor, (floor + 1) - q, 1 - q])
        )
        # Halfway between two poles the large sums cancel exactly, so they meet first.
        sign = minus_one_to(s)
        total = pnp.where(is_whole(s), right + sign * left - sign * beyond, math.nan)
        return pnp.where(floor == q, math.inf, total)

    total = lax.cond(q <= 0, reflected, lambda: _zeta_sum(s, q))
    return pnp.where(s < 1, math.nan, pnp.where(s == 1, math.inf, total))


_hurwitz = per_element(_hurwitz_zeta, {1: lambda _, s, q: -s * zeta(s + 1, q)})


@per_element
def _riemann(s: Array) -> Array:
    left = s < -0.01
    mirrored = pnp.where(left, 1 - s, 2)
    size = pnp.exp(gammaln(mirrored) - mirrored * math.log(2 * math.pi))
    sine = sin_pi(pnp.where(left, s, 0) / 2)
    factor = pnp.where(left, 2 * sine * pnp.where((sine == 0) & (s < -258), 1e308, size), 1)
    return factor * _zeta_sum(pnp.where(left, mirrored, s), pnp.ones_like(s))


def zeta(x: Any, q: Any = None) -> Array:
    """The sum of `(q + k)**-x` over `k = 0, 1...`; without `q`, Riemann's zeta function."""
    if q is None:
        return _riemann(*real_operands("zeta", x))
    return _hurwitz(*real_operands("zeta", x, q))


def _polygamma(n: Array, x: Array) -> Array:
    s = pnp.where(n == 0, 2, n + 1)
    return pnp.where(n == 0, digamma(x), minus_one_to(s) * gamma(s) * zeta(s, x))


def polygamma(n: Any, x: Any) -> Array:
    """The `n`th derivative of `digamma`, for integers `n`."""
    (x,) = real_operands("polygamma", x)
    if isinstance(n, int | np.integer) and n >= 0:
        return Polygamma(int(n))(x) if n else digamma(x)
    n = to_array(n)
    if not is_integer(n.dtype):
        raise DTypeError(f"polygamma needs an integer order, not {n.dtype}.", "Convert it first.")
    return in_double(_polygamma, real_operands("polygamma", n, x))


def _spence(x: Array) -> Array:
    """The series in Bernoulli numbers, for `x` or its image between 1/2 and 2."""
    low, high = x < 0.5, x > 2
    outer = pnp.where(high, 1 / pnp.where(high, x, 1), pnp.where(low, x, 0.5))
    u = -pnp.where(low | high, pnp.log1p(-outer), pnp.log(pnp.where(low | high, 1, x)))
    coefficients = [c / (2 * k + 3) for k, c in enumerate(EULER_MACLAURIN)]
    central = u * (1 + u * (u * horner(u * u, coefficients) - 0.25))
    logarithm = pnp.log(pnp.where(x == 0, 1, x))
    steepness = zero_with_slope(x, pnp.log(pnp.where(x == 0, x, 1)))
    for_low = math.pi**2 / 6 + logarithm * u - central + steepness
    for_high = central - math.pi**2 / 6 - logarithm * (0.5 * logarithm - u)
    return pnp.where(low, for_low, pnp.where(high, for_high, central))


def spence(x: Any) -> Array:
    """The dilogarithm of `1 - x`."""
    return in_double(_spence, real_operands("spence", x))
