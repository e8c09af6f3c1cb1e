"""Factorizations that compiled code leaves to SciPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine.base.overrides import ignoring_warnings
from plait.engine.base.scipy_extensions import lapack
from plait.engine.core.array import Array
from plait.engine.core.primitive import Linear, Sample, not_linear
from plait.engine.ir import ArrayType
from plait.engine.kernel.scalars import real_dtype
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.linalg.base import PIVOT
from plait.engine.primitives.linalg.matrices import transposed, well_conditioned
from plait.engine.primitives.linalg.spectral import NeedsFinite
from plait.engine.primitives.linalg.triangular import minus_product


def _scipy(name: str, *operands: np.ndarray, **options: Any) -> Any:
    """The result of a function of `scipy.linalg`, or `None` if it does not converge."""
    import scipy.linalg

    with ignoring_warnings():
        try:
            return getattr(scipy.linalg, name)(*operands, **options)
        except np.linalg.LinAlgError:
            return None


def _balanced(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`a * scales / scales[:, None]`, whose rows are about as large as its columns, and `scales`.

    A Schur form has errors in proportion to the norm, which this makes as small as it can be.
    """
    if not a.size:
        return a, np.ones(0)
    balanced, _, _, scales, _ = lapack("gebal", a.dtype)(a, scale=True, permute=False)
    return balanced, scales


class _WithoutDerivative(NeedsFinite):
    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda a: cls()(converted(a, np.float64)), "i64[n,n]", -9, 9)]


class Schur(_WithoutDerivative):
    """`T` and `Z`, in the dtype of the operand."""

    def result_type(self, a: ArrayType) -> Sequence[ArrayType]:
        return a, a

    def factorize(self, a: np.ndarray) -> Any:
        return _scipy("schur", a)


class Hessenberg(_WithoutDerivative):
    """`H` and `Q`."""

    def result_type(self, a: ArrayType) -> Sequence[ArrayType]:
        return a, a

    def factorize(self, a: np.ndarray) -> Any:
        return _scipy("hessenberg", a, calc_q=True)


class BalancingScales(_WithoutDerivative):
    """The powers of 2 that balance a matrix."""

    def result_type(self, a: ArrayType) -> Sequence[ArrayType]:
        return [ArrayType(a.shape[:-1], real_dtype(a.dtype))]

    def factorize(self, a: np.ndarray) -> Any:
        return _balanced(a)[1:]


class ColumnPivots(_WithoutDerivative):
    """The order in which QR with pivoting takes the columns."""

    def result_type(self, a: ArrayType) -> Sequence[ArrayType]:
        return [ArrayType((*a.shape[:-2], a.shape[-1]), PIVOT)]

    def evaluate_one(self, a: np.ndarray) -> Any:
        usable = a.size and np.isfinite(a).all()
        return [_scipy("qr", a, mode="r", pivoting=True)[1] if usable else np.arange(a.shape[1])]


class Sylvester(NeedsFinite):
    """`x` with `a @ x + x @ b == c`."""

    def result_type(self, a: ArrayType, b: ArrayType, c: ArrayType) -> Sequence[ArrayType]:
        return [c]

    def factorize(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> Any:
        (a, rows), (b, columns) = _balanced(a), _balanced(b)
        c = c * columns / rows[:, None]
        x = _scipy("solve_sylvester", a, b, c)
        # For a singular equation LAPACK solves a nearby one, which the residual gives away.
        if x is None or not np.linalg.norm(a @ x + x @ b - c) <= 0.01 * np.linalg.norm(c):
            return None
        return [x * rows[:, None] / columns]

    def tangent(self, results: Any, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        (x,), (da, db, dc) = results, tangents
        residual = minus_product(dc, da, x)
        return self(*primals[:2], residual if db is None else minus_product(residual, x, db))

    def transpose(self, cotangents: Sequence[Array], a: Any, b: Any, c: Any) -> Any:
        if isinstance(a, Linear) or isinstance(b, Linear):
            raise not_linear(self)
        return None, None, *self(transposed(a), transposed(b), *cotangents)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def function(a: Array, b: Array, c: Array) -> Any:
            return cls()(well_conditioned(a), well_conditioned(b), c)

        return [Sample(function, "c128[n,n] c128[2,2] c128[n,2]")]


class SquareRoot(NeedsFinite):
    """The principal square root of a complex matrix."""

    def result_type(self, a: ArrayType) -> Sequence[ArrayType]:
        return [a]

    def factorize(self, a: np.ndarray) -> Any:
        balanced, scales = _balanced(a)
        root = _scipy("sqrtm", balanced)
        return None if root is None else [root * scales[:, None] / scales]

    def tangent(self, results: Any, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return Sylvester()(results[0], results[0], *tangents)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda a: cls()(well_conditioned(a)), "c128[n,n]")]
