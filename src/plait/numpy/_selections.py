"""What an index means: which elements it selects, and the shape that they take."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.engine.base.errors import ArgumentError, DTypeError, Failure, IndexingError, ShapeError
from plait.engine.core.array import Array, scalar
from plait.engine.core.sizes import conform, may_agree, size_array
from plait.engine.ir import INDEX, ArrayType, Dim, Shape, Size
from plait.engine.ir.kinds import is_bool, is_integer
from plait.engine.ir.sizes import is_nonnegative
from plait.engine.primitives.arithmetic import add, maximum, minimum
from plait.engine.primitives.checks import require
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_dim, as_index, at_least_zero
from plait.engine.primitives.indexing import Scatter, checked_index, out_of_range
from plait.engine.primitives.logic import where
from plait.engine.primitives.reductions import Cumulative, reduce_sum, reduce_with
from plait.engine.primitives.shapes import Iota, broadcast, reshape, zeros
from plait.engine.primitives.slices import slice_axis
from plait.numpy._arguments import counted, is_computed, quotient_rounded_up
from plait.numpy._promotion import broadcast_shapes, broadcast_to, to_array


class Span(NamedTuple):
    """Evenly spaced positions along one axis, all in range."""

    start: Dim
    length: Dim
    step: int = 1

    def positions(self) -> Array:
        offsets = Iota(self.length)()
        offsets = offsets if self.step == 1 else offsets * self.step
        return offsets if self.start == 0 else offsets + size_array(self.start)


def at_most(dim: Dim, limit: Dim) -> Dim:
    """The lesser of two sizes."""
    if dim == 0 or is_nonnegative(limit - dim):
        return dim
    if is_nonnegative(dim - limit):
        return limit
    return counted(minimum(size_array(dim), size_array(limit)))


def _position(bound: Dim, extent: Dim) -> Dim:
    """Where a slice's bound lies, between 0 and `extent`."""
    if is_nonnegative(bound):
        return at_most(bound, extent)
    if is_nonnegative(-1 - bound):
        return at_least_zero(extent + bound)
    value, end = size_array(bound), size_array(extent)
    return counted(where(value < 0, maximum(value + end, 0), minimum(value, end)))


def _forward_span(start: Dim, stop: Dim | None, extent: Dim) -> tuple[Dim, Dim]:
    first = _position(start, extent)
    # Bounds stay unclamped where that is harmless, so that x[1:] and x[:-1] get the same size.
    lower = start if is_nonnegative(start) else first
    if stop is None:
        upper = extent
    else:
        upper = extent + stop if is_nonnegative(-1 - stop) else _position(stop, extent)
    return first, at_least_zero(upper - lower)


def span_of(part: slice, extent: Dim) -> Span:
    """What a slice selects from an axis. As in NumPy, bounds beyond its ends are clamped."""
    try:
        start, stop = (b if b is None else as_dim(b) for b in (part.start, part.stop))
    except DTypeError:
        raise IndexingError(f"the bounds of a slice must be integer scalars: {part}.") from None
    step = 1 if part.step is None else operator.index(part.step)
    if step == 0:
        raise ArgumentError("the step of a slice cannot be zero.")
    if Size not in (type(start), type(stop), type(extent)):
        chosen = range(extent)[start:stop:step]  # type: ignore[arg-type, index]
        return Span(chosen.start, len(chosen), step) if chosen else Span(0, 0)
    if step < 0:  # The same as going forward through the reversed axis.
        start, stop = (b if b is None else -1 - b for b in (start, stop))
    first, length = _forward_span(0 if start is None else start, stop, extent)
    count = quotient_rounded_up(length, abs(step))
    return Span(first if step > 0 else extent - 1 - first, count, step)


def true_positions(mask: Array, size: Dim | None = None) -> Array:
    """The flat positions at which `mask` holds; with `size`, that many, padded with zeros."""
    if size is None and is_computed(mask):
        return Array(np.flatnonzero(mask.contents).astype(INDEX, copy=False))
    flat = reshape(mask, (mask.type.size,))
    ones = converted(flat, INDEX)
    ranks = Cumulative(add)(ones) - 1
    if size is None:
        size = counted(reduce_sum(ones, [0]))
    else:
        flat = flat & (ranks < size_array(size))
    # Unwanted positions all land in one spare slot at the end.
    slots = where(flat, ranks, size_array(size))
    found = Scatter()(zeros(ArrayType((size + 1,), INDEX)), Iota(mask.type.size)(), slots)
    return slice_axis(found, 0, 0, size)


