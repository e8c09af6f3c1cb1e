"""The search for the moment at which a switch changes its mode.

No step may straddle that moment. A step that does is rejected, and brackets it. Further steps close
in by the secant rule, until a hop is left that is too short for its slope to matter.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import plait.numpy as pnp
from plait import lax
from plait.engine.core.array import Array
from plait.experimental.ode._runge_kutta import NODES
from plait.experimental.ode._switches import Reading, offsets

_BURST = 64.0  # A switch may change so many times in a row, however little time passes.
# And so many times in the whole span: with a jump in the slope, and without one.
_MOST_JUMPS, _MOST_KINKS = 1e7, 1e3


class Budget(NamedTuple):
    """Keeps switches that change without end from stalling the integration.

    One that has used up its `credit` is `muted`: its changes are left to the control of the error.
    If it `is_harmless`, because it left no jump, that lasts only until the slope does jump.
    """

    credit: Array
    muted: Array
    is_harmless: Array

    def updated(self, finding: Finding, outcome: Outcome, epsilon: float) -> Budget:
        hopped = finding.changed & finding.is_hop
        is_harmless = pnp.where(hopped, ~outcome.has_jumped, self.is_harmless)
        rate = pnp.where(is_harmless, _MOST_KINKS, min(_MOST_JUMPS, 1 / (256 * epsilon)))
        credit = pnp.minimum(self.credit + rate * outcome.progress, _BURST) - hopped
        is_suspect = finding.differs & ~outcome.is_taken & ~finding.changed.any()
        revived = self.muted & self.is_harmless & (is_suspect | outcome.has_jumped)
        muted = (self.muted | (credit < 0)) & ~revived
        return Budget(pnp.where(revived, _BURST, credit), muted, is_harmless)


class Search(NamedTuple):
    """What is known of the switches at the current point.

    `bracket` is the width of a step that changes some modes, with their levels `beyond` it.
    `streak` counts the trials in a row that fell short, or if negative those that went too far.
    A switch is `resting`, and not searched for, while its level is rounding noise.
    """

    reading: Reading
    bracket: Array
    beyond: Array
    streak: Array
    depends_on_state: Array
    has_just_hopped: Array
    resting: Array
    budget: Budget

    @classmethod
    def start(cls, reading: Reading, muted: Array) -> Search:
        no, none, levels = pnp.array(False), pnp.zeros_like(muted), reading.levels
        budget = Budget(pnp.full_like(levels, _BURST), muted, none)
        return cls(
            reading, pnp.full((), math.inf, float), levels, pnp.zeros(()), no, no, none, budget
        )


class Outcome(NamedTuple):
    """What became of a step. Its `progress` is the share of the whole span that it has covered."""

    is_taken: Array
    width: Array
    progress: Array
    has_jumped: Array
    reading: Reading


class Finding(NamedTuple):
    """Of the modes in which a step `differs`, those that count have `changed`.

    It `may_hide` changes if a level turns back close to its threshold.
    """

    differs: Array
    changed: Array
    resting: Array
    depends_on_state: Array
    is_hop: Array
    may_hide: Array


def _turns(levels: list[Array]) -> Array:
    """Whether levels at a step's start and stages rise and fall, also within its outer gaps."""
    points = list(dict(zip((0, *NODES), levels, strict=True)).items())
    slopes = [(y1 - y0) / (t1 - t0) for (t0, y0), (t1, y1) in pairwise(points)]
    slopes += [2 * slopes[0] - slopes[1], 2 * slopes[-1] - slopes[-2]]
    return (reduce(pnp.minimum, slopes) < 0) & (reduce(pnp.maximum, slopes) > 0)


