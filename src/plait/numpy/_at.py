"""`x.at[index]`: reads with options, and updates that give a new array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_bool, is_complex, is_floating
from plait.engine.primitives import arithmetic, logic
from plait.numpy import _arithmetic
from plait.numpy._access import as_update, read, write
from plait.numpy._promotion import to_array, with_dtype

_FOR_TRUTH_VALUES = {"add": "maximum", "multiply": "minimum"}


class Indexer:
    """The value of `x.at`."""

    __slots__ = ("_array",)

    def __init__(self, array: Array) -> None:
        self._array = array

    def __getitem__(self, index: Any) -> IndexedArray:
        return IndexedArray(self._array, index)


def _keeping_dtype(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda old, new: with_dtype(to_array(function(old, new)), old.dtype)


def _update(
    x: Array, index: Any, values: Any, kind: str, mode: Any, wraps: bool, is_sorted: bool = False
) -> Array:
    if kind == "set":
        return write(x, index, values, None, mode, wraps)
    if kind == "apply":
        return write(x, index, 0, _keeping_dtype(lambda old, _: values(old)), mode, wraps)
    if not x.type.is_inexact and (kind == "divide" or is_floating(to_array(values).dtype)):
        # A factor of 0.5 must not become 0 before it meets the integers.
        return _through_floats(x, index, values, kind, mode, wraps)
    if kind == "subtract":
        kind, values = "add", -as_update(values, x.dtype)
    if is_bool(x.dtype):
        kind = _FOR_TRUTH_VALUES.get(kind, kind)
    scatters = kind == "add" or (kind in ("minimum", "maximum") and not is_complex(x.dtype))
    combine = getattr(arithmetic, kind) if scatters else _keeping_dtype(getattr(_arithmetic, kind))
    return write(x, index, values, combine, mode, wraps, is_sorted)


def _through_floats(x: Array, index: Any, values: Any, kind: str, mode: Any, wraps: bool) -> Array:
    """Update integers in floating point; those that stay the same keep all of their digits."""
    before = x.astype(float)
    after = _update(before, index, values, kind, mode, wraps)
    return logic.where(after == before, x, with_dtype(after, x.dtype, x.weak_type))


def _updater(kind: str, summary: str) -> Callable[..., Array]:
    def method(
        self: IndexedArray,
        values: Any,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Any = None,
        wrap_negative_indices: bool = True,
    ) -> Array:
        options = mode, wrap_negative_indices, bool(indices_are_sorted)
        return _update(self._array, self._index, values, kind, *options)

    method.__name__ = method.__qualname__ = kind
    method.__doc__ = summary
    return method


class IndexedArray:
    """The value of `x.at[index]`. Updates keep the dtype of `x`, and leave `x` as it is.

    An index out of range raises `IndexError`, unless `mode` is "clip", "wrap", or "fill" or
    "drop", which read `fill_value` and skip the update. A repeated index is updated repeatedly,
    in order. `indices_are_sorted` speeds up many updates with equal indices, and does no harm if it
    is untrue. `unique_indices` is a hint that plait does not need.

    >>> pnp.zeros(3).at[pnp.array([0, 0, 7])].add(1.0, mode="drop")
    Array([2., 0., 0.], dtype=float64)
    """

    __slots__ = ("_array", "_index")

    def __init__(self, array: Array, index: Any) -> None:
        self._array, self._index = array, index

    def get(
        self,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: Any = None,
        fill_value: Any = None,
        wrap_negative_indices: bool = True,
    ) -> Array:
        """`x[index]`. A `fill_value` without a `mode` means mode "fill"."""
        return read(self._array, self._index, mode, fill_value, wrap_negative_indices)

    set = _updater("set", "`x[index] = values`.")
    add = _updater("add", "`x[index] += values`.")
    subtract = _updater("subtract", "`x[index] -= values`.")
    multiply = mul = _updater("multiply", "`x[index] *= values`.")
    divide = _updater("divide", "`x[index] /= values`.")
    power = _updater("power", "`x[index] **= values`.")
    min = _updater("minimum", "`x[index] = minimum(x[index], values)`.")
    max = _updater("maximum", "`x[index] = maximum(x[index], values)`.")
    apply = _updater("apply", "`x[index] = values(x[index])`, for an elementwise function.")
