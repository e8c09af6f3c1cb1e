"""Factorizations with LAPACK's options, as in `jax.lax.linalg`."""

from __future__ import annotations

from typing import Any

from plait import numpy as pnp
from plait.engine.base.errors import Failure, ShapeError
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core.array import Array
from plait.engine.primitives.checks import require
from plait.engine.primitives.conversions import conjugate, converted, stop_gradient
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.linalg import lu as elimination
from plait.engine.primitives.linalg import rare
from plait.engine.primitives.linalg.base import PIVOT
from plait.engine.primitives.linalg.matrices import adjoint, transposed
from plait.engine.primitives.linalg.qr import ReflectorProduct
from plait.engine.primitives.linalg.triangular import TriangularSolve
from plait.engine.primitives.linalg.tridiagonal import TridiagonalSolve
from plait.engine.primitives.shapes import iota
from plait.numpy import linalg
from plait.numpy.linalg._arguments import (
    check_rank,
    checked_pivots,
    inexact,
    matrices,
    on_columns,
    square,
    square_matrices,
    with_common_stack,
    with_extent,
)
from plait.numpy.linalg._factorizations import subset

__all__ = [
    "cholesky",
    "eig",
    "eigh",
    "householder_product",
    "lu",
    "lu_pivots_to_permutation",
    "qr",
    "schur",
    "svd",
    "triangular_solve",
    "tridiagonal_solve",
]
__getattr__ = lazy_attributes(__name__)


def cholesky(x: Any, *, symmetrize_input: bool = True) -> Array:
    """The lower Cholesky factor."""
    return linalg.cholesky(x, symmetrize_input=symmetrize_input)


def triangular_solve(
    a: Any,
    b: Any,
    *,
    left_side: bool = False,
    lower: bool = False,
    transpose_a: bool = False,
    conjugate_a: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """`x` with `a @ x == b` on the `left_side`, and otherwise with `x @ a == b`."""
    a, b = inexact(a, b)
    a = square("triangular_solve", conjugate(a) if conjugate_a else a)
    flip = bool(transpose_a) == bool(left_side)
    solver = TriangularSolve(bool(lower) != flip, bool(unit_diagonal))
    system = [transposed(a) if flip else a]
    if left_side or b.ndim < a.ndim:
        return on_columns("triangular_solve", solver, system, b, stacked_vectors=True)
    return transposed(on_columns("triangular_solve", solver, system, transposed(b)))


def lu(x: Any) -> tuple[Array, Array, Array]:
    """Both factors in one matrix, LAPACK's row swaps counted from 0, and the rows' new order."""
    packed, pivots = elimination.lu(matrices("lu", x))
    return packed, pivots, _row_order(pivots, packed.type.shape[-2])


def _row_order(pivots: Array, rows: Any) -> Array:
    positions = iota((*pivots.type.shape[:-1], rows), pivots.ndim - 1)
    return elimination.SwapRows()(pivots, converted(positions, PIVOT))


def lu_pivots_to_permutation(pivots: Any, permutation_size: Any) -> Array:
    """The order of the rows after the swaps."""
    return _row_order(checked_pivots(pivots, permutation_size), as_size(permutation_size))


def qr(x: Any, *, pivoting: bool = False, full_matrices: bool = True) -> tuple[Array, ...]:
    """`Q` and `R`, and with `pivoting` the order of the columns that they factor."""
    x, mode = matrices("qr", x), "complete" if full_matrices else "reduced"
    if not pivoting:
        return tuple(linalg.qr(x, mode))
    (order,) = rare.ColumnPivots()(stop_gradient(x))
    return (*linalg.qr(pnp.take_along_axis(x, order[..., None, :], -1), mode), order)


_TOO_MANY_REFLECTORS = Failure(
    ShapeError,
    "householder_product needs no more reflectors than columns, and no more columns than "
    "rows, not {2} reflectors in a {0} by {1} matrix.",
)


def householder_product(a: Any, taus: Any) -> Array:
    """The first columns of the product of the reflectors below `a`'s diagonal."""
    a, taus = inexact(a, taus)
    check_rank("householder_product", a)
    a, taus = with_common_stack([a, pnp.atleast_1d(taus)], [2, 1])
    (rows, columns), count = a.shape[-2:], taus.shape[-1]
    require((count <= columns) & (columns <= rows), _TOO_MANY_REFLECTORS, rows, columns, count)
    return ReflectorProduct(a.type.shape[-1])(a, taus)


def eigh(
    x: Any,
    *,
    lower: bool = True,
    symmetrize_input: bool = True,
    sort_eigenvalues: bool = True,
    subset_by_index: tuple[int, int] | None = None,
) -> tuple[Array, Array]:
    """The eigenvectors and then the eigenvalues, always ascending, of a Hermitian matrix."""
    w, v = linalg.eigh(x, "L" if lower else "U", symmetrize_input)
    chosen = subset(subset_by_index, w.type.shape[-1])
    return v[..., chosen], w[..., chosen]


def eig(
    x: Any,
    *,
    compute_left_eigenvectors: bool = True,
    compute_right_eigenvectors: bool = True,
    enable_eigvec_derivs: bool = False,
) -> list[Array]:
    """The eigenvalues, then the left and the right eigenvectors. These always have derivatives."""
    if not (compute_left_eigenvectors or compute_right_eigenvectors):
        return [linalg.eigvals(x)]
    w, right = linalg.eig(x)
    results = [w]
    if compute_left_eigenvectors:
        left = adjoint(linalg.inv(right))
        anchors = pnp.take_along_axis(left, pnp.argmax(abs(left), -2, keepdims=True), -2)
        results.append(left * (abs(anchors) / anchors) / linalg.norm(left, axis=-2, keepdims=True))
    return [*results, right] if compute_right_eigenvectors else results


def svd(
    x: Any,
    *,
    full_matrices: bool = True,
    compute_uv: bool = True,
    subset_by_index: tuple[int, int] | None = None,
) -> Any:
    """`U`, the descending singular values and `Vh`; only the values without `compute_uv`."""
    return linalg.svd(x, full_matrices, compute_uv, subset_by_index=subset_by_index)


def schur(x: Any, *, compute_schur_vectors: bool = True) -> tuple[Array, ...]:
    """The Schur form `T`, which is real for a real matrix, and the unitary `Z`."""
    return rare.Schur()(square_matrices("schur", x))[: 2 if compute_schur_vectors else 1]


def tridiagonal_solve(dl: Any, d: Any, du: Any, b: Any) -> Array:
    """`x` with `dl[i] x[i-1] + d[i] x[i] + du[i] x[i+1] == b[i]`, with pivoting; NaN if singular.

    The three diagonals have one length. `b` has a further axis for its columns, or is a vector.
    """
    *bands, b = inexact(dl, d, du, b)
    if not all(x.ndim for x in (*bands, b)):
        raise ShapeError("tridiagonal_solve needs arrays, not scalars.")
    n, core = bands[1].type.shape[-1], 1 if b.ndim <= bands[1].ndim else 2
    need = "tridiagonal_solve needs three diagonals as long as the right-hand side"
    operands = [*(with_extent(x, -1, n, need) for x in bands), with_extent(b, -core, n, need)]
    return TridiagonalSolve()(*with_common_stack(operands, [1, 1, 1, core]))
