"""Results, derivatives and control flow that users of other libraries reported as broken."""

from functools import reduce

import numpy as np
from scipy.linalg import block_diag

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

# Shapes of results


def test_nested_results_with_counts_keep_their_structure_under_jit():
    shots = 6000

    @plait.jit
    def run(angle, key):
        @qml.qnode(qml.device("default.qubit", wires=2, shots=shots, seed=key))
        def circuit():
            qml.RY(angle, wires=0)
            qml.CNOT(wires=[0, 1])
            return {
                "tally": qml.counts(wires=[0, 1], all_outcomes=True),
                "moments": [qml.expval(qml.PauliZ(1)), {"spread": qml.var(qml.PauliZ(1))}],
            }

        return circuit()

    out = run(1.1, plait.random.PRNGKey(3))
    tally = {bits: int(n) for bits, n in out["tally"].items()}
    assert sorted(tally) == ["00", "01", "10", "11"]
    assert tally["01"] == tally["10"] == 0
    assert tally["00"] + tally["11"] == shots
    assert_sampled(tally["11"] / shots, np.sin(0.55) ** 2, shots, spread=0.5)
    assert_sampled(out["moments"][0], np.cos(1.1), shots)
    assert_sampled(out["moments"][1]["spread"], np.sin(1.1) ** 2, shots)


def test_probs_follow_the_requested_order_of_labelled_wires():
    @qml.qnode(qml.device("default.qubit", wires=["probe", 0, "bath"]))
    def circuit(angles):
        qml.RY(angles[0], wires="bath")
        qml.RY(angles[1], wires="probe")
        qml.RY(angles[2], wires=0)
        return qml.probs(wires=[0, "bath", "probe"]), qml.probs(wires=["bath", 0]), qml.probs()

    batch = np.array([[0.4, 1.3, 2.2], [2.9, 0.2, 1.0]])
    cycled, pair, everything = plait.jit(plait.vmap(circuit))(pnp.array(batch))
    for row, angles in enumerate(batch):
        bath, probe, zero = (np.array([np.cos(a / 2), np.sin(a / 2)]) ** 2 for a in angles)
        assert_close(cycled[row], reduce(np.kron, [zero, bath, probe]))
        assert_close(pair[row], np.kron(bath, zero))
        assert_close(everything[row], reduce(np.kron, [probe, zero, bath]))


# Derivatives


def test_parameter_shift_differentiates_broadcast_angles():
    @qml.qnode(qml.device("default.qubit", wires=2), diff_method="parameter-shift")
    def circuit(angles):
        qml.RX(angles[:, 0], wires=0)
        qml.RY(angles[:, 1], wires=1)
        return qml.expval(qml.PauliZ(0) @ qml.PauliX(1))

    @plait.jit
    def pull_back(angles, weights):
        values, back = plait.vjp(circuit, angles)
        return values, back(weights)[0]

    a, b, weights = np.array([0.2, 1.4, -0.8]), np.array([0.9, -0.3, 2.1]), np.array([2, -1, 0.5])
    values, grads = pull_back(pnp.array(np.stack([a, b], axis=1)), pnp.array(weights))
    assert_close(values, np.cos(a) * np.sin(b))
    assert_close(grads[:, 0], -weights * np.sin(a) * np.sin(b))
    assert_close(grads[:, 1], weights * np.cos(a) * np.cos(b))


def test_parameter_shift_hessian_needs_no_extra_option():
    @qml.qnode(qml.device("default.qubit", wires=1), diff_method="parameter-shift")
    def circuit(angles):
        qml.RX(angles[0], wires=0)
        qml.RY(angles[1], wires=0)
        return qml.expval(qml.PauliZ(0))

    a, b = 0.5, 1.1
    diagonal, corner = -np.cos(a) * np.cos(b), np.sin(a) * np.sin(b)
    exact = np.array([[diagonal, corner], [corner, diagonal]])
    assert_close(plait.hessian(circuit)(pnp.array([a, b])), exact)
    assert_close(plait.jit(plait.hessian(circuit))(pnp.array([a, b])), exact)


