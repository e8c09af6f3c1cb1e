"""Every feature under every transformation. The manual's table is what these tests give.

`python -m tests.composition.test_feature_matrix` prints that table.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax
from plait.experimental.ode import odeint
from tests.composition.oracles import assert_close, differences

# The lanes take different branches, numbers of steps and sizes.
LANES = np.array([[0.7, -0.4, 1.3], [-0.9, -0.2, 1.9]])
X, DIRECTION = LANES[0], np.array([0.3, 1.0, -0.6])


@plait.custom_jvp
def forward_sine(x):
    return lax.stop_gradient(pnp.sin(x))


@plait.custom_vjp
def backward_sine(x):
    return lax.stop_gradient(pnp.sin(x))


@plait.custom_jvp
def host_exp(x):
    return plait.pure_callback(np.exp, x, x)


forward_sine.defjvp(lambda x, dx: (forward_sine(*x), pnp.cos(*x) * dx[0]))
backward_sine.defvjp(lambda x: (backward_sine(x), x), lambda x, dy: (pnp.cos(x) * dy,))
host_exp.defjvp(lambda x, dx: (host_exp(*x), host_exp(*x) * dx[0]))


def positives(x):
    return (x > 0).sum()


def first_power_past_five(base):
    return base ** np.ceil(np.log(5) / np.log(base))


def triangle(x):
    def row(i, total):
        return lax.fori_loop(0, i, lambda j, t: t + x[i] * x[j], total)

    return lax.fori_loop(0, 3, row, 0.0)


def with_effect(x):
    plait.io_callback(lambda _: None, None, x)
    plait.debug.check(x[2] > 0, "the last element is positive")
    return pnp.sin(x).sum()


def square_root(x):
    def newton(f, guess):
        return lax.fori_loop(0, 9, lambda _, v: v - f(v) / (2 * v), guess)

    return lax.custom_root(lambda v: v**2 - x @ x, 1.0, newton, lambda g, y: y / g(1.0))


def solved(x):
    return plait.scipy.sparse.linalg.cg(lambda v: (1 + x**2) * v, x, tol=1e-14)[0].sum()


def decayed(x):
    return odeint(lambda y, t: x[1] * y, x[0], pnp.array([0.0, 1.0]), rtol=1e-11, atol=1e-11)[-1]


def lowest(x):
    loss = lambda v: (pnp.exp(v) - x[2] * v).sum()  # noqa: E731
    return plait.scipy.optimize.minimize(loss, pnp.zeros(1), tol=1e-12).x[0]


def sines(x):
    return np.sin(x).sum()


# Each is a scalar function of a vector, and the same in NumPy.
FEATURES = {
    "`cond`, `switch`": (
        lambda x: lax.cond(x[0] > 0, lambda: pnp.sqrt(x[0]) * x[1], lambda: x @ x),
        lambda x: np.sqrt(x[0]) * x[1] if x[0] > 0 else x @ x,
    ),
    "`while_loop`": (
        lambda x: lax.while_loop(lambda p: p < 5, lambda p: p * x[2], 1.0),
        lambda x: first_power_past_five(x[2]),
    ),
    "`scan` with a traced length": (
        lambda x: lax.scan(lambda c, _: (c * x[0], c), x[1], length=positives(x))[1].sum(),
        lambda x: x[1] * (x[0] ** np.arange(positives(x))).sum(),
    ),
    "nested loops with traced bounds": (triangle, lambda x: np.tril(np.outer(x, x), -1).sum()),
    "a loop with `checkpoint=True`": (
        lambda x: lax.fori_loop(0, 3 * positives(x), lambda _, c: c * x[0], 1.0, checkpoint=True),
        lambda x: x[0] ** (3 * positives(x)),
    ),
    "a carry that changes its size": (
        lambda x: lax.fori_loop(0, positives(x), lambda _, p: pnp.append(p, p[-1] * x[0]), x).sum(),
        lambda x: x.sum() + x[2] * (x[0] ** np.arange(1, positives(x) + 1)).sum(),
    ),
    "`associative_scan`": (
        lambda x: lax.associative_scan(pnp.multiply, x).sum(),
        lambda x: np.cumprod(x).sum(),
    ),
    "`checkpoint`": (plait.checkpoint(lambda x: pnp.sin(x).sum()), sines),
    "a boolean mask": (lambda x: pnp.log(x[x > 0]).sum(), lambda x: np.log(x[x > 0]).sum()),
    "a slice with traced bounds": (
        lambda x: pnp.sin(x[: positives(x)]).sum(),
        lambda x: sines(x[: positives(x)]),
    ),
    "`custom_jvp`": (lambda x: forward_sine(x).sum(), sines),
    "`custom_vjp`": (lambda x: backward_sine(x).sum(), sines),
    "`custom_root`": (square_root, np.linalg.norm),
    "`custom_linear_solve`, `cg`": (solved, lambda x: (x / (1 + x**2)).sum()),
    "`odeint`": (decayed, lambda x: x[0] * np.exp(x[1])),
    "`minimize`": (lowest, lambda x: np.log(x[2])),
    "`io_callback`, `debug.check`": (with_effect, sines),
    "`pure_callback` with a rule": (lambda x: host_exp(x).sum(), lambda x: np.exp(x).sum()),
    "`pure_callback` without one": (lambda x: plait.pure_callback(sines, x[0], x), sines),
}


def hessian_by_differences(f, x):
    return differences(lambda v: differences(f, v, 1e-4), x, 1e-4)


# Each makes, from a feature, a function of `LANES`; and from its reference, the expected value.
TRANSFORMATIONS = {
    "`jit`": (lambda f: lambda xs: f(xs[0]), lambda g: g(X)),
    "`vmap`": (plait.vmap, lambda g: [g(x) for x in LANES]),
    "`jvp`": (
        lambda f: lambda xs: plait.jvp(f, (xs[0],), (DIRECTION,))[1],
        lambda g: differences(g, X) @ DIRECTION,
    ),
    "`grad`": (lambda f: lambda xs: plait.grad(f)(xs[0]), lambda g: differences(g, X)),
    "`vmap(grad)`": (
        lambda f: plait.vmap(plait.grad(f)),
        lambda g: [differences(g, x) for x in LANES],
    ),
    "`grad(vmap)`": (
        lambda f: plait.grad(lambda xs: plait.vmap(f)(xs).sum()),
        lambda g: [differences(g, x) for x in LANES],
    ),
    "`hessian`": (
        lambda f: lambda xs: plait.hessian(f)(xs[0]),
        lambda g: hessian_by_differences(g, X),
    ),
    "`grad(grad)`": (
        lambda f: lambda xs: plait.grad(lambda x: plait.grad(f)(x) @ DIRECTION)(xs[0]),
        lambda g: hessian_by_differences(g, X) @ DIRECTION,
    ),
}


def _cells(feature, names):
    """Check the cells in one compilation or, if one of them has no derivative, one by one."""
    function, reference = FEATURES[feature]
    try:
        found = plait.jit(lambda xs: [TRANSFORMATIONS[n][0](function)(xs) for n in names])(LANES)
    except plait.DerivativeError:
        return ["error"] if len(names) == 1 else [_cells(feature, [n])[0] for n in names]
    for name, value in zip(names, found, strict=True):
        assert_close(value, TRANSFORMATIONS[name][1](reference), 2e-6)
    return ["yes"] * len(names)


@cache
def row(feature):
    return f"| {feature} | {' | '.join(_cells(feature, list(TRANSFORMATIONS)))} |"


HEADING = f"| | {' | '.join(TRANSFORMATIONS)} |\n|{'---|' * (len(TRANSFORMATIONS) + 1)}"


@pytest.mark.parametrize("feature", FEATURES)
def test_the_manual_says_what_each_transformation_makes_of(feature):
    page = (Path(__file__).parents[2] / "docs" / "transformations.md").read_text("utf-8")
    assert HEADING in page
    assert row(feature) in page.splitlines()


if __name__ == "__main__":
    print(HEADING, *map(row, FEATURES), sep="\n")
