"""`cg`, `bicgstab` and `gmres`, against dense solves."""

import numpy as np
import pytest
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait.scipy.sparse.linalg import bicgstab, cg, gmres

SOLVERS = pytest.mark.parametrize("solver", [cg, bicgstab, gmres])


def system(solver, n, dtype=float):
    parts = np.random.default_rng(n).normal(size=(2, n + 1, n))
    values = (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)
    noise = values[1:] / (2 * max(n, 1)) ** 0.5
    return 2 * np.eye(n, dtype=dtype) + (noise @ noise.conj().T if solver is cg else noise), values[
        0
    ]


@SOLVERS
def test_one_compilation_solves_every_size(solver):
    axes = {0: ("n", "n"), 1: ("n",)}
    solve = plait.jit(lambda a, b: solver(a, b, tol=1e-13)[0], dynamic_axes=axes)
    for n in (0, 1, 5, 60):
        a, b = system(solver, n)
        assert_allclose(solve(a, b), np.linalg.solve(a, b), atol=1e-11)
        assert not solve(a, 0 * b).any()


@SOLVERS
def test_complex_solution_and_its_pullback(solver):
    a, b = system(solver, 9, complex)

    @plait.jit
    def both(b):
        x, pullback = plait.vjp(lambda v: solver(a, v, tol=1e-13)[0], b)
        return x, pullback(b)[0]

    assert_allclose(both(b), [np.linalg.solve(a, b), np.linalg.solve(a.T, b)], atol=1e-11)


@SOLVERS
def test_gradient_from_a_guess_that_is_already_exact(solver):
    a, b = system(solver, 4)

    def total(shift, guess):
        def matvec(v):
            whole = a @ pnp.append(v["head"], v["tail"]) + shift * pnp.append(v["head"], v["tail"])
            return {"head": whole[:3], "tail": whole[3]}

        x0, sides = ({"head": v[:3], "tail": v[3]} for v in (guess, b))
        halved = lambda v: plait.tree.map(lambda x: x / 2, v)  # noqa: E731
        return 1e-20 * solver(matvec, sides, x0, tol=1e-12, M=halved)[0]["head"].sum()

    shifts = np.array([0.0, 1.5])
    inverses = np.linalg.inv(a + shifts[:, None, None] * np.eye(4))
    found = plait.jit(plait.vmap(plait.grad(total)))(shifts, inverses @ b)
    assert_allclose(found, -1e-20 * (inverses @ inverses @ b)[:, :3].sum(1), rtol=1e-9)


def test_limits_on_steps_and_a_guess_act_as_in_scipy():
    a, b = system(cg, 30)
    expected = scipy.sparse.linalg.cg(a, b, np.ones(30), maxiter=3)[0]
    assert_allclose(cg(a, b, np.ones(30), maxiter=3)[0], expected)
    a, b = system(gmres, 30)
    expected = scipy.sparse.linalg.gmres(a, b, restart=2, maxiter=3)[0]
    assert_allclose(gmres(a, b, restart=2, maxiter=3)[0], expected)


def test_single_precision_stays_single_and_does_not_underflow():
    a, b = system(cg, 6, np.float32)
    for x in plait.jit(lambda b: [solver(a, b)[0] for solver in (cg, bicgstab, gmres)])(b * 1e-30):
        assert x.dtype == np.float32
        assert_allclose(x * 1e30, np.linalg.solve(a, b), atol=1e-4)


def test_a_singular_system_gives_nan():
    x, info = gmres(np.zeros((2, 2)), np.ones(2))
    assert np.isnan(x).all()
    assert info == -1


@SOLVERS
def test_a_solve_that_does_not_converge_says_so(solver):
    @plait.jit
    def outcomes(a, b):
        slope = plait.grad(lambda b: solver(a, b)[0].sum())(b)
        return *solver(a, b), *solver(a, b, maxiter=1, tol=1e-12), slope

    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(40, 40))).Q
    x, info, truncated, cut_info, slope = outcomes(turn * np.logspace(0, 15, 40) @ turn.T, turn[0])
    assert info != 0
    assert np.isnan([x, slope]).all()
    assert cut_info == 1
    assert np.isfinite(truncated).all()
    assert outcomes(*system(solver, 40))[1] == 0


@SOLVERS
def test_a_solution_that_rounding_limits_is_returned_and_flagged(solver):
    a = (2 * np.eye(100) - np.eye(100, k=1) - np.eye(100, k=-1)).astype(np.float32)
    b = np.random.default_rng(0).uniform(1, 2, 100).astype(np.float32)
    x, info = plait.jit(lambda b: solver(a, b, tol=1e-7))(b)
    assert info > 0
    assert_allclose(x, np.linalg.solve(a.astype(float), b), rtol=1e-4)


def test_a_derivative_converges_although_the_solution_needs_few_steps():
    a, b = system(cg, 30)
    exact = np.linalg.solve(a, b)
    slope = plait.grad(lambda b: cg(a, b, exact, maxiter=1, tol=1e-12)[0].sum())(b)
    assert_allclose(slope, np.linalg.solve(a, np.ones(30)), rtol=1e-9)


def test_operands_that_do_not_fit_are_errors():
    with pytest.raises(plait.ShapeError, match="square"):
        cg(np.ones((2, 3)), np.ones(3))
    with pytest.raises(plait.ShapeError, match=r"x0 is f64\[3\], but b is f64\[2\]"):
        cg(np.eye(2), np.ones(2), np.ones(3))
