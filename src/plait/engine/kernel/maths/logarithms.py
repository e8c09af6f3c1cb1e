"""Real logarithms, powers and inverse hyperbolic functions, from `x = 2**k * m` with `m` near 1.

With `s = (m - 1) / (m + 1)`, `log(m)` is `2 * atanh(s)`.
"""

from __future__ import annotations

import math

from plait.engine.kernel import control
from plait.engine.kernel.builder import current
from plait.engine.kernel.maths.coefficients import CBRT, LN2, LOG, LOG10_2, LOG_EXTENDED, TWO_THIRDS
from plait.engine.kernel.maths.exponentials import EXPONENT_BITS, Exponent, exp_of_sum, small_expm1
from plait.engine.kernel.maths.floats import (
    INF,
    NAN,
    LongConstant,
    at_least,
    at_most,
    bits_of,
    by_width,
    copysign,
    exact_product,
    exact_sum,
    format_of,
    from_bits,
    like,
    multiply_add,
    nearest_integer,
    residual,
    sign_bit,
    square_root,
)
from plait.engine.kernel.scalars import Scalar, select


def _normalised(x: Scalar, offset: float) -> list[Scalar]:
    """`x` without subnormal numbers, and `offset` plus what makes up for that in the exponent."""
    form = format_of(x)

    def any_number() -> list[Scalar]:
        width, tiny = form.fraction_bits, x < form.smallest_normal
        below = select(x > 0, offset - width, select(x.equals(0), -INF, like(x, NAN)))
        scaled = select(tiny, x * 2.0**width, x)
        return [scaled, select(tiny, below, select(x < INF, offset, x))]

    if current.module.function.lanes > 1:
        return any_number()
    # For one number a branch is cheaper than those selections.
    first, last = bits_of(like(x, form.smallest_normal)), bits_of(like(x, INF))
    unusual = bits_of(x) - first >= last - first
    return control.branch(unusual, any_number, lambda: [x, like(x, offset)], rare=True)


def _split(x: Scalar) -> tuple[Scalar, Scalar]:
    """`k` and `m`. For 0, infinity, negative numbers and NaN, `k` is their logarithm."""
    width = format_of(x).fraction_bits
    x, offset = _normalised(x, -(2.0**width + format_of(x).bias))
    lowest, one = bits_of(like(x, math.sqrt(0.5))), bits_of(like(x, 1))
    bits = bits_of(x) + (one - lowest)
    m = from_bits((bits & (1 << width) - 1) + lowest)
    # The exponent field, put below a leading bit, reads as a float with no conversion.
    return from_bits(bits >> width | bits_of(like(x, 2.0**width))) + offset, m


def _log_near_one(m: Scalar) -> Scalar:
    f = m - 1
    s = f / (m + 1)
    square = s * s
    return multiply_add(s, multiply_add(square, LOG(square), -f), f)  # 2 * s is f - s * f.


def _log_in_base(x: Scalar, log_of_two: LongConstant, log_of_e: float) -> Scalar:
    k, m = _split(x)
    high, low = log_of_two.pair(x, EXPONENT_BITS)
    return multiply_add(k, high, multiply_add(k, low, _log_near_one(m) * log_of_e))


def log(x: Scalar) -> Scalar:
    return _log_in_base(x, LN2, 1.0)


def log10(x: Scalar) -> Scalar:
    return _log_in_base(x, LOG10_2, math.log10(math.e))


def log2(x: Scalar) -> Scalar:
    k, m = _split(x)
    return multiply_add(_log_near_one(m), math.log2(math.e), k)


def log1p(x: Scalar) -> Scalar:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded
    return select(x.equals(0), x, log(rounded) + select(lost.is_nan(), 0, lost))


def arcsinh(x: Scalar) -> Scalar:
    size, square = abs(x), x * x
    huge = size > 1 / format_of(x).epsilon
    growth = size + square / (1 + square_root(square + 1))
    return copysign(_log1p_or_doubled(huge, size, growth), x)


def arccosh(x: Scalar) -> Scalar:
    excess = x - 1
    growth = select(x < 1, NAN, excess + square_root(excess * (x + 1)))
    return _log1p_or_doubled(x > 1 / format_of(x).epsilon, x, growth)


def _log1p_or_doubled(huge: Scalar, x: Scalar, growth: Scalar) -> Scalar:
    """`log1p(growth)`, but `log(2 * x)` where `x` is so `huge` that `growth` may overflow."""
    return log1p(select(huge, x, growth)) + select(huge, math.log(2), like(x, 0))


def arctanh(x: Scalar) -> Scalar:
    size = abs(x)
    return copysign(0.5 * log1p((size + size) / (1 - size)), x)


