"""Making arrays from Python's values, and arrays of one value."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.base.dtypes import PYTHON_DTYPES, canonical_dtype
from plait.engine.base.errors import ArgumentError, DTypeError, ShapeError
from plait.engine.core.array import (
    Array,
    as_array,
    is_masked_kind,
    refuse_masked,
    scalar,
    stands_for_array,
)
from plait.engine.ir import Size
from plait.engine.ir.kinds import is_integer, is_numeric
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_shape
from plait.engine.primitives.shapes import reshape
from plait.numpy._arguments import check_choice, dtype_or
from plait.numpy._joining import stack
from plait.numpy._promotion import broadcast_to, to_array

__all__ = [
    "array", "asarray", "copy", "empty", "empty_like", "from_dlpack", "full", "full_like", "ones",
    "ones_like", "zeros", "zeros_like",
]  # fmt: skip


def _holds_arrays(items: Any) -> bool:
    """Whether nested lists hold anything that NumPy would not convert as `as_array` does."""
    kinds = set(map(type, items))
    if any(issubclass(k, Array | Size) or is_masked_kind(k) or stands_for_array(k) for k in kinds):
        return True
    if len(kinds) > 1 and any(kind.__name__ == "bfloat16" for kind in kinds):
        return True  # With an older `ml_dtypes`, NumPy has no common dtype for these.
    nested = any(issubclass(kind, list | tuple) for kind in kinds)
    return nested and any(_holds_arrays(row) for row in items if isinstance(row, list | tuple))


def _stacked(value: Any, dtype: Any) -> Array:
    """Nested lists as an array that is weak if all of their elements are."""
    if isinstance(value, list | tuple) and value:
        return stack([_stacked(item, dtype) for item in value])
    return array(value, dtype)


def _from_python(value: Any, dtype: Any) -> Array:
    try:
        contents = np.array(value, order="C")
    except ValueError as error:
        raise ShapeError(f"cannot make an array of rows that differ in shape: {error}") from None
    convertible = contents.dtype == object and dtype is not None and None not in contents.flat
    if not is_numeric(contents.dtype) and not convertible:
        raise DTypeError(
            f"cannot make an array of this {type(value).__name__}: it must hold only numbers, "
            "and integers must fit in 64 bits."
        )
    if dtype is not None and (is_integer(dtype) or convertible):
        contents = np.array(value, dtype)  # Exact for wide integers, and refuses an overflow.
    return as_array(contents)


def array(
    object: Any,
    dtype: Any = None,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
    *,
    device: Any = None,
) -> Array:
    """An array of a number, an array, or nested lists of them, which may be traced.

    >>> float(plait.grad(lambda x: pnp.array([[x, 1.0], [x * x, 0.0]]).sum())(3.0))
    7.0
    """
    check_choice("order", order, (None, "K", "A", "C", "F"))
    dtype = dtype_or(dtype, None)
    if isinstance(object, list | tuple) and _holds_arrays(object):
        x = _stacked(object, dtype).with_weak_type(False)
    elif isinstance(object, Array) or stands_for_array(type(object)):
        x = as_array(object)
    elif type(object) is int and dtype is not None:
        x = scalar(object, dtype)
    elif hasattr(object, "__array__") and dtype is not None:
        refuse_masked(object)
        unsupported = np.asarray(object).dtype.char in "gGO"
        x = as_array(np.asarray(object, dtype) if unsupported else object)
    elif hasattr(object, "__array__") or isinstance(object, (Size, *PYTHON_DTYPES)):
        x = as_array(object)
    else:
        x = _from_python(object, dtype)
    if dtype is not None:
        x = converted(x, dtype)
    if copy is False and not (isinstance(object, Array) and object.dtype == x.dtype):
        raise ArgumentError("making this array needs a copy, but copy=False.", "Use copy=None.")
    return reshape(x, (1,) * (ndmin - x.ndim) + x.type.shape) if ndmin else x


def asarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    copy: bool | None = None,
    device: Any = None,
) -> Array:
    """As `array`. Data that could still change, such as NumPy's, is always copied."""
    return array(a, dtype, copy, order)


def copy(a: Any, order: str | None = None) -> Array:
    """The same values. Arrays are immutable, so this costs nothing."""
    return array(a, order=order)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    """An array of anything that speaks the DLPack protocol."""
    return array(x if isinstance(x, Array) else np.from_dlpack(x), copy=copy)


def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: Any = None) -> Array:
    """An array of `fill_value`. Sizes may be traced integers."""
    return broadcast_to(array(fill_value, dtype), as_shape(shape))


def zeros(shape: Any, dtype: Any = None, *, device: Any = None) -> Array:
    """An array of zeros."""
    return full(shape, 0, dtype_or(dtype))


def ones(shape: Any, dtype: Any = None, *, device: Any = None) -> Array:
    """An array of ones."""
    return full(shape, 1, dtype_or(dtype))


def empty(shape: Any, dtype: Any = None, *, device: Any = None) -> Array:
    """An array of zeros: there is no uninitialised memory."""
    return zeros(shape, dtype)


def full_like(
    a: Any, fill_value: Any, dtype: Any = None, shape: Any = None, *, device: Any = None
) -> Array:
    """An array of `fill_value`, with the shape and dtype of `a`."""
    model = a if hasattr(a, "shape") and hasattr(a, "dtype") else to_array(a)
    if shape is None:
        sizes = model.type.shape if isinstance(model, Array) else as_shape(model.shape)
    else:
        sizes = as_shape(shape)
    value = array(fill_value, canonical_dtype(model.dtype if dtype is None else dtype))
    weak = dtype is None and getattr(model, "weak_type", False)
    return broadcast_to(value.with_weak_type(weak), sizes)


def zeros_like(a: Any, dtype: Any = None, shape: Any = None, *, device: Any = None) -> Array:
    """Zeros with the shape and dtype of `a`."""
    return full_like(a, 0, dtype, shape)


def ones_like(a: Any, dtype: Any = None, shape: Any = None, *, device: Any = None) -> Array:
    """Ones with the shape and dtype of `a`."""
    return full_like(a, 1, dtype, shape)


def empty_like(
    prototype: Any, dtype: Any = None, shape: Any = None, *, device: Any = None
) -> Array:
    """Zeros with the shape and dtype of `prototype`."""
    return full_like(prototype, 0, dtype, shape)
