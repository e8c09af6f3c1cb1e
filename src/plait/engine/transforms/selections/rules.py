"""How each first-order primitive passes masks on.

A rule takes the primitive and its operands, of which some are `Change`s, and gives its results.
"""

from __future__ import annotations

from functools import reduce, singledispatch
from typing import Any, TypeGuard

import numpy as np

from plait.engine.core.array import Array, Constant
from plait.engine.core.primitive import Primitive, apply
from plait.engine.primitives.arithmetic import Add, Divide, Multiply, Subtract, add, maximum
from plait.engine.primitives.contractions.masked_products import MaskedDot
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.conversions import MakeComplex
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.indexing import Gather, Scatter
from plait.engine.primitives.kinks import PoleProduct
from plait.engine.primitives.linalg.base import OnMatrices
from plait.engine.primitives.logic import Where
from plait.engine.primitives.reductions import Cumulative, Reduce
from plait.engine.primitives.shapes import Broadcast, broadcast
from plait.engine.primitives.slices import Concatenate, UpdateSlice
from plait.engine.transforms.selections import masks
from plait.engine.transforms.selections.changes import Change, as_change, raw_of, value_of
from plait.engine.transforms.selections.masks import NOTHING, Mask


def _results(primitive: Primitive, operands: Any, kept: Any = lambda result: None) -> Any:
    """`primitive` of the operands' values. `kept` gives the mask of each inexact result."""
    results = [
        Change(x, kept(x), is_clean=False) if x.type.is_inexact else x
        for x in apply(primitive, list(map(value_of, operands)))
    ]
    return results if primitive.multiple_results else results[0]


def _varies(mask: Mask) -> TypeGuard[Array]:
    return mask is not None and mask.ndim > 0


def _any_along(mask: Mask, axes: Any) -> Mask:
    return masks.computed(Reduce(maximum, axes), mask) if _varies(mask) and axes else mask


def _spread(mask: Mask, result: Array, axes: Any) -> Mask:
    """A mask along `axes` of `result`, as one for all of its elements."""
    return broadcast(mask, result.type.shape, axes) if _varies(mask) else mask


def mixing(primitive: Primitive, *operands: Any, shared_rank: int = 0) -> Any:
    """For a linear map that mixes the elements of its operands, except along the first axes."""
    kept = reduce(
        masks.either,
        [
            _any_along(x.kept, tuple(range(shared_rank, x.raw.ndim)))
            for x in operands
            if isinstance(x, Change)
        ],
    )
    return _results(primitive, operands, lambda result: _spread(kept, result, range(shared_rank)))


@singledispatch
def with_changes(primitive: Primitive, *operands: Any) -> Any:
    if primitive.is_view:
        return _moving(primitive, *operands)
    if primitive.is_linear and (axes := primitive.axes(operands[0].raw.type)):
        return mixing(primitive, *operands, shared_rank=[*axes.operands[0], None].index(None))
    return _results(primitive, operands)  # It may not be linear, so everything counts.


@with_changes.register
def _on_matrices(primitive: OnMatrices, *operands: Any) -> Any:
    if type(primitive).transpose is Primitive.transpose:
        return _results(primitive, operands)
    return mixing(primitive, *operands, shared_rank=primitive.stack_rank(raw_of(operands[0]).type))


@with_changes.register(Gather)
def _moving(primitive: Primitive, x: Change, *indices: Array) -> Change:
    kept = x.kept
    if isinstance(primitive, Broadcast) and _varies(kept):
        kept = primitive(kept)  # Worked out now, it would become a large constant.
    elif _varies(kept):
        kept = masks.computed(primitive, kept, *indices)
    return Change(primitive(x.raw, *indices), kept, x.is_clean)


@with_changes.register
def _elementwise(primitive: Elementwise, *operands: Any) -> Any:
    if not primitive.is_linear:
        return _results(primitive, operands)
    result = primitive(operands[0].raw)
    if not result.type.is_inexact:
        return _results(primitive, operands)
    return Change(result, operands[0].kept, operands[0].is_clean)


def _keeps_zero(factor: Any) -> bool:
    if isinstance(factor, Change):
        return factor.is_clean
    return isinstance(factor, Constant) and bool(np.isfinite(factor.contents) and factor.contents)


@with_changes.register(Multiply)
@with_changes.register(Divide)
@with_changes.register(PoleProduct)
def _scaling(primitive: Elementwise, x: Any, y: Any) -> Any:
    if isinstance(y, Change) and (isinstance(x, Change) or isinstance(primitive, Divide)):
        return _results(primitive, (x, y))
    kept = (x if isinstance(x, Change) else y).kept
    return Change(primitive(raw_of(x), raw_of(y)), kept, _keeps_zero(x) and _keeps_zero(y))


