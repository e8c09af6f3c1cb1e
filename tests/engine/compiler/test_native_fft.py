import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait
import plait.numpy as pnp


def transforms(xp, z):
    n = z.shape[-1]
    half = z[..., : n // 2 + 1]
    return xp.fft.fft(z), xp.fft.ifft(z), xp.fft.rfft(z.real), xp.fft.irfft(half, n)


@pytest.mark.parametrize(
    ("length", "dtype"),
    [
        *[(1, "D"), (2, "D"), (3, "F"), (8, "D"), (15, "D"), (50, "F"), (360, "D"), (2048, "D")],
        *[(13, "D"), (77, "D"), (364, "F"), (17, "D"), (97, "F"), (1009, "D"), (16381, "D")],
    ],
)
def test_static_lengths_are_native(length, dtype):
    z = (np.random.default_rng(length).normal(size=(3, length, 2)) @ [1, 1j]).astype(dtype)
    compiled = plait.jit(lambda z: transforms(pnp, z))
    for got, wanted in zip(compiled(z), transforms(np, z.astype(complex)), strict=True):
        assert_allclose(got, wanted, rtol=0, atol=6 * np.finfo(dtype).eps * abs(wanted).max())
    assert plait.explain(compiled)(z).callbacks == []


@pytest.mark.parametrize(
    ("shape", "callbacks"), [((6, 10, 16), 0), ((19, 14, 17), 0), ((1, 2, 16385), 2)]
)
def test_several_axes(shape, callbacks):
    def there_and_back(x):
        spectrum = pnp.fft.rfftn(x)
        return spectrum, pnp.fft.irfftn(spectrum, shape)

    x = np.random.default_rng(0).normal(size=shape)
    spectrum, back = plait.jit(there_and_back)(x)
    assert_allclose(spectrum, np.fft.rfftn(x), atol=1e-12)
    assert_allclose(back, x, atol=1e-14)
    assert len(plait.explain(there_and_back)(x).callbacks) == callbacks
