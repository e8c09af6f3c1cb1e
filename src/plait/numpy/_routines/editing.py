"""Repeating, adding, removing and replacing elements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import plait.numpy as pnp
from plait.api.vmap import vmap
from plait.engine.base.errors import ArgumentError, IndexingError, ShapeError, TooLargeError
from plait.engine.control.cond import Branches
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.ir import BOOL, Dim
from plait.engine.ir.sizes import product
from plait.engine.primitives.arithmetic import add
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_dim, as_shape, as_size, require_countable
from plait.engine.primitives.indexing import Scatter, checked_index, gather
from plait.engine.primitives.ordering.sorting import sorting_order
from plait.engine.primitives.shapes import broadcast, iota, move_axis, reshape
from plait.engine.primitives.slices import slice_axis
from plait.numpy._arguments import check_choice, refuse_in_place, reject_out, with_rank
from plait.numpy._promotion import (
    broadcast_shapes,
    broadcast_to,
    broadcast_together,
    normalize_axes,
    promote_dtypes,
    to_array,
)
from plait.numpy._routines.arguments import (
    along,
    as_indices,
    demand,
    flat,
    never_empty,
    of_rank,
    pick,
    positions,
    with_shape,
)
from plait.numpy._routines.sets import selected_rows


def _repeat_evenly(x: Array, count: Dim, axis: int) -> Array:
    before, length, after = x.type.shape[:axis], x.type.shape[axis], x.type.shape[axis + 1 :]
    kept = [a for a in range(x.ndim + 1) if a != axis + 1]
    require_countable(x.type.size * count)
    wide = broadcast(x, (*before, length, count, *after), kept)
    return reshape(wide, (*before, length * count, *after))


def repeat(
    a: Any,
    repeats: Any,
    axis: int | None = None,
    *,
    total_repeat_length: Any = None,
    out_sharding: None = None,
) -> Array:
    """Each element `repeats` times, which may be traced.

    `total_repeat_length` fixes the result's length: it is cut there, or filled with the last
    element.

    Example:
        >>> plait.jit(pnp.repeat)(pnp.array([7, 8, 9]), pnp.array([2, 0, 1])).tolist()
        [7, 7, 9]
    """
    x, axis = along(a, axis)
    counts = as_indices(of_rank(repeats, "repeats", 0, 1), "repeats")
    demand(counts >= 0, "repeats must not be negative.")
    if counts.type.size == 1 and total_repeat_length is None:
        return _repeat_evenly(x, as_size(reshape(counts, ())), axis)
    if total_repeat_length is not None:
        counts = pnp.minimum(counts, size_array(as_size(total_repeat_length)))
    ends = pnp.cumsum(broadcast_to(counts, (x.type.shape[axis],)))
    # The first sum that overflows is negative, whatever becomes of the later ones.
    demand(ends >= 0, "the repeats add up to more than 2**63.", kind=TooLargeError)
    total = as_size(pnp.sum(ends[-1:]) if total_repeat_length is None else total_repeat_length)
    marks = pnp.zeros(total + 1, int)
    marks = Scatter(add)(marks, pnp.ones_like(ends), pnp.minimum(ends, marks.shape[0] - 1))
    sources = pnp.cumsum(slice_axis(marks, 0, 0, total))
    if total_repeat_length is None:
        return pick(x, sources, axis)
    last = pnp.maximum(x.shape[axis] - 1, 0)
    return pick(never_empty(x, axis=axis), pnp.minimum(sources, last), axis)


def append(arr: Any, values: Any, axis: int | None = None) -> Array:
    """`arr` followed by `values`, both flattened unless `axis` is given."""
    if axis is None:
        return pnp.concatenate([flat(arr), flat(values)])
    return pnp.concatenate([arr, values], axis)


def _listed(obj: Any, x: Array, axis: int, name: str) -> Array:
    """The positions that a slice, mask or list of indices names."""
    if isinstance(obj, slice):
        return positions(x, axis)[obj]
    listed = to_array(obj)
    if listed.dtype == BOOL:
        return pnp.nonzero(of_rank(listed, f"{name}'s mask", 1))[0]
    return as_indices(listed, f"{name}'s indices")


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Array:
    """`arr` with `values` before the positions `obj`."""
    x, axis = along(arr, axis)
    places = of_rank(_listed(obj, x, axis, "insert"), "insert's indices", 0, 1)
    length = x.shape[axis]
    inside = (places >= -length) & (places <= length)
    demand(inside, "insert got an index out of range for {} elements.", length, kind=IndexingError)
    new = pnp.array(values, x.dtype, ndmin=x.ndim)
    rows, new = move_axis(x, axis, 0), move_axis(new, axis, 0) if places.ndim else new
    count = new.type.shape[0] if places.type.size == 1 else places.type.size
    places = broadcast_to(pnp.where(places < 0, places + length, places), (count,))
    joined = pnp.concatenate([broadcast_to(new, (count, *rows.type.shape[1:])), rows])
    # New rows are listed first, so a stable sort puts them before the old row of their number.
    order = sorting_order([pnp.concatenate([places, positions(rows)])], 0)
    return move_axis(gather(joined, order), 0, axis)


def delete(
    arr: Any, obj: Any, axis: int | None = None, *, assume_unique_indices: bool = False
) -> Array:
    """`arr` without the positions `obj`: an index, several, a slice or a mask."""
    x, axis = along(arr, axis)
    length = x.type.shape[axis]
    if not isinstance(obj, slice) and (mask := to_array(obj)).dtype == BOOL:
        return pick(x, pnp.nonzero(~with_shape(mask, (length,), "delete's mask"))[0], axis)
    places = checked_index(flat(_listed(obj, x, axis, "delete")), length, axis)
    kept = Scatter()(pnp.ones(length, bool), pnp.zeros_like(places, bool), places)
    distinct = assume_unique_indices or places.type.size == 1 or isinstance(obj, slice)
    size = x.shape[axis] - places.size if distinct else None
    return pick(x, pnp.nonzero(kept, size=size)[0], axis)


def _cycled(values: Array, turns: Array) -> Array:
    """The elements of the endless repetition of a vector, or zeros if it is empty."""
    return gather(never_empty(values), turns % pnp.maximum(values.size, 1))


def resize(a: Any, new_shape: Any) -> Array:
    """An array of `new_shape`, filled with the elements of `a` over and over."""
    shape = as_shape(new_shape)
    return reshape(_cycled(flat(a), iota((product(shape),))), shape)


def trim_zeros(filt: Any, trim: str = "fb", axis: int | Sequence[int] | None = None) -> Array:
    """`filt` without the zeros at its front (`"f"`) and back (`"b"`)."""
    x, trim = to_array(filt), trim.lower()
    check_choice("trim", trim, ("f", "b", "fb", "bf"))
    nonzero = x != 0
    for a in normalize_axes(axis, x.ndim):
        used = pnp.any(nonzero, tuple(other for other in range(x.ndim) if other != a))
        length, turn = used.shape[0], positions(used)
        start = pnp.min(pnp.where(used, turn, length), initial=length) if "f" in trim else 0
        stop = pnp.max(pnp.where(used, turn + 1, 0), initial=0) if "b" in trim else length
        x = slice_axis(x, a, as_dim(start), as_size(pnp.maximum(stop - start, 0)))
    return x


def compress(
    condition: Any,
    a: Any,
    axis: int | None = None,
    *,
    size: Any = None,
    fill_value: Any = 0,
    out: None = None,
) -> Array:
    """The slices along `axis` where the vector `condition` holds, cut or filled to `size`."""
    reject_out(out)
    x, axis = along(a, axis)
    mask = converted(of_rank(condition, "compress's condition", 1), BOOL)
    if mask.type.size != x.type.shape[axis]:
        length, turn = x.shape[axis], positions(x, axis)
        cause = "the condition selects beyond the array's {} elements."
        demand(~mask | (positions(mask) < length), cause, length, kind=IndexingError)
        mask = (turn < mask.size) & _cycled(mask, turn)
    return move_axis(selected_rows(move_axis(x, axis, 0), mask, size, fill_value), 0, axis)


def extract(condition: Any, arr: Any, *, size: Any = None, fill_value: Any = 0) -> Array:
    """The elements where `condition` holds, with both arrays flattened."""
    return compress(flat(condition), arr, size=size, fill_value=fill_value)


def within_range(indices: Array, length: Any, mode: str, name: str) -> Array:
    """Indices from 0 up to `length`, by NumPy's modes for those that are not."""
    check_choice("mode", mode, ("raise", "wrap", "clip"))
    if mode != "raise":
        indices = indices % length if mode == "wrap" else pnp.clip(indices, 0, length - 1)
    demand(
        (indices >= 0) & (indices < length),
        f"{name} got an index that is not in range({{}}).",
        length,
        remedy="Keep it in range, or pass mode='clip' or mode='wrap'.",
    )
    return indices


