"""Circuits as OpenQASM text."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

from plait.engine.base.errors import ArgumentError, UnsupportedError
from plait.quantum._circuits.dynamic import MidMeasure
from plait.quantum._circuits.listing import Script
from plait.quantum._execution.sampling import Setting, eigenbasis
from plait.quantum._operators.base import Operator
from plait.quantum._operators.gates import Hadamard, Identity, S
from plait.quantum._operators.matrix_gates import QubitUnitary
from plait.quantum._operators.modifiers import Adjoint
from plait.quantum._operators.recording import stop_recording
from plait.quantum._operators.wires import Register, Wires
from plait.quantum._qasm.synthesis import Step, steps_of, without_modifiers
from plait.quantum._tools.inspection import (
    Condition,
    device_of,
    in_natural_order,
    peeled,
    script_of,
)

_CONTROLLED = {"cx", "cy", "cz", "ch", "crx", "cry", "crz", "ccx", "cswap"}
_MOST_BITS_IN_A_CONDITION = 12


class _Writer:
    """What both versions share. The outcome of each mid-circuit measurement has a bit."""

    def __init__(self, script: Script, register: Register, precision: int | None) -> None:
        self.register, self.precision = register, precision
        self.operations = [(operator, peeled(operator)) for operator in script.operations]
        self.outcomes = sum(isinstance(parts.core, MidMeasure) for _, parts in self.operations)

    def header(self, results: int) -> list[str]:
        raise NotImplementedError

    def gate(self, step: Step) -> list[str]:
        raise NotImplementedError

    def measurement(self, wire: Any, bit: str) -> str:
        raise NotImplementedError

    def bit(self, number: int) -> str:
        return f"mcms[{number}]"

    def conditional(self, lines: list[str], conditions: Sequence[Condition]) -> list[str]:
        raise NotImplementedError

    def qubit(self, wire: Any) -> str:
        return f"q[{self.register.position(wire)}]"

    def _number(self, value: float) -> str:
        digits = repr(float(value)) if self.precision is None else f"{value:.{self.precision}g}"
        return digits if "." in digits else digits.replace("e", ".0e")  # As version 2 demands.

    def call(self, name: str, step: Step) -> str:
        angles = f"({','.join(map(self._number, step.angles))})" if step.angles else ""
        wires = [*(wire for wire, _ in step.controls), *step.wires]
        qubits = "q" if name == "barrier" and not wires else ",".join(map(self.qubit, wires))
        return f"{name}{angles} {qubits}".rstrip() + ";"

    def gates(self, operator: Operator, is_first: bool = False) -> Iterator[str]:
        for step in steps_of(operator, is_first):
            lines, is_plain = self.gate(step), step.name == "barrier" or not step.conditions
            yield from lines if is_plain else self.conditional(lines, step.conditions)

    def body(self) -> Iterator[str]:
        numbers, touched = iter(range(self.outcomes)), set[Any]()
        for operator, (core, _, conditions, _) in self.operations:
            is_first = touched.isdisjoint(operator.wires)
            touched.update(() if isinstance(operator, Identity) else operator.wires)
            if not isinstance(core, MidMeasure):
                yield from self.gates(operator, is_first)
                continue
            if core.postselect is not None:
                raise UnsupportedError(
                    "OpenQASM has no postselection.", "Filter the shots instead."
                )
            lines = [self.measurement(*core.wires, self.bit(next(numbers)))]  # type: ignore[call-arg]
            lines += [f"reset {self.qubit(*core.wires)};"] * core.reset
            yield from self.conditional(lines, conditions) if conditions else lines


class _Version2(_Writer):
    """A condition compares a whole register, so outcomes that are read together share one."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.groups: list[tuple[int, ...]] = [(number,) for number in range(self.outcomes)]
        for _, parts in self.operations:
            read = [k for condition in parts.conditions for k in condition.sources]
            group = tuple(sorted({member for k in read for member in self.groups[k]}))
            for member in group:
                self.groups[member] = group

    def header(self, results: int) -> list[str]:
        sizes = {"qreg q": len(self.register), "creg c": results}
        sizes |= {f"creg m{group[0]}": len(group) for group in self.groups}
        declarations = [f"{name}[{size}];" for name, size in sizes.items() if size]
        return ["OPENQASM 2.0;", 'include "qelib1.inc";', *declarations]

    def gate(self, step: Step) -> list[str]:
        return [
            self.call("c" * len(part.controls) + part.name, part)
            for part in without_modifiers(step, _CONTROLLED | {"cu1"})
            if part.name != "gphase"
        ]

    def measurement(self, wire: Any, bit: str) -> str:
        return f"measure {self.qubit(wire)} -> {bit};"

    def bit(self, number: int) -> str:
        return f"m{self.groups[number][0]}[{self.groups[number].index(number)}]"

    def conditional(self, lines: list[str], conditions: Sequence[Condition]) -> list[str]:
        group = self.groups[conditions[0].sources[0]]
        writes_group = any(f"-> m{group[0]}[" in line for line in lines)
        if len(group) > _MOST_BITS_IN_A_CONDITION or writes_group:
            raise UnsupportedError("OpenQASM 2 cannot express this condition.", "Pass version=3.")
        cases = []
        for value, bits in enumerate(product((0, 1), repeat=len(group))):
            given = dict(zip(reversed(group), bits, strict=True))
            if all(tuple(given[k] for k in c.sources) in c.outcomes for c in conditions):
                cases += [f"if(m{group[0]}=={value}) {line}" for line in lines]
        return cases


