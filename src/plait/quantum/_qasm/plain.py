"""A short way for plain statements, of which most files are made. It needs no `openqasm3`.

The full parser takes half a millisecond for a gate, and a tenth of a second to load. Nothing here
reports a fault: whatever is wrong or unusual is left to the full parser and the interpreter.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from plait.quantum._circuits.dynamic import measure
from plait.quantum._operators.gates import Barrier
from plait.quantum._qasm.errors import MOST_BITS, MOST_QUBITS, MOST_STEPS
from plait.quantum._qasm.library import DELAY, GATES, INCLUDES, Standard

# From the name of a qubit, such as "q[3]", and its place among all qubits, to its wire.
Labeller = Callable[[str, int], Any]
Operand = tuple[str, int | None]  # A name, and its index if it has one.

# Version 2 allows these keywords of version 3 as names.
ONLY_IN_3 = (
    "defcalgrammar def cal defcal extern box let break continue else end return for while in "
    "switch case default nop pragma input output const readonly mutable qubit bool bit int uint "
    "float angle complex array void duration stretch gphase inv pow ctrl negctrl durationof "
    "delay true false im"
)
_IN_BOTH = "OPENQASM include gate opaque if qreg creg reset measure barrier pi"
_RESERVED = frozenset(f"{ONLY_IN_3} {_IN_BOTH} {DELAY}".split())


def _pattern(text: str) -> re.Pattern[str]:
    """A space in `text` stands for any white space of OpenQASM's, or none."""
    return re.compile(text.replace(" ", r"[\x20\t\n]*"), re.ASCII)


_NAME, _INDEX = r"([A-Za-z_]\w*)", r"\[ (\d{1,7}) \]"
_STATEMENT = _pattern(rf" {_NAME}\b (?:\(([^()]*)\))?([^()]*)")
_OPERAND = _pattern(rf" {_NAME} (?:{_INDEX})? ")
_FLOAT = r"(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+"
# A product of two such integers is still exact as a float.
_FACTOR = _pattern(rf" (-?) ({_FLOAT}|\d{{1,7}}|pi) ")
_ONE_FLOAT = _pattern(rf" -?(?:{_FLOAT}) ")
_HEADER = _pattern(r" OPENQASM[\x20]+([23])(?:\.\d)? ")
_INCLUDE = _pattern(r' include[\x20]+"([\w.]+)" ')
_REGISTER_2 = _pattern(rf" (qreg|creg)\b {_NAME} {_INDEX} ")
_REGISTER_3 = _pattern(rf" (qubit|bit) {_INDEX} {_NAME} ")
_MEASURE_2 = _pattern(r" measure\b(?P<qubits>[^>]*)->(?P<bits>[^>]*)")
_MEASURE_3 = _pattern(r"(?P<bits>[^=]*)= measure\b(?P<qubits>[^=]*)")


def _angle(text: str) -> float | None:
    """The value of a product or quotient of up to three numbers, any of which may be `pi`."""
    if _ONE_FLOAT.fullmatch(text):
        return value if math.isfinite(value := float(text)) else None
    first, *rest = re.split(r"([*/])", text)
    if len(rest) > 4:
        return None
    product: Any = 1
    for symbol, factor in zip(["*", *rest[::2]], [first, *rest[1::2]], strict=True):
        if not (found := _FACTOR.fullmatch(factor)):
            return None
        sign, digits = found.groups()
        number = math.pi if digits == "pi" else int(digits) if digits.isdigit() else float(digits)
        if symbol == "/" and not number:
            return None
        number = -number if sign else number
        product = product * number if symbol == "*" else product / number
    return float(product) if math.isfinite(product) else None


@lru_cache(maxsize=4096)
def _operands(text: str) -> tuple[Operand, ...] | None:
    operands = []
    for part in text.split(","):
        if not (found := _OPERAND.fullmatch(part)) or found[1] in _RESERVED:
            return None
        operands.append((found[1], None if found[2] is None else int(found[2])))
    return tuple(operands)


class PlainCall(NamedTuple):
    """A statement like that of a gate without modifiers, whose angles are plain numbers."""

    name: str
    angles: list[float]
    operands: tuple[Operand, ...]

    @classmethod
    def of(cls, statement: str) -> PlainCall | None:
        """For a statement without its semicolon."""
        if not (found := _STATEMENT.fullmatch(statement)):
            return None
        name, arguments, rest = found.groups()
        angles: Any = [] if arguments is None else list(map(_angle, arguments.split(",")))
        operands = _operands(rest)
        return None if operands is None or None in angles else cls(name, angles, operands)

    @property
    def is_gate(self) -> bool:
        return self.name not in _RESERVED


class _Unusual(Exception):
    """The program is not plain."""


def _require(holds: Any) -> None:
    if not holds:
        raise _Unusual


class _Measurement(NamedTuple):
    number: int
    register: str
    bit: int


class Results(NamedTuple):
    outcomes: list[Any]
    variables: dict[str, Any]


