"""Padded, strided and dilated windows: what convolution and pooling are made of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array, user_size
from plait.engine.ir import Dim
from plait.engine.primitives.contractions.windows import Windows
from plait.engine.primitives.dims import as_dim, at_least_zero
from plait.engine.primitives.shapes import permute, reshape
from plait.engine.primitives.slices import slice_axis
from plait.lax._shapes import dilated_size, pad
from plait.lax._slices import divided_up


def windows(
    x: Array, first: int, sizes: Sequence[Dim], strides: Sequence[int], dilations: Sequence[int]
) -> Array:
    """The windows along the axes from `first`. Axes for the place in a window are added last."""
    places = range(first + 1, first + 2 * len(sizes), 2)
    for place, size, *steps in zip(places, sizes, strides, dilations, strict=True):
        axis = place - 1
        spare = x.type.shape[axis] - dilated_size(size, steps[1])
        count = divided_up(at_least_zero(spare + 1), steps[0])
        if size == 1:
            x = slice_axis(x, axis, 0, count, steps[0])
            x = reshape(x, (*x.type.shape[:place], 1, *x.type.shape[place:]))
        elif steps == [size, 1]:  # Windows that tile the axis have nothing to add up in reverse.
            x = slice_axis(x, axis, 0, count * size)
            x = reshape(x, (*x.type.shape[:axis], count, size, *x.type.shape[place:]))
        else:
            x = Windows(axis, (count, size), (steps[0], steps[1]))(x)
    # Moved only now, so that a cotangent keeps the order of `x`'s axes while it is summed.
    return permute(x, [*(axis for axis in range(x.ndim) if axis not in places), *places])


def positive_steps(values: Any, count: int, name: str) -> tuple[int, ...]:
    """Strides or dilations, which default to 1."""
    steps = (1,) * count if values is None else tuple(map(int, values))
    if len(steps) != count or any(step < 1 for step in steps):
        raise ArgumentError(f"{name} must be {count} positive integers, not {values}.")
    return steps


def _borders(padding: Any, shape: Sequence[Dim], spans: Sequence[Dim], strides: Any) -> list[Any]:
    if not isinstance(padding, str):
        if len(padding) != len(shape) or not all(
            hasattr(p, "__len__") and len(p) == 2 for p in padding
        ):
            raise ShapeError(f"padding must be {len(shape)} pairs (before, after), not {padding}.")
        return [tuple(map(as_dim, pair)) for pair in padding]
    if padding.upper() == "VALID":
        return [(0, 0)] * len(shape)
    if padding.upper() not in ("SAME", "SAME_LOWER"):
        raise ArgumentError(
            f"padding must be 'VALID', 'SAME', 'SAME_LOWER' or pairs, not {padding!r}."
        )
    borders = []
    for dim, span, stride in zip(shape, spans, strides, strict=True):
        total = at_least_zero((divided_up(dim, stride) - 1) * stride + span - dim)
        more = divided_up(total, 2)
        borders.append((total - more, more) if padding.upper() == "SAME" else (more, total - more))
    return borders


def padtype_to_pads(in_shape: Any, window_shape: Any, window_strides: Any, padding: str) -> Any:
    """The (before, after) for each axis that "VALID", "SAME" or "SAME_LOWER" stands for."""
    shape, spans = list(map(as_dim, in_shape)), list(map(as_dim, window_shape))
    strides = positive_steps(window_strides, len(shape), "window_strides")
    return [tuple(map(user_size, pair)) for pair in _borders(padding, shape, spans, strides)]


def padded_windows(
    x: Array,
    fill: Any,
    first: int,
    sizes: Sequence[Dim],
    strides: Any,
    padding: Any,
    dilations: Any,
) -> Array:
    """`windows`, after padding. `dilations` holds those of `x` and those of the window."""
    count = len(sizes)
    strides = positive_steps(strides, count, "the strides")
    gaps, spread = (positive_steps(steps, count, "a dilation") for steps in dilations)
    spans = list(map(dilated_size, sizes, spread))
    borders = _borders(padding, x.type.shape[first : first + count], spans, strides)
    config: list[Any] = [(0, 0, 0)] * x.ndim
    config[first : first + count] = [(*b, gap - 1) for b, gap in zip(borders, gaps, strict=True)]
    return windows(pad(x, fill, config), first, sizes, strides, spread)
