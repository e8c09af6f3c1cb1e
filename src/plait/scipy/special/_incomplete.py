"""The incomplete gamma and beta functions.

Each algorithm gives the logarithm of the tail that it converges for, and whether that is the upper
one. Both tails and their logarithms follow from that without losing digits.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from plait import lax
from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.engine.kernel.maths.gamma_functions import EULER_MACLAURIN
from plait.scipy.special._building import (
    continued_fraction,
    first_case,
    horner,
    per_element,
    real_operands,
    series,
)
from plait.scipy.special._error import erfcx
from plait.scipy.special._gamma import (
    HALF_LOG_TWO_PI,
    LARGE,
    betaln,
    digamma,
    gammaln,
    stirling_rest,
)

Tail = tuple[Any, Any]
_DIGAMMA_SERIES = [c * math.factorial(2 * k + 1) for k, c in enumerate(EULER_MACLAURIN)]
# The Taylor series of the first three terms of Temme's (1979) expansion for large shapes.
_TEMME = (
    (-1 / 3, 1 / 12, -2 / 135, 1 / 864, 1 / 2835, -139 / 777600, 1 / 25515, -571 / 261273600,
     -281 / 151559100, 163879 / 197522841600),
    (-1 / 540, -1 / 288, 1 / 378, -77 / 77760, 1 / 4860, -1 / 2488320, -2743 / 151559100),
    (25 / 6048, -139 / 51840, 1 / 1296),
)  # fmt: skip


def log_complement(logarithm: Array) -> Array:
    """`log(1 - exp(logarithm))`."""
    close = logarithm > -math.log(2)
    near, far = pnp.where(close, logarithm, -1), pnp.where(close, -1, logarithm)
    return pnp.where(close, pnp.log(-pnp.expm1(near)), pnp.log1p(-pnp.exp(far)))


def log_of_side(logarithm: Array, wanted: Any) -> Array:
    """The `logarithm` of a tail if that is the `wanted` one, and else that of the other tail."""
    return pnp.where(wanted, logarithm, log_complement(pnp.where(wanted, -1, logarithm)))


def _curvature(d: Array) -> Array:
    """`(d - log1p(d)) / d**2` for `|d| <= 1/2`."""
    inverse = 1 / (2 + d)
    s = d * inverse
    return inverse * (1 - 2 * inverse * s * horner(s * s, [1 / k for k in range(3, 37, 2)]))


def log_poisson_of_many(count: Array, mean: Array) -> Array:
    """`log(mean**count * exp(-mean) / count!)` for a `LARGE` count, without cancellation."""
    d = (mean - count) / count
    near = abs(d) < 0.5
    small_d = pnp.where(near, d, 0)
    far = d - pnp.log(pnp.where(near, 1, mean / count))
    deviance = count * pnp.where(near, small_d * small_d * _curvature(small_d), far)
    return -deviance - (0.5 * pnp.log(count) + HALF_LOG_TWO_PI + stirling_rest(count))


def log_gamma_front(a: Array, x: Array) -> Array:
    """`log(x**a * exp(-x) / gamma(a))`."""
    large = a >= LARGE
    shape = pnp.where(large, a, LARGE)
    for_large = log_poisson_of_many(shape, pnp.where(large, x, 1)) + pnp.log(shape)
    return pnp.where(large, for_large, a * pnp.log(x) - x - gammaln(a))


def legendre_fraction(a: Any, x: Array) -> Array:
    """`x**a * exp(-x)` over the upper incomplete gamma function that is not regularised."""
    first = x - a + 1
    return continued_fraction(first, lambda k: (a - k, k, first + 2 * k))


def gamma_tail(a: Array, x: Array) -> Tail:
    def edge() -> Tail:
        upper = (x == math.inf) | (a == 0)
        valid = (a >= 0) & (x >= 0) & (a != x)
        return pnp.where(valid, -math.inf, math.nan), upper

    def small() -> Tail:
        # Every term is of the order of a, so that the upper tail is accurate for tiny shapes.
        total = series(-x, lambda k: -x / (k + 1), lambda k: 1 / (a + (k + 1)))
        log_factorial = gammaln(a + 1) + digamma(a + 1) * (a - ((a + 1) - 1))
        return a * pnp.log(x) - log_factorial + pnp.log1p(a * total), False

    def nearly_normal() -> Tail:
        d = (x - a) / a
        eta = d * pnp.sqrt(2 * _curvature(d))
        skew = horner(1 / a, [horner(eta, row) for row in _TEMME]) / pnp.sqrt(2 * math.pi * a)
        sign, z = pnp.where(d > 0, 1, -1), eta * pnp.sqrt(a / 2)
        return pnp.log(0.5 * erfcx(sign * z) + sign * skew) - z * z, d > 0

    def either_side() -> Tail:
        def below() -> Array:
            return series(1 / a, lambda k: x / (a + k))

        factor = lax.cond(x < a, below, lambda: 1 / legendre_fraction(a, x))
        return log_gamma_front(a, x) + pnp.log(factor), x >= a

    return first_case(
        (~((a > 0) & (a < math.inf) & (x > 0) & (x < math.inf)), edge),
        (x < 1.2, small),
        ((a > 1e5) & (abs(x - a) < 0.12 * a), nearly_normal),
        otherwise=either_side,
    )


def log_beta_front(a: Array, b: Array, x: Array, y: Array) -> Array:
    """`log(x**a * y**b / beta(a, b))`, where `y = 1 - x`."""
    n = a + b
    return log_gamma_front(a, n * x) + log_gamma_front(b, n * y) - log_gamma_front(n, n)


def _log_rising_slightly(x: Array, step: Array) -> Array:
    """`gammaln(x + step) - gammaln(x)`, with full relative precision for a step up to 0.01."""
    # Ten steps further on, it is an asymptotic series in the midpoint.
    middle = x + LARGE + step / 2
    inverse = 1 / middle
    square = inverse * inverse
    slope = pnp.log(middle) - inverse / 2 - square * horner(square, _DIGAMMA_SERIES)
    bend = -square * (inverse + horner(square, [1, 1 / 2, -1 / 6, 1 / 6]))
    far = step * (slope + step**2 * bend / 24 - (step * inverse) ** 4 / 320 * (1 + 2 * inverse))
    growth = pnp.zeros_like(x)
    for k in range(LARGE):
        growth = growth + step / (x + k) * (1 + growth)
    return far - pnp.log1p(growth)


def beta_tail(a: Array, b: Array, x: Array, y: Array) -> Tail:
    """`y` is `1 - x`, which callers may know better."""

    def edge() -> Tail:
        at_zero, at_one = (a == 0) | (b == math.inf), (b == 0) | (a == math.inf)
        valid = (a >= 0) & (b >= 0) & (x >= 0) & (y >= 0) & ~(at_zero & at_one)
        return pnp.where(valid, -math.inf, math.nan), (y == 0) | (at_zero & (x > 0))

    upper = x * (b + 1) > y * (a + 1)
    p, q, u, v = (pnp.where(upper, *pair) for pair in ((b, a), (a, b), (y, x), (x, y)))

    def small() -> Tail:
        # Every term is of the order of p, so that the other tail is accurate for tiny shapes.
        total = series(
            (1 - q) * u, lambda k: (k + 1 - q) * u / (k + 1), lambda k: 1 / (p + (k + 1)), 60
        )
        log_scale = _log_rising_slightly(q, p) - _log_rising_slightly(pnp.ones_like(p), p)
        return pnp.minimum(p * pnp.log(u) + log_scale + pnp.log1p(p * total), 0), upper

    excess, least = x * b - y * a, pnp.minimum(a, b)

    def nearly_normal() -> Tail:
        """Lugannani and Rice's (1980) formula, whose error falls as `least**-1.5`."""
        z = excess * pnp.sqrt(2 * (_curvature(excess / a) / a + _curvature(-excess / b) / b))
        spread, sign, is_central = pnp.sqrt(1 / a + 1 / b), pnp.where(z > 0, 1, -1), abs(z) < 1e-3
        outer = 1 / pnp.where(is_central, 1, z) - 1 / pnp.where(is_central, 1, excess * spread)
        skew = pnp.where(is_central, (b - a) / (a + b) * spread / 3, outer)
        rest = 0.5 * erfcx(sign * z / math.sqrt(2)) - sign * skew / math.sqrt(2 * math.pi)
        return pnp.log(rest) - z * z / 2, z > 0

    def inside() -> Tail:
        lead = p * v - q * u + 1

        def terms(k: Array) -> tuple[Array, Array, Array]:
            """DiDonato and Morris's (1992) fraction, which does not cancel for large shapes."""
            share = u / (p + (2 * k - 1))
            rest = (p + (k - 1)) * share * (p + q + (k - 1)) * share * k
            last = (p + k) / (p + (2 * k + 1)) * (lead + k * (1 + v))
            return q - k, rest, k + k * (q - k) * share + last

        fraction = continued_fraction(p / (p + 1) * lead, terms)
        return pnp.minimum(log_beta_front(a, b, x, y) - pnp.log(fraction), 0), upper

    is_inside = (a > 0) & (b > 0) & (a + b < math.inf) & (x > 0) & (y > 0)
    is_normal = (least > 1e10) & (abs(excess) < 0.1 * least)
    return first_case(
        (~is_inside, edge), (p < 0.01, small), (is_normal, nearly_normal), otherwise=inside
    )


