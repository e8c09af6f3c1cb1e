"""The Cholesky factorization and its derivatives."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.base.scipy_extensions import lapack
from plait.engine.core.array import Array
from plait.engine.core.primitive import Linear, Sample, not_linear
from plait.engine.cpu import libraries
from plait.engine.cpu.looped import elimination
from plait.engine.ir import ArrayType
from plait.engine.ir.kinds import is_complex, is_floating
from plait.engine.kernel import control, maths, memory
from plait.engine.kernel.scalars import Complex, constant, convert, lesser, quotient, select
from plait.engine.kernel.views import View
from plait.engine.primitives.contractions.products import matmul
from plait.engine.primitives.conversions import conjugate
from plait.engine.primitives.linalg.base import OnMatrices, beats_a_call, minus_products
from plait.engine.primitives.linalg.matrices import (
    adjoint,
    on_diagonal,
    transposed,
    triangle,
    well_conditioned,
)
from plait.engine.primitives.linalg.triangular import TriangularSolve, minus_product, substitute
from plait.engine.primitives.logic import where

_BLOCK = 96
_TILE = 32


def _real(x: Any) -> Any:
    return x.real if isinstance(x, Complex) else x


def _conjugates(values: np.ndarray) -> list[Any]:
    return [x.conjugate() for x in values]


def _zeros_like(a: np.ndarray) -> np.ndarray:
    return memory.constants(np.zeros(a.shape, a[0, 0].dtype))


def _update_pairs(a: View, below: Any, above: Any, middle: Any) -> None:
    """Replace each entry of a square matrix, by a function of the pair `a[i, j], a[j, i]`, i > j.

    `middle` gets a diagonal entry. Rows are taken in tiles, so that the columns stay in cache.
    """
    n = a.shape[0]

    def tile(t: Any) -> None:
        start = t * _TILE

        def row(r: Any) -> None:
            def pair(c: Any) -> None:
                i, j = start + r, start + c
                values = a[i, j], a[j, i]
                a[i, j], a[j, i] = below(*values), above(*values)

            control.loop(lesser(r, _TILE), pair)

        control.loop(n - start, row)

    control.loop(quotient(n + (_TILE - 1), _TILE), tile)
    control.loop(n, lambda i: a.__setitem__((i, i), middle(a[i, i])))


def _mirror_lower(a: View) -> None:
    _update_pairs(
        a,
        below=lambda x, _: x,
        above=lambda x, _: x.conjugate(),
        middle=lambda x: convert(_real(x), a.dtype),
    )


def _halved_triangle(a: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    return where(on_diagonal(a.type), a * 0.5, triangle(a, True))


def _dense_claim(context: Any, k: int) -> list[View]:
    return [memory.dense(context.claim(k, result=0))]


class Cholesky(OnMatrices):
    """The lower factor of `(a + a.conj().T) / 2` if `symmetrize`, else of `a`'s lower triangle.

    The factor of a matrix that is not positive definite is a triangle of NaN.
    """

    symmetrize: bool

    def result_type(self, a: ArrayType) -> ArrayType:
        return a

    def _entry(self, below: Any, above: Any) -> Any:
        return below * 0.5 + above.conjugate() * 0.5 if self.symmetrize else below

    def evaluate(self, a: np.ndarray) -> Any:
        if a.ndim > 2:  # NumPy takes a stack at once, but refuses all of it for one matrix.
            with contextlib.suppress(np.linalg.LinAlgError):
                factors = np.linalg.cholesky(self._entry(a, a.mT))
                if np.isfinite(factors).all():
                    return factors
        return super().evaluate(a)

    def evaluate_one(self, a: np.ndarray) -> np.ndarray:
        factor, info = lapack("potrf", a.dtype)(self._entry(a, a.T).T, lower=False)
        return factor.T if info == 0 and factor[-1, -1].real > 0 else np.tril(a * np.nan)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        (da,) = tangents
        if self.symmetrize:
            return CholeskyTangent()(result, da * 0.5)
        return CholeskyTangent()(result, _halved_triangle(da))

    def unroll_one(self, a: np.ndarray) -> np.ndarray:
        factor, dtype = _zeros_like(a), a[0, 0].dtype
        for j in range(len(a)):
            row = _conjugates(factor[j, :j])
            pivot = _real(minus_products(a[j, j], factor[j, :j], row))
            root = maths.sqrt(pivot)
            factor[j, j] = convert(root, dtype)
            for i in range(j + 1, len(a)):
                entry = self._entry(a[i, j], a[j, i])
                factor[i, j] = minus_products(entry, factor[i, :j], row) * (1 / root)
        # Any pivot that is not positive leaves the last one negative or NaN.
        for j, i in combinations_with_replacement(range(len(a)), 2):
            factor[i, j] = select(pivot > 0, factor[i, j], libraries.not_a_number(dtype))
        return factor

    def places(self, context: Any) -> list[View]:
        if self.suits_loops(*context.operand_types):
            return [context.claim(0, result=0)]
        return _dense_claim(context, 0)

    def loop_one(self, _: View, a: View) -> None:
        elimination.cholesky(a, self._entry)

    def lower_one(self, _: View, a: View) -> None:
        n, zero, nan = a.shape[0], constant(0, a.dtype), libraries.not_a_number(a.dtype)

        def factorize() -> None:
            _update_pairs(a, self._entry, lambda *_: zero, lambda x: x)
            failed = libraries.lapack("potrf", a.dtype, "U", n, *libraries.with_stride(a.T))
            control.branch(failed | ~(_real(a[n - 1, n - 1]) > 0), spoil, rare=True)

        def spoil() -> None:
            control.loop(n, lambda i: libraries.fill(a.at(i).along(0, 0, i + 1), nan))

        control.branch(n > 0, factorize)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(lambda a: cls(True)(well_conditioned(a)), "f64[n,n]"),
            Sample(lambda a: cls(False)(well_conditioned(a)), "c128[2,n,n]"),
            Sample(lambda a: cls(True)(well_conditioned(a)), "f32[n,4,4]"),
        ]


class _CholeskyDerivative(OnMatrices):
    """Linear in its second operand. The first is lower triangular, with a real diagonal."""

    def result_type(self, factor: ArrayType, x: ArrayType) -> ArrayType:
        return x

    def transpose(self, cotangent: Array, factor: Any, x: Any) -> Sequence[Array | None]:
        if isinstance(factor, Linear):
            raise not_linear(self)
        other = CholeskyTangent() if isinstance(self, CholeskyCotangent) else CholeskyCotangent()
        return None, conjugate(other(factor, conjugate(cotangent)))

    def by_solves(self, factor: Array, x: Array) -> Array:
        """The closed formula, for real matrices."""
        raise NotImplementedError

    def simplify(self, producer: Any, factor: Array, x: Array) -> Any:
        """Where solves are generated, the closed formula's extra work costs less than calls do."""
        order = x.type.shape[-1]
        is_midsize = isinstance(order, int) and order <= tuning.LARGEST_SUBSTITUTED_ORDER
        if (
            not is_midsize
            or not is_floating(x.dtype)
            or beats_a_call(x.type.with_shape((order, order)))
        ):
            return None
        return self.by_solves(factor, x)

    def places(self, context: Any) -> list[View]:
        return _dense_claim(context, 1)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def function(a: Array, x: Array) -> Array:
            return cls()(Cholesky(True)(well_conditioned(a)), x)

        kinds = "f64[n,n]", "c128[n,n]", "f64[2,10,10]"
        return [Sample(function, f"{kind} {kind}") for kind in kinds]