def choose(a: Any, choices: Any, out: None = None, mode: str = "raise") -> Array:
    """At each position, the element of the choice that `a` names there."""
    reject_out(out)
    if isinstance(choices, list | tuple):
        choices = pnp.stack(broadcast_together(promote_dtypes(*choices)) if choices else [])
    options = with_rank(choices, 1, "choose")
    index = within_range(as_indices(a, "choose's a"), options.shape[0], mode, "choose")
    shape = broadcast_shapes(index.type.shape, options.type.shape[1:])
    options = broadcast_to(pnp.moveaxis(options, 0, -1), (*shape, options.type.shape[0]))
    return gather(options, *(iota(shape, k) for k in range(len(shape))), broadcast_to(index, shape))


def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    """For each element, the function or value of the last condition that holds.

    One more function than conditions is the default. A function sees only its own elements, one
    at a time, so it cannot spoil the derivative of the others.
    """
    x = to_array(x)
    if not isinstance(condlist, list | tuple) and to_array(condlist).type.shape in (
        (),
        x.type.shape,
    ):
        condlist = [condlist]
    conditions = [broadcast_to(converted(to_array(c), BOOL), x.type.shape) for c in condlist]
    if len(funclist) - len(conditions) not in (0, 1):
        raise ArgumentError(
            f"piecewise got {len(conditions)} conditions and {len(funclist)} functions.",
            "Give one function for each condition, and at most one more as the default.",
        )
    choice = pnp.full(x.shape, len(conditions))
    for number, condition in enumerate(conditions):
        choice = pnp.where(condition, number, choice)

    def piece(function: Any, element: Array) -> list[Array]:
        value = function(element, *args, **kw) if callable(function) else function
        return [reshape(converted(to_array(value), x.dtype), ())]

    def chosen(number: Array, element: Array) -> Array:
        functions = [*funclist, 0][: len(conditions) + 1]
        return Branches([partial(piece, f, element) for f in functions]).select(number)[0]

    values = vmap(chosen)(flat(choice), flat(x))
    return reshape(values, x.type.shape)


