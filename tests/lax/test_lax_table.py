"""Every function of `plait.lax` and `plait.ops`, against NumPy and SciPy.

JAX is the reference only where the function is XLA's own: general convolutions, gathers, scatters.
"""

import functools
import math

import numpy as np
import pytest
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view

import plait
import plait.numpy as pnp
from plait import lax
from tests.function_table import (
    Entry,
    Fixed,
    assert_covered,
    case,
    cplx,
    edge,
    positive,
    ragged,
    real,
    seed,
    truth,
    whole,
)

seed("lax")


def in_jax(name):
    def reference(*args, **kwargs):
        jax = pytest.importorskip("jax")
        args = [
            getattr(jax.lax, type(x).__name__)(*x) if hasattr(x, "_fields") else x for x in args
        ]
        with jax.enable_x64(True):
            return np.asarray(getattr(jax.lax, name)(*args, **kwargs))

    return reference


def like_jax(name, *cases, **options):
    return Entry(name, *cases, reference=in_jax(name), **options)


def spellings(module, arguments, names):
    """Other names for functions whose own tables test them in full."""
    pairs = [(entry.split("=")[0], entry.split("=")[-1]) for entry in names.split()]
    return [
        Entry(name, edge(*arguments), reference=getattr(module, target), traced=False)
        for name, target in pairs
    ]


def eager(name, reference, *cases):
    return Entry(name, *cases, reference=reference, traced=False)


def clamped_window(x, starts, sizes):
    starts = [
        np.clip(i + n * (i < 0), 0, n - k) for i, n, k in zip(starts, x.shape, sizes, strict=True)
    ]
    return tuple(slice(i, i + k) for i, k in zip(starts, sizes, strict=True))


def updated(x, new, starts):
    x = x.copy()
    x[clamped_window(x, starts, new.shape)] = new
    return x


def running(ufunc):
    def reference(x, axis=0, reverse=False):
        turn = functools.partial(np.flip, axis=axis) if reverse else np.asarray
        return turn(ufunc.accumulate(turn(x), axis, x.dtype))

    return reference


def over_axes(ufunc):
    return lambda x, axes: ufunc.reduce(x, axes, x.dtype)


def sorted_together(operands, dimension=-1, num_keys=1):
    order = np.lexsort(operands[:num_keys][::-1], dimension)
    return [np.take_along_axis(x, order, dimension) for x in operands]


def largest(x, k):
    order = np.argsort(-x, kind="stable")[..., :k]
    return np.take_along_axis(x, order, -1), order.astype(np.int32)


def folded(x, start, combine, axes):
    ufunc = {lax.max: np.maximum, lax.mul: np.multiply, pnp.logaddexp: np.logaddexp}[combine]
    return ufunc.reduce(x, axes, initial=start)


def pooled(x, start, combine, sizes, strides, padding):
    views = sliding_window_view(np.pad(x, padding, constant_values=start), sizes)
    return folded(views[:: strides[0], :: strides[1]], start, combine, (2, 3))


