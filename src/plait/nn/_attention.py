"""Scaled dot-product attention."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

from plait import numpy as pnp
from plait.engine.base.errors import DTypeError, Failure, ShapeError, UnsupportedError
from plait.engine.core.array import Array
from plait.engine.core.sizes import may_agree, size_array
from plait.engine.ir import BOOL, Dim, Shape
from plait.engine.primitives.checks import require
from plait.engine.primitives.conversions import converted, stop_gradient
from plait.engine.primitives.shapes import iota, reshape
from plait.nn._normalization import softmax
from plait.numpy._promotion import broadcast_to, promote_dtypes, to_array
from plait.numpy._widening import in_float32
from plait.scipy.special import logsumexp


def _check_shapes(query: Array, key: Array, value: Array) -> None:
    q, k, v = (x.type.shape for x in (query, key, value))
    fits = len(q) == len(k) == len(v) and len(q) in (3, 4)
    fits = fits and may_agree(k[:-1], v[:-1]) and may_agree(q[:-3] + q[-1:], k[:-3] + k[-1:])
    if not fits:
        raise ShapeError(
            f"attention cannot combine the query {query.type}, key {key.type} and value "
            f"{value.type}.",
            "Each has the axes ([batch,] position, head, feature).",
        )


_UNGROUPED_HEADS = Failure(ShapeError, "the query's {} heads are no multiple of the key's {}.")


def _for_each_head(x: Array, heads: Dim) -> Array:
    if x.type.shape[-2] == heads:
        return x
    wanted, own = size_array(heads), size_array(x.type.shape[-2])
    group = wanted // own
    require(group * own == wanted, _UNGROUPED_HEADS, wanted, own)
    return pnp.take(x, iota([heads]) // group, -2)


def _visible(shape: Shape, mask: Any, is_causal: bool, window: Any, *lengths: Any) -> Array | None:
    """Which keys each query sees, for scores of shape ([batch,] head, query, key)."""
    positions = iota(shape, len(shape) - 2), iota(shape, len(shape) - 1)
    ahead = positions[1] - positions[0]
    conditions = [ahead <= 0] if is_causal else []
    if mask is not None:
        if (mask := to_array(mask)).dtype != BOOL:
            raise DTypeError(f"a mask must be boolean, not {mask.type}.", "Pass numbers as bias.")
        conditions.append(_for_scores(mask, shape))
    if window is not None:
        left, right = window if isinstance(window, tuple | list) else (window, window)
        conditions += [ahead >= -left, ahead <= right]
    for position, length in zip(positions, lengths, strict=True):
        if length is not None:
            conditions.append(
                position < _for_scores(to_array(length)[..., None, None, None], shape)
            )
    return reduce(operator.and_, conditions) if conditions else None


def _for_scores(x: Array, shape: Shape) -> Array:
    """Without a batch axis, `x` may still have one of size 1."""
    return reshape(broadcast_to(x, (1,) * (4 - len(shape)) + shape), shape)


@in_float32
def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    *,
    scale: Any = None,
    is_causal: bool = False,
    query_seq_lengths: Any = None,
    key_value_seq_lengths: Any = None,
    local_window_size: Any = None,
    implementation: str | None = None,
    return_residual: bool = False,
) -> Any:
    """`softmax(scale * query . key + bias) . value`, for axes ([batch,] position, head, feature).

    `bias` and `mask` have the axes ([batch,] head, query, key), and `scale` is by default one over
    the root of the number of features. Neighbouring query heads share a key head if those are
    fewer. A query that sees no key gives zeros. `return_residual` adds each softmax's `logsumexp`.
    """
    if implementation not in (None, "xla"):
        raise UnsupportedError(f"plait has no {implementation!r} implementation of attention.")
    query, key, value = promote_dtypes(query, key, value, inexact=True)
    _check_shapes(query, key, value)
    key, value = (_for_each_head(x, query.type.shape[-2]) for x in (key, value))
    if scale is None:
        scale = size_array(query.type.shape[-1]) ** -0.5
    query, key, value = (pnp.swapaxes(x, -2, -3) for x in (query, key, value))
    scores = (query * converted(to_array(scale), query.dtype)) @ pnp.swapaxes(key, -1, -2)
    shape = scores.type.shape
    if bias is not None:
        scores = scores + _for_scores(converted(to_array(bias), scores.dtype), shape)
    lengths = query_seq_lengths, key_value_seq_lengths
    visible = _visible(shape, mask, is_causal, local_window_size, *lengths)
    result = pnp.swapaxes(softmax(scores, where=visible) @ value, -2, -3)
    if not return_residual:
        return result
    return result, pnp.swapaxes(logsumexp(stop_gradient(scores), -1, where=visible), -1, -2)
