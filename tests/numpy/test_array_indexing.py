"""Indexing and `.at[]` against NumPy."""

import itertools

import numpy as np
import optree
import pytest

import plait
import plait.numpy as pnp
from plait import lax

X = np.random.default_rng(0).normal(size=(4, 3, 5))
MODES = pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])


def assert_same(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)


def random_entry(rng, extents):
    """One entry of an index, and the number of axes that it takes."""
    n = extents[0]
    match rng.integers(9):
        case 0:
            return int(rng.integers(-n, n)), 1
        case 1 | 2:
            shape = [(), (2,), (3, 1), (1,)][rng.integers(4)]
            return np.asarray(rng.integers(-n, n, shape)), 1
        case 3 | 4:
            start, stop = (rng.choice([None, int(rng.integers(-7, 7))]) for _ in range(2))
            return slice(start, stop, rng.choice([None, 2, -1, -3])), 1
        case 5:
            return slice(None), 1
        case 6:
            shape = extents[: rng.integers(3)]
            return np.asarray(rng.random(shape) < 0.6), len(shape)
        case _:
            return None, 0


def random_indices(seed, count):
    rng, found = np.random.default_rng(seed), []
    while len(found) < count:
        index, used = [], 0
        while used < X.ndim and rng.random() < 0.85:
            if not any(e is ... for e in index) and rng.random() < 0.15:
                entry, taken = ..., int(rng.integers(X.ndim - used))
            else:
                entry, taken = random_entry(rng, X.shape[used:])
            index.append(entry)
            used += taken
        try:
            X[tuple(index)]
        except IndexError:
            continue
        # NumPy stretches the one position of a mask, which at run time only a static 1 does.
        arrays = [e for e in index if isinstance(e, np.ndarray)]
        if len(arrays) == 1 or not any(e.dtype == bool and e.sum() == 1 for e in arrays):
            found.append(tuple(index))
    return found


def with_traced_arrays(function, indices, **options):
    """`function(x, index)` for each index, in one compiled call with its arrays as arguments."""
    leaves, structure = optree.tree_flatten(indices)

    def run(x, arrays):
        supply = iter(arrays)
        traced = [next(supply) if isinstance(e, np.ndarray) else e for e in leaves]
        return [function(x, index) for index in structure.unflatten(traced)]

    return plait.jit(run, **options)(X, [e for e in leaves if isinstance(e, np.ndarray)])


def read_and_update(x, index):
    part = x[index]
    turn = pnp.arange(part.size, dtype=float).reshape(part.shape)
    slope = plait.grad(lambda x: pnp.sum(x[index] * turn))(x)
    return part, x.at[index].set(turn), x.at[index].add(1.5), slope


@pytest.mark.parametrize("seed", range(4))
def test_random_indices_read_write_and_differentiate_as_in_numpy(seed):
    indices = random_indices(seed, 12)
    axes = {0: ("a", "b", "c")} if seed % 2 else {}
    compiled = with_traced_arrays(read_and_update, indices, dynamic_axes=axes)
    for index, results in zip(indices, compiled, strict=True):
        turn = np.arange(X[index].size, dtype=float).reshape(X[index].shape)
        written, added, slope = X.copy(), X.copy(), np.zeros_like(X)
        written[index] = turn
        np.add.at(added, index, 1.5)
        np.add.at(slope, index, turn)
        for found in (results, read_and_update(pnp.asarray(X), index)):
            for actual, expected in zip(found, (X[index], written, added, slope), strict=True):
                assert_same(actual, expected)


@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_slices_with_traced_bounds_and_run_time_sizes(step):
    def parts(x, i, j):
        return x[i:j:step], x[i::step], x[:j:step], x[2:-1:step], x[-3:1:step]

    def run(x, i, j):
        return *parts(x, i, j), x.at[i:j:step].set(-1.0), x.at[3::step].add(1.0)

    compiled = plait.jit(run, dynamic_axes={0: ("n",)})
    for n, i, j in itertools.product([0, 1, 5], [-7, -2, 0, 1, 4, 9], [-7, -1, 0, 3, 9]):
        x = np.arange(float(n))
        written, added = x.copy(), x.copy()
        written[i:j:step] = -1
        added[3::step] += 1
        expected = (*parts(x, i, j), written, added)
        for actual, wanted in zip(compiled(x, i, j), expected, strict=True):
            assert_same(actual, wanted)


