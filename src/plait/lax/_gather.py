"""XLA's general gather and scatter, spelled out as indexing by arrays."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, DTypeError, Failure, IndexingError, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree, size_array
from plait.engine.core.traces import mark_nonnegative
from plait.engine.ir import INDEX, ArrayType, Dim
from plait.engine.ir.kinds import is_integer
from plait.engine.primitives import indexing
from plait.engine.primitives.arithmetic import add, maximum, minimum, subtract
from plait.engine.primitives.checks import require
from plait.engine.primitives.dims import as_index, as_shape
from plait.engine.primitives.logic import equal, where
from plait.engine.primitives.shapes import broadcast, inverse_order, iota, permute, reshape, zeros
from plait.engine.primitives.slices import Slice, UpdateSlice, slice_axis
from plait.lax._slices import require_ordered
from plait.numpy._access import as_update, default_fill, scattered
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


class _Slices:
    """Where the slices of a gather or scatter lie in its operand `x`.

    Attributes:
        shape: That of all slices together: a gather's result, or a scatter's updates.
        starts: For each axis on which a slice can move, where it starts, clamped so that it fits.
        fits: Which slices needed no clamping; `None` if that does not matter.
    """

    def __init__(self, x: Array, indices: Array, numbers: Any, sizes: Sequence[Dim], mode: Any):
        window_axes, _, indexed, own_batch, index_batch = numbers
        spanned, rank = _spanned(x, numbers), indices.ndim - 1 + len(window_axes)
        if not is_integer(indices.dtype):
            raise DTypeError(f"indices must be integers, not {indices.type}.")
        if not (
            indices.type.shape[-1:] == (len(indexed),)
            and len(sizes) == x.ndim
            and len(spanned) == len(window_axes)
            and all(0 <= axis < rank for axis in window_axes)
            and all(0 <= axis < x.ndim for axis in indexed)
        ):
            raise ShapeError(
                f"{numbers} does not fit {x.type}, indices {indices.type} and slices {sizes}."
            )
        self.extents, self.sizes = x.type.shape, list(sizes)
        self.outer = [axis for axis in range(rank) if axis not in window_axes]
        # For each axis of `x` that a slice runs along, or that is a batch: its axis in `shape`.
        self.along = dict(zip(spanned, window_axes, strict=True))
        extents = dict(zip(self.outer, indices.type.shape, strict=False))
        extents |= {place: sizes[axis] for axis, place in self.along.items()}
        self.shape = tuple(extents[axis] for axis in range(rank))
        for axis, place in zip(own_batch, index_batch, strict=True):
            self.along[axis], self.sizes[axis] = self.outer[place], self.extents[axis]
        self.batch_axes = tuple(own_batch)
        for size, extent in zip(self.sizes, self.extents, strict=True):
            require_ordered(_too_large, size, extent)
        self._clamp(indices, indexed, mode)

    def _clamp(self, indices: Array, indexed: Sequence[int], mode: Any) -> None:
        self.starts: dict[int, Array] = {}
        self.fits: Array | None = None
        for k, axis in enumerate(indexed):
            column = slice_axis(indices, indices.ndim - 1, k, 1)
            start = as_index(reshape(column, indices.type.shape[:-1]))
            room = self.extents[axis] - self.sizes[axis]
            nearest = minimum(maximum(start, 0), size_array(room))
            if room != 0:
                self.starts[axis] = nearest
            if mode in (None, "fill"):
                fits = equal(nearest, start)
                self.fits = fits if self.fits is None else self.fits & fits
        if mode is None and self.fits is not None:
            require(self.fits.all(), _OUT_OF_RANGE)
            self.fits = None

    def window(self) -> tuple[Any, ...] | None:
        """That of the only slice, unless it is better reached by indexing the leading axes."""
        if any(self.shape[axis] != 1 for axis in self.outer):
            return None
        if self.starts and all(size == 1 for size in self.sizes[: max(self.starts) + 1]):
            return None
        corner = {axis: mark_nonnegative(reshape(x, ())) for axis, x in self.starts.items()}
        starts = tuple(corner.get(axis, 0) for axis in range(len(self.sizes)))
        return starts, tuple(self.sizes), (1,) * len(starts)

    def window_order(self) -> list[int]:
        """The axes of `shape` in the order of those of `x`, and then those of size 1."""
        ordered = [self.along[axis] for axis in sorted(self.along)]
        return ordered + [axis for axis in range(len(self.shape)) if axis not in ordered]

    def by_index(self) -> tuple[list[int], list[Array], Array | None]:
        """An order of the axes of `shape` in which the slices are `x[indices]`; those; `fits`."""
        whole = [
            axis in self.along and axis not in self.batch_axes and size == extent
            for axis, (size, extent) in enumerate(zip(self.sizes, self.extents, strict=True))
        ]
        depth = max([1, *(axis + 1 for axis, is_whole in enumerate(whole) if not is_whole)])
        rows = [self.along[axis] for axis in range(depth, len(whole))]
        leading = [axis for axis in range(len(self.shape)) if axis not in rows]
        shape = [self.shape[axis] for axis in leading]

        def spread(x: Array) -> Array:
            return broadcast(x, shape, list(map(leading.index, self.outer)))

        indices = []
        for axis in range(depth):
            parts = [spread(self.starts[axis])] if axis in self.starts else []
            if axis in self.along and self.sizes[axis] != 1:
                parts.append(iota(shape, leading.index(self.along[axis])))
            indices.append(reduce(add, parts) if parts else zeros(ArrayType(shape, INDEX)))
        return leading + rows, indices, None if self.fits is None else spread(self.fits)


def gather_slices(
    x: Array, indices: Array, numbers: Any, sizes: Sequence[Dim], mode: Any, fill_value: Any
) -> Array:
    slices = _Slices(x, indices, numbers, sizes, mode)
    if 0 in slices.shape:
        return zeros(x.type.with_shape(slices.shape))
    if window := slices.window():
        order = slices.window_order()
        result = reshape(Slice(*window)(x), [slices.shape[axis] for axis in order])
    else:
        order, index, _ = slices.by_index()
        result = indexing.gather(x, *index)
    result = permute(result, inverse_order(order))
    if slices.fits is None:
        return result
    fill = pnp.array(default_fill(x.dtype) if fill_value is None else fill_value, x.dtype)
    return where(broadcast(slices.fits, slices.shape, slices.outer), result, fill)


def scatter_slices(
    x: Array,
    indices: Array,
    updates: Array,
    numbers: Any,
    mode: Any,
    combine: Any,
    unique: bool,
    is_sorted: bool,
) -> Array:
    widths = [dim for axis, dim in enumerate(updates.type.shape) if axis in numbers[0]]
    spans = dict(zip(_spanned(x, numbers), widths, strict=False))
    if 0 in (*x.type.shape, *updates.type.shape):
        return x
    slices = _Slices(x, indices, numbers, [spans.get(axis, 1) for axis in range(x.ndim)], mode)
    if not may_agree(updates.type.shape, slices.shape):
        raise ShapeError(f"this scatter needs updates of shape {slices.shape}, not {updates.type}.")
    updates = conform(updates, slices.shape)
    if combine == subtract:
        combine, updates = add, -updates
    if window := slices.window():
        old, new = Slice(*window)(x), reshape(permute(updates, slices.window_order()), window[1])
        new = new if combine is None else combine(old, new)
        return UpdateSlice(*window)(
            x, new if slices.fits is None else where(reshape(slices.fits, ()), new, old)
        )
    order, index, fits = slices.by_index()
    # An example of a batch has its own part of `x`.
    is_single = all(slices.shape[a] == 1 or a in slices.along.values() for a in slices.outer)
    return scattered(x, permute(updates, order), index, fits, combine, unique, is_single, is_sorted)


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
    x, starts, sizes = to_array(operand), to_array(start_indices), as_shape(slice_sizes)
    return gather_slices(x, starts, dimension_numbers, sizes, mode_name(mode), fill_value)


def _scatter(name: str, method: str, combine: Any) -> Callable[..., Array]:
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
        x, starts = to_array(operand), to_array(scatter_indices)
        new = as_update(updates, x.dtype)
        return scatter_slices(
            x,
            starts,
            new,
            dimension_numbers,
            mode_name(mode),
            combine,
            False,
            bool(indices_are_sorted),
        )

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`operand.at[slices].{method}(updates)`, for slices as in `gather`."
    return function


scatter, scatter_add = _scatter("scatter", "set", None), _scatter("scatter_add", "add", add)
scatter_sub = _scatter("scatter_sub", "subtract", subtract)
scatter_mul = _scatter("scatter_mul", "multiply", pnp.multiply)
scatter_min, scatter_max = (
    _scatter("scatter_min", "min", minimum),
    _scatter("scatter_max", "max", maximum),
)
