"""One run of a circuit through the tree of its outcomes: which outcome each measurement gives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

import plait.numpy as pnp
from plait import lax, random
from plait.engine.base.lists import cut
from plait.engine.core.array import Array
from plait.quantum._circuits.states import Preparation, State
from plait.quantum._circuits.tape import Tape
from plait.quantum._execution.binomials import binomials
from plait.quantum._execution.devices import Device
from plait.quantum._execution.guides import Guided

_MOST_ENUMERATED = 8  # Up to this many measurements, no possible path is left out.
# Outcome 1 is the usual one above this share. It is not 1/2, where rounding would decide.
_USUAL = 0.55
RAREST_PATH = 1e-64
_MOST_DEVIATIONS = math.ceil(math.log(RAREST_PATH, _USUAL)) + 1
_NUDGED_SHARE = 1e-12  # What nudges alone give an outcome is below this.
_DROPPED = 1e-18  # No shot survives postselections that leave less than this.


class Tree(NamedTuple):
    """A circuit's outcomes. The counts are bounds for one run, and may be infinite."""

    device: Device
    wires: int
    measurements: float
    postselections: float
    is_noisy: bool  # Whether probabilities can be linear in a parameter, and not only quadratic.
    is_traced: bool  # Whether anything may differentiate it.

    @property
    def is_lossy(self) -> bool:
        return self.postselections > 0

    @property
    def safe_postselections(self) -> int:
        """After so many, each as unlikely as rounding can resolve, a state has not underflowed."""
        return 2 if self.device.c_dtype == np.complex64 else 8

    @property
    def may_underflow(self) -> bool:
        return self.postselections > self.safe_postselections

    @property
    def prunes(self) -> bool:
        """Whether exact results leave out the paths that do not matter."""
        return self.measurements > (0 if self.may_underflow else _MOST_ENUMERATED)


@dataclass(frozen=True)
class Path:
    """Where a run has got to. `progress` is a tuple of arrays, which a subclass defines.

    A derivative of order `n` takes up to `allowance` factors out of a path's probability: `n` rates
    of noise, or `n / 2` squares of an amplitude.
    """

    tree: Tree
    allowance: Array
    progress: Any
    guided: Any  # `None` before the first gates.

    @property
    def rescales(self) -> bool:
        """Whether it must see the state after every few postselections."""
        return False

    @property
    def _may_need_guide(self) -> bool:
        return self.tree.is_traced

    @property
    def state(self) -> State:
        return self.guided.state

    @property
    def arrays(self) -> list[Array]:
        return [*self.progress, *self.guided.arrays]

    def with_arrays(self, arrays: Sequence[Array]) -> Self:
        progress, states = cut(arrays, len(self.progress))
        return replace(
            self, progress=self.progress._make(progress), guided=self.guided.with_arrays(states)
        )

    def _moved(self, guided: Guided, **progress: Any) -> Self:
        return replace(self, guided=guided, progress=self.progress._replace(**progress))

    def after(self, preparations: Sequence[Preparation], tape: Tape) -> Self:
        guided = self.guided
        if guided is None:
            state = self.tree.device.initial_state(self.tree.wires, preparations)
            is_guided = self.allowance >= 1 if self._may_need_guide else None
            guided = Guided.initial(state, preparations, is_guided)
        return self._moved(guided.after(tape))

    def measured(self, position: Any) -> tuple[Self, Array]:
        raise NotImplementedError

    def looping(self, condition: Array) -> tuple[Self, Array]:
        """Whether a while loop goes on. It ends where the path no longer matters."""
        raise NotImplementedError


def _inverse(weight: Array) -> Array:
    return 1 / pnp.where(weight > 1e-300, weight, 1)


class Tickets(NamedTuple):
    """The shots from `low` to `high` have come this way, through `depth` measurements."""

    low: Array
    high: Array
    key: Array
    depth: Array


