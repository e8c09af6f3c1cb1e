"""Cutting a sub-program into a known half and a linear half, and choosing what passes between."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import compress
from typing import NamedTuple

from plait.engine import tuning
from plait.engine.base.lists import merge, separate
from plait.engine.base.state import using
from plait.engine.core.derivatives import LinearRecording
from plait.engine.core.interpreter import run
from plait.engine.core.traces import EAGER, Recording
from plait.engine.ir import Dim, Equation, Program, Var
from plait.engine.ir.prune import needed_equations, prune
from plait.engine.primitives.indexing import Gather
from plait.engine.primitives.slices import Slice
from plait.engine.transforms.repeatable import repeatable

# Given an equation and the results that are needed of it, whether to save and not recompute them.
Policy = Callable[[Equation, list[Var]], bool]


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
        self, linear_outputs: Sequence[bool], saves: Policy, transient: Collection[Var] = ()
    ) -> Halves:
        """The two halves. `transient` inputs are not at hand for the linear half unless saved."""
        known_outputs, outputs = separate(linear_outputs, self._outputs)
        atoms = [self._linear.atom(x) for x in outputs]
        equations, live = needed_equations(self._linear.equations, atoms, keep_checks=False)
        residuals = [var for var in self._linear.captures if var in live]
        recomputed, saved = self._choose(residuals, saves, transient)
        at_hand = [var for var in self.inputs if var not in transient]
        inputs = [*at_hand, *saved, *self._linear.inputs]
        linear = Program(inputs, [*map(repeatable, recomputed), *equations], atoms)
        twice = {var for equation in recomputed for var in equation.results}
        outputs = [*map(self._known.atom, known_outputs), *saved]
        first = [e if twice.isdisjoint(e.results) else repeatable(e) for e in self.equations]
        known = Program(self.inputs, first, outputs)
        self._linear.close()
        self._known.close()
        return Halves(prune(known)[0], linear, saved)

    def _choose(
        self, residuals: Sequence[Var], saves: Policy, transient: Collection[Var]
    ) -> tuple[list[Equation], list[Var]]:
        given = set(transient)
        definitions = self._known.definitions
        for equation in self.equations:
            if equation.operation.has_effects or equation.operation.calls_python:
                given.update(equation.results)
        while True:
            recomputed, live = needed_equations(
                self.equations, residuals, keep_checks=False, keep_effects=False, given=given
            )
            # A saved value takes the sizes in its type along.
            more = [size for var in given & live for size in var.type.variables]
            for equation in recomputed:
                if saves(equation, needed := [var for var in equation.results if var in live]):
                    more += needed
            more = [var for var in more if var in definitions and var not in given]
            if not more:
                order = [*self.inputs, *definitions]
                return recomputed, list(compress(order, (v in given and v in live for v in order)))
            given.update(result for var in more for result in definitions[var].results)


def save_nothing(equation: Equation, needed: list[Var]) -> bool:
    return False


def save_all_but_views(equation: Equation, needed: list[Var]) -> bool:
    return not equation.operation.is_view


def is_read(equation: Equation) -> bool:
    return isinstance(equation.operation, Gather | Slice)


def save_costly(equation: Equation, needed: list[Var]) -> bool:
    """Save long sums and what else is slow to recompute, and small reads from large arrays."""
    if is_read(equation):
        return (
            needed[0].type.estimated_size
            <= tuning.LARGEST_SAVED_READ
            < equation.operands[0].type.estimated_size
        )
    operation, types = equation.operation, [operand.type for operand in equation.operands]
    is_sum = not (operation.subprograms or operation.updates_in_place)
    return operation.is_costly(*types) or (is_sum and operation.has_free_order(*types))
