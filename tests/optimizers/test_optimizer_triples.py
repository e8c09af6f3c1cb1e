"""`example_libraries.optimizers` takes the steps that JAX's does."""

import numpy as np
import pytest

import plait
from plait.example_libraries import optimizers


def descend(library, name, options):
    schedule = library.exponential_decay(0.1, decay_steps=3, decay_rate=0.5)
    init, update, get_params = getattr(library, name)(schedule, **options)
    state = init([np.array([1.0, -2.0]), np.array(0.5)])
    for step in range(5):
        gradients = library.clip_grads([x**3 for x in get_params(state)], 5.0)
        state = update(step, gradients, state)
    return np.hstack([*get_params(state), library.l2_norm(get_params(state))])


@pytest.mark.parametrize("name", ["sgd", "momentum", "nesterov", "rmsprop", "adam"])
def test_parity(name):
    theirs = pytest.importorskip("jax.example_libraries.optimizers")
    options = {"mass": 0.8} if name in ("momentum", "nesterov") else {}
    with pytest.importorskip("jax").enable_x64(True):
        expected = descend(theirs, name, options)
    np.testing.assert_allclose(descend(optimizers, name, options), expected, rtol=1e-12)


def test_the_state_can_be_a_carry():
    init, update, get_params = optimizers.sgd(0.25)
    state = plait.lax.fori_loop(0, 3, lambda i, s: update(i, 2 * get_params(s), s), init(8.0))
    assert get_params(state) == 1
