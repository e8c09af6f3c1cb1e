"""Picking and reordering elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.engine.base.dtypes import FLOAT
from plait.engine.base.errors import ArgumentError, Failure, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree, size_array
from plait.engine.core.widening import widened
from plait.engine.ir import INDEX, Dim, Shape
from plait.engine.primitives.checks import require
from plait.engine.primitives.conversions import converted, stop_gradient
from plait.engine.primitives.dims import as_shape, as_size
from plait.engine.primitives.shapes import Iota, move_axis, reshape
from plait.engine.primitives.slices import slice_axis
from plait.numpy._promotion import broadcast_to, normalize_axis, promote_dtypes, to_array
from plait.random._counts import randint
from plait.random._keys import WORD, one_key, random_bits, subkeys
from plait.random._transformed import fine_uniform, gumbel
from plait.random._uniform import sample_shape

# Sorting by 32 random bits is repeated until size**3 has fewer bits in all, so that ties are rare.
_ROUNDS_PER_NAT = 3 / math.log(2**32 - 1)
# Among more items than this, the largest of single-precision Gumbel samples are too coarse.
_MOST_ITEMS_FOR_PLAIN_NOISE = 1024


def _shuffled(key: Array, x: Array, axis: int) -> Array:
    """`x` with each of its rows along `axis` in an order of its own."""

    def reorder(_: Any, state: Any) -> Any:
        key, used = subkeys(state[0])
        order = pnp.argsort(random_bits(used, x.type.shape, WORD), axis=axis, stable=True)
        return key, pnp.take_along_axis(state[1], order, axis)

    size, state = x.type.size, (key, x)
    if not isinstance(size, int):
        rounds = pnp.ceil(_ROUNDS_PER_NAT * pnp.log(pnp.maximum(size_array(size), 1)))
        return lax.fori_loop(0, converted(rounds, INDEX), reorder, state)[1]
    for done in range(math.ceil(_ROUNDS_PER_NAT * math.log(max(size, 1)))):
        state = reorder(done, state)
    return state[1]


def permutation(key: Any, x: Any, axis: int = 0, independent: bool = False) -> Array:
    """`x` reordered along `axis`, or `arange(x)` for an integer, which may be traced.

    With `independent`, each row along `axis` gets an order of its own.
    """
    key, x = one_key(key), to_array(x)
    x = x if x.ndim else Iota(as_size(x))()
    axis = normalize_axis(axis, x.ndim)
    if independent or x.ndim == 1:
        return _shuffled(key, x, axis)
    return pnp.take(x, _shuffled(key, Iota(x.type.shape[axis])(), 0), axis)


def _require_enough(available: Any, draws: Dim) -> None:
    rule = Failure(
        ArgumentError, "cannot draw {} different items from {} that are possible. Use replace=True."
    )
    require(available >= size_array(draws), rule, size_array(draws), available)


def _largest(scores: Array, count: Dim) -> Array:
    """The positions of the `count` largest along the last axis: Gumbel's top-k trick."""
    _require_enough(size_array(scores.type.shape[-1]), count)
    return slice_axis(pnp.argsort(-scores, axis=-1, stable=True), scores.ndim - 1, 0, count)


def _noise(key: Array, like: Array, items: Dim, mode: Any) -> Array:
    """Gumbel samples as doubles, fine enough to rank so many `items`."""
    shape, dtype = like.type.shape, like.dtype
    is_few = isinstance(items, int) and items <= _MOST_ITEMS_FOR_PLAIN_NOISE
    if is_few or dtype == FLOAT or mode not in (None, "low"):
        return converted(gumbel(key, shape, dtype, mode), FLOAT)
    return -pnp.log(-pnp.log(fine_uniform(key, shape, dtype) + np.finfo(FLOAT).tiny))


def _weighted_positions(
    key: Array, weights: Array, shape: Shape, replace: bool, mode: Any
) -> Array:
    draws: Any = math.prod(shape)  # type: ignore[arg-type]
    p = converted(weights, FLOAT)
    total = pnp.sum(p)
    is_usable = pnp.all(p >= 0) & (total > 0) & pnp.isfinite(total)
    rule = Failure(
        ArgumentError, "choice needs weights p that are finite, not negative and not all zero."
    )
    require(is_usable | (size_array(draws) == 0), rule)
    if not replace:
        _require_enough(pnp.sum(p > 0), draws)
        scores = pnp.log(p) + _noise(key, weights, p.type.size, mode)
        return reshape(_largest(scores, draws), shape)
    edges = pnp.cumsum(p)
    targets = pnp.max(edges, initial=0) * (1 - fine_uniform(key, shape, weights.dtype))
    return converted(pnp.searchsorted(edges, targets), INDEX)


def choice(
    key: Any,
    a: Any,
    shape: Any = (),
    replace: bool = True,
    p: Any = None,
    axis: int = 0,
    mode: str | None = None,
) -> Array:
    """Items of `a` along `axis`, or integers below `a`, drawn in proportion to the weights `p`."""
    key, a, shape = one_key(key), to_array(a), as_shape(shape)
    axis = normalize_axis(axis, max(a.ndim, 1))
    size, draws = a.type.shape[axis] if a.ndim else as_size(a), math.prod(shape)  # type: ignore[arg-type]
    if p is not None:
        weights = widened(stop_gradient(promote_dtypes(p, inexact=True)[0]))
        if not may_agree(weights.type.shape, (size,)):
            raise ShapeError(
                f"choice needs one weight for each of {size} items, not {weights.type}."
            )
        weights = conform(weights, (size,), "choice needs one weight for each item")
        positions = _weighted_positions(key, weights, shape, replace, mode)
    elif replace:
        is_possible = (size_array(size) > 0) | (size_array(draws) == 0)
        require(is_possible, Failure(ArgumentError, "choice cannot draw from no items."))
        positions = randint(key, shape, 0, size_array(size))
    else:
        _require_enough(size_array(size), draws)
        positions = reshape(slice_axis(_shuffled(key, Iota(size)(), 0), 0, 0, draws), shape)
    return pnp.take(a, positions, axis) if a.ndim else positions


def categorical(
    key: Any,
    logits: Any,
    axis: int = -1,
    shape: Any = None,
    replace: bool = True,
    mode: str | None = None,
) -> Array:
    """Positions along `axis`, drawn with the probabilities `softmax(logits, axis)`.

    `shape` must end in the other axes of `logits`. Without `replace`, the draws along its further
    axes all differ.
    """
    logits = widened(stop_gradient(promote_dtypes(logits, inexact=True)[0]))
    axis = normalize_axis(axis, logits.ndim)
    *batch, size = move_axis(logits, axis, logits.ndim - 1).type.shape
    shape = sample_shape(shape, tuple(batch))
    extra = max(len(shape) - len(batch), 0)
    full = (*shape[: extra + axis], size, *shape[extra + axis :])
    logits = broadcast_to(logits, full if replace else full[extra:])
    scores = logits + _noise(key, logits, size, mode)
    if replace:
        return pnp.argmax(scores, axis=extra + axis)
    positions = _largest(pnp.moveaxis(scores, axis, -1), math.prod(shape[:extra]))  # type: ignore[arg-type]
    return reshape(pnp.moveaxis(positions, -1, 0), shape)
