"""Whole algorithms."""

from functools import reduce
from pathlib import Path

import numpy as np

import plait
import plait.numpy as pnp
import plait.quantum as qml
from tests.quantum.oracles.closed_forms import (
    assert_close,
    assert_sampled,
    cnot,
    ket,
    mean,
    pauli,
    rot,
    slope,
)

DATA = Path(__file__).parent / "data"


def test_program_vqe_reaches_the_ground_energy_of_hydrogen():
    lines = (DATA / "h2_sto3g.txt").read_text().splitlines()
    terms = [(float(c), word) for c, word in (s.split() for s in lines if not s.startswith("#"))]
    factor = {"I": qml.Identity, "X": qml.PauliX, "Y": qml.PauliY, "Z": qml.PauliZ}
    hamiltonian = qml.Hamiltonian(
        [c for c, _ in terms],
        [reduce(lambda a, b: a @ b, (factor[p](k) for k, p in enumerate(w))) for _, w in terms],
    )

    @qml.qnode(qml.device("default.qubit", wires=4))
    def energy(angles):
        qml.BasisState(np.array([1, 1, 0, 0]), wires=range(4))
        qml.DoubleExcitation(angles[0], wires=[0, 1, 2, 3])
        qml.SingleExcitation(angles[1], wires=[0, 2])
        qml.SingleExcitation(angles[2], wires=[1, 3])
        return qml.expval(hamiltonian)

    def descend(state):
        angles, _, steps = state
        gradient = plait.grad(energy)(angles)
        return angles - 0.8 * gradient, pnp.sum(gradient**2), steps + 1

    @plait.jit
    def minimise(angles):
        start = (angles, 1.0, 0)
        return plait.lax.while_loop(lambda s: (s[1] > 1e-14) & (s[2] < 500), descend, start)

    angles, _, steps = minimise(pnp.array([0.0, 0.2, -0.1]))
    exact = np.linalg.eigvalsh(sum(c * pauli(word) for c, word in terms))[0]
    assert_close(exact, -1.13727, atol=1e-5)
    assert 1 < int(steps) < 500
    assert_close(plait.jit(energy)(angles), exact, atol=1e-10)


def test_program_hybrid_classifier_learns_a_disc():
    rng = np.random.default_rng(0)
    labels = np.resize([1.0, -1.0], 96)
    radius, phase = np.where(labels > 0, 0.4, 1.2) + rng.normal(0, 0.08, 96), rng.uniform(0, 7, 96)
    points = np.stack([radius * np.cos(phase), radius * np.sin(phase)], axis=1)
    start = {
        "matrix": rng.normal(0, 0.8, (2, 3)),
        "bias": np.zeros(3),
        "angles": rng.normal(0, 0.4, (2, 3, 3)),
    }

    @qml.qnode(qml.device("default.qubit", wires=3))
    def circuit(features, angles):
        qml.AngleEmbedding(features, wires=range(3), rotation="Y")
        qml.StronglyEntanglingLayers(angles, wires=range(3))
        return qml.expval(qml.PauliZ(0))

    def loss(params, point, label):
        features = 2 * pnp.tanh(point @ params["matrix"] + params["bias"])
        return (circuit(features, params["angles"]) - label) ** 2

    def dense(params, point):
        features = 2 * np.tanh(point @ params["matrix"] + params["bias"])
        psi = reduce(np.kron, [rot("Y", f)[:, 0] for f in features])
        for reach, layer in enumerate(params["angles"], start=1):
            turns = [rot("Z", c) @ rot("Y", b) @ rot("Z", a) for a, b, c in layer]
            psi = reduce(np.kron, turns) @ psi
            for wire in range(3):
                psi = cnot(wire, (wire + reach) % 3, 3) @ psi
        return mean(pauli("ZII"), psi)

    per_example = plait.jit(plait.vmap(plait.grad(loss), in_axes=(None, 0, 0)))
    train = pnp.array(points[:64]), pnp.array(labels[:64])
    params = {name: pnp.array(value) for name, value in start.items()}
    grads = per_example(params, *train)
    for name, value in start.items():
        exact = slope(lambda v, k=name: (dense({**start, k: v}, points[5]) + 1) ** 2, value)
        assert_close(grads[name][5], exact, atol=1e-7)

    for _ in range(200):
        grads = per_example(params, *train)
        params = {name: params[name] - 0.1 * pnp.mean(grads[name], axis=0) for name in params}
    trained = {name: np.asarray(value) for name, value in params.items()}
    guesses = np.sign([dense(trained, point) for point in points[64:]])
    assert np.mean(guesses == labels[64:]) >= 0.9


