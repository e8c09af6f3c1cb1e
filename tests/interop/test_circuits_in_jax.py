"""Circuits through `to_jax` and `qjit`, against closed forms."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml
from plait import catalyst
from plait.interop import to_jax

pytestmark = pytest.mark.usefixtures("x64")
ANGLES = np.array([0.4, 1.1])


def correlations(angles, device):
    """`cos(a) cos(b) + sin(a) sin(b) / 2`, by way of an entangled state."""

    @qml.qnode(device)
    def circuit(angles):
        qml.for_loop(2)(lambda i: qml.RY(angles[i], wires=i))()
        qml.CNOT([0, 1])
        return qml.expval(qml.Z(1) + 0.5 * qml.X(0))

    return circuit(plait.numpy.asarray(angles))


def expected(a, b):
    return np.cos(a) * np.cos(b) + np.sin(a) * np.sin(b) / 2


def test_exact_values_and_both_modes():
    f = to_jax(lambda angles: correlations(angles, qml.device("default.qubit", wires=2)))
    (a, b), turn = ANGLES, np.pi / 2
    slopes = [expected(a + turn, b), expected(a, b + turn)]
    value, gradient = jax.jit(jax.value_and_grad(f))(ANGLES)
    assert_allclose([value, *gradient], [expected(a, b), *slopes], rtol=1e-13)
    assert_allclose(jax.jacfwd(f)(ANGLES), slopes, rtol=1e-13)


def test_a_key_gives_the_shots_of_plait():
    def estimate(key):
        return correlations(ANGLES, qml.device("default.qubit", wires=2, shots=500, seed=key))

    keys = plait.random.split(plait.random.PRNGKey(0), 3)
    assert_allclose(jax.vmap(to_jax(estimate))(np.asarray(keys)), plait.vmap(estimate)(keys))


def test_shots_without_a_key_are_fresh_in_every_call_and_lane():
    device = qml.device("default.qubit", wires=2, shots=2000, seed=0)
    lanes = jax.jit(jax.vmap(to_jax(lambda angles: correlations(angles, device))))
    draws = np.array([lanes(np.tile(ANGLES, (5, 1))) for _ in range(2)])
    assert len(set(draws.flat)) > 7
    assert_allclose(draws, expected(*ANGLES), atol=0.1)


def test_a_measurement_steers_a_compiled_circuit():
    @catalyst.qjit
    @qml.qnode(qml.device("lightning.qubit", wires=2))
    def copied(angle):
        qml.RX(angle, wires=0)
        catalyst.cond(catalyst.measure(0))(lambda: qml.X(1))()
        return qml.expval(qml.Z(0) @ qml.Z(1))

    assert_allclose(copied(1.0), 1.0)
