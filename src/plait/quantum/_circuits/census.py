"""The mid-circuit measurements of a program: how many there are, and which nothing reads."""

from __future__ import annotations

import math

from plait.engine.control.call import Call
from plait.engine.control.cond import Cond
from plait.engine.control.loops.loop import Loop
from plait.engine.ir import Equation, Program
from plait.quantum._operators.recording import Apply, outline_of


def _most(equation: Equation, postselected: bool) -> float:
    operation = equation.operation
    if isinstance(operation, Apply):
        if not operation.has_outcome:
            return 0
        return int(postselected == (outline_of(equation).postselect is not None))
    count = max((most_measurements(p, postselected) for p in operation.subprograms), default=0)
    if count and isinstance(operation, Loop):
        return count * max(operation.length, 1) if isinstance(operation.length, int) else math.inf
    return count


def most_measurements(program: Program, postselected: bool = False) -> float:
    """A bound on how many measurements one run makes: with two outcomes, or else `postselected`."""
    return sum(_most(equation, postselected) for equation in program.equations)


def branches_on_outcomes(equation: Equation) -> bool:
    """Whether it is, or holds, a measurement whose outcome is not postselected."""
    return _most(equation, postselected=False) > 0


def postselects(equation: Equation) -> bool:
    return _most(equation, postselected=True) > 0


def without_unread_outcomes(program: Program) -> Program:
    """`program`, in which only the measurements that something reads still have an outcome.

    On a density matrix the others are channels.
    """
    read = {*program.outputs, *(var for equation in program.equations for var in equation.uses)}

    def rewritten(equation: Equation) -> Equation:
        operation, results = equation.operation, equation.results
        if not branches_on_outcomes(equation):
            return equation
        if isinstance(operation, Loop):
            operation = operation.replace(body=without_unread_outcomes(operation.body))
        elif isinstance(operation, Call | Cond):
            programs = list(map(without_unread_outcomes, operation.subprograms))
            operation = operation.with_programs(programs, operation.sized)
        elif isinstance(operation, Apply) and results[0] not in read:
            operation, results = Apply(operation.operator), ()
        return Equation(operation, equation.operands, results, equation.source)

    return Program(program.inputs, map(rewritten, program.equations), program.outputs)