def test_hamiltonian_coefficients_are_trainable_with_every_method():
    def ansatz(coeffs, angle):
        qml.RY(angle, wires=0)
        qml.CNOT(wires=[0, 1])
        terms = [qml.PauliZ(0), qml.PauliX(0) @ qml.PauliX(1), qml.Identity(1)]
        return qml.expval(qml.Hamiltonian(coeffs, terms))

    dev = qml.device("default.qubit", wires=2)
    for method in ("backprop", "parameter-shift", "adjoint"):
        gradient = plait.grad(qml.qnode(dev, diff_method=method)(ansatz), argnums=(0, 1))
        by_coeff, by_angle = plait.jit(gradient)(pnp.array([0.6, -1.5, 0.0]), 0.8)
        assert_close(by_coeff, [np.cos(0.8), np.sin(0.8), 1.0])
        assert_close(by_angle, -0.6 * np.sin(0.8) - 1.5 * np.cos(0.8))


def test_jacobian_of_a_vmapped_circuit_in_both_modes():
    @qml.qnode(qml.device("default.qubit", wires=1))
    def circuit(x, weight):
        qml.RY(weight * x, wires=0)
        return qml.expval(qml.PauliX(0))

    xs, weight = np.array([0.3, -0.9, 1.7, 2.2]), 1.4
    batched = plait.vmap(circuit, in_axes=(0, None))
    for jacobian in (plait.jacfwd, plait.jacrev):
        by_x, by_weight = plait.jit(jacobian(batched, argnums=(0, 1)))(pnp.array(xs), weight)
        assert_close(by_x, np.diag(weight * np.cos(weight * xs)))
        assert_close(by_weight, xs * np.cos(weight * xs))


def test_sampled_gradient_of_gates_with_two_frequencies():
    """Shifting by a quarter turn either way is not enough for any of these three gates."""
    shots = 40000

    def energy(angles, key):
        dev = qml.device("default.qubit", wires=2, shots=shots, seed=key)

        @qml.qnode(dev, diff_method="parameter-shift")
        def circuit():
            qml.Hadamard(wires=0)
            qml.ctrl(qml.RY, control=0)(angles[0], wires=1)
            qml.CRX(angles[1], wires=[0, 1])
            qml.SingleExcitation(angles[2], wires=[0, 1])
            return qml.expval(qml.PauliX(0))

        return circuit()

    def dense(t):
        psi = block_diag(np.eye(2), rot("X", t[1]) @ rot("Y", t[0])) @ (ket("00") + ket("10"))
        return mean(pauli("XI"), block_diag(1, rot("Y", t[2]), 1) @ psi) / 2

    angles = np.array([1.2, 1.3, 1.4])
    gradient = plait.jit(plait.grad(energy))(pnp.array(angles), plait.random.PRNGKey(4))
    assert_sampled(gradient, slope(dense, angles), shots)


def test_sampled_gradient_of_embedded_amplitudes():
    shots = 40000

    def parity(features, key):
        @qml.qnode(qml.device("default.qubit", wires=2, shots=shots, seed=key))
        def circuit():
            qml.AmplitudeEmbedding(features, wires=[0, 1], normalize=True)
            return qml.expval(qml.PauliX(0) @ qml.PauliZ(1))

        return circuit()

    features = np.array([0.9, 0.7, 0.3, 0.5])
    exact = slope(lambda v: mean(pauli("XZ"), v) / (v @ v), features)
    gradient = plait.jit(plait.grad(parity))(pnp.array(features), plait.random.PRNGKey(5))
    assert_sampled(gradient, exact, shots, spread=2.0)


def test_parameter_shift_accounts_for_postselection():
    @qml.qnode(qml.device("default.qubit", wires=2), diff_method="parameter-shift")
    def circuit(angles):
        qml.RY(angles[0], wires=0)
        qml.RY(angles[1], wires=1)
        qml.CNOT(wires=[0, 1])
        qml.measure(1, postselect=0)
        return qml.expval(qml.PauliZ(0))

    def closed_form(t):
        return (np.cos(t[0]) + np.cos(t[1])) / (1 + np.cos(t[0]) * np.cos(t[1]))

    angles = np.array([1.0, 2.0])
    value, gradient = plait.jit(plait.value_and_grad(circuit))(pnp.array(angles))
    assert_close(value, closed_form(angles))
    assert_close(gradient, slope(closed_form, angles))


