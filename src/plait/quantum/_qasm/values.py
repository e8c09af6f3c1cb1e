"""Classical values, qubits and expressions.

A number is Python's or, once it depends on a measurement or a traced input, an `Array`. A
register of bits is a list, with the least significant first.
"""

from __future__ import annotations

import math
import operator
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from openqasm3 import ast

import plait.numpy as pnp
from plait.core.array import Array
from plait.quantum._nodes import constant_value
from plait.quantum._qasm.errors import MOST_BITS, Refusal

CONSTANTS = {"pi": math.pi, "π": math.pi, "tau": math.tau, "τ": math.tau}
CONSTANTS |= {"euler": math.e, "\N{SCRIPT SMALL E}": math.e}
_WORD = 64
# For Python's numbers, and for arrays.
FUNCTIONS: dict[str, tuple[Any, Any]] = {
    **{n: (getattr(math, n), getattr(pnp, n)) for n in ("sin", "cos", "tan", "exp", "log", "sqrt")},
    **{f"arc{n}": (getattr(math, f"a{n}"), getattr(pnp, f"arc{n}")) for n in ("sin", "cos", "tan")},
    "ln": (math.log, pnp.log),
    "floor": (math.floor, pnp.floor),
    "ceiling": (math.ceil, pnp.ceil),
    "mod": (operator.mod, pnp.mod),
}
FUNCTIONS |= {f"a{name}": FUNCTIONS[f"arc{name}"] for name in ("sin", "cos", "tan")}


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, Array) or isinstance(exponent, Array):
        return base**exponent
    value = math.pow(base, exponent)  # It overflows, where an integer power would take for ever.
    is_integer = isinstance(base, int) and isinstance(exponent, int) and exponent >= 0
    return base**exponent if is_integer else value


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
    "**": _power,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda a, b: a * _power(2, b),
    ">>": operator.rshift,
    "&&": lambda a, b: (a != 0) & (b != 0),
    "||": lambda a, b: (a != 0) | (b != 0),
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
    """`convert` gives a value the variable's type; a constant has none."""

    value: Any
    convert: Callable[[Any], Any] | None = None
    measurements: list[int] = field(default_factory=list)  # Those stored since it was last read.


def number(value: Any) -> Any:
    if isinstance(value, Qubits) or value is None:
        raise Refusal("a number is needed here")
    if not isinstance(value, list):
        return value
    if any(isinstance(bit, Array) for bit in value[_WORD - 1 :]):
        raise Refusal(f"more than {_WORD - 1} measured bits cannot be read as one number")
    return sum(bit << k for k, bit in enumerate(value) if isinstance(bit, Array) or bit)


def known(value: Any) -> Any:
    """The number as Python's, or `None` if it is only known when the circuit runs."""
    if not isinstance(value := number(value), Array):
        return value
    values = constant_value(value)
    return None if values is None else values.item()


def _as(kind: type, value: Any) -> Any:
    value = number(value)
    return value.astype(kind) if isinstance(value, Array) else _checked(kind, kind.__name__, value)


def _is_integer(value: Any) -> bool:
    return value.dtype.kind in "iu" if isinstance(value, Array) else isinstance(value, int)


def _bits(value: Any, width: int) -> list[Any]:
    if isinstance(value, list) and len(value) != width:
        raise Refusal(f"{len(value)} bits do not fit a register of {width}")
    return (
        list(value) if isinstance(value, list) else [_as(int, value) >> k & 1 for k in range(width)]
    )


def _wrapped(value: Any, width: int, is_signed: bool) -> Any:
    value, low = _as(int, value), -(2 ** (width - 1)) * is_signed
    if isinstance(value, Array) and width >= _WORD - 1:
        return value
    return (value - low) % 2**width + low


def _checked(function: Callable[..., Any], name: str, *operands: Any) -> Any:
    try:
        return function(*operands)
    except (TypeError, ValueError):
        raise Refusal(f"{name} is not defined for {', '.join(map(str, operands))}") from None


