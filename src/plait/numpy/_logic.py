"""Comparisons, tests of values, and operations on truth values and bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.base.errors import DTypeError
from plait.engine.core.array import Array, scalar
from plait.engine.ir import BOOL, INDEX
from plait.engine.ir.kinds import is_complex, is_floating, is_integer_or_bool
from plait.engine.primitives import arithmetic, logic
from plait.engine.primitives.conversions import (
    Bitcast,
    converted,
    imaginary_part,
    real_part,
    would_narrow,
)
from plait.engine.primitives.narrowing import clamped, provably_fits
from plait.numpy._creation import array, full_like
from plait.numpy._dtypes import result_type
from plait.numpy._promotion import as_inexact, broadcast_together, elementwise_operands, to_array
from plait.numpy._replay import replayed
from plait.numpy._ufuncs import binary, binary_ufunc, operand_pair

__all__ = [
    "allclose", "bitwise_and", "bitwise_count", "bitwise_invert", "bitwise_left_shift",
    "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "equal", "greater",
    "greater_equal", "invert", "isclose", "iscomplex", "isfinite", "isinf", "isnan", "isneginf",
    "isposinf", "isreal", "left_shift", "less", "less_equal", "logical_and", "logical_not",
    "logical_or", "logical_xor", "not_equal", "right_shift", "signbit",
]  # fmt: skip


def _beyond_range(x: Any, other: Any) -> tuple[Any, Any, Array] | None:
    """For Python integers that may not fit the dtype of `other`: where they fit, the nearest
    values that do, and their signs."""
    if type(x) is not int and not (isinstance(x, Array) and x.weak_type):
        return None
    other = scalar(0, INDEX) if type(other) is int else to_array(other)
    dtype = INDEX if other.dtype == BOOL or other.weak_type else other.dtype
    if other.type.is_inexact:
        return None
    if not isinstance(x, Array):
        limits = np.iinfo(dtype)
        return None if limits.min <= x <= limits.max else (False, 0, to_array(1 if x > 0 else -1))
    if not would_narrow(x, dtype) or provably_fits(x, dtype):
        return None
    nearest = clamped(x, dtype)
    return nearest == x, nearest, x


def _compare(comparison: Any, x1: Any, x2: Any) -> Array:
    """An integer beyond a dtype's range compares with all of its values as it does with 0."""
    if type(x1) is int and type(x2) is int:
        x1, x2 = (x1 > x2) - (x1 < x2), 0
    elif beyond := _beyond_range(x1, x2):
        fits, nearest, sign = beyond
        inside, outside = comparison(*operand_pair(nearest, x2)), comparison(*operand_pair(sign, 0))
        return logic.where(*broadcast_together([to_array(fits), inside, outside], True))
    elif _beyond_range(x2, x1):
        return _compare(lambda y, x: comparison(x, y), x2, x1)
    return comparison(*operand_pair(x1, x2))


@replayed
def equal(x1: Any, x2: Any, /) -> Array:
    """`x1 == x2`."""
    return _compare(logic.equal, x1, x2)


@replayed
def not_equal(x1: Any, x2: Any, /) -> Array:
    """`x1 != x2`."""
    return logic.invert(equal(x1, x2))


def _ordered(comparison: Any, x1: Any, x2: Any) -> Array:
    def in_order(x: Array, y: Array) -> Array:
        if not is_complex(x.dtype):
            return comparison(x, y)
        return logic.where(x.real == y.real, comparison(x.imag, y.imag), x.real < y.real)

    return _compare(in_order, x1, x2)


@replayed
def less(x1: Any, x2: Any, /) -> Array:
    """`x1 < x2`. Complex numbers are ordered by their real parts first."""
    return _ordered(logic.less, x1, x2)


@replayed
def less_equal(x1: Any, x2: Any, /) -> Array:
    """`x1 <= x2`."""
    return _ordered(logic.less_equal, x1, x2)


@replayed
def greater(x1: Any, x2: Any, /) -> Array:
    """`x1 > x2`."""
    return _ordered(logic.less, x2, x1)


@replayed
def greater_equal(x1: Any, x2: Any, /) -> Array:
    """`x1 >= x2`."""
    return _ordered(logic.less_equal, x2, x1)


def _truth(x: Any) -> Array:
    return converted(to_array(x), BOOL)


def logical_not(x: Any, /) -> Array:
    """Whether `x` is zero."""
    return logic.invert(_truth(x))


@binary_ufunc(identity=True, reduce="all")
def logical_and(x1: Any, x2: Any, /) -> Array:
    """Whether both are non-zero."""
    return bitwise_and(_truth(x1), _truth(x2))