def unravelled(flat: Array, shape: Shape) -> list[Array]:
    """The index along each axis, for flat positions that are in range."""
    indices = []
    for dim in shape[:0:-1]:
        indices.append(flat % size_array(dim))
        flat = flat // size_array(dim)
    return [flat, *indices[::-1]]


def integer_index(index: Any) -> Array:
    x = to_array(index)
    if isinstance(index, list | tuple) and x.type.size == 0:
        return converted(x, INDEX)
    if not is_integer(x.dtype):
        raise IndexingError(
            f"an index must hold integers or booleans, not {x.dtype}.",
            "Convert it with astype(int).",
        )
    return as_index(x)


def _entry(item: Any) -> Any:
    """One entry of an index as `None`, `...`, a slice, an integer, or an int64 or bool array."""
    if item is None or item is ... or isinstance(item, slice) or type(item) is int:
        return item
    if isinstance(item, np.integer):
        return int(item)
    try:
        x = to_array(item)
    except DTypeError:
        raise IndexingError(
            f"cannot index an array with {item!r}.",
            "Use integers, slices, None, ..., or arrays of integers or booleans.",
        ) from None
    if is_bool(x.dtype):
        return x
    return integer_index(item if x.type.size == 0 else x)


def is_mask(entry: Any) -> bool:
    return isinstance(entry, Array) and is_bool(entry.dtype)


def entries_of(index: Any) -> list[Any]:
    return [_entry(item) for item in (index if isinstance(index, tuple) else (index,))]


def fitted_mask(mask: Array, shape: Shape) -> Array:
    if not may_agree(mask.type.shape, shape):
        raise IndexingError(f"a boolean index {mask.type} does not match axes of sizes {shape}.")
    return conform(mask, shape, "a boolean index does not match the array")


