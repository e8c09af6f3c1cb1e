"""plait's gates and observables, with known parameters, as PennyLane's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pennylane

from plait import quantum
from plait.engine.core.array import as_array
from plait.pennylane_plugin._names import IN_PENNYLANE
from plait.quantum._circuits.kinds import Kind, letters_of
from plait.quantum._circuits.tape import Tape
from plait.quantum._operators.arithmetic import Composite
from plait.quantum._operators.hermitian import is_plainly_hermitian
from plait.quantum._operators.matrix_gates import FlipIf


def _bare_gates(kind: Kind, values: list[Any], wires: Sequence[Any]) -> list[Any]:
    prototype = kind.prototype
    if make := IN_PENNYLANE.get(type(prototype)):
        return [make(*values, wires=wires)]
    if isinstance(prototype, FlipIf):
        return [pennylane.X(wires)] if values[0] else []
    if isinstance(prototype, quantum.PauliRot):
        return [pennylane.PauliRot(*values, prototype.word, wires)]
    operator: Any = prototype.replace(data=tuple(map(as_array, values)))
    if kind.is_channel:
        return [pennylane.QubitChannel(list(map(np.asarray, operator.kraus_matrices())), wires)]
    return [pennylane.QubitUnitary(np.asarray(operator.matrix()), wires)]


def _word_rotation(angle: Any, word: str, wires: Sequence[Any]) -> Any:
    return pennylane.PauliRot(angle, word, wires) if word else pennylane.GlobalPhase(angle / 2)


def gates_of(tape: Tape, labels: Sequence[Any]) -> Iterator[Any]:
    rows = [zip(*own, strict=True) for own in tape.parameters]
    for code, positions in zip(tape.codes.tolist(), tape.positions.tolist(), strict=True):
        kind = tape.kinds[code]
        wires = [labels[p] for p in kind.touched(positions, len(labels))]
        values, count = list(next(rows[code], ())), len(kind.controls)
        if kind.action.is_word:
            word = "".join(letters_of(positions[count : kind.wire_count], len(labels)).values())
            gates = [_word_rotation(values[0], word, wires[count:])]
        else:
            gates = _bare_gates(kind, values, wires[count:])
        for gate in gates:
            gate = pennylane.adjoint(gate, lazy=False) if kind.inverted else gate
            yield pennylane.ctrl(gate, wires[:count], kind.controls) if count else gate


def observable_of(operator: Any) -> Any:
    """Devices take the terms of a sum to be Hermitian, so any that may not be become one matrix."""
    wires = list(operator.wires)
    if make := IN_PENNYLANE.get(type(operator)):
        return make(*map(np.asarray, operator.data), wires=wires)
    if isinstance(operator, quantum.Prod):
        if is_plainly_hermitian(operator):
            return pennylane.prod(*map(observable_of, operator.operands))
    elif isinstance(operator, Composite):
        scales, terms = operator.terms()
        if not np.iscomplex(scales).any() and all(map(is_plainly_hermitian, terms)):
            return pennylane.dot(np.real(scales), list(map(observable_of, terms)))
    matrix = np.array(operator.matrix(), complex)
    return pennylane.Hermitian(np.ascontiguousarray(matrix + matrix.conj().T) / 2, wires)
