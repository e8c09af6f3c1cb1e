"""A `measure` that nothing follows is read from the final state, and idle wires take no memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml

ANGLES = np.linspace(0.4, 2.4, 18)
ONES = np.sin(ANGLES / 2) ** 2


def measured(angles):
    for wire, angle in enumerate(angles):
        qml.RY(angle, wire)
    return [qml.measure(wire) for wire in range(len(angles))]


@pytest.mark.parametrize("shots", [None, 100_000])
def test_the_circuit_runs_once_for_all_outcomes(shots):
    @qml.qnode(qml.device("default.qubit", seed=plait.random.key(0)), shots=shots)
    def circuit(angles, scale):
        bits = measured(angles)
        pair = qml.probs(op=[bits[3], ~bits[0]])
        return qml.expval(scale * sum(bits)), qml.var(sum(bits)), pair, qml.expval(qml.Z(2))

    loops = [x.operation for x in plait.make_program(circuit)(ANGLES, 2.0).walk()]
    assert shots or not any(operation.name == "loop" for operation in loops)
    pair = np.outer([1 - ONES[3], ONES[3]], [ONES[0], 1 - ONES[0]]).ravel()
    expected = 2 * ONES.sum(), ONES @ (1 - ONES), pair, np.cos(ANGLES[2])
    for found, wanted in zip(circuit(ANGLES, 2.0), expected, strict=True):
        assert_allclose(found, wanted, atol=0.08 if shots else 1e-11)


def test_derivatives():
    node = qml.QNode(lambda x: qml.expval(sum(measured(x))), qml.device("default.qubit"))
    assert_allclose(plait.grad(node)(ANGLES[:5]), np.sin(ANGLES[:5]) / 2)
    sampled = plait.jit(plait.grad(qml.set_shots(node, 20_000)))
    assert_allclose(sampled(ANGLES[:5]), np.sin(ANGLES[:5]) / 2, atol=0.04)


def test_single_shots_stay_tied_to_earlier_outcomes_and_to_wires():
    @qml.qnode(qml.device("default.qubit", 3, seed=1), shots=200)
    def circuit():
        qml.H(0)
        early = qml.measure(0, reset=True)
        qml.cond(early, qml.X)(1), qml.H(0), qml.CNOT([0, 2])
        late, other = qml.measure(1), qml.measure(0)
        bits = qml.sample([early, late, other])
        return bits, qml.sample(wires=2), qml.sample(early - late), qml.counts([late, early])

    bits, copies, differences, counts = circuit()
    assert np.array_equal(bits[:, 0], bits[:, 1]) and np.array_equal(bits[:, 2], copies[:, 0])
    assert len({tuple(row) for row in bits.tolist()}) == 4 and not differences.any()
    assert counts == {"00": 200 - bits[:, 0].sum(), "11": bits[:, 0].sum()}


LATER = {
    "another basis": (lambda m: qml.expval(qml.X(0)), 0),
    "a gate": (lambda m: (qml.H(0), qml.expval(qml.Z(0)))[1], 0),
    "a state": (lambda m: qml.purity(0), 0.5),
    "an angle": (lambda m: (qml.RX(np.pi * m, 1), qml.expval(qml.Z(0) @ qml.Z(1)))[1], 1),
    "a coefficient": (lambda m: qml.expval(m * qml.Z(0)), -0.5),
    "a second outcome": (lambda m: qml.expval(m == qml.measure(0)), 1),
}


@pytest.mark.parametrize("name", LATER)
def test_a_measurement_still_disturbs_what_follows(name):
    ending, expected = LATER[name]
    node = qml.QNode(lambda: (qml.H(0), ending(qml.measure(0)))[1], qml.device("default.qubit"))
    assert_allclose(node(), expected, atol=1e-12)


def test_wires_that_are_only_read_take_no_memory():
    def gates():
        qml.X(3), qml.RY(0.7, 50)

    device = qml.device("default.qubit", 60)
    total = qml.sum(*map(qml.Z, range(60))) + qml.X(50) @ qml.Z(9) + qml.X(8)
    exact = qml.QNode(lambda: (gates(), qml.expval(total))[1], device)
    assert_allclose(exact(), 57 + np.cos(0.7) + np.sin(0.7))
    sampled = qml.QNode(lambda: (gates(), qml.sample(), qml.counts())[1:], device, shots=300)
    bits, counts = sampled()
    assert bits.shape == (300, 60) and np.flatnonzero(bits.any(0)).tolist() == [3, 50]
    assert counts["0001" + "0" * 56] == 300 - bits[:, 50].sum()
