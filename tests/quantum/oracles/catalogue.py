"""One use of every operator: `make(qml, angles, wires)`, for three angles and four wires."""

import numpy as np
from scipy.stats import unitary_group

FIXED = {
    1: "PauliX PauliY PauliZ Identity Hadamard S T SX",
    2: "CNOT CY CZ CH SWAP ISWAP SISWAP ECR",
    3: "Toffoli CCZ CSWAP MultiControlledX",
}
ONE_ANGLE = {
    1: "RX RY RZ PhaseShift U1 GlobalPhase",
    2: "CRX CRY CRZ ControlledPhaseShift CPhaseShift00 CPhaseShift01 CPhaseShift10 IsingXX IsingYY "
    "IsingZZ IsingXY SingleExcitation SingleExcitationPlus SingleExcitationMinus FermionicSWAP "
    "PSWAP",
    3: "MultiRZ",
    4: "DoubleExcitation DoubleExcitationPlus DoubleExcitationMinus OrbitalRotation",
}


def unitary(wires):
    return unitary_group.rvs(2**wires, random_state=wires)


def hermitian(wires):
    return unitary(wires) + unitary(wires).conj().T


def named(name, angles, wires):
    return lambda q, t, w: getattr(q, name)(*(t[k] for k in range(angles)), wires=w[:wires])


GATES = {
    name: named(name, angles, wires)
    for angles, table in enumerate([FIXED, ONE_ANGLE, {1: "U2"}, {1: "Rot U3", 2: "CRot"}])
    for wires, names in table.items()
    for name in names.split()
} | {
    "PauliRot": lambda q, t, w: q.PauliRot(t[0], "YIXZ", wires=w),
    "PauliRot on two": lambda q, t, w: q.PauliRot(t[0], "ZY", wires=w[:2]),
    "PauliRot of identities": lambda q, t, w: q.PauliRot(t[0], "III", wires=w[:3]),
    "QubitUnitary": lambda q, t, w: q.QubitUnitary(unitary(1), wires=w[:1]),
    "QubitUnitary on two": lambda q, t, w: q.QubitUnitary(unitary(2), wires=w[:2]),
    "QubitUnitary on three": lambda q, t, w: q.QubitUnitary(unitary(3), wires=w[:3]),
    "DiagonalQubitUnitary": lambda q, t, w: q.DiagonalQubitUnitary(1j ** np.arange(8) ** 2, w[:3]),
    "ControlledQubitUnitary": lambda q, t, w: q.ControlledQubitUnitary(unitary(2), w, [0, 1]),
    "StatePrep": lambda q, t, w: q.StatePrep(unitary(2)[0], w[:2]),
    "adjoint of StatePrep": lambda q, t, w: q.adjoint(q.StatePrep(np.eye(4)[1] * 1j, w[:2])),
    "ctrl of StatePrep": lambda q, t, w: q.ctrl(q.StatePrep(unitary(1)[0], w[:1]), w[1]),
    "BasisState": lambda q, t, w: q.BasisState(np.array([1, 0, 1]), w[:3]),
    "open controls": lambda q, t, w: q.MultiControlledX(w, control_values=[0, 1, 0]),
    "adjoint": lambda q, t, w: q.adjoint(q.Rot(t[0], t[1], t[2], w[0])),
    "adjoint of a fixed gate": lambda q, t, w: q.adjoint(q.SISWAP(w[:2])),
    "ctrl": lambda q, t, w: q.ctrl(q.IsingXY(t[0], w[:2]), w[2:], [1, 0]),
    "ctrl of a phase": lambda q, t, w: q.ctrl(q.GlobalPhase(t[0]), w[:1]),
    "ctrl of an adjoint": lambda q, t, w: q.ctrl(q.adjoint(q.MultiRZ(t[0], w[:3])), w[3]),
    "ctrl of U3": lambda q, t, w: q.ctrl(q.U3(t[0], t[1], t[2], w[0]), w[1]),
    "integer power": lambda q, t, w: q.pow(q.U2(t[0], t[1], w[0]), 3),
    "negative power": lambda q, t, w: q.pow(q.U2(t[0], t[1], w[0]), -11),
    "root": lambda q, t, w: q.pow(q.Hadamard(w[0]), 0.5),
    "root of a rotation": lambda q, t, w: q.RY(t[0], w[0]) ** 0.3,
    "product": lambda q, t, w: q.RX(t[0], w[0]) @ q.CNOT(w[:2]) @ q.RY(t[1], w[1]),
    "evolve": lambda q, t, w: q.evolve(0.4 * q.X(w[0]) @ q.Y(w[1]), t[0]),
    "evolve a sum": lambda q, t, w: q.evolve(q.X(w[0]) + q.Z(w[0]) @ q.Y(w[1]), t[0]),
}

