"""The names that programs written for JAX rely on."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp


@pytest.mark.parametrize("transform", [plait.jit, plait.grad])
def test_no_attribute_of_a_traced_array_hides_a_method(transform):
    def inspected(x):
        methods = [name for name in dir(plait.Array) if callable(getattr(plait.Array, name))]
        assert [name for name in methods if not callable(getattr(x, name))] == []
        return x.var() + x.trace()

    transform(inspected)(np.eye(3))


def test_only_narrow_dtypes_are_missing_from_jax_numpy():
    jnp = pytest.importorskip("jax.numpy")
    missing = [name for name in dir(jnp) if not name.startswith("_") and not hasattr(pnp, name)]
    newer_than_jax_0_10 = {"bcomplex32", "complex32"}
    dtypes = [np.dtype(getattr(jnp, name)) for name in set(missing) - newer_than_jax_0_10]
    assert all(dtype.itemsize <= 2 for dtype in dtypes)
