"""`custom_root` and `custom_linear_solve`, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait import lax

RNG = np.random.default_rng(0)
MATRIX, VECTOR = np.eye(3) + 0.15 * RNG.normal(size=(3, 3)), RNG.normal(size=3)
MODES = pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])


def bisect(f, guess):
    """Its own derivative is zero, so only the implicit one can be right."""

    def halve(bounds):
        middle = sum(bounds) / 2
        return lax.cond(f(middle) > 0, lambda: (bounds[0], middle), lambda: (middle, bounds[1]))

    return lax.while_loop(lambda b: b[1] - b[0] > 1e-14, halve, (0.0, 10 * guess))[0]


def cube_root(a):
    return lax.custom_root(lambda x: x**3 - a, a, bisect, lambda g, y: y / g(1.0))


@MODES
def test_root_has_implicit_derivatives_of_every_order(wrap):
    a = np.array([0.5, 8.0])
    first, second = plait.grad(cube_root), plait.jacfwd(plait.grad(cube_root))
    found = wrap(plait.vmap(lambda v: (cube_root(v), first(v), second(v), plait.grad(first)(v))))(a)
    curvature = -2 / 9 * a ** (-5 / 3)
    assert_allclose(found, [a ** (1 / 3), a ** (-2 / 3) / 3, curvature, curvature], rtol=1e-11)


def test_root_is_differentiated_eagerly_and_outside_jit():
    assert_allclose(plait.grad(cube_root)(8.0), 1 / 12)
    assert_allclose(plait.grad(plait.grad(plait.jit(cube_root)))(8.0), -1 / 144)


def richardson(matvec, b):
    def goes_on(x):
        return abs(b - matvec(x)).max(initial=0) > 1e-14

    return lax.while_loop(goes_on, lambda x: x + b - matvec(x), pnp.zeros_like(b))


def solve(matrix, b):
    return lax.custom_linear_solve(lambda x: matrix @ x, b, richardson, richardson)


@MODES
def test_root_of_a_pytree_with_aux_and_an_iterative_tangent_solve(wrap):
    def fixed_point(b):
        def iterate(f, guess):
            return lax.fori_loop(0, 80, lambda _, v: {"x": v["x"] - f(v)["x"]}, guess), 80

        def invert(g, y):
            matvec = lambda x: g({"x": x})["x"]  # noqa: E731
            return {"x": lax.custom_linear_solve(matvec, y["x"], richardson, richardson)}

        root, count = lax.custom_root(
            lambda v: {"x": MATRIX @ v["x"] - b**2}, {"x": b}, iterate, invert, has_aux=True
        )
        return root["x"], count

    jacobian, count = wrap(plait.jacrev(fixed_point, has_aux=True))(VECTOR)
    assert_allclose(jacobian, np.linalg.inv(MATRIX) * 2 * VECTOR, atol=1e-12)
    assert count == 80


@MODES
@pytest.mark.parametrize("jacobian", [plait.jacfwd, plait.jacrev])
def test_linear_solve_is_differentiated_for_matrix_and_right_side(wrap, jacobian):
    inverse = np.linalg.inv(MATRIX)
    by_matrix, by_b = wrap(jacobian(solve, (0, 1)))(MATRIX, VECTOR)
    assert_allclose(by_b, inverse, atol=1e-12)
    assert_allclose(by_matrix, -inverse[:, :, None] * (inverse @ VECTOR), atol=1e-12)


def test_linear_solve_to_second_order_inside_a_loop_with_mapped_matrices():
    def twice(scale):
        return lax.fori_loop(0, 2, lambda _, x: solve(scale * MATRIX, x), VECTOR).sum()

    scales, inverse = np.array([0.9, 1.1]), np.linalg.inv(MATRIX)
    total = lambda s: plait.vmap(twice)(s).sum()  # noqa: E731
    found = plait.jit(plait.jacrev(plait.grad(total)))(scales)
    assert_allclose(found, np.diag(6 / scales**4) * (inverse @ inverse @ VECTOR).sum(), atol=1e-11)


def test_linear_solve_is_a_linear_function():
    (found,) = plait.linear_transpose(lambda b: solve(MATRIX, b), VECTOR)(VECTOR)
    assert_allclose(found, np.linalg.solve(MATRIX.T, VECTOR))


def test_linear_solve_of_a_data_dependent_size():
    def loss(b):
        scale = 1 + b[b > 0] / 10
        return lax.custom_linear_solve(
            lambda x: scale * x, b[b > 0], richardson, symmetric=True
        ).sum()

    rows = np.array([[1.0, -2.0, 3.0], [-1.0, -1.0, -1.0]])
    found = plait.jit(plait.vmap(plait.grad(loss)))(rows)
    assert_allclose(found, np.where(rows > 0, (1 + rows / 10) ** -2, 0), atol=1e-12)


def test_reverse_mode_without_a_transposed_solve_is_an_error():
    def first(b):
        return lax.custom_linear_solve(lambda x: MATRIX @ x, b, richardson)[0]

    assert_allclose(plait.jacfwd(first)(VECTOR), np.linalg.inv(MATRIX)[0], atol=1e-12)
    with pytest.raises(plait.DerivativeError, match="transpose_solve"):
        plait.grad(first)(VECTOR)


def test_a_solver_that_changes_the_shape_is_an_error():
    with pytest.raises(plait.ShapeError, match=r"result of solve is f64\[2\], but b is f64\[3\]"):
        lax.custom_linear_solve(lambda x: x, VECTOR, lambda _, b: b[:2])
