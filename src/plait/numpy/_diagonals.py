"""Diagonals and triangles of matrices."""

from __future__ import annotations

import operator
from typing import Any

from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.engine.ir import Dim, Shape
from plait.engine.primitives.dims import as_shape, at_least_zero
from plait.engine.primitives.indexing import Scatter, gather
from plait.engine.primitives.shapes import iota, move_axis
from plait.numpy._arguments import dtype_or, with_rank
from plait.numpy._creation import zeros, zeros_like
from plait.numpy._indexing import where
from plait.numpy._promotion import to_array
from plait.numpy._replay import replayed
from plait.numpy._selections import Span, span_of
from plait.numpy._shapes import moveaxis, ravel

__all__ = ["diag", "diagflat", "diagonal", "eye", "identity", "trace", "tri", "tril", "triu"]


def _offsets(shape: Shape) -> Array:
    """For each element of a matrix, the number of its diagonal."""
    return iota(shape, 1) - iota(shape, 0)


@replayed
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None, *, device: Any = None) -> Array:
    """A matrix with ones on diagonal `k`."""
    return (_offsets(as_shape((N, N if M is None else M))) == k).astype(dtype_or(dtype))


def identity(n: Any, dtype: Any = None) -> Array:
    """The identity matrix."""
    return eye(n, dtype=dtype)


def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Array:
    """A matrix with ones on and below diagonal `k`."""
    return (_offsets(as_shape((N, N if M is None else M))) <= k).astype(dtype_or(dtype))


def tril(m: Any, k: Any = 0) -> Array:
    """The matrices in the last two axes, with zeros above diagonal `k`."""
    x = with_rank(m, 2, "tril")
    return where(_offsets(x.type.shape[-2:]) <= k, x, zeros_like(x, shape=()))


def triu(m: Any, k: Any = 0) -> Array:
    """The matrices in the last two axes, with zeros below diagonal `k`."""
    x = with_rank(m, 2, "triu")
    return where(_offsets(x.type.shape[-2:]) >= k, x, zeros_like(x, shape=()))


def _places(length: Dim, k: int) -> tuple[Array, Array]:
    """The rows and columns of diagonal `k`."""
    return Span(max(-k, 0), length).positions(), Span(max(k, 0), length).positions()


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """Diagonal `offset` of the matrices in two axes, as the last axis."""
    x, k = moveaxis(with_rank(a, 2, "diagonal"), (axis1, axis2), (0, 1)), operator.index(offset)
    rows, columns = x.type.shape[:2]
    rows, columns = at_least_zero(rows - max(-k, 0)), at_least_zero(columns - max(k, 0))
    length = span_of(slice(rows), columns).length
    return move_axis(gather(x, *_places(length, k)), 0, x.ndim - 2)


def trace(
    a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None
) -> Array:
    """The sum of diagonal `offset`, which may be traced."""
    if isinstance(offset, Array):
        x = moveaxis(with_rank(a, 2, "trace"), (axis1, axis2), (-2, -1))
        return x.sum((-2, -1), dtype, out, where=_offsets(x.type.shape[-2:]) == offset)
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


def diag(v: Any, k: int = 0) -> Array:
    """Diagonal `k` of a matrix, or the matrix that has a vector there."""
    x, k = to_array(v), operator.index(k)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ShapeError(f"diag takes a vector or a matrix, not {x.type}.", "See diagonal.")
    n = x.type.size + abs(k)
    return Scatter(None, True)(zeros((n, n), x.dtype), x, *_places(x.type.size, k))


def diagflat(v: Any, k: int = 0) -> Array:
    """The matrix with the flattened `v` on diagonal `k`."""
    return diag(ravel(v), k)
