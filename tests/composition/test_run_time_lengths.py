"""Loops whose length, and arrays whose size, is only known at run time."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax
from tests.composition.oracles import MODES, assert_close, close, differences, sample


def test_grad_through_while_loop_with_data_dependent_trip_count():
    """One compiled gradient serves zero, a few and several hundred iterations."""

    def grow(start, rate):
        return lax.while_loop(lambda v: v < 50.0, lambda v: v * rate, start)

    gradient = plait.jit(plait.grad(grow, argnums=(0, 1)))
    for start, rate in [(60.0, 1.5), (2.0, 1.7), (0.5, 1.01)]:
        n = 0
        while start * rate**n < 50.0:
            n += 1
        d_start, d_rate = gradient(start, rate)
        assert_close(d_start, rate**n)
        assert_close(d_rate, n * start * rate ** (n - 1))


def test_grad_through_inner_fori_loop_bounded_by_outer_index():
    """Gram-Schmidt, whose inner loop stops at the outer counter, is differentiable."""
    rows, weights = sample(0, 3, 4), sample(1, 3, 4)

    def score(a):
        def finish_row(i, q):
            v = lax.fori_loop(0, i, lambda j, v: v - pnp.dot(q[j], v) * q[j], q[i])
            return q.at[i].set(v / pnp.sqrt(pnp.dot(v, v)))

        return pnp.sum(lax.fori_loop(0, 3, finish_row, a) * weights)

    def reference(a):
        q, r = np.linalg.qr(a.T)
        return np.sum((q * np.sign(np.diag(r))).T * weights)

    got = plait.jit(plait.grad(score))(pnp.asarray(rows))
    assert_close(got, differences(reference, rows), 1e-6)


def test_boolean_mask_read_and_write_under_jit_vmap_and_grad():
    """Each row of a batch selects a different number of entries, possibly none."""

    def loss(row):
        negative = row < 0
        return pnp.sum(row.at[negative].set(0.0)) + pnp.sum(row[negative] ** 2)

    rows = np.array([[1.0, -2.0, 3.0], [0.5, 0.25, 4.0], [-1.0, -3.0, -0.5]])
    values, slopes = plait.jit(plait.vmap(plait.value_and_grad(loss)))(rows)
    assert_close(values, np.where(rows < 0, rows**2, rows).sum(axis=1))
    assert_close(slopes, np.where(rows < 0, 2 * rows, 1.0))


def test_scan_with_traced_length_and_its_gradient():
    """Both the final carry and the stacked outputs of a run-time-length scan differentiate."""

    def savings(rate, years):
        last, history = lax.scan(lambda c, _: (c * rate, c), 1.0, None, length=years)
        return last + pnp.sum(history)

    compiled = plait.jit(plait.value_and_grad(savings))
    for years in (4, 0, 9):
        value, slope = compiled(1.1, years)
        assert_close(value, sum(1.1**k for k in range(years + 1)))
        assert_close(slope, sum(k * 1.1 ** (k - 1) for k in range(years + 1)))


def test_unique_under_jit_returns_as_many_values_as_there_are():
    """The result of a compiled unique is sized by the data of each call."""
    tally = plait.jit(lambda labels: pnp.unique(labels, return_counts=True))
    for labels in ([7, 2, 7, 7, 4, 2], [5, 5, 5, 5, 5, 5], [6, 5, 4, 3, 2, 1]):
        values, counts = tally(np.array(labels))
        assert_close(values, sorted(set(labels)))
        assert_close(counts, [labels.count(v) for v in sorted(set(labels))])


def powers(base, k):
    return lax.scan(lambda prior, _: (prior * base,) * 2, pnp.ones_like(base), None, length=k)


def test_run_time_length_is_traced_once():
    traces = []

    @plait.jit
    def table(base, k):
        traces.append(k)
        return powers(base, k)[1]

    base = np.arange(10.0)
    for k in (2, 4, 0, 9):
        close(table(base, k), base ** np.arange(1, k + 1)[:, None])
    assert len(traces) == 1


def test_run_time_length_differentiates_and_batches():
    def total(base, k):
        return pnp.sum(powers(base, k)[0])

    base, ks = np.array([0.5, 1.5, 2.0]), np.array([2, 5, 3])
    slopes = plait.jit(plait.vmap(plait.grad(total), in_axes=(None, 0)))(base, ks)
    close(slopes, ks[:, None] * base ** (ks[:, None] - 1))
    close(plait.jit(plait.hessian(total))(base, 4), np.diag(12 * base**2))


def test_run_time_length_with_one_program_for_every_vector_size():
    traces = []

    def power(base, k):
        traces.append(k)
        return powers(base, k)[1][-1]

    power = plait.jit(power, dynamic_axes={0: ("n",)})
    for n, k in [(10, 2), (3, 4), (1, 1), (0, 3)]:
        close(power(np.arange(float(n)), k), np.arange(float(n)) ** k)
    assert len(traces) == 1


# Sizes that are equal in every lane or step, although nothing proves it


@MODES
def test_windows_with_traced_bounds_can_be_stacked(wrap):
    x, starts = sample(20, 6, 2), np.array([3, 0, 1])
    expected = np.stack([x[i : i + 3] for i in starts])

    def stacks(x, starts):
        backwards = lax.scan(lambda c, i: (c, (x[i : i + 3], i)), None, starts, reverse=True)[1]
        return plait.vmap(lambda i: x[i : i + 3])(starts), backwards[0]

    assert_close(wrap(stacks)(pnp.asarray(x), starts), [expected] * 2)
    slope = wrap(plait.grad(lambda x, i: pnp.sum(pnp.multiply(*stacks(x, i)))))(x, starts)
    assert_close(slope, 2 * x * np.array([1, 2, 2, 2, 1, 1])[:, None])
    assert wrap(stacks)(pnp.asarray(x), starts[:0])[0].shape == (0, 0, 2)
    with pytest.raises(plait.RaggedError, match="2 in one and 3 in another"):
        wrap(stacks)(pnp.asarray(x), starts + 1)


@MODES
@pytest.mark.parametrize("reverse", [False, True])
def test_a_checkpointed_scan_stacks_windows_with_traced_bounds(wrap, reverse):
    x, starts = sample(21, 6, 2), np.array([3, 0, 1, 2, 0])
    expected = np.stack([x[i : i + 3] for i in starts])

    def stacks(x, starts):
        def step(count, i):
            return count + 1, (x[i : i + 3], i, x[i + 1 : i + 2, 0])

        return lax.scan(step, 0, starts, reverse=reverse, checkpoint=True)[1]

    def total(x, starts):
        return pnp.sum(stacks(x, starts)[0] ** 2 * pnp.arange(5.0)[:, None, None])

    windows, steps, middles = wrap(stacks)(pnp.asarray(x), starts)
    assert_close(windows, expected)
    assert_close(steps, starts)
    assert_close(middles, expected[:, 1:2, 0])
    weights = np.array([5, 7, 10, 5, 3, 0])[:, None]
    assert_close(wrap(plait.grad(total))(x, starts), 2 * x * weights)
    slopes = wrap(plait.vmap(plait.grad(total), (0, None)))(np.stack([x, -x]), starts)
    assert_close(slopes, np.stack([2 * x * weights, -2 * x * weights]))
    assert wrap(stacks)(pnp.asarray(x), starts[:0])[0].shape == (0, 0, 2)
    with pytest.raises(plait.RaggedError, match="2 in one and 3 in another"):
        wrap(stacks)(pnp.asarray(x), starts + 1)


@MODES
def test_branches_may_select_different_numbers_of_elements(wrap):
    def total(x):
        return pnp.sum(lax.cond(x[0] > 0, lambda: x[x > 0], lambda: x[x < 0]) ** 2)

    assert_close(wrap(plait.grad(total))(np.array([1.0, -2.0, 3.0])), [2, 0, 6])
