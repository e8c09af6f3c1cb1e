"""The outputs of a Scan that have a row for each step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from pytensor.tensor.basic import AllocEmpty

from plait.engine.base.errors import ShapeError
from plait.engine.base.state import state
from plait.engine.control.loops.staging import outer_dim
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import definition, mark_nonnegative
from plait.engine.ir import INDEX, ArrayType, Dim
from plait.engine.ir.sizes import is_nonnegative
from plait.engine.primitives.checks import Require
from plait.engine.primitives.dims import at_least_zero
from plait.engine.primitives.shapes import repeat_over, reshape, zeros
from plait.engine.primitives.slices import Concatenate, UpdateSlice, slice_axis
from plait.numpy._promotion import broadcast_to
from plait.numpy._selections import at_most
from plait.pytensor._values import cast

# When only this many of the last rows are wanted, they are carries.
_LONGEST_WINDOW = 16


class Part:
    """One input or output of a Scan: its initial `carries`, and the arrays it takes `rows` of."""

    carries: Sequence[Array] = ()
    rows: Sequence[Array] = ()

    def read(self, carries: list[Array], rows: list[Array]) -> list[Any]:
        """Its inputs to the body."""
        return []

    def write(self, index: Array, seen: list[Array], results: Iterator[Array]) -> Any:
        """Its next carries, and what it stacks and joins.

        `seen` has its carries and then its rows. It takes its own from the body's `results`.
        """
        return [], [], []

    def finish(
        self, count: Dim, carries: list[Array], stacked: list[Array], joined: list[Array]
    ) -> Array:
        """The output after `count` steps."""
        raise NotImplementedError


class _TooShort(NamedTuple):
    role: str

    def __call__(self, length: int, needed: int) -> ShapeError:
        return ShapeError(f"{self.role} of a Scan has {length} rows, but {needed} are needed.")


def first_rows(x: Array, count: Dim, role: str) -> Array:
    if not is_nonnegative(x.type.shape[0] - count):
        length, needed = size_array(x.type.shape[0]), size_array(count)
        Require(_TooShort(role))(length >= needed, length, needed)
    return slice_axis(x, 0, 0, count)


def _unstacked(x: Array, count: int) -> list[Array]:
    return [reshape(slice_axis(x, 0, k, 1), x.type.shape[1:]) for k in range(count)]


def _as_blocks(rows: Sequence[Array]) -> list[Array]:
    return [repeat_over(1, x) for x in rows]


def _like(new: Array, old: Array) -> Array:
    return broadcast_to(cast(new, old.dtype), old.type.shape)


def _has_fixed_shape(x: Array) -> bool:
    """Whether the shape of a value in the body is provably the same at every step."""
    return all(outer_dim(state.trace, dim) is not None for dim in x.type.shape)


class _History(Part):
    """An output of which only the last `length` rows are wanted."""

    def __init__(self, length: Any, steps: Dim, may_stop: bool) -> None:
        self.length, self.steps, self.may_stop = length, steps, may_stop
        self.is_whole = is_nonnegative(length - steps)
        is_short = isinstance(length, int) and length <= _LONGEST_WINDOW
        self.is_window = is_short and not self.is_whole

    def _stored(self, index: Array, row: Array) -> tuple[list[Array], list[Array]]:
        """What to stack and what to join. A step that is too early to matter joins no row."""
        if self.is_whole or self.may_stop or not _has_fixed_shape(row):
            return [row], []
        count = mark_nonnegative(cast(index >= size_array(self.steps - self.length), INDEX))
        return [], [slice_axis(repeat_over(1, row), 0, 0, count)]


def _buffer(history: Array, total: Dim, length: Dim, skipped: Dim) -> Array:
    """PyTensor's buffer of `length` rows, from a `history` that ends with the last of `total` rows.

    It holds the last rows, and then zeros, less one for each step that `until` has `skipped`.
    """
    kept = at_most(length, total)
    spare = length - kept if skipped == 0 else at_least_zero(length - kept - skipped)
    rows = slice_axis(history, 0, history.type.shape[0] - kept, kept)
    return Concatenate(0)(rows, zeros(history.type.row().stacked(spare)))


def _initial_rows(variable: Any, buffer: Array) -> Array:
    """The part of a buffer that is set. The rest is then never allocated, however long."""
    primitive, operands = definition(buffer)
    base = variable.owner.inputs[0].owner if variable.owner and variable.owner.inputs else None
    if base and isinstance(base.op, AllocEmpty) and isinstance(primitive, UpdateSlice):
        starts, shape, steps = primitive.window
        if set(starts) == {0} and set(steps) == {1} and shape[1:] == buffer.type.shape[1:]:
            return operands[1]
    return buffer


class Recurrence(_History):
    """A state that each step computes from its earlier values: "sit-sot" and "mit-sot"."""

    def __init__(
        self, variable: Any, buffer: Array, taps: Sequence[int], steps: Dim, may_stop: bool
    ) -> None:
        super().__init__(buffer.type.shape[0], steps, may_stop)
        self.taps, self.depth = taps, -min(taps)
        self.initial = first_rows(_initial_rows(variable, buffer), self.depth, "an initial state")
        unused = self.length - self.depth if self.is_window else 0
        self.carries = [zeros(buffer.type.row())] * unused + _unstacked(self.initial, self.depth)

    def read(self, carries: list[Array], rows: list[Array]) -> list[Any]:
        return [carries[tap] for tap in self.taps]

    def write(self, index: Array, seen: list[Array], results: Iterator[Array]) -> Any:
        new = _like(next(results), seen[0])
        return [*seen[1:], new], *(([], []) if self.is_window else self._stored(index, new))

    def finish(
        self, count: Dim, carries: list[Array], stacked: list[Array], joined: list[Array]
    ) -> Array:
        if stacked and self.length == count:
            return stacked[0]
        blocks = _as_blocks(carries) if self.is_window else [self.initial, *stacked, *joined]
        return _buffer(Concatenate(0)(*blocks), self.depth + count, self.length, self.steps - count)


class Gradient(Part):
    """A buffer that step `t` reads and overwrites at several offsets from row `t`: "mit-mot"."""

    def __init__(
        self, buffer: Array, reads: Sequence[int], writes: Sequence[int], steps: Dim
    ) -> None:
        self.buffer, self.reads, self.writes = buffer, reads, writes
        self.reach = max(*reads, *writes)
        touched = first_rows(buffer, self.reach + steps, "a gradient's buffer")
        self.carries = _unstacked(touched, self.reach)
        self.rows = [slice_axis(touched, 0, self.reach, steps)]

    def read(self, carries: list[Array], rows: list[Array]) -> list[Any]:
        return [[*carries, *rows][offset] for offset in self.reads]

    def write(self, index: Array, seen: list[Array], results: Iterator[Array]) -> Any:
        for offset in self.writes:
            seen[offset] = _like(next(results), seen[offset])
        return seen[1:], seen[:1], []

    def finish(
        self, count: Dim, carries: list[Array], stacked: list[Array], joined: list[Array]
    ) -> Array:
        done = count + self.reach
        untouched = slice_axis(self.buffer, 0, done, self.buffer.type.shape[0] - done)
        return Concatenate(0)(*stacked, *_as_blocks(carries), untouched)


class Output(_History):
    """A result that no step reads, whose shape only the body may know: "nit-sot"."""

    def __init__(self, variable: Any, length: Dim, steps: Dim, may_stop: bool) -> None:
        super().__init__(length, steps, may_stop)
        self.dtype, shape = np.dtype(variable.type.dtype), variable.type.shape[1:]
        if self.is_window and None not in shape:
            self.carries = [zeros(ArrayType(shape, self.dtype))] * self.length

    def write(self, index: Array, seen: list[Array], results: Iterator[Array]) -> Any:
        new = cast(next(results), self.dtype)
        if seen:
            return [*seen[1:], _like(new, seen[0])], [], []
        return [], *self._stored(index, new)

    def finish(
        self, count: Dim, carries: list[Array], stacked: list[Array], joined: list[Array]
    ) -> Array:
        history = Concatenate(0)(*_as_blocks(carries)) if carries else (stacked or joined)[0]
        length = self.length
        if length != count and not is_nonnegative(count - 1):  # Without a step there is no row.
            length = mark_nonnegative(size_array(length) * (size_array(count) > 0))
        return _buffer(history, count, length, self.steps - count)
