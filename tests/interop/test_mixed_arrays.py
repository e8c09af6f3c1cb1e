"""Arrays of plait and of JAX, in each other's functions."""

import subprocess
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait
import plait.numpy as pnp

pytestmark = pytest.mark.usefixtures("x32")


def test_arithmetic_gives_an_array_of_the_left_operands_library():
    ours, theirs = pnp.arange(3, dtype=np.float32), jnp.ones(3)
    assert isinstance(ours - theirs, plait.Array)
    assert isinstance(theirs - ours, jax.Array)
    assert_array_equal([ours - theirs, theirs - ours], [[-1, 0, 1], [1, 0, -1]])


def test_jaxs_functions_and_transformations_take_plaits_arrays():
    x = pnp.array([-1.0, 2.0])
    results = jnp.abs(x), jax.grad(lambda v: v @ v)(x), jax.jit(lambda s: x * s)(3.0)
    assert_array_equal(results, [[1, 2], [-2, 4], [-3, 6]])


@pytest.mark.parametrize("modules", ["plait, jax", "jax, plait"])
def test_either_library_may_be_imported_first(modules):
    program = f"import {modules}; assert jax.numpy.abs(plait.numpy.array(-2.0)) == 2"
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


def test_a_tracer_of_one_library_in_the_other_points_to_the_bridge():
    with pytest.raises(plait.ConcretizationError, match="as_jax"):
        jax.grad(plait.jit(pnp.sin))(1.0)
    with pytest.raises(plait.ConcretizationError, match="from_jax"):
        plait.jit(lambda x: jnp.sin(x))(1.0)


@pytest.mark.parametrize("transform", [plait.jit, plait.grad, plait.vmap])
def test_an_equinox_module_points_to_the_bridge(transform, monkeypatch):
    equinox = types.SimpleNamespace(Module=type("Module", (), {}))
    monkeypatch.setitem(sys.modules, "equinox", equinox)
    with pytest.raises(plait.DTypeError, match=r"plait\.interop\.enable"):
        transform(lambda model: 1.0)(equinox.Module())
