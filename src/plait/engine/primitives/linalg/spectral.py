"""Eigenvalues and singular values. Input that is not finite gives NaN, and never reaches LAPACK."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.dtypes import FLOAT, complex_dtype
from plait.engine.base.scipy_extensions import lapack
from plait.engine.core.array import Array
from plait.engine.core.primitive import Sample
from plait.engine.cpu import libraries
from plait.engine.cpu.looped import eigenvalues, iteration, singular_values
from plait.engine.ir import BOOL, INDEX, ArrayType, Dim
from plait.engine.ir.kinds import is_complex
from plait.engine.ir.types import estimate
from plait.engine.kernel import control, memory
from plait.engine.kernel.instructions import INT32
from plait.engine.kernel.scalars import (
    Complex,
    constant,
    convert,
    greater,
    lesser,
    real_dtype,
    select,
)
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import absolute, maximum, minimum
from plait.engine.primitives.contractions.products import matmul
from plait.engine.primitives.conversions import conjugate, converted, real_part
from plait.engine.primitives.functions.undefined import undefined_where
from plait.engine.primitives.linalg.base import OnMatrices
from plait.engine.primitives.linalg.lu import solve
from plait.engine.primitives.linalg.matrices import (
    adjoint,
    diagonal,
    first_columns,
    hermitian_from_lower,
    per_column,
    per_row,
    smaller,
    well_conditioned,
)
from plait.engine.primitives.linalg.qr import complement_tangent
from plait.engine.primitives.linalg.ties import (
    are_defective,
    are_null,
    over_gaps,
    over_values,
    ties,
)
from plait.engine.primitives.logic import equal, where
from plait.engine.primitives.reductions import reduce_sum, reduce_with
from plait.engine.primitives.shapes import iota


class NeedsFinite(OnMatrices):
    """`factorize` gives the results for finite matrices, or `None` if it fails."""

    multiple_results: ClassVar[bool] = True
    factorize: ClassVar[Callable[..., Any]]

    def evaluate_one(self, *operands: np.ndarray) -> Any:
        finite = all(np.isfinite(x).all() for x in operands)
        if finite and (results := self.factorize(*operands)) is not None:
            return results
        types = self.result_type(*[ArrayType(x.shape, x.dtype) for x in operands])
        return [np.full(x.shape, np.nan if x.is_inexact else 0, x.dtype) for x in types]

    def is_costly(self, *operands: ArrayType) -> bool:
        return True

    def suits_loops(self, a: ArrayType, *others: ArrayType) -> bool:
        order = min(estimate([n]) for n in a.shape[-2:])
        has_vectors = len(self.result_type(a, *others)) > 1
        keeps_signs = order <= iteration.LARGEST_ORDER_WITH_VECTORS or not has_vectors
        return keeps_signs and super().suits_loops(a, *others)


def _unless_failed(a: View, factorize: Callable[[], Any], results: Sequence[View]) -> None:
    """Run `factorize` if the dense `a` is finite. The results are NaN if not, or if it fails."""
    entries = a.restride([a.size], [1])

    def scan(i: Any, finite: Any) -> Any:
        return [finite & (entries[i] - entries[i]).equals(0)]

    def spoil() -> None:
        for result in results:
            libraries.fill(result, libraries.not_a_number(result.dtype))

    (finite,) = control.loop(a.size, scan, [constant(True, BOOL)])
    (failed,) = control.branch(finite, lambda: [factorize()], lambda: [constant(True, BOOL)])
    control.branch(failed, spoil, rare=True)


def _with_workspace(call: Callable[..., Any], a: View) -> Any:
    """`call(work, size)` for the matrix `a`, after a first call that asks for the best size.

    The size has a limit, so that exported code can set memory aside. That is more than the least
    that each routine takes, with room for blocks of 128 rows and columns.
    """
    wanted, order = memory.empty((), a.dtype), lesser(*a.shape)
    call(wanted, -1)
    # Single precision can round the size down.
    best = convert(convert(wanted[()], np.float64) * (1 + 1e-6), INDEX) + 1
    size = lesser(best, 5 * order * order + 256 * (a.shape[0] + a.shape[1]) + 8192)
    return call(memory.empty([size], a.dtype), size)


def _column_sums(x: Array) -> Array:
    return reduce_sum(x, [x.ndim - 2])


class Eigh(NeedsFinite):
    """The ascending eigenvalues, and perhaps `vectors`, of a Hermitian matrix's lower triangle."""

    vectors: bool

    def result_type(self, a: ArrayType) -> Sequence[ArrayType]:
        return [ArrayType(a.shape[:-1], real_dtype(a.dtype)), a][: 1 + self.vectors]

    def _routine(self, dtype: np.dtype) -> str:
        return "heevd" if is_complex(dtype) else "syevd"

    def evaluate_one(self, a: np.ndarray) -> Any:
        return super().evaluate_one(np.tril(a))

    def factorize(self, a: np.ndarray) -> Any:
        *results, info = lapack(self._routine(a.dtype), a.dtype)(a, self.vectors, lower=True)
        return None if info else results[: 1 + self.vectors]

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (a,), da = primals, hermitian_from_lower(tangents[0])
        w, v = Eigh(True)(a)
        moved = matmul(da, v)
        dw = real_part(_column_sums(conjugate(v) * moved))
        if not self.vectors:
            return [w], [dw]
        blocks = matmul(adjoint(v), matmul(hermitian_from_lower(a), v))
        turn = over_gaps(w, w, blocks, blocks, matmul(adjoint(v), moved), ties(w))
        return [w, v], [dw, matmul(v, turn)]

    def loop_one(self, a: View, w: View, *vectors: View) -> None:
        eigenvalues.eigh(a, w, *vectors)

    def lower_one(self, a: View, w: View, *vectors: View) -> None:
        n, dtype = a.shape[0], a.dtype
        v = vectors[0] if vectors else memory.empty(a.shape, dtype).T
        memory.copy(v, a)
        control.loop(n, lambda j: libraries.fill(v.T.at(j).along(0, 0, j), constant(0, dtype)))
        extras = [(5 * n + 3, INT32)]
        if is_complex(dtype):
            extras.insert(0, (2 * n * n * int(self.vectors) + 5 * n + 1, w.dtype))
        scratch = [part for size, kind in extras for part in (memory.empty([size], kind), size)]
        problem = ("V" if self.vectors else "N", "L", n, *libraries.with_stride(v), w)

        def call(*work: Any) -> Any:
            return libraries.lapack(self._routine(dtype), dtype, *problem, *work, *scratch)

        _unless_failed(v, lambda: _with_workspace(call, v), [w, *vectors])

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def rebuilt(a: Array) -> Any:
            w, v = cls(True)(a)
            return w, _weighted_product(v, converted(w * w, v.dtype), adjoint(v))

        return [
            Sample(rebuilt, "f64[n,n]"),
            Sample(rebuilt, "c128[2,n,n]"),
            Sample(cls(False), "f32[n,n]"),
        ]


