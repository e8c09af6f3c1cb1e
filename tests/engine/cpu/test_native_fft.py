import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp


def transforms(xp, z, axis=-1):
    n = z.shape[axis]
    half = z[(slice(None),) * (axis % z.ndim) + (slice(n // 2 + 1),)]
    fft = xp.fft
    forward = fft.fft(z, axis=axis), fft.rfft(z.real, axis=axis)
    return *forward, fft.ifft(z, axis=axis), fft.irfft(half, n, axis)


def noise(shape, dtype="D"):
    return (np.random.default_rng(shape).normal(size=(*shape, 2)) @ [1, 1j]).astype(dtype)


def assert_transforms(compiled, z, axis=-1):
    for got, wanted in zip(compiled(z), transforms(np, z.astype(complex), axis), strict=True):
        tolerance = 6 * np.finfo(z.dtype).eps * abs(wanted).max(initial=0)
        assert_allclose(got, wanted, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("length", "dtype"),
    [
        *[(1, "D"), (2, "D"), (3, "F"), (8, "D"), (15, "D"), (50, "F"), (360, "D"), (2048, "D")],
        *[(13, "D"), (77, "D"), (364, "F"), (17, "D"), (97, "F"), (1009, "D"), (16381, "D")],
        *[(74, "D"), (4096, "F"), (3**9, "D"), (100_000, "F")],
    ],
)
def test_static_lengths_are_native(length, dtype):
    z, compiled = noise((3, length), dtype), plait.jit(lambda z: transforms(pnp, z))
    assert_transforms(compiled, z)
    assert plait.explain(compiled)(z).callbacks == []


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [
        *[((9, 1), 1, "D"), ((8, 2), 1, "D"), ((19, 3), 1, "F"), ((3, 7, 64), 2, "F")],
        *[((700, 256), 1, "D"), ((11, 105), 1, "D"), ((9, 46), 1, "D"), ((8, 37), 1, "D")],
        *[((2, 9), 0, "D"), ((3, 96, 21), 1, "F"), ((15, 3, 4), 0, "D"), ((9, 32, 3), 1, "D")],
    ],
)
def test_many_rows_along_any_axis(shape, axis, dtype):
    assert_transforms(plait.jit(lambda z: transforms(pnp, z, axis)), noise(shape, dtype), axis)


def test_a_run_time_number_of_rows():
    compiled = plait.jit(lambda z: transforms(pnp, z), dynamic_axes={0: ("n", None, None)})
    for count in (0, 1, 5, 1000):
        assert_transforms(compiled, noise((count, 3, 20)))


def test_a_row_takes_nothing_from_its_neighbours():
    x = noise((16, 32)).real
    x[::2] *= 1e100
    x[4, 7] = np.nan
    assert_allclose(plait.jit(pnp.fft.rfft)(x)[1::2], np.fft.rfft(x[1::2]), rtol=0, atol=1e-14)


def test_the_gradient_of_the_power_of_a_spectrum_is_parsevals():
    x = noise((2, 12, 20)).real
    slopes = plait.jit(plait.vmap(plait.grad(lambda x: pnp.sum(abs(pnp.fft.fft2(x)) ** 2))))(x)
    assert_allclose(slopes, 2 * 12 * 20 * x, atol=1e-11)


@pytest.mark.parametrize("shape", [(6, 10, 16), (37, 14, 9), (1, 2, 16385)])
def test_several_axes(shape):
    def there_and_back(x):
        spectrum = pnp.fft.rfftn(x)
        return spectrum, pnp.fft.irfftn(spectrum, shape)

    x = np.random.default_rng(0).normal(size=shape)
    spectrum, back = plait.jit(there_and_back)(x)
    assert_allclose(spectrum, np.fft.rfftn(x), atol=1e-12)
    assert_allclose(back, x, atol=1e-14)
    assert plait.explain(there_and_back)(x).callbacks == []
