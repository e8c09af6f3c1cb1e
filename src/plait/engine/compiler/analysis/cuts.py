"""Along which axis to cut each operation on large arrays into rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from plait.engine import tuning
from plait.engine.compiler.analysis.nests import Nest
from plait.engine.core.primitive import Axes
from plait.engine.ir import Atom, Dim, Equation, Var
from plait.engine.ir.types import is_small
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.contractions.windows import Windows
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.linalg.base import OnMatrices
from plait.engine.primitives.reductions import Reduce
from plait.engine.primitives.shapes import Broadcast, Iota, Transpose, renumbered
from plait.engine.primitives.slices import Concatenate, Slice


class Cut(NamedTuple):
    """An equation as `extent` rows. An axis of `None` means a whole operand or a folded result.

    `seeds` gives, for a folded result that does not start from the identity, its first operand.
    """

    extent: Dim
    operand_axes: Sequence[int | None]
    result_axes: Sequence[int | None]
    folds: Sequence[Any]
    seeds: dict[int, int]
    axes: Axes | None = None
    label: int = 0


def is_all_small(equation: Equation) -> bool:
    return all(x.type.is_small for x in (*equation.results, *equation.operands))


def _cut_along(equation: Equation, axes: Axes, label: int) -> Cut:
    places = [
        [list(labels).index(label) if label in labels else None for labels in side]
        for side in (axes.operands, axes.results)
    ]
    atoms = zip((*equation.operands, *equation.results), places[0] + places[1], strict=True)
    extent = next(x.type.shape[axis] for x, axis in atoms if axis is not None)
    seeds = {0: 0} if axes.accumulates and places[1][0] is None else {}
    return Cut(extent, places[0], places[1], [axes.fold] * len(places[1]), seeds, axes, label)


def _cut_of_nest(equation: Equation) -> Cut:
    nest = equation.operation
    whole, stacked = nest.captured + nest.carried, len(equation.results) - nest.carried
    return Cut(
        nest.length,
        [*[None] * whole, *[0] * (len(equation.operands) - whole)],
        [*[None] * nest.carried, *[0] * stacked],
        [*nest.folds, *[None] * stacked],
        {k: nest.captured + k for k in range(nest.carried)},
    )


def _is_short(cut: Cut) -> bool:
    return isinstance(cut.extent, int) and cut.extent <= tuning.SHORT_AXIS


def _joins_large_rows(equation: Equation) -> bool:
    """Such a join floats too: needed whole, it has its parts computed straight into it."""
    operation = equation.operation
    if not isinstance(operation, Concatenate):
        return False
    return not is_small(equation.results[0].type.shape[operation.axis :])


def _stack_axes(equations: Sequence[Equation]) -> dict[Any, int]:
    """For what becomes a stack of matrices to multiply or factorize, the axis of that stack."""
    axes: dict[Any, int] = {}
    for equation in reversed(equations):
        operation = equation.operation
        if isinstance(operation, Dot | OnMatrices) and not is_all_small(equation):
            labels = operation.axes(*[x.type for x in equation.operands]).operands
            for x, own in zip(equation.operands, labels, strict=True):
                if len(own) > 2 and own[0] is not None and own[-2] is None:
                    axes[x] = 0
        elif isinstance(operation, Transpose | Elementwise) and equation.results[0] in axes:
            axis = axes[equation.results[0]]
            axis = operation.order[axis] if isinstance(operation, Transpose) else axis
            axes.update({x: axis for x in equation.operands if x.type.ndim})
    return axes


class Cuts:
    """The cuts of one program's equations, which follow the order of memory.

    Views, and arrays that are functions of the position alone, are "floating": a consumer
    recomputes the row that it needs, so they take no memory and never come between two loops.
    """

    def __init__(self, equations: Sequence[Equation], orders: dict[Var, tuple[int, ...]]) -> None:
        # For what is not dense in C order: its axes, from the outermost in memory.
        self.orders: dict[Any, tuple[int, ...]] = orders
        self._gapped: set[Any] = set(orders)  # Even their rows may have gaps.
        self.chosen: dict[Equation, Cut] = {}
        self.floating: dict[Any, tuple[Equation, Axes]] = {}
        self._depths: dict[Any, int] = {}
        self._repeated: set[Any] = set()  # They have no order of memory to speak of.
        self._generated: set[Any] = set()  # They read no large array.
        self._computed: set[Any] = set()  # A loop makes them, or what they are views of.
        elementwise = (e for e in equations if isinstance(e.operation, Elementwise))
        self._read_whole = {x for equation in elementwise for x in equation.operands}
        self._choices: dict[Any, tuple[Any, Cut | None]] = {}  # Equal equations are cut alike.
        self._stack_axes = _stack_axes(equations)
        for equation in equations:
            if isinstance(equation.operation, Nest):
                if equation.operation.is_independent:
                    self.chosen[equation] = _cut_of_nest(equation)
            elif not is_all_small(equation):
                self._consider(equation)
            is_view = equation.operation.is_view and equation.operands[0] in self._computed
            if is_view or equation in self.chosen:
                self._computed.update(equation.results)

    def order(self, atom: Atom) -> tuple[int, ...]:
        return self.orders.get(atom) or tuple(range(atom.type.ndim))

    def is_dense(self, atom: Atom) -> bool:
        """Whether it is expected in C order without gaps. A floating value may not exist whole."""
        return atom not in self.orders and atom not in self.floating

    def row_order(self, atom: Atom, axis: int) -> tuple[int, ...] | None:
        """That of its rows along `axis`, unless they are expected dense in C order."""
        order = renumbered(self.order(atom), axis)
        is_dense = self.order(atom)[0] == axis and atom not in self._gapped
        return None if is_dense and list(order) == sorted(order) else order

    def _consider(self, equation: Equation) -> None:
        operation = equation.operation
        if isinstance(operation, Transpose):
            inner = self.order(equation.operands[0])
            self.orders[equation.results[0]] = tuple(map(operation.order.index, inner))
        elif isinstance(operation, Slice):
            self.orders[equation.results[0]] = self.order(equation.operands[0])
        elif isinstance(operation, Windows):
            split = operation.axis
            self.orders[equation.results[0]] = tuple(
                new
                for old in self.order(equation.operands[0])
                for new in ((old, old + 1) if old == split else (old + (old > split),))
            )
            self._gapped.add(equation.results[0])
        if isinstance(operation, Transpose | Slice):
            (x,) = equation.operands
            cuts_rows = isinstance(operation, Slice) and None in operation.whole_axes(x.type)[2:]
            if cuts_rows or x in self._gapped:
                self._gapped.add(equation.results[0])
        atoms = (*equation.operands, *equation.results)
        if isinstance(operation, Elementwise):
            self._order_for_stack(equation)
        key = operation, *[(x.type.key, self.orders.get(x), x in self._repeated) for x in atoms]
        if (choice := self._choices.get(key)) is None:
            choice = self._choices[key] = self._choose(equation)
        axes, cut = choice
        if cut is None:
            return
        self._try_floating(equation, axes)
        if operation.is_view or _joins_large_rows(equation):
            return
        self.chosen[equation] = cut
        for var, axis in zip(equation.results, cut.result_axes, strict=True):
            if axis:
                self.orders[var] = (axis, *(a for a in range(var.type.ndim) if a != axis))

    def _order_for_stack(self, equation: Equation) -> None:
        """A result that no operand's order decides is laid out for the stack that it goes into."""
        (result,) = equation.results
        is_free = all(x.type.is_small or x in self._repeated for x in equation.operands)
        if is_free and (axis := self._stack_axes.get(result)):
            self.orders[result] = (axis, *(a for a in range(result.type.ndim) if a != axis))

    def _choose(self, equation: Equation) -> tuple[Any, Cut | None]:
        """The outermost axis in memory, unless it is short and the only other one is not."""
        axes = equation.operation.axes(*[x.type for x in equation.operands])
        if axes is None or not (ranking := self._rank_labels(equation, axes)):
            return axes, None
        cuts = [_cut_along(equation, axes, label) for label in ranking]
        outer, *inner = [cut for cut in cuts if cut.extent != 1] or cuts
        prefers_inner = len(inner) == 1 and _is_short(outer) and not _is_short(inner[0])
        return axes, inner[0] if prefers_inner else outer

    def _rank_labels(self, equation: Equation, axes: Axes) -> list[int]:
        """The labels, in the memory order of the largest array that has no other axes."""
        atoms = zip(
            (*equation.operands, *equation.results), (*axes.operands, *axes.results), strict=True
        )

        def weight(entry: tuple[Atom, Any]) -> Any:
            atom, labels = entry
            is_whole = None not in labels or isinstance(equation.operation, Reduce)
            return is_whole, atom not in self._repeated, atom.type.estimated_size

        ranked = sorted(atoms, key=weight, reverse=True)
        labels = (labels[axis] for atom, labels in ranked for axis in self.order(atom))
        return [label for label in dict.fromkeys(labels) if label is not None]

    def _leaves_out_most(self, equation: Equation) -> bool:
        """Whether it slices less than half out of an array in memory that has large rows.

        Such a slice must not float: a loop would then take the whole rows as its operands.
        """
        (x,), (part,) = equation.operands, equation.results
        is_stored = not (x in self._computed or x in self._repeated) and not x.type.row().is_small
        is_read_anyway = x in self._read_whole
        return (
            is_stored
            and not is_read_anyway
            and 2 * part.type.estimated_size < x.type.estimated_size
        )

    def _try_floating(self, equation: Equation, axes: Axes) -> None:
        operation, operands = equation.operation, equation.operands
        generated = all(x.type.is_small or x in self._generated for x in operands)
        cheap = generated and isinstance(operation, Iota | Elementwise) and not operation.can_fail
        if not (cheap or operation.is_view or _joins_large_rows(equation)):
            return
        if isinstance(operation, Slice) and self._leaves_out_most(equation):
            return
        depth = 1 + sum(self._depths.get(x, 0) for x in operands)
        if depth <= tuning.DEEPEST_RECOMPUTATION:
            (result,) = equation.results
            self.floating[result], self._depths[result] = (equation, axes), depth
            if generated:
                self._generated.add(result)
            if generated or isinstance(operation, Broadcast) or operands[0] in self._repeated:
                self._repeated.add(result)

    def recomputation(self, atom: Atom, axis: int | None) -> tuple[Equation, Cut] | None:
        """How a consumer can compute one row of `atom` along `axis` for itself."""
        if axis is None or atom not in self.floating:
            return None
        equation, axes = self.floating[atom]
        label = axes.results[0][axis]
        return None if label is None else (equation, _cut_along(equation, axes, label))

    def sources(self, equation: Equation, cut: Cut) -> list[tuple[Atom, int | None]]:
        """What one row reads, apart from its seeds: each value, and the axis that it is cut on."""
        found: list[tuple[Atom, int | None]] = []
        sizes = [*equation.operation.size_variables]
        for x in (*equation.operands, *equation.results):
            sizes += x.type.variables
        for k, (atom, axis) in enumerate(zip(equation.operands, cut.operand_axes, strict=True)):
            if atom in self.floating and (recomputed := self.recomputation(atom, axis)):
                found += self.sources(*recomputed)
            elif isinstance(atom, Var) and atom.equals is not None:
                sizes += getattr(atom.equals, "variables", ())
            elif k not in cut.seeds.values():
                found.append((atom, axis))
        return [*((size, None) for size in sizes), *found] if sizes else found
