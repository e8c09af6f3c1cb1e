"""The cases of each basic function of `plait.numpy`."""

import numpy as np

from tests.function_table import (
    Entry,
    case,
    cplx,
    each,
    edge,
    positive,
    ragged,
    real,
    seed,
    truth,
    whole,
)

seed(__name__)
f32, inf, nan = np.float32, np.inf, np.nan
SPECIAL = np.array([0.0, -0.0, 1.0, -1.0, 0.5, -2.5, inf, -inf, nan])
PAIRS = tuple(x.ravel() for x in np.meshgrid(SPECIAL, SPECIAL))
CUBE, MATRIX, VECTOR, NOTHING = real(2, 3, 2), real(2, 3), real(3), real(0, 3)


def only_kept(f, x, **options):
    return f(x, where=x > -1, **options)


ELEMENTWISE = [
    *each(
        "exp exp2 expm1 sin cos tan sinh cosh tanh arctan arcsinh",
        case(real(3, high=1, low=-1)),
        edge(SPECIAL),
        edge(cplx(2)),
    ),
    *each("sqrt log log2 log10 log1p reciprocal", case(positive(3)), edge(SPECIAL), edge(cplx(2))),
    *each("arcsin arccos arctanh", case(real(3, low=-0.9, high=0.9)), edge(SPECIAL)),
    Entry("arccosh", case(1 + positive(3)), edge(SPECIAL)),
    *each("cbrt deg2rad rad2deg fabs rint modf", case(VECTOR), edge(SPECIAL), edge(whole(3))),
    *each(
        "floor ceil trunc positive negative",
        case(VECTOR),
        edge(SPECIAL),
        edge(whole(3, dtype=np.int8)),
    ),
    *each(
        "absolute sign square real imag conjugate",
        case(VECTOR),
        case(cplx(2)),
        edge(SPECIAL),
        edge(whole(3)),
    ),
    Entry("sinc", case(real(4)), case(cplx(2)), edge(SPECIAL), edge(real(2, dtype=f32))),
    Entry("angle", case(cplx(3)), edge(SPECIAL, deg=True)),
    Entry("spacing", edge(SPECIAL[2:]), edge(real(2, dtype=f32)), tolerance=0),
    Entry(
        "frexp",
        case(VECTOR),
        edge(np.array([*SPECIAL, 5e-324, 3e-310, 1.7e308])),
        edge(np.array([1e-44, 3e38], f32)),
        tolerance=0,
    ),
    Entry(
        "ldexp",
        case(VECTOR, whole(3)),
        edge(
            np.array([5e-324, 1.7e308, 1.5, 1.0, 0.0, 3.0]),
            np.array([2090, -2090, -1074, 9999, 9999, -9999]),
        ),
        tolerance=0,
    ),
    Entry(
        "round",
        case(VECTOR, 2),
        edge(SPECIAL),
        edge(100 * cplx(2), -1),
        edge(np.array([15, 25, -15, -26, 4]), -1),
    ),
    Entry(
        "nan_to_num",
        case(VECTOR),
        edge(SPECIAL),
        edge(SPECIAL.astype(f32), nan=1, posinf=2, neginf=3),
        edge(np.array([complex(nan, inf)])),
    ),
    *each(
        "isnan isinf isfinite logical_not isreal iscomplex",
        edge(SPECIAL),
        edge(whole(3)),
        edge(np.array([1, complex(0, inf), complex(nan, 0)])),
    ),
    *each("isposinf isneginf signbit", edge(SPECIAL), edge(whole(3))),
    Entry("invert", edge(whole(3)), edge(truth(3))),
    Entry(
        "bitwise_count",
        edge(np.array([-128, -1, 0, 127], np.int8)),
        edge(whole(5, low=-(2**62), high=2**62)),
        edge(np.array([2**32 - 1], np.uint32)),
    ),
    *each(
        "add multiply maximum minimum",
        case(MATRIX, VECTOR),
        case(cplx(2), cplx(2)),
        edge(truth(3), truth(3)),
        edge(real(2, dtype=f32), 2.0),
    ),
    *each("subtract divide", case(real(2, 1), positive(3)), edge(2, whole(3)), edge(*PAIRS)),
    *each(
        "floor_divide remainder fmod divmod",
        case(3 * VECTOR, positive(3)),
        edge(whole(9), whole(9, low=-3, high=3)),
        edge(*PAIRS),
    ),
    *each(
        "arctan2 hypot copysign logaddexp logaddexp2 fmax fmin heaviside",
        case(VECTOR, real(3)),
        edge(*PAIRS),
    ),
    Entry("nextafter", edge(*PAIRS), tolerance=0),
    Entry(
        "power",
        case(positive(3), VECTOR),
        case(VECTOR, 3),
        case(2, VECTOR),
        case(positive(2), 0.5),
        edge(SPECIAL, -2.0),
        edge(SPECIAL, 40),
        edge(*PAIRS),
        edge(whole(3), whole(3, low=0)),
        edge(whole(3), 3),
    ),
    Entry("float_power", case(positive(3), VECTOR), edge(whole(3), -2)),
    *each(
        "equal not_equal less less_equal greater greater_equal",
        edge(*PAIRS),
        edge(np.array([1 + 1j, 1, 2]), 1 + 0j),
        edge(whole(3, low=0, dtype=np.uint8), -1),
    ),
    *each("logical_and logical_or logical_xor", edge(*PAIRS), edge(truth(3), 1)),
    *each("bitwise_and bitwise_or bitwise_xor", edge(whole(3), whole(3)), edge(truth(3), True)),
    *each("left_shift right_shift", edge(whole(4), np.array([0, 2, 63, 64]))),
    *each(
        "gcd lcm",
        edge(whole(9, low=-40, high=40), whole(9, low=-6)),
        edge(np.array([0, 12], np.uint8), 0),
    ),
    *each(
        "isclose allclose",
        edge(*PAIRS),
        edge(SPECIAL, SPECIAL + 1e-9, equal_nan=True),
        edge(whole(3), 2, atol=4),
    ),
    Entry(
        "clip",
        case(MATRIX, -0.5, positive(3)),
        edge(SPECIAL, max=0.7),
        edge(whole(3, dtype=np.int8), -300, 2),
    ),
    Entry("where", case(truth(2, 1), VECTOR, 0), ragged(truth(2, 3)), edge(whole(3), 1, 2.0)),
    Entry("select", case([truth(3), truth(3)], [VECTOR, real(3)], 7)),
]

