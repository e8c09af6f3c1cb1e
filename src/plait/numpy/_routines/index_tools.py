"""Making arrays of indices, and the objects that take slices as their arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.ir import BOOL
from plait.engine.ir.sizes import product
from plait.engine.primitives.dims import as_shape, as_size
from plait.engine.primitives.indexing import checked_index
from plait.engine.primitives.shapes import iota
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import promote_dtypes, to_array
from plait.numpy._routines.arguments import as_indices, of_rank, with_shape
from plait.numpy._routines.assembly import with_leading_axes
from plait.numpy._routines.editing import within_range

s_, index_exp = np.s_, np.index_exp


class _Joiner:
    """Joins arrays and slices, as in `r_[0, x, 1:4]`. `c_` makes columns of vectors first.

    A first string "axis,ndmin,place" gives the axis to join on, the least number of dimensions,
    and where the axes of smaller arrays go.
    """

    def __init__(self, *settings: int) -> None:
        self._settings = settings

    def _parsed(self, directive: str) -> tuple[int, ...]:
        parts = [part.strip() for part in directive.split(",")]
        if len(parts) > 3 or not all(part.removeprefix("-").isdigit() for part in parts):
            raise ArgumentError(f"{directive!r} is not 'r', 'c' or like '0,2,-1'.")
        return (*map(int, parts), *self._settings[len(parts) :])

    def __getitem__(self, key: Any) -> Array:
        items = list(key) if isinstance(key, tuple) else [key]
        directive = items.pop(0) if items and isinstance(items[0], str) else None
        plain = directive is None or directive in ("r", "c")
        axis, ndmin, place = self._settings if plain else self._parsed(str(directive))
        parts = []
        for x in promote_dtypes(*(pnp.mgrid[x] if isinstance(x, slice) else x for x in items)):
            added = max(ndmin - x.ndim, 0)
            start = place % (added + 1)
            own = range(added, added + x.ndim), range(start, start + x.ndim)
            parts.append(pnp.moveaxis(with_leading_axes(x, ndmin), *map(tuple, own)))
        joined = pnp.concatenate(parts, axis)
        if directive in ("r", "c") and joined.ndim == 1:
            return joined[None] if directive == "r" else joined[:, None]
        return joined


r_, c_ = _Joiner(0, 1, -1), _Joiner(-1, 2, 0)


def ix_(*args: Any) -> tuple[Array, ...]:
    """Index vectors or masks, shaped so that together they select every combination."""
    vectors = [of_rank(x, "each of ix_'s arguments", 1) for x in args]
    vectors = [pnp.nonzero(x)[0] if x.dtype == BOOL else x for x in vectors]
    vectors = [x.astype(int) if x.type.size == 0 else x for x in vectors]
    return tuple(pnp.meshgrid(*vectors, indexing="ij", sparse=True))


def diag_indices(n: Any, ndim: int = 2) -> tuple[Array, ...]:
    """The indices of the main diagonal of an array with `ndim` axes of size `n`."""
    if operator.index(ndim) < 0:
        raise ArgumentError(f"ndim must not be negative, but is {ndim}.")
    return (iota((as_size(n),)),) * ndim


def diag_indices_from(arr: Any) -> tuple[Array, ...]:
    """The indices of the main diagonal of `arr`, whose axes are equally long."""
    x = to_array(arr)
    if x.ndim < 2:
        raise ShapeError(f"a diagonal needs at least 2 dimensions, not {x.type}.")
    with_shape(x, x.type.shape[:1] * x.ndim, "an array with a main diagonal")
    return diag_indices(x.type.shape[0], x.ndim)


def mask_indices(
    n: Any, mask_func: Callable[[Array, Any], Any], k: Any = 0, *, size: Any = None
) -> tuple[Array, ...]:
    """The indices that a function like `triu` keeps of an `n` by `n` matrix."""
    return pnp.nonzero(mask_func(pnp.ones((n, n), int), k), size=size)


def _triangle(keep: Callable[..., Array], n: Any, k: Any, m: Any) -> tuple[Array, ...]:
    return pnp.nonzero(keep(pnp.ones((n, n if m is None else m), bool), k))


def tril_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Array, ...]:
    """The indices on and below diagonal `k` of an `n` by `m` matrix."""
    return _triangle(pnp.tril, n, k, m)


def triu_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Array, ...]:
    """The indices on and above diagonal `k` of an `n` by `m` matrix."""
    return _triangle(pnp.triu, n, k, m)


def tril_indices_from(arr: Any, k: Any = 0) -> tuple[Array, ...]:
    """`tril_indices` for the shape of a matrix."""
    n, m = of_rank(arr, "arr", 2).type.shape
    return tril_indices(n, k, m)


def triu_indices_from(arr: Any, k: Any = 0) -> tuple[Array, ...]:
    """`triu_indices` for the shape of a matrix."""
    n, m = of_rank(arr, "arr", 2).type.shape
    return triu_indices(n, k, m)


def ravel_multi_index(
    multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C", *, dtype: Any = None
) -> Array:
    """The flat positions of the indices, one array for each axis, in an array of shape `dims`."""
    check_choice("order", order, ("C", "F"))
    shape = as_shape(dims)
    if isinstance(multi_index, Array):
        multi_index = with_shape(
            multi_index, (len(shape), *multi_index.type.shape[1:]), "the index"
        )
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(shape):
        raise ShapeError(f"ravel_multi_index needs an index and a mode for each axis of {shape}.")
    axes = list(zip(multi_index, map(size_array, shape), modes, strict=True))
    total = pnp.zeros((), int)
    for index, length, rule in axes if order == "C" else axes[::-1]:
        index = within_range(as_indices(index, "multi_index"), length, rule, "ravel_multi_index")
        total = total * length + index
    return total if dtype is None else total.astype(dtype)


def unravel_index(indices: Any, shape: Any) -> tuple[Array, ...]:
    """The index along each axis of flat positions in an array of `shape`."""
    dims = as_shape(shape)
    rest = checked_index(as_indices(indices, "unravel_index's indices"), product(dims))
    digits = []
    for dim in reversed(dims):
        rest, digit = pnp.divmod(rest, size_array(dim))
        digits.append(digit)
    return tuple(reversed(digits))
