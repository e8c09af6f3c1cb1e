"""`minimize`, on problems whose minima are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp
from plait.scipy.optimize import minimize

METHODS = pytest.mark.parametrize("method", ["BFGS", "L-BFGS"])


def rosenbrock(x):
    return pnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@METHODS
def test_rosenbrock_from_several_starts_at_once(method):
    starts = np.array([[-1.2, 1.0, 0.5], [3.0, -2.0, 8.0], [1.0, 1.0, 1.0]])
    # The offset hides the last gains in rounding.
    search = lambda x: minimize(lambda v: rosenbrock(v) + 1e3, x, method=method, tol=1e-9)  # noqa: E731
    found = plait.jit(plait.vmap(search))(starts)
    assert_allclose(found.x, np.ones((3, 3)), atol=1e-8)
    assert_allclose(found.fun, 1e3)
    assert found.success.all()
    assert abs(found.jac).max() <= 1e-9
    assert found.nit[2] == 0
    assert found.nfev.max() < 150


@METHODS
def test_the_minimum_is_differentiated_implicitly(method):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(7, 3)), rng.normal(size=7)

    def ridge(penalty):
        def loss(p, weight):
            return pnp.sum((a @ p["w"] - b) ** 2) + weight * p["w"] @ p["w"]

        found = minimize(loss, {"w": pnp.zeros(3)}, (penalty,), method=method, tol=1e-12)
        return found.x["w"], found.fun

    normal = a.T @ a + 0.7 * np.eye(3)
    w = np.linalg.solve(normal, a.T @ b)
    by_x, by_value = plait.jit(plait.jacrev(ridge))(0.7)
    assert_allclose(by_x, -np.linalg.solve(normal, w), rtol=1e-9)
    assert_allclose(by_value, w @ w, rtol=1e-9)


def test_status_says_why_it_stopped():
    @plait.jit
    def outcome(x, shape, maxiter):
        def barrier(v):  # NaN beyond a wall that a full step crosses.
            return pnp.sum(50 * v - pnp.log(v))

        def objective(v):
            return plait.lax.switch(shape, [rosenbrock, barrier, pnp.sum], v)

        return minimize(objective, x, method="BFGS", options={"maxiter": maxiter})

    start = np.array([0.3, 0.7], np.float32)
    cut_short = outcome(start, 0, 2)
    assert (cut_short.status, cut_short.nit, cut_short.success) == (1, 2, False)
    walled = outcome(start, 1, 100)
    assert walled.x.dtype == np.float32
    assert_allclose(walled.x, 0.02, rtol=1e-5)
    assert outcome(start, 2, 100).status == 3
    assert outcome(start * np.nan, 0, 100).status == 3


def test_a_search_that_is_cut_short_has_no_derivative():
    @plait.jit
    @plait.grad
    def slope(shift, maxiter, tol):
        def shifted(v):
            return rosenbrock(v - shift) + pnp.exp(v[0] - shift)

        return minimize(shifted, pnp.zeros(2), tol=tol, options={"maxiter": maxiter}).x[0]

    assert np.isnan(slope(0.3, 2, 1e-8))
    assert_allclose([slope(0.3, 200, tol) for tol in (1e-8, 0.0)], 1)


def test_unknown_methods_and_options_are_errors():
    with pytest.raises(plait.ArgumentError, match="no method 'Powell'"):
        minimize(rosenbrock, np.zeros(2), method="Powell")
    with pytest.raises(plait.ArgumentError, match="no option 'xtol'"):
        minimize(rosenbrock, np.zeros(2), options={"xtol": 1})


@METHODS
def test_trials_stay_near_when_gradients_are_large(method):
    def steep(x):
        plait.debug.check(abs(x) < 10, "a trial went as far as {}", x)
        return pnp.array([1e4, 3e3, 1e3]) @ (x - 1) ** 2

    assert_allclose(minimize(steep, pnp.zeros(3), method=method).x, 1, atol=1e-6)
