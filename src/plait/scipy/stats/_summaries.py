"""Statistics of samples."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from plait import lax
from plait import numpy as pnp
from plait.engine.base.errors import ArgumentError, UnsupportedError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_floating
from plait.numpy._promotion import normalize_axis, promote_dtypes, to_array
from plait.numpy._widening import in_float32


def _omits_nan(nan_policy: str) -> bool:
    if nan_policy == "raise":
        raise UnsupportedError(
            "nan_policy='raise' is not offered.", "Test for NaN with plait.debug.check."
        )
    if nan_policy not in ("propagate", "omit"):
        raise ArgumentError(f"nan_policy must be 'propagate' or 'omit', not {nan_policy!r}.")
    return nan_policy == "omit"


def _along_last(a: Array, axis: int | None) -> Array:
    return pnp.ravel(a) if axis is None else pnp.moveaxis(a, axis, -1)


def _runs(ordered: Array) -> tuple[Array, Array, Array]:
    """Along the last axis: which elements begin a run of equals, and each one's run's limits."""
    size, axis = ordered.shape[-1], ordered.ndim - 1
    places, before = pnp.arange(size), pnp.roll(ordered, 1, -1)
    begins = (places == 0) | ((ordered != before) & ~pnp.isnan(before))
    ends = pnp.roll(begins, -1, -1)
    start = lax.cummax(pnp.where(begins, places, 0), axis)
    return begins, start, lax.cummin(pnp.where(ends, places + 1, size), axis, reverse=True)


class ModeResult(NamedTuple):
    mode: Array
    count: Array  # type: ignore[assignment]


def mode(
    a: Any, axis: int | None = 0, nan_policy: str = "propagate", keepdims: bool = False
) -> ModeResult:
    """The commonest value, the least of them if several tie, and how often it occurs."""
    omit, a = _omits_nan(nan_policy), pnp.atleast_1d(to_array(a))
    ordered = pnp.sort(_along_last(a, axis), -1)
    _, start, stop = _runs(ordered)
    counts = pnp.where(omit & pnp.isnan(ordered), 0, stop - start)
    # One more element, with no count, is the answer for an empty sample.
    padding = [(0, 0)] * (ordered.ndim - 1) + [(0, 1)]
    ordered = pnp.pad(ordered, padding, constant_values=math.nan if is_floating(a.dtype) else 0)
    counts = pnp.pad(counts, padding)
    best = pnp.argmax(counts, -1, keepdims=True)
    results = [pnp.take_along_axis(x, best, -1)[..., 0] for x in (ordered, counts)]
    if keepdims:
        axes = tuple(range(a.ndim)) if axis is None else normalize_axis(axis, a.ndim)
        results = [pnp.expand_dims(x, axes) for x in results]
    return ModeResult(*results)


def rankdata(
    a: Any, method: str = "average", *, axis: int | None = None, nan_policy: str = "propagate"
) -> Array:
    """Ranks from 1, as floats. Ties get the "average", "min", "max", "dense" or "ordinal" one."""
    omit, a = _omits_nan(nan_policy), _along_last(to_array(a), axis)
    order = pnp.argsort(a, -1)
    begins, start, stop = _runs(pnp.take_along_axis(a, order, -1))
    methods = {
        "average": lambda: (start + stop + 1) / 2,
        "min": lambda: start + 1,
        "max": lambda: stop,
        "dense": lambda: pnp.cumsum(begins, -1),
        "ordinal": lambda: pnp.cumsum(pnp.ones_like(start), -1),
    }
    if method not in methods:
        raise ArgumentError(f"rankdata has no method {method!r}.", f"Use {', '.join(methods)}.")
    ranks = pnp.take_along_axis(methods[method](), pnp.argsort(order, -1), -1).astype(float)
    missing = pnp.isnan(a) if omit else pnp.any(pnp.isnan(a), -1, keepdims=True)
    ranks = pnp.where(missing, math.nan, ranks)
    return ranks if axis is None else pnp.moveaxis(ranks, -1, axis)


@in_float32
def sem(
    a: Any,
    axis: int | None = 0,
    ddof: int = 1,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
) -> Array:
    """The standard error of the mean."""
    (a,) = promote_dtypes(a, inexact=True)
    omit = _omits_nan(nan_policy)
    count = pnp.sum(~(omit & pnp.isnan(a)), axis, keepdims=keepdims)
    deviation = (pnp.nanstd if omit else pnp.std)(a, axis, ddof=ddof, keepdims=keepdims)
    return deviation / pnp.sqrt(count.astype(deviation.dtype))
