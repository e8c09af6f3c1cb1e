"""What the compiler makes of typical programs. Every case also checks its values on NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax
from tests.engine.compiler.explaining import explained, inside_loops

rng = np.random.default_rng(0)


def test_elementwise_work_and_its_reduction_are_one_simd_loop():
    report = explained(lambda x: pnp.sum(pnp.exp(x) * pnp.sin(x)), rng.normal(size=100_001))
    (kernel,) = report.kernels
    assert "at a time" in kernel
    assert "on threads" in kernel


def test_softmax_keeps_only_rows_as_temporaries():
    report = explained(plait.nn.softmax, rng.normal(size=(300, 400)))
    assert report.buffers == ["float64[300,400]", "float64[400]"]
    assert report.copies == []


def test_pair_sums_never_hold_all_pairs():
    def energy(x):
        return pnp.sum(1 / (pnp.sum((x[:, None] - x) ** 2, -1) + pnp.eye(len(x))))

    report = explained(plait.grad(energy), rng.normal(size=(200, 3)))
    assert not any("200,200" in buffer for buffer in report.buffers)


def test_gathers_and_scatters_fuse():
    def loss(tables, i, j):
        return pnp.sum(pnp.sum((tables[0][i] - tables[0][j]) * tables[1][j], axis=1) ** 2)

    i, j = rng.integers(-50, 50, (2, 3000))
    report = explained(plait.grad(loss), list(rng.normal(size=(2, 50, 20))), i, j)
    assert not any("3000" in buffer for buffer in report.buffers)


def test_a_stencil_swaps_two_buffers():
    def step(_, u):
        return u.at[1:-1, 1:-1].set((u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4)

    report = explained(lambda u: lax.fori_loop(0, 5, step, u), rng.normal(size=(60, 70)))
    assert inside_loops(report, "copy") == []
    assert inside_loops(report, "buffer") == ["float64[60,70]"]


@pytest.mark.parametrize("transform", [lambda f: f, plait.grad])
@pytest.mark.parametrize("dynamic", [None, {0: ("n",)}])
def test_a_buffer_is_updated_in_place(transform, dynamic):
    def total(x):
        def step(i, buffer):
            written = buffer.at[i].set(pnp.sin(buffer[i - 1]) + x[i])
            return lax.cond(x[i] > 0, lambda: written.at[0].add(x[i]), lambda: written)

        return lax.fori_loop(1, 300, step, pnp.zeros_like(x)).sum()

    report = explained(transform(total), rng.normal(size=300), dynamic_axes=dynamic)
    assert inside_loops(report, "copy") == inside_loops(report, "fill") == []


def test_a_row_that_is_still_needed_is_copied_instead_of_its_array():
    def swap_rows(i, x):
        first, second = x[i], x[i + 1]
        return x.at[i].set(second).at[i + 1].set(first)

    report = explained(lambda x: lax.fori_loop(0, 39, swap_rows, x), rng.normal(size=(40, 50)))
    assert set(inside_loops(report, "copy")) == {"float64[50]"}


def test_small_linear_algebra_is_inline_and_allocates_nothing_in_a_step():
    def filtered(p, ys):
        def step(p, y):
            p = p - pnp.linalg.solve(p + pnp.eye(3), p).T @ p / 2 + pnp.outer(y, y)
            return p, pnp.linalg.slogdet(p + pnp.eye(3))[1]

        return lax.scan(step, p, ys)[1].sum()

    report = explained(plait.grad(filtered), np.eye(3), rng.normal(size=(20, 3)))
    assert report.library_calls == inside_loops(report, "buffer") == []


def test_invariant_work_leaves_the_loop():
    def function(w, xs):
        return lax.scan(lambda c, x: (pnp.tanh(c * pnp.exp(w) + x), None), 0.0, xs)[0]

    report = explained(function, 0.3, rng.normal(size=50))
    assert "exp" in [equation.operation.name for equation in report.program.equations]


@pytest.mark.parametrize("transform", [lambda f: f, plait.value_and_grad])
@pytest.mark.parametrize("reverse", [False, True])
def test_costly_work_off_the_carry_is_vectorised_outside_the_loop(transform, reverse):
    def likelihood(decay, xs):
        def step(state, x):
            level = decay * state[0] + pnp.exp(x)
            return (level, state[1] + pnp.log(level)), pnp.sin(level * x)

        (_, total), ys = lax.scan(step, (1.0, 0.0), xs, reverse=reverse)
        return total + ys @ xs

    report = explained(transform(likelihood), 0.5, rng.normal(size=100))
    loops = [e.operation for e in report.fused.equations if e.operation.name == "nest"]
    forward = next(loop for loop in loops if not loop.is_independent)
    assert {e.operation.name for e in forward.body.equations} == {"multiply", "add"}


def test_a_weights_gradient_is_one_product_after_the_loop():
    def total(w, xs):
        return lax.scan(lambda h, x: (pnp.tanh(w @ h + x), h[0]), pnp.zeros(40), xs)[1].sum()

    report = explained(plait.grad(total), rng.normal(size=(40, 40)) / 7, rng.normal(size=(90, 40)))
    assert report.products == ["float64[40,40,1]", "float64[40,40,1]", "float64[40,90,40]"]


@pytest.mark.parametrize("dynamic", [None, {0: ("n", "m")}])
def test_a_periodic_stencil_needs_no_whole_temporary(dynamic):
    def laplacian(u):
        return sum(pnp.roll(u, shift, axis) for shift in (1, -2) for axis in (0, 1)) - 4 * u

    report = explained(laplacian, rng.normal(size=(50, 60)), dynamic_axes=dynamic)
    assert dynamic or report.buffers == []


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, complex])
def test_transposes_are_copied_exactly(dtype):
    x = rng.integers(0, 100, (9, 3, 21)).astype(dtype)
    assert np.array_equal(plait.jit(lambda x: x.T)(x), x.T)


def test_the_gradient_of_unpacking_adds_only_where_parts_overlap():
    def additions(function):
        report = explained(plait.grad(function), np.arange(6.0))
        return [e.operation.name for e in report.program.equations].count("add")

    assert additions(lambda x: pnp.sin(x[0]) + pnp.sin(x[1]) + pnp.sin(x[2:]).sum()) == 0
    assert additions(lambda x: pnp.sin(x[:3]).sum() + pnp.sin(x[2:]).sum()) == 1


@pytest.mark.parametrize("shape", [(2,), (3,), (7,), (3, 4)])
@pytest.mark.parametrize("unit", [1, 1 + 2j])
def test_short_rows_enter_simd_lanes_by_whole_vectors(shape, unit):
    x = unit * rng.normal(size=(50, *shape))
    report = explained(lambda x: x[:, ::-1] * x[:, :1], x)
    assert "load double" not in report.llvm


def test_a_loop_without_rows_is_not_given_any():
    def total(x, n):
        return lax.fori_loop(
            0, n, lambda i, s: (s[0] * x + pnp.sin(i), s[1] + pnp.exp(s[0])), (0.0, 0.0)
        )

    assert explained(total, 0.5, 100).buffers == []


@pytest.mark.parametrize("shape", [(), (5,), (40,)])
def test_a_long_chain_is_cut_into_functions_that_repeat(shape):
    def chain(x, steps):
        for _ in range(steps):
            x = pnp.sin(x) * 1.01
        return x.sum()

    x = rng.uniform(size=shape)
    explained(plait.grad(lambda x: chain(x, 250)), x)
    outermost, *others = plait.explain(plait.grad(lambda x: chain(x, 1000)))(x).llvm.split(
        "\ndefine "
    )
    assert max(function.count("\n") for function in (outermost, *others)) < 8000
    assert 1 < len(others) < "".join([outermost, *others]).count(" @kernel") - len(others)


def test_lanes_with_their_own_loops_and_branches_use_simd():
    def collatz_steps(n, table):
        def step(state):
            n, total = state
            n = lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1)
            return n, total + table[n % 100]

        return lax.while_loop(lambda state: state[0] > 1, step, (n, 0.0))[1]

    batched = plait.vmap(collatz_steps, (0, None))
    (kernel,) = explained(batched, np.arange(1, 38), rng.normal(size=100)).kernels
    assert "at a time" in kernel


def test_the_gradient_of_a_map_is_one_pass():
    def loss(theta, xs):
        return lax.map(lambda x: pnp.sin(theta[0] * x + theta[1]), xs).sum()

    report = explained(plait.value_and_grad(loss), np.array([0.5, 2.0]), rng.normal(size=500))
    assert (len(report.kernels), report.loops, report.buffers) == (1, [], [])


def test_parts_are_computed_straight_into_a_concatenation():
    x = rng.normal(size=(100, 200))
    report = explained(lambda x: pnp.concatenate([x + 1, (x * 2)[:, :150] * 3], axis=1).T, x)
    assert report.copies == []


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("m", "k", "n"), [(13, 300, 17), (301, 7, 130), (64, 513, 3), (9, 0, 9)])
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_products_in_any_layout(dtype, m, k, n, is_dynamic):
    x, y = rng.normal(size=(m, k)).astype(dtype), rng.normal(size=(k, n)).astype(dtype)
    operands = x, y, x.T.copy(), y.T.copy()
    products = plait.jit(
        lambda x, y, xt, yt: [x @ y, xt.T @ y, x @ yt.T, xt.T @ yt.T],
        dynamic_axes=dict(enumerate(map(tuple, ["mk", "kn", "km", "nk"]))) if is_dynamic else None,
    )
    for product in products(*operands):
        assert_allclose(product, x.astype(float) @ y, atol=2000 * np.finfo(dtype).eps)
    assert not is_dynamic or plait.explain(products)(*operands).copies == []


def test_long_single_precision_sums_stay_accurate():
    x = np.full(3_000_000, 0.1, np.float32)
    assert_allclose(plait.jit(pnp.sum)(x), x.sum(dtype=float), rtol=2e-7)


def test_a_check_is_not_hoisted_from_a_loop_that_takes_no_step():
    first = plait.jit(lambda x, n: lax.fori_loop(0, n, lambda i, s: s + x[n + 100], 0.0))
    assert first(np.ones(3), 0) == 0
    with pytest.raises(IndexError):
        first(np.ones(3), 1)


def test_large_constants_are_not_part_of_the_code():
    tables = rng.normal(size=(2, 1000))
    functions = [lambda x, table=table: pnp.sum(x * table) for table in tables]
    assert len({explained(f, np.ones(1000)).llvm for f in functions}) == 1


def test_costly_functions_of_a_matrix_vector_product_are_vectorised():
    a, x = rng.normal(size=(500, 25)), rng.normal(size=25)
    report = explained(lambda a, x: pnp.log1p(pnp.exp(a @ x)).sum(), a, x)
    assert any("500 rows" in kernel and "at a time" in kernel for kernel in report.kernels)


def test_saved_carries_survive_the_growth_of_their_block():
    def product(x, steps):
        def step(state):
            return state[0] + 1, state[1] * (1 + x / (state[0] + 1) ** 2)

        return lax.while_loop(lambda state: state[0] < steps, step, (0, 1.0))[1]

    slope = plait.jit(plait.grad(product))
    for steps in (3_000_000, 40_000, 3_000_000):
        squares = np.arange(1.0, steps + 1) ** 2
        expected = np.prod(1 + 0.5 / squares) * np.sum(1 / (squares + 0.5))
        assert_allclose(slope(0.5, steps), expected, rtol=1e-10)
