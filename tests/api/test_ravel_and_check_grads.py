import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait
import plait.numpy as pnp
from plait import test_util
from plait.flatten_util import ravel_pytree


def test_ravel_restores_shapes_and_dtypes():
    value = {"b": np.arange(6, dtype="f4").reshape(2, 3), "a": (7, np.zeros((0, 2)))}
    vector, unravel = ravel_pytree(value)
    assert_array_equal(vector, [7.0, 0, 1, 2, 3, 4, 5], strict=True)
    for rebuild in (unravel, plait.jit(unravel)):
        plait.tree.map(lambda x, y: assert_array_equal(x, y, strict=True), rebuild(vector), value)
    with pytest.raises(plait.DTypeError, match="several dtypes"):
        unravel(vector.astype("f4"))
    with pytest.raises(plait.ShapeError, match="cannot unravel"):
        unravel(vector[1:])


def test_a_tree_of_one_dtype_takes_a_vector_of_any():
    assert ravel_pytree([1.0, 2.0])[1](np.array([1j, 2j]))[1] == 2j
    vector, unravel = ravel_pytree({"empty": None})
    assert vector.shape == (0,) and unravel(vector) == {"empty": None}


def test_ravel_with_run_time_sizes_and_gradients():
    def total(x):
        vector, unravel = ravel_pytree((x[x > 0], x))
        return unravel(vector**2)[0].sum()

    assert_array_equal(plait.jit(plait.grad(total))(np.array([1.0, -2, 3])), [2, 0, 6])


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_check_grads_accepts_true_derivatives(dtype):
    def f(params, count):
        return {"y": pnp.sin(params["x"]) * params["x"].conj() * count, "n": count + 1}

    test_util.check_grads(f, ({"x": np.array([0.3, 0.9], dtype)}, np.int8(2)), order=2)


@pytest.mark.parametrize("mode", ["fwd", "rev"])
def test_check_grads_finds_a_wrong_second_derivative(mode):
    @plait.custom_jvp
    def square(x):
        return x * x

    square.defjvps(lambda dx, _, x: 2 * plait.lax.stop_gradient(x) * dx)
    test_util.check_grads(square, (1.5,), order=1, modes=[mode])
    with pytest.raises(AssertionError, match="of square"):
        test_util.check_grads(square, (1.5,), order=2, modes=[mode])


def test_single_checks_find_wrong_rules():
    with pytest.raises(AssertionError, match="tangent"):
        test_util.check_jvp(np.sin, lambda x, dx: (np.sin(x[0]), dx[0]), (1.0,))
    with pytest.raises(AssertionError, match="cotangent"):
        test_util.check_vjp(np.sin, lambda x: (np.sin(x), lambda w: (w,)), (1.0,))
    with pytest.raises(plait.ArgumentError):
        test_util.check_grads(pnp.sin, (1.0,), order=1, modes=["forward"])
