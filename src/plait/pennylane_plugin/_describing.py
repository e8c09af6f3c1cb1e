"""PennyLane's operators and measurements as recipes, and the operands that those refer to."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pennylane
from pennylane import measurements as theirs
from pennylane import ops

from plait import quantum
from plait.pennylane_plugin import _recipes as recipes
from plait.pennylane_plugin._interfaces import is_traced, known, unboxed_objects
from plait.pennylane_plugin._names import ANGLE_GATES, ARRAY_GATES, CHANNELS
from plait.pennylane_plugin._recipes import GateRecipe, Outcomes, Recipe, Slot

_MOMENTS = {theirs.ExpectationMP: quantum.expval, theirs.VarianceMP: quantum.var}
_OF_WIRES = {theirs.DensityMatrixMP: quantum.density_matrix, theirs.PurityMP: quantum.purity}
_HERMITIAN_GATES = pennylane.X, pennylane.Y, pennylane.Z, pennylane.H, pennylane.Identity
_NUMBERS = frozenset({float, int, np.float64})
# Templates that only deal out the entries of their parameters to gates, with the ranks of those.
# They are decomposed once, and their parameters are not taken apart by PennyLane at each step.
_DEALING = {
    pennylane.AllSinglesDoubles: (1,),
    pennylane.AngleEmbedding: (1,),
    pennylane.ArbitraryUnitary: (1,),
    pennylane.BasicEntanglerLayers: (2,),
    pennylane.QAOAEmbedding: (1, 2),
    pennylane.SimplifiedTwoDesign: (1, 3),
    pennylane.StronglyEntanglingLayers: (3,),
}
_KNOWN_SCALARS, _TRACED_SCALARS = 0, 1


def _recipe(make: Callable[..., Any], *parts: Any) -> Recipe | None:
    return None if any(part is None for part in parts) else Recipe(make, parts)


def _is_dealing(op: Any) -> bool:
    if (ranks := _DEALING.get(type(op))) is None:
        return False
    try:
        settings = set(op.hyperparameters.values())
    except TypeError:
        return False
    is_batched = any(x.ndim > rank for x, rank in zip(op.data, ranks, strict=True))
    has_plain_gates = all(x in ANGLE_GATES for x in settings if callable(x))
    return has_plain_gates and not (is_batched and op.batch_size is None)


def is_sparse(op: Any) -> bool:
    return any(hasattr(x, "toarray") for x in op.data)


class Describer:
    """Makes recipes, or `None` for what has none, and collects their `operands`.

    The first two operands are lists of real scalars: the known ones and the traced ones.
    """

    def __init__(self, is_mixed: bool = False, has_shots: bool = True) -> None:
        self.is_mixed, self.has_shots = is_mixed, has_shots
        self.operands: list[Any] = [[], []]
        self.batched = [False, False]
        self.measured: dict[Any, int] = {}
        self.touched: dict[Any, None] = {}  # The wires of operations, in order.

    def _array(self, value: Any, is_batched: bool = False) -> Slot:
        value = unboxed_objects(value)
        self.operands.append(value if is_traced(value) else known(value))
        self.batched.append(is_batched)
        return Slot(len(self.operands) - 1)

    def _scalar(self, value: Any, op: Any) -> Slot:
        operand = _KNOWN_SCALARS
        if type(value) not in _NUMBERS:
            if getattr(value, "ndim", 0):
                return Slot(self._array(value, op.batch_size is not None).operand, 0)
            if is_traced(value):
                operand = _TRACED_SCALARS
            else:
                value = known(value)[()]
        scalars = self.operands[operand]
        scalars.append(value)
        return Slot(operand, len(scalars) - 1)

    def _of_scalars(self, make: Any, op: Any, *settings: Any) -> GateRecipe:
        slots = tuple([self._scalar(x, op) for x in op.data])
        return GateRecipe(make, slots, op.wires.labels, settings)

    def _of_arrays(self, make: Any, op: Any) -> GateRecipe | None:
        if is_sparse(op):
            return None
        slots = tuple([self._array(x, op.batch_size is not None) for x in op.data])
        return GateRecipe(make, slots, op.wires.labels)

    def _outcomes(self, value: Any) -> Outcomes | None:
        if not all(m in self.measured for m in value.measurements):
            return None
        choices = itertools.product((0, 1), repeat=len(value.measurements))
        table = np.array([value.processing_fn(*bits) for bits in choices]).ravel()
        sources = tuple(self.measured[m] for m in value.measurements)
        return Outcomes(sources, tuple(table.tolist()), table.dtype)

    # Operations

    def unitary(self, op: Any) -> GateRecipe | None:
        if make := ANGLE_GATES.get(type(op)):
            return self._of_scalars(make, op)
        if make := ARRAY_GATES.get(type(op)):
            return self._of_arrays(make, op)
        match op:
            case pennylane.PauliRot():
                return self._of_scalars(quantum.PauliRot, op, op.hyperparameters["pauli_word"])
            case pennylane.BasisState():
                return self._of_arrays(quantum.BasisState, op)
            case ops.Adjoint() if base := self.unitary(op.base):
                return base._replace(inverted=not base.inverted)
            case ops.Controlled() if base := self.unitary(op.base):
                controls = op.control_wires.labels + base.controls
                values = (*map(bool, op.control_values), *base.values)
                return base._replace(controls=controls, values=values)
        return None

    def gate(self, op: Any) -> GateRecipe | None:
        """A unitary or, for a density matrix, a channel."""
        if (found := self.unitary(op)) or not self.is_mixed:
            return found
        if make := CHANNELS.get(type(op)):
            return self._of_scalars(make, op)
        match op:
            case pennylane.PauliError():
                word = "".join(op.hyperparameters["operators"])
                return self._of_scalars(recipes.pauli_error, op, word)
            case pennylane.QubitChannel():
                return self._of_arrays(recipes.kraus_channel, op)
            case pennylane.QubitDensityMatrix():
                return self._of_arrays(quantum.QubitDensityMatrix, op)
        return None

    def gates(self, op: Any) -> Sequence[GateRecipe] | None:
        """A gate, or those of a template."""
        if _is_dealing(op):
            first, shapes = len(self.operands), []
            for value, rank in zip(op.data, _DEALING[type(op)], strict=True):
                self._array(value, is_batched := value.ndim > rank)
                shapes.append(tuple(value.shape)[is_batched:])
            template: Any = type(op)
            settings = tuple(op.hyperparameters.items())
            return _dealt(template, op.wires, settings, tuple(shapes), first)
        is_known_state = isinstance(op, pennylane.BasisState) and not is_traced(op.data[0])
        if is_known_state and op.data[0].ndim == 1:
            pairs = zip(op.wires, known(op.data[0]), strict=True)
            return [GateRecipe(quantum.X, (), (wire,)) for wire, bit in pairs if bit]
        gate = self.gate(op)
        return gate and [gate]

    def operation(self, op: Any) -> Sequence[Any] | None:
        """The recipes for an operation of a tape."""
        found: Any = None
        if make := ANGLE_GATES.get(type(op)):
            found = self._of_scalars(make, op)
            self.touched.update(dict.fromkeys(found.wires))
            return [] if make is quantum.Identity else [found]
        wires = op.wires.labels
        is_initial = self.touched.keys().isdisjoint(wires)
        self.touched.update(dict.fromkeys(wires))
        match op:
            case pennylane.StatePrep() if is_initial:
                found = self._of_arrays(recipes.prepare, op)
            case ops.MidMeasure():
                self.measured[op] = len(self.measured)
                found = Recipe(quantum.measure, (wires, op.reset, op.postselect))
            case ops.Conditional():
                condition, gates = self._outcomes(op.meas_val), self.gates(op.base)
                if condition is not None and gates is not None:
                    return [Recipe(quantum.cond, (condition, gate)) for gate in gates]
            case pennylane.Projector() if len(op.data[0]) == len(wires):
                found = Recipe(recipes.postselect, (tuple(map(int, op.data[0])), wires))
            case _:
                return self.gates(op)
        return found and [found]

    def supports(self, op: Any) -> bool:
        """Whether an operation needs no decomposition, if it is the first of a tape."""
        if type(op) in ANGLE_GATES or _is_dealing(op):
            return True
        if isinstance(op, ops.Conditional):
            return self.gates(op.base) is not None
        return Describer(self.is_mixed).operation(op) is not None

    # Measurements

    def observable(self, op: Any) -> Any:
        match op:
            case ops.Sum() | ops.Prod():
                make = quantum.Sum if isinstance(op, ops.Sum) else quantum.Prod
                return _recipe(make, *map(self.observable, op.operands))
            case ops.SProd():
                is_real = "complex" not in str(getattr(op.scalar, "dtype", type(op.scalar)))
                scalar = self._scalar(op.scalar, op) if is_real else self._array(op.scalar)
                return _recipe(quantum.SProd, scalar, self.observable(op.base))
            case pennylane.SparseHamiltonian() if self.has_shots:
                return None
            case pennylane.SparseHamiltonian():
                entries = op.data[0].tocoo()
                slots = map(self._array, (entries.data, entries.row, entries.col))
                return Recipe(recipes.sparse_observable, (*slots, op.wires.labels))
            case pennylane.Hermitian():
                return self._of_arrays(quantum.Hermitian, op)
            case pennylane.Projector():
                return self._of_arrays(quantum.Projector, op)
        return self.unitary(op) if isinstance(op, _HERMITIAN_GATES) else None

    def _pauli_sum(self, sentence: Any) -> Recipe:
        scales = list(sentence.values())
        vector = pennylane.math.stack(scales) if any(map(is_traced, scales)) else None
        slot = self._array(np.array(list(map(known, scales))) if vector is None else vector)
        return Recipe(recipes.pauli_sum, (slot, tuple([tuple(w.items()) for w in sentence])))

    def _subject(self, measurement: Any) -> Any:
        if (obs := measurement.obs) is not None:
            # With shots, a Hadamard is not to be measured as the sum of X and Z.
            is_exact_mean = type(measurement) is theirs.ExpectationMP and not self.has_shots
            sentence = is_exact_mean and obs.pauli_rep
            return self._pauli_sum(sentence) if sentence else self.observable(obs)
        if isinstance(measurement.mv, Sequence):
            return _recipe(recipes.bits, *map(self._outcomes, measurement.mv))
        return self._outcomes(measurement.mv)

    def measurement(self, measurement: Any, all_wires: Any = None) -> Recipe | None:
        """One that names no wires reads `all_wires`."""
        kind, subject, wires = type(measurement), None, None
        if measurement.obs is None and measurement.mv is None:
            if kind in _MOMENTS or measurement.eigvals() is not None:
                return None
            wires = measurement.wires.labels or all_wires or None
        elif (subject := self._subject(measurement)) is None:
            return None
        match kind:
            case theirs.SampleMP:
                return Recipe(quantum.sample, (subject, wires))
            case theirs.CountsMP:
                return Recipe(quantum.counts, (subject, wires, measurement.all_outcomes))
            case theirs.ProbabilityMP if measurement.obs is None:
                is_one = isinstance(subject, Outcomes)
                outcomes = Recipe(recipes.bits, (subject,)) if is_one else subject
                return Recipe(quantum.probs, (wires, outcomes))
            case theirs.StateMP if self.is_mixed and wires:
                return Recipe(quantum.density_matrix, (wires,))
            case theirs.StateMP:
                return Recipe(quantum.state, ())
            case theirs.VnEntropyMP:
                return Recipe(quantum.vn_entropy, (wires, measurement.log_base))
            case theirs.MutualInfoMP:
                halves = (half.labels for half in measurement.raw_wires)
                return Recipe(quantum.mutual_info, (*halves, measurement.log_base))
        if kind in _MOMENTS:
            return Recipe(_MOMENTS[kind], (subject,))
        return Recipe(_OF_WIRES[kind], (wires,)) if kind in _OF_WIRES else None


class _Dealer(Describer):
    """For gates whose angles are numbers of `slots`."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        super().__init__()
        self.slots = slots

    def _scalar(self, value: Any, op: Any) -> Slot:
        return self.slots[int(value)]


@lru_cache(maxsize=256)
def _dealt(template: Any, wires: Any, settings: Any, shapes: Any, first: int) -> tuple[Any, ...]:
    """The gates of a template whose parameters are the operands from the `first` on."""
    slots: list[Slot] = []
    numbers = []
    for operand, shape in enumerate(shapes, start=first):
        size = math.prod(shape)
        numbers.append(np.arange(len(slots), len(slots) + size, dtype=float).reshape(shape))
        slots += [Slot(operand, entry) for entry in range(size)]
    with pennylane.QueuingManager.stop_recording():
        parts = template.compute_decomposition(*numbers, wires=wires, **dict(settings))
    dealer: Any = _Dealer(slots)
    return tuple(gate for part in parts for gate in dealer.gates(part))
