"""Seeded circuits over every operator, measurement and method, against the dense simulator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
import plait.quantum as qml
from tests.quantum.oracles import dynamic_circuits
from tests.quantum.oracles.catalogue import CHANNELS, GATES, OBSERVABLES
from tests.quantum.oracles.dense_simulator import flat, simulate, slope
from tests.quantum.oracles.random_circuits import ANGLES, random_circuit

MEASUREMENTS = ["probs", "density_matrix", "purity", "vn_entropy", "state"]
METHODS = ["best", "adjoint", "backprop", "parameter-shift", "finite-diff"]


def check(seed, qfunc, wires, is_mixed, method, wrap):
    """The value, and a derivative in each mode."""
    device = qml.device("default.mixed" if is_mixed else "default.qubit", wires)
    node, rng = qml.QNode(qfunc, device, diff_method=method), np.random.default_rng(seed)
    point, direction = rng.normal(size=(2, ANGLES))
    point[rng.random(ANGLES) < 0.3] = 0

    def dense(angles):
        return simulate(qfunc, wires, is_mixed, angles)

    value, tangent = dense(point), slope(dense, point, direction)
    weights = rng.normal(size=value.shape)

    @wrap
    def ours(angles):
        result, push = plait.linearize(lambda x: flat(node(x), pnp), angles)
        (gradient,) = plait.linear_transpose(push, angles)(weights)
        return result, push(direction), gradient @ direction

    for found, expected in zip(ours(point), (value, tangent, tangent @ weights), strict=True):
        assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("is_mixed", [False, True], ids=["pure", "mixed"])
def test_a_share_of_the_catalogue_on_numpy(method, is_mixed):
    """The methods take turns, so that together they cover it on each device."""
    seed = METHODS.index(method)
    names = [*GATES, *(CHANNELS if is_mixed else ())][seed :: len(METHODS)]
    observables = list(OBSERVABLES)[seed :: len(METHODS)]
    others = MEASUREMENTS if method == "backprop" else MEASUREMENTS[:-1]
    qfunc = random_circuit(seed, 4, names, observables, others, filler=0)
    check(seed, qfunc, 4, is_mixed, method, lambda f: f)


def test_every_shift_rule_on_numpy():
    check(5, random_circuit(5, 4, list(GATES), filler=0), 4, False, "parameter-shift", lambda f: f)


@pytest.mark.parametrize(("wires", "is_mixed"), [(5, False), (9, False), (5, True)])
def test_compiled(wires, is_mixed):
    names = np.random.default_rng(wires).choice([*(CHANNELS if is_mixed else GATES)], 6)
    qfunc = random_circuit(wires, wires, names, others=["probs"], filler=4)
    check(wires, qfunc, wires, is_mixed, "best", plait.jit)


def check_dynamic(seed):
    """The value, the gradient, and for every third seed a second derivative."""
    steps, is_noisy, point = dynamic_circuits.draw(seed)
    direction, weights = np.split(np.random.default_rng(seed).normal(size=9), [5])

    def dense(x):
        return dynamic_circuits.in_numpy(steps, x)[0] @ weights

    def ours(x):
        return dynamic_circuits.in_plait(steps, is_noisy, x) @ weights

    def along(x):
        return slope(dense, x, direction, 1e-4)

    if seed % 3:
        value, gradient = plait.jit(plait.value_and_grad(ours))(point)
        found, expected = [value, gradient @ direction], [dense(point), along(point)]
    else:
        found = plait.jit(lambda x: plait.jvp(plait.grad(ours), (x,), (direction,)))(point)
        found = np.array(found) @ direction
        expected = along(point), slope(along, point, direction, 1e-4)
    assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("seed", [7, 16, 114, 170])
def test_preparations_measurements_and_postselection(seed):
    check_dynamic(seed)
