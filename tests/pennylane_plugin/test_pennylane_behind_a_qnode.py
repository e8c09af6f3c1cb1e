"""PennyLane's devices as the back end of plait's QNodes, against plait's own simulator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml
from tests.quantum.oracles.catalogue import CHANNELS, GATES, OBSERVABLES

pennylane = pytest.importorskip("pennylane")
ANGLES, LABELS = np.array([0.7, -1.9, 2.3]), ["a", 3, 0, "b"]


class Offline(Exception):
    pass


class Hardware(pennylane.devices.DefaultQubit):
    """Notes the size of each batch, and fails on request."""

    def __init__(self, **options):
        super().__init__(**options)
        self.batches, self.failure = [], None

    def execute(self, circuits, execution_config=None):
        if self.failure:
            raise self.failure
        self.batches.append(len(circuits))
        return super().execute(circuits, execution_config)


def assert_same(circuit, name, *arguments, wires=LABELS, transform=lambda node: node):
    found, expected = (
        plait.tree.leaves(transform(qml.QNode(circuit, q.device(name, wires=wires)))(*arguments))
        for q in (pennylane, qml)
    )
    for a, b in zip(found, expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        assert_allclose(a, b, atol=1e-10)


@pytest.mark.parametrize("name", ["default.qubit", "lightning.qubit"])
def test_every_gate_observable_and_measurement(name):
    def circuit():
        qml.StatePrep(np.array([0.6, 0.8j]), 0)
        for k, make in enumerate(GATES.values()):
            make(qml, ANGLES, (LABELS * 2)[k % 4 :][:4])
        means = [qml.expval(make(qml, ANGLES, LABELS)) for make in OBSERVABLES.values()]
        spread = qml.var(qml.X(0) @ qml.Z(3) + 0.3 * qml.Y("a"))
        return means, spread, qml.probs([0, "a"]), qml.vn_entropy([3]), qml.state()

    assert_same(circuit, name)


def test_channels_reach_a_mixed_device():
    def circuit():
        qml.H("a"), qml.CRX(0.9, ["a", 3])
        for make in CHANNELS.values():
            make(qml, ANGLES, LABELS)
        return qml.state()

    assert_same(circuit, "default.mixed", wires=LABELS[:2])


def test_traced_wires_loops_coefficients_and_second_derivatives():
    def circuit(x, layers):
        qml.for_loop(layers)(lambda i: (qml.RY(x[0], i % 2), qml.CRX(x[1], [i % 2, 2])))()
        return qml.expval(x[2] * qml.Z(2) + qml.X(layers % 2))

    def transform(node):
        return plait.jit(plait.hessian(node))

    assert_same(circuit, "default.qubit", ANGLES, 3, wires=3, transform=transform)


def energy(angles):
    qml.RY(angles[0], 0), qml.RX(angles[1], 1), qml.CNOT([0, 1])
    return qml.expval(qml.Z(1))


@pytest.mark.parametrize("shots", [None, 4000])
def test_all_shifted_circuits_of_all_lanes_are_one_batch(shots):
    device = Hardware(seed=0)
    gradients = plait.jit(plait.vmap(plait.grad(qml.QNode(energy, device, shots=shots))))
    a, b = np.linspace(0.3, 2.6, 5), np.linspace(-1.0, 2.0, 5)
    first, second = (gradients(np.stack([a, b], 1)) for _ in range(2))
    assert device.batches == [5 * 2 * 2] * 2
    exact = -np.stack([np.sin(a) * np.cos(b), np.cos(a) * np.sin(b)], 1)
    assert_allclose(first, exact, atol=5 / np.sqrt(shots) if shots else 1e-12)
    assert np.array_equal(first, second) == (shots is None)


def test_a_failure_of_the_device_arrives_as_its_own_exception():
    device = Hardware()
    gradients = plait.jit(plait.vmap(plait.grad(qml.QNode(energy, device))))
    device.failure = Offline("the queue is closed")
    with pytest.raises(Offline) as raised:
        gradients(np.ones((3, 2)))
    assert raised.value is device.failure
    device.failure = None
    assert_allclose(gradients(np.ones((3, 2))), np.full((3, 2), -np.sin(1) * np.cos(1)))


def test_samples_and_counts_differ_between_lanes():
    @qml.qnode(Hardware(wires=2, seed=1), shots=200)
    def circuit():
        qml.H(0), qml.CNOT([0, 1])
        listed = qml.counts(wires=[0, 1], all_outcomes=True)
        return qml.sample(), qml.counts(qml.Z(0)), listed, qml.counts(qml.Z(1), all_outcomes=True)

    bits, signs, listed, others = plait.jit(plait.vmap(lambda _: circuit()))(np.zeros(2))
    assert bits.shape == (2, 200, 2)
    assert not np.array_equal(*bits)
    assert np.array_equal(bits[..., 0], bits[..., 1])
    assert signs[-1].tolist() == others[-1].tolist() == (200 - others[1]).tolist()
    assert (listed["00"] + listed["11"]).tolist() == [200, 200]
    assert listed["01"].tolist() == [0, 0]


@pytest.mark.parametrize("postselect", [None, 1])
def test_mid_circuit_measurements_are_not_simulated_behind_its_back(postselect):
    def circuit():
        qml.H(0), qml.measure(0, postselect=postselect)
        return qml.probs()

    with pytest.raises(NotImplementedError, match="mid-circuit"):
        qml.QNode(circuit, Hardware())()


def test_exact_methods_are_refused():
    with pytest.raises(ValueError, match="needs the exact results of a simulator"):
        qml.QNode(energy, Hardware(), diff_method="adjoint")(np.ones(2))
