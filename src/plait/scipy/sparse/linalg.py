"""Iterative solvers of `A x = b`, where `A` is a matrix or a linear function of a pytree.

They return `(x, info)`. As in SciPy, `info` is 0 if `norm(A x - b) <= max(tol * norm(b), atol)`, -1
after a breakdown, and otherwise the number of steps taken. A solve that does not converge gives
NaN, unless `maxiter` asks for the last iterate. `M` approximates the inverse of `A`. Derivatives
are those of the exact solution, by another solve, which `maxiter` does not cut short.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import plait.numpy as pnp
from plait.api.signatures import arrays_of, matching, require_structure
from plait.api.staging import eval_shape
from plait.engine.base.dtypes import inexact_dtype
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_floating
from plait.flatten_util import ravel_pytree
from plait.lax._solves import solve_linear_system
from plait.numpy._promotion import to_array
from plait.numpy._widening import in_float32
from plait.scipy.sparse import _krylov

__all__ = ["bicgstab", "cg", "gmres"]
__getattr__ = lazy_attributes(__name__)


def _as_function(operator: Any, name: str) -> Callable[[Any], Any]:
    if operator is None:
        return lambda x: x
    if callable(operator):
        return operator
    matrix = to_array(operator)
    if matrix.ndim != 2 or (not matrix.type.variables and len(set(matrix.shape)) > 1):
        raise ShapeError(f"{name} must be a square matrix or a function, not {matrix.type}.")
    return lambda x: matrix @ x


@in_float32
def _solve(
    method: _krylov.Method,
    operators: tuple[Any, Any],
    b: Any,
    x0: Any,
    limits: tuple[Any, Any, Any],
    is_hermitian: bool = False,
) -> tuple[Any, Array]:
    matvec, precondition = map(_as_function, operators, "AM")
    (tol, atol, maxiter), (leaves, treedef) = limits, arrays_of(b, "b")
    leaves = [x.astype(inexact_dtype(x.dtype)) for x in leaves]
    images, outline = pytrees.flatten(eval_shape(matvec, treedef.unflatten(leaves)))
    require_structure(outline, treedef, "A(x)", "b")
    leaves = [
        x.astype(pnp.promote_types(x.dtype, y.dtype)) for x, y in zip(leaves, images, strict=True)
    ]

    def like_b(tree: Any, name: str) -> Any:
        values, outline = arrays_of(tree, name)
        require_structure(outline, treedef, name, "b")
        pairs = zip(values, leaves, strict=True)
        return treedef.unflatten(matching(x.astype(y.dtype), y.type, name, "b") for x, y in pairs)

    def solve(function: Callable[[Any], Any], right_side: Any, is_first: bool = False) -> Any:
        vector, unravel = ravel_pytree(right_side)
        guess, max_steps = x0 if is_first else None, 10 * vector.size
        if maxiter is not None:
            max_steps = maxiter if is_first else pnp.maximum(maxiter, max_steps)
        # Squares of very small or large numbers would leave the range of the dtype.
        largest = abs(vector).max(initial=0)
        scale = pnp.where(largest > 0, largest, 1)
        system = _krylov.System(
            lambda x: ravel_pytree(function(unravel(x)))[0],
            lambda x: ravel_pytree(like_b(precondition(unravel(x)), "M(x)"))[0],
            vector / scale,
            pnp.maximum(tol * _krylov.norm(vector / scale), atol / scale),
            max_steps,
        )
        start = pnp.zeros_like(vector) if guess is None else ravel_pytree(like_b(guess, "x0"))[0]
        x, info, is_final = _krylov.solve(method, system, pnp.where(largest > 0, start / scale, 0))
        if maxiter is None or not is_first:
            x = pnp.where(is_final, x, pnp.nan)
        return unravel(scale * x), info

    return solve_linear_system(
        lambda x: like_b(matvec(x), "A(x)"),
        treedef.unflatten(leaves),
        solve,
        solve,
        symmetric=is_hermitian and all(is_floating(x.dtype) for x in leaves),
        has_aux=True,
        first_solve=None if x0 is None and maxiter is None else partial(solve, is_first=True),
    )


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    tol: Any = 1e-5,
    atol: Any = 0.0,
    maxiter: Any = None,
    M: Any = None,
) -> tuple[Any, Array]:
    """Solve by conjugate gradients, for a Hermitian positive definite `A`. Returns `(x, info)`.

    Example:
        >>> x, _ = plait.scipy.sparse.linalg.cg(lambda v: 4 * v, pnp.array([2.0, 8.0]))
        >>> x.tolist()
        [0.5, 2.0]
    """
    method = _krylov.conjugate_gradients
    return _solve(method, (A, M), b, x0, (tol, atol, maxiter), is_hermitian=True)


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    tol: Any = 1e-5,
    atol: Any = 0.0,
    maxiter: Any = None,
    M: Any = None,
) -> tuple[Any, Array]:
    """Solve by BiCGSTAB, for any invertible `A`. Returns `(x, info)`."""
    method = _krylov.stabilized_biconjugate_gradients
    return _solve(method, (A, M), b, x0, (tol, atol, maxiter))


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    tol: Any = 1e-5,
    atol: Any = 0.0,
    restart: int = 20,
    maxiter: Any = None,
    M: Any = None,
    solve_method: str = "batched",
) -> tuple[Any, Array]:
    """Solve by GMRES, for any invertible `A`. Returns `(x, info)`.

    `maxiter` counts cycles of `restart` steps. Both values of `solve_method` run one algorithm.
    """
    if solve_method not in ("batched", "incremental"):
        raise ArgumentError(
            f"solve_method must be 'batched' or 'incremental', not {solve_method!r}."
        )
    if restart < 1:
        raise ArgumentError(f"restart must be positive, not {restart}.")
    method = partial(_krylov.minimal_residuals, restart=restart)
    return _solve(method, (A, M), b, x0, (tol, atol, maxiter))
