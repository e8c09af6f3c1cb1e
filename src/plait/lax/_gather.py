"""XLA's general gather and scatter, spelled out as indexing by arrays."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, DTypeError, Failure, IndexingError, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree, size_array
from plait.engine.ir import INDEX, Dim, Shape
from plait.engine.ir.kinds import is_integer
from plait.engine.primitives.checks import require
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_shape
from plait.engine.primitives.shapes import broadcast, iota, zeros
from plait.lax._slices import require_ordered
from plait.numpy._promotion import to_array


class GatherDimensionNumbers(NamedTuple):
    """Which axes of the result run along a slice, and which axes of the operand are indexed."""

    offset_dims: tuple[int, ...]
    collapsed_slice_dims: tuple[int, ...]
    start_index_map: tuple[int, ...]
    operand_batching_dims: tuple[int, ...] = ()
    start_indices_batching_dims: tuple[int, ...] = ()


class ScatterDimensionNumbers(NamedTuple):
    """Which axes of the updates run along a slice, and which axes of the operand are indexed."""

    update_window_dims: tuple[int, ...]
    inserted_window_dims: tuple[int, ...]
    scatter_dims_to_operand_dims: tuple[int, ...]
    operand_batching_dims: tuple[int, ...] = ()
    scatter_indices_batching_dims: tuple[int, ...] = ()


class GatherScatterMode(enum.Enum):
    """What happens to a slice that is out of range. Without a mode it is an error."""

    CLIP = "clip"
    FILL_OR_DROP = "fill"
    PROMISE_IN_BOUNDS = "promise_in_bounds"


def mode_name(mode: Any) -> str | None:
    name = mode.value if isinstance(mode, GatherScatterMode) else "fill" if mode == "drop" else mode
    if name not in (None, "clip", "fill", "promise_in_bounds"):
        raise ArgumentError(
            f"mode must be 'clip', 'fill', 'drop' or 'promise_in_bounds', not {mode!r}."
        )
    return name


def _too_large(size: int, extent: int) -> ShapeError:
    return ShapeError(f"a slice of size {size} does not fit in an axis of size {extent}.")


_OUT_OF_RANGE = Failure(
    IndexingError,
    "a slice of a gather or scatter is out of range.",
    "Say what should happen with mode='clip', 'fill' or 'drop'.",
)


def _spanned(x: Array, numbers: Any) -> list[int]:
    """The axes of the operand along which a slice runs."""
    return [axis for axis in range(x.ndim) if axis not in (*numbers[1], *numbers[3])]


def _elements(
    x: Array, start_indices: Any, numbers: Any, sizes: Sequence[Dim], mode: Any
) -> tuple[Shape, tuple[Array, ...]]:
    """The shape of all slices, and each element's index. Slices to leave out lie past the end."""
    starts, mode = to_array(start_indices), mode_name(mode)
    window_axes, _, indexed, own_batch, index_batch = numbers
    spanned, rank = _spanned(x, numbers), starts.ndim - 1 + len(window_axes)
    if not is_integer(starts.dtype):
        raise DTypeError(f"indices must be integers, not {starts.type}.")
    if not (
        starts.type.shape[-1:] == (len(indexed),)
        and len(sizes) == x.ndim
        and len(spanned) == len(window_axes)
        and all(0 <= axis < rank for axis in window_axes)
        and all(0 <= axis < x.ndim for axis in indexed)
    ):
        raise ShapeError(
            f"{numbers} does not fit {x.type}, indices {starts.type} and slices {sizes}."
        )
    along = dict(zip(spanned, window_axes, strict=True))
    outer = [axis for axis in range(rank) if axis not in window_axes]
    extents = dict(zip(outer, starts.type.shape, strict=False))
    extents |= {place: sizes[axis] for axis, place in along.items()}
    shape = tuple(extents[axis] for axis in range(rank))
    along |= {axis: outer[place] for axis, place in zip(own_batch, index_batch, strict=True)}
    origin = zeros(starts.type.with_shape(shape).with_dtype(INDEX))
    index = [iota(shape, along[axis]) if axis in along else origin for axis in range(x.ndim)]
    fits = pnp.ones(starts.shape[:-1], bool)
    for size, extent in zip(sizes, x.type.shape, strict=True):
        require_ordered(_too_large, size, extent)
    for k, axis in enumerate(indexed):
        start = converted(starts[..., k], INDEX)
        nearest = pnp.clip(start, 0, size_array(x.type.shape[axis] - sizes[axis]))
        fits &= nearest == start
        index[axis] += broadcast(nearest, shape, outer)
    if mode is None:
        require(fits.all(), _OUT_OF_RANGE)
    elif mode == "fill":
        index[0] = pnp.where(broadcast(fits, shape, outer), index[0], x.shape[0])
    return shape, tuple(index)


def gather(
    operand: Any,
    start_indices: Any,
    dimension_numbers: GatherDimensionNumbers,
    slice_sizes: Sequence[int],
    *,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    mode: Any = None,
    fill_value: Any = None,
) -> Array:
    """The slices of `slice_sizes` that start at `start_indices`. Plain indexing is easier."""
    x = to_array(operand)
    index = _elements(x, start_indices, dimension_numbers, as_shape(slice_sizes), mode)[1]
    if mode_name(mode) == "fill":
        return x.at[index].get(mode="fill", fill_value=fill_value)
    return x[index]


def _scatter(name: str, method: str) -> Callable[..., Array]:
    def function(
        operand: Any,
        scatter_indices: Any,
        updates: Any,
        dimension_numbers: ScatterDimensionNumbers,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Any = None,
    ) -> Array:
        x, new = to_array(operand), to_array(updates)
        widths = [dim for a, dim in enumerate(new.type.shape) if a in dimension_numbers[0]]
        spans = dict(zip(_spanned(x, dimension_numbers), widths, strict=False))
        sizes = [spans.get(axis, 1) for axis in range(x.ndim)]
        shape, index = _elements(x, scatter_indices, dimension_numbers, sizes, mode)
        if not may_agree(new.type.shape, shape):
            raise ShapeError(f"{name} needs updates of shape {shape}, not {new.type}.")
        return getattr(x.at[index], method)(conform(new, shape), mode="drop")

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`operand.at[slices].{method}(updates)`, for slices as in `gather`."
    return function


scatter, scatter_add = _scatter("scatter", "set"), _scatter("scatter_add", "add")
scatter_sub, scatter_mul = _scatter("scatter_sub", "subtract"), _scatter("scatter_mul", "multiply")
scatter_min, scatter_max = _scatter("scatter_min", "min"), _scatter("scatter_max", "max")
