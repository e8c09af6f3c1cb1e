"""float16 and bfloat16 in the engine. `test_primitives.py` puts every primitive through them."""

import pickle
import platform
import re

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait
import plait.numpy as pnp
from plait import extend, lax
from plait.engine.compiler.pipeline import TO_KERNELS, TO_TEXT, Compilation, Options
from plait.engine.cpu import llvm
from plait.engine.kernel.target import Target
from tests.child import in_child, run_python

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
each_half = pytest.mark.parametrize("dtype", HALVES, ids=str)
eager_and_compiled = pytest.mark.parametrize("how", [lambda f: f, plait.jit], ids=["eager", "jit"])
pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in:RuntimeWarning:tests")


def every_value(dtype):
    return np.arange(1 << 16, dtype=np.uint16).view(dtype)


def assert_identical(actual, expected):
    """The same dtype and bits, but for a NaN's."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(float), expected.astype(float)
    assert_array_equal(actual, expected)
    assert_array_equal(*(np.signbit(x) | np.isnan(x) for x in (actual, expected)))


def around_ties(dtype, source):
    """Numbers just below, at and just above each midpoint, and what they must round to."""
    count = int(np.array(np.inf, dtype).view(np.uint16))
    values = every_value(dtype)[: count + 1]
    lower = values[:-1].astype(float)
    ties = lower + np.append(np.diff(lower), lower[-1] - lower[-2]) / 2
    even = np.where(np.arange(count) % 2, values[1:], values[:-1])
    if np.issubdtype(source, np.integer):
        kept = (ties % 1 == 0) & (ties < np.iinfo(source).max)
        ties = ties[kept].astype(source)
        given = [ties - 1, ties, ties + 1]
    else:
        kept, ties = slice(None), ties.astype(source)
        given = [np.nextafter(ties, source(0)), ties, np.nextafter(ties, source(np.inf))]
    given = np.concatenate(given)
    wanted = np.concatenate([values[:-1][kept], even[kept], values[1:][kept]])
    if np.issubdtype(source, np.unsignedinteger):
        return given, wanted
    return np.concatenate([given, -given]), np.concatenate([wanted, -wanted])


def check_conversions(how, dtype):
    sources = np.float32, np.float64, np.int16, np.int32, np.int64, np.uint64
    given, wanted = zip(*(around_ties(dtype, source) for source in sources), strict=True)
    special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e300, -1e300, 1e-300, -1e-300])
    odd_nans = np.array([0x7F800001, 0xFFFFFFFF], np.uint32).view(np.float32)
    given += special, special + 1j, odd_nans, np.array([True, False]), given[1][-7:]
    limits = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, np.inf, -np.inf, 0.0, -0.0], dtype)
    wanted += limits, np.append(limits[0], np.append(limits[0], limits[2:]))
    wanted += np.full(2, np.nan, dtype), np.array([1, 0], dtype), wanted[1][-7:]
    found = how(lambda arrays: [pnp.astype(x, dtype) for x in arrays])(given)
    for actual, expected in zip(found, wanted, strict=True):
        assert_identical(actual, expected)

    x, targets = every_value(dtype), [np.float32, np.float64, *HALVES, np.bool_, np.int32]
    *floats, integers = how(lambda x: [pnp.astype(x, target) for target in targets])(x)
    for actual, target in zip(floats, targets, strict=False):
        assert_identical(actual, x.astype(np.float32).astype(target))
    saturated = np.clip(np.nan_to_num(x.astype(float)), -(2**31), 2**31 - 1)
    assert_array_equal(integers, saturated.astype(np.int32))


@each_half
@eager_and_compiled
def test_conversions_round_once_to_the_nearest_even(how, dtype):
    check_conversions(how, dtype)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")
@in_child(PLAIT_CPU="x86-64")
def test_conversions_on_a_cpu_without_instructions_for_them():
    for dtype in HALVES:
        check_conversions(plait.jit, dtype)


@each_half
def test_python_numbers_are_rounded_once_and_overflow_quietly(dtype):
    eps = float(pnp.finfo(dtype).eps)
    zero = pnp.zeros((), dtype)
    assert float(zero + (1 + eps / 2 + 2.0**-40)) == 1 + eps
    assert [float(zero + x) for x in (1e300, -(10**40))] == [np.inf, -np.inf]


@pytest.mark.parametrize(
    ("triple", "cpu", "features"),
    [
        ("x86_64-unknown-linux-gnu", "x86-64", ""),
        ("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma,+f16c"),
        ("aarch64-unknown-linux-gnu", "generic", "+neon"),
        ("arm64-apple-darwin", "apple-m1", "+neon"),
    ],
)
def test_conversions_call_no_library_on_any_target(triple, cpu, features):
    def conversions(arrays):
        halves = [x.astype(dtype) for x in arrays for dtype in HALVES]
        return [(abs(-x), x.astype(float), x.astype(int), x[0] < x[1]) for x in halves]

    arrays = [np.ones(64, dtype) for dtype in (np.float32, np.float64, np.int64, *HALVES)]
    target = Target.named(triple, cpu, features)
    compilation = Compilation(Options(target))
    program = compilation.simplified(plait.make_program(conversions)(arrays))
    text = compilation.run((*TO_KERNELS, *TO_TEXT), program)
    assert re.search(r"load <\d+ x i16>", text)
    assert re.search(r"store <\d+ x i16>", text)
    assembly = llvm.machine_code(text, target, as_assembly=True)
    assert not re.findall(r"__(?:extend|trunc|gnu|fix|float)\w+", assembly)


@each_half
@eager_and_compiled
def test_each_operation_rounds_its_result(how, dtype):
    def formula(xp, x, y):
        return (x * y + x) / y - xp.sqrt(abs(x)) * 0.25, xp.nextafter(x, y), x < y

    x, y = every_value(dtype), np.random.default_rng(0).permutation(every_value(dtype))
    found = how(lambda x, y: formula(pnp, pnp.asarray(x), y))(x, y)
    for actual, expected in zip(found, formula(np, x, y), strict=True):
        assert_identical(actual, expected.astype(actual.dtype))


@each_half
@eager_and_compiled
def test_moving_data_keeps_every_bit(how, dtype):
    def moved(x, order):
        x = pnp.asarray(x).view(dtype)
        x = pnp.concatenate([x[order], x[:9]]).at[3].set(x[-1])
        return pnp.where(pnp.arange(x.size) % 2 == 0, x, x[::-1]).view(np.uint16)

    bits, order = every_value(np.uint16), np.random.default_rng(0).permutation(1 << 16)
    expected = np.concatenate([bits[order], bits[:9]])
    expected[3] = bits[-1]
    expected = np.where(np.arange(expected.size) % 2 == 0, expected, expected[::-1])
    assert_array_equal(how(moved)(bits, order), expected)


@each_half
@eager_and_compiled
def test_sums_are_kept_in_single_precision(how, dtype):
    def sums(ones):
        zeros = pnp.zeros(ones.size, int)
        small, large = pnp.zeros(3, dtype), pnp.ones((300, 300, 2), dtype)
        scanned = plait.grad(lambda w: lax.scan(lambda c, x: (c, w * x), 0, ones)[1].sum())
        return [
            ones.sum(),
            ones @ ones,
            ones.cumsum()[-1],
            small.at[zeros].add(ones)[0],
            large.at[zeros + 7, zeros + 5].add(ones[:, None])[7, 5, 1] - 1,
            plait.grad(lambda w: (w * ones).sum())(ones[0]),
            scanned(ones[0]),
        ]

    for total in how(sums)(pnp.ones(4096, dtype)):
        assert_identical(total, np.array(4096, dtype))


@each_half
@pytest.mark.parametrize("method", ["add", "max"])
def test_a_few_updates_of_a_large_array_widen_only_their_elements(method, dtype):
    rng = np.random.default_rng(0)
    x, updates = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(90, 80, 3), (50, 3)])
    rows, columns = rng.integers(0, 4, (2, 50))

    def updated(x, updates, rows, columns):
        return getattr(x.at[rows, columns], method)(updates)

    expected = x.astype(float)
    (np.add if method == "add" else np.maximum).at(expected, (rows, columns), updates.astype(float))
    assert_identical(plait.jit(updated)(x, updates, rows, columns), expected.astype(dtype))
    for given in ((updates, rows, columns), (updates[0], rows[0], columns[0])):
        assert "f32[90" not in str(plait.explain(updated)(x, *given).program)


@each_half
def test_custom_rules_loops_and_callbacks(dtype):
    @plait.custom_vjp
    def square(x):
        return x * x

    square.defvjp(lambda x: (x * x, x), lambda x, cotangent: (3 * x * cotangent,))

    def negated(x):
        assert x.dtype == dtype
        return -x

    def everything(x):
        slope = plait.jvp(square, (x,), (x,))[1]
        grown = plait.vmap(lambda y: lax.while_loop(lambda z: z < 20, lambda z: z * 2, y))(x)
        chosen = plait.vmap(lambda y: lax.cond(y > 1, lambda: y, lambda: y + 8))(x)
        return slope, grown, chosen, plait.pure_callback(negated, x, x)

    x = np.tile(np.array([1, 3], dtype), 9)
    expected = [[3, 27], [32, 24], [9, 3], [-1, -3]]
    for actual, pair in zip(plait.jit(everything)(x), expected, strict=True):
        assert_identical(actual, np.tile(np.array(pair, dtype), 9))


@each_half
@eager_and_compiled
def test_a_primitive_of_the_users_computes_in_single_precision(how, dtype):
    class Thrice(extend.Elementwise):
        def evaluate(self, x):
            assert x.dtype == np.float32
            return x * 3

        def emit(self, x):
            return x * 3

    x = every_value(dtype)
    assert_identical(how(Thrice())(pnp.asarray(x)), (x.astype(np.float32) * 3).astype(dtype))


def test_compiled_code_tells_the_two_from_each_other_and_from_integers():
    double = plait.jit(lambda x: x + x)
    for dtype in [*HALVES, np.dtype(np.int16)] * 2:
        x = np.arange(3).astype(dtype)
        for given in (x, pickle.loads(pickle.dumps(x)), pickle.loads(pickle.dumps(pnp.array(x)))):
            assert_identical(double(given), x + x)


def test_ml_dtypes_is_imported_only_for_bfloat16():
    code = """
import sys, plait, plait.numpy as pnp
from plait.numpy import *
plait.jit(lambda x: x * 2)(pnp.ones(2, pnp.float16))
print("ml_dtypes" in sys.modules, repr(pnp.ones(2, "bfloat16") / 4))
"""
    assert run_python(code).strip() == "False Array([0.25, 0.25], dtype=bfloat16)"
