"""Arrays as Python objects: operators, methods, dtypes, errors, and other libraries."""

import operator
import pickle
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
import scipy.linalg

import plait
import plait.numpy as pnp

M = np.array([[4.0, -1.5, 2.0], [0.5, 3.0, -6.0]])
DTYPES = "bool uint8 int8 uint32 int32 uint64 int64 float32 float64 complex64"
OPERATORS = (
    "add sub mul truediv floordiv mod pow matmul and_ or_ xor lshift rshift eq ne lt le gt ge"
)


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_take_numpy_arrays_on_either_side(name):
    apply, a, b = getattr(operator, name), np.array([7, 2, 3]), np.array([2, 5, 3])
    for result in (apply(a, pnp.array(b)), apply(pnp.array(a), b)):
        assert isinstance(result, plait.Array)
        np.testing.assert_array_equal(result, apply(a, b), strict=True)


def test_unknown_operands_get_their_turn():
    class Scaled:
        def __rmul__(self, factor):
            return "scaled"

    assert pnp.ones(()) * Scaled() == "scaled"
    assert operator.eq(pnp.ones(2), None) is False


@pytest.mark.parametrize(
    "use",
    [
        lambda x: (x.T, x.mT, x.real, x.imag, -x, +x, abs(x), *divmod(x, 2), x.flat[4]),
        lambda x: (x.reshape(3, 2), x.reshape((-1,)), x.transpose(1, 0), x.flatten("F")),
        lambda x: (x.sum(0), x.mean(), x.std(1), x.max(), x.argmin(1), x.cumsum(), x.trace()),
        lambda x: (x.clip(0, 2), x.round(), x.astype(int), x.dot(x.T), x.take([1], 1)),
        lambda x: (x.argsort(), x.repeat(2), x.compress([True, False], 0), *x.nonzero()),
        lambda x: (*x, len(x), x.nbytes, x.itemsize, x.item(4), x.tolist(), 3.0 in x),
        lambda x: (np.sum(x), np.mean(x, 0), np.var(x), np.reshape(x, -1), np.transpose(x)),
        lambda x: (np.clip(x, 0, 1), np.round(x), np.take(x, 1), np.argmax(x), np.all(x)),
        lambda x: (x.view(np.int64), x.view(np.uint8), x.view(np.float32).view(np.complex64)),
        lambda x: (x.view(np.uint16).view(np.float64), (x * 1j).view(np.float64)),
    ],
)
def test_methods_agree_with_numpy(use):
    for actual, expected in zip(use(pnp.array(M)), use(M), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_arrays_are_immutable_and_do_not_alias_numpy():
    source = M.copy()
    x = pnp.asarray(source)
    source[0, 0] = 0
    np.from_dlpack(x)[0, 1] = 0
    np.testing.assert_array_equal(x, M)
    with pytest.raises(TypeError, match=r"x\.at\[index\]\.set"):
        x[0] = 1


def test_arrays_go_into_other_libraries():
    x = pnp.array(M)
    np.testing.assert_allclose(scipy.linalg.svdvals(x), scipy.linalg.svdvals(M))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(x)), M)
    assert pickle.loads(pickle.dumps((pnp.add, pnp.sin, pnp.float32))) == (
        pnp.add,
        pnp.sin,
        pnp.float32,
    )
    assert x.block_until_ready() is x
    assert x.device == plait.devices()[0]


def test_arrays_go_into_pandas_and_matplotlib():
    pandas, figure = pytest.importorskip("pandas"), pytest.importorskip("matplotlib.figure")
    x = pnp.array(M)
    assert pandas.Series(x[0]).equals(pandas.Series(M[0]))
    assert pandas.DataFrame({"a": x[0]}).equals(pandas.DataFrame({"a": M[0]}))
    assert pandas.DataFrame(x).equals(pandas.DataFrame(M))
    axes = figure.Figure().subplots()
    np.testing.assert_array_equal(axes.plot(*x)[0].get_xydata(), M.T)
    np.testing.assert_array_equal(axes.imshow(x).get_array(), M)


def test_array_api_namespace():
    namespace = pnp.ones(1).__array_namespace__(api_version="2024.12")
    info = namespace.__array_namespace_info__()
    assert namespace is pnp
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert info.default_dtypes()["indexing"] == np.int64
    assert info.capabilities()["data-dependent shapes"]


