"""LU with partial pivoting, and the solves and log-determinants that share it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.scipy_extensions import lapack
from plait.engine.core.array import Array
from plait.engine.core.expanded import Expanded
from plait.engine.core.primitive import Sample
from plait.engine.cpu import libraries
from plait.engine.cpu.looped import elimination, vectors
from plait.engine.ir import INDEX, ArrayType, Dim
from plait.engine.ir.kinds import is_complex
from plait.engine.kernel import control, memory
from plait.engine.kernel.scalars import Complex, constant, convert, lift, real_dtype, select
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import absolute, multiply, sign
from plait.engine.primitives.contractions.products import matmul
from plait.engine.primitives.conversions import converted, real_part, stop_gradient
from plait.engine.primitives.elementary import log
from plait.engine.primitives.linalg.base import (
    LARGEST_ACROSS_STACK,
    PIVOT,
    OnColumns,
    OnMatrices,
)
from plait.engine.primitives.linalg.matrices import (
    diagonal,
    first_columns,
    first_rows,
    identity,
    padded,
    smaller,
    transposed,
    triangle,
    well_conditioned,
)
from plait.engine.primitives.linalg.triangular import TriangularSolve, minus_product, solve_right
from plait.engine.primitives.logic import equal, where
from plait.engine.primitives.reductions import reduce_sum, reduce_with
from plait.engine.primitives.shapes import iota


def _exchange(rows: np.ndarray, k: int, pivot: Any) -> None:
    """Swap row `k` with row `pivot`, which is not above it, among registers."""
    for i in range(k + 1, len(rows)):
        hit = pivot.equals(i)
        for j in np.ndindex(*rows.shape[1:]):
            upper, lower = rows[(k, *j)], rows[(i, *j)]
            rows[(k, *j)], rows[(i, *j)] = select(hit, lower, upper), select(hit, upper, lower)


def _pivot_size(x: Any) -> Any:
    return abs(x.real) + abs(x.imag) if isinstance(x, Complex) else abs(x)


class Lu(OnMatrices):
    """Both triangular factors in one matrix, and for each of `steps` rows the one swapped in."""

    steps: Dim  # The smaller extent of the matrix.
    multiple_results: ClassVar[bool] = True

    def result_type(self, a: ArrayType) -> Sequence[ArrayType]:
        return a, ArrayType((*a.shape[:-2], self.steps), PIVOT)

    def evaluate(self, a: np.ndarray) -> Any:
        if a.ndim == 2 or a.size < 1000 or max(a.shape[-2:]) > LARGEST_ACROSS_STACK:
            return super().evaluate(a)
        # Many small matrices: eliminate in all of them at once.
        work = a.reshape(-1, *a.shape[-2:]).copy()
        each, pivots = np.arange(len(work)), []
        for k in range(min(a.shape[-2:])):
            column = work[:, k:, k]
            pivots.append(pivot := k + np.argmax(abs(column.real) + abs(column.imag), axis=1))
            work[each, k], work[each, pivot] = work[each, pivot], work[each, k]
            column[:, 1:] *= np.where(column[:, :1] == 0, 1, 1 / column[:, :1])
            work[:, k + 1 :, k + 1 :] -= column[:, 1:, None] * work[:, k, None, k + 1 :]
        return work.reshape(a.shape), np.stack(pivots, -1).reshape(*a.shape[:-2], -1)

    def evaluate_one(self, a: np.ndarray) -> Any:
        return lapack("getrf", a.dtype)(a)[:2]

    def tangent(self, results: Any, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        (packed, pivots), k = results, self.steps
        da = SwapRows()(pivots, tangents[0])
        lower, upper = unpacked(packed, k)
        square = first_rows(first_columns(packed, k), k)
        over_upper = solve_right(square, first_columns(da, k), lower=False)
        over_lower = TriangularSolve(True, unit=True)(square, first_rows(da, k))
        over_both = TriangularSolve(True, unit=True)(square, first_rows(over_upper, k))
        d_lower = over_upper - matmul(lower, triangle(over_both, lower=False))
        d_upper = over_lower - matmul(triangle(over_both, lower=True, strict=True), upper)
        parts = triangle(d_lower, lower=True, strict=True), triangle(d_upper, lower=False)
        return padded(parts[0], packed.type) + padded(parts[1], packed.type), None

    def unroll_one(self, a: np.ndarray) -> Any:
        a, pivots = a.copy(), np.empty(min(a.shape), object)
        for k in range(len(pivots)):
            pivots[k], largest = constant(k, PIVOT), _pivot_size(a[k, k])
            for i in range(k + 1, len(a)):
                larger = largest < (size := _pivot_size(a[i, k]))
                pivots[k], largest = select(larger, i, pivots[k]), select(larger, size, largest)
            _exchange(a, k, pivots[k])
            # Solves share this division. Below a pivot of zero there are only zeros.
            scale = select(a[k, k].equals(0), 1, 1 / a[k, k])
            for i in range(k + 1, len(a)):
                a[i, k] = a[i, k] * scale
                for j in range(k + 1, a.shape[1]):
                    # Not fused, so that proportional rows cancel, as in LAPACK.
                    a[i, j] = a[i, j] - a[i, k] * a[k, j]
        return a, pivots

    def places(self, context: Any) -> list[View]:
        if self.suits_loops(*context.operand_types):
            return [context.claim(0, result=0), context.new_result(1)]
        return super().places(context)

    def loop_one(self, _: View, packed: View, pivots: View) -> None:
        elimination.lu(packed, pivots)

    def lower_one(self, a: View, packed: View, pivots: View) -> None:
        memory.copy(packed, a)
        libraries.lapack("getrf", a.dtype, *a.shape, *libraries.with_stride(packed), pivots)
        control.loop(pivots.shape[0], lambda i: pivots.__setitem__(i, pivots[i] - 1))

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lu, spec) for spec in ("f64[n,n]", "c128[2,n,4]", "f64[3,n]", "f64[n,3,3]")]


def lu(a: Array) -> tuple[Array, Array]:
    return Lu(smaller(*a.type.shape[-2:]))(a)


def unpacked(packed: Array, steps: Dim) -> tuple[Array, Array]:
    """The unit lower and the upper factor."""
    lower = triangle(first_columns(packed, steps), lower=True, strict=True)
    return lower + identity(lower.type), triangle(first_rows(packed, steps), lower=False)


class SwapRows(OnColumns):
    """Swap each row `k` with row `pivots[k]`, which is in range and not above it, or `undo` it."""

    undo: bool = False
    core_rank: ClassVar[int] = 1

    def result_type(self, pivots: ArrayType, b: ArrayType) -> ArrayType:
        return b

    def _order(self, steps: int) -> range:
        return range(steps)[:: -1 if self.undo else 1]

    def evaluate(self, pivots: np.ndarray, b: np.ndarray) -> np.ndarray:
        stack: Any = np.indices(pivots.shape[:-1], sparse=True)
        rows = np.broadcast_to(np.arange(b.shape[len(stack)]), b.shape[: pivots.ndim]).copy()
        for k in self._order(pivots.shape[-1]):
            here, there = (*stack, k), (*stack, pivots[..., k])
            rows[here], rows[there] = rows[there], rows[here]
        return b[(*(index[..., None] for index in stack), rows)]

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return self(primals[0], tangents[1])

    def transposed_map(self, cotangent: Array, pivots: Array) -> Array:
        return SwapRows(not self.undo)(pivots, cotangent)

    def is_costly(self, *operands: ArrayType) -> bool:
        return False

    def unroll_one(self, pivots: np.ndarray, b: np.ndarray) -> np.ndarray:
        b = b.copy()
        for k in self._order(len(pivots)):
            _exchange(b, k, pivots[k])
        return b

    def places(self, context: Any) -> list[View]:
        return [context.claim(1, result=0)]

    def lowers_in_lanes(self, *operands: ArrayType) -> bool:
        return True

    def lower_one(self, pivots: View, _: View, b: View) -> None:
        def step(turn: Any) -> None:
            k = pivots.shape[0] - 1 - turn if self.undo else turn
            vectors.exchange_rows([b], lift(k), convert(pivots[k], INDEX))

        control.loop(pivots.shape[0], step)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(lambda a, b: cls()(lu(a)[1], b), "f64[n,n] f64[n,2]"),
            Sample(lambda a, b: cls(undo=True)(lu(a)[1], b), "f64[2,n,3] c64[2,n]"),
        ]


def lu_solve(packed: Array, pivots: Array, b: Array, transpose: bool = False) -> Array:
    if not transpose:
        halfway = TriangularSolve(True, unit=True)(packed, SwapRows()(pivots, b))
        return TriangularSolve(False)(packed, halfway)
    packed = transposed(packed)
    halfway = TriangularSolve(True)(packed, b)
    return SwapRows(undo=True)(pivots, TriangularSolve(False, unit=True)(packed, halfway))


def factored(a: Array) -> tuple[Array, Array, Array]:
    """`a` and its factors, as the operands of a primitive whose derivative goes through `a` alone.

    Differentiating the factors would cost more, and fail where a pivot is zero.
    """
    return a, *lu(stop_gradient(a))


class Solve(Expanded, OnColumns):
    """`x` with `a @ x == b`, or with the transpose of `a`. The operands are `*factored(a), b`."""

    flipped: bool = False

    def expand(self, a: Array, packed: Array, pivots: Array, b: Array) -> Array:
        return lu_solve(packed, pivots, b, self.flipped)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        da, db = tangents[0], tangents[-1]
        if da is not None and self.flipped:
            da = transposed(da)
        residual = minus_product(db, da, result)
        return None if residual is None else self(*primals[:-1], residual)

    def transposed_map(self, cotangent: Array, *factors: Array) -> Array:
        return Solve(not self.flipped)(*factors, cotangent)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(lambda a, b: solve(well_conditioned(a), b), "f64[n,n] f64[n]"),
            Sample(
                lambda a, b: cls(True)(*factored(well_conditioned(a)), b), "c128[n,n] c128[n,2]"
            ),
            Sample(lambda a, b: solve(well_conditioned(a), b), "f32[n,4,4] f32[n,4,2]"),
        ]


def solve(a: Array, b: Array) -> Array:
    return Solve()(*factored(a), b)


def signed_pivots(packed: Array, pivots: Array) -> Array:
    """Numbers whose product is the determinant."""
    entries = diagonal(packed)
    stayed = equal(pivots, converted(iota(pivots.type.shape, pivots.ndim - 1), PIVOT))
    return where(stayed, entries, -entries)


class LogDeterminant(Expanded, OnMatrices):
    """The determinant's sign or phase, and the logarithm of its modulus, from `factored(a)`."""

    multiple_results: ClassVar[bool] = True

    def result_type(self, a: ArrayType, *_: ArrayType) -> Sequence[ArrayType]:
        return a.with_shape(a.shape[:-2]), ArrayType(a.shape[:-2], real_dtype(a.dtype))

    def expand(self, a: Array, packed: Array, pivots: Array) -> Any:
        entries, last = signed_pivots(packed, pivots), [a.ndim - 2]
        sizes = absolute(diagonal(packed))
        if is_complex(a.dtype):
            signs = entries / converted(where(equal(sizes, 0), 1, sizes), a.dtype)
        else:
            signs = sign(entries)
        return reduce_with(multiply, signs, last), reduce_sum(log(sizes), last)

    def tangent(self, results: Any, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        a, da = primals[0], tangents[0]
        if da is None:
            return None, None
        slopes = Solve(flipped=True)(*primals, identity(a.type))
        change = reduce_sum(slopes * da, [a.ndim - 2, a.ndim - 1])
        if not is_complex(a.dtype):
            return None, change
        growth = real_part(change)
        return (change - converted(growth, a.dtype)) * results[0], growth

    def is_costly(self, *operands: ArrayType) -> bool:
        return False

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda a: cls()(*factored(a)), spec) for spec in ("f64[n,n]", "c128[n,3,3]")]
