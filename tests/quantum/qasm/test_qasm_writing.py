"""Writing OpenQASM. What is written is read again, and has the matrix of what was given."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import unitary_group

import plait
import plait.quantum as qml
from tests.quantum.oracles.catalogue import GATES

pytest.importorskip("openqasm3")
ANGLES, WIRES = np.array([0.7, -1.9, 2.3]), [1, 4, 0, 3]


def final_state(circuit, wires):
    start = unitary_group.rvs(2**wires, random_state=0)[0]

    @qml.qnode(qml.device("default.qubit", wires))
    def state():
        qml.StatePrep(start, range(wires))
        circuit()
        return qml.state()

    return np.asarray(state())


def assert_round_trip(circuit, version, wires=5):
    text = qml.to_openqasm(circuit, range(wires), version=version)()
    found, expected = final_state(qml.from_qasm(text, []), wires), final_state(circuit, wires)
    phase = np.vdot(expected, found) if version == 2 else 1
    assert_allclose(found, phase / abs(phase) * expected, atol=1e-11)
    return text


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", GATES)
def test_every_gate_survives(name, version):
    # After another gate, a state preparation must be right on any state.
    assert_round_trip(lambda: (qml.T(WIRES[0]), GATES[name](qml, ANGLES, WIRES)), version)


@pytest.mark.parametrize("version", [2, 3])
def test_controlled_inverses_survive(version):
    def block():
        qml.H(0), qml.SX(1), qml.T(0), qml.U2(0.3, 0.4, 1), qml.CSWAP([2, 0, 1]), qml.Y(2)
        qml.GlobalPhase(0.6), qml.Barrier([0, 1])

    text = assert_round_trip(lambda: qml.ctrl(qml.adjoint(block), [3, 4], [0, 1])(), version)
    assert ("@" in text) == (version == 3)


def test_many_controls_take_polynomially_many_gates():
    assert_round_trip(lambda: qml.GroverOperator(range(6)), 2, wires=6)
    assert qml.to_openqasm(qml.MultiControlledX)(range(20)).count("\n") < 5000


def test_a_prepared_state_survives():
    amplitudes = np.array([0, 0.5j, 0, 0, -0.5, 0.1, 0.7, 0])
    text = qml.to_openqasm(qml.StatePrep, version=3)(amplitudes, range(3))
    found = qml.QNode(qml.from_qasm(text, qml.state()), qml.device("default.qubit", 3))()
    assert_allclose(found, amplitudes, atol=1e-14)


def test_simple_circuits_are_written_as_pennylane_writes_them():
    def text(q):
        @q.qnode(q.device("default.qubit", wires=["a", "b", "c"]))
        def circuit(angle):
            q.RX(angle, "a"), q.CNOT(["a", "b"]), q.PhaseShift(0.25, "c"), q.adjoint(q.S("b"))
            return q.expval(q.X("b") @ q.Z("a"))

        return q.to_openqasm(circuit, measure_all=False, precision=3)(1.23456)

    assert text(qml) == text(pytest.importorskip("pennylane"))


def test_rotations_make_observables_diagonal():
    def circuit():
        qml.Rot(0.3, 0.9, 1.4, 0), qml.CRX(0.8, [0, 1]), qml.RY(0.4, 2)
        return qml.expval(qml.Y(0) @ qml.X(1) @ qml.H(2))

    diagonal = qml.expval(qml.Z(0) @ qml.Z(1) @ qml.Z(2))
    again = qml.from_qasm(qml.to_openqasm(circuit)(), diagonal)
    device = qml.device("default.qubit")
    assert_allclose(qml.QNode(again, device)(), qml.QNode(circuit, device)())


@pytest.mark.parametrize("version", [2, 3])
def test_measurements_and_conditions_survive(version):
    def circuit():
        qml.RY(0.8, 0), qml.RY(1.9, 1)
        first, second = qml.measure(0, reset=True), qml.measure(1)
        qml.cond(first & ~second, qml.RX, qml.RY)(0.7, 2)
        qml.cond(second, qml.IsingXX)(0.5, [0, 2])
        return qml.probs()

    again = qml.from_qasm(qml.to_openqasm(circuit, version=version)(), qml.probs())
    device = qml.device("default.qubit", 3)
    assert_allclose(qml.QNode(again, device)(), qml.QNode(circuit, device)(), atol=1e-14)


@pytest.mark.parametrize(
    ("circuit", "cause"),
    [
        (lambda: qml.BitFlip(0.1, 0), "no channels"),
        (lambda: qml.RX(np.ones(2), 0), "broadcast"),
        (lambda: qml.RX(np.nan, 0), "not finite"),
        (lambda: qml.RX(0.1 * qml.measure(0), 1), "depends on a measurement"),
        (lambda: qml.measure(0, postselect=1), "no postselection"),
        (lambda: qml.QubitUnitary(np.ones((2, 2)), 0), "unitary matrix"),
        (lambda: qml.expval(qml.X(0) + qml.Z(0)), "same basis"),
    ],
)
def test_what_cannot_be_written_is_named(circuit, cause):
    with pytest.raises(plait.PlaitError, match=cause):
        qml.to_openqasm(circuit)()