def logit(p: Scalar) -> Scalar:
    centred = multiply_add(p, 2, -1)
    return select(abs(centred) < 0.5, 2 * arctanh(centred), log(p / (1 - p)))


def cbrt(x: Scalar) -> Scalar:
    k, m = _split(abs(x))
    third = Exponent.nearest(k, 1 / 3)
    rest = multiply_add(third.value, -3, k)

    def by_rest(ratio: float) -> Scalar:
        return select(rest > 0, ratio, select(rest < 0, 1 / ratio, like(x, 1)))

    target, guess = m * by_rest(2), CBRT(m) * by_rest(math.cbrt(2))
    square, error = exact_product(guess, guess)
    missing = multiply_add(error, -guess, residual(target, square, guess))
    root = multiply_add(guess, missing / (3 * target - 2 * missing), guess)  # Halley's step.
    return select(abs(k) < INF, copysign(root * third.power(), x), x)


def _extended_log(x: Scalar) -> tuple[Scalar, Scalar]:
    """The logarithm as a sum of two floats, with as many extra bits as an exponent has."""
    k, m = _split(x)
    f, divisor = m - 1, m + 1
    reciprocal = 1 / divisor
    s = f * reciprocal
    s_low = multiply_add(s, divisor - 1 - m, residual(f, s, divisor)) * reciprocal
    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(square, s)
    cube_low = multiply_add(square_low, s, cube_low)
    two_thirds, two_thirds_low = TWO_THIRDS.pair(x)
    factor, factor_low = exact_sum(
        two_thirds, multiply_add(square, LOG_EXTENDED(square), two_thirds_low)
    )
    tail, low = exact_product(cube, factor)
    low = multiply_add(cube, factor_low, multiply_add(cube_low, factor, low))
    low = multiply_add(s_low, 2 + 2 * square * (1 + square), low)  # Times the slope of 2 * atanh.
    ln2, ln2_low = LN2.pair(x, EXPONENT_BITS)
    lead, lead_error = exact_sum(k * ln2, s + s)
    total, error = exact_sum(lead, tail)
    total, low = exact_sum(total, multiply_add(k, ln2_low, low + (lead_error + error)))
    return select(abs(k) < INF, total, k), low


def _any_power(size: Scalar, y: Scalar) -> Scalar:
    high, low = _extended_log(size)
    product, error = exact_product(high, y)
    return exp_of_sum(product, multiply_add(low, y, error))


def _modest_power(size: Scalar, y: float) -> Scalar:
    """For `|y| <= 1`, where only the exponent's share, `y * k`, needs extra bits."""
    k, m = _split(size)
    fraction, exponent = math.frexp(y)
    width = format_of(size).fraction_bits - EXPONENT_BITS
    y_high = math.ldexp(round(math.ldexp(fraction, width)), exponent - width)
    whole = k * y_high
    rest = multiply_add(_log_near_one(m), y, k * ((y - y_high) * math.log(2)))
    n = Exponent.nearest(multiply_add(rest, math.log2(math.e), whole))
    r = multiply_add(whole - n.value, math.log(2), rest)
    limit = at_least(whole, 0)
    return select(abs(k) < INF, n.scale(small_expm1(r) + 1), limit)


def _short_power(x: Scalar, y: float) -> Scalar | None:
    """A short way for the exponents that programs spell out, or `None`."""
    if y in (0, 1, 2, -1):
        return {0: like(x, 1), 1: x, 2: x * x, -1: 1 / x}[int(y)]
    if y == 0.5:
        return square_root(x)
    if not math.isfinite(y) or y == int(y):
        return None
    base = select(x.equals(-INF), INF, x + 0)  # Adding 0 turns -0 into 0.
    if y == -0.5:
        return 1 / square_root(base)
    if abs(y) == 1.5:
        base = base if y > 0 else 1 / base
        return base * square_root(base)
    # Multiples of 1/16 often have exact results, which the long way finds.
    return _modest_power(base, y) if 1e-9 < abs(y) < 1 and y * 16 != int(y * 16) else None


def fixed_power(x: Scalar, y: float) -> Scalar:
    y = like(x, y).constant
    return power(x, like(x, y)) if (result := _short_power(x, y)) is None else result


def power(x: Scalar, y: Scalar) -> Scalar:
    size = abs(x)
    # Beyond this, y is an even integer, and any base but 1 overflows or underflows.
    limit = by_width(x, 2.0**80, 2.0**40)
    result = _any_power(size, at_most(at_least(y, -limit), limit))
    whole, half = nearest_integer(y).equals(y), y * 0.5
    odd = whole & ~nearest_integer(half).equals(half)
    result = select(odd & sign_bit(x), -result, result)
    result = select(~whole & (x < 0) & (x > -INF), NAN, result)
    return select(y.equals(0) | x.equals(1), 1, result)