class CholeskyTangent(_CholeskyDerivative):
    """The lower triangular `y`, real on its diagonal, with `y @ L.H + L @ y.H == x + x.H`."""

    def evaluate_one(self, factor: np.ndarray, x: np.ndarray) -> np.ndarray:
        half = substitute(factor, x + x.conj().T, lower=True)
        inner = substitute(factor, half.conj().T, lower=True)
        return factor @ (np.tril(inner, -1) + np.diag(inner.diagonal().real / 2))

    def by_solves(self, factor: Array, x: Array) -> Array:
        solve = TriangularSolve(True)
        inner = solve(factor, transposed(solve(factor, x + transposed(x))))
        return triangle(matmul(factor, _halved_triangle(inner)), True)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return self(primals[0], minus_product(tangents[1], tangents[0], adjoint(result)))

    def unroll_one(self, factor: np.ndarray, x: np.ndarray) -> np.ndarray:
        y = _zeros_like(x)
        for j in range(len(x)):
            scale, row = 1 / _real(factor[j, j]), _conjugates(factor[j, :j])
            middle = _real(minus_products(x[j, j], y[j, :j], row)) * scale
            y[j, j] = convert(middle, x[j, j].dtype)
            for i in range(j + 1, len(x)):
                rest = minus_products(x[i, j] + x[j, i].conjugate(), y[i, :j], row)
                rest = minus_products(rest, factor[i, :j], _conjugates(y[j, :j]))
                y[i, j] = (rest - factor[i, j] * middle) * scale
        return y

    def lower_one(self, factor: View, _: View, x: View) -> None:
        factor, zero = memory.dense(factor), constant(0, x.dtype)
        _update_pairs(
            x, lambda p, q: p + q.conjugate(), lambda *_: zero, lambda p: p + p.conjugate()
        )
        # Read by columns, the two lower triangles are upper ones, of the conjugate problem.
        operands = (*libraries.with_stride(x.T), *libraries.with_stride(factor.T))
        routine = "hegst" if is_complex(x.dtype) else "sygst"
        libraries.lapack(routine, x.dtype, 1, "U", x.shape[0], *operands)
        control.loop(x.shape[0], lambda i: x.__setitem__((i, i), x[i, i] * 0.5))
        libraries.multiply_triangular(factor, x, lower=True)


