"""Sorting and searching."""

from __future__ import annotations

from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine import tuning
from plait.engine.base.dtypes import complex_dtype
from plait.engine.base.errors import (
    ArgumentError,
    Failure,
    IndexingError,
    ShapeError,
    UnsupportedError,
)
from plait.engine.core.array import Array, user_size
from plait.engine.ir.kinds import is_complex
from plait.engine.primitives.checks import require
from plait.engine.primitives.conversions import converted, stop_gradient
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.ordering.ranks import PartitionOrder, TopPositions, is_worth_selecting
from plait.engine.primitives.ordering.sorting import SearchSorted, sort_together, sorting_order
from plait.engine.primitives.shapes import broadcast, reshape
from plait.engine.primitives.slices import slice_axis
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import normalize_axis, to_array
from plait.numpy._replay import replayed
from plait.numpy._routines.arguments import (
    along,
    as_indices,
    as_real,
    comparable,
    demand,
    flat,
    fold,
    of_rank,
    positions,
    with_shape,
)

_MOST_KEYS_AT_ONCE = 6


def _check_algorithm(kind: Any, order: Any) -> None:
    check_choice("kind", kind, (None, "stable", "quicksort", "mergesort", "heapsort"))
    if order is not None:
        raise UnsupportedError("`order` names fields, which plait's arrays lack.", "Use lexsort.")


@replayed
def sort(
    a: Any,
    axis: int | None = -1,
    *,
    kind: str | None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
) -> Array:
    """The elements in order along `axis`, with NaN as the largest. The sort is always stable.

    Example:
        >>> pnp.sort(pnp.array([2.0, pnp.nan, -1.0])).tolist()
        [-1.0, 2.0, nan]
    """
    _check_algorithm(kind, order)
    x, axis = along(a, axis)
    return sort_together([x], axis, descending=descending)[0]


@replayed
def argsort(
    a: Any,
    axis: int | None = -1,
    *,
    kind: str | None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
    dtype: Any = None,
) -> Array:
    """The positions that sort `a`. Ties keep their order, also when `descending`."""
    _check_algorithm(kind, order)
    x, axis = along(a, axis)
    result = sorting_order([x], axis, descending)
    return result if dtype is None else result.astype(dtype)


def sort_complex(a: Any) -> Array:
    """`a` as complex numbers, sorted by real and then by imaginary part."""
    x = sort(a)
    return converted(x, complex_dtype(x.dtype))


def lexsort(keys: Any, axis: int = -1) -> Array:
    """The positions that sort by the last key, then by the one before it, and so on."""
    if getattr(keys, "ndim", 0) == 2:
        normalize_axis(axis, 1)
        return row_order(pnp.flip(keys, 0).T)
    if not (listed := [to_array(key) for key in keys]):
        raise ArgumentError("lexsort needs at least one key.")
    first, *others = reversed(listed)
    others = [with_shape(key, first.type.shape, "each of lexsort's keys") for key in others]
    if not first.ndim:
        return pnp.zeros((), int)
    return sorting_order([first, *others], normalize_axis(axis, first.ndim))


def row_order(rows: Array) -> Array:
    """The positions that put the rows of a matrix in lexicographic order."""
    columns, count = stop_gradient(rows).T, rows.type.shape[1]
    if isinstance(count, int) and count <= _MOST_KEYS_AT_ONCE:
        return sorting_order(list(columns), 0) if count else positions(rows)

    def refine(order: Array, column: Array) -> Array:
        return sort_together([gather(column, order), order], 0)[1]

    return fold(refine, positions(rows), pnp.flip(columns, 0), unroll=False)


def _checked_for_partition(a: Any, kth: Any, axis: int | None) -> tuple[Array, int, Array | None]:
    """The array, the axis, and the order along it, unless a sort is to find that."""
    x, axis = along(a, axis)
    length = x.shape[axis]
    k = as_indices(kth, "kth")
    inside = (k >= -length) & (k < length)
    demand(inside, "kth is out of range for {} elements.", length, kind=IndexingError)
    if k.ndim or not is_worth_selecting(x, axis, longest_sorted=128):
        return x, axis, None
    rows = pnp.moveaxis(stop_gradient(x), axis, -1)
    rank = broadcast(pnp.where(k < 0, k + length, k), rows.type.shape[:-1])
    return x, axis, pnp.moveaxis(PartitionOrder()(rows, rank), -1, axis).with_weak_type(False)


