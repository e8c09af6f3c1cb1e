"""The factors `x**a` and `(1 - x)**a` of a density.

Where such a base is zero the logarithm is infinite, and its exponential has lost the derivatives.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.scipy.special import xlog1py, xlogy


class Power(NamedTuple):
    """`x**exponent`, or `(1 - x)**exponent` if `of_complement`."""

    x: Array
    exponent: Array
    of_complement: bool = False

    @property
    def base(self) -> Array:
        return 1 - self.x if self.of_complement else self.x

    def log(self) -> Array:
        if self.of_complement:
            return xlog1py(self.exponent, -self.x)
        return xlogy(self.exponent, self.x)

    def off_zero(self) -> Power:
        """The same, with 1 for a base of zero."""
        return self._replace(x=pnp.where(self.base == 0, int(not self.of_complement), self.x))


class Factored(NamedTuple):
    """`exp(log_rest)` times `powers`, which are along a last axis if `are_vectors`."""

    log_rest: Array
    powers: Sequence[Power] = ()
    are_vectors: bool = False

    def _over_vectors(self, reduction: Callable[..., Array], values: Any) -> list[Array]:
        return [reduction(x, -1) if self.are_vectors else x for x in values]

    def log(self) -> Array:
        return sum(self._over_vectors(pnp.sum, (p.log() for p in self.powers)), self.log_rest)

    def where(self, keep: Any, log_otherwise: Any) -> Factored:
        """Itself where `keep`, and elsewhere `exp(log_otherwise)`."""
        each = pnp.expand_dims(keep, -1) if self.are_vectors else keep
        powers = [
            Power(pnp.where(each, x, 0.5), pnp.where(each, exponent, 0), of_complement)
            for x, exponent, of_complement in self.powers
        ]
        return Factored(pnp.where(keep, self.log_rest, log_otherwise), powers, self.are_vectors)

    def value(self) -> Array:
        """`exp(self.log())`, with the powers of zero kept out of the logarithm."""
        if not self.powers:
            return pnp.exp(self.log_rest)
        log_rest = self._replace(powers=[p.off_zero() for p in self.powers]).log()
        exponents = (pnp.where(p.base == 0, p.exponent, 0) for p in self.powers)
        degree = sum(self._over_vectors(pnp.sum, exponents))
        # The rest may overflow beside a high power of zero, so it goes into the base.
        is_high = degree > 1
        rest = pnp.exp(log_rest / pnp.where(is_high, degree, 1))
        scale = pnp.where(is_high, rest, 1)
        scale = scale[..., None] if self.are_vectors else scale
        zeros = (pnp.where(p.base == 0, p.base * scale, 1) ** p.exponent for p in self.powers)
        return math.prod(self._over_vectors(pnp.prod, zeros), start=pnp.where(is_high, 1, rest))
