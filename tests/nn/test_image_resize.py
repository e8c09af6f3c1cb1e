"""`image.resize`, against Pillow."""

import numpy as np
import pytest

import plait
from tests.function_table import Entry, case, real, seed

Image = pytest.importorskip("PIL.Image")
FILTERS = {"nearest": "NEAREST", "linear": "BILINEAR", "cubic": "BICUBIC", "lanczos3": "LANCZOS"}
seed("resize")


@pytest.mark.parametrize("method", FILTERS)
def test_one_axis_grows_and_the_other_shrinks(method):
    image = real(5, 15, dtype=np.float32)
    expected = Image.fromarray(image).resize((7, 12), Image.Resampling[FILTERS[method]])
    resized = plait.image.resize(image, (12, 7), method)
    assert resized.dtype == np.float32
    np.testing.assert_allclose(resized, expected, atol=1e-6)


def test_without_antialiasing_it_interpolates():
    def interpolated(x, shape, method, antialias):
        return np.interp((np.arange(shape[0]) + 0.5) / shape[0], (np.arange(7) + 0.5) / 7, x)

    cases = [case(real(7), (size,), "linear", False) for size in (3, 10)]
    Entry("resize", *cases, reference=interpolated, order=1).check(plait.image)
