"""The mode itself: calls, checks, branches, fall-backs, pickling."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from scipy import special

import plait
import plait.numpy as pnp
from plait.api.reports.explain import Explanation
from plait.engine.compiler import pipeline
from tests.pytensor.harness import (
    build,
    check,
    compare,
    compiled_graph,
    numbered,
    pt,
    pytensor,
    scan,
)

Assert = pytest.importorskip("pytensor.raise_op").Assert
CheckAndRaise = pytest.importorskip("pytensor.raise_op").CheckAndRaise
ifelse = pytensor.ifelse if callable(pytensor.ifelse) else pytensor.ifelse.ifelse


def test_a_missing_pytensor_names_the_extra():
    code = "import sys; sys.modules['pytensor'] = None; import plait.pytensor"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ModuleNotFoundError" in result.stderr
    assert "plait[pytensor]" in result.stderr


def test_one_compilation_serves_every_size_and_layout(monkeypatch):
    compilations, simplify = [], pipeline.simplify
    monkeypatch.setattr(pipeline, "simplify", lambda p: compilations.append(p) or simplify(p))
    x, y = pt.dmatrix("x"), pt.dvector("y")
    f = build([x, y], (x * y).sum(axis=1))
    table = np.arange(12.0).reshape(3, 4)
    for value in [table] * 3 + [table.T, np.asfortranarray(table), table[::2], table[:0], table]:
        check(f(value, np.ones(value.shape[1])), value.sum(axis=1))
    assert len(compilations) == 1


def test_one_checked_entry_serves_every_size():
    x, y = pt.dvector("x"), pt.dvector("y")
    f, entries = build([x, y], x * y), []
    for n in (3, 5, 0, 3):
        for _ in range(3):
            check(f(np.arange(float(n)), np.full(n, 2.0)), 2.0 * np.arange(n))
        graph = compiled_graph(f)
        assert graph.entry([*graph.sizes, np.ones(n), np.ones(n)]) is not None
        entries.append(graph.entry)
    assert all(entry is entries[0] for entry in entries)
    with pytest.raises(ValueError):
        f(np.ones(3), np.ones(5))


def test_inputs_of_unknown_length_fuse_into_one_kernel():
    x, y, z = pt.dvectors("x", "y", "z")
    f = build([x, y, z], (pt.exp(x) * pt.sin(y) + pt.cos(z)).sum())
    report = Explanation(compiled_graph(f).executable.program)
    assert len(report.kernels) == 1


def test_a_run_time_size_of_one_does_not_broadcast():
    x, y = pt.dvectors("x", "y")
    with pytest.raises(ValueError, match="does not broadcast"):
        build([x, y], x + y)(np.ones(3), np.ones(1))


def test_trusted_inputs_are_still_checked():
    x, k = pt.vector("x", shape=(3,)), pt.dscalar("k")
    f = build([x, k], x * k, trust_input=True)
    for _ in range(3):
        check(f(np.ones(3), np.array(2.0)), [2.0] * 3)
    check(f(np.arange(3), 2), [0.0, 2.0, 4.0])
    for wrong in (np.ones(2), np.ones((3, 1))):
        with pytest.raises(ValueError, match="got the shape"):
            f(wrong, np.array(2.0))


def test_outputs_are_fresh_writable_arrays():
    x, state = pt.dvector("x"), pytensor.shared(np.ones(2))
    f = build([x], [x, x, state, pt.constant(np.arange(2.0))])
    given = np.array([5.0, 6.0])
    for _ in range(3):
        outputs = f(given)
        for output, expected in zip(outputs, [[5, 6], [5, 6], [1, 1], [0, 1]], strict=True):
            check(output, expected)
            output[:] = -1


def test_scalar_types_go_in_and_out():
    a = pytensor.scalar.float64("a")
    result = build([a], a * 2 + 1)(1.5)
    assert type(result) is np.float64
    assert result == 4.0


def test_updates_may_change_a_shared_variables_shape():
    log, x = pytensor.shared(np.zeros(0)), pt.dscalar("x")
    f = build([x], [], updates={log: pt.concatenate([log, x[None]])})
    for value in (1.0, 2.0, 3.0):
        f(value)
    check(log.get_value(), [1.0, 2.0, 3.0])


def test_checks_raise_their_own_exceptions():
    x, n = pt.dvector("x"), pt.lscalar("n")
    checked = CheckAndRaise(KeyError, "too large")(Assert("not positive")(x, x.min() > 0), x[0] < 9)
    f = build([x, n], pt.specify_shape(checked, n) * 2)
    check(f([1.0, 2.0], 2), [2.0, 4.0])
    for arguments, kind, message in [
        (([1.0, -2.0], 2), AssertionError, "not positive"),
        (([10.0], 1), KeyError, "too large"),
        (([1.0], 2), AssertionError, "SpecifyShape"),
    ]:
        with pytest.raises(kind, match=message):
            f(*arguments)


def test_a_static_shape_is_checked_by_its_own_op():
    x = pt.dvector("x")
    f = build([x], pt.specify_shape(x, 2).sum())
    for _ in range(3):
        check(f([1.0, 2.0]), 3.0)
    for _ in range(2):
        with pytest.raises(AssertionError, match="SpecifyShape"):
            f([1.0])


def test_only_the_chosen_branch_runs():
    x, k = pt.dvector("x"), pt.lscalar("k")
    f = build([x, k], ifelse(k < x.shape[0], pt.exp(x[k]) * x[:k], -x))
    check(f([2.0, 0.0, 1.0], 1), [2.0])
    check(f([2.0, 0.0, 1.0], 7), [-2.0, 0.0, -1.0])


def test_a_chain_of_branches_is_translated_once():
    start = x = pt.dscalar("x")
    expected = 0.3
    for k in range(24):
        x = ifelse(start > k / 40, pt.sin(x), pt.cos(x))
        expected = np.sin(expected) if k / 40 < 0.3 else np.cos(expected)
    check(build([start], x)(0.3), expected)


def test_inner_graphs_are_inlined_and_stabilised():
    a, x = pt.dvectors("a", "x")
    softplus = pytensor.compile.builders.OpFromGraph([a], [pt.log(1 + pt.exp(a))])
    total = scan(lambda v, s: pt.log(1 + pt.exp(v + s)), sequences=x, outputs_info=x[0] * 0)
    for found in build([x], [softplus(x), total])([-50.0, 800.0]):
        check(found, [np.exp(-50), 800.0])


def test_print_prints_at_every_call(capsys):
    x = pt.dvector("x")
    f = build([x], pytensor.printing.Print("seen")(x * 2) + 1, draws=True)
    for _ in range(2):
        check(f([1.0]), [3.0])
    assert capsys.readouterr().out.count("seen __str__ = [2.]") == 2


class Positives(pytensor.graph.Op):
    """The positive elements, and how many there are."""

    __props__ = ()
    itypes, otypes = [pt.dvector], [pt.dvector, pt.lscalar]

    def perform(self, node, inputs, outputs):
        if np.isnan(inputs[0]).any():
            raise ArithmeticError("NaN has no sign")
        outputs[0][0] = inputs[0][inputs[0] > 0]
        outputs[1][0] = np.array(len(outputs[0][0]))


def falling_back(name, inputs, outputs):
    with pytest.warns(plait.pytensor.FallbackWarning, match=name) as caught:
        function = pytensor.function(inputs, outputs, mode="PLAIT")
    assert sum(w.category is plait.pytensor.FallbackWarning for w in caught) == 1
    return function


def test_an_unknown_op_runs_through_perform_with_a_warning():
    x = pt.dvector("x")
    kept, count = Positives()(x - 1)
    f = falling_back("Positives", [x], [kept * 2, count])
    for values, expected in [([3.0, 0.0, 2.0], [4.0, 2.0]), ([0.0], [])]:
        check(f(values)[0], expected)
        check(f(values)[1], len(expected))
    with pytest.raises(ArithmeticError, match="NaN has no sign"):
        f([np.nan])
    assert not compiled_graph(f).objects.held


def test_an_unknown_op_inside_scan_and_blockwise():
    rows, table = pt.dmatrix("rows"), np.array([[1.0, -1.0, 2.0], [-3.0, 4.0, 5.0]])
    looped = scan(lambda row: Positives()(row)[0], sequences=rows)
    batched = pt.blockwise.Blockwise(Positives(), signature="(n)->(m),()")(rows)[0]
    for output in (looped, batched):
        check(falling_back("Positives", [rows], output)(table), [[1.0, 2.0], [4.0, 5.0]])


def test_an_unknown_scalar_op_falls_back():
    x, values = pt.dvector("x"), np.array([0.5, 2.0])
    check(falling_back("[jJ]v", [x], pt.jv(2.5, x) + 1)(values), special.jv(2.5, values) + 1)


def test_values_that_are_not_plait_arrays_pass_between_performs():
    sparse = pytest.importorskip("pytensor.sparse")
    matrix, x = sparse.csr_matrix("matrix"), pt.dmatrix("x")
    outputs = [sparse.structured_dot(matrix.T, x + 1) * 2, matrix.T, x.astype("float16")]
    with pytest.warns(plait.pytensor.FallbackWarning):
        f = pytensor.function([matrix, x], outputs, mode="PLAIT")
    dense = np.array([[0.0, 2.0], [1.0, 0.0]])
    product, transposed, halves = f(scipy.sparse.csr_matrix(dense), dense)
    check(product, dense.T @ (dense + 1) * 2)
    check(transposed.toarray(), dense.T)
    assert halves.dtype == np.float16


def test_a_subclass_with_its_own_perform_is_not_taken_for_its_base():
    class Backwards(pt.extra_ops.CumOp):
        def perform(self, node, inputs, outputs):
            outputs[0][0] = np.cumsum(inputs[0][::-1])

    x = pt.dvector("x")
    check(falling_back("Backwards", [x], Backwards(axis=0)(x))([1.0, 2.0]), [2.0, 3.0])


def test_a_registered_translation_is_compiled():
    class Fast(Positives):
        pass

    @plait.pytensor.register(Fast)
    def translate(op, x):
        return x[x > 0], pnp.sum(x > 0)

    x = pt.dvector("x")
    compare([x], numbered("output", Fast()(x)), [([1.0, -2.0, 3.0],)])
    with pytest.raises(plait.ArgumentError, match="subclass of PyTensor's Op"):
        plait.pytensor.register(Fast())


def test_functions_can_be_pickled_and_copied():
    x, total = pt.dvector("x"), pytensor.shared(np.array(1.0))
    sums = scan(lambda v, s: s + v, sequences=x, outputs_info=total)
    f = build([x], sums, updates={total: sums[-1]})
    check(f([1.0]), [2.0])
    for twin in (pickle.loads(pickle.dumps(f)), f.copy()):
        check(twin([1.0, 2.0]), [3.0, 5.0])
