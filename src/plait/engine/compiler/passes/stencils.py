"""Fusion through slices: `flux[1:] - flux[:-1]` computes each flux twice, and never stores it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from plait.engine import tuning
from plait.engine.compiler.analysis.costs import equation_work
from plait.engine.ir import Atom, Equation, Shape
from plait.engine.ir.program import append_equation
from plait.engine.ir.types import estimate
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.shapes import Broadcast
from plait.engine.primitives.slices import Slice

_Window = tuple[Shape, Shape]  # Its starts and its shape.


def _whole(x: Atom) -> _Window:
    return (0,) * x.type.ndim, x.type.shape


def _takes_most(equation: Equation) -> bool:
    operation = equation.operation
    if not isinstance(operation, Slice) or operation.size_variables or set(operation.steps) != {1}:
        return False
    type = equation.operands[0].type
    is_large = not type.variables and type.estimated_size >= tuning.SHORTEST_SHIFTED_AXIS
    return is_large and 2 * estimate(operation.shape) > type.estimated_size


def _within(window: _Window, part: Slice) -> _Window:
    """A window of a slice, as one of the array behind it."""
    return tuple(a + b for a, b in zip(window[0], part.starts, strict=True)), window[1]


def _is_repeatable(equation: Equation) -> bool:
    if not isinstance(equation.operation, Elementwise) or equation.operation.can_fail:
        return False
    return not (equation.results[0].type.is_small or equation.results[0].type.variables)


def _work_behind(equations: Sequence[Equation]) -> dict[Atom, int]:
    """For each element of an elementwise result, the work since the last other operation."""
    work: dict[Atom, int] = {}
    for equation in filter(_is_repeatable, equations):
        (x,) = equation.results
        own = equation_work(equation) // max(x.type.estimated_size, 1)
        total = own + sum(work.get(y, 0) for y in set(equation.operands))
        work[x] = min(total, tuning.CALLBACK_WORK)  # Shared work makes the sum explode.
    return work


def _repeated(equations: Sequence[Equation], outputs: Sequence[Atom]) -> dict[Atom, Equation]:
    """The slices, and the elementwise results, that their users compute for themselves."""
    work = _work_behind(equations)
    stored = set(outputs)
    windows: dict[Atom, set[_Window]] = defaultdict(set)
    repeated: dict[Atom, Equation] = {}
    depths: dict[Atom, int] = defaultdict(int)  # The longest chain of repeated users.
    for equation in reversed(equations):
        is_candidate = _is_repeatable(equation) or _takes_most(equation)
        if not is_candidate or depths[equation.results[0]] >= tuning.LONGEST_SHIFTED_CHAIN:
            stored.update(equation.uses)
            continue
        (x,) = equation.results
        wanted = windows[x]
        if x in work:
            is_cached = x.type.estimated_size * x.type.dtype.itemsize < tuning.CACHED_BYTES
            limit = tuning.MOST_RECOMPUTED_WORK * (1 if is_cached else tuning.COST_BEYOND_THE_CACHE)
            if x in stored or wanted == {_whole(x)} or (len(wanted) - 1) * work[x] > limit:
                wanted = {_whole(x)}
            else:
                repeated[x] = equation
            for y in equation.operands:
                windows[y].update(wanted)
        else:
            repeated[x] = equation
            wanted = wanted | {_whole(x)} if x in stored else wanted
            windows[equation.operands[0]].update(_within(w, equation.operation) for w in wanted)
        if x in repeated:
            depths.update({y: max(depths[y], depths[x] + 1) for y in equation.operands})
    return repeated


class _Rewriter:
    def __init__(self, equations: Sequence[Equation], repeated: dict[Atom, Equation]) -> None:
        self.repeated = repeated
        self.broadcasts: dict[Atom, Equation] = {
            e.results[0]: e for e in equations if isinstance(e.operation, Broadcast)
        }
        self.equations: list[Equation] = []
        self._parts: dict[tuple[Atom, _Window], Atom] = {}

    def _emit(self, operation: Any, operands: Sequence[Atom], like: Equation) -> Atom:
        return append_equation(self.equations, operation, operands, like.source)

    def _new_part(self, x: Atom, window: _Window, user: Equation) -> Atom:
        if maker := self.repeated.get(x):
            if isinstance(maker.operation, Slice):
                return self.part(maker.operands[0], _within(window, maker.operation), maker)
            operands = [self.part(y, window, maker) for y in maker.operands]
            return self._emit(maker.operation, operands, maker)
        if window == _whole(x):
            return x
        if maker := self.broadcasts.get(x):
            kept: Any = [tuple(side[axis] for axis in maker.operation.kept) for side in window]
            source = self.part(maker.operands[0], tuple(kept), maker)
            return self._emit(maker.operation.replace(shape=window[1]), [source], maker)
        return self._emit(Slice(*window, (1,) * x.type.ndim), [x], user)

    def part(self, x: Atom, window: _Window, user: Equation) -> Atom:
        if x.type.ndim and (x, window) not in self._parts:
            self._parts[x, window] = self._new_part(x, window, user)
        return self._parts.get((x, window), x)


def fuse_through_slices(equations: list[Equation], outputs: Sequence[Atom]) -> Any:
    """The rewritten equations, and the outputs that go with them."""
    sliced = {equation.operands[0] for equation in equations if _takes_most(equation)}
    if not any(_is_repeatable(e) and e.results[0] in sliced for e in equations if sliced):
        return equations, outputs
    rewriter = _Rewriter(equations, _repeated(equations, outputs))
    for equation in equations:
        if not (equation.results and equation.results[0] in rewriter.repeated):
            operands = [rewriter.part(x, _whole(x), equation) for x in equation.operands]
            operation, results = equation.operation, equation.results
            rewriter.equations.append(Equation(operation, operands, results, equation.source))
    return rewriter.equations, [
        rewriter.part(x, _whole(x), rewriter.repeated[x]) if x in rewriter.repeated else x
        for x in outputs
    ]