@dataclass(frozen=True)
class SampledPath(Path):
    """The run of the shot `ticket`. Each measurement cuts the interval of shots binomially.

    The state is rescaled at each measurement by a factor that has no derivative. Its derivatives
    then include that of the path's probability. That misses paths of probability zero, so where
    those count, derivatives come from shots of their own. Such a shot `explores`: it also takes
    rare outcomes now and then, and its state is weighted to make up for that.
    """

    ticket: Array
    explores: Array

    def _true_chances(self, position: Any) -> Array:
        chances = lax.stop_gradient(self.state.probabilities([position])).astype(float)
        if self.tree.is_lossy:  # The shots that postselection has dropped go along with outcome 1.
            return pnp.stack([chances[0], pnp.maximum(1 - chances[0], 0)])
        return chances

    def _exploring_chances(self, shares: Array) -> Array:
        least = pnp.where(shares > 0, 0.5 / (self.progress.depth + 2), 0)
        first = pnp.clip(shares[0], least[0], 1 - least[1])
        return pnp.stack([first, 1 - first])

    def measured(self, position: Any) -> tuple[Self, Array]:
        low, high, key, depth = self.progress
        chances = shares = self._true_chances(position)
        if self.guided.is_guided is not None:
            shares = self.guided.shares(position)
            chances = pnp.where(self.explores, self._exploring_chances(shares), chances)
        keys = random.split(key, 3)
        middle = low + binomials(keys[2], high - low, chances[:1] * _inverse(chances.sum()))[0]
        outcome = self.ticket >= middle
        weights = (_inverse(pnp.where(outcome, x[1], x[0])) for x in (chances, shares))
        path = self._moved(
            self.guided.projected(position, outcome, *weights),
            low=pnp.where(outcome, middle, low),
            high=pnp.where(outcome, high, middle),
            key=pnp.where(outcome, keys[1], keys[0]),
            depth=depth + 1,
        )
        return path, outcome

    def looping(self, condition: Array) -> tuple[Self, Array]:
        guided, is_patient = self.guided.after_a_step()
        trace = lax.stop_gradient(self.state.trace())
        if guided.is_guided is not None:
            trace = pnp.where(self.explores, guided.trace(), trace)
        return self._moved(guided), condition & is_patient & (trace > _DROPPED)


class Search(NamedTuple):
    """What an exact run has seen. Probabilities are the guide's."""

    depth: Array  # The number of measurements.
    deviated: Array  # How many of them gave the unusual outcome,
    rare: Array  # and how many of those were as rare as rounding errors or nudges.
    fork: Array  # The last measurement whose unusual outcome is still to be run, or -1,
    fork_deviated: Array  # and `deviated` before it.
    chance: Array  # The probability of the outcomes, given the postselections before each.
    rarest: Array  # The smallest factor of the weight.
    log_weight: Array  # Of the probability of all outcomes and postselections.
    log_pruned: Array  # Of the weightiest path that the cutoff left out,
    log_refused: Array  # and that was left out for being rarer than `RAREST_PATH`.
    is_whole: Array  # Whether no while loop was cut short.

    @classmethod
    def start(cls) -> Search:
        values = 0, 0, 0, -1, 0, 1.0, 1.0, 0.0, -np.inf, -np.inf, True
        return cls(*(pnp.asarray(np.array(value)) for value in values))


