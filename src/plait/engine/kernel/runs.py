"""Loads and stores of a short run of elements in each SIMD lane, by whole vectors and shuffles.

Every vector has a power of two of elements. On x86, LLVM 20 can abort on others, such as six
doubles, when it joins two parts of one.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.ir.kinds import is_bool, is_complex, is_floating
from plait.engine.kernel.access import BYTE, load_vector, offset_pointer, store_vector
from plait.engine.kernel.builder import current
from plait.engine.kernel.scalars import (
    Complex,
    Scalar,
    convert,
    lane_of,
    real_dtype,
    shuffle,
    spread,
)


def are_runs(offset: Any, count: int) -> bool:
    varies = isinstance(offset, Scalar) and offset.lanes > 1
    return varies and count > 1 and current.module.function.mask is None


def _are_interleaved(offset: Scalar, count: int) -> bool:
    return offset.first is not None and offset.step == count <= tuning.LONGEST_INTERLEAVED_RUN


def _joined(vectors: Sequence[Scalar], until: int) -> list[Scalar]:
    """Concatenate neighbours until at most `until` vectors are left."""
    while len(vectors) > until:
        pairs = zip_longest(vectors[::2], vectors[1::2])
        vectors = [shuffle(low, range(2 * low.lanes), high) for low, high in pairs]
    return list(vectors)


def pieces(count: int, lanes: int) -> tuple[int, list[int]]:
    """A width that is a power of two, and starts that cover a run. The last piece may overlap."""
    width = 1 << min(count, lanes).bit_length() - 1
    return width, [min(start, count - width) for start in range(0, count, width)]


def packed_parts(count: int) -> list[range]:
    """How a small array is divided among vectors. Every dtype gets the same, for conversions."""
    parts, start = [], 0
    while start < count:
        width = pieces(count - start, max(2, current.module.target.vector_bytes // 8))[0]
        parts.append(range(start, start := start + width))
    return parts


def is_long_vector(x: Any) -> bool:
    """Whether a small array, or its type, is worth keeping in vectors at all times."""
    is_long = len(x.shape) == 1 and x.shape[0] >= tuning.SHORTEST_ALWAYS_PACKED
    return is_long and is_floating(x.dtype)


def packed_form(elements: Any) -> Scalar | None:
    """The vector that `elements` were taken from, in order, if there is one in this function."""
    if len(elements) == 1:
        return elements[0]
    if not (isinstance(elements[0], Scalar) and elements[0].op == "extract"):
        return None
    if (vector := elements[0].operands[0]).lanes != len(elements):
        return None
    if vector.region is None or vector.region.function is not current.module.function:
        return None
    return vector if all(x is lane_of(vector, k) for k, x in enumerate(elements)) else None


def load_runs(base: Scalar, offset: Scalar, count: int, dtype: np.dtype) -> list[Any]:
    """For each place in the runs, a vector of the lanes' elements."""
    if is_complex(dtype):
        parts = load_runs(base, offset * 2, 2 * count, real_dtype(dtype))
        return list(map(Complex, parts[::2], parts[1::2]))
    if is_bool(dtype):
        return [convert(x, dtype) for x in load_runs(base, offset, count, BYTE)]
    lanes = offset.lanes
    if _are_interleaved(offset, count):
        places = [offset_pointer(base, offset.first + k * lanes, dtype) for k in range(count)]
        low, high = _joined([load_vector(place, dtype, lanes) for place in places], until=2)
        return [shuffle(low, range(k, count * lanes, count), high) for k in range(count)]
    rows = [offset_pointer(base, lane_of(offset, lane), dtype) for lane in range(lanes)]
    width, starts = pieces(count, lanes)
    elements: dict[int, Scalar] = {}
    for start in starts:
        loaded = [load_vector(offset_pointer(row, start, dtype), dtype, width) for row in rows]
        vectors = _joined(loaded, until=width)
        # Parting even from odd elements, log2(width) times, is a transposition.
        for _ in range(width.bit_length() - 1):
            pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
            vectors = [shuffle(a, range(k, 2 * lanes, 2), b) for k in (0, 1) for a, b in pairs]
        elements.update(enumerate(vectors, start))
    return [elements[k] for k in range(count)]


def store_runs(base: Scalar, offset: Scalar, values: Sequence[Any]) -> None:
    """The inverse of `load_runs`."""
    if isinstance(values[0], Complex):
        return store_runs(base, offset * 2, [part for z in values for part in (z.real, z.imag)])
    if is_bool(values[0].dtype):
        return store_runs(base, offset, [convert(x, BYTE) for x in values])
    lanes, count, dtype = offset.lanes, len(values), values[0].dtype
    values = [spread(value, lanes) for value in values]
    if _are_interleaved(offset, count):
        low, high = _joined(values, until=2)
        order = [k * lanes + lane for lane in range(lanes) for k in range(count)]
        for start in range(0, len(order), lanes):
            piece = shuffle(low, order[start : start + lanes], high)
            store_vector(offset_pointer(base, offset.first + start, dtype), piece)
        return None
    rows = [offset_pointer(base, lane_of(offset, lane), dtype) for lane in range(lanes)]
    zipped = [lane + side * lanes for lane in range(lanes) for side in (0, 1)]
    width, starts = pieces(count, lanes)
    for start in starts:
        vectors = values[start : start + width]
        for _ in range(width.bit_length() - 1):
            pairs = zip(vectors[: width // 2], vectors[width // 2 :], strict=True)
            vectors = [shuffle(a, zipped[k : k + lanes], b) for a, b in pairs for k in (0, lanes)]
        for lane, row in enumerate(rows):
            number, first = divmod(lane * width, lanes)
            piece = shuffle(vectors[number], range(first, first + width))
            store_vector(offset_pointer(row, start, dtype), piece)
