"""Fewer gates for the same circuit. The simulator gains little; hardware and exports do."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from plait.quantum._circuits.dynamic import MidMeasure
from plait.quantum._operators import gates
from plait.quantum._operators import rotations as turns
from plait.quantum._operators.algebra import merged, simplified
from plait.quantum._operators.base import Operator, apply
from plait.quantum._operators.channels import Channel
from plait.quantum._operators.recording import adopted, retract
from plait.quantum._tools.inspection import peeled
from plait.quantum._transforms.decomposing import decomposed
from plait.quantum._transforms.steps import Step, transformed

_FARTHEST_MOVE = 100  # In gates on a wire. It keeps the time linear where all gates commute.
_DIAGONAL = gates.PauliZ, gates.S, gates.T, turns.RZ, turns.PhaseShift, turns.IsingZZ, turns.MultiRZ
_AXES = {
    **dict.fromkeys(_DIAGONAL, "Z"),
    **dict.fromkeys((gates.PauliX, gates.SX, turns.RX, turns.IsingXX), "X"),
    **dict.fromkeys((gates.PauliY, turns.RY, turns.IsingYY), "Y"),
}


def _is_unitary(step: Step) -> bool:
    is_other = isinstance(step.operator, MidMeasure | Channel | gates.Identity)
    return not (is_other or step.sources)


def _axes(step: Step) -> dict[Any, str | None]:
    """On each wire, the Pauli operator that it commutes with, if one is known."""
    if not _is_unitary(step):
        return dict.fromkeys(step.operator.wires)
    core, controls, *_ = peeled(step.operator)
    return dict.fromkeys(controls, "Z") | dict.fromkeys(core.wires, _AXES.get(type(core)))


class _Merger:
    """Takes steps in order, and merges each with an earlier one that it can be moved next to."""

    def __init__(self) -> None:
        self.steps: dict[int, Step] = {}
        self._on_wire: dict[Any, dict[int, str | None]] = {}  # The axis of each step, by its key.

    def _reachable(self, wire: Any, axis: str | None) -> list[int]:
        """The steps on a wire, from the last, up to the first that a gate may not pass."""
        keys = []
        for key, other in reversed(self._on_wire.get(wire, {}).items()):
            keys.append(key)
            if axis is None or other != axis or len(keys) == _FARTHEST_MOVE:
                break
        return keys

    def _merge(self, step: Step, axes: dict[Any, str | None]) -> bool:
        first, *others = (self._reachable(*pair) for pair in axes.items())
        for key in first:
            earlier = self.steps[key]
            if not (all(key in own for own in others) and _is_unitary(earlier)):
                continue
            if (both := merged(earlier.operator, step.operator)) is None:
                continue
            if both:
                self.steps[key] = Step(both[0])
            else:
                for wire in self.steps.pop(key).operator.wires:
                    del self._on_wire[wire][key]
            return True
        return False

    def add(self, key: int, step: Step) -> None:
        axes = _axes(step)
        if isinstance(step.operator, gates.Identity) and not axes:  # It spans all wires.
            self._on_wire.clear()
        if not (axes and _is_unitary(step) and self._merge(step, axes)):
            self.steps[key] = step
            for wire, axis in axes.items():
                self._on_wire.setdefault(wire, {})[key] = axis


def _merged_steps(steps: Iterable[Step]) -> list[Step]:
    merger = _Merger()
    for key, step in enumerate(steps):
        merger.add(key, step)
    return list(merger.steps.values())


def compile(tape: Any = None, *, basis_set: Any = None, num_passes: int = 1) -> Any:
    """A QNode or quantum function in which inverses cancel and rotations merge.

    That also happens across gates that they commute with, but not across a `Barrier`, which is
    then removed. Templates are decomposed first or, with a `basis_set`, all other gates. Without
    a circuit, it is a decorator.

    Example:
        >>> import plait.quantum as qml
        >>> def gates():
        ...     qml.RZ(0.25, 0), qml.CNOT([0, 1]), qml.RZ(0.5, 0), qml.CNOT([0, 1])
        >>> qml.recorded(qml.compile(gates)).operations
        [RZ(0.75, wires=[0])]
    """

    def rewrite(steps: list[Step], _: Any) -> list[Step]:
        steps = list(decomposed(steps, basis_set))
        for _ in range(num_passes):
            steps = _merged_steps(steps)
        return [step for step in steps if not isinstance(step.operator, gates.Barrier)]

    decorator = partial(transformed, rewrite=rewrite, name="compile")
    return decorator if tape is None else decorator(tape)


def simplify(input: Any) -> Any:
    """`Operator.simplify` of an operator, or of each gate of a QNode or quantum function."""
    if isinstance(input := adopted(input), Operator):
        retract([input])
        return apply(simplified(input))

    def rewrite(steps: list[Step], _: Any) -> Iterator[Step]:
        return (Step(simplified(x.operator)) if _is_unitary(x) else x for x in steps)

    return transformed(input, rewrite, "simplify")
