"""Products of vectors, matrices and tensors. `precision` is always the dtype's full one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine.base.dtypes import canonical_dtype, promote
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree
from plait.engine.ir import BOOL, INDEX
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.conversions import conjugate, converted
from plait.engine.primitives.shapes import permute, reshape
from plait.numpy._arguments import reject_out, with_rank
from plait.numpy._promotion import (
    broadcast_shapes,
    broadcast_to,
    normalize_axes,
    promote_dtypes,
)
from plait.numpy._replay import replayed
from plait.numpy._shapes import moveaxis, ravel

__all__ = ["dot", "inner", "matmul", "matvec", "outer", "tensordot", "vdot", "vecdot", "vecmat"]


def _dot(x: Array, y: Array, batch: int, summed: int, preferred: Any) -> Array:
    """`Dot`, in a dtype at least as wide as the `preferred` one."""
    if preferred is None and x.dtype != BOOL:
        return Dot(batch, summed)(x, y)
    dtype = x.dtype if preferred is None else canonical_dtype(preferred)
    wide = promote((x.dtype, False), (dtype, False), (INDEX, True))[0]
    return converted(Dot(batch, summed)(converted(x, wide), converted(y, wide)), dtype)


def _matched(
    x: Array, y: Array, x_axes: Sequence[int], y_axes: Sequence[int]
) -> tuple[Array, Array]:
    """The operands, with provably equal sizes along the axes that are summed."""
    shapes = list(x.type.shape), list(y.type.shape)
    for i, j in zip(x_axes, y_axes, strict=True):
        m, n = shapes[0][i], shapes[1][j]
        if m == n:
            continue
        if not may_agree((m,), (n,)):
            raise ShapeError(
                f"cannot multiply {x.type} by {y.type}: axis {i} of the first has size {m}, but "
                f"axis {j} of the second has size {n}.",
                "The axes that are summed over must have equal sizes. Is a transpose missing?",
            )
        shapes[0][i] = shapes[1][j] = n if isinstance(n, int) else m
    purpose = "cannot multiply the arrays"
    return conform(x, tuple(shapes[0]), purpose), conform(y, tuple(shapes[1]), purpose)


def _contract(
    x: Array, y: Array, x_axes: Sequence[int], y_axes: Sequence[int], preferred: Any
) -> Array:
    x, y = _matched(x, y, x_axes, y_axes)
    x = permute(x, [*(k for k in range(x.ndim) if k not in x_axes), *x_axes])
    y = permute(y, [*y_axes, *(k for k in range(y.ndim) if k not in y_axes)])
    return _dot(x, y, 0, len(x_axes), preferred)


def _stacked(a: Any, b: Any, ranks: tuple[int, int], name: str, preferred: Any = None) -> Array:
    """The products of two stacks of vectors or matrices, which broadcast."""
    x, y = promote_dtypes(with_rank(a, ranks[0], name), with_rank(b, ranks[1], name))
    x, y = _matched(x, y, [x.ndim - 1], [y.ndim - ranks[1]])
    if y.ndim == ranks[1]:  # One matrix for the whole stack is one large product.
        return _dot(x, y, 0, 1, preferred)
    batch = broadcast_shapes(x.type.shape[: -ranks[0]], y.type.shape[: -ranks[1]])
    x, y = (broadcast_to(v, batch + v.type.shape[-r:]) for v, r in zip((x, y), ranks, strict=True))
    return _dot(x, y, len(batch), 1, preferred)


@replayed
def matmul(a: Any, b: Any, *, precision: Any = None, preferred_element_type: Any = None) -> Array:
    """`a @ b`: the product of matrices, of vectors, or of stacks of matrices."""
    x, y = with_rank(a, 1, "matmul"), with_rank(b, 1, "matmul")
    return _stacked(x, y, (min(x.ndim, 2), min(y.ndim, 2)), "matmul", preferred_element_type)


def matvec(x1: Any, x2: Any, /) -> Array:
    """The products of stacks of matrices and vectors."""
    return _stacked(x1, x2, (2, 1), "matvec")


def vecmat(x1: Any, x2: Any, /) -> Array:
    """The products of stacks of conjugated vectors and matrices."""
    return _stacked(conjugate(with_rank(x1, 1, "vecmat")), x2, (1, 2), "vecmat")


def vecdot(
    x1: Any,
    x2: Any,
    /,
    *,
    axis: int = -1,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """The inner products of the vectors along `axis`, of which the first is conjugated."""
    x, y = conjugate(moveaxis(x1, axis, -1)), moveaxis(x2, axis, -1)
    return _stacked(x, y, (1, 1), "vecdot", preferred_element_type)


def _along(a: Any, b: Any, from_end: int, preferred: Any) -> Array:
    """Sum over the last axis of `a` and an axis of `b`; with a scalar, just multiply."""
    x, y = promote_dtypes(a, b)
    if x.ndim and y.ndim:
        return _contract(x, y, [x.ndim - 1], [max(y.ndim - from_end, 0)], preferred)
    return x * y if preferred is None else _dot(x, y, 0, 0, preferred)


@replayed
def dot(a: Any, b: Any, *, precision: Any = None, preferred_element_type: Any = None) -> Array:
    """Sum of products over the last axis of `a`, and the last but one of `b` or its only one."""
    return _along(a, b, 2, preferred_element_type)


@replayed
def inner(a: Any, b: Any, *, precision: Any = None, preferred_element_type: Any = None) -> Array:
    """Sum of products over the last axes."""
    return _along(a, b, 1, preferred_element_type)


@replayed
def vdot(a: Any, b: Any, *, precision: Any = None, preferred_element_type: Any = None) -> Array:
    """The inner product of the flattened arrays, of which the first is conjugated."""
    return _along(conjugate(ravel(a)), ravel(b), 1, preferred_element_type)


@replayed
def outer(a: Any, b: Any, out: None = None) -> Array:
    """The product of each element of `a` with each of `b`, as a matrix."""
    reject_out(out)
    x = ravel(a)
    return reshape(x, (x.type.size, 1)) * ravel(b)


def tensordot(
    a: Any, b: Any, axes: Any = 2, *, precision: Any = None, preferred_element_type: Any = None
) -> Array:
    """Sum of products over a pair of lists of axes, or over the last and the first `axes` axes."""
    x, y = promote_dtypes(a, b)
    pair = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    if len(pair) != 2 or np.size(pair[0]) != np.size(pair[1]) or (pair is not axes and axes < 0):
        raise ArgumentError(f"axes must be a count, or two equally long lists, not {axes}.")
    x_axes, y_axes = normalize_axes(pair[0], x.ndim), normalize_axes(pair[1], y.ndim)
    return _contract(x, y, x_axes, y_axes, preferred_element_type)
