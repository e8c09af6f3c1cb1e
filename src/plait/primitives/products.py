"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.core.array import Array
from plait.core.errors import ShapeError
from plait.core.primitive import Axes, Linear, Primitive, Sample, not_linear
from plait.ir import ArrayType, Dim
from plait.ir.types import estimate, is_small
from plait.kernel import gemm, libraries, memory, midsize
from plait.kernel.scalars import constant
from plait.kernel.views import View
from plait.primitives.arithmetic import add, add_cotangents, multiply
from plait.primitives.shapes import move_axis, permute

# Below these sizes a fused loop beats a blocked product.
_THINNEST_BLOCKED = 5
_LEAST_BLAS_WORK = 1000
# The same for a product with a vector. A larger matrix is better read once, in a fused loop.
_THINNEST_APPLIED, _LARGEST_APPLIED = 16, 1 << 16
# From here on the tuning of BLAS outweighs the cost of its separate threads.
_SMALLEST_FOR_BLAS = 1024
_COSTLY_WORK = 1 << 10


class Dot(Primitive):
    """`[batch, rows, summed] @ [batch, summed, columns]`, where each is a run of axes.

    The parameters count the axes of two runs; the operands' ranks give the others.
    """

    batch_rank: int
    summed_rank: int

    def _runs(self, x: Sequence[Any], y: Sequence[Any]) -> tuple[Any, Any, Any, Any]:
        """The batch, row, summed and column parts of the two shapes."""
        b, split = self.batch_rank, len(x) - self.summed_rank
        return x[:b], x[b:split], x[split:], y[b + self.summed_rank :]

    def result_type(self, x: ArrayType, y: ArrayType) -> ArrayType:
        batch, rows, summed, columns = self._runs(x.shape, y.shape)
        if y != x.with_shape((*batch, *summed, *columns)):
            raise ShapeError(f"cannot multiply the matrices {x} and {y}.")
        return x.with_shape((*batch, *rows, *columns))

    def evaluate(self, x: np.ndarray, y: np.ndarray) -> Any:
        is_plain = self.parameters == (0, 1) and x.ndim <= 2 and y.ndim <= 2
        return x @ y if is_plain else self._as_matrices(x, y)

    def _as_matrices(self, x: np.ndarray, y: np.ndarray) -> Any:
        batch, rows, summed, columns = self._runs(x.shape, y.shape)
        m, k, n = map(math.prod, (rows, summed, columns))
        result = x.reshape(*batch, m, k) @ y.reshape(*batch, k, n)
        return result.reshape((*batch, *rows, *columns))

    unroll = _as_matrices

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        (x, y), (dx, dy) = primals, tangents
        return add_cotangents(
            None if dx is None else self(dx, y), None if dy is None else self(x, dy)
        )

    def _swapped(self, x: Array, first_rank: int) -> Array:
        """`x` with the two runs after the batch exchanged."""
        b = self.batch_rank
        return permute(x, [*range(b), *range(b + first_rank, x.ndim), *range(b, b + first_rank)])

    def transpose(self, cotangent: Array, x: Any, y: Any) -> Sequence[Array | None]:
        _, rows, summed, columns = map(len, self._runs(x.type.shape, y.type.shape))
        if not isinstance(y, Linear):
            return self.replace(summed_rank=columns)(cotangent, self._swapped(y, summed)), None
        if not isinstance(x, Linear):
            return None, self.replace(summed_rank=rows)(self._swapped(x, rows), cotangent)
        raise not_linear(self)

    def batch(self, lanes: Dim, mapped: Sequence[bool], x: Array, y: Array) -> Array:
        b, k = self.batch_rank, self.summed_rank
        if all(mapped):
            return Dot(b + 1, k)(x, y)
        if mapped[0]:
            return move_axis(self(move_axis(x, 0, b), y), b, 0)
        # The mapped operand goes on the left, so that the result has its lanes first in memory.
        rows, columns = x.ndim - b - k, y.ndim - 1 - b - k
        left = permute(
            y, [*range(1, b + 1), 0, *range(b + k + 1, y.ndim), *range(b + 1, b + k + 1)]
        )
        flipped, start = self(left, self._swapped(x, rows)), b + 1 + columns
        return permute(flipped, [b, *range(b), *range(start, start + rows), *range(b + 1, start)])

    def _suits_blocking(self, x: ArrayType, y: ArrayType) -> bool:
        m, k, n = map(estimate, self._runs(x.shape, y.shape)[1:])
        if x.dtype.kind != "f":
            thick = min(m, k, n) >= _THINNEST_BLOCKED
            return x.is_inexact and thick and m * k * n >= _LEAST_BLAS_WORK
        if min(m, n) == 1:
            is_static = not (x.variables or y.variables)
            return (
                is_static and min(m * n, k) >= _THINNEST_APPLIED and m * k * n <= _LARGEST_APPLIED
            )
        # With two small sides, the third does better in SIMD lanes.
        has_lanes = any(map(is_small, [(m, k), (k, n), (m, n)]))
        return k >= _THINNEST_BLOCKED and min(m, n) > 1 and not has_lanes

    def is_costly(self, x: ArrayType, y: ArrayType) -> bool:
        _, rows, summed, columns = map(estimate, self._runs(x.shape, y.shape))
        return summed >= 16 and rows * summed * columns >= _COSTLY_WORK

    def simplify(self, producer: Any, x: Array, y: Array) -> Any:
        return multiply(x, y) if x.ndim == y.ndim == self.batch_rank else None

    def axes(self, x: ArrayType, y: ArrayType) -> Axes:
        b, count = self.batch_rank, x.ndim + y.ndim - self.batch_rank - self.summed_rank
        labels: list[Any] = list(range(count))
        if self._suits_blocking(x, y):
            labels[b:] = [None] * (count - b)
        batch, rows, summed, _ = self._runs(labels[: x.ndim], ())
        columns = labels[x.ndim :]
        return Axes(
            [batch + rows + summed, batch + summed + columns], [batch + rows + columns], add
        )

    def lane(self, axes: Axes, label: int, index: Array, x: Array, y: Array) -> Array:
        shared = label in axes.operands[0] and label in axes.operands[1]
        batched = shared and label in axes.results[0]
        dot = Dot(self.batch_rank - batched, self.summed_rank - (shared and not batched))
        return multiply(x, y) if x.ndim == y.ndim == dot.batch_rank else dot(x, y)

    def lower(self, context: Any, x: View, y: View) -> View:
        b = self.batch_rank
        _, rows, summed, columns = map(len, self._runs(x.shape, y.shape))

        def as_matrices(view: View, *ranks: int) -> View:
            return view.merged(*[1] * b, *ranks) or as_matrices(memory.duplicate(view), *ranks)

        def row_major(view: View) -> bool:
            matrices = view.merged(*[1] * b, rows, columns)
            first = matrices and matrices.at(*[0] * b)
            return first is not None and libraries.leading_dimension(first.T) is not None

        result = context.new_result(accept=row_major)
        views = as_matrices(x, rows, summed), as_matrices(y, summed, columns)
        memory.for_each_core(b, [*views, as_matrices(result, rows, columns)], _gemm)
        return result

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(0, 1), "f64[n,3] f64[3,2]"),
            Sample(cls(0, 1), "f64[n,n] f64[n,12]"),
            Sample(cls(0, 1), "f32[3,n] f32[n]"),
            Sample(cls(1, 2), "c128[2,11,n,2] c128[2,n,2,3,4]"),
            Sample(cls(0, 1), "i32[n,n] i32[n,n]"),
            Sample(cls(1, 0), "f64[n,2] f64[n,3]"),
            Sample(cls(0, 1), "f32[19,37] f32[37]"),
            Sample(cls(1, 1), "f64[n,17] f64[n,17,69]"),
        ]


