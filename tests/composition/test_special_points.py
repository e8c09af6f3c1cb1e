"""Derivatives that exist where the usual formula for them does not."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from tests.composition.oracles import assert_close, differences, sample


def test_hessian_of_determinant_at_low_rank_matrices():
    """The determinant is a polynomial, so its Hessian is finite and exact at any rank."""
    for rank in (3, 2):
        a = np.diag([2.0, -1.5, 3.0, 0.0]) @ np.triu(np.ones((4, 4)))
        a[rank:] = 0.0
        # Unit steps are exact because the determinant is affine in each entry.
        expected = differences(lambda m: differences(np.linalg.det, m, 1.0), a, 1.0)
        assert_close(plait.hessian(pnp.linalg.det)(a), expected, 1e-8)


def test_grad_of_simple_eigenvector_when_other_eigenvalues_coincide():
    """A tie among eigenvalues that the loss never uses leaves the gradient well defined."""
    a, probe = np.diag([2.0, 2.0, 7.0, 2.0]), np.array([0.3, -1.0, 0.8, 0.5])

    def alignment(xp, m):
        return xp.dot(xp.linalg.eigh((m + m.T) / 2)[1][:, -1], probe) ** 2

    got = plait.grad(lambda m: alignment(pnp, m))(a)
    assert_close(got, differences(lambda m: alignment(np, m), a), 1e-6)


def test_jacobian_of_qr_of_a_wide_matrix():
    """QR with more columns than rows differentiates in both modes."""
    a = sample(15, 3, 5)

    def squared_factors(xp, m):  # Squaring removes the freedom of sign.
        return xp.concatenate(tuple(xp.linalg.qr(m)), axis=1) ** 2

    expected = differences(lambda m: squared_factors(np, m), a)
    assert_close(plait.jacrev(lambda m: squared_factors(pnp, m))(a), expected, 1e-6)
    assert_close(plait.jacfwd(lambda m: squared_factors(pnp, m))(a), expected, 1e-6)


def test_complex_gradient_is_the_same_for_every_spelling_of_modulus():
    """The gradient of a real function of x + iy is df/dx - i df/dy however it is written."""
    zs = np.array([0.6 - 0.8j, -2.0 + 1.5j, 3.0j])
    for modulus in (
        pnp.abs,
        lambda z: pnp.hypot(pnp.real(z), pnp.imag(z)),
        lambda z: pnp.sqrt(pnp.real(z * pnp.conj(z))),
    ):
        assert_close(plait.vmap(plait.grad(modulus))(zs), np.conj(zs) / np.abs(zs))


def test_logsumexp_gradient_for_a_weight_that_is_zero():
    """A component with weight exactly zero still has a slope with respect to that weight."""
    logs, weights = np.array([0.4, 1.1, -0.7]), np.array([0.25, 0.0, 0.75])

    def mixture(b):
        return plait.scipy.special.logsumexp(logs, b=b)

    expected = np.exp(logs) / np.dot(weights, np.exp(logs))
    assert_close(plait.grad(mixture)(weights), expected)
    assert_close(plait.jacfwd(mixture)(weights), expected)


def test_sinc_derivatives_at_and_just_beside_zero():
    """The first two derivatives of sinc follow its series instead of cancelling to noise."""
    xs = np.array([0.0, 2e-16, -3e-12, 1e-8, -1e-5])
    first, second = plait.grad(pnp.sinc), plait.grad(plait.grad(pnp.sinc))
    assert_close(plait.vmap(first)(xs), -(np.pi**2) * xs / 3 + np.pi**4 * xs**3 / 30)
    assert_close(plait.vmap(second)(xs), -(np.pi**2) / 3 + np.pi**4 * xs**2 / 10)


def test_gradient_of_squared_norm_at_the_origin():
    """The squared length is smooth at the zero vector, so a batch holding one gives no NaN."""
    points = np.array([[3.0, -4.0], [0.0, 0.0], [0.0, 0.5]])
    got = plait.vmap(plait.grad(lambda p: pnp.linalg.norm(p) ** 2))(points)
    assert_close(got, 2 * points)


@pytest.mark.parametrize(
    "length",
    [
        pnp.linalg.norm,
        lambda p: pnp.abs(p[0] + 1j * p[1]),
        lambda p: pnp.hypot(p[0], p[1]),
        lambda p: pnp.sqrt(p @ p),
    ],
    ids=["norm", "abs", "hypot", "sqrt"],
)
def test_even_powers_of_a_length_are_smooth_at_the_origin(length):
    def well(p):
        return length(p) ** 2 + length(p) ** 4

    points = np.array([[0.0, 0.0], [0.3, -0.4]])
    expected = [(2 + 4 * p @ p) * np.eye(2) + 8 * np.outer(p, p) for p in points]
    assert_close(plait.hessian(well)(points[0]), expected[0])
    assert_close(plait.jit(plait.vmap(plait.hessian(plait.jit(well))))(points), expected)
    slope = plait.jit(plait.grad(lambda ps: pnp.sum(plait.lax.map(well, ps))))
    assert_close(plait.jacrev(slope)(points)[[0, 1], :, [0, 1]], expected)


@pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])
def test_what_where_does_not_select_puts_no_nan_in_a_gradient(wrap):
    def total(x, scale):
        inner = pnp.where(x > 2, pnp.sqrt(x - 2), scale * pnp.log(x) / x)
        return pnp.sum(pnp.where(x <= 0, scale * x, inner))

    x = np.array([-1.0, 0.0, 1.0, 6.0])
    by_x, by_scale = wrap(plait.grad(total, (0, 1)))(x, 3.0)
    assert_close(by_x, [3.0, 3.0, 3.0, 0.25])
    assert_close(by_scale, -1.0)
    for outer in (plait.jacfwd, plait.jacrev):
        assert_close(wrap(outer(plait.grad(total)))(x, 3.0), np.diag([0, 0, -9, -1 / 32]))


DROPPING_THE_FIRST_TWO = {
    "slice": lambda y, x: y[2:],
    "traced slice": lambda y, x: y[pnp.sum(x <= 0) :],
    "mask": lambda y, x: y[x > 0],
    "repeated indices": lambda y, x: y[np.array([3, 2, 2, 3])] / 2,
    "overwritten slice": lambda y, x: y.at[:2].set(1.0),
    "overwritten indices": lambda y, x: y.at[np.array([1, 0])].set(1.0),
}


@pytest.mark.parametrize("drop", DROPPING_THE_FIRST_TWO.values(), ids=DROPPING_THE_FIRST_TWO)
def test_what_indexing_drops_puts_no_nan_in_a_gradient(drop):
    slope = plait.grad(lambda x: pnp.sum(drop(pnp.sqrt(x), x)))
    x = np.array([-1.0, 0.0, 4.0, 16.0])
    assert_close(slope(x), [0, 0, 1 / 4, 1 / 8])
    assert_close(plait.jit(plait.vmap(slope))(np.stack([x, 4 * x]))[1], [0, 0, 1 / 8, 1 / 16])
    for outer in (plait.jacfwd, plait.jacrev):
        assert_close(plait.jit(outer(slope))(x), np.diag([0, 0, -1 / 32, -1 / 256]))


def test_the_mean_of_an_empty_selection_has_a_gradient_of_zero():
    slope = plait.grad(lambda x: (x / (x > 0).sum())[x > 0].sum())
    assert_close([slope(-np.ones(3)), plait.jit(slope)(-np.ones(3))], np.zeros((2, 3)))


def test_a_value_that_is_indexed_twice_keeps_its_whole_gradient():
    def total(x):
        y = pnp.sin(x)
        return y[0] + 2 * y[np.array([1])].sum() + 3 * y.at[:2].set(0.0).sum()

    x = np.array([1.0, 2.0, 3.0])
    assert_close(plait.jit(plait.grad(total))(x), x * np.cos(x))


def test_a_value_that_is_also_used_outside_a_selection_keeps_its_whole_gradient():
    def total(x):
        y = pnp.sin(x)
        return pnp.sum(pnp.where(x > 0, y, 0.0) + pnp.where(x > 0, 0.0, 2 * y) + y)

    x = np.array([-1.0, 2.0])
    assert_close(plait.jit(plait.grad(total))(x), [3, 2] * np.cos(x))


def test_a_zero_that_no_selection_made_does_not_hide_an_infinite_slope():
    assert np.isnan(plait.grad(lambda x: pnp.cbrt(x) ** 3)(0.0))
