"""Loops whose carries change their size. The oracle is the same code, run by NumPy and Python."""

from types import SimpleNamespace

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import catalyst, lax
from tests.composition.generator.vocabulary import IN_NUMPY
from tests.composition.oracles import MODES, assert_close, budget_of, differences

IN_PYTHON = SimpleNamespace(**IN_NUMPY)
# The examples take different numbers of steps, and have different sizes.
EXAMPLES = np.array([[0.7, 0.4, 9.0, 0.9, -0.3, 3.1], [0.9, -0.2, 1.1, -0.8, 0.6, -1.3]])
X, DIRECTION = EXAMPLES[0], np.array([0.3, 1.0, -0.6, 0.2, 0.5, -0.4])


def clipping(xp, lax, x):
    kept = lax.while_loop(lambda v: v.max() > 2 * v.mean(), lambda v: v[v < v.max()], x[x > 0])
    return (kept**3).sum()


def polynomial(xp, lax, x):
    def times_factor(p, root):
        return xp.append(p, 0.0) - root * xp.concatenate([xp.zeros(1), p]), p[-1]

    coefficients, constants = lax.scan(times_factor, xp.ones(1), x / 4, reverse=True)
    return coefficients[2] + constants[0]


def pyramid(xp, lax, x):
    def halve(state):
        image, energy = state
        return image[::2, ::2] * image[0, 1], energy + image.sum()

    return lax.while_loop(lambda s: s[0].shape[0] > 1, halve, (xp.outer(x, x) / 9, 0.0))[1]


def stack(xp, lax, x):
    def step(i, items):
        return lax.cond(x[i] > 0, lambda v: xp.append(v, x[i] * x[0]), lambda v: v[:-1], items)

    return (lax.fori_loop(0, 6, step, xp.zeros(0)) ** 2).sum()


def points_with_weights(xp, lax, x):
    def step(i, state):
        points, weights = state
        is_kept = points * weights < 2 - 0.5 * i
        return points[is_kept] * weights[is_kept] + 0.1, weights[is_kept]

    points, weights = lax.fori_loop(0, 3, step, (x, x[::-1] / 2))
    return points @ weights


def growth_in_an_inner_loop(xp, lax, x):
    def extend(i, rows):
        return lax.fori_loop(0, i, lambda j, r: xp.vstack([r, r[-1] * x[j]]), rows)[1 * (i > 1) :]

    return lax.fori_loop(0, 4, extend, x[None, :2]).sum()


LOOPS = [clipping, polynomial, pyramid, stack, points_with_weights, growth_in_an_inner_loop]


def both_forms(loop):
    return lambda x: loop(pnp, lax, x), lambda x: loop(np, IN_PYTHON, x)


@pytest.mark.parametrize("loop", LOOPS)
def test_values_and_slopes_for_examples_with_sizes_of_their_own(loop):
    f, oracle = both_forms(loop)
    values, slopes = [oracle(x) for x in EXAMPLES], [differences(oracle, x) for x in EXAMPLES]

    def transformed(xs):
        total = plait.grad(lambda xs: plait.vmap(f)(xs).sum())
        return plait.vmap(f)(xs), plait.jacfwd(f)(xs[0]), total(xs)

    found = plait.jit(transformed)(EXAMPLES)
    for pair in zip(found, (values, slopes[0], slopes), strict=True):
        assert_close(*pair, 1e-7)
    assert_close(plait.grad(f)(X), slopes[0], 1e-7)


@pytest.mark.parametrize("loop", [clipping, polynomial, stack])
def test_reverse_mode_twice(loop):
    f, oracle = both_forms(loop)
    expected = differences(lambda x: differences(oracle, x, 1e-4) @ DIRECTION, X, 1e-4)
    assert_close(plait.jit(plait.grad(lambda x: plait.grad(f)(x) @ DIRECTION))(X), expected, 1e-5)


def test_checkpoints_of_a_carry_that_grows_and_shrinks():
    def tide(xp, lax, x):
        def step(i, v):
            v = xp.append(v * (1 + 0.01 * v[-1]), x[i % 6] / 9)
            return lax.cond(i % 7 == 6, lambda v: v[::2], lambda v: v, v)

        return lax.fori_loop(0, 60, step, x[:1]).sum()

    f, oracle = both_forms(tide)
    with budget_of(0):
        assert_close(plait.jit(plait.grad(f))(X), differences(oracle, X), 1e-7)


@MODES
def test_the_last_carry_leaves_with_its_size(wrap):
    def doubled(count):
        return lax.fori_loop(0, count, lambda _, v: pnp.concatenate([v, 1 - v]), pnp.zeros(1, int))

    assert wrap(doubled)(3).tolist() == [0, 1, 1, 0, 1, 0, 0, 1]
    assert wrap(doubled)(0).tolist() == [0]
    with pytest.raises(plait.RaggedError):
        wrap(plait.vmap(doubled))(pnp.array([1, 2]))


def test_a_carry_that_keeps_its_shape_keeps_a_static_size():
    def step(_, state):
        return pnp.append(state[0], state[1][0]), state[1] * len(state[1])

    def run():
        grown, fixed = lax.fori_loop(0, 3, step, (pnp.zeros(0), pnp.ones(2)))
        assert fixed.type.shape == (2,)
        return grown

    assert plait.jit(run)().tolist() == [1, 2, 4]


def test_errors_name_the_carry():
    with pytest.raises(plait.ShapeError, match="keeps its dtype and its number of axes"):
        lax.fori_loop(0, 3, lambda _, v: v[None], pnp.ones(2))
    with pytest.raises(plait.PlaitError) as caught:
        lax.fori_loop(0, 3, lambda _, s: {"a": pnp.append(s["a"], len(s["a"]))}, {"a": X})
    assert "carry['a'] changes its size" in "".join(caught.value.__notes__)
    with pytest.raises(plait.RaggedError):
        lax.scan(lambda v, _: (v[1:], v), X, length=3)


def test_the_option_of_catalyst_is_accepted():
    grow = catalyst.for_loop(0, 3, 1, allow_array_resizing=True)(lambda i, v: pnp.append(v, i))
    halve = catalyst.while_loop(lambda v: v.size > 2, allow_array_resizing=True)(lambda v: v[::2])
    assert catalyst.qjit(lambda v: halve(grow(v)))(pnp.array([7, 8])).tolist() == [7, 2]