UNIT = real(5, low=0.1, high=0.9)
BITS = np.array([0, 1, -1, 96, -128], np.int8)
ELEMENTWISE = [
    *spellings(np, [UNIT], "abs neg=negative sign square reciprocal sqrt cbrt floor ceil exp exp2"),
    *spellings(np, [UNIT], "expm1 log log1p sin cos tan sinh cosh tanh asin acos atan asinh atanh"),
    *spellings(np, [1 / UNIT], "acosh is_finite=isfinite"),
    *spellings(np, [cplx(3)], "real imag conj"),
    *spellings(np, [UNIT, UNIT[::-1]], "add sub=subtract mul=multiply max=maximum min=minimum pow"),
    *spellings(np, [UNIT, UNIT[::-1]], "atan2 nextafter eq=equal ne=not_equal lt=less gt=greater"),
    *spellings(np, [UNIT, UNIT[::-1]], "le=less_equal ge=greater_equal"),
    *spellings(np, [BITS, BITS % 5], "bitwise_and bitwise_or bitwise_xor shift_left=left_shift"),
    *spellings(np, [BITS, BITS | 3], "rem=fmod"),
    *spellings(np, [BITS, BITS % 5], "shift_right_arithmetic=right_shift"),
    *spellings(np, [BITS], "bitwise_not"),
    *spellings(np, [truth(5), UNIT, -UNIT], "select=where"),
    *spellings(scipy.special, [UNIT], "erf erfc erf_inv=erfinv lgamma=gammaln digamma"),
    *spellings(scipy.special, [UNIT], "bessel_i0e=i0e bessel_i1e=i1e logistic=expit"),
    *spellings(scipy.special, [1 / UNIT, UNIT], "igamma=gammainc igammac=gammaincc zeta"),
    *spellings(scipy.special, [UNIT, 1 / UNIT, UNIT], "betainc"),
    *spellings(scipy.special, [2, UNIT], "polygamma"),
    eager("rsqrt", lambda x: x**-0.5, edge(UNIT)),
    eager("integer_pow", np.power, edge(UNIT, -3)),
    eager("div", lambda x, y: (x / y).astype(x.dtype), edge(whole(9), -4), edge(UNIT, 3.0)),
    eager("complex", lambda x, y: x + 1j * y, edge(UNIT, 2.0)),
    eager("clamp", lambda low, x, high: np.clip(x, low, high), edge(0.3, UNIT, 0.6)),
    eager("select_n", lambda i, *xs: np.choose(i, xs), edge(BITS % 3, UNIT, -UNIT, 2 * UNIT)),
    eager("convert_element_type", np.ndarray.astype, edge(UNIT * 9, np.int8)),
    eager("shift_right_logical", lambda x, n: (x.view("u1") >> n).view("i1"), edge(BITS, 2)),
    eager("population_count", lambda x: np.int8([0, 1, 8, 2, 1]), edge(BITS)),
    Entry("clz", edge(BITS), reference=lambda x: np.int8([8, 7, 0, 1, 0])),
    eager(
        "round",
        lambda x, to_even=0: np.rint(x) if to_even else np.array([-3.0, 1, 0, 3, 2, np.inf]),
        *(edge(np.array([-2.5, 0.5, 0.49999999999999994, 2.5, 1.7, np.inf]), m) for m in (0, 1)),
    ),
    Entry(
        "bitcast_convert_type",
        *(edge(UNIT, dtype) for dtype in (np.int64, np.uint16)),
        edge(whole(3, 4, dtype=np.int8), np.uint32),
        reference=lambda x, dtype: x[..., None].reshape(len(x), -1).view(dtype).squeeze(),
        run_time_sizes=False,
    ),
]

GRID = real(4, 5)
SHAPES = [
    eager("full", np.full, edge((2, 3), 1.5, np.float32)),
    eager("full_like", np.full_like, edge(BITS, 3), edge(BITS, 3, float, shape=(2,))),
    eager("iota", lambda dtype, n: np.arange(n, dtype=dtype), edge(np.float32, 3)),
    eager("broadcasted_iota", lambda t, s, a: np.indices(s, t)[a], edge(np.int32, (2, 3), 1)),
    eager("broadcast", lambda x, sizes: np.broadcast_to(x, sizes + x.shape), edge(UNIT, (2, 1))),
    eager("broadcast_to_rank", lambda x, rank: np.array(x, ndmin=rank), edge(UNIT, 3)),
    eager("broadcast_shapes", np.broadcast_shapes, edge((2, 1), (3,))),
    eager("broadcast_in_dim", in_jax("broadcast_in_dim"), edge(real(1, 3), (2, 4, 3), (0, 2))),
    eager(
        "reshape", lambda x, s, order: x.transpose(order).reshape(s), edge(GRID, (2, 10), (1, 0))
    ),
    eager("collapse", lambda x, *_: x.reshape(2, 12, 1), edge(real(2, 3, 4, 1), 1, 3)),
    *spellings(np, [GRID, (1, 0)], "transpose expand_dims rev=flip"),
    *spellings(np, [real(1, 2, 1), (2,)], "squeeze"),
    *spellings(np, [[GRID, GRID], 1], "concatenate stack"),
    *spellings(np, [GRID, (1, 2)], "tile"),
    eager("unstack", list, edge(GRID)),
    eager("optimization_barrier", lambda x: x, edge([GRID, UNIT])),
    eager("platform_dependent", lambda x, **_: -x, edge(UNIT, cpu=lax.neg, default=lax.abs)),
    eager(
        "split", lambda x, sizes, a: np.split(x, np.cumsum(sizes)[:-1], a), edge(GRID, (2, 0, 3), 1)
    ),
    like_jax("pad", case(GRID, real(), [(1, -2, 2), (-1, 3, 0)]), edge(real(0), 1.0, [(1, 2, 3)])),
    Entry(
        "slice",
        case(GRID, (1, 0), (4, 5), (2, 3)),
        reference=lambda x, *bounds: x[tuple(map(slice, *bounds))],
    ),
    Entry("slice_in_dim", case(GRID, -4, None, 2, 1), reference=lambda x, *_: x[:, -4::2]),
    Entry("index_in_dim", case(GRID, -2, 1), reference=lambda x, *_: x[:, -2:-1]),
    Entry(
        "dynamic_slice",
        case(GRID, (np.array(3), np.array(-4)), (2, 3)),
        case(real(90), [np.array(-200, np.int32)], (70,)),
        case(GRID, (1, 9), (0, 5)),
        reference=lambda x, starts, sizes: x[clamped_window(x, starts, sizes)],
    ),
    Entry(
        "dynamic_update_slice",
        case(GRID, real(2, 3), (np.array(3), np.array(-4))),
        case(real(90), real(70), (np.array(5),)),
        reference=updated,
    ),
    Entry("dynamic_slice_in_dim", case(GRID, np.array(9), 2, 1), reference=lambda x, *_: x[:, 3:]),
    Entry(
        "dynamic_index_in_dim", case(GRID, np.array(9), 1, False), reference=lambda x, *_: x[:, 4]
    ),
    Entry(
        "dynamic_update_slice_in_dim",
        case(GRID, real(4, 2), np.array(1), 1),
        reference=lambda x, new, i, _: updated(x, new, (0, i)),
    ),
    Entry(
        "dynamic_update_index_in_dim",
        case(GRID, real(4), np.array(-1), 1),
        reference=lambda x, new, i, _: updated(x, new[:, None], (0, i)),
    ),
]