def _weighted_product(left: Array, weights: Array, right: Array) -> Array:
    """For samples, which must not depend on the phases of vectors."""
    return matmul(left * per_column(weights, left.type.shape[-2]), right)


class Svd(NeedsFinite):
    """The `count` descending singular values, and perhaps `U` and `V`, which may be `complete`."""

    count: Dim  # The smaller extent of the matrix.
    vectors: bool
    complete: bool = False

    def result_type(self, a: ArrayType) -> Sequence[ArrayType]:
        stack = a.shape[:-2]
        sides = [
            a.with_shape((*stack, n, n if self.complete else self.count)) for n in a.shape[-2:]
        ]
        return [ArrayType((*stack, self.count), real_dtype(a.dtype)), *sides * self.vectors]

    def factorize(self, a: np.ndarray) -> Any:
        if not a.size:
            return [np.empty(0), *map(np.eye, a.shape)]
        options = {"compute_uv": self.vectors, "full_matrices": self.complete}
        size = lapack("gesdd_lwork", a.dtype)(*a.shape, **options)[0].real
        u, s, vh, info = lapack("gesdd", a.dtype)(a, lwork=int(size * (1 + 1e-6)) + 1, **options)
        return None if info else [s, u, vh.conj().T] if self.vectors else [s]

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (a,), (da,), k = primals, tangents, self.count
        s, *whole = self.replace(vectors=True)(a)
        u, v = (first_columns(x, k) for x in whole)
        moved = matmul(da, v)
        ds = real_part(_column_sums(conjugate(u) * moved))
        if not self.vectors:
            return [s], [ds]
        blocks, inner = matmul(adjoint(u), matmul(a, v)), matmul(adjoint(u), moved)
        alike = over_gaps(s, s, blocks, blocks, (inner + adjoint(inner)) * 0.5, ties(s))
        both_null = minimum(per_row(are_null(s), k), per_column(are_null(s), k))
        opposed = over_gaps(-s, s, -blocks, blocks, (inner - adjoint(inner)) * 0.5, both_null)

        def tangent_of(side: Array, turn: Array, image: Array, along: Array) -> Array:
            inside = matmul(side, turn)
            if side.type.shape[-2] == k:
                return inside
            return inside + over_values(s, blocks, image - matmul(side, along))

        du = tangent_of(u, alike + opposed, moved, inner)
        dv = tangent_of(v, alike - opposed, matmul(adjoint(da), u), adjoint(inner))
        return [s, *whole], [ds, *map(complement_tangent, whole, (k, k), (du, dv))]

    def loop_one(self, a: View, s: View, *vectors: View) -> None:
        singular_values.svd(a, s, *vectors)

    def lower_one(self, a: View, s: View, *vectors: View) -> None:
        (m, n), k, dtype = a.shape, s.shape[0], a.dtype
        copy, unused = memory.duplicate(a.T).T, memory.empty([1, 1], dtype)
        u, vh = (
            (vectors[0], memory.empty(vectors[1].shape, dtype).T) if vectors else (unused, unused)
        )
        scratch = [memory.empty([8 * k + 1], INT32)]
        if is_complex(dtype):
            size = k * (5 * k + 2 * greater(m, n) + 7) if vectors else 7 * k
            scratch.insert(0, memory.empty([size + 1], s.dtype))
        job = "A" if self.complete else "S" if vectors else "N"
        matrices = (
            *libraries.with_stride(copy),
            s,
            *libraries.with_stride(u),
            *libraries.with_stride(vh),
        )

        def call(*work: Any) -> Any:
            return libraries.lapack("gesdd", dtype, job, m, n, *matrices, *work, *scratch)

        def factorize() -> Any:
            if self.complete:
                control.branch(k < 1, lambda: _set_identities(u, vh))
            failed = _with_workspace(call, copy)
            if vectors:
                libraries.copy_adjoint(vectors[1], vh)
            return failed

        _unless_failed(copy, factorize, [s, *vectors])

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def rebuilt(a: Array, complete: bool = False) -> Any:
            s, *sides = svd(a, complete=complete)
            u, v = (first_columns(x, s.type.shape[-1]) for x in sides)
            squares = [matmul(x, adjoint(x)) for x in sides]
            return s, _weighted_product(u, converted(s * s, a.dtype), adjoint(v)), *squares

        return [
            Sample(rebuilt, "f64[n,4]"),
            Sample(lambda a: rebuilt(a, complete=True), "c128[2,4,n]"),
            Sample(lambda a: svd(a, vectors=False), "f32[n,n]"),
        ]