def test_shifted_slices_of_a_run_time_size_are_provably_equal():
    def shapes_agree(x):
        assert x[1:].type == x[:-1].type
        assert x[2:].type == x[1:-1].type == x[:-2].type
        return x[1:] - x[:-1]

    assert_same(plait.jit(shapes_agree, dynamic_axes={0: ("n",)})(X[0, 0]), np.diff(X[0, 0]))


def test_static_slices_are_windows_and_scalar_indices_stay_scalar():
    def equations(function):
        program = plait.make_program(function)(X, 1)
        return {type(e.operation).__name__: e for e in program.equations}

    assert set(equations(lambda x, i: x.at[1:, 0].set(x[:-1, 1]))) <= {
        "Slice",
        "UpdateSlice",
        "Reshape",
    }
    found = equations(lambda x, i: x.at[i, 0].set(x[i, 1]))
    assert [x.type.shape for x in found["Gather"].operands[1:]] == [(), ()]
    assert [x.type.shape for x in found["Scatter"].operands[2:]] == [(), ()]


@MODES
@pytest.mark.parametrize("index", [4, -5, np.array([0, 7]), np.array(2**40, np.uint64)])
def test_an_index_out_of_range_raises(wrap, index):
    for use in (lambda x, i: x[i], lambda x, i: x.at[i].add(1.0)):
        with pytest.raises(IndexError, match="out of range for axis 0 of size 4"):
            wrap(use)(pnp.asarray(X), index)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (1.0, "integers or booleans"),
        ("a", "cannot index"),
        ((0, 0, 0, 0), "too many indices"),
        ((..., ...), "one ellipsis"),
        (np.ones(3, bool), "does not match"),
        (([0, 1], [0, 1, 2]), "do not broadcast"),
        (slice(0.5, None), "bounds of a slice"),
    ],
)
def test_a_malformed_index_is_explained(index, message):
    with pytest.raises(plait.IndexingError, match=message):
        pnp.asarray(X)[index]


@MODES
def test_modes_for_reading(wrap):
    def reads(x, i):
        at = x.at[i]
        return (
            at.get(mode="clip"),
            at.get(mode="wrap"),
            at.get(mode="fill"),
            at.get(mode="fill", fill_value=7, wrap_negative_indices=False),
            x[:0].at[i].get(fill_value=7),
            x.astype(np.int8).at[9].get(mode="fill"),
            pnp.take(x, i, mode="fill", fill_value=0),
        )

    results = wrap(reads)(pnp.array([1.0, 2.0, 3.0]), np.array([-4, -1, 1, 3]))
    nan = np.nan
    expected = [[1, 3, 2, 3], [3, 3, 2, 1], [nan, 3, 2, nan], [7, 7, 2, 7], [7] * 4, -128]
    for actual, wanted in zip(results, [*expected, [0, 3, 2, 0]], strict=True):
        assert_same(actual, wanted)


UPDATES = {
    "set": lambda old, new: new,
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": np.power,
    "min": np.minimum,
    "max": np.maximum,
}


def updated_in_turn(kind, x, index, values):
    x = x.copy()
    for i, value in zip(index, values, strict=True):
        if -len(x) <= i < len(x):
            x[i] = UPDATES[kind](x[i], value)
    return x


