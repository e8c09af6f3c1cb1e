"""A loop whose rows are columns in memory goes through them in blocks, which it transposes.

A single column has each element in a cache line of its own, and fills no SIMD vector.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from plait.engine import tuning
from plait.engine.compiler.lowering.frames import temporaries
from plait.engine.ir.types import is_small
from plait.engine.kernel import control, memory
from plait.engine.kernel.builder import CACHE_LINE
from plait.engine.kernel.scalars import lesser, quotient
from plait.engine.kernel.views import View, dense_strides, same


def has_columns(view: Any, work: int) -> bool:
    """Whether its rows are worth transposing, for steps that each take so much `work`."""
    if not isinstance(view, View) or not all(isinstance(n, int) for n in view.shape[1:]):
        return False
    length, *row = view.shape
    if not same(view.strides[0], 1) or is_small(row) or math.prod(row) > work:
        return False
    length = length if isinstance(length, int) else tuning.ASSUMED_EXTENT
    is_large = length * math.prod(row) >= tuning.SMALLEST_WORTH_REARRANGING
    is_spread = row[-1] >= tuning.TRANSPOSED_TILE and not same(view.strides[-1], 0)
    is_spread = is_spread and not same(view.strides[-1], 1)
    return is_large and is_spread and length >= tuning.TRANSPOSED_TILE


def _buffer_for(view: View, width: int) -> View:
    """Rows are padded by a cache line: at a stride of a power of two they evict each other."""
    row = view.shape[1:]
    stride = math.prod(row) + CACHE_LINE // view.dtype.itemsize
    buffer = memory.empty((width, stride), view.dtype)
    return buffer.restride((width, *row), (stride, *dense_strides(row)))


def in_blocks(
    start: Any,
    count: Any,
    reverse: bool,
    read: Sequence[View],
    written: Sequence[View],
    run: Callable[[Any, Any, dict[View, View], list[Any]], list[Any]],
    state: list[Any],
) -> list[Any]:
    """Call `run(first, count, stand_ins, state)` on each block of `count` rows from `start`.

    For each view that is `read` or `written`, a stand-in has just the rows of that block.
    """
    is_short = isinstance(count, int) and 0 < count < 2 * tuning.COLUMNS_AT_ONCE
    width = count if is_short else tuning.COLUMNS_AT_ONCE
    blocks = quotient(count + (width - 1), width)
    is_even = isinstance(count, int) and count % width == 0

    def block(number: Any, *state: Any) -> list[Any]:
        done = (blocks - 1 - number if reverse else number) * width
        first, size = start + done, width if is_even else lesser(width, count - done)

        def move(views: Sequence[View], copy: Callable[[View, View], None]) -> None:
            def rows(n: Any) -> None:
                for view in views:
                    copy(buffers[view].along(0, 0, n), view.along(0, first, n))

            if views:
                control.branch(size >= width, lambda: rows(width), lambda: rows(size))

        move(read, memory.copy)
        stand_ins = {
            view: x.restride(view.shape, x.strides, -first * x.strides[0])
            for view, x in buffers.items()
        }
        following = run(first, size, stand_ins, list(state))
        move(written, lambda buffer, view: memory.copy(view, buffer))
        return following

    with temporaries():
        buffers = {view: _buffer_for(view, width) for view in (*read, *written)}
        return control.loop(blocks, block, state)
