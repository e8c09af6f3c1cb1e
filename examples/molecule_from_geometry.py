"""The bond of the hydrogen molecule, from nothing but the positions of its atoms.

    pip install pennylane
    python examples/molecule_from_geometry.py

PennyLane's chemistry turns each geometry into a Hamiltonian, which a plait QNode measures as it is.
A variational eigensolver finds the ground energy, and the Hamiltonian's matrix checks it.
"""

from importlib.util import find_spec

import numpy as np
import pennylane
import scipy.optimize

import plait
import plait.quantum as qml

SYMBOLS, ELECTRONS = ["H", "H"], 2
DISTANCES = [0.4, 0.55, 0.7, 0.8, 1.0, 1.4, 2.0]  # In ångström.


def hamiltonian_at(distance):
    positions = np.array([[0.0, 0.0, 0.0], [0.0, 0.0, distance]])
    molecule = pennylane.qchem.Molecule(SYMBOLS, positions, unit="angstrom")
    return pennylane.qchem.molecular_hamiltonian(molecule)


def energies_of(hamiltonian, qubits):
    """That of the Hartree-Fock state, and the lowest that its excitations reach."""
    reference = qml.qchem.hf_state(ELECTRONS, qubits)
    singles, doubles = qml.qchem.excitations(ELECTRONS, qubits)

    @qml.qnode(qml.device("default.qubit", wires=qubits))
    def energy(angles):
        qml.AllSinglesDoubles(angles, range(qubits), reference, singles, doubles)
        return qml.expval(hamiltonian)

    def energy_and_gradient(angles):
        return tuple(map(np.asarray, plait.value_and_grad(energy)(angles)))

    start = np.zeros(len(singles) + len(doubles))
    return float(energy(start)), scipy.optimize.minimize(energy_and_gradient, start, jac=True).fun


def plot(rows):
    import matplotlib.pyplot as plt

    _, axes = plt.subplots(layout="constrained")
    axes.plot(DISTANCES, rows, "o-", label=["Hartree-Fock", "eigensolver"])
    axes.set(xlabel="distance (Å)", ylabel="energy (Ha)", title="The ground energy of H₂")
    axes.legend()
    plt.savefig("molecule_from_geometry.png")


def main():
    rows = []
    print("distance (Å)  Hartree-Fock  eigensolver        exact")
    for distance in DISTANCES:
        hamiltonian, qubits = hamiltonian_at(distance)
        mean_field, lowest = energies_of(hamiltonian, qubits)
        exact = np.linalg.eigvalsh(qml.matrix(hamiltonian))[0]
        print(f"{distance:12.2f} {mean_field:13.6f} {lowest:12.6f} {exact:12.6f}", flush=True)
        assert abs(lowest - exact) < 1e-6
        rows.append((mean_field, lowest))
    if find_spec("matplotlib"):
        plot(rows)


if __name__ == "__main__":
    main()
