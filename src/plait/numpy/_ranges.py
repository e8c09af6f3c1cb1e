"""Evenly spaced values and grids."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from plait.engine.base.dtypes import canonical_dtype
from plait.engine.base.errors import ArgumentError, DTypeError, Failure, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.ir import INDEX, Dim, Size
from plait.engine.ir.kinds import is_complex, is_integer
from plait.engine.primitives.checks import require
from plait.engine.primitives.dims import as_dim, as_shape, as_size, at_least_zero, require_countable
from plait.engine.primitives.shapes import Iota, reshape
from plait.numpy._arguments import check_choice, counted, dtype_or, quotient_rounded_up
from plait.numpy._arithmetic import ceil, floor, maximum, power, sign
from plait.numpy._creation import array, zeros
from plait.numpy._indexing import where
from plait.numpy._joining import stack
from plait.numpy._logic import isfinite
from plait.numpy._promotion import broadcast_together, promote_dtypes, to_array
from plait.numpy._shapes import moveaxis
from plait.numpy._transcendental import log10
from plait.numpy._widening import in_float32

__all__ = ["arange", "geomspace", "indices", "linspace", "logspace", "meshgrid", "mgrid", "ogrid"]


_ENDLESS_RANGE = Failure(
    ArgumentError, "arange needs finite bounds, and a step that is not zero or tiny."
)


def _whole_steps(start: Dim, stop: Dim, step: Dim) -> Dim:
    require_countable(stop - start)
    if isinstance(step, Size):
        require(size_array(step) != 0, _ENDLESS_RANGE)
        return counted(maximum(-(size_array(start - stop) // size_array(step)), 0))
    require(step != 0, _ENDLESS_RANGE)
    distance = at_least_zero(stop - start if step > 0 else start - stop)
    return quotient_rounded_up(distance, abs(step))


def arange(
    start: Any, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None
) -> Array:
    """The values from `start` up to `stop`, `step` apart. Traced bounds give a run-time size.

    >>> plait.jit(lambda n: pnp.arange(n).sum())(5)
    Array(10, dtype=int64)
    """
    given = [0, start] if stop is None else [start, stop]
    given.append(1 if step is None else step)
    bounds = promote_dtypes(*given)
    if any(x.ndim or is_complex(x.dtype) for x in bounds):
        raise DTypeError(
            f"arange takes real scalars, not {', '.join(str(x.type) for x in bounds)}."
        )
    if bounds[0].type.is_inexact:
        first, last, stride = (array(x, np.float64) for x in given)
        steps = ceil((last - first) / stride)
        ends = isfinite(steps) & (steps < 2.0**63)
        require(bool(ends) if ends.is_known() else ends, _ENDLESS_RANGE)
        values = first + Iota(counted(maximum(steps, 0).astype(INDEX)))() * stride
    else:
        origin, end, gap = (x if type(x) is int else as_dim(array(x, INDEX)) for x in given)
        values = Iota(_whole_steps(origin, end, gap))()
        values = values if gap == 1 else values * size_array(gap)
        values = values if origin == 0 else values + size_array(origin)
    return array(values, dtype_or(dtype, bounds[0].dtype))


def _ends(start: Any, stop: Any, dtype: Any) -> list[Array]:
    """The ends of a range, in the floating-point dtype in which it is computed."""
    ends = promote_dtypes(start, stop)
    wide = ends[0].dtype if ends[0].type.is_inexact else np.dtype(np.float64)
    wide = np.promote_types(wide, dtype_or(dtype, wide))
    return broadcast_together([array(x, wide) for x in (start, stop)])


@in_float32
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`. `num` may be traced."""
    (first, last), count = _ends(start, stop, dtype), as_size(num)
    gaps = size_array(count - bool(endpoint))
    step = (last - first) / maximum(gaps, 1)
    turn = reshape(Iota(count)(), (count, *[1] * first.ndim))
    values = first + turn.astype(first.dtype) * step
    if endpoint:
        values = where(turn == maximum(gaps, 1), last, values)
    if dtype is not None:
        values = array(floor(values) if is_integer(canonical_dtype(dtype)) else values, dtype)
    values = moveaxis(values, 0, axis)
    return (values, where(gaps > 0, step, np.nan)) if retstep else values


@in_float32
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    """`base` to the powers that `linspace` gives."""
    first, last, base = broadcast_together([*_ends(start, stop, dtype), to_array(base)])
    return array(moveaxis(power(base, linspace(first, last, num, endpoint)), 0, axis), dtype)


@in_float32
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Array:
    """`num` values from `start` to `stop` with a constant ratio."""
    (first, last), count = _ends(start, stop, dtype), as_size(num)
    direction = sign(first)
    values = direction * logspace(
        log10(first / direction), log10(last / direction), count, endpoint
    )
    turn = reshape(Iota(count)(), (count, *[1] * first.ndim))
    if endpoint:
        values = where(turn == size_array(count - 1), last, values)
    return array(moveaxis(where(turn == 0, first, values), 0, axis), dtype)


def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> list[Array]:
    """The coordinates of the points of a grid, from those along each axis."""
    check_choice("indexing", indexing, ("xy", "ij"))
    lines, axes = [to_array(x) for x in xi], list(range(len(xi)))
    if any(x.ndim != 1 for x in lines):
        raise ShapeError(f"meshgrid takes vectors, not {', '.join(str(x.type) for x in lines)}.")
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = [
        reshape(x, [x.type.size if k == axis else 1 for k in range(len(xi))])
        for x, axis in zip(lines, axes, strict=True)
    ]
    return grids if sparse else broadcast_together(grids)


def indices(dimensions: Any, dtype: Any = None, sparse: bool = False) -> Any:
    """The index along each axis, for each element of an array of this shape."""
    dtype = dtype_or(dtype, INDEX)
    lines = [array(Iota(n)(), dtype) for n in as_shape(dimensions)]
    grids = meshgrid(*lines, sparse=sparse, indexing="ij")
    if sparse:
        return tuple(grids)
    return stack(grids) if grids else zeros(0, dtype)


class _Grid:
    """Indexed by slices, gives the coordinates of a grid. An imaginary step counts the points."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def _line(self, part: slice) -> Array:
        start = 0 if part.start is None else part.start
        if isinstance(part.step, complex | np.complexfloating):
            return linspace(start, part.stop, math.floor(abs(complex(part.step))))
        return arange(start, part.stop, part.step)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self._line(key)
        if not key:
            return [] if self._sparse else zeros(0, INDEX)
        grids = meshgrid(*promote_dtypes(*map(self._line, key)), sparse=self._sparse, indexing="ij")
        return grids if self._sparse else stack(grids)


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
