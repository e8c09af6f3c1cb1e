"""Series, differential equation and recurrence of the hypergeometric functions 1F1 and 2F1.

Each of these is unstable for some parameters. So every value is a pair, whose second member gets
exaggerated rounding errors: their difference shows how many digits have survived.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.scipy.special._building import MOST_STEPS, NEGLIGIBLE

_JITTER = np.array([0, 2.0**-44])
_GOLDEN = (5**0.5 - 1) / 2
_UNIT = 2.0**200  # Values are kept in range by counting factors of this.
_TAYLOR_TERMS, _MOST_TAYLOR_STEPS = 44, 100_000


class Parameter(NamedTuple):
    """A value, and whether a derivative is taken for it."""

    value: Array
    is_varied: Any

    def minus(self, other: Parameter) -> Parameter:
        return Parameter(self.value - other.value, self.is_varied | other.is_varied)

    def unless(self, condition: Array, other: Parameter) -> Parameter:
        return Parameter(*(pnp.where(condition, b, a) for a, b in zip(self, other, strict=True)))


class Scaled(NamedTuple):
    """Pairs for a value and for a multiple of its slope, both in units of `_UNIT**exponent`."""

    value: Array
    slope: Array
    exponent: Any

    @property
    def log_unit(self) -> Array:
        return self.exponent * math.log(_UNIT)

    def in_range(self) -> Scaled:
        shift, factor = _shift(lax.stop_gradient(abs(self.value[0]) + abs(self.slope[0])))
        return Scaled(self.value * factor, self.slope * factor, self.exponent + shift)

    def valid_if(self, condition: Array) -> Scaled:
        return self._replace(value=self.value * pnp.where(condition, 1, math.nan))


def _shift(size: Array) -> tuple[Array, Array]:
    """The change of exponent that brings `size` back in range, and the factor that does it."""
    is_large, is_small = size > _UNIT, size < 1 / _UNIT
    factor = pnp.where(is_large, 1 / _UNIT, pnp.where(is_small, _UNIT, 1))
    return is_large.astype(float) - is_small, factor


def _jitter(k: Array) -> Array:
    turns = k * k * _GOLDEN
    return _JITTER * (turns - pnp.floor(turns) - 0.5)


def series(
    above: Sequence[Parameter], below: Sequence[Array], x: Array, most: Any = MOST_STEPS
) -> Scaled:
    """The sum and `x` times its slope; NaN if `most` terms are too few.

    A zero factor ends the terms but not their derivatives, so convergence is judged by a `bound`
    that passes over it. Without a parameter `below`, the series is asymptotic.
    """

    def headroom(k: Array) -> Any:
        """One less a bound on all later ratios of terms."""
        if not below:
            return 1
        *others, last = (abs(a.value + k) for a in above)
        ratio = pnp.maximum(last / (k + 1), 1) * abs(x)
        divisor = pnp.maximum(below[0] + k, 0)
        return 1 - ratio * (pnp.maximum(others[0] / divisor, 1) if others else 1 / divisor)

    def unfinished(state: Any) -> Array:
        k, _, bound, level, total, size = state
        is_small = (level < total.exponent - 1) | (
            bound * _weight(level, total) <= NEGLIGIBLE * size * headroom(k)
        )
        has_converged = is_small & (headroom(k) > 0) & (k > 4)
        return (bound > 0) & ~has_converged & (k < most)

    def step(state: Any) -> Any:
        k, term, bound, level, total, size = state
        factors = [a.value + k for a in above]
        sizes = [pnp.maximum(abs(f), a.is_varied) for a, f in zip(above, factors, strict=True)]
        divisor = math.prod((b + k for b in below), start=k + 1)
        rate = x / pnp.where(math.prod(sizes) == 0, 1, divisor)
        bound = lax.stop_gradient(bound * math.prod(sizes, start=abs(rate)))
        shift, factor = _shift(bound)
        term = term * (math.prod(factors, start=rate) * factor) * (1 + _jitter(k))
        bound, level = bound * factor, level + shift
        old = pnp.where(level > total.exponent, 1 / _UNIT, 1)
        total = total._replace(exponent=pnp.maximum(level, total.exponent))
        new = _weight(level, total)
        value, slope = old * total.value + new * term, old * total.slope + (k + 1) * new * term
        total = Scaled(value, slope, total.exponent)
        return k + 1, term, bound, level, total, old * size + new * bound

    zero, ones = pnp.zeros((), float), pnp.ones(2, float)
    start = zero, ones, zero + 1, zero, Scaled(ones, 0 * ones, zero), zero
    k, _, bound, _, total, _ = lax.while_loop(unfinished, step, start)
    return total.valid_if((k < most) & (bound >= 0))


def _weight(level: Array, total: Scaled) -> Array:
    """What a unit at this `level` counts in `total`."""
    lag = total.exponent - level
    return pnp.where(lag == 0, 1, pnp.where(lag == 1, 1 / _UNIT, 0))


class Point(NamedTuple):
    """`gap` is `1 - x` for 2F1, which may be the better known of the two, and 1 for 1F1."""

    x: Array
    gap: Array


def continued(above: Sequence[Array], c: Array, known: Scaled, start: Point, end: Point) -> Scaled:
    """Taylor steps of the differential equation. The slope is times `x * gap`.

    Unlike the formulas that connect 0 with 1, this has no special cases in the parameters.
    """
    bend = len(above) - 1
    friction: Any = sum(above) + 1 if bend else 1
    stiffness = math.prod(above)

    def remaining(here: Point) -> Array:
        return pnp.where(bend * here.x > 0.5, here.gap - end.gap, end.x - here.x)

    def advance(state: Any) -> Any:
        count, here, (value, slope, exponent) = state
        leading, drift = here.x * here.gap, c - friction * here.x
        speed = abs(drift) + pnp.sqrt(abs(leading) * (abs(stiffness) + abs(friction)))
        radius = pnp.minimum(abs(here.x), here.gap) if bend else abs(here.x)
        reach = lax.stop_gradient(pnp.minimum(radius / 3, 3 * abs(leading) / speed))
        is_last, move = abs(remaining(here)) <= reach, pnp.sign(end.x) * reach
        moved = here.x + move, here.gap - bend * move
        there = Point(*(pnp.where(is_last, *pair) for pair in zip(end, moved, strict=True)))
        width = pnp.where(bend * here.x > 0.5, here.gap - there.gap, there.x - here.x)
        share = width / leading

        def add_term(index: Array, terms: Any) -> Any:
            (low, high, value, slope), k = terms, index.astype(float)
            pull = math.prod((a + k for a in above), start=width / (k + 1)) * low
            damping = ((1 - 2 * bend * here.x) * k + drift) * high
            following = (pull - damping) * (share / (k + 2))
            return high, following, value + following, slope + (k + 2) * following

        first = share * slope
        *_, value, slope = lax.fori_loop(
            0, _TAYLOR_TERMS, add_term, (value, first, value + first, first)
        )
        slope = slope * (there.x * there.gap / width) * (1 + _jitter(count + 0.5))
        return count + 1, there, Scaled(value * (1 + _jitter(count)), slope, exponent).in_range()

    def unfinished(state: Any) -> Array:
        count, here, known = state
        is_sound = pnp.isfinite(known.value[0]) & (count < _MOST_TAYLOR_STEPS)
        return is_sound & (remaining(here) * pnp.sign(end.x) > 0)

    count, _, known = lax.while_loop(unfinished, advance, (pnp.zeros((), float), start, known))
    return known.valid_if(count < _MOST_TAYLOR_STEPS)


def lowered(a: Array, pull: Array, c: Array, gap: Array, known: Scaled, count: Array) -> Scaled:
    """From the function with `a + count` to that with `a`. `pull` is `b * x`, or `x` for 1F1."""

    def step(state: Any) -> Any:
        left, (value, slope, exponent) = state
        # At a gap of 0 the step is a product, whose zeros are exact.
        current, noisy = a + left, pull * (1 + (gap != 0) * _jitter(left))
        fall = (noisy * value - slope) / (c - current)
        value = ((c - current - noisy) * value + slope) / (c - current) * (1 + _jitter(left + 0.5))
        return left - 1, Scaled(value, gap * (current - 1) * fall, exponent).in_range()

    is_feasible = count < MOST_STEPS
    start = pnp.where(is_feasible, count, 0), known
    return lax.while_loop(lambda state: state[0] > 0, step, start)[1].valid_if(is_feasible)
