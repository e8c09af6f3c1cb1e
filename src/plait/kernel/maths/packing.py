"""Long scalar functions of small arrays, with the elements side by side in SIMD lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait.kernel.code import current
from plait.kernel.memory import lanes_for, tabulate
from plait.kernel.scalars import Complex, from_lanes, lane_of, real_dtype


def _packed(values: Sequence[Any]) -> Any:
    if all(value is values[0] for value in values):
        return values[0]
    if isinstance(values[0], Complex):
        return Complex(_packed([z.real for z in values]), _packed([z.imag for z in values]))
    return from_lanes(values)


def _in_one_vector(function: Callable[..., Any], rows: list[tuple[Any, ...]]) -> list[Any]:
    code = current.module.function
    code.lanes = 1 << (len(rows) - 1).bit_length()
    padded = rows + rows[-1:] * (code.lanes - len(rows))
    result = function(*map(_packed, zip(*padded, strict=True)))
    code.lanes = 1
    return [lane_of(result, lane) for lane in range(len(rows))]


def side_by_side(function: Callable[..., Any], operands: Sequence[np.ndarray]) -> np.ndarray:
    """`function` of each element of arrays in registers, with one copy of its code for a vector."""
    operands = np.broadcast_arrays(*operands)
    rows = list(zip(*(x.flat for x in operands), strict=True))
    if len(rows) < 2 or current.module.function.lanes > 1:
        results = [function(*row) for row in rows]
    else:
        width, results = lanes_for(real_dtype(rows[0][0].dtype)), []
        for start in range(0, len(rows), width):
            results += _in_one_vector(function, rows[start : start + width])
    return tabulate((len(rows),), lambda index: results[index[0]]).reshape(operands[0].shape)