class CholeskyCotangent(_CholeskyDerivative):
    """The adjoint of `CholeskyTangent`: the Hermitian `w` with `tril(w @ L) == tril(g)`.

    Large matrices go block by block, from the bottom right, in 2n³/3 operations; the closed
    formula takes 4n³.
    """

    def evaluate_one(self, factor: np.ndarray, g: np.ndarray) -> np.ndarray:
        upper = factor.conj().T
        inner = np.tril(upper @ np.tril(g))
        inner = inner + inner.conj().T - np.diag(inner.diagonal().real)
        return substitute(upper, substitute(upper, inner, lower=False).conj().T, lower=False)

    def by_solves(self, factor: Array, g: Array) -> Array:
        upper, solve = transposed(factor), TriangularSolve(False)
        half = _halved_triangle(matmul(upper, triangle(g, True)))
        w = solve(upper, transposed(solve(upper, half)))
        return w + transposed(w)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        d_factor, dg = tangents
        change = dg if d_factor is None else minus_product(dg, result, d_factor)
        return self(primals[0], change)

    def unroll_one(self, factor: np.ndarray, g: np.ndarray) -> np.ndarray:
        w = _zeros_like(g)
        for j in reversed(range(len(g))):
            scale, column = 1 / _real(factor[j, j]), factor[j + 1 :, j]
            for i in range(j + 1, len(g)):
                w[i, j] = minus_products(g[i, j], w[i, j + 1 :], column) * scale
                w[j, i] = w[i, j].conjugate()
            middle = _real(minus_products(g[j, j], w[j, j + 1 :], column)) * scale
            w[j, j] = convert(middle, g[j, j].dtype)
        return w

    def lower_one(self, factor: View, _: View, w: View) -> None:
        factor, n, zero = memory.dense(factor), w.shape[0], constant(0, w.dtype)
        count = quotient(n + (_BLOCK - 1), _BLOCK)

        def block(turn: Any) -> None:
            start = (count - 1 - turn) * _BLOCK
            width = lesser(n - start, _BLOCK)
            done, rest = start + width, n - start - width
            corner, w_corner = (x.window([start, start], [width, width]) for x in (factor, w))
            below, w_below = (x.window([done, start], [rest, width]) for x in (factor, w))
            w_beside = w.window([start, done], [width, rest])
            libraries.subtract_product(w_below, w.window([done, done], [rest, rest]), below)
            libraries.solve_triangular(corner.T, w_below.T, lower=False)
            libraries.copy_adjoint(w_beside, w_below)
            libraries.subtract_product(w_corner, w_beside, below)
            _update_pairs(w_corner, lambda x, _: x, lambda *_: zero, lambda x: x)
            libraries.multiply_triangular(corner, w_corner, lower=True, adjoint=True)
            _mirror_lower(w_corner)
            libraries.solve_triangular(corner, w_corner, lower=True, adjoint=True)
            libraries.solve_triangular(corner.T, w_corner.T, lower=False)

        control.loop(count, block)
