"""The derivative of a program with effects, for work that is differentiated by a second call."""

from __future__ import annotations

from itertools import compress
from typing import Any

from plait.engine.base.lists import expand
from plait.engine.base.state import using
from plait.engine.control.callbacks import PythonCall
from plait.engine.core.traces import EAGER, Recording
from plait.engine.ir import Equation, Program
from plait.engine.ir.prune import prune
from plait.engine.transforms.forward import jvp_program, written_out
from plait.engine.transforms.halves import Unzipped, save_nothing
from plait.interop._derivable import Flags


def _without_unused_effects(program: Program, effects: list[Any]) -> Program:
    """`program`, with its callbacks marked as pure and added to `effects`, and then pruned."""

    def marked(parameter: Any) -> Any:
        if isinstance(parameter, Program):
            return _without_unused_effects(parameter, effects)
        return tuple(map(marked, parameter)) if type(parameter) is tuple else parameter

    def operation_of(equation: Equation) -> Any:
        operation = equation.operation
        if isinstance(operation, PythonCall) and operation.is_effect:
            effects.append(operation.replace(is_effect=False))
            return effects[-1]
        if operation.subprograms and operation.has_effects:
            return type(operation)(*map(marked, operation.parameters))
        return operation

    equations = [
        Equation(operation_of(e), e.operands, e.results, e.source) for e in program.equations
    ]
    return prune(Program(program.inputs, equations, program.outputs))[0]


def split_at_effects(program: Program, active: Flags) -> tuple[Program, Program]:
    """Two programs, of which only the first has the effects of `program`.

    The first gives the outputs, and then values to save: none, unless the derivative depends on
    the result of an effect. The second takes the inputs, those values and the tangents of the
    `active` inputs, and gives the tangents of the inexact outputs.
    """
    wanted = [output.type.is_inexact for output in program.outputs]
    with using(Recording(EAGER, embed=True)) as recording:
        inputs = recording.new_inputs_like(program.inputs, {})
        tangents = [recording.new_input(x.type) for x in compress(inputs, active)]
        results, slopes = jvp_program(program, inputs, expand(active, tangents))
        joint = recording.finish([*results, *written_out(wanted, slopes, results)])[0]
    is_slope = [False] * len(results) + [True] * sum(wanted)
    effects: list[Any] = []
    silent = prune(_without_unused_effects(joint, effects), is_slope)[0]
    if not (silent.has_effects or any(e.operation in effects for e in silent.walk())):
        return program, silent
    is_tangent = [False] * len(inputs) + [True] * len(tangents)
    halves = Unzipped(joint, is_tangent).divide(is_slope, save_nothing)
    return halves.known, halves.linear
