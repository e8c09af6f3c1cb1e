"""Distributions of truth values and whole numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.api.jitting.jit import jit
from plait.engine.base.dtypes import FLOAT, computing_dtype
from plait.engine.base.errors import ArgumentError, DTypeError, Failure, ShapeError
from plait.engine.core.array import Array, scalar
from plait.engine.ir import INDEX, Shape
from plait.engine.ir.kinds import is_complex, is_floating, is_integer
from plait.engine.primitives.checks import require
from plait.engine.primitives.conversions import converted, stop_gradient
from plait.engine.primitives.dims import as_shape
from plait.engine.primitives.functions.special import lgamma
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import broadcast_to, promote_dtypes, to_array
from plait.random._keys import hashed_positions, one_key, random_bits, sample_dtype, subkeys
from plait.random._transformed import fine_uniform, random_signs, two_uniforms
from plait.random._uniform import real_parameters, uniform_above, unit_uniform

_SINGLE = np.dtype(np.float32)
_SMALL_MEAN = 10  # Up to this mean, events are counted one by one.
_STIRLING_COUNT = 1e4  # From here on, lgamma's rounding exceeds the error of Stirling's series.
# Uniforms of single precision are too coarse for a mean below this, or a spread above its inverse.
_TINY_MEAN = 1e-3


def _own_dtype(*parameters: Any) -> np.dtype:
    return computing_dtype(promote_dtypes(*parameters, inexact=True)[0].dtype)


def bernoulli(key: Any, p: Any = 0.5, shape: Any = None, mode: str = "low") -> Array:
    """Truth values that hold with probability `p`. `mode="high"` resolves one below 1e-16."""
    check_choice("mode", mode, ("low", "high"))
    shape, dtype, (p,) = real_parameters(shape, _own_dtype(p), p)
    if mode == "low" and dtype == FLOAT:
        return unit_uniform(one_key(key), shape, dtype) < p
    coarse, fine = two_uniforms(one_key(key), shape, dtype)
    return fine < p - coarse


def rademacher(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Samples that are -1 or 1 with equal probability."""
    return random_signs(one_key(key), as_shape(shape), sample_dtype(dtype, int, "ifc"))


def _bound(value: Any, dtype: np.dtype, shape: Shape) -> tuple[Array, Any]:
    """`value` clamped to the range of `dtype`, and where it lay above that range."""
    limits = np.iinfo(dtype)
    if type(value) is int:
        return scalar(min(max(value, limits.min), limits.max), dtype), value > limits.max
    x = to_array(value).with_weak_type(False)
    if is_complex(x.dtype):
        raise DTypeError(f"the bounds of randint must be integers, not {x.type}.")
    x = x if is_integer(x.dtype) else converted(x, INDEX)
    x, own = broadcast_to(x, shape) if x.ndim else x, np.iinfo(x.dtype)
    if own.min < limits.min:
        x = pnp.maximum(x, scalar(limits.min, x.dtype))
    if own.max <= limits.max:
        return converted(x, dtype), False
    top = scalar(limits.max, x.dtype)
    return converted(pnp.minimum(x, top), dtype), x > top


def randint(key: Any, shape: Any, minval: Any, maxval: Any, dtype: Any = None) -> Array:
    """Uniform integers from `minval` up to `maxval`, exclusive; `minval` if that range is empty."""
    shape, dtype = as_shape(shape), sample_dtype(dtype, int, "iu")
    unsigned = np.dtype(f"u{max(dtype.itemsize, 4)}")
    (low, _), (high, is_inclusive) = _bound(minval, dtype, shape), _bound(maxval, dtype, shape)
    start = converted(low, unsigned)
    span = converted(high, unsigned) - start + converted(to_array(is_inclusive), unsigned)
    span = pnp.where(high > low, span, 1)
    upper, lower = (random_bits(k, shape, unsigned) for k in subkeys(one_key(key)))
    # Two words modulo the span have far less bias than one. A span of 0 is the whole range.
    modulus = pnp.maximum(span, 1)
    half_weight = scalar(1 << 4 * unsigned.itemsize, unsigned) % modulus
    weight = half_weight * half_weight % modulus
    offset = (upper % modulus * weight + lower % modulus) % modulus
    return converted(start + pnp.where(span == 0, lower, offset), dtype)


