"""Products, factorizations and solvers."""

from __future__ import annotations

from typing import Any

import plait.numpy as pnp
from plait import lax
from plait.engine.base.errors import UnsupportedError
from plait.engine.core.array import Array
from plait.pytensor._rules import Site, translate_plainly, translates
from plait.pytensor._values import cast
from plait.scipy import linalg

translate_plainly(
    {
        "BlockDiagonal": linalg.block_diag,
        "Det": pnp.linalg.det,
        "Eig": pnp.linalg.eig,
        "Expm": linalg.expm,
        "LogDet": lambda x: pnp.linalg.slogdet(x)[1],
        "MatrixInverse": pnp.linalg.inv,
        "PosDefMatrix": lambda x: ~pnp.isnan(linalg.cholesky(x)).any(),
        "SLogDet": pnp.linalg.slogdet,
    }
)


def _in_output_dtype(site: Site, *operands: Array) -> list[Array]:
    return [cast(x, site.dtype) for x in operands]


@translates("Dot", "Dot22", "BatchedDot")
def product(site: Site, x: Array, y: Array) -> Array:
    return pnp.matmul(*_in_output_dtype(site, x, y))


@translates("Cholesky")
def cholesky(site: Site, x: Array) -> Array:
    return linalg.cholesky(cast(x, site.dtype), lower=site.op.lower)


@translates("SolveTriangular")
def solve_triangular(site: Site, a: Array, b: Array) -> Array:
    a, b = _in_output_dtype(site, a, b)
    return linalg.solve_triangular(a, b, lower=site.op.lower, unit_diagonal=site.op.unit_diagonal)


@translates("CholeskySolve")
def cholesky_solve(site: Site, factor: Array, b: Array) -> Array:
    factor, b = _in_output_dtype(site, factor, b)
    return linalg.cho_solve((factor, site.op.lower), b)


@translates("Solve")
def solve(site: Site, a: Array, b: Array) -> Array:
    (a, b), structure = _in_output_dtype(site, a, b), site.op.assume_a
    if structure == "tridiagonal":
        a = pnp.triu(pnp.tril(a, 1), -1)
    structure = "gen" if structure in ("tridiagonal", "banded") else structure
    return linalg.solve(a, b, lower=site.op.lower, assume_a=structure)


@translates("MatrixPinv")
def pseudo_inverse(site: Site, x: Array) -> Array:
    return pnp.linalg.pinv(x, 1e-15, site.op.hermitian)  # NumPy's cut-off.


@translates("TensorInv")
def tensor_inverse(site: Site, x: Array) -> Array:
    return pnp.linalg.tensorinv(x, site.op.ind)


@translates("TensorSolve")
def tensor_solve(site: Site, a: Array, b: Array) -> Array:
    return pnp.linalg.tensorsolve(a, b, site.op.axes)


@translates("Eigh")
def eigh(site: Site, a: Array, b: Array | None = None) -> Any:
    lower = site.op.UPLO == "L" if hasattr(site.op, "UPLO") else site.op.lower
    return linalg.eigh(a, b, lower)


@translates("Eigvalsh")
def eigvalsh(site: Site, a: Array, b: Array | None = None) -> Array:
    return linalg.eigh(a, b, site.op.lower, eigvals_only=True)


@translates("EighGrad")
def eigh_gradient(site: Site, x: Array, w: Array, v: Array, dw: Array, dv: Array) -> Array:
    """The gradient for a symmetric matrix, folded into the triangle that `Eigh` reads."""
    on_diagonal = pnp.eye(w.shape[0], dtype=bool)
    whole = v @ pnp.where(on_diagonal, dw, v.T @ dv / (w - w[:, None])) @ v.T
    lower = pnp.tril(whole) + pnp.triu(whole, 1).T
    return lower if site.op.UPLO == "L" else lower.T


@translates("SVD", widens=True)
def svd(site: Site, x: Array) -> Any:
    return linalg.svd(x, site.op.full_matrices, site.op.compute_uv)


@translates("QR", widens=True)
def qr(site: Site, x: Array) -> Any:
    if site.op.mode == "raw":
        raise UnsupportedError("there is no QR factorization that returns raw reflectors.")
    return linalg.qr(x, mode=site.op.mode, pivoting=site.op.pivoting)


@translates("LUFactor", widens=True)
def lu_factor(site: Site, x: Array) -> Any:
    packed, pivots = linalg.lu_factor(x)
    return packed, cast(pivots, site.node.outputs[1].type.dtype)


@translates("LU")
def lu(site: Site, x: Array) -> Any:
    first, *rest = linalg.lu(x, site.op.permute_l)
    return [pnp.argmax(first, axis=1) if site.op.p_indices else first, *rest]


@translates("PivotToPermutations")
def permutation_of_pivots(site: Site, pivots: Array) -> Array:
    order = lax.linalg.lu_pivots_to_permutation(pivots, pivots.shape[0])
    if site.op.inverse:
        return order
    return pnp.zeros_like(order).at[order].set(pnp.arange(order.shape[0]))
