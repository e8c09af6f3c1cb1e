"""Long functions that mostly pass addresses from one call to the next.

LLVM's time for those goes into keeping hundreds of addresses in registers, which gains nothing.
"""

from __future__ import annotations

from plait.engine import tuning
from plait.engine.ir.kinds import is_floating
from plait.engine.kernel.builder import Function, Module
from plait.engine.kernel.instructions import (
    UNCHANGING,
    Compound,
    Instruction,
    Region,
    contents,
    length,
)


def _load_late(function: Function) -> None:
    """Move each fixed address, and each word that stays at one, down to its first use."""
    waiting: set[Instruction] = set()
    placed: list[Instruction] = []

    def place_operands(user: Instruction) -> None:
        for operand in user.operands:
            if operand in waiting:
                waiting.remove(operand)
                place_operands(operand)
                placed.append(operand)

    for x in function.body.instructions:
        if x.detail is UNCHANGING or (x.op == "offset" and x.operands[1].op == "constant"):
            waiting.add(x)
        else:
            for user in contents(x):
                place_operands(user)
            placed.append(x)
    function.body.instructions = placed


def _mostly_calls(region: Region) -> bool:
    """Whether it, and each loop in it, has few instructions for each call that it makes."""
    calls = 0
    for x in region.walk():
        calls += x.op == "call" and (x.dtype is None or not is_floating(x.dtype))
        is_busy_loop = (
            isinstance(x, Compound) and x.op == "loop" and not _mostly_calls(x.regions[0])
        )
        if is_busy_loop or x.lanes > 1:
            return False
    return length(region.instructions) <= calls * tuning.MOST_INSTRUCTIONS_PER_CALL


def mark_glue(module: Module) -> Module:
    for function in module.functions:
        if function.result is None and length(function.body.instructions) > tuning.SHORTEST_GLUE:
            _load_late(function)
            function.is_glue = _mostly_calls(function.body)
    return module
