"""Real exponentials and hyperbolic functions, from `exp(x) = 2**n * exp(r)` with a small `r`."""

from __future__ import annotations

import math
from typing import NamedTuple

from plait.engine.kernel.maths.coefficients import EXP, LN2, SINH
from plait.engine.kernel.maths.floats import (
    at_least,
    at_most,
    bits_of,
    by_width,
    copysign,
    exact_product,
    exact_sum,
    format_of,
    from_bits,
    multiply_add,
)
from plait.engine.kernel.scalars import Scalar, select

EXPONENT_BITS = 11  # Enough for any n.


class Exponent(NamedTuple):
    """An integer `n`, held in the last bits of a float so that it needs no conversion.

    It has twice the format's bias added, which makes each half of it an exponent field.
    """

    held: Scalar

    @staticmethod
    def offset(x: Scalar) -> float:
        return format_of(x).rounder + 2 * format_of(x).bias

    @classmethod
    def nearest(cls, x: Scalar, factor: float = 1.0) -> Exponent:
        """The integer nearest to `x * factor`."""
        offset = cls.offset(x)
        return cls(x + offset if factor == 1 else multiply_add(x, factor, offset))

    @property
    def value(self) -> Scalar:
        return self.held - self.offset(self.held)

    def at_least(self, low: int) -> Exponent:
        return Exponent(at_least(self.held, self.offset(self.held) + low))

    def power(self, extra: int = 0) -> Scalar:
        """`2**(n + extra)`, which must be a normal number."""
        form = format_of(self.held)
        return from_bits((bits_of(self.held) + (extra - form.bias)) << form.fraction_bits)

    def scale(self, x: Scalar, extra: int = 0) -> Scalar:
        """`x * 2**(n + extra)`, in two steps so that it underflows and overflows as it should."""
        width, bits = format_of(x).fraction_bits, bits_of(self.held) + extra
        half = bits >> 1
        return x * from_bits(half << width) * from_bits(bits - half << width)


def within_range(x: Scalar) -> Scalar:
    """`x`, cut off a little beyond where `exp` underflows and overflows."""
    limit = by_width(x, 760.0, 110.0)
    return at_most(at_least(x, -limit), limit)


def _reduce(x: Scalar) -> tuple[Exponent, Scalar]:
    n = Exponent.nearest(x, math.log2(math.e))
    high, low = LN2.pair(x, EXPONENT_BITS)
    return n, multiply_add(n.value, -low, multiply_add(n.value, -high, x))


def small_expm1(r: Scalar) -> Scalar:
    """For `|r| <= log(2) / 2`."""
    return multiply_add(r * r, EXP(r), r)


def _small_exp(r: Scalar) -> Scalar:
    return multiply_add(r, multiply_add(r, EXP(r), 1), 1)


def exp(x: Scalar, doublings: int = 0) -> Scalar:
    """`exp(x) * 2**doublings`."""
    n, r = _reduce(within_range(x))
    return n.scale(_small_exp(r), doublings)


def exp_of_sum(x: Scalar, correction: Scalar, factor: Scalar | None = None) -> Scalar:
    """`factor * exp(x + correction)`. Without `factor`, it rounds only once, near enough."""
    bounded = within_range(x)
    n = Exponent.nearest(bounded, math.log2(math.e))
    high, low = LN2.pair(x, EXPONENT_BITS)
    r = multiply_add(n.value, -high, bounded)
    r_low = multiply_add(n.value, -low, select(bounded.equals(x), correction, 0))
    whole = r + r_low
    lead, error = exact_sum(1, r)
    result = lead + multiply_add(whole * whole, EXP(whole), error + r_low)
    return n.scale(result if factor is None else result * factor)


def exp_of_square(x: Scalar, multiple: float, factor: Scalar | None = None) -> Scalar:
    """`factor * exp(multiple * x**2)`, without the error of the square; `multiple` is ±2**k."""
    return exp_of_sum(*exact_product(x * multiple, x), factor)


def exp2(x: Scalar) -> Scalar:
    limit = by_width(x, 1100.0, 160.0)
    x = at_most(at_least(x, -limit), limit)
    n = Exponent.nearest(x)
    return n.scale(_small_exp((x - n.value) * math.log(2)))


def expm1(x: Scalar) -> Scalar:
    n, r = _reduce(at_most(at_least(x, -40), by_width(x, 710.0, 89.0)))
    half = n.power(-1)  # The whole of 2**n may overflow where the result does not.
    result = multiply_add(half, small_expm1(r), half - 0.5) * 2
    return select(abs(x) < format_of(x).epsilon / 4, x, result)


def cosh(x: Scalar) -> Scalar:
    half = exp(abs(x), -1)
    return half + 0.25 / half


def sinh(x: Scalar) -> Scalar:
    size, square, half = abs(x), x * x, exp(abs(x), -1)
    near = multiply_add(size * square, SINH(square), size)
    return copysign(select(size < 1, near, half - 0.25 / half), x)


def _reduce_decay(x: Scalar, rate: float) -> tuple[Exponent, Scalar]:
    """The reduction of `exp(-rate * |x|)`."""
    return _reduce(at_least(abs(x) * -rate, by_width(x, -760.0, -110.0)))


def _unsigned_tanh(x: Scalar) -> Scalar:
    n, r = _reduce_decay(x, 2)
    power = n.at_least(-60).power()
    drop = multiply_add(power, small_expm1(r), power - 1)
    return drop / (-2 - drop)


def tanh(x: Scalar) -> Scalar:
    return copysign(_unsigned_tanh(x), x)


def sech_squared(x: Scalar) -> Scalar:
    """As `exp(-2|x|) * (1 + tanh|x|)**2`, which adds little to the work of `tanh(x)`."""
    n, r = _reduce_decay(x, 2)
    t = _unsigned_tanh(x)
    square = multiply_add(t, t + 2, 1)
    return n.scale(multiply_add(square, small_expm1(r), square))


def logistic(x: Scalar) -> Scalar:
    n, r = _reduce_decay(x, 1)
    decay = n.scale(_small_exp(r))
    return select(x < 0, decay, 1) / (decay + 1)
