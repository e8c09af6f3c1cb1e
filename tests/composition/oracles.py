"""Comparisons and reference derivatives for the tests of composition."""

from contextlib import contextmanager

import numpy as np
import pytest

import plait

MODES = pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])


@contextmanager
def budget_of(count):
    """Reverse mode saves at most `count` bytes of a loop. `None` leaves the setting alone."""
    before = plait.config.checkpoint_budget
    plait.config.checkpoint_budget = before if count is None else count
    try:
        yield
    finally:
        plait.config.checkpoint_budget = before


def assert_close(actual, expected, tol=1e-10):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=tol, atol=tol, equal_nan=False)


def differences(f, x, step=1e-6):
    """Jacobian of a NumPy function by central differences, shaped f(x).shape + x.shape."""
    x = np.asarray(x, dtype=float)
    moves = step * np.eye(x.size).reshape(x.size, *x.shape)
    columns = np.stack([(f(x + move) - f(x - move)) / (2 * step) for move in moves], axis=-1)
    return columns.reshape(columns.shape[:-1] + x.shape)


def sample(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def close(actual, expected, tol=1e-7):
    """For an expected value that may come from differences."""
    assert_close(actual, expected, tol)
