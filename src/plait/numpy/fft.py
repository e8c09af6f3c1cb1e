"""Discrete Fourier transforms, as in `jax.numpy.fft`.

Compiled code calls SciPy back for run-time lengths, and is native for the others.

`n` and `s` give the lengths of the transformed axes, to which the input is cut or filled with
zeros; -1 keeps the input's. `norm` says which direction divides by the number of samples:
`"backward"`, the default, `"forward"`, or `"ortho"` for its root in both.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait.numpy as pnp
from plait.engine.base.dtypes import complex_dtype
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core.array import Array, user_size
from plait.engine.core.widening import widened
from plait.engine.ir import Dim
from plait.engine.ir.sizes import product
from plait.engine.primitives.contractions.fourier import Fft, RealFft
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_dim, as_size
from plait.engine.primitives.shapes import inverse_order, iota, permute
from plait.numpy._arguments import check_choice, quotient
from plait.numpy._promotion import as_inexact, normalize_axes, to_array
from plait.numpy._routines.arguments import as_real, demand, of_rank
from plait.numpy._routines.padding import with_lengths

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]
__getattr__ = lazy_attributes(__name__)

Axes = Sequence[int] | None
Lengths = Sequence[Any] | None
_OPPOSITE_NORM = {None: "forward", "backward": "forward", "forward": None, "ortho": "ortho"}


def _lengths(x: Array, s: Lengths, axes: Sequence[int], from_half: bool) -> list[Dim]:
    """The number of samples along each of `axes`."""
    lengths = [x.type.shape[axis] for axis in axes]
    if from_half:
        lengths[-1] = 2 * (lengths[-1] - 1)
    if s is not None:
        if len(s) != len(axes):
            raise ArgumentError(f"a transform got the lengths {s} for {len(axes)} axes.")
        given = [own if n is None else as_dim(n) for n, own in zip(s, lengths, strict=True)]
        lengths = [x.type.shape[a] if n == -1 else n for n, a in zip(given, axes, strict=True)]
    for length in map(user_size, lengths):
        demand(length > 0, "cannot transform an axis of {} samples.", length, kind=ShapeError)
    return lengths


def _scaled(x: Array, samples: Dim, norm: str | None, inverse: bool) -> Array:
    if norm == "ortho":
        return x * user_size(samples) ** -0.5
    return x * (1 / user_size(samples)) if (norm == "forward") != inverse else x


def _transform(a: Any, s: Lengths, axes: Axes, norm: Any, inverse: bool, real: bool) -> Array:
    check_choice("norm", norm, _OPPOSITE_NORM)
    x = to_array(a)
    if real and not inverse:
        x = widened(as_inexact(as_real(x, "the input of a real transform")))
    else:
        x = converted(x, complex_dtype(x.dtype))
    if s is not None and axes is None:
        axes = range(-len(s), 0)
    axes = normalize_axes(axes, x.ndim)
    if not axes:
        if real:
            raise ShapeError(f"a real transform needs an axis, and has none of {x.type}.")
        return x
    lengths = _lengths(x, s, axes, from_half=real and inverse)
    bins = quotient(lengths[-1], 2) + 1 if real else lengths[-1]
    expected = [*lengths[:-1], bins] if inverse else lengths
    x = with_lengths(x, dict(zip(axes, expected, strict=True)))
    order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
    rank = len(axes)
    transform = RealFft(rank, inverse, lengths[-1], bins) if real else Fft(rank, inverse)
    result = permute(transform(permute(x, order)), inverse_order(order))
    return _scaled(result, product(lengths), norm, inverse)


def fft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Array:
    """The transform of complex samples along one axis."""
    return _transform(a, [n], [axis], norm, inverse=False, real=False)


def ifft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `fft`."""
    return _transform(a, [n], [axis], norm, inverse=True, real=False)


def rfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Array:
    """`fft` of real samples, without the negative frequencies of the last axis."""
    return _transform(a, [n], [axis], norm, inverse=False, real=True)


def irfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `rfft`. By default the last axis has an even number of samples."""
    return _transform(a, [n], [axis], norm, inverse=True, real=True)


def fft2(a: Any, s: Lengths = None, axes: Axes = (-2, -1), norm: str | None = None) -> Array:
    """The transform of complex samples along two axes."""
    return _transform(a, s, axes, norm, inverse=False, real=False)


def ifft2(a: Any, s: Lengths = None, axes: Axes = (-2, -1), norm: str | None = None) -> Array:
    """The inverse of `fft2`."""
    return _transform(a, s, axes, norm, inverse=True, real=False)


def rfft2(a: Any, s: Lengths = None, axes: Axes = (-2, -1), norm: str | None = None) -> Array:
    """`fft2` of real samples, without the negative frequencies of the last axis."""
    return _transform(a, s, axes, norm, inverse=False, real=True)


def irfft2(a: Any, s: Lengths = None, axes: Axes = (-2, -1), norm: str | None = None) -> Array:
    """The inverse of `rfft2`. By default the last axis has an even number of samples."""
    return _transform(a, s, axes, norm, inverse=True, real=True)


def fftn(a: Any, s: Lengths = None, axes: Axes = None, norm: str | None = None) -> Array:
    """The transform of complex samples along `axes`, by default all."""
    return _transform(a, s, axes, norm, inverse=False, real=False)


def ifftn(a: Any, s: Lengths = None, axes: Axes = None, norm: str | None = None) -> Array:
    """The inverse of `fftn`."""
    return _transform(a, s, axes, norm, inverse=True, real=False)


def rfftn(a: Any, s: Lengths = None, axes: Axes = None, norm: str | None = None) -> Array:
    """`fftn` of real samples, without the negative frequencies of the last axis."""
    return _transform(a, s, axes, norm, inverse=False, real=True)


def irfftn(a: Any, s: Lengths = None, axes: Axes = None, norm: str | None = None) -> Array:
    """The inverse of `rfftn`. By default the last axis has an even number of samples."""
    return _transform(a, s, axes, norm, inverse=True, real=True)


def hfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Array:
    """The real transform of a Hermitian signal, of which `a` is the first half."""
    return irfft(pnp.conj(a), n, axis, _OPPOSITE_NORM.get(norm, norm))


def ihfft(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `hfft`."""
    return pnp.conj(rfft(a, n, axis, _OPPOSITE_NORM.get(norm, norm)))


def _frequencies(cycles: Array, n: Any, d: Any, dtype: Any) -> Array:
    result = cycles.astype(float if dtype is None else dtype) / (n * of_rank(d, "d", 0))
    return result if dtype is None else result.astype(dtype)


def fftfreq(n: Any, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Array:
    """The frequency of each term of `fft`, for `n` samples that are `d` apart."""
    k = iota((as_size(n),))
    return _frequencies(pnp.where(2 * k < n, k, k - n), n, d, dtype)


def rfftfreq(n: Any, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Array:
    """The frequency of each term of `rfft`."""
    return _frequencies(iota((quotient(as_size(n), 2) + 1,)), n, d, dtype)


def _shifted(x: Array, axes: Any, direction: int) -> Array:
    for axis in normalize_axes(axes, x.ndim):
        x = pnp.roll(x, direction * (x.shape[axis] // 2), axis)
    return x


def fftshift(x: Any, axes: Any = None) -> Array:
    """The spectrum with frequency zero in the middle."""
    return _shifted(to_array(x), axes, 1)


def ifftshift(x: Any, axes: Any = None) -> Array:
    """The inverse of `fftshift`."""
    return _shifted(to_array(x), axes, -1)
