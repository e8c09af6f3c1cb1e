"""Counts of shots, drawn by inverting their distribution outwards from its mode.

That takes about 25 steps of arithmetic for each standard deviation. The rejection sampler of
`plait.random` takes constant time, but longer to compile than a whole small circuit.
"""

from __future__ import annotations

from typing import Any

import plait.numpy as pnp
from plait import lax, random
from plait.api.jitting.jit import jit
from plait.api.vmap import vmap
from plait.engine.core.array import Array

_NEGLIGIBLE, _TINY = 1e-17, 1e-290


def _quantile(level: Array, trials: Array, chance: Array) -> Array:
    odds = pnp.maximum(chance, _TINY) / pnp.maximum(1 - chance, _TINY)
    mode = pnp.minimum(pnp.floor((trials + 1) * chance), trials)

    def step(state: Any) -> Any:
        """The weights of the next counts above and below, relative to that of the mode."""
        distance, above, below, total = state
        high, low = mode + distance, mode - distance
        above *= (trials - high) / (high + 1) * odds
        below *= low / (trials - low + 1) / odds
        return distance + 1, above, below, total + above + below

    def walk(target: Any) -> Any:
        def goes_on(state: Any) -> Array:
            return (state[3] < target) & (state[1] + state[2] > _NEGLIGIBLE)

        return lax.while_loop(goes_on, step, (0.0, 1.0, 1.0, 1.0))

    target = level * walk(pnp.inf)[3]
    distance, _, below, total = walk(target)
    return pnp.where(total - below >= target, mode + distance, mode - distance)


@jit
def binomials(key: Array, trials: Any, chances: Array) -> Array:
    """For each of a vector of `chances`, the number of successes in `trials`."""
    chances = pnp.clip(lax.stop_gradient(chances).astype(float), 0, 1)
    each = vmap(_quantile, in_axes=(0, None, 0))
    return each(random.uniform(key, chances.shape), trials * 1.0, chances).astype(int)


@jit
def multinomial(key: Array, trials: Any, weights: Array) -> Array:
    """How many of `trials` give each outcome, for probabilities in proportion to `weights`."""
    weights = lax.stop_gradient(weights)
    shares = weights / pnp.maximum(pnp.cumsum(weights[::-1])[::-1], _TINY)

    def take_share(left: Array, row: Any) -> Any:
        count = _quantile(row[0], left, row[1])
        return left - count, count

    rows = random.uniform(key, weights.shape), shares
    return lax.scan(take_share, pnp.asarray(trials, float), rows)[1].astype(int)
