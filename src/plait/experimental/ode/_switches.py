"""A traced field, run so that it also reads its switches, or holds them in given modes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import plait.numpy as pnp
from plait.engine.base.lists import cut
from plait.engine.base.state import blaming
from plait.engine.control.call import Call
from plait.engine.control.cond import Branches, Cond
from plait.engine.control.loops.loop import Loop
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import stage
from plait.engine.ir import ArrayType, Equation, Program
from plait.engine.ir.sizes import product
from plait.engine.ir.types import estimate
from plait.engine.primitives.functions.undefined import without_slope
from plait.engine.primitives.shapes import full, reshape
from plait.engine.transforms.closures import Closure
from plait.experimental.ode._dataflow import Dataflow
from plait.experimental.ode._switch_rules import Switch, switch_of

# More kinks than this in one operation, as in a layer of a network, are too many to stop at.
_FEW_KINKS = 16
_CHECKSUM_MODULUS = 2.0**40


class Reading(NamedTuple):
    """The modes and levels of all switches, as vectors of doubles."""

    modes: Array
    levels: Array


class _Group(NamedTuple):
    """The switches of one operation. A crowd of kinks matters to second derivatives only."""

    modes: Array
    levels: Array
    is_ladder: bool
    is_crowd: bool


def offsets(levels: Array, is_ladder: Any) -> Array:
    """The signed distance of each level from its nearest threshold."""
    return levels - pnp.where(is_ladder, pnp.rint(levels), 0)


def _merged(groups: Sequence[_Group], is_crowd: bool) -> _Group:
    """One switch for many whose number varies: a checksum of the modes, and the nearest level."""
    modes = pnp.concatenate([pnp.ones(1), *(group.modes.ravel() for group in groups)])
    weights = pnp.arange(1, modes.size + 1) * 7919 % 1009 + 1
    checksum = pnp.sum(pnp.nan_to_num(modes % _CHECKSUM_MODULUS) * weights % _CHECKSUM_MODULUS)
    parts = (offsets(group.levels, group.is_ladder).ravel() for group in groups)
    levels = pnp.concatenate([pnp.full(1, math.inf), *parts])
    # A level that rests on its threshold must not hide one that arrives at it.
    distances = pnp.where(abs(levels) > 0, abs(levels), math.inf)
    nearest = pnp.argmin(distances)
    is_ambiguous = (pnp.sum(distances == distances[nearest]) > 1) & (nearest > 0)
    return _Group(checksum, without_slope(is_ambiguous, levels[nearest]), False, is_crowd)


class _Walk:
    """One run of a field. `held` has a mode for each switch, or NaN for one that is free."""

    def __init__(self, analyse: Any, held: Array | None) -> None:
        self._analyse, self._held = analyse, held
        self._position: Any = 0
        self._loops: list[tuple[Any, Array]] = []  # The length and index of each enclosing one.
        self._is_merging = False

    def _next_held(self, shape: Any) -> Array | None:
        """The held modes of the next group, for this step of the enclosing loops."""
        if self._held is None or self._is_merging:
            return None
        size = product(shape)
        first: Any = 0
        for length, index in self._loops:
            first = first * size_array(length) + index
        places = (
            size_array(self._position) + first * size_array(size) + pnp.arange(size_array(size))
        )
        self._position += product([length for length, _ in self._loops]) * size
        return reshape(self._held[places], shape)

    def run(self, flow: Dataflow, inputs: Sequence[Array]) -> tuple[list[Array], list[_Group]]:
        """A program's outputs, and its switches."""
        environment, groups = Environment(flow.program.inputs, inputs), []
        for equation in flow.program.equations:
            primitive = environment.primitive(equation)
            with blaming(equation.source):
                operands = list(map(environment.read, equation.operands))
                results, found = self._visit(flow, equation, primitive, operands)
            if results is None:
                environment.run([equation])
            else:
                environment.bind(equation.results, results)
            groups += found
        return list(map(environment.read, flow.program.outputs)), groups

    def _visit(
        self, flow: Dataflow, equation: Equation, primitive: Any, operands: list[Array]
    ) -> tuple[list[Array] | None, list[_Group]]:
        """An equation's results, or `None` if it is to run as it stands, and its switches."""
        if flow.is_bypassed(equation):
            return operands, []
        if flow.switches(equation):
            return self._switch(flow, equation, switch_of(primitive, *operands))
        if not (isinstance(primitive, Call | Cond | Loop) and flow.matters(equation)):
            return None, []
        inner = [self._inner(flow, equation, program) for program in primitive.subprograms]
        if isinstance(primitive, Loop):
            return self._loop(inner[0], primitive, operands, flow.has_steady_sizes(equation))
        if isinstance(primitive, Cond):
            return self._cond(inner, primitive, operands)
        return self.run(inner[0], operands)

    def _inner(self, flow: Dataflow, equation: Equation, program: Program) -> Dataflow:
        """The dataflow of a sub-program. Whatever a loop carries may move, and is needed."""
        operation, operands = equation.operation, equation.operands
        moving, varying = ([x in among for x in operands] for among in (flow.moving, flow.varying))
        needed = [x in flow.needed for x in equation.results]
        if isinstance(operation, Loop):
            captured, carries, rows = operation.operand_parts(moving)
            carries = [x.type.is_inexact for x in operation.operand_parts(operands)[1]]
            moving = [*captured, False, *carries, *rows]
            varying = varying[: len(captured)] + [True] * (len(moving) - len(captured))
            needed = [True] * len(program.outputs)
        elif isinstance(operation, Cond):
            moving, varying = moving[1:], varying[1:]
        is_nested = flow.is_nested or not isinstance(operation, Call)
        return self._analyse(program, tuple(moving), tuple(varying), tuple(needed), is_nested)

    def _switch(
        self, flow: Dataflow, equation: Equation, switch: Switch
    ) -> tuple[list[Array] | None, list[_Group]]:
        count = estimate([*switch.modes.type.shape, *(length for length, _ in self._loops)])
        is_crowd = (count > _FEW_KINKS or self._is_merging) and flow.is_kink(equation)
        modes, levels = switch.modes.astype(float), switch.levels.astype(float)
        group = _Group(modes, levels, switch.is_ladder, is_crowd)
        if not flow.has_steady_sizes(equation):
            self._next_held(())
            return None, [_merged([group], is_crowd)]
        held = self._next_held(modes.type.shape)
        if held is None or switch.in_modes is None:
            return None, [group]
        imposed = pnp.where(pnp.isnan(held), modes, held).astype(switch.modes.dtype)
        return [switch.in_modes(imposed)], [group]

    def _cond(self, flows: Any, primitive: Cond, operands: Any) -> tuple[list[Array], list[_Group]]:
        """The switches of a branch that is not taken are far from their thresholds."""
        functions = [partial(self.run, flow, operands[1:]) for flow in flows]
        branches = Branches(functions, primitive.is_checkpoint, primitive.policy)
        everyone = [group for _, groups in branches.results for group in groups]

        def finish(result: Any) -> list[Array]:
            outputs, own = result
            parts: list[Array] = []
            for group in everyone:
                idle = (full(group.modes.type, value) for value in (0.0, math.inf))
                parts += group[:2] if any(group is mine for mine in own) else idle
            return [*outputs, *parts]

        results, parts = cut(
            branches.select(operands[0], finish), len(primitive.branches[0].outputs)
        )
        return results, _with_parts(everyone, parts)

    def _loop(
        self, body: Dataflow, primitive: Loop, operands: Any, is_steady: bool
    ) -> tuple[list[Array], list[_Group]]:
        """The steps' switches are stacked or, if their number varies, merged into two."""
        captured, carries, rows = primitive.operand_parts(operands)
        is_merged, was_merging = primitive.length is None or not is_steady, self._is_merging
        totals = [_merged([], is_crowd) for is_crowd in (False, True)] if is_merged else []
        found: list[_Group] = []

        def step(index: Array, current: list[Array], row: list[Array]) -> Any:
            current, so_far = cut(current, len(carries))
            self._is_merging = was_merging or is_merged
            self._loops += [] if is_merged else [(primitive.length, index)]
            outputs, found[:] = self.run(body, [*captured, index, *current, *row])
            del self._loops[len(self._loops) - (not is_merged) :]
            self._is_merging = was_merging
            following, stacked, joined = primitive.output_parts(outputs)
            if not is_merged:
                return following, stacked + _parts(found), joined
            merged = [
                _merged(
                    [total, *(g for g in found if g.is_crowd == total.is_crowd)], total.is_crowd
                )
                for total in _with_parts(totals, so_far)
            ]
            return following + _parts(merged), stacked, joined

        initial = carries + _parts(totals)
        outcome = primitive.restaged(step, primitive.length, initial, rows).run(initial, rows)
        carries, last_totals = cut(outcome.carries, len(carries))
        stacked, stacks = cut(
            outcome.stacked, len(primitive.output_parts(primitive.body.outputs)[1])
        )
        results = primitive.results_of(outcome._replace(carries=carries, stacked=stacked))
        if not is_merged:
            return results, _with_parts(found, stacks)
        kinds = {group.is_crowd for group in found}
        groups = [group for group in _with_parts(totals, last_totals) if group.is_crowd in kinds]
        for _ in groups:
            self._next_held(())
        return results, groups


