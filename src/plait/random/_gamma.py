"""The gamma distribution, with its implicit derivative, and the distributions built on it."""

from __future__ import annotations

import math
from typing import Any

from plait import lax
from plait import numpy as pnp
from plait.api.custom_rules import custom_jvp
from plait.api.derivatives import jvp
from plait.api.jitting.jit import jit
from plait.api.vmap import vmap
from plait.engine.base.dtypes import FLOAT
from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_shape
from plait.engine.primitives.shapes import reshape
from plait.numpy._promotion import broadcast_to, to_array
from plait.random._keys import hashed_positions, one_key, subkeys
from plait.random._transformed import exponential, random_signs
from plait.random._uniform import (
    drawn_in_float32,
    real_parameters,
    sample_shape,
    standard_normal,
    unit_uniform,
)
from plait.scipy.special import digamma, expit, gammainc, gammaincc, gammaln, softmax

_LOG_OF_NEGLIGIBLE = -40.0  # Below this, the distribution function is its series' first term.
_NEARLY_NORMAL = 1e6  # Above this shape, Wilson and Hilferty's cube gives the slope to 1e-9.


def _draw_logarithm(key: Array, shape_parameter: Array) -> Array:
    """The logarithm of one sample, by Marsaglia and Tsang's (2000) rejection method."""
    dtype, a = shape_parameter.dtype, converted(shape_parameter, FLOAT)
    is_boosted = a < 1  # Then draw for a + 1, and multiply by uniform**(1 / a).
    d = pnp.where(is_boosted, pnp.abs(a) + 1, a) - 1 / 3
    c = 1 / (3 * pnp.sqrt(d))

    def next_normal(state: Any) -> Any:
        rest, used = subkeys(state[0])
        return rest, converted(standard_normal(used, (), dtype), FLOAT)

    def attempt(state: Any) -> Any:
        rest, for_normal, for_test = subkeys(state[0], 3)
        start = next_normal((for_normal,))
        x = lax.while_loop(lambda s: s[1] * c <= -1, next_normal, start)[1]
        step = x * c
        log_cube = 3 * pnp.log1p(step)
        bound = x * x / 2 + d * (log_cube - step * (3 + step * (3 + step)))
        # A comparison with NaN is false, so a NaN or infinite shape ends the loop.
        return rest, log_cube, pnp.log(unit_uniform(for_test, (), dtype)) >= bound

    for_loop, for_boost = subkeys(key)
    log_cube = lax.while_loop(lambda s: s[2], attempt, (for_loop, 0.0, True))[1]
    boost = pnp.where(a == 0, math.inf, exponential(for_boost, (), dtype) / a)
    logarithm = pnp.log(d) + log_cube - pnp.where(is_boosted, boost, 0)
    return converted(pnp.where(a < 0, math.nan, logarithm), dtype)


def _slope_of_logarithm(a: Array, log_x: Array) -> Array:
    """How `log_x` moves with `a` at a fixed quantile (Figurnov, Mohamed and Mnih, 2018)."""
    is_tiny, is_normal = log_x < _LOG_OF_NEGLIGIBLE, a > _NEARLY_NORMAL
    for_tiny = (digamma(a + 1) - log_x) / a
    cube_root = pnp.exp((pnp.where(is_normal, log_x - pnp.log(a), 0)) / 3)
    for_normal = (1 + (1.5 * (1 - cube_root) + 1 / (6 * a)) / cube_root) / a

    a, log_x = (pnp.where(is_tiny | is_normal, 1, value) for value in (a, log_x))
    x = pnp.exp(log_x)

    def signed_tail(b: Array) -> Array:
        return pnp.where(x > a, gammaincc(b, x), -gammainc(b, x))

    for_others = jvp(signed_tail, (a,), (pnp.ones_like(a),))[1] * pnp.exp(
        x + gammaln(a) - a * log_x
    )
    return pnp.where(is_tiny, for_tiny, pnp.where(is_normal, for_normal, for_others))


@custom_jvp
def _log_samples(key: Array, a: Array) -> Array:
    flat = reshape(a, (a.type.size,))
    return reshape(
        vmap(_draw_logarithm)(hashed_positions(key, flat.type.shape), flat), a.type.shape
    )


