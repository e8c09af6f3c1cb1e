"""The truncated normal distribution, for intervals however narrow or far out."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.scipy.special import erf, erfcx, log_ndtr, ndtri
from plait.scipy.special._gamma import HALF_LOG_TWO_PI
from plait.scipy.stats._families import Continuous

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)


def _bounded(z: Array) -> Array:
    """An infinite bound as a finite one that is as good, and that has finite slopes."""
    return pnp.clip(z, -1e100, 1e100)


def _log_fall(start: Array, end: Array) -> Array:
    """The logarithm of the normal density at `end` over that at `start`."""
    return (start - end) * (start + end) / 2


def _log_relative_mass(low: Array, high: Array) -> tuple[Array, Array]:
    """The logarithm of an interval's mass over the density at its peak, and that peak."""
    low, high = _bounded(low), _bounded(high)
    mirror = low + high < 0
    near, far = pnp.where(mirror, -high, low), pnp.where(mirror, -low, high)
    width, has_mode = far - near, near < 0
    peak = pnp.where(has_mode, 0, near)
    # Over a narrow interval the closed form cancels, and Gauss's quadrature is exact.
    is_narrow = width * (1 + far) < 0.05
    short = pnp.where(is_narrow, width, 0)
    steps = (short * float((1 + node) / 2) for node in _NODES)
    heights = (pnp.exp(-step * (peak + step / 2)) for step in steps)
    narrow = short * sum(float(w / 2) * height for w, height in zip(_WEIGHTS, heights, strict=True))
    root = math.sqrt(0.5)
    one_sided = erfcx(root * peak) - pnp.exp(_log_fall(peak, far)) * erfcx(root * far)
    wide = pnp.where(has_mode, erf(root * far) - erf(root * near), one_sided)
    mass = pnp.where(is_narrow & ~has_mode, narrow, math.sqrt(math.pi / 2) * wide)
    return pnp.log(mass), peak


def _normal_point_at(logcdf: Array) -> Array:
    """The inverse of `log_ndtr` up to the median, also where `ndtr` underflows."""
    far = logcdf < -80
    depth = pnp.where(far, -2 * logcdf, 160)
    z = -pnp.sqrt(depth - pnp.log(2 * math.pi * depth))
    for _ in range(3):  # Newton's method, with the asymptotic series of the slope.
        z = z + (log_ndtr(z) + depth / 2) / (z + 1 / (z + 2 / z))
    return pnp.where(far, z, ndtri(pnp.exp(pnp.where(far, -1, logcdf))))


class TruncatedNormal(Continuous):
    shapes, cancels = ("a", "b"), True

    def _support(self, a: Array, b: Array) -> tuple[Any, Any]:
        return a, b

    def _inner_point(self, a: Array, b: Array) -> Array:
        return (pnp.maximum(a, pnp.minimum(b, 0) - 1) + pnp.minimum(b, pnp.maximum(a, 0) + 1)) / 2

    def _is_valid(self, a: Array, b: Array) -> Array:
        return a < b

    def _logpdf(self, z: Array, a: Array, b: Array) -> Array:
        log_mass, peak = _log_relative_mass(a, b)
        return _log_fall(peak, z) - log_mass

    def _logcdf(self, z: Array, a: Array, b: Array) -> Array:
        (below, left), (above, right) = _log_relative_mass(a, z), _log_relative_mass(z, b)
        return -pnp.logaddexp(0, above - below + _log_fall(left, right))

    def _logsf(self, z: Array, a: Array, b: Array) -> Array:
        return self._logcdf(-z, -b, -a)

    def _sf(self, z: Array, a: Array, b: Array) -> Array:
        return self._cdf(-z, -b, -a)

    def _ppf(self, q: Array, a: Array, b: Array) -> Array:
        log_mass, peak = _log_relative_mass(a, b)
        mass = log_mass - peak * peak / 2 - HALF_LOG_TWO_PI
        left = pnp.logaddexp(log_ndtr(_bounded(a)), pnp.log(q) + mass)
        right = pnp.logaddexp(log_ndtr(_bounded(-b)), pnp.log1p(-q) + mass)
        z = _normal_point_at(pnp.where(left < right, left, right))
        return pnp.where(left < right, z, -z)

    def _isf(self, q: Array, a: Array, b: Array) -> Array:
        return -self._ppf(q, -b, -a)