def geometric(key: Any, p: Any, shape: Any = None, dtype: Any = None) -> Array:
    """The number of trials up to the first success, if each succeeds with probability `p`."""
    shape, real, (p,) = real_parameters(shape, _own_dtype(p), p)
    require(pnp.all((p > 0) & (p <= 1)), Failure(ArgumentError, "geometric needs 0 < p <= 1."))
    chance = uniform_above(one_key(key), shape, real, np.finfo(real).tiny)
    trials = pnp.floor(pnp.log(chance) / pnp.log1p(-p)) + 1
    return converted(trials, sample_dtype(dtype, int, "iu"))


def _count_arrivals(key: Array, limit: Array, draw_gaps: Callable[[Array], Any]) -> Array:
    """How many running totals of gaps stay within `limit`. `draw_gaps` also gives the next key."""

    def step(state: Any) -> Any:
        key, total, count = state
        key, gaps = draw_gaps(key)
        return key, total + gaps, count + (total + gaps <= limit)

    start = pnp.zeros_like(limit)
    return lax.while_loop(lambda s: pnp.any(s[1] <= limit), step, (key, start, start))[2]


def _log_poisson(count: Array, mean: Array) -> Array:
    """The logarithm of the Poisson probability, without cancellation at large counts."""
    excess = count - mean
    stirling = excess - count * pnp.log1p(excess / mean) - 1 / (12 * count)
    return pnp.where(
        count < _STIRLING_COUNT,
        count * pnp.log(mean) - mean - lgamma(count + 1),
        stirling - pnp.log(2 * math.pi * count) / 2,
    )


class _Hat(NamedTuple):
    """The envelope of Hörmann's (1993) transformed rejection, under the names of his papers."""

    a: Array
    b: Array
    c: Array
    v_r: Array
    height: Array

    def draw(
        self, key: Array, dtype: np.dtype, is_needed: Array, log_density: Callable[[Array], Array]
    ) -> Array:
        def attempt(state: Any) -> Any:
            key, for_place, for_test = subkeys(state[0], 3)
            u = fine_uniform(for_place, self.c.type.shape, dtype, self.b > 1 / _TINY_MEAN)
            v = converted(unit_uniform(for_test, self.c.type.shape, dtype), FLOAT)
            margin = 0.5 - abs(u - 0.5)
            count = pnp.floor((2 * self.a / margin + self.b) * (u - 0.5) + self.c)
            level = pnp.log(v * self.height / (self.a / margin**2 + self.b))
            is_under = (count >= 0) & (level <= log_density(count))
            accepted = is_under | (margin >= 0.07) & (v <= self.v_r)
            # As in JAX, the last accepted candidate counts; any of them has the right law.
            return key, pnp.where(accepted, count, state[1]), state[2] & ~accepted

        pending = broadcast_to(pnp.any(is_needed), self.c.type.shape)
        start = (key, pnp.zeros_like(self.c), pending)
        return lax.while_loop(lambda s: pnp.any(s[2]), attempt, start)[1]


@jit
def _poisson(key: Array, mean: Array) -> Array:
    is_small = mean < _SMALL_MEAN

    def draw_gaps(key: Array) -> Any:
        key, used = subkeys(key)
        return key, -pnp.log(fine_uniform(used, mean.type.shape, _SINGLE, mean < _TINY_MEAN))

    counted = _count_arrivals(key, pnp.where(is_small, mean, -1), draw_gaps)
    large = pnp.where(is_small, 1e5, mean)
    b = 0.931 + 2.53 * pnp.sqrt(large)
    hat = _Hat(
        0.02483 * b - 0.059, b, large + 0.43, 0.9277 - 3.6224 / (b - 2), 1.1239 + 1.1328 / (b - 3.4)
    )
    accepted = hat.draw(key, _SINGLE, ~is_small, lambda count: _log_poisson(count, large))
    return pnp.where(is_small, counted, accepted)


