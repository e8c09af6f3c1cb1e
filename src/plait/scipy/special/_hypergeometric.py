"""The hypergeometric functions 1F1 and 2F1.

Their series can cancel. Where that leaves less than half of the digits, the result is NaN.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from plait import lax
from plait import numpy as pnp
from plait.core.array import Array
from plait.scipy.special._building import (
    MOST_STEPS,
    NEGLIGIBLE,
    first_case,
    is_whole,
    per_element,
    real_operands,
)
from plait.scipy.special._gamma import gammaln, gammasgn, poch


def _is_count_down(x: Array) -> Array:
    """Whether `x, x + 1...` reaches 0."""
    return (x <= 0) & is_whole(x)


def _series(above: Sequence[Any], below: Sequence[Any], x: Array, most: Any = MOST_STEPS) -> Array:
    """The hypergeometric series with these parameters, of at `most` so many terms.

    A zero factor ends the terms but not their derivatives, so convergence is judged by a `bound`
    that passes over it.
    """
    settled = 1 - pnp.min(pnp.stack([pnp.zeros_like(x), *below]))  # Terms can grow again before it.

    def unfinished(state: Any) -> Array:
        k, _, bound, _, size = state
        matters = (bound > NEGLIGIBLE * size) | (k < settled)
        return matters & (k < pnp.minimum(most, MOST_STEPS)) & (size < math.inf)

    def step(state: Any) -> Any:
        k, term, bound, total, size = state
        divisor = math.prod((b + k for b in below), start=k + 1)
        rate = x / pnp.where((term == 0) & (divisor == 0), 1, divisor)
        term = term * math.prod((a + k for a in above), start=rate)
        bound = bound * math.prod((pnp.maximum(abs(a + k), 1) for a in above), start=abs(rate))
        return k + 1, term, lax.stop_gradient(bound), total + term, size + abs(term)

    one = pnp.ones_like(x)
    k, _, _, total, size = lax.while_loop(unfinished, step, (0.0, one, one, one, one))
    return pnp.where((k < MOST_STEPS) & ~(size > 1e8 * pnp.maximum(abs(total), 1)), total, math.nan)


def _is_pole(below: Array, *above: Array) -> Array:
    """Whether the series divides by zero before it ends."""
    ends = [_is_count_down(a) & (a >= below) for a in above]
    return _is_count_down(below) & ~pnp.any(pnp.stack(ends))


def _kummer(a: Array, b: Array, x: Array) -> Array:
    def far_left() -> Array:
        size = pnp.exp(gammaln(b) - gammaln(b - a) - a * pnp.log(-x))
        return gammasgn(b) * gammasgn(b - a) * size * _series([a, a - b + 1], [], -1 / x, most=200)

    def summed() -> Array:
        # Kummer's transformation makes the terms positive.
        flip = (x < 0) & ~_is_count_down(a)
        top = pnp.where(flip, b - a, a)
        most = pnp.where(_is_count_down(top) & (abs(x) > 500), -top, MOST_STEPS)
        total = _series([top], [b], pnp.where(flip, -x, x), most)
        return total * pnp.exp(pnp.where(flip, x, 0))

    converges = -x > 500 + abs(a * (a - b + 1)) / 8
    return first_case(
        (_is_pole(b, a), lambda: math.inf),
        (converges & ~_is_count_down(a) & ~_is_count_down(b - a), far_left),
        otherwise=summed,
    )


_hyp1f1 = per_element(_kummer, {2: lambda _, a, b, x: a / b * hyp1f1(a + 1, b + 1, x)})


def hyp1f1(a: Any, b: Any, x: Any) -> Array:
    """Kummer's confluent hypergeometric function."""
    return _hyp1f1(*real_operands("hyp1f1", a, b, x))


def _towards_one(a: Array, b: Array, c: Array, gap: Array) -> Array:
    """2F1 at `1 - gap`, by Taylor steps of its differential equation that each halve the distance.

    Unlike the formulas that connect 0 with 1, this has no special cases in the parameters.
    """

    def advance(state: Any) -> Any:
        distance, value, slope = state  # The slope is scaled by the distance.
        share = pnp.where(gap > distance / 2, 1 - gap / distance, 0.5)
        x = 1 - distance

        def add_term(terms: Any) -> Any:
            k, low, high, value, slope = terms
            drift = ((2 * x - 1) * k + (a + b + 1) * x - c) * (k + 1) * high
            following = (distance * (k + a) * (k + b) * share * low + drift) * share
            following = following / (x * (k + 1) * (k + 2))
            return k + 1, high, following, value + following, slope + (k + 2) * following

        def unfinished(terms: Any) -> Array:
            k, _, high, value, slope = terms
            return (k < 70) | (k * abs(high) > NEGLIGIBLE * (abs(value) + abs(slope)))

        first = share * slope
        *_, value, slope = lax.while_loop(
            unfinished, add_term, (0.0, value, first, value + first, first)
        )
        return pnp.where(gap > distance / 2, gap, distance / 2), value, slope * (1 - share) / share

    x = pnp.full_like(gap, 0.875)
    slope = a * b / c * _series([a + 1, b + 1], [c + 1], x)
    start = (1 - x, _series([a, b], [c], x), (1 - x) * slope)
    return lax.while_loop(lambda state: state[0] > gap, advance, start)[1]


def _gauss(a: Array, b: Array, c: Array, x: Array) -> Array:
    ends = _is_count_down(a) | _is_count_down(b)
    degree = -pnp.maximum(*(pnp.where(_is_count_down(p), p, -math.inf) for p in (a, b)))

    def at_one() -> Array:
        return pnp.where(c > a + b, poch(c - a, a) / poch(c - a - b, a), math.inf)

    def inside() -> Array:
        # Pfaff's transformation maps negative x between 0 and 1.
        left = x < 0
        low, high = pnp.where(a < b, a, b), pnp.where(a < b, b, a)
        other = pnp.where(left, c - high, high)
        gap, z = pnp.where(left, 1 / (1 - x), 1 - x), pnp.where(left, x / (x - 1), x)
        value = lax.cond(
            gap < 0.1,
            lambda: _towards_one(low, other, c, gap),
            lambda: _series([low, other], [c], z),
        )
        return value * pnp.where(left, gap, 1) ** low

    return first_case(
        (_is_pole(c, a, b), lambda: math.inf),
        (ends, lambda: _series([a, b], [c], x, pnp.where(abs(x) < 0.999, MOST_STEPS, degree))),
        (x == 1, at_one),
        (x > 1, lambda: math.inf),
        otherwise=inside,
    )


_hyp2f1 = per_element(_gauss, {3: lambda _, a, b, c, x: a * b / c * hyp2f1(a + 1, b + 1, c + 1, x)})


def hyp2f1(a: Any, b: Any, c: Any, x: Any) -> Array:
    """Gauss's hypergeometric function, for `x <= 1` unless it is a polynomial."""
    return _hyp2f1(*real_operands("hyp2f1", a, b, c, x))
