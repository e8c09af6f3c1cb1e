"""`decompose`, `compile`, `defer_measurements` and `snapshots` change gates, and no result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml
from tests.quantum.oracles.catalogue import GATES
from tests.quantum.oracles.dense_simulator import flat, pure_state

ANGLES, WIRES = np.array([0.7, -1.9, 2.3]), [2, 0, 3, 1]


def gates_of(function, *args):
    return qml.recorded(function, *args).operations


def stirred(gates):
    """The state that `gates` make of one without symmetries."""
    return pure_state([*(qml.Rot(k, 1 + k / 3, 0.4, k) for k in range(4)), *gates], 4)


SETS = [{"RX", "RY", "RZ", "CNOT"}, {"RZ", "SX", "CZ"}, {qml.Rot, qml.CNOT, qml.Toffoli}]


@pytest.mark.parametrize("number", range(len(SETS)))
def test_every_gate_is_decomposed_exactly(number):
    names = {getattr(entry, "__name__", entry) for entry in SETS[number]} | {
        "GlobalPhase",
        "Identity",
    }
    for name, make in list(GATES.items())[number :: len(SETS) - 1]:
        parts = gates_of(qml.decompose(make, gate_set=SETS[number]), qml, ANGLES, WIRES)
        assert {part.name for part in parts} <= names, name
        expected = stirred([make(qml, ANGLES, WIRES)])
        assert_allclose(stirred(parts), expected, atol=1e-10, err_msg=name)


def test_options_of_decompose():
    def names(**options):
        return [gate.name for gate in gates_of(qml.decompose(**options)(qml.QFT), range(2))]

    assert names() == ["Hadamard", "ControlledPhaseShift", "Hadamard", "SWAP"]
    assert names(gate_set=(), max_expansion=1) == names()
    assert set(names(gate_set="CNOT", stopping_condition=lambda x: len(x.wires) == 1)) == {
        *("CNOT", "Hadamard", "C(GlobalPhase)", "PauliRot", "RZ")
    }
    with pytest.raises(
        plait.UnsupportedError, match=r"cannot be written with the gates \['CNOT'\]"
    ):
        names(gate_set={"CNOT"})


def feedback(x):
    qml.RY(x[0], 0), qml.CRX(x[1], [0, 1]), qml.H(2)
    first = qml.measure(0, reset=True)
    qml.cond(first, qml.IsingXY, qml.CRZ)(x[2], [1, 2])
    second = qml.measure(1)
    qml.adjoint(lambda: qml.cond(first ^ second, qml.S)(2))()
    qml.RX(x[0] * second, 0), qml.RX(0.2, 0), qml.RY(x[1], 2), qml.RY(x[2], 2), qml.CNOT([0, 3])
    qml.H(3), qml.measure(3, postselect=1)
    return {"z": qml.expval(qml.X(2) + qml.Z(0)), "bits": qml.probs(op=[first, second])}


TRANSFORMS = {
    "compile": qml.compile,
    "decompose": qml.decompose(gate_set={"RX", "RZ", "CNOT"}),
    "defer_measurements": qml.transforms.defer_measurements,
    "simplify": qml.simplify,
}


@pytest.fixture(scope="module")
def expected():
    node = qml.QNode(feedback, qml.device("default.qubit"))
    return flat(node(ANGLES).values(), np), plait.grad(lambda x: node(x)["z"])(ANGLES)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_dynamic_circuit_keeps_its_results(name, expected):
    node = TRANSFORMS[name](qml.QNode(feedback, qml.device("default.qubit")))
    assert_allclose(flat(node(ANGLES).values(), np), expected[0], atol=1e-12)
    if name == "defer_measurements":
        assert_allclose(plait.grad(lambda x: node(x)["z"])(ANGLES), expected[1], atol=1e-12)
        kinds = [isinstance(gate, qml.MidMeasure) for gate in gates_of(node, ANGLES)]
        assert kinds == sorted(kinds) and sum(kinds) == 3


def test_compile_merges_traced_angles_and_stops_at_what_does_not_commute():
    def gates(x):
        qml.RX(x, 1), qml.CNOT([0, 1]), qml.RX(2 * x, 1), qml.T(0), qml.CNOT([0, 1])
        qml.adjoint(qml.T(0)), qml.RZ(x, 2), qml.H(2), qml.RZ(x, 2), qml.Barrier(), qml.RZ(x, 2)
        return qml.expval(qml.Z(1))

    assert [gate.label() for gate in gates_of(qml.compile(gates), 0.1)] == [
        "RX",
        "RZ",
        "H",
        "RZ",
        "RZ",
    ]
    node = qml.compile(qml.QNode(gates, qml.device("default.qubit")), basis_set=SETS[0])
    assert_allclose(plait.jit(plait.grad(node))(0.1), -3 * np.sin(0.3))


def test_compile_keeps_random_circuits():
    rng = np.random.default_rng(0)
    kinds = [qml.H, qml.X, qml.S, qml.CNOT, qml.CZ, qml.CY, qml.RZ, qml.RX, qml.CRY, qml.IsingZZ]
    gates = []
    for kind in rng.choice(kinds, 400):
        angles = rng.choice([-0.5, 0.5], kind.num_params)
        gate = kind(*angles, wires=rng.permutation(3)[: kind.num_wires])
        gates.append(qml.adjoint(gate) if rng.random() < 0.3 else gate)
    fewer = gates_of(qml.compile(lambda: list(map(qml.apply, gates)), num_passes=2))
    assert len(fewer) < len(gates) - 20
    assert_allclose(stirred(fewer), stirred(gates), atol=1e-12)


def test_snapshots():
    @qml.qnode(qml.device("default.qubit", wires=2), shots=10)
    def circuit(x):
        qml.Snapshot()
        qml.for_loop(2)(
            lambda _: (qml.RY(x, 0), qml.Snapshot("step", qml.purity(0)), qml.CNOT([0, 1]))
        )()
        qml.Snapshot(measurement=qml.sample(wires=1))
        return qml.sample()

    found = qml.snapshots(circuit)(np.pi / 2)
    assert list(found) == [0, "step", 3, "execution_results"]
    assert_allclose(found[0], [1, 0, 0, 0])
    assert_allclose(found["step"], [1, 0.5])
    assert found[3].shape == (10, 1) and circuit(0.1).shape == (10, 2)
    assert "|Snap|" in qml.draw(circuit)(0.1)
