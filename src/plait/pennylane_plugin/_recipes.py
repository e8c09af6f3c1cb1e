"""A PennyLane tape as a hashable recipe for a plait circuit, apart from its parameters."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pennylane
from pennylane import measurements as theirs
from pennylane import ops

import plait.numpy as pnp
from plait import quantum
from plait.pennylane_plugin._entries import ByEntries, assembled
from plait.pennylane_plugin._names import GATES_IN_PLAIT

_MOMENTS = {theirs.ExpectationMP: quantum.expval, theirs.VarianceMP: quantum.var}
_OF_WIRES = {theirs.DensityMatrixMP: quantum.density_matrix, theirs.PurityMP: quantum.purity}
_HERMITIAN_GATES = pennylane.X, pennylane.Y, pennylane.Z, pennylane.H, pennylane.Identity
DIFFERENTIABLE = (*_MOMENTS, *_OF_WIRES, theirs.ProbabilityMP, theirs.StateMP, theirs.VnEntropyMP)


@dataclass(frozen=True)
class Slot:
    """The parameter with this number, among all of a tape's."""

    number: int


@dataclass(frozen=True)
class Outcomes:
    """`table[k]`, where the mid-circuit measurements numbered `sources` spell `k`."""

    sources: tuple[int, ...]
    table: tuple[Any, ...]
    dtype: np.dtype  # Tables of 1, 1.0 and True are equal, but their samples are not.


@dataclass(frozen=True, init=False)
class Recipe:
    """The call of `make` on `arguments`, each of which is fixed, a slot, outcomes or a recipe."""

    make: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        vars(self).update(make=make, arguments=arguments)


class Cook:
    """Follows recipes inside a plait circuit. `parameter` gives the value for a slot's number."""

    def __init__(self, parameter: Callable[[int], Any]) -> None:
        self.parameter = parameter
        self.outcomes: list[Any] = []

    def value(self, part: Any) -> Any:
        if isinstance(part, Recipe):
            return part.make(*map(self.value, part.arguments))
        if isinstance(part, Outcomes):
            index: Any = 0
            for source in part.sources:
                index = 2 * index + self.outcomes[source].astype(int)
            return pnp.asarray(part.table, part.dtype)[index]
        return self.parameter(part.number) if isinstance(part, Slot) else part

    def apply(self, recipe: Recipe) -> None:
        if recipe.make is quantum.cond:
            condition, gate = recipe.arguments
            quantum.cond(self.value(condition), self.apply)(gate)
        elif recipe.make is quantum.measure:
            self.outcomes.append(self.value(recipe))
        else:
            self.value(recipe)


def _postselect(bits: Sequence[int], wires: Sequence[Any]) -> None:
    for bit, wire in zip(bits, wires, strict=True):
        quantum.measure([wire], postselect=bit)


def _prepared(state: Any, wires: Any) -> Any:
    return quantum.StatePrep(state, wires, validate_norm=False)


def _bits(*outcomes: Any) -> list[Any]:
    return [outcome != 0 for outcome in outcomes]


