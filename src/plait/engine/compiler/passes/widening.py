"""The step of `simplify` after which compiled code only moves and converts 16-bit floats."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.engine.base.dtypes import FLOAT32
from plait.engine.base.state import using
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.core.widening import apply_widened, needs_widening, widened
from plait.engine.ir.kinds import is_half
from plait.engine.primitives.indexing import Scatter, gather, is_cheap_to_widen
from plait.engine.primitives.ordering.sorting import SearchSorted, Sort
from plait.engine.primitives.shapes import reshape, zeros


def widen(trace: Any, primitive: Any, operands: Sequence[Array]) -> Sequence[Array] | None:
    """The results, computed in float32; `None` if there is no arithmetic on 16-bit floats."""
    if needs_widening(primitive, operands):
        return apply_widened(trace, primitive, operands)
    if isinstance(primitive, Scatter) and primitive.combine and is_half(operands[0].dtype):
        with using(trace):
            return [_widened_scatter(primitive, *operands)]
    return None


def _widened_scatter(scatter: Scatter, x: Array, updates: Array, *indices: Array) -> Array:
    """Of a large array, only the elements that are updated get a total in float32."""
    overwrite = scatter.replace(combine=None)
    if scatter.unique or indices[0].type.size == 1:
        return overwrite(x, scatter.combine(gather(x, *indices), updates), *indices)
    if is_cheap_to_widen(x.type.shape, updates.type.shape):
        return scatter(widened(x), widened(updates), *indices).astype(x.dtype)
    positions = indices[0]
    for index, extent in zip(indices[1:], x.type.shape[1:], strict=False):
        positions = positions * size_array(extent) + index
    # Updates of one element share a slot: the rank of its position.
    count = positions.type.size
    slots = SearchSorted()(*Sort()(reshape(positions, [count])), positions)
    totals = zeros(x.type.with_shape([count, *x.type.shape[len(indices) :]]).with_dtype(FLOAT32))
    totals = overwrite(totals, widened(gather(x, *indices)), slots)
    totals = scatter(totals, widened(updates), slots)
    return overwrite(x, gather(totals, slots).astype(x.dtype), *indices)
