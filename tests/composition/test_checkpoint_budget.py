"""Reverse mode through a loop stays within its budget, and gives what it gives without one."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax
from plait.ad_checkpoint import checkpoint_name
from plait.experimental.ode import odeint
from tests.composition.oracles import assert_close, budget_of, sample

WIDTH, STEPS = 200, 300
START, FORCES = 0.5 * sample(0, WIDTH), sample(1, STEPS)
CARRY = START.nbytes
UNLIMITED = float("inf")
policies = plait.checkpoint_policies


def relax(x):
    return x + 0.01 * (1 - x * x[::-1]) / (2 + x * x)


def scanned(x):
    last, firsts = lax.scan(lambda c, f: (relax(c) + f / 99, c[0]), x, FORCES, reverse=True)
    return last.sum() + firsts @ FORCES


def counted(x):
    return lax.fori_loop(0, STEPS + (x[0] > 9), lambda i, c: relax(c) + 1e-5 * i, x).sum()


def open_ended(x):
    goes_on = lambda s: s[0] < STEPS + (s[1][0] > 9)  # noqa: E731
    return lax.while_loop(goes_on, lambda s: (s[0] + 1, relax(s[1])), (0, x))[1].sum()


def nested(x):
    return lax.fori_loop(0, 30, lambda _, c: lax.fori_loop(0, 20, lambda _, d: relax(d), c), x)[0]


def solved(x):
    return odeint(lambda y, t: relax(y) - y, x, pnp.array([0.0, 3.0]), hmax=0.01)[-1].sum()


def saved_and_slope(f, budget):
    with budget_of(budget):
        pullback = plait.vjp(plait.jit(f), START)[1]
        return sum(leaf.nbytes for leaf in plait.tree.leaves(pullback)), pullback(1.0)[0]


@pytest.mark.parametrize("f", [scanned, counted, open_ended, nested, solved])
def test_the_pullback_holds_little_and_gives_the_same(f):
    everything, expected = saved_and_slope(f, UNLIMITED)
    saved, slope = saved_and_slope(f, 16 * CARRY)
    assert saved < (32 if f is solved else 22) * CARRY < everything
    assert_close(slope, expected, 1e-13)


def test_every_number_of_steps_with_the_fewest_checkpoints():
    def power(x, steps):
        return lax.while_loop(lambda s: s[0] < steps, lambda s: (s[0] + 1, s[1] * x), (0, 1.0))[1]

    with budget_of(0):
        slope = plait.jit(plait.grad(power))
        steps = np.array([*range(90), 5000])
        assert_close([slope(1.001, n) for n in steps], steps * 1.001 ** (steps - 1.0))


TRANSFORMS = {
    "vmap(grad)": lambda f: lambda x: plait.vmap(plait.grad(f))(pnp.stack([x, x / 2, -x])),
    "grad(vmap)": lambda f: plait.grad(lambda x: plait.vmap(f)(pnp.stack([x, x / 2, -x])).sum()),
    "jvp(grad)": lambda f: lambda x: plait.jvp(plait.grad(f), (x,), (x,))[1],
    "grad(grad)": lambda f: plait.grad(lambda x: plait.grad(f)(x) @ x),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_other_transformations_go_through_checkpoints(name):
    function, x = plait.jit(TRANSFORMS[name](scanned)), START[:3]
    expected = function(x)
    with budget_of(400):
        assert_close(function(x), expected, 1e-12)


def test_effects_happen_once_and_their_results_are_kept():
    calls = []

    def draw(i):
        calls.append(int(i))
        return np.float64(1 + len(calls) / 1000)

    def inner(i, c):
        return c * c**0 * plait.io_callback(draw, plait.ShapeDtypeStruct((), float), i)

    def total(x):
        return lax.fori_loop(0, 40, lambda i, c: lax.fori_loop(i, i + 2, inner, c), x).sum()

    with budget_of(0):
        slope = plait.jit(plait.grad(total))(START)
    assert calls == [i + k for i in range(40) for k in range(2)]
    assert_close(slope, np.full(WIDTH, np.prod(1 + np.arange(1, 81) / 1000)))


def test_explain_shows_the_choice():
    def choice(budget):
        with budget_of(budget):
            report = plait.explain(plait.grad(scanned))(START)
            assert all(f"saved: {entry}" in repr(report) for entry in report.saved)
            return report.saved

    assert choice(None) == ["300 steps of 1.6 kB"]
    assert "checkpoints of 1.6 kB" in choice(100 * CARRY)[0]
    assert "binomial schedule" in choice(16 * CARRY)[0]


@pytest.mark.parametrize("budget", [-1, "1 GB", True, None, float("nan")])
def test_the_budget_is_a_number_of_bytes(budget):
    with pytest.raises(plait.ArgumentError, match="number of bytes"):
        plait.config.update("checkpoint_budget", budget)


MATRIX = 0.1 * sample(2, WIDTH, WIDTH)


def layers(x):
    first = checkpoint_name(relax(relax(x)), "first")
    second = checkpoint_name(relax(MATRIX @ first), "second")
    return relax(MATRIX @ second).sum()


@pytest.mark.parametrize(
    ("policy", "vectors"),
    [
        (policies.dots_saveable, 2),
        (policies.dots_with_no_batch_dims_saveable, 2),
        (policies.save_only_these_names("second"), 1),
        (policies.save_any_names_but_these("third"), 2),
        (policies.save_from_both_policies(*map(policies.save_only_these_names, "ab")), 0),
        (policies.nothing_saveable, 0),
    ],
)
def test_a_checkpoint_saves_what_its_policy_allows(policy, vectors):
    least, expected = saved_and_slope(plait.checkpoint(layers), None)
    saved, slope = saved_and_slope(plait.checkpoint(layers, policy=policy), None)
    assert round((saved - least) / CARRY) == vectors
    assert_close(slope, expected, 1e-13)


def test_a_loop_saves_what_the_policy_of_its_step_allows():
    def total(policy):
        step = plait.checkpoint(lambda c: relax(checkpoint_name(relax(c), "half")), policy=policy)
        return lambda x: lax.fori_loop(0, 50, lambda _, c: step(c), x).sum()

    least, expected = saved_and_slope(total(None), None)
    saved, slope = saved_and_slope(total(policies.save_only_these_names("half")), None)
    assert round((saved - least) / CARRY) == 50
    assert_close(slope, expected, 1e-13)
