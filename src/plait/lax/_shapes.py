"""Making and rearranging arrays."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import plait.numpy as pnp
from plait.api.signatures import type_of
from plait.engine.base.dtypes import canonical_dtype
from plait.engine.base.errors import ArgumentError, Failure, ShapeError
from plait.engine.core.array import Array, user_size
from plait.engine.core.sizes import size_array
from plait.engine.ir import Dim
from plait.engine.primitives import shapes
from plait.engine.primitives.checks import require
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_dim, as_shape, as_size, at_least_zero
from plait.engine.primitives.slices import Slice, UpdateSlice
from plait.lax._slices import slice_in_dim
from plait.numpy import _promotion
from plait.numpy._promotion import normalize_axes, normalize_axis, to_array


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    """An array of `shape` that holds `fill_value`."""
    return pnp.full(shape, fill_value, dtype)


def full_like(x: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Array:
    """As `full`, with the shape and dtype of `x` unless they are given."""
    type = type_of(x)
    return full(
        tuple(map(user_size, type.shape)) if shape is None else shape,
        fill_value,
        type.dtype if dtype is None else dtype,
    )


def broadcasted_iota(dtype: Any, shape: Any, dimension: int) -> Array:
    """Each element's position along `dimension`."""
    dims = as_shape(shape)
    positions = shapes.iota(dims, normalize_axis(dimension, len(dims)))
    return converted(positions, canonical_dtype(dtype))


def iota(dtype: Any, size: Any) -> Array:
    """The numbers from 0 up to `size`."""
    return broadcasted_iota(dtype, (size,), 0)


def broadcast(operand: Any, sizes: Any) -> Array:
    """`operand`, repeated along new leading axes of `sizes`."""
    x = to_array(operand)
    return _promotion.broadcast_to(x, (*as_shape(sizes), *x.type.shape))


def broadcast_in_dim(operand: Any, shape: Any, broadcast_dimensions: Sequence[int]) -> Array:
    """`operand` under `shape`, where its axes become the `broadcast_dimensions`."""
    x, dims = to_array(operand), as_shape(shape)
    places = normalize_axes(tuple(broadcast_dimensions), len(dims))
    if len(places) != x.ndim:
        raise ShapeError(
            f"broadcast_dimensions {places} must name a place for each axis of {x.type}."
        )
    extents = dict(zip(places, x.type.shape, strict=True))
    ordered = shapes.permute(x, shapes.inverse_order(places))
    lined_up = shapes.reshape(ordered, [extents.get(axis, 1) for axis in range(len(dims))])
    return _promotion.broadcast_to(lined_up, dims)


def broadcast_to_rank(x: Any, rank: int) -> Array:
    """`x`, with leading axes of size 1 added until it has `rank` axes."""
    x = to_array(x)
    return broadcast(x, (1,) * (rank - x.ndim))


def broadcast_shapes(*shapes: Any) -> tuple[Any, ...]:
    """The shape to which all of `shapes` broadcast."""
    return pnp.broadcast_shapes(*shapes)


def reshape(operand: Any, new_sizes: Any, dimensions: Sequence[int] | None = None) -> Array:
    """The elements under another shape, after a transposition by `dimensions` if it is given."""
    return pnp.reshape(operand if dimensions is None else transpose(operand, dimensions), new_sizes)


def collapse(operand: Any, start_dimension: int, stop_dimension: int | None = None) -> Array:
    """Merge the axes from `start_dimension` up to `stop_dimension` into one."""
    x = to_array(operand)
    start, stop, _ = slice(start_dimension, stop_dimension).indices(x.ndim)
    if stop < start:
        raise ArgumentError(f"collapse cannot merge the axes from {start} up to {stop}.")
    shape = x.type.shape
    return shapes.reshape(
        x, (*shape[:start], x.type.with_shape(shape[start:stop]).size, *shape[stop:])
    )


def transpose(operand: Any, permutation: Sequence[int]) -> Array:
    """Axis `i` of the result is axis `permutation[i]` of `operand`."""
    return pnp.transpose(operand, tuple(permutation))


def squeeze(array: Any, dimensions: Sequence[int]) -> Array:
    """Remove the `dimensions`, which must have size 1."""
    return pnp.squeeze(array, tuple(dimensions))


def expand_dims(array: Any, dimensions: Sequence[int]) -> Array:
    """Insert axes of size 1, which become the result's `dimensions`."""
    return pnp.expand_dims(array, tuple(dimensions))


def rev(operand: Any, dimensions: Sequence[int]) -> Array:
    """Reverse the order along each of the `dimensions`."""
    return pnp.flip(operand, tuple(dimensions))


def concatenate(operands: Sequence[Any], dimension: int) -> Array:
    """Join the `operands` along an axis."""
    return pnp.concatenate(operands, dimension)


def stack(operands: Sequence[Any], axis: int = 0) -> Array:
    """Join the `operands` along a new axis."""
    return pnp.stack(operands, axis)


def unstack(x: Any, axis: int = 0) -> tuple[Array, ...]:
    """The entries along `axis`."""
    return tuple(pnp.unstack(x, axis=axis))


def tile(operand: Any, reps: Sequence[int]) -> Array:
    """`operand`, repeated `reps` times along each axis."""
    return pnp.tile(operand, reps)


_WRONG_TOTAL = Failure(
    ShapeError, "cannot split an axis of size {1} into sizes that add up to {0}."
)


def split(operand: Any, sizes: Sequence[Any], axis: int = 0) -> list[Array]:
    """Cut `operand` along `axis` into parts of `sizes`."""
    x = to_array(operand)
    ends: list[Dim] = list(accumulate(map(as_size, sizes), initial=0))
    total, extent = size_array(ends[-1]), size_array(x.type.shape[normalize_axis(axis, x.ndim)])
    require(total == extent, _WRONG_TOTAL, total, extent)
    return [slice_in_dim(x, a, b, axis=axis) for a, b in pairwise(ends)]


def dilated_size(size: Dim, dilation: int) -> Dim:
    """The span of `size` elements that lie `dilation` apart."""
    return size if dilation == 1 else at_least_zero((size - 1) * dilation + 1)


def pad(operand: Any, padding_value: Any, padding_config: Sequence[Sequence[Any]]) -> Array:
    """Pad each axis by (before, after, between elements). A negative border cuts elements off.

    Example:
        >>> lax.pad(pnp.array([1, 2, 3]), 0, [(-1, 2, 1)]).tolist()
        [0, 2, 0, 3, 0, 0]
    """
    x, value = _promotion.promote_dtypes(operand, padding_value)
    config = [(as_dim(low), as_dim(high), int(gap) + 1) for low, high, gap in padding_config]
    if len(config) != x.ndim or value.ndim or any(step < 1 for _, _, step in config):
        raise ShapeError(
            f"cannot pad {x.type} with {value.type} by {list(padding_config)}.",
            "Give a scalar, and (before, after, between) for each axis, with between at least 0.",
        )
    if all(entry == (0, 0, 1) for entry in config):
        return x
    starts, grown, cuts, final = [], [], [], []
    for dim, (low, high, step) in zip(x.type.shape, config, strict=True):
        before, span = at_least_zero(low), dilated_size(dim, step)
        starts.append(before)
        grown.append(before + span + at_least_zero(high))
        cuts.append(before - low)
        final.append(as_size(low + span + high))
    steps = tuple(step for _, _, step in config)
    padded = UpdateSlice(tuple(starts), x.type.shape, steps)(shapes.broadcast(value, grown), x)
    return padded if grown == final else Slice(tuple(cuts), tuple(final), (1,) * x.ndim)(padded)
