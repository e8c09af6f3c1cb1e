"""Comparisons, selection and operations on bits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine.core.array import Array, scalar
from plait.engine.core.primitive import Linear, Sample
from plait.engine.core.traces import capture_key
from plait.engine.ir.kinds import is_unsigned
from plait.engine.kernel.scalars import bitcast, lesser, select
from plait.engine.primitives.elementwise import (
    Elementwise,
    Piecewise,
    Predicate,
    for_operand,
    literal_value,
)
from plait.engine.primitives.shapes import broadcast


class Equal(Predicate):
    ufunc, arity, kinds = np.equal, 2, "biufc"
    exact_kinds = "biufc"

    def emit(self, x: Any, y: Any) -> Any:
        return x.equals(y)


class Less(Predicate):
    ufunc, arity, kinds = np.less, 2, "biuf"
    exact_kinds = "biufc"

    def emit(self, x: Any, y: Any) -> Any:
        return x < y


class LessEqual(Predicate):
    ufunc, arity, kinds = np.less_equal, 2, "biuf"
    exact_kinds = "biufc"

    def emit(self, x: Any, y: Any) -> Any:
        return x <= y


class Where(Elementwise):
    """The second operand where the first is true, and the third elsewhere."""

    kinds = "biufc"
    exact_kinds, takes_halves = "biufc", True

    def result_dtype(self, *dtypes: np.dtype) -> np.dtype:
        return super().result_dtype(*dtypes[1:])

    def evaluate(self, condition: np.ndarray, x: np.ndarray, y: np.ndarray) -> Any:
        return np.where(condition, x, y)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        sides = [scalar(0, result.dtype) if t is None else t for t in tangents[1:]]
        return broadcast(self(primals[0], *sides), result.type.shape)

    def transpose(self, cotangent: Array, condition: Array, x: Any, y: Any) -> Any:
        return (
            None,
            for_operand(self(condition, cotangent, 0), x) if isinstance(x, Linear) else None,
            for_operand(self(condition, 0, cotangent), y) if isinstance(y, Linear) else None,
        )

    def simplify(self, producer: Any, condition: Array, x: Array, y: Array) -> Any:
        if (known := literal_value(condition)) is not None:
            return broadcast(x if known else y, max(x.type.shape, y.type.shape, key=len))
        if capture_key(x) == capture_key(y):
            return broadcast(x, max(x.type.shape, condition.type.shape, key=len))
        return super().simplify(producer, condition, x, y)

    def emit(self, condition: Any, x: Any, y: Any) -> Any:
        return select(condition, x, y)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(), "bool[n] f64[n] f64[]"), Sample(cls(), "bool[] c64[n,2] c64[n,2]")]


class And(Piecewise):
    ufunc, arity, kinds = np.bitwise_and, 2, "biu"

    def emit(self, x: Any, y: Any) -> Any:
        return x & y


class Or(Piecewise):
    ufunc, arity, kinds = np.bitwise_or, 2, "biu"

    def emit(self, x: Any, y: Any) -> Any:
        return x | y


class Xor(Piecewise):
    ufunc, arity, kinds = np.bitwise_xor, 2, "biu"

    def emit(self, x: Any, y: Any) -> Any:
        return x ^ y


class Invert(Piecewise):
    ufunc, kinds = np.invert, "biu"

    def emit(self, x: Any) -> Any:
        return ~x


def _unsigned(amount: Any) -> Any:
    """A shift's amount, such that a negative one counts as too large."""
    return bitcast(amount, f"u{amount.dtype.itemsize}")


class ShiftLeft(Piecewise):
    ufunc, arity, kinds, domain = np.left_shift, 2, "iu", (-3.0, 70.0)

    def emit(self, x: Any, amount: Any) -> Any:
        return select(_unsigned(amount) < 8 * x.dtype.itemsize, x << amount, 0)


class ShiftRight(Piecewise):
    """Signed integers keep their sign."""

    ufunc, arity, kinds, domain = np.right_shift, 2, "iu", (-3.0, 70.0)

    def emit(self, x: Any, amount: Any) -> Any:
        bits = 8 * x.dtype.itemsize
        if is_unsigned(x.dtype):
            return select(amount < bits, x >> amount, 0)
        return x >> bitcast(lesser(_unsigned(amount), bits - 1), x.dtype)


equal, less, less_equal, where = Equal(), Less(), LessEqual(), Where()
bitwise_and, bitwise_or, bitwise_xor, invert = And(), Or(), Xor(), Invert()
shift_left, shift_right = ShiftLeft(), ShiftRight()
