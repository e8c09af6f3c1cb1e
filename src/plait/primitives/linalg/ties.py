"""Derivatives of eigenvectors and singular vectors where their values coincide.

The vectors of a tie have no derivative, but the space that they span has. The rules in `spectral`
move the vectors with that space and do not turn them inside it. Everything that does not depend on
the choice of basis then gets its true derivatives, of every order. `GuardTies` makes the rest NaN.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.core.array import Array
from plait.core.primitive import Linear, Sample, not_linear
from plait.ir import INDEX, ArrayType
from plait.primitives.arithmetic import absolute, add_cotangents, maximum, minimum
from plait.primitives.conversions import converted, stop_gradient
from plait.primitives.linalg.base import Composite
from plait.primitives.linalg.matrices import (
    diagonal,
    identity,
    on_diagonal,
    per_column,
    per_row,
    transposed,
)
from plait.primitives.linalg.triangular import minus_product
from plait.primitives.logic import equal, less, less_equal, where
from plait.primitives.products import matmul
from plait.primitives.reductions import reduce_sum, reduce_with
from plait.primitives.shapes import broadcast, or_zeros, zeros

# Values within this many roundings of each other are tied, by the bytes of their precision.
_TIE_WIDTH = {4: 4, 8: 32}


def _gaps(left: Array, right: Array) -> tuple[Array, Array]:
    """`right[j] - left[i]`, and whether that is a tie."""
    rows, columns = per_row(left, right.type.shape[-1]), per_column(right, left.type.shape[-1])
    gaps, sizes = columns - rows, absolute(columns)
    width = _TIE_WIDTH[sizes.dtype.itemsize] * float(np.finfo(sizes.dtype).eps)
    return gaps, less_equal(absolute(gaps), maximum(absolute(rows), sizes) * width)


class OverGaps(Composite):
    """`x` with `x @ right - left @ x == m`, except that `x` is zero at ties.

    The values of `left` and `right` are diagonal. Their tangents are not: they also couple the
    members of a tie. The first operand holds the reciprocal gaps, and has no tangent.
    """

    def result_type(self, *operands: ArrayType) -> ArrayType:
        return operands[-1]

    def expand(self, reciprocals: Array, left: Array, right: Array, m: Array) -> Array:
        return m * reciprocals

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        _, d_left, d_right, dm = tangents
        if d_right is not None:
            dm = minus_product(dm, result, d_right)
        change = add_cotangents(dm, None if d_left is None else matmul(d_left, result))
        return None if change is None else self(*primals[:-1], change)

    def transpose(self, cotangent: Array, reciprocals: Any, left: Any, right: Any, m: Any) -> Any:
        if any(isinstance(x, Linear) for x in (reciprocals, left, right)):
            raise not_linear(self)
        return None, None, None, self(reciprocals, transposed(left), transposed(right), cotangent)

    def is_costly(self, *operands: ArrayType) -> bool:
        return False

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def function(a: Array, m: Array) -> Array:
            right = where(on_diagonal(a.type), a, 0)
            values = diagonal(right)
            return over_gaps(-values, values, -right, right, m)

        return [Sample(function, "f64[n,n] f64[n,n]", 1.0, 2.0)]


def over_gaps(
    left_values: Array, right_values: Array, left: Array, right: Array, m: Array
) -> Array:
    """`OverGaps`, where the values are the diagonals of `left` and `right`."""
    gaps, tied = _gaps(stop_gradient(left_values), stop_gradient(right_values))
    return OverGaps()(converted(where(tied, 0, 1 / gaps), m.dtype), left, right, m)


def over_values(values: Array, right: Array, m: Array) -> Array:
    """`m @ inv(right)`, where `values` is the diagonal of `right`; zero for a value of zero."""
    values, nothing = stop_gradient(values), zeros(right.type)
    reciprocals = per_column(where(equal(values, 0), 0, 1 / values), values.type.shape[-1])
    scales = OverGaps()(converted(reciprocals, m.dtype), nothing, right, identity(right.type))
    return matmul(m, scales)


class GuardTies(Composite):
    """The identity on values and their vectors, with NaN in the derivatives that a tie lacks.

    Those are the first derivatives of its vectors, and the second of its values. The operands are
    the values themselves, and then the derivatives of the given `order` of values and vectors.
    Once `transposed`, a zero stays zero, because it says that the entry is unused.

    More than `harmless_zeros` singular values of zero leave their left and right vectors unpaired.
    That counts as a tie, and the rules then hold to the first order only, for all the vectors.
    """

    harmless_zeros: int | None = None
    order: int = 0
    transposed: bool = False
    multiple_results: ClassVar[bool] = True
    core_rank: ClassVar[int] = 1

    def result_type(self, values: ArrayType, *guarded: ArrayType) -> Sequence[ArrayType]:
        return guarded

    def _spoiled(self, values: Array, x: Array, order: int) -> Array:
        """`x`, a derivative that takes the `order`-th of the vectors, with NaN where that fails."""
        close, last = _gaps(values, values)[1], values.ndim - 1
        tied = reduce_with(maximum, where(on_diagonal(close.type), False, close), [last + 1])
        if self.harmless_zeros is not None:
            zero = equal(values, 0)
            null = less(self.harmless_zeros, reduce_sum(converted(zero, INDEX), [last]))
            null = broadcast(null, values.type.shape, range(last))
            tied = maximum(tied, null if order > 1 else minimum(null, zero))
        tied = tied if x.ndim == tied.ndim else per_column(tied, x.type.shape[-2])
        spoiled = where(tied, np.nan, x)
        return where(equal(x, 0), x, spoiled) if self.transposed else spoiled

    def expand(self, values: Array, *guarded: Array) -> Any:
        orders = [self.order - 1, *[self.order] * (len(guarded) - 1)]
        pairs = zip(guarded, orders, strict=True)
        return [self._spoiled(values, x, order) if order > 0 else x for x, order in pairs]

    def _on_present(self, values: Array, parts: Sequence[Any], like: Sequence[Any]) -> list[Any]:
        pairs = zip(parts, like, strict=True)
        results = self(values, *[or_zeros(part, x.type) for part, x in pairs])
        return [None if part is None else x for part, x in zip(parts, results, strict=True)]

    def tangent(self, results: Any, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return self.replace(order=self.order + 1)._on_present(primals[0], tangents[1:], results)

    def transpose(self, cotangents: Sequence[Any], values: Array, *guarded: Any) -> Any:
        # With the values unused, a function that has a derivative depends on the spaces alone.
        if cotangents[0] is None:
            return None, *cotangents
        return None, *self.replace(transposed=True)._on_present(values, cotangents, guarded)

    def is_costly(self, *operands: ArrayType) -> bool:
        return False

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(guard_ties, "f64[n] c128[2,n]")]


def guard_ties(
    values: Array, *vectors: Array, harmless_zeros: int | None = None
) -> tuple[Array, ...]:
    """Values and matrices with a column for each, on their way to the user."""
    return GuardTies(harmless_zeros)(stop_gradient(values), values, *vectors)
