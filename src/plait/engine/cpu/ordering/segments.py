"""Scattering by sorted indices, as one update for each run of equal ones.

An update of the element that the one before has stored waits for that store, and a loop to the end
of each run mispredicts its last branch. So the ends of the runs are found first, and a run is then
combined in masked vectors. Indices that are not sorted only make the runs short.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.cpu.ordering.selection import FILTERED_AT_ONCE, append_positions
from plait.engine.ir import INDEX
from plait.engine.kernel import control, memory
from plait.engine.kernel.scalars import (
    Scalar,
    convert,
    greater,
    lane_numbers,
    quotient,
    select,
    shuffle,
)
from plait.engine.kernel.views import View

_WIDTH, _BLOCK = tuning.RUN_COMBINED_AT_ONCE, tuning.RUNS_BLOCK
_STEP_WORK = 4

Combine = Callable[[Scalar, Scalar], Scalar]


def _total(values: View, length: Scalar, combine: Combine, neutral: Scalar) -> Scalar:
    """Of the first `length` values. It reads up to `_WIDTH` more."""

    def vector(k: Any) -> Scalar:
        is_inside = lane_numbers(_WIDTH) < length - k * _WIDTH
        return select(is_inside, values[k * _WIDTH + lane_numbers(_WIDTH)], neutral)

    _, (total,) = control.repeat(
        lambda k, _: (k + 1) * _WIDTH < length,
        lambda k, total: [combine(total, vector(k + 1))],
        [vector(0)],
    )
    while (half := total.lanes // 2) > 0:
        total = combine(shuffle(total, range(half)), shuffle(total, range(half, 2 * half)))
    return total


def each_run(
    indices: View,
    values: View,
    combine: Combine,
    neutral: Scalar,
    update: Callable[[Scalar, Scalar], None],
) -> None:
    """Call `update(index, total)` so that each value is in one total. The vectors have no gaps."""
    (count,), lanes = indices.shape, FILTERED_AT_ONCE
    lasts = memory.empty([_BLOCK + lanes], np.uint32)

    def one_by_one(start: Any, number: Any) -> None:
        control.loop(number, lambda k: update(indices[start + k], values[start + k]))

    def block(number: Any) -> None:
        first = number * _BLOCK

        def find_lasts(k: Any, found: Any) -> list[Any]:
            i = first + k * lanes + lane_numbers(lanes)
            return [append_positions(lasts, found, k * lanes, ~indices[i].equals(indices[i + 1]))]

        def run(k: Any, start: Any) -> list[Any]:
            last = first + convert(lasts[k], INDEX)
            length = last + 1 - start
            update(indices[last], _total(values.along(0, start, length), length, combine, neutral))
            return [last + 1]

        def by_runs() -> None:
            lasts[found] = _BLOCK - 1  # What is left, which may be nothing.
            control.loop(found + 1, run, [first])

        (found,) = control.loop(_BLOCK // lanes, find_lasts, [0])
        are_long = found * tuning.SHORTEST_COMBINED_RUN <= _BLOCK
        control.branch(are_long, by_runs, lambda: one_by_one(first, _BLOCK))

    blocks = quotient(greater(count - _WIDTH, 0), _BLOCK)
    control.loop(blocks, block, work=_BLOCK * _STEP_WORK)
    one_by_one(blocks * _BLOCK, count - blocks * _BLOCK)
