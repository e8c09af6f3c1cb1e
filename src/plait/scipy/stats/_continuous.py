"""Continuous distributions of one variable, in SciPy's parameters."""

from __future__ import annotations

import math
from typing import Any

from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.scipy.special import (
    betaln,
    expit,
    gammaln,
    i0,
    i0e,
    log_ndtr,
    logit,
    ndtr,
    ndtri,
)
from plait.scipy.special._gamma import HALF_LOG_TWO_PI
from plait.scipy.special._incomplete import (
    Tails,
    beta_tails,
    gamma_tails,
    log_complement,
    student_log_density,
    student_tails,
)
from plait.scipy.special._quantiles import (
    arcsinh_student_quantile,
    log_gamma_quantile,
    logit_beta_quantile,
)
from plait.scipy.stats._families import INF, Continuous, Density
from plait.scipy.stats._large_counts import MANY, both_many, log_binomial, log_poisson
from plait.scipy.stats._powers import Power


class Normal(Continuous):
    def _logpdf(self, z: Array) -> Array:
        return -0.5 * z * z - HALF_LOG_TWO_PI

    _cdf: Any = staticmethod(ndtr)
    _logcdf: Any = staticmethod(log_ndtr)
    _ppf: Any = staticmethod(ndtri)


class _Symmetric(Continuous):
    """A symmetric distribution, from its tail beyond `size >= 0` and that tail's inverse."""

    def _log_beyond(self, size: Array, *shapes: Any) -> Array:
        raise NotImplementedError

    def _size_for(self, tail: Array, *shapes: Any) -> Array:
        raise NotImplementedError

    def _logcdf(self, z: Array, *shapes: Any) -> Array:
        tail = self._log_beyond(pnp.where(z < 0, -z, z), *shapes)
        return pnp.where(z < 0, tail, pnp.log1p(-pnp.exp(tail)))

    def _ppf(self, q: Array, *shapes: Any) -> Array:
        size = self._size_for(pnp.where(q < 0.5, q, 1 - q), *shapes)
        return pnp.where(q < 0.5, -size, size)


class Cauchy(_Symmetric):
    def _logpdf(self, z: Array) -> Array:
        return -2 * pnp.log(pnp.hypot(1, z)) - math.log(math.pi)

    def _log_beyond(self, size: Array) -> Array:
        return pnp.log(pnp.arctan2(1, size) / math.pi)

    def _size_for(self, tail: Array) -> Array:
        return pnp.sin(math.pi * (0.5 - tail)) / pnp.sin(math.pi * tail)


class Laplace(_Symmetric):
    def _logpdf(self, z: Array) -> Array:
        return self._log_beyond(abs(z))

    def _log_beyond(self, size: Array) -> Array:
        return -size - math.log(2)

    def _size_for(self, tail: Array) -> Array:
        return -pnp.log(2 * tail)


class Logistic(_Symmetric):
    def _logpdf(self, z: Array) -> Array:
        return -abs(z) - 2 * pnp.log1p(pnp.exp(-abs(z)))

    def _log_beyond(self, size: Array) -> Array:
        return -size - pnp.log1p(pnp.exp(-size))

    _cdf: Any = staticmethod(expit)
    _ppf: Any = staticmethod(logit)


class GeneralisedNormal(_Symmetric):
    shapes = ("beta",)

    def _logpdf(self, z: Array, beta: Array) -> Array:
        return -(abs(z) ** beta) - gammaln(1 + 1 / beta) - math.log(2)

    def _log_beyond(self, size: Array, beta: Array) -> Array:
        # Where the power vanishes it hides the slope, which the series' first term then gives.
        central = size**beta < 1e-17
        near = pnp.log1p(-pnp.where(central, size, 0) * pnp.exp(-gammaln(1 + 1 / beta)))
        far = gamma_tails.log_upper(1 / beta, pnp.where(central, 1, size) ** beta)
        return pnp.where(central, near, far) - math.log(2)

    def _size_for(self, tail: Array, beta: Array) -> Array:
        central = tail == 0.5
        far = log_gamma_quantile(pnp.where(central, 0.5, 2 * tail), -1.0, 1 / beta)
        return pnp.where(
            central, (1 - 2 * tail) * pnp.exp(gammaln(1 + 1 / beta)), pnp.exp(far / beta)
        )


