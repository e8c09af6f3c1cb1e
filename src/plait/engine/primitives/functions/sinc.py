"""`sin(t) / t` and its derivatives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from plait.engine.core.array import Array
from plait.engine.core.primitive import Sample
from plait.engine.ir.kinds import is_complex
from plait.engine.kernel import maths
from plait.engine.kernel.scalars import constant, select
from plait.engine.primitives.kinks import Even


def _radius(order: int) -> float:
    """Inside it the recurrence would cancel, and outside it the series would."""
    return 0.5 + 0.4 * order


@cache
def _series(order: int, tolerance: float) -> list[float]:
    """Taylor coefficients of every other power of `t`, from the highest that matters."""
    coefficients: list[float] = []
    power = order % 2
    while power < 2 or _radius(order) ** power / math.factorial(power) > tolerance:
        sign = (-1) ** ((power + order) // 2)
        coefficients.append(sign / (math.factorial(power) * (power + order + 1)))
        power += 2
    return coefficients[::-1]


class Sinc(Even):
    """The derivative of `sin(t) / t` of some order, as accurate at and near 0 as elsewhere."""

    order: int

    def _formula(self, t: Any, one: Any, library: Any, choose: Any, is_zero: Any) -> Any:
        sine = library.sin(t)
        value = sine / t
        if not self.order:
            return choose(is_zero, one, value)
        # Differentiating t f = sin(t) k times gives t f_k + k f_(k-1) = sin_k(t).
        cosine = library.cos(t)
        for k in range(1, self.order + 1):
            value = ([sine, cosine, -sine, -cosine][k % 4] - value * k) / t
        highest, *others = _series(self.order, float(np.finfo(t.dtype).eps) / 4)
        square, series = t * t, one * highest
        for coefficient in others:
            series = series * square + coefficient
        size = t.real * t.real + t.imag * t.imag if is_complex(t.dtype) else square
        near = size < _radius(self.order) ** 2
        return choose(near, series * t if self.order % 2 else series, value)

    def evaluate(self, t: np.ndarray) -> Any:
        return self._formula(t, t.dtype.type(1), np, np.where, t == 0)

    def emit(self, t: Any) -> Any:
        return self._formula(t, constant(1, t.dtype), maths, select, t.equals(constant(0, t.dtype)))

    def even_series(self) -> tuple[float, float] | None:
        return None if self.order else (-1 / 6, 1 / 120)

    def slope(self, position: int, result: Array, t: Array) -> Array:
        return Sinc(self.order + 1)(t)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        uses = [(0, "f64"), (1, "f32"), (4, "f64"), (1, "c128")]
        return [Sample(cls(order), f"{dtype}[n]", -3.0, 3.0) for order, dtype in uses]
