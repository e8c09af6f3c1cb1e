"""Reductions and exchanges among the examples of a named `vmap`."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax
from tests.composition.oracles import MODES, assert_close, differences, sample

X = sample(0, 4, 3)


@MODES
def test_batch_normalisation_and_its_gradient(wrap):
    @plait.jit
    def normalised(row):
        centred = row - lax.pmean(row, "batch")
        return centred * lax.rsqrt(lax.pmean(centred**2, "batch"))

    def loss(row):
        return pnp.sum(normalised(row) ** 3)

    expected = differences(lambda x: np.sum(((x - x.mean(0)) / x.std(0)) ** 3), X)
    outside = plait.grad(lambda x: plait.vmap(loss, axis_name="batch")(x).sum())
    assert_close(wrap(outside)(X), expected, 1e-6)
    assert_close(wrap(plait.vmap(plait.grad(loss), axis_name="batch"))(X), expected, 1e-6)


def test_nested_names_shared_results_and_a_run_time_number_of_lanes():
    def cell(x):
        both = lax.fori_loop(0, 2, lambda _, total: total + lax.psum(x, ("row", "column")), 0.0)
        place = lax.axis_index("row") * lax.axis_size("column") + lax.axis_index("column")
        return place, lax.pmax(x, "row"), lax.pmin(x, "column"), both, lax.psum(1, "row")

    inner = plait.vmap(cell, out_axes=(0, 0, None, None, None), axis_name="column")
    outer = plait.vmap(inner, out_axes=(0, None, 0, None, None), axis_name="row")
    found = plait.jit(outer, dynamic_axes={0: ("n", None)})(X)
    expected = np.arange(12).reshape(4, 3), X.max(0), X.min(1), 2 * X.sum(), 4
    for pair in zip(found, expected, strict=True):
        assert_close(*pair)


@MODES
def test_lanes_that_run_alone_cannot_be_combined(wrap):
    def sometimes(x):
        return lax.cond(x > 0, lambda: lax.psum(x, "i"), lambda: x)

    with pytest.raises(plait.UnsupportedError, match="one by one"):
        wrap(plait.vmap(sometimes, axis_name="i"))(X[0])
    with pytest.raises(plait.ArgumentError, match="no vmap in progress has the axis name 'i'"):
        wrap(plait.vmap(sometimes))(X[0])


def test_the_lanes_of_several_axes_are_numbered_in_order():
    number = plait.vmap(lambda _: lax.axis_index(("rows", "columns")), axis_name="columns")
    assert plait.vmap(number, axis_name="rows")(pnp.ones((2, 3))).tolist() == [[0, 1, 2], [3, 4, 5]]


CUBE = sample(1, 3, 6, 3)
RING = [(0, 1), (1, 2), (2, 0)]
# Each is a function of one example, and the same for all examples in NumPy.
EXCHANGES = {
    "all_gather": (
        lambda x: lax.all_gather(x, "i", axis=1),
        lambda xs: np.stack([np.stack(xs, 1)] * 3),
    ),
    "tiled all_gather": (
        lambda x: lax.all_gather(x, "i", axis=1, tiled=True),
        lambda xs: np.stack([np.concatenate(xs, 1)] * 3),
    ),
    "all_to_all": (lambda x: lax.all_to_all(x, "i", 1, 0), lambda xs: xs.transpose(2, 0, 1)),
    "tiled all_to_all": (
        lambda x: lax.all_to_all(x, "i", 0, 1, tiled=True),
        lambda xs: np.stack(np.split(np.concatenate(xs, 1), 3)),
    ),
    "pswapaxes": (lambda x: lax.pswapaxes(x, "i", 1), lambda xs: xs.swapaxes(0, 2)),
    "psum_scatter": (
        lambda x: lax.psum_scatter(x, "i", scatter_dimension=1),
        lambda xs: xs.sum(0).T,
    ),
    "tiled psum_scatter": (
        lambda x: lax.psum_scatter(x, "i", tiled=True),
        lambda xs: xs.sum(0).reshape(3, 2, 3),
    ),
    "ppermute": (lambda x: lax.ppermute(x, "i", RING), lambda xs: np.roll(xs, 1, 0)),
    "ppermute of some": (
        lambda x: lax.ppermute(x, "i", [(2, 0)]),
        lambda xs: np.concatenate([xs[2:], 0 * xs[1:]]),
    ),
    "pshuffle": (lambda x: lax.pshuffle(x, "i", [2, 0, 1]), lambda xs: xs[[2, 0, 1]]),
}


@pytest.mark.parametrize("name", EXCHANGES)
def test_exchanges_and_their_gradients(name):
    exchange, oracle = EXCHANGES[name]
    inside = plait.grad(lambda x: (exchange(x) ** 3).sum())
    values, slopes = plait.jit(plait.vmap(lambda x: (exchange(x), inside(x)), axis_name="i"))(CUBE)
    assert_close(values, oracle(CUBE))
    assert_close(slopes, differences(lambda xs: (oracle(xs) ** 3).sum(), CUBE), 1e-6)
    mapped = plait.vmap(plait.vmap(exchange), 1, 1, axis_name="i")
    assert_close(mapped(np.stack([CUBE, 2 * CUBE]))[1], oracle(2 * CUBE))


@pytest.mark.parametrize(
    ("exchange", "error"),
    [
        (lambda x: lax.ppermute(x, "i", [(0, 1), (2, 1)]), plait.ArgumentError),
        (lambda x: lax.ppermute(x, "i", [(0, 3)]), IndexError),
        (lambda x: lax.all_to_all(x, "i", 0, 0), plait.ShapeError),
        (lambda x: lax.psum_scatter(x[:4], "i", tiled=True), plait.ShapeError),
        (lambda x: lax.all_gather(x, "i", axis_index_groups=[[0, 1, 2]]), plait.UnsupportedError),
    ],
)
def test_an_impossible_exchange_is_refused(exchange, error):
    with pytest.raises(error):
        plait.vmap(exchange, axis_name="i")(CUBE)
