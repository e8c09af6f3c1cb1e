"""Comparing whole arrays, whose shapes may differ."""

from __future__ import annotations

from typing import Any

import plait.numpy as pnp
from plait.engine.core.array import Array
from plait.numpy._promotion import to_array
from plait.numpy._routines.arguments import comparable
from plait.numpy._routines.assembly import with_leading_axes
from plait.numpy._routines.padding import with_lengths


def _agree(x: Array, y: Array, equal_nan: bool, broadcasts: bool) -> Array:
    """Sizes that differ, even at run time, make the answer false and are no error."""
    fits = to_array(True)
    for axis, (m, n) in enumerate(zip(x.type.shape, y.type.shape, strict=True)):
        if m != n and not (broadcasts and 1 in (m, n)):
            fits, y = fits & (x.shape[axis] == y.shape[axis]), with_lengths(y, {axis: m})
    same = (x == y) | (pnp.isnan(x) & pnp.isnan(y)) if equal_nan else x == y
    return fits & pnp.all(same)


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Array:
    """Whether the two arrays have one shape and equal elements."""
    x, y = comparable(a1, a2)
    return _agree(x, y, equal_nan, broadcasts=False) if x.ndim == y.ndim else to_array(False)


def array_equiv(a1: Any, a2: Any) -> Array:
    """Whether the two arrays broadcast together, and are then equal."""
    x, y = comparable(a1, a2)
    x, y = with_leading_axes(x, y.ndim), with_leading_axes(y, x.ndim)
    return _agree(x, y, equal_nan=False, broadcasts=True)
