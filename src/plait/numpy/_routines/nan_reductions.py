"""Reductions that leave out NaN. The elements left out get a zero derivative."""

from __future__ import annotations

from typing import Any

import plait.numpy as pnp
from plait.engine.core.array import Array
from plait.numpy._arguments import reject_out
from plait.numpy._promotion import to_array
from plait.numpy._ufuncs import named


def _nan_as(a: Any, value: float) -> Array:
    x = to_array(a)
    return pnp.where(pnp.isnan(x), value, x) if x.type.is_inexact else x


def _counted(a: Any, where: Any) -> Array:
    return ~pnp.isnan(a) if where is None else pnp.logical_and(~pnp.isnan(a), where)


def nansum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Array:
    """`sum`, with NaN as 0."""
    return pnp.sum(_nan_as(a, 0), axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Array:
    """`prod`, with NaN as 1."""
    return pnp.prod(_nan_as(a, 1), axis, dtype, out, keepdims, initial, where)


def nancumsum(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    """`cumsum`, with NaN as 0."""
    return pnp.cumsum(_nan_as(a, 0), axis, dtype, out)


def nancumprod(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    """`cumprod`, with NaN as 1."""
    return pnp.cumprod(_nan_as(a, 1), axis, dtype, out)


def _extreme(
    reduce: Any, worst: float, a: Any, axis: Any, keepdims: bool, initial: Any, where: Any
) -> Array:
    best = reduce(_nan_as(a, worst), axis, keepdims=keepdims, initial=initial, where=where)
    if initial is not None or not best.type.is_inexact:
        return best
    return pnp.where(pnp.any(_counted(a, where), axis, keepdims=keepdims), best, pnp.nan)


def nanmax(
    a: Any,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Array:
    """The largest element that is not NaN, or NaN if there is none."""
    reject_out(out)
    return _extreme(pnp.max, -pnp.inf, a, axis, keepdims, initial, where)


def nanmin(
    a: Any,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Array:
    """The smallest element that is not NaN, or NaN if there is none."""
    reject_out(out)
    return _extreme(pnp.min, pnp.inf, a, axis, keepdims, initial, where)


def _position_of(extreme: Any, a: Any, axis: int | None, out: None, keepdims: Any) -> Array:
    hits, keepdims = to_array(a) == extreme(a, axis, out, keepdims=True), bool(keepdims)
    first = pnp.argmax(hits, axis, keepdims=keepdims)
    return pnp.where(pnp.any(hits, axis, keepdims=keepdims), first, -1)


def nanargmax(
    a: Any, axis: int | None = None, out: None = None, keepdims: bool | None = None
) -> Array:
    """The position of `nanmax`, or -1 if every element is NaN."""
    return _position_of(nanmax, a, axis, out, keepdims)


def nanargmin(
    a: Any, axis: int | None = None, out: None = None, keepdims: bool | None = None
) -> Array:
    """The position of `nanmin`, or -1 if every element is NaN."""
    return _position_of(nanmin, a, axis, out, keepdims)


def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    where: Any = None,
) -> Array:
    """The mean of the elements that are not NaN."""
    return pnp.mean(_nan_as(a, 0), axis, dtype, out, keepdims, where=_counted(a, where))


def _spread_function(name: str) -> Any:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        ddof: Any = 0,
        keepdims: bool = False,
        where: Any = None,
        mean: Any = None,
    ) -> Array:
        spread, counted = getattr(pnp, name), _counted(a, where)
        # Too few elements would divide by zero, and put NaN in the derivative.
        counted = counted & (pnp.sum(counted, axis, keepdims=True) > ddof)
        result = spread(_nan_as(a, 0), axis, dtype, out, ddof, keepdims, where=counted, mean=mean)
        return pnp.where(pnp.sum(counted, axis, keepdims=keepdims) > ddof, result, pnp.nan)

    return named(function, f"nan{name}", f"`{name}` of the elements that are not NaN.")


nanvar, nanstd = _spread_function("var"), _spread_function("std")
