"""Strided views of memory in generated code, and the buffers and heap slots behind them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from plait.engine.ir import INDEX
from plait.engine.kernel.access import BYTE, load, offset_pointer, store
from plait.engine.kernel.builder import current
from plait.engine.kernel.instructions import POINTER
from plait.engine.kernel.scalars import Scalar, lane_numbers, lane_of, lift, select


class Slot:
    """Two words of a function's frame: the address and the capacity of a heap block.

    Attributes:
        requests: The sizes that it reserves, each as factors. Export plans its memory by them.
        partners: The slots that it exchanges blocks with.
        is_handed_over: Whether its block ends as a result, which the caller frees.
    """

    def __init__(self) -> None:
        self.function = function = current.module.function
        if function.slots is None:
            function.slots = function.given(Scalar("slots", POINTER))
        self.number = len(function.heap_slots)
        function.heap_slots.append(self)
        self.requests: list[Sequence[Any]] = []
        self.partners: list[Slot] = []
        self.is_handed_over = False
        self.last_size: int | None = None

    @property
    def address(self) -> Scalar:
        return offset_pointer(self.function.slots, 2 * self.number, INDEX)

    def read(self) -> tuple[Scalar, Scalar]:
        return load(self.address, 0, POINTER), load(self.address, 1, INDEX)

    def release(self) -> None:
        self.function.free_slots[self] = None


class Scratch:
    """A part of the current function's scratch memory."""

    def __init__(self, size: int) -> None:
        self._function = function = current.module.function
        if function.scratch is None:
            function.scratch = function.given(Scalar("scratch", POINTER))
        self._part = function.take_scratch(size)
        self.address = offset_pointer(function.scratch, self._part[0], BYTE)

    def release(self) -> None:
        self._function.free_scratch(*self._part)


@contextmanager
def scratch_cells(count: int) -> Iterator[Scalar]:
    """The address of `count` words, for the arguments or results of a call."""
    scratch = Scratch(8 * count)
    yield scratch.address
    scratch.release()


class Buffer:
    """The memory behind some views, and what the compiler may do with it."""

    def __init__(
        self, slot: Slot | None = None, writable: bool = False, scratch: Scratch | None = None
    ) -> None:
        self.slot, self.scratch = slot, scratch
        self.writable = writable
        self.users = 0

    def retain(self) -> None:
        self.users += 1

    def release(self) -> None:
        self.users -= 1
        if self.users == 0 and (memory := self.slot or self.scratch) is not None:
            memory.release()
            self.slot = self.scratch = None


def same(a: Any, b: Any) -> bool:
    """Whether two sizes, offsets or strides are provably equal."""
    return a is b or (isinstance(a, int) and isinstance(b, int) and a == b)


def plain(value: Any) -> Any:
    """A Python integer if `value` is constant."""
    return value.constant if isinstance(value, Scalar) and value.constant is not None else value


def dense_strides(shape: Sequence[Any], unit: int = 1) -> tuple[Any, ...]:
    strides, stride = [], unit
    for extent in reversed(shape):
        strides.append(stride)
        stride = plain(stride * extent)
    return tuple(reversed(strides))


