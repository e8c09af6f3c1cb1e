"""Selection by rank in one row. NaN comes last, and of equals the earlier comes first."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from plait.engine.ir import INDEX
from plait.engine.ir.kinds import is_floating
from plait.engine.kernel import control, memory
from plait.engine.kernel.scalars import (
    Scalar,
    bitcast,
    builtin,
    constant,
    convert,
    greater,
    lane_bits,
    lane_numbers,
    lane_of,
    lesser,
    lift,
    select,
)
from plait.engine.kernel.views import View

FILTERED_AT_ONCE = 8
_STEP_WORK = 4
_SCRAMBLER = 6364136223846793005  # Knuth's multiplier for a congruential generator.


def precedes(a: Any, b: Any) -> Any:
    return ~(b <= a) & a.equals(a) if is_floating(a.dtype) else a < b


@cache
def _set_bits() -> np.ndarray:
    """For each byte, the numbers of the bits that are set, and then the others."""
    bits = np.arange(1 << FILTERED_AT_ONCE)[:, None] >> np.arange(FILTERED_AT_ONCE) & 1
    return np.argsort(-bits, stable=True).astype(np.uint8)


def append_positions(positions: View, count: Any, first: Any, chosen: Scalar) -> Scalar:
    """Put `first + lane` for the `chosen` lanes after `count` positions, and count them all.

    It writes a whole vector of `FILTERED_AT_ONCE` lanes, and takes no branch.
    """
    bits, lanes = lane_bits(chosen), lane_numbers(FILTERED_AT_ONCE)
    offsets = convert(memory.table(_set_bits())[bits, lanes], positions.dtype)
    positions[count + lanes] = offsets + convert(first, positions.dtype)
    return count + builtin("ctpop", bits)


def _pivot(values: View, length: Any, turn: Any) -> Any:
    """The median of three scattered elements, so that no usual pattern makes it bad each time."""
    state, samples = length + turn, []
    for _ in range(3):
        state = state * _SCRAMBLER + 1
        share = convert(bitcast(state, np.uint64) >> 32, np.float64) * 2.0**-32
        samples.append(values[convert(share * convert(length, np.float64), INDEX)])
    a, b, c = samples
    return greater(lesser(a, b), lesser(greater(a, b), c))


def _counts(values: View, length: Any, pivot: Any) -> list[Any]:
    """How many of the first `length` values are less than `pivot`, and how many are not more."""

    def step(i: Any, less: Any, not_more: Any) -> list[Any]:
        x = values[i]
        return [less + convert(x < pivot, INDEX), not_more + convert(x <= pivot, INDEX)]

    lanes = memory.lanes_for(INDEX)
    whole = length & -lanes
    vectors = control.vector_loop(
        0, whole, lanes, lambda i, _, *c: step(i, *c), [0, 0], whole_steps=True, work=_STEP_WORK
    )
    totals = [sum(lane_of(x, lane) for lane in range(lanes)) for x in vectors]
    return control.loop(length - whole, lambda i, *c: step(whole + i, *c), totals)


def _keep(values: View, length: Any, wanted: Any) -> Any:
    """Move the `wanted` values to the front, without a branch, and count them."""

    def step(i: Any, kept: Any) -> list[Any]:
        values[kept] = x = values[i]
        return [kept + convert(wanted(x), INDEX)]

    return control.loop(length, step, [0], work=_STEP_WORK)[0]


def neighbours(row: View, rank: Any) -> list[Any]:
    """The values of `rank` and the next, by Hoare's quickselect.

    NaN, and what lies beyond the end of the row, count as the largest value of the dtype.
    """
    is_float = is_floating(row.dtype)
    largest = constant(np.inf if is_float else np.iinfo(row.dtype).max, row.dtype)
    values = memory.empty(row.shape, row.dtype)

    def copy(to: View, element: View) -> None:
        to[()] = select(element[()] < largest, element[()], largest)

    def narrow(turn: Any, length: Any, rank: Any, low: Any, high: Any) -> list[Any]:
        """`high` is the least of the values that were dropped for being too large."""
        pivot = _pivot(values, length, turn)
        less, not_more = _counts(values, length, pivot)

        def below() -> list[Any]:
            return [_keep(values, length, lambda x: x < pivot), rank, low, pivot]

        def above() -> list[Any]:
            """If the pivot has the rank, only its successor is still sought, as rank -1."""
            found = select(rank.equals(not_more - 1), pivot, low)
            return [_keep(values, length, lambda x: x > pivot), rank - not_more, found, high]

        def among_equals() -> list[Any]:
            return [constant(0), rank, select(rank < 0, low, pivot), pivot]

        def not_below() -> list[Any]:
            return control.branch(rank + 1 < not_more, among_equals, above)

        return control.branch((rank < less) & (less > 0), below, not_below)

    memory.for_each([values, row], copy)
    start = [lift(row.shape[0]), rank, largest, largest]
    return control.repeat(lambda _, length, *rest: length > 0, narrow, start)[1][2:]


def partition(row: View, rank: Any, order: View) -> None:
    """Write the positions of what precedes the element of `rank`, of its equals, and the rest."""
    length = lift(row.shape[0])
    pivot = neighbours(row, rank)[0]
    less, not_more = _counts(row, length, pivot)
    # If the rank is that of a NaN, all numbers come before it.
    is_beyond = rank >= not_more

    def step(i: Any, first: Any, middle: Any, last: Any) -> list[Any]:
        is_within = row[i] <= pivot
        is_less = (row[i] < pivot) | (is_within & is_beyond)
        # Another thread may have changed the row since it was counted.
        order[lesser(select(is_less, first, select(is_within, middle, last)), length - 1)] = i
        moves = (is_less, is_within & ~is_less, ~is_within)
        return [k + convert(x, INDEX) for k, x in zip((first, middle, last), moves, strict=True)]

    control.loop(length, step, [0, less, not_more], work=_STEP_WORK)
