"""Routines with many modes, against NumPy over all of them."""

import io
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp

PAD_MODES = [
    ("constant", {"constant_values": ((1, 2), (3, 4))}),
    ("linear_ramp", {"end_values": (5, -4)}),
    *[(mode, {}) for mode in ("constant", "edge", "wrap", "reflect", "symmetric")],
    *[(mode, {"reflect_type": "odd"}) for mode in ("reflect", "symmetric")],
    *[
        (mode, {"stat_length": length})
        for mode in ("maximum", "minimum", "mean", "median")
        for length in (None, (2, 9))
    ],
]
QUANTILE_METHODS = (
    "linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf closest_observation "
    "interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"
)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize(("mode", "options"), PAD_MODES)
def test_pad(mode, options):
    widths = [0, 2, (1, 3), ((11, 0), (2, 14))]
    for x, width in itertools.product([normal(3, 4), (9 * normal(2, 5)).astype(int)], widths):
        expected = np.pad(x, width, mode, **options)
        assert_allclose(pnp.pad(x, width, mode, **options), expected, atol=1e-13, strict=True)


def test_pad_by_a_function():
    def mark(row, widths, axis, options):
        return row.at[: widths[0]].set(options["value"] + axis)

    assert pnp.pad(np.ones((1, 1)), (1, 0), mark, value=7).tolist() == [[8, 7], [8, 1]]


@pytest.mark.parametrize("method", QUANTILE_METHODS.split())
def test_quantile(method):
    q = np.linspace(0, 1, 17)
    for length in (1, 2, 4, 7):
        x = normal(length, 3)
        assert_allclose(pnp.quantile(x, q, 0, method=method), np.quantile(x, q, 0, method=method))


def test_quantiles_next_to_infinities_and_nan():
    rows = np.array([[1, 2, np.inf], [-np.inf, -np.inf, 0], [1, np.nan, 2], [np.nan] * 3])
    assert_array_equal(pnp.median(rows, 1), [2, -np.inf, np.nan, np.nan])
    assert_array_equal(pnp.nanmedian(rows, 1), [2, -np.inf, 1.5, np.nan])
    assert_array_equal(pnp.quantile(rows[0], [0, 0.75, 1]), [1, np.inf, np.inf])
    assert_array_equal(pnp.median(np.zeros((2, 0)), 1), [np.nan, np.nan])


def test_quantile_has_a_slope_in_q_up_to_both_ends():
    slope = plait.vmap(plait.grad(lambda q: pnp.quantile(np.array([0.0, 1.0, 5.0]), q)))
    assert_allclose(slope(np.array([0, 0.3, 0.7, 1])), [2, 2, 8, 8])


@pytest.mark.parametrize(
    "name", ["nansum", "nanprod", "nanmax", "nanmin", "nanmean", "nanvar", "nanstd", "nanmedian"]
)
def test_nan_gets_no_derivative_and_spoils_no_other(name):
    x, known = np.array([1.0, np.nan, 4.0, 2.5, np.nan]), [0, 2, 3]
    expected = np.zeros(5)
    expected[known] = plait.grad(getattr(pnp, name.removeprefix("nan")))(x[known])
    assert_allclose(plait.grad(getattr(pnp, name))(x), expected)


def test_a_row_with_too_few_values_does_not_spoil_the_derivative():
    gradient = plait.grad(lambda x: pnp.nanvar(x, 1, ddof=1)[0])(np.array([[1, 2], [3, np.nan]]))
    assert gradient.tolist() == [[-1, 1], [0, 0]]


def test_all_nan_has_no_extreme():
    x = np.array([[np.nan, np.nan], [np.nan, -np.inf]])
    assert_array_equal(pnp.nanmax(x, 1), [np.nan, -np.inf])
    assert pnp.nanargmax(x, 1).tolist() == [-1, 1]


@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_sliding_products_at_all_lengths(name):
    modes = ("full", "same", "valid")

    def products(xp, a, v):
        return xp.concatenate([getattr(xp, name)(a, v, mode) for mode in modes])

    compiled = plait.jit(lambda a, v: products(pnp, a, v), dynamic_axes={0: ("m",), 1: ("n",)})
    for m, n in itertools.product(range(1, 6), repeat=2):
        a, v = normal(m) + 1j, normal(2, n)[0] * (1 + 2j)
        assert_allclose(products(pnp, a, v), products(np, a, v))
        assert_allclose(compiled(a, v), products(np, a, v))


