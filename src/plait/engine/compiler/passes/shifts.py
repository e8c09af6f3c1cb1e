"""Fusion through `concatenate`, `roll` and `pad`, where they shift a long array by a few rows.

Away from its ends, such an array is a slice of the one that it was made from. So elementwise work
on it is split in three: the two ends, which are small, and the middle, which reads that slice in
place. Light work that comes before a shift is repeated after it, so that both share one loop.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from plait.engine import tuning
from plait.engine.compiler.analysis.costs import equation_work
from plait.engine.ir import Atom, Equation, Var
from plait.engine.ir.program import append_equation, variables_of
from plait.engine.ir.types import is_small
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.shapes import Broadcast, Transpose
from plait.engine.primitives.slices import Concatenate, Slice, UpdateSlice, axis_window


class _Piece(NamedTuple):
    """`length` rows of a result, which are those of `source` from `offset` on."""

    length: int
    source: Atom
    offset: int = 0


def _longest(pieces: Sequence[_Piece]) -> _Piece:
    return max(pieces, key=lambda piece: piece.length)


def _length(x: Atom) -> Any:
    return x.type.shape[0]


def _is_long(x: Atom) -> bool:
    if not x.type.ndim or x.type.variables or _length(x) < tuning.SHORTEST_SHIFTED_AXIS:
        return False
    return is_small((tuning.LONGEST_END, *x.type.shape[1:]))


def _is_most_of(count: int, whole: Atom) -> bool:
    return count >= _length(whole) - 2 * tuning.LONGEST_END


def _pieces(equation: Equation) -> list[_Piece] | None:
    """Those of a slice of a long array, or of a join that is one piece but for its ends."""
    operation, operands = equation.operation, equation.operands
    if isinstance(operation, Concatenate) and not operation.axis and _is_long(equation.results[0]):
        if any(x.type.variables for x in operands):
            return None
        is_shift = any(_is_most_of(_length(x), equation.results[0]) for x in operands)
        return [_Piece(_length(x), x) for x in operands] if is_shift else None
    if not isinstance(operation, Slice | UpdateSlice) or operation.size_variables:
        return None
    x = operands[0]
    if not _is_long(x) or operation.steps[0] != 1 or None in operation.whole_axes(x.type)[1:]:
        return None
    start: Any = operation.starts[0]
    count: Any = operation.shape[0]
    if isinstance(operation, Slice):
        is_end = is_small(operation.shape) and count
        return [_Piece(count, x, start)] if is_end or _is_most_of(count, x) else None
    rest = _Piece(_length(x) - start - count, x, start + count)
    return [_Piece(start, x), _Piece(count, operands[1]), rest] if _is_most_of(count, x) else None


def _work(equation: Equation) -> int:
    return equation_work(equation) // max(equation.results[0].type.estimated_size, 1)


class _Region:
    """Connected slices, joins and elementwise operations, and which results must exist whole.

    `wanted` has what the rest of the program uses, and `broadcasts` its repeats of a single row.
    """

    def __init__(
        self, members: dict[Atom, Equation], wanted: set[Atom], broadcasts: dict[Atom, Equation]
    ) -> None:
        self.members, self.broadcasts = members, broadcasts
        self.whole = {x for x in members if x in wanted}
        self.pieces = {x: pieces for x, e in members.items() if (pieces := _pieces(e))}
        self.computed: set[Atom] = set()  # Elementwise work of the region makes most of each.
        for x in members:
            if x not in self.pieces or _longest(self.pieces[x]).source in self.computed:
                self.computed.add(x)
        self.stored: set[Atom] = set()  # Users read these from memory, and do not compute them.
        # How many rows at the top and at the bottom follow another formula than the middle.
        self.ends: dict[Atom, tuple[int, int]] = {}
        self.equations: list[Equation] = []
        self._parts: dict[tuple[Atom, int, int], Atom] = {}
        self._plan()

    def _ends_of(self, x: Atom) -> tuple[int, int]:
        return (0, 0) if x in self.stored else self.ends.get(x, (0, 0))

    def _is_left_as_is(self, x: Atom) -> bool:
        """Of a result that must exist whole: whether it is a view or a plain copy."""
        is_view = isinstance(self.members[x].operation, Slice)
        return not x.type.is_small and (is_view or x not in self.computed)

    def _store(self, x: Atom) -> None:
        pending = [x]
        while pending:
            if (x := pending.pop()) in self.members and x not in self.stored:
                self.stored.add(x)
                self.whole.add(x)
                pending += self.members[x].operands if self._is_left_as_is(x) else ()

    def _plan(self) -> None:
        for x in [x for x in self.members if x in self.whole and self._is_left_as_is(x)]:
            self._store(x)
        shifts = Counter(p.source for x in self.pieces for p in self.pieces[x] if _is_long(x))
        formulas: dict[Atom, set[tuple[Atom, int]]] = {}  # What a row needs, and from how far away.
        depths: dict[Atom, int] = {}  # The longest chain of members since a stored one.
        for x, equation in self.members.items():
            operands = [y for y in equation.operands if y not in self.stored]
            depths[x] = 1 + max((depths.get(y, 0) for y in operands), default=0)
            if depths[x] >= tuning.LONGEST_SHIFTED_CHAIN:
                self._store(x)
            if x not in self.pieces:
                formulas[x] = {(x, 0)}.union(*(formulas.get(y, ()) for y in operands))
                tops, bottoms = zip(*map(self._ends_of, equation.operands), strict=True)
                self.ends[x] = max(tops), max(bottoms)
            elif not x.type.is_small:
                pieces = self.pieces[x]
                main = pieces.index(_longest(pieces))
                (count, source, offset), start = pieces[main], sum(p.length for p in pieces[:main])
                formula = formulas.get(source, set())
                repeated = shifts[source] * sum(_work(self.members[y]) for y, _ in formula)
                is_deep = max(self._ends_of(source)) >= tuning.LONGEST_END
                if repeated > tuning.MOST_RECOMPUTED_WORK or is_deep:
                    self._store(source)
                formula = set() if source in self.stored else formula
                formulas[x] = {(y, distance + offset - start) for y, distance in formula}
                top, bottom = self._ends_of(source)
                below = max(bottom - (_length(source) - offset - count), 0)
                self.ends[x] = start + max(top - offset, 0), _length(x) - start - count + below

    def saved_passes(self, fusible: set[Atom]) -> int:
        """The copies that vanish, less the results that other work can no longer fuse with."""
        joins = [x for x in self.pieces if not isinstance(self.members[x].operation, Slice)]
        return sum(x not in self.whole for x in joins) - sum(x in fusible for x in self.whole)

    def _emit(self, operation: Any, operands: Sequence[Atom], like: Equation) -> Var:
        return append_equation(self.equations, operation, operands, like.source)

    def _new_part(self, x: Atom, start: int, count: int) -> Atom:
        equation = self.members[x]
        if x not in self.pieces:
            operands = [self._part(y, start, count, equation) for y in equation.operands]
            return self._emit(equation.operation, operands, equation)
        parts, first = [], 0
        for length, source, offset in self.pieces[x]:
            low, high = max(start, first), min(start + count, first + length)
            if low < high:
                parts.append(self._part(source, offset + low - first, high - low, equation))
            first += length
        return self._emit(Concatenate(0), parts, equation) if parts[1:] else parts[0]

    def _part(self, x: Atom, start: int, count: int, user: Equation) -> Atom:
        """`count` rows of `x`, from `start` on."""
        is_there = x not in self.members or x in self.stored
        if not x.type.ndim or (is_there and count == _length(x)):
            return x
        if (key := (x, start, count)) not in self._parts:
            if not is_there:
                self._parts[key] = self._new_part(*key)
            elif repeat := self.broadcasts.get(x):
                shorter = repeat.operation.replace(shape=(count, *x.type.shape[1:]))
                self._parts[key] = self._emit(shorter, repeat.operands, user)
            else:
                window = axis_window(x.type.shape, 0, start, count)
                self._parts[key] = self._emit(Slice(*window), [x], user)
        return self._parts[key]

    def rewritten(self) -> dict[Atom, list[Equation]]:
        """For each member, what takes its place."""
        split = [x for x in self.members if x in self.whole and not self._is_left_as_is(x)]
        # With the same ends, the middles have one length, and can share a loop.
        ends: dict[int, tuple[int, int]] = {}
        for x in split:
            (top, bottom), own = ends.get(_length(x), (0, 0)), self.ends.get(x, (0, 0))
            ends[_length(x)] = max(top, own[0]), max(bottom, own[1])
        replacements = {x: [e] if x in self.whole else [] for x, e in self.members.items()}
        for x in split:
            self.equations = replacements[x] = []
            top, bottom = ends[_length(x)]
            spans = [(0, top), (top, _length(x) - top - bottom), (_length(x) - bottom, bottom)]
            keys = [(x, start, count) for start, count in spans if count]
            self._parts.update({key: self._new_part(*key) for key in keys})
            join = Concatenate(0) if keys[1:] else Transpose(tuple(range(x.type.ndim)))
            parts, original = [self._parts[key] for key in keys], self.members[x]
            self.equations.append(Equation(join, parts, original.results, original.source))
        return replacements


def _connected(members: dict[Atom, Equation]) -> list[dict[Atom, Equation]]:
    """The members in regions, which share no results. It is a union-find."""
    leaders: dict[Atom, Atom] = {}

    def leader(x: Atom) -> Atom:
        while (next_up := leaders.setdefault(x, x)) is not x:
            leaders[x] = leaders[next_up]
            x = leaders[x]
        return x

    for x, equation in members.items():
        for y in filter(members.__contains__, equation.operands):
            leaders[leader(x)] = leader(y)
    regions: dict[Atom, dict[Atom, Equation]] = {}
    for x, equation in members.items():
        regions.setdefault(leader(x), {})[x] = equation
    return list(regions.values())


def _is_member(equation: Equation) -> bool:
    if isinstance(equation.operation, Elementwise):
        return _is_long(equation.results[0]) and not equation.operation.can_fail
    return _pieces(equation) is not None


def read_shifts_in_place(equations: list[Equation], outputs: Sequence[Atom]) -> list[Equation]:
    joins = (e for e in equations if isinstance(e.operation, Concatenate | UpdateSlice))
    if not any(map(_pieces, joins)):
        return equations
    members: dict[Atom, Equation] = {e.results[0]: e for e in equations if _is_member(e)}
    others = [e for e in equations if not (e.results and e.results[0] in members)]
    wanted: set[Atom] = {*variables_of(outputs), *(var for e in others for var in e.uses)}
    cut = (e for e in others if not (e.operation.subprograms or e.operation.is_view))
    fusible: set[Atom] = {x for e in cut for x in e.operands if _is_long(x)}
    broadcasts: dict[Atom, Equation] = {
        e.results[0]: e
        for e in others
        if isinstance(e.operation, Broadcast) and 0 not in e.operation.kept
    }
    replacements: dict[Atom, list[Equation]] = {}
    for region in _connected(members):
        work = [_work(e) for e in region.values() if isinstance(e.operation, Elementwise)]
        # Beside heavy work a copy does not count, and the code for the ends would be long.
        is_light = 0 < len(work) <= tuning.MOST_SHIFTED_OPERATIONS
        if not is_light or max(work) > tuning.MOST_RECOMPUTED_WORK:
            continue
        if (plan := _Region(region, wanted, broadcasts)).saved_passes(fusible) > 0:
            replacements |= plan.rewritten()
    return [new for e in equations for new in replacements.get(e.results and e.results[0], [e])]  # type: ignore[arg-type]