# Subroutines, channels and control flow


def test_controlled_adjoint_of_a_subroutine_with_shots():
    shots = 20000

    def block(angles):
        qml.RX(angles[0], wires=1)
        qml.PhaseShift(angles[1], wires=1)
        qml.RY(angles[2], wires=1)

    @plait.jit
    def overlap(angles, key):
        @qml.qnode(qml.device("default.qubit", wires=2, shots=shots, seed=key))
        def circuit():
            qml.Hadamard(wires=0)
            qml.ctrl(qml.adjoint(block), control=0)(angles)
            return qml.expval(qml.PauliX(0)), qml.expval(qml.PauliY(0))

        return circuit()

    unitary = rot("Y", 1.7) @ np.diag([1, np.exp(0.9j)]) @ rot("X", 1.2)
    real, imaginary = overlap(pnp.array([1.2, 0.9, 1.7]), plait.random.PRNGKey(6))
    assert_sampled(real, unitary[0, 0].real, shots)
    assert_sampled(imaginary, -unitary[0, 0].imag, shots)


def test_custom_channel_from_traced_kraus_matrices():
    @qml.qnode(qml.device("default.mixed", wires=1))
    def circuit(p):
        qml.RY(0.6, wires=0)
        kraus = [pnp.sqrt(1 - p) * pnp.eye(2), pnp.sqrt(p) * pnp.array(pauli("Y"))]
        qml.QubitChannel(kraus, wires=0)
        return qml.expval(qml.PauliX(0))

    ps = np.array([0.05, 0.3, 0.8])
    values, slopes = plait.jit(plait.vmap(plait.value_and_grad(circuit)))(pnp.array(ps))
    assert_close(values, (1 - 2 * ps) * np.sin(0.6))
    assert_close(slopes, np.full(3, -2 * np.sin(0.6)))


def test_gates_inside_lax_cond_follow_a_traced_predicate():
    def turn_once(x):
        qml.RY(x, wires=0)

    def flip_and_turn_twice(x):
        qml.PauliX(wires=0)
        qml.RX(2 * x, wires=0)

    @qml.qnode(qml.device("default.qubit", wires=1))
    def circuit(x):
        plait.lax.cond(x > 0, turn_once, flip_and_turn_twice, x)
        return qml.expval(qml.PauliZ(0))

    xs = np.array([0.7, -0.4, 1.9, -1.2])
    values, slopes = plait.jit(plait.vmap(plait.value_and_grad(circuit)))(pnp.array(xs))
    assert_close(values, np.where(xs > 0, np.cos(xs), -np.cos(2 * xs)))
    assert_close(slopes, np.where(xs > 0, -np.sin(xs), 2 * np.sin(2 * xs)))


def test_wires_may_be_traced_integers():
    @qml.qnode(qml.device("default.qubit", wires=4))
    def circuit(angles, flipped):
        def link(i, carry):
            qml.RY(angles[i], wires=i)
            qml.CNOT(wires=[i, i + 1])
            return carry

        plait.lax.fori_loop(0, 3, link, 0)
        qml.PauliX(wires=flipped)
        return qml.probs(wires=[0, 1, 2, 3])

    def dense(angles, flipped):
        psi = ket("0000")
        for i, word in enumerate(["YIII", "IYII", "IIYI"]):
            psi = cnot(i, i + 1, 4) @ rot(word, angles[i]) @ psi
        return np.abs(psi[np.arange(16) ^ (8 >> flipped)]) ** 2

    angles, run = np.array([0.5, 1.1, 2.0]), plait.jit(circuit)
    for flipped in range(4):
        assert_close(run(pnp.array(angles), flipped), dense(angles, flipped))
    jacobian = plait.jit(plait.jacrev(circuit))(pnp.array(angles), 2)
    assert_close(jacobian, slope(lambda t: dense(t, 2), angles))
