"""A constant is kept once, and goes with the function that closes over it."""

import functools
import gc
import pickle
import weakref

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax
from plait.engine.compiler.lowering.entry import Layout
from plait.engine.compiler.passes.simplify import simplify
from plait.engine.runtime.executable import Executable

MATRIX = np.random.default_rng(0).normal(size=(40, 40))
inner = plait.jit(lambda x: (2 * pnp.asarray(MATRIX)) @ x)
STEPS = {
    "folded in a call": inner,
    "product": lambda x: MATRIX @ x,
    "view": lambda x: MATRIX.T @ x,
    "converted": lambda x: pnp.asarray(MATRIX, np.float32) @ x,
    "in a loop": lambda x: lax.fori_loop(0, 3, lambda _, y: MATRIX @ y, x),
    "under vmap": lambda x: plait.vmap(lambda y: MATRIX @ y)(x[None])[0],
}


@pytest.mark.parametrize("name", STEPS)
def test_a_constant_is_kept_once_however_often_it_is_used(name):
    def repeated(x):
        return functools.reduce(lambda y, _: pnp.tanh(STEPS[name](y)), range(5), x)

    program = simplify(plait.make_program(repeated)(np.ones(40)))
    assert len(Layout.of(program).constants) == 1


def test_eager_reverse_mode_keeps_a_constant_once():
    pullback = plait.vjp(lambda x: MATRIX @ (MATRIX @ (MATRIX @ x)), np.ones(40))[1]
    assert sum(leaf.size for leaf in plait.tree.leaves(pullback)) < 2 * MATRIX.size


def with_rule(data):
    loss = plait.custom_jvp(lambda m: ((data - m) ** 2).mean())
    loss.defjvp(lambda p, t: (loss(*p), t[0] * 2 * (p[0] - data).mean()))
    return plait.grad(plait.jit(loss))(0.0)


def with_callback_that_names_the_function(data):
    def loss(m):
        plait.debug.callback(lambda: loss)
        return (data - m).sum()

    return plait.jit(loss)(0.0), plait.jit(functools.partial(loss))(0.0)


long_lived = plait.jit(lambda m: (MATRIX * m).max())


def eager_loop_around_jitted_functions(data):
    loss = plait.jit(lambda m: ((data - m) ** 2).mean())
    return lax.while_loop(lambda m: m < 0.5, lambda m: m + loss(m) + long_lived(m), 0.0)


def eager_loop_with_a_callback(data):
    return lax.fori_loop(0, 200, lambda i, _: plait.debug.callback(lambda: data), None)


def through_jax(data):
    pytest.importorskip("jax")
    plait.interop.as_jax(lambda m: (data - m).sum())(0.0)
    plait.interop.from_jax(lambda m: m * len(data))(0.0)


@pytest.mark.parametrize(
    "use",
    [
        with_rule,
        with_callback_that_names_the_function,
        eager_loop_around_jitted_functions,
        eager_loop_with_a_callback,
        through_jax,
    ],
)
def test_data_goes_with_the_functions_that_close_over_it(use):
    for _ in range(2):
        data = pnp.linspace(0, 1, 1000)
        use(data)
    contents = weakref.ref(data.contents)
    del data
    gc.collect()
    assert contents() is None


def test_an_eager_loop_is_compiled_once_for_as_long_as_its_parts_live(monkeypatch):
    loss, seen, made = plait.jit(lambda m: (MATRIX * m).max()), [], []
    monkeypatch.setattr(
        Executable, "__init__", lambda *a, init=Executable.__init__: made.append(init(*a))
    )

    def note(x):
        seen.append(x)

    def step(i, m):
        plait.debug.callback(note, i)
        return loss(m) / 9

    for _ in range(3):
        lax.fori_loop(0, 100, step, 1.0)
    assert (len(made), len(seen)) == (1, 300)
    plait.clear_caches()
    lax.fori_loop(0, 100, step, 1.0)
    assert len(made) == 2


def test_a_wrapper_that_copies_attributes_gets_traces_of_its_own():
    def once(x):
        return x + 1

    assert plait.jit(once)(1) == 2
    assert plait.jit(functools.wraps(once)(lambda x: x + 2))(1) == 3


def test_a_function_can_be_pickled_after_it_has_been_compiled():
    halved = functools.partial(pnp.multiply, 0.5)
    assert plait.jit(halved)(3.0) == plait.jit(pickle.loads(pickle.dumps(halved)))(3.0) == 1.5