def place(arr: Any, mask: Any, vals: Any, *, inplace: bool = True) -> Array:
    """`arr` with `vals`, over and over, where `mask` holds. It needs `inplace=False`."""
    refuse_in_place("place", inplace)
    x = to_array(arr)
    chosen = converted(with_shape(flat(mask), (x.type.size,), "place's flattened mask"), BOOL)
    values = flat(pnp.array(vals, x.dtype))
    demand(~chosen | (values.size > 0), "place has no values to put.", kind=ShapeError)
    new = _cycled(values, pnp.cumsum(chosen) - 1)
    return reshape(pnp.where(chosen, new, flat(x)), x.type.shape)


def put(a: Any, ind: Any, v: Any, mode: str | None = None, *, inplace: bool = True) -> Array:
    """`a` with `v`, over and over, at the flat indices `ind`. It needs `inplace=False`."""
    refuse_in_place("put", inplace)
    x, indices = to_array(a), flat(as_indices(ind, "put's indices"))
    values = flat(pnp.array(v, x.dtype))
    if mode not in (None, "raise"):
        indices = within_range(indices, x.size, mode, "put")
    updated = flat(x).at[indices].set(_cycled(values, positions(indices)))
    return pnp.where(values.size > 0, reshape(updated, x.type.shape), x)


def fill_diagonal(a: Any, val: Any, wrap: bool = False, *, inplace: bool = True) -> Array:
    """`a` with `val`, over and over, on its main diagonal. It needs `inplace=False`."""
    refuse_in_place("fill_diagonal", inplace)
    x = to_array(a)
    if x.ndim < 2:
        raise ShapeError(f"fill_diagonal needs at least 2 dimensions, not {x.type}.")
    if x.ndim > 2:
        x = with_shape(x, x.type.shape[:1] * x.ndim, "fill_diagonal's array")
    stride = sum(x.shape[-1] ** power for power in range(x.ndim))
    end = x.size if wrap else pnp.minimum(x.size, x.shape[-1] ** x.ndim)
    return put(x, iota((as_size((end + stride - 1) // stride),)) * stride, val, inplace=False)