OBSERVABLES = {
    "word": lambda q, t, w: q.X(w[0]) @ q.Y(w[1]) @ q.Z(w[2]),
    "word on one wire twice": lambda q, t, w: q.X(w[0]) @ q.Y(w[1]) @ q.Z(w[0]) @ q.Y(w[0]) * 1j,
    "sum": lambda q, t, w: q.X(w[0]) - 0.5 * q.Y(w[1]) @ q.Y(w[0]) + 2.0,
    "commuting sum": lambda q, t, w: q.Z(w[0]) + t[0] * q.Z(w[0]) @ q.X(w[1]),
    "product of sums": lambda q, t, w: (q.X(w[0]) + q.Z(w[1])) @ (q.Y(w[2]) - q.Z(w[3])) / 3,
    "Hamiltonian": lambda q, t, w: q.Hamiltonian(
        t, [q.Y(w[0]) @ q.Z(w[3]), q.Identity(w[1]), q.Hadamard(w[0]) @ q.X(w[2])]
    ),
    "Hermitian": lambda q, t, w: q.Hermitian(hermitian(2), wires=w[:2]),
    "Hermitian product": lambda q, t, w: q.Hermitian(t[0] * hermitian(1), w[0]) @ q.Y(w[1]),
    "commutator": lambda q, t, w: (
        1j
        * (
            q.Hermitian(hermitian(1), w[0]) @ q.X(w[0])
            - q.X(w[0]) @ q.Hermitian(hermitian(1), w[0])
        )
    ),
    "Projector": lambda q, t, w: q.Projector(np.array([1, 0, 1]), wires=w[:3]),
    "Projector on a state": lambda q, t, w: q.Projector(unitary(2)[0], wires=w[:2]),
}


def chance(angle):
    return angle * angle / (2 + 2 * angle * angle)


def kraus(wires):
    return list(unitary(wires + 1)[:, : 2**wires].reshape(2, 2**wires, 2**wires))


def noise(name, count=1):
    return lambda q, t, w: getattr(q, name)(*(chance(t[k]) for k in range(count)), wires=w[0])


CHANNELS = {
    name: noise(name)
    for name in ("BitFlip", "PhaseFlip", "DepolarizingChannel", "AmplitudeDamping", "PhaseDamping")
} | {
    "GeneralizedAmplitudeDamping": noise("GeneralizedAmplitudeDamping", 2),
    "ResetError": noise("ResetError", 2),
    "PauliError": lambda q, t, w: q.PauliError("XY", chance(t[0]), wires=w[:2]),
    "short relaxation": lambda q, t, w: q.ThermalRelaxationError(chance(t[0]), 2, 1.5, 0.4, w[0]),
    "long relaxation": lambda q, t, w: q.ThermalRelaxationError(chance(t[0]), 2, 3.5, 0.4, w[0]),
    "QubitChannel": lambda q, t, w: q.QubitChannel(kraus(1), wires=w[:1]),
    "QubitChannel on two": lambda q, t, w: q.QubitChannel(kraus(2), wires=w[:2]),
}
