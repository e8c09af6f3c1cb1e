"""A product and a sum with one rounding."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.core.array import Array
from plait.engine.kernel.scalars import builtin
from plait.engine.primitives.elementwise import Elementwise


class FusedMultiplyAdd(Elementwise):
    arity, kinds = 3, "f"

    @staticmethod
    def ufunc(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.multiply(x, y, dtype=np.longdouble) + z

    def term(self, position: int, tangent: Array, result: Array, *primals: Any) -> Array:
        return tangent if position == 2 else tangent * primals[1 - position]

    def emit(self, x: Any, y: Any, z: Any) -> Any:
        return builtin("fma", x, y, z)