NHWC = ("NHWC", "HWIO", "NHWC")
PRODUCTS = [
    Entry(
        "dot_general",
        case(real(3, 2, 4, 5), cplx(5, 6, 2, 3), (((3, 0), (0, 3)), ((1,), (2,)))),
        reference=lambda x, y, _: np.einsum("abcd,deba->bce", x, y),
    ),
    eager(
        "dot",
        lambda x, y, preferred_element_type=None: np.matmul(x, y, dtype=preferred_element_type),
        edge(GRID, UNIT),
        edge(BITS, BITS, preferred_element_type=np.int32),
    ),
    eager("batch_matmul", np.matmul, edge(real(2, 3, 4), real(2, 4, 1))),
    like_jax(
        "conv_general_dilated",
        case(real(2, 6, 5, 3), real(3, 2, 3, 7), (2, 1), "SAME", dimension_numbers=NHWC),
        case(real(2, 3, 9), real(4, 3, 5), (2,), [(-1, 4)], (2,), (2,)),
        edge(real(1, 2, 2), real(3, 2, 4), (1,), "VALID"),
    ),
    eager(
        "conv_general_dilated",
        in_jax("conv_general_dilated"),
        edge(real(2, 6, 5), real(4, 3, 2), (1,), "SAME_LOWER", feature_group_count=2),
        edge(real(6, 2, 5), real(4, 2, 2), (1,), "VALID", batch_group_count=2),
        edge(
            real(3, 2, 4, 5), real(2, 6, 3, 3), (1, 2), "SAME", None, None, ("CNWH", "WOHI", "HCNW")
        ),
    ),
    eager("conv", in_jax("conv"), edge(real(1, 2, 5), real(3, 2, 2), (2,), "SAME")),
    eager(
        "conv_with_general_padding",
        in_jax("conv_with_general_padding"),
        edge(real(1, 2, 5), real(3, 2, 2), (1,), [(2, 0)], (2,), None),
    ),
    eager(
        "conv_transpose",
        in_jax("conv_transpose"),
        *(edge(real(1, 3, 4, 2), real(2, 4, 2, 3), (3, 2), way) for way in ("SAME", "VALID")),
        edge(real(1, 4, 2), real(3, 5, 2), (2,), [(1, 0)], (2,), transpose_kernel=True),
        edge(real(1, 4, 2), real(3, 2, 5), (2,), [(1, 0)], use_consistent_padding=True),
    ),
    eager(
        "conv_general_dilated_patches",
        in_jax("conv_general_dilated_patches"),
        edge(real(2, 4, 5, 3), (2, 3), (1, 2), "SAME", dimension_numbers=NHWC),
    ),
    eager(
        "conv_dimension_numbers",
        lambda *_: [0, 3, 1, 2, 3, 2, 0, 1, 0, 3, 1, 2],
        edge([1] * 4, [1] * 4, NHWC),
    ),
    eager("padtype_to_pads", lambda *_: [(0, 1), (2, 2)], edge((6, 5), (3, 5), (2, 1), "SAME")),
]

