"""Higher derivatives through a length of zero are exact or NaN, and never a wrong number."""

import itertools

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from tests.composition.oracles import assert_close, differences

norm = pnp.linalg.norm
ORIGIN = np.zeros(2)
MODES = list(itertools.product([plait.jacfwd, plait.jacrev], repeat=2))
LENGTHS = {
    "norm": norm,
    "keepdims": lambda p: norm(p, keepdims=True),
    "frobenius": lambda p: norm(p[None], "fro"),
    "abs": lambda p: pnp.abs(p[0] + 1j * p[1]),
    "hypot": lambda p: pnp.hypot(p[0], p[1]),
    "std": lambda p: pnp.std(pnp.concatenate([p, -p]), ddof=2),
}
# Each function with its second derivative at 0.
SMOOTH = [
    (pnp.cos, -1),
    (lambda r: pnp.cosh(-2 * r), 4),
    (pnp.sinc, -(np.pi**2) / 3),
    (lambda r: r * r, 2),
    (lambda r: pnp.exp(-0.5 * r * r), -1),
    (lambda r: pnp.exp(-((r / 2) ** 2)), -0.5),
    (lambda r: pnp.cos(r) + pnp.sinc(r / np.pi) + r**2, 2 / 3),
    (lambda r: r**3, 0),
    (lambda r: pnp.where(r < 1, r**2 / 2, r - 0.5), 1),
]


def hessians(function, x):
    """In all four orders of the two modes."""
    return pnp.stack([outer(inner(function))(x) for outer, inner in MODES])


@pytest.mark.parametrize("length", LENGTHS.values(), ids=LENGTHS)
def test_smooth_functions_have_their_hessians(length):
    for function, curvature in SMOOTH:
        got = hessians(lambda p, f=function: f(length(p)).sum(), ORIGIN)
        assert_close(got, [curvature * np.eye(2)] * 4)


def test_a_length_that_is_written_twice():
    def modulus_twice(p):
        z = p[0] + 1j * p[1]
        return abs(z) * abs(z)

    for function in (lambda p: norm(p) * norm(p), modulus_twice):
        assert_close(hessians(function, ORIGIN), [2 * np.eye(2)] * 4)
    assert np.isnan(plait.hessian(lambda p: norm(p) * norm(2 * p))(ORIGIN)[0, 0])


def test_compiled_at_and_beside_the_origin():
    def total(p):
        return sum(function(norm(p)) for function, _ in SMOOTH)

    points = np.array([[0.0, 0.0], [0.3, -0.4]])
    got = plait.jit(plait.vmap(lambda p: hessians(plait.jit(total), p)))(points)
    assert_close(got[0], [sum(curvature for _, curvature in SMOOTH) * np.eye(2)] * 4)
    assert_close(got[1], [differences(plait.grad(total), points[1])] * 4, 1e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])
def test_other_functions_have_a_gradient_of_zero_and_a_hessian_of_nan(wrap):
    for length in [*LENGTHS.values(), lambda p: norm(p, 3)]:

        def derivatives(p, length=length):
            def function(p):
                return pnp.sum(pnp.sin(length(p)) * length(p))

            return plait.jacfwd(function)(p), plait.grad(function)(p), hessians(function, p)

        forward, reverse, second = wrap(derivatives)(ORIGIN)
        assert forward.tolist() == reverse.tolist() == [0, 0]
        assert np.isnan(np.diagonal(second, axis1=1, axis2=2)).all()


@pytest.mark.parametrize("mode", [plait.jacfwd, plait.jacrev])
@pytest.mark.parametrize(
    ("function", "exact"),
    [(pnp.cos, [0, -1, 0]), (lambda r: (2 * r) ** 4, [0, 0, 0, 384]), (lambda r: r**3, [0, 0])],
)
def test_the_orders_that_are_exact(mode, function, exact):
    def derivative(t):
        return function(norm(t[None]))

    for order in range(4):
        derivative = mode(derivative)
        np.testing.assert_allclose(derivative(pnp.zeros(())), [*exact, np.nan, np.nan][order])


def test_the_distance_of_a_point_from_itself_adds_nothing():
    def energy(xp, points):
        r = xp.linalg.norm(points[:, None] - points, axis=-1)
        return xp.sum((1 + r) * xp.exp(-r))

    points = np.random.default_rng(0).normal(size=(3, 2))
    expected = differences(lambda p: differences(lambda q: energy(np, q), p, 1e-4), points, 1e-4)
    got = plait.jit(lambda p: hessians(lambda q: energy(pnp, q), p))(points)
    assert_close(got, [expected] * 4, 1e-5)


def test_a_length_of_zero_that_is_indexed_away_adds_nothing():
    got = hessians(lambda p: norm(p.reshape(2, 2), axis=1)[1], np.array([0.0, 0.0, 0.0, 2.0]))
    assert_close(got, [np.diag([0, 0, 0.5, 0])] * 4)


def test_a_scale_that_is_differentiated_too():
    got = hessians(lambda p: pnp.cos(p[1] * norm(p[:1])) * p[1], np.array([0.0, 2.0]))
    assert_close(got, [[[-8, 0], [0, 0]]] * 4)


def test_an_even_function_of_a_square_root_has_its_slope_at_zero():
    assert_close(plait.grad(lambda x: pnp.cos(3 * pnp.sqrt(x)))(0.0), -4.5)
    assert_close(plait.grad(plait.grad(lambda x: pnp.cos(pnp.sqrt(x))))(0.0), 1 / 12)


@pytest.mark.parametrize("x", [np.full(2, 1e-200), np.full(2, 1e-25, np.float32)])
def test_a_length_that_underflows_has_a_finite_gradient(x):
    for mode in (plait.jacfwd, plait.jacrev):
        assert np.isfinite(mode(norm)(x)).all()


def test_a_scaled_length_whose_square_would_overflow():
    slope = plait.grad(lambda scale: (pnp.hypot(3e200 * scale, 4e200 * scale) / 1e200) ** 2)
    assert_close(slope(1.0), 50)


def test_a_first_derivative_makes_no_nan_on_the_way():
    plait.config.update("debug_nans", True)
    try:
        assert plait.grad(lambda p: pnp.exp(norm(p)) + pnp.cos(norm(p)))(ORIGIN).tolist() == [0, 0]
    finally:
        plait.config.update("debug_nans", False)


@pytest.mark.parametrize("order", [0.5, 1.5])
def test_a_p_norm_is_not_zero_where_only_the_squares_underflow(order):
    x = np.array([1e-170, 2e-170])
    assert np.isclose(pnp.linalg.norm(x, order), np.linalg.norm(x, order), rtol=1e-12, atol=0)
