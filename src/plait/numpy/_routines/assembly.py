"""Arrays that are put together from others: blocks, Kronecker and cross products, and more."""

from __future__ import annotations

import operator
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, DTypeError, ShapeError
from plait.engine.core.array import Array
from plait.engine.ir import BOOL
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.shapes import broadcast, iota, reshape
from plait.numpy._promotion import normalize_axes, promote_dtypes, to_array
from plait.numpy._routines.arguments import of_rank, with_shape


def with_leading_axes(x: Array, ndim: int) -> Array:
    return reshape(x, (*[1] * (ndim - x.ndim), *x.type.shape))


def _assembled(nested: Any) -> tuple[Array, int]:
    """The array, and how deeply the lists that gave it are nested."""
    if isinstance(nested, tuple):
        raise DTypeError("block takes nested lists, not tuples.", "Write [[a, b], [c, d]].")
    if not isinstance(nested, list):
        return to_array(nested), 0
    if not nested:
        raise ArgumentError("block cannot take an empty list.")
    parts, depths = zip(*map(_assembled, nested), strict=True)
    if len(set(depths)) > 1:
        raise ShapeError("block's lists must all be nested equally deeply.")
    depth = depths[0] + 1
    ndim = max(depth, *(part.ndim for part in parts))
    return pnp.concatenate([with_leading_axes(part, ndim) for part in parts], -depth), depth


def block(arrays: Any) -> Array:
    """One array from nested lists of blocks. The innermost lists are joined on the last axis."""
    return _assembled(arrays)[0]


def kron(a: Any, b: Any) -> Array:
    """The Kronecker product: a block `a[i] * b` for each element of `a`."""
    x, y = promote_dtypes(a, b)
    ndim = max(x.ndim, y.ndim)
    x, y = with_leading_axes(x, ndim), with_leading_axes(y, ndim)
    pairs = list(zip(x.type.shape, y.type.shape, strict=True))
    wide = [dim for pair in pairs for dim in pair]
    blocks = broadcast(x, wide, range(0, 2 * ndim, 2)) * broadcast(y, wide, range(1, 2 * ndim, 2))
    return reshape(blocks, [m * n for m, n in pairs])


def _components(x: Array, axis: int) -> list[Array]:
    x = pnp.moveaxis(x, axis, 0)
    if x.type.shape[0] != 2:
        x = with_shape(x, (3, *x.type.shape[1:]), "cross's operand, with its components first,")
    return list(x)


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    """The cross product of vectors of 3 components, or of 2 that lie in the plane."""
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = map(_components, promote_dtypes(a, b), (axisa, axisb))
    if len(x) == len(y) == 2:
        return x[0] * y[1] - x[1] * y[0]
    x, y = ([*v, pnp.zeros_like(v[0])] if len(v) == 2 else v for v in (x, y))
    return pnp.stack([x[k - 2] * y[k - 1] - x[k - 1] * y[k - 2] for k in range(3)], axisc)


def vander(x: Any, N: Any = None, increasing: bool = False) -> Array:
    """The matrix of the powers of `x` below `N`, from the highest unless `increasing`."""
    base = of_rank(x, "vander's x", 1)
    base = base.astype(int) if base.dtype == BOOL else base
    exponents = iota((base.type.size if N is None else as_size(N),))
    powers = pnp.cumprod(pnp.where(exponents == 0, 1, base[:, None]), 1, base.dtype)
    return powers if increasing else pnp.flip(powers, 1)


def rot90(m: Any, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    """`m` after `k` quarter turns, from the first of `axes` towards the second."""
    x, turns = to_array(m), operator.index(k) % 4
    plane = normalize_axes(axes, x.ndim)
    if len(plane) != 2:
        raise ArgumentError(f"rot90 needs two axes, not {axes}.")
    x = pnp.flip(x, [(), plane[1], plane, plane[0]][turns])
    return pnp.swapaxes(x, *plane) if turns % 2 else x