REDUCTIONS = [
    Entry(
        "reduce",
        *(case(real(3, 2, 4), 0.5, f, (0, 2)) for f in (lax.max, lax.mul, pnp.logaddexp)),
        edge(real(0, 2), 0.5, pnp.logaddexp, (0,)),
        reference=folded,
    ),
    Entry(
        "reduce_window",
        case(real(7, 12), -math.inf, lax.max, (2, 5), (2, 3), ((1, 0), (2, 2))),
        case(GRID, 0.0, pnp.logaddexp, (2, 2), (1, 2), ((0, 0), (0, 0))),
        reference=pooled,
    ),
    *(
        eager(f"reduce_{name}", over_axes(ufunc), edge(whole(3, 4, dtype=np.int8), (1,)))
        for name, ufunc in [("sum", np.add), ("prod", np.multiply), ("max", np.maximum)]
        + [("min", np.minimum), ("xor", np.bitwise_xor)]
    ),
    *(
        eager(f"reduce_{name}", over_axes(ufunc), edge(whole(2, 4), (0,)), edge(truth(2, 6), (0,)))
        for name, ufunc in [("and", np.bitwise_and), ("or", np.bitwise_or)]
    ),
    eager("argmax", lambda x, a, t: x.argmax(a).astype(t), edge(GRID, 1, np.int32)),
    eager("argmin", lambda x, a, t: x.argmin(a).astype(t), edge(GRID, 0, np.uint8)),
    Entry("cumsum", case(GRID, 0, True), edge(BITS), reference=running(np.add)),
    Entry("cumprod", case(np.array([2.0, 0, 3, 0, 5]), 0, True), reference=running(np.multiply)),
    Entry("cummax", case(GRID, 1), edge(real(0)), reference=running(np.maximum)),
    eager("cummin", running(np.minimum), edge(BITS, 0, True)),
    Entry("cumlogsumexp", case(400 * positive(4)), reference=running(np.logaddexp)),
    Entry(
        "sort",
        case([whole(6, 2, low=0, high=1), whole(6, 2, low=0, high=1), real(6, 2)], 0, num_keys=2),
        reference=sorted_together,
    ),
    eager("sort_key_val", lambda *xs: sorted_together(xs), edge(BITS % 2, UNIT)),
    eager("approx_max_k", largest, edge(GRID, 2)),
    eager("approx_min_k", lambda x, k: (np.sort(x)[:, :k], largest(-x, k)[1]), edge(GRID, 2)),
    Entry("top_k", case(GRID, 2), edge(np.array([1, 7, 3, 7]), 3), reference=largest),
]

BLOCKS = Fixed(lax.GatherDimensionNumbers((0, 2), (1,), (1, 0)))
PER_ROW = Fixed(lax.GatherDimensionNumbers((), (1,), (1,), (0,), (0,)))
RUNS = Fixed(lax.ScatterDimensionNumbers((1,), (0,), (0, 1)))
STARTS = np.array([[0, 1], [3, 3], [-1, 0], [1, 0]])
CUBE = real(4, 3, 5)
GATHERS = [
    like_jax(
        "gather",
        case(CUBE, STARTS, BLOCKS, (2, 1, 3), mode="clip"),
        case(CUBE, STARTS, BLOCKS, (2, 1, 3), mode="fill", fill_value=7.0),
        case(GRID, whole(4, 1, low=0, high=4), PER_ROW, (1, 1)),
        run_time_sizes=False,
    ),
    like_jax(
        "scatter_add", case(GRID, STARTS, real(4, 3), RUNS, mode="clip"), run_time_sizes=False
    ),
    *(
        eager(name, in_jax(name), edge(GRID, STARTS, real(4, 3), RUNS, mode="drop"))
        for name in ["scatter", "scatter_sub", "scatter_mul", "scatter_min", "scatter_max"]
    ),
]
TABLE = ELEMENTWISE + SHAPES + PRODUCTS + REDUCTIONS + GATHERS


