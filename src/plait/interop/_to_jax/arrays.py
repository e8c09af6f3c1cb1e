"""Primitives that move, combine and reorder the elements of arrays, in JAX."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from plait.engine.primitives.arithmetic import CompensatedAdd, add, maximum, minimum, multiply
from plait.engine.primitives.contractions.fourier import Fft, RealFft
from plait.engine.primitives.contractions.masked_products import MaskedDot
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.contractions.windows import Windows
from plait.engine.primitives.indexing import Gather, Scatter
from plait.engine.primitives.ordering.ranks import (
    Neighbours,
    PartitionOrder,
    TopPositions,
    sides_of,
)
from plait.engine.primitives.ordering.sorting import SearchSorted, Sort
from plait.engine.primitives.reductions import Cumulative, Reduce
from plait.engine.primitives.shapes import Broadcast, Iota, Reshape, Transpose
from plait.engine.primitives.slices import Concatenate, Slice, UpdateSlice
from plait.interop._to_jax.rules import TRANSLATIONS, translates

_REDUCTIONS: Any = {add: jnp.sum, multiply: jnp.prod, maximum: jnp.max, minimum: jnp.min}
_REDUCTIONS[CompensatedAdd()] = jnp.sum
_RUNNING = {add: lax.cumsum, multiply: lax.cumprod, maximum: lax.cummax, minimum: lax.cummin}
_UPDATES = {None: "set", add: "add", multiply: "multiply", maximum: "max", minimum: "min"}

TRANSLATIONS |= {
    Broadcast: lambda p, x: lax.broadcast_in_dim(x, p.shape, p.kept),
    Concatenate: lambda p, *parts: lax.concatenate(parts, p.axis),
    Iota: lambda p: jnp.arange(p.length),
    Reshape: lambda p, x: lax.reshape(x, p.shape),
    SearchSorted: lambda p, a, x: jnp.searchsorted(a, x, "right" if p.right else "left"),
    Sort: lambda p, *xs: lax.sort(xs, is_stable=True, num_keys=p.key_count),
    TopPositions: lambda p, x: jnp.argsort(x, descending=p.descending)[..., : p.count],
    Transpose: lambda p, x: lax.transpose(x, p.order),
}


@translates(MaskedDot)
def _masked_dot(dot: Any, x: Any, x_kept: Any, y: Any, y_kept: Any) -> Any:
    """A sum is NaN or infinite only if one of the terms that are kept makes it so."""
    is_x_plain, is_y_plain = jnp.isfinite(x), jnp.isfinite(y)
    pairs = (x_kept & ~is_x_plain, y_kept), (x_kept, y_kept & ~is_y_plain)
    spoilt = sum(_dot(dot, *(mask.astype("float32") for mask in pair)) for pair in pairs)
    finite = _dot(dot, jnp.where(is_x_plain, x, 0), jnp.where(is_y_plain, y, 0))
    return jnp.where(spoilt > 0, _dot(dot, x, y), finite)


@translates(Dot)
def _dot(dot: Any, x: Any, y: Any) -> Any:
    batch = range(dot.batch_rank)
    left = range(x.ndim - dot.summed_rank, x.ndim)
    right = range(dot.batch_rank, dot.batch_rank + dot.summed_rank)
    # A GPU or TPU would otherwise round float32 to fewer bits.
    return lax.dot_general(x, y, ((left, right), (batch, batch)), lax.Precision.HIGHEST)


@translates(Reduce)
def _reduce(primitive: Any, x: Any) -> Any:
    initial = np.array(primitive.combine.identity(x.dtype), x.dtype)
    is_empty = any(x.shape[axis] == 0 for axis in primitive.over)
    return _REDUCTIONS[primitive.combine](x, primitive.over, initial=initial if is_empty else None)


@translates(Cumulative)
def _cumulative(primitive: Any, x: Any) -> Any:
    numbers = x.astype(np.uint8) if x.dtype == bool else x
    return _RUNNING[primitive.combine](numbers, x.ndim - 1 - primitive.inner, primitive.reverse)


def _cover(window: Any) -> tuple[list[Any], list[int], tuple[slice, ...]]:
    """The corner and shape of the block that holds a window, and the window within that."""
    corner, shape = [], []
    for start, count, step in zip(*window.window, strict=True):
        corner.append(start + min(step * (count - 1), 0))
        shape.append(abs(step) * (count - 1) + 1)
    return corner, shape, tuple(slice(None, None, step) for step in window.steps)


@translates(Slice)
def _slice(window: Any, x: Any) -> Any:
    corner, shape, strides = _cover(window)
    if any(np.greater(shape, x.shape)):  # A check before it has failed.
        return jnp.zeros(window.shape, x.dtype)
    return lax.dynamic_slice(x, corner, shape)[strides]


@translates(UpdateSlice)
def _update_slice(window: Any, x: Any, update: Any) -> Any:
    corner, shape, strides = _cover(window)
    if not update.size or any(np.greater(shape, x.shape)):
        return x
    if any(step != 1 for step in window.steps):
        update = lax.dynamic_slice(x, corner, shape).at[strides].set(update)
    return lax.dynamic_update_slice(x, update, corner)


@translates(Windows)
def _windows(primitive: Any, x: Any) -> Any:
    first, second = map(np.multiply, map(np.arange, primitive.extents), primitive.steps)
    return jnp.take(x, jnp.add(first[:, None], second), primitive.axis, mode="clip")


@translates(Gather)
def _gather(_: Any, x: Any, *indices: Any) -> Any:
    if not x.size:  # A check before it has failed.
        shape = np.broadcast_shapes(*(index.shape for index in indices))
        return jnp.zeros((*shape, *x.shape[len(indices) :]), x.dtype)
    return jnp.asarray(x).at[indices].get(mode="clip", wrap_negative_indices=False)


def _last_writers(shape: tuple[int, ...], indices: Any) -> tuple[Any, ...]:
    """`indices`, with those out of range that a later one repeats. XLA promises no order."""
    indices = tuple(jnp.broadcast_arrays(*indices))
    turns = jnp.arange(indices[0].size).reshape(indices[0].shape)
    latest = jnp.zeros(shape[: len(indices)], turns.dtype).at[indices].max(turns)
    return jnp.where(latest[indices] == turns, indices[0], shape[0]), *indices[1:]


@translates(Scatter)
def _scatter(primitive: Any, x: Any, updates: Any, *indices: Any) -> Any:
    if primitive.combine is None and not primitive.unique and any(i.size > 1 for i in indices):
        indices = _last_writers(x.shape, indices)
    update = getattr(jnp.asarray(x).at[indices], _UPDATES[primitive.combine])
    return update(updates, mode="drop", wrap_negative_indices=False)


def _along(axes: range, x: Any, inverse: bool) -> Any:
    for axis in axes:
        x = jnp.fft.ifft(x, axis=axis, norm="forward") if inverse else jnp.fft.fft(x, axis=axis)
    return x


@translates(Fft)
def _fft(primitive: Any, x: Any) -> Any:
    axes = range(-primitive.rank - primitive.inner, -primitive.inner)
    return _along(axes, x, primitive.inverse)


@translates(RealFft)
def _real_fft(primitive: Any, x: Any) -> Any:
    others, last = range(-primitive.rank, -1), -1 - primitive.inner
    if primitive.inverse:
        return jnp.fft.irfft(_along(others, x, True), primitive.length, last, norm="forward")
    return _along(others, jnp.fft.rfft(x, axis=last), False)


@translates(Neighbours)
def _neighbours(_: Any, x: Any, rank: Any) -> Any:
    beyond = jnp.full((*rank.shape, 2), np.inf, x.dtype)
    rows = jnp.sort(jnp.concatenate([jnp.fmin(x, np.inf), beyond], -1))
    return [jnp.take_along_axis(rows, rank[..., None] + k, -1)[..., 0] for k in (0, 1)]


@translates(PartitionOrder)
def _partition_order(_: Any, x: Any, rank: Any) -> Any:
    return jnp.argsort(sides_of(x, jnp.take_along_axis(jnp.sort(x), rank[..., None], -1)))
