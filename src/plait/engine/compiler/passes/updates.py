"""Putting updates of arrays in the form and the order in which they copy least."""

from __future__ import annotations

from collections.abc import Sequence

from plait.engine import tuning
from plait.engine.ir import Atom, Equation, Var
from plait.engine.ir.types import is_small
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.slices import Slice, UpdateSlice, axis_window


def _is_ordered(equation: Equation) -> bool:
    """Whether it must keep its place among effects and checks."""
    operation = equation.operation
    is_check = operation.can_fail and not equation.results
    return operation.has_effects or operation.calls_python or is_check


def _readers_first(stretch: Sequence[Equation]) -> list[Equation] | None:
    """`stretch` starts with an update. Move that and its dependents to the end, if that is safe."""
    x, later = stretch[0].operands[0], set(stretch[0].results)
    early, late = [], [stretch[0]]
    for equation in stretch[1:]:
        if later.isdisjoint(equation.uses):
            early.append(equation)
            if x in equation.operands[: equation.operation.updates_in_place]:
                return None  # Two updates of one array need a copy anyway.
        else:
            later.update(equation.results)
            late.append(equation)
            if x in equation.uses or _is_ordered(equation):
                return None
    may_fail = any(equation.operation.can_fail for equation in late)
    return None if may_fail and any(map(_is_ordered, early)) else early + late


def delay_updates(equations: Sequence[Equation]) -> list[Equation]:
    """An update waits for later reads of the old array, as in a swap. It then needs no copy."""
    equations = list(equations)
    last_use: dict[Atom, int] = {var: k for k, e in enumerate(equations) for var in e.uses}
    for k in reversed(range(len(equations))):
        update = equations[k]
        if not update.operation.updates_in_place or update.results[0].type.is_small:
            continue
        end = last_use.get(update.operands[0], k) + 1
        is_near = 1 < end - k <= tuning.LONGEST_DELAY
        if is_near and (stretch := _readers_first(equations[k:end])):
            equations[k:end] = stretch
            for position, equation in enumerate(stretch, k):
                last_use.update({x: position for x in equation.uses if last_use[x] < end})
    return equations


def _by_rows(equation: Equation, computed: set[Var]) -> list[Equation]:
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


def update_by_rows(equations: Sequence[Equation]) -> list[Equation]:
    """An update of most of an array becomes one of whole rows, by rows that are updated themselves.

    Each row then gets its border while it is in the cache, on the thread that computes it.
    """
    computed = {e.results[0] for e in equations if isinstance(e.operation, Elementwise)}
    return [part for equation in equations for part in _by_rows(equation, computed)]
