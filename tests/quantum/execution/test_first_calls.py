"""Gates with known parameters are data: a new circuit compiles nothing, and traces little."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml
from plait.engine.cpu import llvm
from plait.quantum._operators.recording import trace_circuit
from tests.quantum.oracles.dense_simulator import simulate
from tests.quantum.oracles.random_circuits import ANGLES, random_circuit

NAMES = ["CRX", "IsingXX", "Rot", "Toffoli", "PauliRot", "SWAP", "DoubleExcitation"]


def test_a_new_circuit_compiles_nothing_nor_does_its_gradient(monkeypatch):
    def run(seed, wires):
        circuit, angles = random_circuit(seed, wires, NAMES), np.linspace(0, seed, ANGLES)
        node = qml.QNode(circuit, qml.device("default.qubit", wires))
        assert_allclose(node(angles), simulate(circuit, wires, False, angles), atol=1e-11)
        plait.grad(lambda x: node(x)[0])(angles)

    run(1, 12)
    monkeypatch.setattr(llvm, "machine_code", None)
    for seed, wires in enumerate([4, 6, 9, 15]):
        run(seed, wires)


def known_gates(layers):
    for layer in range(layers):
        qml.RY(0.1 * layer, 0), qml.CNOT([0, 1]), qml.adjoint(qml.T(1)), qml.U3(1, 2.0, layer, 2)
        qml.PauliRot(0.2, "XYZ", [2, 0, 1]), qml.ctrl(qml.RZ(0.3, 0), [1, 2], [0, 1])


def test_known_gates_are_one_equation_and_then_constants():
    assert len(trace_circuit(lambda: known_gates(50)).program.equations) == 1

    @qml.qnode(qml.device("default.qubit"))
    def circuit(x):
        qml.RX(x, 0), known_gates(200)
        return qml.expval(qml.Z(0))

    names = [equation.operation.name for equation in plait.make_program(circuit)(0.3).walk()]
    assert names.count("sinusoids") == 1 and len(names) < 30


def test_a_jitted_function_of_gates_can_be_used_again():
    layer = plait.jit(lambda: (qml.X(0), None)[1])

    def circuit():
        layer(), qml.H(1), layer(), qml.S(1), layer()

    for _ in range(2):
        assert "".join(op.label() for op in qml.recorded(circuit).operations) == "XHXSX"


def test_a_gate_of_a_finished_body_is_not_taken_back():
    kept = []

    def circuit():
        qml.for_loop(2)(lambda _: kept.append(qml.X(0)))()
        return qml.expval(kept[-1])

    assert len(qml.recorded(circuit).operations) == 2


def test_an_error_names_the_line_of_a_known_gate():
    def circuit():
        for wire in range(3):
            qml.H(wire)
            qml.CNOT([wire, wire + 1])
        return qml.probs()

    with pytest.raises(qml.WireError, match=r"(?s)wire 3 .*qml\.CNOT\(\[wire, wire \+ 1\]\)"):
        qml.QNode(circuit, qml.device("default.qubit", 3))()
