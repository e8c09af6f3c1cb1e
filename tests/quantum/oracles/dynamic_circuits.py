"""Seeded circuits with state preparations, noise, measurements and postselection.

A circuit is a list of steps, which `in_plait` runs as a QNode and `in_numpy` on a density matrix
for each classical state. The parameters are three angles and then two rates of noise.
"""

from collections import defaultdict

import numpy as np
from scipy.linalg import expm

import plait.numpy as pnp
import plait.quantum as qml
from tests.quantum.oracles.closed_forms import pauli

WIRES, ANGLES, RATES = 3, 3, 2
_MOST_MEASUREMENTS = 12


def _step(rng, is_noisy, may_loop):
    kinds = ["turn", "turn", "cnot", "prepare", "measure", "measure", "postselect", "if"]
    kind = rng.choice(kinds + ["flip"] * 2 * is_noisy + ["for", "while"] * may_loop)
    wires, angle = rng.permutation(WIRES).tolist(), int(rng.integers(ANGLES))
    if kind in ("turn", "if"):
        return kind, rng.choice(list("XYZ")), angle, wires[0]
    if kind == "prepare":
        weights = rng.normal(size=(2, 4)) * 1j ** rng.integers(4, size=4)
        weights *= rng.random((2, 4)) < 0.5
        weights[0, 0] = rng.choice([-1, 0.5])  # The sign of its real part chooses the reflection.
        weights[1, 0] = 0
        return kind, weights, angle, wires, rng.choice(["plain", "adjoint", "ctrl"])
    if kind == "flip":
        return kind, rng.choice(list("XZ")), ANGLES + int(rng.integers(RATES)), wires[0]
    if kind in ("for", "while"):
        body = [_step(rng, is_noisy, False) for _ in range(rng.integers(1, 4))]
        return kind, int(rng.choice([2, 5, 10])), [*body, ("measure", wires, rng.integers(2))]
    return kind, wires, int(rng.integers(2))


def _measurements(steps):
    return sum(
        step[1] * _measurements(step[2]) if step[0] in ("for", "while") else step[0] == "measure"
        for step in steps
    )


def draw(seed):
    """The steps, whether they need a density matrix, and a point at which many parameters are 0."""
    rng = np.random.default_rng(seed)
    is_noisy = bool(rng.integers(2))
    while True:
        steps = [_step(rng, is_noisy, True) for _ in range(rng.integers(3, 9))]
        if 0 < _measurements(steps) <= _MOST_MEASUREMENTS:
            break
    point = np.append(rng.normal(size=ANGLES), rng.uniform(0.05, 0.4, RATES))
    return steps, is_noisy, point * (rng.random(ANGLES + RATES) < 0.4)


def _apply(steps, x, last, total):
    for kind, *settings in steps:
        match kind, *settings:
            case "turn", letter, k, wire:
                getattr(qml, f"R{letter}")(x[k], wire)
            case "if", letter, k, wire:
                qml.cond(last, getattr(qml, f"R{letter}"))(1 + x[k], wire)
            case "cnot", wires, _:
                qml.CNOT(wires[:2])
            case "prepare", weights, k, wires, how:
                gate = qml.StatePrep(weights[0] + x[k] * weights[1], wires[:2], normalize=True)
                if how != "plain":
                    qml.adjoint(gate) if how == "adjoint" else qml.ctrl(gate, wires[2])
            case "flip", letter, k, wire:
                qml.PauliError(letter, x[k], wire)
            case "measure", wires, reset:
                last = qml.measure(wires[0], reset=reset)
                total = total + last
            case "postselect", wires, bit:
                qml.RY(1.0, wires[0])
                qml.measure(wires[0], postselect=bit)
            case "for", count, body:
                loop = qml.for_loop(count)(lambda _, *now, body=body: _apply(body, x, *now))
                last, total = loop(last, total)
            case "while", count, body:
                loop = qml.while_loop(lambda i, stop, _, count=count: (i < count) & ~stop)
                step = loop(lambda i, *now, body=body: (i + 1, *_apply(body, x, *now)))
                _, last, total = step(0, False, total)
    return last, total


