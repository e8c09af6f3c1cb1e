"""The circuits of the program generator: functions of three angles and an integer, in two forms."""

import numpy as np

import plait.numpy as pnp
import plait.quantum as qml
from tests.quantum.oracles.closed_forms import cnot, ket, pauli, rot

VARIANTS = ("adjoint", "parameter-shift", "noisy", "measured")
NOISE = 0.2


def circuit_in_plait(variant, angles, count):
    def circuit():
        qml.RY(angles[0], 0)

        @qml.for_loop(count % 3)
        def entangle(i):
            qml.RX(angles[1], i % 2)
            qml.CNOT([i % 2, 1 - i % 2])

        entangle()
        if variant == "noisy":
            qml.PhaseFlip(NOISE, 0)
        if variant == "measured":
            qml.measure(0)
        qml.cond(count % 2 == 0, qml.IsingXX, qml.IsingYY)(angles[2], [0, 1])
        return qml.probs(0), qml.expval(qml.X(0) + 0.5 * qml.Y(0) @ qml.Z(1))

    device = qml.device("default.mixed" if variant == "noisy" else "default.qubit", wires=2)
    method = variant if variant == "parameter-shift" else "best"
    return pnp.append(*qml.QNode(circuit, device, diff_method=method)())


def circuit_in_numpy(variant, angles, count):
    state = rot("YI", angles[0]) @ ket("00")
    for i in range(count % 3):
        state = cnot(i % 2, 1 - i % 2, 2) @ rot(["XI", "IX"][i % 2], angles[1]) @ state
    rho = np.outer(state, state.conj())
    flip = {"noisy": NOISE, "measured": 0.5}.get(variant, 0)
    rho = (1 - flip) * rho + flip * pauli("ZI") @ rho @ pauli("ZI")
    last = rot("YY" if count % 2 else "XX", angles[2])
    rho = last @ rho @ last.conj().T
    energy = np.trace(rho @ (pauli("XI") + 0.5 * pauli("YZ")))
    return np.append(rho.diagonal().reshape(2, 2).sum(1), energy).real
