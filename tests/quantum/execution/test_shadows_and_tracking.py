"""Classical shadows against closed forms, and the counts of a `Tracker`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml

SHOTS = 20_000
ENERGY = qml.X(0) @ qml.X("b") + 0.5 * qml.Y(0) @ qml.Y("b") + qml.Z(0) + qml.Z("idle") + 2


def entangle(x):
    qml.RY(x, 0), qml.CNOT([0, "b"])


def energy(x):
    return 0.5 * np.sin(x) + np.cos(x) + 3


def node(function, name="default.qubit", **options):
    device = qml.device(name, [0, "b", "idle", "unread"], seed=plait.random.key(0))
    return qml.QNode(function, device, shots=SHOTS, **options)


@pytest.mark.parametrize("name", ["default.qubit", "default.mixed"])
def test_a_classical_shadow_gives_expectations_and_the_state(name):
    wires = ["b", "idle", 0]
    bits, recipes = node(lambda: (entangle(1.0), qml.classical_shadow(wires))[1], name)()
    assert bits.shape == recipes.shape == (SHOTS, 3) and bits.dtype == np.int8
    shadow = qml.ClassicalShadow(bits, recipes, wires)
    assert_allclose(shadow.expval([ENERGY, qml.Y(0)], k=5), [energy(1.0), 0], atol=0.12)
    state = np.array([np.cos(0.5), 0, 0, np.sin(0.5)])
    assert_allclose(shadow.global_snapshots([0, "b"]).mean(0), np.outer(state, state), atol=0.04)


def test_shadow_expval_has_a_gradient():
    circuit = node(lambda x: (entangle(x), qml.shadow_expval(ENERGY))[1])
    found = plait.jit(plait.value_and_grad(circuit))(1.0)
    assert_allclose(found, [energy(1.0), 0.5 * np.cos(1.0) - np.sin(1.0)], atol=0.12)


def test_a_shadow_sees_what_a_final_measurement_has_done():
    def circuit():
        qml.H(0), qml.RX(1.0, "b"), qml.measure(0), qml.H("idle"), qml.measure("idle", postselect=1)
        return qml.shadow_expval(qml.X(0) + qml.Y("b"), k=3)

    assert_allclose(node(circuit)(), -np.sin(1.0), atol=0.12)


def test_a_tracker_counts_shifted_circuits_and_examples_also_of_compiled_code():
    device, calls = qml.device("default.qubit"), []

    @qml.qnode(device, shots=10)
    def circuit(x):
        qml.RX(x[0], 0), qml.RY(x[1], 0)
        return qml.expval(qml.Z(0))

    compiled, x = plait.jit(circuit), np.ones((3, 2))
    compiled(x[0])
    with qml.Tracker(device, lambda **counts: calls.append(counts["latest"])) as tracker:
        compiled(x[0]), compiled(x[0]), circuit.update(shots=None)(x[0])
        assert tracker.totals == {"executions": 3, "simulations": 3, "shots": 20}
        circuit.update(device=qml.device("default.qubit"))(x[0])
        plait.jit(plait.vmap(plait.value_and_grad(circuit)))(x)
    compiled(x[0])
    assert tracker.totals["executions"] == len(calls) == 3 + 3 * (1 + 2 * 2)


def test_the_optimisers_are_where_pennylane_has_them():
    from plait.quantum.optimize import AdamOptimizer

    assert AdamOptimizer is qml.optimize.AdamOptimizer is qml.AdamOptimizer
