"""Random loops over windows of large arrays, against NumPy. `PLAIT_ARRAY_PROGRAMS` runs more."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax

SHAPES = [(90,), (23, 41), (70, 3), (4, 50), (9, 10, 21), (300, 270)]
STEPS = 3


def draw_program(rng):
    """Each statement sets or adds to a window of one of three arrays, from windows of them."""
    shape = SHAPES[rng.integers(len(SHAPES))]
    margins = rng.integers(0, 3, len(shape))

    def window():
        starts = rng.integers(0, margins + 1)
        return tuple(slice(s, s + n - m) for s, n, m in zip(starts, shape, margins, strict=True))

    def statement():
        terms = [(rng.integers(3), window(), rng.choice([1, -1, 0.3])) for _ in range(3)]
        return rng.integers(3), window(), rng.choice(["set", "add", "add", "pad"]), terms

    return shape, [statement() for _ in range(rng.integers(1, 5))]


def advance(statements, xp, write, arrays):
    arrays = list(arrays)
    for target, window, verb, terms in statements:
        first, second, third = (arrays[k][part] * weight for k, part, weight in terms)
        old = xp.zeros_like(arrays[target]) if verb == "pad" else arrays[target]
        arrays[target] = write(old, window, verb, (first + second) / 2 + xp.sin(third))
    return tuple(arrays)


def write_in_numpy(old, window, verb, values):
    new = old.copy()
    new[window] = values + (old[window] if verb == "add" else 0)
    return new


def write_in_plait(old, window, verb, values):
    return old.at[window].add(values) if verb == "add" else old.at[window].set(values)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLAIT_ARRAY_PROGRAMS", "12"))))
def test_a_loop_over_windows_and_its_gradient(seed):
    rng = np.random.default_rng(seed)
    shape, statements = draw_program(rng)
    start, direction, weights = rng.normal(size=(3, 3, *shape))

    def in_numpy(arrays):
        for _ in range(STEPS):
            arrays = advance(statements, np, write_in_numpy, arrays)
        return np.stack(arrays)

    def score(arrays):
        step = lambda _, state: advance(statements, pnp, write_in_plait, state)  # noqa: E731
        end = pnp.stack(lax.fori_loop(0, STEPS, step, tuple(arrays)))
        return pnp.sum(end * weights), end

    slope, end = plait.jit(plait.grad(score, has_aux=True))(start)
    assert_allclose(end, in_numpy(start), atol=1e-10)
    exact_change = in_numpy(start + 1e-30j * direction).imag * 1e30
    assert_allclose(np.sum(slope * direction), np.sum(exact_change * weights), rtol=1e-8)
