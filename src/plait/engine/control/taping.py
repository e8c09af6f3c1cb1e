"""Running a loop, branch or call again without repeating some operations in it, such as effects.

The first run writes each result of those operations on a tape of its own: a vector with the
elements of all its values, in the order in which they came. The second run reads them back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from plait.engine.base.lists import cut
from plait.engine.base.state import blaming, using
from plait.engine.control.call import Call
from plait.engine.control.cond import Cond
from plait.engine.control.loops.loop import Loop
from plait.engine.control.region import SizedAxis
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import EAGER, Recording, dim_of
from plait.engine.ir import INDEX, ArrayType, Dim, Equation, Program, Size, Var
from plait.engine.primitives.shapes import reshape, zeros
from plait.engine.primitives.slices import slice_axis
from plait.engine.transforms.halves import IsKept, Taped, taped


def _is_opened(equation: Equation) -> bool:
    """A function with a custom rule stays whole, so that it keeps that rule."""
    return isinstance(equation.operation, Loop | Cond | Call)


class _Tapes:
    def __init__(self, is_kept: IsKept) -> None:
        self.is_kept = is_kept

    def kept(self, *equations: Equation) -> Iterator[Equation]:
        """Those of the equations, and of the equations inside them, that are not to be repeated."""
        for equation in equations:
            if _is_opened(equation):
                for program in equation.operation.subprograms:
                    yield from self.kept(*program.equations)
            elif self.is_kept(equation):
                yield equation

    def dtypes(self, *equations: Equation) -> list[np.dtype]:
        """That of each tape."""
        return [var.type.dtype for equation in self.kept(*equations) for var in equation.results]

    def write(self, program: Program, arguments: Sequence[Array]) -> tuple[list, list]:
        """The outputs and the tapes."""
        values, tapes = Environment(program.inputs, arguments), []
        for equation in program.equations:
            if _is_opened(equation) and self.dtypes(equation):
                with blaming(equation.source):
                    operands = list(map(values.read, equation.operands))
                    results, own = self._write_inside(values.primitive(equation), operands)
                    values.bind(equation.results, results)
                tapes += own
                continue
            values.run([equation])
            if self.dtypes(equation):
                tapes += [reshape(x, [x.type.size]) for x in map(values.read, equation.results)]
        return list(map(values.read, program.outputs)), tapes

    def _write_inside(self, primitive: Any, operands: list[Array]) -> Any:
        if isinstance(primitive, Call):
            return self.write(primitive.program, operands)
        if isinstance(primitive, Cond):

            def branch(taken: int) -> list[Array]:
                outputs, own = self.write(primitive.branches[taken], operands[1:])
                for k, other in enumerate(primitive.branches):
                    blank = (zeros(ArrayType((0,), x)) for x in self.dtypes(*other.equations))
                    outputs += own if k == taken else blank
                return outputs

            branches = primitive.each_branch(branch, range(len(primitive.branches)))
            return cut(branches.select(operands[0]), len(primitive.branches[0].outputs))
        captured, carries, rows = primitive.operand_parts(operands)

        def step(index: Array, current: list[Array], row: list[Array]) -> Any:
            outputs, tapes = self.write(primitive.body, [*captured, index, *current, *row])
            following, stacked, joined = primitive.output_parts(outputs)
            return following, stacked, joined + tapes

        outcome = primitive.restaged(step, primitive.length, carries, rows).run(carries, rows)
        joined, tapes = cut(outcome.joined, primitive.joined)
        return primitive.results_of(outcome._replace(joined=joined)), tapes

    def read(
        self, program: Program, arguments: Sequence[Array], tapes: list[Array], places: list[Array]
    ) -> tuple[list, list]:
        """The outputs, and the `places` that the reading has reached on each tape."""
        values, reached = Environment(program.inputs, arguments), []
        sources = iter(tapes), iter(places)
        for equation in program.equations:
            if not any(self.kept(equation)):
                values.run([equation])
                continue
            own, starts = (list(islice(x, len(self.dtypes(equation)))) for x in sources)
            if _is_opened(equation):
                with blaming(equation.source):
                    operands = list(map(values.read, equation.operands))
                    primitive = values.primitive(equation)
                    results, ends = self._read_inside(primitive, operands, own, starts)
                    values.bind(equation.results, results)
                reached += ends
                continue
            for var, tape, start in zip(equation.results, own, starts, strict=True):
                type = values.type(var.type)
                values.bind(
                    [var], [reshape(slice_axis(tape, 0, dim_of(start), type.size), type.shape)]
                )
                reached.append(start + size_array(type.size))
        return list(map(values.read, program.outputs)), reached

    def _read_inside(
        self, primitive: Any, operands: list[Array], tapes: list[Array], places: list[Array]
    ) -> Any:
        if isinstance(primitive, Call):
            return self.read(primitive.program, operands, tapes, places)
        if isinstance(primitive, Cond):
            counts = [len(self.dtypes(*branch.equations)) for branch in primitive.branches]

            def branch(taken: int) -> list[Array]:
                ends, own = cut(places, *counts), cut(tapes, *counts)[taken]
                program = primitive.branches[taken]
                outputs, ends[taken] = self.read(program, operands[1:], own, ends[taken])
                return outputs + [x for part in ends for x in part]

            branches = primitive.each_branch(branch, range(len(counts)))
            return cut(branches.select(operands[0]), len(primitive.branches[0].outputs))
        captured, carries, rows = primitive.operand_parts(operands)

        def step(index: Array, current: list[Array], row: list[Array]) -> Any:
            own, starts = cut(current, len(carries))
            outputs, ends = self.read(primitive.body, [*captured, index, *own, *row], tapes, starts)
            following, stacked, joined = primitive.output_parts(outputs)
            return following + ends, stacked, joined

        initial = carries + places
        outcome = primitive.restaged(step, primitive.length, initial, rows).run(initial, rows)
        final, ends = cut(outcome.carries, len(carries))
        return primitive.results_of(outcome._replace(carries=final)), ends


def _as_call(
    function: Callable[..., Any], inputs: Sequence[Var], results: Sequence[Var], source: Any
) -> Equation:
    """An equation that binds `results` to those of `function`, which takes an array an input."""
    with using(Recording(EAGER, embed=True)) as recording:
        arguments = recording.new_inputs_like(inputs, {})
        program = recording.finish(function(*arguments))[0]
    places: dict[Dim, int] = {Size.of(var): k for k, var in enumerate(results)}
    sized = tuple(
        SizedAxis(k, axis, places[dim])
        for k, var in enumerate(results)
        for axis, dim in enumerate(var.type.shape)
        if dim in places
    )
    return Equation(Call(sized, program), inputs, results, source)


@taped.register(Loop)
@taped.register(Cond)
@taped.register(Call)
def _taped(operation: Any, equation: Equation, is_kept: IsKept) -> Taped | None:
    tapes = _Tapes(is_kept)
    if not any(tapes.kept(equation)):
        return None
    inputs = list(dict.fromkeys(equation.uses))
    alone = Program(inputs, [equation], equation.results)
    lengths = [Var(ArrayType((), INDEX)) for _ in tapes.dtypes(equation)]
    vectors = [
        Var(ArrayType((Size.of(length),), dtype))
        for length, dtype in zip(lengths, tapes.dtypes(equation), strict=True)
    ]

    def first(*arguments: Array) -> list[Array]:
        outputs, written = tapes.write(alone, arguments)
        return [*outputs, *(size_array(x.type.shape[0]) for x in written), *written]

    def again(*arguments: Array) -> list[Array]:
        given, _, written = cut(arguments, len(inputs), len(lengths))
        return tapes.read(alone, given, written, [size_array(0)] * len(written))[0]

    added = [*lengths, *vectors]
    return Taped(
        _as_call(first, inputs, [*equation.results, *added], equation.source),
        _as_call(again, [*inputs, *added], equation.results, equation.source),
    )
