"""`requires_grad`, `qml.grad` and `qml.math`, as PennyLane's programs use them."""

import pickle

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml
from plait.quantum import numpy as qnp


@qml.qnode(qml.device("default.qubit", wires=1))
def turned(x, angle):
    qml.RY(x, 0)
    qml.RY(angle, 0)
    return qml.expval(qml.Z(0))


def test_requires_grad_is_inherited():
    data, weights = qnp.array([1.0, 2.0], requires_grad=False), qnp.zeros(2)
    weights[0] = 3
    fixed = [data[:1], data[0], 2 * data, qnp.sin(data), pickle.loads(pickle.dumps(data))]
    assert not any(x.requires_grad for x in fixed)
    assert all(x.requires_grad for x in (weights, data * weights, qnp.stack([data, weights])))
    drawn = qnp.random.default_rng(0).normal(size=2, requires_grad=False)
    assert not drawn.requires_grad
    assert_allclose(drawn, np.random.default_rng(0).normal(size=2))


def test_grad_follows_the_marks():
    def cost(x, angle):
        return qnp.linalg.norm(qnp.array([turned(x, angle), 0]))

    x, angle = qnp.array(0.2, requires_grad=False), qnp.array(0.3, requires_grad=True)
    slope = -np.sin(0.5)
    assert_allclose(qml.grad(cost)(x, angle), slope, strict=True)
    assert_allclose(qml.grad(cost)(qnp.array(0.2), angle), [slope, slope], strict=True)
    assert_allclose(qml.qjit(qml.jacobian(lambda x, y: x * y))(2.0, 5.0), 5.0, strict=True)


def test_an_optimiser_leaves_data_alone_and_keeps_the_marks():
    data, angle = qnp.array([0.2, 0.4], requires_grad=False), qnp.array(0.3, requires_grad=True)
    for x in (data[0], 0.2):
        same, moved = qml.GradientDescentOptimizer(0.1).step(turned, x, angle)
        assert same is x
        assert moved.requires_grad
        assert moved.numpy() == pytest.approx(0.3 + 0.1 * np.sin(0.5))


def mixed_state(seed, size, rank):
    factor = np.random.default_rng(seed).normal(size=(size, rank, 2)) @ [1, 1j]
    return factor @ factor.conj().T / np.linalg.norm(factor) ** 2


def test_reduced_states_of_a_product():
    a, b, c = (mixed_state(seed, 2, 2) for seed in range(3))
    whole = np.kron(np.kron(a, b), c)
    assert_allclose(qml.math.reduce_dm([whole, whole], [2, 0]), [np.kron(c, a)] * 2)
    assert_allclose(qml.math.purity(whole, [1]), np.trace(b @ b).real)
    assert_allclose(qml.math.vn_entropy(whole, [1]), -np.trace(b @ scipy.linalg.logm(b)).real)
    assert abs(qml.math.mutual_info(whole, [0], [1, 2])) < 1e-12
    with pytest.raises(plait.ShapeError):
        qml.math.reduce_dm(np.eye(3), [0])


def test_measures_of_pure_states_and_their_derivatives():
    def state(t):
        return qml.math.stack([qnp.cos(t), 0, 0, 1j * qnp.sin(t)])

    def fidelity(t):
        return qml.math.fidelity(*(qml.math.dm_from_state_vector(state(x)) for x in (t, 0.2)))

    assert_allclose(plait.value_and_grad(fidelity)(0.7), [np.cos(0.5) ** 2, -np.sin(1.0)])
    assert_allclose(qml.math.fidelity_statevector(state(0.7), state(0.2)), np.cos(0.5) ** 2)
    half = np.diag([np.cos(0.7) ** 2, np.sin(0.7) ** 2])
    assert_allclose(qml.math.reduce_statevector(state(0.7), [1]), half)


def test_distances_between_mixed_states():
    a, b = mixed_state(0, 4, 4), mixed_state(1, 4, 5)
    assert_allclose(qml.math.fidelity(a, b), np.trace(scipy.linalg.sqrtm(a @ b)).real ** 2)
    assert_allclose(qml.math.trace_distance(a, b), np.linalg.norm(a - b, "nuc") / 2)
