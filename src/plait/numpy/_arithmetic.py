"""Elementwise arithmetic, rounding, and the parts of complex numbers."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from plait.engine.base.dtypes import float_info
from plait.engine.base.errors import ArgumentError, DTypeError
from plait.engine.control.loops.staging import loop
from plait.engine.core.array import Array
from plait.engine.ir import BOOL
from plait.engine.ir.kinds import is_complex, is_floating, is_integer, kind_of
from plait.engine.primitives import arithmetic, conversions, elementary, logic
from plait.engine.primitives.narrowing import clamped
from plait.numpy._arguments import reject_out
from plait.numpy._creation import array, zeros_like
from plait.numpy._indexing import where
from plait.numpy._logic import isfinite, isinf, isnan
from plait.numpy._promotion import as_inexact, broadcast_together, promote_dtypes, to_array
from plait.numpy._replay import replayed
from plait.numpy._ufuncs import binary, binary_ufunc, named, operand_pair, ufunc
from plait.numpy._widening import in_float32

__all__ = [
    "abs", "absolute", "add", "around", "ceil", "clip", "conj", "conjugate", "copysign", "divide",
    "divmod", "fabs", "float_power", "floor", "floor_divide", "fmax", "fmin", "fmod", "gcd",
    "heaviside", "imag", "lcm", "maximum", "minimum", "mod", "modf", "multiply", "nan_to_num",
    "negative", "positive", "pow", "power", "real", "reciprocal", "remainder", "rint", "round",
    "sign", "square", "subtract", "true_divide", "trunc",
]  # fmt: skip

# Beyond these, the rounding errors of repeated squaring exceed those of `pow`.
_SQUARED_EXPONENTS = frozenset(range(-16, 17))


def _number(x: Any) -> Array:
    """An array for arithmetic that truth values do not have."""
    x = to_array(x)
    return x.astype(np.int32) if x.dtype == BOOL else x


def _numbers(x1: Any, x2: Any) -> tuple[Array, Array]:
    x, y = operand_pair(x1, x2)
    return (_number(x), _number(y)) if x.type.dtype is BOOL else (x, y)


@binary_ufunc(identity=0, reduce="sum", accumulate="cumulative_sum", at="add")
@replayed
def add(x1: Any, x2: Any, /) -> Array:
    """`x1 + x2`."""
    x, y = operand_pair(x1, x2)
    return (logic.bitwise_or if x.type.dtype is BOOL else arithmetic.add)(x, y)


@binary_ufunc(identity=1, reduce="prod", accumulate="cumulative_prod", at="multiply")
@replayed
def multiply(x1: Any, x2: Any, /) -> Array:
    """`x1 * x2`."""
    x, y = operand_pair(x1, x2)
    return (logic.bitwise_and if x.type.dtype is BOOL else arithmetic.multiply)(x, y)


subtract = binary_ufunc(at="subtract")(binary(arithmetic.subtract, "`x1 - x2`."))
divide = true_divide = binary(arithmetic.divide, "`x1 / x2`.", inexact=True)
copysign = binary(arithmetic.copysign, "The size of `x1` with the sign of `x2`.", inexact=True)
negative = ufunc(
    replayed(named(lambda x, /: arithmetic.negative(to_array(x)), "negative", "`-x`.")), 1, 1
)


def positive(x: Any, /) -> Array:
    """`+x`."""
    return to_array(x)


def reciprocal(x: Any, /) -> Array:
    """`1 / x`."""
    return divide(1, as_inexact(x))


def floor_divide(x1: Any, x2: Any, /) -> Array:
    """`x1 // x2`. For integers, a divisor of 0 gives 0."""
    return arithmetic.floor_divide(*_numbers(x1, x2))


def remainder(x1: Any, x2: Any, /) -> Array:
    """`x1 % x2`, which has the sign of `x2`."""
    return arithmetic.remainder(*_numbers(x1, x2))


def divmod(x1: Any, x2: Any, /) -> tuple[Array, Array]:
    """`(x1 // x2, x1 % x2)`."""
    return floor_divide(x1, x2), remainder(x1, x2)


def fmod(x1: Any, x2: Any, /) -> Array:
    """The remainder that has the sign of `x1`."""
    x, y = _numbers(x1, x2)
    if is_floating(x.dtype):
        return x % arithmetic.copysign(y, x)
    rest = x % y
    return where((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)


@replayed
def square(x: Any, /) -> Array:
    """`x * x`."""
    return arithmetic.integer_power(_number(x), 2)


def _fixed_power(x: Array, exponent: Any) -> Array:
    """A power whose exponent is a Python number."""
    if not x.type.is_inexact:
        x = promote_dtypes(x, exponent)[0]
    if not x.type.is_inexact:
        if exponent < 0:
            raise arithmetic.NEGATIVE_POWER()
        return arithmetic.integer_power(x, exponent)
    if exponent in _SQUARED_EXPONENTS:
        return arithmetic.integer_power(x, int(exponent))
    return elementary.sqrt(x) if exponent == 0.5 else arithmetic.power(x, exponent)


def power(x1: Any, x2: Any, /) -> Array:
    """`x1 ** x2`. `x ** 0` is 1 and has the derivative 0, at 0 too."""
    if type(x2) in (int, float) or isinstance(x2, np.integer):
        return _fixed_power(to_array(x1), x2 if type(x2) is float else int(x2))
    x, y = _numbers(x1, x2)
    return (arithmetic.power if x.type.is_inexact else arithmetic.whole_power)(x, y)


def float_power(x1: Any, x2: Any, /) -> Array:
    """`x1 ** x2` in floating point."""
    return arithmetic.power(*operand_pair(x1, x2, inexact=True))


@replayed
def absolute(x: Any, /) -> Array:
    """The absolute value, or the modulus of a complex number."""
    x = to_array(x)
    return x if kind_of(x.dtype) in "bu" else arithmetic.absolute(x).with_weak_type(x.weak_type)


def fabs(x: Any, /) -> Array:
    """The absolute value in floating point."""
    return absolute(as_inexact(x))


@replayed
def sign(x: Any, /) -> Array:
    """-1, 0 or 1; for a complex number, `x / abs(x)` or 0."""
    x = to_array(x)
    return x / where(x == 0, 1, absolute(x)) if is_complex(x.dtype) else arithmetic.sign(x)


def heaviside(x1: Any, x2: Any, /) -> Array:
    """0 where `x1` is negative, 1 where it is positive, and `x2` at 0."""
    x, at_zero = operand_pair(x1, x2, inexact=True)
    return where(x == 0, at_zero, arithmetic.maximum(arithmetic.sign(x), 0))


@binary_ufunc(reduce="max", at="max")
@replayed
def maximum(x1: Any, x2: Any, /) -> Array:
    """The greater value, or NaN if either is. A tie shares the derivative equally."""
    x, y = operand_pair(x1, x2)
    return where((x > y) | isnan(x), x, y) if is_complex(x.dtype) else arithmetic.maximum(x, y)


@binary_ufunc(reduce="min", at="min")
@replayed
def minimum(x1: Any, x2: Any, /) -> Array:
    """The lesser value, or NaN if either is. A tie shares the derivative equally."""
    x, y = operand_pair(x1, x2)
    return where((x < y) | isnan(x), x, y) if is_complex(x.dtype) else arithmetic.minimum(x, y)


def fmax(x1: Any, x2: Any, /) -> Array:
    """The greater value, ignoring a NaN."""
    x, y = operand_pair(x1, x2)
    return where((x > y) | isnan(y), x, y)


def fmin(x1: Any, x2: Any, /) -> Array:
    """The lesser value, ignoring a NaN."""
    x, y = operand_pair(x1, x2)
    return where((x < y) | isnan(y), x, y)


def _reachable(bound: Any, x: Array, is_lower: bool) -> Any:
    """A Python integer that cannot bind, since `x`'s dtype ends before it, moves to that end."""
    if type(bound) is int and is_integer(x.dtype):
        limits = np.iinfo(x.dtype)
        return max(bound, limits.min) if is_lower else min(bound, limits.max)
    if isinstance(bound, Array) and conversions.would_narrow(bound, x.dtype):
        return clamped(bound, x.dtype, below=is_lower, above=not is_lower)
    return bound


