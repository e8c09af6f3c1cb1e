"""The choice of steps: by their error, and so that none straddles a switch of the field."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import plait.numpy as pnp
from plait import lax
from plait.engine.control.loops.staging import loop
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.experimental.ode._runge_kutta import (
    Field,
    Step,
    probe_like,
    take_step,
    time_at,
    unsolved,
)
from plait.experimental.ode._search import Locator, Outcome, Search
from plait.experimental.ode._switches import Reading

_SAFETY, _LEAST_FACTOR, _GREATEST_FACTOR = 0.9, 0.2, 10.0
_LONGEST_HOP = 1e-13  # As a share of a step, unless the precision of the time is coarser.
_SHORTEST_PULSE = 1e-6  # As a share of the span: no step is cut below it to look for a pulse.


class Limits(NamedTuple):
    rtol: Any
    atol: Any
    mxstep: Any
    hmax: Any


class Watch(NamedTuple):
    """`read(y, t, held)` reads the switches. Those that are `ignored` are not stopped at."""

    read: Callable[[Array, Array, Array], Reading]
    is_ladder: Array
    ignored: Array


class Crossing(NamedTuple):
    """A hop: the state and modes before it, and the new mode of each switch that it crosses.

    `after` is NaN for the others, and for those that only change because these do.
    """

    y: Array
    before: Array
    after: Array
    has_jumped: Array


class Path(NamedTuple):
    """The accepted `steps`: each one's interval, its two shares of it, and whether it is a hop.

    Derivatives are unknown from the interval `lost` on.
    """

    steps: list[Array]
    crossings: Crossing | None
    lost: Array


class _Progress(NamedTuple):
    """The integration has covered `share` of the interval that starts at time number `interval`."""

    interval: Any
    share: Array
    attempts: Any
    width: Array
    y: Array
    slope: Array
    solution: Array
    lost: Array
    search: Any


def _size(x: Array) -> Array:
    return pnp.sqrt(pnp.sum(abs(x) ** 2, -1) / pnp.maximum(x.shape[-1], 1))


def _error_size(relative: Array) -> Array:
    """Row 0 is the solution. Another is a probe, which has no say where it is not finite."""
    sizes = _size(relative)
    return pnp.maximum(sizes[0], pnp.max(pnp.where(pnp.isfinite(sizes), sizes, 0)))


def _first_width(field: Field, y: Array, slope: Array, times: Array, limits: Limits) -> Array:
    """The rule of Hairer, Norsett and Wanner (1993), section II.4."""
    scale = limits.atol + limits.rtol * abs(y)
    size, speed = _error_size(y / scale), _error_size(slope / scale)
    trial = pnp.where((size > 1e-5) & (speed > 1e-5), 0.01 * size / speed, 1e-6)
    signed = trial * pnp.sign(times[-1] - times[0])
    moved = field(y + (signed * slope).astype(y.dtype), times[0] + signed.astype(times.dtype))[0]
    change = pnp.maximum(speed, _error_size((moved - slope) / scale) / trial)
    width = pnp.minimum(100 * trial, (0.01 / change) ** 0.2)
    return pnp.where(width > 0, width, 1e-6).astype(float)


class _Trial(NamedTuple):
    """A step from `start` to `stop`, where the control of the error `wanted` a width of its own."""

    start: Array
    stop: Array
    width: Array
    wanted: Array
    shortest: Array
    step: Step
    scale: Array
    accepted: Array
    next_width: Array


class _Stepper:
    def __init__(self, field: Field, y: Array, times: Array, limits: Limits, watch: Any) -> None:
        self.field, self.times, self.limits, self.watch = field, times, limits, watch
        epsilon = max(float(pnp.finfo(x.dtype).eps) for x in (y, times))
        self.locator: Any = watch and Locator(watch.is_ladder, epsilon)
        self.span = pnp.sum(abs(pnp.diff(times)))

    def _try(self, now: _Progress) -> tuple[_Trial, Array]:
        """A step that is judged by its error alone, and the share of the interval at its end."""
        times, limits = self.times, self.limits
        length = abs(times[now.interval + 1] - times[now.interval]).astype(float)
        start, wanted = time_at(times, now.interval, now.share), pnp.minimum(now.width, limits.hmax)
        resolution = 4 * pnp.finfo(times.dtype).eps * pnp.maximum(abs(start), now.share * length)
        usable = pnp.minimum(wanted, length)
        shortest = pnp.maximum(resolution, _LONGEST_HOP * usable)
        width = self.locator.next_width(now.search, wanted, shortest) if self.watch else wanted
        end = pnp.minimum(now.share + width / length, 1)
        stop = time_at(times, now.interval, end)
        width = pnp.minimum(width, (1 - now.share) * length)
        step = take_step(self.field, now.y, now.slope, start, stop)
        scale = limits.atol + limits.rtol * pnp.maximum(abs(step.y), abs(now.y))
        excess = _error_size(step.error / scale)
        factor = pnp.clip(_SAFETY * excess**-0.2, _LEAST_FACTOR, _GREATEST_FACTOR)
        accepted, proposed = excess <= 1, pnp.where(excess >= 0, factor, _LEAST_FACTOR) * width
        # A step that was cut short, to land on a time or a switch, says little about the next one.
        proposed = pnp.where(accepted & (width < wanted), pnp.maximum(proposed, wanted), proposed)
        return _Trial(start, stop, width, usable, shortest, step, scale, accepted, proposed), end

    def attempt(self, now: _Progress) -> tuple[_Progress, Array, list[Array], Crossing | None]:
        """The next progress, whether to go on, and the records of this attempt."""
        (trial, end), crossing, is_hop, is_counted = self._try(now), None, pnp.array(False), True
        if self.watch:  # Only the first attempt of a search counts towards `mxstep`.
            is_counted = (now.search.bracket == pnp.inf) & ~now.search.has_just_hopped
            now, trial, crossing = self._stop_at_switches(now, trial)
            is_hop = now.search.has_just_hopped
        (y, slope, *_), accepted = trial.step, trial.accepted
        # A probe that has settled exactly would allow unstable steps, so it is kept astir.
        stir = 1e-3 * trial.scale[1:] + 4 * pnp.finfo(y.dtype).eps * abs(y[1:])
        y = y.at[1:].add((stir * probe_like(y[0])).astype(y.dtype))
        arrived = accepted & (end == 1)
        following = now._replace(
            interval=now.interval + arrived,
            share=pnp.where(arrived, 0, pnp.where(accepted, end, now.share)),
            attempts=pnp.where(arrived, 0, now.attempts + is_counted),
            width=trial.next_width,
            y=pnp.where(accepted, y, now.y),
            slope=pnp.where(accepted, slope, now.slope),
            solution=now.solution.at[now.interval + 1].set(pnp.where(arrived, y[0], pnp.nan)),
        )
        moves = (end > now.share) & (trial.stop != trial.start) & (trial.next_width > 0)
        has_more = following.interval < self.times.size - 1
        goes_on = has_more & (following.attempts < self.limits.mxstep) & (arrived | moves)
        return following, goes_on, [accepted, now.interval, now.share, end, is_hop], crossing

    def _stop_at_switches(
        self, now: _Progress, trial: _Trial
    ) -> tuple[_Progress, _Trial, Crossing]:
        """Reject a `trial` that changes a mode, or make a hop of it."""
        search, step = now.search, trial.step
        widths = trial.width, trial.wanted, trial.shortest
        nudged = partial(self._nudged, now, trial.start)
        finding = self.locator.examine(search, step.readings, widths, nudged)
        has_changed, ignored = finding.changed.any(), finding.resting | search.budget.muted
        y, slope, reading, after = lax.cond(
            finding.is_hop,
            lambda: self._hop(now, trial.start, trial.stop, ignored),
            lambda: (step.y, step.slope, step.readings[-1], search.reading.modes),
        )
        is_too_long = finding.may_hide & (trial.width > _SHORTEST_PULSE * self.span)
        accepted = finding.is_hop | (trial.accepted & ~has_changed & ~is_too_long)
        next_width = pnp.where(is_too_long, _LEAST_FACTOR * trial.width, trial.next_width)
        least_jump = self.locator.epsilon**0.5 * abs(now.slope) + trial.scale / trial.wanted
        has_jumped = finding.is_hop & (abs(slope - now.slope) > least_jump)[0].any()
        progress = pnp.where(accepted, trial.width / self.span, 0)
        outcome = Outcome(accepted, trial.width, progress, has_jumped, reading)
        following = self.locator.updated(search, finding, outcome)
        is_lost = has_jumped & (following.budget.muted & ~search.budget.muted).any()
        lost = pnp.where(is_lost, pnp.minimum(now.lost, now.interval), now.lost)
        trial = trial._replace(
            step=step._replace(y=y, slope=slope),
            accepted=accepted,
            next_width=pnp.where(has_changed, now.width, next_width),
        )
        crossing = Crossing(now.y[0], search.reading.modes, after, has_jumped)
        return now._replace(lost=lost, search=following), trial, crossing

    def _nudged(self, now: _Progress, t: Array) -> Array:
        y = now.y[0]
        nudge = 32 * pnp.finfo(y.dtype).eps * probe_like(y)
        return self.watch.read(y + nudge * y, t, now.search.reading.modes).levels

    def _hop(self, now: _Progress, start: Array, stop: Array, ignored: Array) -> Any:
        """Euler's step across a switch. A probe takes on what a shift of the switch would cause."""
        y = now.y + (stop - start).astype(now.y.real.dtype) * now.slope
        y, before = y.at[1:].add(now.slope[0]), now.search.reading.modes
        is_crossed = (self.watch.read(y[0], stop, before).modes != before) & ~ignored
        # The new modes are read with none held: past its kink, a held `clip` would not clip.
        slope, reading = self.field(y, stop)
        return y, slope, reading, pnp.where(is_crossed, reading.modes, pnp.nan)


