"""Computing the rows that a loop takes inside its step, so that they never exist all at once."""

from __future__ import annotations

from typing import Any

from plait.engine import tuning
from plait.engine.base.state import blaming, using
from plait.engine.compiler.analysis.costs import equation_work
from plait.engine.compiler.passes.simplify import Simplifier
from plait.engine.control.loops.loop import Loop
from plait.engine.core.array import Array
from plait.engine.core.traces import EAGER, literal_array
from plait.engine.ir import Atom, Equation, Literal, Program, Var
from plait.engine.ir.program import append_equation
from plait.engine.ir.prune import prune
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.shapes import Broadcast, Reshape, Transpose, without

# An array, and the axis along which a step takes a row of it. With `None` it takes the whole.
_Part = tuple[Atom, int | None]


class _Formula:
    """The views and elementwise operations behind the rows of one array, and their `sources`."""

    def __init__(self, array: Atom, makers: dict[Atom, Equation]) -> None:
        self.array = array
        self.steps: dict[_Part, tuple[Equation, Any, int, list[_Part]]] = {}
        self.sources: dict[_Part, None] = {}
        self.work = 0
        pending: list[_Part] = [(array, 0)]
        while pending and self._is_light:
            if (part := pending.pop()) not in self.steps:
                pending += self._look_behind(part, makers.get(part[0]))

    def _look_behind(self, part: _Part, maker: Equation | None) -> list[_Part]:
        operation: Any = maker and maker.operation
        is_plain = isinstance(operation, Elementwise | Broadcast | Transpose | Reshape)
        if maker and is_plain and part[1] is not None and not operation.can_fail:
            axes = operation.axes(*[x.type for x in maker.operands])
            if (label := axes.results[0][part[1]]) is not None:
                cuts = [list(own).index(label) if label in own else None for own in axes.operands]
                operands = list(zip(maker.operands, cuts, strict=True))
                self.steps[part] = maker, axes, label, operands
                self.work += 0 if operation.is_view else equation_work(maker)
                return operands
        self.sources[part] = None
        return []

    @property
    def _is_light(self) -> bool:
        """Heavy work stays outside, where threads can share it."""
        limit = tuning.MOST_RECOMPUTED_WORK
        return len(self.steps) <= 3 * limit and self.work <= limit * self.array.type.estimated_size

    @property
    def is_worth_sinking(self) -> bool:
        read = sum(x.type.estimated_size for x, axis in self.sources if axis is not None)
        is_static = not any(x.type.variables for x, _ in (*self.sources, *self.steps))
        saves = self.work > 0 and read <= self.array.type.estimated_size
        return saves and is_static and self._is_light

    def program(self) -> tuple[Program, list[_Part]]:
        """It computes one row from the parts that are returned with it."""
        taken = [(x, axis) for x, axis in self.sources if axis is not None or isinstance(x, Var)]
        with using(Simplifier(EAGER)) as recording:
            values: dict[_Part, Array] = {
                (x, axis): recording.new_input(
                    x.type if axis is None else x.type.with_shape(without(x.type.shape, axis))
                )
                for x, axis in taken
            }

            def row(part: _Part) -> Array:
                if part in self.steps and part not in values:
                    maker, axes, label, operands = self.steps[part]
                    with blaming(maker.source):
                        values[part] = maker.operation.row(axes, label, None, *map(row, operands))
                if isinstance(part[0], Literal) and part not in values:
                    return literal_array(part[0])
                return values[part]

            return recording.finish([row((self.array, 0))])[0], taken


def _is_large(rows: Atom) -> bool:
    is_long = rows.type.estimated_size >= tuning.SMALLEST_WORTH_REARRANGING
    return is_long and not rows.type.row().is_small


def _sunk(equation: Equation, makers: dict[Atom, Equation]) -> list[Equation]:
    loop, source = equation.operation, equation.source
    first_row = loop.captured + loop.carried
    inputs, body = loop.body.inputs, loop.body
    captured = list(zip(inputs, equation.operands[: loop.captured], strict=False))
    rows: list[tuple[Var, Atom]] = []
    before: list[Equation] = []
    prologue: list[Equation] = []
    for var, array in zip(inputs[first_row + 1 :], equation.operands[first_row:], strict=True):
        if not (_is_large(array) and (formula := _Formula(array, makers)).is_worth_sinking):
            rows.append((var, array))
            continue
        program, parts = formula.program()
        for inner, (outer, axis) in zip(program.inputs, parts, strict=True):
            if axis:
                rows_first = Transpose((axis, *without(range(outer.type.ndim), axis)))
                outer = append_equation(before, rows_first, [outer], source)
            (captured if axis is None else rows).append((inner, outer))
        rename = Transpose(tuple(range(var.type.ndim)))
        prologue += [*program.equations, Equation(rename, program.outputs, [var], source)]
    if not prologue:
        return [equation]
    (new_captured, given), (new_rows, arrays) = (
        ([inner for inner, _ in pairs], [outer for _, outer in pairs]) for pairs in (captured, rows)
    )
    inputs = [*new_captured, *inputs[loop.captured : first_row + 1], *new_rows]
    body = Program(inputs, [*prologue, *body.equations], body.outputs)
    operands = [*given, *equation.operands[loop.captured : first_row], *arrays]
    changed = loop.replace(body=body, captured=len(captured))
    return [*before, Equation(changed, operands, equation.results, source)]


def _sink(program: Program) -> Program:
    if not any(equation.operation.subprograms for equation in program.equations):
        return program
    makers: dict[Atom, Equation] = {x: e for e in program.equations for x in e.results}
    equations: list[Equation] = []
    for equation in program.equations:
        is_sequential = isinstance(equation.operation, Loop) and equation.operation.carried
        *before, last = _sunk(equation, makers) if is_sequential else [equation]
        inner = {body: _sink(body) for body in last.operation.subprograms}
        if any(old is not new for old, new in inner.items()):
            last = last.with_operation(last.operation.map_programs(inner.__getitem__))
        equations += [*before, last]
    is_same = equations == list(program.equations)
    return program if is_same else Program(program.inputs, equations, program.outputs)


def sink_rows(program: Program) -> Program:
    """A program whose loops compute their own rows, where those are large and light work."""
    changed = _sink(program)
    return program if changed is program else prune(changed)[0]
