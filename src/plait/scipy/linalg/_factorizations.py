"""Orthogonal factorizations and eigenvalue problems."""

from __future__ import annotations

from typing import Any

from plait import numpy as pnp
from plait.engine.base.dtypes import complex_dtype
from plait.engine.base.errors import ArgumentError
from plait.engine.core.array import Array
from plait.engine.primitives.dims import at_least_zero
from plait.engine.primitives.functions.undefined import without_slope
from plait.engine.primitives.linalg import rare, spectral
from plait.engine.primitives.linalg.matrices import adjoint, hermitian_from_lower, hermitian_part
from plait.engine.primitives.linalg.ties import lacks_rank
from plait.lax import linalg as lax_linalg
from plait.numpy import linalg
from plait.numpy._arguments import check_choice
from plait.numpy._widening import in_float32
from plait.numpy.linalg._arguments import (
    check_rank,
    inexact,
    matrices,
    square,
    square_matrices,
    with_extent,
)
from plait.numpy.linalg._factorizations import harmless_zeros, subset
from plait.scipy.linalg._solving import cholesky, solve_triangular


def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: Any = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    """`Q` and `R`, "full" or "economic", or only "r"; with `pivoting`, the columns' order too."""
    check_choice("mode", mode, ("full", "economic", "r"))
    results = lax_linalg.qr(a, pivoting=pivoting, full_matrices=mode != "economic")
    return results[1:] if mode == "r" else results


@in_float32
def qr_multiply(
    a: Any,
    c: Any,
    mode: str = "right",
    pivoting: bool = False,
    conjugate: bool = False,
    overwrite_a: bool = False,
    overwrite_c: bool = False,
) -> tuple[Array, ...]:
    """The economic QR, with `c @ Q` ("right") or `Q @ c` ("left") in the place of `Q`."""
    a, c = inexact(a, c)
    q, *rest = qr(a, mode="economic", pivoting=pivoting)
    q = pnp.conj(q) if conjugate else q
    return (q @ c if check_choice("mode", mode, ("left", "right")) == "left" else c @ q, *rest)


def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """`U`, the descending singular values and `Vh`; only the values without `compute_uv`."""
    check_choice("lapack_driver", lapack_driver, ("gesdd", "gesvd"))
    return linalg.svd(a, full_matrices, compute_uv)


@in_float32
def eigh(
    a: Any,
    b: Any = None,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    turbo: bool = True,
    eigvals: tuple[int, int] | None = None,
    type: int = 1,
    check_finite: bool = True,
    *,
    subset_by_index: tuple[int, int] | None = None,
) -> Any:
    """The ascending eigenvalues and the eigenvectors, from the `lower` or the upper triangle.

    With a positive definite `b`, the problem of `type` 1 is `a v = w b v`, 2 is `a b v = w v` and 3
    is `b a v = w v`. `subset_by_index`, or `eigvals`, gives the first and last position to keep.
    """
    check_choice("type", type, (1, 2, 3))
    a, *metric = (square("eigh", x) for x in inexact(a, *([] if b is None else [b])))
    a, *metric = (x if lower else adjoint(x) for x in (a, *metric))
    if metric:
        a, factor = hermitian_from_lower(a), cholesky(metric[0], lower=True)
        if type == 1:
            a = solve_triangular(
                factor, adjoint(solve_triangular(factor, a, lower=True)), lower=True
            )
        else:
            a = adjoint(factor) @ a @ factor
    bounds = eigvals if subset_by_index is None else subset_by_index
    kept = subset(None if bounds is None else (bounds[0], bounds[1] + 1), a.type.shape[-1])
    if eigvals_only:
        return linalg.eigvalsh(a, symmetrize_input=False)[..., kept]
    w, v = (x[..., kept] for x in linalg.eigh(a, symmetrize_input=False))
    if metric:
        v = factor @ v if type == 3 else solve_triangular(factor, v, "C", lower=True)
    return w, v


@in_float32
def eigh_tridiagonal(
    d: Any,
    e: Any,
    *,
    eigvals_only: bool = False,
    select: str = "a",
    select_range: tuple[Any, Any] | None = None,
    tol: float | None = None,
) -> Any:
    """`eigh` of the dense matrix with the diagonal `d` and with `e` beside it, to full precision.

    `select` keeps all values ("a"), or the positions ("i") or values ("v") in `select_range`.
    """
    d, e = inexact(d, e)
    for x in (d, e):
        check_rank("eigh_tridiagonal", x, 1)
    need = "eigh_tridiagonal needs one entry fewer beside the diagonal than on it"
    e = with_extent(e, 0, at_least_zero(d.type.shape[0] - 1), need)
    if check_choice("select", select, ("a", "i", "v")) != "a" and select_range is None:
        raise ArgumentError(f"select={select!r} needs a select_range.")
    rows = pnp.arange(e.shape[0])
    a = pnp.diag(d).at[rows + 1, rows].set(e)
    by_index = select_range if select == "i" else None
    result = eigh(a, eigvals_only=eigvals_only, subset_by_index=by_index)
    if select != "v" or select_range is None:
        return result
    w = result if eigvals_only else result[0]
    kept = (select_range[0] < w) & (w <= select_range[1])
    return w[kept] if eigvals_only else (w[kept], result[1][:, kept])


@in_float32
def polar(
    a: Any,
    side: str = "right",
    *,
    method: str = "svd",
    eps: float | None = None,
    max_iterations: int | None = None,
) -> tuple[Array, Array]:
    """A unitary `u` and a positive semidefinite `p`, with `u @ p == a`, or `p @ u` on the "left".

    Either `method` takes them from an SVD, to full precision. Tied singular values do not harm
    the derivatives, but a lack of rank does.
    """
    check_choice("method", method, ("svd", "qdwh"))
    a = matrices("polar", a)
    s, u, v = spectral.svd(a)
    is_singular = lacks_rank(s, min(harmless_zeros(a)))[..., None, None]
    unitary = without_slope(pnp.broadcast_to(is_singular, a.shape), u @ adjoint(v))
    on_right = check_choice("side", side, ("right", "left")) == "right"
    return unitary, hermitian_part(adjoint(unitary) @ a if on_right else a @ adjoint(unitary))


def schur(a: Any, output: str = "real") -> tuple[Array, Array]:
    """The Schur form `T` and the unitary `Z`; a real matrix has a "real" and a "complex" one."""
    a = square_matrices("schur", a)
    if check_choice("output", output, ("real", "complex")) == "complex":
        a = a.astype(complex_dtype(a.dtype))
    return rare.Schur()(a)


@in_float32
def rsf2csf(T: Any, Z: Any, check_finite: bool = True) -> tuple[Array, Array]:
    """A complex Schur form and its unitary matrix, from the real ones."""
    triangular, rotation = schur(T, "complex")
    return triangular, square_matrices("rsf2csf", Z) @ rotation


def hessenberg(
    a: Any, *, calc_q: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    """The Hessenberg form `H`, and with `calc_q` the unitary `Q`."""
    results = rare.Hessenberg()(square_matrices("hessenberg", a))
    return results if calc_q else results[0]