class Selection:
    """An index, resolved against a shape.

    Attributes:
        source: The array's shape, with an axis of size 1 for each boolean scalar in the index.
        parts: For each axis of `source` a `Span`, a position, or an array of positions.
        shape: The shape of the result.
        valid: In mode "fill", which of the index arrays' elements were in range.
    """

    def __init__(
        self, shape: Shape, entries: Sequence[Any], mode: str = "raise", wraps: bool = True
    ) -> None:
        self._mode, self._wraps = mode, wraps
        self.source: list[Dim] = []
        self.parts: list[Any] = []
        self.valid: Array | None = None
        dims: list[Dim] = []
        advanced: list[tuple[int, int, int]] = []  # Place among entries, dims and spans.
        remaining = list(shape)
        spare = _unindexed_axes(shape, entries)
        for place, entry in enumerate(
            entries if any(e is ... for e in entries) else [*entries, ...]
        ):
            if entry is None:
                dims.append(1)
            elif entry is ... or isinstance(entry, slice):
                for _ in range(spare if entry is ... else 1):
                    extent = remaining.pop(0)
                    span = Span(0, extent) if entry is ... else span_of(entry, extent)
                    self._add(span, extent)
                    dims.append(span.length)
            else:
                advanced.append((place, len(dims), len(self._spans(len(self.parts)))))
                if is_mask(entry):
                    self._add_mask(entry, tuple(remaining[: entry.ndim]))
                    del remaining[: entry.ndim]
                else:
                    extent = remaining.pop(0)
                    self._add(self._in_range(entry, extent), extent)
        self.block = self._block_shape()
        # NumPy's rule: the axes of index arrays stay in place if adjacent, and otherwise go first.
        adjacent = advanced and advanced[-1][0] - advanced[0][0] == len(advanced) - 1
        _, before, self._spans_before = advanced[0] if adjacent else (0, 0, 0)
        self.shape: Shape = (*dims[:before], *self.block, *dims[before:])

    def _add(self, part: Any, extent: Dim) -> None:
        self.parts.append(part)
        self.source.append(extent)

    def _spans(self, depth: int) -> list[Span]:
        return [part for part in self.parts[:depth] if isinstance(part, Span)]

    def _add_mask(self, mask: Array, extents: Shape) -> None:
        indices = unravelled(true_positions(fitted_mask(mask, extents)), extents)
        for index, extent in zip(indices, extents or (1,), strict=True):
            self._add(index, extent)

    def _in_range(self, index: Any, extent: Dim) -> Any:
        axis = len(self.parts)
        if type(index) is int:
            if type(extent) is int and -extent * self._wraps <= index < extent:
                return index % extent
            if type(extent) is int and self._mode == "raise":
                raise out_of_range(axis)(index, extent)
            index = scalar(index, INDEX)
        end = size_array(extent)
        if self._mode == "raise":
            if not self._wraps:
                require(reduce_with(minimum, index >= 0, range(index.ndim)), _NEGATIVE_INDEX)
            return checked_index(index, extent, axis)
        if self._mode == "wrap":
            index = index % end
        elif self._wraps:
            index = where(index < 0, index + end, index)
        clipped = maximum(minimum(index, end - 1), 0)
        if self._mode == "fill":
            inside = (index >= 0) & (index < end)
            self.valid = inside if self.valid is None else self.valid & inside
        elif not is_nonnegative(extent - 1):
            return checked_index(clipped, extent, axis)
        return clipped

    def _block_shape(self) -> Shape:
        shapes = [part.type.shape for part in self.parts if isinstance(part, Array)]
        try:
            return broadcast_shapes(*shapes)
        except ShapeError:
            raise IndexingError(
                f"index arrays of shapes {' and '.join(map(str, shapes))} do not broadcast.",
                "To select rows and columns independently, use ix_(rows, columns).",
            ) from None

    @property
    def is_window(self) -> bool:
        return not any(isinstance(part, Array) for part in self.parts)

    def window(self) -> tuple[Any, ...]:
        """The parameters of a `Slice`, if `is_window`."""
        spans = [part if isinstance(part, Span) else Span(part, 1) for part in self.parts]
        return tuple(zip(*spans, strict=True))

    def depth(self) -> int:
        """The number of axes up to the last that is not taken whole."""
        partial = [
            axis
            for axis, (part, extent) in enumerate(zip(self.parts, self.source, strict=True))
            if isinstance(part, Array) or part != (0, extent, 1)
        ]
        return partial[-1] + 1 if partial else 0

    def positions(self, depth: int) -> Shape:
        """The shape of the indices into the first `depth` axes."""
        counts = [span.length for span in self._spans(depth)]
        return (*counts[: self._spans_before], *self.block, *counts[self._spans_before :])

    def over_examples(self, x: Array, depth: int) -> Array:
        """An index array, or something of its shape, for every position."""
        kept = range(self._spans_before, self._spans_before + len(self.block))
        return broadcast(broadcast_to(x, self.block), self.positions(depth), kept)

    def indices(self, depth: int) -> list[Array]:
        """The operands of a `Gather` or `Scatter` on the first `depth` axes."""
        positions, indices, spans = self.positions(depth), [], 0
        for part in self.parts[:depth]:
            if isinstance(part, Span):
                axis = spans + len(self.block) * (spans >= self._spans_before)
                indices.append(broadcast(part.positions(), positions, [axis]))
                spans += 1
            else:
                index = part if isinstance(part, Array) else scalar(part, INDEX)
                indices.append(self.over_examples(index, depth))
        return indices


_NEGATIVE_INDEX = Failure(IndexingError, "an index is negative, but wrap_negative_indices=False.")


def _unindexed_axes(shape: Shape, entries: Sequence[Any]) -> int:
    if sum(entry is ... for entry in entries) > 1:
        raise IndexingError("an index can hold only one ellipsis.")
    used = sum(e.ndim if is_mask(e) else 1 for e in entries if e is not None and e is not ...)
    if used > len(shape):
        raise IndexingError(f"too many indices: {used} for an array of shape {shape}.")
    return len(shape) - used
