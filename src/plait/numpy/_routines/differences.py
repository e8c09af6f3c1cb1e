"""Finite differences, and integration of samples."""

from __future__ import annotations

import operator
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array
from plait.engine.ir import BOOL
from plait.engine.primitives.dims import at_least_zero
from plait.engine.primitives.shapes import move_axis
from plait.engine.primitives.slices import slice_axis
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import (
    as_inexact,
    broadcast_to,
    normalize_axes,
    normalize_axis,
    promote_dtypes,
    to_array,
)
from plait.numpy._routines.arguments import demand, flat, of_rank, with_shape
from plait.numpy._widening import in_float32


def _neighbours(x: Array, axis: int) -> tuple[Array, Array]:
    """All but the last element along `axis`, and all but the first."""
    count = at_least_zero(x.type.shape[axis] - 1)
    return slice_axis(x, axis, 0, count), slice_axis(x, axis, 1, count)


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    """The `n`-th differences of neighbours along `axis`. For truth values, whether they differ."""
    x = to_array(a)
    if operator.index(n) < 0:
        raise ArgumentError(f"diff's order must not be negative, but is {n}.")
    axis = normalize_axis(axis, x.ndim)
    edge = [1 if k == axis else dim for k, dim in enumerate(x.type.shape)]
    parts = promote_dtypes(*(part for part in (prepend, x, append) if part is not None))
    if n and len(parts) > 1:
        x = pnp.concatenate(
            [part if part.ndim else broadcast_to(part, edge) for part in parts], axis
        )
    for _ in range(n):
        earlier, later = _neighbours(x, axis)
        x = later != earlier if x.dtype == BOOL else later - earlier
    return x


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Array:
    """The differences of the flattened array, between `to_begin` and `to_end`."""
    steps = diff(flat(ary))
    parts = (part for part in (to_begin, steps, to_end) if part is not None)
    return pnp.concatenate([flat(pnp.array(part, steps.dtype)) for part in parts])


def _slope_along_rows(f: Array, spacing: Array, edge_order: int) -> Array:
    """The slope of the parabola through each point and its neighbours, by divided differences."""
    cause = f"gradient needs {edge_order + 1} or more points on each axis, not {{}}."
    demand(f.shape[0] > edge_order, cause, f.shape[0], kind=ShapeError)
    steps = diff(f, axis=0)
    if spacing.ndim:
        spacing = diff(with_shape(spacing, f.type.shape[:1], "gradient's coordinates"))
        spacing = pnp.expand_dims(spacing, tuple(range(1, f.ndim)))
    slopes = steps / spacing
    left, right = _neighbours(spacing, 0) if spacing.ndim else (spacing, spacing)
    count = at_least_zero(steps.type.shape[0] - 1)
    inner = (slice_axis(f, 0, 2, count) - slice_axis(f, 0, 0, count)) / (left + right)
    if spacing.ndim:
        before, after = _neighbours(slopes, 0)
        weighted = (before * right + after * left) / (left + right)
        # Between even steps the middle point has no weight, so a gap there must not spread.
        inner = pnp.where(pnp.all(left == right) & ~pnp.isfinite(weighted), inner, weighted)
    first, last = slopes[0], slopes[-1]
    if edge_order == 2:  # A parabola's slope is linear, and is a chord's at the chord's middle.
        first, last = 2 * first - inner[0], 2 * last - inner[-1]
    return pnp.concatenate([first[None], inner, last[None]])


@in_float32
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int | None = None) -> Any:
    """Central differences along each axis, for steps or coordinates in `varargs`.

    The result is an array for one axis, and a list for several.
    """
    check_choice("edge_order", edge_order, (None, 1, 2))
    x = as_inexact(f)
    axes = normalize_axes(axis, x.ndim)
    spacings = [of_rank(h, "gradient's spacing", 0, 1) for h in varargs or [1]]
    if len(spacings) not in (1, len(axes)):
        raise ArgumentError(f"gradient got {len(spacings)} spacings for {len(axes)} axes.")
    x, *spacings = promote_dtypes(x, *spacings)
    slopes = [
        move_axis(_slope_along_rows(move_axis(x, a, 0), spacing, edge_order or 1), 0, a)
        for a, spacing in zip(axes, spacings * len(axes), strict=False)
    ]
    return slopes[0] if len(slopes) == 1 else slopes


@in_float32
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    """The integral along `axis` by the trapezoid rule, at the coordinates `x` or steps `dx`."""
    y, widths = promote_dtypes(y, dx if x is None else x, inexact=True)
    axis = normalize_axis(axis, y.ndim) - y.ndim
    if x is not None:
        is_vector = widths.ndim == 1
        widths = diff(pnp.expand_dims(widths, tuple(range(1, -axis * is_vector))), axis=axis)
    earlier, later = _neighbours(y, y.ndim + axis)
    return pnp.sum(widths * (earlier + later), axis) / 2
