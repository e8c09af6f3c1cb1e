"""Derivatives of circuits beyond the first order, and of parameters that are no angles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
import plait.quantum as qml
from plait.quantum._execution.shifts import _exact_rule
from plait.test_util import check_grads
from tests.quantum.oracles.catalogue import hermitian, unitary
from tests.quantum.oracles.closed_forms import assert_sampled, slope
from tests.quantum.oracles.dense_simulator import pure_state

KEY = plait.random.key(2)


def node(qfunc, name="default.qubit", **options):
    return qml.QNode(qfunc, qml.device(name, seed=KEY), **options)


def turned(angle):
    qml.RX(angle, 0)
    return qml.expval(qml.Z(0))


@pytest.mark.parametrize("method", ["backprop", "parameter-shift"])
@pytest.mark.parametrize("modes", ["rrr", "frf", "rfr"])
def test_third_derivative_in_any_order_of_modes(method, modes):
    function = node(turned, diff_method=method)
    for mode in modes:
        function = {"r": plait.grad, "f": plait.jacfwd}[mode](function)
    assert_allclose(function(0.4), np.sin(0.4), atol=1e-12)


def test_sampled_hessian_and_variance_are_unbiased():
    def circuit(angles):
        qml.RX(angles[0], 0), qml.CRY(angles[1], [0, 1])
        return qml.var(qml.Z(1))

    angles, shots = np.array([1.2, 2.1]), 100_000
    found = plait.jit(plait.hessian(node(circuit, shots=shots)))(angles)
    assert_sampled(found, plait.hessian(node(circuit))(angles), shots, spread=3)


def test_amplitudes_matrices_and_observables_have_derivatives():
    def circuit(amplitudes, matrix, weights):
        qml.StatePrep(amplitudes, [2, 0], normalize=True)
        qml.QubitUnitary(matrix, [1, 2])
        qml.adjoint(qml.StatePrep)(amplitudes[:2], wires=1, normalize=True)
        qml.DiagonalQubitUnitary(pnp.exp(1j * weights), 0)
        observable = qml.Hermitian(weights[0] * hermitian(1), 0) @ qml.Y(2) + weights[1] * qml.X(1)
        return qml.expval(observable), qml.var(observable), qml.state()

    arguments = unitary(2)[1] * 1.5, unitary(2), np.array([0.3, -1.1])
    check_grads(node(circuit), arguments, order=1, atol=1e-6, rtol=1e-6)


def test_probabilities_in_an_eigenbasis_follow_the_observable():
    def circuit(angle):
        matrix = pnp.cos(angle) * qml.Z.compute_matrix() + pnp.sin(angle) * qml.X.compute_matrix()
        return qml.probs(op=qml.Hermitian(matrix, 0))

    assert_allclose(plait.jacrev(node(circuit))(0.8), np.sin(0.8) * np.array([0.5, -0.5]))


def test_noise_has_a_derivative_at_rate_zero():
    def circuit(p):
        qml.X(0), qml.AmplitudeDamping(p, 0), qml.DepolarizingChannel(p, 0)
        return qml.expval(qml.Z(0))

    assert_allclose(plait.grad(node(circuit, "default.mixed"))(0.0), 2 + 4 / 3)


@pytest.mark.parametrize("frequencies", [(1.0,), (0.5, 1.0), (1, 2, 3, 4), (1, 2**0.5, 7.3)])
def test_shift_rule_is_exact_for_its_frequencies(frequencies):
    shifts, weights = _exact_rule(frequencies)
    for speed in frequencies:
        assert_allclose(weights @ np.exp(1j * speed * shifts), 1j * speed, atol=1e-12)
    assert np.abs(weights).sum() < 3 * max(frequencies)


def test_a_gate_with_a_generator_gets_its_own_shift_rule():
    class Uneven(qml.Operation):
        num_wires, num_params = 2, 1

        def generator(self):
            return qml.X(self.wires[0]) + 0.3 * qml.Y(self.wires[1])

    def circuit(angle):
        Uneven(angle, ["a", "b"])
        return qml.expval(qml.Z("a") @ qml.Z("b"))

    exact = slope(lambda x: np.cos(2 * x) * np.cos(0.6 * x), 0.8)
    assert_allclose(plait.grad(node(circuit, diff_method="parameter-shift"))(0.8), exact, atol=1e-8)
    assert_sampled(plait.grad(node(circuit, shots=10**6))(0.8), exact, 10**6, spread=3)


def test_only_the_differentiated_angles_are_shifted():
    def circuit(weights, features):
        for k in range(5):
            qml.RX(features[k], 0), qml.RX(0.1, 0)
        qml.RX(weights[0] * features[0], 0), qml.CRX(weights[1], [0, 1])
        return qml.expval(qml.Z(1))

    program = plait.make_program(plait.grad(node(circuit, shots=10)))(np.ones(2), np.ones(5))
    batches = {e.results[0].type.shape[0] for e in program.walk() if e.operation.name == "evolve"}
    assert batches == {1, 2 + 4}


def test_finite_differences_take_their_step():
    circuit = node(turned, diff_method="finite-diff", gradient_kwargs={"h": 0.5})
    assert_allclose(plait.grad(circuit)(1.0), np.cos(1.5) - np.cos(0.5))


def test_what_has_no_derivative_says_so_only_when_asked():
    def circuit(angle):
        qml.RX(angle, 0)
        return qml.expval(qml.Z(0)), qml.sample(qml.Z(0))

    assert_sampled(plait.grad(lambda x: node(circuit, shots=900)(x)[0])(1.0), -np.sin(1), 900)
    with pytest.raises(plait.DerivativeError, match="a sample has no derivative"):
        plait.grad(lambda x: node(circuit, shots=9)(x)[1].mean())(1.0)
    with pytest.raises(plait.DerivativeError, match="diff_method=None"):
        plait.grad(node(turned, diff_method=None))(1.0)


def layered(library):
    def circuit(weights, x):
        library.RX(x, 0), library.Hadamard(1)
        library.RY(weights[0, 0], 0), library.RY(2 * weights[0, 1], 1), library.CNOT([0, 1])
        library.RX(x, 2), library.RZ(weights[1, 0], 2), library.RX(weights[1, 1] * weights[0, 0], 0)
        library.IsingXX(weights[0, 1], [1, 2]), library.RZ(weights[1, 1], 0)
        return library.expval(library.Z(0))

    return circuit


WEIGHTS = np.array([[0.3, 0.8], [1.1, -0.4]])


def test_metric_tensor_is_the_curvature_of_the_fidelity():
    def state(weights):
        return pure_state(qml.recorded(layered(qml), weights, 0.5).operations, 3)

    def infidelity(weights):
        return 1 - abs(np.vdot(state(WEIGHTS), state(weights))) ** 2

    expected = slope(lambda w: slope(infidelity, w, 1e-4), WEIGHTS, 1e-4) / 2
    assert_allclose(
        plait.jit(qml.metric_tensor(node(layered(qml))))(WEIGHTS, 0.5), expected, atol=1e-6
    )


@pytest.mark.parametrize("approx", ["diag", "block-diag"])
def test_approximate_metric_tensors_match_pennylane(approx):
    peer = pytest.importorskip("pennylane")
    theirs = peer.metric_tensor(
        peer.QNode(layered(peer), peer.device("default.qubit")), approx=approx
    )
    ours = qml.metric_tensor(node(layered(qml)), approx=approx)
    assert_allclose(ours(WEIGHTS, 0.5), theirs(peer.numpy.array(WEIGHTS), 0.5), atol=1e-12)


def test_third_derivative_of_a_circuit_whose_length_is_known_at_run_time():
    def circuit(angle, count):
        qml.for_loop(count)(lambda _: qml.RX(angle, 0))()
        return qml.expval(qml.Z(0))

    # The square makes the cotangent depend on the angle too.
    first = plait.grad(lambda angle, count: node(circuit)(angle, count) ** 2)
    third = plait.jit(plait.grad(lambda a, n: plait.jvp(lambda a: first(a, n), [a], [1.0])[1]))
    for count in (0, 1, 3):
        assert_allclose(third(0.4, count), 4 * count**3 * np.sin(0.8 * count), atol=1e-10)
