"""Code for the equations of a fused program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.compiler.cuts import is_all_small
from plait.compiler.frames import Context, Frame, temporaries
from plait.compiler.host import lower_on_host
from plait.compiler.nests import Nest
from plait.core.state import blaming
from plait.ir import Program, Var
from plait.kernel import memory
from plait.kernel.code import current
from plait.kernel.scalars import lift
from plait.transforms.cond import Cond

# Up to this size an operation that has no `lower` rule is unrolled instead of called back.
_LARGEST_UNROLLED = 256


def _unrolled(context: Context) -> Any:
    operation = context.equation.operation
    return operation.unroll(*map(context.registers, range(len(context.operand_types))))


def _in_memory(context: Context) -> Any:
    operation, count = context.equation.operation, len(context.operand_types)
    views = range(count)[: operation.memory_operands]
    registers = map(context.registers, range(len(views), count))
    return operation.lower(context, *map(context.operand, views), *registers)


def _results(context: Context) -> Sequence[Any]:
    from plait.compiler.lower_branches import lower_cond
    from plait.compiler.lower_loops import lower_nest

    operation = context.equation.operation
    if isinstance(operation, Nest):
        return lower_nest(context)
    if isinstance(operation, Cond):
        return lower_cond(context)
    rules = [_in_memory]
    if is_all_small(context.equation):
        rules.insert(0, _unrolled)
    elif all(
        not type.variables and type.estimated_size <= _LARGEST_UNROLLED
        for type in (*context.operand_types, *context.result_types)
    ):
        rules.append(_unrolled)
    for rule in rules:
        if (results := rule(context)) is not NotImplemented:
            return results if operation.multiple_results else [results]
    return lower_on_host(context)


def _as_value(result: Any, var: Var) -> Any:
    """A rule may give a bare scalar for an array without axes."""
    if isinstance(result, memory.View | np.ndarray):
        return result
    return memory.tabulate((), lambda _: lift(result, var.type.dtype))


def lower_program(program: Program, inputs: Sequence[Any], destinations: Sequence[Any]) -> Frame:
    """Generate `program`'s code. The caller takes the frame's outputs, and then closes it."""
    frame, module = Frame(program, destinations), current.module
    outer = module.source
    for var, value in zip(program.inputs, inputs, strict=True):
        frame.bind(var, value)
    for equation, dying in zip(program.equations, program.dying, strict=True):
        module.source = equation.source
        with temporaries(), blaming(equation.source), module.watch(equation):
            results = _results(Context(frame, equation, dying))
            for var, result in zip(equation.results, results, strict=True):
                frame.bind(var, _as_value(result, var))
                if var in frame.placed:
                    frame.placed.pop(var).buffer.release()
            for var in dying:
                frame.drop(var)
    module.source = outer
    return frame