@replayed
def clip(
    arr: Any,
    /,
    min: Any = None,
    max: Any = None,
    out: None = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
) -> Array:
    """Limit the values to an interval, either end of which may be `None`."""
    reject_out(out)
    x = to_array(arr)
    for limit, bound, alias in ((maximum, min, a_min), (minimum, max, a_max)):
        if bound is not None and alias is not None:
            raise ArgumentError("clip takes min and max, or a_min and a_max, but not both.")
        bound = alias if bound is None else bound
        x = x if bound is None else limit(x, _reachable(bound, x, is_lower=limit is maximum))
    if is_complex(x.dtype):
        raise DTypeError("clip has no meaning for complex numbers.", "Clip x.real and x.imag.")
    return x


def _rounding(primitive: Any, summary: str) -> Any:
    def function(x: Any, /) -> Array:
        x = to_array(x)
        return primitive(x) if x.type.is_inexact else x

    return named(function, primitive.ufunc.__name__, summary)


floor = _rounding(arithmetic.floor, "The greatest whole number that is not greater.")
ceil = _rounding(arithmetic.ceil, "The least whole number that is not less.")
trunc = _rounding(arithmetic.trunc, "The nearest whole number towards zero.")


def _by_parts(function: Any, x: Array) -> Array:
    if not is_complex(x.dtype):
        return function(x)
    return conversions.make_complex(function(real(x)), function(imag(x)))


