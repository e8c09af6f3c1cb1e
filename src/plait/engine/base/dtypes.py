"""The supported dtypes and their promotion, which is JAX's lattice."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from plait.engine.base.errors import ArgumentError, DTypeError
from plait.engine.ir import BOOL, INDEX
from plait.engine.ir.kinds import is_inexact, kind_of
from plait.engine.ir.types import SHORT_NAMES

FLOAT = np.dtype(np.float64)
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
    "f": "f32 c",
    "f32": "f64 c64",
    "f64": "c128",
    "c": "c64",
    "c64": "c128",
    "c128": "",
}
_NAMED = {name: (dtype, False) for dtype, name in SHORT_NAMES.items()} | {
    kind_of(dtype): (dtype, True) for dtype in (INDEX, FLOAT, COMPLEX)
}


def canonical_dtype(dtype: Any) -> np.dtype:
    """`dtype` in native byte order, or an error if plait does not support it."""
    dtype = np.dtype(dtype)
    found = _CANONICAL.get(dtype if dtype.isnative else dtype.newbyteorder())
    if found is None:
        raise DTypeError(
            f"plait has no arrays of dtype {dtype}.",
            "Use bool, an integer type, float32, float64, complex64 or complex128.",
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
    names = [kind_of(d) if weak and kind_of(d) in "ifc" else SHORT_NAMES[d] for d, weak in types]
    common = frozenset.intersection(*map(_upper_bounds, names))
    return _NAMED[max(common, key=lambda name: len(_upper_bounds(name)))]


def inexact_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype in which `sin` and its kin compute. As in JAX, narrow integers give float32."""
    if is_inexact(dtype):
        return dtype
    return FLOAT if dtype.itemsize == 8 else np.dtype(np.float32)


def complex_dtype(dtype: np.dtype) -> np.dtype:
    return np.result_type(inexact_dtype(dtype), np.complex64)
