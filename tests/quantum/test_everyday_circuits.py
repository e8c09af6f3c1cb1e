"""Ways of writing circuits that users bring along, against closed forms."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
import plait.quantum as qml
from plait import lax
from tests.quantum.oracles.closed_forms import assert_close, assert_sampled


def on(wires, name="default.qubit", diff_method="best", **settings):
    return qml.qnode(qml.device(name, wires=wires, **settings), diff_method=diff_method)


def test_lambdas_in_branches_and_loops_may_return_their_gates():
    @on(1)
    def circuit(x, k):
        lax.switch(k, [lambda: qml.RX(x, 0), lambda: (qml.RX(x, 0), qml.RX(x, 0)), lambda: None])
        lax.cond(k == 2, lambda: qml.X(0), lambda: None)
        lax.fori_loop(0, 2, lambda i, _: qml.RX(x, 0), None)
        return qml.expval(qml.Z(0))

    slopes = plait.jit(plait.vmap(plait.grad(circuit), (None, 0)))(0.4, np.arange(3))
    assert_close(slopes, [-3 * np.sin(1.2), -4 * np.sin(1.6), 2 * np.sin(0.8)])


@pytest.mark.parametrize("name", ["default.qubit", "default.mixed"])
@pytest.mark.parametrize("reset", [True, False])
def test_unread_outcomes_cost_no_runs(name, reset):
    @on(2, name)
    def circuit(x):
        @qml.for_loop(60)
        def reuse(i):
            qml.RY(x, 0)
            if reset:
                qml.CNOT([0, 1])
            qml.measure(0, reset=reset)

        reuse()
        return qml.expval(qml.measure(1 if reset else 0))

    value, slope = plait.jit(plait.value_and_grad(circuit))(0.1)
    assert_close(value, (1 - np.cos(0.1) ** 60) / 2)
    assert_close(slope, 30 * np.cos(0.1) ** 59 * np.sin(0.1))


def test_finite_differences_suit_their_noise():
    def turn(x):
        qml.RY(x, 0)
        return qml.expval(qml.Z(0))

    sampled = on(1, diff_method="finite-diff", shots=10**6, seed=plait.random.key(0))(turn)
    single = on(1, diff_method="finite-diff", c_dtype=np.complex64)(turn)
    assert_sampled(plait.grad(sampled)(1.0), -np.sin(1.0), 10**6, spread=8)
    assert_close(plait.grad(single)(np.float32(0.3)), -np.sin(0.3), atol=1e-4)


def test_control_values_may_be_traced():
    @on(3)
    def circuit(bits):
        qml.X(0)
        qml.ctrl(qml.RY, [0, 1], control_values=bits)(0.3, 2)
        qml.adjoint(qml.ctrl(lambda: qml.RY(-0.5, 2), 1, control_values=bits[1]))()
        qml.MultiControlledX([1, 0, 2], control_values=[0, bits[0]])
        return qml.expval(qml.Z(2))

    bits = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert_close(plait.jit(plait.vmap(circuit))(bits), [np.cos(0.5), 1, -np.cos(0.8), -1])
    matrix = plait.jit(lambda bit: qml.ctrl(qml.Z(1), 0, bit).matrix())
    assert_close(matrix(0), np.diag([1, -1, 1, 1]))
    with pytest.raises(plait.ArgumentError, match="0 or 1"):
        matrix(2)


def test_grover_finds_a_traced_item():
    @on(2)
    def search(item):
        qml.H(0), qml.H(1)
        qml.FlipSign(item, [0, 1])
        qml.GroverOperator([0, 1])
        return qml.probs()

    assert_close(plait.jit(plait.vmap(search))(np.arange(4)), np.eye(4))


def test_a_density_matrix_replaces_its_wires():
    @on(2, "default.mixed")
    def circuit(p):
        qml.H(0), qml.CNOT([0, 1])
        qml.QubitDensityMatrix(pnp.array([[p, 0.1j], [-0.1j, 1 - p]]), 1)
        return qml.state()

    value, slope = plait.jvp(circuit, (0.3,), (1.0,))
    assert_close(value, np.kron(np.eye(2) / 2, [[0.3, 0.1j], [-0.1j, 0.7]]))
    assert_close(slope, np.diag([0.5, -0.5, 0.5, -0.5]))


def test_an_array_of_measurements_and_shots_in_the_call():
    @on(2)
    def circuit():
        qml.X(0)
        return np.array([qml.sample(qml.Z(wire)) for wire in range(2)])

    assert_close(circuit(shots=3), [[-1] * 3, [1] * 3])


@pytest.mark.parametrize("angle", [0.8, np.pi / 2])
def test_entropy_has_a_curvature_where_eigenvalues_coincide(angle):
    @on(3)
    def circuit(x):
        qml.RY(x, 0), qml.CNOT([0, 1]), qml.CRX(x, [0, 2])
        return qml.vn_entropy([0, 2])

    exact = -1 - np.cos(angle) * np.log(np.tan(angle / 2))
    assert_close(plait.grad(plait.grad(circuit))(angle), exact)


@pytest.mark.parametrize("shots", [3, 1000])
def test_an_angle_that_is_nan_shows_in_sampled_results(shots):
    @on(2, shots=shots)
    def circuit(x):
        qml.RX(x, 0)
        return qml.expval(qml.Z(0)), qml.expval(qml.Y(0)), qml.var(qml.Z(0)), qml.probs()

    assert all(np.isnan(result).all() for result in plait.jit(circuit)(np.nan))


def test_a_method_of_measuring_that_would_change_the_statistics_is_refused():
    with pytest.raises(ValueError, match="mcm_method"):
        qml.QNode(qml.state, qml.device("default.qubit"), mcm_method="single-branch-statistics")
