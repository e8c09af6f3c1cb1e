"""Extending arrays beyond their edges."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array, is_array_like
from plait.engine.core.sizes import size_array
from plait.engine.ir import Dim
from plait.engine.ir.sizes import product
from plait.engine.primitives.dims import as_size, at_least_zero, require_countable
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.shapes import iota, move_axis
from plait.engine.primitives.slices import UpdateSlice, reversed_along, slice_axis
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import broadcast_to, normalize_axis, to_array
from plait.numpy._routines.arguments import demand
from plait.numpy._routines.functional import apply_along_axis
from plait.numpy._routines.quantiles import median

_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": lambda x: pnp.max(x, 0),
    "minimum": lambda x: pnp.min(x, 0),
    "mean": lambda x: pnp.mean(x, 0),
    "median": lambda x: median(x, 0),
}
# Each mode's keyword argument, and its default.
_OPTIONS: dict[str, dict[str, Any]] = {
    "constant": {"constant_values": 0},
    "linear_ramp": {"end_values": 0},
    **{mode: {} for mode in ("edge", "wrap", "empty")},
    **{mode: {"reflect_type": "even"} for mode in ("reflect", "symmetric")},
    **{mode: {"stat_length": None} for mode in _STATISTICS},
}


def _is_single(value: Any) -> bool:
    return not isinstance(value, list | tuple) and not getattr(value, "ndim", 0)


def _pairs(value: Any, ndim: int, name: str) -> list[tuple[Any, Any]]:
    """A value for before and after each axis, from any form that broadcasts to that."""
    rows = [[value]] if _is_single(value) else list(value)
    rows = [rows] if all(map(_is_single, rows)) else rows
    well_formed = all(
        not _is_single(row) and len(row) in (1, 2) and all(map(_is_single, row)) for row in rows
    )
    if not well_formed or len(rows) not in (1, ndim):
        raise ShapeError(
            f"pad's {name} {value!r} does not fit an array of {ndim} dimensions.",
            "Give one value, one pair (before, after), or a pair for each axis.",
        )
    return [(row[0], row[-1]) for row in (rows * ndim)[:ndim]]


def _widths(pad_width: Any, ndim: int) -> list[tuple[Dim, Dim]]:
    if isinstance(pad_width, dict):
        named = {normalize_axis(axis, ndim): width for axis, width in pad_width.items()}
        pad_width = [_pairs(named.get(axis, 0), 1, "pad_width")[0] for axis in range(ndim)]
    return [(as_size(a), as_size(b)) for a, b in _pairs(pad_width, ndim, "pad_width")]


def _column(x: Array, like: Array) -> Array:
    return pnp.expand_dims(x, tuple(range(1, like.ndim)))


def _mirrored(x: Array, steps: Array, repeats_edge: bool, reflect_type: str) -> Array:
    check_choice("reflect_type", reflect_type, ("even", "odd"))
    length = x.shape[0]
    period = pnp.maximum(2 * (length - 1 + repeats_edge), 1)
    laps, phase = divmod(steps + length, period)
    backwards = phase >= length
    values = gather(x, pnp.where(backwards, period - repeats_edge - phase, phase))
    if reflect_type == "even":
        return values
    first, last, laps = x[0], x[-1], _column(laps, x)
    values = pnp.where(_column(backwards, x), 2 * last - values, values)
    return pnp.where(laps > 0, values + laps.astype(x.dtype) * 2 * (last - first), values)


def _continuation(x: Array, width: Dim, mode: str, option: Any) -> Array:
    """What follows the last row of `x`, or something that broadcasts to it."""
    if mode == "constant":
        return to_array(option)
    steps = iota((width,))
    if mode == "edge":
        return x[-1]
    if mode == "wrap":
        return gather(x, steps % x.shape[0])
    if mode in ("reflect", "symmetric"):
        return _mirrored(x, steps, mode == "symmetric", option)
    if mode == "linear_ramp":
        pnp.array(option, x.dtype)  # This refuses a Python integer that does not fit.
        slope = (x[-1] * 1.0 - option) / pnp.maximum(size_array(width), 1)
        ramp = option + _column(pnp.flip(steps), x) * slope
        return ramp if x.type.is_inexact else pnp.floor(ramp)
    if option is not None:
        demand(option > 0, "pad's stat_length must be positive.")
    value = _STATISTICS[mode](x if option is None else x[-option:])
    return value if x.type.is_inexact or not value.type.is_inexact else pnp.rint(value)


def _pad_rows(x: Array, widths: tuple[Dim, Dim], mode: str, options: tuple[Any, Any]) -> Array:
    def side(rows: Array, width: Dim, option: Any) -> Array:
        values = _continuation(rows, width, mode, option) if width != 0 else to_array(0)
        return broadcast_to(pnp.array(values, x.dtype), (width, *x.type.shape[1:]))

    if mode != "constant":
        possible = pnp.logical_or(x.shape[0] > 0, size_array(widths[0] + widths[1]) == 0)
        demand(possible, f"pad cannot extend an empty axis in mode {mode!r}.")
    before = reversed_along(side(reversed_along(x, 0), widths[0], options[0]), 0)
    return pnp.concatenate([before, x, side(x, widths[1], options[1])])


def _framed(x: Array, widths: list[tuple[Dim, Dim]], value: Any) -> Array:
    shape = [a + dim + b for dim, (a, b) in zip(x.type.shape, widths, strict=True)]
    frame = broadcast_to(pnp.array(value, x.dtype), shape)
    window = UpdateSlice(tuple(a for a, _ in widths), x.type.shape, (1,) * x.ndim)
    return window(frame, x).with_weak_type(x.weak_type)


def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    """`array` with more elements before and after each axis, by any of NumPy's modes.

    The widths may be traced. A function as `mode` returns the padded vector.

    Example:
        >>> pnp.pad(pnp.array([1, 2, 3]), (2, 1), mode="reflect").tolist()
        [3, 2, 1, 2, 3, 2]
    """
    x = to_array(array)
    if not x.ndim:
        return x
    widths = _widths(pad_width, x.ndim)
    require_countable(product(a + n + b for n, (a, b) in zip(x.type.shape, widths, strict=True)))
    if callable(mode):
        x = _framed(x, widths, 0)
        for axis, pair in enumerate(widths):
            sizes = tuple(w if isinstance(w, int) else size_array(w) for w in pair)
            x = apply_along_axis(mode, axis, x, sizes, axis, kwargs)
        return x
    check_choice("pad's mode", mode, _OPTIONS)
    if unknown := kwargs.keys() - _OPTIONS[mode].keys():
        raise ArgumentError(f"pad does not take {', '.join(sorted(unknown))} in mode {mode!r}.")
    name, option = next(iter((_OPTIONS[mode] | kwargs).items()), ("", 0))
    if mode in ("constant", "empty") and is_array_like(option) and _is_single(option):
        return _framed(x, widths, option)
    for axis, options in enumerate(_pairs(option, x.ndim, name)):
        if widths[axis] != (0, 0):
            x = move_axis(_pad_rows(move_axis(x, axis, 0), widths[axis], mode, options), 0, axis)
    return x


def with_lengths(x: Array, lengths: dict[int, Dim]) -> Array:
    """`x`, cut or filled with zeros at the end of each axis that `lengths` names."""
    missing = {axis: at_least_zero(n - x.type.shape[axis]) for axis, n in lengths.items()}
    if any(count != 0 for count in missing.values()):
        x = pad(x, {axis: (0, count) for axis, count in missing.items()})
    for axis, length in lengths.items():
        x = slice_axis(x, axis % x.ndim, 0, length)
    return x