@_log_samples.defjvp
def _log_samples_jvp(primals: Any, tangents: Any) -> Any:
    log_x = _log_samples(*primals)
    slope = _slope_of_logarithm(converted(primals[1], FLOAT), converted(log_x, FLOAT))
    return log_x, tangents[1] * converted(slope, log_x.dtype)


_compiled_log_samples = jit(_log_samples)


@drawn_in_float32
def loggamma(key: Any, a: Any, shape: Any = None, dtype: Any = None) -> Array:
    """The logarithms of `gamma`'s samples, which stay finite where those underflow."""
    shape, dtype, (a,) = real_parameters(shape, dtype, a)
    return _compiled_log_samples(one_key(key), broadcast_to(a, shape))


@drawn_in_float32
def gamma(key: Any, a: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Gamma samples with shape parameter `a` and scale 1; NaN for a negative `a`.

    A sample's derivative for `a` is that of the quantile which it lies on, so derivatives of
    means of samples are unbiased. The distributions that build on this one inherit that.

    Example:
        >>> mean = lambda a: plait.random.gamma(plait.random.key(0), a, (10_000,)).mean()
        >>> round(float(plait.grad(mean)(3.0)), 1)
        1.0
    """
    return pnp.exp(loggamma(key, a, shape, dtype))


@drawn_in_float32
def beta(key: Any, a: Any, b: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Beta samples."""
    shape, dtype, (a, b) = real_parameters(shape, dtype, a, b)
    for_a, for_b = subkeys(one_key(key))
    return expit(loggamma(for_a, a, shape, dtype) - loggamma(for_b, b, shape, dtype))


@drawn_in_float32
def dirichlet(key: Any, alpha: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Dirichlet vectors along the last axis of `alpha`, which `shape` leaves out."""
    alpha = to_array(alpha)
    if not alpha.ndim:
        raise ShapeError("dirichlet needs a vector of concentrations, not a scalar.")
    *batch, size = alpha.type.shape
    return softmax(loggamma(key, alpha, (*sample_shape(shape, tuple(batch)), size), dtype), axis=-1)


@drawn_in_float32
def chisquare(key: Any, df: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Chi-squared samples with `df` degrees of freedom."""
    shape, dtype, (df,) = real_parameters(shape, dtype, df)
    return 2 * gamma(key, df / 2, shape, dtype)


@drawn_in_float32
def t(key: Any, df: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Samples of Student's t with `df` degrees of freedom."""
    shape, dtype, (df,) = real_parameters(shape, dtype, df)
    for_normal, for_scale = subkeys(one_key(key))
    log_variance = pnp.log(df / 2) - loggamma(for_scale, df / 2, shape, dtype)
    return standard_normal(for_normal, shape, dtype) * pnp.exp(log_variance / 2)


@drawn_in_float32
def f(key: Any, dfnum: Any, dfden: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Samples of Fisher's F, a ratio of two chi-squared means."""
    shape, dtype, (above, below) = real_parameters(shape, dtype, dfnum, dfden)
    for_below, for_above = subkeys(one_key(key))
    log_ratio = loggamma(for_above, above / 2, shape, dtype)
    return pnp.exp(log_ratio - loggamma(for_below, below / 2, shape, dtype)) * (below / above)


@drawn_in_float32
def generalized_normal(key: Any, p: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Samples with a density proportional to `exp(-abs(x)**p)`."""
    shape, dtype, (p,) = real_parameters(shape, dtype, p)
    for_size, for_sign = subkeys(one_key(key))
    size = pnp.exp(loggamma(for_size, 1 / p, shape, dtype) / p)
    return random_signs(for_sign, shape, dtype) * size


@drawn_in_float32
def ball(key: Any, d: Any, p: Any = 2, shape: Any = (), dtype: Any = None) -> Array:
    """Uniform points of the unit ball of the `p`-norm in `d` dimensions (Barthe et al., 2005)."""
    shape = as_shape(shape)
    _, dtype, (p,) = real_parameters((), dtype, p)
    for_point, for_slack = subkeys(one_key(key))
    point = generalized_normal(for_point, p, (*shape, d), dtype)
    total = pnp.sum(abs(point) ** p, axis=-1) + exponential(for_slack, shape, dtype)
    return point / (total ** (1 / p))[..., None]
