"""Functions of matrices, and matrix equations."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.api.derivatives import jvp
from plait.api.vmap import vmap
from plait.core.array import Array
from plait.core.dtypes import complex_dtype
from plait.ir.types import estimate
from plait.numpy import linalg
from plait.numpy._arguments import check_choice
from plait.numpy.linalg._arguments import (
    check_rank,
    inexact,
    square,
    square_matrices,
    with_common_stack,
    with_extent,
)
from plait.primitives.linalg import rare
from plait.primitives.linalg.matrices import adjoint, identity, triangle
from plait.primitives.shapes import reshape
from plait.scipy.linalg._factorizations import schur

# By bytes of precision: a Padé degree, and a 1-norm up to which it is exact to rounding.
_PADE = {4: (7, 3.9), 8: (13, 5.3)}
# A matrix equation with no more unknowns than this is solved as one linear system, natively.
_MOST_UNKNOWNS_AT_ONCE = 144


def _pade(a: Array, degree: int) -> Array:
    """The diagonal Padé approximant of the exponential, with polynomials in `a**6` as its parts."""
    weights = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    second = a @ a
    fourth = second @ second
    powers = [second, fourth, fourth @ second]

    def in_squares(constant: float, *rest: float) -> Array:
        low, high = (
            [w * x for w, x in zip(part, powers, strict=False)] for part in (rest, rest[3:])
        )
        total = sum(low, constant * identity(a.type))
        return total + powers[2] @ sum(high[1:], high[0]) if high else total

    even, odd = in_squares(*weights[::2]), a @ in_squares(*weights[1::2])
    return linalg.solve(even - odd, even + odd)


def _scale_and_square(a: Array, limit: int | None) -> Array:
    size = linalg.matrix_norm(lax.stop_gradient(a), ord=1)
    degree, reach = _PADE[size.dtype.itemsize]
    needed = pnp.maximum(pnp.ceil(pnp.log2(size / reach)), 0)
    feasible = pnp.isfinite(size) if limit is None else needed <= limit
    squarings = pnp.where(feasible, needed, 0)
    start = _pade(a * pnp.where(feasible, pnp.exp2(-squarings), np.nan), degree)
    return lax.fori_loop(0, squarings.astype(int), lambda _, x: x @ x, start)


def expm(A: Any, *, upper_triangular: bool = False, max_squarings: int | None = None) -> Array:
    """The matrix exponential, by scaling and squaring a Padé approximant.

    The result is NaN if it takes more than `max_squarings`, for which there is no default limit.

    >>> print(plait.scipy.linalg.expm(pnp.array([[0.0, 3.0], [0.0, 0.0]])))
    [[1. 3.]
     [0. 1.]]
    """
    a = square_matrices("expm", A)
    function: Any = partial(_scale_and_square, limit=max_squarings)
    for _ in range(a.ndim - 2):
        function = vmap(function)
    return function(triangle(a, lower=False) if upper_triangular else a)


def expm_frechet(A: Any, E: Any, *, method: str | None = None, compute_expm: bool = True) -> Any:
    """`expm(A)`, unless `compute_expm` is false, and its derivative in the direction `E`."""
    check_choice("method", method, (None, "SPS", "blockEnlarge"))
    a, e = (square("expm_frechet", x) for x in inexact(A, E))
    for axis in (-2, -1):
        e = with_extent(e, axis, a.type.shape[-1], "expm_frechet needs matrices of one shape")
    a, e = with_common_stack([a, e], [2, 2])
    results = jvp(expm, (a,), (e,))
    return results if compute_expm else results[1]


def sqrtm(A: Any, blocksize: int = 1) -> Array:
    """The principal square root, which is always complex."""
    a = square_matrices("sqrtm", A)
    return rare.SquareRoot()(a.astype(complex_dtype(a.dtype)))[0]


def funm(A: Any, func: Callable[[Array], Array], disp: bool = True) -> Any:
    """An elementwise function, extended to a matrix by Parlett's recurrence on its Schur form.

    Close eigenvalues cost accuracy. Without `disp`, an estimate of the error is returned too.
    """
    a = square_matrices("funm", A)
    check_rank("funm", a, 2)
    t, z = schur(a, "complex")
    values, positions = pnp.diagonal(t), pnp.arange(a.shape[0])
    distance, gaps = positions - positions[:, None], values - values[:, None]

    def superdiagonal(k: Array, f: Array) -> Array:
        commutator = f @ t - t @ f
        return pnp.where((distance == k) & (commutator != 0), -commutator / gaps, f)

    f = lax.fori_loop(1, a.shape[0], superdiagonal, pnp.diag(func(values)).astype(t.dtype))
    result = z @ f @ adjoint(z)
    if disp:
        return result
    epsilon, closest = np.finfo(a.dtype).eps, pnp.min(abs(gaps), where=distance > 0, initial=np.inf)
    coupling = linalg.matrix_norm(pnp.triu(t, 1), ord=1)
    return result, pnp.clip(pnp.where(coupling > 0, epsilon * coupling / closest, 0), epsilon, 1)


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


def solve_continuous_lyapunov(a: Any, q: Any) -> Array:
    """`x` with `a @ x + x @ a.conj().T == q`."""
    a = square("solve_continuous_lyapunov", inexact(a, q)[0])
    return solve_sylvester(a, adjoint(a), q)


def solve_discrete_lyapunov(a: Any, q: Any, method: str | None = None) -> Array:
    """`x` with `x == a @ x @ a.conj().T + q`: the stationary covariance of a linear system."""
    check_choice("method", method, (None, "direct", "bilinear"))
    a, _, q = _equation("solve_discrete_lyapunov", a, a, q)
    one = identity(a.type)
    if method == "direct" or (method is None and _is_small(q)):
        return _solve_at_once(_both_sides(one, one) - _both_sides(a, adjoint(a)), q)
    shifted = linalg.inv(a + one)
    return solve_continuous_lyapunov(one - 2 * shifted, -2 * shifted @ q @ adjoint(shifted))
