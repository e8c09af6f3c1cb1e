"""`as_jax` and `to_jax` under JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp
from plait import lax
from plait.interop import as_jax, from_jax, to_jax
from tests.composition.oracles import budget_of

pytestmark = pytest.mark.usefixtures("x64")
BRIDGES = pytest.mark.parametrize("bridge", [as_jax, to_jax])
X = np.array([0.3, -1.2, 2.0])


def close(actual, expected):
    assert isinstance(actual, jax.Array)
    assert_allclose(actual, expected, rtol=1e-13, atol=1e-15, strict=True)


def cube(x):
    return lax.fori_loop(0, 2, lambda _, y: y * x, x)


@BRIDGES
def test_transformations_compose(bridge):
    f = bridge(cube)
    close(f(X), X**3)
    close(jax.grad(f)(2.0), 12.0)

    @jax.jit
    def everything(x):
        return (
            jax.vmap(jax.grad(f))(x),
            jax.jvp(f, (x,), (x,))[1],
            jax.hessian(lambda v: f(v).sum())(x),
            jax.grad(jax.grad(jax.grad(f)))(x[0]),
            jax.vmap(f, 1)(jnp.stack([x, x])),
            jax.grad(lambda v: jax.lax.scan(lambda y, _: (f(y), None), v, length=2)[0])(x[2]),
        )

    expected = 3 * X**2, 3 * X**3, np.diag(6 * X), 6.0, np.stack([X**3] * 2, 1), 9 * X[2] ** 8
    for got, wanted in zip(everything(X), expected, strict=True):
        close(got, wanted)


@BRIDGES
def test_trees_integers_and_custom_rules(bridge):
    clipped = plait.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (pnp.clip(g, -1, 1),))

    @bridge
    def score(params, count, label):
        return {"y": 5 * clipped(params["w"]) * count, "next": count + len(label)}

    def loss(params):
        result = score(params, 2, "abc")
        return result["y"].sum(), result["next"]

    slopes, following = jax.jit(jax.grad(loss, has_aux=True))({"w": X, "unused": 1.0})
    close(slopes["w"], np.ones(3))
    assert (slopes["unused"], following) == (0, 5)


@BRIDGES
def test_keys_give_the_draws_of_plait(bridge):
    def draw(key):
        return plait.random.normal(key, (3,))

    for key in (jax.random.key(5), jax.random.PRNGKey(5)):
        close(jax.jit(bridge(draw))(key), np.asarray(draw(plait.random.key(5))))


@BRIDGES
def test_with_jax_in_32_bits_the_inside_keeps_its_64(bridge):
    def fine(x):
        tiny = x * np.float64(1e-12)
        return ((1 + tiny) - 1) * 1e12 + pnp.sort(x * X)[x.argmax()]

    with jax.enable_x64(False):
        f = bridge(fine)
        results = [f(X), jax.jit(f)(X), jax.jit(jax.vmap(f))(X[None])[0]]
        slopes = jax.jit(jax.grad(lambda x: f(x).sum()))(X)
        assert not jax.config.jax_enable_x64
        with pytest.raises(plait.DTypeError, match="key_data"):
            bridge(plait.random.key)(1)
    for result in results:
        assert_allclose(result, np.float32(X + 4), rtol=1e-4, strict=True)
    assert_allclose(slopes, np.float32([1, 1, 7]), rtol=1e-6, strict=True)


@BRIDGES
def test_with_jax_in_32_bits_an_integer_result_does_not_wrap(bridge):
    with jax.enable_x64(False):
        total = jax.jit(bridge(pnp.sum))
        assert total(np.int32([2**30, -5])) == 2**30 - 5
        with pytest.raises(Exception, match="do not fit JAX's 32 bits"):
            total(np.int32([2**30, 2**30])).block_until_ready()


@BRIDGES
def test_a_result_of_run_time_size_is_refused(bridge):
    with pytest.raises(plait.UnsupportedError, match="run-time size"):
        bridge(lambda x: x[x > 0])(X)


@BRIDGES
def test_an_index_out_of_range_raises_in_a_direct_call(bridge):
    with pytest.raises(IndexError, match="7"):
        bridge(lambda x, i: x[i])(X, 7)


@BRIDGES
def test_complex_gradients_follow_the_same_convention(bridge):
    close(jax.grad(bridge(lambda z: pnp.abs(z) ** 2))(1 + 2j), 2 - 4j)


def power_past_ten(x):
    return lax.while_loop(lambda p: p < 10, lambda p: p * x, x)


def test_as_jax_gives_jax_reverse_mode_through_a_while_loop():
    slopes = jax.jit(jax.vmap(jax.grad(as_jax(power_past_ten))))(np.array([2.0, 3.0]))
    close(slopes, np.array([32.0, 27.0]))


def test_as_jax_takes_a_value_and_its_gradient_in_one_call():
    traced = jax.make_jaxpr(jax.value_and_grad(as_jax(cube)))(2.0)
    assert str(traced).count("plait_native") == 1


def test_a_derivative_keeps_all_64_bits_of_an_effect_while_jax_has_32():
    def scaled(x):
        wide = plait.ShapeDtypeStruct((), np.uint64)
        word = plait.experimental.io_callback(lambda: np.uint64(3 << 40), wide)
        return pnp.stack([x, x * (word >> 40).astype(x.dtype)])

    with jax.enable_x64(False):
        assert jax.grad(lambda x: as_jax(scaled)(x).sum())(1.5) == 4


def test_as_jax_keeps_effects():
    seen = []
    note = as_jax(lambda x: plait.debug.callback(lambda v: seen.append(int(v)), x))
    jax.jit(lambda: jax.lax.fori_loop(0, 3, lambda i, _: note(i), None))()
    jax.effects_barrier()
    assert seen == [0, 1, 2]


DERIVATIVES = {
    "jvp": (lambda f: lambda x: jax.jvp(f, (x,), (np.ones(3),))[1], lambda x: 2 * x),
    "jacrev": (lambda f: lambda x: jax.jacrev(f)(x).sum(0), lambda x: 2 * x),
    "hessian": (lambda f: lambda x: jax.hessian(f)(x).sum((0, 1)), lambda x: 0 * x + 2),
}


@pytest.mark.parametrize("name", DERIVATIVES)
def test_a_derivative_through_as_jax_does_not_repeat_effects(name):
    derivative, of_square = DERIVATIVES[name]
    seen = []

    def count(x):
        seen.append(x)
        return float(len(seen))

    def logged(x):
        def step(state):
            plait.debug.callback(count, state[0])
            return state[0] + 1, state[1] * x

        return lax.while_loop(lambda state: state[0] < 2, step, (0, x**0))[1]

    def scaled_by_count(x):
        return x**2 * plait.io_callback(count, 0.0, 2)

    close(jax.jit(derivative(as_jax(logged)))(X), of_square(X))
    close(jax.jit(derivative(as_jax(scaled_by_count)))(X), 3 * of_square(X))
    jax.effects_barrier()
    assert seen == [0, 1, 2]


def test_as_jax_keeps_subnormal_numbers():
    def exponent(x):
        return pnp.log10(x * 1e-300)

    close(jax.jit(as_jax(exponent))(np.full(5000, 1e-10)), np.full(5000, -310.0))


def test_bridges_nest():
    inner = from_jax(as_jax(cube))
    assert plait.jit(plait.grad(inner))(2.0) == 12
    close(jax.jit(jax.grad(as_jax(from_jax(jnp.sin))))(1.0), np.cos(1.0))


def test_to_jax_leaves_no_call_of_python_where_nothing_can_fail():
    def pick(x, i):
        return cube(x).at[i].get(mode="clip")

    text = jax.jit(jax.grad(to_jax(pick))).lower(X, 1).as_text()
    assert "stablehlo.while" in text
    assert "custom_call" not in text


def test_to_jax_loops_and_branches_at_run_time():
    def f(x, n):
        window = lax.dynamic_slice(x, [n], [2])
        total = lax.fori_loop(0, n, lambda i, s: s + x[i], 0.0)
        rising = lax.cond(x[n] > 1, power_past_ten, lambda v: v, x[n])
        return window, total, rising

    counts = np.arange(3)
    window, total, rising = jax.jit(jax.vmap(to_jax(f), (None, 0)))(X, counts)
    close(window, np.array([X[:2], X[1:], X[1:]]))
    close(total, np.array([0, X[0], X[0] + X[1]]))
    close(rising, np.array([0.3, -1.2, 16]))
    close(jax.jvp(to_jax(power_past_ten), (2.0,), (1.0,))[1], 32.0)


def first_large(x):
    return lax.while_loop(lambda i: x[i] < 5, lambda i: i + 1, 0)


@BRIDGES
def test_a_failed_check_raises_from_inside_jit(bridge):
    uses = [
        bridge(first_large),
        lambda x: jax.vmap(bridge(first_large))(jnp.stack([3 * X, x])),
        jax.grad(bridge(lambda x: x[first_large(x)])),
        lambda x: jax.lax.scan(lambda c, _: (c + bridge(first_large)(x), None), 0, length=2),
        lambda x: bridge(lambda x: [first_large(x), None][1])(x) or x,
    ]
    for use in map(jax.jit, uses):
        jax.block_until_ready(use(3 * X))
        with pytest.raises(Exception, match="index 3 is out of range"):
            jax.block_until_ready(use(X))


@BRIDGES
def test_the_gradient_of_a_loop_past_the_budget(bridge):
    power = plait.jit(lambda x: lax.fori_loop(0, 29, lambda _, y: x * y, x))
    with budget_of(0):
        plait.jit(plait.grad(power))(np.float64(1.1))  # Its trace is not the one for to_jax.
        close(jax.grad(bridge(power))(np.float64(1.1)), 30 * 1.1**29)


def test_an_exported_function_tells_of_a_failed_check_by_nan_or_is_refused():
    exported = jax.export.export(jax.jit(to_jax(lambda x: x[first_large(x)])))(X)
    assert exported.call(3 * X) == 3 * X[2] and np.isnan(exported.call(X))
    with pytest.raises(plait.UnsupportedError, match=r"jax\.export"):
        jax.export.export(jax.jit(to_jax(first_large)))(X)


def test_to_jax_follows_numpy_where_jax_differs():
    def awkward(i, x):
        repeated = pnp.zeros(3).at[i % 2].set(x)
        return i // 0, i % 0, 3 ** (i + 70), x // 0.0, repeated

    i = np.arange(3)
    with np.errstate(all="ignore"):
        expected = i // 0, i % 0, 3 ** (i + 70), X // 0.0, [X[2], X[1], 0]
    for got, wanted in zip(to_jax(awkward)(i, X), expected, strict=True):
        assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: x[x > 0].sum(), "size of its result is known only at run time"),
        (lambda x: plait.grad(power_past_ten)(x[2]), "a loop that keeps a value from each step"),
        (lambda x: lax.fori_loop(0, 2, lambda _, v: v[1:], x).sum(), "carry changes its size"),
        (lambda x: plait.pure_callback(np.sort, x, x), "cannot translate pure_callback"),
        (lambda x: plait.debug.print("{}", x), "cannot translate io_callback"),
        (lambda x: plait.scipy.linalg.schur(pnp.diag(x)), "cannot translate schur"),
    ],
)
def test_to_jax_names_what_it_cannot_translate_and_the_line(function, named):
    with pytest.raises(plait.UnsupportedError, match=named) as caught:
        jax.eval_shape(to_jax(function), X)
    assert caught.value.source.file == __file__


@BRIDGES
def test_closing_over_a_value_that_jax_traces_is_explained(bridge):
    for product in (lambda w, x: w * x, lambda w, x: pnp.sin(w) * x):
        with pytest.raises(plait.ConcretizationError, match="as an argument"):
            jax.grad(lambda w, product=product: bridge(lambda x: product(w, x))(2.0))(1.0)
