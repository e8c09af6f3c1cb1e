"""Gates without parameters."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from plait.engine.core.array import Array, as_array
from plait.quantum._operators.base import Operation
from plait.quantum._operators.dense import PAULIS, controlled, pauli_matrix, require_narrow

_HADAMARD = (PAULIS["X"] + PAULIS["Z"]) / np.sqrt(2)
_SWAP = np.eye(4)[[0, 2, 1, 3]]


class FixedGate(Operation):
    """A gate that is the matrix `unitary`."""

    num_params, is_plain, angle_count = 0, True, 0
    unitary: ClassVar[np.ndarray]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "unitary" in vars(cls):
            cls.num_wires = len(cls.unitary).bit_length() - 1

    @classmethod
    def compute_matrix(cls) -> Array:
        return as_array(cls.unitary)


class Pauli(FixedGate):
    symbol: ClassVar[str]

    def eigvals(self) -> Array:
        return as_array(np.array([1.0, -1.0]))

    def __repr__(self) -> str:
        return f"{self.symbol}({self.wires[0]!r})"


class PauliX(Pauli):
    """`[[0, 1], [1, 0]]`."""

    symbol, unitary = "X", PAULIS["X"]


class PauliY(Pauli):
    """`[[0, -i], [i, 0]]`."""

    symbol, unitary = "Y", PAULIS["Y"]


class PauliZ(Pauli):
    """`diag(1, -1)`."""

    symbol, unitary = "Z", PAULIS["Z"]


class Identity(Operation):
    """The identity, on any number of wires."""

    symbol = "I"

    def __init__(self, wires: Any = (), id: str | None = None) -> None:
        super().__init__(wires=() if wires is None else wires, id=id)

    @staticmethod
    def compute_decomposition(wires: Any) -> list[Operation]:
        return []

    def own_matrix(self) -> Array:
        require_narrow(len(self.wires))
        return as_array(np.eye(2 ** len(self.wires)))


class Barrier(Identity):
    """A mark in drawings. It changes no result, and the simulator fuses gates across it."""

    symbol = "||"

    def __init__(self, wires: Any = (), only_visual: bool = False, id: str | None = None) -> None:
        super().__init__(wires, id)


class Hadamard(FixedGate):
    """`(X + Z) / sqrt(2)`."""

    symbol, unitary = "H", _HADAMARD


class S(FixedGate):
    """`diag(1, i)`."""

    unitary = np.diag([1, 1j])


class T(FixedGate):
    """`diag(1, exp(i pi / 4))`."""

    unitary = np.diag([1, np.exp(0.25j * np.pi)])


class SX(FixedGate):
    """The square root of X."""

    unitary = ((1 + 1j) * PAULIS["I"] + (1 - 1j) * PAULIS["X"]) / 2


class CNOT(FixedGate):
    """X on the second wire if the first is 1."""

    unitary = controlled(PAULIS["X"])


class CY(FixedGate):
    """Y on the second wire if the first is 1."""

    unitary = controlled(PAULIS["Y"])


class CZ(FixedGate):
    """Z on the second wire if the first is 1."""

    unitary = controlled(PAULIS["Z"])


class CH(FixedGate):
    """Hadamard on the second wire if the first is 1."""

    unitary = controlled(_HADAMARD)


class SWAP(FixedGate):
    """Exchange two wires."""

    unitary = _SWAP


class ISWAP(FixedGate):
    """Exchange two wires, with a factor i where they differ."""

    unitary = _SWAP * np.array([1, 1j, 1j, 1])


class SISWAP(FixedGate):
    """The square root of ISWAP."""

    unitary = np.diag([1, 0, 0, 1]) + (np.diag([0, 1, 1, 0]) @ (np.eye(4) + 1j * _SWAP)) / 2**0.5


class ECR(FixedGate):
    """The echoed cross-resonance gate, `(XI - YX) / sqrt(2)`."""

    unitary = (pauli_matrix("XI") - pauli_matrix("YX")) / np.sqrt(2)


class Toffoli(FixedGate):
    """X on the third wire if the first two are 1."""

    unitary = controlled(PAULIS["X"], 2)


class CCZ(FixedGate):
    """Z on the third wire if the first two are 1."""

    unitary = controlled(PAULIS["Z"], 2)


class CSWAP(FixedGate):
    """Exchange the last two wires if the first is 1."""

    unitary = controlled(_SWAP)


X, Y, Z, I, H, SQISW = PauliX, PauliY, PauliZ, Identity, Hadamard, SISWAP  # noqa: E741
PAULI_GATES: dict[str, Any] = {"I": Identity, "X": PauliX, "Y": PauliY, "Z": PauliZ}
