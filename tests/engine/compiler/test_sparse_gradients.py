"""A step that updates a few elements of an array does not pass over it all in reverse mode."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax
from tests.composition.oracles import assert_close, differences

X = np.random.default_rng(0).uniform(size=70)


def pair(i):
    return pnp.array([i - 1, i])


UPDATES = {
    "max": lambda i, x: x.at[i].max(0.9 * x[i - 1]),
    "min of a pair": lambda i, x: x.at[pair(i)].min(1.1 * x[pair(i)[::-1]]),
    "a pair": lambda i, x: x.at[pair(i)].set(pnp.sin(x[pair(i)[::-1]])),
    "a read of the old array": lambda i, x: x.at[i].set(0.5 * x[i - 1]).at[0].add(0.1 * x[i]),
    "one place twice": lambda i, x: x.at[pair(i) // 2].set(pnp.sin(x[pair(i)])),
}


@pytest.mark.parametrize("name", UPDATES)
def test_the_gradient_of_a_few_updates_a_step(name):
    def total(x):
        return (lax.fori_loop(1, len(X), UPDATES[name], x) ** 2).sum()

    report = plait.explain(plait.grad(total))(X)
    inside = [step.description for step in report.steps if step.depth]
    assert not [description for description in inside if str(len(X)) in description]
    assert_close(plait.jit(plait.grad(total))(X), differences(plait.jit(total), X), 1e-7)


def test_ties_in_a_sparse_maximum_share_the_slope():
    def total(x, updates):
        return x.at[pnp.array([3, 3, 5, 5])].max(updates).sum()

    by_x, by_updates = plait.grad(total, (0, 1))(pnp.ones(70), pnp.array([1.0, 1.0, 2.0, 0.0]))
    assert_close(by_x[2:6], [1, 1 / 3, 1, 0])
    assert_close(by_updates, [1 / 3, 1 / 3, 1, 0])
