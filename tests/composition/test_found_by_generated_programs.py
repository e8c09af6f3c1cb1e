"""Programs that once failed, cut down."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax
from tests.composition.generator.cases import Case
from tests.composition.generator.reduction import failure
from tests.composition.oracles import assert_close, sample


def test_a_small_array_is_updated_at_a_position_that_differs_between_lanes():
    def doubled(x, i):
        return lax.dynamic_update_slice(x, 2 * lax.dynamic_slice(x, (i,), (2,)), (i,))

    x, starts = sample(0, 19, 4), np.arange(19) % 3
    inside = np.isin(np.arange(4) - starts[:, None], [0, 1])
    assert_close(plait.jit(plait.vmap(doubled))(x, starts), np.where(inside, 2 * x, x))


def test_elementwise_work_on_short_rows_of_a_reshaped_slice():
    x = sample(1, 2, 30, 3)
    assert_close(plait.jit(lambda x: pnp.reshape(x[:1], (30, 3)) + 1)(x), x[0] + 1)


def test_a_run_time_length_that_folds_to_less_than_a_vector():
    def totals(x):
        return lax.scan(lambda c, _: (c, x.sum()), 0.0, length=2, checkpoint=True)[1]

    assert_close(plait.jit(totals)(np.ones(3)), [3, 3])


def test_a_run_time_number_of_indices_into_an_empty_array():
    def picked(x, wanted):
        return x[pnp.nonzero(wanted)[0]]

    compiled, empty = plait.jit(picked), np.zeros((0, 2))
    assert compiled(empty, np.zeros(3, bool)).shape == (0, 2)
    with pytest.raises(IndexError, match="index 1 is out of range"):
        compiled(empty, np.arange(3) == 1)


@pytest.mark.parametrize("moving", [(0,), (1,), (0, 1)])
def test_a_rule_with_a_result_of_run_time_size_closes_over_a_differentiated_value(moving):
    def total(x, scale):
        @plait.custom_jvp
        def positive(y):
            return lax.cond(y[0] > 0, lambda: scale * y[y > 0], lambda: y)

        positive.defjvp(lambda y, dy: plait.jvp(positive.fun, y, dy))
        return pnp.sum(positive(x) ** 2)

    x = np.array([1.0, -2.0, 3.0])
    expected = (np.array([8.0, 0.0, 24.0]), 40.0)
    for k, found in zip(moving, plait.jit(plait.grad(total, moving))(x, 2.0), strict=True):
        assert_close(found, expected[k])


def positive_sum(x):
    return x[x > 0].sum()


READERS = {
    "mask in a branch": lambda x: lax.cond(True, positive_sum, pnp.sum, x),
    "mask in a loop": lambda x: lax.fori_loop(0, 1, lambda _, c: c + positive_sum(x), 0.0),
    "mask in a checkpoint": plait.checkpoint(positive_sum),
    "if": lambda x: x[0] + x[2] if x[0] > 0 else x[1],
}
AROUND_KNOWN_VALUES = {
    "nothing": lambda f: f,
    "checkpoint": plait.checkpoint,
    "cond": lambda f: lambda *xs: lax.cond(True, f, f, *xs),
    "jit": lambda f: lambda *xs: plait.jit(lambda: f(*xs))(),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("around", AROUND_KNOWN_VALUES)
def test_a_rule_reads_a_known_value_that_it_closes_over(reader, around):
    def total(x, w):
        doubled = 2 * x
        scaled = plait.custom_jvp(lambda y: y * y * READERS[reader](doubled))
        scaled.defjvp(lambda y, dy: plait.jvp(scaled.fun, y, dy))
        return scaled(w)

    gradient = AROUND_KNOWN_VALUES[around](plait.grad(total, (0, 1)))
    for_x, for_w = gradient(pnp.array([1.0, -2.0, 3.0]), pnp.array(0.5))
    assert_close(for_x, [0.5, 0.0, 0.5])
    assert_close(for_w, 8.0)


def test_a_rule_cannot_drop_the_derivative_of_a_known_value_that_it_closes_over():
    def total(x, w):
        scaled = plait.custom_jvp(lambda y: x * y)
        scaled.defjvp(lambda y, dy: (x * y[0], float(x + 0) * dy[0]))
        return scaled(w)

    with pytest.raises(plait.ConcretizationError, match="would drop the derivative"):
        plait.grad(total, (0, 1))(2.0, 3.0)


@pytest.mark.parametrize("shape", [(2, 3), (64, 3), (64, 5), (64, 6)])
def test_short_rows_move_in_vectors_whose_width_llvm_can_take(shape, monkeypatch):
    monkeypatch.setattr(plait.config, "verify", True)  # It refuses other widths.
    x = sample(1, *shape)
    sums = plait.jit(lambda x: lax.map(lambda row: pnp.sin(pnp.cumsum(row)), x))
    assert_close(sums(x), np.sin(np.cumsum(x, 1)))


@pytest.mark.parametrize("length", [2, 3, 4, 9])
@pytest.mark.parametrize("step", [-1, -2, 3])
def test_a_few_lanes_read_neighbouring_elements_in_either_direction(length, step):
    x = sample(2, 4, 9, length * abs(step))
    sines = plait.jit(lambda x: lax.map(pnp.sin, pnp.moveaxis(x[..., ::step], 2, 0)))
    assert_close(sines(x), np.sin(np.moveaxis(x[..., ::step], 2, 0)))


def test_a_mask_is_not_checked_against_the_size_of_a_branch_that_is_not_taken():
    def selected(count, x):
        values = x * pnp.linspace(-1, 1, count)
        return values[values > 0]

    def total(x):
        return lax.switch(1, [lambda x: selected(40, x), lambda x: selected(3, x)], x).sum() ** 2

    def slopes(x):
        return plait.jacfwd(lambda t: total(x + t[0] * x))(pnp.zeros(2))

    assert_close(plait.jvp(slopes, (0.3,), (1.0,))[1], [1.2, 0])


@pytest.mark.parametrize("how", ["branch", "loop"])
def test_a_task_passes_on_a_value_from_outside_it_that_it_has_not_read(how):
    def summed(rows, first, second):
        def row_sum(row):
            if how == "loop":
                scale = lax.while_loop(lambda s: s < row[0], lambda _: second, row[1])
                return row[row > 0].max() * scale
            scale, top = lax.cond(
                row[0] > 0, lambda: (first, row[row > 0].max()), lambda: (second, row.max())
            )
            return top * scale

        return lax.map(row_sum, rows)

    rows = sample(3, 4, 200_000)
    scales = {
        "branch": np.where(rows[:, 0] > 0, 8, 9),
        "loop": np.where(rows[:, 1] < rows[:, 0], 9, rows[:, 1]),
    }
    assert_close(plait.jit(summed)(rows, 8.0, 9.0), rows.max(1) * scales[how])


SCATTER_IN_A_BRANCH = """
def f(x, w, n):
    start = x * ((x > 0.2901).astype('int8') * 3 - 1) / 2
    def inner(a):
        def bumped(b):
            i = (xp.arange(2) * 3 + (n + 2) % 5) % 130
            return at(b)[i].add(0.5 * wave(b[i] + total(a) * pattern((2,))))
        return cond((n + 2) % 5 < 2, bumped, lambda b: b, a)
    return total(cond(total(w) > 0.2010, sine_on_host, inner, start)) * pattern(()), start
"""


def test_a_mask_is_not_written_out_of_range_in_a_branch_that_is_not_taken():
    shapes, stack = ((130,), (1, 130)), ("checkpoint", "grad", "grad")
    assert failure(Case(SCATTER_IN_A_BRANCH, shapes, stack, 400263, None)) is None


@pytest.mark.parametrize(
    "join",
    [
        lambda xp, a: xp.pad(a, 1),
        lambda xp, a: xp.concatenate([a, a[:2]]),
        lambda xp, a: xp.concatenate([a.reshape(2, -1), xp.ones((1, 100))]).ravel(),
    ],
)
@pytest.mark.parametrize("index", [slice(1, None, 2), np.array([7, 3, 199])])
def test_a_view_keeps_its_values_when_an_update_of_its_array_is_joined(join, index):
    def f(x):
        old = pnp.cumsum(x)
        return pnp.cumsum(join(pnp, old.at[index].set(5.0)))[:200:2] * old[1::2]

    x = sample(0, 200)
    old, new = np.cumsum(x), np.cumsum(x)
    new[index] = 5.0
    assert_close(plait.jit(f)(x), np.cumsum(join(np, new))[:200:2] * old[1::2])
