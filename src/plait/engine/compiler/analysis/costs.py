"""Estimates of work, in scalar operations, and which loop bodies can run in SIMD lanes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.compiler.analysis.cuts import is_all_small
from plait.engine.compiler.analysis.nests import Nest
from plait.engine.control.cond import Cond
from plait.engine.core.sizes import SizeValue
from plait.engine.ir import ArrayType, Equation, Program
from plait.engine.ir.types import estimate
from plait.engine.kernel import memory
from plait.engine.kernel.builder import building
from plait.engine.kernel.instructions import POINTER
from plait.engine.kernel.scalars import parameter
from plait.engine.kernel.target import Target
from plait.engine.kernel.views import Buffer, View
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.indexing import Gather
from plait.engine.primitives.linalg.spectral import NeedsFinite
from plait.engine.primitives.ordering.sorting import SearchSorted
from plait.engine.primitives.shapes import Reshape

# Work decides how sums are chunked, which must not vary from one machine to the next.
_ANY_CPU = Target("", "", "", vector_bytes=32, has_fma=True)


@lru_cache(maxsize=4096)
def _unrolled_size(primitive: Any, types: tuple[ArrayType, ...]) -> int | None:
    """The work that `unroll` generates, or `None` if it declines these types."""
    with building(_ANY_CPU) as module:
        views = [View(Buffer(), parameter(POINTER), type.dtype, type.shape) for type in types]
        operands = list(map(memory.in_registers, views))
        loads = len(module.function.body.instructions)
        if primitive.unroll(*operands) is NotImplemented:
            return None
        weights = [
            tuning.WORK_PER_DIVISION if x.op in ("div", "udiv") or x.detail == "sqrt" else 1
            for x in module.function.body.walk()
            if x.op not in ("branch", "loop", "exit_unless", "fail_if")
        ]
        return sum(weights) - loads


@lru_cache(maxsize=1024)
def element_work(operation: Elementwise, dtypes: tuple[np.dtype, ...]) -> int | None:
    return _unrolled_size(operation, tuple(ArrayType((), dtype) for dtype in dtypes))


def _probe(equation: Equation) -> int | None:
    operation = equation.operation
    if isinstance(operation, Elementwise):
        return element_work(operation, tuple([x.type.dtype for x in equation.operands]))
    return _unrolled_size(operation, tuple([x.type for x in equation.operands]))


def equation_work(equation: Equation) -> int:
    operation = equation.operation
    if isinstance(operation, Nest):
        steps = (
            tuning.ASSUMED_WHILE_STEPS if operation.length is None else estimate([operation.length])
        )
        return steps * work(operation.body)
    if operation.subprograms:
        return max(map(work, operation.subprograms))
    if operation.calls_python:
        return tuning.CALLBACK_WORK
    if operation.is_view or isinstance(operation, Gather):
        return 1
    if isinstance(operation, Elementwise):
        return equation.results[0].type.estimated_size * (
            _probe(equation) or tuning.CALLBACK_WORK // 100
        )
    if isinstance(operation, SearchSorted):
        table, queries = (x.type.estimated_size for x in equation.operands)
        return queries * table.bit_length() * tuning.WORK_PER_BISECTION
    if is_all_small(equation) and (size := _probe(equation)) is not None:
        return size
    if isinstance(operation, NeedsFinite):
        matrices = equation.operands[0].type
        order = min(estimate([dim]) for dim in matrices.shape[-2:])
        return matrices.estimated_size * (order + tuning.ITERATION_WORK_PER_ELEMENT)
    types = [x.type for x in equation.operands[operation.updates_in_place :]]
    if not operation.updates_in_place:
        types += [x.type for x in equation.results]
    largest = max(types, key=lambda type: type.estimated_size, default=None)
    if largest is None:
        return 1
    # Products and factorizations take about one more factor of their shorter side.
    is_cubic = largest.ndim > 1 and operation.is_costly(*[x.type for x in equation.operands])
    side = min(estimate([dim]) for dim in largest.shape) if is_cubic else 2
    return (
        largest.estimated_size * max(2, side // 4)
        + bool(largest.variables) * tuning.WORK_BETWEEN_POLLS // 64
    )


def work(program: Program) -> int:
    if work not in program.derived:
        moved = sum(x.type.estimated_size for x in program.outputs if x.type.is_small)
        program.derived[work] = 1 + moved + sum(map(equation_work, program.equations))
    return program.derived[work]


def runs_in_lanes(equation: Equation) -> bool:
    operation = equation.operation
    small_results = all(var.type.is_small for var in equation.results)
    if isinstance(operation, Nest):
        stacks = len(operation.body.outputs) > operation.carried
        has_own_lanes = operation.is_independent and suits_lanes(operation.body)
        return small_results and not (stacks or has_own_lanes) and suits_lanes(operation.body)
    if isinstance(operation, Cond):
        return small_results and all(map(suits_lanes, operation.branches))
    if isinstance(operation, Gather | SizeValue):
        return True
    if isinstance(operation, SearchSorted):
        return small_results
    if is_all_small(equation):
        return operation.is_view or _probe(equation) is not None
    return operation.is_view and not isinstance(operation, Reshape)  # A reshape may copy.


def suits_lanes(body: Program) -> bool:
    """Whether it computes only in registers, so that SIMD lanes can each run it."""
    if suits_lanes not in body.derived:
        small = all(x.type.is_small for x in body.outputs)
        body.derived[suits_lanes] = small and all(map(runs_in_lanes, body.equations))
    return body.derived[suits_lanes]


def element_types(body: Program) -> Iterator[ArrayType]:
    yield from (x.type for x in body.outputs)
    yield from (x.type for equation in body.walk() for x in equation.operands)
