"""Quantiles, percentiles and medians."""

from __future__ import annotations

from typing import Any

import plait.numpy as pnp
from plait.engine.base.dtypes import FLOAT
from plait.engine.base.errors import ArgumentError
from plait.engine.core.array import Array
from plait.engine.ir import INDEX
from plait.engine.ir.sizes import product
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.ordering.ranks import Neighbours, is_worth_selecting
from plait.engine.primitives.ordering.sorting import sort_together
from plait.engine.primitives.shapes import broadcast, iota, permute, reshape
from plait.numpy._arguments import check_choice, reject_out
from plait.numpy._promotion import normalize_axes, promote_dtypes, to_array
from plait.numpy._routines.arguments import as_real, between, demand, never_empty
from plait.numpy._routines.statistics import aligned_weights
from plait.numpy._ufuncs import named
from plait.numpy._widening import in_float32

_MOST_SELECTIONS = 4  # For more quantiles of a row, one sort takes less time.
# Hyndman and Fan (1996): of n values, the k-th is the quantile (k - a) / (n + 1 - a - b).
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}


def _midway(low: Array, high: Array) -> Array:
    return (pnp.floor(low) + pnp.ceil(high)) / 2


_RANKS = {
    "linear": lambda q, n: q * (n - 1),
    "lower": lambda q, n: pnp.floor(q * (n - 1)),
    "higher": lambda q, n: pnp.ceil(q * (n - 1)),
    "nearest": lambda q, n: pnp.rint(q * (n - 1)),
    "midpoint": lambda q, n: _midway(q * (n - 1), q * (n - 1)),
    "inverted_cdf": lambda q, n: pnp.ceil(q * n) - 1,
    "averaged_inverted_cdf": lambda q, n: _midway(q * n, q * n - 1),
    "closest_observation": lambda q, n: pnp.rint(q * n) - 1,
}


def _rank(method: str, q: Array, count: Array) -> Array:
    """The fractional position of a quantile among `count` sorted values."""
    if method in _RANKS:
        return _RANKS[method](q, count)
    a, b = _PLOTTING_POSITIONS[method]
    return q * (count + 1 - a - b) + a - 1


def _weighted_rank(q: Array, weights: Array) -> Array:
    """The first position, of those with any weight, where the cumulative share reaches `q`."""
    total = pnp.cumsum(weights, -1)
    whole = pnp.sum(total[..., -1:], -1, keepdims=True)
    return converted(pnp.sum((total / whole < q[..., None]) | (total == 0), -1), FLOAT)


def _sorted_pair(rows: Array, rank: Array, count: Array) -> list[Array]:
    """The values of `rank` and the next, if there is one, among the `count` that are not NaN."""
    example = [iota(rank.type.shape, k) for k in range(rank.ndim - count.ndim, rank.ndim)]
    padded = never_empty(rows, pnp.nan, count.ndim)
    return [gather(padded, *example, k) for k in (rank, pnp.where(count > 1, rank + 1, rank))]


def _selected_pair(rows: Array, rank: Array, count: Array) -> list[Array]:
    """As `_sorted_pair`, for rows that are not sorted."""
    shape = (*rank.type.shape, rows.type.shape[-1])
    low, high = Neighbours()(
        broadcast(rows, shape, range(len(shape) - rows.ndim, len(shape))), rank
    )
    low = pnp.where(count > 0, low, pnp.nan)
    return [x.with_weak_type(rows.weak_type) for x in (low, pnp.where(count > 1, high, low))]


@in_float32
def _quantile(
    a: Any, q: Any, axis: Any, method: str, keepdims: bool, weights: Any, skip_nan: bool
) -> Array:
    check_choice("method", method, [*_RANKS, *_PLOTTING_POSITIONS])
    x, q = as_real(a, "the data of a quantile"), as_real(q, "q")
    demand((q >= 0) & (q <= 1), "a quantile must be from 0 to 1, and a percentile from 0 to 100.")
    x = promote_dtypes(promote_dtypes(x, inexact=True)[0], q)[0]
    axes = normalize_axes(axis, x.ndim)
    kept = [k for k in range(x.ndim) if k not in axes]
    others, length = [x.type.shape[k] for k in kept], product(x.type.shape[k] for k in axes)
    operands = [x]
    if weights is not None:
        if method != "inverted_cdf":
            raise ArgumentError("quantiles take weights only with method='inverted_cdf'.")
        weights = converted(aligned_weights(weights, x, axis), FLOAT)
        demand(weights >= 0, "the weights of a quantile must not be negative.")
        operands.append(pnp.where(pnp.isnan(x), 0, weights))
    operands = [reshape(permute(y, [*kept, *axes]), (*others, length)) for y in operands]
    is_few = isinstance(q.type.size, int) and q.type.size <= _MOST_SELECTIONS
    selects = is_few and weights is None and is_worth_selecting(operands[0], len(kept))
    rows, *sorted_weights = operands if selects else sort_together(operands, len(kept))
    count = pnp.sum(~pnp.isnan(rows), -1)
    levels = reshape(converted(q, FLOAT), (*q.type.shape, *[1] * len(kept)))
    if sorted_weights:
        rank = _weighted_rank(levels, *sorted_weights)
    else:
        rank = _rank(method, levels, count)
    last = pnp.maximum(count - 1, 0)
    rank = pnp.where(rank < 0, 0, pnp.where(rank > last, last, rank))
    # The last value is reached from below, so that it too has a slope with respect to `q`.
    below = pnp.maximum(pnp.minimum(converted(rank, INDEX), last - 1), 0)
    low, high = (_selected_pair if selects else _sorted_pair)(rows, below, count)
    result = between(low, high, converted(rank - below, x.dtype))
    if not skip_nan:
        result = pnp.where(count < rows.shape[-1], pnp.nan, result)
    shape = [1 if k in axes else dim for k, dim in enumerate(x.type.shape)] if keepdims else others
    return reshape(result, (*q.type.shape, *shape))


def _quantile_function(name: str, summary: str, scale: int, skip_nan: bool) -> Any:
    def function(
        a: Any,
        q: Any,
        axis: Any = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
        out_sharding: None = None,
    ) -> Array:
        reject_out(out)
        levels = q if scale == 1 else to_array(q) / scale
        return _quantile(a, levels, axis, method, keepdims, weights, skip_nan)

    return named(function, name, f"{summary} `method` is any of NumPy's. No data gives NaN.")


quantile = _quantile_function("quantile", "The values at the shares `q` of the data.", 1, False)
percentile = _quantile_function("percentile", "`quantile`, with `q` in percent.", 100, False)
nanquantile = _quantile_function("nanquantile", "`quantile`, leaving out NaN.", 1, True)
nanpercentile = _quantile_function("nanpercentile", "`percentile`, leaving out NaN.", 100, True)


def median(
    a: Any,
    axis: Any = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The middle value, or the mean of the two in the middle."""
    return quantile(a, 0.5, axis, out, keepdims=keepdims)


def nanmedian(
    a: Any,
    axis: Any = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """`median`, leaving out NaN."""
    return nanquantile(a, 0.5, axis, out, keepdims=keepdims)
