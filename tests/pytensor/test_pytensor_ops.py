"""Each translated Op against its `perform`, with sizes that are known only at run time."""

import numpy as np
import pytest
from scipy import special

from tests.pytensor.harness import UNREWRITTEN, build, check, compare, numbered, pt, pytensor

fft = pytest.importorskip("pytensor.tensor.fft")
RNG = np.random.default_rng(0)


def applied(names, *operands):
    """The functions that this version of PyTensor has, on `operands`."""
    return {name: getattr(pt, name)(*operands) for name in names.split() if hasattr(pt, name)}


def test_functions_of_one_real():
    x = pt.dvector("x")
    names = """abs neg sign exp exp2 expm1 log log2 log10 log1p sqrt sqr reciprocal sin cos tan sinh
        cosh tanh arcsin arccos arctan arcsinh arccosh arctanh ceil floor trunc round_half_to_even
        round_half_away_from_zero deg2rad rad2deg isnan isinf sigmoid softplus log1mexp erf erfc
        erfcx erfinv erfcinv gamma gammaln psi tri_gamma i0 i1 j0 j1"""
    values = [-30.5, -2.5, -0.7, -1e-9, 0.3, 0.5, 1.5, 2.5, 20.0, np.nan]
    compare([x], applied(names, x), [(values,)], UNREWRITTEN)


def test_functions_of_several_reals():
    a, b, q = pt.dvectors("a", "b", "q")
    outputs = applied("add sub mul true_div floor_div mod pow maximum minimum arctan2", a, -b)
    outputs |= applied("lt le gt ge eq neq owens_t gammainc gammaincc gammau gammal", a, b)
    outputs |= applied("gammaincinv gammainccinv", a, q) | applied("betainc betaincinv", a, b, q)
    outputs |= applied("clip", a, q, b) | applied("hyp2f1", a, b, a + 1, q)
    outputs |= {"polygamma": pt.polygamma(2, a), "switch": pt.switch(a - 2, a, 7)}
    outputs |= {"xlogx": pt.xlogx.xlogx(a - a[0]), "xlogy": pt.xlogx.xlogy0(a - a[0], b)}
    calls = [([0.5, 2.0, 7.5], [3.0, 2.0, 0.25], [0.1, 0.5, 0.7])]
    compare([a, b, q], outputs, calls, UNREWRITTEN)


@pytest.mark.skipif(not hasattr(pt, "ndtri_exp"), reason="this PyTensor lacks the Op")
def test_normal_quantile_of_a_logarithm():
    y, values = pt.dvector("y"), np.array([-np.inf, -1e9, -900, -81, -79, -3, -0.5, -1e-20, 0])
    check(build([y], pt.ndtri_exp(y))(values), special.ndtri_exp(values))


def test_dtypes_are_promoted_as_pytensor_does():
    small, wide, single, flags = pt.bvector(), pt.lvector(), pt.fvector(), pt.vector(dtype="bool")
    z = pt.zvector()
    outputs = applied("add mul true_div floor_div mod bitwise_and bitwise_xor lt", small, wide)
    outputs |= applied("exp invert sign sum prod mean", small)
    outputs |= applied("real imag abs angle conj", z)
    outputs |= numbered("mixed", [single * wide, single + 2, single / 3, small**2, pt.sqrt(z)])
    outputs |= numbered("flags", [flags | ~flags, flags.sum(), flags * single, flags.max()])
    outputs |= numbered("casts", [single.astype("int32"), pt.complex(single, single)])
    call = (np.int8([100, -7, 3]), [3, 2, -2], np.float32([0.1, -2.7, 9]), [True, False, True])
    compare([small, wide, single, flags, z], outputs, [(*call, [1 + 2j, -3j, -1])], UNREWRITTEN)


def test_fused_scalar_graphs_and_scalar_loops():
    scalar = pytensor.scalar
    a, b = scalar.float64("a"), scalar.float64("b")
    both = pt.elemwise.Elemwise(scalar.Composite([a, b], [a * b + 1, scalar.exp(a)]))
    halved = pt.elemwise.Elemwise(scalar.loop.ScalarLoop([a], [a / 2], [b], until=a < b))
    summed = pt.elemwise.Elemwise(scalar.loop.ScalarLoop([a], [a + b], [b]))
    x, y, n = pt.dmatrix("x"), pt.dvector("y"), pt.lvector("n")
    outputs = numbered("output", [*both(x, y), *halved(n, x, y), summed(n, x, y)])
    compare([x, y, n], outputs, [(RNG.uniform(1, 50, (2, 3)), [1.0, 4.0, 0.1], [9, 0, 3])])


