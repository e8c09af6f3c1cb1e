"""Sorting, and searching what is sorted. In both, NaN comes last and -0 equals +0."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine import tuning
from plait.engine.base.errors import DTypeError, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.primitive import Axes, Primitive, Sample
from plait.engine.cpu.ordering import search, sorting
from plait.engine.cpu.ordering.selection import precedes
from plait.engine.ir import BOOL, INDEX, ArrayType, Dim
from plait.engine.ir.kinds import is_complex, is_floating
from plait.engine.kernel import memory
from plait.engine.kernel.scalars import constant, select
from plait.engine.kernel.views import View
from plait.engine.primitives.conversions import converted, imaginary_part, real_part, stop_gradient
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.ordering.ranks import TopPositions
from plait.engine.primitives.shapes import Broadcast, Iota, all_mapped, iota, move_axis
from plait.engine.primitives.slices import reversed_along


def _keys_precede(left: Sequence[Any], right: Sequence[Any]) -> Any:
    first = precedes(left[0], right[0])
    if len(left) == 1:
        return first
    return first | (~precedes(right[0], left[0]) & _keys_precede(left[1:], right[1:]))


def _chosen(condition: Any, yes: Sequence[Any], no: Sequence[Any]) -> list[Any]:
    return [select(condition, a, b) for a, b in zip(yes, no, strict=True)]


def _taken(x: Array, order: Array) -> Array:
    """The elements of each row of `x` at the positions in that row of `order`."""
    return gather(x, *(iota(x.type.shape, axis) for axis in range(x.ndim - 1)), order)


def _is_positions(producer: Any, x: Array) -> bool:
    """Whether each element is its own position in its row."""
    maker, operands = producer(x)
    if isinstance(maker, Broadcast) and maker.kept == (x.ndim - 1,):
        maker, _ = producer(operands[0])
    return isinstance(maker, Iota)


class Sort(Primitive):
    """Reorder all operands along the last axis, stably, by the first `key_count` of them."""

    key_count: int = 1
    multiple_results: ClassVar[bool] = True
    exact_kinds: ClassVar[str] = "biufc"

    def result_type(self, *operands: ArrayType) -> Sequence[ArrayType]:
        if any(x.shape != operands[0].shape for x in operands):
            raise ShapeError(f"arrays that are sorted together need one shape, not {operands}.")
        if any(is_complex(x.dtype) for x in operands[: self.key_count]):
            raise DTypeError("a complex key must be split into its two parts.")
        return operands

    def evaluate(self, *operands: np.ndarray) -> Any:
        x = operands[0]
        if len(operands) == 1:  # Stability, which is slow, shows only in the signs of zeros.
            return [np.sort(x, stable=bool(is_floating(x.dtype) and not x.all()))]
        keys = operands[: self.key_count]
        order = np.lexsort(keys[::-1]) if len(keys) > 1 else np.argsort(x, stable=True)
        return [np.take_along_axis(operand, order, -1) for operand in operands]

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        *results, order = self(*primals, iota(primals[0].type.shape, primals[0].ndim - 1))
        return results, [None if t is None else _taken(t, order) for t in tangents]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Any:
        return self(*all_mapped(batch_size, mapped, operands))

    def is_costly(self, *operands: ArrayType) -> bool:
        return operands[0].estimated_size > 256

    def axes(self, *operands: ArrayType) -> Axes:
        labels = [[*range(operands[0].ndim - 1), None]] * len(operands)
        return Axes(labels, labels)

    def _swaps(self, first: Sequence[Any], second: Sequence[Any]) -> Any:
        return _keys_precede(second[: self.key_count], first[: self.key_count])

    def _network(self, items: list[Any]) -> list[Any]:
        """Odd-even transposition sort. It is stable, because only neighbours change places."""
        for turn in range(len(items)):
            for k in range(turn % 2, len(items) - 1, 2):
                a, b = items[k : k + 2]
                swap = self._swaps(a, b)
                items[k : k + 2] = _chosen(swap, b, a), _chosen(swap, a, b)
        return items

    def unroll(self, *operands: np.ndarray) -> Any:
        *leading, length = operands[0].shape
        if length > tuning.LONGEST_SORTING_NETWORK:
            return NotImplemented
        results = [x.copy() for x in operands]
        for row in np.ndindex(*leading):
            items = self._network([[x[row][k] for x in operands] for k in range(length)])
            for k, item in enumerate(items):
                for result, value in zip(results, item, strict=True):
                    result[row][k] = value
        return results

    def simplify(self, producer: Any, *operands: Array) -> Any:
        """Long rows with something to carry along are read in the order of their positions."""
        length = operands[0].type.shape[-1]
        is_short = isinstance(length, int) and length <= tuning.LONGEST_SORTING_NETWORK
        if is_short or len(operands) == 1:
            return None

        def order_of(key: Array) -> Array:
            return TopPositions(length, False)(
                converted(key, np.uint8) if key.dtype == BOOL else key
            )

        *earlier, last = operands[: self.key_count]
        order = order_of(last)
        for key in reversed(earlier):  # Each stable sort keeps the order of the later keys in ties.
            order = _taken(order, order_of(_taken(key, order)))
        return [order if _is_positions(producer, x) else _taken(x, order) for x in operands]

    def lower(self, context: Any, x: View, *others: View) -> Any:
        if others:
            return NotImplemented
        result = context.new_result()
        memory.for_each_core(x.ndim - 1, [x, result], sorting.sort)
        return [result]

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(), "f64[n]"),
            Sample(cls(), "f32[n,5] c64[n,5]"),
            Sample(cls(), "i32[9,n] f64[9,n]"),
            Sample(cls(2), "bool[n] u8[n] i64[n]", 0, 5),
        ]


def real_keys(keys: Sequence[Array]) -> list[Array]:
    """Keys in the same order as `keys`, of which the complex ones compare lexicographically."""
    return [
        part
        for x in map(stop_gradient, keys)
        for part in ((real_part(x), imaginary_part(x)) if is_complex(x.dtype) else (x,))
    ]


def sort_together(
    operands: Sequence[Array], axis: int, key_count: int = 1, descending: bool = False
) -> list[Array]:
    """Arrays of one shape, reordered along `axis >= 0` by the first `key_count` of them.

    Ties keep their order, also when `descending`.
    """
    last = operands[0].ndim - 1
    rows = [move_axis(x, axis, last) for x in operands]
    if descending:
        rows = [reversed_along(x, last) for x in rows]
    keys = rows[:key_count]
    parts = real_keys(keys) if any(is_complex(x.dtype) for x in keys) else []
    results = list(Sort(len(parts) or key_count)(*parts, *rows))[len(parts) :]
    if descending:
        results = [reversed_along(x, last) for x in results]
    return [
        move_axis(result, last, axis).with_weak_type(x.weak_type)
        for result, x in zip(results, operands, strict=True)
    ]


def sorting_order(keys: Sequence[Array], axis: int, descending: bool = False) -> Array:
    """The positions along `axis` that `sort_together` would take the elements from."""
    keys = real_keys(keys)
    return sort_together([*keys, iota(keys[0].type.shape, axis)], axis, len(keys), descending)[-1]


class SearchSorted(Primitive):
    """How many elements of a sorted vector come before each query; if `right`, also equal it."""

    right: bool = False
    memory_operands: ClassVar[int | None] = 1
    exact_kinds: ClassVar[str] = "biufc"

    def result_type(self, table: ArrayType, queries: ArrayType) -> ArrayType:
        if table.ndim != 1 or table.dtype != queries.dtype or is_complex(table.dtype):
            raise DTypeError(f"cannot search for {queries} in {table}.")
        return queries.with_dtype(INDEX)

    def evaluate(self, table: np.ndarray, queries: np.ndarray) -> Any:
        return np.searchsorted(table, queries, "right" if self.right else "left")

    def batch(self, batch_size: Dim, mapped: Sequence[bool], table: Array, queries: Array) -> Any:
        return NotImplemented if mapped[0] else self(table, queries)

    def simplify(self, producer: Any, table: Array, queries: Array) -> Any:
        length, count = table.type.estimated_size, queries.type.estimated_size
        count = max(count, length) if queries.type.variables else count
        is_many = count >= tuning.SEARCHES_IN_FLIGHT and search.repays_a_tree(length, count)
        return SearchTogether(self.right)(table, queries) if is_many else None

    def axes(self, table: ArrayType, queries: ArrayType) -> Axes | None:
        return Axes([[None], range(queries.ndim)], [range(queries.ndim)])

    def _counts(self, element: Any, query: Any) -> Any:
        return ~precedes(query, element) if self.right else precedes(element, query)

    def unroll(self, table: np.ndarray, queries: np.ndarray) -> Any:
        def count(index: tuple[int, ...]) -> Any:
            return sum((select(self._counts(x, queries[index]), 1, 0) for x in table), constant(0))

        return memory.tabulate(queries.shape, count)

    def lower(self, context: Any, table: View, queries: Any) -> Any:
        return memory.tabulate(
            queries.shape, lambda index: search.bisect(table, queries[index], self._counts)
        )

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(lambda a, v: cls()(*Sort()(a), v), "f64[n] f64[n,2]"),
            Sample(lambda a, v: cls(right=True)(*Sort()(a), v), "i32[n] i32[5]"),
        ]


class SearchTogether(SearchSorted):
    """The compiler's form for many queries. They are not fused, but go down a tree together."""

    memory_operands: ClassVar[int | None] = None

    def simplify(self, producer: Any, table: Array, queries: Array) -> Any:
        return None

    def axes(self, table: ArrayType, queries: ArrayType) -> None:
        return None

    def lower(self, context: Any, table: View, queries: View) -> View:
        result = context.new_result(accept=lambda place: place.is_dense)
        flat, results = (x.restride([x.size], [1]) for x in (memory.dense(queries), result))
        search.search_all(memory.dense(table), flat, results, self._counts)
        return result
