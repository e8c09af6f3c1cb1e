"""What reverse mode keeps for its backward pass: the leaves of the pullback."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax
from tests.composition.oracles import sample

WIDTH, STEPS = 500, 400
START = 0.5 * sample(0, WIDTH)


def saved_and_slope(f, x=START):
    """How many numbers the pullback of the scalar `f` holds, and whether its slope is right."""
    pullback = plait.vjp(plait.jit(f), x)[1]
    direction, compiled = sample(1, *x.shape), plait.jit(f)
    expected = (compiled(x + 1e-6 * direction) - compiled(x - 1e-6 * direction)) / 2e-6
    assert_allclose(np.vdot(pullback(1.0)[0], direction), expected, rtol=1e-6)
    return sum(leaf.size for leaf in plait.tree.leaves(pullback))


def write_next(i, buffer):
    return buffer.at[i + 1].set(pnp.sin(buffer[i]) * buffer[i + 1] + 0.3)


def write_window(i, buffer):
    window = lax.dynamic_slice(buffer, (i,), (3,))
    return lax.dynamic_update_slice(buffer, pnp.sin(window) * window[0] + 0.3, (i + 1,))


def write_sometimes(i, buffer):
    return lax.cond(buffer[i] > 0, lambda: write_next(i, buffer), lambda: buffer)


def write_in_inner_loop(i, buffer):
    return lax.fori_loop(i, i + i % 3, write_next, buffer)


def write_in_call(i, buffer):
    return plait.jit(write_next)(i, buffer)


@pytest.mark.parametrize(
    "step", [write_next, write_window, write_sometimes, write_in_inner_loop, write_in_call]
)
def test_a_buffer_that_is_updated_in_part_is_not_saved_whole(step):
    def total(x):
        return pnp.sum(lax.fori_loop(0, STEPS, step, x) ** 2)

    assert saved_and_slope(total) < 20 * (WIDTH + STEPS)
    copies = [s for s in plait.explain(plait.grad(total))(START).steps if s.kind == "copy"]
    assert not [s for s in copies if s.depth and str(WIDTH) in s.description]


def substitute(i, x):
    return x.at[i].set(0.3 + x[i] * (x @ x) / WIDTH)


def write_twice(i, x):
    grid = x.at[pnp.array([i, i, 3])].add(0.1 * pnp.roll(x, 1) @ x / WIDTH)
    return lax.dynamic_update_slice(grid, (grid @ x / WIDTH) * grid[:2], (i,))


@pytest.mark.parametrize("step", [substitute, write_twice])
def test_a_buffer_that_is_read_whole_is_saved_as_its_writes(step):
    def total(x):
        return pnp.sum(lax.fori_loop(0, STEPS, step, x) ** 2)

    assert saved_and_slope(total) < 20 * (WIDTH + STEPS)
    assert saved_and_slope(lambda x: plait.grad(total)(x) @ START) < 60 * (WIDTH + STEPS)


def relax(x):
    return x + 0.01 * (1 - x * x) / (2 + x * x) ** 2


LOOPS = {
    "scan": lambda x, **saving: lax.scan(lambda c, _: (relax(c), c[0]), x, length=STEPS, **saving)[
        0
    ],
    "fori_loop": lambda x, **saving: lax.fori_loop(
        0, STEPS + (x[0] > 9), lambda _, c: relax(c), x, **saving
    ),
    "while_loop": lambda x, **saving: lax.while_loop(
        lambda s: s[0] < STEPS, lambda s: (s[0] + 1, relax(s[1])), (0, x), **saving
    )[1],
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_saves_one_carry_a_step_or_a_square_root_of_them(name):
    assert saved_and_slope(lambda x: LOOPS[name](x).sum()) < 1.05 * WIDTH * STEPS
    assert saved_and_slope(lambda x: LOOPS[name](x, checkpoint=True).sum()) < 2 * WIDTH * STEPS**0.5


def test_a_linear_loop_saves_no_carry():
    assert (
        saved_and_slope(lambda x: lax.fori_loop(0, STEPS, lambda _, c: 0.99 * c[::-1], x)[0])
        < 3 * WIDTH
    )


def test_a_checkpoint_saves_only_its_arguments():
    def deep(x):
        return relax(relax(relax(x))).sum()

    assert saved_and_slope(plait.checkpoint(deep)) < 2.5 * WIDTH < saved_and_slope(deep) / 3


def test_a_captured_matrix_is_saved_once():
    def recur(matrix):
        return lax.fori_loop(0, STEPS, lambda _, h: 1 / (1 + (matrix @ h) ** 2), pnp.ones(40)).sum()

    assert saved_and_slope(recur, 0.1 * sample(2, 40, 40)) < 3 * 40 * 40 + 2 * 40 * STEPS
