"""Convolution and correlation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, Failure, ShapeError
from plait.engine.core.array import Array, user_size
from plait.engine.core.sizes import conform, size_array
from plait.engine.ir import Dim
from plait.engine.ir.kinds import is_complex
from plait.engine.primitives.checks import require
from plait.engine.primitives.contractions.correlation import Correlation
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.dims import as_dim
from plait.engine.primitives.slices import slice_axis
from plait.lax._shapes import pad
from plait.lax._slices import divided_up
from plait.lax._windows import windows
from plait.numpy._promotion import normalize_axes, promote_dtypes
from plait.numpy._widening import in_float32

_LONGEST_DIRECT_KERNEL = 500
_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _operands(in1: Any, in2: Any, mode: str) -> list[Array]:
    x, y = promote_dtypes(in1, in2, inexact=True)
    if mode not in ("full", "same", "valid"):
        raise ArgumentError(f"mode must be 'full', 'same' or 'valid', not {mode!r}.")
    if x.ndim != y.ndim or 0 in (*x.type.shape, *y.type.shape):
        raise ShapeError(
            f"cannot convolve {x.type} with {y.type}.", "They need one rank, and must not be empty."
        )
    return [x, y]


_NEITHER_COVERS = Failure(
    ShapeError, "for mode='valid', one operand must be at least as large on every axis."
)


def _parts(x: Array, y: Array, axes: Sequence[int], mode: str, late: bool) -> list[tuple[Dim, Dim]]:
    """For each axis, the start and length of what `mode` keeps of the full convolution.

    Where the middle falls between two elements, a `late` one starts at the second.
    """
    pairs = [(x.type.shape[axis], y.type.shape[axis]) for axis in axes]
    if mode == "full":
        return [(0, n + k - 1) for n, k in pairs]
    if mode == "same":
        return [(divided_up(k, 2) - 1 if not late else k - divided_up(k, 2), n) for n, k in pairs]
    gaps = pnp.array([size_array(n - k) for n, k in pairs], int)
    require((gaps >= 0).all() | (gaps <= 0).all(), _NEITHER_COVERS)
    shorter = [as_dim(pnp.minimum(size_array(n), size_array(k))) for n, k in pairs]
    return [(m - 1, n + k - 2 * m + 1) for (n, k), m in zip(pairs, shorter, strict=True)]


def _direct(x: Array, y: Array, parts: Sequence[tuple[Dim, Dim]], **border: Any) -> Array:
    """`parts` of the full convolution, where `border` says how `numpy.pad` extends `x`."""
    if not border and y.type.estimated_size > x.type.estimated_size:
        x, y = y, x
    shapes = zip(parts, x.type.shape, y.type.shape, strict=True)
    padding: Any = [(k - 1 - start, start + count - n) for (start, count), n, k in shapes]
    if border:
        x = pnp.pad(x, [tuple(map(user_size, pair)) for pair in padding], **border)
    else:
        x = pad(x, 0, [(*pair, 0) for pair in padding])
    if x.type.variables or y.type.variables:
        ones = [1] * y.ndim
        result = Dot(0, y.ndim)(windows(x, 0, y.type.shape, ones, ones), pnp.flip(y))
    else:
        result = Correlation(y.ndim)(x, pnp.flip(y))
    return conform(result, tuple(count for _, count in parts))


def _transform_length(dim: Dim) -> Any:
    """A length of at least `dim` that has only small factors."""
    if not isinstance(dim, int):
        return size_array(dim)
    return min(odd << (-(-dim // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15))


@in_float32
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Array:
    """The convolution along `axes`, by Fourier transforms. The other axes broadcast."""
    x, y = _operands(in1, in2, mode)
    axes = normalize_axes(axes, x.ndim)
    if not axes:
        return x * y
    lengths = [_transform_length(x.type.shape[a] + y.type.shape[a] - 1) for a in axes]
    is_real = not is_complex(x.dtype)
    there, back = (pnp.fft.rfftn, pnp.fft.irfftn) if is_real else (pnp.fft.fftn, pnp.fft.ifftn)
    result = back(there(x, lengths, axes) * there(y, lengths, axes), lengths, axes)
    for axis, part in zip(axes, _parts(x, y, axes, mode, late=False), strict=True):
        result = slice_axis(result, axis, *part)
    return result


def convolve(
    in1: Any, in2: Any, mode: str = "full", method: str = "auto", precision: Any = None
) -> Array:
    """The convolution of two arrays of one rank. `method` is "direct", "fft" or "auto"."""
    x, y = _operands(in1, in2, mode)
    if method not in ("auto", "direct", "fft"):
        raise ArgumentError(f"method must be 'auto', 'direct' or 'fft', not {method!r}.")
    is_static = not (x.type.variables or y.type.variables)
    is_long = is_static and min(x.size, y.size) > _LONGEST_DIRECT_KERNEL
    if method == "fft" or (method == "auto" and is_long):
        return fftconvolve(x, y, mode)
    return _direct(x, y, _parts(x, y, range(x.ndim), mode, late=False))


def correlate(
    in1: Any, in2: Any, mode: str = "full", method: str = "auto", precision: Any = None
) -> Array:
    """The cross-correlation of two arrays of one rank, with `in2` conjugated."""
    x, y = _operands(in1, in2, mode)
    return convolve(x, pnp.flip(y).conj(), mode, method)


def _on_images(x: Array, y: Array, mode: str, boundary: str, fillvalue: Any, late: bool) -> Array:
    if x.ndim != 2:
        raise ShapeError(f"expected two matrices, not {x.type} and {y.type}.")
    if boundary not in _BOUNDARIES:
        raise ArgumentError(f"boundary must be 'fill', 'wrap' or 'symm', not {boundary!r}.")
    border: dict[str, Any] = {"mode": _BOUNDARIES[boundary]}
    if boundary == "fill":
        border["constant_values"] = fillvalue
    return _direct(x, y, _parts(x, y, (0, 1), mode, late), **({} if mode == "valid" else border))


def convolve2d(
    in1: Any,
    in2: Any,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: Any = 0,
    precision: Any = None,
) -> Array:
    """The convolution of two matrices. `boundary` extends `in1`: "fill", "wrap" or "symm"."""
    x, y = _operands(in1, in2, mode)
    return _on_images(x, y, mode, boundary, fillvalue, late=False)


def correlate2d(
    in1: Any,
    in2: Any,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: Any = 0,
    precision: Any = None,
) -> Array:
    """The cross-correlation of two matrices. See `convolve2d`."""
    x, y = _operands(in1, in2, mode)
    return _on_images(x, pnp.flip(y).conj(), mode, boundary, fillvalue, late=True)
