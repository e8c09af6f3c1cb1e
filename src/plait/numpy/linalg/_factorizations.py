"""Cholesky, QR, eigenvalues and singular values."""

from __future__ import annotations

from typing import Any, NamedTuple

from plait.engine.base.errors import ArgumentError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_floating
from plait.engine.primitives.linalg import qr as reflections
from plait.engine.primitives.linalg import spectral
from plait.engine.primitives.linalg.cholesky import Cholesky
from plait.engine.primitives.linalg.matrices import (
    adjoint,
    first_columns,
    hermitian_part,
    overlaid,
    transposed,
)
from plait.engine.primitives.linalg.ties import guard_ties
from plait.numpy._arguments import check_choice
from plait.numpy.linalg._arguments import matrices, square_matrices


class QRResult(NamedTuple):
    Q: Array
    R: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def cholesky(a: Any, *, upper: bool = False, symmetrize_input: bool = True) -> Array:
    """The lower or `upper` Cholesky factor, which is NaN unless `a` is positive definite.

    Without `symmetrize_input` only that triangle of `a` is read.
    """
    a, factorize = square_matrices("cholesky", a), Cholesky(bool(symmetrize_input))
    return transposed(factorize(transposed(a))) if upper else factorize(a)


def qr(a: Any, mode: str = "reduced") -> Any:
    """`Q` and `R`, "reduced" or "complete"; only "r"; or LAPACK's "raw" reflectors and scales."""
    a = matrices("qr", a)
    if check_choice("mode", mode, ("reduced", "complete", "r", "raw", "full")) == "raw":
        packed, taus = reflections.householder(a)
        return QRResult(transposed(packed), taus)
    result = QRResult(*reflections.qr(a, complete=mode == "complete"))
    return result.R if mode == "r" else result


def _hermitian(name: str, a: Any, triangle: str | None, symmetrize: bool) -> Array:
    """A matrix whose lower triangle is the one meant."""
    a = square_matrices(name, a)
    upper = check_choice("UPLO", triangle, (None, "L", "U", "l", "u")) in ("U", "u")
    return hermitian_part(a) if symmetrize else adjoint(a) if upper else a


def eigh(a: Any, UPLO: str | None = None, symmetrize_input: bool = True) -> EighResult:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns."""
    a = _hermitian("eigh", a, UPLO, symmetrize_input)
    return EighResult(*guard_ties(*spectral.Eigh(vectors=True)(a)))


def eigvalsh(a: Any, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Array:
    """The ascending eigenvalues of a Hermitian matrix."""
    a = _hermitian("eigvalsh", a, UPLO, symmetrize_input)
    return guard_ties(*spectral.Eigh(vectors=False)(a))[0]


def eig(a: Any) -> EigResult:
    """The complex eigenvalues, and the right eigenvectors as columns. Both have derivatives."""
    return EigResult(*guard_ties(*spectral.Eig(vectors=True)(square_matrices("eig", a))))


def eigvals(a: Any) -> Array:
    """The complex eigenvalues."""
    return guard_ties(*spectral.Eig(vectors=False)(square_matrices("eigvals", a)))[0]


def subset(indices: Any, count: Any) -> slice:
    """The values that a `subset_by_index` argument selects, out of `count`."""
    if indices is None:
        return slice(None)
    start, stop = indices
    if not 0 <= start < stop or (isinstance(count, int) and stop > count):
        raise ArgumentError(f"subset_by_index={indices} is no range among {count} values.")
    return slice(start, stop)


def harmless_zeros(a: Array) -> tuple[int, int]:
    """How many singular values of zero still have a definite left, and right, vector."""
    rows, columns = a.type.shape[-2:]
    if isinstance(rows, int) and isinstance(columns, int) and rows != columns:
        return int(rows < columns), int(columns < rows)
    return (1, 1) if rows == columns and is_floating(a.dtype) else (0, 0)


def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    subset_by_index: tuple[int, int] | None = None,
) -> Any:
    """`U`, the descending singular values `S`, and `Vh`; only `S` without `compute_uv`."""
    a = hermitian_part(square_matrices("svd", a)) if hermitian else matrices("svd", a)
    s, *sides = spectral.svd(a, bool(compute_uv), full_matrices and subset_by_index is None)
    count = s.type.shape[-1]
    leading = [first_columns(x, count) for x in sides]
    s, *leading = guard_ties(s, *leading, harmless_zeros=harmless_zeros(a))
    sides = list(map(overlaid, sides, leading))
    if subset_by_index is not None:
        s, *sides = (x[..., subset(subset_by_index, count)] for x in (s, *sides))
    return SVDResult(sides[0], s, adjoint(sides[1])) if compute_uv else s


def svdvals(x: Any, /) -> Array:
    """The descending singular values."""
    return svd(x, compute_uv=False)
