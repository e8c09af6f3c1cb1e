"""Distributions of vectors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from plait import numpy as pnp
from plait.core.array import Array
from plait.core.errors import ShapeError, UnsupportedError
from plait.core.sizes import may_agree
from plait.numpy._promotion import promote_dtypes
from plait.scipy.linalg import solve_triangular
from plait.scipy.special import gammaln
from plait.scipy.special._building import real_operands
from plait.scipy.special._gamma import HALF_LOG_TWO_PI
from plait.scipy.stats._families import INF, NAN, is_count, is_probability
from plait.scipy.stats._powers import Factored, Power


def _reals(name: str, *values: Any) -> list[Array]:
    """The values as floats of one dtype, each with its own shape."""
    return [real_operands(name, x)[0] for x in promote_dtypes(*values, inexact=True)]


def _sums_to_one(x: Array, axis: int) -> Array:
    return ~(abs(pnp.sum(x, axis) - 1) > max(1e-6, 100 * np.finfo(x.dtype).eps))


class MultivariateNormal:
    """Vectors lie along the last axis. `cov` is a matrix, its diagonal, or one variance for all."""

    def logpdf(self, x: Any, mean: Any, cov: Any, allow_singular: Any = None) -> Array:
        """The logarithm of the density. With a scalar `mean`, each element is a point."""
        if allow_singular:
            raise UnsupportedError(
                "multivariate_normal needs a positive definite covariance.",
                "Project the points on the covariance's range, or add a small diagonal.",
            )
        x, mean, cov = _reals("multivariate_normal", x, mean, cov)
        offset = x - mean
        if mean.ndim == 0 and cov.ndim < 2:
            return -0.5 * (offset * offset / cov + pnp.log(cov)) - HALF_LOG_TWO_PI
        if cov.ndim < 2:
            return pnp.sum(self.logpdf(offset, 0, cov), -1)
        offset = pnp.atleast_1d(offset)
        if not may_agree(cov.type.shape[-2:], offset.type.shape[-1:] * 2):
            raise ShapeError(
                f"the covariance {cov.type} does not fit the points {offset.type}.",
                "For points of n coordinates, its last two axes must be n by n.",
            )
        root = pnp.linalg.cholesky(cov)
        if cov.ndim == 2 and offset.ndim > 1:  # One solve serves all points.
            columns = offset.reshape(math.prod(offset.shape[:-1]), offset.shape[-1]).T
            white = solve_triangular(root, columns, lower=True).T.reshape(offset.shape)
        else:
            white = solve_triangular(root, offset[..., None], lower=True)[..., 0]
        log_scales = pnp.log(pnp.diagonal(root, axis1=-2, axis2=-1)) + HALF_LOG_TWO_PI
        return -0.5 * pnp.sum(white * white, -1) - pnp.sum(log_scales, -1)

    def pdf(self, x: Any, mean: Any, cov: Any) -> Array:
        """The density."""
        return pnp.exp(self.logpdf(x, mean, cov))


class Dirichlet:
    """Vectors lie along the first axis, as in SciPy, and may leave out their last share."""

    def _density(self, x: Any, alpha: Any) -> Factored:
        x, alpha = _reals("dirichlet", x, alpha)
        if alpha.ndim == 1 and x.ndim and x.type.shape[0] + 1 == alpha.type.shape[0]:
            x = pnp.concatenate([x, 1 - pnp.sum(x, 0, keepdims=True)])
        if alpha.ndim != 1 or not may_agree(x.type.shape[:1], alpha.type.shape):
            raise ShapeError(
                f"dirichlet cannot take the points {x.type} with the concentrations {alpha.type}.",
                "alpha must be a vector, and the first axis of x as long, or one shorter.",
            )
        x = pnp.moveaxis(x, 0, -1)
        outside = pnp.any(x < 0, -1) | ~_sums_to_one(x, -1)
        log_norm = gammaln(pnp.sum(alpha)) - pnp.sum(gammaln(alpha))
        density = Factored(log_norm, [Power(x, alpha - 1)], are_vectors=True)
        return density.where(~outside, -INF).where(pnp.all(alpha > 0), NAN)

    def logpdf(self, x: Any, alpha: Any) -> Array:
        """The logarithm of the density, which is `-inf` off the simplex."""
        return self._density(x, alpha).log()

    def pdf(self, x: Any, alpha: Any) -> Array:
        """The density."""
        return self._density(x, alpha).value()


class Multinomial:
    """Vectors of counts lie along the last axis."""

    def _mass(self, x: Any, n: Any, p: Any) -> Factored:
        x, n, p = _reals("multinomial", x, n, p)
        possible = pnp.all(is_count(x), -1) & (pnp.sum(x, -1) == n)
        x = pnp.where(possible[..., None], x, 0)
        log_ways = gammaln(n + 1) - pnp.sum(gammaln(x + 1), -1)
        mass = Factored(log_ways, [Power(p, x)], are_vectors=True)
        return mass.where(possible, -INF).where(is_count(n) & pnp.all(is_probability(p), -1), NAN)

    def logpmf(self, x: Any, n: Any, p: Any) -> Array:
        """The logarithm of the probability of the counts `x` in `n` draws."""
        return self._mass(x, n, p).log()

    def pmf(self, x: Any, n: Any, p: Any) -> Array:
        """The probability of the counts `x` in `n` draws."""
        return self._mass(x, n, p).value()