class Tails(NamedTuple):
    """A distribution's lower and upper tail, and their logarithms, as functions of arrays."""

    lower: Callable[..., Array]
    upper: Callable[..., Array]
    log_lower: Callable[..., Array]
    log_upper: Callable[..., Array]


def _tails(algorithm: Callable[..., Tail], position: int, density: Callable[..., Array]) -> Tails:
    """The lower tail's slope in the operand at `position` is `density`."""

    def tail(upper: bool, logarithmic: bool) -> Callable[..., Array]:
        def value(*operands: Array) -> Array:
            found, is_upper = algorithm(*operands)
            if logarithmic:
                return log_of_side(found, is_upper == upper)
            return pnp.where(is_upper == upper, pnp.exp(found), -pnp.expm1(found))

        def slope(_: Array, *operands: Array) -> Array:
            return -density(*operands) if upper else density(*operands)

        return per_element(value, {} if logarithmic else {position: slope})

    return Tails(*(tail(upper, log) for log in (False, True) for upper in (False, True)))


def _gamma_density(a: Array, x: Array) -> Array:
    """At 0 it is a power, which has the right derivatives there."""
    inner = pnp.where((x == 0) | (x == math.inf), 1, x)
    inside = pnp.exp(log_gamma_front(a, inner) - pnp.log(inner))
    origin = pnp.where(x == 0, x, 1)
    at_origin = origin ** (a - 1) * pnp.exp(-origin - gammaln(a))
    return pnp.where(x == 0, at_origin, pnp.where(x == math.inf, 0, inside))


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    end = (x == 0) | (x == 1)
    inner, outer = pnp.where(end, 0.5, x), pnp.where(end, x, 0.5)
    inside = pnp.exp(log_beta_front(a, b, inner, 1 - inner) - pnp.log(inner) - pnp.log1p(-inner))
    factor = pnp.exp(-pnp.where(end & (pnp.where(x == 0, a, b) < 30), betaln(a, b), 0))
    return pnp.where(end, outer ** (a - 1) * (1 - outer) ** (b - 1) * factor, inside)


