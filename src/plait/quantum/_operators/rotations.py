"""Gates with angles."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

import plait.numpy as pnp
from plait.engine.core.array import Array
from plait.quantum._operators.arithmetic import Hermitian, prod
from plait.quantum._operators.base import Operation, Operator
from plait.quantum._operators.dense import (
    PAULIS,
    controlled,
    evolution,
    pauli_matrix,
    require_pauli_word,
)
from plait.quantum._operators.gates import CNOT, PAULI_GATES, SX, Hadamard, Identity
from plait.quantum._operators.wires import Wires

_HALF_TURNS, _PHASES = (-0.5, 0.5), (0.0, 1.0)


class OneAngle(Operation):
    """A gate `exp(i * phi * G)`, so that a power of it scales the angle."""

    num_params, ndim_params, is_plain = 1, (0,), True

    def __init__(self, phi: Any, wires: Any = None, id: str | None = None) -> None:
        super().__init__(phi, wires=wires, id=id)


class Rotation(OneAngle):
    """The gate `exp(i * phi * hermitian)`."""

    hermitian: ClassVar[np.ndarray]
    angle_count = 1

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.num_wires = len(cls.hermitian).bit_length() - 1

    @classmethod
    def compute_matrix(cls, phi: Any) -> Array:
        return evolution(cls.hermitian, phi)

    def generator_matrix(self) -> np.ndarray:
        return self.hermitian

    def generator(self) -> Operator:
        return Hermitian(self.hermitian, self.wires)


def _phase_of(state: int, size: int) -> np.ndarray:
    return np.diag(np.eye(size)[state])


def _givens(low: int, high: int, size: int, elsewhere: float = 0.0) -> np.ndarray:
    """The generator of a real rotation from basis state `low` towards `high`."""
    generator = elsewhere * np.eye(size, dtype=complex)
    generator[np.ix_([low, high], [low, high])] = -PAULIS["Y"] / 2
    return generator


class RX(Rotation):
    """`exp(-i phi X / 2)`."""

    hermitian = -PAULIS["X"] / 2


class RY(Rotation):
    """`exp(-i phi Y / 2)`."""

    hermitian = -PAULIS["Y"] / 2


class RZ(Rotation):
    """`exp(-i phi Z / 2)`."""

    hermitian = -PAULIS["Z"] / 2


class PhaseShift(Rotation):
    """`diag(1, exp(i phi))`."""

    symbol, hermitian = "Rϕ", _phase_of(1, 2)


class U1(Rotation):
    """`diag(1, exp(i phi))`, under its OpenQASM name."""

    hermitian = _phase_of(1, 2)


class CRX(Rotation):
    """RX on the second wire if the first is 1."""

    hermitian = controlled(RX.hermitian, elsewhere=0)


class CRY(Rotation):
    """RY on the second wire if the first is 1."""

    hermitian = controlled(RY.hermitian, elsewhere=0)


class CRZ(Rotation):
    """RZ on the second wire if the first is 1."""

    hermitian = controlled(RZ.hermitian, elsewhere=0)


class ControlledPhaseShift(Rotation):
    """A factor `exp(i phi)` on `|11>`."""

    hermitian = _phase_of(3, 4)


class CPhaseShift00(Rotation):
    """A factor `exp(i phi)` on `|00>`."""

    hermitian = _phase_of(0, 4)


class CPhaseShift01(Rotation):
    """A factor `exp(i phi)` on `|01>`."""

    hermitian = _phase_of(1, 4)


class CPhaseShift10(Rotation):
    """A factor `exp(i phi)` on `|10>`."""

    hermitian = _phase_of(2, 4)


class IsingXX(Rotation):
    """`exp(-i phi XX / 2)`."""

    hermitian = -pauli_matrix("XX") / 2


class IsingYY(Rotation):
    """`exp(-i phi YY / 2)`."""

    hermitian = -pauli_matrix("YY") / 2


class IsingZZ(Rotation):
    """`exp(-i phi ZZ / 2)`."""

    hermitian = -pauli_matrix("ZZ") / 2


class IsingXY(Rotation):
    """`exp(i phi (XX + YY) / 4)`."""

    hermitian = (pauli_matrix("XX") + pauli_matrix("YY")) / 4


class SingleExcitation(Rotation):
    """Turn `|01>` into `cos(phi / 2) |01> + sin(phi / 2) |10>`."""

    symbol, hermitian = "G", _givens(0b01, 0b10, 4)


class SingleExcitationPlus(Rotation):
    """`SingleExcitation`, with a factor `exp(i phi / 2)` on the other states."""

    symbol, hermitian = "G₊", _givens(0b01, 0b10, 4, 0.5)


class SingleExcitationMinus(Rotation):
    """`SingleExcitation`, with a factor `exp(-i phi / 2)` on the other states."""

    symbol, hermitian = "G₋", _givens(0b01, 0b10, 4, -0.5)


class DoubleExcitation(Rotation):
    """Turn `|0011>` into `cos(phi / 2) |0011> + sin(phi / 2) |1100>`."""

    symbol, hermitian = "G²", _givens(0b0011, 0b1100, 16)


class DoubleExcitationPlus(Rotation):
    """`DoubleExcitation`, with a factor `exp(i phi / 2)` on the other states."""

    symbol, hermitian = "G²₊", _givens(0b0011, 0b1100, 16, 0.5)


class DoubleExcitationMinus(Rotation):
    """`DoubleExcitation`, with a factor `exp(-i phi / 2)` on the other states."""

    symbol, hermitian = "G²₋", _givens(0b0011, 0b1100, 16, -0.5)


class OrbitalRotation(Rotation):
    """Mix two spatial orbitals, each on a pair of wires, alike for both spins."""

    hermitian = (
        pauli_matrix("XZYI") - pauli_matrix("YZXI") + pauli_matrix("IXZY") - pauli_matrix("IYZX")
    ) / 4


class FermionicSWAP(Rotation):
    """Exchange two fermionic modes in part; wholly for `phi = pi`."""

    symbol = "fSWAP"
    hermitian = np.eye(4) / 2 - sum(map(pauli_matrix, ["ZI", "IZ", "XX", "YY"])) / 4


class GlobalPhase(OneAngle):
    """A factor `exp(-i phi)`, which matters once it is controlled."""

    def __init__(self, phi: Any, wires: Any = (), id: str | None = None) -> None:
        super().__init__(phi, () if wires is None else wires, id)

    def generator_matrix(self) -> np.ndarray:
        return -np.eye(2 ** len(self.wires))

    def generator(self) -> Operator:
        return -Identity(self.wires)

    @property
    def has_decomposition(self) -> bool:
        return bool(self.wires)

    @staticmethod
    def compute_decomposition(phi: Array, wires: Wires) -> list[Operator]:
        return [GlobalPhase(phi)]


class PauliRot(OneAngle):
    """`exp(-i theta P / 2)` for a word `P` such as `"XIZ"`."""

    def __init__(self, theta: Any, pauli_word: str, wires: Any, id: str | None = None) -> None:
        super().__init__(theta, wires, id)
        require_pauli_word(pauli_word, self.wires)
        self.hyperparameters["pauli_word"] = "".join(pauli_word)

    @property
    def word(self) -> str:
        return self.hyperparameters["pauli_word"]

    def label(self, decimals: int | None = None, base_label: str | None = None) -> str:
        return super().label(decimals, base_label or self.symbol or f"R{self.word}")

    def generator_matrix(self) -> np.ndarray:
        return -pauli_matrix(self.word) / 2

    def generator(self) -> Operator:
        return -0.5 * prod(*(PAULI_GATES[p](w) for p, w in zip(self.word, self.wires, strict=True)))

    def spectra(self) -> Sequence[Sequence[float]]:
        return [_HALF_TURNS]

    @staticmethod
    def compute_decomposition(theta: Array, wires: Wires, pauli_word: str) -> None:
        """Turn each factor into Z, and gather their parity on the last wire."""
        active = [(p, wire) for p, wire in zip(pauli_word, wires, strict=True) if p != "I"]
        if not active:
            GlobalPhase(theta / 2)
            return
        links = list(pairwise(wire for _, wire in active))
        for letter, wire in active:
            if letter != "Z":
                Hadamard(wire) if letter == "X" else SX(wire)
        for link in links:
            CNOT(link)
        RZ(theta, active[-1][1])
        for link in reversed(links):
            CNOT(link)
        for letter, wire in active:
            if letter != "Z":
                Hadamard(wire) if letter == "X" else SX(wire).adjoint()


class MultiRZ(PauliRot):
    """`exp(-i theta Z...Z / 2)`."""

    symbol = "MultiRZ"

    def __init__(self, theta: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(theta, "Z" * len(Wires(wires)), wires, id)


def _matrix_of(*rows: Sequence[Any]) -> Array:
    entries = pnp.broadcast_arrays(*(entry for row in rows for entry in row))
    return pnp.stack(entries, -1).reshape(*entries[0].shape, len(rows), len(rows))


def _phase(angle: Any) -> Array:
    return evolution(np.eye(1), angle)[..., 0, 0]


class Angles(Operation):
    """A gate whose matrix has, for each angle, the given `eigenvalues`.

    Its `compute_matrix` broadcasts over the angles.
    """

    eigenvalues: ClassVar[Sequence[Sequence[float]]]
    is_plain = True

    def __init_subclass__(cls) -> None:
        cls.angle_count = len(cls.eigenvalues)
        super().__init_subclass__()
        cls.num_params, cls.ndim_params = len(cls.eigenvalues), (0,) * len(cls.eigenvalues)

    def spectra(self) -> Sequence[Sequence[float]]:
        return self.eigenvalues


class Rot(Angles):
    """`RZ(omega) RY(theta) RZ(phi)`."""

    num_wires, eigenvalues = 1, [_HALF_TURNS] * 3

    def __init__(self, phi: Any, theta: Any, omega: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(phi, theta, omega, wires=wires, id=id)

    @staticmethod
    def compute_matrix(phi: Any, theta: Any, omega: Any) -> Array:
        half = _phase(theta / 2)
        stay, turn = _phase((phi + omega) / 2) * half.real, _phase((phi - omega) / 2) * half.imag
        return _matrix_of([stay.conj(), -turn], [turn.conj(), stay])

    @staticmethod
    def compute_decomposition(phi: Array, theta: Array, omega: Array, wires: Wires) -> Any:
        return [RZ(phi, wires), RY(theta, wires), RZ(omega, wires)]


class CRot(Angles):
    """`Rot` on the second wire if the first is 1."""

    num_wires, eigenvalues = 2, [(-0.5, 0.0, 0.5)] * 3

    def __init__(self, phi: Any, theta: Any, omega: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(phi, theta, omega, wires=wires, id=id)

    @staticmethod
    def compute_decomposition(phi: Array, theta: Array, omega: Array, wires: Wires) -> Any:
        return [CRZ(phi, wires), CRY(theta, wires), CRZ(omega, wires)]


class U3(Angles):
    """`PhaseShift(phi) RY(theta) PhaseShift(delta)`."""

    num_wires, eigenvalues = 1, [_HALF_TURNS, _PHASES, _PHASES]

    def __init__(self, theta: Any, phi: Any, delta: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(theta, phi, delta, wires=wires, id=id)

    @staticmethod
    def compute_matrix(theta: Any, phi: Any, delta: Any) -> Array:
        half, after, before = _phase(theta / 2), _phase(phi), _phase(delta)
        return _matrix_of(
            [half.real, -before * half.imag], [after * half.imag, after * before * half.real]
        )


class U2(Angles):
    """`U3(pi / 2, phi, delta)`."""

    num_wires, eigenvalues = 1, [_PHASES, _PHASES]

    def __init__(self, phi: Any, delta: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(phi, delta, wires=wires, id=id)

    @staticmethod
    def compute_matrix(phi: Any, delta: Any) -> Array:
        return U3.compute_matrix(np.pi / 2, phi, delta)


class PSWAP(Angles):
    """Exchange two wires, with a factor `exp(i phi)` where they differ."""

    num_wires, eigenvalues = 2, [_PHASES]

    def __init__(self, phi: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(phi, wires=wires, id=id)

    @staticmethod
    def compute_matrix(phi: Any) -> Array:
        phase = _phase(phi)
        return _matrix_of([1, 0, 0, 0], [0, 0, phase, 0], [0, phase, 0, 0], [0, 0, 0, 1])


CPhase = ControlledPhaseShift
