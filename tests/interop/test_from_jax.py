"""JAX functions under plait's transformations, with JAX left in its default 32 bits."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax
from plait.interop import from_jax

pytestmark = pytest.mark.usefixtures("x32")
MODES = pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])
X = np.array([0.3, -1.2, 2.0])


@from_jax
def wave(x, scale=1.0):
    return scale * jnp.sin(x)


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-13, atol=1e-15, strict=True)


@MODES
def test_transformations_compose_in_double_precision(wrap):
    def everything(x):
        return (
            wave(x, scale=2.0),
            plait.vmap(plait.grad(wave, (0, 1)), (0, None))(x, 2.0),
            plait.jvp(wave, (x,), (x,))[1],
            plait.hessian(lambda v: wave(v).sum())(x),
            plait.grad(plait.grad(plait.grad(wave)))(x[0]),
        )

    value, (by_x, by_scale), pushed, curvature, third = wrap(everything)(X)
    close(value, 2 * np.sin(X))
    close(by_x, 2 * np.cos(X))
    close(by_scale, np.sin(X))
    close(pushed, X * np.cos(X))
    close(curvature, np.diag(-np.sin(X)))
    close(third, -np.cos(X[0]))
    assert not jax.config.jax_enable_x64
    assert jnp.ones(1).dtype == np.float32


def test_it_is_traced_once_and_becomes_plaits_own_program():
    traces = []

    def double(x):
        traces.append(x)
        return 2 * x

    batched = plait.vmap(plait.grad(from_jax(double)))
    for run in (batched, plait.jit(batched), plait.vmap(plait.grad(from_jax(double)))):
        close(run(X), np.full(3, 2.0))
    assert len(traces) == 1
    explained = plait.explain(lambda x: plait.vmap(from_jax(double))(x + 1).sum())(np.ones(500))
    assert (explained.callbacks, str(explained.fused).count("nest[")) == ([], 1)


def test_for_a_device_jax_is_called_once_for_all_examples():
    on_device = plait.vmap(from_jax(jnp.sin, device=jax.devices()[0]))
    close(plait.jit(plait.grad(lambda x: on_device(x).sum()))(X), np.cos(X))
    explained = plait.explain(on_device)(np.ones(500))
    assert (explained.callbacks, explained.loops) == (["jax_call"], [])


def test_only_an_equation_without_a_rule_is_called_back():
    matrix = np.random.default_rng(0).normal(size=(4, 4))
    reduced = from_jax(lambda a: jnp.sin(jax.scipy.linalg.hessenberg(2 * a)))
    assert_allclose(reduced(matrix), np.sin(scipy.linalg.hessenberg(2 * matrix)), atol=1e-12)
    explained = plait.explain(reduced)(matrix)
    assert (explained.callbacks, "sin" in str(explained.program)) == (["jax_call"], True)
    with pytest.raises(plait.DerivativeError, match="JAX cannot take this derivative"):
        plait.grad(lambda a: reduced(a).sum())(matrix)


def test_errors_and_loops_name_the_line_in_the_jax_function():
    def decay(x):
        return jax.lax.scan(lambda c, r: (c / 2 + r, c), 0.0, x)[0]

    loop = plait.explain(from_jax(decay))(np.ones(500))
    assert f"test_from_jax.py:{decay.__code__.co_firstlineno + 1}" in str(loop)


def test_reverse_mode_through_a_loop_of_calls():
    def iterated(x):
        return lax.while_loop(lambda y: y > 0.8, wave, x)

    close(plait.jit(plait.grad(iterated))(1.0), np.cos(np.sin(1.0)) * np.cos(1.0))


def test_trees_static_leaves_integers_and_weak_numbers():
    @from_jax
    def pick(table, mode, *, scale):
        index = table["x"].argmax() if mode == "largest" else table["x"].argmin()
        return {"value": scale * table["x"][index], "index": index, "mode": mode, "none": None}

    table = {"x": X.astype(np.float32)}
    found = pick(table, "smallest", scale=2.0)
    assert (found["index"], found["mode"], found["none"]) == (1, "smallest", None)
    close(found["value"], np.float32(-2.4))
    slopes = plait.grad(lambda t: pick(t, "largest", scale=3)["value"])(table)
    close(slopes["x"], np.array([0, 0, 3], np.float32))


def test_complex_gradients_follow_the_same_convention():
    z = np.array(1.0 + 2.0j)
    close(plait.grad(from_jax(lambda z: jnp.abs(z) ** 2))(z), 2 * z.conj())


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Line:
    slope: jax.Array

    def __call__(self, x):
        return self.slope * x


def test_a_pytree_of_jax_crosses_in_both_directions():
    make, apply = from_jax(lambda s: Line(s * s)), from_jax(lambda line, x: line(x))
    line = plait.jit(make)(3.0)
    assert (line.slope, line(2.0), apply(line, 1.0), apply(Line(5.0), 2.0)) == (9, 18, 9, 10)
    assert plait.grad(lambda s: make(s)(2.0) + apply(Line(s), 1.0))(3.0) == 13


def test_a_pullback_is_a_pytree():
    _, pullback = plait.jit(from_jax(lambda x: jax.vjp(jnp.sin, x)))(X)
    close(plait.jit(lambda f: f(np.ones(3))[0])(pullback), np.cos(X))


def test_keys_give_the_draws_of_jax():
    draw = from_jax(lambda key: jax.random.bits(key, (4,), np.uint32))
    expected = jax.random.bits(jax.random.key(7), (4,))
    for key in (jax.random.key(7), plait.random.PRNGKey(7)):
        np.testing.assert_array_equal(draw(key), expected)


def test_run_time_sizes():
    total = plait.jit(plait.grad(lambda x: wave(x[x > 0]).sum()))
    lanes = plait.jit(plait.vmap(wave), dynamic_axes={0: ("n",)})
    for x in (X, -X, -abs(X)):
        close(total(x), np.where(x > 0, np.cos(x), 0))
    for n in (3, 0):
        close(lanes(X[:n]), np.sin(X[:n]))
    twice = plait.jit(lambda x: from_jax(lambda v: jnp.concatenate([v, v]))(x[x > 0]))
    close(twice(X), np.tile(X[X > 0], 2))


@MODES
def test_forward_mode_goes_through_a_custom_vjp_of_jax(wrap):
    steep = jax.custom_vjp(lambda x: x)
    steep.defvjp(lambda x: (x, x), lambda x, g: (7 * x * g,))
    for derivative in (plait.jacfwd, plait.jacrev):
        close(wrap(derivative(from_jax(steep)))(X), np.diag(7 * X))


def test_reverse_mode_goes_through_a_while_loop_of_jax():
    grow = from_jax(lambda x: jax.lax.while_loop(lambda y: y < 10, lambda y: y * x, x))
    assert plait.jvp(grow, (2.0,), (1.0,))[1] == 32
    assert plait.grad(grow)(2.0) == 32


def test_a_custom_jvp_of_jax_holds_to_any_order():
    flat = jax.custom_jvp(lambda x: x)
    flat.defjvp(lambda primals, tangents: (flat(*primals), jnp.sin(*primals) * tangents[0]))
    slope = plait.grad(from_jax(flat))
    close(pnp.stack([slope(0.3), plait.grad(slope)(0.3)]), np.array([np.sin(0.3), np.cos(0.3)]))


def test_a_derivative_does_not_repeat_effects():
    seen = []

    def noted(x):
        jax.debug.callback(lambda v: seen.append(float(v)), x)
        return x * x

    assert plait.jit(plait.grad(from_jax(noted)))(3.0) == 6
    assert seen == [3]


def test_effects_happen_once_per_lane_even_without_a_result():
    seen = []
    note = from_jax(lambda x: jax.debug.callback(lambda v: seen.append(int(v)), x))
    plait.jit(plait.vmap(note))(pnp.arange(3))
    assert seen == [0, 1, 2]


def test_it_runs_while_jax_is_tracing():
    assert_allclose(jax.jit(lambda y: y * float(wave(1.0)))(2.0), 2 * np.sin(1.0), rtol=1e-6)


def test_closing_over_a_value_that_plait_traces_is_explained():
    for product in (lambda w, x: x * w, lambda w, x: jnp.sin(w) * x):
        with pytest.raises(plait.ConcretizationError, match="as an argument"):
            plait.grad(lambda w, product=product: from_jax(lambda x: product(w, x))(2.0))(1.0)


def test_rewritten_pairs_of_operations_keep_a_custom_rule_between_them():
    logarithm = jax.custom_jvp(jnp.log)
    logarithm.defjvps(lambda tangent, *_: 3 * tangent)
    function = from_jax(lambda x: logarithm(jnp.exp(x)) * (x > -1))
    assert [float(plait.grad(function)(x)) for x in (0.0, -2.0)] == [3, 0]
