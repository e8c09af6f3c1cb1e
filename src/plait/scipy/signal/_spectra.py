"""Spectra of overlapping segments, and the removal of trends."""

from __future__ import annotations

from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_floating
from plait.lax._windows import windows
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import normalize_axis, promote_dtypes, to_array
from plait.numpy._widening import in_float32

_EXTENSIONS: dict[str, dict[str, str]] = {
    "zeros": {"mode": "constant"},
    "constant": {"mode": "edge"},
    "even": {"mode": "reflect"},
    "odd": {"mode": "reflect", "reflect_type": "odd"},
}


@in_float32
def detrend(
    data: Any, axis: int = -1, type: str = "linear", bp: Any = 0, overwrite_data: Any = None
) -> Array:
    """`data` without its mean ("constant"), or without lines between the breakpoints `bp`."""
    (x,) = promote_dtypes(data, inexact=True)
    axis = normalize_axis(axis, x.ndim)
    if type == "constant":
        return x - x.mean(axis, keepdims=True)
    if type != "linear":
        raise ArgumentError(f"type must be 'linear' or 'constant', not {type!r}.")
    breaks, length = sorted({0, *map(int, pnp.ravel(bp))}), x.shape[axis]
    if breaks[0] < 0 or (isinstance(length, int) and breaks[-1] > length):
        raise ArgumentError(f"the breakpoints {bp} do not lie in an axis of size {length}.")
    pieces = []
    for piece in pnp.split(pnp.moveaxis(x, axis, -1), breaks[1:], -1):
        count = piece.shape[-1]
        ramp = (pnp.arange(count) - (count - 1) / 2).astype(x.dtype)
        slope = (piece @ ramp / pnp.where(count > 1, ramp @ ramp, 1))[..., None]
        pieces.append(piece - piece.mean(-1, keepdims=True) - slope * ramp)
    return pnp.moveaxis(pnp.concatenate(pieces, -1), -1, axis)


def _padded_last(x: Array, before: Any, after: Any, **how: Any) -> Array:
    return pnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)], **how)


