"""Convolution and spectra, as in `jax.scipy.signal`."""

from plait.engine.base.namespaces import lazy_attributes
from plait.scipy.signal._convolution import (
    convolve,
    convolve2d,
    correlate,
    correlate2d,
    fftconvolve,
)
from plait.scipy.signal._spectra import csd, detrend, istft, stft, welch

__all__ = [
    "convolve",
    "convolve2d",
    "correlate",
    "correlate2d",
    "csd",
    "detrend",
    "fftconvolve",
    "istft",
    "stft",
    "welch",
]
__getattr__ = lazy_attributes(__name__)
