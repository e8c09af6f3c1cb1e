"""Sampling images, as in `jax.scipy.ndimage`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import plait.numpy as pnp
from plait import lax
from plait.engine.base.errors import ShapeError, UnsupportedError
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_floating, is_integer_or_bool
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import promote_dtypes, to_array
from plait.numpy._widening import in_float32
from plait.scipy._grids import Neighbours, blend

__all__ = ["map_coordinates"]
__getattr__ = lazy_attributes(__name__)


def _bounced(index: Array, period: Any, turn: Any) -> Array:
    index = index % period
    return pnp.minimum(index, turn - index)


_FOLDS: dict[str, Callable[[Array, Any], Array]] = {
    "constant": lambda index, size: index,
    "nearest": lambda index, size: pnp.clip(index, 0, size - 1),
    "wrap": lambda index, size: index % size,
    "mirror": lambda index, size: _bounced(index, pnp.maximum(2 * size - 2, 1), 2 * size - 2),
    "reflect": lambda index, size: _bounced(index, 2 * size, 2 * size - 1),
}


def _neighbours(position: Array, order: int) -> Neighbours:
    if order == 0:
        return [(lax.round(position).astype(int), to_array(True))]
    below = pnp.floor(position)
    share = position - below
    return [(below.astype(int), 1 - share), (below.astype(int) + 1, share)]


@in_float32
def map_coordinates(
    input: Any, coordinates: Any, order: int, mode: str = "constant", cval: Any = 0.0
) -> Array:
    """`input` at fractional indices, of which `coordinates` has one array for each axis.

    `order` is 0 for the nearest element or 1 for linear interpolation. `mode` extends the array
    before it is interpolated, so "constant" and "wrap" are SciPy's "grid-constant" and "grid-wrap".

    Example:
        >>> plait.scipy.ndimage.map_coordinates(pnp.array([2.0, 4.0]), [[0.25, 1.5]], 1).tolist()
        [2.5, 2.0]
    """
    image = to_array(input)
    check_choice("mode", mode, _FOLDS)
    if order not in (0, 1):
        raise UnsupportedError(f"map_coordinates has the orders 0 and 1, not {order}.")
    if len(coordinates) != image.ndim:
        raise ShapeError(f"{image.type} needs {image.ndim} coordinates, not {len(coordinates)}.")

    def read(indices: tuple[Array, ...]) -> Array:
        places = image.at[tuple(map(_FOLDS[mode], indices, image.shape))]
        if mode != "constant":
            return places.get(mode="clip")
        is_inside = to_array(True)
        for index, size in zip(indices, image.shape, strict=True):
            is_inside &= (index >= 0) & (index < size)
        return pnp.where(is_inside, places.get(mode="clip"), cval)

    positions = promote_dtypes(*coordinates, inexact=True)
    samples = blend(read, [_neighbours(position, order) for position in positions])
    must_round = is_integer_or_bool(image.dtype) and is_floating(samples.dtype)
    return (lax.round(samples) if must_round else samples).astype(image.dtype)
