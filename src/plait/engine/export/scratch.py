"""Laying out the scratch memory that the caller of an exported function provides.

It starts with the state of the call. No function is recursive and there is one thread, so each
function has a frame at a fixed place, after those of all its callers. A frame holds the function's
own scratch memory, and a block for each heap slot whose largest size is known. Such a slot never
allocates, since its block is large enough from the start.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from plait.engine import tuning
from plait.engine.export.bounds import Bounds
from plait.engine.ir import INDEX
from plait.engine.kernel.builder import Function, Module
from plait.engine.kernel.control import CALL
from plait.engine.kernel.instructions import NO_VALUE, POINTER, Instruction
from plait.engine.kernel.memory import LARGEST_ALLOCATION
from plait.engine.kernel.views import Slot

ALIGNMENT = 64


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _sharing_blocks(slots: list[Slot]) -> Iterator[list[Slot]]:
    """Groups within which any block can come to any slot."""
    seen: set[Slot] = set()
    for first in slots:
        if first not in seen:
            seen.add(first)
            group = [first]
            for slot in group:
                group += (found := [x for x in dict.fromkeys(slot.partners) if x not in seen])
                seen.update(found)
            yield group


def _most_bytes(factors: Any, bounds: Bounds) -> float:
    """Infinity, if the request is better left to the heap."""
    ranges = list(map(bounds.of, factors))
    if any(factor.greatest <= 0 for factor in ranges):
        return 0
    most = math.prod(factor.greatest for factor in ranges)
    varies = any(factor.least < factor.greatest for factor in ranges)
    limit = tuning.MOST_SCRATCH_FOR_THE_WORST_CASE if varies else LARGEST_ALLOCATION
    return most if most < limit else math.inf


def block_sizes(module: Module) -> dict[Slot, int | None]:
    """For each slot, the capacity that serves all its uses; `None` if it needs the heap."""
    bounds = Bounds(module)
    sizes: dict[Slot, int | None] = {}
    for function in module.functions:
        for group in _sharing_blocks(function.heap_slots):
            most = max((_most_bytes(r, bounds) for x in group for r in x.requests), default=0)
            needs_heap = most == math.inf or any(slot.is_handed_over for slot in group)
            # `reserve` wants a byte to spare.
            sizes |= dict.fromkeys(group, None if needs_heap else _aligned(int(most) + 1))
    return sizes


def _number(value: int) -> Instruction:
    return Instruction("constant", INDEX, detail=value)


def _place_frame(function: Function, start: int, sizes: dict[Slot, int | None]) -> int:
    """Make `function` use the memory from `start` on, and give the end of what it uses."""
    setup: list[Instruction] = []
    if function.scratch_bytes > tuning.LARGEST_EXPORTED_FRAME:
        own = function.scratch
        own.op, own.operands, own.detail = "call", [CALL, _number(start)], "plait_frame"
        setup.append(own)
        start += _aligned(function.scratch_bytes)
        function.scratch, function.scratch_bytes = None, 0
    for slot in function.heap_slots:
        if (size := sizes[slot]) is not None:
            block = Instruction("call", POINTER, 1, [CALL, _number(start)], "plait_frame")
            arguments = [function.slots, _number(slot.number), block, _number(size)]
            setup += [block, Instruction("call", NO_VALUE, 1, arguments, "plait_lend")]
            start += size
    function.body.instructions[:0] = setup
    return start


def _callees(function: Function) -> Iterator[Function]:
    """Those that it calls, and the tasks that it runs."""
    for x in function.body.walk():
        yield from (y.detail for y in (x, *x.operands) if isinstance(y.detail, Function))


def place_frames(module: Module, sizes: dict[Slot, int | None]) -> int:
    """Give each function its frame. The result is the bytes that they take in all."""
    starts: dict[Function, int] = {}
    total = 0
    for function in reversed(module.functions):  # Callers come first.
        end = _place_frame(function, starts.get(function, 0), sizes)
        for callee in _callees(function):
            starts[callee] = max(starts.get(callee, 0), end)
        total = max(total, end)
    return total
