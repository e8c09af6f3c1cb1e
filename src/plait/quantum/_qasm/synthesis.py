"""Any operator as the gates that OpenQASM has, exactly and with its global phase."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from plait.engine.base.errors import ArgumentError, UnsupportedError
from plait.engine.core.array import as_array
from plait.quantum._operators import dense as _dense
from plait.quantum._operators import gates as _gates
from plait.quantum._operators import rotations as _rotations
from plait.quantum._operators.base import Operator
from plait.quantum._operators.channels import Channel
from plait.quantum._operators.matrix_gates import DiagonalQubitUnitary, StatePrep
from plait.quantum._operators.paulis import all_commute
from plait.quantum._qasm.library import KINDS
from plait.quantum._tools.inspection import Condition, peeled

_UNCONTROLLED = "x y z h s t sx swap rx ry rz u1 u2 u3"
_NAMES: dict[type, str] = {KINDS[name]: name for name in _UNCONTROLLED.split()} | {
    _gates.Barrier: "barrier",
    _rotations.PhaseShift: "u1",
}
_INVERSES = {"s": "sdg", "t": "tdg", "sx": "sxdg", "sdg": "s", "tdg": "t", "sxdg": "sx"}
_NEGLIGIBLE = 1e-14
_WIDEST_DENSE = 10  # A matrix on n wires takes about 4**n gates.


class Step(NamedTuple):
    """An OpenQASM gate, where each wire of `controls` has its value, if `conditions` hold."""

    name: str
    angles: tuple[float, ...]
    wires: tuple[Any, ...]
    controls: tuple[tuple[Any, bool], ...] = ()
    conditions: tuple[Condition, ...] = ()

    def inverse(self) -> Step:
        if self.name in ("u2", "u3"):
            theta, phi, lam = (np.pi / 2, *self.angles)[-3:]
            return self._replace(name="u3", angles=(-theta, -lam, -phi))
        angles = tuple(-angle for angle in self.angles)
        return self._replace(name=_INVERSES.get(self.name, self.name), angles=angles)


def _inverse(steps: Sequence[Step]) -> list[Step]:
    return [step.inverse() for step in reversed(steps)]


def _gate(name: str, target: Any, *angles: float, controls: Iterable[Any] = ()) -> Step:
    return Step(name, angles, (target,), tuple((wire, True) for wire in controls))


def _phase(angle: float) -> list[Step]:
    return [Step("gphase", (angle,), ())] if abs(angle) > _NEGLIGIBLE else []


def steps_of(operator: Operator, is_first: bool = False) -> list[Step]:
    """An operator that `is_first` on its wires need only be right for `|0...0>`."""
    if is_first and isinstance(operator, StatePrep):
        _require_exportable(operator)
        return _prepared(np.asarray(operator.data[0]), tuple(operator.wires))
    core, controls, conditions, inverted = peeled(operator)
    steps = _steps_of_core(core)
    return [
        step._replace(
            controls=() if step.name == "barrier" else (*controls.items(), *step.controls),
            conditions=(*conditions, *step.conditions),
        )
        for step in (_inverse(steps) if inverted else steps)
    ]


def _steps_of_core(operator: Operator) -> list[Step]:
    _require_exportable(operator)
    wires, values = tuple(operator.wires), list(map(np.asarray, operator.data))
    if name := _NAMES.get(type(operator)):
        return [Step(name, tuple(map(float, values)), wires)]
    if isinstance(operator, _rotations.GlobalPhase):
        return _phase(-float(values[0]))
    if isinstance(operator, StatePrep):
        return _reflection(values[0], wires)
    if isinstance(operator, DiagonalQubitUnitary) and np.allclose(abs(values[0]), 1):
        return _diagonal(np.angle(values[0]), wires)
    if operator.has_decomposition:
        parts = operator.decomposition()
    elif isinstance(operator, _rotations.Rotation) and (
        words := commuting_words(operator.hermitian)
    ):
        parts = [_rotations.PauliRot(-2 * c * values[0], w, wires) for w, c in words.items()]
    else:
        matrix = np.asarray(operator.matrix(), complex) if len(wires) <= _WIDEST_DENSE else None
        if matrix is None or not _dense.is_unitary(matrix):
            raise ArgumentError(
                f"{operator.name} cannot be written as gates: that takes a unitary matrix on "
                f"{_WIDEST_DENSE} wires at most."
            )
        return _unitary(matrix, wires)
    return [step for part in parts for step in steps_of(part)]


def _require_exportable(operator: Operator) -> None:
    if isinstance(operator, Channel):
        raise UnsupportedError(f"OpenQASM has no channels, such as {operator.name}.")
    if not all(x.is_known() for x in operator.parameters):
        raise UnsupportedError(
            f"a parameter of {operator.name} is traced, or depends on a measurement.",
            "Export outside jit and grad, and use cond for gates that depend on an outcome.",
        )
    if operator.batch_size is not None:
        raise UnsupportedError(
            f"the parameters of {operator.name} are broadcast.", "Export one circuit at a time."
        )
    if not all(np.isfinite(np.asarray(x)).all() for x in operator.data):
        raise ArgumentError(f"a parameter of {operator.name} is not finite.")


def commuting_words(generator: np.ndarray) -> dict[str, float] | None:
    """The coefficients of the Pauli words in `generator`, if those commute."""
    words = map("".join, product("IXYZ", repeat=len(generator).bit_length() - 1))
    found = {w: np.vdot(_dense.pauli_matrix(w), generator).real / len(generator) for w in words}
    found = {word: scale for word, scale in found.items() if abs(scale) > _NEGLIGIBLE}
    letters = [{k: letter for k, letter in enumerate(word) if letter != "I"} for word in found]
    return found if all_commute(letters) else None


def _multiplexed(name: str, angles: np.ndarray, selectors: Sequence[Any], target: Any) -> Any:
    """RY or RZ by `angles[k]` where the selectors spell `k`, along a Gray code."""
    from scipy.linalg import hadamard

    if np.ptp(angles) <= _NEGLIGIBLE:
        return [_gate(name, target, angles[0])] if abs(angles[0]) > _NEGLIGIBLE else []
    # A Walsh transform, taken over the high and the low bits in turn to keep the matrices small.
    grid = angles.reshape(2 ** (len(selectors) // 2), -1)
    turns = (hadamard(len(grid)) @ grid @ hadamard(grid.shape[1])).ravel() / len(angles)
    codes, steps = [k ^ k >> 1 for k in range(len(angles))], []
    for code, following in zip(codes, codes[1:] + codes[:1], strict=True):
        selector = selectors[-(code ^ following).bit_length()]
        steps += [_gate(name, target, turns[code]), _gate("x", target, controls=[selector])]
    return steps


def _diagonal(phases: np.ndarray, wires: Sequence[Any]) -> list[Step]:
    if not wires:
        return _phase(phases[0])
    low, high = phases[::2], phases[1::2]
    rest = _diagonal((low + high) / 2, wires[:-1])
    return _multiplexed("rz", high - low, wires[:-1], wires[-1]) + rest


def _prepared(state: np.ndarray, wires: Sequence[Any]) -> list[Step]:
    """From `|0...0>`, by the method of Möttönen et al. (2005)."""
    steps = []
    for k, wire in enumerate(wires):
        low, high = np.linalg.norm(state.reshape(2**k, 2, -1), axis=2).T
        steps += _multiplexed("ry", 2 * np.arctan2(high, low), wires[:k], wire)
    return steps + _diagonal(np.angle(state), wires)


def _reflection(state: np.ndarray, wires: Sequence[Any]) -> list[Step]:
    """The whole unitary of a `StatePrep`: one phase along its axis, and a sign elsewhere."""
    axis, sign = map(np.asarray, StatePrep.reflection(as_array(state)))
    length = np.linalg.norm(axis)
    phases = np.full(len(state), np.angle(-sign))
    phases[0] = np.angle(length**2 / axis[0].conj() - sign)
    to_axis = _prepared(axis / length, wires)
    return _inverse(to_axis) + _diagonal(phases, wires) + to_axis


def _unitary(matrix: np.ndarray, wires: Sequence[Any]) -> list[Step]:
    """The quantum Shannon decomposition of Shende, Bullock and Markov (2006)."""
    from scipy.linalg import cossin

    if len(wires) < 2:
        return _one_wire(matrix, *wires) if wires else _phase(np.angle(matrix[0, 0]))
    half = len(matrix) // 2
    after, angles, before = cossin(matrix, half, half, separate=True)
    turn = _multiplexed("ry", 2 * angles, wires[1:], wires[0])
    return _either(before[0], before[1], wires) + turn + _either(after[0], after[1], wires)


def _either(low: np.ndarray, high: np.ndarray, wires: Sequence[Any]) -> list[Step]:
    """`low` or `high` on the other wires, as the first is 0 or 1."""
    from scipy.linalg import schur

    triangle, vectors = schur(low @ high.conj().T, output="complex")
    phases = np.angle(np.diag(triangle))
    first = np.exp(0.5j * phases)[:, None] * vectors.conj().T @ high
    turn = _multiplexed("rz", -phases, wires[1:], wires[0])
    return _unitary(first, wires[1:]) + turn + _unitary(vectors, wires[1:])


def _one_wire(matrix: np.ndarray, wire: Any) -> list[Step]:
    common = np.angle(np.linalg.det(matrix)) / 2
    lower = matrix[1] * np.exp(-1j * common)
    theta, (difference, total) = 2 * np.arctan2(*abs(lower)), np.angle(lower)
    return [
        _gate("u3", wire, theta, total + difference, total - difference),
        *_phase(common - total),
    ]


def _many_controlled_x(controls: Sequence[Any], target: Any, spare: Any) -> list[Step]:
    """With a `spare` wire in any state, which it restores (Barenco et al. 1995, lemma 7.3)."""
    if len(controls) <= 2:
        return [_gate("x", target, controls=controls)]
    first, rest = controls[: (len(controls) + 1) // 2], controls[(len(controls) + 1) // 2 :]
    gather = _many_controlled_x(first, spare, target)
    return 2 * (gather + _many_controlled_x([*rest, spare], target, first[0]))


def _phase_of_ones(angle: float, wires: Sequence[Any]) -> list[Step]:
    """A phase where all wires are 1 (their lemma 7.5)."""
    *others, target = wires
    if len(others) < 2:
        return [_gate("u1", target, angle, controls=others)]
    *rest, last = others
    flip = _many_controlled_x(rest, last, target)
    half = _gate("u1", target, angle / 2, controls=[last])
    return [half, *flip, half.inverse(), *flip, *_phase_of_ones(angle / 2, [*rest, target])]


def _matrix_of(step: Step) -> np.ndarray:
    if step.name.endswith("dg"):
        return _matrix_of(step.inverse()).conj().T
    kind: Any = next(kind for kind, name in _NAMES.items() if name == step.name)
    return np.asarray(kind.compute_matrix(*step.angles))


def without_modifiers(step: Step, named: Any) -> list[Step]:
    """The same by gates that are `named`, a collection of names with a `c` for each control."""
    from scipy.linalg import schur

    controls = [wire for wire, _ in step.controls]
    if flips := [_gate("x", wire) for wire, value in step.controls if not value]:
        positive = step._replace(controls=tuple((wire, True) for wire in controls))
        return flips + without_modifiers(positive, named) + flips
    if not controls or "c" * len(controls) + step.name in named:
        return [step]
    if step.name == "gphase":
        return _phase_of_ones(step.angles[0], controls)
    if step.name == "swap":
        a, b = step.wires
        outer, middle = _gate("x", a, controls=[b]), _gate("x", b, controls=[*controls, a])
        return [outer, *without_modifiers(middle, named), outer]
    triangle, vectors = schur(_matrix_of(step), output="complex")
    (low, high), steps = np.angle(np.diag(triangle)), []
    for angle, wires in [(low, controls), (high - low, [*controls, *step.wires])]:
        steps += _phase_of_ones(angle, wires) if abs(angle) > _NEGLIGIBLE else []
    turn = [] if np.array_equal(vectors, np.eye(2)) else _one_wire(vectors, *step.wires)[:1]
    return _inverse(turn) + steps + turn
