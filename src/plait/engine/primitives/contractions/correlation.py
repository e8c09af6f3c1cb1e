"""Sliding sums of products. Transposed as windows, they would take a copy of the signal a tap."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.base.state import using
from plait.engine.core.array import Array
from plait.engine.core.primitive import Linear, Primitive, Sample, not_linear
from plait.engine.core.traces import EAGER
from plait.engine.ir import ArrayType, Dim
from plait.engine.primitives.arithmetic import add, add_cotangents
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.contractions.windows import Windows
from plait.engine.primitives.shapes import all_mapped, broadcast, move_axis, reshape, zeros
from plait.engine.primitives.slices import Slice, UpdateSlice, reversed_along


class Correlation(Primitive):
    """The sum of `x[..., i + j] * kernel[..., j]` over `j`, wherever the kernel fits.

    `i` and `j` index the last `rank` axes, which are static. Both operands share the others.
    """

    rank: int

    def _core(self, x: Any) -> tuple[Any, ...]:
        return x.shape[x.ndim - self.rank :]

    def _window(self, x: ArrayType, starts: Sequence[int], core: Sequence[int]) -> tuple[Any, ...]:
        stack = x.shape[: x.ndim - self.rank]
        return (*[0] * len(stack), *starts), (*stack, *core), (1,) * x.ndim

    def result_type(self, x: ArrayType, kernel: ArrayType) -> ArrayType:
        counts = [n - taps + 1 for n, taps in zip(self._core(x), self._core(kernel), strict=True)]
        return x.with_shape((*x.shape[: x.ndim - self.rank], *counts))

    def evaluate(self, x: np.ndarray, kernel: np.ndarray) -> Any:
        with using(EAGER):
            return self._by_windows(Array(x), Array(kernel)).contents

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        (x, kernel), (dx, d_kernel) = primals, tangents
        return add_cotangents(
            None if dx is None else self(dx, kernel),
            None if d_kernel is None else self(x, d_kernel),
        )

    def transpose(self, cotangent: Array, x: Any, kernel: Any) -> Sequence[Array | None]:
        if not isinstance(x, Linear):
            return None, self(x, cotangent)
        if isinstance(kernel, Linear):
            raise not_linear(self)
        margins, counts = [taps - 1 for taps in self._core(kernel.type)], self._core(cotangent.type)
        room = [count + 2 * margin for count, margin in zip(counts, margins, strict=True)]
        blank = zeros(x.type.with_shape(self._window(x.type, margins, room)[1]))
        padded = UpdateSlice(*self._window(x.type, margins, counts))(blank, cotangent)
        flipped = reduce(reversed_along, range(kernel.ndim - self.rank, kernel.ndim), kernel)
        return self(padded, flipped), None

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Array:
        return self(*all_mapped(batch_size, mapped, operands))

    def _by_windows(self, x: Array, kernel: Array) -> Array:
        first, counts = x.ndim - self.rank, self._core(self.result_type(x.type, kernel.type))
        for axis, extents in enumerate(zip(counts, self._core(kernel.type), strict=True), first):
            x = move_axis(Windows(axis, extents, (1, 1))(x), axis + 1, x.ndim)
        return Dot(first, self.rank)(x, kernel)

    def simplify(self, producer: Any, x: Array, kernel: Array) -> Array:
        return self.in_parts(x, kernel)

    def in_parts(self, x: Array, kernel: Array) -> Array:
        """With few taps it is a stencil, whose results fill the SIMD lanes."""
        type, taps = self.result_type(x.type, kernel.type), self._core(kernel.type)
        if math.prod(taps) > min(tuning.MOST_UNROLLED_TAPS, math.prod(self._core(type))):
            return self._by_windows(x, kernel)
        first = x.ndim - self.rank

        def term(tap: tuple[int, ...]) -> Array:
            weight = Slice(*self._window(kernel.type, tap, [1] * self.rank))(kernel)
            weight = broadcast(reshape(weight, type.shape[:first]), type.shape, range(first))
            return Slice(*self._window(x.type, tap, self._core(type)))(x) * weight

        return reduce(add, map(term, np.ndindex(*taps)))

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(1), "f64[n,70] f64[n,5]"),
            Sample(cls(1), "c128[9] c128[7]"),
            Sample(cls(2), "f32[12,9] f32[3,2]"),
        ]
