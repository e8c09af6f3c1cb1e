"""What a selection or a Jacobian's seed leaves out contributes exactly zero to a derivative."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import grad, jacfwd, jacrev, jit, lax
from tests.composition.oracles import assert_close, differences, sample

X = np.array([-1.0, 0.0, 4.0, 16.0])


@plait.custom_vjp
def root_by_rule(x):
    return pnp.sqrt(x)


root_by_rule.defvjp(lambda x: (pnp.sqrt(x),) * 2, lambda y, dy: (dy * 0.5 / y,))

# Each gives `sqrt(x)`, with something else between the root and the selection.
ROOTS = {
    "plain": pnp.sqrt,
    "jit": jit(pnp.sqrt),
    "checkpoint": plait.checkpoint(pnp.sqrt),
    "rule": root_by_rule,
    "map": lambda x: lax.map(pnp.sqrt, x),
    "scan": lambda x: lax.scan(lambda c, _: (c ** (0.5**0.5), None), x, length=2)[0],
    "while": lambda x: lax.while_loop(lambda s: s[0] < 1, lambda s: (1, pnp.sqrt(s[1])), (0, x))[1],
    "cond": lambda x: lax.cond(x[3] > 0, pnp.sqrt, pnp.negative, x),
    "views": lambda x: pnp.sqrt(x[::-1].reshape(2, 2).T).T.ravel()[::-1],
    "sum": lambda x: pnp.stack([pnp.sqrt(x)] * 2, 1).mean(1),
    "product": lambda x: pnp.outer(pnp.sqrt(x), pnp.ones(20)) @ pnp.full(20, 0.05),
    "solve": lambda x: pnp.linalg.solve(x[:, None, None] ** -0.5, pnp.ones((4, 1, 1)))[:, 0, 0],
}
# Each sums the last two elements.
SELECTIONS = {
    "where": lambda y, x: pnp.where(x > 0, y, 0).sum(),
    "select": lambda y, x: pnp.select([x <= 0, x > 99, x > 98, x > 97], [0, 1, 2, 3], y).sum(),
    "elements": lambda y, x: y[2] + y[3],
    "mask": lambda y, x: y[x > 0].sum(),
    "fill": lambda y, x: y.at[np.array([2, 3, 9])].get(mode="fill", fill_value=0).sum(),
    "drop": lambda y, x: pnp.zeros(2).at[np.array([7, 7, 0, 1])].add(y, mode="drop").sum(),
    "in a loop": lambda y, x: lax.fori_loop(2, 4, lambda i, total: total + y[i], 0.0),
    "in branches": lambda y, x: lax.map(
        lambda pair: lax.cond(pair[1] > 0, lambda: pair[0], lambda: 0.0), (y, x)
    ).sum(),
    "running sum": lambda y, x: pnp.cumsum(y[::-1])[1],
}
PAIRS = [(root, "where") for root in ROOTS] + [("plain", name) for name in list(SELECTIONS)[1:]]


@pytest.mark.parametrize(("root", "selection"), PAIRS)
def test_the_gradient_does_not_depend_on_how_a_program_is_written(root, selection):
    def f(x):
        return SELECTIONS[selection](ROOTS[root](x), x)

    for derivative in (grad(f), jit(grad(f)), jit(jacfwd(f))):
        assert_close(derivative(X), [0, 0, 1 / 4, 1 / 8])
    for outer in (jacfwd, jacrev):
        assert_close(jit(outer(grad(f)))(X), np.diag([0, 0, -1 / 32, -1 / 256]))


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    "clipped", [lambda x: pnp.where(x > 0, x, 0), plait.nn.relu, lambda x: pnp.clip(x, 0, 9)]
)
def test_forward_mode_leaves_out_what_a_selection_replaces(clipped, wrap):
    slopes = wrap(lambda x: plait.jvp(lambda x: pnp.sqrt(clipped(x)), (x,), (pnp.ones(2),))[1])
    assert_close(slopes(np.array([-1.0, 4.0])), [0, 0.25])


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "jit"])
@pytest.mark.parametrize("jacobian", [jacfwd, jacrev])
@pytest.mark.parametrize("root", ["plain", "jit", "scan", "map", "product"])
def test_an_entry_of_a_jacobian_ignores_the_others(root, jacobian, wrap):
    found = np.array(wrap(jacobian(ROOTS[root]))(X))
    assert not np.isfinite(found[[0, 1], [0, 1]]).any()
    found[[0, 1], [0, 1]] = 0
    assert_close(found, np.diag([0, 0, 1 / 4, 1 / 8]))


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "jit"])
@pytest.mark.parametrize("shape", [(5, 3, 2), (300, 40, 1), (70, 40, 150)])
def test_rows_with_missing_features_can_be_masked(shape, wrap):
    rows, features, outputs = shape
    x, start = sample(0, rows, features), sample(1, features, outputs) / features
    x[2, 1], x[4, 0] = np.nan, np.inf
    whole = np.isfinite(x).all(1)

    def loss(w):
        return pnp.sum(pnp.where(whole[:, None], pnp.tanh(x @ w), 0))

    def slope(w):
        return x[whole].T @ (1 - np.tanh(x[whole] @ w) ** 2)

    assert_close(wrap(grad(loss))(start), slope(start))
    curvature = differences(lambda t: slope(start * (1 + t)), 0.0)
    assert_close(wrap(lambda w: plait.jvp(grad(loss), (w,), (w,))[1])(start), curvature, 1e-6)
    assert_close(wrap(grad(lambda w: pnp.sum(grad(loss)(w) * start)))(start), curvature, 1e-6)


def test_a_product_keeps_the_nan_of_a_row_that_counts():
    x = sample(0, 70, 40)
    x[2, 1] = np.nan

    def loss(w):
        return pnp.sum(pnp.where(np.arange(50) < 7, x @ w, 0))

    expected = np.zeros((40, 50), bool)
    expected[1, :7] = True
    assert (np.isnan(jit(grad(loss))(np.ones((40, 50)))) == expected).all()


def test_an_unused_last_carry_is_left_out():
    def total(x):
        return lax.scan(lambda c, _: (pnp.log(c) * c, c), x, length=2)[1].sum()

    x = 0.5  # The last carry takes the logarithm of a negative number.
    assert_close(jit(grad(total))(x), 2 + np.log(x))


@pytest.mark.parametrize("derivative", [grad, jacfwd, jacrev])
@pytest.mark.parametrize("f", [lambda x: pnp.cbrt(x) ** 3, lambda x: pnp.cbrt(x**3)])
def test_a_zero_that_arithmetic_gives_is_not_left_out(f, derivative):
    """The slope is 1, which the chain rule cannot find. A 0 would be wrong."""
    found = jit(derivative(lambda x: pnp.where(x < 1, f(x), 0).sum()))(np.array([0.0, 2.0]))
    assert np.isnan(found[0]) and found[1] == 0


def test_a_rule_sees_an_ordinary_array_in_eager_mode():
    seen = []

    @plait.custom_vjp
    def watched(x):
        return x

    watched.defvjp(lambda x: (x, None), lambda _, dy: (seen.append(dy) or dy + 1,))
    assert_close(grad(lambda x: (watched(x) * x)[2:].sum())(X), [1, 1, 9, 33])
    assert_close(2 * seen[0], [0, 0, 8, 32])


def test_slices_that_cover_an_array_leave_no_mask_in_the_code():
    def f(x):
        y = pnp.exp(x)
        return y[0] * y[1:-1].sum() + y[-1]

    program = plait.explain(grad(f))(np.ones(100)).fused
    assert not any(equation.operation.name == "where" for equation in program.walk())