class View:
    """An array in memory. Extents, offset and strides count elements; each is int or `Scalar`."""

    def __init__(
        self,
        buffer: Buffer,
        base: Scalar,
        dtype: np.dtype,
        shape: Sequence[Any],
        strides: Sequence[Any] | None = None,
        offset: Any = 0,
        partial: bool = False,
    ) -> None:
        self.buffer, self.base, self.dtype = buffer, base, dtype
        self.shape = tuple(map(plain, shape))
        self.strides = dense_strides(self.shape) if strides is None else tuple(map(plain, strides))
        self.offset = plain(offset)
        self.partial = partial  # Whether it leaves out part of its buffer.
        self.may_overlap = False  # Whether it comes from sliding windows, which share elements.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return plain(math.prod(self.shape))

    @property
    def pointer(self) -> Scalar:
        """The address of the first element."""
        return offset_pointer(self.base, self.offset, self.dtype)

    @property
    def is_dense(self) -> bool:
        """Whether it is provably in C order without gaps."""
        expected = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(same(extent, 1) or same(a, b) for extent, a, b in expected)

    @property
    def starts_its_block(self) -> bool:
        """Whether it lies in C order at the start of a heap block that the function holds."""
        return self.buffer.slot is not None and same(self.offset, 0) and self.is_dense

    @property
    def repeats_elements(self) -> bool:
        return any(
            same(s, 0) and not same(n, 1) for n, s in zip(self.shape, self.strides, strict=True)
        )

    @property
    def is_interleaved(self) -> bool:
        """Whether each SIMD lane has its own elements, beside those of the next lane."""
        return isinstance(self.offset, Scalar) and self.offset.lanes > 1 and self.offset.step == 1

    def in_lane(self, lane: Any) -> View:
        """The elements of one SIMD lane."""
        offset = lane_of(lift(self.offset), lane)
        return View(self.buffer, self.base, self.dtype, self.shape, self.strides, offset, True)

    def coincides_with(self, other: View) -> bool:
        mine, theirs = ((v.base, v.offset, *v.strides) for v in (self, other))
        return len(mine) == len(theirs) and all(map(same, mine, theirs))

    def restride(
        self, shape: Sequence[Any], strides: Sequence[Any], shift: Any = 0, partial: bool = False
    ) -> View:
        offset, partial = self.offset + shift, self.partial or partial
        view = View(self.buffer, self.base, self.dtype, shape, strides, offset, partial)
        view.may_overlap = self.may_overlap
        return view

    def with_buffer(self, buffer: Buffer) -> View:
        """The same elements, as all of `buffer`."""
        return View(buffer, self.base, self.dtype, self.shape, self.strides, self.offset)

    def _shift(self, index: Sequence[Any]) -> Any:
        return sum(i * stride for i, stride in zip(index, self.strides, strict=False))

    def at(self, *index: Any) -> View:
        """The sub-array at an index of the leading axes."""
        rank = len(index)
        return self.restride(self.shape[rank:], self.strides[rank:], self._shift(index), True)

    def window(
        self, starts: Sequence[Any], shape: Sequence[Any], steps: Sequence[int] = ()
    ) -> View:
        strides = [s * k for s, k in zip(self.strides, steps or [1] * self.ndim, strict=True)]
        return self.restride(shape, strides, self._shift(starts), partial=True)

    def along(self, axis: int, start: Any, extent: Any) -> View:
        """A window that is whole on the other axes."""
        shape = (*self.shape[:axis], extent, *self.shape[axis + 1 :])
        return self.restride(shape, self.strides, start * self.strides[axis], partial=True)

    def transpose(self, order: Sequence[int]) -> View:
        return self.restride([self.shape[a] for a in order], [self.strides[a] for a in order])

    @property
    def T(self) -> View:
        return self.transpose(range(self.ndim)[::-1])

    def merged(self, *counts: int) -> View | None:
        """The view with each run of `counts` axes as one, if the strides allow it."""
        shape, strides, axes = [], [], iter(zip(self.shape, self.strides, strict=True))
        for count in counts:
            extent, stride = 1, 1
            for n, s in [next(axes) for _ in range(count)]:
                if same(n, 1):
                    continue
                if not (same(extent, 1) or same(stride, plain(s * n))):
                    return None
                extent, stride = plain(extent * n), s
            shape.append(extent)
            strides.append(stride)
        return self.restride(shape, strides)

    def __getitem__(self, index: Any) -> Any:
        """Load one element."""
        shift = self._shift(index if isinstance(index, tuple) else (index,))
        return load(self.base, self.offset + shift, self.dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        shift = self._shift(index if isinstance(index, tuple) else (index,))
        store(self.base, self.offset + shift, lift(value, self.dtype))


def either(condition: Scalar, a: View, b: View) -> View:
    """One of two views, by a condition that all lanes share. In lanes, both are interleaved."""

    def chosen(xs: Sequence[Any], ys: Sequence[Any]) -> list[Any]:
        return [x if same(x, y) else select(condition, x, y) for x, y in zip(xs, ys, strict=True)]

    base = select(condition, a.in_lane(0).pointer, b.in_lane(0).pointer)
    layout = chosen(a.shape, b.shape), chosen(a.strides, b.strides)
    return View(Buffer(), base, a.dtype, *layout, lane_numbers(lift(a.offset).lanes))
