"""Run-time checks, and the conversion of users' integers into sizes."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from plait.core.array import Array, as_array
from plait.core.errors import DTypeError, PlaitError, ShapeError
from plait.core.primitive import Primitive, Sample
from plait.core.sizes import size_array
from plait.core.traces import definition, dim_of, mark_nonnegative
from plait.ir import INDEX, ArrayType, Dim, Shape, Size
from plait.ir.sizes import is_nonnegative
from plait.kernel import control
from plait.primitives.arithmetic import add, maximum, multiply, negative, subtract
from plait.primitives.conversions import converted


class Require(Primitive):
    """Raise `error(*values)` unless the first operand holds. The values are integer scalars."""

    error: control.ErrorMaker
    multiple_results: ClassVar[bool] = True

    @property
    def can_fail(self) -> bool:
        return True

    def result_type(self, holds: ArrayType, *values: ArrayType) -> Sequence[ArrayType]:
        return ()

    def evaluate(self, holds: np.ndarray, *values: np.ndarray) -> Any:
        if not holds:
            raise self.error(*map(int, values))
        return ()

    def unroll(self, holds: np.ndarray, *values: np.ndarray) -> Any:
        control.check(holds[()], self.error, *(value[()] for value in values))
        return ()

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda n: (cls(_negative_size)(n >= 0, n), n)[1], "i64[]", 0, 5)]


@dataclass(frozen=True)
class Complaint:
    """Makes the error of a failed check. The check's integers fill the gaps of `cause`."""

    kind: type[PlaitError]
    cause: str
    remedy: str = ""

    def __call__(self, *values: int) -> PlaitError:
        return self.kind(self.cause.format(*map(int, values)), self.remedy)


def require(holds: Any, error: control.ErrorMaker, *values: Any) -> None:
    """Raise `error(*values)` unless `holds`: now if that is known, else at run time."""
    if isinstance(holds, Array) and holds.contents is None:
        Require(error)(holds, *map(as_array, values))
    elif not holds:
        raise error(*values)


def _negative_size(size: int) -> ShapeError:
    return ShapeError(f"a size or length of {size} is negative.", "Clamp it with maximum(n, 0).")


_POLYNOMIAL: dict[Any, Any] = {
    add: operator.add,
    subtract: operator.sub,
    multiply: operator.mul,
    negative: operator.neg,
}
_DEEPEST_POLYNOMIAL = 6


def _polynomial(x: Array, depth: int) -> Dim:
    primitive, operands = definition(x)
    if depth and primitive in _POLYNOMIAL:
        return _POLYNOMIAL[primitive](*(_polynomial(operand, depth - 1) for operand in operands))
    return int(x) if x.is_known() else dim_of(x)


def as_dim(value: Any) -> Dim:
    """An integer, traced or not, as a polynomial; so `n + 1` and `1 + n` are one size."""
    if type(value) is int or isinstance(value, Size):
        return value
    if not isinstance(value, Array):
        try:
            return operator.index(value)
        except TypeError:
            raise DTypeError(f"a size must be an integer, not {value!r}.") from None
    if value.ndim or value.dtype.kind not in "iu":
        raise DTypeError(f"a size must be an integer scalar, not {value.type}.")
    return _polynomial(converted(value, INDEX), _DEEPEST_POLYNOMIAL)


def as_size(value: Any) -> Dim:
    """As `as_dim`, with a check that it is not negative."""
    dim = as_dim(value)
    if not is_nonnegative(dim):
        number = size_array(dim) if isinstance(dim, Size) else dim
        require(number >= 0, _negative_size, number)
    return dim


def as_shape(shape: Any) -> Shape:
    """A user's shape: an integer, or a sequence of them."""
    is_scalar = isinstance(shape, int | np.integer | Size) or getattr(shape, "ndim", 1) == 0
    if not is_scalar and not hasattr(shape, "__iter__"):
        raise DTypeError(f"a shape must be an integer or a sequence of integers, not {shape!r}.")
    return (as_size(shape),) if is_scalar else tuple(map(as_size, shape))


def at_least_zero(dim: Dim) -> Dim:
    if isinstance(dim, int):
        return max(dim, 0)
    return dim if is_nonnegative(dim) else mark_nonnegative(maximum(size_array(dim), 0))
