"""A group of scheduled operations as one loop, whose step computes a slice of each."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.engine.base.state import blaming, using
from plait.engine.compiler.analysis.cuts import Cut, Cuts
from plait.engine.compiler.analysis.nests import Nest
from plait.engine.compiler.passes.simplify import Simplifier
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment, run
from plait.engine.core.sizes import conform, size_array
from plait.engine.core.traces import EAGER
from plait.engine.ir import (
    INDEX,
    ArrayType,
    Atom,
    Equation,
    Literal,
    Program,
    Shape,
    Var,
    substitute,
)
from plait.engine.ir.program import append_equation, variables_of
from plait.engine.ir.prune import prune
from plait.engine.primitives.arithmetic import rounds
from plait.engine.primitives.conversions import Convert, converted
from plait.engine.primitives.precision import sum_dtype
from plait.engine.primitives.shapes import (
    Broadcast,
    Reshape,
    Transpose,
    inverse_order,
    without,
)

# The axes of an array from the outermost in memory, or `None` if it is dense in C order.
Order = tuple[int, ...] | None


class _Total(NamedTuple):
    """A folded result, as a carry."""

    initial: Atom
    fold: Any
    type: ArrayType


def _axis_first(ndim: int, axis: int) -> tuple[int, ...]:
    return (axis, *without(range(ndim), axis))


class Group(Environment):
    """Turns steps that share an extent into one `Nest`, and the equations around it.

    `body` is that of the loop, not yet fused, and `orders` are those of its inputs. With `is_flat`
    the steps are elementwise, on arrays of one shape, and the loop runs over all their elements.
    `bodies` has those of earlier groups, so that equal groups record theirs once.
    """

    def __init__(
        self,
        steps: Sequence[Any],
        cuts: Cuts,
        leaving: set[Var],
        is_flat: bool,
        bodies: dict[Hashable, Program],
    ) -> None:
        super().__init__()
        self.steps, self.cuts, self.leaving, self.is_flat = steps, cuts, leaving, is_flat
        self.source = steps[0].equation.source
        self.before: list[Equation] = []
        self.after: list[Equation] = []
        self.row_values: dict[tuple[Atom, int | None], Array] = {}
        own = {var for step in steps for var in step.equation.results}
        reads = dict.fromkeys(read for step in steps for read in step.reads if read[0] not in own)
        self.captured = list(dict.fromkeys(variables_of(x for x, axis in reads if axis is None)))
        self.rows = [(atom, axis) for atom, axis in reads if axis is not None]
        self.totals: dict[Var, _Total] = {}  # By the variable that holds the final value.
        self.stacked: list[tuple[Var, int]] = []
        self.starts: dict[Var, int] = {}  # The carry that a result is folded into first.
        for step in steps:
            self._plan_results(step)
        if (key := self._key()) is None or key not in bodies:
            bodies[key] = self._record_body()
        self.body = bodies[key]
        self.orders: list[Order] = [*map(cuts.orders.get, self.captured)]
        self.orders += [None] * (1 + len(self.totals))
        self.orders += [None if is_flat else cuts.row_order(*row) for row in self.rows]

    def _key(self) -> Hashable:
        """All that decides the body, unless run-time sizes or inner programs take part."""
        numbers: dict[Atom, int] = {}
        parts: list[Any] = [self.is_flat]

        def describe(equation: Equation, cut: Cut) -> bool:
            operation = equation.operation
            if operation.subprograms or operation.size_variables:
                return False
            parts.append((operation, len(equation.operands), cut.label, equation.source))
            for atom, axis in zip(equation.operands, cut.operand_axes, strict=True):
                if type(atom) is Literal:
                    parts.append(atom)
                elif atom.type.variables or atom.equals is not None:  # type: ignore[union-attr]
                    return False
                else:
                    parts.append((numbers.setdefault(atom, len(numbers)), atom.type.key))
                    recomputed = self.cuts.recomputation(atom, axis)
                    if recomputed and not describe(*recomputed):
                        return False
            return True

        for step in self.steps:
            if not describe(step.equation, step.cut):
                return None
            for var in step.equation.results:
                parts.append((numbers.setdefault(var, len(numbers)), var in self.leaving))
        return tuple(parts)

    def _row_shape(self, shape: Shape, axis: int | None) -> Shape:
        return shape if axis is None else () if self.is_flat else without(shape, axis)

    def _emit(self, operation: Any, operand: Atom) -> Var:
        return append_equation(self.before, operation, [operand], self.source)

    def _plan_results(self, step: Any) -> None:
        cut, equation = step.cut, step.equation
        for k, (var, axis) in enumerate(zip(equation.results, cut.result_axes, strict=True)):
            seed = equation.operands[cut.seeds[k]] if k in cut.seeds else None
            if axis is not None:
                if var in self.leaving:
                    self.stacked.append((var, axis))
            elif seed in self.totals:
                self.totals = {var if v is seed else v: t for v, t in self.totals.items()}
            else:
                self.starts[var] = len(self.totals)
                self.totals[var] = (
                    _Total(seed, cut.folds[k], var.type) if seed else self._identity(var, cut, k)
                )

    def _identity(self, var: Var, cut: Cut, k: int) -> _Total:
        type, fold = var.type, cut.folds[k]
        if rounds(fold, type.dtype):
            type = type.with_dtype(sum_dtype(type.dtype, cut.extent))
        initial: Atom = Literal(np.array(fold.identity(type.dtype), type.dtype))
        if type.ndim:
            initial = self._emit(Broadcast(type.shape, ()), initial)
        return _Total(initial, fold, type)

    def _row_of(self, atom: Atom, axis: int | None) -> Array:
        if (atom, axis) in self.row_values:
            return self.row_values[atom, axis]
        if recomputed := self.cuts.recomputation(atom, axis):
            equation, cut = recomputed
            operands = list(map(self._row_of, equation.operands, cut.operand_axes))
            return self.row_values.setdefault(
                (atom, axis), self._one_row(equation, cut, operands)[0]
            )
        if isinstance(atom, Var) and atom.equals is not None:
            return size_array(substitute(atom.equals, self.dim))
        return self.read(atom)

    def _one_row(self, equation: Equation, cut: Cut, operands: list[Array]) -> Sequence[Array]:
        primitive = self.primitive(equation)
        if isinstance(primitive, Nest):
            operands.insert(primitive.captured, self.index)
            return run(primitive.body, operands)
        results = primitive.row(cut.axes, cut.label, self.index, *operands)
        return results if primitive.multiple_results else [results]

    def _record_step(self, step: Any, carries: Sequence[Array]) -> None:
        equation, cut = step.equation, step.cut
        seeded = {k: equation.results[result] for result, k in cut.seeds.items()}
        operands = [
            carries[self.starts[seeded[k]]]
            if seeded.get(k) in self.starts
            else self._row_of(atom, cut.operand_axes[k])
            for k, atom in enumerate(equation.operands)
        ]
        for k, value in enumerate(self._one_row(equation, cut, operands)):
            var, axis = equation.results[k], cut.result_axes[k]
            shape = self.type(var.type).shape
            value = conform(value, self._row_shape(shape, axis))
            if axis is None and k not in cut.seeds:
                total = carries[self.starts[var]]
                # `max` checks its first operand for NaN. With the new value first, that check
                # does not wait for the running total.
                value = cut.folds[k](converted(value, total.dtype), total)
            self.row_values[var, axis] = value

    def _record_body(self) -> Program:
        with using(Simplifier(EAGER)) as recording:
            inputs = recording.new_inputs_like(self.captured, {})
            self.values.update(zip(self.captured, inputs, strict=True))
            self.index = recording.new_input(ArrayType((), INDEX))
            self.index.variable.nonnegative = True
            carries = [recording.new_input(self.type(t.type)) for t in self.totals.values()]
            for atom, axis in self.rows:
                row = atom.type.with_shape(self._row_shape(atom.type.shape, axis))
                self.row_values[atom, axis] = recording.new_input(self.type(row))
            for step in self.steps:
                with blaming(step.equation.source):
                    self._record_step(step, carries)
            wanted = [*((var, None) for var in self.totals), *self.stacked]
            return prune(recording.finish([self.row_values[key] for key in wanted])[0])[0]

    def _result(self, var: Var, type: ArrayType, restore: Any) -> Var:
        """A result of the loop, from which the operation `restore` gives `var`."""
        self.after.append(Equation(restore, [result := Var(type)], [var], self.source))
        return result

    def _rows_first(self, atom: Atom, axis: int) -> Atom:
        if self.is_flat:
            return self._emit(Reshape((atom.type.size,)), atom)
        return self._emit(Transpose(_axis_first(atom.type.ndim, axis)), atom) if axis else atom

    def _stacked_result(self, var: Var, axis: int) -> Var:
        if self.is_flat:
            return self._result(var, var.type.with_shape([var.type.size]), Reshape(var.type.shape))
        order = _axis_first(var.type.ndim, axis)
        type, restore = Transpose(order).result_type(var.type), Transpose(inverse_order(order))
        return self._result(var, type, restore) if axis else var

    def equations(self, body: Program, numbers: Sequence[Literal]) -> list[Equation]:
        """The loop and what comes `before` it. `body` takes `numbers` first. This fills `after`."""
        totals, first = self.totals.values(), self.steps[0]
        folds = tuple(total.fold for total in totals)
        extent = first.equation.results[0].type.size if self.is_flat else first.cut.extent
        counts = len(numbers) + len(self.captured), len(totals)
        nest = Nest(body, extent, *counts, sums_in_any_order=True, folds=folds)
        operands = [*numbers, *self.captured, *(total.initial for total in totals)]
        operands += [self._rows_first(*row) for row in self.rows]
        results = [
            var if t.type == var.type else self._result(var, t.type, Convert(var.type.dtype))
            for var, t in self.totals.items()
        ]
        results += [self._stacked_result(*stacked) for stacked in self.stacked]
        return [*self.before, Equation(nest, operands, results, self.source)]
