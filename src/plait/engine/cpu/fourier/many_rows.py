"""The transforms of many rows, one in each SIMD lane, so that no butterfly needs a shuffle.

A batch of rows is gathered into work memory, transformed in place by decimation in frequency, and
scattered to the result. Tables say where each number of a row lies in the work memory. They undo
the scrambled order of the frequencies, and turn the transform into its inverse.

A real row of even length is transformed as a complex one of half the length. Two real rows never
share a transform, since each would then take on the other's rounding errors and NaNs.

Each step is a function of run-time sizes, which all transforms of a program share.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.engine import tuning
from plait.engine.cpu.fourier.butterflies import PRIMES, butterfly, factors, real_turns, roots
from plait.engine.ir.kinds import is_complex
from plait.engine.kernel import control, memory
from plait.engine.kernel.access import load, offset_pointer, prefetch, store
from plait.engine.kernel.functions import shared
from plait.engine.kernel.instructions import INT32
from plait.engine.kernel.runs import load_runs, store_runs
from plait.engine.kernel.scalars import (
    Complex,
    Scalar,
    constant,
    convert,
    fused_product,
    lane_numbers,
    lesser,
    lift,
    quotient,
    real_dtype,
)
from plait.engine.kernel.tasks import in_chunks
from plait.engine.kernel.views import View, plain, same

_WORK_PER_POINT = 16


class _Vectors(NamedTuple):
    """The kind of work memory. It alternates between vectors of real and of imaginary parts."""

    dtype: np.dtype
    lanes: int

    def part(self, work: Scalar, number: Any) -> Scalar:
        return load(self._at(work, number), lane_numbers(self.lanes), self.dtype)

    def set_part(self, work: Scalar, number: Any, value: Any) -> None:
        store(self._at(work, number), lane_numbers(self.lanes), lift(value, self.dtype))

    def _at(self, work: Scalar, number: Any) -> Scalar:
        return offset_pointer(work, number * self.lanes, self.dtype)

    def point(self, work: Scalar, number: Any) -> Scalar:
        return self._at(work, 2 * number)

    def read(self, point: Scalar) -> Complex:
        return Complex(self.part(point, 0), self.part(point, 1))

    def write(self, point: Scalar, value: Complex) -> None:
        self.set_part(point, 0, value.real)
        self.set_part(point, 1, value.imag)

    def factor(self, table: Scalar, number: Any) -> Complex:
        return Complex(*(load(table, 2 * number + part, self.dtype) for part in (0, 1)))


def _entry(table: Scalar, number: Any) -> Scalar:
    return convert(load(table, number, INT32), np.int64)


def _pass(kind: _Vectors, radix: int, work: Scalar, count: Any, gap: Any, turns: Any) -> None:
    """Split each of `count` transforms into `radix` of the length `gap`."""

    def step(first: Scalar, j: Any) -> None:
        points = [kind.point(first, j)]
        for _ in range(radix - 1):
            points.append(kind.point(points[-1], gap))
        for k, value in enumerate(butterfly([kind.read(point) for point in points])):
            if k and turns is not None:
                own = offset_pointer(turns, j * (2 * (radix - 1)), kind.dtype)
                value = fused_product(value, kind.factor(own, k - 1))
            kind.write(points[k], value)

    def split(number: Any) -> None:
        first = kind.point(work, number * (gap * radix))
        control.loop(gap, lambda j: step(first, j))

    control.loop(count, split)


def _untangle(
    kind: _Vectors, work: Scalar, half: Any, places: Scalar, turns: Scalar, scale: Scalar
) -> None:
    """Go between a real row's spectrum and that of its pairs of samples. See `real_turns`."""

    def step(k: Any) -> None:
        low, high = (kind.point(work, _entry(places, i)) for i in (k, half - k))
        a, b = kind.read(low), kind.read(high).conjugate()
        mean, turned = (a + b) * scale, fused_product(a - b, kind.factor(turns, k))
        kind.write(high, (mean - turned).conjugate())
        kind.write(low, mean + turned)

    control.loop((half >> 1) + 1, step)


