"""Searching a sorted vector. `counts(element, query)` says whether an element comes first."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait.engine import tuning
from plait.engine.kernel import control, memory
from plait.engine.kernel.access import prefetch
from plait.engine.kernel.scalars import (
    Scalar,
    builtin,
    constant,
    lane_bits,
    lane_numbers,
    lesser,
    lift,
    quotient,
    select,
)
from plait.engine.kernel.tasks import in_chunks
from plait.engine.kernel.views import View

Counts = Callable[[Scalar, Scalar], Scalar]

_NODE = tuning.SEARCHED_AT_ONCE
_NODE_BITS = _NODE.bit_length() - 1
_WORK_PER_QUERY = 30


def bisect(table: View, query: Scalar, counts: Counts) -> Scalar:
    """The number of steps depends on the length only, so SIMD lanes stay together."""
    length = lift(table.shape[0])

    def step(level: Any, low: Any) -> list[Any]:
        span, half = length >> level, length >> (level + 1)
        return [select(counts(table[low + half], query), low + (span - half), low)]

    return control.repeat(lambda level, _: (length >> level) > 0, step, [constant(0)])[1][0]


def repays_a_tree(length: Any, query_count: Any) -> Any:
    return (length >= _NODE) & (query_count * tuning.MOST_ELEMENTS_PER_QUERY >= length)


class _Tree:
    """Levels above a table, each with the last element of every node of the level below.

    A node is one vector, so a search compares with all of it at once. The levels lie one after
    another, from the bottom up, and the table's last element fills up the last node of each.
    """

    def __init__(self, table: View, counts: Counts) -> None:
        self.table, self.counts = table, counts
        self.length = length = lift(table.shape[0])
        most_levels = 64 // _NODE_BITS
        self.levels = memory.empty([quotient(length, _NODE - 1) + most_levels * _NODE], table.dtype)

        def add_level(below: Any, start: Any) -> list[Any]:
            def copy(k: Any) -> None:
                place = ((k + 1) << (below + 1) * _NODE_BITS) - 1
                self.levels[start + k] = table[lesser(place, length - 1)]

            control.loop(self._size(below + 1), copy, work=1)
            return [start + self._size(below + 1)]

        def is_split(level: Any, _: Any) -> Any:
            return self._size(level) > _NODE

        self.height, (self.end,) = control.repeat(is_split, add_level, [0])

    def _size(self, level: Any) -> Any:
        return (((self.length - 1) >> level * _NODE_BITS) + _NODE) & -_NODE

    def _descend(self, level: View, queries: View, found: View) -> None:
        """From how many of the level above come before each query, to how many of this one do."""

        def node(k: Any) -> Any:
            return lesser(found[k] * _NODE, level.shape[0] - _NODE)

        def fetch(k: Any) -> None:
            for place in (0, _NODE - 1):
                prefetch(level.at(node(k) + place).pointer)

        def step(k: Any) -> None:
            start = node(k)
            before = self.counts(level[start + lane_numbers(_NODE)], queries[k])
            found[k] = start + builtin("ctpop", lane_bits(before))

        is_distant = level.shape[0] > tuning.LONGEST_CACHED_LEVEL
        control.branch(is_distant, lambda: control.loop(queries.shape[0], fetch))
        control.loop(queries.shape[0], step)

    def search(self, queries: View, found: View) -> None:
        """All queries go down a level before any takes the next, so that their loads overlap."""

        def step(k: Any, end: Any) -> list[Any]:
            size = self._size(self.height - k)
            self._descend(self.levels.along(0, end - size, size), queries, found)
            return [end - size]

        control.loop(queries.shape[0], lambda k: found.__setitem__(k, 0))
        control.loop(self.height, step, [self.end])
        self._descend(self.table, queries, found)


def search_all(table: View, queries: View, results: View, counts: Counts) -> None:
    """For vectors without gaps."""
    count, size = queries.shape[0], tuning.SEARCHES_IN_FLIGHT

    def by_tree() -> None:
        tree = _Tree(table, counts)

        def run(start: Any, number: Any) -> None:
            def batch(k: Any) -> None:
                span = start + k * size, lesser(size, number - k * size)
                tree.search(queries.along(0, *span), results.along(0, *span))

            control.repeat(lambda k: k * size < number, batch, work=size * _WORK_PER_QUERY)

        in_chunks(count, tuning.WORK_PER_CHUNK // _WORK_PER_QUERY, run)

    def one_by_one(k: Any) -> None:
        results[k] = bisect(table, queries[k], counts)

    control.branch(
        repays_a_tree(table.shape[0], count),
        by_tree,
        lambda: control.loop(count, one_by_one, work=_WORK_PER_QUERY),
    )