class Scope:
    """The names in sight, and the value of an expression among them."""

    def __init__(self, version: int) -> None:
        self.version = version
        self.names: ChainMap[str, Variable] = ChainMap()

    def read(self, variable: Variable) -> Any:
        return variable.value

    def call(self, name: str, arguments: list[Any]) -> Any:
        """The result of a function that is not built in."""
        raise NotImplementedError

    def variable(self, name: str) -> Variable:
        if name in self.names:
            return self.names[name]
        if name in CONSTANTS:
            return Variable(CONSTANTS[name])
        if name.startswith("$"):
            return Variable(Qubits([int(name[1:])], False))
        raise Refusal(f"{name} has not been declared")

    def value(self, node: Any) -> Any:
        match node:
            case ast.IntegerLiteral() | ast.FloatLiteral() | ast.BooleanLiteral():
                return node.value
            case ast.BitstringLiteral():
                return _bits(node.value, node.width)
            case ast.Identifier():
                return self.read(self.variable(node.name))
            case ast.IndexedIdentifier():
                return self._indexed(self.value(node.name), node.indices)
            case ast.IndexExpression():
                return self._indexed(self.value(node.collection), [node.index])
            case ast.Concatenation():
                return _joined(self.qubits(node.lhs), self.qubits(node.rhs))
            case ast.Cast():
                return self.converter(node.type)(self.value(node.argument))
            case ast.UnaryExpression():
                return self._unary(node.op.name, self.value(node.expression))
            case ast.BinaryExpression(lhs=ast.IntegerLiteral() as a, rhs=ast.IntegerLiteral() as b):
                # Whoever writes `rx(1 / 2)` does not mean `rx(0)`.
                return _checked(_BINARY[node.op.name], node.op.name, a.value, b.value)
            case ast.BinaryExpression():
                return self.binary(node.op.name, self.value(node.lhs), self.value(node.rhs))
        return self._function(node.name.name, list(map(self.value, node.arguments)))

    def _function(self, name: str, arguments: list[Any]) -> Any:
        if name not in FUNCTIONS:
            return self.call(name, arguments)
        operands = list(map(number, arguments))
        is_traced = any(isinstance(x, Array) for x in operands)
        return _checked(FUNCTIONS[name][is_traced], name, *operands)

    def _unary(self, symbol: str, operand: Any) -> Any:
        if symbol == "~" and isinstance(operand, list):
            return [1 - bit for bit in operand]
        operations = {"-": operator.neg, "~": operator.invert, "!": lambda x: x == 0}
        return _checked(operations[symbol], symbol, number(operand))  # type: ignore[arg-type]

    def binary(self, symbol: str, left: Any, right: Any) -> Any:
        a, b = number(left), number(right)
        result = _checked(_BINARY[symbol], symbol, a, b)
        if symbol == "/" and self.version == 3 and _is_integer(a) and _is_integer(b):
            return _as(int, result)
        keeps_width = isinstance(left, list) and symbol in ("&", "|", "^", "<<", ">>")
        return _bits(result, len(left)) if keeps_width else result

    def integer(self, node: Any) -> int:
        if (value := known(self.value(node))) is None:
            raise Refusal("an index or a bound cannot depend on a measurement or a traced input")
        if value % 1:
            raise Refusal(f"an integer is needed, not {value}")
        return int(value)

    def size(self, node: Any, most: int, what: str) -> int:
        if not 0 < (size := self.integer(node)) <= most:
            raise Refusal(f"a register of {size:,} {what} is refused: there is room for {most:,}")
        return size

    def angle(self, node: Any) -> Any:
        value = _as(float, self.value(node))
        if not isinstance(value, Array) and not math.isfinite(value):
            raise Refusal(f"an angle must be finite, not {value}")
        return value

    def qubits(self, node: Any) -> Qubits:
        if not isinstance(value := self.value(node), Qubits):
            raise Refusal("qubits are needed here, not a classical value")
        return value

    def sequence(self, node: Any, length: int | None = None) -> Sequence[Any]:
        """The members of a set, or of a range, whose ends are included."""
        if isinstance(node, ast.DiscreteSet):
            return [self.value(x) if length is None else self.integer(x) for x in node.values]
        step = 1 if node.step is None else self.integer(node.step)
        if step == 0 or (length is None and None in (node.start, node.end)):
            raise Refusal("a range needs both of its ends, and a step that is not zero")
        defaults = (0, -1) if step > 0 else (-1, 0)
        pairs = zip((node.start, node.end), defaults, strict=True)
        ends = [default if given is None else self.integer(given) for given, default in pairs]
        first, last = ends if length is None else (_position(k, length) for k in ends)
        return range(first, last + (1 if step > 0 else -1), step)

    def positions(self, index: Any, length: int) -> int | list[int]:
        """One position in a register or, for a set or a range, a list of them."""
        if isinstance(index, list):
            if len(index) != 1:
                raise Refusal("a register takes one index")
            (index,) = index
        if isinstance(index, ast.DiscreteSet | ast.RangeDefinition):
            return [_position(k, length) for k in self.sequence(index, length)]
        return _position(self.integer(index), length)

    def _indexed(self, value: Any, indices: Sequence[Any]) -> Any:
        for index in indices:
            is_quantum = isinstance(value, Qubits)
            items = value.wires if is_quantum else value
            if not (value.is_register if is_quantum else isinstance(value, list)):
                raise Refusal("only a register can be indexed")
            at = self.positions(index, len(items))
            chosen = [items[k] for k in (at if isinstance(at, list) else [at])]
            if is_quantum:
                value = Qubits(chosen, isinstance(at, list))
            else:
                value = chosen if isinstance(at, list) else chosen[0]
        return value

    def converter(self, kind: Any) -> Callable[[Any], Any]:
        """The function that gives a value the classical type `kind`."""
        if isinstance(kind, ast.FloatType | ast.AngleType):
            return lambda value: _as(float, value)
        if isinstance(kind, ast.BoolType):
            return lambda value: _as(bool, value)
        width = None if kind.size is None else self.size(kind.size, MOST_BITS, "bits")
        if not isinstance(kind, ast.BitType):
            return lambda value: _wrapped(value, width or _WORD, isinstance(kind, ast.IntType))
        return lambda value: _bits(value, 1)[0] if width is None else _bits(value, width)


def _position(index: int, length: int) -> int:
    if not -length <= index < length:
        raise Refusal(f"the index {index} is outside a register of {length}")
    return index % length
