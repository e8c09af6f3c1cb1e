"""Elementwise work on one small array, with its elements side by side in SIMD vectors.

Gathering scalars into a vector takes time, so it is done only for costly functions. Cheap ones
join in where their operands are vectors already, or lie in memory.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.compiler.costs import equation_work
from plait.compiler.frames import Context
from plait.kernel import memory
from plait.kernel.code import current
from plait.kernel.runs import packed_form, pieces
from plait.kernel.scalars import Scalar, constant_vector, from_lanes, lane_numbers, lane_of, spread
from plait.primitives.elementwise import Elementwise

_FEWEST_ELEMENTS = 4
_COSTLY = 10  # Operations an element.


def _at_hand(context: Context, k: int, start: int, width: int) -> Any:
    """Elements of operand `k` as a vector, if that is free."""
    view = context.frame.unchanging.get(context.equation.operands[k])
    if not context.operand_types[k].ndim:
        return context.registers(k)[()]
    if view is not None and view.is_dense:
        return view.restride([view.size], [1])[start + lane_numbers(width)]
    elements = context.registers(k).flat[start : start + width]
    if all(x.constant is not None for x in elements):
        return constant_vector(elements)
    return packed_form(elements)


def packed(context: Context) -> Any:
    """The result in registers, or `NotImplemented` if it is better computed scalar by scalar."""
    operation, function = context.equation.operation, current.module.function
    if not isinstance(operation, Elementwise) or operation.can_fail or function.lanes > 1:
        return NotImplemented
    (type,) = context.result_types
    size = type.estimated_size
    if size < 2 or {x.dtype.kind for x in (type, *context.operand_types)} != {"f"}:
        return NotImplemented
    is_costly = equation_work(context.equation) >= _COSTLY * size
    if not is_costly and size < _FEWEST_ELEMENTS:
        return NotImplemented
    width, starts = pieces(size, memory.lanes_for(type.dtype))
    operands = range(len(context.operand_types))
    vectors = [[_at_hand(context, k, start, width) for k in operands] for start in starts]
    is_free = not any(x is None for piece in vectors for x in piece)
    if not (is_free or is_costly):
        return NotImplemented
    result = np.empty(size, object)
    for start, piece in zip(starts, vectors, strict=True):
        gathered = [
            from_lanes(context.registers(k).flat[start : start + width]) if x is None else x
            for k, x in enumerate(piece)
        ]
        function.lanes = width  # Only now, since operands may have had to be loaded.
        value = operation.emit(*gathered)
        function.lanes = 1
        if not isinstance(value, Scalar):
            break
        result[start : start + width] = [lane_of(spread(value, width), k) for k in range(width)]
    return result.reshape(type.shape) if isinstance(value, Scalar) else NotImplemented
