"""What distributions share: arguments, location and scale, and the ends of the support.

A subclass gives formulas for the standard distribution, which only have to hold inside the support
and for valid shapes. Outside they see a harmless point, so that no NaN reaches a derivative.
`_logpdf` and `_logpmf` leave out the factors that `_powers` lists.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, ClassVar

from plait import lax
from plait import numpy as pnp
from plait.engine.base.errors import ArgumentError
from plait.engine.core.array import Array
from plait.engine.ir.caching import cached_property
from plait.engine.ir.kinds import is_half
from plait.engine.primitives.conversions import stop_gradient
from plait.scipy.special._building import is_whole, real_operands
from plait.scipy.stats._large_counts import in_double_keeping_integers, may_hold
from plait.scipy.stats._powers import Factored, Power

INF, NAN = math.inf, math.nan


class Family:
    """Its functions take a point, the `shapes`, and then the `placement`, by position or name."""

    shapes: ClassVar[tuple[str, ...]] = ()
    placement: ClassVar[dict[str, int]] = {"loc": 0, "scale": 1}
    support: ClassVar[tuple[float, float]] = (-INF, INF)
    cancels: ClassVar[bool] = False  # Its formulas need double precision, whatever the arguments'.

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"plait.scipy.stats.{self.name}"

    @cached_property
    def _signature(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        shapes = [inspect.Parameter(name, kind) for name in self.shapes]
        placement = [inspect.Parameter(k, kind, default=v) for k, v in self.placement.items()]
        return inspect.Signature(shapes + placement)

    def _evaluate(
        self, function: Callable[..., Array], point: Any, args: Any, kwargs: Any
    ) -> Array:
        """`function(dtype, point, *shapes, *placement)`, where `dtype` is that of the result."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentError(
                f"wrong arguments for {self.name}: {error}.",
                f"After the point, its parameters are {self._signature}.",
            ) from None
        bound.apply_defaults()
        operands = real_operands(self.name, point, *bound.args)
        function = partial(function, operands[0].dtype)
        if self.cancels or is_half(operands[0].dtype):
            return in_double_keeping_integers(function, [point, *bound.args], operands)
        return function(*operands)

    def _support(self, *shapes: Array) -> tuple[Any, Any]:
        return self.support

    def _is_valid(self, *shapes: Array) -> Any:
        """By default shapes must be positive."""
        return reduce(pnp.logical_and, [shape > 0 for shape in shapes])

    def _checked(self, value: Array, shapes: list[Array]) -> Array:
        return pnp.where(self._is_valid(*shapes), value, NAN) if shapes else value

    def _powers(self, point: Array, *shapes: Any) -> list[Power]:
        return []

    def _has_large_counts(self, point: Array, *shapes: Any) -> Array | None:
        """Where `_log_for_large_counts` replaces the formula and the powers."""
        return None

    def _log_for_large_counts(self, point: Array, *shapes: Any) -> Array:
        raise NotImplementedError

    def _factored(self, formula: Any, point: Array, shapes: list[Array]) -> Factored:
        factors = Factored(formula(point, *shapes), self._powers(point, *shapes))
        is_large = self._has_large_counts(point, *shapes)
        if is_large is None or not may_hold(is_large):
            return factors
        # A branch spares ordinary counts the cost of a second formula.
        shape = pnp.broadcast_shapes(point.shape, *(x.shape for x in shapes))
        for_large = lax.cond(
            pnp.any(is_large),
            lambda: pnp.broadcast_to(self._log_for_large_counts(point, *shapes), shape),
            lambda: pnp.zeros(shape, point.dtype),
        )
        for power in factors.powers:
            is_large = is_large & (power.base > 0) & (power.base < INF)
        return factors.where(~is_large, for_large)

    def _checked_factors(self, factors: Factored, shapes: list[Array]) -> Factored:
        return factors.where(self._is_valid(*shapes), NAN) if shapes else factors


class Density(Family):
    """A continuous distribution with a location and a scale."""

    _logpdf: Callable[..., Array]

    def _inner_point(self, *shapes: Array) -> Any:
        low, high = self.support
        return 0 if low == -INF else low + min(1, (high - low) / 2)

    def _density(self, dtype: Any, x: Array, *parameters: Array) -> Factored:
        *shapes, loc, scale = parameters
        z, (low, high) = (x - loc) / scale, self._support(*shapes)
        if (
            dtype != z.dtype
        ):  # A point that is an end of the support in its own precision stays one.
            coarse = ((x.astype(dtype) - loc.astype(dtype)) / scale.astype(dtype)).astype(z.dtype)
            z = pnp.where((coarse == low) | (coarse == high), coarse, z)
        if isinstance(low, float) and low == -INF:
            density = self._factored(self._logpdf, z, shapes)
        else:
            outside = (z < low) | (z > high) | pnp.isinf(z)
            z = pnp.where(outside, self._inner_point(*shapes), z)
            density = self._factored(self._logpdf, z, shapes).where(~outside, -INF)
        density = density._replace(log_rest=density.log_rest - pnp.log(scale))
        return self._checked_factors(density, shapes)

    def logpdf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The logarithm of the density."""
        return self._evaluate(lambda *xs: self._density(*xs).log(), x, args, kwargs)

    def pdf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The density."""
        return self._evaluate(lambda *xs: self._density(*xs).value(), x, args, kwargs)


