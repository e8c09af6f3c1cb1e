"""Functions that scale or encode whole rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from plait import numpy as pnp
from plait.api.custom_rules import custom_jvp
from plait.engine.base.dtypes import canonical_dtype
from plait.engine.base.errors import ArgumentError
from plait.engine.core.array import Array
from plait.engine.core.widening import widened
from plait.engine.ir import INDEX
from plait.engine.ir.kinds import is_integer_or_bool
from plait.engine.primitives.arithmetic import add, maximum
from plait.engine.primitives.conversions import converted, real_part, stop_gradient
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.reductions import reduce_with
from plait.engine.primitives.shapes import broadcast, iota
from plait.numpy._promotion import as_inexact, normalize_axes, normalize_axis, to_array
from plait.numpy._widening import in_float32
from plait.scipy.special import logsumexp

_Axes = tuple[int, ...]


def _per_row(
    combine: Any, x: Array, axes: _Axes, finish: Callable[[Array], Array] = lambda row: row
) -> Array:
    """A finished reduction over `axes`, repeated along them."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return broadcast(finish(reduce_with(combine, x, axes)), x.type.shape, kept)


def _below_peak(x: Array, axes: _Axes) -> Array:
    return x - _per_row(maximum, real_part(stop_gradient(x)), axes)


@partial(custom_jvp, nondiff_argnums=(1,))
def _softmax(x: Array, axes: _Axes) -> Array:
    weights = pnp.exp(_below_peak(x, axes))
    return weights * _per_row(add, weights, axes, lambda total: 1 / total)


@_softmax.defjvp
def _softmax_jvp(axes: _Axes, primals: Any, tangents: Any) -> Any:
    """With this rule, reverse mode keeps nothing but the result."""
    shares = _softmax(primals[0], axes)
    weighted = shares * tangents[0]
    return shares, weighted - shares * _per_row(add, weighted, axes)


def _log_softmax(x: Array, axes: _Axes) -> Array:
    shifted = _below_peak(x, axes)
    return shifted - _per_row(add, pnp.exp(shifted), axes, pnp.log)


def _over_rows(function: Any, x: Any, axis: Any, where: Any, fill: float) -> Array:
    x = as_inexact(x)
    if where is None:
        return function(x, normalize_axes(axis, x.ndim))
    x, where = pnp.broadcast_arrays(x, pnp.asarray(where, bool))
    axes = normalize_axes(axis, x.ndim)
    # A row that is left out whole becomes zeros, which keeps NaN out of its derivative.
    masked = pnp.where(where, x, pnp.where(_per_row(maximum, where, axes), -math.inf, 0.0))
    return pnp.where(where, function(masked, axes), fill)


@in_float32
def softmax(x: Any, axis: Any = -1, where: Any = None) -> Array:
    """`exp(x)`, scaled to sum to 1 over `axis`. Elements outside `where` count as, and give, 0.

    Example:
        >>> plait.nn.softmax(pnp.array([1e3, 1e3, 5e3]), where=[True, True, False]).tolist()
        [0.5, 0.5, 0.0]
    """
    return _over_rows(_softmax, x, axis, where, 0.0)


@in_float32
def log_softmax(x: Any, axis: Any = -1, where: Any = None) -> Array:
    """The logarithm of `softmax`, without its underflow."""
    return _over_rows(_log_softmax, x, axis, where, -math.inf)


@in_float32
def logmeanexp(x: Any, axis: Any = None, where: Any = None, keepdims: bool = False) -> Array:
    """`log(mean(exp(x)))`, without overflow."""
    x = as_inexact(x)
    count = pnp.sum(pnp.ones_like(x), axis, keepdims=keepdims, where=where)
    return logsumexp(x, axis, keepdims=keepdims, where=where) - pnp.log(count)


@in_float32
def standardize(
    x: Any,
    axis: Any = -1,
    mean: Any = None,
    variance: Any = None,
    epsilon: Any = 1e-5,
    where: Any = None,
    *,
    algorithm: str = "fast",
) -> Array:
    """`(x - mean) / sqrt(variance + epsilon)`, by default with the moments over `axis`.

    The "fast" algorithm takes the variance as `mean(x**2) - mean**2`. The two agree unless `mean`
    is given, so otherwise plait always uses the "stable" one, `mean((x - mean)**2)`.
    """
    if algorithm not in ("fast", "stable"):
        raise ArgumentError(f"algorithm must be 'fast' or 'stable', not {algorithm!r}.")
    x, average = as_inexact(x), partial(pnp.mean, axis=axis, keepdims=True, where=where)
    centred = x - (average(x) if mean is None else to_array(mean))
    if variance is None and mean is not None and algorithm == "fast":
        variance = pnp.maximum(average(x**2) - to_array(mean) ** 2, 0)
    elif variance is None:
        variance = average(centred**2)
    return centred * (1 / pnp.sqrt(to_array(variance) + epsilon))


def one_hot(x: Any, num_classes: Any, *, dtype: Any = None, axis: int = -1) -> Array:
    """1 at position `x` along a new `axis` and 0 elsewhere; all 0 if `x` is out of range."""
    x = to_array(x)
    axis = normalize_axis(axis, x.ndim + 1)
    shape = (*x.type.shape[:axis], as_size(num_classes), *x.type.shape[axis:])
    labels = converted(x, INDEX) if is_integer_or_bool(x.dtype) else widened(x)
    labels = broadcast(labels, shape, [k for k in range(len(shape)) if k != axis])
    return converted(
        labels == iota(shape, axis), canonical_dtype(float if dtype is None else dtype)
    )