REDUCTIONS = [
    *each(
        "sum prod",
        case(CUBE, (0, 2), keepdims=True),
        case(cplx(3), initial=2),
        edge(NOTHING, 0),
        edge(whole(4, dtype=np.int8)),
        edge(truth(2, 3), -1),
        edge(MATRIX, dtype=f32, where=truth(3)),
    ),
    *each(
        "max min",
        case(CUBE, (0, 2), keepdims=True),
        edge(SPECIAL),
        edge(NOTHING, 0, initial=1),
        edge(whole(2, 3), 1, where=truth(3), initial=0),
    ),
    *each("max min argmax argmin", case(cplx(2, 3), 1), edge(np.array([1 + 1j, 1 + 2j, 1 - 1j]))),
    Entry("ptp", case(MATRIX, 1)),
    Entry("minmax", case(MATRIX, 1), reference=lambda x, axis: (x.min(axis), x.max(axis))),
    *each(
        "all any count_nonzero",
        edge(truth(2, 3), axis=1, keepdims=True),
        edge(SPECIAL),
        edge(NOTHING),
    ),
    *each(
        "mean var std",
        case(CUBE, (0, 2), keepdims=True),
        case(cplx(3)),
        edge(NOTHING, 0),
        edge(whole(4)),
        edge(real(3, dtype=f32)),
    ),
    *each("mean var", case(np.array([1.0, -3.0, 0.5, 2.0])), through=only_kept),
    *each("var std", case(VECTOR, ddof=1), edge(VECTOR, correction=3)),
    *each(
        "argmax argmin",
        edge(CUBE, 1),
        edge(SPECIAL),
        edge(truth(2, 3), keepdims=True),
        edge(np.array([1, 3, 3, 1])),
    ),
    *each(
        "cumsum cumprod",
        case(MATRIX, 0),
        case(np.array([2.0, 0.0, 3.0, 0.0])),
        edge(NOTHING),
        edge(truth(4)),
    ),
    *each(
        "cumulative_sum cumulative_prod",
        case(MATRIX, axis=1, include_initial=True),
        edge(whole(3, dtype=np.int8)),
    ),
    *each(
        "add.reduce maximum.reduce subtract.reduce logaddexp.reduce",
        case(MATRIX),
        edge(MATRIX, 1, keepdims=True, initial=1, where=truth(3)),
    ),
    *each(
        "logical_or.reduce logical_xor.reduce bitwise_and.reduce",
        edge(whole(2, 3), None),
        edge(whole(0)),
    ),
    *each(
        "multiply.accumulate minimum.accumulate logaddexp.accumulate",
        case(MATRIX, 1),
        edge(NOTHING),
    ),
    Entry("subtract.outer", case(MATRIX, VECTOR)),
]

