"""Elementwise work on one small array, with its elements side by side in SIMD vectors.

Gathering scalars into a vector takes time, so it is done only for costly functions. Cheap ones
join in where their operands are vectors already, or lie in memory.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.compiler.analysis.costs import element_work, equation_work
from plait.engine.compiler.lowering.frames import Context
from plait.engine.ir import ArrayType
from plait.engine.ir.kinds import is_complex, is_floating, kind_of
from plait.engine.kernel import control, memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.functions import is_frequent, shared_formula
from plait.engine.kernel.runs import is_long_vector, packed_form, packed_parts
from plait.engine.kernel.scalars import (
    Scalar,
    constant_vector,
    from_lanes,
    lane_numbers,
    lane_of,
    real_dtype,
)
from plait.engine.primitives.elementwise import Elementwise


def _can_be_called(operation: Elementwise, dtypes: Sequence[np.dtype]) -> bool:
    """Whether it is a formula of real numbers that is long enough to become a function."""
    work = element_work(operation, tuple(dtypes)) or 0
    if not tuning.SHORTEST_SHARED_FORMULA <= work <= tuning.LONGEST_SEGMENT_WORK:
        return False
    is_real = all(is_floating(x) for x in (*dtypes, operation.result_dtype(*dtypes)))
    return is_real and not operation.can_fail and current.module.function.mask is None


def emit_or_call(operation: Elementwise, *operands: Any) -> Any:
    """The code for one element. A long formula that a module has many times becomes a function."""
    can_be_called = _can_be_called(operation, [x.dtype for x in operands])
    if can_be_called and is_frequent(operation, tuning.FEWEST_SHARED_FORMULAS):
        return shared_formula(operation, operation.emit, *operands)
    return operation.emit(*operands)


def _gathered(elements: Any) -> Scalar:
    vector = packed_form(elements)
    if vector is None and all(x.constant is not None for x in elements):
        return constant_vector(elements)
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
    size, kinds = type.estimated_size, {kind_of(x.dtype) for x in (type, *context.operand_types)}
    is_costly = (
        kinds == {"f"} and equation_work(context.equation) >= tuning.WORK_WORTH_PACKING * size
    )
    if "c" in kinds or size < (2 if is_costly else tuning.FEWEST_PACKED_ELEMENTS):
        return NotImplemented
    parts, operands = packed_parts(size), range(len(context.operand_types))
    vectors = [[_at_hand(context, k, part) for k in operands] for part in parts]
    # Gathering one operand costs no more than taking another one apart.
    has_vector = any(x is not None and x.lanes > 1 and x.region is not None for x in vectors[0])
    if not (is_costly or is_long_vector(type)) and sum(x is None for x in vectors[0]) > has_vector:
        return NotImplemented
    result = np.empty(size, object)
    for part, found in zip(parts, vectors, strict=True):
        arguments = [
            _gathered(context.registers(k).ravel()[part]) if x is None else x
            for k, x in enumerate(found)
        ]
        function.lanes = len(part)  # Only now, since operands may have had to be loaded.
        value = emit_or_call(operation, *arguments)
        function.lanes = 1
        if value is NotImplemented:
            return value
        result[part] = [lane_of(value, lane) for lane in range(len(part))]
    return result.reshape(type.shape)


def in_a_loop(context: Context) -> Any:
    """The result in memory, if the code for each element is too long to write out for all."""
    operation, types = context.equation.operation, context.operand_types
    (type,) = context.result_types if isinstance(operation, Elementwise) else (None,)
    if type is None or type.estimated_size < tuning.FEWEST_PACKED_ELEMENTS:
        return NotImplemented
    size, each = type.estimated_size, element_work(operation, tuple([x.dtype for x in types]))
    is_long = each is not None and each * size > tuning.MOST_UNROLLED_WORK
    if not is_long or _can_be_called(operation, [x.dtype for x in types]):
        return NotImplemented
    result = memory.empty(type.shape, type.dtype)
    lines = [
        memory.dense(context.operand(k)).merged(x.ndim) if x.ndim else context.registers(k)
        for k, x in enumerate(types)
    ]

    def element(i: Any, _: Any = None) -> None:
        result.merged(type.ndim)[i] = operation.emit(*(x[i if x.ndim else ()] for x in lines))  # type: ignore[index,union-attr]

    if current.module.function.lanes > 1:
        control.loop(size, element)
    else:
        lanes = min(memory.lanes_for(real_dtype(type.dtype)), tuning.FEWEST_PACKED_ELEMENTS)
        control.vector_loop(0, size, lanes, element, repeatable=True)
    return result


class Packing:
    """How the scalars of small arrays cross the edge of a loop or a branch: alone, or in vectors.

    Long vectors are always packed. The arrays at the positions `also` are, if they are long enough.
    """

    def __init__(self, types: Sequence[ArrayType], also: Container[int] = ()) -> None:
        self.groups: list[slice] = []
        self.count = 0
        for k, type in enumerate(types):
            size = type.estimated_size
            is_worth = k in also and size >= tuning.FEWEST_PACKED_ELEMENTS
            is_worth = (is_worth and not is_complex(type.dtype)) or is_long_vector(type)
            alone = [range(i, i + 1) for i in range(size)]
            parts = packed_parts(size) if is_worth and current.module.function.lanes == 1 else alone
            self.groups += [slice(self.count + p.start, self.count + p.stop) for p in parts]
            self.count += size

    def pack(self, scalars: Sequence[Any]) -> list[Any]:
        """Scalars after those of the arrays stay as they are."""
        return [*(_gathered(scalars[group]) for group in self.groups), *scalars[self.count :]]

    def unpack(self, vectors: Sequence[Any]) -> list[Any]:
        scalars = []
        for group, x in zip(self.groups, vectors, strict=False):
            width = group.stop - group.start
            scalars += [lane_of(x, lane) for lane in range(width)] if width > 1 else [x]
        return [*scalars, *vectors[len(self.groups) :]]
