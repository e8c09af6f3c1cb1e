"""Slices: strict ones, and dynamic ones whose start is clamped so that they fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.engine.base.errors import ArgumentError, DTypeError, IndexingError, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import mark_nonnegative
from plait.engine.ir import Dim
from plait.engine.ir.sizes import is_nonnegative
from plait.engine.primitives.arithmetic import maximum, minimum
from plait.engine.primitives.checks import require
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_dim, as_size
from plait.engine.primitives.indexing import checked_index, gather
from plait.engine.primitives.logic import where
from plait.engine.primitives.shapes import move_axis, reshape
from plait.engine.primitives.slices import Slice, UpdateSlice, slice_axis
from plait.numpy._promotion import normalize_axis, to_array


def require_ordered(error: Any, *dims: Dim) -> None:
    """Raise `error(*dims)` unless `0 <= dims[0] <= dims[1] <= ...`."""
    for smaller, larger in zip((0, *dims), dims, strict=False):
        if not is_nonnegative(larger - smaller):
            require(size_array(larger - smaller) >= 0, error, *map(size_array, dims))


def divided_up(dim: Dim, step: int) -> Dim:
    """`dim / step`, rounded up, for a `dim` that is not negative."""
    if step == 1:
        return dim
    if isinstance(dim, int):
        return -(-dim // step)
    return mark_nonnegative(size_array(dim + (step - 1)) // step)


def _one_each(x: Array, values: Any, name: str) -> list[Any]:
    if getattr(values, "ndim", 1) != 1 or not hasattr(values, "__len__") or len(values) != x.ndim:
        raise ShapeError(
            f"{name} must have one entry for each axis of {x.type}.",
            "For a single axis, use the function whose name ends in _in_dim.",
        )
    return list(values)


def _outside(start: int, limit: int, extent: int) -> IndexingError:
    return IndexingError(
        f"the slice {start}:{limit} does not lie in an axis of size {extent}.",
        "Use x[start:limit], which shortens the slice, or dynamic_slice, which moves it.",
    )


def _strict_slice(x: Array, axis: int, start: Dim, limit: Dim, stride: int) -> Array:
    if stride < 1:
        raise ArgumentError(f"a stride must be positive, not {stride}.", "Use rev to reverse.")
    require_ordered(_outside, start, limit, x.type.shape[axis])
    return slice_axis(x, axis, start, divided_up(limit - start, stride), stride)


def slice(operand: Any, start_indices: Any, limit_indices: Any, strides: Any = None) -> Array:
    """`operand[start:limit:stride]` on every axis. The bounds must be in range."""
    x = to_array(operand)
    starts = _one_each(x, start_indices, "start_indices")
    limits = _one_each(x, limit_indices, "limit_indices")
    steps = [1] * x.ndim if strides is None else _one_each(x, strides, "strides")
    for axis, (start, limit, step) in enumerate(zip(starts, limits, steps, strict=True)):
        x = _strict_slice(x, axis, as_dim(start), as_dim(limit), int(step))
    return x


def _from_the_end(index: Dim, extent: Dim) -> Dim:
    if isinstance(index, int) or is_nonnegative(index):
        return index if is_nonnegative(index) else index + extent
    value = size_array(index)
    return as_dim(where(value < 0, size_array(index + extent), value))


def slice_in_dim(
    operand: Any, start_index: Any, limit_index: Any, stride: int = 1, axis: int = 0
) -> Array:
    """`slice` along one axis, where a bound may be `None`, or negative to count from the end."""
    x = to_array(operand)
    axis = normalize_axis(axis, x.ndim)
    extent = x.type.shape[axis]
    start = 0 if start_index is None else _from_the_end(as_dim(start_index), extent)
    limit = extent if limit_index is None else _from_the_end(as_dim(limit_index), extent)
    return _strict_slice(x, axis, start, limit, int(stride))


def index_in_dim(operand: Any, index: Any, axis: int = 0, keepdims: bool = True) -> Array:
    """The elements at `index` along `axis`, which must be in range."""
    x = to_array(operand)
    axis = normalize_axis(axis, x.ndim)
    place = checked_index(size_array(as_dim(index)), x.type.shape[axis], axis)
    return _taken(x, place, axis, keepdims)


def _taken(x: Array, place: Array, axis: int, keepdims: bool) -> Array:
    part, shape = gather(move_axis(x, axis, 0), place), x.type.shape
    return reshape(part, (*shape[:axis], 1, *shape[axis + 1 :])) if keepdims else part


def _too_large(size: int, extent: int) -> ShapeError:
    return ShapeError(
        f"a dynamic slice of size {size} does not fit in an axis of size {extent}.",
        "Make the slice smaller, or pad the array.",
    )


def _clamped(index: Any, size: Dim, extent: Dim, wraps: bool) -> Dim:
    """The start nearest to `index` from which `size` elements fit."""
    require_ordered(_too_large, size, extent)
    start, room = as_dim(index), extent - size
    if room == 0 or start == 0:
        return 0
    start = _from_the_end(start, extent) if wraps else start
    if isinstance(start, int) and isinstance(room, int):
        return min(max(start, 0), room)
    return mark_nonnegative(minimum(maximum(size_array(start), 0), size_array(room)))


def _window(x: Array, start_indices: Any, sizes: Sequence[Dim], wraps: Any) -> tuple[Any, ...]:
    flags = wraps if isinstance(wraps, Sequence) else [wraps] * x.ndim
    indices = _one_each(x, start_indices, "start_indices")
    return tuple(map(_clamped, indices, sizes, x.type.shape, flags)), tuple(sizes), (1,) * x.ndim


def dynamic_slice(
    operand: Any, start_indices: Any, slice_sizes: Any, *, allow_negative_indices: Any = True
) -> Array:
    """The block of `slice_sizes` at `start_indices`, which are clamped so that it fits.

    Example:
        >>> lax.dynamic_slice(pnp.arange(5), (4,), (2,)).tolist()
        [3, 4]
    """
    x = to_array(operand)
    sizes = list(map(as_size, _one_each(x, slice_sizes, "slice_sizes")))
    return Slice(*_window(x, start_indices, sizes, allow_negative_indices))(x)


def dynamic_update_slice(
    operand: Any, update: Any, start_indices: Any, *, allow_negative_indices: Any = True
) -> Array:
    """`operand` with `update` at `start_indices`, which are clamped so that it fits."""
    x, new = to_array(operand), to_array(update)
    if new.dtype != x.dtype and not new.weak_type:
        raise DTypeError(f"cannot write {new.type} into {x.type}.", "Convert it with astype.")
    if new.ndim != x.ndim:
        raise ShapeError(f"cannot write {new.type} into {x.type}.", "Their ranks must be equal.")
    window = _window(x, start_indices, new.type.shape, allow_negative_indices)
    return UpdateSlice(*window)(x, converted(new, x.dtype))


def _along(axis: int, value: Any, others: Sequence[Any]) -> list[Any]:
    axis = normalize_axis(axis, len(others))
    return [*others[:axis], value, *others[axis + 1 :]]


def dynamic_slice_in_dim(
    operand: Any,
    start_index: Any,
    slice_size: Any,
    axis: int = 0,
    *,
    allow_negative_indices: bool = True,
) -> Array:
    """`dynamic_slice` along one axis."""
    x = to_array(operand)
    starts, sizes = _along(axis, start_index, [0] * x.ndim), _along(axis, slice_size, x.type.shape)
    return dynamic_slice(x, starts, sizes, allow_negative_indices=allow_negative_indices)


def dynamic_index_in_dim(
    operand: Any,
    index: Any,
    axis: int = 0,
    keepdims: bool = True,
    *,
    allow_negative_indices: bool = True,
) -> Array:
    """The elements at `index` along `axis`, with `index` clamped into range."""
    x = to_array(operand)
    axis = normalize_axis(axis, x.ndim)
    place = _clamped(index, 1, x.type.shape[axis], allow_negative_indices)
    return _taken(x, size_array(place), axis, keepdims)


def dynamic_update_slice_in_dim(
    operand: Any, update: Any, start_index: Any, axis: int, *, allow_negative_indices: bool = True
) -> Array:
    """`dynamic_update_slice` along one axis."""
    starts = _along(axis, start_index, [0] * to_array(operand).ndim)
    return dynamic_update_slice(
        operand, update, starts, allow_negative_indices=allow_negative_indices
    )


def dynamic_update_index_in_dim(
    operand: Any, update: Any, index: Any, axis: int, *, allow_negative_indices: bool = True
) -> Array:
    """As `dynamic_update_slice_in_dim`, for an `update` that may lack the axis."""
    x, new = to_array(operand), to_array(update)
    if new.ndim == x.ndim - 1:
        axis, shape = normalize_axis(axis, x.ndim), new.type.shape
        new = reshape(new, (*shape[:axis], 1, *shape[axis:]))
    return dynamic_update_slice_in_dim(
        x, new, index, axis, allow_negative_indices=allow_negative_indices
    )
