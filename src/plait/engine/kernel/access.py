"""Loads and stores, of one element or of one in each lane."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.ir import BOOL, INDEX
from plait.engine.ir.kinds import is_complex
from plait.engine.kernel.builder import current
from plait.engine.kernel.instructions import INT32, NO_VALUE, POINTER, UNCHANGING, Instruction
from plait.engine.kernel.scalars import (
    Complex,
    Scalar,
    call,
    constant,
    convert,
    from_lanes,
    lane_of,
    lift,
    pure,
    real_dtype,
    shuffle,
    spread,
)

BYTE = np.dtype(np.uint8)


def offset_pointer(base: Scalar, offset: Any, dtype: np.dtype) -> Scalar:
    offset = lift(offset)
    if offset.constant == 0:
        return base
    return pure("offset", POINTER, base, offset, detail=dtype.itemsize, lanes=offset.lanes)


def load_vector(pointer: Scalar, dtype: np.dtype, lanes: int, *mask: Scalar) -> Scalar:
    return current.module.function.ordered(Scalar("load", dtype, lanes, (pointer, *mask)))


def load_unchanging(base: Scalar, position: int, dtype: np.dtype) -> Scalar:
    """A word that stays as it is while the function runs, and so can be loaded again anywhere."""
    pointer = offset_pointer(base, position, INDEX)
    return current.module.function.ordered(Scalar("load", dtype, 1, (pointer,), UNCHANGING))


def store_vector(pointer: Scalar, value: Scalar, *mask: Scalar) -> None:
    current.module.function.effect(Instruction("store", NO_VALUE, 1, (pointer, value, *mask)))


def prefetch(pointer: Scalar) -> None:
    """Start to load a line into the second-level cache. Any address is harmless."""
    for_reading, locality, is_data = (constant(k, INT32) for k in (0, 2, 1))
    call("llvm.prefetch.p0", None, pointer, for_reading, locality, is_data)


def _addresses(base: Scalar, offset: Scalar, dtype: np.dtype) -> Scalar:
    """One address if the lanes' elements are adjacent, and otherwise one for each lane."""
    are_adjacent = offset.first is not None and offset.step == 1
    return offset_pointer(base, offset.first if are_adjacent else offset, dtype)


def load(base: Scalar, offset: Any, dtype: np.dtype) -> Any:
    """The element `offset` places after `base`."""
    offset, function = lift(offset), current.module.function
    if is_complex(dtype):
        return Complex(*(load(base, offset * 2 + part, real_dtype(dtype)) for part in (0, 1)))
    if dtype == BOOL:
        return ~load(base, offset, BYTE).equals(0)
    lanes, step = offset.lanes, offset.step
    if lanes == 1:
        return load_vector(offset_pointer(base, offset, dtype), dtype, 1)
    if function.mask is not None:
        return load_vector(_addresses(base, offset, dtype), dtype, lanes, function.mask)
    if offset.first is None or not 0 < abs(step) <= tuning.WIDEST_SHUFFLED_STRIDE:
        return from_lanes([load(base, lane_of(offset, lane), dtype) for lane in range(lanes)])
    lowest = min(0, step * (lanes - 1))
    pointer = offset_pointer(base, offset.first + lowest, dtype)
    if step == 1:
        return load_vector(pointer, dtype, lanes)
    # Two whole halves that overlap reach no further than the last lane's element.
    span = abs(step) * (lanes - 1) + 1
    half = 1 << (span - 1).bit_length() - 1
    low = load_vector(pointer, dtype, half)
    high = load_vector(offset_pointer(pointer, span - half, dtype), dtype, half)
    places = [step * lane - lowest for lane in range(lanes)]
    return shuffle(low, [p if p < half else p + 2 * half - span for p in places], high)


def store(base: Scalar, offset: Any, value: Any) -> None:
    """Write an element. Lanes that share an address write in order."""
    offset, function = lift(offset), current.module.function
    whole = offset.first is not None and offset.step == 1 and function.mask is None
    if isinstance(value, Complex):
        if whole:
            lanes, value = offset.lanes, spread(value, offset.lanes)
            order = [lane + part * lanes for lane in range(lanes) for part in (0, 1)]
            pointer = offset_pointer(base, offset.first, value.dtype)
            store_vector(pointer, shuffle(value.real, order, value.imag))
        else:
            store(base, offset * 2, value.real)
            store(base, offset * 2 + 1, value.imag)
        return
    if value.dtype == BOOL:
        value = convert(value, BYTE)
    lanes = max(offset.lanes, value.lanes)
    if lanes == 1 or whole:
        store_vector(offset_pointer(base, lane_of(offset, 0), value.dtype), spread(value, lanes))
    elif function.mask is None:
        for lane in range(lanes):
            store(base, lane_of(offset, lane), lane_of(value, lane))
    else:
        places = _addresses(base, spread(offset, lanes), value.dtype)
        store_vector(places, spread(value, lanes), function.mask)
