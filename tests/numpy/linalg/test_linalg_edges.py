"""Singular, non-finite and malformed input."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp
from plait.lax import linalg as lax_linalg
from plait.numpy import linalg
from plait.scipy import linalg as scipy_linalg

MODES = pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])
ORDERS = pytest.mark.parametrize("n", [3, 12])


@MODES
@ORDERS
def test_singular_and_indefinite_matrices_give_nan_or_inf(wrap, n):
    def results(singular, indefinite, b):
        return (
            linalg.solve(singular, b),
            scipy_linalg.solve_triangular(pnp.triu(singular, 1), b),
            lax_linalg.tridiagonal_solve(b * 0, b * 0, b, b),
            linalg.slogdet(singular),
            linalg.cholesky(pnp.stack([indefinite, singular, pnp.eye(n)])),
        )

    indefinite = np.diag([1.0] * (n - 1) + [-1.0])
    *solutions, (sign, size), factors = wrap(results)(
        np.ones((n, n)), indefinite, np.arange(1.0, n + 1)
    )
    assert not any(np.isfinite(x).all() for x in solutions)
    assert (sign, size) == (0, -np.inf)
    spoiled = np.tril(np.full((n, n), np.nan))
    assert_array_equal(factors, [spoiled, spoiled, np.eye(n)])


@MODES
def test_proportional_rows_cancel_exactly(wrap):
    stack = np.array([[[1, 2], [3, 6]], [[7, 7], [7, 7]], [[0, 1], [0, 2]]], float)
    assert_array_equal(wrap(linalg.det)(stack), 0)


@MODES
@pytest.mark.parametrize("n", [2, 12])
def test_input_that_is_not_finite_spoils_only_its_own_matrix_and_prints_nothing(wrap, n, capfd):
    def results(a):
        return (
            *linalg.eigh(a),
            *linalg.svd(a),
            linalg.svdvals(a + 0j),
            linalg.eigvals(a),
            linalg.pinv(a),
            linalg.qr(a).R,
            linalg.det(a),
            scipy_linalg.expm(a),
            scipy_linalg.sqrtm(a),
        )

    stack = np.stack([np.eye(n) + 0.1] * 3)
    stack[0, 1, 0] = stack[0, 0, 1] = np.nan
    stack[1, 1, 0] = stack[1, 0, 1] = np.inf
    for result in wrap(results)(stack):
        assert [bool(np.isfinite(x).all()) for x in result] == [False, False, True]
    assert capfd.readouterr() == ("", "")


@MODES
@ORDERS
def test_the_other_triangle_is_not_read(wrap, n):
    def results(a):
        return (
            scipy_linalg.cholesky(a, lower=True),
            scipy_linalg.eigh(a, eigvals_only=True),
            scipy_linalg.solve_triangular(a, np.ones(n), lower=True),
            scipy_linalg.solve(a, np.ones(n), lower=True, assume_a="sym"),
        )

    a = np.diag(np.arange(1.0, n + 1)) + 0.1
    got = wrap(results)(a + np.triu(np.full((n, n), np.nan), 1))
    triangular, general = (np.linalg.solve(x, np.ones(n)) for x in (np.tril(a), a))
    for x, y in zip(
        got, [np.linalg.cholesky(a), np.linalg.eigvalsh(a), triangular, general], strict=True
    ):
        assert_allclose(x, y, rtol=1e-12)


@MODES
@pytest.mark.parametrize(("n", "unit"), [(3, 1), (2, 1j), (7, 1)])
def test_many_small_matrices(wrap, n, unit):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(251, n, n)) + unit * rng.normal(size=(251, n, n))
    b, gram = rng.normal(size=(251, n, 2)), a @ a.conj().mT + np.eye(n)

    def results(xp, a, b, gram):
        return xp.solve(a, b), xp.det(a), *xp.qr(a), xp.cholesky(gram)

    got = wrap(lambda *arrays: results(linalg, *arrays))(a, b, gram)
    for x, y in zip(got, results(np.linalg, a, b, gram), strict=True):
        assert_allclose(x, y, rtol=1e-10, atol=1e-12)


def test_a_traced_exponent_and_a_traced_triangle():
    a = np.array([[2.0, 1.0], [1.0, 3.0]])
    power = plait.jit(linalg.matrix_power)
    for n in (-3, 0, 1, 6):
        assert_allclose(power(a, n), np.linalg.matrix_power(a, n))
    factors = plait.jit(scipy_linalg.cho_factor)(a)
    assert_allclose(plait.jit(scipy_linalg.cho_solve)(factors, a), np.eye(2), atol=1e-15)


@MODES
def test_results_whose_size_depends_on_values(wrap):
    residuals = wrap(lambda a: linalg.lstsq(a, np.arange(3.0), numpy_resid=True)[1])
    for a in (np.eye(3, 2), np.ones((3, 2))):
        assert_allclose(residuals(a), np.linalg.lstsq(a, np.arange(3.0))[1], strict=True)
    d, e, options = np.arange(4.0), np.ones(3), {"select": "v", "select_range": (0.0, 2.5)}
    got = wrap(lambda d: scipy_linalg.eigh_tridiagonal(d, e, **options)[0])(d)
    assert_allclose(got, scipy.linalg.eigh_tridiagonal(d, e, **options)[0])


def test_limits_that_the_caller_sets_give_nan():
    rotation = np.array([[0.0, 1e3], [-1e3, 0.0]])
    assert np.isnan(scipy_linalg.expm(rotation, max_squarings=4)).all()
    assert_allclose(scipy_linalg.expm(rotation), scipy.linalg.expm(rotation), atol=1e-11)
    one = np.eye(2)
    assert np.isnan(scipy_linalg.solve_sylvester(one, -0.999 * one, one, tol=0.01)).all()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: linalg.inv(np.ones((2, 3))), plait.ShapeError, "inv needs square"),
        (lambda: linalg.det(np.ones(3)), plait.ShapeError, "needs a matrix"),
        (lambda: linalg.solve(np.eye(3), np.ones(2)), plait.ShapeError, "a row on the right"),
        (lambda: linalg.solve(np.eye(3), 1.0), plait.ShapeError, "vector or matrices"),
        (
            lambda: linalg.solve(np.ones((2, 1, 1)), np.ones((3, 1, 1))),
            plait.ShapeError,
            "broadcast",
        ),
        (lambda: linalg.qr(np.eye(2), "economic"), plait.ArgumentError, "mode must be"),
        (lambda: linalg.norm(np.ones(3), "fro"), plait.ArgumentError, "vector norm"),
        (lambda: linalg.norm(np.eye(3), 3), plait.ArgumentError, "matrix norm"),
        (lambda: linalg.norm(np.ones((2, 2, 2)), 2), plait.AxisError, "vectors or matrices"),
        (lambda: linalg.matrix_power(np.eye(2), 0.5), plait.DTypeError, "integer exponent"),
        (lambda: linalg.svd(np.eye(2), subset_by_index=(1, 3)), plait.ArgumentError, "no range"),
        (lambda: scipy_linalg.hadamard(6), plait.ArgumentError, "power of two"),
        (
            lambda: plait.grad(lambda a: scipy_linalg.schur(a)[0][0, 0])(np.eye(2)),
            plait.DerivativeError,
            "schur",
        ),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_compiled_code_checks_sizes_and_pivots():
    with pytest.raises(plait.ShapeError, match="inv needs square"):
        plait.jit(linalg.inv, dynamic_axes={0: ("m", "n")})(np.ones((2, 3)))
    with pytest.raises(IndexError, match="not the pivots"):
        plait.jit(scipy_linalg.lu_solve)((np.eye(2), np.array([1, 2])), np.ones(2))


@MODES
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f8", 1e40), ("f8", 1e-40), ("f4", 1e-5), ("c16", 1e40j)]
)
def test_the_determinant_of_blocks_in_different_units(wrap, dtype, scale):
    block = np.random.default_rng(0).normal(size=(12, 12)) + 5 * np.eye(12)
    a = scipy.linalg.block_diag(block * scale, block[::-1] / scale).astype(dtype)
    expected = np.linalg.det(block) * np.linalg.det(block[::-1])
    found, slope = wrap(plait.value_and_grad(lambda a: linalg.det(a).real))(a)
    tolerance = 1e4 * np.finfo(dtype).eps
    assert_allclose(found, expected, tolerance)
    assert_allclose(slope[0, 0], expected * np.linalg.inv(block)[0, 0] / scale, tolerance)
