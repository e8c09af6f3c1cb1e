"""Reading and writing the elements that an index selects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from plait.engine.base.errors import DTypeError
from plait.engine.control.cond import either
from plait.engine.control.loops.staging import loop
from plait.engine.core.array import Array
from plait.engine.core.primitive import Primitive
from plait.engine.core.sizes import size_array
from plait.engine.ir import Shape
from plait.engine.ir.kinds import is_bool, is_complex, is_integer, is_signed
from plait.engine.ir.sizes import is_nonnegative, product
from plait.engine.primitives.arithmetic import add, maximum
from plait.engine.primitives.indexing import Scatter, gather
from plait.engine.primitives.logic import where
from plait.engine.primitives.reductions import reduce_with
from plait.engine.primitives.shapes import Iota, broadcast, full, reshape, zeros
from plait.engine.primitives.slices import Slice, UpdateSlice, slice_axis
from plait.numpy._arguments import check_choice, is_computed
from plait.numpy._creation import array
from plait.numpy._promotion import broadcast_to, to_array, with_dtype
from plait.numpy._selections import Selection, Span, entries_of, fitted_mask, is_mask

# A promise is checked too, since a broken one would read or write any memory.
_MODES = {
    None: "raise",
    "raise": "raise",
    "promise_in_bounds": "raise",
    "clip": "clip",
    "wrap": "wrap",
    "fill": "fill",
    "drop": "fill",
    "fill_or_drop": "fill",
}
# When NumPy refuses an index, the general way says what is wrong with it.
_REFUSALS = (IndexError, TypeError, ValueError, OverflowError)


def _mode(mode: Any) -> str:
    name = mode.name.lower() if hasattr(mode, "name") else mode
    check_choice("mode", name, _MODES)
    return _MODES[name]


def _for_numpy(index: Any) -> Any:
    if type(index) is tuple:
        return tuple(map(_for_numpy, index))
    return index.contents if type(index) is Array else index


def getitem(x: Array, index: Any) -> Array:
    if is_computed(x):
        try:
            return Array(np.asarray(x.contents[_for_numpy(index)]), None, x.weak_type)
        except _REFUSALS:
            pass
    return read(x, index)


def _unless_empty(
    selection: Selection, usual: Callable[[], Array], otherwise: Callable[[], Array]
) -> Array:
    """`usual()`, or `otherwise()` if mode "fill" would clip an index into an empty axis."""
    parts = zip(selection.parts, selection.source, strict=True)
    extents = [n for part, n in parts if isinstance(part, Array) and not is_nonnegative(n - 1)]
    if selection.valid is None or not extents:
        return usual()
    if 0 in extents:
        return otherwise()
    return either(size_array(product(extents)) > 0, usual, otherwise)


def _per_element(positions: Array, shape: Shape) -> Array:
    return broadcast(positions, shape, range(positions.ndim))


def default_fill(dtype: np.dtype) -> Any:
    if is_integer(dtype):
        return np.iinfo(dtype).min if is_signed(dtype) else np.iinfo(dtype).max
    return True if is_bool(dtype) else np.nan


def read(
    x: Array, index: Any, mode: Any = None, fill_value: Any = None, wraps: bool = True
) -> Array:
    mode = "fill" if mode is None and fill_value is not None else mode
    selection = Selection(x.type.shape, entries_of(index), _mode(mode), wraps)
    depth = selection.depth()
    if selection.is_window:
        return reshape(Slice(*selection.window())(x) if depth else x, selection.shape)
    # Slices that follow scalar indices are views of a view.
    while not selection.block and isinstance(selection.parts[depth - 1], Span):
        depth -= 1
    source, indices = reshape(x, selection.source), selection.indices(depth)
    type = gather.result_type(source.type, *(index.type for index in indices))
    result = _unless_empty(selection, lambda: gather(source, *indices), lambda: zeros(type))
    for axis, span in enumerate(selection.parts[depth:], len(selection.positions(depth))):
        result = slice_axis(result, axis, *span)
    if selection.valid is not None:
        fill = array(default_fill(x.dtype) if fill_value is None else fill_value, x.dtype)
        valid = _per_element(selection.over_examples(selection.valid, depth), result.type.shape)
        result = where(valid, result, broadcast_to(fill, ()))
    return reshape(result, selection.shape).with_weak_type(x.weak_type)


def as_update(values: Any, dtype: np.dtype) -> Array:
    update = array(values, dtype) if type(values) is int else to_array(values)
    if isinstance(values, list | tuple | range) and is_integer(update.dtype):
        update = array(values, dtype)  # This checks that its Python integers fit.
    if is_complex(update.dtype) and not is_complex(dtype):
        raise DTypeError(
            f"cannot write {update.type} to an array of {dtype} without losing imaginary parts.",
            "Make the array complex first, or write values.real.",
        )
    return with_dtype(update, dtype)


def _fitted(update: Array, shape: Shape) -> Array:
    """`update` under `shape`. As in NumPy, it may have extra leading axes of size 1."""
    extra = max(update.ndim - len(shape), 0)
    if all(dim == 1 for dim in update.type.shape[:extra]):
        update = reshape(update, update.type.shape[extra:])
    return broadcast_to(update, shape)


def _flat_positions(update: Array, indices: Sequence[Array]) -> tuple[Array, list[Array]]:
    """A scatter's operands, with the positions along one axis."""
    count = indices[0].type.size
    rows = reshape(update, (count, *update.type.shape[indices[0].ndim :]))
    return rows, [reshape(index, (count,)) for index in indices]


