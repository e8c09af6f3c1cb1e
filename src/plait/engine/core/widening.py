"""float16 and bfloat16 are storage types: an operation computes in float32, and rounds its result.

Eager calls, differentiation and the compiler all apply this one rule, so only the primitives that
have `takes_halves` ever meet such operands.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.engine.base.dtypes import FLOAT32
from plait.engine.base.state import using
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_half


def needs_widening(primitive: Any, operands: Sequence[Any]) -> bool:
    for x in operands:
        if is_half(x.type.dtype):
            return not primitive.takes_halves
    return False


def widened(x: Array) -> Array:
    return x.astype(FLOAT32) if is_half(x.dtype) else x


def apply_widened(trace: Any, primitive: Any, operands: Sequence[Array]) -> list[Array]:
    types = primitive.result_type(*[x.type for x in operands])
    types = types if primitive.multiple_results else [types]
    with using(trace):
        results = trace.apply(primitive, list(map(widened, operands)))
        return [x.astype(type.dtype) for x, type in zip(results, types, strict=True)]
