"""A carry that a step appends to grows in place."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax
from tests.composition.oracles import assert_close, budget_of, differences
from tests.engine.compiler.explaining import explained, inside_loops

X = np.random.default_rng(0).uniform(size=70)


def pushed(p, v):
    return pnp.append(p, p[-1] * v)


APPENDS = {
    "always": pushed,
    "twice": lambda p, v: pnp.append(pnp.append(p, v), v * v),
    "in a branch": lambda p, v: lax.cond(v > 0.3, lambda: pnp.append(p, v * v), lambda: p),
}


@pytest.mark.parametrize("name", APPENDS)
def test_an_append_does_not_copy_the_carry(name):
    def grown(x):
        return (lax.scan(lambda p, v: (APPENDS[name](p, v), None), x[:1], x)[0] ** 2).sum()

    report = explained(grown, X)
    assert "append" in repr(report.fused)
    assert not inside_loops(report, "copy")


STEPS = APPENDS | {
    "in an inner loop": lambda p, v: lax.fori_loop(0, 2, lambda _, q: pushed(q, v), p),
    "with a later read": lambda p, v: pnp.append(pnp.append(p, v), p[0] * v),
}
GRADIENTS = {
    "grad": plait.grad,
    "vmap(grad)": lambda f: lambda x: plait.vmap(plait.grad(f))(pnp.stack([x, 1 - x]))[0],
    "grad(vmap)": lambda f: plait.grad(lambda x: plait.vmap(f)(pnp.stack([x, 1 - x]))[0]),
}


@pytest.mark.parametrize(
    ("step", "gradient"),
    [*((step, "grad") for step in STEPS), ("always", "vmap(grad)"), ("always", "grad(vmap)")],
)
def test_the_backward_loop_shortens_the_cotangent_in_place(step, gradient):
    def grown(x):
        return (lax.scan(lambda p, v: (STEPS[step](p, v), None), x[:1], x)[0] ** 2).sum()

    with budget_of(float("inf")):  # Without the code for checkpoints, which copies them.
        slope = plait.jit(GRADIENTS[gradient](grown))
        report = plait.explain(slope)(X)
        assert not [x for kind in ("copy", "fill", "kernel") for x in inside_loops(report, kind)]
        assert_close(slope(X), differences(plait.jit(grown), X), 1e-6)
