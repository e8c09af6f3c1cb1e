"""Resizing images, as in `jax.image`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ShapeError
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core.array import Array
from plait.engine.primitives.dims import as_size
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import promote_dtypes, to_array

__all__ = ["resize"]
__getattr__ = lazy_attributes(__name__)


def _triangle(distance: Array) -> Array:
    return pnp.maximum(1 - distance, 0)


def _cubic(distance: Array) -> Array:
    """The cubic convolution of Keys (1981)."""
    near = 1 + distance**2 * (1.5 * distance - 2.5)
    far = (1 - distance) * (2 - distance) ** 2 / 2
    return pnp.select([distance < 1, distance < 2], [near, far])


def _lanczos(lobes: int, distance: Array) -> Array:
    return pnp.where(distance < lobes, pnp.sinc(distance) * pnp.sinc(distance / lobes), 0)


_KERNELS: dict[str, Callable[[Array], Array]] = {
    **dict.fromkeys(["linear", "bilinear", "trilinear", "triangle"], _triangle),
    **dict.fromkeys(["cubic", "bicubic", "tricubic"], _cubic),
    "lanczos3": partial(_lanczos, 3),
    "lanczos5": partial(_lanczos, 5),
}


def _resized(x: Array, axis: int, size: Any, method: str, antialias: bool) -> Array:
    old = x.shape[axis]
    if method == "nearest":
        return pnp.take(x, (2 * pnp.arange(size) + 1) * old // (2 * size), axis)
    spacing = pnp.divide(old, size)
    distances = abs(pnp.arange(old)[:, None] + 0.5 - (pnp.arange(size) + 0.5) * spacing)
    weights = _KERNELS[method](distances / pnp.maximum(spacing, 1) if antialias else distances)
    weights = (weights / weights.sum(0)).astype(x.dtype)
    return pnp.moveaxis(pnp.tensordot(x, weights, (axis, 0)), -1, axis)


def resize(
    image: Any, shape: Sequence[Any], method: str, antialias: bool = True, precision: Any = None
) -> Array:
    """`image`, resampled to `shape`, which has a size for every axis. Pixels are cells' centres.

    `method` is "nearest", "linear", "cubic", "lanczos3" or "lanczos5". With `antialias`, all but
    the first widen their kernel along an axis that shrinks.

    Example:
        >>> plait.image.resize(pnp.array([0.0, 4.0]), (4,), "linear").tolist()
        [0.0, 1.0, 3.0, 4.0]
    """
    check_choice("method", method, ["nearest", *_KERNELS])
    x = to_array(image) if method == "nearest" else promote_dtypes(image, inexact=True)[0]
    if len(shape) != x.ndim:
        raise ShapeError(f"cannot resize {x.type} to {shape}.", "Give a size for every axis.")
    for axis, size in enumerate(shape):
        if as_size(size) != x.type.shape[axis]:
            x = _resized(x, axis, size, method, antialias)
    return x
