"""NaN in the derivative of a value that has none, or none that can be computed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine.core.array import Array, scalar
from plait.engine.core.primitive import Linear, Sample
from plait.engine.primitives.elementwise import Elementwise, for_operand
from plait.engine.primitives.logic import where
from plait.engine.primitives.shapes import broadcast


def undefined_where(mask: Array, change: Array) -> Array:
    """A tangent or cotangent with NaN under the mask, unless a selection leaves that entry out."""
    return change * where(mask, np.nan, scalar(1, change.dtype, weak_type=True))


class WithoutSlope(Elementwise):
    """The identity on its second operand, whose derivatives are NaN under the first."""

    def result_dtype(self, *dtypes: np.dtype) -> np.dtype:
        return super().result_dtype(dtypes[1])

    def evaluate(self, mask: np.ndarray, x: np.ndarray) -> Any:
        return np.where(mask, x, x)

    def term(self, position: int, tangent: Array, result: Array, mask: Array, x: Array) -> Array:
        return undefined_where(mask, tangent)

    def transpose(self, cotangent: Array, mask: Array, x: Linear) -> Sequence[Array | None]:
        return None, for_operand(cotangent, x)

    def simplify(self, producer: Any, mask: Array, x: Array) -> Array:
        return broadcast(x, max(mask.type.shape, x.type.shape, key=len))

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def unmasked(x: Array) -> Array:
            return cls()(x.real > 9, x)

        return [Sample(unmasked, "f64[n]"), Sample(unmasked, "c64[n,2]")]


without_slope = WithoutSlope()
