"""Weighted means, covariances and correlations."""

from __future__ import annotations

import operator
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import may_agree
from plait.engine.ir.kinds import is_complex
from plait.engine.primitives.conversions import converted, make_complex
from plait.engine.primitives.shapes import broadcast, inverse_order, permute
from plait.numpy._promotion import as_inexact, normalize_axes, promote_dtypes, to_array
from plait.numpy._routines.arguments import as_real, demand, of_rank, with_shape
from plait.numpy._widening import in_float32


def aligned_weights(weights: Any, x: Array, axis: Any) -> Array:
    """Weights for each element of `x`, from those or from weights along `axis` only."""
    given, shape = to_array(weights), x.type.shape
    if may_agree(given.type.shape, shape):
        return with_shape(given, shape, "weights")
    if axis is None:
        raise ShapeError(
            f"the weights {given.type} do not have the shape of {x.type}.",
            "Say with `axis` which axes they belong to.",
        )
    axes = normalize_axes(axis, x.ndim)
    given = with_shape(given, tuple(shape[a] for a in axes), "weights")
    return broadcast(permute(given, inverse_order(axes)), shape, sorted(axes))


@in_float32
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, keepdims: bool = False
) -> Any:
    """The mean under `weights`, and if `returned` also their sum."""
    x = as_inexact(a)
    if weights is None:
        mean, weights = pnp.mean(x, axis, keepdims=keepdims), pnp.ones_like(x)
        return (mean, pnp.sum(weights, axis, keepdims=keepdims)) if returned else mean
    x, weights = promote_dtypes(a, aligned_weights(weights, x, axis), inexact=True)
    total = pnp.sum(weights, axis, keepdims=keepdims)
    mean = pnp.sum(x * weights, axis, keepdims=keepdims) / total
    return (mean, total) if returned else mean


def _variables(m: Any, rowvar: bool) -> Array:
    """A matrix with a row for each variable."""
    x = of_rank(m, "the observations", 0, 1, 2)
    return x.T if x.ndim == 2 and not rowvar else pnp.atleast_2d(x)


def _observation_weights(weights: Any, name: str, x: Array) -> Array:
    checked = as_real(with_shape(weights, x.type.shape[1:], name), name)
    demand(~(checked < 0), f"{name} must not be negative.")
    return converted(checked, x.real.dtype)


@in_float32
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    dtype: Any = None,
) -> Array:
    """The covariance matrix of the variables in the rows of `m` and `y`, or in their columns."""
    x = as_inexact(pnp.concatenate([_variables(v, rowvar) for v in (m, y) if v is not None]))
    x = x if dtype is None else as_inexact(x.astype(dtype))
    lost: Any = int(not bias) if ddof is None else operator.index(ddof)
    weights = pnp.ones(x.shape[1], x.real.dtype)
    if fweights is not None:
        weights = _observation_weights(fweights, "fweights", x)
        demand(weights == pnp.rint(weights), "fweights must be whole numbers.")
    if aweights is not None:
        trust = _observation_weights(aweights, "aweights", x)
        weights = weights * trust
        lost = lost * pnp.sum(weights * trust) / pnp.sum(weights)
    total = pnp.sum(weights)
    centred = x - pnp.sum(x * weights, 1, keepdims=True) / total
    result = centred @ pnp.conj(centred * weights).T / pnp.maximum(total - lost, 0)
    return result[0, 0] if result.type.shape == (1, 1) else result


@in_float32
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, dtype: Any = None) -> Array:
    """Pearson's correlation between each pair of variables."""
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    spread = pnp.sqrt(pnp.diagonal(c).real)
    c = c / spread[:, None] / spread
    if is_complex(c.dtype):
        return make_complex(pnp.clip(c.real, -1, 1), pnp.clip(c.imag, -1, 1))
    return pnp.clip(c, -1, 1)
