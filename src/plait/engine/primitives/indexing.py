"""Reading and writing at computed positions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from plait.engine import tuning
from plait.engine.base.dtypes import computing_dtype
from plait.engine.base.errors import Failure, IndexingError, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.primitive import Axes, Linear, Primitive, Sample, not_linear
from plait.engine.core.sizes import size_array
from plait.engine.cpu.ordering.segments import each_run
from plait.engine.ir import INDEX, ArrayType, Dim
from plait.engine.ir.kinds import is_half, kind_of
from plait.engine.ir.types import estimate
from plait.engine.kernel import control, memory
from plait.engine.kernel.lookups import can_look_up, looked_up
from plait.engine.kernel.scalars import bitcast, constant, lift, select
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import add, maximum, minimum, rounds
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.elementwise import Piecewise
from plait.engine.primitives.logic import equal, where
from plait.engine.primitives.precision import sum_dtype
from plait.engine.primitives.shapes import (
    Iota,
    all_mapped,
    broadcast,
    full,
    iota,
    move_axis,
    or_zeros,
    reshape,
    zeros,
)

_MOST_WIDENED_PER_UPDATE = 16


def out_of_range(axis: int) -> Failure:
    return Failure(
        IndexingError,
        f"index {{}} is out of range for axis {axis} of size {{}}.",
        "Keep it in range, or say what should happen with mode='clip', 'fill' or 'drop' in "
        "x.at[i].get(...), x.at[i].set(...) or take.",
    )


class CheckIndex(Piecewise):
    """An index for an axis of the given extent, with negative ones counted from the end."""

    axis: int  # For the message.
    kinds: ClassVar[str] = "i"

    @property
    def can_fail(self) -> bool:
        return True

    def evaluate(self, index: np.ndarray, extent: np.ndarray) -> Any:
        wrong = (index < -extent) | (index >= extent)
        if wrong.any():
            first = (np.broadcast_to(x, wrong.shape)[wrong][0] for x in (index, extent))
            raise out_of_range(self.axis)(*first)
        return np.where(index < 0, index + extent, index)

    def simplify(self, producer: Any, index: Array, extent: Array) -> Any:
        return None  # Checking before a broadcast would refuse indices that an empty axis drops.

    def emit(self, index: Any, extent: Any) -> Any:
        wrapped = select(index < 0, index + extent, index)
        inside = bitcast(wrapped, np.uint64) < bitcast(extent, np.uint64)
        control.check(inside, out_of_range(self.axis), index, extent)
        return wrapped

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda i: cls(0)(i, 5), "i64[n]", -5, 4)]


def checked_index(index: Array, extent: Dim, axis: int = 0) -> Array:
    return CheckIndex(axis)(converted(index, INDEX), size_array(extent))


_STRAY_STORE = Failure(
    IndexingError,
    "a write to position {} of an axis of size {} was stopped.",
    "If another thread changes an argument during the call, pass a copy. Otherwise this is a "
    "fault in plait: please report it.",
)


def guard_store(position: Any, extent: Any) -> None:
    """Stop the program unless `position` is in range. Memory safety rests on nothing else."""
    inside = bitcast(lift(position), np.uint64) < bitcast(lift(extent), np.uint64)
    control.check(inside, _STRAY_STORE, position, extent)


def _common_shape(indices: Sequence[ArrayType]) -> tuple[Dim, ...]:
    if any(index != ArrayType(indices[0].shape, INDEX) for index in indices):
        raise ShapeError(f"indices must be int64 arrays of one shape, not {indices}.")
    return indices[0].shape


def _pick(x: np.ndarray, index: Sequence[Any]) -> np.ndarray:
    """`x[index]` among registers, by a chain of selections."""
    if not index:
        return x
    if index[0].constant is not None:
        return _pick(x[min(index[0].constant, len(x) - 1), ...], index[1:])
    if x.ndim == 1 and index[0].lanes > 1 and can_look_up(x):
        return memory.tabulate((), lambda _: looked_up(list(x), index[0]))
    result = _pick(x[0, ...], index[1:])
    for position in range(1, len(x)):
        row, hit = _pick(x[position, ...], index[1:]), index[0].equals(position)
        result = memory.tabulate(row.shape, lambda i: select(hit, row[i], result[i]))  # noqa: B023
    return result


def _is_long_selection(x: np.ndarray, indices: Sequence[np.ndarray]) -> bool:
    """Whether going through memory beats choosing among registers."""
    is_computed = any(i.constant is None for index in indices for i in index.flat)
    return is_computed and x.size * indices[0].size > 256


class Gather(Primitive):
    """`x[i, j, ...]` for index arrays of one shape, which must be in range."""

    memory_operands: ClassVar[int] = 1
    takes_halves: ClassVar[bool] = True
    exact_kinds: ClassVar[str] = "biufc"

    def result_type(self, x: ArrayType, *indices: ArrayType) -> ArrayType:
        return x.with_shape((*_common_shape(indices), *x.shape[len(indices) :]))

    def evaluate(self, x: np.ndarray, *indices: np.ndarray) -> Any:
        return x[indices]

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return self(tangents[0], *primals[1:])

    def transpose(self, cotangent: Array, x: Linear, *indices: Array) -> Any:
        return [
            Scatter(add)(or_zeros(x.take(), x.type), cotangent, *indices),
            *[None] * len(indices),
        ]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], x: Array, *indices: Array) -> Array:
        if not any(mapped[1:]):
            gathered = self(move_axis(x, 0, len(indices)), *indices)
            return move_axis(gathered, indices[0].ndim, 0)
        spread = all_mapped(batch_size, mapped[1:], indices)
        return self(x, *[iota(spread[0].type.shape)] * mapped[0], *spread)

    def simplify(self, producer: Any, x: Array, *indices: Array) -> Any:
        """No index is in range of an empty axis, so there are none if this runs at all."""
        type = self.result_type(x.type, *[i.type for i in indices])
        if 0 in x.type.shape[: len(indices)]:
            return zeros(type)
        if indices[0].ndim and indices[0].type.size == 1:  # With scalar indices it is a view.
            return reshape(self(x, *(reshape(i, ()) for i in indices)), type.shape)
        return None

    def axes(self, x: ArrayType, *indices: ArrayType) -> Axes | None:
        if indices[0].is_small and self.result_type(x, *indices).is_small:
            return None
        rank, count = indices[0].ndim, len(indices)
        window = range(rank, rank + x.ndim - count) if rank else [None] * (x.ndim - count)
        return Axes([[*[None] * count, *window], *[range(rank)] * count], [[*range(rank), *window]])

    def unroll(self, x: np.ndarray, *indices: np.ndarray) -> Any:
        if _is_long_selection(x, indices):
            return NotImplemented
        return self._each(lambda index: _pick(x, index), indices, x.shape[len(indices) :])

    def _each(self, read: Any, indices: Sequence[np.ndarray], window: Sequence[int]) -> np.ndarray:
        result = np.empty((*indices[0].shape, *window), object)
        for place in np.ndindex(*indices[0].shape):
            result[(*place, ...)] = read([index[place] for index in indices])
        return result

    def lower(self, context: Any, x: View, *indices: np.ndarray) -> Any:
        if indices[0].ndim == 0:
            return x.at(*(index[()] for index in indices))
        return self._each(lambda i: memory.in_registers(x.at(*i)), indices, x.shape[len(indices) :])

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(), "f64[4,3] i64[n]", 0, 3),
            Sample(cls(), "f64[4,4,n] i64[2,3] i64[2,3]", 0, 3),
            Sample(cls(), "c64[90,n] i64[]", 0, 80),
        ]


gather = Gather()


def is_cheap_to_widen(shape: Sequence[Dim], updated: Sequence[Dim]) -> bool:
    """Widening takes a pass over the array, so that must not be far larger than the updates."""
    return estimate(shape) <= _MOST_WIDENED_PER_UPDATE * estimate(updated)


def _are_few(x: ArrayType, indices: Sequence[Array]) -> bool:
    """Whether comparing all pairs of these places is less work than a pass over the array."""
    count = indices[0].type.size
    return isinstance(count, int) and count * count <= estimate(x.shape[: len(indices)])


def _last_turns(x: ArrayType, indices: Sequence[Array]) -> Array:
    """For each of the places in `x`, the last of them, in flat order, that is the same place."""
    count, shape = indices[0].type.size, indices[0].type.shape
    if not _are_few(x, indices):
        nobody = full(ArrayType(x.shape[: len(indices)], INDEX), -1)
        return gather(Scatter()(nobody, reshape(Iota(count)(), shape), *indices), *indices)
    flat = [reshape(index, [count]) for index in indices]
    pairs = ([broadcast(index, (count, count), [axis]) for axis in (0, 1)] for index in flat)
    is_same = reduce(minimum, (equal(*pair) for pair in pairs))
    turns = where(is_same, iota((count, count)), 0)
    # All rows go into one, which gives each column's maximum. Reductions are built on this file.
    row, places = zeros(ArrayType((1, count), INDEX)), zeros(ArrayType((count,), INDEX))
    return reshape(Scatter(maximum)(row, turns, places), shape)


def _sum_by_place(x: ArrayType, values: Array, indices: Sequence[Array]) -> Array:
    """For each of the places in `x`, the sum of the `values` of all that are the same place."""
    last, rows = _last_turns(x, indices), (indices[0].type.size, *x.shape[len(indices) :])
    return gather(Scatter(add)(zeros(values.type.with_shape(rows)), values, last), last)


class Scatter(Primitive):
    """`x[i, j, ...] = combine(x[i, j, ...], updates)`, in order, for indices that are in range.

    Without `combine` the last update of an element wins. `unique` promises that there is only one.
    Threads may combine many updates in another order, unless it is `repeatable`.
    `is_sorted` is a hint that equal indices are neighbours.
    """

    combine: Any = None
    unique: bool = False
    repeatable: bool = False
    is_sorted: bool = False
    updates_in_place: ClassVar[bool] = True
    memory_operands: ClassVar[int | None] = 2
    takes_halves: ClassVar[bool] = True  # The compiler widens just what is updated.

    def result_type(self, x: ArrayType, updates: ArrayType, *indices: ArrayType) -> ArrayType:
        if updates != (expected := gather.result_type(x, *indices)):
            raise ShapeError(f"cannot write {updates} to a part {expected}.")
        return x

    def evaluate(self, x: np.ndarray, updates: np.ndarray, *indices: np.ndarray) -> Any:
        result = x.astype(self._total_dtype(x.dtype, x.shape, indices[0].size, updates.shape))
        if self.combine is None:
            result[tuple(np.ravel(i) for i in indices)] = updates.reshape(
                indices[0].size, *x.shape[len(indices) :]
            )
        else:
            self.combine.ufunc.at(result, indices, updates.astype(result.dtype, copy=False))
        return result

    def _total_dtype(self, dtype: np.dtype, shape: Any, count: Dim, updated: Any) -> np.dtype:
        dtype = computing_dtype(dtype) if self.combine else dtype
        may_pile_up = rounds(self.combine, dtype) and not self.unique
        return (
            sum_dtype(dtype, count) if may_pile_up and is_cheap_to_widen(shape, updated) else dtype
        )

    def is_exact(self, x: ArrayType, *_: ArrayType) -> bool:
        return not rounds(self.combine, x.dtype) or (self.unique and self.combine.is_exact(x))

    def has_free_order(self, x: ArrayType, updates: ArrayType, *indices: ArrayType) -> bool:
        is_ordered = self.unique or self.repeatable or not indices[0].ndim
        return rounds(self.combine, x.dtype) and not is_ordered

    def as_repeatable(self) -> Scatter:
        return self.replace(repeatable=True)

    def simplify(self, producer: Any, x: Array, updates: Array, *indices: Array) -> Any:
        wide = self._total_dtype(x.dtype, x.type.shape, indices[0].type.size, updates.type.shape)
        if wide != x.dtype:
            return converted(self(converted(x, wide), converted(updates, wide), *indices), x.dtype)
        if self._suits_runs(x.type, updates.type):
            return ScatterRuns(self.combine)(x, updates, *indices)
        return None

    def _suits_runs(self, x: ArrayType, updates: ArrayType) -> bool:
        if not self.is_sorted or self.combine is None or self.unique or self.repeatable:
            return False
        is_real = kind_of(x.dtype) in "iuf" and not is_half(x.dtype)
        is_many = updates.estimated_size >= tuning.FEWEST_SCATTERED_IN_RUNS
        return is_real and is_many and x.ndim == updates.ndim == 1 and not x.is_small

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        """An extremum of a few elements changes only their tangents. Ties share equally."""
        (x, updates, *indices), (dx, dupdates, *_) = primals, tangents
        is_sparse = not x.type.is_small and (self.unique or _are_few(x.type, indices))
        if self.combine not in (maximum, minimum) or not is_sparse:
            return super().jvp(primals, tangents)
        old = gather(x, *indices)  # Before the update, which can then be made in place.
        new = gather(result := self(*primals), *indices)
        stays, wins = equal(old, new), equal(updates, new)
        winners = converted(wins, x.dtype)
        winners = winners if self.unique else _sum_by_place(x.type, winners, indices)
        ties = maximum(converted(stays, x.dtype) + winners, 1)
        dx = or_zeros(dx, x.type)
        dx = Scatter(None, self.unique)(dx, where(stays, gather(dx, *indices), 0) / ties, *indices)
        if dupdates is not None:
            dx = Scatter(add, self.unique)(dx, where(wins, dupdates, 0) / ties, *indices)
        return [result], [dx]

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        (x, updates, *indices), (dx, dupdates, *_) = primals, tangents
        if self.combine == add and dupdates is None:
            return dx
        dx, dupdates = or_zeros(dx, x.type), or_zeros(dupdates, updates.type)
        if self.combine in (None, add):
            return self(dx, dupdates, *indices)
        if self.combine not in (maximum, minimum):
            return NotImplemented
        stays, wins, total = (
            equal(x, result),
            equal(updates, gather(result, *indices)),
            Scatter(add),
        )
        ties = total(converted(stays, x.dtype), converted(wins, x.dtype), *indices)
        return total(where(stays, dx, 0), where(wins, dupdates, 0), *indices) / maximum(ties, 1)

    def _survivors(self, x: ArrayType, updates: ArrayType, indices: Sequence[Array]) -> Array:
        """Which updates no later one overwrites."""
        shape = indices[0].type.shape
        turn = reshape(Iota(indices[0].type.size)(), shape)
        last = _last_turns(x, indices)
        return broadcast(equal(last, turn), updates.shape, range(len(shape)))

    def transpose(self, cotangent: Array, x: Any, updates: Any, *indices: Array) -> Any:
        if self.combine not in (None, add):
            raise not_linear(self)
        read, rest = None, cotangent
        if isinstance(updates, Linear):
            read = gather(cotangent, *indices)
            if self.combine is None and not self.unique and indices[0].type.size != 1:
                read = where(self._survivors(x.type, updates.type, indices), read, 0)
        if isinstance(x, Linear) and self.combine is None:
            rest = self(cotangent, zeros(updates.type), *indices)
        return [rest if isinstance(x, Linear) else None, read, *[None] * len(indices)]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Array:
        x, updates = all_mapped(batch_size, mapped[:2], operands[:2])
        indices = operands[2:]
        if not any(mapped[2:]):
            x, updates = move_axis(x, 0, len(indices)), move_axis(updates, 0, indices[0].ndim)
            return move_axis(self(x, updates, *indices), len(indices), 0)
        unique = self.unique or operands[2].ndim == mapped[2]
        spread = all_mapped(batch_size, mapped[2:], indices)
        return self.replace(unique=unique)(x, updates, iota(spread[0].type.shape), *spread)

    def axes(self, x: ArrayType, updates: ArrayType, *indices: ArrayType) -> Axes | None:
        if indices[0].is_small and updates.is_small:
            return None
        rank, whole = indices[0].ndim, [None] * x.ndim
        # Where order matters, the rows of an inner axis may not go before those of an outer one.
        fold = None if self.repeatable else self.combine
        own = [a if a == 0 or fold or self.unique else None for a in range(rank)]
        labels: Any = [
            whole,
            [*own, *[None] * (updates.ndim - rank)],
            *[own] * len(indices),
        ]
        return Axes(labels, [whole], fold=fold, accumulates=True)

    def _combined(self, old: Any, new: Any) -> Any:
        return new if self.combine is None else self.combine.emit(old, new)

    def unroll(self, x: np.ndarray, updates: np.ndarray, *indices: Any) -> Any:
        if _is_long_selection(x, indices):
            return NotImplemented
        result, rank = x.copy(), len(indices)
        for place in np.ndindex(*indices[0].shape):
            for target in np.ndindex(*x.shape[:rank]):
                hit: Any = True
                for index, position in zip(indices, target, strict=True):
                    hit = index[place].equals(position) & hit
                for inner in np.ndindex(*x.shape[rank:]) if hit.constant is not False else ():
                    old = result[target + inner]
                    result[target + inner] = select(
                        hit, self._combined(old, updates[place + inner]), old
                    )
        return result

    def lower(self, context: Any, x: View, updates: View, *indices: Any) -> View:
        result, updates = context.claim(0), context.operand(1)

        def update(element: View, new: View) -> None:
            element[()] = self._combined(element[()], new[()])

        for place in np.ndindex(*indices[0].shape):
            index = [i[place] for i in indices]
            for position, extent in zip(index, result.shape, strict=False):
                guard_store(position, extent)
            memory.for_each([result.at(*index), updates.at(*place)], update)
        return result

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(), "f64[4,3] f64[n,3] i64[n]", 0, 3),
            Sample(cls(add), "f64[4,4,n] f64[2,3,n] i64[2,3] i64[2,3]", 0, 3),
            Sample(cls(add), "c128[90] c128[n] i64[n]", 0, 80),
            Sample(cls(add, repeatable=True), "f32[9] f32[n,2] i64[n,2]", 0, 8),
            Sample(cls(maximum), "f64[5] f64[n] i64[n]", 0, 4),
            Sample(cls(), "i32[90,n] i32[n] i64[]", 0, 80),
        ]


class ScatterRuns(Scatter):
    """The compiler's form for many numbers and sorted indices, which are not fused."""

    memory_operands: ClassVar[int | None] = None

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Array:
        return Scatter(self.combine).batch(batch_size, mapped, *operands)

    def axes(self, x: ArrayType, updates: ArrayType, *indices: ArrayType) -> None:
        return None

    def lower(self, context: Any, x: View, updates: View, *indices: View) -> View:
        result = context.claim(0)
        values, positions = (memory.dense(context.operand(k)) for k in (1, 2))

        def update(position: Any, value: Any) -> None:
            guard_store(position, result.shape[0])
            result[position] = self._combined(result[position], value)

        neutral = -0.0 if self.combine == add else self.combine.identity(x.dtype)
        each_run(positions, values, self.combine.emit, constant(neutral, x.dtype), update)
        return result

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(add), "f64[90] f64[600] i64[600]", 0, 1.2),
            Sample(cls(maximum), "i32[90] i32[n] i64[n]", 0, 80),
        ]
