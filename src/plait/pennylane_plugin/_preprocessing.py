"""Turns PennyLane's tapes into ones whose operations plait has."""

from __future__ import annotations

from operator import itemgetter
from typing import Any

import numpy as np
import pennylane
from pennylane.devices import preprocess

from plait.pennylane_plugin._entries import ByEntries
from plait.pennylane_plugin._recipes import Describer, is_supported


def trains_array(op: Any) -> bool:
    math = pennylane.math
    return any(
        math.ndim(x) > (op.batch_size is not None) and math.requires_grad(x) for x in op.data
    )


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


def _decomposition(op: Any) -> list[Any]:
    """As a last resort the matrix, through which no derivative can pass."""
    is_trained = any(map(pennylane.math.requires_grad, op.data))
    if is_trained and isinstance(op, pennylane.ops.Evolution) and not op.has_decomposition:
        return _in_its_eigenbasis(op)
    if op.has_decomposition or is_trained or not op.has_matrix:
        return op.decomposition()
    return [pennylane.QubitUnitary(op.matrix(), op.wires)]


def _initial_preparations(tape: Any) -> set[int]:
    """The identities of the `StatePrep`s that act only on wires that nothing has touched."""
    touched: set[Any] = set()
    is_initial: dict[int, bool] = {}
    for op in tape.operations:
        if isinstance(op, pennylane.StatePrep):
            is_initial[id(op)] = touched.isdisjoint(op.wires)
        touched.update(op.wires)
    return {identity for identity, holds in is_initial.items() if holds}


@pennylane.transform
def decompose(tape: Any, needs_scalars: bool, name: str) -> Any:
    """With `needs_scalars`, no trained parameter of a gate stays an array.

    On used wires, a `StatePrep` must be the same unitary as under `adjoint` and `ctrl`, which is
    that of PennyLane's decomposition.
    """
    initial = _initial_preparations(tape)

    def is_native(op: Any) -> bool:
        return is_supported(op) and (id(op) in initial or not isinstance(op, pennylane.StatePrep))

    def is_ready(op: Any) -> bool:
        return is_native(op) and not (needs_scalars and trains_array(op))

    def decomposer(op: Any) -> list[Any]:
        if isinstance(op, pennylane.StatePrep) and op.is_sparse:
            dense = pennylane.StatePrep(op.data[0].toarray().ravel(), op.wires)
            initial.update([id(dense)] * (id(op) in initial))
            return [dense]
        has_bits = isinstance(op, pennylane.BasisState | pennylane.Projector)
        return [ByEntries.of(op)] if is_native(op) and not has_bits else _decomposition(op)

    return preprocess.decompose(
        tape, is_ready, skip_initial_state_prep=False, decomposer=decomposer, name=name
    )


@pennylane.transform
def defer_if_needed(tape: Any) -> Any:
    """PennyLane takes the measurements that plait lacks from a pure state. Deferring the
    mid-circuit measurements keeps it pure."""
    if any(isinstance(op, pennylane.ops.MidMeasure) for op in tape.operations):
        describer = Describer()
        for op in tape.operations:
            describer.operation(op)
        if None in map(describer.measurement, tape.measurements):
            return pennylane.defer_measurements(tape)
    return (tape,), itemgetter(0)
