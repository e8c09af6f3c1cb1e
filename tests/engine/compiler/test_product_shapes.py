"""Products that get code of their own: symmetric, thin, long, windowed and sparse ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
import plait.numpy as pnp
from plait import lax
from tests.engine.compiler.explaining import explained

rng = np.random.default_rng(0)


def whole_numbers(*shape, dtype=np.float64):
    """Their sums are exact in any order."""
    return rng.integers(-3, 4, shape).astype(dtype)


def grams(x):
    return x @ x.T, x.T @ x, x[1:] @ x[:-1].T


@pytest.mark.parametrize(("shape", "dtype"), [((301, 70), np.float32), ((129, 515), np.float64)])
def test_a_matrix_times_its_own_transpose(shape, dtype):
    x = whole_numbers(*shape, dtype=dtype)
    for found, expected in zip(plait.jit(grams)(x), grams(x), strict=True):
        assert_array_equal(found, expected)


def test_symmetric_products_of_run_time_size():
    compiled = plait.jit(lambda x: grams(x)[:2], dynamic_axes={0: ("m", "n")})
    for shape in [(0, 5), (1, 1), (17, 3), (300, 131)]:
        x = whole_numbers(*shape)
        for found, expected in zip(compiled(x), grams(x), strict=False):
            assert_array_equal(found, expected)


@pytest.mark.parametrize(("count", "dtype"), [(2, np.float64), (3, np.float32), (7, np.float32)])
def test_a_large_matrix_is_not_copied_for_a_few_vectors(count, dtype):
    def products(w, x, y):
        return x @ w.T, y @ w, w @ x.T, w.T @ y.T

    w, x, y = (whole_numbers(*s, dtype=dtype) for s in [(601, 523), (count, 523), (count, 601)])
    for found, expected in zip(plait.jit(products)(w, x, y), products(w, x, y), strict=True):
        assert_array_equal(found, expected)
    assert not [x for x in plait.explain(products)(w, x, y).copies if "601" in x and "523" in x]


@pytest.mark.parametrize(("shape", "dtype"), [((9001, 13), np.float64), ((8192, 70), np.float32)])
def test_long_sums_in_parts(shape, dtype):
    x, y = (whole_numbers(*shape, dtype=dtype) for _ in range(2))
    found = plait.jit(lambda x, y: (x.T @ y, x.T @ x))(x, y)
    assert_array_equal(found, [x.T @ y, x.T @ x])


@pytest.mark.parametrize(
    ("layouts", "images", "kernel", "options"),
    [
        (("NHWC", "HWIO", "NHWC"), (17, 23, 21, 5), (3, 3, 5, 19), ((1, 1), "SAME")),
        (
            ("NCHW", "OIHW", "NCHW"),
            (2, 31, 12, 13),
            (18, 31, 3, 4),
            ((2, 1), "VALID", None, (1, 2)),
        ),
    ],
)
def test_a_convolution_and_its_gradient_do_not_copy_each_window(layouts, images, kernel, options):
    def loss(w, x):
        y = lax.conv_general_dilated(x, w, *options, dimension_numbers=layouts)
        return pnp.sum(plait.nn.relu(y) ** 2)

    report = explained(plait.grad(loss), rng.normal(size=kernel), rng.normal(size=images))
    # The only copies of windows are for mending a product that has a NaN.
    assert len([x for x in report.copies if x.startswith("float64") and x.count(",") > 3]) <= 1


def test_a_large_product_is_cut_to_fuse_with_its_bias_and_activation():
    report = explained(
        lambda x, w, b: pnp.tanh(x @ w + b).sum((1, 2)),
        *(rng.normal(size=shape) for shape in [(40, 64, 20), (20, 70), 70]),
    )
    assert report.products == ["float64[64,20,70]"]


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_jacobian_picks_out_the_terms_that_its_directions_keep(dtype):
    x = whole_numbers(300, 9, dtype=dtype)
    x[5, 2] = np.inf
    jacobian = plait.jacfwd(lambda w: x @ w.reshape(9, 10), holomorphic=dtype == np.complex128)
    found = np.asarray(plait.jit(jacobian)(np.ones(90, dtype))).reshape(300, 10, 9, 10)
    expected = np.where(np.eye(10, dtype=bool)[:, None], x[:, None, :, None], 0)
    assert_allclose(found.real, expected.real)
