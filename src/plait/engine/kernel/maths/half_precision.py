"""Conversions to and from float16 and bfloat16, which generated code otherwise only moves.

They are integer arithmetic without branches, unless the CPU converts float16 itself. Left to LLVM,
they would call the compiler's run-time library, one element at a time.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.base.dtypes import FLOAT, FLOAT16, FLOAT32
from plait.engine.ir.kinds import is_half, is_integer
from plait.engine.kernel import scalars
from plait.engine.kernel.builder import current
from plait.engine.kernel.maths.floats import NAN, bits_of, from_bits
from plait.engine.kernel.scalars import Complex, Scalar, bitcast, constant, lesser, select

_SIGN = 0x8000
_INFINITY, _FLOAT16_INFINITY = 0x7F800000, 0x7C00
_BFLOAT16_NAN, _FLOAT16_NAN = 0x7FC0, 0x7E00
# float32 has 13 more bits of fraction than float16, and an exponent whose bias is 112 more.
_EXTRA_BITS = 13
_REBIAS = 112 << 23
_SMALLEST_NORMAL, _SMALLEST_SUBNORMAL = 2.0**-14, 2.0**-24  # Of float16.


def convert(x: Any, dtype: Any) -> Any:
    """Change the dtype. Floats beyond an integer type's range saturate, and NaN becomes 0."""
    dtype = np.dtype(dtype)
    if is_half(x.dtype) and x.dtype != dtype:
        x = _to_single(x)
    if is_half(dtype) and x.dtype != dtype:
        return _from_single(_rounded_to_odd(x.real if isinstance(x, Complex) else x), dtype)
    return scalars.convert(x, dtype)


def _to_single(x: Scalar) -> Scalar:
    if x.constant is not None:
        return constant(x.constant, FLOAT32)
    if x.dtype == FLOAT16 and current.module.target.converts_float16:
        return scalars.convert(x, FLOAT32)
    bits = scalars.convert(bitcast(x, np.uint16), np.uint32)
    if x.dtype != FLOAT16:
        return from_bits(bits << 16)
    magnitude = bits & _SIGN - 1
    moved = magnitude << _EXTRA_BITS
    normal = select(magnitude < _FLOAT16_INFINITY, moved + _REBIAS, moved | _INFINITY)
    subnormal = scalars.convert(bitcast(magnitude, np.int32), FLOAT32) * _SMALLEST_SUBNORMAL
    return from_bits(select(magnitude < 1 << 10, bits_of(subnormal), normal) | (bits & _SIGN) << 16)


def _shifted_to_nearest(bits: Scalar, count: int) -> Scalar:
    """`bits / 2**count`. A tie goes to the even integer."""
    return bits + ((1 << count - 1) - 1) + (bits >> count & 1) >> count


def _from_single(x: Scalar, dtype: np.dtype) -> Scalar:
    if dtype == FLOAT16 and current.module.target.converts_float16:
        return scalars.convert(x, dtype)
    sign = bits_of(x) >> 16 & _SIGN
    if dtype == FLOAT16:
        normal = _shifted_to_nearest(bits_of(abs(x)) - _REBIAS, _EXTRA_BITS)
        # The last bit of a float32 near 0.5 is worth the smallest subnormal, so the sum rounds.
        subnormal = bits_of(abs(x) + 0.5) - bits_of(constant(0.5, FLOAT32))
        magnitude = select(abs(x) < _SMALLEST_NORMAL, subnormal, lesser(normal, _FLOAT16_INFINITY))
        bits = select(x.is_nan(), _FLOAT16_NAN, magnitude) | sign
    else:
        bits = select(x.is_nan(), sign | _BFLOAT16_NAN, _shifted_to_nearest(bits_of(x), 16))
    return bitcast(scalars.convert(bits, np.uint16), dtype)


def _rounded_to_odd(x: Scalar) -> Scalar:
    """As `base.dtypes.rounded_to_odd`."""
    if x.dtype == FLOAT32 or x.dtype.itemsize <= 2:
        return scalars.convert(x, FLOAT32)
    if is_integer(x.dtype) and x.dtype.itemsize == 8:
        is_exact = abs(scalars.convert(x, FLOAT)) < 2.0**53
        x = select(is_exact, x, (x | (x & 0x7FF) + 0x7FF) & ~0x7FF)
    x = scalars.convert(x, FLOAT)
    nearest = scalars.convert(x, FLOAT32)
    back = scalars.convert(nearest, FLOAT)
    towards_zero = bits_of(nearest) - scalars.convert(abs(x) < abs(back), np.uint32)
    return from_bits(towards_zero | scalars.convert(~back.equals(x), np.uint32))


def nextafter(x: Scalar, towards: Scalar) -> Scalar:
    start, end, bits = _to_single(x), _to_single(towards), bitcast(x, np.uint16)
    moved = select((start < end) ^ (start < 0), bits + 1, bits - 1)
    moved = select(start.equals(0), bitcast(towards, np.uint16) & _SIGN | 1, moved)
    result = select(start.equals(end), towards, bitcast(moved, x.dtype))
    return select(start.is_nan() | end.is_nan(), NAN, result)
