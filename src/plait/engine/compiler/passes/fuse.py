"""Fusion: operations on large arrays become shared loops over their lanes, recursively."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.engine.base.state import blaming, using
from plait.engine.compiler.analysis.cuts import Cut, Cuts, is_all_small
from plait.engine.compiler.analysis.nests import Nest, as_nest
from plait.engine.compiler.analysis.schedule import Step, leaving_results, schedule
from plait.engine.compiler.passes.fission import split_loop
from plait.engine.compiler.passes.simplify import Simplifier
from plait.engine.control.cond import Cond
from plait.engine.control.loop import Loop
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment, run
from plait.engine.core.sizes import conform, size_array
from plait.engine.core.traces import EAGER
from plait.engine.ir import INDEX, ArrayType, Atom, Equation, Literal, Program, Var, substitute
from plait.engine.ir.program import variables_of
from plait.engine.ir.prune import prune
from plait.engine.ir.types import estimate, is_small
from plait.engine.primitives.arithmetic import rounds
from plait.engine.primitives.conversions import Convert, converted
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.precision import sum_dtype
from plait.engine.primitives.shapes import (
    Broadcast,
    Reshape,
    Transpose,
    inverse_order,
    without,
)
from plait.engine.primitives.slices import Slice, UpdateSlice, axis_window

Orders = dict[Var, tuple[int, ...]]
_LONGEST_FLATTENED_ROW = 128


class _Total(NamedTuple):
    """A folded result, as a carry."""

    initial: Atom
    fold: Any
    type: ArrayType


def _lanes_first(ndim: int, axis: int) -> tuple[int, ...]:
    return (axis, *without(range(ndim), axis))


class _Group(Environment):
    """Turns steps that share an extent into one `Nest`, and the equations around it."""

    def __init__(self, steps: Sequence[Any], cuts: Cuts, leaving: set[Var]) -> None:
        super().__init__()
        self.steps, self.cuts, self.leaving = steps, cuts, leaving
        self.source = steps[0].equation.source
        self.before: list[Equation] = []
        self.after: list[Equation] = []
        self.lanes: dict[tuple[Atom, int | None], Array] = {}
        own = {var for step in steps for var in step.equation.results}
        reads = dict.fromkeys(read for step in steps for read in step.reads if read[0] not in own)
        self.captured = list(dict.fromkeys(variables_of(x for x, axis in reads if axis is None)))
        self.rows = [(atom, axis) for atom, axis in reads if axis is not None]
        self.totals: dict[Var, _Total] = {}  # By the variable that holds the final value.
        self.stacked: list[tuple[Var, int]] = []
        self.starts: dict[Var, int] = {}  # The carry that a result is folded into first.
        for step in steps:
            self._plan_results(step)

    def _emit(self, operation: Any, operand: Atom) -> Var:
        (result,) = operation.result_vars([operand])
        self.before.append(Equation(operation, [operand], [result], self.source))
        return result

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

    def _lane_of(self, atom: Atom, axis: int | None) -> Array:
        if (atom, axis) in self.lanes:
            return self.lanes[atom, axis]
        if recomputed := self.cuts.recomputation(atom, axis):
            equation, cut = recomputed
            operands = list(map(self._lane_of, equation.operands, cut.operand_axes))
            return self.lanes.setdefault((atom, axis), self._lane(equation, cut, operands)[0])
        if isinstance(atom, Var) and atom.equals is not None:
            return size_array(substitute(atom.equals, self.dim))
        return self.read(atom)

    def _lane(self, equation: Equation, cut: Cut, operands: list[Array]) -> Sequence[Array]:
        primitive = self.primitive(equation)
        if isinstance(primitive, Nest):
            operands.insert(primitive.captured, self.index)
            return run(primitive.body, operands)
        results = primitive.lane(cut.axes, cut.label, self.index, *operands)
        return results if primitive.multiple_results else [results]

    def _record_step(self, step: Any, carries: Sequence[Array]) -> None:
        equation, cut = step.equation, step.cut
        seeded = {k: equation.results[result] for result, k in cut.seeds.items()}
        operands = [
            carries[self.starts[seeded[k]]]
            if seeded.get(k) in self.starts
            else self._lane_of(atom, cut.operand_axes[k])
            for k, atom in enumerate(equation.operands)
        ]
        for k, value in enumerate(self._lane(equation, cut, operands)):
            var, axis = equation.results[k], cut.result_axes[k]
            shape = self.type(var.type).shape
            value = conform(value, shape if axis is None else without(shape, axis))
            if axis is None and k not in cut.seeds:
                total = carries[self.starts[var]]
                # `max` checks its first operand for NaN. With the new value first, that check
                # does not wait for the running total.
                value = cut.folds[k](converted(value, total.dtype), total)
            self.lanes[var, axis] = value

    def _body(self) -> Program:
        with using(Simplifier(EAGER)) as recording:
            inputs = recording.new_inputs_like(self.captured, {})
            self.values.update(zip(self.captured, inputs, strict=True))
            self.index = recording.new_input(ArrayType((), INDEX))
            self.index.variable.nonnegative = True
            carries = [recording.new_input(self.type(t.type)) for t in self.totals.values()]
            for atom, axis in self.rows:
                row = atom.type.with_shape(without(atom.type.shape, axis))
                self.lanes[atom, axis] = recording.new_input(self.type(row))
            for step in self.steps:
                with blaming(step.equation.source):
                    self._record_step(step, carries)
            wanted = [*((var, None) for var in self.totals), *self.stacked]
            body = prune(recording.finish([self.lanes[key] for key in wanted])[0])[0]
        orders = [*map(self.cuts.orders.get, self.captured), None, *[None] * len(carries)]
        orders += [self.cuts.row_order(atom, axis) for atom, axis in self.rows]
        return _fuse_with(body, orders)

    def _result(self, var: Var, type: ArrayType, restore: Any) -> Var:
        """A result of the loop, from which the operation `restore` gives `var`."""
        self.after.append(Equation(restore, [result := Var(type)], [var], self.source))
        return result

    def equations(self) -> list[Equation]:
        totals = self.totals.values()
        folds = tuple(total.fold for total in totals)
        extent = self.steps[0].cut.extent
        counts = len(self.captured), len(totals)
        nest = Nest(self._body(), extent, *counts, sums_in_any_order=True, folds=folds)
        operands = [*self.captured, *(total.initial for total in totals)]
        for atom, axis in self.rows:
            order = _lanes_first(atom.type.ndim, axis)
            operands.append(self._emit(Transpose(order), atom) if axis else atom)
        results = [
            var if t.type == var.type else self._result(var, t.type, Convert(var.type.dtype))
            for var, t in self.totals.items()
        ]
        for var, axis in self.stacked:
            order = _lanes_first(var.type.ndim, axis)
            type, restore = Transpose(order).result_type(var.type), Transpose(inverse_order(order))
            results.append(self._result(var, type, restore) if axis else var)
        after = self.after
        if any(isinstance(e.operation, Convert) and not is_all_small(e) for e in after):
            after = list(fuse(Program((), after, [e.results[0] for e in after])).equations)
        return [*self.before, Equation(nest, operands, results, self.source), *after]


def _is_flat_work(steps: Sequence[Any], cuts: Cuts) -> bool:
    """Whether it is elementwise work on whole arrays, whose short rows would waste SIMD lanes."""
    for step in steps:
        shape = step.equation.results[0].type.shape if step.equation.results else ()
        is_short = len(shape) > 1 and estimate(shape[1:]) <= _LONGEST_FLATTENED_ROW
        if not (isinstance(step.equation.operation, Elementwise) and is_short):
            return False
        if not all(x.type.ndim == 0 or cuts.is_dense(x) for x in step.equation.operands):
            return False
    return True


def _flattened(steps: Sequence[Step], leaving: set[Var]) -> Sequence[Equation]:
    flat: dict[Atom, Atom] = {}
    before, middle, after = [], [], []
    for equation in (step.equation for step in steps):
        (result,), source = equation.results, equation.source
        for x in (*equation.operands, result):
            if x.type.ndim and x not in flat:
                flat[x] = line = Var(x.type.with_shape([x.type.size]))
                if x is not result:
                    before.append(Equation(Reshape(line.type.shape), [x], [line], source))
        operands = [flat.get(x, x) for x in equation.operands]
        middle.append(Equation(equation.operation, operands, [line], source))
        if result in leaving:
            after.append(Equation(Reshape(result.type.shape), [line], [result], source))
    outputs = [equation.results[0] for equation in after]
    return fuse(Program((), [*before, *middle, *after], outputs)).equations


def _with_operation(equation: Equation, operation: Any) -> Equation:
    return Equation(operation, equation.operands, equation.results, equation.source)


def _split_window(equation: Equation, computed: set[Var]) -> list[Equation]:
    """An update of most of an array, as one of whole rows by rows that are updated themselves.

    Each row then gets its border while it is in the cache, on the thread that computes it.
    """
    update, source = equation.operation, equation.source
    if not (isinstance(update, UpdateSlice) and equation.operands[1] in computed):
        return [equation]
    x, part = equation.operands
    whole = update.whole_axes(x.type)
    if whole[0] is not None or None not in whole[1:] or not update.covers_most(x.type):
        return [equation]
    if is_small(x.type.shape[1:]):
        return [equation]
    rows = axis_window(x.type.shape, 0, update.starts[0], update.shape[0])
    old, new = (Var(x.type.with_shape(rows[1])) for _ in range(2))
    return [
        Equation(Slice(*rows), [x], [old], source),
        Equation(update.replace(starts=(0, *update.starts[1:])), [old, part], [new], source),
        Equation(UpdateSlice(*rows), [x, new], equation.results, source),
    ]


def _fuse_with(program: Program, orders: Iterable[tuple[int, ...] | None]) -> Program:
    """`orders` are those of the first inputs, or `None` for one that is dense."""
    return fuse(
        program, {v: order for v, order in zip(program.inputs, orders, strict=False) if order}
    )


def _alone(equation: Equation, cuts: Cuts) -> Equation:
    operation, orders = equation.operation, list(map(cuts.orders.get, equation.operands))
    if isinstance(operation, Nest):
        body = _fuse_with(operation.body, orders[: operation.captured])
        return _with_operation(equation, operation.replace(body=body))
    if isinstance(operation, Cond):
        branches = tuple(_fuse_with(branch, orders[1:]) for branch in operation.branches)
        return _with_operation(equation, operation.replace(branches=branches))
    return equation


def fuse(program: Program, orders: Orders | None = None) -> Program:
    """A program whose equations are loops, branches, views, library calls, or on small arrays.

    `orders` gives the axes of inputs that are not dense in C order, from the outermost in memory.
    """
    equations = [
        _with_operation(e, as_nest(e.operation)) if isinstance(e.operation, Loop) else e
        for e in program.equations
    ]
    equations = [part for equation in equations for part in split_loop(equation)]
    computed = {e.results[0] for e in equations if isinstance(e.operation, Elementwise)}
    equations = [part for equation in equations for part in _split_window(equation, computed)]
    cuts = Cuts(equations, orders or {})
    groups = schedule(equations, program.outputs, cuts)
    leaving = leaving_results(groups, program.outputs) if cuts.chosen else set()
    fused: list[Equation] = []
    for group in groups:
        if not group[0].cut:
            fused.append(_alone(group[0].equation, cuts))
        elif _is_flat_work(group, cuts):
            fused += _flattened(group, leaving)
        else:
            fused += _Group(group, cuts, leaving).equations()
    return Program(program.inputs, fused, program.outputs)
