"""Continuous distributions whose samples are functions of uniform or normal ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.engine.base.dtypes import FLOAT, float_info
from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import may_agree
from plait.engine.ir import Shape
from plait.engine.primitives.conversions import converted, stop_gradient
from plait.engine.primitives.dims import as_shape, as_size
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import broadcast_to, promote_dtypes
from plait.random._keys import one_key, sample_dtype, subkeys
from plait.random._uniform import (
    normal,
    real_parameters,
    sample_shape,
    standard_normal,
    uniform_above,
    unit_uniform,
)
from plait.scipy.special import ndtr, ndtri

# From here on the normal tail is close to underflow, and matches its asymptotic form to 1e-5.
_FAR_TAIL = 30.0


def exponential(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Exponential samples with mean 1."""
    shape, dtype, _ = real_parameters(shape, dtype)
    return -pnp.log1p(-unit_uniform(one_key(key), shape, dtype))


def cauchy(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Standard Cauchy samples."""
    shape, dtype, _ = real_parameters(shape, dtype)
    return pnp.tan(
        math.pi * (uniform_above(one_key(key), shape, dtype, float_info(dtype).eps) - 0.5)
    )


def laplace(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Samples with the density `exp(-abs(x)) / 2`."""
    shape, dtype, _ = real_parameters(shape, dtype)
    signed = uniform_above(one_key(key), shape, dtype, float_info(dtype).epsneg - 1)
    return pnp.copysign(pnp.log1p(-abs(signed)), -signed)


def logistic(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Standard logistic samples."""
    shape, dtype, _ = real_parameters(shape, dtype)
    chance = uniform_above(one_key(key), shape, dtype, float_info(dtype).tiny)
    return pnp.log(chance) - pnp.log1p(-chance)


def two_uniforms(key: Array, shape: Shape, dtype: np.dtype) -> tuple[Array, Array]:
    """Samples from [0, 1), and others that fill the gaps between their possible values."""
    both = unit_uniform(key, (2, *shape), dtype)
    return both[0], both[1] * float(float_info(dtype).eps)


def fine_uniform(key: Array, shape: Shape, dtype: np.dtype, is_needed: Any = True) -> Array:
    """`unit_uniform`'s samples as doubles, with more random bits appended where that `is_needed`.

    Single precision has only 2**23 values, which cannot pick among millions of outcomes. The
    leading bits stay, so that a pick among few is JAX's.
    """

    def plain() -> Array:
        return converted(unit_uniform(key, shape, dtype), FLOAT)

    def refined() -> Array:
        coarse, fine = (converted(x, FLOAT) for x in two_uniforms(key, shape, dtype))
        return coarse + pnp.where(is_needed, fine, 0)

    if dtype == FLOAT:
        return plain()
    return refined() if is_needed is True else lax.cond(pnp.any(is_needed), refined, plain)


def gumbel(key: Any, shape: Any = (), dtype: Any = None, mode: str | None = None) -> Array:
    """Standard Gumbel samples. With `mode="high"`, twice the bits reach further into the tail."""
    check_choice("mode", mode, (None, "low", "high", "highest"))
    shape, dtype, _ = real_parameters(shape, dtype)
    key, tiny = one_key(key), float(float_info(dtype).tiny)
    if mode in (None, "low"):
        return -pnp.log(-pnp.log(uniform_above(key, shape, dtype, tiny)))
    if mode == "highest" and dtype != FLOAT:
        return converted(gumbel(key, shape, FLOAT, "high"), dtype)
    coarse, fine = two_uniforms(key, shape, dtype)
    return -pnp.log(-pnp.log1p(-pnp.where(coarse < 0.5, coarse + fine + tiny, coarse)))


def pareto(key: Any, b: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Samples above 1 with the density `b / x**(b + 1)`."""
    shape, dtype, (b,) = real_parameters(shape, dtype, b)
    return pnp.exp(exponential(key, shape, dtype) / b)


def weibull_min(
    key: Any, scale: Any, concentration: Any, shape: Any = (), dtype: Any = None
) -> Array:
    """Weibull samples."""
    shape, dtype, (scale, power) = real_parameters(shape, dtype, scale, concentration)
    return scale * exponential(key, shape, dtype) ** (1 / power)


def rayleigh(key: Any, scale: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Rayleigh samples."""
    shape, dtype, (scale,) = real_parameters(shape, dtype, scale)
    chance = uniform_above(one_key(key), shape, dtype, float_info(dtype).tiny)
    return scale * pnp.sqrt(-2 * pnp.log(chance))


def triangular(
    key: Any, left: Any, mode: Any, right: Any, shape: Any = None, dtype: Any = None
) -> Array:
    """Samples whose density rises linearly from `left` to `mode`, and falls to `right`."""
    shape, dtype, (left, mode, right) = real_parameters(shape, dtype, left, mode, right)
    chance, width = unit_uniform(one_key(key), shape, dtype), right - left
    rising = chance * width < mode - left
    reach = pnp.sqrt(
        width * pnp.where(rising, chance * (mode - left), (1 - chance) * (right - mode))
    )
    samples = pnp.where(rising, left + reach, right - reach)
    return pnp.where((left <= mode) & (mode <= right), samples, math.nan)


def lognormal(key: Any, sigma: Any = 1.0, shape: Any = None, dtype: Any = None) -> Array:
    """Samples whose logarithm is normal, with mean 0 and standard deviation `sigma`."""
    shape, dtype, (sigma,) = real_parameters(shape, dtype, sigma)
    return pnp.exp(sigma * normal(key, shape, dtype))


def maxwell(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """The lengths of standard normal vectors in three dimensions."""
    shape, dtype, _ = real_parameters(shape, dtype)
    return pnp.sqrt(pnp.sum(normal(key, (*shape, 3), dtype) ** 2, axis=-1))


def random_signs(key: Array, shape: Shape, dtype: np.dtype) -> Array:
    return converted(pnp.where(unit_uniform(key, shape, FLOAT) < 0.5, 1, -1), dtype)


def double_sided_maxwell(
    key: Any, loc: Any, scale: Any, shape: Any = (), dtype: Any = None
) -> Array:
    """`loc + scale * maxwell`, with random signs. `shape` goes before that of the parameters."""
    own, dtype, (loc, scale) = real_parameters(None, dtype, loc, scale)
    shape = (*as_shape(shape), *own)
    for_length, for_sign = subkeys(one_key(key))
    return loc + scale * random_signs(for_sign, shape, dtype) * maxwell(for_length, shape, dtype)


def wald(key: Any, mean: Any, shape: Any = None, dtype: Any = None) -> Array:
    """Inverse Gaussian samples with shape parameter 1 (Michael, Schucany and Haas, 1976)."""
    shape, dtype, (mean,) = real_parameters(shape, dtype, mean)
    for_roots, for_choice = subkeys(one_key(key))
    half = mean * standard_normal(for_roots, shape, dtype) ** 2 / 2
    # The two roots are mean / ratio and mean * ratio; in this form neither cancels.
    ratio = 1 + half + pnp.sqrt(half * (half + 2))
    is_smaller = unit_uniform(for_choice, shape, dtype) * (1 + ratio) <= ratio
    return mean * pnp.where(is_smaller, 1 / ratio, ratio)


def _far_tail(chance: Array, near: Array, far: Array) -> Array:
    """Quantiles of the normal tail between `near` and `far`, where `x**2` is exponential."""
    rate = (1 + near**-2) / 2
    mass = -pnp.expm1(-rate * (pnp.minimum(far, near + 2) ** 2 - near**2))
    return pnp.sqrt(near**2 - pnp.log1p(-chance * mass) / rate)


def truncated_normal(
    key: Any, lower: Any, upper: Any, shape: Any = None, dtype: Any = None
) -> Array:
    """Standard normal samples from between `lower` and `upper`, however far out those are."""
    shape, dtype, (lower, upper) = real_parameters(shape, dtype, lower, upper)
    chance = converted(uniform_above(one_key(key), shape, dtype, float_info(dtype).tiny), FLOAT)
    # Mirrored so that most of the interval is negative, where ndtr keeps its digits.
    mirror = lower + upper > 0
    low = converted(pnp.where(mirror, -upper, lower), FLOAT)
    high = converted(pnp.where(mirror, -lower, upper), FLOAT)
    below = pnp.where(mirror, 1 - chance, chance)
    is_far = high < -_FAR_TAIL
    start, stop = ndtr(pnp.where(is_far, -1, low)), ndtr(pnp.where(is_far, 1, high))
    samples = ndtri(start + below * (stop - start))
    if not is_far.is_known() or bool(pnp.any(is_far)):
        near, far = pnp.where(is_far, -high, _FAR_TAIL), pnp.where(is_far, -low, math.inf)
        samples = pnp.where(is_far, -_far_tail(1 - below, near, far), samples)
    samples = converted(pnp.where(mirror, -samples, samples), dtype)
    lower, upper = stop_gradient(lower), stop_gradient(upper)
    inside = pnp.clip(samples, pnp.nextafter(lower, upper), pnp.nextafter(upper, lower))
    return pnp.where(lower <= upper, inside, math.nan)


def _square_root(cov: Array, method: str) -> Array:
    """A matrix whose product with its transpose is `cov`."""
    if method == "cholesky":
        return pnp.linalg.cholesky(cov)
    if method == "svd":
        vectors, values, _ = pnp.linalg.svd(cov)
    else:
        values, vectors = pnp.linalg.eigh(cov)
        rounding = values[..., -1:] * cov.shape[-1] * float(float_info(cov.dtype).eps)
        values = pnp.where((values < 0) & (values >= -rounding), 0, values)
    return vectors * pnp.sqrt(values)[..., None, :]


def multivariate_normal(
    key: Any, mean: Any, cov: Any, shape: Any = None, dtype: Any = None, method: str = "cholesky"
) -> Array:
    """Normal vectors along a new last axis. For a singular `cov` use the method "eigh" or "svd"."""
    check_choice("method", method, ("cholesky", "eigh", "svd"))
    mean, cov = promote_dtypes(mean, cov, inexact=True)
    if not mean.ndim or not may_agree(cov.type.shape[-2:], mean.type.shape[-1:] * 2):
        raise ShapeError(
            f"a mean of {mean.type} does not go with a covariance of {cov.type}.",
            "Their shapes must end in (n,) and (n, n).",
        )
    dtype, size = sample_dtype(dtype, mean.dtype, "f"), mean.type.shape[-1]
    shape = sample_shape(shape, mean.type.shape[:-1], cov.type.shape[:-2])
    noise, factor = normal(key, (*shape, size), dtype), _square_root(cov, method)
    spread = noise @ factor.T if factor.ndim == 2 else (factor @ noise[..., None])[..., 0]
    return converted(broadcast_to(mean + spread, (*shape, size)), dtype)


def orthogonal(key: Any, n: Any, shape: Any = (), dtype: Any = None, m: Any = None) -> Array:
    """Uniformly random `n` by `m` matrices with orthonormal rows or columns (Mezzadri, 2007)."""
    rows = as_size(n)
    columns = rows if m is None else as_size(m)
    is_wide = m is not None and bool(n < m)
    tall = (columns, rows) if is_wide else (rows, columns)
    q, r = pnp.linalg.qr(normal(key, (*as_shape(shape), *tall), dtype))
    q = q * pnp.sign(pnp.diagonal(r, axis1=-2, axis2=-1))[..., None, :]
    return pnp.swapaxes(q, -1, -2) if is_wide else q