class PlainProgram:
    """Registers, standard gates, barriers, resets and measurements, and nothing else."""

    inputs: Sequence[str] = ()

    def __init__(self) -> None:
        self.wires: list[Any] = []
        self._names: list[str] = []
        self._qubits: dict[str, range] = {}
        self._bits: dict[str, range] = {}
        self._steps: list[tuple[Any, Any, Sequence[int]]] = []  # What to call, and on what.
        # For the text before and after a gate's angles: the gate, and the qubits of each use.
        self._gates: dict[tuple[str, str, str], tuple[Standard, list[tuple[int, ...]]]] = {}
        self._terminal: dict[int, list[int]] = {}  # By qubit: the measurements since its last gate.
        self._measured = self._size = 0

    @classmethod
    def read(cls, text: str, label: Labeller) -> PlainProgram | None:
        *statements, rest = re.sub(r"//.*", "", text).split(";")
        if not statements or rest.strip(" \t\n") or "/*" in text:
            return None
        program, header = cls(), _HEADER.fullmatch(statements[0])
        try:
            for statement in statements[bool(header) :]:
                program._add(statement, allows_3=not header or header[1] == "3")
        except _Unusual:
            return None
        program.wires = [label(name, place) for place, name in enumerate(program._names)]
        return program

    def _add(self, statement: str, allows_3: bool) -> None:
        name, opening, rest = statement.partition("(")
        arguments, closing, operands = rest.partition(")")
        key = name, opening + closing, operands
        if key not in self._gates:
            call = PlainCall.of(statement)
            if call is None or not call.is_gate:
                return self._add_other(statement, call, allows_3)
            _require(call.name in GATES and GATES[call.name].wires == len(call.operands))
            self._gates[key] = GATES[call.name], self._broadcast(call.operands)
        standard, uses = self._gates[key]
        angles = list(map(_angle, arguments.split(","))) if opening else []
        if len(angles) != standard.angles or None in angles:
            raise _Unusual
        for places in uses:
            self._act(standard.make, angles, places)

    def _add_other(self, statement: str, call: PlainCall | None, allows_3: bool) -> None:
        if call is not None and call.name in ("barrier", "reset") and "(" not in statement:
            self._directive(call)
        elif found := _MEASURE_2.fullmatch(statement) or (
            allows_3 and _MEASURE_3.fullmatch(statement)
        ):
            self._measurement(_operands(found["qubits"]), _operands(found["bits"]))
        elif found := _REGISTER_2.fullmatch(statement):
            self._declare(found[1], found[2], int(found[3]))
        elif allows_3 and (found := _REGISTER_3.fullmatch(statement)):
            self._declare(found[1], found[3], int(found[2]))
        else:
            _require((found := _INCLUDE.fullmatch(statement)) and found[1] in INCLUDES)
        self._charge(1)

    def _charge(self, steps: int) -> None:
        """It counts no fewer than the interpreter, which is left to refuse a long program."""
        self._size += steps
        if self._size > MOST_STEPS:
            raise _Unusual

    def _declare(self, keyword: str, name: str, size: int) -> None:
        _require(not (name in _RESERVED or name in self._qubits or name in self._bits))
        if keyword in ("creg", "bit"):
            _require(0 < size <= MOST_BITS)
            self._bits[name] = range(size)
            return
        start = len(self._names)
        _require(0 < size <= MOST_QUBITS - start)
        self._qubits[name] = range(start, start + size)
        self._names += [f"{name}[{k}]" for k in range(size)]

    @staticmethod
    def _members(operand: Operand, registers: Mapping[str, range]) -> range:
        name, index = operand
        _require(name in registers and (index is None or index < len(registers[name])))
        return registers[name] if index is None else registers[name][index : index + 1]

    def _broadcast(self, operands: tuple[Operand, ...]) -> list[tuple[int, ...]]:
        members = [self._members(operand, self._qubits) for operand in operands]
        sizes = {
            len(own) for own, (_, index) in zip(members, operands, strict=True) if index is None
        }
        _require(len(sizes) <= 1)
        rows = [tuple(own[k % len(own)] for own in members) for k in range(max(sizes, default=1))]
        _require(all(len(set(row)) == len(row) for row in rows))
        return rows

    def _act(self, action: Any, arguments: Any, places: Sequence[int]) -> None:
        self._steps.append((action, arguments, places))
        self._charge(2 + len(places) // 2)
        if self._terminal:
            for place in places:
                self._terminal.pop(place, None)

    def _directive(self, call: PlainCall) -> None:
        places = [p for operand in call.operands for p in self._members(operand, self._qubits)]
        if call.name == "barrier":
            self._steps.append((_barrier, (), list(dict.fromkeys(places))))
            return
        _require(len(call.operands) == 1)
        for place in places:
            self._act(_reset, (), [place])

    def _measurement(self, qubits: Any, bits: Any) -> None:
        _require(qubits and bits and len(qubits) == len(bits) == 1)
        places, targets = self._members(qubits[0], self._qubits), self._members(bits[0], self._bits)
        _require(len(places) == len(targets))
        self._charge(len(places))
        for place, bit in zip(places, targets, strict=True):
            self._steps.append((None, _Measurement(self._measured, bits[0][0], bit), [place]))
            self._terminal.setdefault(place, []).append(self._measured)
            self._measured += 1

    def qubit_count(self, inputs: Mapping[str, Any]) -> int:
        return len(self.wires)

    def run(self, inputs: Mapping[str, Any], keeps_terminal: bool, wires: Any = None) -> Results:
        """Apply it, on `wires` in the order of declaration if those are given."""
        wires = self.wires if wires is None else wires
        are_places = list(wires) == list(range(len(wires)))
        dropped = () if keeps_terminal else {k for own in self._terminal.values() for k in own}
        results = Results([], {name: [0] * len(bits) for name, bits in self._bits.items()})
        for action, arguments, places in self._steps:
            own = places if are_places else [wires[place] for place in places]
            if action is not None:
                action(arguments, own)
                continue
            bit: Any = 0
            if arguments.number not in dropped:
                results.outcomes.append(outcome := measure(own))
                bit = outcome.astype(int)
            results.variables[arguments.register][arguments.bit] = bit
        return results


def _barrier(_: Any, wires: Sequence[Any]) -> None:
    Barrier(wires)


def _reset(_: Any, wires: Sequence[Any]) -> None:
    measure(wires, reset=True)
