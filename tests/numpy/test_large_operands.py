"""Arrays too large for registers, which compile to loops, against NumPy."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp

RNG = np.random.default_rng(0)
X, ROWS = RNG.normal(size=(70, 90)), RNG.integers(-70, 70, 200)

USES = {
    "indexing": lambda xp, x, i: (x[i, 3:80:2], x[:, i], x[i[0], ::-1], x[x > 1], x[i, i]),
    "reductions": lambda xp, x, i: (x.argmax(0), x.argmin(), x.std(1), x.prod(1), x.cumprod(0)),
    "shapes": lambda xp, x, i: (xp.roll(x, i[0], 1), xp.tile(x, 2), xp.triu(x), xp.diag(x[0], 2)),
    "searching": lambda xp, x, i: (*xp.nonzero(x > 2), xp.gcd(i, 12), xp.sinc(x), x.T @ x),
}


@pytest.mark.parametrize("name", USES)
def test_compiled_loops_agree_with_numpy(name):
    results = plait.jit(lambda x, i: USES[name](pnp, x, i))(X, ROWS)
    for actual, expected in zip(results, USES[name](np, X, ROWS), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-13, strict=True)


def test_compiled_updates_agree_with_numpy():
    def updates(x, i):
        at = x.at[2 * i, 1:]
        return at.set(x[i, 1:], mode="drop"), at.multiply(1.5, mode="drop"), x.at[:, i].max(0.5)

    written, scaled, raised = X.copy(), X.copy(), X.copy()
    inside = ROWS[(ROWS >= -35) & (ROWS < 35)]
    written[2 * inside, 1:] = X[inside, 1:]
    np.multiply.at(scaled, np.s_[2 * inside, 1:], 1.5)
    np.maximum.at(raised, np.s_[:, ROWS], 0.5)
    for actual, expected in zip(
        plait.jit(updates)(X, ROWS), (written, scaled, raised), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("running", "base"),
    [
        (plait.lax.cumlogsumexp, np.e),
        (pnp.logaddexp.accumulate, np.e),
        (pnp.logaddexp2.accumulate, 2),
        (lambda x: pnp.logaddexp.reduce(x, keepdims=True), np.e),
    ],
)
def test_long_sums_of_exponentials_in_single_precision(running, base):
    x = np.random.default_rng(0).random(1_000_000, np.float32)
    found = running(x)
    assert found.dtype == np.float32
    np.testing.assert_allclose(base ** float(found[-1]), np.sum(base ** x.astype(float)), 1e-5)