@binary_ufunc(identity=False, reduce="any")
def logical_or(x1: Any, x2: Any, /) -> Array:
    """Whether either is non-zero."""
    return bitwise_or(_truth(x1), _truth(x2))


@binary_ufunc(identity=False)
def logical_xor(x1: Any, x2: Any, /) -> Array:
    """Whether exactly one is non-zero."""
    return bitwise_xor(_truth(x1), _truth(x2))


bitwise_and = binary_ufunc(identity=-1)(binary(logic.bitwise_and, "`x1 & x2`."))
bitwise_or = binary_ufunc(identity=0)(binary(logic.bitwise_or, "`x1 | x2`."))
bitwise_xor = binary_ufunc(identity=0)(binary(logic.bitwise_xor, "`x1 ^ x2`."))


def invert(x: Any, /) -> Array:
    """`~x`."""
    return logic.invert(to_array(x))


def _shifted(shift: Any, x1: Any, x2: Any) -> Array:
    x, y = operand_pair(x1, x2)
    return shift(x.astype(np.int32), y.astype(np.int32)) if x.dtype == BOOL else shift(x, y)


def left_shift(x1: Any, x2: Any, /) -> Array:
    """`x1 << x2`."""
    return _shifted(logic.shift_left, x1, x2)


def right_shift(x1: Any, x2: Any, /) -> Array:
    """`x1 >> x2`, which keeps the sign."""
    return _shifted(logic.shift_right, x1, x2)


bitwise_not = bitwise_invert = invert
bitwise_left_shift, bitwise_right_shift = left_shift, right_shift


def bitwise_count(x: Any, /) -> Array:
    """The number of set bits in the absolute value."""
    x = to_array(x)
    if x.type.is_inexact:
        raise DTypeError(f"bitwise_count takes integers, not {x.dtype}.")
    if x.dtype == BOOL:
        return x.astype(np.uint8)
    width = 8 * x.dtype.itemsize
    bits, ones = arithmetic.absolute(x).astype(f"u{width // 8}"), 2**width - 1
    bits = bits - ((bits >> 1) & ones // 3)  # Counts of pairs, then of nibbles, then of bytes.
    bits = (bits & ones // 5) + ((bits >> 2) & ones // 5)
    bits = (bits + (bits >> 4)) & ones // 17
    return ((bits * (ones // 255)) >> (width - 8)).astype(np.uint8)


def isnan(x: Any, /) -> Array:
    """Whether `x` is not a number."""
    x = to_array(x)
    return logic.invert(logic.equal(x, x))


def isinf(x: Any, /) -> Array:
    """Whether `x`, or a part of a complex `x`, is infinite."""
    x = to_array(x)
    if is_complex(x.dtype):
        return isinf(real_part(x)) | isinf(imaginary_part(x))
    return abs(x) == np.inf if is_floating(x.dtype) else full_like(x, False, BOOL)


def isfinite(x: Any, /) -> Array:
    """Whether `x` is neither infinite nor NaN."""
    x = to_array(x)
    if is_complex(x.dtype):
        return isfinite(real_part(x)) & isfinite(imaginary_part(x))
    return abs(x) < np.inf if is_floating(x.dtype) else full_like(x, True, BOOL)


def _real_only(x: Any, name: str) -> Array:
    x = as_inexact(x)
    if is_complex(x.dtype):
        raise DTypeError(f"{name} has no meaning for {x.dtype}.", "Apply it to x.real or x.imag.")
    return x


def isposinf(x: Any, /) -> Array:
    """Whether `x` is positive infinity."""
    return _real_only(x, "isposinf") == np.inf


def isneginf(x: Any, /) -> Array:
    """Whether `x` is negative infinity."""
    return _real_only(x, "isneginf") == -np.inf


def signbit(x: Any, /) -> Array:
    """Whether the sign is negative, which it is for -0.0 too."""
    x = _real_only(x, "signbit")
    return Bitcast(np.dtype(f"i{x.dtype.itemsize}"))(x) < 0


def iscomplex(x: Any) -> Array:
    """Whether the imaginary part is non-zero."""
    return to_array(x).imag != 0


def isreal(x: Any) -> Array:
    """Whether the imaginary part is zero."""
    return to_array(x).imag == 0


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    if is_integer_or_bool(result_type(*(x if type(x) is int else to_array(x) for x in (a, b)))):
        a, b = array(a, np.float64), array(b, np.float64)
    x, y = elementwise_operands(a, b)
    close = ((abs(x - y) <= atol + rtol * abs(y)) & isfinite(y)) | (x == y)
    return close | (isnan(x) & isnan(y)) if equal_nan else close


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    """Whether `isclose` holds everywhere."""
    return isclose(a, b, rtol, atol, equal_nan).all()
