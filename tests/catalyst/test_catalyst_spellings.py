"""Programs as they are written for Catalyst."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import catalyst
from plait.catalyst import accelerate, grad, jacobian, pure_callback, qjit

MATRIX = np.array([[0.1, 0.2], [0.3, 0.4]])
X = np.array([0.1, 0.2])


def expm_jacobian(matrix):
    directions = np.eye(4).reshape(4, 2, 2)
    columns = [scipy.linalg.expm_frechet(matrix, d, compute_expm=False) for d in directions]
    return np.moveaxis(columns, 0, -1).reshape(2, 2, 2, 2)


def with_jax_pullback(function, like):
    @pure_callback
    def callback(*args) -> like:
        return function(*args)

    @callback.fwd
    def _(*args):
        return accelerate(lambda *x: jax.vjp(function, *x))(*args)

    @callback.bwd
    def _(pullback, cotangent):
        return accelerate(pullback)(cotangent)

    return callback


@pytest.mark.parametrize("peer_first", [False, True])
def test_callback_with_a_jax_pullback_as_residual(peer_first, x64):
    expm = with_jax_pullback(jax.scipy.linalg.expm, jax.ShapeDtypeStruct((2, 2), np.float64))
    runs = [qjit(jacobian(lambda x: expm(x))), jax.jacobian(jax.scipy.linalg.expm)]
    for run in reversed(runs) if peer_first else runs:
        assert_allclose(run(MATRIX), expm_jacobian(MATRIX), rtol=1e-12)


@pytest.mark.parametrize("wrap", [lambda f: f, qjit], ids=["eager", "qjit"])
def test_a_jax_pullback_under_every_transformation(wrap, x32):
    sine = with_jax_pullback(jnp.sin, float)

    def twice(x):
        return catalyst.for_loop(0, 2, 1)(lambda i, y: sine(y))(x)

    def everything(x):
        first = [plait.vmap(d(sine))(x) for d in (grad, plait.jacfwd)]
        return plait.vmap(sine)(x), *first, plait.vmap(grad(grad(sine)))(x), grad(twice)(x[0])

    chained = np.cos(np.sin(X[0])) * np.cos(X[0])
    expected = np.sin(X), np.cos(X), np.cos(X), -np.sin(X), chained
    for got, wanted in zip(wrap(everything)(X), expected, strict=True):
        assert_allclose(got, wanted, rtol=1e-13)


def test_result_types_of_callbacks():
    @pure_callback
    def pair(x) -> "tuple[float, int]":
        return np.median(x), len(x)

    @pure_callback
    def named(x, *, mode) -> {"y": jax.core.ShapedArray([2], complex)}:  # noqa: F821
        return {"y": getattr(np.fft, mode)(x)}

    largest = pure_callback(np.max, result_type=float)
    (middle, count), spectrum, top = qjit(lambda x: (pair(x), named(x, mode="fft"), largest(x)))(X)
    assert_allclose([middle, count, top, *spectrum["y"]], [0.15, 2, 0.2, 0.3, -0.1])
    with pytest.raises(plait.ArgumentError, match="type of the callback's result"):
        pure_callback(lambda x: x)
    with pytest.raises(plait.ArgumentError, match="no shape and dtype"):
        pure_callback(np.sin, np.ndarray)


def test_rules_of_a_callback_with_two_arguments():
    @pure_callback
    def f(x, y) -> float:
        return np.sin(x) * y

    with pytest.raises(plait.DerivativeError, match="pure_callback has no derivative"):
        grad(f)(1.0, 2.0)
    f.fwd(lambda x, y: (f(x, y), (pnp.cos(x) * y, pnp.sin(x))))
    with pytest.raises(plait.DerivativeError, match="no bwd rule"):
        grad(f)(1.0, 2.0)
    f.bwd(lambda slopes, dy: (slopes[0] * dy, slopes[1] * dy))
    assert_allclose(qjit(grad(f, argnums=[0, 1]))(1.0, 2.0), [2 * np.cos(1), np.sin(1)])


def test_finite_differences_need_no_rule():
    square = pure_callback(np.square, plait.ShapeDtypeStruct((2,), float))

    @qjit
    def derivatives(x):
        return (
            jacobian(square, method="fd", h=0.5)(x),
            catalyst.value_and_grad(lambda v, n: n * square(v).sum(), method="fd")(x, 3)[1],
            jacobian(grad(lambda v: square(v).sum(), method="fd", h=0.5), method="fd", h=0.5)(x),
            catalyst.jvp(square, [x], [x], method="fd")[1],
        )

    coarse, fine, second, pushed = derivatives(X)
    assert_allclose(coarse, np.diag(2 * X + 0.5))
    assert_allclose(fine, 6 * X, rtol=1e-6)
    assert_allclose(second, 2 * np.eye(2), atol=1e-12)
    assert_allclose(pushed, 2 * X**2, rtol=1e-6)
    with pytest.raises(plait.ArgumentError, match="method"):
        grad(square, method="best")


def test_jvp_and_vjp():
    def f(n, x):
        return pnp.stack([pnp.sin(x[n]), x[0] * x[1]])

    slopes = np.array([[np.cos(X[0]), 0], [X[1], X[0]]])
    direction = np.array([0.3, 0.6])
    value, pushed = catalyst.jvp(f, [0, X], [direction], argnums=[1])
    _, (pulled,) = qjit(lambda x: catalyst.vjp(f, [0, x], [direction], argnums=1))(X)
    assert_allclose(value, [np.sin(0.1), 0.02])
    assert_allclose(pushed, slopes @ direction)
    assert_allclose(pulled, direction @ slopes)
    with pytest.raises(plait.ShapeError, match="expected 1 cotangents"):
        catalyst.vjp(pnp.sin, [X], [X, X])


def test_loops_branches_and_decorators_with_options():
    @qjit(static_argnums=1, autograph=True, keep_intermediate=False)
    @catalyst.vmap(in_axes=(0, None))
    def collatz_steps(n, limit):
        @catalyst.while_loop(lambda n, steps: (n > 1) & (steps < limit))
        def run(n, steps):
            @catalyst.cond(n % 2 == 0)
            def following():
                return n // 2

            @following.otherwise
            def following():
                return 3 * n + 1

            return following(), steps + 1

        return run(n, 0)[1]

    assert collatz_steps(np.array([1, 6, 27]), 100).tolist() == [0, 8, 100]
    with pytest.raises(plait.UnsupportedError, match="Give the device a seed"):
        qjit(seed=1)


@pytest.mark.parametrize("axes", [{0: "n"}, ("n",), (("n",), ()), ({0: "n"}, None)], ids=str)
def test_abstracted_axes_trace_once(axes):
    traces = []

    @qjit(abstracted_axes=axes)
    def total(x, scale):
        traces.append(x)
        return scale * x.sum()

    assert [total(np.ones((n, 2)), 2.0) for n in (1, 5)] == [4, 20]
    assert len(traces) == 1


def test_jax_can_transform_a_compiled_function(x64):
    power = qjit(lambda x, n: np.ones(n).sum() * x**n, static_argnums=1)
    assert_allclose(jax.jit(jax.vmap(jax.grad(lambda x: power(x, 3))))(X), 9 * X**2)
    for sine in (accelerate(jnp.sin), with_jax_pullback(jnp.sin, float)):
        assert_allclose(jax.grad(sine)(1.0), np.cos(1.0))
