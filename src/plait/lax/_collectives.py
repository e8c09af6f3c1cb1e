"""Sums and exchanges among the examples of a `vmap` that has an `axis_name`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait.api.vmap import named_axes
from plait.engine.base.errors import ArgumentError, ShapeError, UnsupportedError
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array, user_size
from plait.engine.core.sizes import conform, may_agree
from plait.engine.ir import BOOL, INDEX, ArrayType, Dim
from plait.engine.ir.sizes import product
from plait.engine.primitives.arithmetic import add, maximum, minimum
from plait.engine.primitives.collectives import AcrossExamples, AllExamples
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.indexing import Scatter, checked_index, gather
from plait.engine.primitives.logic import where
from plait.engine.primitives.shapes import full, move_axis, reshape, zeros
from plait.numpy._promotion import normalize_axis


def _names(axis_name: Any) -> Sequence[Any]:
    return axis_name if isinstance(axis_name, tuple | list) else [axis_name]


def _across(combine: Any, tree: Any, axis_name: Any) -> Any:
    def reduced(leaf: Any) -> Array:
        x = as_array(leaf)
        x = converted(x, INDEX) if x.dtype == BOOL and combine == add else x
        for name in _names(axis_name):
            x = AcrossExamples(combine)(x, named_axes(name)[0]).with_weak_type(x.weak_type)
        return x

    return pytrees.map_leaves(reduced, tree)


def axis_index(axis_name: Any) -> Array:
    """The number of this example of the `vmap` that has the name, or among those of several."""
    first, *others = _names(axis_name)
    index = named_axes(first)[0]
    for example, count in map(named_axes, others):
        index = index * user_size(count) + example
    return converted(index, np.int32)


def _count(axis_name: Any) -> Dim:
    return product(named_axes(name)[1] for name in _names(axis_name))


def axis_size(axis_name: Any) -> Any:
    """The number of examples of the `vmap` that has the name, or of several."""
    return user_size(_count(axis_name))


def psum(x: Any, axis_name: Any) -> Any:
    """The sum of the pytree `x` over the examples of the `vmap` that has the name, or of several.

    Example:
        >>> share = plait.vmap(lambda x: x / lax.psum(x, "batch"), axis_name="batch")
        >>> share(pnp.array([1.0, 3.0])).tolist()
        [0.25, 0.75]
    """
    return _across(add, x, axis_name)


def pmean(x: Any, axis_name: Any) -> Any:
    """As `psum`, for the mean."""
    return pytrees.map_leaves(lambda total: total / axis_size(axis_name), psum(x, axis_name))


def pmax(x: Any, axis_name: Any) -> Any:
    """As `psum`, for the maximum. It has no derivative inside the `vmap`."""
    return _across(maximum, x, axis_name)


def pmin(x: Any, axis_name: Any) -> Any:
    """As `psum`, for the minimum. It has no derivative inside the `vmap`."""
    return _across(minimum, x, axis_name)


def _for_leaves(function: Callable[[Array], Array], tree: Any, groups: Any = None) -> Any:
    if groups is not None:
        raise UnsupportedError(
            "axis_index_groups is for devices, and vmap has none.",
            "Nest two vmaps, one over the groups and one with the axis name.",
        )
    arrays = pytrees.map_leaves(as_array, tree)
    return pytrees.map_leaves(lambda x: function(x).with_weak_type(x.weak_type), arrays)


def _of_all(x: Array, axis_name: Any) -> Array:
    """`x` of each example, stacked in the order of `axis_index`."""
    stack = x
    for example, count in map(named_axes, reversed(_names(axis_name))):
        stack = AllExamples(count)(stack, example)
    return reshape(stack, (_count(axis_name), *x.type.shape))


def _placed(stack: Array, axis: int, tiled: bool) -> Array:
    """The rows of `stack` along a new `axis` or, if `tiled`, joined along that axis of theirs."""
    axis = normalize_axis(axis, stack.ndim - tiled)
    moved = move_axis(stack, 0, axis)
    if not tiled:
        return moved
    shape = moved.type.shape
    return reshape(moved, (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]))


def _own_part(x: Array, axis: int, axis_name: Any, tiled: bool) -> Array:
    """This example's entry along `axis` or, if `tiled`, its share of the entries."""
    count, shape = _count(axis_name), x.type.shape
    share = [as_size(user_size(shape[axis]) // user_size(count))] if tiled and count != 0 else []
    divided = (*shape[:axis], product([count, *share]), *shape[axis + 1 :])
    if not may_agree(shape, divided):
        raise ShapeError(
            f"an axis of size {shape[axis]} cannot be dealt out to the {count} examples of "
            f"{axis_name!r}.",
            "Its size must be their number or, with tiled=True, a multiple of it.",
        )
    x = conform(x, divided, f"an axis cannot be dealt out to the examples of {axis_name!r}")
    parts = reshape(x, (*shape[:axis], count, *(share or [0] * tiled), *shape[axis + 1 :]))
    return gather(move_axis(parts, axis, 0), converted(axis_index(axis_name), INDEX))


def all_gather(
    x: Any, axis_name: Any, *, axis_index_groups: Any = None, axis: int = 0, tiled: bool = False
) -> Any:
    """The pytree `x` of all examples, stacked along `axis` or, if `tiled`, joined along it.

    Example:
        >>> rank = lambda x: (lax.all_gather(x, "batch") < x).sum()
        >>> plait.vmap(rank, axis_name="batch")(pnp.array([3.0, 1.0, 2.0])).tolist()
        [2, 0, 1]
    """
    return _for_leaves(lambda y: _placed(_of_all(y, axis_name), axis, tiled), x, axis_index_groups)


def all_to_all(
    x: Any,
    axis_name: Any,
    split_axis: int,
    concat_axis: int,
    *,
    axis_index_groups: Any = None,
    tiled: bool = False,
) -> Any:
    """Example `i` gets entry `i` along `split_axis` from every example, along `concat_axis`.

    If `tiled`, it gets share `i` of the entries, and these are joined along `concat_axis`.
    """

    def exchanged(y: Array) -> Array:
        axis = 1 + normalize_axis(split_axis, y.ndim)
        return _placed(_own_part(_of_all(y, axis_name), axis, axis_name, tiled), concat_axis, tiled)

    return _for_leaves(exchanged, x, axis_index_groups)


def pswapaxes(x: Any, axis_name: Any, axis: int, *, axis_index_groups: Any = None) -> Any:
    """Exchange the axis of examples with `axis`."""
    return all_to_all(x, axis_name, axis, axis, axis_index_groups=axis_index_groups)


def psum_scatter(
    x: Any,
    axis_name: Any,
    *,
    scatter_dimension: int = 0,
    axis_index_groups: Any = None,
    tiled: bool = False,
) -> Any:
    """Example `i` gets entry `i` of `psum` along `scatter_dimension` or, if `tiled`, share `i`."""

    def part(y: Array) -> Array:
        axis = normalize_axis(scatter_dimension, y.ndim)
        return _own_part(psum(y, axis_name), axis, axis_name, tiled)

    return _for_leaves(part, x, axis_index_groups)


def ppermute(x: Any, axis_name: Any, perm: Sequence[tuple[int, int]]) -> Any:
    """Send `x` between examples, for each pair (source, destination). The others get zeros.

    Example:
        >>> shifted = lambda x: lax.ppermute(x, "ring", [(0, 1), (1, 2)])
        >>> plait.vmap(shifted, axis_name="ring")(pnp.array([5, 6, 7])).tolist()
        [0, 5, 6]
    """
    pairs, count = (
        np.array([list(map(operator.index, pair)) for pair in perm], INDEX),
        _count(axis_name),
    )
    is_paired = pairs.shape[1:] == (2,) or not len(pairs)
    if not is_paired or any(len(set(column)) < len(pairs) or min(column) < 0 for column in pairs.T):
        raise ArgumentError(
            f"perm must hold pairs (source, destination) of examples, not {pairs.tolist()}.",
            "No example may be a source twice, or a destination twice.",
        )
    sources, destinations = (checked_index(as_array(k), count) for k in pairs.reshape(-1, 2).T)
    table = Scatter()(full(ArrayType((count,), INDEX), -1), sources, destinations)
    source = gather(table, converted(axis_index(axis_name), INDEX))

    def received(y: Array) -> Array:
        return where(source >= 0, gather(_of_all(y, axis_name), maximum(source, 0)), zeros(y.type))

    return _for_leaves(received, x)


def pshuffle(x: Any, axis_name: Any, perm: Sequence[int]) -> Any:
    """Example `i` gets the `x` of example `perm[i]`."""
    return ppermute(x, axis_name, [(source, i) for i, source in enumerate(perm)])
