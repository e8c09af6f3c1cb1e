"""Loads and stores, of one element or of one in each lane."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.ir import BOOL
from plait.engine.kernel.code import Value, current
from plait.engine.kernel.scalars import (
    INT32,
    POINTER,
    Complex,
    Scalar,
    call_text,
    cast,
    constant,
    from_lanes,
    lane_of,
    lift,
    llvm_type,
    mangled,
    pure,
    real_dtype,
    shuffle,
    spread,
)

_BYTE = np.dtype(np.uint8)
# Up to this stride, one wide load and a shuffle beat a load for each lane.
_WIDEST_SHUFFLED_STRIDE = 4


def offset_pointer(base: Scalar, offset: Any, dtype: np.dtype) -> Scalar:
    offset = lift(offset)
    if offset.constant == 0:
        return base
    text = f"getelementptr [{dtype.itemsize} x i8], ptr {{1}}, {offset.llvm_type} {{0}}"
    return pure(POINTER, text, offset, base)


def load_vector(pointer: Scalar, dtype: np.dtype, lanes: int) -> Scalar:
    text = f"load {llvm_type(dtype, lanes)}, ptr {{0}}, align {dtype.itemsize}"
    return current.module.function.ordered(Scalar(dtype, lanes, text, [pointer]))


def store_vector(pointer: Scalar, value: Scalar) -> None:
    text = f"store {value.llvm_type} {{0}}, ptr {{1}}, align {value.dtype.itemsize}"
    current.module.function.effect(Value("void", text, [value, pointer]))


def _masked(kind: str, base: Scalar, offset: Scalar, dtype: np.dtype) -> tuple[str, list[Scalar]]:
    """The name of a masked intrinsic, and its operands for addresses, alignment and mask."""
    lanes = offset.lanes
    if offset.first is not None and offset.step == 1:
        name, pointers, suffix = kind, offset_pointer(base, offset.first, dtype), "p0"
    else:
        name = "gather" if kind == "load" else "scatter"
        pointers, suffix = offset_pointer(base, offset, dtype), f"v{lanes}p0"
    operands = [pointers, constant(dtype.itemsize, INT32), current.module.function.mask]
    return f"llvm.masked.{name}.{mangled(dtype, lanes)}.{suffix}", operands


def load(base: Scalar, offset: Any, dtype: np.dtype) -> Any:
    """The element `offset` places after `base`."""
    offset, function = lift(offset), current.module.function
    if dtype.kind == "c":
        return Complex(*(load(base, offset * 2 + part, real_dtype(dtype)) for part in (0, 1)))
    if dtype == BOOL:
        return ~load(base, offset, _BYTE).equals(0)
    lanes, step = offset.lanes, offset.step
    if lanes == 1:
        return load_vector(offset_pointer(base, offset, dtype), dtype, 1)
    if function.mask is not None:
        name, operands = _masked("load", base, offset, dtype)
        operands.append(spread(constant(0, dtype), lanes))
        text = call_text(name, llvm_type(dtype, lanes), operands)
        return function.ordered(Scalar(dtype, lanes, text, operands))
    if offset.first is None or not 0 < abs(step) <= _WIDEST_SHUFFLED_STRIDE:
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
        value = cast("zext", value, _BYTE)
    lanes = max(offset.lanes, value.lanes)
    if lanes == 1 or whole:
        store_vector(offset_pointer(base, lane_of(offset, 0), value.dtype), spread(value, lanes))
    elif function.mask is None:
        for lane in range(lanes):
            store(base, lane_of(offset, lane), lane_of(value, lane))
    else:
        name, operands = _masked("store", base, spread(offset, lanes), value.dtype)
        operands.insert(0, spread(value, lanes))
        function.effect(Value("void", call_text(name, "void", operands), operands))