def test_routines_load_on_first_use():
    script = (
        "import sys, plait.numpy as pnp; assert 'plait.numpy._routines' not in sys.modules; "
        "assert pnp.array([2, 1]).sort().tolist() == [1, 2] and 'einsum' in pnp.__all__"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
    with pytest.raises(AttributeError, match="If JAX has it, plait does not"):
        _ = pnp.float8_e4m3fn


def test_result_dtypes_are_those_of_jax():
    jax = pytest.importorskip("jax")
    uses = [
        *(lambda xp, x, y=y: x * y for y in (True, 2, 2.0, 2j, np.int8(1), np.float32(1))),
        *(
            lambda xp, x, f=f: getattr(xp, f)(x)
            for f in ["sum", "mean", "var", "cumsum", "sin", "abs"]
        ),
        lambda xp, x: x / x,
        lambda xp, x: x**2.0,
        lambda xp, x: x @ x,
        lambda xp, x: xp.where(x == 0, x, 1.0),
        lambda xp, x: xp.array([x[0], 1.0]),
        lambda xp, x: x * xp.sqrt(2.0),
        lambda xp, x: x * xp.full(2, 2.0),
        lambda xp, x: x * xp.array([2.0]),
    ]

    def dtypes(library, dtype):
        x = library.ShapeDtypeStruct((2,), np.dtype(dtype))
        results = library.eval_shape(lambda x: [use(library.numpy, x) for use in uses], x)
        return [y.dtype for y in results]

    with jax.enable_x64():
        for dtype in [*DTYPES.split(), "float16", "bfloat16"]:
            assert dtypes(plait, dtype) == dtypes(jax, dtype), dtype


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda x: x + x.T, plait.ShapeError, "cannot broadcast"),
        (lambda x: x @ x, plait.ShapeError, "cannot multiply"),
        (lambda x: x.reshape(4, -1), plait.ShapeError, "cannot reshape"),
        (lambda x: x.reshape(-1, -1), plait.ShapeError, "ambiguous"),
        (lambda x: x.squeeze(0), plait.ShapeError, "cannot squeeze"),
        (lambda x: x.sum(2), plait.AxisError, "out of bounds"),
        (lambda x: x.sum(out=x), plait.ArgumentError, "immutable"),
        (lambda x: x[:0].max(), plait.ShapeError, "zero-size"),
        (lambda x: x[x > 9].argmax(), plait.ShapeError, "zero-size"),
        (lambda x: x[x > 0].reshape(3), plait.ShapeError, "cannot reshape"),
        (lambda x: x[x > 0] + x[x < 0], plait.ShapeError, "cannot broadcast"),
        (lambda x: x.at[0].set(x), plait.ShapeError, "cannot broadcast"),
        (lambda x: x.at[0].get(mode="near"), plait.ArgumentError, "mode must be"),
        (lambda x: x.astype(int) ** -1, plait.ArgumentError, "negative integer powers"),
        (lambda x: pnp.stack([x, x.T]), plait.ShapeError, "cannot stack"),
        (lambda x: pnp.concatenate([x, x.T]), plait.ShapeError, "cannot concatenate"),
        (lambda x: pnp.split(x, 2, axis=1), plait.ShapeError, "equal sections"),
        (lambda x: pnp.array([[1], [2, 3]]), plait.ShapeError, "differ in shape"),
        (lambda x: pnp.array([None], float), plait.DTypeError, "only numbers"),
        (lambda x: pnp.array("1", float), plait.DTypeError, "only numbers"),
        (lambda x: pnp.zeros(-1), plait.ShapeError, "negative"),
        (lambda x: pnp.zeros(2, "datetime64[s]"), plait.DTypeError, "no arrays of dtype"),
        (lambda x: pnp.arange(0.0, 1.0, 0.0), plait.ArgumentError, "not zero"),
        (lambda x: pnp.where(x > 0, x), plait.ArgumentError, "both"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, plait.jit], ids=["eager", "jit"])
def test_misuse_is_explained(wrap, misuse, error, message):
    with pytest.raises(error, match=message):
        wrap(misuse)(pnp.array(M))


def test_a_named_tuple_keeps_its_own_operators():
    class Plain(NamedTuple):
        metres: float

    class Length(Plain):
        def __rmul__(self, factor):
            return Length(factor * self.metres)

        def __gt__(self, other):
            return "longer"

    two = pnp.array(2)
    assert isinstance(two * Length(3.0), Length) and (two < Length(3.0)) == "longer"
    assert (two * Plain(3.0)).tolist() == (two + Length(4.0)).tolist() == [6]


def test_an_object_with_dunder_jax_array_is_an_array():
    class Boxed:
        def __init__(self, x):
            self.x = x

        def __jax_array__(self):
            return self.x

    def uses(x):
        box = Boxed(x)
        return pnp.stack([pnp.asarray(box, float), pnp.array([box])[0], pnp.abs(box), box + 0 * x])

    assert plait.jit(uses)(np.array([1, 4])).tolist() == [[1, 4]] * 4


@pytest.mark.parametrize(
    "use",
    [
        lambda row: pnp.mean([row, row]),
        lambda row: pnp.array([[row], [row]], int),
        lambda row: pnp.array([1.0, row[2]]),
        lambda row: pnp.array(row.astype(np.longdouble), float),
        lambda row: plait.pure_callback(lambda: row, row.data),
    ],
)
def test_the_gaps_of_a_masked_array_never_become_numbers(use):
    with pytest.raises(plait.DTypeError, match="masked"):
        use(np.ma.array([1.0, 2.0, 1e10], mask=[0, 0, 1]))
