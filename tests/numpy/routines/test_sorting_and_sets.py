"""Order, ties and special values in sorts, and results whose size depends on the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp

AWKWARD = np.array([np.nan, -np.inf, -1.5, -0.0, 0.0, 2.0, np.inf])
ANY_LENGTH = {0: ("n",)}


def awkward(shape, seed=0):
    return np.random.default_rng(seed).choice(AWKWARD, shape)


def assert_same_bits(actual, expected):
    assert_array_equal(actual, expected)
    assert_array_equal(np.signbit(actual), np.signbit(expected))


def sorts(x):
    return pnp.sort(x), pnp.argsort(x), pnp.argsort(x, descending=True)


def check_sorts(function, x):
    values, order, falling = map(np.asarray, function(x))
    assert_same_bits(values, np.sort(x, stable=True))
    assert_array_equal(order, np.argsort(x, stable=True))
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    assert_array_equal(falling, np.argsort(-ranks, stable=True))


def test_sort_is_stable_with_nan_last_at_every_length():
    compiled = plait.jit(sorts, dynamic_axes=ANY_LENGTH)
    for length in [*range(70), 255, 256, 257, 5000]:
        check_sorts(compiled, awkward(length, length))
        check_sorts(sorts, awkward(length, length))


@pytest.mark.parametrize("shape", [(2,), (7,), (12,), (13,), (37, 4), (19, 33), (6000,)])
def test_sort_is_stable_at_static_shapes(shape):
    check_sorts(plait.jit(sorts), awkward(shape))


def test_searchsorted_agrees_with_the_sort_order():
    def both_sides(table):
        return [pnp.searchsorted(table, AWKWARD, side) for side in ("left", "right")]

    compiled = plait.jit(both_sides, dynamic_axes=ANY_LENGTH)
    for length in range(40):
        table = np.sort(awkward(length, length))
        expected = [np.searchsorted(table, AWKWARD, side) for side in ("left", "right")]
        assert_array_equal(compiled(table), expected)
    assert_array_equal(plait.jit(both_sides)(table[::7]), both_sides(table[::7]))


def test_python_integers_do_not_wrap_around_in_comparisons():
    x = np.array([1, 300 % 256], np.uint8)
    assert pnp.isin(x, 300).tolist() == [False, False]
    assert [pnp.searchsorted(x, k).item() for k in (-1, 300)] == [0, 2]


def test_gradient_of_sort_goes_back_to_where_each_element_came_from():
    x, weights = np.array([3.0, 1.0, 2.0, 1.0]), np.array([1.0, 10.0, 100.0, 1000.0])
    gradient = plait.jit(plait.grad(lambda x: pnp.sort(x) @ weights))(x)
    assert_array_equal(gradient, [1000, 1, 100, 10])


def test_one_compiled_unique_serves_every_length_and_count():
    compiled = plait.jit(lambda x: pnp.unique(x, True, True, True), dynamic_axes=ANY_LENGTH)
    for length in (0, 1, 2, 9, 100):
        x = awkward(length, length)
        for actual, expected in zip(compiled(x), np.unique(x, True, True, True), strict=True):
            assert_array_equal(actual, expected)


@pytest.mark.parametrize("columns", [0, 2, 9])
def test_unique_rows(columns):
    x = np.random.default_rng(0).integers(0, 2, (5, columns))[[0, 1, 2, 1, 3, 4, 0, 0]]
    found = plait.jit(lambda x: pnp.unique(x, True, True, True, axis=0))(x)
    for actual, expected in zip(found, np.unique(x, True, True, True, axis=0), strict=True):
        assert_array_equal(actual, expected)


def test_size_cuts_or_fills():
    x = np.array([5, 3, 5, 9])
    values, first, counts = pnp.unique(x, True, False, True, size=5)
    assert [values.tolist(), first.tolist()] == [[3, 5, 9, 3, 3], [1, 0, 3, 1, 1]]
    assert counts.tolist() == [1, 2, 1, 0, 0]
    assert [y.tolist() for y in pnp.unique_counts(x, size=2)] == [[3, 5], [1, 2]]
    assert pnp.unique(x[:0], size=2, fill_value=7).tolist() == [7, 7]
    assert pnp.union1d(x, [4], size=5, fill_value=-1).tolist() == [3, 4, 5, 9, -1]
    assert pnp.intersect1d(x, [9, 5], size=3).tolist() == [5, 9, 5]
    assert pnp.setdiff1d(x, [3], size=3, fill_value=0).tolist() == [5, 9, 0]
    assert pnp.setxor1d(x, [3, 4], size=4).tolist() == [4, 5, 9, 4]
    assert pnp.extract(x > 4, x, size=4, fill_value=-1).tolist() == [5, 5, 9, -1]
    assert pnp.repeat(x, [1, 0, 2, 0], total_repeat_length=5).tolist() == [5, 5, 5, 9, 9]
    assert pnp.repeat(x, 2, total_repeat_length=3).tolist() == [5, 5, 3]
    assert pnp.bincount(np.array([-1, 1, 1, 7]), length=3).tolist() == [1, 2, 0]


def test_lanes_may_differ_in_their_intermediate_sizes():
    def total(x, counts):
        return pnp.sum(pnp.unique(x) ** 2) + pnp.median(pnp.repeat(x, counts))

    x = np.array([[1.0, 1.0, 2.0], [3.0, 4.0, 5.0]])
    counts = np.array([[0, 1, 4], [1, 1, 0]])
    values, gradients = plait.jit(plait.vmap(plait.value_and_grad(total)))(x, counts)
    assert_allclose(values, [7, 53.5])
    assert_allclose(gradients, [[2, 0, 5], [6.5, 8.5, 10]])


def test_a_ragged_result_is_an_error_unless_it_has_a_size():
    x = np.array([[1, 1, 2], [3, 4, 5]])
    with pytest.raises(plait.RaggedError):
        plait.vmap(pnp.unique)(x)
    padded = plait.vmap(lambda row: pnp.unique(row, size=3, fill_value=0))(x)
    assert padded.tolist() == [[1, 2, 0], [3, 4, 5]]


def test_counts_and_widths_may_be_traced():
    def stretched(x, k):
        return pnp.repeat(x, k), pnp.pad(x, (k, 1), "reflect"), pnp.resize(x, k), pnp.hanning(k)

    compiled, x = plait.jit(stretched), np.array([1.0, 2.0, 4.0])
    for k in (0, 1, 7):
        expected = np.repeat(x, k), np.pad(x, (k, 1), "reflect"), np.resize(x, k), np.hanning(k)
        for actual, wanted in zip(compiled(x, k), expected, strict=True):
            assert_allclose(actual, wanted, atol=1e-15, strict=True)
