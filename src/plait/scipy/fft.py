"""Discrete cosine transforms of type 2, as in `jax.scipy.fft`.

Each is an FFT of the samples followed by their mirror image. `n`, `s` and `norm` are those of
`plait.numpy.fft`, where the number of samples counts that image.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, ShapeError, UnsupportedError
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_complex
from plait.engine.primitives.dims import as_size
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import normalize_axes, promote_dtypes
from plait.numpy._routines.arguments import demand
from plait.numpy._routines.padding import with_lengths
from plait.numpy._widening import in_float32
from plait.numpy.fft import irfft, rfft

__all__ = ["dct", "dctn", "idct", "idctn"]
__getattr__ = lazy_attributes(__name__)

Axes = Sequence[int] | None
Lengths = Sequence[Any] | None


def _factors(x: Array, norm: str | None) -> Array:
    """From the FFT's terms to the cosine transform's: a shift by half a sample, and `norm`."""
    n = x.shape[-1]
    k = pnp.arange(n, dtype=x.dtype)
    shift = pnp.exp(-0.5j * pnp.pi * k / n)
    if norm == "ortho":
        return shift / pnp.sqrt((k == 0).astype(x.dtype) * 2 * n + 2 * n)
    return shift / (2 * n) if norm == "forward" else shift


def _forward(x: Array, norm: str | None) -> Array:
    terms = rfft(pnp.concatenate([x, x[..., ::-1]], -1), 2 * x.shape[-1])
    return (with_lengths(terms, {x.ndim - 1: x.type.shape[-1]}) * _factors(x, norm)).real


def _inverse(x: Array, norm: str | None) -> Array:
    mirrored = irfft(x / _factors(x, norm), 2 * x.shape[-1])
    return with_lengths(mirrored, {x.ndim - 1: x.type.shape[-1]})


def _along_axes(
    transform: Callable[..., Array], x: Any, type: int, s: Lengths, axes: Axes, norm: str | None
) -> Array:
    if type != 2:
        raise UnsupportedError(f"plait has cosine transforms only of type 2, not of type {type}.")
    check_choice("norm", norm, (None, "backward", "forward", "ortho"))
    (x,) = promote_dtypes(x, inexact=True)
    if is_complex(x.dtype):
        real, imag = (_along_axes(transform, part, 2, s, axes, norm) for part in (x.real, x.imag))
        return real + 1j * imag
    axes = normalize_axes(range(-len(s), 0) if axes is None and s is not None else axes, x.ndim)
    if s is not None:
        if len(s) != len(axes):
            raise ArgumentError(f"a transform got the lengths {s} for {len(axes)} axes.")
        x = with_lengths(x, {a: as_size(n) for a, n in zip(axes, s, strict=True) if n is not None})
    for axis in axes:
        demand(x.shape[axis] > 0, "cannot transform an empty axis.", kind=ShapeError)
        x = pnp.moveaxis(transform(pnp.moveaxis(x, axis, -1), norm), -1, axis)
    return x


@in_float32
def dct(x: Any, type: int = 2, n: Any = None, axis: int = -1, norm: str | None = None) -> Array:
    """The cosine transform along one axis."""
    return _along_axes(_forward, x, type, [n], [axis], norm)


@in_float32
def idct(x: Any, type: int = 2, n: Any = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `dct`."""
    return _along_axes(_inverse, x, type, [n], [axis], norm)


@in_float32
def dctn(
    x: Any, type: int = 2, s: Lengths = None, axes: Axes = None, norm: str | None = None
) -> Array:
    """The cosine transform along `axes`, by default all."""
    return _along_axes(_forward, x, type, s, axes, norm)


@in_float32
def idctn(
    x: Any, type: int = 2, s: Lengths = None, axes: Axes = None, norm: str | None = None
) -> Array:
    """The inverse of `dctn`."""
    return _along_axes(_inverse, x, type, s, axes, norm)
