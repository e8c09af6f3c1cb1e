"""OpenQASM's operators and built-in functions.

Integers follow C99: they are promoted for arithmetic, and division truncates. Bitwise operators
keep the width of a `bit`, a `uint` or an `angle`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import plait.numpy as pnp
from plait.engine.core.array import Array
from plait.quantum._qasm.classical import (
    BOOL,
    FLOAT,
    INT,
    Type,
    Value,
    as_python_type,
    bit_of,
    cast,
    from_pattern,
    known,
    number,
    pattern,
    truth,
    whole,
)
from plait.quantum._qasm.errors import Refusal, refuse_unless

Binary = Callable[[Any, Any], Any]
_RING: dict[str, Binary] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_COMPARISONS: dict[str, Binary] = {
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_BITWISE: dict[str, Binary] = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
ON_BITS = (*_BITWISE, "<<", ">>", "~")
_UNSIGNED = ("bool", "bit", "bits", "uint", "angle")


def _is_traced(*numbers: Any) -> bool:
    return any(isinstance(x, Array) for x in numbers)


def _of_floats(name: str, in_python: Any, traced: Any, *operands: Value) -> Value:
    numbers = [as_python_type(float, number(x)) for x in operands]
    try:
        return Value(
            FLOAT, traced(*numbers) if _is_traced(*numbers) else float(in_python(*numbers))
        )
    except ValueError:
        raise Refusal(f"{name} is not defined for {', '.join(map(str, numbers))}") from None


def _quotient(x: Any, y: Any) -> Any:
    """Of integers, rounded towards zero."""
    refuse_unless(y != 0, "division by zero")
    return abs(x) // abs(y) * (1 - 2 * ((x < 0) ^ (y < 0)))


def _integer_power(x: Any, y: Any) -> Any:
    if _is_traced(x, y):
        refuse_unless(y >= 0, "an integer that is computed at run time has no negative powers")
    else:
        math.pow(x, y)  # It overflows, where an integer power would take for ever.
    return x**y


_ON_INTEGERS = _RING | {
    "/": _quotient,
    "%": lambda x, y: x - y * _quotient(x, y),
    "**": _integer_power,
}
_ON_FLOATS = {symbol: (function, function) for symbol, function in _RING.items()} | {
    "/": (operator.truediv, operator.truediv),
    "%": (math.fmod, pnp.fmod),
    "**": (math.pow, pnp.power),
}


def _widest(*operands: Value) -> Type:
    return max((x.type for x in operands), key=lambda type: type.width)


def _divided(x: Any, y: Any) -> Any:
    """The quotient of whole numbers, of which traced ones may be floats."""
    if not _is_traced(x, y):
        return _quotient(x, y)
    refuse_unless(y != 0, "division by zero")
    return whole(as_python_type(float, x) / as_python_type(float, y), towards_zero=True)


def _of_angles(symbol: str, a: Value, b: Value, is_real: bool) -> Value | None:
    """The operations that are defined on the bits of angles. For others, angles are floats."""
    if "float" in (a.kind, b.kind) or (symbol == "/" and is_real):
        return None
    if a.kind == b.kind:
        type = _widest(a, b)
        x, y = cast(a, type).data, cast(b, type).data
    else:
        type = (a if a.kind == "angle" else b).type
        x, y = (x.data if x.kind == "angle" else number(x) for x in (a, b))
    if _is_traced(x, y):
        x, y = as_python_type(float, x), as_python_type(float, y)
    if symbol in (("+", "-") if a.kind == b.kind else ("*",)):
        return from_pattern(_RING[symbol](x, y), type)
    if symbol != "/" or a.kind != "angle":
        return None
    if b.kind == "angle":
        return Value(Type("uint", type.width), as_python_type(int, _divided(x, y)))
    return from_pattern(_divided(x, y), type)


def _arithmetic(symbol: str, a: Value, b: Value, is_real: bool) -> Value:
    kinds = {a.kind, b.kind}
    if "angle" in kinds and (result := _of_angles(symbol, a, b, is_real)):
        return result
    is_fraction = symbol == "**" and (known(b) or 0) < 0
    if kinds & {"float", "angle"} or is_fraction or (is_real and symbol in ("/", "**")):
        return _of_floats(symbol, *_ON_FLOATS[symbol], a, b)
    return Value(INT, _ON_INTEGERS[symbol](number(a), number(b)))


def _compared(symbol: str, a: Value, b: Value) -> Value:
    angles = [x for x in (a, b) if x.kind == "angle"]
    if len(angles) == 2 or (angles and symbol in ("==", "!=")):
        x, y = (cast(x, _widest(*angles)).data for x in (a, b))
        x, y = (as_python_type(float, z) if _is_traced(x, y) else z for z in (x, y))
    else:
        x, y = number(a), number(b)
    return Value(BOOL, _COMPARISONS[symbol](x, y))


def _bitwise(symbol: str, a: Value, b: Value) -> Value:
    result = _BITWISE[symbol](pattern(a), pattern(b))
    unsigned = [x for x in (a, b) if x.kind in _UNSIGNED]
    signed = [known(x) for x in (a, b) if x.kind == "int"]
    if unsigned and all(x is not None and 0 <= x < 2 ** _widest(*unsigned).width for x in signed):
        return from_pattern(result, _widest(*unsigned))
    return Value(INT, result)


def _distance(value: Value) -> Any:
    if value.kind in ("float", "angle"):
        raise Refusal("bits are shifted by an integer")
    return number(value)


def _shifted(symbol: str, a: Value, b: Value) -> Value:
    x, distance = pattern(a), _distance(b)
    refuse_unless(distance >= 0, "bits cannot be shifted by a negative distance")
    # A single bit is promoted, as whoever shifts one does not mean to lose it.
    keeps_width = a.kind in ("bits", "uint", "angle")
    if symbol == ">>":
        result = x >> distance
    elif _is_traced(x, distance):
        result = x << distance
    else:
        result = (
            x << min(distance, a.type.width) if keeps_width else x * _integer_power(2, distance)
        )
    return from_pattern(result, a.type) if keeps_width else Value(INT, result)


def binary(symbol: str, a: Value, b: Value, is_real: bool = False) -> Value:
    """With `is_real`, as in the argument of a gate, division does not truncate."""
    if symbol in _COMPARISONS:
        return _compared(symbol, a, b)
    if symbol in ("&&", "||"):
        return Value(BOOL, _BITWISE[symbol[0]](truth(a), truth(b)))
    if symbol in _BITWISE:
        return _bitwise(symbol, a, b)
    return _shifted(symbol, a, b) if symbol in ON_BITS else _arithmetic(symbol, a, b, is_real)


def unary(symbol: str, a: Value) -> Value:
    if symbol == "!":
        return Value(BOOL, truth(a) ^ True)
    if symbol == "~" and a.kind == "bits":
        return Value(a.type, [1 - bit for bit in a.data])
    if symbol == "~":
        return from_pattern(~pattern(a), a.type) if a.kind in _UNSIGNED else Value(INT, ~pattern(a))
    if a.kind == "angle":
        return from_pattern(-a.data, a.type)
    return Value(FLOAT if a.kind == "float" else INT, -number(a))


def _popcount(a: Value) -> Value:
    if a.kind == "bits":
        return Value(Type("uint"), sum(a.data))
    x = pattern(a)
    return Value(Type("uint"), sum(bit_of(x, k) for k in range(a.type.width)))


def _rotated(sign: int, a: Value, b: Value) -> Value:
    width = a.type.width
    distance = sign * _distance(b) % width
    own = cast(a, Type("uint", width)) if a.kind == "int" else a
    high = pattern(_shifted("<<", own, Value(INT, distance)))
    return from_pattern(high | pattern(own) >> width - distance, a.type)


_OF_ONE_FLOAT = {
    **{name: (getattr(math, name), name) for name in ("sin", "cos", "tan", "exp", "log", "sqrt")},
    **{
        prefix + name: (getattr(math, f"a{name}"), f"arc{name}")
        for prefix in ("a", "arc")
        for name in ("sin", "cos", "tan")
    },
    "ln": (math.log, "log"),
    "floor": (math.floor, "floor"),
    "ceiling": (math.ceil, "ceil"),
}
# The number of arguments of each, and the function.
FUNCTIONS: dict[str, tuple[int, Callable[..., Value]]] = {
    **{
        name: (1, partial(_of_floats, name, in_python, getattr(pnp, traced)))
        for name, (in_python, traced) in _OF_ONE_FLOAT.items()
    },
    "mod": (2, partial(binary, "%")),
    "pow": (2, partial(binary, "**")),
    "popcount": (1, _popcount),
    "rotl": (2, partial(_rotated, 1)),
    "rotr": (2, partial(_rotated, -1)),
}
