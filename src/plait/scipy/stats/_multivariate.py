"""Distributions of vectors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from plait import lax
from plait import numpy as pnp
from plait.engine.base.dtypes import float_info
from plait.engine.base.errors import ShapeError, UnsupportedError
from plait.engine.core.array import Array
from plait.engine.core.sizes import may_agree
from plait.numpy._promotion import promote_dtypes
from plait.numpy._widening import in_float32
from plait.scipy.linalg import solve_triangular
from plait.scipy.special import gammaln
from plait.scipy.special._building import real_operands
from plait.scipy.special._gamma import HALF_LOG_TWO_PI, log_rising
from plait.scipy.stats._families import INF, NAN, is_count, is_probability
from plait.scipy.stats._large_counts import MANY, in_double_keeping_integers, log_poisson, may_hold
from plait.scipy.stats._powers import Factored, Power


def _reals(name: str, *values: Any) -> list[Array]:
    """The values as floats of one dtype, each with its own shape."""
    return [real_operands(name, x)[0] for x in promote_dtypes(*values, inexact=True)]


def _evaluate(name: str, factors: Any, finish: Callable[[Factored], Array], *given: Any) -> Array:
    """`finish(factors(epsilon, *given))` as doubles, where `epsilon` is that of the arguments."""
    operands = _reals(name, *given)
    epsilon = float(float_info(operands[0].dtype).eps)
    return in_double_keeping_integers(lambda *xs: finish(factors(epsilon, *xs)), given, operands)


def _multinomial_factors(counts: Array, n: Array, p: Array, epsilon: float) -> Factored:
    """`n! * prod(p**counts / counts!)` along the last axis, where `counts` sum to `n`."""
    log_factorials = gammaln(counts + 1)
    plain = gammaln(n + 1) - pnp.sum(log_factorials, -1)
    if not may_hold(n > MANY):
        return Factored(plain, [Power(p, counts)], are_vectors=True)
    total = pnp.where(n > MANY, n, MANY)[..., None]
    is_large, means = (counts > MANY) & (p > 0) & (total > MANY), total * p
    for_few = counts * pnp.log(total) - means - log_factorials
    poisson = pnp.sum(pnp.where(is_large, log_poisson(counts, means), for_few), -1)
    # The shares' rounding errors would count `n` times, so shares that sum to 1 do so exactly.
    excess = pnp.sum(p, -1) - 1
    excess = excess - lax.stop_gradient(pnp.where(abs(excess) < 100 * epsilon, excess, 0))
    rest = pnp.where(n > MANY, poisson - log_poisson(n, n) + n * excess, plain)
    return Factored(rest, [Power(p, pnp.where(is_large, 0, counts))], are_vectors=True)


class MultivariateNormal:
    """Vectors lie along the last axis. `cov` is a matrix, its diagonal, or one variance for all."""

    @in_float32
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

    def _density(self, epsilon: float, x: Array, alpha: Array) -> Factored:
        if alpha.ndim == 1 and x.ndim and x.type.shape[0] + 1 == alpha.type.shape[0]:
            last = 1 - pnp.sum(x, 0, keepdims=True)
            x = pnp.concatenate([x, pnp.where((last < 0) & (last > -epsilon), 0, last)])
        if alpha.ndim != 1 or not may_agree(x.type.shape[:1], alpha.type.shape):
            raise ShapeError(
                f"dirichlet cannot take the points {x.type} with the concentrations {alpha.type}.",
                "alpha must be a vector, and the first axis of x as long, or one shorter.",
            )
        x = pnp.moveaxis(x, 0, -1)
        outside = pnp.any(x < 0, -1) | (abs(pnp.sum(x, -1) - 1) > max(1e-6, 100 * epsilon))
        log_norm = gammaln(pnp.sum(alpha)) - pnp.sum(gammaln(alpha))
        density, n = Factored(log_norm, [Power(x, alpha - 1)], are_vectors=True), pnp.sum(alpha - 1)
        if may_hold(n > MANY):
            large = _multinomial_factors(alpha - 1, n, x, epsilon)
            rest = large.log_rest + log_rising(pnp.maximum(n, MANY) + 1, alpha.size - 1 + 0 * n)
            density = large._replace(log_rest=pnp.where(n > MANY, rest, log_norm))
        return density.where(~outside, -INF).where(pnp.all(alpha > 0), NAN)

    def logpdf(self, x: Any, alpha: Any) -> Array:
        """The logarithm of the density, which is `-inf` off the simplex."""
        return _evaluate("dirichlet", self._density, Factored.log, x, alpha)

    def pdf(self, x: Any, alpha: Any) -> Array:
        """The density."""
        return _evaluate("dirichlet", self._density, Factored.value, x, alpha)


class Multinomial:
    """Vectors of counts lie along the last axis."""

    def _mass(self, epsilon: float, x: Array, n: Array, p: Array) -> Factored:
        possible = pnp.all(is_count(x), -1) & (pnp.sum(x, -1) == n)
        x = pnp.where(possible[..., None], x, 0)
        mass = _multinomial_factors(x, n, p, epsilon)
        return mass.where(possible, -INF).where(is_count(n) & pnp.all(is_probability(p), -1), NAN)

    def logpmf(self, x: Any, n: Any, p: Any) -> Array:
        """The logarithm of the probability of the counts `x` in `n` draws."""
        return _evaluate("multinomial", self._mass, Factored.log, x, n, p)

    def pmf(self, x: Any, n: Any, p: Any) -> Array:
        """The probability of the counts `x` in `n` draws."""
        return _evaluate("multinomial", self._mass, Factored.value, x, n, p)