@dataclass(frozen=True)
class ExactPath(Path):
    """The run in which the measurements numbered `deviations` give their less likely outcome.

    It notes the last fork that it passes, so that runs visit the tree depth first. Paths with a
    weight below `exp(log_cutoff)` are left out.
    """

    deviations: Array
    log_cutoff: Array

    @staticmethod
    def no_deviations(tree: Tree) -> Array:
        return pnp.full(int(min(tree.measurements + 1, _MOST_DEVIATIONS)), -1, np.int32)

    def next_deviations(self) -> tuple[Array, Array]:
        """Whether there is another run, and its deviations."""
        places, seen = pnp.arange(len(self.deviations)), self.progress
        fork, kept = seen.fork, seen.fork_deviated
        following = pnp.where(places < kept, self.deviations, pnp.where(places == kept, fork, -1))
        return fork >= 0, following.astype(np.int32)

    @property
    def rescales(self) -> bool:
        """If so, the guide has trace 1, and the weight is kept apart."""
        return self.tree.may_underflow or (self.tree.is_lossy and self.tree.prunes)

    @property
    def log_scale(self) -> Any:
        """Of the factor that has been taken out of the state's probabilities."""
        return self.progress.log_weight if self.rescales else 0.0

    @property
    def _may_need_guide(self) -> bool:
        return self.tree.is_traced and self.tree.prunes

    @property
    def _noise(self) -> Array:
        """A share below this may be nothing but rounding errors, or nudges."""
        error = 64 * float(np.finfo(self.tree.device.c_dtype).eps)
        rounding = error if self.tree.device.is_mixed else error**2
        return pnp.where(self.allowance >= 1, _NUDGED_SHARE, rounding)

    def _times(self, share: Array) -> dict[str, Array]:
        rarest = pnp.minimum(self.progress.rarest, pnp.maximum(share, self._noise))
        return {"log_weight": self.progress.log_weight + pnp.log(share), "rarest": rarest}

    def after(self, preparations: Sequence[Preparation], tape: Tape) -> Self:
        path = super().after(preparations, tape)
        if not self.rescales:
            return path
        survival = path.guided.trace()
        return path._moved(path.guided.scaled(_inverse(survival)), **self._times(survival))

    def _matters(self, share: Any, is_open: Array) -> tuple[Self, Array]:
        """Whether to go on, if `is_open`, with this further factor. If not, that is noted."""
        seen, after = self.progress, self._times(share)
        importance = after["log_weight"] - self.allowance * pnp.log(after["rarest"])
        is_weighty, is_in_reach = importance > self.log_cutoff, seen.chance * share > RAREST_PATH
        pruned = pnp.where(is_open & ~is_weighty, importance, -np.inf)
        refused = pnp.where(is_open & is_weighty & ~is_in_reach, importance, -np.inf)
        path = self._moved(
            self.guided,
            log_pruned=pnp.maximum(seen.log_pruned, pruned),
            log_refused=pnp.maximum(seen.log_refused, refused),
        )
        return path, is_open & is_weighty & is_in_reach

    def measured(self, position: Any) -> tuple[Self, Array]:
        seen, shares = self.progress, self.guided.shares(position)
        usual, deviates = shares[1] > _USUAL, self.deviations[seen.deviated] == seen.depth
        outcome, unusual_share = usual ^ deviates, pnp.where(usual, shares[0], shares[1])
        if self.tree.prunes:
            share, is_rare = pnp.where(outcome, shares[1], shares[0]), unusual_share < self._noise
            is_spent = is_rare & (seen.rare + 1 > pnp.maximum(self.allowance, 1))
            path, forks = self._matters(unusual_share, ~deviates & ~is_spent)
            rare, chance = seen.rare + (deviates & is_rare), seen.chance * share
            path = path._moved(self.guided, rare=rare, chance=chance, **self._times(share))
        else:
            path, forks = self, ~deviates & ((unusual_share > 0) | (self.allowance >= 1))
        weight = _inverse(share) if self.rescales else None
        path = path._moved(
            self.guided.projected(position, outcome, weight, weight),
            depth=seen.depth + 1,
            deviated=seen.deviated + deviates,
            fork=pnp.where(forks, seen.depth, seen.fork),
            fork_deviated=pnp.where(forks, seen.deviated, seen.fork_deviated),
        )
        return path, outcome

    def looping(self, condition: Array) -> tuple[Self, Array]:
        guided, is_patient = self.guided.after_a_step()
        path, goes_on = self._matters(1.0, condition & is_patient)
        is_whole = self.progress.is_whole & (goes_on == condition)
        return path._moved(guided, is_whole=is_whole), goes_on
