"""The code that linear algebra compiles to, and the memory layouts that reach LAPACK."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait.numpy import linalg
from plait.scipy import linalg as scipy_linalg


def gaussian_cost(a, b):
    return b @ linalg.solve(a, b) + pnp.sum(linalg.solve(a, a.T)) + linalg.slogdet(a)[1]


def test_solves_determinants_and_derivatives_share_one_factorization():
    code = plait.explain(plait.value_and_grad(gaussian_cost))(np.eye(50), np.ones(50))
    assert code.library_calls.count("dgetrf") == 1
    assert not code.callbacks


def test_one_matrix_is_factorized_once_for_all_lanes():
    code = plait.explain(plait.vmap(linalg.solve, (None, 0)))(np.eye(50), np.ones((30, 50)))
    assert code.library_calls == ["dgetrf"]
    assert not code.loops


@pytest.mark.parametrize("n", [2, 8, 9, 40])
def test_small_factorizations_need_no_library(n):
    def results(a):
        return linalg.solve(a, a[0]), linalg.slogdet(a), linalg.cholesky(a), linalg.qr(a)

    code = plait.explain(results)(np.eye(n))
    assert not code.library_calls
    assert not code.callbacks


def test_a_stack_of_small_systems_is_one_kernel():
    cost = plait.vmap(plait.grad(gaussian_cost))
    code = plait.explain(cost)(np.ones((1000, 2, 2)), np.ones((1000, 2)))
    assert len(code.kernels) == 1
    assert "at a time" in code.kernels[0]


def test_common_factorizations_and_their_gradients_do_not_call_back():
    def total(a):
        parts = (
            *linalg.eigh(a),
            *linalg.svd(a),
            *linalg.qr(a),
            linalg.cholesky(a),
            linalg.det(a),
            scipy_linalg.expm(a),
        )
        return sum(pnp.sum(x) for x in parts)

    assert not plait.explain(plait.grad(total))(np.eye(20)).callbacks


def test_unused_factors_are_not_computed():
    code = plait.explain(lambda a: linalg.qr(a, "r"))(np.eye(50))
    assert code.library_calls == ["dgeqrf"]


LAYOUTS = {
    "transposed": lambda x: x.T[:10, :10],
    "reversed": lambda x: x[::-2, ::-2],
    "computed": lambda x: (x * 2).T[3:13, 3:13],
}


@pytest.mark.parametrize(
    ("layout", "axes"), [*((name, None) for name in LAYOUTS), ("reversed", {0: ("n", "n")})]
)
def test_views_reach_lapack_correctly_and_are_not_overwritten(layout, axes):
    def results(module, x):
        a = LAYOUTS[layout](x)
        return (
            module.solve_triangular(a, a, trans="C"),
            module.solve_triangular(a, a[:, 1], lower=True),
            module.solve(a, a.T[:, ::3]),
            module.cholesky(a),
            module.eigh(a, eigvals_only=True),
            a,
        )

    parts = np.random.default_rng(0).normal(size=(2, 20, 20))
    x = parts[0] + 1j * parts[1]
    x = x @ x.conj().T + np.eye(20)
    got = plait.jit(lambda x: results(scipy_linalg, x), dynamic_axes=axes)(x)
    for found, expected in zip(got, results(scipy.linalg, x), strict=True):
        assert_allclose(found, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("name", ["qr", "svd", "lu"])
def test_one_compiled_gradient_serves_tall_wide_and_empty_matrices(name):
    first = int(name == "lu")  # SciPy's permutation of rows without entries is empty.

    def total(a):
        return sum(pnp.sum(x**4) for x in getattr(scipy_linalg, name)(a)[first:])

    compiled = plait.jit(plait.value_and_grad(total), dynamic_axes={0: ("m", "n")})
    for shape in [(4, 3), (3, 4), (3, 3), (0, 2), (2, 0)]:
        a, direction = np.random.default_rng(1).normal(size=(2, *shape))
        ahead, here, behind = (
            sum(np.sum(x**4) for x in getattr(scipy.linalg, name)(a + step * direction)[first:])
            for step in (1e-6, 0, -1e-6)
        )
        value, slope = compiled(a)
        assert_allclose(value, here, rtol=1e-12)
        assert_allclose(np.sum(slope * direction), (ahead - behind) / 2e-6, rtol=1e-6)
