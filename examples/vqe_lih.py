"""The ground energy of lithium hydride, by a variational quantum eigensolver on 12 qubits.

    python examples/vqe_lih.py

The trial state applies every single and double excitation to the Hartree-Fock state. Its energy
and all 92 derivatives are one compiled function, which SciPy's BFGS minimises.
"""

import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import scipy.optimize

import plait
import plait.quantum as qml

DATA = Path(__file__).parent / "data" / "lih_sto3g.txt"  # Its header says how it was made.
QUBITS, ELECTRONS = 12, 4
EXACT = -7.8824034  # The lowest eigenvalue, in hartree.
CHEMICAL_ACCURACY = 1.6e-3


def load_hamiltonian(path):
    """Each line holds a coefficient and a Pauli word."""
    letters = {"I": qml.Identity, "X": qml.X, "Y": qml.Y, "Z": qml.Z}
    rows = np.genfromtxt(path, dtype=str, encoding="utf-8")
    words = [qml.prod(*(letters[p](wire) for wire, p in enumerate(word))) for word in rows[:, 1]]
    return qml.Hamiltonian(rows[:, 0].astype(float), words)


def plot(energies):
    import matplotlib.pyplot as plt

    _, axes = plt.subplots(layout="constrained")
    axes.semilogy(np.subtract(energies, EXACT), "o-")
    axes.axhline(CHEMICAL_ACCURACY, color="k", linestyle=":", label="chemical accuracy")
    axes.set(xlabel="step", ylabel="error (Ha)", title="The ground energy of LiH")
    axes.legend()
    plt.savefig("vqe_lih.png")


def main():
    start = time.perf_counter()
    hamiltonian = load_hamiltonian(DATA)
    reference = qml.qchem.hf_state(ELECTRONS, QUBITS)
    singles, doubles = qml.qchem.excitations(ELECTRONS, QUBITS)
    angles = np.zeros(len(singles) + len(doubles))
    print(f"LiH: {QUBITS} qubits, {len(hamiltonian)} terms, {len(angles)} angles")

    @qml.qnode(qml.device("default.qubit", wires=QUBITS))
    def energy(angles):
        qml.AllSinglesDoubles(angles, range(QUBITS), reference, singles, doubles)
        return qml.expval(hamiltonian)

    energy_and_gradient = plait.jit(plait.value_and_grad(energy))
    history = []

    def report(value):
        error, seconds = 1e3 * (value - EXACT), time.perf_counter() - start
        print(f"{len(history):4} {value:12.7f} {error:11.4f} {seconds:8.2f}", flush=True)
        history.append(value)

    print("step  energy (Ha) error (mHa) time (s)", flush=True)
    report(float(energy_and_gradient(angles)[0]))
    best = scipy.optimize.minimize(
        lambda angles: tuple(map(np.asarray, energy_and_gradient(angles))),
        angles,
        jac=True,
        method="BFGS",
        callback=lambda intermediate_result: report(intermediate_result.fun),
        options={"gtol": 1e-4},
    )
    verdict = "within" if best.fun - EXACT < CHEMICAL_ACCURACY else "NOT within"
    print(f"Final energy {best.fun:.7f} Ha: {verdict} {1e3 * CHEMICAL_ACCURACY} mHa of {EXACT}")
    if find_spec("matplotlib"):
        plot(history)


if __name__ == "__main__":
    main()
