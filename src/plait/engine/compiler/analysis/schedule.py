"""Which cut equations share a loop, and the order of loops and other equations.

Each equation gets a time: even if it runs alone, odd if it is cut. Those with one odd time and one
extent form a loop. Equations go as early as they can; then connected sets move later, where that
joins them to their consumers.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from plait.engine import tuning
from plait.engine.compiler.analysis.costs import equation_work
from plait.engine.compiler.analysis.cuts import Cut, Cuts
from plait.engine.compiler.analysis.guards import trusts_checks
from plait.engine.compiler.analysis.nests import Nest
from plait.engine.ir import Atom, Equation, Var
from plait.engine.ir.program import variables_of
from plait.engine.ir.types import is_small
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.indexing import Gather, Scatter
from plait.engine.primitives.ordering.sorting import SearchSorted
from plait.engine.primitives.shapes import without
from plait.engine.primitives.slices import UpdateSlice


class Step:
    """An equation to schedule. `needs` says of each earlier step whether they can share a loop."""

    def __init__(self, equation: Equation, cuts: Cuts) -> None:
        self.equation = equation
        self.cut: Cut | None = cuts.chosen.get(equation)
        self.seeds = [equation.operands[k] for k in self.cut.seeds.values()] if self.cut else []
        self.reads: list[tuple[Any, int | None]] = (
            cuts.sources(equation, self.cut) if self.cut else [(v, None) for v in equation.uses]
        )
        self.inputs: list[Atom] = [atom for atom, _ in self.reads] + self.seeds
        self.needs: dict[Step, bool] = {}
        self.users: list[Step] = []
        self.time = 0

    def follow(self, earlier: Step, can_share: bool = False) -> None:
        if earlier not in self.needs:
            earlier.users.append(self)
        self.needs[earlier] = can_share and self.needs.get(earlier, True)

    def overwritten(self) -> Sequence[Atom]:
        operation, operands = self.equation.operation, self.equation.operands
        if isinstance(operation, Nest):
            return operation.operand_parts(operands)[1]
        if (
            self.cut
            and isinstance(operation, UpdateSlice)
            and operation.covers_most(operands[0].type)
        ):
            return ()  # Its rows go to a new array.
        return operands[: operation.updates_in_place]


def _steps(equations: Sequence[Equation], outputs: Sequence[Atom], cuts: Cuts) -> list[Step]:
    """The equations, less the floating ones that nothing needs whole."""
    needed: set[Atom] = set(variables_of(outputs))
    steps = []
    for equation in reversed(equations):
        first = equation.results[0] if equation.results else None
        if first in cuts.floating and first not in needed:
            continue
        steps.append(Step(equation, cuts))
        needed.update(steps[-1].inputs)
    return steps[::-1]


def _link_data(steps: Sequence[Step], outputs: Sequence[Atom]) -> None:
    makers: dict[Atom, tuple[Step, int]] = {}
    uses = Counter([*outputs, *(atom for step in steps for atom in step.inputs)])
    for step in steps:
        cut = step.cut
        for atom, axis in step.reads:
            if atom in makers:
                maker, k = makers[atom]
                aligned = cut and maker.cut and maker.cut.extent == cut.extent and axis is not None
                step.follow(maker, bool(aligned and maker.cut.result_axes[k] == axis))  # type: ignore[union-attr]
        for result, atom in zip(cut.seeds, step.seeds, strict=True) if cut else ():
            if atom in makers:  # Two folds into one array can take turns, row by row.
                maker, k = makers[atom]
                first, fold = maker.cut, cut.folds[result]  # type: ignore[union-attr]
                alike = first and k in first.seeds and fold and first.folds[k] == fold
                step.follow(maker, bool(alike and first.extent == cut.extent and uses[atom] == 1))  # type: ignore[union-attr]
        for k, var in enumerate(step.equation.results):
            makers[var] = step, k


def _link_updates(steps: Sequence[Step]) -> None:
    """An update in place waits for those who read the old value, which saves copying it."""
    readers: dict[Atom, list[Step]] = defaultdict(list)
    viewed: dict[Atom, Atom] = {}
    for step in steps:
        equation = step.equation
        for atom in step.overwritten():
            for reader in () if atom.type.is_small else readers.pop(viewed.get(atom, atom), ()):
                if not (step.cut and reader.cut and not step.seeds):
                    step.follow(reader)
        for atom, _ in step.reads:
            if not atom.type.is_small:
                readers[viewed.get(atom, atom)].append(step)
        if not step.cut and (equation.operation.is_view or isinstance(equation.operation, Gather)):
            source = equation.operands[0]
            viewed[equation.results[0]] = viewed.get(source, source)


def _link_effects(steps: Sequence[Step]) -> None:
    """Effects keep their order with each other and with checks, and checks with what they guard."""
    barrier = None
    checks: list[Step] = []
    for step in steps:
        operation = step.equation.operation
        is_barrier = operation.has_effects or operation.calls_python
        is_barrier = is_barrier or (operation.can_fail and not step.equation.results)
        if barrier:
            read = [*step.equation.operands, *step.inputs]  # Also through views that it recomputes.
            if is_barrier or operation.can_fail or trusts_checks(operation, read):
                step.follow(barrier)
        if is_barrier:
            for check in checks:
                step.follow(check)
            barrier, checks = step, []
        elif operation.can_fail:
            checks.append(step)


def _connected_sets(steps: Sequence[Step]) -> list[list[Step]]:
    """The cut steps, by what passes rows from one to another at one time."""
    unseen = set(steps)
    sets = []
    for start in steps:
        if start.cut and start in unseen:
            unseen.remove(start)
            members = [start]
            for step in members:
                for other in (*step.needs, *step.users):
                    if other.time == step.time and other in unseen:
                        unseen.remove(other)
                        members.append(other)
            sets.append(members)
    return sets


def _sink(members: Sequence[Step]) -> None:
    inside = set(members)
    edges = [(u.time, u.needs[step]) for step in members for u in step.users if u not in inside]
    latest = min((time if shares else time - 1 for time, shares in edges), default=None)
    if (latest, True) in edges:
        for step in members:
            step.time = latest  # type: ignore[assignment]


def _bars_lanes(step: Any) -> bool:
    """Whether a loop with this step cannot be vectorised: it scatters, or has an inner loop."""
    atoms = (*step.equation.operands, *step.equation.results)
    pairs = zip(atoms, (*step.cut.operand_axes, *step.cut.result_axes), strict=True)
    scatters = isinstance(step.equation.operation, Scatter) and not atoms[0].type.is_small
    return scatters or any(
        axis is not None and not is_small(without(x.type.shape, axis)) for x, axis in pairs
    )


def _is_worth_a_loop(steps: Sequence[Step]) -> bool:
    work = sum(
        equation_work(step.equation) // max(step.equation.results[0].type.estimated_size, 1)
        for step in steps
        if isinstance(step.equation.operation, Elementwise | SearchSorted)
    )
    return work >= tuning.WORK_WORTH_A_LOOP


def _with_costly_ends_apart(group: list[Step]) -> list[list[Step]]:
    """So that they are vectorised, each `exp` of `exp(a @ exp(x))` gets a loop of its own."""
    barring = set(filter(_bars_lanes, group)) if group[0].cut else set()
    if not barring:
        return [group]
    up_to, from_on = set(barring), set(barring)
    for step in reversed(group):
        if step in up_to:
            up_to.update(step.needs)
    for step in group:
        if not from_on.isdisjoint(step.needs):
            from_on.add(step)
    end = [step for step in group if step not in up_to]
    end = end if _is_worth_a_loop(end) else []
    start = [step for step in group if step in up_to and step not in from_on]
    start = start if _is_worth_a_loop(start) else []
    apart = {*start, *end}
    return list(filter(None, [start, [step for step in group if step not in apart], end]))


def _rows_read(step: Step) -> list[Atom]:
    return [atom for atom, axis in step.reads if axis is not None]


def _related_sets(group: list[Step]) -> list[list[Step]]:
    """The steps of a group, by the arrays that they both touch."""
    touching: dict[Atom, list[Step]] = defaultdict(list)
    arrays = {step: [*_rows_read(step), *step.seeds, *step.equation.results] for step in group}
    for step in group:
        for atom in arrays[step]:
            touching[atom].append(step)
    first: dict[Step, Step] = {}
    sets: dict[Step, list[Step]] = defaultdict(list)
    for start in group:
        pending = [start]
        while pending:
            if (step := pending.pop()) not in first:
                first[step] = start
                pending += [other for atom in arrays[step] for other in touching.pop(atom, ())]
        sets[first[start]].append(start)
    return list(sets.values())


def _in_narrow_parts(group: list[Step]) -> list[list[Step]]:
    """The steps as loops that each read few arrays, with connected steps together if they fit."""
    numbers = {step: k for k, members in enumerate(_connected_sets(group)) for step in members}
    own = {var for step in group for var in step.equation.results}
    parts: list[list[Step]] = [[]]
    arrays: set[Atom] = set()
    for step in sorted(group, key=numbers.__getitem__):
        read = set(_rows_read(step)) - own
        if parts[-1] and len(arrays | read) > max(tuning.MOST_ARRAYS_IN_A_LOOP, len(arrays)):
            parts.append([])
            arrays = set()
        parts[-1].append(step)
        arrays |= read
    return parts if len(parts) > 1 else [group]


def _in_loops(group: list[Step]) -> list[list[Step]]:
    """Steps with one time and one extent, as the loops that they should form."""
    if len(group) == 1:
        return [group]
    sets = _related_sets(group)
    parts = sets if len(sets) > tuning.MOST_UNRELATED_IN_A_LOOP else [group]
    parts = [narrow for part in parts for narrow in _in_narrow_parts(part)]
    return [loop for part in parts for loop in _with_costly_ends_apart(part)]


def schedule(
    equations: Sequence[Equation], outputs: Sequence[Atom], cuts: Cuts
) -> list[list[Step]]:
    """In order, each loop's steps, and each step that runs alone in a list of its own."""
    steps = _steps(equations, outputs, cuts)
    if not cuts.chosen:
        return [[step] for step in steps]
    _link_data(steps, outputs)
    _link_updates(steps)
    _link_effects(steps)
    for step in steps:
        waits = [e.time + bool(e.cut and not shares) for e, shares in step.needs.items()]
        earliest = max(waits, default=0)
        step.time = earliest + (earliest + bool(step.cut)) % 2
    for members in sorted(_connected_sets(steps), key=lambda members: -members[0].time):
        _sink(members)
    groups: dict[Any, list[Step]] = defaultdict(list)
    for step in sorted(steps, key=lambda step: step.time):
        groups[(step.time, step.cut.extent) if step.cut else step].append(step)
    return [loop for group in groups.values() for loop in _in_loops(group)]


def leaving_results(groups: Sequence[Sequence[Step]], outputs: Sequence[Atom]) -> set[Var]:
    """The variables that are needed outside the group that makes them."""
    leaving: set[Any] = set(outputs)
    for group in groups:
        own = {var for step in group for var in step.equation.results}
        leaving.update(atom for step in group for atom in step.inputs if atom not in own)
    return leaving
