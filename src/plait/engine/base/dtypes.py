"""The supported dtypes and their promotion, which is JAX's lattice."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from plait.engine.base.errors import ArgumentError, DTypeError
from plait.engine.ir import BOOL, INDEX
from plait.engine.ir.kinds import is_bfloat16, is_half, is_inexact, is_integer, kind_of
from plait.engine.ir.types import SHORT_NAMES, short_name

FLOAT = np.dtype(np.float64)
FLOAT32, FLOAT16 = np.dtype(np.float32), np.dtype(np.float16)
COMPLEX = np.dtype(np.complex128)
PYTHON_DTYPES: dict[type, np.dtype] = {bool: BOOL, int: INDEX, float: FLOAT, complex: COMPLEX}
_CANONICAL = {dtype: dtype for dtype in SHORT_NAMES}

# The least upper bounds of each type. "i", "f" and "c" are weak: Python's int, float and complex.
_ABOVE = {
    "bool": "i",
    "i": "u8 i8",
    "u8": "u16 i16",
    "u16": "u32 i32",
    "u32": "u64 i64",
    "u64": "f",
    "i8": "i16",
    "i16": "i32",
    "i32": "i64",
    "i64": "f",
    "f": "bf16 f16 c",
    "bf16": "f32",
    "f16": "f32",
    "f32": "f64 c64",
    "f64": "c128",
    "c": "c64",
    "c64": "c128",
    "c128": "",
}
_NAMED = {name: (dtype, False) for dtype, name in SHORT_NAMES.items()} | {
    kind_of(dtype): (dtype, True) for dtype in (INDEX, FLOAT, COMPLEX)
}


def bfloat16() -> np.dtype:
    import ml_dtypes  # Only when needed, since version 0.7 takes longer to import than plait.

    return np.dtype(ml_dtypes.bfloat16)


def as_dtype(dtype: Any) -> np.dtype:
    """`np.dtype(dtype)`. NumPy knows the name "bfloat16" only once `ml_dtypes` is imported."""
    return bfloat16() if type(dtype) is str and dtype == "bfloat16" else np.dtype(dtype)


def canonical_dtype(dtype: Any) -> np.dtype:
    """`dtype` in native byte order, or an error if plait does not support it."""
    dtype = as_dtype(dtype)
    found = _CANONICAL.get(dtype if dtype.isnative else dtype.newbyteorder())
    if found is None:
        if is_bfloat16(dtype):
            return bfloat16()
        raise DTypeError(
            f"plait has no arrays of dtype {dtype}.",
            "Use bool, an integer type, float16, bfloat16, float32, float64, complex64 or "
            "complex128.",
        )
    return found


@cache
def _upper_bounds(name: str) -> frozenset[str]:
    return frozenset([name]).union(*map(_upper_bounds, _ABOVE[name].split()))


@cache
def promote(*types: tuple[np.dtype, bool]) -> tuple[np.dtype, bool]:
    """The common (dtype, is weak) of some (dtype, is weak) pairs."""
    if not types:
        raise ArgumentError("at least one array is needed.")
    names = [kind_of(d) if weak and kind_of(d) in "ifc" else short_name(d) for d, weak in types]
    common = frozenset.intersection(*map(_upper_bounds, names))
    least = max(common, key=lambda name: len(_upper_bounds(name)))
    return (bfloat16(), False) if least == "bf16" else _NAMED[least]


def inexact_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype in which `sin` and its kin compute. As in JAX, narrow integers give float32."""
    if is_inexact(dtype):
        return dtype
    return FLOAT if dtype.itemsize == 8 else FLOAT32


def complex_dtype(dtype: np.dtype) -> np.dtype:
    return np.result_type(computing_dtype(inexact_dtype(dtype)), np.complex64)


def computing_dtype(dtype: np.dtype) -> np.dtype:
    """float32 for float16 and bfloat16, and otherwise `dtype`."""
    return FLOAT32 if is_half(dtype) else dtype


def float_info(dtype: np.dtype) -> np.finfo:
    """`np.finfo`, which also takes bfloat16."""
    if not is_bfloat16(dtype):
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def rounded_to_odd(x: np.ndarray) -> np.ndarray:
    """Real numbers as float32, cut towards zero, with the last bit set if any was lost.

    Rounding these to 16 bits gives what rounding `x` once would (Boldo and Melquiond, 2008).
    """
    if x.dtype == FLOAT32 or x.dtype.itemsize <= 2:
        return x.astype(FLOAT32, copy=False)
    if is_integer(x.dtype) and x.dtype.itemsize == 8:  # The same step, to the 53 bits of float64.
        lost = x.dtype.type(0x7FF)
        x = np.where(abs(x.astype(FLOAT)) < 2.0**53, x, (x | (x & lost) + lost) & ~lost)
    x = x.astype(FLOAT, copy=False)
    nearest = x.astype(FLOAT32)
    towards_zero = nearest.view(np.uint32) - (abs(nearest) > abs(x))
    return np.asarray(towards_zero | (nearest != x)).view(FLOAT32)


@np.errstate(all="ignore")
def to_half(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The nearest float16 or bfloat16 to each real number. A tie goes to the even one."""
    return (x if dtype == FLOAT16 else rounded_to_odd(x)).astype(dtype)