def _widened(x: Change, kept: Mask, *others: Array, is_clean: bool) -> Change:
    """`x.raw` in the shape of an elementwise result."""
    shape = max((y.type.shape for y in (x.raw, *others)), key=len)
    return Change(broadcast(x.raw, shape), kept, is_clean)


@with_changes.register(Add)
@with_changes.register(Subtract)
@with_changes.register(MakeComplex)
def _adding(primitive: Elementwise, *operands: Any) -> Change:
    x, y = map(as_change, operands)
    if masks.are_same(x.kept, y.kept):
        return Change(primitive(x.raw, y.raw), x.kept, x.is_clean and y.is_clean)
    for term, other in ((x, y), (y, x)):
        if primitive == add and other.kept is NOTHING:
            return _widened(term, term.kept, other.raw, is_clean=term.is_clean)
    return Change(primitive(x.value(), y.value()), masks.either(x.kept, y.kept))


@with_changes.register
def _choosing(primitive: Where, condition: Array, *operands: Any) -> Change:
    x, y = map(as_change, operands)
    if x.kept is NOTHING or y.kept is NOTHING:
        chosen = masks.settled(condition)
        side, other = (x, y) if y.kept is NOTHING else (y, x)
        kept = masks.both(chosen if side is x else masks.negation(chosen), side.kept)
        return _widened(side, kept, condition, other.raw, is_clean=False)
    kept = x.kept
    if not masks.are_same(x.kept, y.kept):
        sides = (masks.EVERYTHING if side.kept is None else side.kept for side in (x, y))
        kept = masks.computed(primitive, condition, *sides)
    return Change(primitive(condition, x.raw, y.raw), kept, x.is_clean and y.is_clean)


def _assembled(primitive: Any, on_masks: Any, parts: Any, *indices: Array) -> Change:
    parts = list(map(as_change, parts))
    kept = parts[0].kept
    if _varies(kept) or not all(masks.are_same(kept, x.kept) for x in parts):
        kept = masks.computed(on_masks, *(x.mask() for x in parts), *indices)
    return Change(primitive(*(x.value() for x in parts), *indices), kept)


@with_changes.register(Concatenate)
@with_changes.register(UpdateSlice)
def _joining(primitive: Primitive, *operands: Any) -> Change:
    return _assembled(primitive, primitive, operands)


@with_changes.register
def _scattering(primitive: Scatter, x: Any, updates: Any, *indices: Array) -> Any:
    if primitive.combine is None:
        return _assembled(primitive, primitive, (x, updates), *indices)
    if primitive.combine != add or as_change(x).kept is None:
        return _results(primitive, (x, updates, *indices))
    return _assembled(primitive, Scatter(maximum, primitive.unique), (x, updates), *indices)


@with_changes.register(Reduce)
@with_changes.register(Cumulative)
def _summing(primitive: Any, x: Change) -> Any:
    if primitive.combine != add:
        return _results(primitive, [x])
    if not _varies(x.kept):
        return Change(primitive(x.raw), x.kept, x.is_clean)
    on_masks = Reduce(maximum, primitive.over) if isinstance(primitive, Reduce) else primitive
    kept = masks.computed(on_masks.replace(combine=maximum), x.kept)
    return Change(primitive(x.value()), kept)


@with_changes.register
def _multiplying(primitive: Dot, *operands: Any) -> Any:
    x, y, *earlier = primitive.factors_and_masks(operands)
    if isinstance(x, Change) and isinstance(y, Change):
        return _results(primitive, operands)
    is_left = isinstance(x, Change)
    change, batch, summed = x if is_left else y, primitive.batch_rank, primitive.summed_rank
    if not _varies(change.kept):
        return _multiplying_all_or_none(primitive, operands, change)
    first = change.raw.ndim - summed if is_left else batch
    kept = _any_along(change.kept, tuple(range(first, first + summed)))
    left, right = (
        masks.written_out(
            masks.both(change.kept if side is change else None, old), raw_of(side).type.shape
        )
        for side, old in zip((x, y), earlier, strict=True)
    )
    result = MaskedDot(*primitive.parameters)(value_of(x), left, value_of(y), right)
    free = change.raw.ndim - batch - summed
    start = batch if is_left else result.ndim - free
    return Change(result, _spread(kept, result, [*range(batch), *range(start, start + free)]))


def _multiplying_all_or_none(primitive: Dot, operands: Any, change: Change) -> Change:
    """The selection goes on the factors or on the product, whichever is smaller."""
    raw = list(map(raw_of, operands))
    size = primitive.result_type(*[x.type for x in raw]).estimated_size
    if change.kept is None or size <= sum(x.type.estimated_size for x in raw):
        return Change(primitive(*raw), change.kept, is_clean=False)
    factors = [Change(x, change.kept, False).value() if x.type.is_inexact else x for x in raw]
    return Change(primitive(*factors), change.kept)
