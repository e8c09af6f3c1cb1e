"""Bessel functions of any real order.

`K`, and `J + iY` of an order below 1, are integrals along paths of steep descent, for which the
trapezoid rule converges geometrically. That has no special case at whole orders, so derivatives for
the order are right there too. Recurrences and Wronskians give the rest.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from plait import lax
from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.scipy.special._building import (
    NEGLIGIBLE,
    continued_fraction,
    first_case,
    is_whole,
    minus_one_to,
    per_element,
    real_operands,
    series,
    sin_pi,
)
from plait.scipy.special._gamma import gamma, gammaln

_MOST_ORDERS = 1e7  # The longest recurrence. It ends soon after the order passes the argument.
_HEADROOM = 2.0**100  # `Y` is divided by this, so that it is finite until `J` has underflowed.


def _is_near_zero(v: Array, x: Array) -> Array:
    return x * x < 4 * (v + 1)


def _power_series(v: Array, x: Array, sign: int) -> Array:
    """`I` for a positive `sign` and `J` for a negative one."""
    is_low = v < 170
    low, high = pnp.where(is_low, v, 0), pnp.where(is_low | (x == 0), 2, x)
    for_high = pnp.where(x == 0, 0, pnp.exp(v * pnp.log(high / 2) - gammaln(v + 1)))
    first = pnp.where(is_low, x**low * pnp.exp2(-low) / gamma(low + 1), for_high)
    return first * series(pnp.ones_like(x), lambda k: sign * x * x / (4 * k * (k + v)), at_least=4)


def _trapezoid(integrand: Callable[[Array], Any], frequency: Array) -> list[Array]:
    """Two integrals over the real line. The integrands have no part above `frequency`.

    `integrand(s)` gives the sum of each at `s` and `-s`, and then a size by which to stop.
    """
    spacing = lax.stop_gradient(2 * math.pi / frequency)

    def step(state: Any) -> Any:
        k, _, sizes, *totals = state
        *terms, size = integrand(k * spacing)
        return k + 1, size, sizes + size, *(a + b for a, b in zip(totals, terms, strict=True))

    *terms, size = integrand(pnp.zeros_like(spacing))
    start = 1.0, size, size, *(term / 2 for term in terms)
    totals = lax.while_loop(lambda s: s[1] > NEGLIGIBLE * s[2], step, start)[3:]
    return [spacing * total for total in totals]


def _scaled_k(v: Array, x: Array) -> tuple[Array, Array, Array]:
    """`exp(x) * K` of the orders `v >= 0` and `v + 1`, over `exp` of the third result.

    It is half the integral of `exp(v * t - x * cosh(t))`, taken from that integrand's peak.
    """
    peak = lax.stop_gradient(pnp.where(v > 1, pnp.arcsinh(pnp.minimum(v / x, 1e300)), 0))
    half = pnp.sinh(peak / 2)
    log_unit = v * peak - 2 * (x * half * half)
    # For such an order the integrand is rounding noise, and `log_unit` decides between 0 and inf.
    is_vast = v > 1e10 * pnp.sqrt(x + v)
    v, x, peak = (pnp.where(is_vast, 1, value) for value in (v, x, peak))

    def integrand(s: Array) -> Any:
        half = pnp.sinh(s / 2)
        right = pnp.exp(v * s - 2 * (x * pnp.sinh(peak + s / 2) * half))
        left = pnp.exp(2 * (x * pnp.sinh(peak - s / 2) * half) - v * s)
        return right + left, right * pnp.exp(s) + left * pnp.exp(-s), right + left

    this, following = _trapezoid(integrand, 32 + 9.2 * pnp.sqrt(pnp.hypot(x, v + 1)))
    return this / 2, following / 2 * pnp.exp(peak), log_unit


def _times_exp(value: Array, a: Array, b: Any) -> Array:
    """`value * exp(a + b)`, without the rounding of that sum where its terms are in range."""
    is_apart = (abs(a) < 700) & (abs(b) < 1400)
    root = pnp.exp(pnp.where(is_apart, a, a + b) / 2) * pnp.exp(pnp.where(is_apart, b, 0) / 2)
    return value * root * root


def _mixed(weight: Array, value: Array) -> Array:
    """`weight * value`, where a weight of 0 cancels infinity but keeps an infinite slope."""
    largest = sys.float_info.max
    return weight * pnp.where(weight == 0, pnp.clip(value, -largest, largest), value)


def _for_sign_of(x: Array, v: Array, value: Array) -> Array:
    """A function of the first kind at a negative `x`, where only whole orders are real."""
    return value * pnp.where(x < 0, pnp.where(is_whole(v), minus_one_to(v), math.nan), 1)


def _modified_second(is_scaled: bool, v: Array, x: Array) -> Array:
    def inside() -> Array:
        value, _, log_unit = _scaled_k(abs(v), x)
        return _times_exp(value, log_unit, 0 if is_scaled else -x)

    def at_ends() -> Array:
        return pnp.where(pnp.isfinite(v), 1, math.nan) / pnp.sqrt(x + 0)

    return lax.cond((x > 0) & (x < math.inf) & pnp.isfinite(v), inside, at_ends)


def _modified_first(is_scaled: bool, signed_v: Array, signed_x: Array) -> Array:
    v, x = abs(signed_v), abs(signed_x)
    shift = -pnp.sign(signed_x) * signed_x if is_scaled else pnp.zeros_like(x)
    is_inside, is_near = (x < math.inf) & (v < math.inf), _is_near_zero(v, x)
    needs_k = is_inside & (x > 0) & (~is_near | (signed_v < 0))
    k, following, log_unit = lax.cond(needs_k, lambda: _scaled_k(v, x), lambda: (0.0, 0.0, 0.0))

    def from_wronskian() -> Array:
        """Perron's fraction for the ratio of two orders converges quickly everywhere."""
        lead = 2 * (v + 1)
        inverse_ratio = continued_fraction(
            1 + lead / x, lambda n: (1.0, (1 - lead - 2 * n) / x, 2 + (lead + n) / x)
        )
        return _times_exp(1 / (x * (following + k / inverse_ratio)), -log_unit, x + shift)

    at_infinity = pnp.where(x == math.inf, 0 if is_scaled else math.inf, math.nan)
    value = first_case(
        (~is_inside, lambda: pnp.where(v < math.inf, at_infinity, math.nan)),
        (is_near, lambda: _power_series(v, x, 1) * pnp.exp(shift)),
        otherwise=from_wronskian,
    )

    def reflection() -> Array:
        second = pnp.where(x == 0, 1 / x, _times_exp(k, log_unit, shift - x))
        return _mixed(2 / math.pi * sin_pi(v), second)

    value = value + lax.cond(is_inside & (signed_v < 0), reflection, lambda: 0.0)
    return _for_sign_of(signed_x, v, value)


