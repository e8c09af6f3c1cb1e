"""Interpolation, as in `jax.scipy.interpolate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ShapeError
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform
from plait.numpy._arguments import check_choice, with_rank
from plait.numpy._promotion import promote_dtypes, to_array
from plait.numpy._routines.arguments import demand, of_rank
from plait.scipy._grids import Neighbours, blend
from plait.tree_util import register_pytree_node_class

__all__ = ["RegularGridInterpolator"]
__getattr__ = lazy_attributes(__name__)

_METHODS = ("linear", "nearest")


def _neighbours(grid: Array, x: Array, method: str) -> Neighbours:
    direction = pnp.where(grid[-1] < grid[0], -1, 1)
    above = pnp.searchsorted(direction * grid, direction * x)
    above = pnp.minimum(pnp.maximum(above, 1), grid.size - 1)
    below = pnp.maximum(above - 1, 0)
    share = (x - grid[below]) / pnp.where(above == below, 1, grid[above] - grid[below])
    if method == "nearest":
        return [(pnp.where(share <= 0.5, below, above), pnp.where(pnp.isnan(x), pnp.nan, 1.0))]
    return [(below, 1 - share), (above, share)]


@register_pytree_node_class
class RegularGridInterpolator:
    """A function through `values`, which are given on the product of the monotonic `points`.

    Further axes of `values` become the last axes of the result. Outside the grid it is an error if
    `bounds_error`, and else gives `fill_value`, or extrapolates if that is `None`.

    Example:
        >>> table = plait.scipy.interpolate.RegularGridInterpolator([[0.0, 2.0]], [10.0, 20.0])
        >>> table(pnp.array([[0.5], [3.0]])).tolist()
        [12.5, nan]
    """

    def __init__(
        self,
        points: Sequence[Any],
        values: Any,
        method: str = "linear",
        bounds_error: bool = False,
        fill_value: Any = float("nan"),
    ) -> None:
        check_choice("method", method, _METHODS)
        self.grid = tuple(of_rank(x, "an axis", 1) for x in promote_dtypes(*points, inexact=True))
        (table,) = promote_dtypes(with_rank(values, len(self.grid), "this grid"), inexact=True)
        sizes = [axis.type.shape[0] for axis in self.grid]
        self.values = conform(
            table, (*sizes, *table.type.shape[len(sizes) :]), "the grid and values differ"
        )
        self.method, self.bounds_error, self.fill_value = method, bounds_error, fill_value
        for steps in map(pnp.diff, self.grid):
            demand((steps > 0).all() | (steps < 0).all(), "a grid's points must rise or fall.")

    def __call__(self, xi: Any, method: str | None = None) -> Array:
        """The values at `xi`: an array whose last axis holds coordinates, or a tuple of those."""
        check_choice("method", method := method or self.method, _METHODS)
        coordinates = self._coordinates(xi)
        trailing = (..., *[None] * (self.values.ndim - len(self.grid)))
        axes, is_outside = [], to_array(False)
        for grid, x in zip(self.grid, coordinates, strict=True):
            axes.append([(index, w[trailing]) for index, w in _neighbours(grid, x, method)])
            low, high = pnp.minimum(grid[0], grid[-1]), pnp.maximum(grid[0], grid[-1])
            is_outside |= (x < low) | (x > high)
        if self.bounds_error:
            demand(~is_outside.any(), "a point is outside the grid, and bounds_error is set.")
        result = blend(self.values.__getitem__, axes)
        if self.fill_value is None:
            return result
        return pnp.where(is_outside[trailing], self.fill_value, result)

    def _coordinates(self, xi: Any) -> Sequence[Array]:
        rank = len(self.grid)
        if isinstance(xi, tuple) and len(xi) == rank:
            return pnp.broadcast_arrays(*xi)
        points = pnp.atleast_1d(xi[0] if isinstance(xi, tuple) and len(xi) == 1 else xi)
        if points.ndim == 1:
            points = points.reshape(-1, rank)
        if isinstance(given := points.type.shape[-1], int) and given != rank:
            raise ShapeError(f"the grid has {rank} axes, but the points are {points.type}.")
        return pnp.unstack(conform(points, (*points.type.shape[:-1], rank)), axis=-1)

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self.grid, self.values, self.fill_value), (self.method, self.bounds_error)

    @classmethod
    def tree_unflatten(cls, options: Any, leaves: Any) -> RegularGridInterpolator:
        self = object.__new__(cls)
        self.grid, self.values, self.fill_value = leaves
        self.method, self.bounds_error = options
        return self