def test_reductions():
    x = pt.dtensor3("x")
    outputs = {}
    for axis in (None, 1, (0, 2)):
        names = ("sum", "prod", "max", "min", "argmax", "all", "any", "logsumexp")
        outputs |= {(name, axis): getattr(pt, name)(x, axis=axis) for name in names}
        outputs["softmax", axis] = pt.special.softmax(x, axis=None if axis is None else -1)
    outputs |= numbered("running", [x.cumsum(1), x.cumprod(0), x.cumsum()])
    logs = pt.special.log_softmax(x, axis=1)
    costs = [x.prod(1).sum(), (logs * x).sum(), (pt.special.softmax(x, axis=0) * x).sum()]
    outputs |= numbered("gradient", [logs, *(pytensor.grad(cost, x) for cost in costs)])
    values = RNG.normal(size=(2, 3, 4))
    values[0, 0, 0] = values[1, :2, 1] = 0
    compare([x], outputs, [(values,)], UNREWRITTEN)


def test_shapes_and_construction():
    x, v, n = pt.dmatrix("x"), pt.dvector("v"), pt.lscalar("n")
    rows, columns = x.shape
    outputs = [
        x.shape,
        x.T[None],
        x.flatten(),
        x.reshape((columns, rows)),
        x.reshape((-1, 2)),
        x.reshape((n - 3, x.size)),
        pt.specify_shape(x, (rows, None)),
        pt.alloc(v, n, columns),
        pt.zeros((n, rows), "int16"),
        pt.eye(rows, n, -1),
        pt.tri(rows, columns),
        pt.arange(0.5, n, 0.4),
        pt.concatenate([x, v[None]]),
        pt.stack([n, v[0]]),
        *pt.split(x, [1, columns - 1], n_splits=2, axis=1),
        pt.tile(v, n),
        pt.repeat(v, pt.arange(columns)),
        pt.repeat(x, 2, axis=0),
        pt.roll(v, 1),
        pt.pad(v, (1, 2), mode="edge"),
        pt.diag(v),
        pt.diagonal(x, 1),
        pt.fill_diagonal(x, 7.0),
        pt.fill_diagonal_offset(x, 7.0, n - 3),
        pt.join_dims(x),
        pt.split_dims(x.flatten(), (rows, columns)),
    ]
    calls = [(RNG.normal(size=(m, k)), RNG.normal(size=k), n) for m, k, n in [(4, 3, 2), (2, 5, 4)]]
    compare([x, v, n], numbered("output", outputs), calls, UNREWRITTEN)


def test_sorting_searching_and_signals():
    x, v, picks = pt.dmatrix("x"), pt.dvector("v"), pt.lvector("picks")
    spectrum = fft.rfft(x)
    outputs = [
        pt.sort(x, 0),
        pt.argsort(x),
        pt.searchsorted(pt.sort(v), x, side="right"),
        *pt.unique(picks, return_index=True, return_inverse=True, return_counts=True),
        *pt.nonzero(x > 0),
        pt.bincount(picks),
        pt.ravel_multi_index((picks, picks), (3, 4)),
        *pt.unravel_index(picks * 3, (3, 4), order="F"),
        pt.choose(picks, x),
        pt.choose(picks * 4 - 3, x[:, 0], mode="wrap"),
        pt.choose(picks * 4 - 3, x, mode="clip"),
        pt.permute_row_elements(x, pt.argsort(v)),
        pt.inverse_permutation(pt.argsort(v)),
        pt.bartlett(picks.sum()),
        pt.signal.convolve1d(v, v[:2], mode="valid"),
        pt.signal.convolve1d(x, v, mode="full"),
        pt.signal.convolve2d(x, x[:2, :2], mode="valid"),
        spectrum,
        fft.irfft(spectrum),
    ]
    call = RNG.normal(size=(3, 4)), RNG.normal(size=4), [2, 0, 2, 1]
    compare([x, v, picks], numbered("output", outputs), [call], UNREWRITTEN)