PRODUCTS = [
    Entry(
        "matmul",
        case(MATRIX, VECTOR),
        case(VECTOR, CUBE),
        edge(real(2, 1, 2, 3), real(2, 3, 2)),
        edge(CUBE, MATRIX),
        edge(truth(2, 3), truth(3)),
        edge(NOTHING.T, NOTHING),
    ),
    Entry("dot", case(MATRIX, CUBE), edge(VECTOR, 2), edge(whole(3), whole(3))),
    Entry("inner", case(MATRIX, real(4, 3))),
    *each("vdot vecdot", case(cplx(2, 3), cplx(2, 3))),
    Entry("vecdot", edge(CUBE, real(3, 1), axis=-2)),
    Entry("outer", case(MATRIX, VECTOR)),
    Entry("matvec", case(CUBE, real(2, 2)), reference=lambda m, v: (m @ v[..., None])[..., 0]),
    Entry("vecmat", case(cplx(3), CUBE), reference=lambda v, m: v.conj() @ m),
    Entry(
        "tensordot",
        case(CUBE, MATRIX, ([1, 0], [1, 0])),
        edge(MATRIX, VECTOR, 1),
        edge(VECTOR, VECTOR, 0),
    ),
]

SHAPES = [
    Entry("reshape", case(CUBE, (-1, 4)), edge(CUBE, (3, 4), order="F"), edge(NOTHING, (3, 0, 2))),
    Entry("ravel", case(CUBE), edge(CUBE, "F")),
    Entry("transpose", case(CUBE, (1, -1, 0)), edge(MATRIX)),
    Entry("permute_dims", edge(CUBE, (1, 0, 2))),
    *each("matrix_transpose fliplr flipud copy", case(CUBE)),
    *each("swapaxes rollaxis", edge(CUBE, 2, 1), edge(CUBE, 0, -1)),
    Entry("moveaxis", case(CUBE, (0, 1), (-1, 0))),
    Entry("squeeze", case(real(1, 3, 1)), edge(real(1, 3, 1), -1)),
    Entry("expand_dims", case(MATRIX, (0, -1))),
    *each("atleast_1d atleast_2d atleast_3d", edge(real(), VECTOR, MATRIX, CUBE), edge(VECTOR)),
    Entry("broadcast_to", case(real(2, 1), (3, 2, 2))),
    Entry("broadcast_arrays", case(real(2, 1), VECTOR, real())),
    Entry("flip", case(CUBE), edge(MATRIX, -1), edge(NOTHING)),
    Entry(
        "roll",
        case(MATRIX, 4),
        edge(CUBE, (1, -4), (0, 1)),
        edge(MATRIX, np.array(-1), 1),
        edge(NOTHING, 1),
    ),
    Entry("tile", case(VECTOR, (2, 2)), edge(MATRIX, 2), edge(VECTOR, 0)),
    Entry(
        "concatenate",
        case([MATRIX, NOTHING, whole(1, 3)]),
        edge([MATRIX, VECTOR], None),
        edge(CUBE, 1),
    ),
    Entry("concat", edge([MATRIX, MATRIX], axis=-1)),
    Entry("stack", case([VECTOR, real(3)], -1), edge(CUBE, 1), edge([VECTOR], dtype=f32)),
    *each("vstack hstack dstack column_stack", case([VECTOR, real(3)]), edge([MATRIX, MATRIX])),
    Entry(
        "unstack",
        case(CUBE, axis=1),
        reference=lambda x, axis: tuple(np.moveaxis(x, axis, 0)),
        run_time_sizes=False,
    ),
    Entry(
        "split",
        case(real(6), 3),
        edge(MATRIX, [1, 5], 1),
        ragged(real(6), [np.array(2), np.array(-1)]),
    ),
    Entry("array_split", case(real(7), 3), edge(VECTOR, 5), edge(real(5), [1, 9])),
    *each("vsplit hsplit dsplit", edge(real(2, 2, 2), 2)),
    *each("tril triu", case(CUBE), edge(truth(2, 3), np.array(1))),
    Entry("diag", case(VECTOR, -1), case(MATRIX, 1)),
    Entry("diagflat", case(real(2, 2), 1)),
    *each("diagonal trace", case(CUBE, -1, 1, 2), edge(MATRIX), edge(MATRIX, 5)),
    Entry("trace", edge(MATRIX, np.array(1))),
]


def put_in_a_copy(x, indices, values, axis, inplace):
    x = x.copy()
    np.put_along_axis(x, indices, values, axis)
    return x