def _move_run(
    kind: _Vectors,
    is_store: bool,
    work: Scalar,
    parts: Sequence[Scalar],
    rows: Scalar,
    offsets: Scalar,
) -> None:
    """Move the numbers that start at `rows + offsets` in each lane to or from these `parts`."""
    if is_store:
        store_runs(rows, offsets, [kind.part(work, part) for part in parts])
        return
    for part, value in zip(parts, load_runs(rows, offsets, len(parts), kind.dtype), strict=True):
        kind.set_part(work, part, value)


def _move_rows(
    kind: _Vectors,
    is_store: bool,
    work: Scalar,
    table: Scalar,
    count: Scalar,
    first: Scalar,
    stride: Scalar,
    last_lane: Scalar,
    width: int,
) -> None:
    """For rows without gaps, which are transposed `width` numbers at a time."""
    offsets = lesser(lane_numbers(kind.lanes), last_lane) * stride

    def step(k: Any) -> None:
        start = lesser(k * width, count - width)
        parts = [_entry(offset_pointer(table, start, INT32), i) for i in range(width)]
        _move_run(kind, is_store, work, parts, offset_pointer(first, start, kind.dtype), offsets)

    control.repeat(lambda k: k * width < count, step)


def _move_columns(
    kind: _Vectors,
    is_store: bool,
    work: Scalar,
    table: Scalar,
    count: Scalar,
    first: Scalar,
    stride: Scalar,
    width: int,
) -> None:
    """For rows that lie side by side, and whose elements are `width` numbers each."""

    def step(k: Any) -> None:
        parts = [_entry(table, k * width + i) for i in range(width)]
        rows = offset_pointer(first, k * stride, kind.dtype)
        for vector in range(width):  # The CPU cannot foresee a later batch across such strides.
            ahead = (tuning.FFT_BATCHES_AHEAD * width + vector) * kind.lanes
            prefetch(offset_pointer(rows, ahead, kind.dtype))
        if width > 1:
            _move_run(kind, is_store, work, parts, rows, lane_numbers(kind.lanes) * width)
        elif is_store:
            kind.set_part(rows, 0, kind.part(work, parts[0]))
        else:
            kind.set_part(work, parts[0], kind.part(rows, 0))

    control.repeat(lambda k: k * width < count, step)


