"""Derivatives of eigenvectors and singular vectors where their values coincide.

The vectors of a tie have no derivative, but the space that they span has. The rules in `spectral`
move the vectors with that space and do not turn them inside it. Everything that does not depend on
the choice of basis then gets its true derivatives, of every order. `GuardTies` makes the rest NaN.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from plait.engine.core.array import Array
from plait.engine.core.expanded import Expanded
from plait.engine.core.primitive import Linear, Sample, not_linear
from plait.engine.core.sizes import size_array
from plait.engine.ir import INDEX, ArrayType
from plait.engine.ir.kinds import is_complex
from plait.engine.primitives.arithmetic import absolute, add, add_cotangents, maximum, minimum
from plait.engine.primitives.contractions.products import matmul
from plait.engine.primitives.conversions import converted, stop_gradient
from plait.engine.primitives.functions.undefined import undefined_where, without_slope
from plait.engine.primitives.linalg.base import OnMatrices
from plait.engine.primitives.linalg.matrices import (
    adjoint,
    diagonal,
    identity,
    on_diagonal,
    per_column,
    per_row,
    transposed,
)
from plait.engine.primitives.linalg.triangular import minus_product
from plait.engine.primitives.logic import equal, invert, less, less_equal, where
from plait.engine.primitives.reductions import Cumulative, reduce_sum, reduce_with
from plait.engine.primitives.shapes import broadcast, iota, or_zeros, zeros

# Values are tied within this many roundings of the largest, by the bytes of their precision.
_TIE_WIDTH = {4: 12, 8: 1024}


def _resolution(values: Array) -> Array:
    """For each value, the error that it shares with the largest."""
    sizes, last = absolute(stop_gradient(values)), values.ndim - 1
    width = _TIE_WIDTH[sizes.dtype.itemsize] * float(np.finfo(sizes.dtype).eps)
    return broadcast(reduce_with(maximum, sizes, [last]) * width, sizes.type.shape, range(last))


def _gaps(left: Array, right: Array) -> Array:
    """`right[j] - left[i]`."""
    return per_column(right, left.type.shape[-1]) - per_row(left, right.type.shape[-1])


def ties(values: Array) -> Array:
    """Which pairs of values are tied. Real ones are sorted, and a chain of their ties is one."""
    values, count, last = stop_gradient(values), values.type.shape[-1], values.ndim
    close = less_equal(absolute(_gaps(values, values)), per_row(_resolution(values), count))
    if is_complex(values.dtype):
        return close
    earlier = less(iota(close.type.shape, last), iota(close.type.shape, last - 1))
    follows = reduce_with(maximum, minimum(close, earlier), [last])
    groups = Cumulative(add)(converted(invert(follows), INDEX))
    return equal(_gaps(groups, groups), 0)


def are_null(singular_values: Array) -> Array:
    """Which are zero, or tied with one that is."""
    values = stop_gradient(singular_values)
    is_small = per_column(less_equal(values, _resolution(values)), values.type.shape[-1])
    return reduce_with(maximum, minimum(ties(values), is_small), [values.ndim])


def lacks_rank(singular_values: Array, harmless_zeros: int) -> Array:
    """Whether a matrix has more than so many singular values of zero."""
    last = singular_values.ndim - 1
    return less(harmless_zeros, reduce_sum(converted(are_null(singular_values), INDEX), [last]))


class OverGaps(Expanded, OnMatrices):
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
            return over_gaps(-values, values, -right, right, m, less(m, 0))

        return [Sample(function, "f64[n,n] f64[n,n]", 1.0, 2.0)]


def over_gaps(
    left_values: Array, right_values: Array, left: Array, right: Array, m: Array, tied: Array
) -> Array:
    """`OverGaps`, where the values are the diagonals of `left` and `right`."""
    gaps = _gaps(stop_gradient(left_values), stop_gradient(right_values))
    return OverGaps()(converted(where(tied, 0, 1 / gaps), m.dtype), left, right, m)


def over_values(values: Array, right: Array, m: Array) -> Array:
    """`m @ inv(right)`, where `values` is the diagonal of `right`; zero for a value of zero."""
    values, nothing = stop_gradient(values), zeros(right.type)
    reciprocals = per_column(where(are_null(values), 0, 1 / values), values.type.shape[-1])
    scales = OverGaps()(converted(reciprocals, m.dtype), nothing, right, identity(right.type))
    return matmul(m, scales)


def _has_partner(pairs: Array) -> Array:
    return reduce_with(maximum, where(on_diagonal(pairs.type), False, pairs), [pairs.ndim - 1])


def are_defective(values: Array, vectors: Array) -> Array:
    """Which eigenvalues are tied with one that has the same unit vector."""
    overlaps = absolute(stop_gradient(matmul(adjoint(vectors), vectors)))
    return _has_partner(
        minimum(ties(values), less(1 - 16 * np.finfo(overlaps.dtype).eps, overlaps))
    )


def _halves(operands: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    return operands[: len(operands) // 2], operands[len(operands) // 2 :]


class OfSpacesOnly(Expanded, OnMatrices):
    """The cotangents of vectors, with NaN where they depend on the choice of basis within a tie.

    The operands are the values, the matrices of vectors, and a cotangent for each matrix.
    """

    multiple_results: ClassVar[bool] = True
    core_rank: ClassVar[int] = 1

    def result_type(self, values: ArrayType, *matrices: ArrayType) -> Sequence[ArrayType]:
        return _halves(matrices)[1]

    def expand(self, values: Array, *matrices: Array) -> Any:
        bases, cotangents = _halves(matrices)
        products = [matmul(transposed(c), v) for v, c in zip(bases, cotangents, strict=True)]
        torque = reduce(add, products)
        sizes = reduce(add, (reduce_sum(absolute(c), [c.ndim - 2]) for c in cotangents))
        # The terms of a sum can be far larger than it, so half of the digits are put down to noise.
        noise = _gaps(-sizes, sizes) * float(np.finfo(sizes.dtype).eps ** 0.5)
        lengths = maximum(converted(size_array(bases[0].type.shape[-2]), sizes.dtype), 1)
        turns = less(noise / lengths**0.5, absolute(torque - adjoint(torque)))
        is_lost = _has_partner(minimum(ties(values), turns))
        return [undefined_where(per_column(is_lost, c.type.shape[-2]), c) for c in cotangents]

    def tangent(self, results: Any, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return _halves(tangents[1:])[1]

    def transpose(self, cotangents: Sequence[Any], values: Array, *matrices: Any) -> Any:
        pairs = zip(cotangents, _halves(matrices)[1], strict=True)
        return *[None] * (1 + len(cotangents)), *(
            c if isinstance(x, Linear) else None for c, x in pairs
        )

    def is_costly(self, *operands: ArrayType) -> bool:
        return False

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda w, v: cls()(_spread_out(w), v, v * v), "f64[n] f64[3,n]")]


def _spread_out(x: Array) -> Array:
    """For samples: ascending values without ties."""
    return x / 5 + converted(iota(x.type.shape, 0), x.dtype)


class GuardTies(Expanded, OnMatrices):
    """The identity on values and their vectors, with NaN in the derivatives that a tie lacks.

    Those are the first derivatives of its vectors, and the second of its values. The operands are
    the values and the matrices of vectors themselves, and then their derivatives of this `order`.

    Singular values of zero leave their vectors unpaired. More of them than a side's
    `harmless_zeros` count as a tie. The rules then hold to the first order only, for all vectors.
    """

    harmless_zeros: tuple[int, int] | None = None
    order: int = 0
    is_innermost: bool = True  # No derivative has been taken of it yet.
    multiple_results: ClassVar[bool] = True
    core_rank: ClassVar[int] = 1

    def result_type(self, *operands: ArrayType) -> Sequence[ArrayType]:
        return _halves(operands)[1]

    def _lacking(self, values: Array, k: int, x: ArrayType, order: int) -> Array | None:
        """Where result `k`, of type `x`, has no derivative of this `order`."""
        order -= k == 0  # A derivative of the values needs one order less of the vectors.
        if order < 1:
            return None
        mask = _has_partner(ties(values))
        if self.harmless_zeros is not None:
            harmless = self.harmless_zeros[k - 1] if k and order == 1 else min(self.harmless_zeros)
            null = broadcast(lacks_rank(values, harmless), mask.type.shape, range(mask.ndim - 1))
            mask = maximum(mask, null if order > 1 else minimum(null, are_null(values)))
        return per_column(mask, x.shape[-2]) if k else mask

    def _spoiled(self, values: Array, k: int, x: Array) -> Array:
        mask = self._lacking(values, k, x.type, self.order)
        return x if mask is None else undefined_where(mask, x)

    def expand(self, *operands: Array) -> Any:
        return [self._spoiled(operands[0], k, x) for k, x in enumerate(_halves(operands)[1])]

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        results, changes = self.replace(is_innermost=False)(*primals), _halves(tangents)[1]
        written_out = [or_zeros(t, x.type) for t, x in zip(changes, results, strict=True)]
        slopes = self.replace(order=self.order + 1)(*_halves(primals)[0], *written_out)
        return results, [None if t is None else x for t, x in zip(changes, slopes, strict=True)]

    def transpose(self, cotangents: Sequence[Any], *operands: Any) -> Any:
        (values, *bases), changes = _halves(operands)
        outgoing = list(cotangents)
        if cotangents[0] is not None:
            for k, x in enumerate(cotangents):
                if x is not None:
                    mask, x = (
                        self._lacking(values, k, x.type, self.order + 1),
                        self._spoiled(values, k, x),
                    )
                    outgoing[k] = x if mask is None else without_slope(mask, x)
        # With the values unused, a function that has a derivative depends on the spaces alone.
        elif self.order == 1 and self.is_innermost:
            given = [k for k, x in enumerate(cotangents) if x is not None]
            matrices = [bases[k - 1] for k in given] + [cotangents[k] for k in given]
            for k, x in zip(given, OfSpacesOnly()(values, *matrices), strict=True):
                outgoing[k] = x
        pairs = zip(outgoing, changes, strict=True)
        return *[None] * len(changes), *(c if isinstance(x, Linear) else None for c, x in pairs)

    def is_costly(self, *operands: ArrayType) -> bool:
        return False

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda w, v: guard_ties(_spread_out(w), v), "f64[n] c128[2,n]")]


def guard_ties(
    values: Array, *vectors: Array, harmless_zeros: tuple[int, int] | None = None
) -> tuple[Array, ...]:
    """Values and matrices with a column for each, on their way to the user."""
    return GuardTies(harmless_zeros)(*map(stop_gradient, (values, *vectors)), values, *vectors)
