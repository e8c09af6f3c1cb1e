"""Finding out which of a graph's unknown sizes must be equal.

PyTensor's types say only that a size is unknown, so each starts as a variable of its own, and
operations check that they agree. Loops do not fuse across such a check.
"""

from __future__ import annotations

from plait.engine.base.state import using
from plait.engine.core.interpreter import run
from plait.engine.core.sizes import Cast, size_array
from plait.engine.core.traces import EAGER, Recording
from plait.engine.ir import Dim, Program, Size, Var, substitute


def implied_sizes(program: Program) -> dict[Var, Dim]:
    """The sizes of inputs that every call checks against another, or a number: with that one."""
    free: dict[Dim, Var] = {Size.of(var): var for x in program.inputs for var in x.type.variables}
    equal: dict[Dim, Dim] = {}

    def root(dim: Dim) -> Dim:
        while dim in equal:
            dim = equal[dim]
        return dim

    for equation in program.equations:
        if isinstance(equation.operation, Cast):
            for pair in zip(equation.operands[0].type.shape, equation.operation.shape, strict=True):
                kept, merged = sorted(map(root, pair), key=free.__contains__)
                if kept != merged and merged in free and (kept in free or type(kept) is int):
                    equal[merged] = kept
    return {free[dim]: root(dim) for dim in equal}


def assuming(program: Program, implied: dict[Var, Dim]) -> Program:
    """`program`, for calls in which the `implied` sizes are right. It takes them, unread."""
    if not implied:
        return program
    with using(Recording(EAGER, embed=True)) as recording:
        sizes: dict[Var, Dim] = {}
        count = sum(len(x.type.variables) for x in program.inputs)
        recording.new_inputs_like(program.inputs[:count], sizes)
        sizes |= {var: substitute(dim, sizes.__getitem__) for var, dim in implied.items()}
        leading = [size_array(sizes[var]).with_weak_type(False) for var in program.inputs[:count]]
        arrays = recording.new_inputs_like(program.inputs[count:], sizes)
        return recording.finish(run(program, [*leading, *arrays]))[0]