def partition(a: Any, kth: Any, axis: int | None = -1) -> Array:
    """`a` with no larger element before position `kth`, and no smaller one after."""
    x, axis, order = _checked_for_partition(a, kth, axis)
    return sort(x, axis) if order is None else pnp.take_along_axis(x, order, axis)


def argpartition(a: Any, kth: Any, axis: int | None = -1) -> Array:
    """The positions that partition `a`."""
    x, axis, order = _checked_for_partition(a, kth, axis)
    return argsort(x, axis) if order is None else order


_TOO_MANY = Failure(ShapeError, "cannot take the top {} of {} elements.", "Make k smaller.")


def top_k(
    a: Any, k: Any, /, *, axis: int = -1, mode: str = "largest", sorted: bool = True
) -> tuple[Array, Array]:
    """The `k` largest or smallest elements along `axis`, and their positions, always in order.

    NaN is the largest value, and the first of equals goes first.

    Example:
        >>> [x.tolist() for x in pnp.top_k(pnp.array([4, 1, 7, 1]), 3, mode="smallest")]
        [[1, 1, 4], [1, 3, 0]]
    """
    check_choice("mode", mode, ("largest", "smallest"))
    x, count, descending = to_array(a), as_size(k), mode == "largest"
    axis = normalize_axis(axis, x.ndim)
    require(user_size(count) <= x.shape[axis], _TOO_MANY, user_size(count), x.shape[axis])
    if is_worth_selecting(x, axis, longest_sorted=tuning.LONGEST_SORTING_NETWORK):
        rows = pnp.moveaxis(stop_gradient(x), axis, -1)
        order = pnp.moveaxis(TopPositions(count, descending)(rows), -1, axis)
    else:
        order = slice_axis(sorting_order([x], axis, descending), axis, 0, count)
    return pnp.take_along_axis(x, order, axis), converted(order, np.int32)


def _search_by_sorting(table: Array, queries: Array, right: bool) -> Array:
    """In a stable sort of both, the part that is listed first wins the ties."""
    wanted = flat(queries)
    ranks = argsort(argsort(pnp.concatenate([table, wanted] if right else [wanted, table])))
    own = gather(ranks, positions(wanted) + (table.shape[0] if right else 0))
    return reshape(own - argsort(argsort(wanted)), queries.type.shape)


def searchsorted(
    a: Any, v: Any, side: str = "left", sorter: Any = None, *, method: str = "scan"
) -> Array:
    """Where each of `v` would go in the sorted vector `a`. Every `method` is a binary search.

    Example:
        >>> pnp.searchsorted(pnp.array([1, 2, 2, 5]), 2, side="right").item()
        3
    """
    check_choice("side", side, ("left", "right"))
    check_choice("method", method, ("scan", "scan_unrolled", "sort", "compare_all"))
    table, queries = map(stop_gradient, comparable(of_rank(a, "searchsorted's a", 1), v))
    if sorter is not None:
        table = table[with_shape(as_indices(sorter, "sorter"), table.type.shape, "sorter")]
    if is_complex(table.dtype):
        return _search_by_sorting(table, queries, side == "right")
    return SearchSorted(side == "right")(table, queries).with_weak_type(False)


def digitize(x: Any, bins: Any, right: bool = False, *, method: str | None = None) -> Array:
    """The number of the bin that holds each of `x`, for edges that rise or fall."""
    edges, x = as_real(of_rank(bins, "digitize's bins", 1), "bins"), as_real(x, "digitize's x")
    rising = ~pnp.any(edges[1:] < edges[:-1])
    demand(rising | ~pnp.any(edges[1:] > edges[:-1]), "digitize's bins must only rise or fall.")
    ascending = pnp.where(rising, edges, pnp.flip(edges))
    found = searchsorted(ascending, x, "left" if right else "right", method=method or "scan")
    return pnp.where(rising, found, edges.shape[0] - found)
