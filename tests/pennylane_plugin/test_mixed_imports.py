"""A gate of one library in a circuit of the other is applied or refused, but never lost."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml
from tests.quantum.oracles.dense_simulator import slope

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


FLIPS = {
    "gate": in_plait(lambda: pennylane.X(0)),
    "in a loop": plait.jit(in_plait(qml.for_loop(3)(lambda _: pennylane.PauliRot(np.pi, "X", 0)))),
    "in a branch": in_plait(lambda: qml.cond(~qml.measure(1), pennylane.X)(0)),
    "in a decomposition": in_plait(lambda: Borrowing(0)),
    "observable": in_plait(lambda: qml.X(0), lambda: qml.expval(pennylane.Z(0))),
    "measurement": in_plait(lambda: qml.X(0), lambda: pennylane.expval(2 * pennylane.Z(0) / 2)),
    "applied": in_plait(lambda: qml.apply(MADE_OUTSIDE)),
    "applied again": in_plait(lambda: qml.apply(pennylane.RY(np.pi / 2, 0))),
    "in order": in_plait(lambda: (qml.H(0), pennylane.FlipSign(1, 0), qml.H(0))),
    "factor": in_plait(lambda: qml.H(0) @ pennylane.Z(0) @ qml.H(0)),
    "inverted": in_plait(lambda: (qml.RX(-np.pi / 2, 0), qml.adjoint(pennylane.RX)(np.pi / 2, 0))),
    "controlled": in_plait(
        lambda: (qml.X(0), qml.ctrl(lambda: pennylane.BasisEmbedding([1], 0), 1)())
    ),
}


@pytest.mark.parametrize("name", FLIPS)
def test_pennylanes_gates_are_applied_in_plait(name):
    assert_allclose(FLIPS[name](), -1)
    assert not pennylane.QueuingManager.recording()


REFUSED = {
    "measure": in_plait(lambda: pennylane.measure(0)),
    "its adjoint of plait's gates": in_plait(pennylane.adjoint(lambda: qml.S(0))),
    "its template of plait's gates": in_plait(
        lambda: pennylane.MPS([0, 1], 2, lambda wires: qml.X(wires[0]))
    ),
    "no gate": in_plait(lambda: pennylane.Displacement(0.1, 0.2, 0)),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_plait_cannot_apply_is_refused(name):
    with pytest.raises(plait.PlaitError, match=r"(?is)pennylane.*test_mixed_imports\.py"):
        REFUSED[name]()
    assert not pennylane.QueuingManager.recording()


def test_pennylane_may_be_imported_inside_the_circuit():
    script = "import plait.quantum as q; print(q.recorded(lambda: __import__('pennylane').X(0)))"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "operations=[X(0)]" in run.stdout


def test_pennylanes_templates_are_drawn_by_name():
    assert "Select" in qml.draw(lambda: pennylane.Select([pennylane.X(1), pennylane.S(1)], 0))()


SPINS = pennylane.spin.heisenberg("chain", [3], [1.0, 0.5, -0.7])
TRAINED = {
    "dealt out": lambda x: pennylane.BasicEntanglerLayers(x[None], range(3)),
    "computed": lambda x: pennylane.ArbitraryStatePreparation(x[:2] ** 2, [1]),
    "nested": lambda x: pennylane.Select([pennylane.RY(x[0], 1), pennylane.RX(x[1], 2)], 0),
    "modified": lambda x: pennylane.ctrl(pennylane.adjoint(pennylane.PCPhase(x[0], 1, [0, 1])), 2),
    "evolved": lambda x: pennylane.TrotterProduct(SPINS + pennylane.Y(0), x[0], 2),
    "transformed": lambda x: pennylane.QSVT(
        pennylane.BlockEncode([[0.1, 0.2], [0.3, 0.4]], [0, 1]),
        [pennylane.PCPhase(angle, 2, [0, 1]) for angle in x],
    ),
    "by way of JAX": lambda x: pennylane.SpecialUnitary(x, 1),
    "prepared": lambda x: pennylane.StatePrep(
        np.array([0.6, 0.8]) * (-1 + 0j) ** x[:2], 1, validate_norm=False
    ),
    "broadcast": lambda x: pennylane.IQPEmbedding(x * np.array([[1.0], [2.0]]), range(3)),
}


@pytest.mark.parametrize("name", TRAINED)
def test_pennylanes_templates_take_traced_parameters(name):
    pytest.importorskip("jax")

    def circuit(library, x):
        library.RY(0.4, 0), library.RX(0.9, 1), library.H(2), TRAINED[name](x), library.H(0)
        return library.expval(SPINS)

    ours, theirs = (q.QNode(circuit, q.device("default.qubit", wires=3)) for q in (qml, pennylane))
    x = np.array([0.0, 0.6, -0.8])
    value, slopes = plait.jit(plait.value_and_grad(lambda x: ours(qml, x).sum()))(x)
    assert_allclose([value, ours(qml, x).sum()], np.sum(theirs(pennylane, x)), atol=1e-9)
    expected = [slope(lambda x: np.sum(theirs(pennylane, x)), x, unit) for unit in np.eye(3)]
    assert_allclose(slopes, expected, atol=1e-7)


def test_pennylanes_hamiltonians_serve_plaits_templates_and_measurements():
    def circuit(q, time):
        q.H(0), q.ApproxTimeEvolution(SPINS, time, 2)
        sparse = pennylane.SparseHamiltonian(SPINS.sparse_matrix(), [2, 0, 1])
        return q.expval(sparse), q.var(SPINS), q.expval(pennylane.Projector([1], 2))

    ours, theirs = (q.QNode(circuit, q.device("default.qubit", wires=3)) for q in (qml, pennylane))
    assert_allclose(ours(qml, 0.7), theirs(pennylane, 0.7), atol=1e-12)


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
