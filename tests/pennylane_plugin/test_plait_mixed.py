"""The device `plait.mixed`, against PennyLane's `default.mixed`."""

import importlib.metadata
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.quantum.oracles.catalogue import CHANNELS

qml = pytest.importorskip("pennylane")
from plait.pennylane_plugin import PlaitMixed  # noqa: E402

ANGLES, LABELS = np.array([0.7, -1.9, 2.3]), ["a", 3, 0]


def on_both(circuit, wires=None):
    devices = PlaitMixed(wires), qml.device("default.mixed", wires=wires)
    return [qml.QNode(circuit, device) for device in devices]


def test_each_entry_point_gives_the_device_of_its_name():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    entries = project["entry-points"]["pennylane.plugins"]
    kinds = [importlib.metadata.EntryPoint(*entry, "").load() for entry in entries.items()]
    assert [kind().name for kind in kinds] == list(entries) == ["plait.mixed", "plait.qubit"]


class Leak(qml.operation.Channel):
    @staticmethod
    def compute_kraus_matrices(p):
        return qml.AmplitudeDamping.compute_kraus_matrices(p)


def test_every_channel_and_measurement():
    def circuit(leak):
        qml.QubitDensityMatrix(np.array([[0.7, 0.1j], [-0.1j, 0.3]]), 3)
        for k, make in enumerate([*CHANNELS.values(), lambda q, t, w: leak(0.2, w[0])]):
            wires = (LABELS * 2)[k % 3 :]
            qml.RY(1.0, wires[0]), qml.CRX(0.9, wires[:2]), make(qml, ANGLES, wires)
        entropies = qml.vn_entropy([0]), qml.purity([3, 0]), qml.mutual_info([0], ["a"])
        return *entropies, qml.state(), qml.expval(qml.X(0) @ qml.Y(3)), qml.var(qml.Z(3))

    ours, theirs = on_both(circuit, [0, "idle", "a", 3])
    for found, expected in zip(ours(Leak), theirs(qml.AmplitudeDamping), strict=True):
        assert_allclose(found, expected, atol=1e-7)


def test_gradients_by_angles_and_rates_also_where_pennylane_measures():
    def circuit(x):
        qml.RY(x[0] * np.array([1, 2]), 0), qml.AmplitudeDamping(x[1], 0), qml.CNOT([0, 1])
        return qml.probs(op=qml.X(0) @ qml.X(1))

    ours, theirs = on_both(circuit)
    x = qml.numpy.array([0.7, 0.2])
    assert_allclose(qml.jacobian(ours)(x), qml.jacobian(theirs)(x), atol=1e-7)


def test_noise_models_and_zero_noise_extrapolation():
    def circuit(x):
        qml.RX(x, 0), qml.CNOT([0, 1]), qml.RY(0.3, 1)
        return qml.expval(qml.Z(1))

    model = qml.NoiseModel(
        {
            qml.noise.op_in([qml.RX, qml.CNOT]): qml.noise.partial_wires(
                qml.DepolarizingChannel, 0.02
            )
        }
    )
    options = [1, 3, 5], qml.noise.fold_global, qml.noise.richardson_extrapolate
    ideal, x = on_both(circuit), qml.numpy.array(0.7)
    noisy = [qml.QNode(circuit, qml.add_noise(node.device, model)) for node in ideal]
    ours, theirs = (qml.noise.mitigate_with_zne(node, *options) for node in noisy)
    assert_allclose([ours(x), qml.grad(ours)(x)], [theirs(x), qml.grad(theirs)(x)], atol=1e-7)
    assert abs(ours(x) - ideal[0](x)) < abs(noisy[0](x) - ideal[0](x)) / 3


def test_shots_mid_circuit_measurements_and_shadows():
    def circuit():
        qml.RY(1.0, 0), qml.cond(qml.measure(0), qml.BitFlip)(0.4, 1)
        return qml.counts(wires=1)

    counts = qml.QNode(circuit, PlaitMixed(2, seed=0), shots=10_000)()
    assert counts["1"] / 10_000 == pytest.approx(0.4 * np.sin(0.5) ** 2, abs=0.015)

    def shadow():
        qml.BitFlip(0.25, "a")
        return qml.shadow_expval(qml.Z("a"), seed=0)

    assert qml.QNode(shadow, PlaitMixed(seed=0), shots=2000)() == pytest.approx(0.5, abs=0.2)
