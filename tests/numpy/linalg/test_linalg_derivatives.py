"""Derivatives at the points where the textbook formulas divide by zero."""

from functools import partial
from itertools import permutations

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait.numpy import linalg

MODES = pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])


def sample(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def differences(function, x, step=1e-5):
    """The Jacobian, with the axes of `x` last."""
    units = np.eye(x.size).reshape(x.size, *x.shape) * step
    columns = [(np.asarray(function(x + e)) - function(x - e)) / (2 * step) for e in units]
    return np.moveaxis(columns, 0, -1).reshape(*np.shape(columns[0]), *x.shape)


def with_values(values, seed=None, rows=None):
    """A matrix with these singular values: diagonal, or turned at random; symmetric if square."""
    n = len(values)
    if seed is None:
        return np.eye(rows or n, n) * values
    left, right = (np.linalg.qr(sample(seed, m, n)).Q for m in (rows or n, n))
    return left * values @ right.T


def along(function, *directions):
    for direction in directions:
        function = lambda x, f=function, d=direction: plait.jvp(f, (x,), (d,))[1]  # noqa: E731
    return function


def determinant_derivative(a, directions):
    """The determinant is linear in each row, so each direction replaces one."""
    total = 0
    for rows in permutations(range(len(a)), len(directions)):
        mixed = a.copy()
        for row, direction in zip(rows, directions, strict=True):
            mixed[row] = direction[row]
        total += np.linalg.det(mixed)
    return total


@pytest.mark.parametrize(("n", "unit"), [(3, 1), (5, 1), (4, 1j)])
def test_determinant_has_three_derivatives_at_every_rank(n, unit):
    def draw(seed):
        return sample(seed, n, n) + unit * sample(seed + 10, n, n)

    directions = [draw(seed) for seed in range(3)]

    def derivatives(a):
        gradient = plait.grad(linalg.det, holomorphic=unit == 1j)
        second = plait.grad(lambda x: pnp.sum(gradient(x) * directions[0]), holomorphic=unit == 1j)
        return [
            *(along(linalg.det, *directions[:order])(a) for order in (1, 2, 3)),
            pnp.sum(gradient(a) * directions[0]),
            pnp.sum(second(a) * directions[1]),
        ]

    compiled = plait.jit(derivatives)
    for rank in range(n + 1):
        for a in (draw(3)[:, :rank] @ draw(4)[:rank], draw(3) * (np.arange(n) < rank)):
            expected = [determinant_derivative(a, directions[:k]) for k in (1, 2, 3, 1, 2)]
            assert_allclose(compiled(a), expected, rtol=1e-10, atol=1e-9)
    assert_allclose(derivatives(a), expected, rtol=1e-10)


def test_gradient_of_determinants_that_underflow_or_are_nilpotent():
    stack = np.stack([np.eye(30, k=1), 3e-11 * np.eye(30), 2 * np.eye(30)])
    expected = np.stack([-np.eye(30, k=-29), 3e-11**29 * np.eye(30), 2**29 * np.eye(30)])
    slopes = plait.jit(plait.vmap(plait.grad(linalg.det)), dynamic_axes={0: ("k", "n", "n")})
    scales = abs(expected).max(axis=(1, 2), keepdims=True)
    assert_allclose(slopes(stack) / scales, expected / scales, atol=1e-13)


def top_eigenvector(xp, m):
    w, v = xp.linalg.eigh((m + m.T) / 2)
    return w[-1] * (v[:, -1] @ np.array([0.3, -1.0, 0.8])) ** 2


def top_singular_pair(xp, m):
    u, s, vh = xp.linalg.svd(m)
    return s[0] ** 2 * (u[:, 0] @ np.arange(1.0, 5.0)) * (vh[0] @ np.array([0.3, -1.0, 0.8]))


def top_general_eigenvector(xp, m):
    w, v = xp.linalg.eig(m)
    top = xp.argmax(w.real)
    return xp.real(w[top] * v[1, top] ** 2 + v[0, top] * v[2, top])


@pytest.mark.parametrize(
    ("loss", "rows"), [(top_eigenvector, 3), (top_singular_pair, 4), (top_general_eigenvector, 3)]
)
def test_unused_ties_leave_two_derivatives_in_both_modes(loss, rows):
    def derivatives(m):
        f = partial(loss, pnp)
        return (
            plait.grad(f)(m),
            plait.jacfwd(f)(m),
            plait.hessian(f)(m),
            plait.jacrev(plait.grad(f))(m),
        )

    reference = partial(loss, np)
    for values, seed in [([2.0, 7.0, 2.0], None), ([2.0, 3.0, 2.0], 0), ([-1.0, -1.0, 3.0], None)]:
        a = with_values(values, seed, rows)
        first = differences(reference, a)
        second = differences(lambda m: differences(reference, m, 1e-4), a, 1e-4)
        for got, expected in zip(derivatives(a), [first, first, second, second], strict=True):
            assert_allclose(got, expected, atol=1e-4, rtol=1e-5)


def test_singular_vectors_of_a_rank_one_matrix():
    a, loss = with_values([0.0, 0.0, 3.0], rows=4), lambda m: top_singular_pair(pnp, m)
    assert_allclose(
        plait.grad(loss)(a), differences(lambda m: top_singular_pair(np, m), a), atol=1e-7
    )
    assert np.isnan(plait.hessian(loss)(a)).any()  # The rules cannot give it, and say so.
    expected = differences(lambda m: differences(lambda x: np.linalg.norm(x, 2), m, 1e-4), a, 1e-4)
    assert_allclose(plait.hessian(lambda m: linalg.norm(m, 2))(a), expected, atol=1e-6)


@MODES
def test_projector_onto_a_tied_space_has_a_gradient(wrap):
    def loss(xp, m):
        lowest = xp.linalg.eigh((m + m.T) / 2)[1][:, :2]
        return xp.sum(lowest @ lowest.T * sample(1, 3, 3))

    a = with_values([2.0, 2.0, 3.0], seed=2)
    got = wrap(plait.grad(lambda m: loss(pnp, m)))(a)
    assert_allclose(got, differences(lambda m: loss(np, m), a), atol=1e-7)


def test_symmetric_functions_of_tied_values_have_a_gradient():
    assert_allclose(plait.grad(lambda m: pnp.sum(linalg.eigh(m)[0] ** 2))(np.eye(3)), 2 * np.eye(3))
    assert_allclose(plait.grad(lambda m: linalg.norm(m, "nuc"))(np.eye(3, 2)), np.eye(3, 2))


@MODES
def test_a_tie_that_is_used_gives_nan_and_no_wrong_number(wrap):
    def root_entry(m):
        w, v = linalg.eigh(m)
        return (v * pnp.sqrt(w) @ v.T)[0, 1]

    curvature = plait.hessian(lambda m: pnp.sum(linalg.eigvalsh(m) ** 2))
    for derivative in (plait.grad(root_entry), plait.jacfwd(root_entry), curvature):
        assert np.isnan(wrap(derivative)(np.eye(2))).any()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_errors_that_stand_for_a_null_space_are_a_tie(dtype):
    factor, weights = sample(1, 6, 2), sample(9, 6, 6)

    def projected(b):
        return np.sum(weights * (np.eye(6) - b @ np.linalg.pinv(b)))

    def score(basis):
        return pnp.sum(weights * (basis @ basis.T))

    @plait.jit
    def gradients(b):
        bases = [
            lambda b: linalg.eigh(b @ b.T)[1][:, :4],
            lambda b: linalg.svd(b @ b.T)[0][:, 2:],
            lambda b: linalg.svd(b @ sample(2, 2, 4).astype(dtype))[0][:, 2:],
        ]
        spaces = [plait.grad(lambda b, f=f: score(f(b)))(b) for f in bases]
        return spaces, plait.grad(lambda b: bases[0](b)[0, 0])(b)

    spaces, of_one_vector = gradients(factor.astype(dtype))
    for found in spaces:
        assert_allclose(
            found, differences(projected, factor), atol=max(1e-7, 500 * np.finfo(dtype).eps)
        )
    assert np.isnan(of_one_vector).all()


def test_the_null_vector_of_a_tall_matrix_has_a_derivative():
    def null_square(xp, m):
        return xp.linalg.svd(m, full_matrices=False)[2][-1] ** 2

    a = with_values([3.0, 2.0, 0.0], seed=1, rows=5)
    expected = differences(partial(null_square, np), a)
    assert_allclose(plait.jacfwd(partial(null_square, pnp))(a), expected, atol=1e-7)


@pytest.mark.parametrize("inner", [plait.jacfwd, plait.grad])
@pytest.mark.parametrize("outer", [plait.jacfwd, plait.grad])
def test_a_second_derivative_at_a_tie_is_not_zero_where_the_first_is(outer, inner):
    for values in (linalg.eigvalsh, linalg.svdvals, lambda m: linalg.eigvals(m).real):
        energy = lambda t, f=values: pnp.sum((f(np.eye(2) + t * (1 - np.eye(2))) - 1) ** 2)  # noqa: E731
        assert np.isnan(outer(inner(energy))(0.0))


@MODES
def test_a_function_that_vanishes_at_a_tie_gives_nan_too(wrap):
    def logarithm(m):
        w, v = linalg.eigh(m)
        return v * pnp.log(w) @ v.T

    assert np.isnan(wrap(plait.grad(lambda m: logarithm(m)[0, 1]))(np.eye(2))).all()


def test_no_derivative_at_a_defective_eigenvalue_or_of_a_singular_polar_factor():
    assert np.isnan(
        plait.grad(lambda m: linalg.eigvals(m).real[0])(np.eye(2, k=1) + np.eye(2))
    ).any()
    polar = plait.scipy.linalg.polar
    assert np.isnan(plait.jacfwd(lambda m: polar(m)[0])(np.ones((3, 2)))).all()


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (linalg.pinv, np.linalg.pinv),
        (
            lambda a: linalg.lstsq(a, np.arange(3.0))[0],
            lambda a: np.linalg.lstsq(a, np.arange(3.0))[0],
        ),
        (lambda a: plait.scipy.linalg.polar(a)[0], lambda a: scipy.linalg.polar(a)[0]),
    ],
)
def test_functions_built_on_the_svd_are_smooth_at_orthogonal_matrices(function, reference):
    a, direction = np.eye(3, 2), sample(3, 3, 2)
    assert_allclose(plait.jacrev(function)(a), differences(reference, a), atol=1e-8)
    bend = (
        reference(a + 1e-4 * direction) - 2 * reference(a) + reference(a - 1e-4 * direction)
    ) / 1e-8
    assert_allclose(along(function, direction, direction)(a), bend, atol=1e-5)


