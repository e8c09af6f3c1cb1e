"""Scans, scatters and branches under `vmap`."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax
from plait.scipy.linalg import solve
from tests.composition.oracles import MODES, assert_close, close, differences, sample


def test_associative_scan_under_vmap_with_one_operand_shared():
    """Axis 0 of the scan is not axis 0 of the batch, and the shared operand gets its gradient."""
    decay, drive = 0.5 * sample(8, 5), sample(9, 3, 5)

    def recur(a, b):
        return lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (a, b))[1]

    def reference(a):
        state, states = np.zeros(3), []
        for t in range(5):
            state = a[t] * state + drive[:, t]
            states.append(state)
        return np.stack(states, axis=1)

    batched = plait.vmap(recur, in_axes=(None, 0))
    assert_close(batched(decay, drive), reference(decay))
    assert_close(plait.jacrev(batched)(decay, drive), differences(reference, decay), 1e-6)


def test_grad_of_scatter_multiply_with_repeated_indices():
    """Products per group have the product-rule gradient, also when a factor is zero."""
    groups = np.array([0, 2, 0, 1, 2, 0])
    factors = np.array([1.5, 0.0, -2.0, 0.7, 3.0, 0.4])

    def reference(v):
        out = np.ones(3)
        np.multiply.at(out, groups, v)
        return out

    got = plait.jacrev(lambda v: pnp.ones(3).at[groups].multiply(v))(factors)
    assert_close(got, differences(reference, factors), 1e-7)


def test_nested_vmap_with_negative_and_unmapped_axes():
    """Negative in_axes and out_axes count from the end at each level of nesting."""
    a, b = sample(10, 2, 3, 4), sample(11, 5, 2)

    inner = plait.vmap(lambda m, v: pnp.cumsum(pnp.dot(v, m), axis=-1), (-1, None), -2)
    outer = plait.vmap(inner, (None, -2), -1)
    assert_close(outer(a, b), np.cumsum(np.einsum("ijk,li->kjl", a, b), axis=1))


def test_untaken_branch_under_vmap_does_not_poison_shared_gradient():
    """Elements that skip a logarithm add no NaN to the gradient of a shared parameter."""
    xs = np.array([2.0, -1.0, 0.0, 0.3])

    def term(scale, x):
        return lax.cond(x > 0, lambda: scale * pnp.log(scale * x), lambda: scale * x)

    got = plait.grad(lambda s: pnp.sum(plait.vmap(term, (None, 0))(s, xs)))(1.5)
    assert_close(got, sum(np.log(1.5 * x) + 1 if x > 0 else x for x in xs))


def test_loop_in_untaken_branch_under_vmap_terminates():
    """A loop guarded by a cond does not spin on the elements that the guard turned away."""
    patience, polls = 1000, []

    def still_patient(_):  # Turns what would be a hang into a failed assertion.
        polls.append(None)
        return np.bool_(len(polls) < patience)

    def too_small(v):
        flag = plait.ShapeDtypeStruct((), np.bool_)
        return (v < 10.0) & plait.pure_callback(still_patient, flag, v, vmap_method="sequential")

    def double_up(x):
        return lax.cond(x > 0, lambda: lax.while_loop(too_small, lambda v: 2 * v, x), lambda: x)

    assert_close(plait.vmap(double_up)(np.array([3.0, 0.0, 1.0, -2.0])), [12.0, 0.0, 16.0, -2.0])
    assert len(polls) < patience


@MODES
@pytest.mark.parametrize("length", [1, 2, 3, 4, 7, 43])
def test_prefix_scan_of_batched_solves(wrap, length):
    rng = np.random.default_rng(length)
    ms = np.eye(2) + 0.1 * rng.normal(size=(length, 2, 2))
    vs = rng.normal(size=(length, 2))

    @plait.vmap
    def combine(left, right):
        (m1, v1), (m2, v2) = left, right
        return m1 @ m2, solve(m2, v1) + v2

    got_m, got_v = wrap(lambda *xs: lax.associative_scan(combine, xs))(ms, vs)
    m, v = ms[0], vs[0]
    for i in range(length):
        if i:
            m, v = m @ ms[i], np.linalg.solve(ms[i], v) + vs[i]
        close(got_m[i], m)
        close(got_v[i], v)


@MODES
def test_prefix_scan_of_two_elements_with_crossed_solves(wrap):
    @plait.vmap
    def combine(left, right):
        (m1, v1), (m2, v2) = left, right
        return m1 + m2, solve(m1, v2) + solve(m2, v1)

    ms, vs = np.array([np.eye(2), 2 * np.eye(2)]), np.array([[1.0, 2.0], [3.0, 5.0]])
    got_m, got_v = wrap(lambda *xs: lax.associative_scan(combine, xs))(ms, vs)
    close(got_m, [np.eye(2), 3 * np.eye(2)])
    close(got_v, [[1.0, 2.0], [3.5, 6.0]])


@MODES
def test_a_shared_result_stays_shared_where_lanes_run_one_by_one(wrap):
    def both(row, shared):
        scaled, doubled = lax.map(lambda v: (v * row[0], 2 * v), shared)
        return row[row > 0].sum() + scaled.sum(), pnp.sin(doubled)

    rows, shared = sample(20, 4, 3), sample(21, 2)
    assert_close(wrap(plait.vmap(both, (0, None), (0, None)))(rows, shared)[1], np.sin(2 * shared))
    with pytest.raises(plait.ArgumentError, match="differs from example to example"):
        plait.vmap(both, (0, None), None)(rows, shared)


@pytest.mark.parametrize(
    "lane",
    [
        lambda n, x: lax.cond(n > 0, lambda m, y: (m + 1, y), lambda m, y: (m + 1, y), n, x),
        lambda n, x: lax.switch(n, [lambda: (1, x), lambda: (2, x)]),
        lambda n, x: lax.while_loop(lambda c: c[0] <= n, lambda c: (c[0] + 1, c[1]), (0, x)),
        lambda n, x: lax.fori_loop(0, n, lambda _, c: (c[0] + 1, c[1]), (1, x)),
    ],
)
def test_a_shared_value_that_is_only_passed_on_stays_shared(lane):
    mapped = plait.vmap(lane, (0, None), (0, None))
    moved, shared = mapped(pnp.arange(2), 7.0)
    assert moved.tolist() == [1, 2] and shared == 7
    assert plait.grad(lambda x: mapped(pnp.arange(2), x)[1] ** 2)(7.0) == 14