class Continuous(Density):
    """A `Density` with distribution functions. The right tail is by default the left's mirror."""

    _logcdf: Callable[..., Array]
    _ppf: Callable[..., Array]

    def _logsf(self, z: Array, *shapes: Any) -> Array:
        return self._logcdf(-z, *shapes)

    def _cdf(self, z: Array, *shapes: Any) -> Array:
        return pnp.exp(self._logcdf(z, *shapes))

    def _sf(self, z: Array, *shapes: Any) -> Array:
        return self._cdf(-z, *shapes)

    def _isf(self, q: Array, *shapes: Any) -> Array:
        return -self._ppf(q, *shapes)

    def _tail(self, formula: Any, left: float, right: float, _: Any, *operands: Array) -> Array:
        """`formula` inside the support, and `left` and `right` beside it."""
        x, *shapes, loc, scale = operands
        z = (pnp.where(pnp.isinf(x), 0, x) - loc) / scale
        low, high = self._support(*shapes)
        above = (x == INF) | (z == INF) | ((z > high) & (x > -INF))
        below = (x == -INF) | (z == -INF) | (z < low)
        inside = formula(pnp.where(above | below, self._inner_point(*shapes), z), *shapes)
        value = pnp.where(above, right, pnp.where(below, left, inside))
        return self._checked(pnp.where(scale > 0, value, NAN), shapes)

    def cdf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The probability of a value up to `x`."""
        return self._evaluate(partial(self._tail, self._cdf, 0, 1), x, args, kwargs)

    def sf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The probability of a value above `x`."""
        return self._evaluate(partial(self._tail, self._sf, 1, 0), x, args, kwargs)

    def logcdf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The logarithm of `cdf`, which stays finite where that underflows."""
        return self._evaluate(partial(self._tail, self._logcdf, -INF, 0), x, args, kwargs)

    def logsf(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        """The logarithm of `sf`, which stays finite where that underflows."""
        return self._evaluate(partial(self._tail, self._logsf, 0, -INF), x, args, kwargs)

    def _quantile(self, formula: Any, direction: int, _: Any, *operands: Array) -> Array:
        q, *shapes, loc, scale = operands
        first, last = self._support(*shapes)[::direction]
        inside = (q > 0) & (q < 1)
        z = formula(pnp.where(inside, q, 0.5), *shapes)
        z = pnp.where(inside, z, pnp.where(q == 0, first, pnp.where(q == 1, last, NAN)))
        return self._checked(pnp.where(scale > 0, loc + scale * z, NAN), shapes)

    def ppf(self, q: Any, *args: Any, **kwargs: Any) -> Array:
        """The inverse of `cdf`."""
        return self._evaluate(partial(self._quantile, self._ppf, 1), q, args, kwargs)

    def isf(self, q: Any, *args: Any, **kwargs: Any) -> Array:
        """The inverse of `sf`."""
        return self._evaluate(partial(self._quantile, self._isf, -1), q, args, kwargs)


class Mass(Family):
    """A distribution on the whole numbers, with a location."""

    placement = {"loc": 0}
    support = (0, INF)
    _logpmf: Callable[..., Array]

    def _mass(self, _: Any, *operands: Array) -> Factored:
        k, *shapes, loc = operands
        k, (low, high) = k - loc, self._support(*shapes)
        outside = (k < low) | (k > high) | (pnp.floor(k) < k) | (k == INF)
        inside = self._factored(self._logpmf, pnp.where(outside, low, k), shapes)
        return self._checked_factors(inside.where(~outside, -INF), shapes)

    def logpmf(self, k: Any, *args: Any, **kwargs: Any) -> Array:
        """The logarithm of the probability of `k`."""
        return self._evaluate(lambda *xs: self._mass(*xs).log(), k, args, kwargs)

    def pmf(self, k: Any, *args: Any, **kwargs: Any) -> Array:
        """The probability of `k`."""
        return self._evaluate(lambda *xs: self._mass(*xs).value(), k, args, kwargs)


class Discrete(Mass):
    """A `Mass` with distribution functions."""

    _cdf: Callable[..., Array]
    _sf: Callable[..., Array]

    def _tail(self, formula: Any, left: float, _: Any, *operands: Array) -> Array:
        k, *shapes, loc = operands
        k, (low, high) = pnp.floor(k - loc), self._support(*shapes)
        valid = self._is_valid(*shapes)
        guarded = [pnp.where(valid, shape, stop_gradient(shape)) for shape in shapes]
        inside = formula(pnp.where((k < low) | (k >= high), low, k), *guarded)
        return self._checked(
            pnp.where(k < low, left, pnp.where(k >= high, 1 - left, inside)), shapes
        )

    def cdf(self, k: Any, *args: Any, **kwargs: Any) -> Array:
        """The probability of a value up to `k`."""
        return self._evaluate(partial(self._tail, self._cdf, 0), k, args, kwargs)

    def sf(self, k: Any, *args: Any, **kwargs: Any) -> Array:
        """The probability of a value above `k`."""
        return self._evaluate(partial(self._tail, self._sf, 1), k, args, kwargs)


def is_probability(p: Array) -> Array:
    return (p >= 0) & (p <= 1)


def is_count(n: Array) -> Array:
    return (n >= 0) & is_whole(n)
