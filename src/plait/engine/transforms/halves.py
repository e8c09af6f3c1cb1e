"""Cutting a sub-program into a known half and a linear half, and choosing what passes between."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import singledispatch
from itertools import compress
from typing import Any, NamedTuple

from plait.engine import tuning
from plait.engine.base.lists import merge, separate
from plait.engine.base.state import using
from plait.engine.core.derivatives import LinearRecording
from plait.engine.core.interpreter import run
from plait.engine.core.traces import EAGER, Recording
from plait.engine.ir import Atom, Dim, Equation, Program, Var
from plait.engine.ir.prune import needed_equations, prune
from plait.engine.primitives.indexing import Gather
from plait.engine.primitives.slices import Slice
from plait.engine.transforms.repeatable import repeatable

# Given an equation and the results that are needed of it, whether to save and not recompute them.
Policy = Callable[[Equation, list[Var]], bool]
# Whether an operation must not be repeated, however deep in loops and branches it is.
IsKept = Callable[[Equation], bool]


def meets_python(equation: Equation) -> bool:
    return equation.operation.has_effects or equation.operation.calls_python


class Taped(NamedTuple):
    """Two ways to an equation's results. `first` also gives tapes, which `again` takes."""

    first: Equation
    again: Equation


@singledispatch
def taped(operation: Any, equation: Equation, is_kept: IsKept) -> Taped | None:
    """How to run an equation again, but for the operations inside it that are kept, if any."""
    return None


class Halves(NamedTuple):
    """`known` maps the known inputs to the known outputs and then the `saved` values.

    `linear` maps the known inputs that are still at hand, the saved values and the linear inputs
    to the linear outputs. It recomputes whatever else it needs.
    """

    known: Program
    linear: Program
    saved: list[Var]


class Unzipped:
    """A program's equations, sorted by whether they depend on its linear inputs."""

    def __init__(self, program: Program, is_linear: Sequence[bool]) -> None:
        known_vars, linear_vars = separate(is_linear, program.inputs)
        sizes: dict[Var, Dim] = {}
        with using(Recording(EAGER, embed=True)) as self._known:
            known = self._known.new_inputs_like(known_vars, sizes)
            with using(LinearRecording(self._known)) as self._linear:
                self._linear.embed = True
                linear = self._linear.new_inputs_like(linear_vars, sizes)
                self._outputs = run(program, merge(is_linear, known, linear))
        self.inputs: list[Var] = self._known.inputs
        self.equations: list[Equation] = self._known.equations
        self.linear_outputs = list(map(self._linear.is_linear, self._outputs))

    def divide(
        self,
        linear_outputs: Sequence[bool],
        saves: Policy,
        transient: Sequence[Var] = (),
        is_kept: IsKept = meets_python,
        advances: bool = False,
    ) -> Halves:
        """The two halves. `transient` inputs are not at hand for the linear half unless saved.

        They are a loop's carries, whose next values are the first known outputs. If it `advances`,
        the linear half also gives the next value of each that is saved.
        """
        known_outputs, outputs = separate(linear_outputs, self._outputs)
        atoms = [self._linear.atom(x) for x in outputs]
        results = list(map(self._known.atom, known_outputs))
        equations, live = needed_equations(self._linear.equations, atoms, keep_checks=False)
        live.update(size for var in self._linear.inputs for size in var.type.variables)
        residuals = [var for var in self._linear.captures if var in live]
        tapes = {e: two for e in self.equations if (two := taped(e.operation, e, is_kept))}
        given = set(transient)
        for equation in self.equations:
            if equation in tapes:
                given.update(tapes[equation].first.results[len(equation.results) :])
            elif is_kept(equation):
                given.update(equation.results)
        following = dict(zip(transient, results, strict=False)) if advances else {}
        recomputed, saved = self._choose(residuals, saves, given, tapes, following)
        atoms += [following[var] for var in saved if var in following]
        at_hand = [var for var in self.inputs if var not in transient]
        inputs = [*at_hand, *saved, *self._linear.inputs]
        linear = Program(inputs, [*map(repeatable, recomputed), *equations], atoms)
        twice = {var for equation in recomputed for var in equation.results}
        first = [
            e if twice.isdisjoint(e.results) else repeatable(tapes[e].first if e in tapes else e)
            for e in self.equations
        ]
        known = Program(self.inputs, first, [*results, *saved])
        self._linear.close()
        self._known.close()
        return Halves(prune(known)[0], linear, saved)

    def _choose(
        self,
        residuals: Sequence[Var],
        saves: Policy,
        given: set[Var],
        tapes: dict[Equation, Taped],
        following: dict[Var, Atom],
    ) -> tuple[list[Equation], list[Var]]:
        """The equations that are recomputed, and the values that are saved for them."""
        definitions, wanted = self._known.definitions, set[Atom](residuals)
        equations = [tapes[e].again if e in tapes else e for e in self.equations]
        while True:
            recomputed, live = needed_equations(
                equations, wanted, keep_checks=False, keep_effects=False, given=given
            )
            # A saved value takes the sizes in its type along.
            more = [size for var in given & live for size in var.type.variables]
            for equation in recomputed:
                if saves(equation, needed := [var for var in equation.results if var in live]):
                    more += needed
            more = [var for var in more if var in definitions and var not in given]
            ends = {end for var, end in following.items() if var in live}
            if not more and ends <= wanted:
                firsts = (tapes[e].first if e in tapes else e for e in self.equations)
                order = [*self.inputs, *(var for equation in firsts for var in equation.results)]
                return recomputed, list(compress(order, (v in given and v in live for v in order)))
            given.update(result for var in more for result in definitions[var].results)
            wanted |= ends


def save_nothing(equation: Equation, needed: list[Var]) -> bool:
    return False


def save_all_but_views(equation: Equation, needed: list[Var]) -> bool:
    return not equation.operation.is_view


def is_read(equation: Equation) -> bool:
    return isinstance(equation.operation, Gather | Slice)


def is_small_read(equation: Equation) -> bool:
    """Whether it takes a few elements from a large array."""
    if not is_read(equation):
        return False
    part, whole = equation.results[0].type, equation.operands[0].type
    return part.estimated_size <= tuning.LARGEST_SAVED_READ < whole.estimated_size


def save_costly(equation: Equation, needed: list[Var]) -> bool:
    """Save long sums and what else is slow to recompute, and small reads from large arrays."""
    if is_read(equation):
        return is_small_read(equation)
    operation, types = equation.operation, [operand.type for operand in equation.operands]
    is_sum = not (operation.subprograms or operation.updates_in_place)
    return operation.is_costly(*types) or (is_sum and operation.has_free_order(*types))