def in_plait(steps, is_noisy, x, c_dtype=np.complex128, **options):
    def circuit():
        _, total = _apply(steps, x, False, 0)
        return qml.expval(pnp.asarray(total)), qml.expval(qml.X(0) @ qml.Z(1)), qml.probs([2])

    name = "default.mixed" if is_noisy else "default.qubit"
    device = qml.device(name, WIRES, c_dtype=c_dtype, seed=np.array([0, 1], np.uint32))
    return pnp.hstack(qml.QNode(circuit, device, **options)())


def _on(wires, matrix):
    """`matrix` on `wires`, as a matrix on all wires."""
    order = np.argsort([*wires, *(wire for wire in range(WIRES) if wire not in wires)])
    whole = np.kron(matrix, np.eye(2**WIRES // len(matrix))).reshape((2,) * 2 * WIRES)
    return whole.transpose([*order, *order + WIRES]).reshape(2**WIRES, -1)


def _preparation(amplitudes, how):
    """The reflection whose first column is the state."""
    state = amplitudes / np.linalg.norm(amplitudes)
    sign = np.sign(state[0].real)
    axis = state + sign * np.eye(4)[0]
    gate = np.outer(axis, axis.conj()) / axis[0].conj() - sign * np.eye(4)
    if how == "ctrl":
        return np.kron(gate, np.diag([0, 1])) + np.kron(np.eye(4), np.diag([1, 0]))
    return np.kron(gate.conj().T if how == "adjoint" else gate, np.eye(2))


def _branches(step, x, last):
    """For each way on: its weight, its matrix, and the outcome if it is a measurement."""

    def turn(letter, angle, wire):
        return _on([wire], expm(-0.5j * angle * pauli(letter)))

    match step:
        case "turn", letter, k, wire:
            return [(1, turn(letter, x[k], wire), None)]
        case "if", letter, k, wire:
            return [(1, turn(letter, last * (1 + x[k]), wire), None)]
        case "cnot", wires, _:
            return [(1, _on(wires[:2], np.eye(4)[[0, 1, 3, 2]]), None)]
        case "prepare", weights, k, wires, how:
            return [(1, _on(wires, _preparation(weights[0] + x[k] * weights[1], how)), None)]
        case "flip", letter, k, wire:
            return [(1 - x[k], np.eye(2**WIRES), None), (x[k], _on([wire], pauli(letter)), None)]
        case "measure", wires, reset:
            parts = [np.diag([1, 0]), np.eye(2, k=1) if reset else np.diag([0, 1])]
            return [(1, _on(wires[:1], part), bit) for bit, part in enumerate(parts)]
        case "postselect", wires, bit:
            return [(1, _on(wires[:1], np.diag([1 - bit, bit])) @ turn("Y", 1.0, wires[0]), None)]


def _merged(pairs):
    states = defaultdict(int)
    for key, rho in pairs:
        states[key] = states[key] + rho
    return states


def _evolved(steps, x, states):
    """`states` maps the last outcome and the sum of all outcomes to a density matrix."""
    for step in steps:
        if step[0] == "for":
            states = _evolved(step[2] * step[1], x, states)
        elif step[0] == "while":
            states, ended = _merged(((0, total), rho) for (_, total), rho in states.items()), []
            for _ in range(step[1]):
                states = _evolved(step[2], x, states)
                ended += [(key, rho) for key, rho in states.items() if key[0]]
                states = {key: rho for key, rho in states.items() if not key[0]}
            states = _merged([*ended, *states.items()])
        else:
            ways = [_branches(step, x, last) for last in (0, 1)]
            states = _merged(
                ((last, total) if bit is None else (bit, total + bit), w * K @ rho @ K.conj().T)
                for (last, total), rho in states.items()
                for w, K, bit in ways[last]
            )
    return states


def in_numpy(steps, x):
    """The results, and the probability that all postselections succeed."""
    states = _evolved(steps, x, {(0, 0): np.diag(np.eye(2**WIRES)[0])})
    rho, mean = sum(states.values()), sum(k * part.trace() for (_, k), part in states.items())
    moments = [mean, np.trace(rho @ pauli("XZI")), *rho.diagonal().reshape(4, 2).sum(0)]
    return np.real(moments) / rho.trace().real, rho.trace().real
