"""Kernel density estimates."""

from __future__ import annotations

from typing import Any

from plait import numpy as pnp
from plait import random
from plait.engine.base.errors import ArgumentError, ShapeError, UnsupportedError
from plait.engine.core.array import Array
from plait.engine.core.sizes import may_agree
from plait.engine.core.widening import widened
from plait.scipy.linalg import solve_triangular
from plait.scipy.special import logsumexp, ndtr
from plait.scipy.special._building import real_operands
from plait.scipy.special._gamma import HALF_LOG_TWO_PI
from plait.tree_util import register_pytree_node_class


@register_pytree_node_class
class gaussian_kde:
    """A density with a Gaussian at each column of `dataset`. It is an immutable pytree.

    The kernels' covariance is the data's, times the square of `bw_method`: a number, a function of
    this object, "silverman", or by default "scott".
    """

    def __init__(self, dataset: Any, bw_method: Any = None, weights: Any = None) -> None:
        self.dataset = widened(pnp.atleast_2d(*real_operands("gaussian_kde", dataset)))
        if self.dataset.ndim != 2 or self.dataset.type.shape[1] in (0, 1):
            raise ShapeError(
                f"gaussian_kde cannot estimate a density from {self.dataset.type}.",
                "It needs a vector of several values, or a matrix with a column for each point.",
            )
        weights = pnp.ones_like(self.dataset[0]) if weights is None else pnp.asarray(weights)
        if not may_agree(weights.type.shape, self.dataset.type.shape[1:]):
            raise ShapeError(f"gaussian_kde needs one weight for each point, not {weights.type}.")
        self.weights = (weights / pnp.sum(weights)).astype(self.dataset.dtype)
        centred = self.dataset - (self.dataset @ self.weights)[:, None]
        spread = (centred * self.weights) @ centred.T / (1 - 1 / self.neff)
        self.covariance = spread * self._bandwidth(bw_method) ** 2

    def _bandwidth(self, method: Any) -> Any:
        if callable(method):
            return method(self)
        if method is not None and not isinstance(method, str):
            return method
        if method not in (None, "scott", "silverman"):
            raise ArgumentError(
                f"gaussian_kde has no bw_method {method!r}.",
                "Use 'scott', 'silverman', a number or a function.",
            )
        d = pnp.asarray(self.d, self.dataset.dtype)
        return (self.neff * ((d + 2) / 4 if method == "silverman" else 1)) ** (-1 / (d + 4))

    def tree_flatten(self) -> tuple[tuple[Array, ...], None]:
        return (self.dataset, self.weights, self.covariance), None

    @classmethod
    def tree_unflatten(cls, _: None, children: Any) -> gaussian_kde:
        estimate = cls.__new__(cls)
        estimate.dataset, estimate.weights, estimate.covariance = children
        return estimate

    @property
    def d(self) -> Any:
        """The number of coordinates."""
        return self.dataset.shape[0]

    @property
    def n(self) -> Any:
        """The number of points."""
        return self.dataset.shape[1]

    @property
    def neff(self) -> Array:
        """The effective number of points."""
        return 1 / pnp.sum(self.weights**2)

    @property
    def inv_cov(self) -> Array:
        """The inverse of the kernels' `covariance`."""
        return pnp.linalg.inv(self.covariance)

    def _log_mixture(self, points: Any, covariance: Array) -> Array:
        """The log density at the columns of `points`, for kernels of this covariance."""
        points, own = (
            pnp.atleast_2d(*real_operands("gaussian_kde", points)),
            self.dataset.type.shape,
        )
        points = points.T if points.type.shape == (1, own[0]) else points
        if not may_agree(points.type.shape[:-1], own[:1]):
            raise ShapeError(
                f"the points {points.type} do not fit the dataset {self.dataset.type}.",
                "Give one column for each point.",
            )
        root = pnp.linalg.cholesky(covariance)
        centres, points = (solve_triangular(root, x, lower=True) for x in (self.dataset, points))
        exponents = -0.5 * pnp.sum((points[:, :, None] - centres[:, None, :]) ** 2, 0)
        log_scale = pnp.sum(pnp.log(pnp.diagonal(root)) + HALF_LOG_TWO_PI)
        return logsumexp(exponents, 1, self.weights) - log_scale

    def logpdf(self, x: Any) -> Array:
        """The logarithm of the density at each column of `x`."""
        return self._log_mixture(x, self.covariance)

    def evaluate(self, points: Any) -> Array:
        """The density at each column of `points`."""
        return pnp.exp(self.logpdf(points))

    __call__ = evaluate

    def pdf(self, x: Any) -> Array:
        """The density at each column of `x`."""
        return self.evaluate(x)

    def integrate_gaussian(self, mean: Any, cov: Any) -> Array:
        """The integral of the product with a normal density."""
        return pnp.exp(self._log_mixture(pnp.ravel(mean)[:, None], self.covariance + cov)[0])

    def integrate_kde(self, other: gaussian_kde) -> Array:
        """The integral of the product with another estimate."""
        logarithms = self._log_mixture(other.dataset, self.covariance + other.covariance)
        return pnp.exp(logarithms) @ other.weights

    def integrate_box_1d(self, low: Any, high: Any) -> Array:
        """The probability of an interval."""
        if self.dataset.type.shape[0] != 1:
            raise ShapeError(f"integrate_box_1d needs data of one coordinate, not {self.d}.")
        width, centres = pnp.sqrt(self.covariance[0, 0]), self.dataset[0]
        return (ndtr((high - centres) / width) - ndtr((low - centres) / width)) @ self.weights

    def resample(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        """Random points, with the coordinates along the first axis."""
        for_centre, for_offset = random.split(key)
        centres = self.dataset[:, random.choice(for_centre, self.n, shape, p=self.weights)]
        noise = random.normal(for_offset, centres.shape, centres.dtype)
        return centres + pnp.tensordot(pnp.linalg.cholesky(self.covariance), noise, 1)

    def set_bandwidth(self, bw_method: Any = None) -> None:
        """Not offered, as in JAX."""
        raise UnsupportedError("a gaussian_kde is immutable.", "Make a new one with bw_method.")