@pytest.mark.parametrize("order", [None, 3, "fro"])
def test_gradient_of_a_squared_norm_at_zero(order):
    zero = np.zeros((2, 2) if order == "fro" else 3)
    assert_allclose(plait.grad(lambda x: linalg.norm(x, order) ** 2)(zero), zero)


@pytest.mark.parametrize(("n", "unit", "axes"), [(200, 1, None), (110, 1j, {0: ("n", "n")})])
def test_blocked_cholesky_gradient_is_the_inverse(n, unit, axes):
    x = sample(4, n, n) + unit * sample(5, n, n)
    a = x @ x.conj().T + n * np.eye(n)

    def log_determinant(m):
        return 2 * pnp.sum(pnp.log(pnp.diagonal(linalg.cholesky(m)).real))

    got = plait.jit(plait.grad(log_determinant), dynamic_axes=axes)(a)
    assert_allclose(got, np.linalg.inv(a).T, atol=1e-15)


def test_exponential_at_zero_and_far_from_it():
    expm = plait.scipy.linalg.expm
    points = np.stack([np.zeros((2, 2)), np.array([[0.0, 40.0], [-40.0, -1.0]])])
    for got, a in zip(plait.jit(plait.vmap(plait.jacrev(expm)))(points), points, strict=True):
        assert_allclose(got, differences(scipy.linalg.expm, a), atol=1e-7)
