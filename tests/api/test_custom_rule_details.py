"""What custom rules accept, when they run, and what they say about mistakes."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
from plait import lax
from plait import numpy as pnp

both_ways = pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])


def identity_with(backward):
    f = plait.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), backward)
    return f


def scaled_with_slope_ten(a, x, note=None):
    @plait.custom_jvp
    def f(y):
        if note:
            plait.debug.callback(note, y)
        return a * y

    f.defjvp(lambda p, t: (f(*p), 10 * a * t[0]))
    return f(x)


@both_ways
def test_arguments_follow_the_rule_and_captures_the_body(wrap):
    assert wrap(plait.grad(scaled_with_slope_ten, (0, 1)))(2.0, 3.0) == (3.0, 20.0)


@both_ways
def test_the_rule_survives_a_derivative_for_a_capture(wrap):
    def value(x):
        return plait.value_and_grad(scaled_with_slope_ten)(2.0, x)[0]

    assert wrap(plait.grad(value))(3.0) == 20.0


@pytest.mark.parametrize("argnums", [0, 1, (0, 1)])
def test_effects_in_a_body_with_captures_happen_once(argnums):
    seen = []
    plait.jit(plait.grad(partial(scaled_with_slope_ten, note=seen.append), argnums))(2.0, 3.0)
    assert seen == [3.0]


@both_ways
def test_a_nonlinear_bwd_sees_each_lane_and_step_verbatim(wrap):
    clipped = identity_with(lambda _, g: (pnp.clip(g, -1, 1),))
    weights = np.array([5.0, -0.25, 3.0])

    def by_lanes(x):
        return plait.vmap(lambda w, y: w * clipped(y))(weights, pnp.full(3, x)).sum()

    def by_steps(x):
        return lax.scan(lambda total, w: (total + w * clipped(x), None), 0.0, weights)[0]

    assert wrap(plait.grad(by_lanes))(1.0) == wrap(plait.grad(by_steps))(1.0) == 1.75
    with pytest.raises(plait.DerivativeError, match="not linear"):
        wrap(lambda x: plait.jvp(clipped, (x,), (1.0,)))(1.0)


@both_ways
def test_a_result_may_have_a_size_that_differs_between_lanes(wrap):
    positive = plait.custom_vjp(lambda x: x[x > 0])
    positive.defvjp(lambda x: (positive(x), x), lambda x, g: (pnp.zeros(3).at[x > 0].set(5 * g),))
    total = plait.vmap(lambda x: (positive(x) ** 2).sum())
    rows = np.array([[1.0, -2, 3], [-1, -1, -1]])
    assert_allclose(wrap(plait.grad(lambda x: total(x).sum()))(rows), 10 * np.maximum(rows, 0))


def test_eager_rules_may_use_numpy_and_python_branches():
    f = plait.custom_vjp(lambda x: np.sin(x) if x > 0 else 0.0)
    f.defvjp(lambda x: (f(x), np.cos(x)), lambda kept, g: (kept * float(g),))
    assert plait.grad(f)(1.0) == pytest.approx(np.cos(1.0))
    gated = identity_with(lambda _, g: (g if g > 0 else 0 * g,))
    assert plait.grad(plait.grad(lambda x: gated(x) ** 2))(1.0) == 2.0


def test_eager_forward_over_forward_sees_what_bwd_closes_over():
    cube = plait.custom_gradient(lambda x: (x**3, lambda g: 3 * x**2 * g))
    assert plait.jacfwd(plait.jacfwd(cube))(2.0) == 12.0
    assert plait.jvp(lambda x: plait.jvp(cube, (x,), (1.0,))[1], (2.0,), (1.0,))[1] == 12.0


@both_ways
def test_a_print_in_bwd_shows_the_cotangent(wrap, capsys):
    shown = identity_with(lambda _, g: (plait.debug.print("g = {}", g), g)[1:])
    wrap(plait.grad(lambda x: lax.fori_loop(0, 2, lambda i, y: 3 * shown(y), x)))(1.0)
    assert capsys.readouterr().out == "g = 3.0\ng = 9.0\n"


@both_ways
def test_static_arguments_keywords_and_defaults(wrap):
    @partial(plait.custom_jvp, nondiff_argnames=("function",))
    def apply(function, x, offset=1.0):
        return function(x) + offset

    apply.defjvp(lambda function, p, t: (apply(function, *p), 7 * t[0] + t[1]))
    assert wrap(plait.value_and_grad(lambda x: apply(pnp.square, x=x)))(3.0) == (10.0, 7.0)


@both_ways
def test_custom_gradient_with_trees_and_several_arguments(wrap):
    product = plait.custom_gradient(lambda x, y: (x * y, lambda g: (g * x, g * y)))
    assert wrap(plait.grad(product, (0, 1)))(2.0, 3.0) == (2.0, 3.0)
    for rule in (lambda g: (g, 2 * g), lambda g: ((g, 2 * g),)):
        total = plait.custom_gradient(lambda pair, rule=rule: (pair[0] + pair[1], rule))
        assert wrap(plait.grad(total))((1.0, 1.0)) == (1.0, 2.0)


def test_closure_convert_hoists_only_traced_values():
    def f(a):
        function, captured = plait.closure_convert(lambda x: a * x * np.arange(3.0), np.ones(3))
        assert len(captured) == 1
        with pytest.raises(plait.ShapeError, match="its example"):
            function(np.ones(2), a)
        return function(np.ones(3), 5 * a).sum()

    assert_allclose(plait.jit(plait.value_and_grad(f))(2.0), (30.0, 15.0))


@both_ways
@pytest.mark.parametrize(
    ("backward", "error", "words"),
    [
        (lambda _, g: g, plait.DerivativeError, "tuple of 1"),
        (lambda _, g: (g[:1],), plait.ShapeError, "cotangent from bwd"),
        (lambda _, g: (g.astype("float32"),), plait.DTypeError, "cotangent from bwd"),
        (lambda _, g: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_faulty_bwd_is_an_error_only_when_it_is_needed(wrap, backward, error, words):
    def total(x):
        return identity_with(backward)(x).sum()

    assert wrap(total)(np.ones(2)) == 2
    with pytest.raises(error, match=words):
        wrap(plait.grad(total))(np.ones(2))


def test_a_missing_rule_is_named():
    with pytest.raises(plait.DerivativeError, match="defjvp"):
        plait.grad(plait.custom_jvp(pnp.sin))(1.0)


@both_ways
def test_rules_with_symbolic_zeros_learn_what_is_differentiated(wrap):
    rules, seen = plait.custom_derivatives, []

    def forward(x, y):
        seen.append([x.perturbed, y.perturbed])
        return x.value * y.value, rules.custom_vjp_primal_tree_values((x, y))

    def slope(primals, tangents):
        seen.append([not isinstance(t, rules.SymbolicZero) for t in tangents])
        return primals[0] * primals[1], 2 * primals[1] * tangents[0]

    by_vjp, by_jvp = plait.custom_vjp(pnp.multiply), plait.custom_jvp(pnp.multiply)
    by_vjp.defvjp(forward, lambda saved, g: (2 * saved[1] * g, None), symbolic_zeros=True)
    by_jvp.defjvp(slope, symbolic_zeros=True)
    for product in (by_vjp, by_jvp):
        assert plait.grad(wrap(product))(2.0, 3.0) == 6.0
        assert seen[-1] == [True, False]


@both_ways
def test_the_cotangent_of_an_integer_may_have_the_dtype_float0(wrap):
    scaled = plait.custom_vjp(lambda x, n: x * n)
    scaled.defvjp(lambda x, n: (x * n, n), lambda n, g: (g * n, np.zeros((), plait.dtypes.float0)))
    assert wrap(plait.grad(scaled))(2.0, 3) == 3.0


@both_ways
def test_forward_mode_through_a_backward_rule_that_calls_back(wrap):
    mix = np.array([[1.0, 2j, 0.5], [-1j, 3.0, 1 + 1j]])

    def on_host(function, size, dtype, x):
        return plait.pure_callback(function, plait.ShapeDtypeStruct((size,), dtype), x)

    mixed = plait.custom_vjp(lambda x: on_host(lambda v: mix @ v, 2, complex, x))
    mixed.defvjp(
        lambda x: (mixed(x), None), lambda _, g: (on_host(lambda v: (v @ mix).real, 3, float, g),)
    )
    assert_allclose(wrap(plait.jacfwd(mixed))(np.ones(3)), mix)


def test_forward_mode_through_a_backward_rule_that_iterates_until_it_converges():
    @partial(plait.custom_vjp, nondiff_argnums=(0,))
    def fixed_point(f, a, start):
        def moving(pair):
            return abs(pair[0] - pair[1]) > 1e-13

        return lax.while_loop(moving, lambda p: (p[1], f(a, p[1])), (start, f(a, start)))[1]

    def forward(f, a, start):
        x = fixed_point(f, a, start)
        return x, (a, x)

    def backward(f, saved, g):
        def adjoint(packed, u):
            a, x, g = packed
            return g + plait.vjp(partial(f, a), x)[1](u)[0]

        a, x = saved
        return plait.vjp(lambda a: f(a, x), a)[1](fixed_point(adjoint, (a, x, g), g))[0], None

    fixed_point.defvjp(forward, backward)

    def root(a):
        return fixed_point(lambda a, x: (x + a / x) / 2, a, a)

    a = np.array([2.0, 5.0])
    assert_allclose(plait.jit(plait.vmap(plait.hessian(root)))(a), -0.25 * a**-1.5)
    assert_allclose(plait.jacfwd(plait.jacfwd(root))(2.0), -0.25 * 2**-1.5)
