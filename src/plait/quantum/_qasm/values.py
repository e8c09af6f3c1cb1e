"""Names, qubits and expressions."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from openqasm3 import ast

from plait.engine.core.array import Array
from plait.quantum._qasm.classical import (
    ANGLE,
    BIT,
    BOOL,
    FLOAT,
    INT,
    WORD,
    Type,
    Value,
    bit_of,
    cast,
    from_pattern,
    known,
    pattern,
)
from plait.quantum._qasm.errors import MOST_BITS, Refusal
from plait.quantum._qasm.operators import FUNCTIONS, ON_BITS, binary, unary

CONSTANTS = {"pi": math.pi, "π": math.pi, "tau": math.tau, "τ": math.tau}
CONSTANTS |= {"euler": math.e, "\N{SCRIPT SMALL E}": math.e}
_LITERALS = {ast.IntegerLiteral: INT, ast.FloatLiteral: FLOAT, ast.BooleanLiteral: BOOL}
_UNSIZED = {
    ast.AngleType: ANGLE,
    ast.BitType: BIT,
    ast.BoolType: BOOL,
    ast.FloatType: FLOAT,
    ast.IntType: INT,
    ast.UintType: Type("uint", WORD),
}


class Qubits(NamedTuple):
    """A gate on a register is applied to each of its wires."""

    wires: Sequence[Any]
    is_register: bool


def _joined(left: Qubits, right: Qubits) -> Qubits:
    if set(left.wires) & set(right.wires):
        raise Refusal("registers that share a qubit cannot be joined")
    return Qubits([*left.wires, *right.wires], True)


@dataclass
class Variable:
    value: Any  # A `Value` or `Qubits`.
    is_assignable: bool = True
    measurements: list[int] = field(default_factory=list)  # Those stored since it was last read.

    def assign(self, value: Value) -> None:
        self.value = cast(value, self.value.type)


def name_of(target: Any) -> str:
    return target.name.name if isinstance(target, ast.IndexedIdentifier) else target.name


def _position(index: int, length: int) -> int:
    if not -length <= index < length:
        raise Refusal(f"the index {index} is outside a register of {length}")
    return index % length


def _bits_at(value: Value, places: Sequence[int]) -> list[Any]:
    if value.kind == "bits":
        return [value.data[k] for k in places]
    x = pattern(value)
    return [bit_of(x, k) for k in places]


class Scope:
    """The names in sight, and the value of an expression among them.

    An expression `is_real` inside the argument of a gate, where `3 / 4 * pi` is not meant to be 0.
    """

    def __init__(self) -> None:
        self.names: ChainMap[str, Variable] = ChainMap()

    def read(self, variable: Variable) -> Any:
        return variable.value

    def short_circuit(self, symbol: str, left: Value, right: Any) -> Value:
        """`&&` or `||`, which evaluate the expression `right` only if they must."""
        raise NotImplementedError

    def call(self, name: str, arguments: Sequence[Any], is_real: bool) -> Value | None:
        return FUNCTIONS[name][1](*(self.classical(x, is_real) for x in arguments))

    def variable(self, name: str) -> Variable:
        if name in self.names:
            return self.names[name]
        if name in CONSTANTS:
            return Variable(Value(FLOAT, CONSTANTS[name]), is_assignable=False)
        if name.startswith("$"):
            return Variable(Qubits([int(name[1:])], False), is_assignable=False)
        raise Refusal(f"{name} has not been declared")

    def value(self, node: Any, is_real: bool = False) -> Any:
        match node:
            case ast.IntegerLiteral() | ast.FloatLiteral() | ast.BooleanLiteral():
                return Value(_LITERALS[type(node)], node.value)
            case ast.BitstringLiteral():
                return from_pattern(node.value, Type("bits", node.width))
            case ast.Identifier():
                return self.read(self.variable(node.name))
            case ast.IndexedIdentifier():
                return self._indexed(self.value(node.name), node.indices)
            case ast.IndexExpression():
                return self._indexed(self.value(node.collection), [node.index])
            case ast.Concatenation():
                return _joined(self.qubits(node.lhs), self.qubits(node.rhs))
            case ast.Cast():
                return self.converted(node.argument, self.type(node.type), is_real)
            case ast.UnaryExpression():
                is_real = is_real and node.op.name not in ON_BITS
                return unary(node.op.name, self.classical(node.expression, is_real))
            case ast.BinaryExpression():
                symbol, is_real = node.op.name, is_real and node.op.name not in ON_BITS
                left = self.classical(node.lhs, is_real)
                if symbol in ("&&", "||"):
                    return self.short_circuit(symbol, left, node.rhs)
                return binary(symbol, left, self.classical(node.rhs, is_real), is_real)
        return self.call(node.name.name, node.arguments, is_real)

    def classical(self, node: Any, is_real: bool = False) -> Value:
        if not isinstance(value := self.value(node, is_real), Value):
            raise Refusal("a number is needed here")
        return value

    def converted(self, node: Any, type: Type, is_real: bool = False) -> Value:
        return cast(self.classical(node, is_real and type.kind in ("float", "angle")), type)

    def integer(self, node: Any) -> int:
        if (value := known(self.classical(node))) is None:
            raise Refusal("an index or a bound cannot depend on a measurement or a traced input")
        if value % 1:
            raise Refusal(f"an integer is needed, not {value}")
        return int(value)

    def size(self, node: Any, most: int, what: str) -> int:
        if not 0 < (size := self.integer(node)) <= most:
            raise Refusal(f"a register of {size:,} {what} is refused: there is room for {most:,}")
        return size

    def gate_argument(self, node: Any) -> Any:
        value = self.converted(node, FLOAT, is_real=True).data
        if not isinstance(value, Array) and not math.isfinite(value):
            raise Refusal(f"an angle must be finite, not {value}")
        return value

    def qubits(self, node: Any) -> Qubits:
        if not isinstance(value := self.value(node), Qubits):
            raise Refusal("qubits are needed here, not a classical value")
        return value

    def type(self, node: Any) -> Type:
        unsized = _UNSIZED[type(node)]
        if getattr(node, "size", None) is None:
            return unsized
        kind = "bits" if unsized == BIT else unsized.kind
        return Type(kind, self.size(node.size, MOST_BITS, "bits"))

    def range(self, node: ast.RangeDefinition, length: int | None = None) -> Sequence[int]:
        """Its ends are included. In a register of `length`, they may be negative or missing."""
        step = 1 if node.step is None else self.integer(node.step)
        if step == 0 or (length is None and None in (node.start, node.end)):
            raise Refusal("a range needs both of its ends, and a step that is not zero")
        defaults = (0, -1) if step > 0 else (-1, 0)
        pairs = zip((node.start, node.end), defaults, strict=True)
        ends = [default if given is None else self.integer(given) for given, default in pairs]
        first, last = ends if length is None else (_position(k, length) for k in ends)
        return range(first, last + (1 if step > 0 else -1), step)

    def _places(self, value: Any, index: Any) -> tuple[Sequence[int], bool]:
        """The positions that `index` picks, and whether it is a set or a range."""
        if isinstance(value, Qubits) and value.is_register:
            length = len(value.wires)
        elif isinstance(value, Value) and value.kind in ("bits", "int", "uint", "angle"):
            length = value.type.width
        else:
            raise Refusal("only a register, an integer or an angle can be indexed")
        if isinstance(index, list):
            if len(index) != 1:
                raise Refusal("a register takes one index")
            (index,) = index
        if isinstance(index, ast.RangeDefinition):
            return self.range(index, length), True
        is_set = isinstance(index, ast.DiscreteSet)
        nodes = index.values if is_set else [index]
        return [_position(self.integer(node), length) for node in nodes], is_set

    def _indexed(self, value: Any, indices: Sequence[Any]) -> Any:
        for index in indices:
            places, are_several = self._places(value, index)
            if isinstance(value, Qubits):
                value = Qubits([value.wires[k] for k in places], are_several)
            else:
                bits = _bits_at(value, places)
                value = Value(Type("bits", len(bits)), bits) if are_several else Value(BIT, *bits)
        return value

    def with_part(self, whole: Value, indices: Sequence[Any], part: Value) -> Value:
        """`whole`, with `part` in place of the bits that `indices` pick."""
        if not indices:
            return cast(part, whole.type)
        places, _ = self._places(whole, indices[0])
        inner = self.with_part(self._indexed(whole, indices[:1]), indices[1:], part)
        changed = dict(zip(places, cast(inner, Type("bits", len(places))).data, strict=True))
        if whole.kind == "bits":
            return whole._replace(data=[changed.get(k, bit) for k, bit in enumerate(whole.data)])
        x = pattern(whole)
        for k, bit in changed.items():
            x = x ^ (bit_of(x, k) ^ bit) << k
        return from_pattern(x, whole.type)
