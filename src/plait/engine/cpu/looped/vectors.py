"""The inner loops of factorizations, and matrix products for SIMD lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from plait.engine import tuning
from plait.engine.kernel import control, memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.scalars import constant, lane_of, lesser, multiply_add, quotient, select
from plait.engine.kernel.views import View


def tail(x: View, *starts: Any) -> View:
    """`x[i:, j:]`, for starts that are given for its first axes."""
    for axis, start in enumerate(starts):
        x = x.along(axis, start, x.shape[axis] - start)
    return x


def in_strips(count: Any, visit: Callable[[list[Any]], object]) -> None:
    """Call `visit` with a few of the numbers below `count` at a time.

    The last strip may repeat its last number, so `visit` must load all before it stores.
    """
    height = tuning.SUMS_SIDE_BY_SIDE
    if isinstance(count, int) and count:
        height = -(-count // -(-count // height))
    is_even = isinstance(count, int) and count % height == 0

    def strip(number: Any) -> None:
        numbers = [number * height + r for r in range(height)]
        visit(numbers if is_even else [lesser(i, count - 1) for i in numbers])

    control.loop(quotient(count + (height - 1), height), strip)


def add_products(
    totals: Sequence[Any], rows: Sequence[View], vector: View, negated: bool = False
) -> list[Any]:
    """Each total plus or minus its row times `vector`. The terms go in from first to last."""

    def step(k: Any, *sums: Any) -> list[Any]:
        weight = -vector[k] if negated else vector[k]
        return [multiply_add(weight, row[k], x) for row, x in zip(rows, sums, strict=True)]

    return control.loop(vector.shape[0], step, totals)


def multiply(x: View, y: View, result: View, kept: Sequence[View] = ()) -> None:
    """`result = x @ y`. With two masks, a term counts only if both of its factors are `kept`."""

    def tile(rows: list[Any], columns: list[Any]) -> None:
        pairs = [(i, j) for i in rows for j in columns]

        def step(k: Any, *totals: Any) -> list[Any]:
            left, right = {i: x[i, k] for i in rows}, {j: y[k, j] for j in columns}
            sums = []
            for (i, j), total in zip(pairs, totals, strict=True):
                added = multiply_add(left[i], right[j], total)
                sums.append(select(kept[0][i, k] & kept[1][k, j], added, total) if kept else added)
            return sums

        zeros = [constant(0, x.dtype)] * len(pairs)
        for place, total in zip(pairs, control.loop(x.shape[1], step, zeros), strict=True):
            result[place] = total

    def strip(columns: list[Any]) -> None:
        if kept:  # Masks take many instructions, so the tile is one row.
            control.loop(x.shape[0], lambda i: tile([i], columns))
        else:
            in_strips(x.shape[0], lambda rows: tile(rows, columns))

    in_strips(y.shape[1], strip)


def update(target: View, function: Callable[..., Any], *sources: View) -> None:
    """Replace each element by `function` of it, and of the same element of each source."""

    def visit(element: View, *others: View) -> None:
        element[()] = function(element[()], *(x[()] for x in others))

    memory.for_each([target, *sources], visit, work=0)


def exchange_rows(arrays: Sequence[View], first: Any, second: Any) -> None:
    """Swap two rows of each array. Their numbers may differ between lanes, which take turns."""

    def swap(x: View, y: View) -> None:
        x[()], y[()] = y[()], x[()]

    def in_lane(lane: Any) -> None:
        i, j = lane_of(first, lane), lane_of(second, lane)

        def swap_all() -> None:
            for x in arrays:
                own = x.in_lane(lane)
                memory.for_each([own.at(i), own.at(j)], swap)

        control.branch(~i.equals(j), swap_all)

    control.loop(current.module.function.lanes, in_lane)