def _parts(groups: Sequence[_Group]) -> list[Array]:
    return [x for group in groups for x in (group.modes, group.levels)]


def _with_parts(groups: Sequence[_Group], parts: Sequence[Array]) -> list[_Group]:
    triples = zip(groups, parts[::2], parts[1::2], strict=True)
    return [group._replace(modes=modes, levels=levels) for group, modes, levels in triples]


class Switches:
    """The switches of a `system`, which is a function of the state and the time."""

    def __init__(self, system: Closure, types: Sequence[ArrayType]) -> None:
        self._system, self._analyse = system, cache(Dataflow)
        groups: list[_Group] = []

        def survey(y: Array, t: Array) -> list[Array]:
            groups.extend(self._run(system.parameters, None, y, t)[1])
            return []

        stage(survey, types)
        is_crowd = [group.is_crowd for group in groups]
        self.has_crowds, self.has_only_crowds = any(is_crowd), all(is_crowd)

    def _run(self, parameters: Any, held: Array | None, y: Array, t: Array) -> tuple[Array, Any]:
        inputs = [*self._system.captured_with(parameters), y, t]
        moving = (*[False] * (len(inputs) - 2), True, True)
        flow = self._analyse(self._system.program, moving, moving, (True,))
        (slope,), groups = _Walk(self._analyse, held).run(flow, inputs)
        return slope, groups

    def field(
        self, parameters: Sequence[Array], y: Array, t: Array, held: Array | None = None
    ) -> tuple[Array, Reading]:
        """The slope, and the mode that each switch would take, given the `held` ones before it."""
        slope, groups = self._run(parameters, held, y, t)
        modes, levels = (pnp.concatenate([group[k].ravel() for group in groups]) for k in (0, 1))
        return slope, Reading(modes, levels)

    def kinds(self, parameters: Sequence[Array], y: Array, t: Array) -> tuple[Array, Array]:
        """For each switch, whether it is a ladder, and whether it is one of a crowd of kinks."""
        groups = self._run(parameters, None, y, t)[1]
        is_ladder, is_crowd = (
            pnp.concatenate([pnp.full(group.modes.size, group[k]) for group in groups])
            for k in (2, 3)
        )
        return is_ladder, is_crowd
