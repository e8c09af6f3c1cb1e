"""Functions with a batching rule of their own."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax
from plait.custom_batching import custom_vmap, sequential_vmap
from tests.composition.oracles import MODES, assert_close, sample

X = sample(0, 4, 3)


@custom_vmap
def sine(x):
    return pnp.sin(x)


@sine.def_vmap
def _(axis_size, in_batched, xs):
    """Another function, which shows where the rule is used."""
    assert (axis_size, in_batched) == (xs.shape[0], [True])
    return pnp.cos(xs), True


@MODES
def test_the_rule_serves_under_vmap_alone(wrap):
    assert_close(wrap(sine)(X), np.sin(X))
    assert_close(wrap(plait.vmap(sine, 1, 1))(X), np.cos(X))
    assert_close(wrap(plait.vmap(plait.vmap(plait.jit(sine))))(X), np.cos(X))
    in_loop = plait.vmap(lambda x: lax.fori_loop(0, 2, lambda _, y: sine(y), x))
    assert_close(wrap(in_loop)(X), np.cos(np.cos(X)))


@MODES
def test_derivatives(wrap):
    def forward(f):
        return lambda x: plait.jvp(f, (x,), (x,))

    expected = np.cos(X), -np.sin(X) * X
    assert_close(wrap(forward(plait.vmap(sine)))(X), expected)
    assert_close(wrap(plait.vmap(forward(sine)))(X), expected)
    assert_close(wrap(plait.grad(lambda x: plait.vmap(sine)(x).sum()))(X), -np.sin(X))
    assert_close(wrap(plait.grad(plait.grad(sine)))(0.3), -np.sin(0.3))


@MODES
def test_pytrees_shared_arguments_and_closures(wrap):
    def outer(scale, xs):
        @custom_vmap
        def f(pair):
            return {"sum": scale * (pair[0] + pair[1]), "second": pair[1]}

        @f.def_vmap
        def _(axis_size, in_batched, pair):
            assert in_batched == [(True, False)]
            return f.fun(pair), {"sum": True, "second": False}

        return plait.vmap(lambda x: f((x, 2.0)), out_axes={"sum": 0, "second": None})(xs)

    found = wrap(outer)(3.0, X[0])
    assert_close(found["sum"], 3 * (X[0] + 2))
    assert found["second"] == 2


def test_sequential_vmap():
    f = sequential_vmap(lambda x, y: (x @ y, x * y))
    found = plait.jit(plait.vmap(f, (0, None)))(X, X[0])
    assert_close(found[0], X @ X[0])
    assert_close(found[1], X * X[0])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda size, mapped, xs: xs, "must return a pair"),
        (lambda size, mapped, xs: ((xs, xs), (True, True)), "the result of the vmap rule"),
        (lambda size, mapped, xs: (xs, [True]), "out_batched"),
        (lambda size, mapped, xs: (xs[1:], True), "for all examples"),
    ],
)
def test_a_wrong_rule_is_named(rule, message):
    f = custom_vmap(pnp.sin)
    with pytest.raises(plait.ArgumentError, match="no batching rule yet"):
        f(X)
    f.def_vmap(rule)
    with pytest.raises(plait.PlaitError, match=message):
        plait.vmap(f)(X)
