"""Shots under jit, grad and vmap, with keys and without."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
import plait.quantum as qml
from tests.quantum.oracles.closed_forms import assert_close, assert_sampled, slope


def test_key_argument_drives_samples_without_retracing():
    shots, traces = 4000, []

    @plait.jit
    def draw(angle, key):
        traces.append(None)
        dev = qml.device("default.qubit", wires=2, shots=shots, seed=key)

        @qml.qnode(dev, diff_method="parameter-shift")
        def circuit():
            qml.RY(angle, wires=0)
            qml.CNOT(wires=[0, 1])
            return qml.sample(wires=[0, 1])

        return circuit()

    first, again, other = (np.asarray(draw(1.3, plait.random.PRNGKey(n))) for n in (5, 5, 6))
    assert len(traces) == 1
    assert first.shape == (shots, 2)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert np.array_equal(first[:, 0], first[:, 1])
    assert_sampled(first[:, 0].mean(), np.sin(0.65) ** 2, shots, spread=0.5)


def test_unseeded_device_draws_fresh_shots_in_every_call_and_lane():
    shots = 2000

    @qml.set_shots(shots=shots)
    @qml.qnode(qml.device("default.qubit", wires=1))
    def circuit(angle):
        qml.RX(angle, wires=0)
        return qml.sample(qml.PauliZ(0))

    run = plait.jit(plait.vmap(circuit))
    angles = pnp.full(2, np.pi / 2)
    rows = np.concatenate([np.asarray(run(angles)), np.asarray(run(angles))]).astype(float)
    assert rows.shape == (4, shots)
    assert_sampled(rows @ rows.T / shots, np.eye(4), shots)


def test_batched_gradients_with_shots_are_unbiased_and_noisy():
    shots = 5000

    def energy(angles, key):
        @qml.qnode(qml.device("default.qubit", wires=2, shots=shots, seed=key))
        def circuit():
            qml.RY(angles[0], wires=0)
            qml.RX(angles[1], wires=1)
            qml.CNOT(wires=[0, 1])
            return qml.expval(qml.PauliZ(1))

        return circuit()

    a, b = np.linspace(0.3, 2.6, 8), np.linspace(-1.0, 2.0, 8)
    keys = plait.random.split(plait.random.PRNGKey(1), 8)
    gradients = plait.jit(plait.vmap(plait.grad(energy)))
    exact = -np.stack([np.sin(a) * np.cos(b), np.cos(a) * np.sin(b)], axis=1)
    assert_sampled(gradients(pnp.array(np.stack([a, b], axis=1)), keys), exact, shots)
    # Each shifted circuit takes its own shots, so noise remains even at a stationary point.
    assert np.std(np.asarray(gradients(pnp.zeros((8, 2)), keys))) > 0.1 / np.sqrt(shots)


def test_shot_vector_values_and_derivatives_under_jit():
    shots = (1000, 1000, 16000)

    def estimates(angle, key):
        @qml.qnode(qml.device("default.qubit", wires=1, shots=shots, seed=key))
        def circuit():
            qml.RY(angle, wires=0)
            return qml.expval(qml.PauliX(0))

        return circuit()

    key = plait.random.PRNGKey(2)
    values = plait.jit(estimates)(0.7, key)
    slopes = plait.jit(plait.jacrev(estimates))(0.7, key)
    assert isinstance(values, tuple)
    for n, value, derivative in zip(shots, values, slopes, strict=True):
        assert_sampled(value, np.sin(0.7), n)
        assert_sampled(derivative, np.cos(0.7), n)


ANGLES = np.array([0.4, 1.1, 0.7])


def parity(angles, device, **options):
    @qml.qnode(device, diff_method="parameter-shift", **options)
    def circuit():
        qml.RY(angles[0], wires=0)
        qml.RY(angles[1], wires=1)
        return qml.expval(qml.Hamiltonian([1.0], [qml.PauliZ(0) @ qml.PauliZ(1)]))

    return circuit()


def parity_slope(angles):
    return slope(lambda a: np.cos(a[0]) * np.cos(a[1]), angles)


def test_shots_with_a_traced_key():
    traces = []

    def estimate(angles, key):
        traces.append(key)
        device = qml.device("default.qubit.jax", wires=(0, 1), shots=1000, prng_key=key)
        return parity(angles, device, interface="jax")

    gradient = plait.jit(plait.grad(estimate))
    draws = np.array([gradient(ANGLES, plait.random.PRNGKey(i)) for i in range(200)])
    assert len(traces) == 1
    np.testing.assert_array_equal(draws[3], gradient(ANGLES, plait.random.PRNGKey(3)))
    assert_close(draws.mean(0), parity_slope(ANGLES), atol=0.008)
    assert 0.012 < draws[:, 0].std() < 0.03
    assert not draws[:, 2].any()


@pytest.mark.parametrize("static", [(), (1,)], ids=["traced", "static"])
def test_shots_with_the_device_as_an_argument(static):
    gradient = plait.jit(plait.grad(parity), static_argnums=static)
    devices = [
        qml.device("default.qubit", wires=2, shots=20_000, seed=plait.random.PRNGKey(i))
        for i in (0, 1)
    ]
    first, second = (np.asarray(gradient(ANGLES, device)) for device in devices)
    assert_close(first, parity_slope(ANGLES), atol=0.03)
    assert (first != second).any()


def keyless(angles):
    device = qml.device("lightning.qubit", wires=(0, 1), shots=100)
    return parity(angles, device, interface="jax-jit", cache=None)


def test_shots_without_a_key_are_fresh_on_every_call_and_in_every_lane():
    gradient = plait.jit(plait.grad(keyless))
    assert len({tuple(np.asarray(gradient(ANGLES))) for _ in range(10)}) > 5
    lanes = np.asarray(plait.jit(plait.vmap(keyless))(np.tile(ANGLES, (400, 1))))
    assert_close(lanes.mean(), np.cos(ANGLES[0]) * np.cos(ANGLES[1]), atol=0.02)
    assert 0.07 < lanes.std() < 0.11


@pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("derivative", ["grad", "jacfwd", "jacrev"])
def test_shots_under_vmap_of_a_derivative(wrap, derivative):
    batch = np.random.default_rng(0).uniform(size=(5, 2))
    slopes = wrap(plait.vmap(getattr(plait, derivative)(keyless)))
    mean = np.mean([np.asarray(slopes(batch)) for _ in range(60)], axis=0)
    assert_close(mean, [parity_slope(row) for row in batch], atol=0.05)


def test_shots_with_broadcast_parameters():
    batch = np.random.default_rng(1).uniform(size=(2, 5))
    mean = np.mean([np.asarray(keyless(batch)) for _ in range(60)], axis=0)
    assert_close(mean, np.cos(batch[0]) * np.cos(batch[1]), atol=0.06)
