"""QR by Householder reflections, with LAPACK's signs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import add, and_
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.scipy_extensions import lapack
from plait.engine.core.array import Array
from plait.engine.core.expanded import Expanded
from plait.engine.core.primitive import Sample
from plait.engine.cpu import libraries
from plait.engine.cpu.looped import reflections
from plait.engine.ir import ArrayType, Dim
from plait.engine.ir.kinds import is_complex
from plait.engine.kernel import maths, memory
from plait.engine.kernel.scalars import Complex, builtin, constant, convert, greater, select
from plait.engine.kernel.views import View
from plait.engine.primitives.contractions.products import matmul
from plait.engine.primitives.conversions import conjugate
from plait.engine.primitives.linalg.base import OnMatrices
from plait.engine.primitives.linalg.matrices import (
    adjoint,
    first_columns,
    first_rows,
    on_diagonal,
    overlaid,
    padded,
    smaller,
    triangle,
    well_conditioned,
)
from plait.engine.primitives.linalg.triangular import solve_right
from plait.engine.primitives.logic import where

_WORK_PER_COLUMN = 64  # LAPACK blocks by 32 columns or fewer.


def _parts(values: np.ndarray) -> list[Any]:
    return [p for x in values for p in ((x.real, x.imag) if isinstance(x, Complex) else (x,))]


def _length(parts: Sequence[Any]) -> Any:
    """The Euclidean norm, scaled so that no square overflows or vanishes."""
    dtype = parts[0].dtype
    scale = reduce(greater, map(abs, parts), constant(np.finfo(dtype).tiny, dtype))
    scaled = [x * (1 / scale) for x in parts]
    return scale * maths.sqrt(reduce(add, [x * x for x in scaled]))


def _reflect(column: np.ndarray, tail: np.ndarray, tau: Any) -> None:
    """Multiply `column` by `I - tau v v.H`, where `v` is 1 followed by `tail`."""
    overlap = column[0]
    for v, x in zip(tail, column[1:], strict=True):
        overlap = overlap + v.conjugate() * x
    overlap = overlap * tau
    column[0] = column[0] - overlap
    column[1:] = column[1:] - tail * overlap


def _workspace(columns: Any, dtype: np.dtype) -> tuple[View, Any]:
    size = _WORK_PER_COLUMN * greater(columns, 1)
    return memory.empty([size], dtype), size


class Householder(OnMatrices):
    """`R` with the reflectors below it, and the scales of the `steps` reflectors."""

    steps: Dim  # The smaller extent of the matrix.
    multiple_results: ClassVar[bool] = True

    def result_type(self, a: ArrayType) -> Sequence[ArrayType]:
        return a, a.with_shape((*a.shape[:-2], self.steps))

    def evaluate_one(self, a: np.ndarray) -> Any:
        return lapack("geqrf", a.dtype)(a, lwork=_WORK_PER_COLUMN * a.shape[1])[:2]

    def unroll_one(self, a: np.ndarray) -> Any:
        a, dtype = a.copy(), a[0, 0].dtype
        taus = memory.constants(np.zeros(min(a.shape), dtype))
        for k in range(len(taus)):
            head, parts = a[k, k], _parts(a[k:, k])
            if len(parts) == 1:
                break
            aligned = reduce(and_, [x.equals(0) for x in parts[1:]])
            beta = select(aligned, parts[0], builtin("copysign", _length(parts), -parts[0]))
            taus[k] = select(aligned, 0, (beta - head) / beta)
            a[k + 1 :, k] = a[k + 1 :, k] * (1 / select(aligned, 1, head - beta))
            a[k, k] = convert(beta, dtype)
            for j in range(k + 1, a.shape[1]):
                _reflect(a[k:, j], a[k + 1 :, k], taus[k].conjugate())
        return a, taus

    def loop_one(self, a: View, packed: View, taus: View) -> None:
        memory.copy(packed, a)
        reflections.householder(packed, taus)

    def lower_one(self, a: View, packed: View, taus: View) -> None:
        memory.copy(packed, a)
        arguments = (*libraries.with_stride(packed), taus, *_workspace(a.shape[1], a.dtype))
        libraries.lapack("geqrf", a.dtype, *a.shape, *arguments)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        # It has no derivative, which the tests expect of anything with inexact operands.
        return [Sample(lambda a: householder(a * 0.25), "i64[n,4]", -9, 9)]


def householder(a: Array) -> tuple[Array, Array]:
    return Householder(smaller(*a.type.shape[-2:]))(a)


class ReflectorProduct(OnMatrices):
    """The first `columns` columns, no fewer than there are reflectors, of their product."""

    columns: Dim

    def result_type(self, packed: ArrayType, taus: ArrayType) -> ArrayType:
        return packed.with_shape((*packed.shape[:-1], self.columns))

    def _routine(self, dtype: np.dtype) -> str:
        return "ungqr" if is_complex(dtype) else "orgqr"

    def evaluate_one(self, packed: np.ndarray, taus: np.ndarray) -> np.ndarray:
        columns: Any = self.columns
        q = np.eye(len(packed), columns, dtype=packed.dtype, order="F")
        q[:, : len(taus)] = packed[:, : len(taus)]
        if not q.size or not taus.size:
            return q
        return lapack(self._routine(q.dtype), q.dtype)(
            q, taus, _WORK_PER_COLUMN * columns, overwrite_a=True
        )[0]

    def unroll_one(self, packed: np.ndarray, taus: np.ndarray) -> np.ndarray:
        columns: Any = self.columns
        q = memory.constants(np.eye(len(packed), columns, dtype=packed[0, 0].dtype))
        for k in reversed(range(len(taus))):
            tail = packed[k + 1 :, k]
            q[k, k], q[k + 1 :, k] = 1 - taus[k], tail * -taus[k]
            for j in range(k + 1, columns):
                _reflect(q[k:, j], tail, taus[k])
        return q

    def loop_one(self, packed: View, taus: View, q: View) -> None:
        reflections.set_identity(q.T)
        reflections.apply_reflectors(q.T, packed, taus)

    def lower_one(self, packed: View, taus: View, q: View) -> None:
        count, routine = taus.shape[0], self._routine(q.dtype)
        memory.copy(q.along(1, 0, count), packed.along(1, 0, count))
        arguments = (
            *libraries.with_stride(q),
            memory.dense(taus),
            *_workspace(q.shape[1], q.dtype),
        )
        libraries.lapack(routine, q.dtype, *q.shape, count, *arguments)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda a: cls(a.type.shape[0])(*householder(a * 0.25)), "i64[n,2]", -9, 9)]


def complement_tangent(whole: Array, count: Dim, d_first: Array) -> Array:
    """The tangent of a unitary matrix, from that of its first columns: the rest turn the least."""
    if whole.type.shape[-1] == count:
        return d_first
    rest = matmul(first_columns(whole, count), matmul(adjoint(d_first), whole))
    return overlaid(-rest, d_first)


class Qr(Expanded, OnMatrices):
    """`Q` and `R`. A `complete` `Q` is square; otherwise it has `steps` columns."""

    steps: Dim  # The smaller extent of the matrix.
    complete: bool
    multiple_results: ClassVar[bool] = True

    def result_type(self, a: ArrayType) -> Sequence[ArrayType]:
        *stack, m, n = a.shape
        inner = m if self.complete else self.steps
        return a.with_shape((*stack, m, inner)), a.with_shape((*stack, inner, n))

    def expand(self, a: Array) -> Any:
        packed, taus = Householder(self.steps)(a)
        inner = self.result_type(a.type)[0].shape[-1]
        r = triangle(first_rows(packed, inner), lower=False)
        return ReflectorProduct(inner)(packed, taus), r

    def tangent(self, results: Any, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        (da,), k = tangents, self.steps
        q, r = first_columns(results[0], k), first_rows(results[1], k)
        over_r = solve_right(first_columns(r, k), first_columns(da, k), lower=False)
        inner = matmul(adjoint(q), over_r)
        below = triangle(inner, lower=True, strict=True)
        rotation = below - adjoint(below)
        if is_complex(da.dtype):  # The diagonal of R stays real.
            rotation = where(on_diagonal(inner.type), (inner - conjugate(inner)) * 0.5, rotation)
        dq = over_r + matmul(q, rotation - inner)
        dr = triangle(matmul(adjoint(q), da) - matmul(rotation, r), lower=False)
        return complement_tangent(results[0], k, dq), padded(dr, results[1].type)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(lambda a: qr(well_conditioned(a), complete=True), "f32[2,n,n]"),
            Sample(qr, "f64[n,4]"),
            Sample(qr, "c128[4,n]"),
            Sample(lambda a: qr(a, complete=True), "f64[n,4,3]"),
        ]


def qr(a: Array, complete: bool = False) -> tuple[Array, Array]:
    return Qr(smaller(*a.type.shape[-2:]), complete)(a)
