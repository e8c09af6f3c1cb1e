"""Values that Python has read while tracing, and that the program must then use as they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine.core.array import Array
from plait.engine.core.primitive import Primitive, Sample
from plait.engine.ir import ArrayType


class Pinned(Primitive):
    """The first operand, a constant, with the derivative of the second, which computes it.

    Python reads a function of constants through NumPy, and compiled code could round it another
    way. Then a mask's count, which Python has taken as a size, would not match the mask.
    """

    exact_kinds, takes_halves = "biufc", True

    def result_type(self, value: ArrayType, computed: ArrayType) -> ArrayType:
        return value

    def evaluate(self, value: np.ndarray, computed: np.ndarray) -> np.ndarray:
        return value

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return tangents[1]

    def simplify(self, producer: Any, value: Array, computed: Array) -> Array:
        return value

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda x: cls()(x, x), "f64[n]")]