@MODES
@pytest.mark.parametrize("kind", UPDATES)
def test_repeated_and_dropped_updates_and_their_gradients(wrap, kind):
    x, values = np.array([1.5, 0.5, 2.0]), np.array([0.7, 1.9, 1.1, 0.3, 2.2])
    index, weights = np.array([2, 0, 2, -9, 5]), np.array([1.0, 2.0, 3.0])

    def loss(x, values, index):
        result = getattr(x.at[index], kind)(values, mode="drop")
        return result @ weights, result

    slopes, result = wrap(plait.grad(loss, (0, 1), has_aux=True))(x, values, index)
    assert_same(result, updated_in_turn(kind, x, index, values))
    steps = 1e-6 * np.eye(8)
    sides = [
        [updated_in_turn(kind, x + s[:3], index, values + s[3:]) @ weights for s in sign * steps]
        for sign in (1, -1)
    ]
    np.testing.assert_allclose(np.concatenate(slopes), np.subtract(*sides) / 2e-6, atol=1e-7)


@MODES
def test_updates_that_are_all_dropped(wrap):
    def dropped(x, i):
        return [y.at[j].set(9.0, mode="drop") for y in (x, x[:0]) for j in (i, i[0])]

    results = wrap(dropped)(pnp.ones(2), np.array([2, -3]))
    assert [y.tolist() for y in results] == [[1, 1], [1, 1], [], []]


def test_updates_keep_the_dtype():
    big = 2**62 + 1
    x = pnp.array([4, 9, big])
    assert x.at[0].multiply(0.5).tolist() == [2, 9, big]
    assert x.at[1].divide(2).tolist() == [4, 4, big]
    assert x.at[np.array([0, 0])].apply(lambda v: v * v).tolist() == [256, 9, big]
    assert pnp.zeros(2, np.float32).at[0].add(np.float64(1)).dtype == np.float32
    assert pnp.zeros(2, bool).at[np.array([1, 1])].add(True).tolist() == [False, True]
    assert pnp.ones(2, np.uint8).at[0].subtract(1).tolist() == [0, 1]
    with pytest.raises(plait.DTypeError, match="imaginary"):
        pnp.ones(2).at[0].set(1j)


def test_ufunc_at():
    index = np.array([0, 0])
    assert pnp.add.at(pnp.zeros(2), index, 1, inplace=False).tolist() == [2, 0]
    assert pnp.bitwise_xor.at(pnp.array([1, 1]), index, [2, 4], inplace=False).tolist() == [7, 1]
    assert pnp.negative.at(pnp.ones(2), 1, inplace=False).tolist() == [1, -1]
    with pytest.raises(ValueError, match="inplace=False"):
        pnp.add.at(pnp.zeros(2), index, 1)


def test_masks_of_different_counts_in_each_lane():
    def summary(x):
        positive = x > 0
        return x[positive].sum(), x.at[positive].set(2 * x[positive]), x.at[positive].set(0.0)

    sums, doubled, cleared = plait.jit(plait.vmap(summary))(X)
    assert_same(sums, np.maximum(X, 0).sum((1, 2)))
    assert_same(doubled, np.where(X > 0, 2 * X, X))
    assert_same(cleared, np.minimum(X, 0))


def test_nonzero_with_a_size_batches():
    masks = np.array([[[0, 1], [1, 1]], [[0, 0], [1, 0]]])
    rows, columns = plait.vmap(lambda m: pnp.nonzero(m, size=2, fill_value=(-1, -2)))(masks)
    assert (rows.tolist(), columns.tolist()) == ([[0, 1], [1, -1]], [[1, 0], [0, -2]])
    assert pnp.argwhere(masks[1], size=2).tolist() == [[1, 0], [0, 0]]
    assert pnp.where(masks[0, 0], size=2, fill_value=9)[0].tolist() == [1, 9]


def test_columns_updated_in_a_loop():
    def running(x):
        return lax.fori_loop(1, 5, lambda j, x: x.at[:, j].add(x[:, j - 1]), x)

    assert_same(plait.jit(running)(X[0]), X[0].cumsum(1))
    assert_same(plait.grad(lambda x: running(x).sum())(X[0]), np.tile([5, 4, 3, 2, 1], (3, 1)))