class _Hazard(Continuous):
    """A distribution whose `_logsf` has a closed form, with the inverse `_point_at`."""

    def _point_at(self, logsf: Array, *shapes: Any) -> Array:
        raise NotImplementedError

    def _cdf(self, z: Array, *shapes: Any) -> Array:
        return -pnp.expm1(self._logsf(z, *shapes))

    def _sf(self, z: Array, *shapes: Any) -> Array:
        return pnp.exp(self._logsf(z, *shapes))

    def _logcdf(self, z: Array, *shapes: Any) -> Array:
        return log_complement(self._logsf(z, *shapes))

    def _ppf(self, q: Array, *shapes: Any) -> Array:
        return self._point_at(pnp.log1p(-q), *shapes)

    def _isf(self, q: Array, *shapes: Any) -> Array:
        return self._point_at(pnp.log(q), *shapes)


class Exponential(_Hazard):
    support = (0, INF)
    _logsf: Any = staticmethod(pnp.negative)
    _logpdf = _point_at = _logsf


class Pareto(_Hazard):
    shapes, support = ("b",), (1, INF)

    def _logpdf(self, z: Array, b: Array) -> Array:
        return pnp.log(b) - (b + 1) * pnp.log(z)

    def _logsf(self, z: Array, b: Array) -> Array:
        return -b * pnp.log(z)

    def _point_at(self, logsf: Array, b: Array) -> Array:
        return pnp.exp(-logsf / b)


class LeftGumbel(_Hazard):
    def _logpdf(self, z: Array) -> Array:
        return pnp.where(z == INF, -INF, z - pnp.exp(z))

    def _logsf(self, z: Array) -> Array:
        return -pnp.exp(z)

    def _logcdf(self, z: Array) -> Array:
        return pnp.where(z < -40, z, super()._logcdf(pnp.where(z < -40, 0, z)))

    def _point_at(self, logsf: Array) -> Array:
        return pnp.log(-logsf)


class RightGumbel(Continuous):
    _mirror = LeftGumbel("gumbel_l")

    def _logpdf(self, z: Array) -> Array:
        return self._mirror._logpdf(-z)

    def _logcdf(self, z: Array) -> Array:
        return self._mirror._logsf(-z)

    def _logsf(self, z: Array) -> Array:
        return self._mirror._logcdf(-z)

    def _sf(self, z: Array) -> Array:
        return self._mirror._cdf(-z)

    def _ppf(self, q: Array) -> Array:
        return -self._mirror._isf(q)

    def _isf(self, q: Array) -> Array:
        return -self._mirror._ppf(q)


class Uniform(Continuous):
    support = (0, 1)

    def _logpdf(self, z: Array) -> Array:
        return 0 * z

    def _logsf(self, z: Array) -> Array:
        return pnp.log1p(-z)

    def _sf(self, z: Array) -> Array:
        return 1 - z

    _cdf: Any = staticmethod(pnp.positive)
    _logcdf: Any = staticmethod(pnp.log)
    _isf: Any = _sf
    _ppf = _cdf


class _Incomplete(Continuous):
    """A distribution whose `tails` are an incomplete gamma or beta function."""

    tails: Tails
    cancels = True

    def _arguments(self, z: Array, *shapes: Any) -> tuple[Array, ...]:
        return *shapes, z

    def _point_for(self, q: Array, side: float, *shapes: Any) -> Array:
        raise NotImplementedError

    def _cdf(self, z: Array, *shapes: Any) -> Array:
        return self.tails.lower(*self._arguments(z, *shapes))

    def _sf(self, z: Array, *shapes: Any) -> Array:
        return self.tails.upper(*self._arguments(z, *shapes))

    def _logcdf(self, z: Array, *shapes: Any) -> Array:
        return self.tails.log_lower(*self._arguments(z, *shapes))

    def _logsf(self, z: Array, *shapes: Any) -> Array:
        return self.tails.log_upper(*self._arguments(z, *shapes))

    def _ppf(self, q: Array, *shapes: Any) -> Array:
        return self._point_for(q, 1.0, *shapes)

    def _isf(self, q: Array, *shapes: Any) -> Array:
        return self._point_for(q, -1.0, *shapes)


