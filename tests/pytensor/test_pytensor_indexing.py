"""Indexing, with run-time bounds, masks and repeated indices."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.pytensor.harness import UNREWRITTEN, build, check, compare, pt, pytensor


def test_arange_with_run_time_bounds_and_stride():
    bounds = pt.lscalars("low", "high", "stride")
    f = build(bounds, pt.arange(*bounds) ** 2)
    for args in [(0, 5, 1), (3, 20, 4), (6, -3, -2), (4, 4, 1), (5, 1, 1)]:
        check(f(*args), np.arange(*args) ** 2)


def test_rows_of_shared_data_between_run_time_bounds():
    table = np.arange(21.0).reshape(7, 3)
    data, low, high = pytensor.shared(table), pt.iscalar("low"), pt.iscalar("high")
    f = build([low, high], data[low:high] + 1)
    for i, j in [(0, 3), (2, 7), (5, 40), (-3, -1), (4, 2)]:
        check(f(i, j), table[i:j] + 1)
    data.set_value(table[:2, :2].copy())
    check(f(1, 5), table[1:2, :2] + 1)


def test_selection_by_a_computed_mask_and_its_gradient():
    x = pt.dvector("x")
    kept = x[x > 0]
    f = build([x], [kept, pytensor.grad(pt.log(kept).sum(), x)])
    for values in ([2.0, -1.0, 4.0, -3.0], [-1.0, -2.0], [0.5, 5.0, 8.0]):
        v = np.array(values)
        selected, gradient = f(v)
        check(selected, v[v > 0])
        check(gradient, np.where(v > 0, 1 / v, 0.0))


def test_increment_adds_once_for_each_repeat_of_an_index():
    grid, weights = pt.dmatrix("grid"), pt.dvector("weights")
    rows, cols = pt.lvectors("rows", "cols")
    f = build([grid, rows, cols, weights], pt.inc_subtensor(grid[rows, cols], weights))
    g, w = np.ones((2, 3)), np.array([1.0, 2.0, 4.0, 8.0, 16.0])
    result = f(g, np.array([0, 1, 0, -1, 0]), np.array([2, 0, 2, 0, -1]), w)
    check(result, [[1.0, 1.0, 22.0], [11.0, 1.0, 1.0]])
    assert_array_equal(g, np.ones((2, 3)))


@pytest.mark.parametrize("mode", ["PLAIT", UNREWRITTEN], ids=["rewritten", "as written"])
def test_reads_and_updates_match_numpy(mode):
    x, picks, k = pt.dtensor3("x"), pt.lvector("picks"), pt.iscalar("k")
    indices = {
        "scalar": np.s_[k, -1],
        "slices": np.s_[k:, ::-1, :-1:2],
        "vector": np.s_[picks],
        "inner vector": np.s_[:, picks, k:],
        "apart": np.s_[picks, :, picks],
        "outer": np.s_[picks[:, None], picks],
        "new axis": np.s_[None, picks, ..., k],
        "mask": np.s_[x[:, :, 0] > 0],
        "inner mask": np.s_[:, x[0, :, 0] > 0],
    }
    outputs = {}
    for name, index in indices.items():
        outputs[f"read {name}"] = x[index]
        if name != "new axis":
            outputs[f"set {name}"] = x[index].set(k)
            outputs[f"add {name}"] = x[index].inc(x[index] * 2)
    outputs["add once"] = pt.inc_subtensor(x[picks, 0], 1.0, ignore_duplicates=True)
    rng = np.random.default_rng(0)
    calls = [(rng.normal(size=(3, 4, 5)), [0, 2, 0, -1], 1), (rng.normal(size=(2, 2, 2)), [1], -2)]
    compare([x, picks, k], outputs, calls, mode)


def test_slices_with_a_run_time_step():
    x, bounds = pt.dmatrix("x"), pt.lscalars("start", "stop", "step")
    part = x[:, slice(*bounds)]
    outputs = {"read": part, "open": x[:: bounds[2], 1], "add": part.inc(part)}
    table = np.arange(21.0).reshape(3, 7)
    triples = [(0, 7, 2), (5, 0, -2), (-2, -90, -1), (90, 2, -3), (-90, 90, 3), (2, 5, -1)]
    compare([x, *bounds], outputs, [(table, *triple) for triple in triples])
    with pytest.raises(ValueError, match="cannot be zero"):
        build([x, *bounds], part)(table, 0, 3, 0)


def test_an_index_out_of_range_is_an_error():
    x, picks, k = pt.dvector("x"), pt.lvector("picks"), pt.lscalar("k")
    f = build([x, picks, k], [x[picks].inc(1.0), x[k]])
    for arguments in [([0, 3], 0), ([0], -4)]:
        with pytest.raises(IndexError, match="out of range"):
            f(np.ones(3), *arguments)
    with pytest.raises(ValueError, match="out of range"):
        build([picks], pt.unravel_index(picks, (2, 3)))([6])


def test_a_run_time_size_of_one_broadcasts_where_it_does_in_numpy():
    (x, row), (i, j) = pt.dmatrices(2), pt.lvectors(2)
    outputs = {
        "inc": x[1:].inc(row),
        "set": x[i, :].set(row),
        "read": x[i, j],
        "inc at pairs": x[i, j].inc(row[:, 0]),
        "repeat": pt.repeat(x[:2], j, 0),
        "ravel": pt.ravel_multi_index((i, j), (3, 2)),
    }
    grid, rows = np.arange(6.0).reshape(3, 2), np.array([[7.0, 8.0], [9.0, 4.0]])
    calls = [(grid, rows[:n], [2, 0], [1, 0][:m]) for n, m in [(2, 2), (1, 2), (2, 1), (2, 2)]]
    compare([x, row, i, j], outputs, calls)
    with pytest.raises(ValueError, match="cannot broadcast"):
        build([x, row], outputs["inc"])(grid, grid)


def test_a_slice_can_be_a_result():
    stop = pt.lscalar()
    make = build([stop], pt.type_other.make_slice(None, stop + 1, -2), draws=True)
    assert [make(3), make(0)] == [slice(None, 4, -2), slice(None, 1, -2)]