def _gemm(x: View, y: View, result: View) -> None:
    (m, k), n = x.shape, y.shape[1]
    is_huge = all(isinstance(extent, int) and extent >= _SMALLEST_FOR_BLAS for extent in (m, k, n))
    is_static = all(isinstance(extent, int) for extent in (m, k, n))
    if x.dtype.kind == "f" and is_static and min(m, n) == 1 < min(m * n, k):
        matrix, vector, total = (x, y.T, result.T) if n == 1 else (y.T, x, result)
        return midsize.apply_matrix(matrix, vector.at(0), total.at(0))
    if x.dtype.kind == "f" and not is_huge:
        return gemm.multiply(x, y, result)
    # BLAS is column-major, so it computes the transposed product.
    (a, a_flag, a_stride), (b, b_flag, b_stride) = map(libraries.column_major, (y.T, x.T))
    one, zero = constant(1, x.dtype), constant(0, x.dtype)
    stride = libraries.leading_dimension(result.T)
    operands = (one, a, a_stride, b, b_stride, zero, result, stride)
    libraries.fortran("gemm", x.dtype, a_flag, b_flag, n, m, k, *operands)


def matmul(x: Array, y: Array) -> Array:
    """The product of two stacks of matrices with one batch shape."""
    return Dot(x.ndim - 2, 1)(x, y)