def _low_hankel(v: Array, x: Array) -> list[Array]:
    """`J + iY` of the orders `v` and `v + 1`, for `0 <= v < 1`.

    It is an integral of `exp(1j * x * cosh(t) - v * t)`, here along `t = s + 1j * arctan(sinh(s))`.
    """

    def integrand(s: Array) -> Any:
        sine, cosine, growth = pnp.tanh(s), 1 / pnp.cosh(s), pnp.exp(s)
        decay = 2 * (x * pnp.sinh(s / 2) * pnp.cosh(s / 2)) * sine
        up, down, angle = pnp.exp(v * s - decay), pnp.exp(-v * s - decay), pnp.arctan2(sine, cosine)
        turn, direction = lax.complex(pnp.cos(v * angle), pnp.sin(v * angle)), 1 + 1j * cosine
        further = turn * lax.complex(cosine, sine)
        this = up * turn + down * turn.conj()
        following = up * growth * further + down / growth * further.conj()
        return this * direction, following * direction, up

    this, following = _trapezoid(integrand, 30 + 13 * pnp.sqrt(x))
    phase = lax.complex(pnp.cos(x), pnp.sin(x)) * lax.complex(-sin_pi(v / 2), -sin_pi((1 - v) / 2))
    return [this * phase / math.pi, following * phase * (-1j / math.pi)]


def _hankel(v: Array, x: Array) -> tuple[Array, Array, Array]:
    """`J` and `Y` of the order `v >= 0`, and `Y` of the next, all over `_HEADROOM`.

    The recurrence is stable for `J` only as long as the order is below `x`.
    """
    count = pnp.floor(v)
    low = v - count

    def step(state: Any) -> Any:
        k, this, following = state
        return k + 1, following, 2 * (low + k) / x * following - this

    def unfinished(state: Any) -> Array:
        return (state[0] <= count) & pnp.isfinite(state[1][1])

    pairs = (pnp.stack([z.real, z.imag]) / _HEADROOM for z in _low_hankel(low, x))
    _, (j, y), (_, following) = lax.while_loop(unfinished, step, (1.0, *pairs))
    return j, *(pnp.where(pnp.isfinite(value), value, -math.inf) for value in (y, following))