def _radices(length: int) -> list[int]:
    """Few passes, and few kinds of them. The last is the largest, as it needs no twiddles."""
    primes = factors(length, PRIMES)
    twos = primes.count(2)
    fours = -twos % 3 if twos > 1 else 0
    even = [2] if twos == 1 else [4] * fours + [8] * ((twos - 2 * fours) // 3)
    return sorted(primes[twos:] + even)


def _table(values: np.ndarray, dtype: Any = INT32) -> Scalar:
    if is_complex(values.dtype):
        values = np.stack([values.real, values.imag], -1)
    return memory.table(values.astype(dtype)).pointer


def _both_parts(places: np.ndarray) -> np.ndarray:
    return (2 * places[:, None] + np.arange(2)).ravel()


class _Plan:
    """For one batch. `source` and `target` are matrices with a row for each transform."""

    def __init__(self, source: View, target: View, inverse: bool, lanes: int) -> None:
        self.kind, self.inverse = _Vectors(real_dtype(source.dtype), lanes), inverse
        self.is_real = source.dtype != target.dtype
        length = (target if inverse else source).shape[-1]
        self.is_halved = self.is_real and length % 2 == 0
        self.points = points = length // 2 if self.is_halved else length
        self.radices = _radices(points)
        # Where each frequency ends up: its digits are reversed. A halved row has one more point.
        places = np.arange(points).reshape(self.radices).T.ravel()
        self.places = np.append(places[-np.arange(points)] if inverse else places, points)
        self.loaded = self._parts(np.arange(points + 1), source)
        self.stored = self._parts(self.places, target)

    def _parts(self, places: np.ndarray, side: View) -> np.ndarray:
        """Which vector of the work memory holds each real number of a row."""
        if is_complex(side.dtype):
            return _both_parts(places[: side.shape[-1]])
        return _both_parts(places[:-1]) if self.is_halved else 2 * places[:-1]

    def _move(self, is_store: bool, work: Scalar, rows: View, last_lane: Any) -> None:
        parts, width = self.stored if is_store else self.loaded, 1 + is_complex(rows.dtype)
        common = self.kind, is_store, work, _table(parts), constant(len(parts)), rows.pointer
        if same(rows.strides[1], 1):
            at_once = min(self.kind.lanes, 1 << len(parts).bit_length() - 1)
            stride = lift(rows.strides[0] * width)
            shared(_move_rows, _move_rows, *common, stride, lift(last_lane), at_once)
        else:
            shared(_move_columns, _move_columns, *common, lift(rows.strides[1] * width), width)

    def _untangle(self, work: Scalar, places: np.ndarray) -> None:
        kind, half = self.kind, self.points
        turns = _table(real_turns(half, self.inverse)[: half // 2 + 1], kind.dtype)
        scale = constant(1 if self.inverse else 0.5, kind.dtype)
        shared(_untangle, _untangle, kind, work, constant(half), _table(places), turns, scale)

    def _complete_input(self, work: Scalar) -> None:
        """Make a complex row of the real one, or of its half spectrum."""
        kind, points = self.kind, self.points

        def mirror(k: Any) -> None:
            value = kind.read(kind.point(work, k + 1))
            kind.write(kind.point(work, points - 1 - k), value.conjugate())

        if self.inverse:
            kind.set_part(work, 1, 0)
            if self.is_halved:
                kind.set_part(work, 2 * points + 1, 0)
                self._untangle(work, np.arange(points + 1))
            else:
                control.loop(points // 2, mirror)
        elif not self.is_halved:
            control.loop(points, lambda k: kind.set_part(work, 2 * k + 1, 0))

    def run(self, work: Scalar, source: View, target: View, last_lane: Any) -> None:
        kind, gap = self.kind, self.points
        self._move(False, work, source, last_lane)
        if self.is_real:
            self._complete_input(work)
        for radix in self.radices:
            count, gap = constant(self.points // gap), gap // radix
            turns = roots(np.outer(np.arange(gap), np.arange(1, radix)), gap * radix)
            rest = (constant(gap), _table(turns, kind.dtype)) if gap > 1 else (1, None)
            shared(_pass, _pass, kind, radix, work, count, *rest)
        if self.is_halved and not self.inverse:
            kind.write(kind.point(work, self.points), kind.read(work))
            self._untangle(work, self.places)
        self._move(True, work, target, last_lane)


def is_movable(stack: View) -> bool:
    """Whether a stack of matrices has rows without gaps, or enough rows side by side."""
    count = stack.shape[1]
    are_many = isinstance(count, int) and count >= tuning.FEWEST_FFT_ROWS
    return same(stack.strides[2], 1) or (are_many and same(stack.strides[1], 1))


def may_overwrite(stack: View) -> bool:
    """Whether the result may replace it, because no two batches overlap."""
    count = stack.shape[1]
    return isinstance(count, int) and count % memory.lanes_for(real_dtype(stack.dtype)) == 0


def transform(source: View, target: View, inverse: bool) -> None:
    """Transform the rows of a stack of matrices. Both views must be `is_movable`."""
    matrices, count, _ = source.shape
    lanes = memory.lanes_for(real_dtype(source.dtype))
    fills_lanes = isinstance(count, int)
    while fills_lanes and lanes > max(count, 2):
        lanes //= 2
    fills_lanes = fills_lanes and count >= lanes
    plan = _Plan(source, target, inverse, lanes)
    per_matrix = quotient(count + (lanes - 1), lanes)
    total, work_each = plain(matrices * per_matrix), plan.points * lanes * _WORK_PER_POINT

    def batches(start: Any, number: Any) -> None:
        work = memory.empty([plan.points + 1, 2, lanes], plan.kind.dtype).pointer

        def batch(k: Any) -> None:
            matrix = 0 if same(matrices, 1) else quotient(start + k, per_matrix)
            first = (start + k - matrix * per_matrix) * lanes
            # The last batch overlaps the one before it, or else repeats its last row.
            first = lesser(first, count - lanes) if fills_lanes else first
            before, after = (x.at(matrix).along(0, first, lanes) for x in (source, target))
            plan.run(work, before, after, lanes - 1 if fills_lanes else count - 1 - first)

        control.loop(number, batch, work=work_each)

    in_chunks(total, -(-tuning.FFT_WORK_PER_TASK // work_each), batches)
