"""Tridiagonal systems."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.scipy_extensions import lapack
from plait.engine.core.array import Array
from plait.engine.core.primitive import Sample
from plait.engine.cpu import libraries
from plait.engine.kernel import control, memory
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import add_cotangents
from plait.engine.primitives.dims import at_least_zero
from plait.engine.primitives.linalg.base import OnColumns
from plait.engine.primitives.linalg.matrices import smaller
from plait.engine.primitives.shapes import broadcast, zeros
from plait.engine.primitives.slices import UpdateSlice, axis_window, slice_axis


def _shifted(x: Array, axis: int, by: int, weights: Array | None = None) -> Array:
    """`weights[i] * x[i - by]` along `axis` for `by` of 1 or -1, and zero beyond the end."""
    n = x.type.shape[axis]
    count, second = at_least_zero(n - 1), smaller(n, 1)
    source, target = (0, second) if by > 0 else (second, 0)
    part = slice_axis(x, axis, source, count)
    if weights is not None:
        part = part * slice_axis(weights, axis, target, count)
    return UpdateSlice(*axis_window(x.type.shape, axis, target, count))(zeros(x.type), part)


class TridiagonalSolve(OnColumns):
    """`x` with `below[i] x[i-1] + middle[i] x[i] + above[i] x[i+1] == b[i]`; NaN if singular."""

    core_rank: ClassVar[int] = 1

    def evaluate_one(self, *operands: np.ndarray) -> np.ndarray:
        below, middle, above, b = operands
        if len(b) == 1:
            return b / middle[0] if middle[0] != 0 else b * np.nan
        *_, x, info = lapack("gtsv", b.dtype)(below[1:], middle, above[:-1], b.reshape(len(b), -1))
        return b * np.nan if info else x.reshape(b.shape)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        *bands, residual = tangents
        for band, by in zip(bands, (1, 0, -1), strict=True):
            if band is not None:
                weights = broadcast(-band, result.type.shape, range(band.ndim))
                term = _shifted(result, band.ndim - 1, by, weights) if by else weights * result
                residual = add_cotangents(residual, term)
        return self(*primals[:-1], residual)

    def transposed_map(self, cotangent: Array, below: Array, middle: Array, above: Array) -> Array:
        last = middle.ndim - 1
        return self(_shifted(above, last, 1), middle, _shifted(below, last, -1), cotangent)

    def lower_one(self, below: View, middle: View, above: View, b: View, x: View) -> None:
        n, nan = x.shape[0], libraries.not_a_number(x.dtype)
        below, middle, above = map(memory.duplicate, (below, middle, above))
        memory.copy(x, b)
        columns = x.restride([n, math.prod(x.shape[1:])], [1, n])
        bands = (below.along(0, 1, n - 1), middle, above)
        failed = libraries.lapack(
            "gtsv", x.dtype, *columns.shape, *bands, *libraries.with_stride(columns)
        )
        control.branch(failed, lambda: libraries.fill(x, nan), rare=True)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def function(below: Array, middle: Array, above: Array, b: Array) -> Array:
            return cls()(below, middle + 8, above, b)

        return [
            Sample(function, "f64[n] f64[n] f64[n] f64[n,2]"),
            Sample(function, "c128[2,n] c128[2,n] c128[2,n] c128[2,n]"),
        ]