def test_interp_at_steps_and_infinities():
    xp, fp = np.array([0.0, 1, 1, 2, 3]), np.array([0.0, 1, 5, 6, np.inf])
    x = np.array([-np.inf, 0, 0.5, 1, 1.5, 2, 2.5, 3, np.inf, np.nan])
    assert_array_equal(pnp.interp(x, xp, fp), np.interp(x, xp, fp))
    assert pnp.interp(x[:3], xp[:1], fp[2:3]).tolist() == [5, 5, 5]
    assert pnp.interp(-2.0, xp, fp, left="extrapolate") == -2
    slopes = plait.grad(lambda f: pnp.interp(x[[0, 2]], xp, f).sum())(np.arange(5.0))
    assert slopes.tolist() == [1.5, 0.5, 0, 0, 0]


def test_piecewise_keeps_other_pieces_out_of_the_derivative():
    def root(x):
        return pnp.piecewise(x, [x > 0], [pnp.sqrt, lambda y: -y]).sum()

    assert plait.grad(root)(np.array([-1.0, 0.0, 4.0])).tolist() == [-1, -1, 0.25]


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_fft_and_its_transpose(name, norm):
    for n in (None, 1, 4, 9):
        x = normal(6, 2) + (0 if name in ("rfft", "ihfft") else 1j * normal(2, 6).T)
        expected = getattr(np.fft, name)(x, n, 0, norm)
        y, pullback = plait.vjp(lambda x, n=n: getattr(pnp.fft, name)(x, n, 0, norm), x)
        assert_allclose(y, expected, atol=1e-14, strict=True)
        weights = np.exp(expected)
        assert_allclose(np.sum(np.asarray(pullback(weights)[0]) * x).real, (weights * y).sum().real)


def test_real_fft_of_a_run_time_length():
    def smoothed(xp, x):
        spectrum = xp.fft.rfft(x) * xp.exp(-xp.fft.rfftfreq(x.size))
        return xp.fft.irfft(spectrum, x.size)

    compiled = plait.jit(lambda x: smoothed(pnp, x), dynamic_axes={0: ("n",)})
    for n in (1, 6, 7):
        assert_allclose(compiled(normal(n)), smoothed(np, normal(n)))


def test_einsum_orders_its_products_by_cost():
    a, v = np.ones((50, 50)), np.ones(50)
    program = plait.make_program(lambda a, b, v: pnp.einsum("ij,jk,k->i", a, b, v))(a, a, v)
    assert {var.type.ndim for equation in program.equations for var in equation.results} == {1}
    path, _ = pnp.einsum_path("ij,jk,k->i", a, a, v)
    for optimize in (path, ["einsum_path", (0, 1), (0, 1)], False, "optimal"):
        assert_array_equal(pnp.einsum("ij,jk,k->i", a, a, v, optimize=optimize), np.full(50, 2500))


def test_einsum_can_accumulate_in_a_wider_dtype():
    x = np.full(3, 100, np.int8)
    total = pnp.einsum("i,i", x, x, preferred_element_type=np.int32)
    assert (total.item(), total.dtype) == (30000, np.int32)


def test_frompyfunc_has_the_methods_of_a_ufunc():
    join = pnp.frompyfunc(lambda a, b: 10 * a + b, 2, 1, identity=0)
    assert join.reduce(pnp.array([1, 2, 3])) == 123
    assert join.outer(pnp.array([1, 2]), pnp.array([3])).tolist() == [[13], [23]]


def test_arrays_survive_files_and_text(tmp_path):
    x, single, several = pnp.array([0.25, 1 / 3]), io.BytesIO(), io.BytesIO()
    pnp.save(single, x)
    pnp.savez(several, x=x)
    (tmp_path / "raw").write_bytes(x.tobytes())
    copies = [
        pnp.load(io.BytesIO(single.getvalue())),
        pnp.asarray(pnp.load(io.BytesIO(several.getvalue()))["x"]),
        pnp.fromfile(tmp_path / "raw"),
        pnp.frombuffer(x.tobytes()),
        pnp.fromiter(iter(x.tolist()), float),
        pnp.fromstring(f"0.25, {1 / 3}", sep=","),
    ]
    assert all(isinstance(y, plait.Array) and y.tolist() == x.tolist() for y in copies)


def test_print_options():
    x = pnp.array([1 / 3])
    assert pnp.array_str(x, precision=2) == "[0.33]"
    assert pnp.array_repr(x, precision=1) == "Array([0.3], dtype=float64)"
    with pnp.printoptions():
        pnp.set_printoptions(precision=3)
        assert (str(x), pnp.get_printoptions()["precision"]) == ("[0.333]", 3)
