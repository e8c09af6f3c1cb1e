"""An error names its cause, the user's line and the way out, however it is reached."""

import numpy as np
import pytest

import plait
import plait.numpy as pnp
from plait import lax

X = np.array([0.5, -1.0, 2.0])


def shapes_differ(x):
    return (x + pnp.ones(4)).sum()


def carry_gains_an_axis(x):
    return lax.scan(lambda c, v: (c[None] * v, None), x, x)[0].sum()


def carry_changes_dtype(x):
    return lax.fori_loop(0, 2, lambda i, c: c * x[0], pnp.zeros(3, "int32")).sum()


def carry_changes_structure(x):
    return lax.while_loop(lambda c: c[0] < 1, lambda c: [c[0], c[1]], (x[0], x[1]))[0]


def predicate_is_an_array(x):
    return lax.while_loop(lambda c: c < 1, lambda c: c + 1, x).sum()


def branches_differ(x):
    return lax.cond(x[0] > 0, lambda: x, lambda: x[:2]).sum()


def lengths_differ(x):
    return lax.map(sum, (x, x[:2])).sum()


def python_if(x):
    return lax.map(lambda v: v if v > 0 else -v, x).sum()


def tracer_escapes(x):
    return (kept := [], lax.map(kept.append, x), kept[0] * x.sum())[-1]


def index_out_of_range(x):
    return lax.fori_loop(0, 4, lambda i, total: total + x[i], 0.0)


def write_out_of_range(x):
    return x.at[(x > 0).sum() + 1].set(0.0).sum()


def sizes_differ(x):
    return lax.map(lambda v: (x[x > v] * x[x > v - 9]).sum(), x).sum()


def carry_needs_its_size(x):
    return lax.fori_loop(0, 2, lambda i, c: c[c > i] / len(c), x).sum()


def negative_length(x):
    return lax.map(lambda v: pnp.zeros(v.astype(int)).sum(), x).sum() * x[0]


def ragged_steps(x):
    return lax.map(lambda v: x[x > v], x).sum()


MISTAKES = [
    (shapes_differ, plait.ShapeError, "sizes 3 and 4", "must be equal or 1"),
    (carry_gains_an_axis, plait.ShapeError, r"but leaves it as f64\[1,3\]", "number of axes"),
    (carry_changes_dtype, plait.DTypeError, r"as i32\[3\], but leaves it as f64", "start from"),
    (carry_changes_structure, plait.ShapeError, r"structure \[\*, \*\]", "same tuples"),
    (predicate_is_an_array, plait.DTypeError, r"boolean scalar, not bool\[3\]", "any or all"),
    (branches_differ, plait.ShapeError, r"f64\[2\] in false_fun", "same shapes"),
    (lengths_differ, plait.ShapeError, "different lengths: 3, 2", "must be equal"),
    (python_if, plait.ConcretizationError, "Python's `if`", "lax.cond"),
    (tracer_escapes, plait.EscapedTracerError, "escaped", "Return the value"),
    (index_out_of_range, plait.IndexingError, "index 3 is out of range", "mode="),
    (write_out_of_range, plait.IndexingError, "index 3 is out of range", "mode="),
    (sizes_differ, plait.ShapeError, "at run time, but must have", "same mask"),
    (carry_needs_its_size, plait.ShapeError, "carry changed its size", "same mask"),
    (negative_length, plait.ShapeError, "-1 is negative", "Clamp it"),
    (ragged_steps, plait.RaggedError, "ragged", "Reduce over"),
]
WAYS = {
    "eager": lambda f: f(pnp.asarray(X)),
    "grad": lambda f: plait.grad(f)(X),
    "jit": lambda f: plait.jit(f)(X),
    "jit-vmap-grad": lambda f: plait.jit(plait.vmap(plait.grad(f)))(np.stack([X] * 9)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("function", "kind", "cause", "remedy"), MISTAKES, ids=[m[0].__name__ for m in MISTAKES]
)
def test_an_error_names_cause_line_and_remedy(way, function, kind, cause, remedy):
    line = function.__code__.co_firstlineno + 1
    place = rf'File ".*test_error_messages.py", line {line}, in \S+\n +return '
    with pytest.raises(kind, match=rf"(?s){cause}.*{place}.*{remedy}"):
        WAYS[way](function)


def test_a_compiled_function_is_usable_after_a_failed_check():
    read = plait.jit(lambda x, n: lax.fori_loop(0, n, lambda i, total: total + x[i], 0.0))
    with pytest.raises(IndexError):
        read(X, 4)
    assert read(X, 3) == 1.5


def test_a_check_fails_only_in_code_that_runs():
    def guarded(x, i):
        skipped = lax.fori_loop(0, 3 - i, lambda _, total: total + x[i], 0.0)
        return skipped + lax.cond(i < 3, lambda: x[i], lambda: 0.0)

    slopes = plait.jit(plait.vmap(plait.grad(guarded), (None, 0)))(X, np.array([7, 1] * 9))
    np.testing.assert_array_equal(slopes, [[0, 0, 0], [0, 3, 0]] * 9)


def test_ragged_lanes_are_an_error_under_every_transformation():
    select = plait.vmap(lambda row: row[row > 0])
    for function in (select, plait.jit(select), plait.grad(lambda x: select(x).sum())):
        with pytest.raises(plait.RaggedError, match="size="):
            function(np.stack([X, -X]))
