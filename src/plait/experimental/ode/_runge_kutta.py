"""One step of the method of Dormand and Prince (1980), and the times at which steps are taken."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import plait.numpy as pnp
from plait import lax
from plait.engine.core.array import Array

# From a state and a time to the slope, and a reading of the field's switches.
Field = Callable[[Array, Array], tuple[Array, Any]]

_STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
NODES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1)
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
ORDER = 5


class Step(NamedTuple):
    """The next value, the slope there, an estimate of the error, and each stage's reading."""

    y: Array
    slope: Array
    error: Array
    readings: list[Any]


def take_step(field: Field, y: Array, slope: Array, start: Array, end: Array) -> Step:
    slopes, readings, width = [slope], [], end - start

    def combined(weights: Sequence[float]) -> Array:
        total = sum(w * k for w, k in zip(weights, slopes, strict=True) if w)
        return width.astype(y.real.dtype) * total

    for node, weights in zip(NODES, _STAGES, strict=True):
        following = y + combined(weights)
        slope, reading = field(following, end if node == 1 else start + node * width)
        slopes.append(slope)
        readings.append(reading)
    return Step(following, slope, combined(_ERROR), readings)


def flow(field: Field, y: Array, t: Array, width: Array) -> Array:
    """The value of `take_step`, from a loop over the stages, which is less code to compile."""
    count, real = len(_STAGES), y.real.dtype
    rows = np.array([[*row, *[0] * (count - len(row))] for row in ((), *_STAGES)], real)

    def stage(slopes: Array, row: Any) -> Any:
        k, node, weights = row
        slope = field(y + width.astype(real) * (weights @ slopes), t + node * width)[0]
        return slopes.at[k].set(slope), None

    table = np.arange(count), np.array([0, *NODES[:-1]], t.dtype), rows[:-1]
    slopes = lax.scan(stage, pnp.zeros((count, *y.shape), y.dtype), table)[0]
    return y + width.astype(real) * (rows[-1] @ slopes)


def time_at(times: Array, interval: Array, share: Array) -> Array:
    """The time at a `share` of the interval that starts at time number `interval`."""
    first, last = times[interval], times[interval + 1]
    return pnp.where(share == 1, last, (first + share * (last - first)).astype(times.dtype))


def unsolved(y: Array, times: Array) -> Array:
    return pnp.full((*times.shape, *y.shape), pnp.nan, y.dtype).at[0].set(y)


def probe_like(x: Array) -> Array:
    """A direction that no system is likely to treat specially."""
    return pnp.cos(pnp.arange(x.size) ** 1.5).reshape(x.shape).astype(x.dtype)
