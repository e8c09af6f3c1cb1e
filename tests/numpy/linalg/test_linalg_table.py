"""Every function of `numpy.linalg`, `scipy.linalg` and `lax.linalg`, against NumPy and SciPy."""

from functools import partial

import numpy as np
import pytest
import scipy.linalg

import plait
import plait.numpy as pnp
from tests.function_table import Entry, Fixed, assert_covered, case, cplx, edge, real, seed, whole

seed("linalg")
LARGE = 11  # Too large for registers.
Entry = partial(Entry, tolerance=1e-10, order=1)


def adjoint(a):
    return a.conj().mT


def regular(*shape, draw=real):
    """Well conditioned, and in need of row swaps."""
    n = shape[-1]
    return np.asarray((draw(*shape, n) + 2 * n * np.eye(n))[..., ::-1, :], order="C")


def definite(*shape, draw=real):
    a = draw(*shape, shape[-1])
    return a @ adjoint(a) + np.eye(shape[-1])


def dominant(*shape, draw=real):
    return np.ascontiguousarray(regular(*shape, draw=draw)[..., ::-1, :])


def on_hermitian_part(f, a, *args, **kwargs):
    return f((a + adjoint(a)) / 2, *args, **kwargs)


def without_phases(f, *args, **kwargs):
    return [abs(x) ** 2 for x in f(*args, **kwargs)]


def lstsq_with_residuals(a, b):
    x, _, rank, s = np.linalg.lstsq(a, b)
    return x, np.atleast_1d(np.sum(abs(b - a @ x) ** 2, axis=0)), np.int64(rank), s


NUMPY = [
    Entry(
        "solve",
        case(regular(3), real(3)),
        case(regular(LARGE, draw=cplx), real(2, LARGE, 2)),
        case(regular(2, 1, 2), real(3, 2, 4)),
        edge(regular(4).astype("f4"), real(4, 20, dtype="f4")),
        edge(real(0, 0), real(0, 2)),
    ),
    Entry("inv", case(regular(2, 2, draw=cplx)), case(regular(LARGE)), edge(np.eye(2, dtype=int))),
    Entry("det", case(real(3, 3)), edge(cplx(2, 4, 4)), edge(real(0, 0)), edge(np.ones((2, 2)))),
    Entry("slogdet", case(real(2, 2)), case(cplx(LARGE, LARGE)), edge(np.zeros((2, 2))), order=2),
    Entry(
        "cholesky",
        case(definite(3, draw=cplx), upper=True),
        case(definite(2, LARGE)),
        through=on_hermitian_part,
    ),
    Entry(
        "qr",
        case(cplx(3, 2)),
        case(real(5, LARGE), mode="r"),
        edge(real(LARGE, 4), mode="complete"),
        edge(real(3, 2), mode="raw"),
        edge(np.triu(real(3, 3)) * 1e200),
        edge(real(2, 0), mode="complete"),
    ),
    Entry(
        "eigh",
        case(definite(2, 3)),
        case(definite(2, draw=cplx)),
        through=lambda f, a: without_phases(on_hermitian_part, f, a),
    ),
    Entry("eigvalsh", case(cplx(3, 3)), edge(real(0, 0)), through=on_hermitian_part),
    Entry("eig", case(cplx(3, 3))),
    Entry("eigvals", case(real(2, 4, 4)), reference=lambda a: np.linalg.eigvals(a) + 0j),
    Entry(
        "svd",
        case(real(4, 2), full_matrices=False),
        case(cplx(2, 3)),
        edge(real(3, 0)),
        through=without_phases,
    ),
    Entry("svdvals", case(cplx(2, 3, 5)), edge(real(3, 3, dtype="f4"))),
    Entry("pinv", case(cplx(3, 2)), edge(np.diag([1, 0.1]), 0.5)),
    Entry(
        "lstsq",
        case(real(5, 2), real(5)),
        edge(cplx(2, 3), real(2, 2)),
        reference=lstsq_with_residuals,
    ),
    Entry(
        "matrix_rank",
        edge(np.stack([np.eye(3), np.ones((3, 3))])),
        edge(np.diag([100, 1, 0.01]), rtol=0.1),
        edge(np.diag([100, 1, 0.01]), tol=0.1),
        edge(real(3)),
    ),
    Entry(
        "norm",
        case(cplx(2, 3, 2)),
        *[case(real(2, 3), order, 1, True) for order in (0, 1, 3, -2, np.inf, -np.inf)],
        *[case(real(3, 2), order, (1, 0)) for order in ("fro", "nuc", 1, -2, -np.inf)],
        edge(whole(4)),
    ),
    Entry("vector_norm", case(real(2, 3, 2), axis=(0, 2), ord=1.5), edge(real(0), ord=np.inf)),
    Entry("matrix_norm", case(cplx(2, 3, 2), keepdims=True), case(real(2, 3), ord=2)),
    Entry("cond", case(regular(3)), case(regular(2), 1), edge(np.zeros((2, 2)))),
    Entry("matrix_power", case(regular(2), -3), edge(whole(2, 2), 6), edge(real(2, 2, 2), 0)),
    Entry("multi_dot", case([real(3), real(3, 4), real(4, 2), real(2, 5)])),
    Entry("tensorinv", case(regular(4).reshape(2, 2, 4))),
    Entry("tensorsolve", case(regular(4).reshape(2, 4, 2), real(2, 2), axes=(1,))),
    Entry("cross", case(real(2, 3), real(3))),
    Entry("diagonal", case(real(2, 3, 4), offset=1)),
    Entry("trace", case(real(2, 3, 4), offset=-1)),
    Entry("matmul", case(real(2, 3), real(3))),
    Entry("matrix_transpose", case(real(2, 3, 4))),
    Entry("outer", case(real(2), real(3))),
    Entry("tensordot", case(real(2, 3), real(3, 2), axes=1)),
    Entry("vecdot", case(cplx(2, 3), cplx(3))),
]


