"""Fusion: operations on large arrays become shared loops over an axis, and so do their bodies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from plait.engine import tuning
from plait.engine.compiler.analysis.cuts import Cuts, is_all_small
from plait.engine.compiler.analysis.locality import is_faster_on_one_thread
from plait.engine.compiler.analysis.nests import Nest, as_nest
from plait.engine.compiler.analysis.schedule import Step, leaving_results, schedule
from plait.engine.compiler.passes.groups import Group, Order
from plait.engine.compiler.passes.shifts import read_shifts_in_place
from plait.engine.compiler.passes.stencils import fuse_through_slices
from plait.engine.compiler.passes.updates import delay_updates, update_by_rows
from plait.engine.control.cond import Cond
from plait.engine.control.loops.loop import Loop
from plait.engine.ir import Equation, Literal, Program, Shape, Var
from plait.engine.ir.fingerprint import Fingerprint, varying_numbers, with_inputs_for
from plait.engine.ir.types import estimate
from plait.engine.primitives.conversions import Convert
from plait.engine.primitives.elementwise import Elementwise


def _is_flat_work(steps: Sequence[Any], cuts: Cuts) -> bool:
    """Whether it is elementwise work on whole arrays, whose short rows would waste SIMD lanes."""
    for step in steps:
        shape = step.equation.results[0].type.shape if step.equation.results else ()
        is_short = len(shape) > 1 and estimate(shape[1:]) <= tuning.LONGEST_FLATTENED_ROW
        if not (isinstance(step.equation.operation, Elementwise) and is_short):
            return False
        if not all(x.type.ndim == 0 or cuts.is_dense(x) for x in step.equation.operands):
            return False
    return True


def _key(body: Program, numbers_apart: bool = False) -> tuple[Fingerprint, Any]:
    if (name := (_key, numbers_apart)) not in body.derived:
        form = Fingerprint(body.inputs, body.equations, body.outputs, numbers_apart)
        body.derived[name] = form, tuple([equation.source for equation in body.walk()])
    return body.derived[name]


def _on_one_thread(body: Program) -> Program:
    equations = [
        e.with_operation(e.operation.replace(on_one_thread=True))
        if isinstance(e.operation, Nest)
        else e
        for e in body.equations
    ]
    return Program(body.inputs, equations, body.outputs)


class _Fuser:
    """Equal bodies from the same lines become one program, whose code is then generated once."""

    def __init__(self) -> None:
        self._recorded: dict[Hashable, Program] = {}
        self._bodies: dict[Hashable, Program] = {}

    def _groups(self, steps: Sequence[Step], cuts: Cuts, leaving: set[Var]) -> list[Group]:
        is_flat = _is_flat_work(steps, cuts)
        by_shape: dict[Shape, list[Step]] = defaultdict(list)
        for step in steps:
            by_shape[step.equation.results[0].type.shape if is_flat else ()].append(step)
        return [Group(same, cuts, leaving, is_flat, self._recorded) for same in by_shape.values()]

    def _body(self, body: Program, orders: Sequence[Order]) -> Program:
        if (key := (_key(body), *orders)) not in self._bodies:
            self._bodies[key] = self.fuse(body, orders)
        return self._bodies[key]

    def _loops(self, groups: Sequence[Group]) -> dict[Group, list[Equation]]:
        """Bodies that differ only in some constants get those as operands."""
        alike: dict[Hashable, dict[Group, Fingerprint]] = defaultdict(dict)
        for group in groups:
            key = _key(group.body, numbers_apart=True)
            alike[key, *group.orders][group] = key[0]
        loops = {}
        for copies in alike.values():
            is_frequent = len(copies) >= tuning.FEWEST_SHARED_USES
            places = varying_numbers(list(copies.values())) if is_frequent else []
            body: Program | None = None
            for group, form in copies.items():
                numbers = form.numbers_at(places)
                if body is None or not is_frequent:
                    orders = [*[None] * len(numbers), *group.orders]
                    body = self._body(with_inputs_for(numbers, group.body), orders)
                loops[group] = self._with_results(group, body, numbers)
        return loops

    def _with_results(self, group: Group, body: Program, numbers: Sequence[Literal]) -> Any:
        equations, after = group.equations(body, numbers), group.after
        if any(isinstance(e.operation, Convert) and not is_all_small(e) for e in after):
            after = list(self.fuse(Program((), after, [e.results[0] for e in after])).equations)
        return equations + after

    def _alone(self, equation: Equation, cuts: Cuts) -> Equation:
        operation = equation.operation
        if not isinstance(operation, Nest | Cond):
            return equation
        given = equation.operands
        given = given[: operation.captured] if isinstance(operation, Nest) else given[1:]
        orders = list(map(cuts.orders.get, given))
        operation = operation.map_programs(lambda x: self._body(x, orders))
        if isinstance(operation, Nest) and is_faster_on_one_thread(operation):
            operation = operation.replace(body=_on_one_thread(operation.body))
        return equation.with_operation(operation)

    def fuse(self, program: Program, orders: Sequence[Order] = ()) -> Program:
        """`orders` are those of the first inputs."""
        if all(is_all_small(e) and not e.operation.subprograms for e in program.equations):
            return program
        equations = [
            e.with_operation(as_nest(e.operation)) if isinstance(e.operation, Loop) else e
            for e in program.equations
        ]
        equations = read_shifts_in_place(equations, program.outputs)
        equations, outputs = fuse_through_slices(equations, program.outputs)
        equations = update_by_rows(delay_updates(equations))
        cuts = Cuts(equations, {v: x for v, x in zip(program.inputs, orders, strict=False) if x})
        scheduled = schedule(equations, outputs, cuts)
        leaving = leaving_results(scheduled, outputs) if cuts.chosen else set()
        items: list[Any] = []
        for steps in scheduled:
            items += self._groups(steps, cuts, leaving) if steps[0].cut else [steps[0].equation]
        loops = self._loops([item for item in items if isinstance(item, Group)])
        fused = [e for x in items for e in loops.get(x) or [self._alone(x, cuts)]]
        return Program(program.inputs, fused, outputs)


def fuse(program: Program) -> Program:
    """A program whose equations are loops, branches, views, library calls, or on small arrays."""
    return _Fuser().fuse(program)
