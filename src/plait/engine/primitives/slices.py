"""Regular parts of arrays: reading, overwriting and joining them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np

from plait.engine import tuning
from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.engine.core.primitive import Axes, Linear, Primitive, Sample
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import capture_key
from plait.engine.ir import ArrayType, Dim, Shape
from plait.engine.ir.kinds import is_floating
from plait.engine.ir.types import estimate, is_small
from plait.engine.kernel import memory
from plait.engine.kernel.scalars import lift, select
from plait.engine.kernel.views import View, same
from plait.engine.primitives.arithmetic import add
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.indexing import Scatter, gather, guard_store
from plait.engine.primitives.logic import less, where
from plait.engine.primitives.shapes import (
    Broadcast,
    Iota,
    all_mapped,
    broadcast,
    full,
    iota,
    or_zeros,
    without,
    zeros,
)


class _Windowed(Primitive):
    """On each axis, `shape` elements from `starts`, `steps` apart. The caller keeps it in range."""

    starts: Shape
    shape: Shape
    steps: tuple[int, ...]

    @property
    def window(self) -> tuple[Any, ...]:
        return self.starts, self.shape, self.steps

    @property
    def index(self) -> Any:
        def part(start: int, count: int, step: int) -> slice:
            stop = start + count * step
            return slice(start, stop if stop >= 0 else None, step) if count else slice(0, 0)

        return (*map(part, *self.window), ...)

    def whole_axes(self, x: ArrayType) -> list[int | None]:
        parts = zip(*self.window, strict=True)
        return [a if part == (0, x.shape[a], 1) else None for a, part in enumerate(parts)]

    def batched(self, batch_size: Dim) -> Any:
        return self.replace(
            starts=(0, *self.starts), shape=(batch_size, *self.shape), steps=(1, *self.steps)
        )

    def row(self, axes: Axes, label: int, index: Array, *operands: Array) -> Array:
        starts, shape, steps = (without(part, label) for part in self.window)
        return self.replace(starts=starts, shape=shape, steps=steps)(*operands)

    def moves_among_registers(self, x: ArrayType) -> bool:
        """Whether it starts at a run-time position of a small array, which takes indexing."""
        return bool(self.size_variables) and x.is_small and x.with_shape(self.shape).is_small

    def indices(self) -> list[Array]:
        parts = enumerate(zip(self.starts, self.steps, strict=True))
        return [add(iota(self.shape, a) * step, size_array(start)) for a, (start, step) in parts]

    def view_of(self, context: Any, x: View) -> View:
        return x.window(context.shape(self.starts), context.shape(self.shape), self.steps)


class Slice(_Windowed):
    is_linear: ClassVar[bool] = True
    is_view: ClassVar[bool] = True

    def result_type(self, x: ArrayType) -> ArrayType:
        return x.with_shape(self.shape)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x[self.index]

    unroll = evaluate

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        total = x.take()
        if total is not None:
            cotangent = add(self(total), cotangent)
        return [UpdateSlice(*self.window)(or_zeros(total, x.type), cotangent)]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return self.batched(batch_size)(x)

    def simplify(self, producer: Any, x: Array) -> Any:
        inner, operands = producer(x)
        if None not in self.whole_axes(x.type):
            return x
        if isinstance(inner, Broadcast):
            kept = (tuple(part[axis] for axis in inner.kept) for part in self.window)
            return broadcast(Slice(*kept)(*operands), self.shape, inner.kept)
        if isinstance(inner, UpdateSlice) and inner.window == self.window:
            return operands[1]
        if (part := self._behind_joins(producer, inner, operands)) is not None:
            return part
        return gather(x, *self.indices()) if self.moves_among_registers(x.type) else None

    def _behind_joins(self, producer: Any, maker: Any, operands: Sequence[Array]) -> Array | None:
        """The result, from the one array that holds it among some that were joined."""
        window, x = self, None
        for _ in range(tuning.DEEPEST_SPLIT_JOIN):
            part = isinstance(maker, Concatenate) and window._of_one_part(maker, operands)
            if not part:
                return None if x is None else window(x)
            window, x = part
            if None not in window.whole_axes(x.type):
                return x
            maker, operands = producer(x)
        return None

    def _of_one_part(self, join: Concatenate, parts: Sequence[Array]) -> Any:
        """The same slice of one of the joined arrays, and that array, if it lies within one."""
        axis, (starts, shape, steps) = join.axis, self.window
        if self.size_variables or steps[axis] != 1 or any(x.type.variables for x in parts):
            return None
        for x, (first, length) in zip(
            parts, join.spans([x.type.shape for x in parts]), strict=True
        ):
            if 0 <= (start := starts[axis] - first) <= length - shape[axis]:
                return self.replace(starts=(*starts[:axis], start, *starts[axis + 1 :])), x
        return None

    def axes(self, x: ArrayType) -> Axes:
        return Axes([self.whole_axes(x)], [self.whole_axes(x)])

    def lower(self, context: Any, x: View) -> View:
        return self.view_of(context, x)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def backwards(x: Array) -> Array:
            n = x.type.shape[0]
            return cls((n - 1, 1), (n, 2), (-1, 2))(x)

        return [Sample(backwards, "f64[n,5]"), Sample(cls((3,), (70,), (1,)), "c64[90]")]


def slice_axis(x: Array, axis: int, start: Dim, count: Dim, step: int = 1) -> Array:
    """`count` elements along one axis, which the caller knows to be in range."""
    if (start, count, step) == (0, x.type.shape[axis], 1):
        return x
    return Slice(*axis_window(x.type.shape, axis, start, count, step))(x)


def reversed_along(x: Array, axis: int) -> Array:
    length = x.type.shape[axis]
    return slice_axis(x, axis, length - 1, length, -1)


def axis_window(shape: Shape, axis: int, start: Dim, count: Dim, step: int = 1) -> tuple[Any, ...]:
    parts = [(start, count, step) if a == axis else (0, n, 1) for a, n in enumerate(shape)]
    return tuple(zip(*parts, strict=True))


class UpdateSlice(_Windowed):
    """The first operand, with the second in the window."""

    updates_in_place: ClassVar[bool] = True
    takes_halves: ClassVar[bool] = True
    exact_kinds: ClassVar[str] = "biufc"

    def result_type(self, x: ArrayType, update: ArrayType) -> ArrayType:
        if update != x.with_shape(self.shape):
            raise ShapeError(f"cannot write {update} to a part {x.with_shape(self.shape)}.")
        return x

    def evaluate(self, x: np.ndarray, update: np.ndarray) -> np.ndarray:
        result = x.copy()
        result[self.index] = update
        return result

    unroll = evaluate

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return self(*(or_zeros(t, p.type) for p, t in zip(primals, tangents, strict=True)))

    def transpose(self, cotangent: Array, x: Any, update: Any) -> Sequence[Array | None]:
        written = Slice(*self.window)(cotangent) if isinstance(update, Linear) else None
        return self(cotangent, zeros(update.type)) if isinstance(x, Linear) else None, written

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Array:
        return self.batched(batch_size)(*all_mapped(batch_size, mapped, operands))

    def simplify(self, producer: Any, x: Array, update: Array) -> Any:
        if self.moves_among_registers(x.type):
            return Scatter(unique=True)(x, update, *self.indices())
        if None not in self.whole_axes(x.type):
            return update
        maker, operands = producer(update)
        if maker == Slice(*self.window) and capture_key(operands[0]) == capture_key(x):
            return x
        maker, operands = producer(x)
        if isinstance(maker, UpdateSlice) and maker.window == self.window:
            return self(operands[0], update)
        return self._as_sum_with_padding(producer, x, update)

    def covers_most(self, x: ArrayType) -> bool:
        is_regular = not (self.size_variables or x.variables) and set(self.steps) == {1}
        return is_regular and 2 * estimate(self.shape) > x.estimated_size

    def _as_sum_with_padding(self, producer: Any, x: Array, update: Array) -> Array | None:
        """A later `x[window] += term` of several, as in the transpose of a stencil, as a plain sum.

        The sums then share one pass, and windows of one shape share the padded term. Its border is
        -0, which leaves every number as it is.
        """
        total, parts = producer(update)
        if (
            total != add
            or x.type.is_small
            or not is_floating(x.dtype)
            or not self.covers_most(x.type)
        ):
            return None
        (read, sources), term = producer(parts[0]), parts[1]
        if read != Slice(*self.window) or capture_key(sources[0]) != capture_key(x):
            return None
        is_term = isinstance(producer(term)[0], Elementwise | Slice) and term.type == update.type
        if not (is_term and _ends_with_window(producer, x)):
            return None
        gaps = tuple(whole - part for whole, part in zip(x.type.shape, self.shape, strict=True))
        room = x.type.with_shape(
            [whole + gap for whole, gap in zip(x.type.shape, gaps, strict=True)]
        )
        padded = self.replace(starts=gaps)(full(room, -0.0), term)
        starts = tuple(gap - start for gap, start in zip(gaps, self.starts, strict=True))
        return add(x, Slice(starts, x.type.shape, self.steps)(padded))

    def axes(self, x: ArrayType, update: ArrayType) -> Axes | None:
        """It is cut into large rows only if it covers most of each. Less is written in place."""
        rank = [*self.whole_axes(x), None].index(None)
        labels = [*range(rank), *[None] * (x.ndim - rank)]
        is_batched = is_small(x.shape[rank:]) or self.covers_most(x)
        return Axes([labels] * 2, [labels]) if is_batched else None

    def lower(self, context: Any, x: View, update: View) -> View:
        result = context.placed_result()
        if result is None and self.covers_most(context.operand_types[0]) and not context.owns(0):
            result = context.new_result()
        if result is None:
            result, update = context.claim(0), context.operand(1)
        else:
            self._copy_border(x, result)
        if self.size_variables:
            self._guard(context, result)
        memory.copy(self.view_of(context, result), update)
        return result

    def _guard(self, context: Any, x: View) -> None:
        starts, counts = context.shape(self.starts), context.shape(self.shape)
        is_empty = reduce(operator.or_, (lift(count).equals(0) for count in counts))
        for start, count, step, extent in zip(starts, counts, self.steps, x.shape, strict=True):
            if not (same(start, 0) and same(count, extent)):
                for end in (start, start + (count - 1) * step):
                    guard_store(select(is_empty, 0, end), select(is_empty, 1, extent))

    def _copy_border(self, source: View, target: View) -> None:
        for axis, (start, count) in enumerate(zip(self.starts, self.shape, strict=True)):
            for span in ((0, start), (start + count, source.shape[axis] - start - count)):
                memory.copy(target.along(axis, *span), source.along(axis, *span))
            source, target = source.along(axis, start, count), target.along(axis, start, count)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(lambda x, u: cls((0, 4), u.type.shape, (1, -2))(x, u), "f64[n,5] f64[n,3]"),
            Sample(lambda x, u: cls((1, 1), (10, 10), (1, 1))(x, -u), "f32[12,12] f32[10,10]"),
        ]


def _ends_with_window(producer: Any, x: Array) -> bool:
    """Whether the last step to `x` wrote a large window, or added one that is padded."""
    maker, operands = producer(x)
    if maker == add:
        maker, operands = producer(operands[1])
        return isinstance(maker, Slice) and isinstance(producer(operands[0])[0], UpdateSlice)
    return isinstance(maker, UpdateSlice) and maker.covers_most(x.type)


class Concatenate(Primitive):
    axis: int
    takes_halves: ClassVar[bool] = True
    exact_kinds: ClassVar[str] = "biufc"

    def result_type(self, *operands: ArrayType) -> ArrayType:
        first = operands[0]
        for x in operands:
            if x.dtype != first.dtype or without(x.shape, self.axis) != without(
                first.shape, self.axis
            ):
                raise ShapeError(f"cannot join {first} and {x} along axis {self.axis}.")
        shape = list(first.shape)
        shape[self.axis] = sum(x.shape[self.axis] for x in operands)  # type: ignore[assignment]
        return first.with_shape(shape)

    def spans(self, shapes: Sequence[Sequence[Any]]) -> list[tuple[Any, Any]]:
        """Where each operand starts, and its length."""
        lengths = [shape[self.axis] for shape in shapes]
        return list(zip(accumulate(lengths, initial=0), lengths, strict=False))

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return np.concatenate(operands, self.axis)

    unroll = evaluate

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return self(*(or_zeros(t, p.type) for p, t in zip(primals, tangents, strict=True)))

    def transpose(self, cotangent: Array, *operands: Any) -> Sequence[Array | None]:
        spans = self.spans([x.type.shape for x in operands])
        return [
            slice_axis(cotangent, self.axis, *span) if isinstance(x, Linear) else None
            for x, span in zip(operands, spans, strict=True)
        ]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Array:
        return Concatenate(self.axis + 1)(*all_mapped(batch_size, mapped, operands))

    def simplify(self, producer: Any, *operands: Array) -> Any:
        filled = [x for x in operands if x.type.shape[self.axis] != 0] or operands[:1]
        if len(filled) == 1:
            return filled[0]
        if len(filled) < len(operands):
            return self(*filled)
        parts = list(map(producer, operands))
        if not all(isinstance(part, Slice) for part, _ in parts):
            return None
        if len({capture_key(x) for _, (x,) in parts}) > 1:
            return None
        slices, source = [part for part, _ in parts], parts[0][1][0]
        spans = self.spans([part.shape for part in slices])
        windows = (axis_window(source.type.shape, self.axis, *span) for span in spans)
        if all(part.window == window for part, window in zip(slices, windows, strict=True)):
            return slice_axis(source, self.axis, 0, sum(spans[-1]))
        return self._as_gather(slices, source) if len(operands) <= 3 else None

    def _as_gather(self, parts: Sequence[Any], source: Array) -> Array | None:
        """Long rows of one array in another order, as from `roll`, can be read in place."""
        if self.axis or source.type.row().estimated_size < tuning.SHORTEST_GATHERED_ROW:
            return None
        if any(None in part.whole_axes(source.type)[1:] or part.steps[0] != 1 for part in parts):
            return None
        spans = self.spans([part.shape for part in parts])
        position, shift = Iota(sum(spans[-1]))(), size_array(parts[0].starts[0])
        for part, (start, _) in list(zip(parts, spans, strict=True))[1:]:
            shift = where(
                less(position, size_array(start)), shift, size_array(part.starts[0] - start)
            )
        return gather(source, add(position, shift))

    def axes(self, *operands: ArrayType) -> Axes | None:
        labels = [*range(self.axis), *[None] * (operands[0].ndim - self.axis)]
        return Axes([labels] * len(operands), [labels])

    def row(self, axes: Axes, label: int, index: Array, *operands: Array) -> Array:
        return Concatenate(self.axis - (label < self.axis))(*operands)

    def lower(self, context: Any, *operands: View) -> View:
        result = context.placed_result() or context.new_result()
        for x, span in zip(operands, self.spans([x.shape for x in operands]), strict=True):
            memory.copy(result.along(self.axis, *span), x)
        return result

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(lambda x, y: cls(0)(-x, y, x), "f64[n,2] f64[3,2]"),
            Sample(cls(1), "u8[n,2] u8[n,n]"),
        ]
