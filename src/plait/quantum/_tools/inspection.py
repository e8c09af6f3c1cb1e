"""Circuits as they are drawn, counted and exported."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from plait.api.jitting.jit import Jitted
from plait.engine.base.errors import ArgumentError
from plait.engine.core import pytrees
from plait.quantum._circuits.listing import Conditional, Dependent, Script, recorded
from plait.quantum._execution.qnode import QNode
from plait.quantum._operators import gates as _gates
from plait.quantum._operators import rotations as _rotations
from plait.quantum._operators.base import Operator
from plait.quantum._operators.matrix_gates import BasisState
from plait.quantum._operators.modifiers import Adjoint, Controlled
from plait.quantum._operators.recording import stop_recording
from plait.quantum._operators.wires import Wires

_LEVELS = ("top", "user", "gradient", "device", 0, None)
# Named gates that are another gate on their last wires, controlled by the rest.
_TARGETS: dict[type, Any] = {
    _gates.CNOT: _gates.PauliX,
    _gates.Toffoli: _gates.PauliX,
    _gates.CY: _gates.PauliY,
    _gates.CZ: _gates.PauliZ,
    _gates.CCZ: _gates.PauliZ,
    _gates.CH: _gates.Hadamard,
    _gates.CSWAP: _gates.SWAP,
    _rotations.CRX: _rotations.RX,
    _rotations.CRY: _rotations.RY,
    _rotations.CRZ: _rotations.RZ,
    _rotations.CRot: _rotations.Rot,
    _rotations.ControlledPhaseShift: _rotations.PhaseShift,
}


class Condition(NamedTuple):
    """The mid-circuit measurements numbered `sources` gave one of the `outcomes`."""

    sources: tuple[int, ...]
    outcomes: tuple[tuple[int, ...], ...]


class Peeled(NamedTuple):
    """`core` or its inverse, where wires have the values of `controls`, if `conditions` hold."""

    core: Operator
    controls: dict[Any, bool]
    conditions: tuple[Condition, ...]
    inverted: bool


def peeled(operator: Operator) -> Peeled:
    controls: dict[Any, bool] = {}
    conditions, inverted = [], False
    while isinstance(operator, Adjoint | Conditional | Controlled):
        if isinstance(operator, Controlled):
            controls.update(zip(operator.control_wires, operator.control_values, strict=True))
        elif isinstance(operator, Conditional):
            conditions.append(Condition(operator.sources, operator.outcomes))
        else:
            inverted = not inverted
        operator = operator.base
    if target := _TARGETS.get(type(operator)):
        controls.update(dict.fromkeys(operator.wires[: -target.num_wires], True))
        with stop_recording():
            operator = target(*operator.data, wires=operator.wires[-target.num_wires :])
    return Peeled(operator, controls, tuple(conditions), inverted)


def sources_of(item: Any) -> list[int]:
    """The mid-circuit measurements that an operator or a measurement depends on."""
    conditions = peeled(item).conditions if isinstance(item, Operator) else ()
    values = [x for x in pytrees.flatten(item)[0] if isinstance(x, Dependent)]
    parts: list[Any] = [*conditions, *values]
    return sorted({k for part in parts for k in part.sources})


def is_template(operator: Operator) -> bool:
    is_gate = isinstance(operator, BasisState | _gates.Identity | _rotations.CRot)
    return operator.has_decomposition and not (operator.has_matrix or is_gate)


def _expanded(operators: Iterable[Operator]) -> Iterator[Operator]:
    for operator in operators:
        if isinstance(operator, Conditional):
            yield from (operator.replace(base=part) for part in _expanded([operator.base]))
        elif is_template(operator):
            yield from _expanded(operator.decomposition())
        else:
            yield operator


def unjitted(function: Any) -> Any:
    return unjitted(function.function) if isinstance(function, Jitted) else function


def device_of(function: Any) -> Any:
    """The device of a QNode, or `None` for a plain quantum function."""
    function = unjitted(function)
    return function.device if isinstance(function, QNode) else None


def script_of(function: Any, args: Any, kwargs: Any, level: Any = "top") -> Script:
    """What a quantum function applies. At the level `"device"`, templates become their gates."""
    if level not in _LEVELS:
        raise ArgumentError(f"level is one of {', '.join(map(repr, _LEVELS))}, not {level!r}.")
    script = recorded(unjitted(function), *args, **kwargs)
    if level != "device":
        return script
    with stop_recording():
        return script._replace(operations=list(_expanded(script.operations)))


def in_natural_order(wires: Wires) -> Wires:
    """Sorted if they can be compared."""
    try:
        return Wires(sorted(wires))
    except TypeError:
        return wires
