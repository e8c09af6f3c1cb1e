"""What the maths functions are made of: bit patterns, exact arithmetic and polynomials."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

from plait.engine.kernel import control
from plait.engine.kernel.builder import current
from plait.engine.kernel.scalars import (
    Scalar,
    aligned,
    bitcast,
    builtin,
    constant,
    convert,
    from_lanes,
    lane_of,
    multiply_add,
    pure,
    select,
)

INF, NAN = math.inf, math.nan


class Format(NamedTuple):
    """An IEEE 754 format."""

    fraction_bits: int
    bias: int
    unsigned: np.dtype

    @property
    def epsilon(self) -> float:
        return 2.0**-self.fraction_bits

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding this rounds a number to an integer, which the sum's last bits then hold."""
        return 1.5 * 2.0**self.fraction_bits


_FORMATS = {8: Format(52, 1023, np.dtype(np.uint64)), 4: Format(23, 127, np.dtype(np.uint32))}


def format_of(x: Scalar) -> Format:
    return _FORMATS[x.dtype.itemsize]


def by_width(x: Scalar, double: Any, single: Any) -> Any:
    return double if x.dtype.itemsize == 8 else single


def like(x: Scalar, value: float) -> Scalar:
    return constant(value, x.dtype)


def bits_of(x: Scalar) -> Scalar:
    return bitcast(x, format_of(x).unsigned)


def from_bits(bits: Scalar) -> Scalar:
    return bitcast(bits, f"f{bits.dtype.itemsize}")


def sign_bit(x: Scalar) -> Scalar:
    """Whether `x` has a minus sign, as -0 does."""
    return bitcast(x, f"i{x.dtype.itemsize}") < 0


def copysign(magnitude: Any, sign: Scalar) -> Scalar:
    return builtin("copysign", magnitude, sign)


def at_least(x: Scalar, low: Any) -> Scalar:
    """NaN stays NaN, here and in `at_most`."""
    return select(x < low, low, x)


def at_most(x: Scalar, high: Any) -> Scalar:
    return select(x > high, high, x)


def has_fma() -> bool:
    return current.module.target.has_fma


def exact_sum(larger: Any, smaller: Any) -> tuple[Scalar, Scalar]:
    """The rounded sum and its error (Dekker, 1971)."""
    total = larger + smaller
    return total, smaller - (total - larger)