class Locator(NamedTuple):
    """The rules of a search. `epsilon` is that of the coarser of state and time."""

    is_ladder: Array
    epsilon: float

    def next_width(self, search: Search, wanted: Array, shortest: Array) -> Array:
        """The width to try, where the control of the error has `wanted` another."""
        here, beyond, bracket = search.reading.levels, search.beyond, search.bracket
        rung = pnp.where(beyond > here, pnp.ceil(here), pnp.floor(here))
        shares = (pnp.where(self.is_ladder, rung, 0) - here) / (beyond - here)
        share = pnp.min(shares, where=(shares >= 0) & (shares <= 1), initial=math.inf)
        # A long step keeps clear of the threshold, since rounding may differ when it is retraced.
        clearance = pnp.where(search.depends_on_state, 4 * self.epsilon**0.5, 0)
        aim = pnp.where(share <= 1, share * (1 - clearance), 0.5) * bracket - shortest / 2
        # The secant rule can creep up from one side, so a streak makes it ever bolder.
        boldness = pnp.exp2(search.streak * (search.streak - pnp.sign(search.streak)) / 2)
        ahead = pnp.minimum(pnp.maximum(aim, shortest) * boldness, bracket)
        back = pnp.minimum(aim, pnp.maximum(bracket - (bracket - aim) * boldness, bracket / 2))
        trial = pnp.maximum(pnp.where(search.streak > 0, ahead, back), shortest)
        # One short step takes the point clear of the threshold that it has just crossed.
        free = pnp.where(
            search.has_just_hopped, pnp.maximum(self.epsilon**0.5 * wanted, shortest), wanted
        )
        return pnp.minimum(pnp.where(bracket < math.inf, trial, free), wanted)

    def examine(
        self,
        search: Search,
        readings: list[Reading],
        widths: tuple[Array, Array, Array],
        nudged_levels: Callable[[], Array],
    ) -> Finding:
        """Judge a step by its stages' `readings`. `widths` are its own, the wanted and the least.

        `nudged_levels` gives the levels at a state that is a few roundings from the current one.
        """
        (width, wanted, shortest), here = widths, search.reading
        levels = [reading.levels for reading in (here, *readings)]
        differs = reduce(pnp.logical_or, (abs(r.modes - here.modes) > 0 for r in readings))
        distances = [abs(offsets(x, self.is_ladder)) for x in levels]
        reach = reduce(pnp.maximum, (abs(x - here.levels) for x in levels[1:]))
        grazes = _turns(levels) & (reach > reduce(pnp.minimum, distances)) & ~differs.any()
        watched, grazes = (x & ~search.budget.muted for x in (differs, grazes))

        def without_noise() -> Finding:
            noise = abs(nudged_levels() - here.levels)
            is_noise = (reduce(pnp.maximum, distances) <= noise) & (reach <= 2 * noise)
            resting = is_noise & (search.resting | (width >= self.epsilon**0.25 * wanted))
            changed = watched & ~resting
            is_hop = changed.any() & ((width <= shortest) | (is_noise | ~changed).all())
            depends_on_state, may_hide = changed & (noise > 0), grazes & (reach > 100 * noise)
            return Finding(
                differs, changed, resting, depends_on_state.any(), is_hop, may_hide.any()
            )

        nothing = Finding(differs, watched, search.resting, *[pnp.array(False)] * 3)
        return lax.cond((watched | grazes).any(), without_noise, lambda: nothing)

    def updated(self, search: Search, finding: Finding, outcome: Outcome) -> Search:
        is_taken, reading, is_hop = outcome.is_taken, outcome.reading, finding.is_hop
        went_too_far = finding.changed.any() & ~is_hop
        rest = pnp.where(is_taken, search.bracket - outcome.width, search.bracket)
        rest = pnp.where(is_hop | (rest <= 0), math.inf, rest)
        streak = pnp.where(search.bracket < math.inf, search.streak, 0)
        has_crossed = finding.changed & (reading.modes != search.reading.modes)
        beyond = pnp.where(has_crossed, reading.levels, math.nan)
        pairs = zip(reading, search.reading, strict=True)
        return Search(
            Reading(*(pnp.where(is_taken, *pair) for pair in pairs)),
            pnp.where(went_too_far, outcome.width, rest),
            pnp.where(went_too_far, beyond, search.beyond),
            pnp.where(went_too_far, pnp.minimum(streak, 0) - 1, pnp.maximum(streak, 0) + 1),
            pnp.where(went_too_far, finding.depends_on_state, search.depends_on_state),
            is_hop,
            finding.resting,
            search.budget.updated(finding, outcome, self.epsilon),
        )
