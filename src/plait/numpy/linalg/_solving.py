"""Linear systems, inverses and least squares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import numpy as pnp
from plait.api.custom_rules import custom_jvp
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree
from plait.engine.ir.sizes import product
from plait.engine.primitives.conversions import stop_gradient
from plait.engine.primitives.linalg.lu import Solve, factored
from plait.engine.primitives.linalg.matrices import adjoint, hermitian_part, identity
from plait.engine.primitives.shapes import permute, reshape
from plait.numpy._promotion import normalize_axes, to_array
from plait.numpy._replay import replayed
from plait.numpy._widening import in_float32
from plait.numpy.linalg._arguments import (
    check_rank,
    inexact,
    matrices,
    on_columns,
    square,
    square_matrices,
    with_extent,
)
from plait.numpy.linalg._factorizations import svd


@replayed
def solve(a: Any, b: Any) -> Array:
    """`x` with `a @ x == b`, for one vector or for matrices `b`. A singular `a` gives inf or NaN.

    >>> print(pnp.linalg.solve(pnp.array([[0.0, 2.0], [4.0, 0.0]]), pnp.array([1.0, 2.0])))
    [0.5 0.5]
    """
    a, b = inexact(a, b)
    return on_columns("solve", Solve(), factored(square("solve", a)), b)


@replayed
def inv(a: Any) -> Array:
    """The inverse. A singular matrix gives inf or NaN."""
    a = square_matrices("inv", a)
    return Solve()(*factored(a), identity(a.type))


def tensorinv(a: Any, ind: int = 2) -> Array:
    """The inverse of `a` as a map from its later axes to its first `ind`."""
    a = to_array(a)
    if ind <= 0:
        raise ArgumentError(f"tensorinv needs a positive ind, not {ind}.")
    outputs, inputs = a.type.shape[:ind], a.type.shape[ind:]
    matrix = square("tensorinv", reshape(a, (product(outputs), product(inputs))))
    return reshape(conform(inv(matrix), (product(inputs), product(outputs))), (*inputs, *outputs))


def tensorsolve(a: Any, b: Any, axes: Sequence[int] | None = None) -> Array:
    """`x` with `tensordot(a, x, x.ndim) == b`, once the `axes` of `a` have moved to the end."""
    a, b = inexact(a, b)
    if axes is not None:
        last = normalize_axes(axes, a.ndim)
        a = permute(a, [*(axis for axis in range(a.ndim) if axis not in last), *last])
    outputs, inputs = a.type.shape[: b.ndim], a.type.shape[b.ndim :]
    if not may_agree(outputs, b.type.shape):
        raise ShapeError(f"tensorsolve needs {a.type} to start with the axes of {b.type}.")
    matrix = square("tensorsolve", reshape(a, (product(outputs), product(inputs))))
    x = solve(matrix, reshape(conform(b, outputs), [product(outputs)]))
    return reshape(conform(x, (product(inputs),)), inputs)


def _rounding_level(a: Array) -> Any:
    """The relative size below which a singular value of `a` is noise."""
    return pnp.maximum(*a.shape[-2:]) * float(np.finfo(a.dtype).eps)


def _significant(s: Array, relative: Any) -> Array:
    largest = pnp.max(s, axis=-1, keepdims=True, initial=0)
    return s > pnp.asarray(relative, s.dtype)[..., None] * largest


@custom_jvp
def _pseudoinverse(a: Array, value: Array) -> Array:
    """`value`, with the derivative at constant rank, which tied singular values leave alone."""
    return value


@_pseudoinverse.defjvp
def _pseudoinverse_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    a, da, p = primals[0], tangents[0], _pseudoinverse(*primals)
    left, right = (p @ adjoint(p)) @ adjoint(da), adjoint(da) @ (adjoint(p) @ p)
    return p, left + right - (left @ a + p @ da) @ p - (p @ a) @ right


def _inverse_of_significant(a: Array, relative: Any) -> tuple[Array, Array, Array]:
    """The pseudoinverse, the rank and the singular values."""
    u, s, vh = svd(a, full_matrices=False)
    kept = _significant(s, relative)
    value = adjoint(vh) @ (pnp.where(kept, 1 / s, 0)[..., None] * adjoint(u))
    return _pseudoinverse(a, stop_gradient(value)), pnp.sum(kept, axis=-1), s


@in_float32
def pinv(a: Any, rtol: Any = None, hermitian: bool = False, *, rcond: Any = None) -> Array:
    """The pseudoinverse, without singular values up to `rtol` (or `rcond`) times the largest."""
    if rtol is not None and rcond is not None:
        raise ArgumentError("pinv takes rtol or rcond, which mean the same, but not both.")
    a = hermitian_part(square_matrices("pinv", a)) if hermitian else matrices("pinv", a)
    relative = rtol if rcond is None else rcond
    return _inverse_of_significant(a, 10 * _rounding_level(a) if relative is None else relative)[0]


@in_float32
def lstsq(
    a: Any, b: Any, rcond: Any = None, *, numpy_resid: bool = False
) -> tuple[Array, Array, Array, Array]:
    """The shortest least-squares solution, its squared residuals, the rank and the singular values.

    With `numpy_resid` the residuals are empty unless `a` is tall and has full rank, as in NumPy.
    """
    a, b = inexact(a, b)
    check_rank("lstsq", a, 2)
    if b.ndim not in (1, 2):
        raise ShapeError(f"lstsq needs a vector or a matrix on the right, not {b.type}.")
    b = with_extent(b, 0, a.type.shape[0], "lstsq needs a row of b for each row of a")
    epsilon = float(np.finfo(a.dtype).eps)
    relative = _rounding_level(a) if rcond is None else pnp.where(rcond < 0, epsilon, rcond)
    p, rank, s = _inverse_of_significant(a, relative)
    x = p @ b
    x = x + p @ (b - a @ x)  # A product with an inverse alone leaves a needlessly large residual.
    misfit = b - a @ x
    residuals = pnp.atleast_1d(pnp.sum(pnp.real(misfit * pnp.conj(misfit)), axis=0))
    if numpy_resid:
        rows, columns = a.shape
        residuals = residuals[: residuals.shape[0] * ((rank == columns) & (rows > columns))]
    return x, residuals, rank, s


@in_float32
def matrix_rank(M: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    """How many singular values exceed `tol`, or `rtol` times the largest."""
    if rtol is not None and tol is not None:
        raise ArgumentError("matrix_rank takes rtol or tol, but not both.")
    (a,) = inexact(M)
    if a.ndim < 2:
        return pnp.any(a != 0).astype(int)
    s = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return pnp.sum(s > pnp.asarray(tol)[..., None], axis=-1)
    return pnp.sum(_significant(s, _rounding_level(a) if rtol is None else rtol), axis=-1)