def _halves(x: Scalar) -> tuple[Scalar, Scalar]:
    high = from_bits(bits_of(x) & (-1 << format_of(x).fraction_bits // 2 + 1))
    return high, x - high


def exact_product(a: Any, b: Any) -> tuple[Scalar, Scalar]:
    """The rounded product and its error."""
    a, b = aligned(a, b)
    product = a * b
    if has_fma():
        return product, multiply_add(a, b, -product)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = a_high * b_high - product
    for pair in ((a_high, b_low), (a_low, b_high), (a_low, b_low)):
        error = multiply_add(*pair, error)
    return product, error


def residual(target: Scalar, a: Scalar, b: Scalar) -> Scalar:
    """`target - a * b` where the two nearly cancel."""
    if has_fma():
        return multiply_add(-a, b, target)
    product, error = exact_product(a, b)
    return target - product - error


class LongConstant(NamedTuple):
    """The positive number `numerator / 2**shift`."""

    numerator: int
    shift: int

    def pieces(self, *widths: int) -> list[float]:
        """Positive floats with at most these numbers of bits, which nearly add up to it."""
        rest, pieces = self.numerator, []
        for width in widths:
            dropped = rest.bit_length() - width
            pieces.append(math.ldexp(rest >> dropped, dropped - self.shift))
            rest &= (1 << dropped) - 1
        return pieces

    def pair(self, x: Scalar, spare_bits: int = 0) -> list[float]:
        """Two pieces in the format of `x`. The first times a `spare_bits` integer is exact."""
        precision = format_of(x).fraction_bits + 1
        return self.pieces(precision - spare_bits, precision)


def polynomial(x: Scalar, coefficients: Sequence[Any]) -> Scalar:
    """From the constant term up. Long ones are paired off (Estrin), to shorten their latency."""
    terms = list(coefficients)
    for _ in range((len(terms) > 3) + (len(terms) > 8)):
        pairs = zip(terms[::2], terms[1::2], strict=False)
        terms = [multiply_add(x, b, a) for a, b in pairs] + terms[len(terms) // 2 * 2 :]
        x = x * x
    total = terms.pop()
    while terms:
        total = multiply_add(total, x, terms.pop())
    return total


class Polynomial(NamedTuple):
    """An approximation in powers of `x - centre`, with a shorter one for float32."""

    centre: float
    double: tuple[float, ...]
    single: tuple[float, ...] = ()

    def __call__(self, x: Scalar) -> Scalar:
        coefficients = by_width(x, self.double, self.single or self.double)
        return polynomial(x - self.centre if self.centre else x, coefficients)


def amended(usual: Scalar, unusual: Scalar, remedy: Callable[[], Scalar]) -> Scalar:
    """`usual`, but `remedy()` where `unusual` holds. That only runs if some lane needs it."""
    if unusual.constant is not None:
        return remedy() if unusual.constant else usual
    needed = control.any_lane(control.running(unusual)) if unusual.lanes > 1 else unusual
    arms = (lambda: [select(unusual, remedy(), usual)], lambda: [usual])
    (result,) = control.uniform_branch(needed, *arms, rare=True)
    return result if usual.lanes > 1 else lane_of(result, 0)


def libm(name: str, *values: Any) -> Scalar:
    """The C library's function, lane by lane."""
    operands = aligned(*values)
    x = operands[0]
    if x.lanes > 1:
        return from_lanes([libm(name, *(lane_of(v, i) for v in operands)) for i in range(x.lanes)])
    return pure("libm", x.dtype, *operands, detail=by_width(x, name, f"{name}f"))


def fmod(x: Scalar, y: Scalar) -> Scalar:
    """C's function. It is exact, so that all ways to it agree."""
    if not has_fma():
        return libm("fmod", x, y)
    x, y = aligned(x, y)
    dividend, divisor = abs(x), abs(y)
    ratio = builtin("trunc", dividend / divisor)  # Rounding can make it too large, by one.
    rest = multiply_add(-ratio, divisor, dividend)
    rest = copysign(select(rest < 0, rest + divisor, rest), x)
    is_usual = (ratio < 1 / format_of(x).epsilon) & (divisor < INF)
    return amended(rest, ~is_usual, lambda: libm("fmod", x, y))


def in_double(function: Callable[..., Scalar]) -> Callable[..., Scalar]:
    """Serve float32 too with a function of float64. Further arguments are options."""

    @wraps(function)
    def widened(x: Scalar, *options: Any) -> Scalar:
        return convert(function(convert(x, np.float64), *options), x.dtype)

    return widened


def square_root(x: Scalar) -> Scalar:
    return builtin("sqrt", x)


def nearest_integer(x: Scalar) -> Scalar:
    return builtin("nearbyint", x)


def hypot(x: Scalar, y: Scalar) -> Scalar:
    x, y = abs(x), abs(y)
    larger, smaller = select(x < y, y, x), select(x < y, x, y)
    limit, factor = by_width(x, (2.0**480, 2.0**600), (2.0**50, 2.0**90))
    scale = select(larger > limit, 1 / factor, select(larger < 1 / limit, factor, like(x, 1)))
    undo = select(larger > limit, factor, select(larger < 1 / limit, 1 / factor, like(x, 1)))
    larger, smaller = larger * scale, smaller * scale
    length = square_root(multiply_add(larger, larger, smaller * smaller)) * undo
    return select(x.equals(INF) | y.equals(INF), INF, length)


def nextafter(x: Scalar, towards: Scalar) -> Scalar:
    outwards = (x < towards) ^ (x < 0)
    moved = from_bits(select(outwards, bits_of(x) + 1, bits_of(x) - 1))
    form = format_of(x)
    moved = select(x.equals(0), copysign(form.smallest_normal * form.epsilon, towards), moved)
    return select(x.is_nan() | towards.is_nan(), NAN, select(x.equals(towards), towards, moved))