def by_segment(ufunc, start):
    def reference(data, ids, count=None):
        count = ids.max() + 1 if count is None else count
        return np.array([ufunc.reduce(data[ids == k], initial=start) for k in range(count)])

    return reference


IDS = np.array([2, -1, 0, 2, 7])
SEGMENTS = [
    Entry(
        "segment_sum", case(real(5, 2), IDS, 4), ragged(UNIT, IDS), reference=by_segment(np.add, 0)
    ),
    Entry("segment_prod", case(real(5, 2), IDS, 4), reference=by_segment(np.multiply, 1)),
    Entry("segment_max", edge(UNIT, IDS, 4), reference=by_segment(np.maximum, -np.inf)),
    Entry("segment_min", edge(UNIT, IDS, 4), reference=by_segment(np.minimum, np.inf)),
]


@pytest.mark.parametrize("entry", TABLE, ids=str)
def test_lax_function(entry):
    entry.check(lax)


@pytest.mark.parametrize("entry", SEGMENTS, ids=str)
def test_segment_reduction(entry):
    entry.check(plait.ops)


def test_every_function_has_an_entry():
    control_flow = "associative_scan cond fori_loop map scan switch while_loop"
    derivatives = "custom_linear_solve custom_root stop_gradient"
    collectives = "axis_index axis_size pmax pmean pmin psum psum_scatter"
    collectives += " all_gather all_to_all ppermute pshuffle pswapaxes composite"
    classes = [name for name in lax.__all__ if name[0].isupper()]
    assert_covered(
        lax.__all__, TABLE, [*f"{control_flow} {derivatives} {collectives}".split(), *classes]
    )
    assert_covered(plait.ops.__all__, SEGMENTS)


def test_reduce_takes_several_operands():
    def first_least(a, b):
        return plait.tree.map(lambda x, y: lax.select(b[0] < a[0], y, x), a, b)

    positions = lax.broadcasted_iota(int, GRID.shape, 1)
    values, places = lax.reduce((GRID, positions), (np.inf, -1), first_least, (1,))
    np.testing.assert_array_equal([values, places], [GRID.min(1), GRID.argmin(1)])


def test_a_start_that_differs_between_lanes_leaves_the_rest_batched():
    def project(x, start):
        return lax.dynamic_slice(x, (start,), (4,)) @ GRID

    rows, starts = real(3, 9), np.array([7, 0, -6])
    expected = [row[i : i + 4] @ GRID for row, i in zip(rows, [5, 0, 3], strict=True)]
    np.testing.assert_allclose(plait.vmap(project)(rows, starts), expected)
    program = plait.make_program(plait.vmap(project))(rows, starts)
    assert "dot" in [equation.operation.name for equation in program.equations]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda n: lax.slice(UNIT, (2,), (n,)),
            IndexError,
            "2:6 does not lie in an axis of size 5",
        ),
        (lambda n: lax.index_in_dim(UNIT, n), IndexError, "index 6 is out of range"),
        (lambda n: lax.dynamic_slice(UNIT, (0,), (n,)), ValueError, "size 6 does not fit"),
        (lambda n: lax.dynamic_slice(GRID, (n,), (1, 1)), ValueError, "one entry for each axis"),
        (lambda n: lax.dynamic_update_slice(BITS, UNIT, (n,)), TypeError, "cannot write f64"),
        (lambda n: lax.top_k(UNIT, n), ValueError, "top 6 of 5"),
        (lambda n: lax.split(UNIT, (n, 1)), ValueError, "add up to 7"),
        (lambda n: lax.pad(UNIT, 0.0, [(-n, 0, 0)]), ValueError, "-1 is negative"),
        (lambda n: lax.gather(CUBE, STARTS + n, BLOCKS.value, (1, 1, 1)), IndexError, "mode="),
        (lambda n: lax.conv(CUBE, real(1, 2, 2), (1,), "SAME"), ValueError, "has 3 features"),
        (lambda n: lax.dot(GRID, GRID), ValueError, "cannot contract"),
    ],
)
def test_bad_arguments_are_errors(call, error, message):
    for function in (call, plait.jit(call)):
        with pytest.raises(error, match=message):
            function(6)