class Describer:
    """Makes recipes, and numbers slots in the order of PennyLane's `data`. `None` is no recipe."""

    def __init__(self) -> None:
        self.numbers = itertools.count()
        self.measured: dict[Any, int] = {}
        self.touched: set[Any] = set()
        self._array: Recipe | None = None

    def _unpacked(self, op: Any) -> Any:
        """The gate of a `ByEntries`. The next slot is then its array."""
        if not isinstance(op, ByEntries):
            return op
        gate = op.gate
        self._array = Recipe(assembled, gate.data[0].shape, *self._slots(len(op.data)))
        return gate

    def _slots(self, count: int) -> list[Any]:
        if self._array is not None:
            array, self._array = self._array, None
            return [array]
        return [Slot(next(self.numbers)) for _ in range(count)]

    def _plain(self, make: Any, op: Any, *settings: Any) -> Recipe:
        return Recipe(make, *self._slots(len(op.data)), *settings, op.wires.labels)

    def _outcomes(self, value: Any) -> Outcomes | None:
        if not all(m in self.measured for m in value.measurements):
            return None
        choices = itertools.product((0, 1), repeat=len(value.measurements))
        table = np.array([value.processing_fn(*bits) for bits in choices]).ravel()
        sources = tuple(self.measured[m] for m in value.measurements)
        return Outcomes(sources, tuple(table.tolist()), table.dtype)

    def gate(self, op: Any) -> Recipe | None:
        op = self._unpacked(op)
        if any(hasattr(x, "toarray") for x in op.data):  # SciPy's sparse arrays
            return None
        if make := GATES_IN_PLAIT.get(type(op)):
            return self._plain(make, op)
        match op:
            case pennylane.PauliRot():
                return self._plain(quantum.PauliRot, op, op.hyperparameters["pauli_word"])
            case pennylane.BasisState():
                return self._plain(quantum.BasisState, op)
            case ops.Adjoint():
                return _combined(quantum.Adjoint, self.gate(op.base))
            case ops.Controlled():
                controls = op.control_wires.labels, tuple(map(bool, op.control_values))
                return _combined(quantum.Controlled, self.gate(op.base), *controls)
        return None

    def operation(self, op: Any) -> Recipe | None:
        is_initial = self.touched.isdisjoint(op.wires)
        self.touched.update(op.wires)
        match op := self._unpacked(op):
            case pennylane.StatePrep() if is_initial and not op.is_sparse:
                return self._plain(_prepared, op)
            case ops.MidMeasure():
                self.measured[op] = len(self.measured)
                return Recipe(quantum.measure, op.wires.labels, op.reset, op.postselect)
            case ops.Conditional():
                return _combined(quantum.cond, self._outcomes(op.meas_val), self.gate(op.base))
            case pennylane.Projector() if len(op.data[0]) == len(op.wires):
                self._slots(1)
                return Recipe(_postselect, tuple(map(int, op.data[0])), op.wires.labels)
        return self.gate(op)

    def observable(self, op: Any) -> Recipe | None:
        match op:
            case ops.Sum() | ops.Prod():
                make = quantum.Sum if isinstance(op, ops.Sum) else quantum.Prod
                return _combined(make, *map(self.observable, op.operands))
            case ops.SProd():
                return _combined(quantum.SProd, *self._slots(1), self.observable(op.base))
            case pennylane.SparseHamiltonian():
                return None
            case pennylane.Hermitian():
                return self._plain(quantum.Hermitian, op)
            case pennylane.Projector():
                return self._plain(quantum.Projector, op)
        return self.gate(op) if isinstance(op, _HERMITIAN_GATES) else None

    def _subject(self, measurement: Any) -> Any:
        if measurement.obs is not None:
            return self.observable(measurement.obs)
        if isinstance(measurement.mv, Sequence):
            return _combined(_bits, *map(self._outcomes, measurement.mv))
        return self._outcomes(measurement.mv)

    def measurement(self, measurement: Any) -> Recipe | None:
        kind, wires = type(measurement), measurement.wires.labels or None
        if measurement.obs is None and measurement.mv is None:
            if kind in _MOMENTS or measurement.eigvals() is not None:
                return None
            subject = None
        elif (subject := self._subject(measurement)) is None:
            return None
        else:
            wires = None
        match kind:
            case theirs.SampleMP:
                return Recipe(quantum.sample, subject, wires)
            case theirs.CountsMP:
                return Recipe(quantum.counts, subject, wires, measurement.all_outcomes)
            case theirs.ProbabilityMP if measurement.obs is None:
                is_one = isinstance(subject, Outcomes)
                return Recipe(quantum.probs, wires, Recipe(_bits, subject) if is_one else subject)
            case theirs.StateMP:
                return Recipe(quantum.state)
            case theirs.VnEntropyMP:
                return Recipe(quantum.vn_entropy, wires, measurement.log_base)
        if kind in _MOMENTS:
            return Recipe(_MOMENTS[kind], subject)
        return Recipe(_OF_WIRES[kind], wires) if kind in _OF_WIRES else None


def _combined(make: Callable[..., Any], *parts: Any) -> Recipe | None:
    return None if any(part is None for part in parts) else Recipe(make, *parts)


def is_supported(op: Any) -> bool:
    """Whether an operation needs no decomposition."""
    if isinstance(op, ops.Conditional):
        return Describer().gate(op.base) is not None
    return Describer().operation(op) is not None
