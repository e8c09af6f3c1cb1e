"""Schedules: functions from the number of steps so far, which may be traced, to a value."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from plait import numpy as pnp
from plait.engine.base.errors import ArgumentError

Schedule = Callable[[Any], Any]


def _periods(count: Any, begin: int, length: int) -> Any:
    """How many periods of `length` steps have passed since `begin`; none if they are empty."""
    elapsed = pnp.maximum(pnp.asarray(count, float) - max(begin, 0), 0)
    return elapsed / length if length > 0 else pnp.zeros_like(elapsed)


def constant_schedule(value: Any) -> Schedule:
    """Always `value`."""
    return lambda count: value


def polynomial_schedule(
    init_value: Any, end_value: Any, power: Any, transition_steps: int, transition_begin: int = 0
) -> Schedule:
    """From `init_value` to `end_value`, as the `power` of the share of steps that remain."""

    def schedule(count: Any) -> Any:
        remaining = 1 - pnp.minimum(_periods(count, transition_begin, transition_steps), 1)
        return end_value + (init_value - end_value) * remaining**power

    return schedule


def linear_schedule(
    init_value: Any, end_value: Any, transition_steps: int, transition_begin: int = 0
) -> Schedule:
    """From `init_value` to `end_value` in a straight line, and constant before and after."""
    return polynomial_schedule(init_value, end_value, 1, transition_steps, transition_begin)


def exponential_decay(
    init_value: Any,
    transition_steps: int,
    decay_rate: Any,
    transition_begin: int = 0,
    staircase: bool = False,
    end_value: Any = None,
) -> Schedule:
    """Multiplied by `decay_rate` every `transition_steps`, in jumps or not, up to `end_value`."""

    def schedule(count: Any) -> Any:
        periods = _periods(count, transition_begin, transition_steps)
        rate = pnp.where(decay_rate == 0, 1, decay_rate)  # As in Optax, 0 turns decay off.
        value = init_value * rate ** (pnp.floor(periods) if staircase else periods)
        if end_value is None:
            return value
        return pnp.where(
            decay_rate < 1, pnp.maximum(value, end_value), pnp.minimum(value, end_value)
        )

    return schedule


def _cosine(start: Any, end: Any, steps: int, exponent: Any) -> Schedule:
    if steps <= 0:
        raise ArgumentError(
            f"a cosine decay cannot take {steps} steps.",
            "decay_steps must be positive, and more than any warmup_steps, which it includes.",
        )

    def schedule(count: Any) -> Any:
        angle = math.pi * pnp.minimum(_periods(count, 0, steps), 1)
        return end + (start - end) * ((1 + pnp.cos(angle)) / 2) ** exponent

    return schedule


def cosine_decay_schedule(
    init_value: Any, decay_steps: int, alpha: Any = 0.0, exponent: Any = 1.0
) -> Schedule:
    """From `init_value` to `alpha * init_value`, along half a period of a cosine."""
    return _cosine(init_value, alpha * init_value, decay_steps, exponent)


def piecewise_constant_schedule(
    init_value: Any, boundaries_and_scales: Mapping[int, Any] | None = None
) -> Schedule:
    """`init_value`, times the scale of each boundary that the count has reached."""
    scales = dict(boundaries_and_scales or {})
    return lambda count: math.prod(
        (pnp.where(count < step, 1, scale) for step, scale in scales.items()), start=init_value
    )


def join_schedules(schedules: Sequence[Schedule], boundaries: Sequence[int]) -> Schedule:
    """One schedule after another. Each counts from the boundary where it takes over."""
    if len(schedules) != len(boundaries) + 1:
        raise ArgumentError(
            f"{len(schedules)} schedules do not go with {len(boundaries)} boundaries.",
            "Give one boundary between each two schedules.",
        )

    def schedule(count: Any) -> Any:
        value = schedules[0](count)
        for start, later in zip(boundaries, schedules[1:], strict=True):
            value = pnp.where(count < start, value, later(count - start))
        return value

    return schedule


def warmup_cosine_decay_schedule(
    init_value: Any,
    peak_value: Any,
    warmup_steps: int,
    decay_steps: int,
    end_value: Any = 0.0,
    exponent: Any = 1.0,
) -> Schedule:
    """A linear rise to `peak_value`, then a cosine decay that ends at step `decay_steps`."""
    rise = linear_schedule(init_value, peak_value, warmup_steps)
    fall = _cosine(peak_value, end_value, decay_steps - warmup_steps, exponent)
    return join_schedules([rise, fall], [warmup_steps])