def lower_factor(f, a, lower):
    return f(a, lower)[0] * np.tri(3)


def complex_schur_form(f, a):
    form, unitary = f(*scipy.linalg.schur(a))
    return unitary @ form @ adjoint(unitary), form * np.tri(4, k=-1)


def as_floats(function):
    return lambda *args, **kwargs: np.asarray(function(*args, **kwargs), float)


SCIPY = [
    Entry(
        "solve",
        case(regular(2), real(2)),
        case(definite(3, draw=cplx), real(3, 2), assume_a="pos"),
        case(dominant(2, draw=cplx), real(2), assume_a="sym", lower=True),
        case(dominant(2), real(2), assume_a="her"),
    ),
    Entry(
        "solve_triangular",
        case(dominant(3, draw=cplx), real(3), trans="C"),
        case(dominant(LARGE), real(LARGE, 3), trans=1, lower=True),
        case(real(2, 3, 3), real(2, 3, 2), unit_diagonal=True),
    ),
    Entry("cholesky", case(definite(3, draw=cplx)), case(definite(LARGE), lower=True), order=2),
    Entry("cho_factor", case(definite(3), True), through=lower_factor),
    Entry(
        "cho_solve",
        case((dominant(3, draw=cplx), False), real(3)),
        case((dominant(2), True), real(2, 2)),
    ),
    Entry("lu", case(real(3, 4)), edge(cplx(LARGE, 4), permute_l=True)),
    Entry("lu_factor", case(real(3, 3)), edge(np.ones((3, 3)))),
    Entry(
        "lu_solve",
        case((dominant(3, draw=cplx), np.array([2, 1, 2], "i4")), cplx(3), trans=2),
        case((dominant(2), np.array([1, 1], "i4")), real(2, 3)),
    ),
    Entry("det", edge(real(2, 2))),
    Entry("inv", edge(regular(2))),
    Entry("qr", case(real(3, 2), mode="economic", pivoting=True), edge(real(3, 2), mode="r")),
    Entry(
        "qr_multiply", case(cplx(3, 2), cplx(3), conjugate=True), edge(real(3, 2), real(2), "left")
    ),
    Entry("svd", edge(real(2, 2)), through=without_phases),
    Entry(
        "eigh",
        case(real(3, 3), lower=False, subset_by_index=(1, 2)),
        case(cplx(2, 2), definite(2, draw=cplx)),
        edge(real(2, 2), definite(2), type=2),
        edge(real(2, 2), definite(2), type=3, lower=False),
        through=without_phases,
    ),
    Entry(
        "eigh_tridiagonal",
        case(real(4), real(3), eigvals_only=True),
        edge(real(4), real(3), eigvals_only=True, select="i", select_range=(1, 2)),
    ),
    Entry("polar", case(cplx(3, 2)), edge(real(2, 3), "left")),
    Entry("schur", edge(real(3, 3)), edge(real(3, 3), "complex")),
    Entry("rsf2csf", edge(Fixed(real(4, 4))), through=complex_schur_form),
    Entry("hessenberg", edge(cplx(4, 4), calc_q=True)),
    Entry(
        "expm",
        case(3 * real(2, 2)),
        edge(cplx(2, LARGE, LARGE)),
        edge(real(2, 2, dtype="f4")),
        vmap=False,  # The stack is one, and test_linalg_derivatives.py has another.
    ),
    Entry("expm_frechet", edge(real(2, 2), real(2, 2))),
    Entry("sqrtm", case(dominant(3, draw=cplx)), order=2),
    Entry("funm", edge(cplx(4, 4), lambda x: 1 / (x + 9))),
    Entry(
        "solve_sylvester",
        case(dominant(2), dominant(3), real(2, 3)),
        edge(dominant(13), dominant(12), real(13, 12)),
    ),
    Entry("solve_continuous_lyapunov", case(dominant(2, draw=cplx), cplx(2, 2))),
    Entry(
        "solve_discrete_lyapunov",
        case(cplx(2, 2) / 6, cplx(2, 2)),
        edge(real(13, 13) / 9, real(13, 13)),
    ),
    Entry("block_diag", case(real(2, 3), real(2), real()), edge(whole(2, 2), whole(0, 2))),
    Entry("toeplitz", case(cplx(3)), case(real(2), real(4))),
    Entry("hankel", case(real(3)), case(real(2), real(4))),
    Entry("circulant", case(real(2, 3))),
    Entry(
        "convolution_matrix",
        *[case(real(4), n, mode) for n in (2, 5) for mode in ("full", "same", "valid")],
    ),
    Entry("companion", case(real(4))),
    Entry("fiedler_companion", case(real(2)), case(real(3)), case(real(6)), case(real(7))),
    Entry("fiedler", case(real(3))),
    Entry("leslie", case(real(3), real(2))),
    Entry("hilbert", edge(3), edge(0)),
    Entry("invhilbert", edge(5)),
    Entry("hadamard", edge(8)),
    Entry("helmert", edge(4), edge(3, full=True)),
    Entry("dft", edge(5), edge(4, "sqrtn")),
    Entry(
        "pascal", edge(4, "symmetric"), edge(3, "upper"), reference=as_floats(scipy.linalg.pascal)
    ),
    Entry(
        "invpascal",
        edge(4, "symmetric"),
        edge(3, "lower"),
        reference=as_floats(scipy.linalg.invpascal),
    ),
]