def poisson(key: Any, lam: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Poisson counts with the mean `lam`, which must be finite and not negative."""
    shape, _, (mean,) = real_parameters(shape, FLOAT, lam)
    mean = stop_gradient(mean)
    require(
        pnp.all((mean >= 0) & (mean < 2.0**63)),
        Failure(ArgumentError, "poisson needs 0 <= lam < 2**63."),
    )
    counts = _poisson(one_key(key), broadcast_to(mean, shape))
    return converted(counts, sample_dtype(dtype, int, "iuf"))


def _binomial_by_rejection(key: Array, dtype: np.dtype, is_needed: Array, n: Any, p: Any) -> Array:
    n, p = pnp.where(is_needed, n, 1e4), pnp.where(is_needed, p, 0.5)
    deviation = pnp.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * deviation
    a = 0.0248 * b + 0.01 * p - 0.0873
    hat = _Hat(a, b, n * p + 0.5, 0.92 - 4.2 / b, (2.83 + 5.1 / b) * deviation)

    def log_weight(count: Array) -> Array:
        """Successes and failures are two Poisson counts, given their sum."""
        weight = _log_poisson(count, n * p) + _log_poisson(n - count, n * (1 - p))
        return pnp.where(count <= n, weight, math.nan)

    at_mode = log_weight(pnp.floor((n + 1) * p))
    return hat.draw(key, dtype, is_needed, lambda count: log_weight(count) - at_mode)


@partial(jit, static_argnums=3)
def _binomial(key: Array, trials: Array, p: Array, dtype: np.dtype) -> Array:
    """It computes in double precision, from uniform samples of `dtype`."""
    n = pnp.floor(trials)
    rarer = pnp.minimum(p, 1 - p)
    is_valid = (n >= 0) & (rarer >= 0)
    # Beyond 2**100 trials the spread is lost to rounding, and so is the envelope.
    is_random = is_valid & (rarer > 0) & (n * rarer < 2.0**100)
    is_small = n * rarer <= _SMALL_MEAN

    def draw_gaps(key: Array) -> Any:
        used, key = subkeys(key)
        survival = fine_uniform(used, p.type.shape, dtype, n * rarer < _TINY_MEAN)
        return key, pnp.ceil(pnp.log(survival) / -abs(pnp.log1p(-rarer)))

    counted = _count_arrivals(key, pnp.where(is_random & is_small, n, -1), draw_gaps)
    accepted = _binomial_by_rejection(key, dtype, is_random & ~is_small, n, rarer)
    count = pnp.where(is_small, counted, accepted)
    count = pnp.where(is_random, pnp.where(p < 0.5, count, n - count), pnp.where(p > 0, n * p, 0))
    return pnp.where(is_valid, count, math.nan)


def binomial(key: Any, n: Any, p: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Successes in `n` trials of probability `p`, as floats; NaN where those make no sense."""
    shape, _, (trials, chance) = real_parameters(shape, FLOAT, n, p)
    trials, chance = (broadcast_to(stop_gradient(x), shape) for x in (trials, chance))
    counts = _binomial(one_key(key), trials, chance, _own_dtype(p))
    return _as_counts(counts, dtype, FLOAT)


def _as_counts(counts: Array, dtype: Any, default: np.dtype) -> Array:
    dtype = sample_dtype(dtype, default, "fiu")
    if not is_floating(dtype):
        require(
            pnp.all(pnp.isfinite(counts)),
            Failure(ArgumentError, "counts need 0 <= n < inf and 0 <= p <= 1."),
        )
    return converted(counts, dtype)


def multinomial(
    key: Any, n: Any, p: Any, *, shape: Any = None, dtype: Any = None, unroll: int | bool = 1
) -> Array:
    """How often each outcome along the last axis of `p` occurs in `n` trials, as floats.

    `shape` includes that last axis.
    """
    own = _own_dtype(n, p)
    n, p = (stop_gradient(real_parameters(None, FLOAT, x)[2][0]) for x in (n, p))
    if not p.ndim:
        raise ShapeError("multinomial needs a vector of probabilities, not a scalar.")
    p = p + pnp.zeros_like(n)[..., None] if shape is None else broadcast_to(p, as_shape(shape))
    rows = pnp.moveaxis(p, -1, 0)
    later = pnp.cumsum(rows[::-1], axis=0)[::-1]
    shares = pnp.where(later == 0, 0, rows / later)

    def take_share(left: Array, row: Any) -> Any:
        count = _binomial(row[0], left, row[1], own)
        return left - count, count

    keys = hashed_positions(one_key(key), rows.type.shape[:1])
    trials = broadcast_to(n, p.type.shape[:-1])
    counts = lax.scan(take_share, trials, (keys, shares))[1]
    return _as_counts(pnp.moveaxis(counts, 0, -1), dtype, own)
