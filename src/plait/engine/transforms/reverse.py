"""Transposition of linear programs, which is the backward half of reverse mode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Any

from plait.engine.base.state import blaming
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment
from plait.engine.core.primitive import Linear, not_linear
from plait.engine.core.sizes import conform
from plait.engine.ir import Atom, Equation, Program, Var
from plait.engine.primitives.arithmetic import add_cotangents
from plait.engine.primitives.shapes import Transpose
from plait.engine.transforms.forward import LinearMap
from plait.engine.transforms.halves import is_small_read


def accumulate(operand: Any, cotangent: Array | None) -> None:
    if isinstance(operand, Linear) and cotangent is not None:
        operand.total = add_cotangents(operand.total, conform(cotangent, operand.type.shape))


def _with_small_reads_first(equations: Sequence[Equation]) -> list[Equation]:
    """Linear equations, with each small read of a large array right after what makes that array.

    Its transpose then comes last, and adds in place to the cotangent that the array has by then.
    Otherwise it would fill an array with zeros, which takes another pass to add.
    """
    reads: dict[Atom, list[Equation]] = defaultdict(list)
    others: list[Equation] = []
    for equation in equations:
        (reads[equation.operands[0]] if is_small_read(equation) else others).append(equation)
    made = {var for equation in others for var in equation.results}
    ordered = [read for x, own in reads.items() if x not in made for read in own]
    for equation in others:
        ordered += [equation, *(read for var in equation.results for read in reads.get(var, ()))]
    return ordered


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
    transposes: dict[Atom, Any] = {
        e.results[0]: e for e in pending if isinstance(e.operation, Transpose)
    }
    for equation in reversed(_with_small_reads_first(pending)):
        incoming = [linear.pop(var).total for var in equation.results]
        if all(cotangent is None for cotangent in incoming):
            continue
        with blaming(equation.source):
            if is_small_read(equation) and (view := transposes.get(equation.operands[0])):
                # Under `vmap` a read goes through a view. It adds to the cotangent behind that.
                viewed, own = linear[view.operands[0]], linear[view.results[0]]
                if own.total is None and viewed.total is not None:
                    own.total = view.operation(viewed.take())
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
