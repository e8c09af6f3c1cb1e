"""What a circuit costs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from plait.quantum._circuits.dynamic import MidMeasure
from plait.quantum._circuits.listing import Conditional, Script
from plait.quantum._execution.devices import Shots
from plait.quantum._operators.base import Operator
from plait.quantum._operators.gates import Barrier
from plait.quantum._tools.inspection import device_of, peeled, script_of, sources_of, unjitted


class _Record:
    """Its fields can also be read as the entries of a dictionary."""

    def __getitem__(self, name: str) -> Any:
        if not hasattr(self, name):
            raise KeyError(name)
        return getattr(self, name)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)  # type: ignore[call-overload]


@dataclass(frozen=True)
class Resources(_Record):
    """How many gates there are of each name and of each number of wires, and so on."""

    num_wires: int
    num_gates: int
    gate_types: dict[str, int]
    gate_sizes: dict[int, int]
    measurements: dict[str, int]
    depth: int | None

    @property
    def gate_counts(self) -> dict[str, int]:
        return self.gate_types

    @property
    def num_allocs(self) -> int:
        return self.num_wires

    def __str__(self) -> str:
        lines = [f"Wires: {self.num_wires}", f"Depth: {self.depth}", f"Gates: {self.num_gates}"]
        lines += [f"- {name}: {count}" for name, count in self.gate_types.items()]
        lines += ["Measurements:", *(f"- {name}: {n}" for name, n in self.measurements.items())]
        return "\n".join(lines)


@dataclass(frozen=True)
class Specs(_Record):
    """The `resources` of a circuit, and what it runs on."""

    device_name: str | None
    num_device_wires: int | None
    shots: Shots
    level: Any
    resources: Resources

    def __str__(self) -> str:
        return f"Device: {self.device_name}\nShots: {self.shots.total_shots}\n{self.resources}"


def _depth(script: Script) -> int:
    """The longest chain of gates that share a wire or wait for an outcome."""
    reached: dict[Any, int] = {}
    measured: list[int] = []
    for operator in script.operations:
        wires = operator.wires or script.wires
        before = [reached.get(wire, 0) for wire in wires]
        before += [measured[k] for k in sources_of(operator)]
        depth = max(before, default=0) + (not isinstance(operator, Barrier))
        reached.update(dict.fromkeys(wires, depth))
        if isinstance(peeled(operator).core, MidMeasure):
            measured.append(depth)
    return max(reached.values(), default=0)


def _gate_name(operator: Operator) -> str:
    is_conditional = isinstance(operator, Conditional)
    return f"Conditional({_gate_name(operator.base)})" if is_conditional else operator.name  # type: ignore[attr-defined]


def _measurement_name(measurement: Any) -> str:
    if measurement.obs is not None:
        return f"{measurement.name}({measurement.obs.name})"
    wires = f"{len(measurement.wires) or 'all'} wires"
    return f"{measurement.name}({wires if measurement.mv is None else 'mcm'})"


def specs(qnode: Any, level: Any = None, compute_depth: bool | None = None) -> Callable[..., Specs]:
    """A function with the arguments of `qnode` that counts its gates, and runs nothing.

    A template is one gate, unless `level` is `"device"`.

    Example:
        >>> import plait.quantum as qml
        >>> resources = qml.specs(qml.QFT, level="device")(wires=range(3)).resources
        >>> resources.gate_types, resources.depth
        ({'Hadamard': 3, 'ControlledPhaseShift': 3, 'SWAP': 1}, 6)
    """

    def specs_of(*args: Any, **kwargs: Any) -> Specs:
        script, device = script_of(qnode, args, kwargs, level), device_of(qnode)
        resources = Resources(
            len(script.wires),
            len(script.operations),
            dict(Counter(map(_gate_name, script.operations))),
            dict(Counter(len(operator.wires) for operator in script.operations)),
            dict(Counter(map(_measurement_name, script.measurements))),
            None if compute_depth is False else _depth(script),
        )
        if device is None:
            return Specs(None, None, Shots(), level, resources)
        wires = None if device.wires is None else len(device.wires)
        return Specs(device.name, wires, unjitted(qnode).shots, level, resources)

    return specs_of