gamma_tails = _tails(gamma_tail, 1, _gamma_density)
beta_tails = _tails(lambda a, b, x: beta_tail(a, b, x, 1 - x), 2, _beta_density)


def student_tail(df: Array, t: Array) -> Tail:
    """Near 0 a series takes over, since `t**2` hides the derivatives there."""

    def central() -> Tail:
        odds = t * t / df
        area = series(t, lambda k: odds * (0.5 - df / 2 - k) / k, lambda k: 1 / (2 * k + 1), 4)
        return pnp.log(0.5 + area * pnp.exp(-betaln(df / 2, 0.5)) / pnp.sqrt(df)), False

    def outer() -> Tail:
        odds = t * t / df
        found, is_upper = beta_tail(
            df / 2, pnp.full_like(df, 0.5), 1 / (1 + odds), 1 / (1 + 1 / odds)
        )
        return log_of_side(found, ~is_upper) - math.log(2), t > 0

    def far() -> Tail:
        return -df / 2 * _log1p_odds(df, t) - pnp.log(df) - betaln(df / 2, 0.5), t > 0

    is_central = (abs(t) < 0.25) & (t * t < df / 4)
    return first_case((is_central, central), (_has_vast_odds(df, t), far), otherwise=outer)


def _has_vast_odds(df: Array, t: Array) -> Array:
    return abs(t) > 1e15 * pnp.sqrt(df)


def _log1p_odds(df: Array, t: Array) -> Array:
    """`log1p(t**2 / df)`, also where the square overflows."""
    is_vast = _has_vast_odds(df, t)
    near, far = pnp.where(is_vast, 0, t), pnp.where(is_vast, abs(t), 1)
    logarithm = pnp.log1p(near * near / df)
    return pnp.where(is_vast, 2 * pnp.log(far) - pnp.log(df), logarithm)


def student_log_density(df: Array, t: Array) -> Array:
    return -(df + 1) / 2 * _log1p_odds(df, t) - 0.5 * pnp.log(df) - betaln(df / 2, 0.5)


student_tails = _tails(student_tail, 1, lambda df, t: pnp.exp(student_log_density(df, t)))


def gammainc(a: Any, x: Any) -> Array:
    """The regularised lower incomplete gamma function, differentiable in `a` too."""
    return gamma_tails.lower(*real_operands("gammainc", a, x))


def gammaincc(a: Any, x: Any) -> Array:
    """`1 - gammainc(a, x)`, accurate in the right tail."""
    return gamma_tails.upper(*real_operands("gammaincc", a, x))


def betainc(a: Any, b: Any, x: Any) -> Array:
    """The regularised incomplete beta function, differentiable in `a` and `b` too."""
    return beta_tails.lower(*real_operands("betainc", a, b, x))


def betaincc(a: Any, b: Any, x: Any) -> Array:
    """`1 - betainc(a, b, x)`, accurate in the right tail."""
    return beta_tails.upper(*real_operands("betaincc", a, b, x))
