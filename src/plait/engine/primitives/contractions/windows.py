"""Sliding windows, as a view. It lives here because its transpose is a loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.control.loops.staging import stage_loop
from plait.engine.core.array import Array
from plait.engine.core.primitive import Axes, Linear, Sample
from plait.engine.core.traces import dim_of
from plait.engine.ir import ArrayType, Dim
from plait.engine.ir.types import estimate
from plait.engine.kernel.views import View
from plait.engine.primitives.dims import at_least_zero
from plait.engine.primitives.shapes import Rearrangement, move_axis, or_zeros, reshape
from plait.engine.primitives.slices import Slice, UpdateSlice, axis_window, slice_axis


class Windows(Rearrangement):
    """Replace `axis` by two of `extents`, with `x[i * steps[0] + j * steps[1]]` at `(i, j)`."""

    axis: int
    extents: tuple[Dim, Dim]
    steps: tuple[int, int]

    def _replaced(self, items: Sequence[Any], pair: Sequence[Any]) -> tuple[Any, ...]:
        return (*items[: self.axis], *pair, *items[self.axis + 1 :])

    def result_type(self, x: ArrayType) -> ArrayType:
        return x.with_shape(self._replaced(x.shape, self.extents))

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        strides = self._replaced(x.strides, [x.strides[self.axis] * step for step in self.steps])
        shape = self._replaced(x.shape, self.extents)
        return np.lib.stride_tricks.as_strided(x, shape, strides, writeable=False)

    def unroll(self, x: np.ndarray) -> Any:
        i, j = np.indices(self.extents)  # type: ignore[arg-type]
        return np.take(x, i * self.steps[0] + j * self.steps[1], self.axis)

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        """Add the overlapping parts, going along the shorter of the two axes."""
        short = int(estimate(self.extents[1:]) <= estimate(self.extents[:1]))
        taps, count = self.extents[short], self.extents[not short]

        def added(total: Array, tap: Dim, part: Array) -> Array:
            start, step = tap * self.steps[short], self.steps[not short]
            window = axis_window(x.type.shape, self.axis, start, count, step)
            return UpdateSlice(*window)(total, Slice(*window)(total) + part)

        total, parts = or_zeros(x.take(), x.type), move_axis(cotangent, self.axis + short, 0)
        if isinstance(taps, int) and taps <= tuning.MOST_UNROLLED_WINDOW_TAPS:
            for tap in range(taps):
                total = added(
                    total, tap, reshape(slice_axis(parts, 0, tap, 1), parts.type.shape[1:])
                )
            return [total]

        def step(index: Array, current: list[Array], row: list[Array]) -> Any:
            return [added(current[0], dim_of(index), row[0])], (), ()

        staged = stage_loop(step, taps, [total], [parts], sums_in_any_order=True)
        return staged.run([total], [parts]).carries

    def batch(self, batch_size: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return self.replace(axis=self.axis + 1)(x)

    def axes(self, x: ArrayType) -> Axes:
        labels = range(x.ndim)
        return Axes([self._replaced(labels, [None])], [self._replaced(labels, [None, None])])

    def row(self, axes: Axes, label: int, index: Array, x: Array) -> Array:
        return self.replace(axis=self.axis - (label < self.axis))(x)

    def lower(self, context: Any, x: View) -> View:
        strides = [x.strides[self.axis] * step for step in self.steps]
        shape = self._replaced(x.shape, context.shape(self.extents))
        windows = x.restride(shape, self._replaced(x.strides, strides))
        windows.may_overlap = True
        return windows

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(1, (4, 2), (2, 3)), "f64[n,10]"),
            Sample(
                lambda x: cls(0, (at_least_zero(x.type.shape[0] - 5), 6), (1, 1))(x), "f32[n,2]"
            ),
        ]
