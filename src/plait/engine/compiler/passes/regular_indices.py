"""Indexing such as `x[1:-1, j]`, whose positions are evenly spaced, as a slice.

It is traced as a gather, so that `vmap` can map over `j`. A slice is a view, and needs no indices.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.engine import tuning
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import definition, dim_of, mark_nonnegative
from plait.engine.ir import Dim
from plait.engine.primitives.arithmetic import add, multiply, remainder, subtract
from plait.engine.primitives.elementwise import literal_value
from plait.engine.primitives.indexing import Gather, Scatter
from plait.engine.primitives.shapes import Broadcast, Iota, inverse_order, permute, reshape
from plait.engine.primitives.slices import Concatenate, Slice, UpdateSlice, slice_axis


class _Progression(NamedTuple):
    """Indices from `start`, `step` apart along their `axis`. Without an axis they are all equal."""

    start: Dim
    step: int = 1
    axis: int | None = None


def _constant_progression(values: np.ndarray) -> _Progression | None:
    if values.ndim > 1 or not 1 < values.size <= tuning.LARGEST_EMBEDDED:
        return None
    step, *others = set(np.diff(values).tolist())
    return _Progression(int(values[0]), step, 0) if step and not others else None


def _progression(index: Array, depth: int = 5) -> _Progression | None:
    if not index.ndim:
        return _Progression(dim_of(index))
    if index.contents is not None:
        return _constant_progression(index.contents)
    maker, operands = definition(index)
    if isinstance(maker, Iota):
        return _Progression(0, 1, 0)
    if not (depth and (isinstance(maker, Broadcast) or maker in (add, subtract, multiply))):
        return None
    x, *others = sorted(operands, key=lambda x: -x.ndim)
    if any(other.ndim for other in others) or (inner := _progression(x, depth - 1)) is None:
        return None
    if isinstance(maker, Broadcast):
        return inner if inner.axis is None else inner._replace(axis=maker.kept[inner.axis])
    start, step, axis = inner
    if maker == multiply:
        factor = int(literal_value(others[0]) or 0)
        return _Progression(start * factor, step * factor, axis) if factor else None
    shift = dim_of(others[0])
    if maker == add:
        return _Progression(start + shift, step, axis)
    is_first = x is operands[0]
    return _Progression(*((start - shift, step) if is_first else (shift - start, -step)), axis)


def _window(x: Array, indices: Sequence[Array]) -> tuple[Any, list[int]] | None:
    """The parameters of a slice, and the axis of the indices that each of its runs comes from."""
    found: Any = list(map(_progression, indices))
    if None in found:
        return None
    counts, whole = indices[0].type.shape, x.type.shape[len(indices) :]
    axes = [part.axis for part in found if part.axis is not None]
    if sorted(axes) != list(range(len(counts))):
        return None
    spans = [(start, 1 if a is None else counts[a], step) for start, step, a in found]
    return tuple(zip(*spans, *((0, n, 1) for n in whole), strict=True)), axes


def _as_rotation(x: Array, indices: Sequence[Array]) -> Array | None:
    """`roll` by a traced shift, as a join of two slices."""
    maker, operands = definition(indices[0])
    if indices[1:] or maker != remainder or indices[0].type.shape != x.type.shape[:1]:
        return None
    found, length = _progression(operands[0]), x.type.shape[0]
    if not found or found[1:] != (1, 0) or not length or literal_value(operands[1]) != length:
        return None
    first = mark_nonnegative(remainder(size_array(found.start), length))
    return Concatenate(0)(slice_axis(x, 0, first, length - first), slice_axis(x, 0, 0, first))


def as_slice(primitive: Any, operands: Sequence[Array]) -> Array | None:
    """The result of a large gather or scatter by way of a slice, if its indices allow that."""
    reads = isinstance(primitive, Gather)
    if not (reads or (isinstance(primitive, Scatter) and primitive.combine in (None, add))):
        return None
    x, indices = operands[0], operands[1 if reads else 2 :]
    if indices[0].type.is_small or x.type.is_small:
        return None
    if (found := _window(x, indices)) is None:
        return _as_rotation(x, indices) if reads and x.type.row().is_small else None
    window, axes = found
    part = Gather().result_type(x.type, *(index.type for index in indices))
    order = [*axes, *range(len(axes), part.ndim)]
    if reads:
        values = reshape(Slice(*window)(x), [part.shape[axis] for axis in order])
        return permute(values, inverse_order(order))
    update = reshape(permute(operands[1], order), window[1])
    return UpdateSlice(*window)(x, add(Slice(*window)(x), update) if primitive.combine else update)
