"""Which maps run in SIMD lanes although their steps have arrays in memory.

Each lane then has its own copy of every such array, interleaved with those of the other lanes.
Rows are copied into that form and out of it, which only a factorization repays: its own loops are
too short and too dependent on each other to fill a vector.
"""

from __future__ import annotations

from plait.engine import tuning
from plait.engine.compiler.analysis.costs import runs_in_lanes
from plait.engine.compiler.analysis.nests import Nest
from plait.engine.ir import Equation, Program
from plait.engine.primitives.indexing import Scatter, ScatterRuns
from plait.engine.primitives.linalg.base import OnMatrices
from plait.engine.primitives.reductions import Cumulative
from plait.engine.primitives.slices import Concatenate, UpdateSlice


def _can_interleave(equation: Equation) -> bool:
    operation = equation.operation
    if any(x.type.variables for x in (*equation.operands, *equation.results)):
        return False
    if any(x.type.estimated_size > tuning.LARGEST_INTERLEAVED for x in equation.results):
        return False
    if operation.is_view or runs_in_lanes(equation):
        return True
    if isinstance(operation, Nest):  # Lanes that stop one by one would need masks.
        is_counted = isinstance(operation.length, int) and not operation.joined
        return is_counted and all(map(_can_interleave, operation.body.equations))
    if isinstance(operation, Concatenate | Cumulative | Scatter | UpdateSlice):
        return not isinstance(operation, ScatterRuns)
    return operation.lowers_in_lanes(*[x.type for x in equation.operands])


def _needs_outer_lanes(body: Program) -> bool:
    """Whether it has a factorization in memory, outside any map that is interleaved itself."""
    for equation in body.equations:
        operation = equation.operation
        if isinstance(operation, OnMatrices) and not runs_in_lanes(equation):
            return True
        lacks_lanes = isinstance(operation, Nest) and not interleaves(operation)
        if lacks_lanes and _needs_outer_lanes(operation.body):
            return True
    return False


def interleaves(nest: Nest) -> bool:
    is_short = isinstance(nest.length, int) and nest.length < tuning.FEWEST_INTERLEAVED_STEPS
    if is_short or not nest.is_independent:
        return False
    if (key := (interleaves, nest.captured, nest.carried)) not in nest.body.derived:
        own = (*nest.body.inputs[nest.captured :], *nest.body.outputs)
        nest.body.derived[key] = (
            _needs_outer_lanes(nest.body)
            and all(x.type.is_small for x in nest.carry_inputs)
            and not any(x.type.variables for x in own)
            and all(x.type.estimated_size <= tuning.LARGEST_INTERLEAVED for x in own)
            and all(map(_can_interleave, nest.body.equations))
        )
    return nest.body.derived[key]
