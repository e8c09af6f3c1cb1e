"""OpenQASM's classical types, and the casts between them.

A number is Python's or, once it depends on a measurement or a traced input, an `Array`.

| kind                  | data                                                    |
|-----------------------|---------------------------------------------------------|
| `bool`, `float`       | the number                                              |
| `bit`, `int`, `uint`  | an integer; a traced one has 64 bits                    |
| `bits`                | a list of integers, with the least significant first    |
| `angle`               | a multiple of its lowest bit; a traced one is a float   |
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

import plait.numpy as pnp
from plait import lax
from plait.engine.core.array import Array, as_array
from plait.engine.ir.kinds import is_complex, is_floating
from plait.quantum._operators.nodes import constant_value
from plait.quantum._qasm.errors import Refusal, refuse_unless

WORD = 64
_FLOATS: dict[int, Any] = {16: np.float16, 32: np.float32}


class Type(NamedTuple):
    kind: str
    width: int = WORD


BOOL, BIT, INT, FLOAT = Type("bool", 1), Type("bit", 1), Type("int"), Type("float")
ANGLE = Type("angle", 52)  # The widest whose multiples are all exact as floats.


class Value(NamedTuple):
    """Arithmetic gives an `INT` of any size. It wraps only when it is cast or assigned."""

    type: Type
    data: Any

    @property
    def kind(self) -> str:
        return self.type.kind


def value_of(given: Any) -> Value:
    """The value of an input: a number, or a sequence of bits."""
    if isinstance(given, list | tuple) or np.ndim(given):
        bits = [cast(value_of(bit), BIT).data for bit in given]
        return Value(Type("bits", len(bits)), bits)
    if not isinstance(given, int):
        array = as_array(given)
        if is_complex(array.dtype):
            raise Refusal("a complex number is not supported")
        if (values := constant_value(array)) is None:
            is_float = is_floating(array.dtype)
            return Value(FLOAT if is_float else INT, array.astype(float if is_float else int))
        given = values.item()
    return Value(FLOAT if isinstance(given, float) else INT, given)


def as_python_type(kind: type, x: Any) -> Any:
    if isinstance(x, Array):
        return x.astype(kind)
    if kind is int and isinstance(x, float) and not math.isfinite(x):
        raise Refusal(f"{x} is no integer")
    return kind(x)


def _joined(bits: Sequence[Any]) -> Any:
    if any(isinstance(bit, Array) for bit in bits[WORD - 1 :]):
        raise Refusal(f"more than {WORD - 1} measured bits cannot be read as one number")
    return sum(bit << k for k, bit in enumerate(bits) if isinstance(bit, Array) or bit)


def number(value: Value) -> Any:
    """An integer or a float. That of an angle is in radians."""
    match value.kind:
        case "bits":
            return _joined(value.data)
        case "bool":
            return as_python_type(int, value.data)
        case "angle":
            return value.data / _turn(value.type, value.data) * math.tau
    return value.data


def known(value: Value) -> Any:
    """The number as Python's, or `None` if it is only known when the circuit runs."""
    if not isinstance(x := number(value), Array):
        return x
    values = constant_value(x)
    return None if values is None else values.item()


def truth(value: Value) -> Any:
    if value.kind == "bits":
        return sum(value.data) != 0
    return value.data if value.kind == "bool" else value.data != 0


def pattern(value: Value) -> Any:
    """Its bits, as an integer."""
    if value.kind == "float":
        raise Refusal("a float has no bits to work on")
    if value.kind != "angle":
        return number(value)
    if isinstance(value.data, Array) and value.type.width > ANGLE.width:
        raise Refusal(f"a traced angle has bits only if it is at most {ANGLE.width} wide")
    return as_python_type(int, value.data)


def bit_of(x: Any, position: int) -> Any:
    return x >> (min(position, WORD - 1) if isinstance(x, Array) else position) & 1


def _turn(type: Type, x: Any) -> Any:
    """A whole turn in units of an angle's lowest bit, as a number that mixes with `x`."""
    return 2.0**type.width if isinstance(x, Array) else 2**type.width


def _wrapped(x: Any, type: Type) -> Any:
    low = -(2 ** (type.width - 1)) if type.kind == "int" else 0
    if not isinstance(x, Array):
        return (x - low) % 2**type.width + low
    if type.width < WORD:
        return (x - low & 2**type.width - 1) + low
    if type.kind == "uint":
        refuse_unless(x >= 0, f"a uint that is computed at run time must be below 2**{WORD - 1}")
    return x


def from_pattern(x: Any, type: Type) -> Value:
    """The value whose bits are the lowest of the integer `x`, or for an angle also of a float."""
    match type.kind:
        case "bits":
            return Value(type, [bit_of(x, k) for k in range(type.width)])
        case "bool":
            return Value(type, x & 1 != 0)
        case "angle":
            return Value(type, x % _turn(type, x))
    return Value(type, _wrapped(x, type))


def whole(x: Any, towards_zero: bool = False) -> Any:
    """`x` rounded, with ties to even. A derivative passes through, as if it had all precision."""
    if not isinstance(x, Array):
        return math.trunc(x) if towards_zero else round(x)
    fixed = lax.stop_gradient(x)
    return (pnp.trunc if towards_zero else pnp.round)(fixed) + (x - fixed)


def _as_angle(value: Value, type: Type) -> Value:
    if value.kind in ("bit", "bits"):
        _require_width(value, type)
        return from_pattern(pattern(value), type)
    if value.kind != "angle":
        if not isinstance(value.data, Array) and not math.isfinite(value.data):
            raise Refusal(f"an angle must be finite, not {value.data}")
        turns = number(value) / math.tau
    elif isinstance(value.data, Array):
        turns = value.data / _turn(value.type, value.data)
    else:
        turns = Fraction(value.data, 2**value.type.width)
    return from_pattern(whole(turns * _turn(type, turns)), type)


def _require_width(value: Value, type: Type) -> None:
    if value.type.width != type.width:
        raise Refusal(f"{value.type.width} bits do not fit {type.width}")


def _as_float(x: Any, width: int) -> Any:
    if width not in _FLOATS:
        return as_python_type(float, x)
    if isinstance(x, Array):
        return x.astype(_FLOATS[width]).astype(float)
    with np.errstate(over="ignore"):
        return float(_FLOATS[width](x))


def cast(value: Value, type: Type) -> Value:
    match type.kind:
        case "bool":
            return Value(type, truth(value))
        case "float":
            return Value(type, _as_float(number(value), type.width))
        case "angle":
            return _as_angle(value, type)
        case "int" | "uint" if value.kind == "angle":
            raise Refusal("an angle cannot be cast to an integer; cast it to bits first")
        case "bit" | "bits" if value.kind in ("bits", "angle"):
            _require_width(value, type)
            if value.kind == "bits":
                return Value(type, value.data if type.kind == "bits" else value.data[0])
    is_float = value.kind == "float"
    return from_pattern(as_python_type(int, value.data) if is_float else pattern(value), type)


def as_arrays(value: Value) -> Any:
    """Its data with the dtype that it has in every branch and step of a circuit."""
    kind = {"bool": bool, "float": float, "angle": float}.get(value.kind, int)

    def array(x: Any) -> Array:
        return pnp.asarray(x, kind).with_weak_type(False)

    return list(map(array, value.data)) if value.kind == "bits" else array(value.data)