def _set_identities(*matrices: View) -> None:
    """LAPACK writes nothing for a matrix without entries."""
    for x in matrices:
        libraries.fill(x, constant(0, x.dtype))
        libraries.fill(x.restride(x.shape[:1], [sum(x.strides)]), constant(1, x.dtype))


def svd(a: Array, vectors: bool = True, complete: bool = False) -> tuple[Array, ...]:
    return Svd(smaller(*a.type.shape[-2:]), vectors, complete and vectors)(a)


def _copy_converted(target: View, source: View) -> None:
    memory.for_each([target, source], lambda to, x: to.__setitem__((), convert(x[()], to.dtype)))


def _join_pairs(real: View, imag: View, packed: View, w: View, *vectors: View) -> None:
    """For a conjugate pair, two columns of `packed` hold the parts of the first one's vector."""

    def column(j: Any) -> None:
        w[j] = convert(Complex(real[j], imag[j]), w.dtype)
        is_first, is_second = imag[j] > 0, imag[j] < 0
        left, right = j - convert(is_second, INDEX), j + convert(is_first, INDEX)

        def entry(i: Any) -> None:
            part = select(is_first, packed[i, right], select(is_second, -packed[i, right], 0))
            vectors[0][i, j] = convert(Complex(packed[i, left], part), w.dtype)

        if vectors:
            control.loop(w.shape[0], entry)

    control.loop(w.shape[0], column)