def adapt(
    field: Field, y: Array, times: Array, limits: Limits, watch: Watch | None
) -> tuple[Array, Path]:
    """Row 0 of `y` at all times, and the steps that led there."""
    stepper, (slope, reading) = _Stepper(field, y, times, limits, watch), field(y, times[0])
    zero, width = pnp.zeros((), int), _first_width(field, y, slope, times, limits)
    search = watch and Search.start(reading, watch.ignored)
    solution, never = unsolved(y[0], times), zero + times.size
    start = _Progress(zero, pnp.zeros(()), zero, width, y, slope, solution, never, search)
    treedef: Any
    leaves, treedef = pytrees.flatten(start)

    def step(index: Array, current: list[Array], row: Any) -> Any:
        following, goes_on, record, crossing = stepper.attempt(treedef.unflatten(current[1:]))
        hops = [x[None][: record[-1].astype(int)] for x in crossing or ()]
        return [goes_on, *pytrees.flatten(following)[0]], record, hops

    outcome = loop(step, None, [pnp.asarray(times.size > 1), *leaves])
    final, (accepted, *records) = treedef.unflatten(outcome.carries[1:]), outcome.stacked
    crossings = Crossing(*outcome.joined) if watch else None
    return final.solution, Path([record[accepted] for record in records], crossings, final.lost)