class Gamma(_Incomplete):
    shapes, support, tails = ("a",), (0, INF), gamma_tails

    def _logpdf(self, z: Array, a: Array) -> Array:
        return -z - gammaln(a)

    def _powers(self, z: Array, a: Array) -> list[Power]:
        return [Power(z, a - 1)]

    def _has_large_counts(self, z: Array, a: Array) -> Array:
        return a > MANY + 1

    def _log_for_large_counts(self, z: Array, a: Array) -> Array:
        return log_poisson(a - 1, z)

    def _point_for(self, q: Array, side: float, a: Array) -> Array:
        return pnp.exp(log_gamma_quantile(q, side, a))


class ChiSquared(Gamma):
    shapes = ("df",)

    def _logpdf(self, z: Array, df: Array) -> Array:
        return super()._logpdf(z / 2, df / 2) - math.log(2)

    def _powers(self, z: Array, df: Array) -> list[Power]:
        return [Power(z / 2, df / 2 - 1)]

    def _has_large_counts(self, z: Array, df: Array) -> Array:
        return super()._has_large_counts(z, df / 2)

    def _log_for_large_counts(self, z: Array, df: Array) -> Array:
        return super()._log_for_large_counts(z / 2, df / 2) - math.log(2)

    def _arguments(self, z: Array, df: Array) -> tuple[Array, ...]:
        return df / 2, z / 2

    def _point_for(self, q: Array, side: float, df: Array) -> Array:
        return 2 * super()._point_for(q, side, df / 2)


class Beta(_Incomplete):
    shapes, support, tails = ("a", "b"), (0, 1), beta_tails

    def _logpdf(self, z: Array, a: Array, b: Array) -> Array:
        return -betaln(a, b)

    def _powers(self, z: Array, a: Array, b: Array) -> list[Power]:
        return [Power(z, a - 1), Power(z, b - 1, of_complement=True)]

    def _has_large_counts(self, z: Array, a: Array, b: Array) -> Array:
        return both_many(a - 1, b - 1)

    def _log_for_large_counts(self, z: Array, a: Array, b: Array) -> Array:
        return log_binomial(a - 1, b - 1, z) + pnp.log(pnp.maximum(a + b - 1, 1))

    def _point_for(self, q: Array, side: float, a: Array, b: Array) -> Array:
        return expit(logit_beta_quantile(q, side, a, b))


class Student(_Incomplete):
    shapes, tails = ("df",), student_tails

    @staticmethod
    def _finite(df: Array) -> Array:
        """So many degrees of freedom are as good as infinitely many."""
        return pnp.minimum(df, 1e30)

    def _logpdf(self, z: Array, df: Array) -> Array:
        return student_log_density(self._finite(df), z)

    def _arguments(self, z: Array, df: Array) -> tuple[Array, ...]:
        return self._finite(df), z

    def _point_for(self, q: Array, side: float, df: Array) -> Array:
        df = self._finite(df)
        return pnp.sqrt(df) * pnp.sinh(arcsinh_student_quantile(q, side, df))


class VonMises(Density):
    shapes = ("kappa",)

    def _is_valid(self, kappa: Array) -> Array:
        return kappa >= 0

    def _logpdf(self, z: Array, kappa: Array) -> Array:
        # At 0, `i0e` has a kink, whose slope is not that from inside.
        scaled = pnp.where(kappa == 0, i0(kappa) * pnp.exp(-kappa), i0e(kappa))
        return -2 * kappa * pnp.sin(z / 2) ** 2 - pnp.log(2 * math.pi * scaled)


class WrappedCauchy(Density):
    shapes, support = ("c",), (0, 2 * math.pi)

    def _is_valid(self, c: Array) -> Array:
        return (c > 0) & (c < 1)

    def _logpdf(self, z: Array, c: Array) -> Array:
        distance = (1 - c) ** 2 + 4 * c * pnp.sin(z / 2) ** 2
        return pnp.log((1 - c) * (1 + c) / (2 * math.pi * distance))
