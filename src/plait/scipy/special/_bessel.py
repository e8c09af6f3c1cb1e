"""Bessel functions and spherical harmonics."""

from __future__ import annotations

import math
import operator
from itertools import accumulate
from typing import Any

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.api.custom_rules import custom_jvp
from plait.engine.base.errors import ArgumentError, UnsupportedError
from plait.engine.core.array import Array
from plait.engine.kernel.maths import coefficients as fits
from plait.engine.primitives.functions.bessel import BesselI, BesselJ, BesselK
from plait.scipy.special._building import (
    horner,
    in_double,
    minus_one_to,
    per_element,
    real_operands,
)


def i0(x: Any) -> Array:
    """The modified Bessel function of the first kind, of order 0."""
    return BesselI(0, False)(*real_operands("i0", x))


def i1(x: Any) -> Array:
    """The modified Bessel function of the first kind, of order 1."""
    return BesselI(1, False)(*real_operands("i1", x))


def i0e(x: Any) -> Array:
    """`exp(-abs(x)) * i0(x)`, which does not overflow."""
    return BesselI(0, True)(*real_operands("i0e", x))


def i1e(x: Any) -> Array:
    """`exp(-abs(x)) * i1(x)`, which does not overflow."""
    return BesselI(1, True)(*real_operands("i1e", x))


def j0(x: Any) -> Array:
    """The Bessel function of the first kind, of order 0."""
    return BesselJ(0)(*real_operands("j0", x))


def j1(x: Any) -> Array:
    """The Bessel function of the first kind, of order 1."""
    return BesselJ(1)(*real_operands("j1", x))


def _second_kind(order: int, x: Array) -> Array:
    """Below 4 the power series, and beyond it the amplitudes that `J` has too."""
    is_near, count = x < 4, range(18)
    near, far = pnp.where(is_near, x, 1), pnp.where(is_near | (x == math.inf), 4, x)
    harmonic = [0.0, *accumulate(1 / (k + 1) for k in count)]
    coefficients = [
        (harmonic[k] + harmonic[k + order]) / (2 * math.factorial(k) * math.factorial(k + order))
        for k in count
    ]
    regular = (near / 2) ** order * horner(near * near / -4, coefficients)
    logarithm = pnp.log(near) + (np.euler_gamma - math.log(2))
    rest = regular + 1 / near if order else regular
    for_near = 2 / math.pi * (logarithm * BesselJ(order)(near) - rest)
    amplitudes = ((fits.J0_COSINE, fits.J0_SINE), (fits.J1_COSINE, fits.J1_SINE))[order]
    p, q = (horner(1 / far - fit.centre, fit.double) for fit in amplitudes)
    total, difference = pnp.sin(far) + pnp.cos(far), pnp.sin(far) - pnp.cos(far)
    wave = q * difference - p * total if order else p * difference + q * total
    for_far = pnp.where(x == math.inf, math.nan, wave / math.sqrt(math.pi) / pnp.sqrt(far))
    return pnp.where(x == 0, -math.inf, pnp.where(is_near, for_near, for_far))


_y0, _y1 = custom_jvp(lambda x: _second_kind(0, x)), custom_jvp(lambda x: _second_kind(1, x))
_y0.defjvps(lambda dx, _, x: dx * -_y1(x))
_y1.defjvps(lambda dx, y, x: dx * pnp.where(x == 0, math.inf, _y0(x) - y / x))


def y0(x: Any) -> Array:
    """The Bessel function of the second kind, of order 0."""
    return in_double(_y0, real_operands("y0", x))


def y1(x: Any) -> Array:
    """The Bessel function of the second kind, of order 1."""
    return in_double(_y1, real_operands("y1", x))


def k0(x: Any) -> Array:
    """The modified Bessel function of the second kind, of order 0."""
    return BesselK(0, False)(*real_operands("k0", x))


def k1(x: Any) -> Array:
    """The modified Bessel function of the second kind, of order 1."""
    return BesselK(1, False)(*real_operands("k1", x))


def k0e(x: Any) -> Array:
    """`exp(x) * k0(x)`, which does not underflow."""
    return BesselK(0, True)(*real_operands("k0e", x))


def k1e(x: Any) -> Array:
    """`exp(x) * k1(x)`, which does not underflow."""
    return BesselK(1, True)(*real_operands("k1e", x))


def bessel_jn(z: Any, *, v: int, n_iter: int = 50) -> Array:
    """The Bessel functions of the first kind of orders 0 to `v`, along a new first axis.

    The recurrence takes at least `n_iter` steps, and more if full precision needs them.
    """
    if operator.index(v) < 0:
        raise ArgumentError(f"bessel_jn needs a highest order of 0 or more, not {v}.")
    depth = max(n_iter, v + 20 + round(8 * v ** (1 / 3)))

    def all_orders(x: Array) -> Array:
        # Upwards the recurrence is stable until the order passes |x|, and downwards from there on.
        def down(ratio: Array, k: Array) -> tuple[Array, Array]:
            inside = pnp.where(k > abs(x), x, 0)
            ratio = inside / (2 * k - inside * ratio)
            return ratio, ratio

        def up(pair: Any, step: Any) -> Any:
            (previous, value), (k, ratio) = pair, step
            rising = 2 * (k - 1) / pnp.where(k > abs(x), 1, x) * value - previous
            following = pnp.where(k > abs(x), ratio * value, rising)
            return (value, following), value

        orders = pnp.arange(1.0, depth + 1)
        ratios = lax.scan(down, pnp.zeros_like(x), orders, reverse=True)[1]
        return lax.scan(up, (-j1(x), j0(x)), (orders[: v + 1], ratios[: v + 1]))[1]

    return in_double(all_orders, real_operands("bessel_jn", z))


@per_element
def _legendre(n: Array, m: Array, theta: Array) -> Array:
    """The associated Legendre function of `cos(theta)`, scaled as in a spherical harmonic."""
    order, cosine, sine = abs(m), pnp.cos(theta), abs(pnp.sin(theta))
    valid = (order <= n) & (n < math.inf)

    def raise_both(state: Any) -> Any:
        k, value = state
        return k + 1, -pnp.sqrt(1 + 0.5 / k) * sine * value

    def raise_degree(state: Any) -> Any:
        k, lower, value = state
        factor = pnp.sqrt((4 * k * k - 1) / (k * k - order * order))
        return k + 1, value / factor, factor * (cosine * value - lower)

    start = pnp.full_like(theta, 0.5 / math.sqrt(math.pi))
    k, value = lax.while_loop(lambda s: valid & (s[0] <= order), raise_both, (1.0, start))
    value = lax.while_loop(lambda s: valid & (s[0] <= n), raise_degree, (k, 0 * value, value))[2]
    return pnp.where(valid, pnp.where(m < 0, minus_one_to(m), 1) * value, 0)


def sph_harm_y(
    n: Any, m: Any, theta: Any, phi: Any, diff_n: int | None = None, n_max: int | None = None
) -> Array:
    """The spherical harmonic of degree `n` and order `m`, at polar angle `theta`, azimuth `phi`.

    The degree may be traced, so the bound `n_max` that JAX needs has no use.
    """
    if diff_n:
        raise UnsupportedError("sph_harm_y does not take diff_n.", "Use plait.jacfwd.")
    n, m, theta, phi = real_operands("sph_harm_y", n, m, theta, phi)
    return _legendre(n, m, theta) * pnp.exp(1j * (m * phi))
