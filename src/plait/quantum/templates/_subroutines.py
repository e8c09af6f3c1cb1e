"""The building blocks of textbook algorithms."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.base.errors import ArgumentError
from plait.quantum._operators.base import Operator
from plait.quantum._operators.gates import SWAP, Hadamard, PauliX, PauliZ
from plait.quantum._operators.matrix_gates import BasisState, QubitUnitary
from plait.quantum._operators.modifiers import Adjoint, Controlled, Pow
from plait.quantum._operators.nodes import constant_value
from plait.quantum._operators.rotations import ControlledPhaseShift, GlobalPhase
from plait.quantum._operators.wires import WireError, Wires
from plait.quantum.templates._template import Template


class QFT(Template):
    """The quantum Fourier transform, with the entries `exp(2 pi i j k / N) / sqrt(N)`."""

    num_params = 0

    @staticmethod
    def compute_decomposition(wires: Wires) -> None:
        for k, target in enumerate(wires):
            Hadamard([target])
            for distance, control in enumerate(wires[k + 1 :], 1):
                ControlledPhaseShift(np.pi / 2**distance, [control, target])
        for k in range(len(wires) // 2):
            SWAP([wires[k], wires[-1 - k]])


def _flip_sign(bits: Any, wires: Wires) -> None:
    if not bits[-1]:
        PauliX(wires[-1:])
    flip = PauliZ(wires[-1:])
    if len(wires) > 1:
        Controlled(flip, wires[:-1], bits[:-1])
    if not bits[-1]:
        PauliX(wires[-1:])


class FlipSign(Template):
    """Negate the amplitude of the basis state `n`, which is given as bits or as an integer."""

    def __init__(self, n: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(wires=wires, id=id)
        self.require_wires(1)
        (bits,) = BasisState(n, self.wires).data
        self.hyperparameters["bits"] = bits if constant_value(bits) is None else bits.tolist()

    @staticmethod
    def compute_decomposition(wires: Wires, bits: Any) -> None:
        if isinstance(bits, list):
            _flip_sign(bits, wires)
        else:
            BasisState(1 - bits, wires)
            _flip_sign([1] * len(wires), wires)
            BasisState(1 - bits, wires)


class GroverOperator(Template):
    """The reflection `2 |s><s| - 1` about the uniform superposition. It needs no work wires."""

    def __init__(self, wires: Any, work_wires: Any = (), id: str | None = None) -> None:
        super().__init__(wires=wires, id=id)
        self.require_wires(2)

    @staticmethod
    def compute_decomposition(wires: Wires) -> None:
        for wire in wires:
            Hadamard([wire])
        _flip_sign([0] * len(wires), wires)
        for wire in wires:
            Hadamard([wire])
        GlobalPhase(np.pi)


class Permute(Template):
    """Move the state of the wire `permutation[k]` to `wires[k]`."""

    def __init__(self, permutation: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(wires=wires, id=id)
        if set(order := Wires(permutation)) != set(self.wires):
            raise WireError(f"{list(order)} is no permutation of the wires {list(self.wires)}.")
        self.hyperparameters["permutation"] = order

    @staticmethod
    def compute_decomposition(wires: Wires, permutation: Wires) -> None:
        held = list(wires)
        for k, wanted in enumerate(permutation):
            if (j := held.index(wanted)) != k:
                SWAP([wires[k], wires[j]])
                held[k], held[j] = held[j], held[k]


class ControlledSequence(Template):
    """Powers of `base`: the last wire of `control` controls the first, the one before it the
    second, the next the fourth, and so on."""

    def __init__(self, base: Operator, control: Any, id: str | None = None) -> None:
        super().__init__(wires=[*Wires(control), *base.wires], id=id)
        self.hyperparameters.update(base=base, control=Wires(control))

    @staticmethod
    def compute_decomposition(wires: Wires, base: Operator, control: Wires) -> None:
        for k, wire in enumerate(control, 1):
            Controlled(Pow(base, 2 ** (len(control) - k)), [wire])


class QuantumPhaseEstimation(ControlledSequence):
    """Write the bits of `x` to `estimation_wires`, for an eigenvalue `exp(2 pi i x)` of `unitary`.

    `unitary` is an operator, or a matrix on `target_wires`.
    """

    def __init__(
        self,
        unitary: Any,
        target_wires: Any = None,
        estimation_wires: Any = None,
        id: str | None = None,
    ) -> None:
        if estimation_wires is None or isinstance(unitary, Operator) != (target_wires is None):
            raise ArgumentError(
                "QuantumPhaseEstimation needs estimation_wires, and target_wires for a matrix only."
            )
        base = unitary if target_wires is None else QubitUnitary(unitary, target_wires)
        super().__init__(base, estimation_wires, id)

    @staticmethod
    def compute_decomposition(wires: Wires, base: Operator, control: Wires) -> None:
        for wire in control:
            Hadamard([wire])
        ControlledSequence(base, control)
        Adjoint(QFT(control))
