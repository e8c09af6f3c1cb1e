"""Triangular systems."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine.base.scipy_extensions import blas
from plait.engine.core.array import Array
from plait.engine.core.primitive import Sample
from plait.engine.cpu import libraries, midsize
from plait.engine.cpu.looped import elimination
from plait.engine.kernel import memory
from plait.engine.kernel.control import in_lanes
from plait.engine.kernel.views import View, same
from plait.engine.primitives.arithmetic import add_cotangents
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.linalg.base import LARGEST_ACROSS_STACK, OnColumns
from plait.engine.primitives.linalg.matrices import transposed, triangle, well_conditioned


def minus_product(total: Array | None, a: Array | None, x: Array) -> Any:
    """`total - a @ x`, where `None` is a zero and `x` has any number of axes for its columns."""
    return add_cotangents(total, None if a is None else Dot(a.ndim - 2, 1)(a, -x))


def substitute(a: np.ndarray, b: np.ndarray, lower: bool, unit: bool = False) -> np.ndarray:
    """Solve one system in NumPy. Unlike LAPACK, BLAS goes on when the matrix is singular."""
    trsm = blas("trsm", b.dtype)
    flip = not a.flags.f_contiguous
    options = {"lower": lower != flip, "trans_a": not flip, "diag": unit, "side": 1}
    return trsm(1, a.T if flip else a, b.reshape(len(b), -1).T, **options).T.reshape(b.shape)


class TriangularSolve(OnColumns):
    """`x` with `a @ x == b`. It reads one triangle of `a`, and takes a `unit` diagonal as ones."""

    lower_triangle: bool
    unit: bool = False

    def _steps(self, n: int) -> list[tuple[int, Sequence[int]]]:
        """Each row in the order of solution, with the rows that are known by then."""
        order = range(n) if self.lower_triangle else range(n - 1, -1, -1)
        return [(row, order[:turn]) for turn, row in enumerate(order)]

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> Any:
        n, rank = a.shape[-1], a.ndim - 2
        if not rank or n > LARGEST_ACROSS_STACK:
            return super().evaluate(a, b)
        # With the stack's axes last, the inline code works on all matrices at once.
        stack, last = range(rank), range(-rank, 0)
        return np.moveaxis(
            self.unroll_one(*(np.moveaxis(x, stack, last) for x in (a, b))), last, stack
        )

    def evaluate_one(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return substitute(a, b, self.lower_triangle, self.unit)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        da, db = tangents
        read = None if da is None else triangle(da, self.lower_triangle, strict=self.unit)
        return self(primals[0], minus_product(db, read, result))

    def transposed_map(self, cotangent: Array, a: Array) -> Array:
        return self.replace(lower_triangle=not self.lower_triangle)(transposed(a), cotangent)

    def unroll_one(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        x = b.copy()
        for i, known in self._steps(len(a)):
            for j in known:
                x[i] = x[i] - x[j] * a[i, j]
            if not self.unit:  # All columns, and all solves with this matrix, share the division.
                x[i] = x[i] * (1 / a[i, i])
        return x

    def places(self, context: Any) -> list[View]:
        b, rank = context.claim(1, result=0), context.operand_types[0].ndim - 2
        matrix = _as_matrix(b.at(*[0] * rank))
        if matrix is None or in_lanes():
            suits = matrix is not None
        elif midsize.can_substitute(matrix):
            suits = same(matrix.strides[1], 1)
        else:
            suits = libraries.is_readable(matrix)
        return [b if suits else memory.duplicate(b)]

    def loop_one(self, a: View, b: View, x: View) -> None:
        matrix = _as_matrix(x)
        assert matrix is not None
        # Both do the same arithmetic. Outside a vector loop, the columns can fill the lanes.
        if not in_lanes() and midsize.can_substitute(matrix):
            return self.lower_one(a, b, x)
        return elimination.substitute(a, matrix, self.lower_triangle, self.unit)

    def lower_one(self, a: View, _: View, x: View) -> None:
        matrix = _as_matrix(x)
        assert matrix is not None
        if midsize.can_substitute(matrix):
            return midsize.substitute(a, matrix, self.lower_triangle, self.unit)
        libraries.solve_triangular(libraries.readable(a), matrix, self.lower_triangle, self.unit)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        uses = [
            (cls(True), "f64[n,n] f64[n]"),
            (cls(False, unit=True), "f32[n,n] f32[n,2,3]"),
            (cls(False), "c128[2,n,n] c128[2,n,2]"),
            (cls(True), "f64[3,3] f64[3,n]"),
            (cls(False), "f64[n,11,11] f64[n,11,67]"),
            (cls(True, unit=True), "f32[13,13] f32[13,7]"),
        ]
        return [Sample(lambda a, b, f=f: f(well_conditioned(a), b), spec) for f, spec in uses]


def _as_matrix(b: View) -> View | None:
    return b.merged(1, b.ndim - 1)


def solve_right(a: Array, b: Array, lower: bool, unit: bool = False) -> Array:
    """`x` with `x @ a == b`, for triangular `a`."""
    return transposed(TriangularSolve(not lower, unit)(transposed(a), transposed(b)))
