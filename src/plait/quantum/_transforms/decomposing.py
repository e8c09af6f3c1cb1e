"""A circuit by the gates of a given set, exactly and with its global phase."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import compress, product
from typing import Any

import numpy as np

from plait.engine.base.errors import UnsupportedError
from plait.quantum._circuits.dynamic import MidMeasure
from plait.quantum._operators import gates
from plait.quantum._operators import rotations as turns
from plait.quantum._operators.algebra import inverse
from plait.quantum._operators.base import Operator
from plait.quantum._operators.channels import Channel
from plait.quantum._operators.modifiers import Adjoint, Controlled
from plait.quantum._operators.nodes import constant_value
from plait.quantum._operators.rotations import RX, RY, RZ, GlobalPhase, PauliRot
from plait.quantum._qasm import synthesis
from plait.quantum._qasm.library import KINDS
from plait.quantum._tools.inspection import is_template, peeled, sources_of
from plait.quantum._transforms.steps import Step, transformed

_AXES: dict[str, Any] = {"X": RX, "Y": RY, "Z": RZ}
_LETTERS = {gate: letter for letter, gate in _AXES.items()}
_ALIASES = {"X": "PauliX", "Y": "PauliY", "Z": "PauliZ", "H": "Hadamard", "I": "Identity"}
_ALWAYS_KEPT = MidMeasure, Channel, gates.Identity, GlobalPhase
_QUARTER = np.pi / 2
# Gates that are a rotation by this angle, times a phase of half of it.
_TURNS: dict[type, tuple[Any, float]] = {
    gates.PauliX: (RX, np.pi),
    gates.PauliY: (RY, np.pi),
    gates.PauliZ: (RZ, np.pi),
    gates.SX: (RX, _QUARTER),
    gates.S: (RZ, _QUARTER),
    gates.T: (RZ, _QUARTER / 2),
}
Parts = list[Operator] | None


def _about_other_axes(gate: Operator, names: Collection[str]) -> Parts:
    (angle,), wires, letter = gate.data, gate.wires, _LETTERS[type(gate)]
    if "Rot" in names and letter != "X":
        phi, theta = (angle, 0.0) if letter == "Z" else (0.0, angle)
        return [turns.Rot(phi, theta, 0.0, wires)]
    start = "XYZ".index(letter)
    goal, pivot = (_AXES["XYZ"[(start + k) % 3]] for k in (1, 2))
    has_both = "Rot" in names or {goal.__name__, pivot.__name__} <= set(names)
    if has_both or (letter == "Y" and "RZ" in names):
        return [pivot(_QUARTER, wires), goal(angle, wires), pivot(-_QUARTER, wires)]
    if letter == "X" and "RZ" in names and ("SX" in names or "Hadamard" in names):
        return [gates.Hadamard(wires), RZ(angle, wires), gates.Hadamard(wires)]
    return None


def _as_word(gate: Operator) -> tuple[Any, str, list[Any]] | None:
    """The angle, letters and wires of the `PauliRot` that it is."""
    if isinstance(gate, GlobalPhase):
        return 2 * gate.data[0], "", []
    word = gate.word if isinstance(gate, PauliRot) else _LETTERS.get(type(gate))
    return None if word is None else (gate.data[0], word, list(gate.wires))


def _controlled(gate: Operator, names: Collection[str]) -> Parts:
    core, controls, _, inverted = peeled(gate)
    core, wires = inverse(core) if inverted else core, [*controls, *core.wires]
    if isinstance(core, gates.PauliX | gates.PauliZ) and all(controls.values()):
        by_count: Any = {2: (gates.CNOT, gates.CZ), 3: (gates.Toffoli, gates.CCZ)}.get(len(wires))
        same, other = (by_count or (None, None))[:: 1 if isinstance(core, gates.PauliX) else -1]
        if same and same.__name__ in names and type(gate) is not same:
            return [same(wires)]
        if other and other.__name__ in names:
            return [gates.Hadamard(core.wires), other(wires), gates.Hadamard(core.wires)]
        if len(wires) == 2:
            return None
    if (found := _as_word(core)) is None:
        parts = _parts(core, ())
        return parts and [Controlled(x, list(controls), list(controls.values())) for x in parts]
    # The projector on a control's value is (1 + Z) / 2 or (1 - Z) / 2.
    angle, word, targets = found
    rotations: list[Operator] = []
    for flags in product((False, True), repeat=len(controls)):
        own, sign = list(compress(controls, flags)), (-1) ** sum(compress(controls.values(), flags))
        rotations.append(
            PauliRot(sign * angle / 2 ** len(flags), "Z" * len(own) + word, own + targets)
        )
    return rotations


def _on_one_wire(gate: Operator, names: Collection[str]) -> Parts:
    kind, wires = type(gate), gate.wires
    if kind in _TURNS or kind in (turns.PhaseShift, turns.U1):
        axis, angle = _TURNS.get(kind) or (RZ, gate.data[0])
        return [axis(angle, wires), GlobalPhase(-angle / 2)]
    if kind is gates.Hadamard:
        middle = (
            [gates.SX(wires), GlobalPhase(_QUARTER / 2)] if "SX" in names else [RX(_QUARTER, wires)]
        )
        return [RZ(_QUARTER, wires), *middle, RZ(_QUARTER, wires), GlobalPhase(-_QUARTER)]
    if kind in (turns.U2, turns.U3):
        theta, phi, delta = (_QUARTER, *gate.data)[-3:]
        return [turns.PhaseShift(delta, wires), RY(theta, wires), turns.PhaseShift(phi, wires)]
    return None


def _synthesised(gate: Operator) -> Parts:
    if any(constant_value(x) is None for x in gate.data):
        return None
    parts: list[Operator] = []
    for name, angles, wires, controls, _ in synthesis.steps_of(gate):
        part = GlobalPhase(-angles[0]) if name == "gphase" else KINDS[name](*angles, wires)
        parts.append(Controlled(part, *zip(*controls, strict=True)) if controls else part)
    return parts


def _parts(gate: Any, names: Collection[str]) -> Parts:
    """Simpler gates, chosen with a view to the `names` of those that are wanted."""
    if isinstance(gate, Adjoint):
        if not isinstance(plain := inverse(gate.base), Adjoint):
            return [plain]
        parts = _parts(gate.base, names)
        return parts and list(map(inverse, reversed(parts)))
    if peeled(gate).controls:
        return _controlled(gate, names)
    if type(gate) in _LETTERS:
        return _about_other_axes(gate, names)
    if isinstance(gate, PauliRot) and len(letters := gate.word.replace("I", "")) == 1:
        return [_AXES[letters](*gate.data, [gate.wires[gate.word.index(letters)]])]
    if parts := _on_one_wire(gate, names):
        return parts
    if gate.has_decomposition:
        return gate.decomposition()
    if isinstance(gate, turns.Rotation) and (words := synthesis.commuting_words(gate.hermitian)):
        return [PauliRot(-2 * scale * gate.data[0], w, gate.wires) for w, scale in words.items()]
    if isinstance(gate, gates.SWAP | turns.PSWAP):
        there, back = gates.CNOT(gate.wires), gates.CNOT(gate.wires[::-1])
        return [there, *(turns.PhaseShift(x, gate.wires[1:]) for x in gate.data), back, there]
    return _synthesised(gate)


def _expanded(
    gate: Operator, is_wanted: Callable[[Operator], bool], names: Collection[str], depth: float
) -> Iterator[Operator]:
    if depth < 1 or isinstance(gate, _ALWAYS_KEPT) or is_wanted(gate):
        yield gate
        return
    if isinstance(peeled(gate).core, gates.Identity):
        return
    parts = gate.decomposition() if is_template(gate) else _parts(gate, names)
    if parts is None:
        raise UnsupportedError(
            f"{gate.name} cannot be written with the gates {sorted(names)}.",
            "Add it to the set. CNOT and two of RX, RY and RZ do for all but traced matrices.",
        )
    for part in parts:
        yield from _expanded(part, is_wanted, names, depth - 1)


def decomposed(
    steps: Iterable[Step], gate_set: Any, is_also_wanted: Any = None, depth: float = np.inf
) -> Iterator[Step]:
    """Without a `gate_set` or a test, all but templates are wanted."""
    entries = [gate_set] if isinstance(gate_set, str | type) else gate_set or ()
    names = {_ALIASES.get(x, x) if isinstance(x, str) else x.__name__ for x in entries}

    def is_wanted(gate: Operator) -> bool:
        if is_also_wanted is not None:
            return gate.name in names or is_also_wanted(gate)
        return not is_template(gate) if gate_set is None else gate.name in names

    for step in steps:
        if sources_of(step.operator) and not is_wanted(step.operator):
            raise UnsupportedError(
                f"{step.operator.name} has a parameter that depends on a mid-circuit measurement, "
                "so it cannot be decomposed.",
                "Add it to the set of gates, or apply defer_measurements first.",
            )
        for gate in _expanded(step.operator, is_wanted, names, depth):
            yield step._replace(operator=gate)


def decompose(
    tape: Any = None,
    *,
    gate_set: Any = None,
    stopping_condition: Callable[[Operator], bool] | None = None,
    max_expansion: int | None = None,
) -> Any:
    """A QNode or quantum function that has only the gates of `gate_set`, given by name or class.

    Gates that meet the `stopping_condition` stay too, and so do channels, measurements, barriers
    and `GlobalPhase`. With neither option, only templates are replaced. Without a circuit, it is
    a decorator.

    Example:
        >>> import plait.quantum as qml
        >>> swap = qml.decompose(lambda: qml.SWAP([0, 1]), gate_set={"CNOT"})
        >>> [list(gate.wires) for gate in qml.recorded(swap).operations]
        [[0, 1], [1, 0], [0, 1]]
    """
    depth = np.inf if max_expansion is None else max_expansion

    def rewrite(steps: list[Step], _: Any) -> Iterator[Step]:
        return decomposed(steps, gate_set, stopping_condition, depth)

    decorator = partial(transformed, rewrite=rewrite, name="decompose")
    return decorator if tape is None else decorator(tape)
