"""Making equations that are computed twice give the same bits both times.

Reverse mode recomputes what it does not save. The compiler fuses each copy with other code, and
may add up a long sum in another order there. A comparison of that sum could then send the backward
pass down another branch than the forward pass took.
"""

from __future__ import annotations

from plait.engine.ir import Equation, Program


def _repeatable_program(program: Program) -> Program:
    if repeatable not in program.derived:
        equations = tuple(map(repeatable, program.equations))
        changed = Program(program.inputs, equations, program.outputs)
        program.derived[repeatable] = None if equations == program.equations else changed
    return program.derived[repeatable] or program


def repeatable(equation: Equation) -> Equation:
    """`equation`, with results that do not depend on the code around it."""
    operation = equation.operation
    if operation.subprograms:
        operation = operation.map_programs(_repeatable_program)
    if operation.has_free_order(*(x.type for x in equation.operands)):
        operation = operation.as_repeatable()
    return equation if operation == equation.operation else equation.with_operation(operation)
