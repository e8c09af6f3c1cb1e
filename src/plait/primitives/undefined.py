"""NaN in the derivative of a value that has none, or none that can be computed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.core.array import Array
from plait.core.primitive import Linear, Sample
from plait.kernel.scalars import select
from plait.primitives.elementwise import Elementwise, for_operand
from plait.primitives.shapes import broadcast


class _Masked(Elementwise):
    """Its operands are a mask and a value."""

    def result_dtype(self, *dtypes: np.dtype) -> np.dtype:
        return super().result_dtype(dtypes[1])

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def unmasked(x: Array) -> Array:
            return cls()(x.real > 9, x)

        return [Sample(unmasked, "f64[n]"), Sample(unmasked, "c64[n,2]")]


class SpoiledTangent(_Masked):
    """A tangent, with NaN under the mask. A cotangent of zero stays zero: its entry is unused."""

    is_cotangent: bool = False

    def evaluate(self, mask: np.ndarray, x: np.ndarray) -> Any:
        return np.where(mask & (x != 0) if self.is_cotangent else mask, x * np.nan, x)

    def emit(self, mask: Any, x: Any) -> Any:
        return select(mask & ~x.equals(0) if self.is_cotangent else mask, x * np.nan, x)

    def term(self, position: int, tangent: Array, result: Array, mask: Array, x: Array) -> Array:
        return self(mask, tangent)

    def transpose(self, cotangent: Array, mask: Array, x: Linear) -> Sequence[Array | None]:
        return None, for_operand(SpoiledTangent(not self.is_cotangent)(mask, cotangent), x)


class WithoutSlope(_Masked):
    """The identity, whose derivatives are NaN under the mask."""

    def evaluate(self, mask: np.ndarray, x: np.ndarray) -> Any:
        return np.where(mask, x, x)

    def term(self, position: int, tangent: Array, result: Array, mask: Array, x: Array) -> Array:
        return SpoiledTangent()(mask, tangent)

    def transpose(self, cotangent: Array, mask: Array, x: Linear) -> Sequence[Array | None]:
        return None, for_operand(cotangent, x)

    def simplify(self, producer: Any, mask: Array, x: Array) -> Array:
        return broadcast(x, max(mask.type.shape, x.type.shape, key=len))


without_slope = WithoutSlope()
