"""Custom rules and callbacks, inside control flow, under stacks of transformations.

Every subject computes `a * bump(x)` with a body that has no derivative for `x`, so only its rule
can supply one. The oracle is the plain formula in the same place, itself checked by differences.
"""

import itertools
import random

import numpy as np
import pytest

import plait
from plait import lax

POINT = (0.8, 0.4)
SCALES = np.array([0.5, 1.0, 1.5])


def bump(x):
    return x / (1 + x * x)


def slope(x):
    return (1 - x * x) / (1 + x * x) ** 2


def plain(a, x):
    return a * bump(x)


def hidden(x):
    return bump(lax.stop_gradient(x))


def on_host(x, **options):
    return plait.pure_callback(bump, x, x, **options)


def with_jvp(body):
    def subject(a, x):
        f = plait.custom_jvp(body)
        f.defjvp(lambda p, t: (f(*p), slope(*p) * t[0]))
        return a * f(x)

    return subject


def with_vjp(body):
    def subject(a, x):
        f = plait.custom_vjp(body)
        f.defvjp(lambda x: (f(x), x), lambda x, g: (slope(x) * g,))
        return a * f(x)

    return subject


def closing_jvp(a, x):
    f = plait.custom_jvp(lambda x: a + hidden(x))
    f.defjvps(lambda t, result, x: slope(x) * t)
    return a * (f(x) - a)


def closing_vjp(a, x):
    f = plait.custom_vjp(lambda x: a + hidden(x))
    f.defvjp(lambda x: (f(x), None), lambda _, g: (slope(x) * g,))
    return a * (f(x) - a)


def only_the_rule_closes(a, x):
    f, outside = plait.custom_jvp(hidden), slope(x)
    f.defjvp(lambda p, t: (f(*p), outside * t[0]))
    return a * f(x)


def traced_nondiff_argument(a, x):
    f = plait.custom_vjp(lambda a, x: a + hidden(x), nondiff_argnums=(0,))
    f.defvjp(lambda a, x: (f(a, x), x), lambda a, x, g: (slope(x) * g,))
    return a * (f(a, x) - a)


def pullback_as_residual(a, x):
    f = plait.custom_vjp(lambda a, x: lax.stop_gradient(plain(a, x)))
    f.defvjp(lambda *args: plait.vjp(plain, *args), lambda pullback, g: pullback(g))
    return f(a, x)


def trees_and_integers(a, x):
    f = plait.custom_vjp(lambda tree: {"y": tree["n"] * hidden(tree["x"]), "n": tree["n"] + 1})
    f.defvjp(
        lambda tree: (f(tree), (tree, "label")),
        lambda kept, g: ({"x": kept[0]["n"] * slope(kept[0]["x"]) * g["y"], "n": None},),
    )
    result = f({"x": x, "n": 2})
    return a * result["y"] / (result["n"] - 1)


def loop_in_the_rule(a, x):
    def backward(x, g):
        return (lax.fori_loop(0, 2, lambda i, total: total + slope(x) * g / 2, 0 * g),)

    f = plait.custom_vjp(hidden)
    f.defvjp(lambda x: (f(x), x), backward)
    return a * f(x)


def gradient_as_closure(a, x):
    f = plait.custom_gradient(lambda x: (with_jvp(hidden)(1, x), lambda g: slope(x) * g))
    return a * f(x)


def converted_closure(a, x):
    function, captured = plait.closure_convert(lambda y: plain(a, y), x)
    f = plait.custom_jvp(lambda *args: lax.stop_gradient(function(*args)))
    f.defjvp(lambda p, t: (f(*p), plait.jvp(function, p, t)[1]))
    return f(x, *captured)


def with_effects(a, x):
    plait.debug.check(x * x >= 0, "a square is negative")
    plait.debug.callback(np.sin, x)
    return plain(a, x)


SUBJECTS = {
    "custom_jvp": with_jvp(hidden),
    "custom_vjp": with_vjp(hidden),
    "callback_jvp": with_jvp(on_host),
    "batched_callback_vjp": with_vjp(lambda x: on_host(x, vmap_method="broadcast_all")),
    "io_callback_vjp": with_vjp(lambda x: plait.io_callback(bump, x, x)),
} | {
    f.__name__: f
    for f in (
        closing_jvp,
        closing_vjp,
        only_the_rule_closes,
        traced_nondiff_argument,
        pullback_as_residual,
        trees_and_integers,
        loop_in_the_rule,
        gradient_as_closure,
        converted_closure,
        with_effects,
    )
}


def in_while_loop(f):
    def run(a, x):
        return lax.while_loop(lambda s: s[0] < 4 * x, lambda s: (s[0] + 1, f(a, s[1])), (0, x))[1]

    return run


def at_run_time_size(f):
    return lambda a, x: f(a, x * (1 + plait.numpy.arange((4 * x).astype(int) + 1))).sum()


CONTEXTS = {
    "call": lambda f: f,
    "scan": lambda f: lambda a, x: lax.scan(lambda c, s: (f(a * s, c), c), x, SCALES)[1].sum(),
    "while_loop": in_while_loop,
    "cond": lambda f: lambda a, x: lax.cond(x > 0.3, f, lambda a, x: f(x, a) ** 2, a, x),
    "checkpoint": lambda f: plait.checkpoint(lambda a, x: f(a, f(a, x))),
    "run_time_size": at_run_time_size,
}


def reverse(f):
    def run(a, x):
        by_a, by_x = plait.grad(f, (0, 1))(a, x)
        return 0.3 * by_a + 0.7 * by_x

    return run


TRANSFORMATIONS = {
    "jit": plait.jit,
    "grad": reverse,
    "jvp": lambda f: lambda a, x: plait.jvp(f, (a, x), (0.3, 0.7))[1],
    "vmap": lambda f: lambda a, x: plait.vmap(f, (None, 0))(a, x * SCALES).sum(),
    "vmap_a": lambda f: lambda a, x: plait.vmap(f, (0, None))(a * SCALES, x).sum(),
}
STACKS = [s for depth in (1, 2, 3) for s in itertools.product(TRANSFORMATIONS, repeat=depth)]


def evaluate(subject, context, stack, point=POINT):
    function = CONTEXTS[context](subject)
    for name in reversed(stack):
        function = TRANSFORMATIONS[name](function)
    return float(function(*map(plait.numpy.asarray, point)))


def sampled_cases():
    """For each subject and context, one of the stacks that differentiate."""
    stacks = [stack for stack in STACKS if {"grad", "jvp"} & set(stack)]
    choose = random.Random(0).choice
    cases = [(subject, context, choose(stacks)) for subject in SUBJECTS for context in CONTEXTS]
    return [pytest.param(*case, id="-".join([*case[:2], *case[2]])) for case in cases]


@pytest.mark.parametrize("context", CONTEXTS)
def test_the_oracle_matches_differences(context):
    step = 1e-6 * np.array([0.3, 0.7])
    ahead, behind = (evaluate(plain, context, (), POINT + sign * step) for sign in (1, -1))
    assert evaluate(plain, context, ("grad",)) == pytest.approx((ahead - behind) / 2e-6, rel=1e-7)


@pytest.mark.parametrize(("subject", "context", "stack"), sampled_cases())
def test_a_rule_stands_in_for_the_body(subject, context, stack):
    with plait.disable_jit():
        expected = evaluate(plain, context, stack)
    assert evaluate(SUBJECTS[subject], context, stack) == pytest.approx(expected, rel=1e-11)