@pytest.mark.parametrize("size", [None, 3])
def test_linear_algebra(size):
    a, b = pt.matrix("a", shape=(size, size)), pt.matrix("b", shape=(size, None))
    la, positive = pt.linalg, a @ a.T + pt.eye(a.shape[0])
    w, v = la.eigh(positive)
    u, s, vt = la.svd(b, full_matrices=False)
    outputs = [
        pt.dot(a, b[:, 0]),
        pt.dot(b[:, 0], b[:, 0]),
        pt.einsum("ij,jk,ik->k", a, b, b),
        la.det(a),
        la.inv(a),
        la.pinv(b),
        la.expm(a),
        la.kron(a, b),
        la.block_diag(a, b),
        *la.slogdet(a),
        la.cholesky(positive, lower=False),
        la.cho_solve((la.cholesky(positive), True), b),
        la.solve_triangular(a, b, lower=True, unit_diagonal=True),
        la.solve_triangular(a, b[:, 0], trans=1),
        *(la.solve(positive, b, assume_a=kind) for kind in ("sym", "pos", "tridiagonal")),
        la.solve(a, b[:, 0]),
        *la.lu(a),
        *la.lu(a, p_indices=True),
        la.lu_solve(la.lu_factor(a), b),
        *map(abs, la.qr(b, mode="economic")),
        w,
        abs(v),
        la.eigvalsh(a + a.T, positive),
        pytensor.grad((v**3 * v * w).sum(), a),
        pt.sort(la.eig(a)[0].real),
        s,
        u * s @ vt,
    ]
    calls = [(RNG.normal(size=(n, n)), RNG.normal(size=(n, 2))) for n in {size or 14, 3}]
    compare([a, b], numbered("output", outputs), calls, UNREWRITTEN)


def test_batches_broadcast_and_have_gradients():
    a, b = pt.tensor("a", shape=(None, 1, None, None)), pt.dmatrix("b")
    positive = a @ a.mT + pt.eye(a.shape[-1])
    solution = pt.linalg.solve(positive, b, b_ndim=1)
    cost = (solution**2).sum() + pt.log(pt.linalg.det(pt.linalg.cholesky(positive))).sum()
    outputs = numbered("output", [solution, *pytensor.grad(cost, [a, b])])
    shapes = [((2, 1, 3, 3), (4, 3)), ((1, 1, 13, 13), (2, 13))]
    compare([a, b], outputs, [[RNG.normal(size=shape) for shape in pair] for pair in shapes])


def test_a_matrix_without_a_cholesky_factor_gives_nan():
    a = pt.dmatrix("a")
    assert np.isnan(build([a], pt.linalg.cholesky(a))(-np.eye(2))[-1, -1])


def test_counts_are_not_cut_down_to_the_declared_dtype():
    x, small = pt.dvector(), pt.bvector()
    counts = pt.cumsum(x > 0)
    chosen = pytensor.ifelse(x[0] > 0, counts, x > 0)
    outputs = [counts * 1.0, counts[-1], chosen, x[counts > 1], pt.cumsum(small)]
    found = build([x, small], outputs)([1.0, 2.0, -3.0, 4.0], np.int8([100, 100]))
    assert [y.tolist() for y in found] == [[1, 2, 2, 3], 3, [1, 2, 2, 3], [2, -3, 4], [100, 200]]


def test_factors_are_not_cut_down_to_the_declared_dtype():
    z, whole = pt.tensor(dtype="complex128", shape=(None, 2, 2)), pt.lmatrix()
    q, r = pt.linalg.qr(z)
    outputs = [q @ r, pt.linalg.svd(whole, compute_uv=False), pt.linalg.lu_factor(whole)[0]]
    values = np.array([[[1 + 1j, 2], [3j, 4]]]), np.array([[1, 2], [4, 3]])
    expected = [values[0], np.linalg.svd(values[1])[1], [[4, 3], [0.25, 1.25]]]
    for actual, wanted in zip(build([z, whole], outputs)(*values), expected, strict=True):
        check(actual, wanted)


def test_a_convolution_of_integers_is_exact():
    x, y = pt.lvectors(2)
    found = build([x, y], pt.signal.convolve1d(x, y))([2**60 + 1, 1], [1, 1])
    assert found.tolist() == [2**60 + 1, 2**60 + 2, 1]
