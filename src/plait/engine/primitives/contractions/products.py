"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plait.engine import tuning
from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.engine.core.primitive import Axes, Linear, Primitive, Sample, not_linear
from plait.engine.cpu import libraries
from plait.engine.cpu.looped import vectors
from plait.engine.ir import ArrayType, Dim
from plait.engine.ir.kinds import is_floating
from plait.engine.ir.types import estimate, is_small
from plait.engine.kernel import memory
from plait.engine.kernel.control import in_lanes
from plait.engine.kernel.scalars import multiply_add
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import add, add_cotangents, multiply
from plait.engine.primitives.contractions.kernels import as_matrix, left_factor, multiply_matrices
from plait.engine.primitives.precision import LONGEST_NARROW_SUM, sum_dtype
from plait.engine.primitives.reductions import Reduce
from plait.engine.primitives.shapes import broadcast, move_axis, permute


class Ranks(NamedTuple):
    """How many axes make up each side of a product."""

    rows: int
    summed: int
    columns: int


class Dot(Primitive):
    """`[batch, rows, summed] @ [batch, summed, columns]`, where each is a run of axes.

    The ranks count the axes of two runs; the operands' ranks give the others. As in `Reduce`, the
    order of a long sum is free unless the product is `repeatable`.
    """

    batch_rank: int
    summed_rank: int
    repeatable: bool = False

    def _runs(self, x: Sequence[Any], y: Sequence[Any]) -> tuple[Any, Any, Any, Any]:
        """The batch, row, summed and column parts of the two shapes."""
        b, split = self.batch_rank, len(x) - self.summed_rank
        return x[:b], x[b:split], x[split:], y[b + self.summed_rank :]

    def factors_and_masks(self, operands: Sequence[Any]) -> Sequence[Any]:
        """The two factors, and for each the mask of the elements that count, if there is one."""
        return *operands, None, None

    def result_type(self, x: ArrayType, y: ArrayType) -> ArrayType:
        batch, rows, summed, columns = self._runs(x.shape, y.shape)
        if y != x.with_shape((*batch, *summed, *columns)):
            raise ShapeError(f"cannot multiply the matrices {x} and {y}.")
        return x.with_shape((*batch, *rows, *columns))

    def evaluate(self, x: np.ndarray, y: np.ndarray) -> Any:
        is_plain = self.parameters[:2] == (0, 1) and x.ndim <= 2 and y.ndim <= 2
        if is_plain and (len(y) <= LONGEST_NARROW_SUM or x.dtype.char not in "fF"):
            is_outer = len(y) == 1 and x.ndim == y.ndim == 2  # `matmul` is slow at those.
            return x * y if is_outer else x @ y
        return self._on_matrices(numpy_product, [x], [y])

    def _on_matrices(self, function: Any, lefts: Sequence[Any], rights: Sequence[Any]) -> Any:
        """`function` of arrays that are shaped like the two operands, as stacks of matrices."""
        batch, rows, summed, columns = self._runs(lefts[0].shape, rights[0].shape)
        m, k, n = map(math.prod, (rows, summed, columns))
        result = function(
            *(x.reshape(*batch, m, k) for x in lefts), *(y.reshape(*batch, k, n) for y in rights)
        )
        return result.reshape((*batch, *rows, *columns))

    def unroll(self, x: np.ndarray, y: np.ndarray) -> Any:
        return self._on_matrices(_unrolled_product, [x], [y])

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

    def batch(self, batch_size: Dim, mapped: Sequence[bool], x: Array, y: Array) -> Array:
        return self._batch(mapped, [x], [y])

    def _batch(self, mapped: Sequence[bool], xs: Sequence[Array], ys: Sequence[Array]) -> Array:
        """For a subclass with several operands that are laid out like each of the two."""
        b, k = self.batch_rank, self.summed_rank
        if all(mapped):
            return self.replace(batch_rank=b + 1)(*xs, *ys)
        if mapped[0]:
            return move_axis(self(*(move_axis(x, 0, b) for x in xs), *ys), b, 0)
        # The mapped operand goes on the left, so that the result has its examples first in memory.
        rows, columns = xs[0].ndim - b - k, ys[0].ndim - 1 - b - k
        order = [*range(1, b + 1), 0, *range(b + k + 1, ys[0].ndim), *range(b + 1, b + k + 1)]
        flipped = self(*(permute(y, order) for y in ys), *(self._swapped(x, rows) for x in xs))
        start = b + 1 + columns
        return permute(flipped, [b, *range(b), *range(start, start + rows), *range(b + 1, start)])

    def _has_fixed_order(self, x: ArrayType) -> bool:
        return x.is_inexact and is_small(x.shape[x.ndim - self.summed_rank :])

    def has_free_order(self, x: ArrayType, *_: ArrayType) -> bool:
        return x.is_inexact and not (self.repeatable or self._has_fixed_order(x))

    def as_repeatable(self) -> Dot:
        return self.replace(repeatable=True)

    def _sum_of_terms(self, term: Any, lefts: Sequence[Array], rights: Sequence[Array]) -> Array:
        """A repeatable sum of `term` of the operands, broadcast against each other."""
        x, b = lefts[0], self.batch_rank
        shape = (*x.type.shape, *rights[0].type.shape[b + self.summed_rank :])
        first = x.ndim - self.summed_rank
        terms = term(
            *(broadcast(left, shape, range(x.ndim)) for left in lefts),
            *(broadcast(right, shape, [*range(b), *range(first, len(shape))]) for right in rights),
        )
        return Reduce(add, tuple(range(first, x.ndim)), repeatable=True)(terms)

    def _suits_blocking(self, x: ArrayType, y: ArrayType) -> bool:
        m, k, n = map(estimate, self._runs(x.shape, y.shape)[1:])
        if not is_floating(x.dtype):
            thick = min(m, k, n) >= tuning.THINNEST_BLOCKED
            return x.is_inexact and thick and m * k * n >= tuning.LEAST_BLAS_WORK
        if min(m, n) == 1:
            is_static = not (x.variables or y.variables)
            return (
                is_static
                and min(m * n, k) >= tuning.THINNEST_APPLIED
                and m * k * n <= tuning.LARGEST_APPLIED
            )
        # With two small sides, a long third one does better in SIMD lanes.
        small = list(map(is_small, [(m, k), (k, n), (m, n)]))
        is_compact = (
            tuning.THINNEST_BLOCKED <= min(m, n) <= max(m, k, n) <= tuning.LONGEST_COMPACT_SIDE
        )
        is_batched = all(small) or (any(small) and not is_compact)
        return k >= tuning.THINNEST_BLOCKED and min(m, n) > 1 and not is_batched

    def _has_parts(self, x: ArrayType, y: ArrayType) -> bool:
        """Whether a blocked product should be cut along its first axis of rows."""
        _, rows, summed, columns = self._runs(x.shape, y.shape)
        if len(rows) < 2 or x.variables or y.variables or not is_floating(x.dtype):
            return False
        m, k, n = map(math.prod, (rows[1:], summed, columns))
        is_large = rows[0] * m * n * x.dtype.itemsize > tuning.LARGEST_UNCUT_PRODUCT
        is_one_block = (
            k <= LONGEST_NARROW_SUM and k * n <= tuning.PRODUCT_DEPTH * tuning.PRODUCT_COLUMNS
        )
        is_tall = m >= max(tuning.FEWEST_ROWS_OF_A_PART, min(k, tuning.PRODUCT_COLUMNS))
        return is_large and is_one_block and is_tall and rows[0] >= tuning.FEWEST_PRODUCT_PARTS

    def is_costly(self, x: ArrayType, y: ArrayType) -> bool:
        _, rows, summed, columns = map(estimate, self._runs(x.shape, y.shape))
        return summed >= 16 and rows * summed * columns >= tuning.PRODUCT_WORTH_SAVING

    def simplify(self, producer: Any, x: Array, y: Array) -> Any:
        # The order of a blocked product depends only on its shapes.
        if self.repeatable and not self._suits_blocking(x.type, y.type):
            return self._sum_of_terms(multiply, [x], [y])
        return multiply(x, y) if x.ndim == y.ndim == self.batch_rank else None

    def axes(self, x: ArrayType, y: ArrayType) -> Axes:
        b, count = self.batch_rank, x.ndim + y.ndim - self.batch_rank - self.summed_rank
        labels: list[Any] = list(range(count))
        if self._suits_blocking(x, y):
            first = b + self._has_parts(x, y)
            labels[first:] = [None] * (count - first)
        elif self._has_fixed_order(x):
            labels[x.ndim - self.summed_rank : x.ndim] = [None] * self.summed_rank
        batch, rows, summed, _ = self._runs(labels[: x.ndim], ())
        columns = labels[x.ndim :]
        return Axes(
            [batch + rows + summed, batch + summed + columns], [batch + rows + columns], add
        )

    def row(self, axes: Axes, label: int, index: Array, *operands: Array) -> Array:
        shared = label in axes.operands[0] and label in axes.operands[-1]
        batched = shared and label in axes.results[0]
        return self.replace(
            batch_rank=self.batch_rank - batched,
            summed_rank=self.summed_rank - (shared and not batched),
        )(*operands)

    def lowers_in_lanes(self, x: ArrayType, y: ArrayType) -> bool:
        m, k, n = map(estimate, self._runs(x.shape, y.shape)[1:])
        keeps_order = min(m, n) > 1 or not self.repeatable  # See `midsize.apply_matrix`.
        return is_floating(x.dtype) and keeps_order and sum_dtype(x.dtype, k) == x.dtype

    def lower(self, context: Any, x: View, y: View) -> View:
        return self._lower(context, self._product, [x], [y])

    def _product(self, ranks: Ranks, x: View, y: View, result: View) -> None:
        """That of one batch entry, into the matrix `result`."""
        right = as_matrix(y, ranks.summed)
        if in_lanes():
            return vectors.multiply(as_matrix(x, ranks.rows), right, result)
        left = left_factor(x, ranks.rows, right)
        return multiply_matrices(left, right, result, in_order=self.repeatable)

    def _lower(
        self, context: Any, kernel: Any, lefts: Sequence[View], rights: Sequence[View]
    ) -> View:
        """Call `kernel` with the ranks, the operands of each batch entry, and its result."""
        b = self.batch_rank
        ranks = Ranks(*map(len, self._runs(lefts[0].shape, rights[0].shape)[1:]))

        def as_matrices(view: View) -> Any:
            return view.merged(*[1] * b, ranks.rows, ranks.columns)

        def row_major(view: View) -> bool:
            if (matrices := as_matrices(view)) is None or in_lanes():
                return matrices is not None
            return libraries.leading_dimension(matrices.at(*[0] * b).T) is not None

        result = context.new_result(accept=row_major)
        memory.for_each_core(b, [*lefts, *rights, as_matrices(result)], partial(kernel, ranks))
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
            Sample(cls(1, 1, repeatable=True), "f64[2,3,n] f64[2,n]"),
        ]


def numpy_product(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    depth = x.shape[-1]
    if (wide := sum_dtype(x.dtype, depth)) == x.dtype:
        return x @ y
    total = np.zeros((*x.shape[:-1], y.shape[-1]), wide)
    for start in range(0, depth, LONGEST_NARROW_SUM):
        span = slice(start, start + LONGEST_NARROW_SUM)
        total += x[..., span] @ y[..., span, :]
    return total


def _unrolled_product(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    def entry(index: tuple[int, ...]) -> Any:
        (a, b), *rest = zip(x[index[:-1]], y[index[:-2]][:, index[-1]], strict=True)
        total = a * b
        for a, b in rest:
            total = multiply_add(a, b, total)
        return total

    return memory.tabulate((*x.shape[:-1], y.shape[-1]), entry)


def matmul(x: Array, y: Array) -> Array:
    """The product of two stacks of matrices with one batch shape."""
    return Dot(x.ndim - 2, 1)(x, y)
