"""Loops in checkpointed blocks, so that reverse mode keeps O(sqrt(steps)) carries.

The outer loop saves one carry a block, and each block is run again to get its own.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from plait.engine.base.dtypes import FLOAT
from plait.engine.base.lists import cut
from plait.engine.control.cond import Branches
from plait.engine.control.loops.staging import Outcome, StagedLoop, loop
from plait.engine.core.array import Array, as_array, scalar
from plait.engine.core.interpreter import run
from plait.engine.core.sizes import conform, size_array
from plait.engine.core.traces import dim_of, mark_nonnegative
from plait.engine.ir import INDEX
from plait.engine.primitives.arithmetic import minimum
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.elementary import sqrt
from plait.engine.primitives.slices import reversed_along, slice_axis


def _recomputed(block: Callable[[], Sequence[Array]]) -> list[Array]:
    return Branches([block], is_checkpoint=True).select(scalar(0, INDEX))


def blocked_scan(staged: StagedLoop, carries: Sequence[Array], rows: Sequence[Array]) -> Outcome:
    original = staged.primitive
    steps = size_array(original.length)
    if isinstance(original.length, int):
        width = size_array(math.isqrt(original.length) + 1)
    else:
        width = converted(sqrt(converted(steps, FLOAT)), INDEX) + 1

    def in_order(x: Array) -> Array:
        return reversed_along(x, 0) if original.reverse else x

    ordered = list(map(in_order, rows))

    def outer(block: Array, current: list[Array], _: Any) -> Any:
        start = block * width
        count = mark_nonnegative(minimum(width, steps - start))

        def inner(i: Array, values: list[Array], row: list[Array]) -> Any:
            index = steps - 1 - (start + i) if original.reverse else start + i
            return original.output_parts(
                run(original.body, [*staged.captured, index, *values, *row])
            )

        def whole_block() -> list[Array]:
            done = loop(
                inner, count, current, [slice_axis(x, 0, dim_of(start), count) for x in ordered]
            )
            return done.carries + done.stacked + done.joined

        following, pieces = cut(_recomputed(whole_block), len(current))
        return following, (), pieces

    blocks = (steps + width - 1) // width
    outcome = loop(outer, int(blocks) if blocks.is_known() else mark_nonnegative(blocks), carries)
    columns, joined = cut(outcome.joined, len(outcome.joined) - original.joined)
    stacked = [in_order(conform(x, (original.length, *x.type.shape[1:]))) for x in columns]
    return staged.restored(Outcome(original.length, outcome.carries, stacked, joined))


def blocked_while(staged: StagedLoop, carries: Sequence[Array]) -> Outcome:
    """Block k takes up to k + 1 steps, so the total need not be known."""

    def outer(block: Array, current: list[Array], _: Any) -> Any:
        def inner(i: Array, values: list[Array], _: Any) -> Any:
            following = run(staged.primitive.body, [*staged.captured, i, *values[1:]])
            return [following[0] & (i < block), *following], (), ()

        return (
            _recomputed(lambda: loop(inner, None, [as_array(True), *current]).carries[1:]),
            (),
            (),
        )

    return loop(outer, None, carries)
