"""Elementwise work on one small array, with its elements side by side in SIMD vectors.

Gathering scalars into a vector takes time, so it is done only for costly functions. Cheap ones
join in where their operands are vectors already, or lie in memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine.compiler.analysis.costs import equation_work
from plait.engine.compiler.lowering.frames import Context
from plait.engine.kernel import control
from plait.engine.kernel.code import current
from plait.engine.kernel.runs import packed_form, packed_parts
from plait.engine.kernel.scalars import Scalar, constant_vector, from_lanes, lane_numbers, lane_of
from plait.engine.primitives.elementwise import Elementwise

_FEWEST_ELEMENTS = 4
_COSTLY = 10  # Operations an element.


def _gathered(elements: Any) -> Scalar:
    vector = packed_form(elements)
    return from_lanes(elements) if vector is None else vector


def _at_hand(context: Context, k: int, part: range) -> Any:
    """Elements of operand `k` as a vector, if that is free."""
    view = context.frame.unchanging.get(context.equation.operands[k])
    if not context.operand_types[k].ndim:
        return context.registers(k)[()]
    if view is not None and view.is_dense:
        return view.restride([view.size], [1])[part.start + lane_numbers(len(part))]
    elements = context.registers(k).ravel()[part]
    if len(part) > 1 and all(x.constant is not None for x in elements):
        return constant_vector(elements)
    return packed_form(elements)


def packed(context: Context) -> Any:
    """The result in registers, or `NotImplemented` if it is better computed scalar by scalar."""
    operation, function = context.equation.operation, current.module.function
    if not isinstance(operation, Elementwise) or operation.can_fail or function.lanes > 1:
        return NotImplemented
    (type,) = context.result_types
    size, kinds = type.estimated_size, {x.dtype.kind for x in (type, *context.operand_types)}
    is_costly = kinds == {"f"} and equation_work(context.equation) >= _COSTLY * size
    if "c" in kinds or size < (2 if is_costly else _FEWEST_ELEMENTS):
        return NotImplemented
    parts, operands = packed_parts(size), range(len(context.operand_types))
    vectors = [[_at_hand(context, k, part) for k in operands] for part in parts]
    # Gathering one operand costs no more than taking another one apart.
    has_vector = any(x is not None and x.lanes > 1 and x.scope is not None for x in vectors[0])
    if not is_costly and sum(x is None for x in vectors[0]) > has_vector:
        return NotImplemented
    result = np.empty(size, object)
    for part, found in zip(parts, vectors, strict=True):
        arguments = [
            _gathered(context.registers(k).ravel()[part]) if x is None else x
            for k, x in enumerate(found)
        ]
        function.lanes = len(part)  # Only now, since operands may have had to be loaded.
        value = operation.emit(*arguments)
        function.lanes = 1
        if value is NotImplemented:
            return value
        result[part] = [lane_of(value, lane) for lane in range(len(part))]
    return result.reshape(type.shape)


def loop_in_vectors(
    count: Any, step: control.Step, state: Sequence[Any], runs: Sequence[range], work: int
) -> list[Any]:
    """`control.loop`, with the scalars in each of `runs` passed from step to step packed."""
    if current.module.function.lanes > 1:
        return control.loop(count, step, state, work)
    groups = [
        run[part.start : part.stop]
        for run in runs
        if len(run) >= _FEWEST_ELEMENTS and isinstance(state[run.start], Scalar)
        for part in packed_parts(len(run))
    ]
    groups += [range(k, k + 1) for k in sorted(set(range(len(state))).difference(*groups))]

    def pack(scalars: Any) -> list[Any]:
        return [_gathered(scalars[group.start : group.stop]) for group in groups]

    def unpack(vectors: Sequence[Any]) -> list[Any]:
        pairs = zip(groups, vectors, strict=True)
        scalars = {k: lane_of(x, lane) for group, x in pairs for lane, k in enumerate(group)}
        return [scalars[k] for k in range(len(state))]

    return unpack(control.loop(count, lambda i, *s: pack(step(i, *unpack(s))), pack(state), work))
