"""Turns PennyLane's tapes into ones whose operations plait has."""

from __future__ import annotations

from operator import itemgetter
from typing import Any

import numpy as np
import pennylane
from pennylane.devices import preprocess
from pennylane.measurements import ClassicalShadowMP, SampleMeasurement, ShadowExpvalMP

from plait.pennylane_plugin._describing import Describer
from plait.pennylane_plugin._interfaces import is_traced
from plait.pennylane_plugin._names import ANGLE_GATES, ARRAY_GATES

_SAMPLED = SampleMeasurement, ClassicalShadowMP, ShadowExpvalMP
# What decompositions aim for once PennyLane's graph of them is enabled.
_TARGET_GATES = {kind.__name__ for kind in ANGLE_GATES | ARRAY_GATES} | {
    "BasisState",
    "ControlledQubitUnitary",
    "MidMeasureMP",
    "MultiControlledX",
    "PauliRot",
}


def _in_its_eigenbasis(evolution: Any) -> list[Any]:
    """There the Hamiltonian is a sum of Z words, whose rotations have derivatives by the time."""
    wires = evolution.wires
    energies, vectors = np.linalg.eigh(evolution.base.matrix(wire_order=wires))
    terms = zip(
        *pennylane.pauli_decompose(np.diag(energies), wire_order=wires).terms(), strict=True
    )
    turns = [pennylane.evolve(word, scale * evolution.data[0]) for scale, word in terms]
    inward, outward = (pennylane.QubitUnitary(x, wires) for x in (vectors.conj().T, vectors))
    return [inward, *turns, outward]


def decomposition(op: Any) -> list[Any]:
    """PennyLane's own or, failing that, the operator's matrix or those of its Kraus operators."""
    if isinstance(op, pennylane.operation.Channel) and not isinstance(op, pennylane.QubitChannel):
        return [pennylane.QubitChannel(op.kraus_matrices(), op.wires)]
    # The decomposition of a SpecialUnitary is right only up to its first derivative.
    if op.has_decomposition and not isinstance(op, pennylane.SpecialUnitary):
        return op.decomposition()
    is_evolution = isinstance(op, pennylane.ops.Evolution)
    if is_evolution and is_traced(op.data[0]) and not any(map(is_traced, op.base.data)):
        return _in_its_eigenbasis(op)
    return [pennylane.QubitUnitary(op.matrix(), op.wires)] if op.has_matrix else op.decomposition()


def _initial_preparations(tape: Any) -> set[int]:
    """The identities of the `StatePrep`s that act only on wires that nothing has touched."""
    kinds = set(map(type, tape.operations))
    if not any(issubclass(kind, pennylane.StatePrep) for kind in kinds):
        return set()
    touched: set[Any] = set()
    is_initial: dict[int, bool] = {}
    for op in tape.operations:
        if isinstance(op, pennylane.StatePrep):
            is_initial[id(op)] = touched.isdisjoint(op.wires)
        touched.update(op.wires)
    return {identity for identity, holds in is_initial.items() if holds}


def _decomposed(tape: Any, wires: Any, is_mixed: bool, name: str) -> Any:
    """On used wires, a `StatePrep` must be the same unitary as under `adjoint` and `ctrl`, which
    is that of PennyLane's decomposition."""
    initial, describer = _initial_preparations(tape), Describer(is_mixed)

    def is_native(op: Any) -> bool:
        is_misplaced = isinstance(op, pennylane.StatePrep) and id(op) not in initial
        return not is_misplaced and describer.supports(op)

    def decomposer(op: Any) -> list[Any]:
        if isinstance(op, pennylane.StatePrep) and op.is_sparse:
            dense = pennylane.StatePrep(op.data[0].toarray().ravel(), op.wires)
            initial.update([id(dense)] * (id(op) in initial))
            return [dense]
        is_refused = isinstance(op, pennylane.operation.Channel) and not is_mixed
        return op.decomposition() if is_refused else decomposition(op)

    if all(map(is_native, tape.operations)):
        return tape
    return preprocess.decompose(
        tape,
        is_native,
        skip_initial_state_prep=False,
        decomposer=decomposer,
        device_wires=wires,
        target_gates=_TARGET_GATES,
        name=name,
    )[0][0]


def lacks_measurements(tape: Any, is_mixed: bool) -> bool:
    """Whether PennyLane has to take one of them from plait's state."""
    describer = Describer(is_mixed, bool(tape.shots))
    for op in tape.operations:
        if isinstance(op, pennylane.ops.MidMeasure):
            describer.operation(op)
    return None in map(describer.measurement, tape.measurements)


@pennylane.transform
def prepared(tape: Any, wires: Any, is_mixed: bool, name: str) -> Any:
    """All steps as one transform, since each takes PennyLane as long as a small circuit does."""
    tape = _decomposed(tape, wires, is_mixed, name)
    kinds = set(map(type, tape.operations))
    if pennylane.allocation.Allocate in kinds:
        tape = preprocess.device_resolve_dynamic_wires(tape, wires=wires)[0][0]
    tape = preprocess.validate_device_wires.tape_transform(tape, wires, name)[0][0]
    preprocess.validate_measurements.tape_transform(
        tape, sample_measurements=lambda measurement: isinstance(measurement, _SAMPLED), name=name
    )
    # PennyLane takes the measurements that plait lacks from a state, which deferring keeps pure.
    measures = any(issubclass(kind, pennylane.ops.MidMeasure) for kind in kinds)
    if measures and lacks_measurements(tape, is_mixed):
        return pennylane.defer_measurements(tape)
    return (tape,), itemgetter(0)