def _cylinder(is_second: bool, signed_v: Array, signed_x: Array) -> Array:
    v, x, is_reflected = abs(signed_v), abs(signed_x), signed_v < 0
    needs_j, needs_y = is_reflected | (not is_second), is_reflected | is_second
    vanishes = (x == 0) | ((x > 1e6) & (v > 1.01 * x))
    is_feasible = (x + v < math.inf) & (vanishes | (pnp.minimum(v, x) < _MOST_ORDERS))
    is_near = _is_near_zero(v, x)
    recurs = is_feasible & ~vanishes & (needs_y | ~is_near)
    wave, y, following = lax.cond(
        recurs, lambda: _hankel(v, x), lambda: (0.0, -math.inf, -math.inf)
    )

    def from_wronskian() -> Array:
        inverse_ratio = continued_fraction(
            2 * (v + 1) / x, lambda n: (1.0, -1.0, 2 * (v + 1 + n) / x)
        )
        value = 2 / math.pi / x / (y / inverse_ratio - following) / _HEADROOM
        return pnp.where(following == -math.inf, 0, value)

    j = first_case(
        (~(needs_j & is_feasible & (x < v + 2)), lambda: wave * _HEADROOM),
        (is_near, lambda: _power_series(v, x, -1)),
        otherwise=from_wronskian,
    )
    sine, cosine, y = sin_pi(v), sin_pi(v + 0.5), y * _HEADROOM
    if is_second:
        value = pnp.where(is_reflected, sine * j + _mixed(cosine, y), y)
        value = value * pnp.where(signed_x < 0, math.nan, 1)
    else:
        value = _for_sign_of(signed_x, v, pnp.where(is_reflected, cosine * j - _mixed(sine, y), j))
    return value * pnp.where(is_feasible, 1, math.nan)


def _with_neighbours(
    function: Callable[..., Array], below: int, above: int
) -> Callable[..., Array]:
    """`function` on arrays. Its slope in `x` is the mean of the neighbouring orders, with signs."""

    def slope(_: Array, v: Array, x: Array) -> Array:
        lower, higher = on_arrays(pnp.stack([v - 1, v + 1]), x)
        # At 0 both may be infinite, and the order that is further from 0 then wins.
        lower = pnp.where(pnp.isinf(lower) & pnp.isinf(higher) & (v > 0), 0, lower)
        higher = pnp.where(pnp.isinf(lower) & pnp.isinf(higher) & (v < 0), 0, higher)
        return below / 2 * lower + above / 2 * higher

    on_arrays = per_element(function, {1: slope})
    return on_arrays


_jv, _yv = (_with_neighbours(partial(_cylinder, second), 1, -1) for second in (False, True))
_iv = _with_neighbours(partial(_modified_first, False), 1, 1)
_kv = _with_neighbours(partial(_modified_second, False), -1, -1)
# For these the neighbouring orders would cancel against the slope of the scale.
_ive, _kve = (per_element(partial(kind, True)) for kind in (_modified_first, _modified_second))


def jv(v: Any, z: Any) -> Array:
    """The Bessel function of the first kind. A negative `z` needs a whole order `v`.

    Example:
        >>> round(float(plait.scipy.special.jv(0.5, np.pi / 2) * np.pi), 12)
        2.0
    """
    return _jv(*real_operands("jv", v, z))


def yv(v: Any, z: Any) -> Array:
    """The Bessel function of the second kind, of any real order `v`."""
    return _yv(*real_operands("yv", v, z))


def iv(v: Any, z: Any) -> Array:
    """The modified Bessel function of the first kind. A negative `z` needs a whole order `v`."""
    return _iv(*real_operands("iv", v, z))


def kv(v: Any, z: Any) -> Array:
    """The modified Bessel function of the second kind, of any real order `v`."""
    return _kv(*real_operands("kv", v, z))


def ive(v: Any, z: Any) -> Array:
    """`exp(-abs(z)) * iv(v, z)`, which does not overflow."""
    return _ive(*real_operands("ive", v, z))


def kve(v: Any, z: Any) -> Array:
    """`exp(z) * kv(v, z)`, which does not underflow."""
    return _kve(*real_operands("kve", v, z))


def yn(n: Any, x: Any) -> Array:
    """`yv`, with the order rounded towards zero."""
    n, x = real_operands("yn", n, x)
    return _yv(pnp.trunc(n), x)


def kn(n: Any, x: Any) -> Array:
    """`kv`, with the order rounded towards zero."""
    n, x = real_operands("kn", n, x)
    return _kv(pnp.trunc(n), x)
