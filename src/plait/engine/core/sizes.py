"""The passage between integer arrays and the sizes in types, and the checks that guard it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.errors import Failure, ShapeError, verbatim
from plait.engine.core.array import Array, scalar, user_size
from plait.engine.core.primitive import Primitive, Sample
from plait.engine.ir import INDEX, ArrayType, Atom, Dim, Shape, Size, Var
from plait.engine.kernel import control, memory
from plait.engine.kernel.scalars import lift
from plait.engine.kernel.views import View, dense_strides, same


class SizeValue(Primitive):
    """A size, as an int64 scalar."""

    size: Dim

    def result_type(self) -> ArrayType:
        return ArrayType((), INDEX)

    def result_vars(self, operands: Sequence[Atom]) -> tuple[Var, ...]:
        result = Var(self.result_type())
        result.equals = self.size
        return (result,)

    def evaluate(self) -> Any:
        return self.size

    def simplify(self, producer: Any) -> Any:
        return scalar(self.size, INDEX) if isinstance(self.size, int) else None

    def lower(self, context: Any) -> Any:
        return memory.tabulate((), lambda _: lift(context.size(self.size)))

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda x: cls(2 * x.type.shape[0] + 1)(), "f64[n]")]


def size_array(dim: Dim) -> Array:
    return user_size(dim) if isinstance(dim, Size) else scalar(dim, INDEX, weak_type=True)


def _size_mismatch(purpose: str) -> Failure:
    return Failure(
        ShapeError,
        verbatim(purpose) + ": axis {} has size {} at run time, but must have {}.",
        "Select both sides with the same mask or bounds. A run-time size of 1 does not "
        "broadcast: index it, or use broadcast_to.",
    )


class Cast(Primitive):
    """The identity, after a check that the operand has `shape`."""

    shape: Shape
    purpose: str = "sizes differ"
    is_linear: ClassVar[bool] = True
    is_view: ClassVar[bool] = True

    @property
    def can_fail(self) -> bool:
        return True

    def result_type(self, x: ArrayType) -> ArrayType:
        return x.with_shape(self.shape)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        for axis, (actual, expected) in enumerate(zip(x.shape, self.shape, strict=True)):
            if actual != expected:
                raise _size_mismatch(self.purpose)(axis, actual, expected)  # type: ignore[arg-type]
        return x

    def transpose(self, cotangent: Array, x: Any) -> Sequence[Array]:
        return [conform(cotangent, x.type.shape, self.purpose)]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return conform(x, (batch_size, *self.shape), self.purpose)

    def simplify(self, producer: Any, x: Array) -> Any:
        return x if x.type.shape == self.shape else None

    def lower(self, context: Any, x: View) -> View:
        shape = context.shape(self.shape)
        for axis, (actual, expected) in enumerate(zip(x.shape, shape, strict=True)):
            if not same(actual, expected):
                error = _size_mismatch(self.purpose)
                control.check(lift(actual).equals(lift(expected)), error, axis, actual, expected)
        return x.restride(shape, dense_strides(shape) if x.is_dense else x.strides)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda x, y: cls(y.type.shape)(x), "f64[n,2] f64[n,2]")]


def conform(x: Array, shape: Shape, purpose: str = "sizes differ") -> Array:
    """`x` with the type of `shape`, checked at run time unless they provably agree."""
    return x if x.type.shape == shape else Cast(shape, purpose)(x)


def may_agree(a: Shape, b: Shape) -> bool:
    """Whether the shapes are equal, or could be at run time."""
    return len(a) == len(b) and all(
        m == n or isinstance(m, Size) or isinstance(n, Size) for m, n in zip(a, b, strict=True)
    )