class Eig(NeedsFinite):
    """Complex eigenvalues, and perhaps right `vectors`: of length 1, their largest entry real."""

    vectors: bool

    def result_type(self, a: ArrayType) -> Sequence[ArrayType]:
        a = a.with_dtype(complex_dtype(a.dtype))
        return [a.with_shape(a.shape[:-1]), a][: 1 + self.vectors]

    def factorize(self, a: np.ndarray) -> Any:
        try:
            return np.linalg.eig(a) if self.vectors else [np.linalg.eigvals(a)]
        except np.linalg.LinAlgError:
            return None

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        w, v = Eig(True)(*primals)
        blocks, inner = (solve(v, matmul(converted(x, v.dtype), v)) for x in (*primals, *tangents))
        dw = undefined_where(are_defective(w, v), diagonal(inner))
        if not self.vectors:
            return [w], [dw]
        dv = matmul(v, over_gaps(w, w, blocks, blocks, inner, ties(w)))
        stretch = converted(real_part(_column_sums(conjugate(v) * dv)), v.dtype)
        chosen = _anchors(v)
        ratio = _column_sums(where(chosen, dv, 0)) / _column_sums(where(chosen, v, 0))
        drift = stretch + (ratio - conjugate(ratio)) * 0.5
        return [w, v], [dw, dv - v * per_column(drift, v.type.shape[-2])]

    def lower_one(self, a: View, w: View, *vectors: View) -> None:
        """In double precision, as NumPy works."""
        n, is_real = a.shape[0], not is_complex(a.dtype)
        dtype = FLOAT if is_real else complex_dtype(FLOAT)
        copy, unused = memory.empty(a.shape, dtype).T, memory.empty([1, 1], dtype)
        _copy_converted(copy, a)
        values = [memory.empty([n], dtype) for _ in range(1 + is_real)]
        right = memory.empty(a.shape, dtype).T if vectors else unused
        scratch = [] if is_real else [memory.empty([2 * n + 1], FLOAT)]
        problem = ("N", "V" if vectors else "N", n, *libraries.with_stride(copy), *values)
        sides = (*libraries.with_stride(unused), *libraries.with_stride(right))

        def call(*work: Any) -> Any:
            return libraries.lapack("geev", dtype, *problem, *sides, *work, *scratch)

        def factorize() -> Any:
            failed = _with_workspace(call, copy)
            if is_real:
                control.branch(failed, list, lambda: _join_pairs(*values, right, w, *vectors))
            else:
                for target, source in zip((w, *vectors), (*values, right), strict=False):
                    _copy_converted(target, source)
            return failed

        _unless_failed(copy, factorize, [w, *vectors])

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(True), "f64[n,n]"),
            Sample(cls(True), "c128[2,n,n]"),
            Sample(lambda a: cls(False)(well_conditioned(a)), "f32[n,n]"),
        ]


def _anchors(v: Array) -> Array:
    """The entry of each column that LAPACK has made real."""
    down, n = v.ndim - 2, v.type.shape[-2]
    sizes, rows = absolute(real_part(v)), iota(v.type.shape, v.ndim - 2)
    largest = equal(sizes, per_column(reduce_with(maximum, sizes, [down]), n))
    first = reduce_with(minimum, where(largest, rows, np.iinfo(INDEX).max), [down])
    return equal(rows, per_column(first, n))
