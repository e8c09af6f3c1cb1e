"""Corners in which NumPy, or else JAX, says what the result is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp

GAP = np.array([1, 2, 3, np.nan, 5, 7, 11])
GRID, WEIGHTS = np.arange(6.0).reshape(2, 3), 1 + np.arange(6.0).reshape(3, 2)
COUNTER = np.array([2**30 + 1, 2**30 + 4, 2**30 + 1, 2**30 + 9, 2**30 + 3], np.int32)
AS_IN_NUMPY = {
    "gradient around a gap": (lambda xp, x: xp.gradient(x), GAP),
    "with even coordinates": (lambda xp, x: xp.gradient(x, np.arange(7) / 2), GAP),
    "with uneven coordinates": (lambda xp, x: xp.gradient(x, np.arange(7.0) ** 2), GAP),
    "of the second order": (lambda xp, x: xp.gradient(x, 2.0, edge_order=2), GAP),
    "even whole period": (lambda xp, x: xp.unwrap(x, period=4), COUNTER),
    "odd whole period": (lambda xp, x: xp.unwrap(x, period=5), COUNTER),
    "period and jump": (lambda xp, x: xp.unwrap(x, 7, period=6), COUNTER),
    "weights by axes": (lambda xp, x: xp.average(x, (1, 0), WEIGHTS), GRID),
    "view of a complex scalar": (lambda xp, x: x.view(np.uint64), np.array(1 + 2j, "c8")),
    "view as a complex scalar": (lambda xp, x: x.view(np.complex64), np.array(2.5)),
    "take by truth values": (lambda xp, x: xp.take(x, x > 2), GAP),
    "close to an integer": (lambda xp, x: xp.isclose(x, -1), np.uint8([255, 1])),
    "large less real": (lambda xp, x: xp.setdiff1d(x, np.array([0.0])), np.array([2**62 + 1, 0])),
    "grid of no slices": (lambda xp, x: xp.mgrid[()], GAP),
    "grid of a count": (lambda xp, x: xp.mgrid[0 : 4 : np.complex64(3j)].astype(float), GAP),
}


@pytest.mark.parametrize("name", AS_IN_NUMPY)
def test_as_in_numpy(name):
    function, x = AS_IN_NUMPY[name]
    expected = np.asarray(function(np, x))
    for found in (function(pnp, pnp.asarray(x)), plait.jit(lambda x: function(pnp, x))(x)):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        (assert_allclose if found.dtype.kind == "f" else assert_array_equal)(found, expected)


def test_an_unsigned_counter_is_unwrapped_past_its_range():
    assert pnp.unwrap(np.uint8([200, 250, 20, 130]), period=256).tolist() == [200, 250, 276, 386]


def test_sets_are_padded_as_in_jax():
    a, b = pnp.array([4, 7, 9]), pnp.array([7, 8])
    assert pnp.setdiff1d(a, b, size=3).tolist() == [4, 9, 0]
    assert pnp.setxor1d(a, b, size=4).tolist() == [4, 8, 9, 4]
    assert pnp.setxor1d(a, a, size=1).tolist() == pnp.intersect1d(a, -a, size=1).tolist() == [0]
    found = pnp.intersect1d(a, b, return_indices=True, size=2)
    assert [x.tolist() for x in found] == [[7, 7], [1, 3], [0, 2]]


def test_without_a_signature_a_vectorized_function_returns_what_it_likes():
    found = pnp.vectorize(lambda x: {"row": x * pnp.arange(2), "half": x / 2})(pnp.array([3, 4]))
    assert (found["row"].tolist(), found["half"].tolist()) == ([[0, 3], [0, 4]], [1.5, 2])
