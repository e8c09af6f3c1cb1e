"""Every routine and every transform of `fft`, against NumPy."""

from functools import partial

import numpy as np
import pytest

import plait.numpy as pnp
from plait.numpy import _routines
from tests.function_table import (
    Entry,
    Fixed,
    assert_covered,
    case,
    cplx,
    edge,
    positive,
    real,
    seed,
    truth,
    whole,
)

seed("routines")
# A second derivative adds nothing for a function that is linear between its jumps.
Linear = partial(Entry, order=1)
Ragged = partial(Entry, order=1, vmap=False)  # Lanes could get results of different sizes.
EMPTY, TIED = np.zeros(0), np.array([2.0, np.nan, -1, 2, np.inf, np.nan, -1])
GAPS = np.where([[0, 1, 0, 0], [0, 0, 0, 0], [1, 0, 0, 1]], np.nan, real(3, 4))
RISING = np.cumsum(positive(5))


def copying(function):
    """NumPy's in-place `function`, with plait's calling convention."""

    def updated(a, *args, inplace, **options):
        function(result := a.copy(), *args, **options)
        return result

    return updated


def counting_in(dtype, function):
    """As in JAX, `histogram` counts in floats and `histogram2d` in integers: NumPy's opposite."""

    def counted(*args, **options):
        counts, *edges = function(*args, **options)
        return counts.astype(dtype), *edges

    return counted


def in_order(values):
    return values[values.argsort()]


def long_remainder(u, v):
    quotient, remainder = np.polydiv(u, v)
    return quotient, np.pad(remainder, (len(u) - len(remainder), 0))


