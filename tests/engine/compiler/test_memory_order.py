"""Loops and kernels that meet arrays in an awkward order: columns, shifts and updates in place."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp
from plait import lax
from tests.engine.compiler.explaining import explained, inside_loops

rng = np.random.default_rng(0)


def operations(program):
    return [equation.operation.name for equation in program.walk()]


INDICES = [
    lambda i: (slice(1, -1), i),
    lambda i: (i, slice(None, None, -1), slice(2, None, 3)),
    lambda i: (slice(None), slice(30, 2, -2), i),
]


@pytest.mark.parametrize("index", INDICES)
def test_evenly_spaced_indices_are_slices(index):
    def run(x, i):
        part = x[index(i)]
        return part, x.at[index(i)].set(2 * part), x.at[index(i)].add(part)

    x = rng.normal(size=(32, 33, 34))
    part, doubled = x[index(5)], x.copy()
    doubled[index(5)] *= 2
    for got, wanted in zip(plait.jit(run)(x, 5), (part, doubled, doubled), strict=True):
        assert_array_equal(got, wanted)
    assert plait.explain(lambda x, i: x[index(i)])(x, 5).kernels == []
    assert "scatter" not in operations(plait.explain(run)(x, 5).program)


@pytest.mark.parametrize("shape", [(300,), (20, 3), (50, 40)])
def test_roll_by_a_traced_shift(shape):
    x, roll = rng.normal(size=shape), plait.jit(lambda x, k: pnp.roll(x, k, 0) + 1)
    for shift in (0, 7, -1, len(x), 1001, -(2**63)):
        assert_array_equal(roll(x, shift), np.roll(x, shift % len(x), 0) + 1)
    assert x.ndim > 1 or "gather" not in operations(plait.explain(roll)(x, 7).program)


def test_a_column_out_of_range_is_still_refused():
    with pytest.raises(plait.IndexingError, match="index 40 is out of range"):
        plait.jit(lambda x, j: x.at[1:, j].set(0))(np.ones((30, 40)), 40)


def test_a_scan_in_a_scan_under_vmap_makes_no_table_and_transposes_once():
    def distance(a, b):
        def row(above, cost):
            def cell(left, inputs):
                return (inputs[0] + pnp.minimum(left, inputs[1]),) * 2

            return lax.scan(cell, 0.0, (cost, above))[1], None

        return lax.scan(row, pnp.zeros(len(b)), abs(a[:, None] - b))[0]

    report = explained(plait.vmap(distance, (None, 0)), rng.random(50), rng.random((64, 70)))
    assert not any("50" in buffer for buffer in report.buffers)
    assert inside_loops(report, "buffer") == ["float64[70,64]"]
    assert not any("70" in copy for copy in inside_loops(report, "copy"))


def test_a_sweep_over_columns_carries_its_array_transposed():
    def run(x, w):
        return lax.fori_loop(1, 50, lambda j, x: x.at[1:, j].add(w[1:, j] * x[:-1, j - 1]), x)

    report = explained(run, *rng.normal(size=(2, 40, 50)))
    assert "float64[50,40]" in report.buffers
    assert inside_loops(report, "copy") == []
    explained(plait.grad(lambda *xs: run(*xs).sum(), (0, 1)), *rng.normal(size=(2, 40, 50)))


def halve_columns(count, x):
    return lax.fori_loop(0, count, lambda j, x: x.at[:, j].multiply(0.5), x)


def exchange(i, pair):
    return pair[1].at[:, i].set(1.0), pair[0]


FEW_COLUMNS = {
    "a loop of unknown length in a branch": lambda x, k: lax.fori_loop(
        0, 40, lambda i, x: lax.cond(i > 2, lambda: halve_columns(k, x), lambda: x), x
    ),
    "a loop of unknown length that reads": lambda x, k: lax.fori_loop(
        0, k, lambda j, y: y / 2 + x[:, j], x[0]
    ),
    "exchanged carries": lambda x, k: lax.fori_loop(0, 40, exchange, (x, x + 1)),
    "exchanged in an inner loop": lambda x, k: lax.fori_loop(
        0, 40, lambda _, pair: lax.fori_loop(0, 3, exchange, pair), (x, x + 1)
    ),
}


@pytest.mark.parametrize("name", FEW_COLUMNS)
def test_work_on_a_few_columns_transposes_nothing(name):
    report = explained(FEW_COLUMNS[name], rng.normal(size=(50, 50)), 2)
    assert "dense" not in operations(report.fused)
    assert "float64[50,50]" not in inside_loops(report, "copy")


def test_an_outermost_loop_of_unknown_length_carries_its_array_transposed():
    report = explained(halve_columns, 30, rng.normal(size=(50, 50)))
    assert "dense" in operations(report.fused)


def test_a_few_steps_do_not_transpose_a_large_array():
    def run(x):
        return lax.fori_loop(0, 3, lambda j, x: x.at[:, j].multiply(2), x)

    assert explained(run, rng.normal(size=(40, 50))).buffers.count("float64[50,40]") == 0


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("steps", "dynamic"), [(64, None), (75, None), (75, {0: (None, "n")})])
def test_a_scan_under_vmap_takes_its_columns_in_blocks(steps, dynamic, reverse):
    def smooth(xs):
        return lax.scan(lambda c, x: (0.5 * c + x,) * 2, 0.0, xs, reverse=reverse)[1]

    report = explained(plait.vmap(smooth), rng.normal(size=(100, steps)), dynamic_axes=dynamic)
    assert dynamic or report.buffers.count("float64[16,108]") == 2


def test_a_short_scan_under_vmap_takes_all_its_columns_at_once():
    smooth = plait.vmap(lambda xs: lax.scan(lambda c, x: (0.5 * c + x,) * 2, 0.0, xs)[1])
    assert "float64[11,508]" in explained(smooth, rng.normal(size=(500, 11))).buffers


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("side", [64, 517])
def test_operands_that_disagree_on_order(side, dtype):
    x = rng.integers(-9, 9, (side, side)).astype(dtype)
    assert_array_equal(plait.jit(lambda x: x - x.T)(x), x - x.T)


@pytest.mark.parametrize("shape", [(9, 8, 5, 31), (3, 40, 17, 2), (16, 64, 9, 9)])
@pytest.mark.parametrize("order", [(0, 2, 3, 1), (3, 1, 2, 0), (0, 3, 1, 2)])
def test_transpositions(shape, order):
    x = rng.normal(size=shape).astype(np.float32)
    assert_array_equal(plait.jit(lambda x: x.transpose(order))(x), x.transpose(order))


def test_elementwise_work_on_a_carry_overwrites_it():
    def run(d):
        return lax.fori_loop(0, 20, lambda k, d: pnp.minimum(d, d[:, k, None] + d[k]), d)

    report = explained(run, rng.normal(size=(70, 301)))
    assert inside_loops(report, "buffer") == ["float64[301]"]


def test_a_light_kernel_stays_on_the_thread_that_needs_its_array():
    def deflate(_, a):
        return a - 1e-3 * pnp.outer(a[:, 0], a[:, 0] @ a)

    def relax(_, a):
        return 0.5 * a - 1e-3 * pnp.outer(a[:, 0], a[0])

    for step, is_shared in ((deflate, False), (relax, True)):
        report = explained(partial(lax.fori_loop, 0, 3, step), rng.normal(size=(300, 200)))
        assert any("on threads" in kernel for kernel in report.kernels) == is_shared


def test_an_array_that_is_still_needed_is_not_overwritten():
    def step(_, pair):
        old, new = pair
        following = 0.5 * new + old[::-1] / new.size
        return new, following - following.mean()

    x = rng.normal(size=(2, 5003))
    explained(lambda x, y: lax.fori_loop(0, 5, step, (x, y)), *x)


WRITES = {
    "an element": lambda w: w.at[1, 5].set(0.0),
    "rows in a loop": lambda w: lax.fori_loop(0, 4, lambda i, w: w.at[i].add(1.0), w),
    "in a branch": lambda w: lax.cond(w[0, 0] < 99, lambda: w.at[1, 5].add(1.0), lambda: w),
    "a reversed view": lambda w: w[::-1].T.at[5, 1].set(0.0),
}


@pytest.mark.parametrize("name", WRITES)
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_write_to_one_patch_leaves_those_that_overlap_it(name, dynamic):
    def written(x, length):
        signal = 2 * (x[:length] if dynamic else x)
        patches = lax.conv_general_dilated_patches(signal[None, None], (4,), (1,), "VALID")
        return WRITES[name](patches[0])

    x = np.arange(50.0)
    with plait.disable_jit():
        expected = WRITES[name](pnp.asarray([2 * x[k : k + 47] for k in range(4)]))
    assert_array_equal(plait.jit(written)(x, 50), expected)


def test_a_sum_in_place_keeps_its_memory_from_other_results():
    def step(_, pair):
        doubled = pair[1] + pair[1]
        return pair[0] + doubled, doubled

    explained(lambda x, y: lax.fori_loop(0, 3, step, (x, y)), *rng.normal(size=(2, 40, 270)))


def test_shifts_need_no_copies():
    def step(_, y):
        middle = y + 0.1 * pnp.concatenate([pnp.ones(1), y[:-1]])
        return y + 0.2 * pnp.roll(middle, -2)

    report = explained(lambda y: lax.fori_loop(0, 5, step, y), rng.normal(size=5000))
    assert len(inside_loops(report, "kernel")) == 1
    assert inside_loops(report, "buffer") == ["float64[5000]"]


@pytest.mark.parametrize("shape", [(900,), (40, 50), (12, 13, 14)])
def test_a_difference_of_fluxes_stores_no_flux(shape):
    def run(u, w):
        flux = (u[1:] - u[:-1]) * w
        return flux[1:] - flux[:-1], flux[1:-1]

    report = explained(run, rng.normal(size=shape), rng.normal(size=shape[1:]))
    assert len(report.buffers) <= 2


def test_a_costly_flux_is_computed_once():
    def run(u):
        flux = pnp.exp(u)
        return flux[1:] - flux[:-1]

    assert operations(explained(run, rng.normal(size=900)).fused).count("exp") == 1


def test_a_loop_does_not_walk_whole_rows_for_one_column():
    def run(a, b, j):
        return a.T[:, j] + b @ b[0]

    assert explained(run, *rng.normal(size=(2, 300, 300)), 7).buffers == []


def shifted_program(seed, xp, arrays):
    random, values = np.random.default_rng(seed), list(arrays)
    for _ in range(12):
        x, y = (values[-1 - min(int(k), len(values) - 1)] for k in random.exponential(2, 2))
        k, rest = int(random.integers(1, 5)), [(0, 0)] * (x.ndim - 1)
        choices = [
            lambda: xp.roll(x, k, 0) - y,  # noqa: B023
            lambda: xp.roll(x, -k, 0),  # noqa: B023
            lambda: xp.pad(x[k:] * y[:-k], [(1, k - 1), *rest]),  # noqa: B023
            lambda: xp.concatenate([y[:k] + 1, x[:-k]]) / 3,  # noqa: B023
            lambda: xp.where(x > y, x, 0.5 * y),  # noqa: B023
            lambda: x + y[k] - xp.max(y),  # noqa: B023
        ]
        values.append(choices[random.integers(len(choices))]())
    return values[-1], values[int(random.integers(2, 14))], values[-2][:3]


@pytest.mark.parametrize("seed", range(12))
def test_programs_of_shifts_give_numpys_bits(seed):
    arrays = np.random.default_rng(seed).normal(size=(2, 300, *[3] * (seed % 3 == 0)))
    found = plait.jit(lambda *xs: shifted_program(seed, pnp, xs))(*arrays)
    for got, wanted in zip(found, shifted_program(seed, np, arrays), strict=True):
        assert_array_equal(got, wanted)
    slopes = plait.grad(lambda x: (shifted_program(seed, pnp, x)[0] ** 2).sum())
    assert_allclose(plait.jit(slopes)(tuple(arrays)), slopes(tuple(arrays)), rtol=1e-9, atol=1e-9)


def slide(x):
    right = x.at[1:].set(x[:-1])
    return right.at[:-1].set(right[1:])


CHAINS = {
    "work before a slice": (lambda x: 0.999 * x, lambda x: x[1:]),
    "slices": (lambda x: x[1:], lambda x: x),
    "shifts": (lambda x: pnp.concatenate([pnp.ones(1), x[:-1]]), lambda x: (x, 2 * x)),
    "shifts there and back": (slide, lambda x: 2 * x),
    "joins before a slice": (lambda x: pnp.concatenate([x, pnp.ones(1)]), lambda x: x[:5]),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_long_chain_from_a_python_loop_compiles(name):
    step, finish = CHAINS[name]

    def run(x):
        x = x + 1
        for _ in range(520):
            x = step(x)
        return finish(x)

    x = pnp.asarray(rng.normal(size=900))
    assert_array_equal(plait.jit(run)(x), run(x))


@pytest.mark.parametrize("row", [(2,), (3,), (7,), (4, 4), (5, 6)])
def test_lanes_move_short_rows_of_truth_values_in_vectors(row):
    def run(mask, x):
        return plait.vmap(lambda mask, x: mask[::-1] ^ (x > 0))(mask, x)

    mask, x = rng.random((131, *row)) < 0.5, rng.normal(size=131)
    expected = mask[:, ::-1] ^ (x > 0).reshape(-1, *[1] * len(row))
    assert_array_equal(plait.jit(run)(mask, x), expected)
    assert_array_equal(plait.jit(pnp.transpose)(mask), mask.T)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int8])
@pytest.mark.parametrize("length", [5, 8, 12])
def test_lanes_look_up_a_small_table(length, dtype):
    table, i = rng.integers(-99, 99, length).astype(dtype), rng.integers(-length, length, 203)
    assert_array_equal(plait.jit(lambda table, i: table[i] * 2)(table, i), table[i] * 2)


def test_long_vectors_pass_through_branches_and_while_loops():
    def step(state):
        k, x, y = state
        x, y = lax.cond(x[k] > 0, lambda: (y, x[::-1]), lambda: (pnp.ones(11), x + y))
        return k + 1, x, y

    x = rng.normal(size=(2, 11))
    explained(lambda x, y: lax.while_loop(lambda state: state[0] < 9, step, (0, x, y)), *x)


def test_splitting_what_was_joined_costs_nothing():
    def run(x, y):
        first, second = pnp.split(pnp.concatenate([x, y]), [len(x)])
        return pnp.concatenate(pnp.split(first, [3, 20])) * second[5]

    assert "concatenate" not in operations(explained(run, *rng.normal(size=(2, 50))).program)


STEPS = {
    "swap": lambda i, x: x.at[i].set(x[i // 2]).at[i // 2].set(x[i]),
    "drop": lambda i, x: x.at[i + 1].set(x.at[i + 2].get(fill_value=1.0) + x[i], mode="drop"),
}


@pytest.mark.parametrize("dynamic", [None, {0: ("n",)}])
@pytest.mark.parametrize("name", STEPS)
def test_a_step_that_touches_two_elements_copies_nothing(name, dynamic):
    def run(x):
        return lax.fori_loop(1, x.shape[0], STEPS[name], x)

    report = explained(run, rng.normal(size=300), dynamic_axes=dynamic)
    assert inside_loops(report, "copy") == inside_loops(report, "buffer") == []


def test_an_update_in_a_branch_under_vmap_copies_nothing():
    def step(i, x):
        return lax.cond(i % 2 == 0, lambda: x.at[i + 1].set(x[i] + 1), lambda: x)

    report = explained(
        plait.vmap(lambda x: lax.fori_loop(0, 9, step, x)), rng.normal(size=(3, 300))
    )
    assert inside_loops(report, "copy") == inside_loops(report, "buffer") == []


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_remainders_give_numpys_bits(dtype):
    special = [0, -0.0, np.inf, -np.inf, np.nan, 1e30, 1e-40, 0.1, 0.3, -3, 1, np.pi]
    y = np.concatenate([np.tile(special, 12), rng.normal(size=3000)]).astype(dtype)
    near = y[144:] * rng.integers(-(2**20), 2**20, 3000) * rng.choice([1, 2**-19, 2**31], 3000)
    x = np.concatenate([np.repeat(special, 12), near]).astype(dtype)
    with np.errstate(all="ignore"):
        wanted = np.remainder(x, y), np.fmod(x, y), x // y, x / 8
    found = plait.jit(lambda x, y: (x % y, pnp.fmod(x, y), x // y, x / 8))(x, y)
    for got, expected in zip(found, wanted, strict=True):
        assert_array_equal(got, expected)
