"""Which operations of a traced field can switch as its state or its time moves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from plait.engine.ir import Equation, Literal, Program, Var
from plait.engine.ir.kinds import kind_of
from plait.engine.primitives.arithmetic import Add, Divide, Multiply, Subtract
from plait.engine.primitives.conversions import Convert, StopGradient
from plait.engine.primitives.elementwise import Elementwise, Piecewise, Predicate
from plait.engine.primitives.logic import Equal, Where
from plait.engine.primitives.ordering.sorting import SearchSorted
from plait.engine.primitives.shapes import Broadcast, Rearrangement
from plait.experimental.ode._switch_rules import ORDERINGS, can_switch, is_continuous, is_extremum


class Dataflow:
    """What depends on the state or the time, and what the slope depends on.

    A variable is `varying` if it depends on them at all, and `moving` if it does so continuously.
    It is `needed` if it reaches a needed output. `stop_gradient` ends the last two, except where
    plait itself has put one before a search for positions. All that a program computes counts as
    varying if it `is_nested` in a branch or a loop, since it is not known outside.
    """

    def __init__(
        self,
        program: Program,
        moving: Sequence[bool],
        varying: Sequence[bool],
        needed: Iterable[bool],
        is_nested: bool = False,
    ) -> None:
        self.program, self.is_nested = program, is_nested
        self._users: dict[Any, list[Equation]] = defaultdict(list)
        for equation in program.equations:
            for atom in equation.operands:
                self._users[atom].append(equation)
        self.moving: set[Any] = set(compress(program.inputs, moving))
        self.varying: set[Any] = set(compress(program.inputs, varying))
        for equation in program.equations:
            if (
                is_nested
                or self.varying.intersection(equation.uses)
                or equation.operation.has_effects
            ):
                self.varying.update(equation.results)
            is_flat = isinstance(equation.operation, Piecewise) and not self.is_bypassed(equation)
            if self.moving.intersection(equation.uses) and not is_flat:
                self.moving.update(x for x in equation.results if x.type.is_inexact)
        self.needed: set[Any] = set(compress(program.outputs, needed))
        for equation in reversed(program.equations):
            is_cut = isinstance(equation.operation, StopGradient) and not self.is_bypassed(equation)
            if self.needed.intersection(equation.results) and not is_cut:
                self.needed.update(equation.uses)

    def _feeds(self, var: Var, is_wanted: Callable[[Equation], bool]) -> bool:
        """Whether a wanted equation takes `var`, in any arrangement or precision."""
        return any(
            self._feeds(user.results[0], is_wanted)
            if isinstance(user.operation, Rearrangement | Convert)
            else is_wanted(user)
            for user in self._users[var]
        )

    def _picks_winner(self, equation: Equation) -> bool:
        """Whether an extremum is compared with the candidates, as in `argmax`."""
        return is_extremum(equation.operation) and self._feeds(
            equation.results[0], lambda user: isinstance(user.operation, Equal)
        )

    def is_bypassed(self, equation: Equation) -> bool:
        def finds_positions(user: Equation) -> bool:
            searches = isinstance(user.operation, (SearchSorted, *ORDERINGS))
            return searches or self._picks_winner(user)

        is_stop = isinstance(equation.operation, StopGradient)
        return is_stop and self._feeds(equation.results[0], finds_positions)

    def matters(self, equation: Equation) -> bool:
        is_needed = self.needed.intersection(equation.results)
        return bool(is_needed and self.moving.intersection(equation.uses))

    def has_steady_sizes(self, equation: Equation) -> bool:
        sizes = [size for x in equation.operands for size in x.type.variables]
        return self.varying.isdisjoint([*sizes, *equation.operation.size_variables])

    def switches(self, equation: Equation) -> bool:
        kinds = "".join(kind_of(x.type.dtype) for x in equation.operands)
        has_no_threshold = isinstance(equation.operation, Elementwise) and any(
            isinstance(x, Literal) and not np.isfinite(x.value).any() for x in equation.operands
        )
        is_possible = can_switch(equation.operation, kinds) and not has_no_threshold
        return is_possible and self.matters(equation)

    def is_kink(self, equation: Equation) -> bool:
        """Whether the field is provably continuous across the switches of `equation`."""
        if isinstance(equation.operation, Predicate):
            return _is_seamless(self.program, equation)
        is_steady = is_continuous(equation.operation, len(equation.operands))
        return is_steady and not self._picks_winner(equation)


class _Terms:
    """The value of each variable at one element: a NumPy scalar, or else a symbol."""

    def __init__(self, symbols: dict[Any, object], pinned: dict[Any, Any]) -> None:
        self._symbols, self._values = symbols, dict(pinned)

    def read(self, atom: Any) -> Any:
        if isinstance(atom, Literal) and not atom.value.ndim:
            return atom.value[()]
        value = self._values.get(atom, atom)
        return self.read(value) if isinstance(value, Literal) and value is not atom else value

    def run(self, equation: Equation) -> None:
        if equation.results[0] not in self._values:
            operands = list(map(self.read, equation.operands))
            self._values[equation.results[0]] = self._apply(equation.operation, operands)

    def _apply(self, operation: Any, operands: list[Any]) -> Any:
        is_number = [isinstance(x, np.generic) for x in operands]
        is_zero = [flag and x == 0 for flag, x in zip(is_number, operands, strict=True)]
        if isinstance(operation, Broadcast):
            return operands[0]
        if all(is_number) and not operation.can_fail:
            with np.errstate(all="ignore"):
                return np.asarray(operation.evaluate(*map(np.asarray, operands)))[()]
        if isinstance(operation, Where) and is_number[0]:
            return operands[1 if operands[0] else 2]
        if isinstance(operation, Subtract) and operands[0] is operands[1]:
            return np.float64(0)
        if isinstance(operation, Multiply | Divide) and any(
            is_zero[: 1 + (operation == Multiply())]
        ):
            return np.float64(0)
        if isinstance(operation, Add) and any(is_zero):
            return operands[is_zero[0]]
        return self._symbols.setdefault((operation, *operands), object())


def _is_seamless(program: Program, comparison: Equation) -> bool:
    """Whether either outcome gives the same values where the operands are equal, as in `relu`."""
    x, y = sorted(comparison.operands, key=lambda atom: isinstance(atom, Literal))
    symbols: dict[Any, object] = {}
    sides = [_Terms(symbols, {x: y, comparison.results[0]: np.bool_(flag)}) for flag in (0, 1)]

    def agree(atom: Any) -> bool:
        first, second = (side.read(atom) for side in sides)
        are_numbers = isinstance(first, np.generic) and isinstance(second, np.generic)
        return first is second or (are_numbers and bool(first == second))

    for equation in program.equations:
        operation = equation.operation
        repeats_scalar = isinstance(operation, Broadcast) and not operation.kept
        if isinstance(operation, Elementwise) or repeats_scalar:
            for side in sides:
                side.run(equation)
        elif not all(map(agree, equation.uses)):
            return False
    return all(map(agree, program.outputs))
