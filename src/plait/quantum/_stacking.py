"""Turning many traced scalars into one vector with few equations.

A circuit takes its angles one by one, as in `RX(2 * theta[layer, k], k)`. Stacking those would
compile code for each gate. Here they become `2 * theta.ravel()[positions]` again.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.core.array import Array, as_array
from plait.engine.core.traces import capture_key, definition
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.shapes import Reshape, Transpose
from plait.engine.primitives.slices import Slice

_DEEPEST_EXPRESSION = 6


def _origin(x: Array) -> tuple[Array, int]:
    """The array that the scalar `x` is an element of, and its position in that array's order."""
    position = 0
    while True:
        primitive, operands = definition(x)
        is_view = isinstance(primitive, Reshape | Slice | Transpose)
        if not is_view or primitive.size_variables or operands[0].type.variables:
            return x, position
        (source,) = operands
        if not isinstance(primitive, Reshape):
            index: list[Any] = []
            rest = position
            for extent in reversed(x.shape):
                rest, coordinate = divmod(rest, extent)
                index.insert(0, coordinate)
            if isinstance(primitive, Slice):
                windows = zip(index, primitive.starts, primitive.steps, strict=True)
                index = [start + i * step for i, start, step in windows]
            else:
                index = [index[primitive.order.index(axis)] for axis in range(x.ndim)]
            position = 0
            for coordinate, extent in zip(index, source.shape, strict=True):
                position = position * extent + coordinate
        x = source


def _classified(x: Any, depth: int) -> tuple[Hashable, Any]:
    """What scalars that can be computed together have in common, and this one's own part."""
    if not isinstance(x, Array) or x.contents is not None:
        return "constant", x if not isinstance(x, Array) else x.contents
    source, position = _origin(x)
    if source.ndim:
        return ("element", capture_key(source)), (source, position)
    primitive, operands = definition(source)
    if depth and isinstance(primitive, Elementwise) and not primitive.can_fail:
        return (primitive, *(operand.dtype for operand in operands)), (source, operands)
    return "other", source


def _picked(values: Array, positions: Sequence[int]) -> Array:
    if len(positions) == len(values) and np.array_equal(positions, np.arange(len(values))):
        return values
    return gather(values, as_array(np.asarray(positions)))


def _together(key: Any, parts: list[Any], dtype: np.dtype, depth: int) -> Array:
    if key == "constant":
        return as_array(np.array(parts, dtype))
    if key[0] == "element":
        return _picked(parts[0][0].ravel(), [position for _, position in parts])
    if key != "other":
        if len({capture_key(x) for x, _ in parts}) > 1:
            primitive, *dtypes = key
            columns = zip(*(operands for _, operands in parts), strict=True)
            return primitive(
                *(stack(c, d, depth - 1) for c, d in zip(columns, dtypes, strict=True))
            )
        parts = [x for x, _ in parts]
    distinct = {capture_key(x): x for x in parts}
    numbers = {name: number for number, name in enumerate(distinct)}
    values = pnp.stack([converted(x, dtype) for x in distinct.values()])
    return _picked(values, [numbers[capture_key(x)] for x in parts])


def stack(scalars: Sequence[Any], dtype: Any, depth: int = _DEEPEST_EXPRESSION) -> Array:
    """The vector of `scalars`, which are numbers or arrays without axes."""
    dtype = np.dtype(dtype)
    groups: dict[Hashable, list[tuple[int, Any]]] = {}
    for place, x in enumerate(scalars):
        key, part = _classified(x, depth)
        groups.setdefault(key, []).append((place, part))
    vectors = [
        converted(_together(key, [part for _, part in members], dtype, depth), dtype)
        for key, members in groups.items()
    ]
    if len(vectors) < 2:
        return vectors[0] if vectors else as_array(np.zeros(0, dtype))
    places = [place for members in groups.values() for place, _ in members]
    return _picked(pnp.concatenate(vectors), np.argsort(places).tolist())
