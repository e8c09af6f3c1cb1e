"""Finding elements by their rank in a row, without sorting it. The order is that of `Sort`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.errors import DTypeError, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.primitive import Axes, Primitive, Sample
from plait.engine.cpu.ordering import selection, sorting
from plait.engine.ir import INDEX, ArrayType, Dim
from plait.engine.ir.kinds import kind_of
from plait.engine.kernel import memory
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import add
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.logic import equal, less, where
from plait.engine.primitives.reductions import Cumulative, reduce_sum
from plait.engine.primitives.shapes import all_mapped, broadcast


def is_worth_selecting(x: Array, axis: int, longest_sorted: int = 32) -> bool:
    """Whether these primitives take such rows, and beat a sort on them."""
    length = x.type.shape[axis]
    return kind_of(x.dtype) in "iuf" and not (isinstance(length, int) and length <= longest_sorted)


class _ByRank(Primitive):
    """It works on each row of its first operand. A second one has a rank for each row."""

    def _check(self, x: ArrayType, *ranks: ArrayType) -> None:
        if kind_of(x.dtype) not in "iuf":
            raise DTypeError(f"{self.name} takes real numbers, not {x}.")
        if any(rank != ArrayType(x.shape[:-1], INDEX) for rank in ranks):
            raise ShapeError(f"{self.name} needs an int64 rank for each row of {x}.")

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Any:
        return self(*all_mapped(batch_size, mapped, operands))

    def is_costly(self, *operands: ArrayType) -> bool:
        return True

    def axes(self, *operands: ArrayType) -> Axes:
        results: Any = self.result_type(*operands)
        labels = [*range(operands[0].ndim - 1), None]
        results = results if self.multiple_results else [results]
        return Axes([labels[: x.ndim] for x in operands], [labels[: x.ndim] for x in results])

    def _row(self, *views: View) -> None:
        raise NotImplementedError

    def lower(self, context: Any, *operands: View) -> Any:
        results = [context.new_result(k) for k in range(len(context.result_types))]
        memory.for_each_core(operands[0].ndim - 1, [*operands, *results], self._row)
        return results if self.multiple_results else results[0]


def _value_at(x: np.ndarray, rank: Any) -> np.ndarray:
    """The element of each row that has this rank, with the axis kept."""
    ranks = np.broadcast_to(rank, x.shape[:-1])[..., None]
    is_one_rank = ranks.size and ranks.min() == ranks.max()
    rows = np.partition(x, ranks.min()) if is_one_rank else np.sort(x)
    return np.take_along_axis(rows, ranks, -1)


def _is_before(a: Any, b: Any) -> Any:
    return ~(b <= a) & (a == a)


def sides_of(x: Any, pivot: Any) -> Any:
    """-1 for what comes before `pivot`, 0 for its equals, and 1 for the rest."""
    return _is_before(pivot, x).astype(np.int8) - _is_before(x, pivot).astype(np.int8)


class Neighbours(_ByRank):
    """The floats of a given rank and of the next. NaN, and what a row lacks, count as infinity."""

    multiple_results: ClassVar[bool] = True

    def result_type(self, x: ArrayType, rank: ArrayType) -> Sequence[ArrayType]:
        self._check(x, rank)
        return [x.with_shape(rank.shape)] * 2

    def evaluate(self, x: np.ndarray, rank: np.ndarray) -> Any:
        rows = np.full((*rank.shape, x.shape[-1] + 2), np.inf, x.dtype)
        np.fmin(x, np.inf, out=rows[..., :-2])
        if rank.size and (common := rank.min()) == rank.max():
            rows.partition(common + 1)
            return rows[..., : common + 1].max(-1), rows[..., common + 1].copy()
        rows.sort()
        return [np.take_along_axis(rows, rank[..., None] + k, -1)[..., 0] for k in (0, 1)]

    def tangent(self, results: Any, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        """That of the element which a stable sort would put there."""
        x, rank = primals
        last = x.ndim - 1

        def along_rows(y: Array) -> Array:
            return broadcast(y, x.type.shape, range(last))

        def of_element(value: Array, rank: Array) -> Array:
            is_equal = equal(x, along_rows(value))
            smaller = reduce_sum(converted(less(x, along_rows(value)), INDEX), [last])
            turn = Cumulative(add)(converted(is_equal, INDEX))
            is_chosen = is_equal & equal(turn, along_rows(rank + 1 - smaller))
            return reduce_sum(where(is_chosen, tangents[0], 0), [last])

        return [of_element(value, rank + k) for k, value in enumerate(results)]

    def _row(self, *views: View) -> None:
        row, rank, low, high = views
        low[()], high[()] = selection.neighbours(row, rank[()])

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(), "f64[n,50] i64[n]", 0, 48), Sample(cls(), "f32[n] i64[]", 0, 0.9)]


class PartitionOrder(_ByRank):
    """The positions of what is less than the element of a rank, of its equals, and of the rest."""

    def result_type(self, x: ArrayType, rank: ArrayType) -> ArrayType:
        self._check(x, rank)
        return x.with_dtype(INDEX)

    def evaluate(self, x: np.ndarray, rank: np.ndarray) -> np.ndarray:
        if not x.size:
            return np.zeros(x.shape, INDEX)
        return np.argsort(sides_of(x, _value_at(x, rank)), stable=True)

    def _row(self, *views: View) -> None:
        row, rank, order = views
        selection.partition(row, rank[()], order)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(), "f64[n,50] i64[n]", 0, 48), Sample(cls(), "u8[40] i64[]", 0, 9)]


class TopPositions(_ByRank):
    """The first `count` of the positions that sort a row. It has at least that many."""

    count: Dim
    descending: bool
    exact_kinds: ClassVar[str] = "iuf"

    def result_type(self, x: ArrayType) -> ArrayType:
        self._check(x)
        return ArrayType((*x.shape[:-1], self.count), INDEX)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        count: Any = self.count
        if not 0 < 2 * count <= x.shape[-1]:
            return self._order(x)[..., :count]
        sides = sides_of(x, _value_at(x, x.shape[-1] - count if self.descending else count - 1))
        chosen = np.argsort(-sides if self.descending else sides, stable=True)[..., :count]
        return np.take_along_axis(chosen, self._order(np.take_along_axis(x, chosen, -1)), -1)

    def _order(self, x: np.ndarray) -> np.ndarray:
        if not self.descending:
            return np.argsort(x, stable=True)
        return x.shape[-1] - 1 - np.argsort(x[..., ::-1], stable=True)[..., ::-1]

    def _row(self, *views: View) -> None:
        row, positions = views
        sorting.first_positions(row, positions, self.descending)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(5, True), "f64[n,70]"),
            Sample(cls(8, False), "i32[40]", 0, 9),
            Sample(lambda x: cls(x.type.shape[0], True)(x), "i64[n]", 0, 9),
        ]
