"""What NumPy does to arguments before it computes: conversion, promotion and broadcasting."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine.base.dtypes import FLOAT, inexact_dtype, promote
from plait.engine.base.errors import AxisError, DTypeError, ShapeError
from plait.engine.core.array import Array, as_array, scalar
from plait.engine.core.sizes import conform, may_agree
from plait.engine.ir import INDEX, Dim, Shape, Size
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.shapes import broadcast, reshape

_WEAK = {int: (INDEX, True), float: (FLOAT, True)}


def to_array(x: Any) -> Array:
    """An argument as an array. Nested lists are accepted, as NumPy accepts them."""
    if isinstance(x, Array):
        return x
    if isinstance(x, list | tuple | range):
        from plait.numpy._creation import array

        return array(x)
    return as_array(x)


def with_dtype(x: Array, dtype: np.dtype, weak: bool = False) -> Array:
    return (x if x.type.dtype is dtype else converted(x, dtype)).with_weak_type(weak)


def as_inexact(value: Any) -> Array:
    """An argument as an array of a floating or complex dtype."""
    x = scalar(value, FLOAT, True) if type(value) is int else to_array(value)
    return x if x.type.is_inexact else with_dtype(x, inexact_dtype(x.dtype), x.weak_type)


def promote_dtypes(*values: Any, inexact: bool = False) -> list[Array]:
    """The values as arrays of their common dtype, which can be made `inexact`."""
    # Python's numbers stay as they are until the dtype is known: an integer may not fit int64.
    operands: list[Any] = [x if type(x) in _WEAK else to_array(x) for x in values]
    dtype, weak = promote(*[_WEAK.get(type(x)) or (x.type.dtype, x.weak_type) for x in operands])
    if inexact:
        dtype = inexact_dtype(dtype)
    return [
        scalar(x, dtype, weak) if type(x) in _WEAK else with_dtype(x, dtype, weak) for x in operands
    ]


def broadcast_shapes(*shapes: Shape) -> Shape:
    """The common shape. Only a static 1 stretches; run-time sizes are checked when they run."""
    result: list[Dim] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, dim in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1 or (
                dim != 1 and isinstance(result[axis], Size) and isinstance(dim, int)
            ):
                result[axis] = dim
            elif isinstance(dim, int) and dim not in (1, result[axis]):
                raise ShapeError(
                    f"cannot broadcast the shapes {' and '.join(map(str, shapes))}: axis "
                    f"{axis - len(result)} has sizes {result[axis]} and {dim}.",
                    "Counted from the last axis, sizes must be equal or 1. x[:, None] adds one.",
                )
    return tuple(result)


def broadcast_to(x: Array, shape: Sequence[Dim]) -> Array:
    """`x` under a shape of sizes, by NumPy's rules."""
    shape, own = tuple(shape), x.type.shape
    if own == shape:
        return x
    offset = len(shape) - len(own)
    if own == shape[offset:] and offset > 0:
        return broadcast(x, shape, range(offset, len(shape)))
    kept = [
        axis
        for axis, dim in enumerate(own, offset)
        if offset >= 0 and (dim != 1 or shape[axis] == 1)
    ]
    core = tuple(shape[axis] for axis in kept)
    squeezed = tuple(own[axis - offset] for axis in kept)
    if offset < 0 or not may_agree(squeezed, core):
        raise ShapeError(
            f"cannot broadcast {x.type} to the shape {shape}.",
            "Counted from the last axis, each size must be equal to the target's, or 1.",
        )
    return broadcast(conform(reshape(x, squeezed), core, "cannot broadcast"), shape, kept)


def broadcast_together(arrays: Sequence[Array], keep_scalars: bool = False) -> list[Array]:
    """The arrays under their common shape. Elementwise primitives take scalars as they are."""
    shapes = {x.type.shape: None for x in arrays if x.type.shape or not keep_scalars}
    if len(shapes) <= 1:
        return list(arrays)
    shape = broadcast_shapes(*shapes)
    return [broadcast_to(x, shape) if x.ndim or not keep_scalars else x for x in arrays]


def elementwise_operands(*values: Any, inexact: bool = False) -> list[Array]:
    """The values, promoted and broadcast for an elementwise primitive."""
    return broadcast_together(promote_dtypes(*values, inexact=inexact), keep_scalars=True)


def normalize_axis(axis: Any, ndim: int) -> int:
    try:
        number = operator.index(axis)
    except TypeError:
        raise DTypeError(f"an axis must be a static integer, not {axis!r}.") from None
    if not -ndim <= number < ndim:
        raise AxisError(f"axis {number} is out of bounds for an array of dimension {ndim}.")
    return number % ndim


def normalize_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """`axis`, which is one, several or `None` for all, as distinct positions."""
    if axis is None:
        return tuple(range(ndim))
    several = isinstance(axis, tuple | list | range) or getattr(axis, "ndim", 0) > 0
    axes = tuple(normalize_axis(a, ndim) for a in (axis if several else [axis]))
    if len(set(axes)) < len(axes):
        raise AxisError(f"the axes {axis} name one axis twice.")
    return axes