class _Segments:
    """How `x` is cut along its last axis: a `window`, moved by `step`, for transforms of `nfft`."""

    def __init__(self, x: Array, window: Any, nperseg: Any, noverlap: Any, nfft: Any) -> None:
        if isinstance(window, str | tuple):
            from scipy.signal import get_window

            length, wanted = x.shape[-1], 256 if nperseg is None else int(nperseg)
            nperseg = min(wanted, length) if isinstance(length, int) else wanted
            window = get_window(window, nperseg)
        self.window = to_array(window).astype(x.real.dtype)
        if self.window.ndim != 1 or nperseg not in (None, self.window.shape[0]):
            raise ShapeError(
                f"the window must be a vector of nperseg values, not {self.window.type}."
            )
        self.width = len(self.window)
        self.step = self.width - (self.width // 2 if noverlap is None else int(noverlap))
        self.nfft = self.width if nfft is None else int(nfft)
        if self.step < 1 or self.nfft < self.width:
            raise ArgumentError(f"noverlap must be below, and nfft at least, nperseg={self.width}.")

    def transformed(self, x: Array, trend: Any, is_onesided: bool) -> Array:
        """The spectra, with the axes (..., segment, frequency)."""
        parts = windows(x, x.ndim - 1, [self.width], [self.step], [1])
        if trend:
            parts = trend(parts) if callable(trend) else detrend(parts, type=trend)
        return (pnp.fft.rfft if is_onesided else pnp.fft.fft)(parts * self.window, self.nfft)

    def frequencies(self, fs: Any, is_onesided: bool) -> Array:
        cycles = (pnp.fft.rfftfreq if is_onesided else pnp.fft.fftfreq)(self.nfft)
        return (cycles * fs).astype(self.window.dtype)


@in_float32
def stft(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: int = 256,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = False,
    return_onesided: bool = True,
    boundary: str | None = "zeros",
    padded: bool = True,
    axis: int = -1,
) -> tuple[Array, Array, Array]:
    """The short-time Fourier transform: frequencies, times, and spectra with time last."""
    check_choice("boundary", boundary, (None, *_EXTENSIONS))
    (x,) = promote_dtypes(x, inexact=True)
    axis, is_onesided = normalize_axis(axis, x.ndim), return_onesided and is_floating(x.dtype)
    x = pnp.moveaxis(x, axis, -1)
    cut = _Segments(x, window, nperseg, noverlap, nfft)
    if boundary is not None:
        x = _padded_last(x, cut.width // 2, cut.width // 2, **_EXTENSIONS[boundary])
    if padded:
        x = _padded_last(x, 0, (cut.width - x.shape[-1]) % cut.step % cut.width)
    spectra = cut.transformed(x, detrend, is_onesided) / cut.window.sum()
    times = pnp.arange(spectra.shape[-2]) * cut.step + (0.0 if boundary else cut.width / 2)
    times = (times / fs).astype(cut.window.dtype)
    return cut.frequencies(fs, is_onesided), times, pnp.moveaxis(spectra, -1, axis)


@in_float32
def istft(
    Zxx: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    input_onesided: bool = True,
    boundary: bool = True,
    time_axis: int = -1,
    freq_axis: int = -2,
) -> tuple[Array, Array]:
    """The inverse of `stft`: times, and the signal."""
    spectra = to_array(Zxx)
    time_axis, freq_axis = (normalize_axis(a, spectra.ndim) for a in (time_axis, freq_axis))
    spectra = pnp.moveaxis(spectra, (time_axis, freq_axis), (-2, -1))
    count, bins = spectra.shape[-2:]
    natural = 2 * (int(bins) - 1) if input_onesided else int(bins)
    nperseg = natural if nperseg is None else nperseg
    nfft = nfft or (nperseg if input_onesided and nperseg == natural + 1 else natural)
    parts = (pnp.fft.irfft if input_onesided else pnp.fft.ifft)(spectra, nfft)[..., :nperseg]
    cut = _Segments(parts, window, nperseg, noverlap, nfft)
    places = cut.step * pnp.arange(count)[:, None] + pnp.arange(cut.width)
    length = cut.width + (count - 1) * cut.step
    total = pnp.zeros((*parts.shape[:-2], length), parts.dtype)
    total = total.at[..., places].add(parts * cut.window * cut.window.sum())
    weight = pnp.zeros(length, cut.window.dtype).at[places].add(cut.window**2)
    border = cut.width // 2 if boundary else 0
    signal = (total / pnp.where(weight > 1e-10, weight, 1))[..., border : length - border]
    times = (pnp.arange(signal.shape[-1]) / fs).astype(cut.window.dtype)
    return times, pnp.moveaxis(signal, -1, time_axis - (freq_axis < time_axis))


def _unbiased_median(products: Array) -> Array:
    """The median over segments, divided by that of as many exponential variables of mean 1."""
    even = 2.0 * pnp.arange(1, (products.shape[-2] - 1) // 2 + 1)
    median = pnp.median(products.real, -2) + 1j * pnp.median(products.imag, -2)
    return (median / (1 + pnp.sum(1 / (even + 1) - 1 / even))).astype(products.dtype)


@in_float32
def csd(
    x: Any,
    y: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[Array, Array]:
    """Frequencies, and the cross spectral density by Welch's method."""
    check_choice("scaling", scaling, ("density", "spectrum"))
    check_choice("average", average, ("mean", "median"))
    x, y = (pnp.moveaxis(v, axis, -1) for v in promote_dtypes(x, y, inexact=True))
    if x.type.shape[-1] != y.type.shape[-1]:
        longest = pnp.maximum(x.shape[-1], y.shape[-1])
        x, y = (_padded_last(v, 0, longest - v.shape[-1]) for v in (x, y))
    cut = _Segments(x, window, nperseg, noverlap, nfft)
    is_onesided = return_onesided and is_floating(x.dtype)
    left, right = (cut.transformed(v, detrend, is_onesided) for v in (x, y))
    products = left.conj() * right
    power = products.mean(-2) if average == "mean" else _unbiased_median(products)
    if is_onesided:  # Each bin but those at 0 and at half the rate stands for two.
        power *= np.where(2 * np.arange(cut.nfft // 2 + 1) % cut.nfft, 2, 1).astype(np.int8)
    gain = fs * cut.window @ cut.window if scaling == "density" else cut.window.sum() ** 2
    return cut.frequencies(fs, is_onesided), pnp.moveaxis(power / gain, -1, axis)


@in_float32
def welch(x: Any, *options: Any, **named_options: Any) -> tuple[Array, Array]:
    """Frequencies, and the power spectral density. The options are those of `csd`."""
    frequencies, power = csd(x, x, *options, **named_options)
    return frequencies, power.real
