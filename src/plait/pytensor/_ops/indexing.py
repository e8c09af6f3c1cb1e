"""Reading and updating parts of arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, Failure
from plait.engine.base.lists import merge, separate
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.ir import BOOL, INDEX, Dim
from plait.engine.ir.kinds import is_bool, is_integer
from plait.engine.primitives.checks import require
from plait.numpy._selections import Selection, entries_of
from plait.pytensor._rules import Site, translate_plainly, translates
from plait.pytensor._stretching import stretched, stretched_together
from plait.pytensor._values import cast

translate_plainly({"Nonzero": pnp.nonzero})


@translates("MakeSlice", takes_handles=True)
def make_slice(site: Site, *bounds: Array | None) -> slice:
    return slice(*bounds)


def _index(op: Any, operands: Sequence[Any]) -> list[Any]:
    """The index as NumPy takes it. `idx_list` has a placeholder for each operand, in order."""
    rest = iter(operands)

    def filled(entry: Any) -> Any:
        if isinstance(entry, slice):
            return slice(*map(filled, (entry.start, entry.stop, entry.step)))
        return None if entry is None else next(rest)

    def static(entry: Any) -> Any:
        is_index = isinstance(entry, Array) and not entry.ndim and is_integer(entry.dtype)
        return int(entry) if is_index and entry.is_known() else entry

    placeholders = getattr(op, "idx_list", None)
    return list(map(static, operands if placeholders is None else map(filled, placeholders)))


_ZERO_STEP = Failure(ArgumentError, "the step of a slice cannot be zero.")


def _positions(part: slice, extent: Dim) -> Array:
    """What a slice selects, when even the sign of its step is known only at run time."""
    step, length = cast(part.step, INDEX), size_array(extent)
    require(step != 0, _ZERO_STEP)
    first, last = pnp.where(step > 0, 0, length - 1), pnp.where(step > 0, length, -1)

    def clamped(bound: Array | None, default: Array) -> Array:
        if bound is None:
            return default
        bound = cast(bound, INDEX)
        bound = pnp.where(bound < 0, bound + length, bound)
        return pnp.clip(bound, pnp.minimum(first, last), pnp.maximum(first, last))

    return pnp.arange(clamped(part.start, first), clamped(part.stop, last), step)


def _strided_part(x: Array, index: list[Any]) -> tuple[Any, list[Any]] | None:
    """For the first slice with a run-time step: an index that does its work, and what is left."""
    axis = 0
    for k, entry in enumerate(index):
        if isinstance(entry, slice) and entry.step is not None and not entry.step.is_known():
            chosen = (*[slice(None)] * axis, _positions(entry, x.type.shape[axis]))
            return chosen, [*index[:k], slice(None), *index[k + 1 :]]
        is_mask = isinstance(entry, Array) and is_bool(entry.dtype)
        axis += entry.ndim if is_mask else entry is not None
    return None


def _read(x: Array, index: list[Any]) -> Array:
    strided = _strided_part(x, index)
    return x[tuple(index)] if strided is None else _read(x[strided[0]], strided[1])


def _lined_up(site: Site, index: list[Any]) -> list[Any]:
    """`index`, whose arrays of integers broadcast against each other as they do in NumPy."""
    is_listed = [isinstance(x, Array) and x.dtype != BOOL for x in index]
    others, arrays = separate(is_listed, index)
    return merge(is_listed, others, stretched_together(site, arrays))


def _write(site: Site, x: Array, index: list[Any], update: Array) -> Array:
    if (strided := _strided_part(x, index)) is not None:
        chosen, rest = strided
        return x.at[chosen].set(_write(site, x[chosen], rest, update))
    op, place = site.op, x.at[tuple(index)]
    if update.type.variables:
        update = stretched(site, update, Selection(x.type.shape, entries_of(tuple(index))).shape)
    if op.set_instead_of_inc:
        return place.set(update)
    if getattr(op, "ignore_duplicates", False):
        return place.set(place.get() + update)
    return place.add(update)


@translates("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1")
def subtensor(site: Site, x: Array, *operands: Any) -> Array:
    return _read(x, _lined_up(site, _index(site.op, operands)))


@translates("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1")
def update_subtensor(site: Site, x: Array, update: Array, *operands: Any) -> Array:
    return _write(site, x, _lined_up(site, _index(site.op, operands)), cast(update, x.dtype))


@translates("Choose")
def choose(site: Site, selectors: Array, choices: Array) -> Array:
    pair = stretched_together(site, [selectors, pnp.zeros(choices.shape[1:], bool)])
    selectors, choices = (
        pnp.broadcast_arrays(*pair)[0],
        stretched(site, choices, pair[1].type.shape),
    )
    lined_up = pnp.expand_dims(choices, range(1, selectors.ndim + 2 - choices.ndim))
    return pnp.take_along_axis(
        lined_up,
        cast(selectors, INDEX)[None],
        0,
        site.op.mode,
        None,
        wrap_negative_indices=site.op.mode == "wrap",
    )[0]


@translates("PermuteRowElements")
def permute_rows(site: Site, x: Array, order: Array) -> Array:
    x, order = pnp.broadcast_arrays(*stretched_together(site, [x, order]))
    if site.op.inverse:
        return pnp.put_along_axis(pnp.zeros_like(x), order, x, -1, inplace=False)
    return pnp.take_along_axis(x, order, -1)


@translates("ExtractDiag")
def diagonal(site: Site, x: Array) -> Array:
    return pnp.diagonal(x, site.op.offset, site.op.axis1, site.op.axis2)


@translates("FillDiagonal")
def fill_diagonal(site: Site, x: Array, value: Array) -> Array:
    return pnp.fill_diagonal(x, cast(value, x.dtype), inplace=False)


@translates("FillDiagonalOffset")
def fill_offset_diagonal(site: Site, x: Array, value: Array, offset: Array) -> Array:
    rows, columns = map(pnp.arange, x.shape)
    return pnp.where(rows[:, None] + cast(offset, INDEX) == columns, cast(value, x.dtype), x)


@translates("BatchedDiag")
def diagonal_matrices(site: Site, x: Array) -> Array:
    return pnp.where(pnp.eye(x.shape[-1], dtype=bool), x[..., None], 0)
