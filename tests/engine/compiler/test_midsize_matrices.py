"""Matrices that are too large for registers and too small for BLAS."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
import plait.scipy.linalg
from plait import lax
from tests.engine.compiler.explaining import explained

rng = np.random.default_rng(0)
TOLERANCES = {np.float32: 1e-4, np.float64: 1e-11}


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("m", "n"), [(16, 16), (17, 65), (131, 23), (64, 200)])
def test_products_with_a_vector_in_any_layout(m, n, dtype):
    def products(a, x, y):
        return a @ x, y @ a, a[::-1, ::-1] @ x[::-1], a @ x[:, None], y[None] @ a

    operands = [rng.normal(size=shape).astype(dtype) for shape in ((m, n), n, m)]
    for found, expected in zip(plait.jit(products)(*operands), products(*operands), strict=True):
        assert_allclose(found, expected, atol=TOLERANCES[dtype])
    assert len(plait.explain(products)(*operands).products) == 5


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("order", "columns"), [(10, 2), (20, 65), (33, 2500)])
def test_triangular_solves_need_no_library(order, columns, dtype):
    def solves(solve, a, b):
        return [
            solve(a, b, lower=True),
            solve(a, b.T.copy().T, lower=False),
            solve(a, b[::-1], trans=1, lower=True, unit_diagonal=True),
        ]

    a = (np.eye(order) + rng.normal(size=(order, order)) / order).astype(dtype)
    b = rng.normal(size=(order, columns)).astype(dtype)
    compiled = plait.jit(lambda a, b: solves(plait.scipy.linalg.solve_triangular, a, b))
    expected = solves(scipy.linalg.solve_triangular, a, b)
    assert_allclose(np.stack(compiled(a, b)), expected, atol=TOLERANCES[dtype])
    assert plait.explain(compiled)(a, b).library_calls == []


def test_the_derivatives_of_cholesky_call_only_the_factorization():
    def both(a, direction):
        factor, pullback = plait.vjp(pnp.linalg.cholesky, a)
        return plait.jvp(pnp.linalg.cholesky, (a,), (direction,))[1], pullback(direction * factor)

    root = rng.normal(size=(45, 90))
    report = explained(both, root @ root.T, rng.normal(size=(45, 45)))
    assert report.library_calls == ["dpotrf"]


def test_a_loop_reads_a_transposed_matrix_in_the_order_of_memory():
    def descend(x, w):
        return lax.fori_loop(0, 5, lambda _, w: w - x.T @ pnp.tanh(x @ w) / 500, w)

    (kernel,) = explained(descend, rng.normal(size=(500, 6)), np.ones(6)).kernels
    assert kernel.startswith("500 rows")
