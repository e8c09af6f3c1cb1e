"""Distinct elements and operations on sets.

Results have as many elements as the data gives them, also under `jit`. With `size` they are cut
or filled to that length instead.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import plait.numpy as pnp
from plait.engine.core.array import Array
from plait.engine.ir import Size
from plait.engine.ir.kinds import is_complex
from plait.engine.ir.sizes import product
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.indexing import Scatter, gather
from plait.engine.primitives.ordering.sorting import sort_together
from plait.engine.primitives.shapes import broadcast, iota, move_axis, reshape
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import to_array
from plait.numpy._routines.arguments import along, comparable, flat, never_empty, positions
from plait.numpy._routines.sorting import row_order, searchsorted, sort

_MOST_COMPARED_DIRECTLY = 16


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def selected_rows(x: Array, mask: Array, size: Any = None, fill_value: Any = None) -> Array:
    """`x[mask]`. With `size`, missing rows are `fill_value`, or else the first, or else zeros."""
    if size is None:
        return gather(x, pnp.nonzero(mask)[0])
    places, turn = pnp.nonzero(mask, size=size)[0], iota((as_size(size),))
    exists = turn < pnp.sum(mask)
    if fill_value is None:
        rows = gather(never_empty(x), pnp.where(exists, places, pnp.sum(places[:1])))
        return pnp.where(pnp.any(mask), rows, pnp.zeros((), x.dtype))
    rows = gather(never_empty(x), places)
    fill = pnp.asarray(fill_value, x.dtype)
    return pnp.where(broadcast(exists, rows.type.shape, [0]), rows, fill)


def _starts_run(rows: Array, equal_nan: bool) -> Array:
    """Which of the sorted rows differ from the one before."""
    previous = gather(rows, pnp.maximum(positions(rows) - 1, 0))
    same = rows == previous
    if equal_nan and rows.type.is_inexact:
        same = same | (pnp.isnan(rows) & pnp.isnan(previous))
    return ~pnp.all(same, tuple(range(1, rows.ndim))) | (positions(rows) == 0)


def _sorted_rows(x: Array, needs_order: bool) -> tuple[Array, Any]:
    if x.ndim > 1:
        order = row_order(reshape(x, (x.type.shape[0], product(x.type.shape[1:]))))
        return gather(x, order), order
    if is_complex(x.dtype):  # A NaN in either part goes last, so that all of them are neighbours.
        _, rows, order = sort_together([pnp.isnan(x), x, positions(x)], 0, key_count=2)
        return rows, order
    rows, *rest = sort_together([x, *[positions(x)] * needs_order], 0)
    return rows, rest[0] if rest else None


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    size: Any = None,
    fill_value: Any = None,
    sorted: bool = True,
) -> Any:
    """The distinct elements in order, and on request where they are and how often they occur.

    Example:
        >>> plait.jit(pnp.unique)(pnp.array([3, 1, 3])).tolist()
        [1, 3]
        >>> pnp.unique(pnp.array([3, 1, 3]), size=3, fill_value=-1).tolist()
        [1, 3, -1]
    """
    original = to_array(ar)
    x, place = along(original, axis)
    rows, order = _sorted_rows(move_axis(x, place, 0), return_index or return_inverse)
    starts = _starts_run(rows, equal_nan)
    results = [move_axis(selected_rows(rows, starts, size, fill_value), 0, place)]
    if return_index:
        results.append(selected_rows(order, starts, size))
    if return_inverse:
        inverse = Scatter(unique=True)(order, pnp.cumsum(starts) - 1, order)
        results.append(reshape(inverse, original.type.shape) if axis is None else inverse)
    if return_counts:
        ends = pnp.roll(starts, -1)
        first, last = (selected_rows(positions(rows), m, size, 0) for m in (starts, ends))
        exists = selected_rows(starts, starts, size, False)
        results.append(pnp.where(exists, last - first + 1, 0))
    return tuple(results) if len(results) > 1 else results[0]


def unique_all(x: Any, /, *, size: Any = None, fill_value: Any = None) -> UniqueAllResult:
    """All four results of `unique`. Here and in its three kin, each NaN is distinct."""
    found = unique(x, True, True, True, equal_nan=False, size=size, fill_value=fill_value)
    return UniqueAllResult(*found)


def unique_counts(x: Any, /, *, size: Any = None, fill_value: Any = None) -> UniqueCountsResult:
    """The distinct elements, and how often each occurs."""
    found = unique(x, return_counts=True, equal_nan=False, size=size, fill_value=fill_value)
    return UniqueCountsResult(*found)


def unique_inverse(x: Any, /, *, size: Any = None, fill_value: Any = None) -> UniqueInverseResult:
    """The distinct elements, and the indices that rebuild `x` from them."""
    found = unique(x, return_inverse=True, equal_nan=False, size=size, fill_value=fill_value)
    return UniqueInverseResult(*found)


def unique_values(x: Any, /, *, size: Any = None, fill_value: Any = None) -> Array:
    """The distinct elements."""
    return unique(x, equal_nan=False, size=size, fill_value=fill_value)


def _locate(members: Array, x: Array) -> tuple[Array, Array]:
    """Whether each of `x` is among the sorted `members`, and its first position there if so."""
    place = searchsorted(members, x)
    inside = place < members.shape[0]
    place = pnp.where(inside, place, 0)
    return inside & (gather(never_empty(members), place) == x), place


def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    method: str = "auto",
) -> Array:
    """Whether each of `element` is among `test_elements`."""
    check_choice("method", method, ("auto", "compare_all", "binary_search", "sort"))
    x, members = comparable(element, flat(test_elements))
    count = members.type.size
    if isinstance(count, Size) or count > _MOST_COMPARED_DIRECTLY:
        found = _locate(sort(members), x)[0]
    else:
        found = pnp.any(x[..., None] == members, -1)
    return ~found if invert else found


def _flat_pair(ar1: Any, ar2: Any) -> list[Array]:
    return comparable(flat(ar1), flat(ar2))


def union1d(ar1: Any, ar2: Any, *, size: Any = None, fill_value: Any = None) -> Array:
    """The distinct elements of both arrays, in order."""
    return unique(pnp.concatenate(_flat_pair(ar1, ar2)), size=size, fill_value=fill_value)


def intersect1d(
    ar1: Any,
    ar2: Any,
    assume_unique: bool = False,
    return_indices: bool = False,
    *,
    size: Any = None,
    fill_value: Any = None,
) -> Any:
    """The distinct elements that both arrays have, and on request their first position in each."""
    (x, x_order), (y, y_order) = (sort_together([a, positions(a)], 0) for a in _flat_pair(ar1, ar2))
    found, place = _locate(y, x)
    common = found & _starts_run(x, equal_nan=True)
    values = selected_rows(x, common, size, fill_value)
    if not return_indices:
        return values
    places = x_order, gather(never_empty(y_order), place)
    # As in JAX, a missing position is the length of its array, which is out of range.
    lengths = x.size, y.size
    return values, *(
        selected_rows(p, common, size, n) for p, n in zip(places, lengths, strict=True)
    )


def _only_in_first(x: Array, y: Array, assume_unique: bool) -> tuple[Array, Array]:
    """The elements of `x`, and a mask that picks once each of those that `y` lacks."""
    if assume_unique:
        return x, isin(x, y, invert=True)
    x = sort(x)
    return x, isin(x, y, invert=True) & _starts_run(x, equal_nan=True)


def setdiff1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, *, size: Any = None, fill_value: Any = None
) -> Array:
    """The distinct elements of `ar1` that `ar2` lacks; in order, unless `assume_unique`."""
    values, mask = _only_in_first(flat(ar1).with_weak_type(False), flat(ar2), assume_unique)
    return selected_rows(values, mask, size, 0 if fill_value is None else fill_value)


def setxor1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, *, size: Any = None, fill_value: Any = None
) -> Array:
    """The distinct elements that just one of the arrays has, in order."""
    x, y = _flat_pair(ar1, ar2)
    halves = _only_in_first(x, y, assume_unique), _only_in_first(y, x, assume_unique)
    values, mask = sort_together([pnp.concatenate(p) for p in zip(*halves, strict=True)], 0)
    return selected_rows(values, mask, size, fill_value)
