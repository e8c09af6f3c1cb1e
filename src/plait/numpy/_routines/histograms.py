"""Counting values in bins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ShapeError, UnsupportedError
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.core.widening import widened
from plait.engine.ir import Dim
from plait.engine.ir.kinds import is_bool
from plait.engine.ir.sizes import product
from plait.engine.primitives.arithmetic import add
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.indexing import Scatter
from plait.engine.primitives.shapes import reshape
from plait.engine.primitives.slices import slice_axis
from plait.numpy._promotion import as_inexact, promote_dtypes, to_array
from plait.numpy._routines.arguments import as_indices, as_real, demand, flat, of_rank, with_shape
from plait.numpy._routines.differences import diff
from plait.numpy._routines.index_tools import ix_
from plait.numpy._routines.sorting import searchsorted


def _tally(bins: Array, kept: Array, weights: Array, length: Dim) -> Array:
    """The weight in each bin. What is not `kept` goes to a spare bin, which is cut off."""
    weights = weights.astype(int) if is_bool(weights.dtype) else weights
    bins = pnp.where(kept, bins, size_array(length))
    return slice_axis(
        Scatter(add)(pnp.zeros(length + 1, weights.dtype), weights, bins), 0, 0, length
    )


def bincount(
    x: Any,
    weights: Any = None,
    minlength: Any = 0,
    *,
    length: Any = None,
    out_sharding: None = None,
) -> Array:
    """How often each integer from 0 to the largest in `x` occurs, or the sum of its `weights`.

    With `length` there are that many bins: larger values are dropped and negative ones count as 0.
    """
    values = as_indices(of_rank(x, "bincount's x", 1), "bincount's x")
    if weights is None:
        weights = pnp.ones_like(values)
    if length is None:
        demand(values >= 0, "bincount's x must not be negative.")
        largest = pnp.minimum(pnp.max(values, initial=-1), 2**62)  # So that + 1 cannot wrap.
        length = pnp.maximum(largest + 1, size_array(as_size(minlength)))
    count, weights = as_size(length), with_shape(weights, values.type.shape, "bincount's weights")
    return _tally(pnp.maximum(values, 0), values < size_array(count), weights, count)


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    """The edges of `bins` equal bins over `range` or the data, or `bins` if it lists edges."""
    if isinstance(bins, str):
        raise UnsupportedError(f"bins={bins!r} is not supported.", "Give a number or the edges.")
    x = widened(as_inexact(as_real(a, "the data of a histogram")))
    if of_rank(bins, "bins", 0, 1).ndim:
        edges = promote_dtypes(bins, x)[0]
        demand(edges.size > 0, "a histogram needs at least one edge.", kind=ShapeError)
        demand(diff(edges) >= 0, "the edges of a histogram's bins must rise.")
        return edges
    count = as_size(bins)
    demand(size_array(count) > 0, "a histogram needs at least one bin.")
    if range is None:
        low = pnp.where(x.size > 0, pnp.min(x, initial=pnp.inf), 0)
        high = pnp.where(x.size > 0, pnp.max(x, initial=-pnp.inf), 1)
    else:
        low, high = with_shape(range, (2,), "a histogram's range").astype(x.dtype)
    demand(
        pnp.isfinite(low) & pnp.isfinite(high) & (low <= high),
        "a histogram's range must be finite and must not fall.",
        remedy="If the data holds NaN or infinities, pass range=(low, high).",
    )
    margin = pnp.where(low == high, 0.5, 0.0)
    return pnp.linspace(low - margin, high + margin, size_array(count) + 1, dtype=x.dtype)


def _histogram(
    columns: Sequence[Array], bins: Any, ranges: Any, weights: Any, density: Any
) -> tuple[Array, list[Array]]:
    if not len(bins) == len(ranges) == len(columns):
        raise ShapeError(f"bins and range need an entry for each of {len(columns)} dimensions.")
    edges = list(map(histogram_bin_edges, columns, bins, ranges))
    cell, kept = pnp.zeros(columns[0].shape, int), to_array(True)
    for x, edge in zip(columns, edges, strict=True):
        place = pnp.where(x == edge[-1], edge.size - 1, searchsorted(edge, x, "right")) - 1
        cell, kept = cell * (edge.size - 1) + place, kept & (place >= 0) & (place < edge.size - 1)
    if weights is None:
        weights = pnp.ones(cell.shape, int)
    weights = with_shape(weights, cell.type.shape, "a histogram's weights")
    shape = [edge.type.size - 1 for edge in edges]
    totals = reshape(_tally(flat(cell), flat(kept), flat(weights), product(shape)), shape)
    if density:
        totals = totals / pnp.sum(totals)
        for widths in ix_(*map(diff, edges)):
            totals = totals / widths
    return totals, edges


def histogram(
    a: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool | None = None
) -> tuple[Array, Array]:
    """The counts, as floats, and the edges of the bins. Only the last bin holds its upper edge."""
    x = widened(as_inexact(a))
    totals, (edges,) = _histogram([x], [bins], [range], weights, density)
    return promote_dtypes(totals, x)[0], edges


def _is_sequence(bins: Any) -> bool:
    return isinstance(bins, list | tuple) or getattr(bins, "ndim", 0) > 0


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, weights: Any = None, density: bool | None = None
) -> tuple[Array, list[Array]]:
    """The histogram of the points in the rows of `sample`, and the edges along each axis."""
    points = of_rank(sample, "histogramdd's sample", 1, 2)
    columns = list(points.T) if points.ndim == 2 else [points]
    if not columns:
        raise ShapeError(f"histogramdd's sample {points.type} has no coordinates.")
    bins = bins if _is_sequence(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    return _histogram(columns, bins, ranges, weights, density)


def histogram2d(
    x: Any,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    weights: Any = None,
    density: bool | None = None,
) -> tuple[Array, Array, Array]:
    """The histogram of the points `(x, y)`, and the edges along each axis."""
    bins = [bins, bins] if _is_sequence(bins) and len(bins) != 2 else bins
    sample = pnp.stack([of_rank(v, "each of histogram2d's x and y", 1) for v in (x, y)], 1)
    totals, (x_edges, y_edges) = histogramdd(sample, bins, range, weights, density)
    return totals, x_edges, y_edges
