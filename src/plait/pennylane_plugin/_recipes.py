"""Hashable recipes for plait's circuits, which leave out the values of parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import plait.numpy as pnp
from plait import quantum
from plait.quantum._operators.recording import stop_recording

Word = tuple[tuple[Any, str], ...]  # Pairs of a wire and a letter.


class Slot(NamedTuple):
    """A parameter: a whole operand, or an `entry` of each example of it, in row-major order."""

    operand: int
    entry: int | None = None


class Outcomes(NamedTuple):
    """`table[k]`, where the mid-circuit measurements numbered `sources` spell `k`."""

    sources: tuple[int, ...]
    table: tuple[Any, ...]
    dtype: np.dtype  # Tables of 1, 1.0 and True are equal, but their samples are not.


class Recipe(NamedTuple):
    """The call of `make` on `arguments`, each of which is fixed, a slot, outcomes or a recipe."""

    make: Callable[..., Any]
    arguments: tuple[Any, ...]


class GateRecipe(NamedTuple):
    """`make(*parameters, *settings, wires)` or its inverse, where `controls` have the `values`."""

    make: Any
    parameters: tuple[Slot, ...]
    wires: tuple[Any, ...]
    settings: tuple[Any, ...] = ()
    controls: tuple[Any, ...] = ()
    values: tuple[bool, ...] = ()
    inverted: bool = False


class Cook:
    """Follows recipes inside a plait circuit. A `batched` operand has examples on its first axis.

    An operand whose entries are taken may also be a list of scalars.
    """

    def __init__(self, operands: Sequence[Any], batched: Sequence[bool]) -> None:
        self.operands, self.batched = operands, batched
        self.outcomes: list[Any] = []
        self._entries: dict[int, Any] = {}

    def _parameter(self, slot: Slot) -> Any:
        number, entry = slot
        value = self.operands[number]
        if entry is None:
            return value
        if number not in self._entries:
            if self.batched[number]:
                value = value.reshape(len(value), -1).T
            self._entries[number] = value if self.batched[number] else _flat(value)
        return self._entries[number][entry]

    def _gate(self, recipe: GateRecipe) -> Any:
        gate = recipe.make(*map(self._parameter, recipe.parameters), *recipe.settings, recipe.wires)
        gate = quantum.Adjoint(gate) if recipe.inverted else gate
        return quantum.Controlled(gate, recipe.controls, recipe.values) if recipe.controls else gate

    def value(self, part: Any) -> Any:
        if isinstance(part, GateRecipe):
            return self._gate(part)
        if isinstance(part, Recipe):
            return part.make(*map(self.value, part.arguments))
        if isinstance(part, Outcomes):
            index: Any = 0
            for source in part.sources:
                index = 2 * index + self.outcomes[source].astype(int)
            return pnp.asarray(part.table, part.dtype)[index]
        return self._parameter(part) if isinstance(part, Slot) else part

    def apply(self, recipe: Recipe | GateRecipe) -> None:
        if isinstance(recipe, Recipe) and recipe.make is quantum.cond:
            condition, gate = recipe.arguments
            # A branch is a trace of its own, so what it computes must not be kept for later.
            quantum.cond(self.value(condition), Cook(self.operands, self.batched).apply)(gate)
        elif recipe.make is quantum.measure:
            self.outcomes.append(self.value(recipe))
        else:
            self.value(recipe)


def _flat(value: Any) -> Any:
    return value if isinstance(value, list) else value.reshape(-1)


# What recipes make, where plait's own constructor takes other arguments.


def postselect(bits: Sequence[int], wires: Sequence[Any]) -> None:
    for bit, wire in zip(bits, wires, strict=True):
        quantum.measure([wire], postselect=bit)


def prepare(state: Any, wires: Any) -> Any:
    return quantum.StatePrep(state, wires, validate_norm=False)


def pauli_error(p: Any, word: str, wires: Any) -> Any:
    return quantum.PauliError(word, p, wires)


def kraus_channel(*arguments: Any) -> Any:
    return quantum.QubitChannel(arguments[:-1], arguments[-1])


def sparse_observable(values: Any, rows: Any, columns: Any, wires: Any) -> Any:
    """The constructor takes only SciPy's matrices, whose entries cannot be traced."""
    with stop_recording():
        empty = quantum.SparseHamiltonian(scipy.sparse.csr_matrix((2 ** len(wires),) * 2), wires)
    values, rows, columns = map(pnp.asarray, (values, rows, columns))
    return empty.replace(data=(values,), rows=rows, columns=columns)


def pauli_sum(coefficients: Any, words: Sequence[Word]) -> Any:
    def product(word: Word) -> Any:
        factors = [getattr(quantum, letter)([wire]) for wire, letter in word]
        return quantum.Prod(*factors) if len(factors) > 1 else (factors or [quantum.Identity()])[0]

    return quantum.Hamiltonian(coefficients, list(map(product, words)))


def bits(*outcomes: Any) -> list[Any]:
    return [outcome != 0 for outcome in outcomes]


class Plan(NamedTuple):
    """All of a tape but the values of its parameters. `sizes` counts those of each example."""

    wires: tuple[Any, ...]
    operations: tuple[Any, ...]
    measurements: tuple[Recipe, ...]
    sizes: tuple[int, ...]
    batched: tuple[bool, ...]
    shots: tuple[int, ...]
    postselect_mode: str
    c_dtype: np.dtype
    is_mixed: bool
