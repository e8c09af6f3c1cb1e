"""The optimisers take the steps that PennyLane's do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
import plait.quantum as qml

pennylane = pytest.importorskip("pennylane")
NAMES = ["GradientDescent", "Momentum", "NesterovMomentum", "Adagrad", "RMSProp", "Adam"]


def trajectory(optimizer, objective, arguments, **data):
    costs = []
    for _ in range(3):
        arguments, cost = optimizer.step_and_cost(objective, *arguments, **data)
        arguments = arguments if isinstance(arguments, list) else [arguments]
        costs.append(cost)
    return np.concatenate([np.ravel(x) for x in (*arguments, *costs)])


@pytest.mark.parametrize("name", NAMES)
def test_steps_match_pennylane(name):
    def run(q, xp):
        def cost(weights, bias, power, scale):
            return xp.sum(xp.sin(weights * bias) ** power) * scale

        power = xp.array(2, requires_grad=False) if q is pennylane else 2
        start = [xp.array([[0.3, 1.2], [-0.7, 0.5]]), xp.array(0.8), power]
        return trajectory(getattr(q, f"{name}Optimizer")(0.1), cost, start, scale=1.5)

    # PennyLane's Nesterov optimiser returns the cost at the point that it looks ahead to.
    end = -2 if name == "NesterovMomentum" else None
    assert_allclose(run(qml, pnp)[:end], run(pennylane, pennylane.numpy)[:end], rtol=1e-12)


@pytest.mark.parametrize("approx", ["block-diag", "diag", None])
def test_natural_gradient_matches_pennylane(approx):
    def run(q, xp):
        @q.qnode(q.device("default.qubit", wires=3))
        def energy(x):
            q.RY(0.4, 0), q.RY(0.9, 1), q.CNOT([0, 1])
            q.RZ(x[0, 0], 0), q.RX(x[0, 1], 1), q.CNOT([0, 1])
            q.RY(x[1, 0], 0), q.RY(2 * x[1, 1], 1)
            return q.expval(q.X(0) @ q.Z(1))

        optimizer = q.QNGOptimizer(0.05, approx=approx, lam=0.01)
        return trajectory(optimizer, energy, [xp.array([[0.3, 1.2], [-0.7, 0.1]])])

    assert_allclose(run(qml, pnp), run(pennylane, pennylane.numpy), atol=1e-9)


def test_natural_gradient_takes_a_tensor_and_can_keep_it():
    optimizer, start = qml.QNGOptimizer(0.5), np.array([1.0, 2.0])
    moved = optimizer.step(pnp.sum, start, metric_tensor_fn=lambda x: np.diag([2.0, 0.0]))
    assert_allclose(moved, [0.75, 2.0])
    assert_allclose(optimizer.step(pnp.sum, moved, recompute_tensor=False), [0.5, 2.0])


def test_trees_keep_their_structure_and_a_jitted_objective_is_traced_once():
    traces = []

    @plait.jit
    def cost(params):
        traces.append(None)
        return pnp.sum(params["w"] ** 2) + abs(params["z"]) ** 2

    params = {"w": pnp.ones(2, np.float32), "z": pnp.array(1 + 2j, complex)}
    optimizer = qml.GradientDescentOptimizer(0.25)
    for _ in range(3):
        params = optimizer.step(cost, params)
    assert len(traces) == 1
    assert params["w"].dtype == np.float32
    assert_allclose([*params["w"], params["z"]], np.array([1, 1, 1 + 2j]) / 8)


def test_reset_and_grad_fn():
    optimizer = qml.MomentumOptimizer(1.0, 0.5)
    assert optimizer.step(abs, 0.0, grad_fn=lambda x: 1.0) == -1
    assert optimizer.step_and_cost(abs, 4.0, grad_fn=lambda x: 1.0) == (2.5, 4.0)
    optimizer.reset()
    assert optimizer.step(abs, 0.0, grad_fn=lambda x: 1.0) == -1


def test_integers_are_not_trained():
    with pytest.raises(ValueError, match="nothing to train"):
        qml.AdamOptimizer().step(pnp.sum, np.arange(3))
