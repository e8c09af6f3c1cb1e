"""`plait.scipy.fft`, `ndimage` and `interpolate`, against SciPy."""

import numpy as np
import pytest
import scipy.fft
import scipy.interpolate
import scipy.ndimage

import plait
from plait.scipy import fft, interpolate, ndimage
from tests.function_table import Entry, assert_covered, case, cplx, edge, real, seed, whole

seed("grids")
COSINES = [
    Entry("dct", case(real(3, 5), norm="ortho"), case(cplx(4, 2), n=3, axis=0), order=1),
    Entry("idct", case(real(6), n=7), case(real(1), norm="forward"), order=1),
    Entry("dctn", edge(real(3, 4, dtype=np.float32), norm="ortho"), edge(whole(2, 3), s=[5])),
    Entry("idctn", edge(real(3, 4), norm="ortho"), edge(real(2, 3), axes=[0]), traced=False),
]
MODES = ["constant", "nearest", "wrap", "mirror", "reflect"]
IMAGE, PLACES = real(4, 5), real(2, 40, low=-12, high=12)
X, Y, TABLE = np.array([-1.5, -0.2, 0.4, 1.7]), np.array([1.8, 0.1, -1.6]), real(4, 3, 2)


@pytest.mark.parametrize("entry", COSINES, ids=str)
def test_cosine_transform(entry):
    entry.check(fft, scipy.fft)


def test_every_cosine_transform_has_an_entry():
    assert_covered(fft.__all__, COSINES)


def sampled_by_scipy(image, coordinates, order, mode, cval=0.0):
    mode = f"grid-{mode}" if mode in ("constant", "wrap") else mode
    return scipy.ndimage.map_coordinates(image, coordinates, order=order, mode=mode, cval=cval)


@pytest.mark.parametrize("mode", MODES)
def test_map_coordinates_in_every_mode(mode):
    images = [IMAGE, whole(1, 3), real(3, 2, dtype=np.float32)]
    cases = [edge(image, PLACES, order, mode, 2.0) for image in images for order in (0, 1)]
    Entry("map_coordinates", *cases, reference=sampled_by_scipy, traced=False).check(ndimage)


def test_map_coordinates_under_transformations():
    cases = [case(IMAGE, tuple(real(2, 6, high=5)), 1, mode) for mode in ("constant", "mirror")]
    Entry("map_coordinates", *cases, reference=sampled_by_scipy).check(ndimage)


def looked_up(kind, grid, values, xi, **options):
    return kind(grid, values, bounds_error=False, **options)(xi)


def test_interpolator_under_transformations():
    points = case((X, Y), TABLE, (real(5), real(5)), fill_value=None)
    entry = Entry("RegularGridInterpolator", points, through=looked_up, order=1)
    entry.check(interpolate, scipy.interpolate)


def test_interpolator_options():
    cases = [
        edge((X, Y), TABLE, real(3, 9, 2)),
        edge((X, Y), TABLE[..., 0], real(20, 2), method="nearest", fill_value=7.0),
        edge((X, Y), TABLE, (X[:, None], Y)),
        edge((X,), cplx(4), np.array([0.3, np.nan, 5.0])),
    ]
    entry = Entry("RegularGridInterpolator", *cases, through=looked_up, traced=False)
    entry.check(interpolate, scipy.interpolate)


def test_an_interpolator_is_a_pytree_that_checks_its_bounds():
    line = interpolate.RegularGridInterpolator([X], 2 * X, bounds_error=True)
    evaluate = plait.jit(lambda f, x: f(x))
    np.testing.assert_allclose(evaluate(line, np.array([1.0])), [2.0])
    with pytest.raises(ValueError, match="outside the grid"):
        evaluate(line, np.array([9.0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fft.dct(X, type=3), "only of type 2"),
        (lambda: fft.dct(X, n=0), "empty axis"),
        (lambda: ndimage.map_coordinates(IMAGE, PLACES, 3), "orders 0 and 1"),
        (lambda: ndimage.map_coordinates(X, PLACES, 1), "needs 1 coordinates"),
        (lambda: interpolate.RegularGridInterpolator([[0, 2, 1]], Y), "rise or fall"),
        (lambda: interpolate.RegularGridInterpolator([X], Y), "grid and values differ"),
        (lambda: interpolate.RegularGridInterpolator([X], X)(TABLE), "has 1 axes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(plait.PlaitError, match=message):
        call()
