"""A search for a step that meets the strong Wolfe conditions.

It brackets as in Nocedal and Wright (2006), section 3.5. Where rounding hides the decrease, the
slope decides, as in Hager and Zhang (2005).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import plait.numpy as pnp
from plait import lax
from plait.engine.core import pytrees
from plait.engine.core.array import Array

_DECREASE, _FLATNESS = 1e-4, 0.9
_GROWTH = 4
_MARGIN = 0.1  # A trial keeps this share of the bracket from either end.
_ROUNDING = 100  # In units of the last place.


class Point(NamedTuple):
    x: Array
    value: Array
    gradient: Array


class _Trial(NamedTuple):
    length: Array
    value: Array
    slope: Array


def choose(condition: Array, first: Any, second: Any) -> Any:
    return pytrees.map_leaves(lambda a, b: pnp.where(condition, a, b), first, second)


def _next_length(low: _Trial, high: _Trial) -> Array:
    """The minimum of the cubic through both ends, kept well inside the bracket."""
    width = high.length - low.length
    bend = low.slope + high.slope - 3 * (high.value - low.value) / width
    root = pnp.sqrt(bend**2 - low.slope * high.slope)
    share = 1 - (high.slope + root - bend) / (high.slope - low.slope + 2 * root)
    fallback = pnp.where(pnp.isfinite(high.value), 0.5, _MARGIN)
    share = pnp.where(pnp.isfinite(share), pnp.clip(share, _MARGIN, 1 - _MARGIN), fallback)
    return pnp.where(pnp.isinf(width), _GROWTH * low.length, low.length + share * width)


def line_search(
    evaluate: Callable[[Array], Point], start: Point, direction: Array, length: Array, limit: Any
) -> tuple[Point, Array, Array]:
    """A point no worse than `start`, whether it meets the conditions, and the evaluations made."""
    zero = pnp.zeros_like(start.value)
    origin = _Trial(zero, start.value, start.gradient @ direction)
    noise = _ROUNDING * pnp.finfo(zero.dtype).eps * abs(start.value)

    def attempt(state: Any) -> Any:
        count, _, best, length, low, high = state
        point = evaluate(start.x + length * direction)
        trial = _Trial(length, point.value, point.gradient @ direction)
        rise = trial.value - origin.value
        is_lower = (rise <= _DECREASE * length * origin.slope) | (
            (rise <= noise) & (trial.slope <= (2 * _DECREASE - 1) * origin.slope)
        )
        is_lower &= pnp.isfinite(trial.value) & pnp.isfinite(trial.slope)
        found = is_lower & (abs(trial.slope) <= -_FLATNESS * origin.slope)
        low, high = choose(is_lower & (trial.slope < 0), (trial, high), (low, trial))
        best = choose(found | (is_lower & (point.value < best.value)), point, best)
        return count + 1, found, best, _next_length(low, high), low, high

    def goes_on(state: Any) -> Array:
        return (state[0] < limit) & ~state[1] & (origin.slope < 0)

    beyond = _Trial(zero + pnp.inf, zero, zero)
    count, found, best, *_ = lax.while_loop(
        goes_on, attempt, (0, False, start, length, origin, beyond)
    )
    return best, found, count
