"""Functions to export."""

from typing import NamedTuple

import numpy as np

import plait
import plait.numpy as pnp
from plait import lax

MOVE, SEE = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)


class Belief(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray


state, reading = Belief(np.zeros(4), np.eye(4)), np.ones(2)


def step(state, reading):
    mean, covariance = MOVE @ state.mean, MOVE @ state.covariance @ MOVE.T + 0.01 * np.eye(4)
    gain = pnp.linalg.solve(SEE @ covariance @ SEE.T + 0.5 * np.eye(2), SEE @ covariance).T
    return Belief(mean + gain @ (reading - SEE @ mean), covariance - gain @ SEE @ covariance)


def square_root(a):
    return lax.while_loop(lambda x: abs(x * x - a) > 1e-12, lambda x: (x + a / x) / 2, a)


slope = plait.grad(square_root)


@plait.jit(dynamic_axes={"rows": ("n", None)})
def above(rows, index):
    """The rows that start higher than row `index`, and the sum of each row."""
    return rows[rows[:, 0] > rows[index, 0]], rows.sum(axis=1)


def noisy(x):
    plait.debug.print("{}", x)
    return x