def test_program_teleportation_with_mid_circuit_measurements():
    def teleport(psi):
        qml.StatePrep(psi, wires=0)
        qml.Hadamard(wires=1)
        qml.CNOT(wires=[1, 2])
        qml.CNOT(wires=[0, 1])
        qml.Hadamard(wires=0)
        phase_bit, flip_bit = qml.measure(0), qml.measure(1)
        qml.cond(flip_bit, qml.PauliX)(wires=2)
        qml.cond(phase_bit, qml.PauliZ)(wires=2)
        return phase_bit, flip_bit

    @qml.qnode(qml.device("default.qubit", wires=3))
    def received(psi):
        teleport(psi)
        return qml.density_matrix([2])

    states = np.array([[0.6, 0.8j], [0.8, -0.36 + 0.48j], [0, 1]])
    projectors = np.einsum("bi,bj->bij", states, states.conj())
    assert_close(plait.jit(plait.vmap(received))(pnp.array(states)), projectors)

    def experiment(psi, key):
        @qml.qnode(qml.device("default.qubit", wires=3, shots=2, seed=key))
        def circuit():
            phase_bit, flip_bit = teleport(psi)
            return qml.sample(phase_bit), qml.sample(flip_bit), qml.expval(qml.PauliY(2))

        return circuit()

    keys = plait.random.split(plait.random.PRNGKey(7), 1000)
    repeated = plait.jit(plait.vmap(experiment, in_axes=(None, 0)))
    phase_bits, flip_bits, y = map(np.asarray, repeated(pnp.array(states[1]), keys))
    messages = (2 * phase_bits.astype(int) + flip_bits.astype(int)).reshape(1000, 2)
    assert_sampled(np.bincount(messages.ravel()) / 2000, np.full(4, 0.25), 2000, spread=0.44)
    assert_sampled(np.mean(messages[:, 0] == messages[:, 1]), 0.25, 1000, spread=0.44)
    assert_sampled(y.mean(), mean(pauli("Y"), states[1]), 2000)


def test_program_fit_the_noise_rates_of_an_entangling_circuit():
    def noisy_ghz(rates):
        qml.Hadamard(wires=0)
        for wire in (1, 2):
            qml.CNOT(wires=[wire - 1, wire])
            qml.DepolarizingChannel(rates[0], wires=wire)
            qml.AmplitudeDamping(rates[1], wires=wire - 1)
        return qml.probs(wires=[0, 1, 2])

    def channel(rho, kraus, wire):
        full = [np.kron(np.kron(np.eye(2**wire), k), np.eye(4 >> wire)) for k in kraus]
        return sum(k @ rho @ k.conj().T for k in full)

    p, gamma = 0.06, 0.15
    depolarise = [np.sqrt(1 - p) * np.eye(2)] + [np.sqrt(p / 3) * pauli(w) for w in "XYZ"]
    damp = [np.diag([1, np.sqrt(1 - gamma)]), np.array([[0, np.sqrt(gamma)], [0, 0]])]
    rho = np.outer(ket("000") + ket("100"), ket("000") + ket("100")) / 2
    for wire in (1, 2):
        rho = cnot(wire - 1, wire, 3) @ rho @ cnot(wire - 1, wire, 3)
        rho = channel(channel(rho, depolarise, wire), damp, wire - 1)
    observed = np.diag(rho).real

    model = qml.qnode(qml.device("default.mixed", wires=3))(noisy_ghz)
    linearise = plait.jit(lambda rates: (model(rates), plait.jacfwd(model)(rates)))
    rates = np.array([0.2, 0.05])
    for _ in range(6):
        predicted, jacobian = map(np.asarray, linearise(pnp.array(rates)))
        rates = rates + np.linalg.lstsq(jacobian, observed - predicted, rcond=None)[0]
    assert_close(rates, [p, gamma])

    @plait.jit
    def experiment(rates, key):
        dev = qml.device("default.mixed", wires=3, shots=20000, seed=key)
        return qml.qnode(dev)(noisy_ghz)(rates)

    frequencies = experiment(pnp.array(rates), plait.random.PRNGKey(8))
    assert_sampled(frequencies, observed, 20000, spread=0.5)
