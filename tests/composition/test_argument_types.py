"""Weak types, static arguments and escaped values."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax
from tests.composition.oracles import assert_close


def test_python_scalar_carries_adopt_the_dtype_that_reaches_them_late():
    """In a delay line started from Python zeros, float32 spreads one slot per step."""
    signal = np.arange(1, 7, dtype=np.float32)

    def shift(slots, x):
        return (x, *slots[:-1]), None

    slots, _ = plait.jit(lambda xs: lax.scan(shift, (0.0, 0.0, 0.0, 0.0), xs))(signal)
    assert [slot.dtype for slot in slots] == [np.float32] * 4
    assert_close([float(slot) for slot in slots], [6.0, 5.0, 4.0, 3.0])


def test_static_arguments_that_are_equal_but_of_different_type():
    """1, 1.0 and True compare equal in Python but each gets its own compiled function."""
    fill = plait.jit(lambda value: pnp.full((2,), value), static_argnums=0)
    for value in (1, 1.0, True, 1):
        assert fill(value).dtype == np.full((2,), value).dtype


def test_value_escaping_from_an_inner_derivative_is_an_error():
    """Using a value smuggled out of a finished jvp raises rather than giving a wrong slope."""
    stash = []

    def inner(y):
        stash.append(y * y)
        return stash[-1]

    def outer(x):
        _, slope = plait.jvp(inner, (x,), (1.0,))
        return slope * stash[-1]

    with pytest.raises((TypeError, ValueError, RuntimeError), match=r"(?i)trace|escape|leak"):
        plait.jit(plait.grad(outer))(2.0)


def test_a_linear_function_of_integers_is_transposed():
    counts = np.array([1, 2, 3])
    (found,) = plait.linear_transpose(lambda v: 2 * pnp.cumsum(v), counts)(counts)
    assert found.tolist() == [12, 10, 6]