def _set_valid(x: Array, update: Array, indices: Sequence[Array], valid: Array) -> Array:
    """Overwrite in the `valid` positions, at a cost that does not grow with the size of `x`."""
    update = where(_per_element(valid, update.type.shape), update, gather(x, *indices))
    if valid.ndim:  # The other positions repeat the last valid one, which nothing may overwrite.
        update, (valid, *indices) = _flat_positions(update, [valid, *indices])
        turn = Iota(valid.type.size)()
        turn = where(valid, turn, reduce_with(maximum, where(valid, turn, 0), [0]))
        update, indices = gather(update, turn), [gather(index, turn) for index in indices]
    return Scatter()(x, update, *indices)


def _in_turn(
    x: Array, combine: Callable[..., Array], update: Array, indices: Sequence[Array], valid: Any
) -> Array:
    """Combine one position after the other, so that a repeated index sees the earlier result."""

    def step(_: Array, current: list[Array], row: list[Array]) -> Any:
        new, wanted, *place = row
        old = gather(current[0], *place)
        return [Scatter()(current[0], where(wanted, combine(old, new), old), *place)], (), ()

    wanted = full(indices[0].type.with_dtype(bool), True) if valid is None else valid
    rows, others = _flat_positions(update, [wanted, *indices])
    return loop(step, rows.type.shape[0], [x], [rows, *others]).carries[0]


def scattered(
    x: Array,
    update: Array,
    indices: Sequence[Array],
    valid: Array | None,
    combine: Any,
    unique: bool,
    is_apart: bool,
    is_sorted: bool = False,
) -> Array:
    """`x` with `combine(old, update)` at the `valid` ones of `indices`, which are all in range.

    `unique` promises that the valid indices differ, and `is_apart` that all do. `is_sorted` is a
    hint that equal indices are neighbours.
    """
    is_apart = is_apart or (unique and valid is None)
    if isinstance(combine, Primitive):
        if valid is not None:
            neutral = -0.0 if combine == add else combine.identity(x.dtype)  # type: ignore[attr-defined]
            update = where(_per_element(valid, update.type.shape), update, neutral)
        return Scatter(combine, is_apart, is_sorted=is_sorted)(x, update, *indices)
    if combine is not None:
        if not (unique or is_apart):
            return _in_turn(x, combine, update, indices, valid)
        update = combine(gather(x, *indices), update)
    if valid is None:
        return Scatter(None, is_apart)(x, update, *indices)
    if not is_apart:
        return _set_valid(x, update, indices, valid)
    update = where(_per_element(valid, update.type.shape), update, gather(x, *indices))
    return Scatter(None, True)(x, update, *indices)


def _scatter(
    x: Array, selection: Selection, update: Array, combine: Any, unique: bool, is_sorted: bool
) -> Array:
    depth = selection.depth()
    source, indices = reshape(x, selection.source), selection.indices(depth)
    update = reshape(update, (*selection.positions(depth), *selection.source[depth:]))
    valid = None if selection.valid is None else selection.over_examples(selection.valid, depth)

    def written() -> Array:
        is_apart = product(selection.block) == 1
        return scattered(source, update, indices, valid, combine, unique, is_apart, is_sorted)

    return reshape(_unless_empty(selection, written, lambda: source), x.type.shape)


def write(
    x: Array,
    index: Any,
    values: Any,
    combine: Any = None,
    mode: Any = None,
    wraps: bool = True,
    is_sorted: bool = False,
) -> Array:
    """`x` with `values`, or `combine(old, values)`, at `index`.

    `combine` is a primitive that `Scatter` can differentiate, or any elementwise function.
    """
    weak, x = x.weak_type, x.with_weak_type(False)
    update, mode = as_update(values, x.dtype), _mode(mode)
    if combine is None and wraps and is_computed(x) and is_computed(update):
        with suppress(*_REFUSALS):
            contents = x.contents.copy()
            contents[_for_numpy(index)] = update.contents
            return Array(contents, x.type, weak)
    entries = entries_of(index)
    mask = entries[0] if len(entries) == 1 and is_mask(entries[0]) else None
    if mask is not None and mask.ndim + update.ndim <= x.ndim and combine in (None, add):
        # Every selected row gets the same values, so their number is not needed.
        mask = _per_element(fitted_mask(mask, x.type.shape[: mask.ndim]), x.type.shape)
        update = broadcast_to(update, x.type.shape)
        return where(mask, update if combine is None else add(x, update), x).with_weak_type(weak)
    selection = Selection(x.type.shape, entries, mode, wraps)
    update = _fitted(update, selection.shape)
    if not selection.is_window:
        distinct = all(is_mask(entry) for entry in entries if isinstance(entry, Array))
        unique = distinct or product(selection.block) == 1
        result = _scatter(x, selection, update, combine, unique, is_sorted)
    elif selection.depth():
        window = selection.window()
        update = reshape(update, window[1])
        update = update if combine is None else combine(Slice(*window)(x), update)
        result = UpdateSlice(*window)(x, update)
    else:
        update = reshape(update, x.type.shape)
        result = update if combine is None else combine(x, update)
    return result.with_weak_type(weak)