SELECTION = [
    Entry(
        "take",
        case(CUBE, whole(2, 2, low=-3, high=2), 1),
        edge(MATRIX, whole(4), mode="wrap"),
        edge(VECTOR, whole(4), mode="clip"),
        edge(MATRIX, 1, 1),
    ),
    Entry(
        "take_along_axis",
        case(CUBE, whole(2, 4, 1, low=-3, high=2), 1),
        edge(MATRIX, whole(3, low=0, high=5), None),
    ),
    Entry(
        "put_along_axis",
        case(MATRIX, np.array([[2], [0]]), real(2, 1), 1, inplace=False),
        reference=put_in_a_copy,
    ),
    *each(
        "nonzero flatnonzero argwhere",
        edge(truth(2, 3, 2)),
        edge(SPECIAL),
        edge(NOTHING),
        vmap=False,
    ),
]

CREATION = [
    *each(
        "array asarray",
        case([[real(), 1], [2.0, real()]]),
        edge([VECTOR, [1, 2, 3]], f32),
        edge([[], []]),
        edge(range(3)),
        edge([2**63 + 1], np.uint64),
    ),
    Entry("array", edge(VECTOR, ndmin=3)),
    Entry("astype", case(VECTOR, np.complex128), edge(VECTOR, np.int8), edge(SPECIAL, bool)),
    *each("zeros ones", edge((2, 0)), ragged(np.array(3), np.int8)),
    Entry("empty", edge(3), reference=np.zeros),
    Entry("full", case((2, 3), VECTOR), edge(2, 7), edge((), True)),
    *each("zeros_like ones_like", edge(whole(2, 3)), edge(VECTOR, bool, shape=2)),
    Entry("empty_like", edge(VECTOR), reference=np.zeros_like),
    Entry("full_like", case(MATRIX, real()), edge(whole(3), 2.5)),
    Entry(
        "arange",
        edge(4),
        edge(5, -2, -3),
        edge(3, 1),
        edge(0, 1, 0.3),
        ragged(np.array(2), np.array(9), np.array(3)),
        ragged(np.array(2.5), dtype=f32),
        ragged(np.array(-2)),
    ),
    Entry(
        "linspace",
        case(real(), VECTOR, 4, axis=1),
        ragged(0, 1, np.array(3), False, True),
        edge(2, 3, 1, retstep=True),
        edge(0, 1, 0),
        edge(-5, 5, 4, dtype=int),
    ),
    Entry("logspace", case(real(), real(2), 3, base=2.0), edge(0, 2, 3)),
    Entry("geomspace", case(-positive(), -positive(2), 3), edge(1, 1000, 3, False)),
    *each("eye tri", edge(2), ragged(np.array(3), 2, -1, dtype=int)),
    Entry("identity", ragged(np.array(2)), edge(0)),
    Entry(
        "meshgrid",
        case(VECTOR, real(2)),
        edge(VECTOR, real(2), whole(2), sparse=True, indexing="ij"),
    ),
    Entry("indices", ragged((2, np.array(3))), edge((2, 3), sparse=True), edge(())),
    *each(
        "mgrid ogrid",
        edge(np.s_[:3]),
        edge(np.s_[1:3, 0:1:3j]),
        through=lambda grid, key: grid[key],
    ),
    Entry("from_dlpack", edge(MATRIX), traced=False),
]

QUESTIONS = [
    *each(
        "shape ndim size iscomplexobj isrealobj iterable isscalar",
        edge(cplx(2, 3)),
        edge(1.0),
        edge([1, 2]),
        traced=False,
    ),
    Entry("broadcast_shapes", edge((2, 1), 3, ()), traced=False),
    *each(
        "result_type promote_types can_cast",
        edge(np.int8, np.uint8),
        edge(f32, np.complex64),
        traced=False,
    ),
    Entry("result_type", edge(real(2, dtype=f32), 1.0), traced=False),
    Entry("issubdtype", edge(f32, np.floating), edge(np.int8, np.inexact), traced=False),
    Entry(
        "isdtype",
        edge(f32, ("integral", f32)),
        edge(bool, "numeric"),
        reference=lambda d, k: np.isdtype(np.dtype(d), k),
        traced=False,
    ),
    Entry("finfo", edge(np.complex64), through=lambda f, dtype: f(dtype).eps, traced=False),
    Entry("iinfo", edge(np.int8), through=lambda f, dtype: f(dtype).min, traced=False),
]

TABLE = [*ELEMENTWISE, *REDUCTIONS, *PRODUCTS, *SHAPES, *SELECTION, *CREATION, *QUESTIONS]
