"""The accepted steps, taken again with their sizes fixed, so that they can be differentiated.

The moment of a crossing moves with the parameters. That is expressed by a delay whose value is 0,
but whose derivatives keep the switch's level at its threshold. The old field acts during the delay,
and the new one for that much less time. Derivatives up to the order of the method are then exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import plait.numpy as pnp
from plait import lax
from plait.api.derivatives import grad
from plait.engine.core.array import Array
from plait.experimental.ode._adaptive import Crossing, Path
from plait.experimental.ode._runge_kutta import ORDER, Field, flow, take_step, time_at, unsolved
from plait.experimental.ode._switches import Switches, offsets


def _only_derivatives(x: Array) -> Array:
    return x - lax.stop_gradient(x)


class _Hop:
    """One crossing, from `start` to `stop`. What is `fixed` has no derivatives."""

    def __init__(
        self, switches: Switches, parameters: Any, crossing: Crossing, start: Array, stop: Array
    ) -> None:
        self.field = partial(switches.field, parameters)
        self.crossing, self.start, self.stop = crossing, start, stop
        fixed_parameters, start, self.fixed_stop = lax.stop_gradient((parameters, start, stop))
        self.fixed_field = partial(switches.field, fixed_parameters)
        self.is_ladder = switches.kinds(fixed_parameters, crossing.y, start)[0]
        self.incoming, self.reading = self.fixed_field(crossing.y, start, crossing.before)
        self.fixed_width = self.fixed_stop - start
        self.shift = self._scaled(self.fixed_width, self.incoming)
        self.outgoing, _ = self.fixed_field(
            crossing.y + self.shift, self.fixed_stop, crossing.after
        )

    @staticmethod
    def _scaled(time: Array, slope: Array) -> Array:
        return time.astype(slope.real.dtype) * slope

    def _rates(self, k: Array) -> tuple[Array, Array]:
        """How fast switch `k`'s level moves with the incoming and the outgoing slope; the level."""

        def level(times: Array) -> tuple[Array, Array]:
            y = self.crossing.y + self.shift + self._scaled(times[0], self.incoming)
            y, t = y + self._scaled(times[1], self.outgoing), self.fixed_stop + times.sum()
            value = self.fixed_field(y, t, self.crossing.before)[1].levels[k]
            return value, value

        rates, value = grad(level, has_aux=True)(pnp.zeros(2, self.stop.dtype))
        return rates.astype(float), value

    def _delay(self, y: Array, previous: Any, k: Array) -> Any:
        """The delay of switch `k`, and whether it is unknown. Each iteration gains one order."""
        (rate, rate_after), level = self._rates(k)
        moved, old_field = (
            abs(level - self.reading.levels[k]),
            partial(self.field, held=self.crossing.before),
        )
        is_at_threshold = abs(offsets(level, self.is_ladder[k])) <= 4 * moved
        is_usable = pnp.isfinite(rate) & (rate != 0) & is_at_threshold

        def improve(_: Array, delay: Array) -> Array:
            there = flow(old_field, y, self.start, delay) + self.shift
            miss = _only_derivatives(old_field(there, self.stop + delay)[1].levels[k])
            return delay - pnp.where(is_usable, miss / pnp.where(is_usable, rate, 1), 0).astype(
                delay.dtype
            )

        delay = lax.fori_loop(0, ORDER, improve, pnp.zeros_like(self.stop))
        # A level that leaps follows an earlier switch, one that cannot be held.
        (earlier, has_earlier), noise = previous, pnp.finfo(y.dtype).eps ** 0.5
        follows = has_earlier & (moved > 100 * abs(rate * self.fixed_width) + noise)
        slides = rate * rate_after < 0  # The new field drives the state back across the threshold.
        is_unknown = ~follows & (slides | ~pnp.isfinite(rate) | ~is_at_threshold)
        delay = pnp.where(follows, earlier, delay)
        return (delay, True), (delay, is_unknown)

    def cross(self, y: Array) -> tuple[Array, Array]:
        """The state after the hop, and whether its derivatives are unknown.

        Switches that change at the same moment may have different delays, so they go one by one.
        """
        y, (_, before, after, has_jumped) = self.crossing.y + _only_derivatives(y), self.crossing
        is_crossed, zero = ~pnp.isnan(after), pnp.zeros(1, self.stop.dtype)
        crossed, turns = pnp.nonzero(is_crossed)[0], pnp.cumsum(is_crossed)
        delays, is_unknown = lax.scan(partial(self._delay, y), (zero[0], False), crossed)[1]

        def stretch(y: Array, row: Any) -> Any:
            turn, first, last = row
            held = pnp.where(is_crossed, pnp.where(turn < turns, before, after), pnp.nan)
            field = partial(self.field, held=pnp.where(turn == 0, before, held))
            y = flow(field, y, pnp.where(turn == 0, self.start, self.stop) + first, last - first)

            def hopped() -> Array:
                return y + self._scaled(self.stop - self.start, field(y, self.start + last)[0])

            return lax.cond(turn == 0, hopped, lambda: y), None

        firsts, lasts = pnp.concatenate([zero, delays]), pnp.concatenate([delays, zero])
        y = lax.scan(stretch, y, (pnp.arange(firsts.size), firsts, lasts))[0]
        is_finite = pnp.isfinite(y).all()
        return pnp.where(is_finite, y, self.crossing.y + self.shift), (
            is_unknown.any() & has_jumped
        ) | ~is_finite


def retrace(
    field: Field,
    switches: Switches,
    parameters: Sequence[Array],
    y0: Array,
    times: Array,
    path: Path,
) -> tuple[Array, Array]:
    """The solution at all `times`, and where its derivatives are unknown."""

    def advance(carry: Any, row: Any) -> Any:
        (y, solution, hops, lost), (interval, first, last, is_hop) = carry, row
        start, stop = time_at(times, interval, first), time_at(times, interval, last)

        def smooth() -> tuple[Array, Any]:
            return take_step(field, y, field(y, start)[0], start, stop).y, False

        def hop() -> tuple[Array, Array]:
            crossing = Crossing(*(x[hops] for x in path.crossings or ()))
            return _Hop(switches, parameters, crossing, start, stop).cross(y)

        y, is_lost = lax.cond(is_hop, hop, smooth) if path.crossings else smooth()
        solution = solution.at[interval + 1].set(pnp.where(last == 1, y, pnp.nan))
        return (
            y,
            solution,
            hops + is_hop,
            pnp.where(is_lost & (interval < lost), interval, lost),
        ), None

    start = y0, unsolved(y0, times), pnp.zeros((), int), path.lost
    _, solution, _, lost = lax.scan(advance, start, path.steps)[0]
    return solution, (pnp.arange(times.size) > lost)[:, None] | pnp.isnan(solution)
