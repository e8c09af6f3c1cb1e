"""Making equations that are computed twice give the same bits both times.

Reverse mode recomputes what it does not save. The compiler fuses each copy with other code, and
may add up a long sum in another order there. A comparison of that sum could then send the backward
pass down another branch than the forward pass took.
"""

from __future__ import annotations

from typing import Any

from plait.engine.ir import Equation, Program


def _repeatable_in(parameter: Any) -> Any:
    if type(parameter) is tuple:
        return tuple(map(_repeatable_in, parameter))
    if not isinstance(parameter, Program):
        return parameter
    if repeatable not in parameter.derived:
        equations = tuple(map(repeatable, parameter.equations))
        changed = Program(parameter.inputs, equations, parameter.outputs)
        parameter.derived[repeatable] = None if equations == parameter.equations else changed
    return parameter.derived[repeatable] or parameter


def repeatable(equation: Equation) -> Equation:
    """`equation`, with results that do not depend on the code around it."""
    operation = equation.operation
    if operation.subprograms:
        operation = type(operation)(*_repeatable_in(operation.parameters))
    if operation.has_free_order(*(x.type for x in equation.operands)):
        operation = operation.as_repeatable()
    if operation == equation.operation:
        return equation
    return Equation(operation, equation.operands, equation.results, equation.source)
