"""Steps run in any order only if nothing but a fold reads their carries, not even as a size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax

X = np.linspace(0, 1, 300)
READERS = {
    "shape": lambda k: pnp.ones(k).sum(),
    "range": lambda k: pnp.arange(k + 1).sum(),
    "steps": lambda k: lax.fori_loop(0, k, lambda _, x: x + 0.5, 0.0),
    "length": lambda k: lax.scan(lambda x, _: (x + 0.5, None), 0.0, length=k)[0],
    "branch": lambda k: lax.cond(X[0] < 1, lambda: pnp.ones(k).sum(), lambda: 0.0),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("following", [lambda k: k + 1, lambda k: 3])
def test_a_counter_that_serves_as_a_size_keeps_its_steps_in_order(reader, following):
    def function(start):
        return lax.scan(lambda k, _: (following(k), READERS[reader](k)), start, length=40)[1]

    expected, k = [], 2
    for _ in range(40):
        expected.append(READERS[reader](k))
        k = following(k)
    assert_allclose(plait.jit(function)(2), expected)


def test_work_on_hundreds_of_arrays_is_cut_into_several_loops():
    def function(xs):
        doubled = [2 * x for x in xs]
        return [x + 1 for x in doubled], sum(doubled), sum(x.max() for x in xs)

    xs = [X + k for k in range(70)]
    assert len(plait.explain(function)(xs).kernels) > 1
    plait.tree.map(assert_allclose, plait.jit(function)(xs), function(xs))
