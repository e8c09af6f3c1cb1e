"""Reading a small table in registers, at another position in each SIMD lane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.engine import tuning
from plait.engine.kernel.builder import current
from plait.engine.kernel.scalars import Scalar, convert, from_lanes, lane_of, select, shuffle


def can_look_up(table: Any) -> bool:
    """Whether all lanes share the table, and a vector holds enough of it."""
    if not all(isinstance(x, Scalar) and x.lanes == 1 for x in table):
        return False
    itemsize = table[0].dtype.itemsize
    is_wide = itemsize >= 4 and current.module.target.vector_bytes >= 8 * itemsize
    return is_wide and len(table) >= tuning.SHORTEST_PERMUTED_TABLE


def looked_up(table: Sequence[Scalar], index: Scalar) -> Scalar:
    """`table[index]`. LLVM makes one permutation of the reads from each vector of entries."""
    width = min(index.lanes, current.module.target.vector_bytes // table[0].dtype.itemsize)
    if index.lanes > width:
        half = index.lanes // 2
        low, high = (looked_up(table, shuffle(index, range(k, k + half))) for k in (0, half))
        return shuffle(low, range(index.lanes), high)
    index = convert(index, f"i{table[0].dtype.itemsize}")
    places, result = index & (width - 1), None
    for start in range(0, len(table), width):
        entries = from_lanes([table[min(start + k, len(table) - 1)] for k in range(width)])
        found = from_lanes([lane_of(entries, lane_of(places, lane)) for lane in range(width)])
        result = found if result is None else select(index >= start, found, result)
    return result  # type: ignore[return-value]
