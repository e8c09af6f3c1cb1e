"""The operators and methods of `Array`."""

from __future__ import annotations

from typing import Any

from plait.core.array import Array
from plait.numpy._promotion import elementwise_operands, normalize_axes
from plait.primitives import arithmetic, logic
from plait.primitives.reductions import reduce_sum


def _binary(primitive: Any, inexact: bool = False) -> Any:
    return lambda x, y: primitive(*elementwise_operands(x, y, inexact=inexact))


def _swapped(function: Any) -> Any:
    return lambda x, y: function(y, x)


_BINARY = {
    "add": _binary(arithmetic.add),
    "sub": _binary(arithmetic.subtract),
    "mul": _binary(arithmetic.multiply),
    "truediv": _binary(arithmetic.divide, inexact=True),
    "floordiv": _binary(arithmetic.floor_divide),
    "mod": _binary(arithmetic.remainder),
    "and": _binary(logic.bitwise_and),
    "or": _binary(logic.bitwise_or),
    "xor": _binary(logic.bitwise_xor),
    "lshift": _binary(logic.shift_left),
    "rshift": _binary(logic.shift_right),
}
_OTHERS = {
    "__neg__": lambda x: arithmetic.negative(x),
    "__abs__": lambda x: arithmetic.absolute(x),
    "__invert__": lambda x: logic.invert(x),
    "__pow__": lambda x, y: (
        arithmetic.integer_power(x, y) if type(y) is int else _binary(arithmetic.power)(x, y)
    ),
    "__eq__": _binary(logic.equal),
    "__ne__": lambda x, y: ~(x == y),
    "__lt__": _binary(logic.less),
    "__le__": _binary(logic.less_equal),
    "__gt__": _swapped(_binary(logic.less)),
    "__ge__": _swapped(_binary(logic.less_equal)),
    "sum": lambda x, axis=None: reduce_sum(x, normalize_axes(axis, x.ndim)),
}


def install() -> None:
    for name, function in _BINARY.items():
        setattr(Array, f"__{name}__", function)
        setattr(Array, f"__r{name}__", _swapped(function))
    for name, function in _OTHERS.items():
        setattr(Array, name, function)