ORDER = [
    Linear("sort", case(real(3, 4), 0), case(cplx(3)), edge(TIED), edge(EMPTY)),
    Linear("argsort", edge(whole(4, 3), 0, stable=True), edge(real(2, 2), None)),
    Linear("sort_complex", case(cplx(4)), edge(real(3))),
    Linear("lexsort", edge(whole(2, 6, low=0, high=2)), edge((truth(6), real(6)))),
    Linear("partition", case(real(2, 5), 3), through=lambda f, x, k: f(x, k)[:, k]),
    Linear("argpartition", case(real(5), -2), through=lambda f, x, k: f(x, k)[k]),
    Linear(
        "top_k",
        case(real(2, 5), 3),
        reference=lambda x, k: (-np.sort(-x)[:, :k], np.argsort(-x)[:, :k].astype(np.int32)),
    ),
    Linear(
        "searchsorted",
        edge(RISING, positive(2, 3), "right"),
        edge(np.array([3, 1, 2]), whole(4), sorter=np.array([1, 2, 0])),
        edge(np.array([1j, 2j, 2j, 1]), np.array([2j, 3j])),
    ),
    Linear("digitize", edge(positive(4), RISING), edge(RISING, RISING[::-1].copy(), right=True)),
]
SETS = [
    Ragged("unique", edge(whole(2, 4, low=0), True, True, True), case(real(2, 3), axis=1)),
    Ragged("unique_all", edge(TIED)),
    Ragged("unique_counts", edge(TIED)),
    Ragged("unique_inverse", edge(whole(2, 3))),
    Ragged("unique_values", edge(TIED), reference=partial(np.unique, equal_nan=False)),
    Linear("isin", edge(whole(3, 2), whole(5)), edge(whole(4), whole(20), invert=True)),
    Ragged("union1d", case(real(3), real(2, 2)), edge(EMPTY, TIED)),
    Ragged("intersect1d", edge(whole(9), whole(8), return_indices=True), edge(TIED, EMPTY)),
    Ragged("setdiff1d", edge(whole(9), whole(8)), case(real(4), real(2), True)),
    Ragged("setxor1d", edge(whole(9), whole(8))),
    Linear("array_equal", edge(TIED, TIED, True), edge(TIED, TIED), edge(RISING, RISING[:4])),
    Linear("array_equiv", edge(np.ones((2, 3)), np.ones(3)), edge(np.ones(2), np.ones(3))),
]
EDITING = [
    Ragged("repeat", case(real(2, 3), 2), case(real(2, 3), np.array([2, 0, 1]), 1), edge(EMPTY, 2)),
    Linear("append", case(real(2, 3), whole(2)), case(real(2, 3), real(1, 3), 0)),
    Linear(
        "insert",
        case(real(2, 3), 1, real(2), 1),
        case(real(3), np.array([3, -1, 0, 3]), real(4)),
        edge(whole(4), slice(0, 3, 2), 5),
    ),
    Ragged(
        "delete",
        case(real(2, 4), np.array(-1), 1),
        case(real(4), np.array([0, 2, 0])),
        edge(whole(5), slice(1, None, 2)),
        edge(whole(5), truth(5)),
    ),
    Linear("resize", case(real(3), (2, 4)), edge(EMPTY, 2)),
    Ragged("trim_zeros", *(edge(np.array([0, 1, 0, 2, 0, 0]), trim) for trim in ("fb", "f", "b"))),
    Ragged("compress", case(truth(3), real(2, 3), 1), case(np.array([0, 1]), real(2, 3))),
    Ragged("extract", case(truth(2, 3), real(2, 3))),
    Linear(
        "choose",
        case(whole(4, low=0, high=2), [real(4), real(2, 1), 0.5]),
        *(edge(whole(4), real(2, 4), mode=mode) for mode in ("wrap", "clip")),
    ),
    Entry(
        "piecewise",
        case(real(6)),
        through=lambda f, x: f(x, [x < 0, x < -1], [lambda y: y * y, 3, lambda y: -y]),
    ),
    Linear(
        "place", case(real(2, 3), truth(2, 3), real(2), inplace=False), reference=copying(np.place)
    ),
    Linear(
        "put",
        case(real(2, 3), np.array([4, -1, 0]), real(2), inplace=False),
        edge(whole(3), np.array([7, -2]), 1, "clip", inplace=False),
        reference=copying(np.put),
    ),
    Linear(
        "fill_diagonal",
        *(case(real(5, 2), real(2), wrap, inplace=False) for wrap in (False, True)),
        edge(whole(2, 2, 2), 0, inplace=False),
        reference=copying(np.fill_diagonal),
    ),
    Linear(
        "pad",
        case(real(2, 3), 1, constant_values=real()),
        case(real(3), (4, 1), "reflect", reflect_type="odd"),
        case(real(3), (2, 1), "linear_ramp"),
        edge(whole(3), 2, "mean"),
    ),
]
STATISTICS = [
    Linear("median", case(real(2, 3, 2), (0, 2), keepdims=True), edge(whole(5)), edge(GAPS, 1)),
    Entry("quantile", case(real(3, 4), np.array([0.2, 0.9]), 1)),
    Linear("percentile", case(real(5), 40, method="inverted_cdf", weights=positive(5))),
    Linear("nanmedian", case(GAPS, 0)),
    Linear("nanquantile", case(GAPS, [0.1, 0.7], 1)),
    Linear("nanpercentile", case(GAPS, 35)),
    Entry("average", case(real(2, 3), 1, positive(3), True), edge(whole(4), returned=True)),
    Entry(
        "cov",
        case(cplx(4, 2), cplx(4, 1), rowvar=False),
        case(real(4), fweights=whole(4, low=1), aweights=positive(4)),
    ),
    Entry("corrcoef", case(real(4), real(4)), edge(cplx(2, 4))),
    *(
        Linear(f"nan{name}", case(GAPS, 1), edge(whole(3)))
        for name in [
            "sum",
            "prod",
            "max",
            "min",
            "argmax",
            "argmin",
            "mean",
            "var",
            "std",
            "cumsum",
            "cumprod",
        ]
    ),
    Ragged("bincount", edge(whole(6, low=0)), case(whole(6, low=0, high=3), real(6), 7)),
    Linear("histogram_bin_edges", case(real(5), 3), edge(np.ones(2), 2), edge(EMPTY, 2)),
    Linear(
        "histogram",
        case(real(9), 4, weights=real(9)),
        edge(RISING, RISING),
        edge(real(9), 3, (-1, 1), density=True),
        reference=counting_in(float, np.histogram),
    ),
    Linear(
        "histogram2d",
        edge(real(9), real(9), (2, 3)),
        edge(real(9), real(9), [-2.0, 0.0, 1.0]),
        reference=counting_in(int, np.histogram2d),
    ),
    Linear("histogramdd", edge(real(9, 3), 2, density=True), run_time_sizes=False),
]
SIGNALS = [
    Entry("convolve", case(real(9), real(3)), edge(cplx(2), real(5), "same")),
    Entry("correlate", case(cplx(6), cplx(3)), edge(real(2), real(5), "full")),
    Entry(
        "interp",
        case(positive(4) * 3, RISING, real(5)),
        edge(real(4) * 9, RISING, cplx(5), 7, 8),
        edge(real(4), real(5), real(5), period=1.5),
    ),
    Linear("unwrap", case(4 * real(5, 2), axis=0), edge(real(6), 1.5, period=2.0)),
    *(
        Entry(name, case(0), case(1), case(6))
        for name in ["bartlett", "blackman", "hamming", "hanning"]
    ),
    Entry("kaiser", case(5, positive())),
    Entry("i0", case(real(4))),
    Linear("diff", case(real(4, 2), 2, 0, 0.5, real(1, 2)), edge(truth(5)), edge(EMPTY)),
    Linear("ediff1d", case(real(2, 2), 1.0, real(2))),
    Entry("gradient", case(real(5, 3), RISING, 0.5, edge_order=2), edge(whole(2))),
    Linear("trapezoid", case(real(5, 2), RISING, axis=0), case(real(2, 3), dx=0.5), edge(EMPTY)),
]
ASSEMBLY = [
    Entry(
        "einsum",
        case("iij,...j->...i", cplx(2, 2, 3), real(4, 1, 3)),
        case("ab,bc,ca,->b", real(2, 3), real(3, 4), real(4, 2), real()),
        edge(truth(3, 2), [0, 1], truth(2), [1], [0]),
        edge("ij,jk", whole(2, 0), whole(0, 3)),
        edge("i,i->i", real(1), real(3, dtype=np.float32)),
    ),
    Linear("block", case([[real(2, 2), real(2, 1)], [real(2), 1.0]])),
    Entry("kron", case(real(2, 3), cplx(2)), edge(whole(2), whole(0))),
    Entry("cross", case(real(3, 2), real(3), axis=0), edge(real(4, 3), whole(3))),
    Entry("vander", case(np.array([0.0, 1.5, -2])), edge(whole(2), 4, True)),
    Linear("rot90", *(case(real(2, 3, 2), k, (1, 0)) for k in range(-1, 3))),
    Linear(
        "r_",
        case(0, real(2), slice(1, 3), slice(0, 1, 3j)),
        case("1,2,0", real(2), real(2)),
        case("-1,3,1", real(2), real(2)),
        through=lambda f, *key: f[key],
    ),
    Linear("c_", case(real(3), real(3, 2)), through=lambda f, *key: f[key]),
    *(
        Entry(name, case(), through=lambda f: f[1:, 2], traced=False)
        for name in ("s_", "index_exp")
    ),
    Entry("ix_", edge(whole(2), Fixed(np.array([True, False, True])))),
    Entry("diag_indices", case(2, 3)),
    Entry("diag_indices_from", edge(real(3, 3))),
    Entry("mask_indices", case(3, lambda m, k: m.cumsum(1) + k > m.cumsum(0), 1)),
    *(Entry(f"{part}_indices", case(3), case(2, -1, 4)) for part in ("tril", "triu")),
    *(Entry(f"{part}_indices_from", edge(real(2, 3), 1)) for part in ("tril", "triu")),
    Entry(
        "ravel_multi_index",
        edge(whole(2, 4, low=0, high=2), (3, 4)),
        edge((whole(4), whole()), (3, 2), ("wrap", "clip"), "F"),
    ),
    Entry("unravel_index", edge(whole(5, low=0), (2, 3, 2))),
    Entry("packbits", edge(truth(3, 4)), edge(whole(9, 2), 0, "little")),
    Entry("unpackbits", *(edge(whole(2, low=0, high=255, dtype="u1"), 0, n) for n in (-3, 19))),
]
POLYNOMIALS = [
    Entry(
        "polyval",
        case(real(4), cplx(2)),
        case(real(40), real(3) / 3),
        edge(EMPTY, real(2)),
        edge(whole(3), whole(2)),
    ),
    Linear("polyadd", case(real(2), real(4))),
    Linear("polysub", case(real(4), real(2))),
    Entry("polymul", case(real(2), real(3))),
    Entry("polydiv", case(real(5), positive(3)), edge(real(2), real(3)), reference=long_remainder),
    Linear("polyder", case(real(5), 2)),
    Linear("polyint", case(real(3), 2, real(2)), edge(EMPTY)),
    Entry("poly", case(real(3)), edge(cplx(2, 2))),
    Ragged(
        "roots",
        case(cplx(4)),
        edge(np.array([0, 1j, 2, 0])),
        through=lambda f, p: in_order(f(p)),
    ),
    Linear(
        "polyfit",
        case(real(6), real(6, 2), 1, w=positive(6), cov=True),
        edge(real(6), real(6), 2, cov="unscaled"),
    ),
]
FUNCTIONAL = [
    Entry(
        "vectorize",
        case({}, lambda x, y: (x * y, x + y), real(3, 1), real(2)),
        case(
            {"excluded": Fixed({1}), "signature": "(i,j),(j)->(i)"},
            *(lambda m, k, v: k * m @ v, real(4, 2, 3), 2, real(1, 3)),
        ),
        through=lambda f, options, function, *args: f(function, **options)(*args),
    ),
    Entry("apply_along_axis", case(lambda row, k: k * row[:, None] * row, 1, real(2, 3, 2), 2)),
    Linear("apply_over_axes", case(lambda x, axis: x.sum(axis), real(2, 3, 2), [0, -1])),
    Entry("fromfunction", case(lambda i, j: 10 * i + j, (3, 2))),
]
ROUTINES = ORDER + SETS + EDITING + STATISTICS + SIGNALS + ASSEMBLY + POLYNOMIALS + FUNCTIONAL
# test_routine_options.py covers these.
EXEMPT = (
    "einsum_path frompyfunc array_repr array_str get_printoptions set_printoptions printoptions "
    "save savez load frombuffer fromfile fromiter fromstring"
)

FOURIER = [
    *(
        Linear(name, case(cplx(2, 3)))
        for name in ["fft", "ifft", "irfft", "hfft", "fft2", "ifft2", "irfft2"]
    ),
    *(
        Linear(name, case(real(3, 4)))
        for name in ["rfft", "ihfft", "rfft2", "fftshift", "ifftshift"]
    ),
    *(
        Linear(name, case(real(2, 3), (-1, 5), (1, 0), "ortho"), edge(real(2, 2, 2, dtype="f4")))
        for name in ["fftn", "ifftn", "rfftn", "irfftn"]
    ),
    *(Entry(name, case(5, positive()), case(4)) for name in ("fftfreq", "rfftfreq")),
]


@pytest.mark.parametrize("entry", ROUTINES, ids=str)
def test_routine(entry):
    entry.check(pnp, np)


@pytest.mark.parametrize("entry", FOURIER, ids=str)
def test_fourier(entry):
    entry.check(pnp.fft, np.fft)


def test_every_routine_has_an_entry():
    assert_covered(_routines.__all__, ROUTINES, EXEMPT.split())
    assert_covered(pnp.fft.__all__, FOURIER)
