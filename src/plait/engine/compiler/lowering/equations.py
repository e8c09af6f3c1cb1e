"""Code for the equations of a fused program."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.base.state import blaming
from plait.engine.compiler.analysis.cuts import is_all_small
from plait.engine.compiler.analysis.nests import Nest
from plait.engine.compiler.lowering.branches import lower_cond
from plait.engine.compiler.lowering.frames import Context, Frame, temporaries
from plait.engine.compiler.lowering.host import lower_on_host
from plait.engine.compiler.lowering.loops import lower_nest
from plait.engine.compiler.lowering.packing import emit_or_call, in_a_loop, packed
from plait.engine.compiler.lowering.segments import Segmented
from plait.engine.control.cond import Cond
from plait.engine.ir import Program, Var
from plait.engine.kernel import memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.scalars import lift
from plait.engine.kernel.views import View
from plait.engine.primitives.elementwise import Elementwise


def _unrolled(context: Context) -> Any:
    operation = context.equation.operation
    operands = list(map(context.registers, range(len(context.operand_types))))
    if isinstance(operation, Elementwise):
        return operation.each_element(partial(emit_or_call, operation), operands)
    return operation.unroll(*operands)


def _in_memory(context: Context) -> Any:
    operation, count = context.equation.operation, len(context.operand_types)
    views = range(count)[: operation.memory_operands]
    registers = map(context.registers, range(len(views), count))
    return operation.lower(context, *map(context.operand, views), *registers)


def _results(context: Context) -> Sequence[Any]:
    operation = context.equation.operation
    if isinstance(operation, Nest):
        return lower_nest(context, lower_program)
    if isinstance(operation, Cond):
        return lower_cond(context, lower_program)
    rules = [_in_memory]
    if is_all_small(context.equation):
        rules[:0] = packed, in_a_loop, _unrolled
    elif all(
        not type.variables and type.estimated_size <= tuning.LARGEST_UNROLLED
        for type in (*context.operand_types, *context.result_types)
    ):
        rules.append(_unrolled)
    for rule in rules:
        if (results := rule(context)) is not NotImplemented:
            return results if operation.multiple_results else [results]
    return lower_on_host(context)


def _as_value(result: Any, var: Var) -> Any:
    """A rule may give a bare scalar for an array without axes."""
    if isinstance(result, View | np.ndarray):
        return result
    return memory.tabulate((), lambda _: lift(result, var.type.dtype))


def _lower_equation(context: Context) -> None:
    frame, equation, module = context.frame, context.equation, current.module
    module.source = equation.source
    with blaming(equation.source), module.watch(equation):
        if not isinstance(equation.operation, Elementwise):
            for var in equation.uses:  # Loaded here, a value is at hand in any branch of the rule.
                frame.read(var)
        for var, result in zip(equation.results, _results(context), strict=True):
            frame.bind(var, _as_value(result, var))
            if var in frame.placed:
                frame.placed.pop(var).buffer.release()


def lower_program(program: Program, inputs: Sequence[Any], destinations: Sequence[Any]) -> Frame:
    """Generate `program`'s code. The caller takes the frame's outputs, and then closes it."""
    frame, module = Frame(program, destinations), current.module
    outer = module.source
    for var, value in zip(program.inputs, inputs, strict=True):
        frame.bind(var, value)
    segments = Segmented(frame)
    position = 0
    while position < len(program.equations):
        with temporaries():
            if segment := segments.at.get(position):
                segments.lower(segment, lower_program)
                dying, position = segment.dying, position + segment.length
            else:
                dying = program.dying[position]
                _lower_equation(Context(frame, program.equations[position], dying))
                position += 1
            for var in dying:
                frame.drop(var)
    module.source = outer
    return frame
