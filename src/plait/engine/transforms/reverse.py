"""Transposition of linear programs, which is the backward half of reverse mode."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

from plait.engine.base.state import blaming
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment
from plait.engine.core.primitive import Linear, not_linear
from plait.engine.core.sizes import conform
from plait.engine.ir import Program, Var
from plait.engine.primitives.arithmetic import add_cotangents
from plait.engine.transforms.forward import LinearMap


def accumulate(operand: Any, cotangent: Array | None) -> None:
    if isinstance(operand, Linear) and cotangent is not None:
        operand.total = add_cotangents(operand.total, conform(cotangent, operand.type.shape))


def transpose_program(program: Program, operands: Sequence[Any], cotangents: Sequence[Any]) -> None:
    """Add the cotangent of each `Linear` operand to its `total`.

    Equations that no `Linear` reaches run forwards first: this is where a step is recomputed.
    """
    known = Environment()
    linear: dict[Any, Linear] = {}
    for var, operand in zip(program.inputs, operands, strict=True):
        if isinstance(operand, Linear):
            linear[var] = operand
        else:
            known.bind([var], [operand])

    def read(atom: Any) -> Any:
        return linear[atom] if isinstance(atom, Var) and atom in linear else known.read(atom)

    pending = []
    for equation in program.equations:
        if not any(var in linear for var in equation.uses):
            known.run([equation])
            continue
        pending.append(equation)
        for var in equation.results:
            if any(size in linear for size in var.type.variables):
                raise not_linear(equation.operation)
            linear[var] = Linear(known.type(var.type))

    for atom, cotangent in zip(program.outputs, cotangents, strict=True):
        accumulate(read(atom), cotangent)
    for equation in reversed(pending):
        incoming = [linear.pop(var).total for var in equation.results]
        if all(cotangent is None for cotangent in incoming):
            continue
        with blaming(equation.source):
            primitive = known.primitive(equation)
            arguments = list(map(read, equation.operands))
            outgoing = primitive.transpose(
                incoming if primitive.multiple_results else incoming[0], *arguments
            )
            for argument, cotangent in zip(arguments, outgoing, strict=True):
                accumulate(argument, cotangent)


def pull_back(linear: LinearMap, cotangents: Sequence[Any]) -> list[Array | None]:
    """The transpose of a linear map, applied to a cotangent for each of its outputs."""
    count = len(linear.residuals)
    sizes = Environment(linear.program.inputs[:count], linear.residuals)
    inputs = [Linear(sizes.type(var.type)) for var in linear.program.inputs[count:]]
    wanted = list(compress(cotangents, linear.nonzero))
    transpose_program(linear.program, [*linear.residuals, *inputs], wanted)
    return [x.total for x in inputs]


def fresh_linear(operands: Sequence[Any], totals: Sequence[Any]) -> list[Any]:
    """`operands`, with each `Linear` replaced by a new one that starts from the next total."""
    rest = iter(totals)
    return [Linear(x.type, next(rest)) if isinstance(x, Linear) else x for x in operands]


def is_linear(operands: Sequence[Any]) -> list[bool]:
    return [isinstance(operand, Linear) for operand in operands]
