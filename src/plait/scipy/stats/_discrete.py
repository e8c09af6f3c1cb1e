"""Distributions on the whole numbers, in SciPy's parameters."""

from __future__ import annotations

import math
from typing import Any

from plait import lax
from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.scipy.special import betainc, betaln, gammainc, gammaincc, gammaln, xlogy
from plait.scipy.special._building import horner, per_element, real_operands, series
from plait.scipy.special._gamma import log_rising
from plait.scipy.special._incomplete import beta_tails, log_beta_front
from plait.scipy.stats._families import INF, NAN, Discrete, Mass, is_count, is_probability
from plait.scipy.stats._large_counts import MANY, both_many, log_binomial, log_poisson
from plait.scipy.stats._powers import Factored, Power


def _log_ways(n: Array, k: Array) -> Array:
    fewer = pnp.where(2 * k < n, k, n - k)
    return log_rising(n - fewer + 1, fewer) - gammaln(fewer + 1)


class Bernoulli(Discrete):
    shapes, support = ("p",), (0, 1)

    def _is_valid(self, p: Array) -> Array:
        return is_probability(p)

    def _logpmf(self, k: Array, p: Array) -> Array:
        return pnp.zeros_like(p)

    def _powers(self, k: Array, p: Array) -> list[Power]:
        return [Power(p, k), Power(p, 1 - k, of_complement=True)]

    def _cdf(self, k: Array, p: Array) -> Array:
        return 1 - self._sf(k, p)

    def _sf(self, k: Array, p: Array) -> Array:
        return pnp.where(k == 0, p, NAN)

    def ppf(self, q: Any, p: Any, loc: Any = 0) -> Array:
        """The least value at which `cdf` reaches `q`."""
        q, p, loc = real_operands(self.name, q, p, loc)
        return pnp.where(is_probability(q) & is_probability(p), loc + (q > 1 - p), NAN)


class Binomial(Discrete):
    shapes, cancels = ("n", "p"), True

    def _support(self, n: Array, p: Array) -> tuple[Any, Any]:
        return 0, n

    def _is_valid(self, n: Array, p: Array) -> Array:
        return is_count(n) & is_probability(p)

    def _logpmf(self, k: Array, n: Array, p: Array) -> Array:
        return _log_ways(n, k)

    def _powers(self, k: Array, n: Array, p: Array) -> list[Power]:
        return [Power(p, k), Power(p, n - k, of_complement=True)]

    def _has_large_counts(self, k: Array, n: Array, p: Array) -> Array:
        return both_many(n, pnp.minimum(k, n - k))

    def _log_for_large_counts(self, k: Array, n: Array, p: Array) -> Array:
        return log_binomial(k, n - k, p)

    def _cdf(self, k: Array, n: Array, p: Array) -> Array:
        return beta_tails.upper(k + 1, n - k, p)

    def _sf(self, k: Array, n: Array, p: Array) -> Array:
        return betainc(k + 1, n - k, p)


class BetaBinomial(Mass):
    shapes, cancels = ("n", "a", "b"), True

    def _support(self, n: Array, a: Array, b: Array) -> tuple[Any, Any]:
        return 0, n

    def _is_valid(self, n: Array, a: Array, b: Array) -> Array:
        return is_count(n) & (a > 0) & (b > 0)

    def _logpmf(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        return _log_ways(n, k) + log_rising(a, k) + log_rising(b, n - k) - log_rising(a + b, n)

    def _has_large_counts(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        return n > MANY

    def _log_for_large_counts(self, k: Array, n: Array, a: Array, b: Array) -> Array:
        """Likelihood times prior over posterior, at the posterior's mean; any point would do."""
        x, y = lax.stop_gradient(((a + k) / (a + b + n), (b + (n - k)) / (a + b + n)))
        likelihood = log_beta_front(k + 1, n - k + 1, x, y) - pnp.log(x * y * (n + 1))
        return likelihood + log_beta_front(a, b, x, y) - log_beta_front(a + k, b + (n - k), x, y)


class NegativeBinomial(Discrete):
    shapes, cancels = ("n", "p"), True

    def _is_valid(self, n: Array, p: Array) -> Array:
        return (n > 0) & (p > 0) & (p <= 1)

    def _logpmf(self, k: Array, n: Array, p: Array) -> Array:
        return n * pnp.log(p) - betaln(n, k + 1) - pnp.log(n + k)

    def _powers(self, k: Array, n: Array, p: Array) -> list[Power]:
        return [Power(p, k, of_complement=True)]

    def _has_large_counts(self, k: Array, n: Array, p: Array) -> Array:
        return both_many(n, k)

    def _log_for_large_counts(self, k: Array, n: Array, p: Array) -> Array:
        return log_binomial(n, k, p) - pnp.log1p(k / n)

    def _cdf(self, k: Array, n: Array, p: Array) -> Array:
        return betainc(n, k + 1, p)

    def _sf(self, k: Array, n: Array, p: Array) -> Array:
        return beta_tails.upper(n, k + 1, p)


class Geometric(Discrete):
    shapes, support = ("p",), (1, INF)

    def _is_valid(self, p: Array) -> Array:
        return (p > 0) & (p <= 1)

    def _logpmf(self, k: Array, p: Array) -> Array:
        return pnp.log(p)

    def _powers(self, k: Array, p: Array) -> list[Power]:
        return [Power(p, k - 1, of_complement=True)]

    def _cdf(self, k: Array, p: Array) -> Array:
        return pnp.where(p == 1, 1 - self._sf(k, p), -pnp.expm1(k * pnp.log1p(-p)))

    def _sf(self, k: Array, p: Array) -> Array:
        return Factored(pnp.zeros_like(p), [Power(p, k, of_complement=True)]).value()


@per_element
def _poisson_entropy(mu: Array) -> Array:
    def summed() -> Array:
        mean_log_factorial = series(pnp.exp(-mu), lambda k: mu / k, lambda k: gammaln(k + 1), 2)
        return mu - xlogy(mu, mu) + mean_log_factorial

    def asymptotic() -> Array:
        corrections = [0, 1 / 12, 1 / 24, 19 / 360, 9 / 80, 863 / 2520, 1375 / 1008, 33953 / 5040]
        return 0.5 * pnp.log(2 * math.pi * math.e * mu) - horner(1 / mu, corrections)

    return pnp.where(mu < 0, NAN, lax.cond(abs(mu) < 60, summed, asymptotic))


class Poisson(Discrete):
    shapes, cancels = ("mu",), True

    def _is_valid(self, mu: Array) -> Array:
        return mu >= 0

    def _logpmf(self, k: Array, mu: Array) -> Array:
        return -mu - gammaln(k + 1)

    def _powers(self, k: Array, mu: Array) -> list[Power]:
        return [Power(mu, k)]

    def _has_large_counts(self, k: Array, mu: Array) -> Array:
        return k > MANY

    _log_for_large_counts: Any = staticmethod(log_poisson)

    def _cdf(self, k: Array, mu: Array) -> Array:
        return gammaincc(k + 1, mu)

    def _sf(self, k: Array, mu: Array) -> Array:
        return gammainc(k + 1, mu)

    def entropy(self, mu: Any, loc: Any = 0) -> Array:
        """The entropy in nats, which `loc` only broadcasts."""
        return _poisson_entropy(pnp.broadcast_arrays(*real_operands(self.name, mu, loc))[0])
