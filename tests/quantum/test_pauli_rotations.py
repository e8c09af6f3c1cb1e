"""Rotations about long Pauli words, against `cos(x / 2) - i sin(x / 2) P` on NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.quantum as qml
from plait.quantum._execution.run import Execution
from tests.quantum.oracles.dense_simulator import act, simulate, slope

PAULIS = {"I": np.eye(2), "X": [[0, 1], [1, 0]], "Y": [[0, -1j], [1j, 0]], "Z": [[1, 0], [0, -1]]}


def random_steps(seed, wires, count):
    """Words of any length, some controlled or inverted, with other gates between them."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        control, *rest = rng.permutation(wires).tolist()
        on = rest[: rng.integers(3, wires)]
        letters = rng.choice(["XYZI", "XYZZZZZ", "Z", "X"], p=[0.5, 0.3, 0.1, 0.1])
        word = "".join(rng.choice(list(letters), len(on)))
        yield rng.choice(["word"] * 5 + ["adjoint", "ctrl", "CRY", "CZ"]), word, on, control


def apply_steps(steps, angles):
    for (form, word, on, control), angle in zip(steps, angles, strict=True):
        if form in ("CRY", "CZ"):
            qml.CRY(angle, [control, on[0]]) if form == "CRY" else qml.CZ([control, on[0]])
            continue
        gate = qml.PauliRot(angle, word, on)
        qml.adjoint(gate) if form == "adjoint" else form == "ctrl" and qml.ctrl(gate, control)


def expected_state(steps, angles, wires):
    state = np.full([2] * wires, 2 ** (-wires / 2), complex)
    for (form, word, on, control), angle in zip(steps, angles, strict=True):
        if form in ("CRY", "CZ"):
            word, on = "Y" if form == "CRY" else "Z", on[:1]
        image = state
        for letter, wire in zip(word, on, strict=True):
            image = act(PAULIS[letter], [wire], image)
        half = angle / (-2 if form == "adjoint" else 2)
        turned = image if form == "CZ" else np.cos(half) * state - 1j * np.sin(half) * image
        if form not in ("word", "adjoint"):
            turned = act(np.diag([1, 0]), [control], state) + act(
                np.diag([0, 1]), [control], turned
            )
        state = turned
    return state.ravel()


@pytest.mark.parametrize(
    ("wires", "dtype"), [(4, complex), (7, complex), (15, complex), (16, np.complex64)]
)
def test_states(wires, dtype):
    steps, angles = list(random_steps(wires, wires, 60)), np.linspace(0.1, 5, 60)

    @qml.qnode(qml.device("default.qubit", wires, c_dtype=dtype))
    def circuit():
        for wire in range(wires):
            qml.H(wire)
        apply_steps(steps, angles)
        return qml.state()

    atol = 1e-13 if dtype is complex else 1e-6
    assert_allclose(circuit(), expected_state(steps, angles, wires), atol=atol)


def test_words_reach_blocks_that_were_still_zero():
    @qml.qnode(qml.device("default.qubit", 17))
    def circuit():
        qml.PauliRot(0.8, "Y" + "X" * 16, range(17))
        return qml.state()

    assert_allclose(circuit()[np.array([0, -1])], [np.cos(0.4), np.sin(0.4)])


@pytest.mark.parametrize("name", ["default.qubit", "default.mixed"])
def test_derivatives(name):
    steps, x, direction = list(random_steps(1, 4, 10)), np.linspace(0.3, 3, 10), np.cos(range(10))

    def circuit(angles):
        qml.H(0), qml.RY(1.0, 1), qml.RX(2.0, 2), apply_steps(steps, angles)
        return qml.expval(qml.X(0) @ qml.Y(2) + qml.Z(3))

    def exact(angles):
        return simulate(circuit, 4, False, angles)[0]

    node = qml.QNode(circuit, qml.device(name, 4))
    first = slope(exact, x, direction)
    assert_allclose(plait.grad(node)(x) @ direction, first, atol=1e-9)
    shifted = plait.jit(plait.grad(node.update(diff_method="parameter-shift")))
    assert_allclose(shifted(x) @ direction, first, atol=1e-9)
    second = slope(lambda y: slope(exact, y, direction), x, direction)
    assert_allclose(direction @ plait.hessian(node)(x) @ direction, second, atol=1e-7)


def test_each_word_is_one_row_and_all_are_of_a_few_kinds():
    steps = [step for step in random_steps(0, 12, 200) if step[0] == "word"]

    @qml.qnode(qml.device("default.qubit", 12))
    def circuit():
        apply_steps(steps, np.ones(len(steps)))
        return qml.probs(0)

    tape = Execution(circuit, [], {}).experiment().tape
    assert len(tape.codes) == len(steps) and len(tape.kinds) == 5
