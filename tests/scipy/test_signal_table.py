"""`plait.scipy.signal` and `plait.scipy.integrate`, against SciPy."""

import numpy as np
import pytest
import scipy.integrate
import scipy.signal

import plait
from plait.scipy import integrate, signal
from tests.function_table import Entry, assert_covered, case, cplx, edge, real, seed

seed("signal")
MODES = ("full", "same", "valid")
IMAGE = real(5, 6)
TABLE = [
    Entry("convolve", case(real(9), real(4), "same"), case(real(3), real(7), "valid")),
    Entry("correlate", case(cplx(4, 3), cplx(2, 5))),
    Entry("fftconvolve", case(real(3, 9), real(1, 4), "same", axes=1), order=1),
    Entry("convolve2d", case(IMAGE, real(2, 3), "same", "wrap"), order=1),
    Entry("detrend", case(IMAGE, 0), case(IMAGE, type="constant"), case(real(9), bp=(1, 4))),
    *(
        Entry(name, *(edge(x, y, mode) for mode in MODES for x, y in pairs), traced=False)
        for pairs in [[(IMAGE, cplx(2, 3)), (real(2, 3), real(4, 5)), (real(3, 2), IMAGE)]]
        for name in ["convolve", "correlate", "fftconvolve", "convolve2d", "correlate2d"]
    ),
    *(
        Entry(name, edge(IMAGE, real(4, 3), mode, boundary, 1.5), traced=False)
        for name in ["convolve2d", "correlate2d"]
        for mode, boundary in [("full", "symm"), ("same", "fill"), ("same", "wrap")]
    ),
    Entry("stft", case(real(21), 2.0, nperseg=8, noverlap=5, boundary="odd"), order=1),
    Entry(
        "stft",
        edge(cplx(20, 2), window=("tukey", 0.5), nperseg=5, nfft=8, return_onesided=False, axis=0),
        edge(real(2, 19), nperseg=6, detrend="linear", boundary=None, padded=False),
        traced=False,
    ),
    Entry(
        "istft",
        edge(cplx(5, 7), 2.0),
        edge(cplx(6, 2, 4), window="hamming", nperseg=7, boundary=False, time_axis=0, freq_axis=2),
        through=lambda f, *args, **kwargs: f(*args, **kwargs)[1],
        traced=False,
    ),
    Entry("csd", edge(real(2, 30), real(2, 25), 3.0, nperseg=7, average="median"), traced=False),
    Entry("welch", case(real(30, 2), nperseg=8, scaling="spectrum", axis=0), order=1),
    Entry("convolve", edge(real(900), real(700), "same"), traced=False),
]


@pytest.mark.parametrize("entry", TABLE, ids=str)
def test_signal_function(entry):
    entry.check(signal, scipy.signal)


def test_every_function_has_an_entry():
    assert_covered(signal.__all__, TABLE)


def test_trapezoid():
    Entry("trapezoid", case(IMAGE, real(6)), traced=False).check(integrate, scipy.integrate)


def test_valid_needs_one_operand_to_cover_the_other():
    with pytest.raises(plait.ShapeError, match="at least as large"):
        signal.convolve(np.ones((2, 3)), np.ones((3, 2)), "valid")
