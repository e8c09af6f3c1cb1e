"""Loads and stores, of one element or of one in each lane."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from plait.ir import BOOL
from plait.kernel.code import Value, current
from plait.kernel.scalars import (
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
_LONGEST_INTERLEAVED_RUN = 6


def offset_pointer(base: Scalar, offset: Any, dtype: np.dtype) -> Scalar:
    offset = lift(offset)
    if offset.constant == 0:
        return base
    text = f"getelementptr [{dtype.itemsize} x i8], ptr {{1}}, {offset.llvm_type} {{0}}"
    return pure(POINTER, text, offset, base)


def _load_vector(pointer: Scalar, dtype: np.dtype, lanes: int) -> Scalar:
    text = f"load {llvm_type(dtype, lanes)}, ptr {{0}}, align {dtype.itemsize}"
    return current.module.function.ordered(Scalar(dtype, lanes, text, [pointer]))


def _store_vector(pointer: Scalar, value: Scalar) -> None:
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
        return _load_vector(offset_pointer(base, offset, dtype), dtype, 1)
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
        return _load_vector(pointer, dtype, lanes)
    # Two whole halves that overlap reach no further than the last lane's element.
    span = abs(step) * (lanes - 1) + 1
    half = 1 << (span - 1).bit_length() - 1
    low = _load_vector(pointer, dtype, half)
    high = _load_vector(offset_pointer(pointer, span - half, dtype), dtype, half)
    places = [step * lane - lowest for lane in range(lanes)]
    return shuffle(low, [p if p < half else p + 2 * half - span for p in places], high)


def interleaves(offset: Any, count: int, dtype: np.dtype) -> bool:
    """Whether the lanes have runs of `count` elements that follow one another without gaps."""
    follows = isinstance(offset, Scalar) and offset.first is not None and offset.step == count
    plain = dtype.kind in "iuf" and current.module.function.mask is None
    return follows and plain and 1 < count <= _LONGEST_INTERLEAVED_RUN


def load_runs(base: Scalar, offset: Scalar, count: int, dtype: np.dtype) -> list[Scalar]:
    """Each element of runs that `interleaves`, as a vector."""
    total = count * offset.lanes
    whole = _load_vector(offset_pointer(base, offset.first, dtype), dtype, total)
    return [shuffle(whole, range(k, total, count)) for k in range(count)]


def store_runs(base: Scalar, offset: Scalar, values: Sequence[Scalar]) -> None:
    lanes = offset.lanes
    vectors = [spread(value, lanes) for value in values]
    while len(vectors) > 2:
        pairs = zip_longest(vectors[::2], vectors[1::2])
        vectors = [shuffle(low, range(2 * low.lanes), high) for low, high in pairs]
    order = [k * lanes + lane for lane in range(lanes) for k in range(len(values))]
    pointer = offset_pointer(base, offset.first, values[0].dtype)
    _store_vector(pointer, shuffle(vectors[0], order, vectors[1]))


def store(base: Scalar, offset: Any, value: Any) -> None:
    """Write an element. Lanes that share an address write in order."""
    offset, function = lift(offset), current.module.function
    whole = offset.first is not None and offset.step == 1 and function.mask is None
    if isinstance(value, Complex):
        if whole:
            lanes, value = offset.lanes, spread(value, offset.lanes)
            order = [lane + part * lanes for lane in range(lanes) for part in (0, 1)]
            pointer = offset_pointer(base, offset.first, value.dtype)
            _store_vector(pointer, shuffle(value.real, order, value.imag))
        else:
            store(base, offset * 2, value.real)
            store(base, offset * 2 + 1, value.imag)
        return
    if value.dtype == BOOL:
        value = cast("zext", value, _BYTE)
    lanes = max(offset.lanes, value.lanes)
    if lanes == 1 or whole:
        _store_vector(offset_pointer(base, lane_of(offset, 0), value.dtype), spread(value, lanes))
    elif function.mask is None:
        for lane in range(lanes):
            store(base, lane_of(offset, lane), lane_of(value, lane))
    else:
        name, operands = _masked("store", base, spread(offset, lanes), value.dtype)
        operands.insert(0, spread(value, lanes))
        function.effect(Value("void", call_text(name, "void", operands), operands))