def rint(x: Any, /) -> Array:
    """The nearest whole number in floating point; a tie goes to the even one."""
    x = to_array(x)
    return _by_parts(arithmetic.rint, x if x.type.is_inexact else x.astype(np.float64))


@in_float32
def round(a: Any, decimals: int = 0, out: None = None) -> Array:
    """Round to `decimals` places; a tie goes to the even digit."""
    reject_out(out)
    x, places = to_array(a), operator.index(decimals)
    if not x.type.is_inexact:
        if places >= 0:
            return x
        units, rest = divmod(x, unit := 10**-places)
        return (units + ((rest > unit // 2) | ((rest == unit // 2) & (units % 2 == 1)))) * unit

    def rounded(part: Array) -> Array:
        scale = 10.0 ** min(max(places, -places), 308)
        scaled = part * scale if places > 0 else part / scale
        result = rint(scaled) / scale if places > 0 else rint(scaled) * scale
        return where(isfinite(scaled), result, conversions.stop_gradient(part))

    return _by_parts(rounded, x) if places else rint(x)


def modf(x: Any, /) -> tuple[Array, Array]:
    """The fractional and the whole part, both with the sign of `x`."""
    x = as_inexact(x)
    whole = trunc(x)
    sign = arithmetic.copysign(1, x)
    return where(isinf(x), 0, x * sign - whole * sign) * sign, whole


def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    """Replace NaN by `nan`, and infinities by the given or the largest finite values."""
    x = to_array(x)

    def finite(part: Array) -> Array:
        largest, result = float_info(part.dtype).max, part
        for found, value, default in (
            (isnan(part), nan, 0),
            (part == np.inf, posinf, largest),
            (part == -np.inf, neginf, -largest),
        ):
            result = where(found, array(default if value is None else value, part.dtype), result)
        return result

    return _by_parts(finite, x) if x.type.is_inexact else x


def real(val: Any, /) -> Array:
    """The real part."""
    x = to_array(val)
    return conversions.real_part(x) if is_complex(x.dtype) else x


def imag(val: Any, /) -> Array:
    """The imaginary part."""
    x = to_array(val)
    if not is_complex(x.dtype):
        return zeros_like(x)
    return conversions.imaginary_part(x).with_weak_type(x.weak_type)


def conjugate(x: Any, /) -> Array:
    """The complex conjugate."""
    return conversions.conjugate(to_array(x))


def gcd(x1: Any, x2: Any) -> Array:
    """The greatest common divisor of integers."""
    x, y = broadcast_together(promote_dtypes(x1, x2))
    if not is_integer(x.dtype):
        raise DTypeError(f"gcd and lcm take integers, not {x.dtype}.")

    def step(_: Array, current: list[Array], row: list[Array]) -> Any:
        a, b = current[1:]
        a, b = where(b == 0, a, b), a % b
        return [(b != 0).any(), a, b], (), ()

    return absolute(loop(step, None, [(y != 0).any(), x, y]).carries[1])


def lcm(x1: Any, x2: Any) -> Array:
    """The least common multiple of integers."""
    x, y = promote_dtypes(x1, x2)
    return absolute(x // gcd(x, y) * y)


abs, around, conj, mod, pow = absolute, round, conjugate, remainder, power
