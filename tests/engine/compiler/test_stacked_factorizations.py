"""Factorizations as generated loops: alone, and with a matrix of a stack in each SIMD lane."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp
from plait import lax
from plait.numpy import linalg
from plait.scipy.linalg import cho_solve, lu_factor, solve_triangular
from tests.engine.compiler.explaining import explained

rng = np.random.default_rng(0)


def positive(*shape):
    a = rng.normal(size=(*shape, shape[-1]))
    return a @ a.mT / shape[-1] + np.eye(shape[-1])


def runs_in_lanes(report):
    outer = [s.description for s in report.steps if s.kind == "kernel" and not s.depth]
    return not report.library_calls and any("at a time" in kernel for kernel in outer)


def awkward_matrices(m, n, dtype):
    """Ties, null spaces, blocks, and entries of very different sizes."""
    info, a = np.finfo(dtype), rng.normal(size=(m, n))
    rows, columns = np.indices((m, n))
    grades = [float(info.tiny) ** (k / (2 * max(m, n))) for k in (rows, columns)]
    band = 1.0 * (abs(rows - columns) == 1)
    found = [
        *(a, 0 * a, np.eye(m, n), np.ones((m, n)), np.eye(m, n, 1), band, 1 / (1 + rows + columns)),
        np.outer(a[:, 0], a[0]),
        band + np.eye(m, n) * abs(rows - n // 2),  # Wilkinson's, whose values come in close pairs.
        np.eye(m, n) + info.eps * a,
        a * (rows // 3 == columns // 3),
        a * (float(info.max) / (8 * m * n)),
        a * float(info.tiny) / float(info.eps),
        a * float(info.tiny) ** rng.uniform(size=(m, n)),
        *(graded := [a * grades[0], a * grades[0] * grades[1], band * grades[0] ** 2]),
        *(x[::-1, ::-1] for x in graded),
        *(rng.integers(-1, 2, (m, n)) * (rng.uniform(size=(m, n)) < 0.3) for _ in range(20)),
    ]
    return np.array(found, dtype)


def assert_near(found, expected, like):
    """Each matrix of the stack is right to some roundings of the largest entry of `like`."""
    scale = np.abs(like).max(axis=(1, 2)).astype(float)
    errors = np.abs(found - expected).reshape(len(like), -1).max(axis=1)
    assert (errors <= 20 * max(like.shape[1:]) * np.finfo(like.dtype).eps * scale).all()


def assert_orthonormal(x):
    eye = np.broadcast_to(np.eye(x.shape[-1], dtype=x.dtype), (len(x), *x.shape[-1:] * 2))
    assert_near(x.mT @ x, eye, eye)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [1, 2, 3, 10, 25])
def test_eigenvalues_of_awkward_matrices(n, dtype):
    a = awkward_matrices(n, n, dtype)
    a = np.tril(a) + np.tril(a, -1).mT
    w, v = map(np.asarray, plait.jit(linalg.eigh)(a))
    assert_near(w, np.linalg.eigvalsh(a.astype(float)), a)
    assert_near((v * w[:, None]) @ v.mT, a, a)
    assert_orthonormal(v)


@pytest.mark.parametrize(
    ("m", "n", "dtype"),
    [
        *((m, n, np.float64) for m, n in [(1, 1), (3, 3), (25, 25), (9, 4), (7, 9), (2, 11)]),
        *((m, n, np.float32) for m, n in [(2, 2), (14, 12), (25, 25)]),
    ],
)
def test_singular_values_of_awkward_matrices(m, n, dtype):
    a, k = awkward_matrices(m, n, dtype), min(m, n)
    u, s, vh = map(np.asarray, plait.jit(linalg.svd)(a))
    assert_near(s, np.linalg.svd(a.astype(float), compute_uv=False), a)
    assert_near((u[..., :k] * s[:, None]) @ vh[:, :k], a, a)
    assert_orthonormal(u)
    assert_orthonormal(vh.mT)


def test_values_alone_need_no_library_at_larger_orders():
    def values(a):
        return linalg.eigvalsh(a), linalg.svdvals(a)

    assert runs_in_lanes(explained(values, positive(5, 40)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_qr_and_lu_of_awkward_matrices(dtype):
    a = awkward_matrices(13, 10, dtype)
    q, r = map(np.asarray, plait.jit(linalg.qr)(a))
    assert_near(q @ r, a, a)
    assert_orthonormal(q)
    p, lower, upper = map(np.asarray, plait.jit(plait.scipy.linalg.lu)(a))
    assert_near(p @ lower @ upper, a, a)


@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (10, 10), (9, 4), (7, 9), (2, 11)])
def test_vectors_have_the_signs_of_eager_code(shape):
    def both(a):
        return linalg.svd(a, full_matrices=False), linalg.eigh(a @ a.T + pnp.diag(a[:, 0]))

    assert runs_in_lanes(explained(plait.vmap(both), rng.normal(size=(11, *shape))))


def test_a_matrix_gets_the_same_bits_alone_and_beside_bad_ones():
    def results(a):
        factor = linalg.cholesky(a)
        solves = solve_triangular(factor, a, lower=True), solve_triangular(a, a[0])
        return factor, lu_factor(a), linalg.qr(a), linalg.eigh(a), linalg.svd(a), solves, a @ a

    stack = positive(11, 14)
    stack[1], stack[3, 5, 2], stack[4, 7, 7], stack[9] = 0, np.nan, np.inf, -stack[9]
    together, alone = plait.jit(plait.vmap(results))(stack), plait.jit(results)
    for k, a in enumerate(stack):
        for found, expected in zip(*map(plait.tree.leaves, (together, alone(a))), strict=True):
            assert_array_equal(found[k], expected)
    factors, _, _, (w, v), (u, s, _), *_ = together
    assert all(np.isnan(x[3:5]).all() and np.isfinite(x[5:]).all() for x in (w, v, u, s))
    assert_array_equal(factors[9], np.tril(np.full((14, 14), np.nan)))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_the_stack_may_lie_along_any_axis(axis):
    def solve(a, b):
        return cho_solve((linalg.cholesky(a), True), b), linalg.inv(a[::-1]).T

    a = np.ascontiguousarray(np.moveaxis(positive(21, 13), 0, axis))
    assert runs_in_lanes(explained(plait.vmap(solve, (axis, 0)), a, rng.normal(size=(21, 13))))


def test_a_stack_of_run_time_length():
    compiled = plait.jit(linalg.inv, dynamic_axes={0: ("n", None, None)})
    for count in (0, 1, 3, 8, 13, 700):
        a = positive(count, 13)
        assert_allclose(compiled(a), np.linalg.inv(a), atol=1e-13)
    assert runs_in_lanes(plait.explain(compiled)(a))


def test_a_map_with_a_loop_and_shared_arrays_runs_in_lanes():
    def root(a, shared):
        def step(x, weight):
            x = (x + linalg.solve(x, a + weight * shared)) / 2
            return x.at[0, 1].add(weight), pnp.concatenate([x[0], x[:, 1]])

        return lax.scan(step, a, pnp.arange(3) / 100)

    mapped = lambda a, shared: lax.map(lambda x: root(x, shared), a)  # noqa: E731
    assert runs_in_lanes(explained(mapped, positive(10, 17), positive(17)))


def test_gradients_through_a_stack():
    def cost(a, b):
        factor = linalg.cholesky(a + pnp.outer(b, b))
        white = solve_triangular(factor, a, lower=True)
        return pnp.sum(pnp.where(white > 0, white, 0) ** 2) + linalg.eigvalsh(a)[0]

    a, b = positive(9, 13), rng.normal(size=13)
    assert runs_in_lanes(explained(plait.vmap(plait.grad(cost), (0, None)), a, b))
    explained(plait.grad(lambda b, a: plait.vmap(cost, (0, None))(a, b).sum()), b, a)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("stack", [(), (9,)])
def test_a_subnormal_pivot_gives_a_finite_determinant(dtype, stack):
    a, small = positive(*stack, 10).astype(dtype), np.finfo(dtype).tiny / 64
    expected = np.linalg.slogdet(a)[1] + np.log(small)
    a[..., 3] *= small
    assert_allclose(plait.jit(linalg.slogdet)(a)[1], expected, rtol=1e-6)


def test_pivots_are_those_of_lapack():
    a = rng.normal(size=(9, 20, 20))
    packed, pivots = plait.jit(plait.vmap(lu_factor))(a)
    expected = [scipy.linalg.lu_factor(x) for x in a]
    assert_array_equal(pivots, [x[1] for x in expected])
    assert_allclose(packed, [x[0] for x in expected], atol=1e-12)
