"""A gate of one library in a circuit of the other must not vanish."""

import subprocess
import sys

import pytest
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml

pennylane = pytest.importorskip("pennylane")
MADE_OUTSIDE = pennylane.X(0)


def in_plait(gates, measurement=lambda: qml.expval(qml.Z(0))):
    return qml.QNode(lambda: (gates(), measurement())[1], qml.device("default.qubit", 2))


def in_pennylane(gates):
    def circuit():
        gates()
        return pennylane.expval(pennylane.Z(0))

    return pennylane.QNode(circuit, pennylane.device("default.qubit"))


class Borrowing(qml.Operation):
    @staticmethod
    def compute_decomposition(wires):
        pennylane.X(wires[0])


FOREIGN = {
    "gate": in_plait(lambda: pennylane.X(0)),
    "in a loop": plait.jit(in_plait(qml.for_loop(2)(lambda _: pennylane.X(0) and None))),
    "in a decomposition": in_plait(lambda: Borrowing(0)),
    "measure": in_plait(lambda: pennylane.measure(0)),
    "observable": in_plait(lambda: None, lambda: qml.expval(pennylane.Z(0))),
    "applied": in_plait(lambda: qml.apply(MADE_OUTSIDE)),
    "drawn": qml.draw(lambda: pennylane.X(0)),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_pennylanes_gates_are_refused_in_plait(name):
    with pytest.raises(plait.PlaitError, match=r"(?is)pennylane.*test_mixed_imports\.py"):
        FOREIGN[name]()
    assert not pennylane.QueuingManager.recording()


def test_pennylane_may_be_imported_inside_the_circuit():
    script = "import plait.quantum as q; q.recorded(lambda: __import__('pennylane').X(0))"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "PennyLane's PauliX was made in a plait circuit" in run.stderr


def test_plaits_gates_are_refused_in_pennylane():
    with pytest.raises(plait.UnsupportedError, match=r"(?s)plait's RX .*qml\.RX\(0\.3"):
        in_pennylane(lambda: qml.RX(0.3, 0))()


def test_each_library_can_compute_for_a_circuit_of_the_other():
    ours, theirs = in_plait(lambda: qml.X(0)), in_pennylane(lambda: pennylane.X(0))
    circuits = [
        in_pennylane(lambda: pennylane.RX(3.141592653589793 * float(ours()), 0)),
        in_pennylane(lambda: pennylane.QubitUnitary(qml.matrix(qml.X(0)).tolist(), 0)),
        in_plait(lambda: qml.QubitUnitary(pennylane.matrix(pennylane.X(0)) * theirs(), 0)),
    ]
    assert_allclose([circuit() for circuit in circuits], -1)
