"""Random chains of views, updates and joins, against NumPy. `PLAIT_ARRAY_PROGRAMS` runs more.

Views of earlier values are read at the end, so a write to memory that they share shows.
"""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax

LENGTH = 200
WINDOWS = (np.s_[1::2], np.s_[::-1], np.s_[2:-1], np.s_[:3], np.array([3, 1, 198]))


def written(array, index, values):
    if not isinstance(array, np.ndarray):
        return array.at[index].set(values)
    array = array.copy()
    array[index] = values
    return array


def repeated(step, array):
    if not isinstance(array, np.ndarray):
        return lax.fori_loop(0, 2, step, array)
    return step(1, step(0, array))


COMPUTED = (
    lambda xp, a, b: a / 2 + b,
    lambda xp, a, b: xp.cumsum(a) / LENGTH,
    lambda xp, a, b: repeated(lambda i, c: written(c, i, c[i + 1] + b[i]), a),
)
UPDATED = tuple(lambda xp, a, b, w=w: written(a, w, 2 * b[w]) for w in WINDOWS)
VIEWED = (
    lambda xp, a, b: a[::-1],
    lambda xp, a, b: a.reshape(2, -1).T.ravel(),
)
JOINED = (
    lambda xp, a, b: xp.pad(a, 1)[2:],
    lambda xp, a, b: xp.concatenate([a, b[:70]])[70:],
    lambda xp, a, b: xp.cumsum(xp.stack([a, b], 1))[::2] / LENGTH,
)


def run_program(seed, xp, x, y):
    draw, values, views = random.Random(seed), [x, y], []
    for family in 3 * (COMPUTED, UPDATED, VIEWED, JOINED):
        if draw.random() < 0.7:
            values.append(draw.choice(family)(xp, values[-1], draw.choice(values)))
            if draw.random() < 0.4:
                views.append(values[-1][1::2])
    last = values[-1]
    return last, sum((view * last[::2] for view in views), x[::2])


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLAIT_ARRAY_PROGRAMS", "24"))))
def test_a_chain_alone_and_in_a_map(seed):
    xs, ys = np.random.default_rng(seed).normal(size=(2, 3, LENGTH))
    expected = [run_program(seed, np, x, y) for x, y in zip(xs, ys, strict=True)]

    def chain(pair):
        return run_program(seed, pnp, *pair)

    alone = plait.jit(chain)((xs[0], ys[0]))
    mapped = plait.jit(lambda pairs: lax.map(chain, pairs))((xs, ys))
    for one, many, rows in zip(alone, mapped, zip(*expected, strict=True), strict=True):
        assert_allclose(one, rows[0], atol=1e-10)
        assert_allclose(many, rows, atol=1e-10)
