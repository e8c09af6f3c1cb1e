"""Square roots of matrices, and matrix equations."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait import numpy as pnp
from plait.engine.base.dtypes import complex_dtype
from plait.engine.core.array import Array
from plait.engine.ir.types import estimate
from plait.engine.primitives.linalg import rare
from plait.engine.primitives.linalg.matrices import adjoint, identity
from plait.engine.primitives.shapes import reshape
from plait.numpy import linalg
from plait.numpy._arguments import check_choice
from plait.numpy._widening import in_float32
from plait.numpy.linalg._arguments import (
    check_rank,
    inexact,
    square,
    square_matrices,
    with_common_stack,
    with_extent,
)

# A matrix equation with no more unknowns than this is solved as one linear system, natively.
_MOST_UNKNOWNS_AT_ONCE = 144


@in_float32
def sqrtm(A: Any, blocksize: int = 1) -> Array:
    """The principal square root, which is always complex."""
    a = square_matrices("sqrtm", A)
    return rare.SquareRoot()(a.astype(complex_dtype(a.dtype)))[0]


def _equation(name: str, a: Any, b: Any, c: Any) -> list[Array]:
    """Square `a` and `b`, and `c` with the shape of `a @ c @ b`, all with one stack."""
    a, b, c = inexact(a, b, c)
    a, b, need = square(name, a), square(name, b), f"{name} needs a right-hand side that fits"
    check_rank(name, c)
    c = with_extent(with_extent(c, -2, a.type.shape[-1], need), -1, b.type.shape[-1], need)
    return with_common_stack([a, b, c], [2, 2, 2])


def _is_small(c: Array) -> bool:
    return estimate(c.type.shape[-2:]) <= _MOST_UNKNOWNS_AT_ONCE


def _both_sides(a: Array, b: Array) -> Array:
    """The four-axis coefficients of `a @ x @ b` in `x`."""
    return a[..., :, None, :, None] * b.mT[..., None, :, None, :]


def _solve_at_once(coefficients: Array, c: Array) -> Array:
    *stack, rows, columns = c.type.shape
    matrix = reshape(coefficients, (*stack, rows * columns, rows * columns))
    return reshape(linalg.solve(matrix, reshape(c, (*stack, rows * columns, 1))), c.type.shape)


@in_float32
def solve_sylvester(
    A: Any, B: Any, C: Any, *, method: str = "schur", tol: float | None = None
) -> Array:
    """`X` with `A @ X + X @ B == C`; NaN if eigenvalues of `A` and `-B` come within a given `tol`.

    Whatever the `method`, a small equation is one linear system and a large one takes Schur forms.
    """
    check_choice("method", method, ("schur", "eigen"))
    a, b, c = _equation("solve_sylvester", A, B, C)
    if tol is not None:
        sums = linalg.eigvals(a)[..., :, None] + linalg.eigvals(b)[..., None, :]
        c = pnp.where(pnp.any(abs(sums) < tol, axis=(-2, -1), keepdims=True), np.nan, c)
    if not _is_small(c):
        return rare.Sylvester()(a, b, c)[0]
    return _solve_at_once(_both_sides(a, identity(b.type)) + _both_sides(identity(a.type), b), c)


@in_float32
def solve_continuous_lyapunov(a: Any, q: Any) -> Array:
    """`x` with `a @ x + x @ a.conj().T == q`."""
    a = square("solve_continuous_lyapunov", inexact(a, q)[0])
    return solve_sylvester(a, adjoint(a), q)


@in_float32
def solve_discrete_lyapunov(a: Any, q: Any, method: str | None = None) -> Array:
    """`x` with `x == a @ x @ a.conj().T + q`: the stationary covariance of a linear system."""
    check_choice("method", method, (None, "direct", "bilinear"))
    a, _, q = _equation("solve_discrete_lyapunov", a, a, q)
    one = identity(a.type)
    if method == "direct" or (method is None and _is_small(q)):
        return _solve_at_once(_both_sides(one, one) - _both_sides(a, adjoint(a)), q)
    shifted = linalg.inv(a + one)
    return solve_continuous_lyapunov(one - 2 * shifted, -2 * shifted @ q @ adjoint(shifted))
