"""Mid-circuit measurements whose outcomes nothing reads. On a density matrix they are channels."""

from __future__ import annotations

from plait.ir import Equation, Program
from plait.quantum._recording import Apply
from plait.quantum._walk import branches_on_outcomes
from plait.transforms.call import Call
from plait.transforms.cond import Cond
from plait.transforms.loop import Loop


def without_unread_outcomes(program: Program) -> Program:
    """`program`, in which only the measurements that something reads still have an outcome."""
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