class _Version3(_Writer):
    def header(self, results: int) -> list[str]:
        sizes = [("qubit", len(self.register), "q"), ("bit", results, "c")]
        sizes.append(("bit", self.outcomes, "mcms"))
        declarations = [f"{kind}[{size}] {name};" for kind, size, name in sizes if size]
        return ["OPENQASM 3.0;", 'include "stdgates.inc";', *declarations]

    def gate(self, step: Step) -> list[str]:
        if step.name in ("u2", "u3") and step.controls:  # Readers disagree on their phase.
            theta, phi, lam = (math.pi / 2, *step.angles)[-3:]
            parts = [("u1", lam), ("ry", theta), ("u1", phi)]
            return [
                line for n, x in parts for line in self.gate(step._replace(name=n, angles=(x,)))
            ]
        name = {"u1": "p", "sxdg": "inv @ sx"}.get(step.name, step.name)
        values = [value for _, value in step.controls]
        if all(values) and "c" * len(values) + name in _CONTROLLED | {"cp"}:
            return [self.call("c" * len(values) + name, step)]
        modifiers = "".join("ctrl @ " if value else "negctrl @ " for value in values)
        return [self.call(modifiers + name, step)]

    def measurement(self, wire: Any, bit: str) -> str:
        return f"{bit} = measure {self.qubit(wire)};"

    def _test(self, sources: Sequence[int], bits: Sequence[int]) -> str:
        return " && ".join("!" * (1 - b) + self.bit(k) for k, b in zip(sources, bits, strict=True))

    def conditional(self, lines: list[str], conditions: Sequence[Condition]) -> list[str]:
        for sources, outcomes in reversed(conditions):
            test = " || ".join(self._test(sources, bits) for bits in outcomes) or "false"
            lines = [f"if ({test}) {{", *(f"  {line}" for line in lines), "}"]
        return lines


def _turns_to_z(script: Script, register: Register) -> list[Operator]:
    """The gates after which all observables are read in the computational basis."""
    setting = Setting()
    for observable in (m.obs for m in script.measurements if m.obs is not None):
        for term in observable.terms()[1]:
            if not setting.allows(turns := eigenbasis(term, register).turns):
                raise ArgumentError(
                    f"{term!r} cannot be read in the same basis as the terms before it.",
                    "Export one circuit for each basis, or pass rotations=False.",
                )
            setting.add(turns)
    gates: list[Operator] = []
    for turn in setting.distinct:
        wires = [register.wires[position] for position in turn.positions]
        letter = turn.basis if isinstance(turn.basis, str) else None
        if letter in ("X", "Y"):
            gates += [*[Adjoint(S(wires))] * (letter == "Y"), Hadamard(wires)]
        elif letter != "Z":
            gates.append(QubitUnitary(turn.gate().parameters[0], wires))
    return gates


def to_openqasm(
    circuit: Any,
    wires: Any = None,
    rotations: bool = True,
    measure_all: bool = True,
    precision: int | None = None,
    *,
    version: int = 2,
) -> Callable[..., str]:
    """A function with the arguments of a QNode or quantum function that writes it as OpenQASM.

    Gates that OpenQASM lacks are decomposed exactly, and loops are written out.

    Args:
        circuit: What to write. It is not run.
        wires: The wires that become `q[0]`, `q[1]`...; by default, those of the device.
        rotations: Whether to end with the gates that take the observables to the Z basis.
        measure_all: Whether to measure all wires at the end, or only those that it returns.
        precision: Significant digits of angles. By default they lose nothing.
        version: 2, which drops the global phase, or 3.

    Example:
        >>> import plait.quantum as qml
        >>> print(qml.to_openqasm(qml.RX, version=3)(0.5, wires=0), end="")
        OPENQASM 3.0;
        include "stdgates.inc";
        qubit[1] q;
        bit[1] c;
        rx(0.5) q[0];
        c[0] = measure q[0];
    """
    if version not in (2, 3):
        raise ArgumentError(f"the version of OpenQASM is 2 or 3, not {version!r}.")

    def text(*args: Any, **kwargs: Any) -> str:
        script, device = script_of(circuit, args, kwargs), device_of(circuit)
        own = (device and device.wires) or in_natural_order(script.wires)
        register = Register(own if wires is None else Wires(wires))
        read = (m.wires or register.wires for m in script.measurements if m.mv is None)
        measured = register.wires if measure_all else Wires.all_wires(read)
        with stop_recording():
            writer = (_Version2 if version == 2 else _Version3)(script, register, precision)
            lines = [*writer.header(len(measured)), *writer.body()]
            for gate in _turns_to_z(script, register) if rotations else ():
                lines += writer.gates(gate)
        lines += [writer.measurement(wire, f"c[{k}]") for k, wire in enumerate(measured)]
        return "\n".join(lines) + "\n"

    return text