def right_solve(a, b, lower, transpose_a):
    return b @ np.linalg.inv(np.tril(a).T)


def lu_with_order(a):
    packed, pivots = scipy.linalg.lu_factor(a)
    return packed, pivots, np.argsort(scipy.linalg.lu(a, p_indices=True)[0]).astype("i4")


def banded_solve(dl, d, du, b):
    return np.linalg.solve(np.diag(dl[1:], -1) + np.diag(d) + np.diag(du[:-1], 1), b)


REFLECTED = real(4, 3)
REFLECTORS, SCALES = np.linalg.qr(REFLECTED, "raw")
LAX = [
    Entry("cholesky", case(definite(2)), reference=np.linalg.cholesky, through=on_hermitian_part),
    Entry(
        "triangular_solve",
        case(dominant(3), real(2, 3), lower=True, transpose_a=True),
        reference=right_solve,
    ),
    Entry("lu", case(real(4, 4)), reference=lu_with_order, order=2),
    Entry(
        "lu_pivots_to_permutation",
        edge(np.array([2, 2]), 4),
        reference=lambda *_: np.array([2, 0, 1, 3], "i4"),
    ),
    Entry("qr", case(real(3, 3)), reference=np.linalg.qr, order=2),
    Entry(
        "householder_product",
        edge(REFLECTORS.T, SCALES),
        reference=lambda *_: np.linalg.qr(REFLECTED).Q,
    ),
    Entry(
        "eigh",
        case(real(3, 3), symmetrize_input=False),
        reference=lambda a, **_: np.linalg.eigh(a)[::-1],
        through=without_phases,
        order=2,
    ),
    Entry("eig", case(cplx(3, 3)), reference=partial(scipy.linalg.eig, left=True)),
    Entry("svd", case(cplx(3, 2)), reference=np.linalg.svd, through=without_phases, order=2),
    Entry("schur", edge(real(3, 3)), reference=scipy.linalg.schur),
    Entry(
        "tridiagonal_solve",
        case(real(5), real(5), real(5), real(5, 2)),
        case(cplx(1), cplx(1), cplx(1), cplx(1)),
        reference=banded_solve,
    ),
]


@pytest.mark.parametrize("entry", NUMPY, ids=str)
def test_numpy_function(entry):
    entry.check(pnp.linalg, np.linalg)


@pytest.mark.parametrize("entry", SCIPY, ids=str)
def test_scipy_function(entry):
    entry.check(plait.scipy.linalg, scipy.linalg)


@pytest.mark.parametrize("entry", LAX, ids=str)
def test_lax_function(entry):
    entry.check(plait.lax.linalg)


def test_every_function_has_an_entry():
    assert_covered(pnp.linalg.__all__, NUMPY)
    assert_covered(plait.scipy.linalg.__all__, SCIPY)
    assert_covered(plait.lax.linalg.__all__, LAX)
