"""Discrete Fourier transforms, which SciPy computes. Neither direction is normalised."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.core.array import Array, scalar
from plait.core.dtypes import complex_dtype
from plait.core.errors import DTypeError, ShapeError
from plait.core.primitive import Linear, Primitive, Sample
from plait.core.sizes import size_array
from plait.ir import ArrayType, Dim
from plait.kernel.scalars import real_dtype
from plait.primitives.arithmetic import multiply
from plait.primitives.conversions import conjugate
from plait.primitives.logic import bitwise_or, equal, where
from plait.primitives.shapes import broadcast, iota


class _Transform(Primitive):
    """A transform of the last `rank` axes, none of which is empty."""

    rank: int
    inverse: bool
    is_linear: ClassVar[bool] = True

    def _compute(self, name: str, x: np.ndarray, length: Any = None) -> np.ndarray:
        import scipy.fft

        name, norm = (f"i{name}", "forward") if self.inverse else (name, "backward")
        if self.rank == 1:  # The functions for one axis take less time to call.
            return getattr(scipy.fft, name)(x, length, norm=norm)
        lengths = (*x.shape[-self.rank : -1], length or x.shape[-1])
        return getattr(scipy.fft, f"{name}n")(x, lengths, norm=norm)

    def batch(self, lanes: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return self(x)

    def is_costly(self, x: ArrayType) -> bool:
        return True


class Fft(_Transform):
    def result_type(self, x: ArrayType) -> ArrayType:
        if x.dtype.kind != "c":
            raise DTypeError(f"{self.name} takes complex numbers, not {x}.")
        return x

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return self._compute("fft", x)

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        return [self(cotangent)]  # The transform's matrix is symmetric.

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(1, False), "c128[n,6]"), Sample(cls(2, True), "c64[n,3,4]")]


class RealFft(_Transform):
    """Between `length` real samples and their first `bins = length // 2 + 1` frequencies."""

    length: Dim
    bins: Dim

    def result_type(self, x: ArrayType) -> ArrayType:
        before, after = (self.bins, self.length) if self.inverse else (self.length, self.bins)
        if x.shape[-1] != before or x.dtype.kind != ("c" if self.inverse else "f"):
            raise ShapeError(f"{self!r} cannot transform {x}.")
        dtype = real_dtype(x.dtype) if self.inverse else complex_dtype(x.dtype)
        return ArrayType((*x.shape[:-1], after), dtype)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return self._compute("rfft", x, self.length)

    def _weighted(self, spectrum: Array, paired: float) -> Array:
        """Scale the frequencies that also stand for their mirror image."""
        k = iota((self.bins,))
        alone = bitwise_or(equal(k, 0), equal(multiply(k, 2), size_array(self.length)))
        weights = where(alone, 1, scalar(paired, spectrum.dtype))
        return multiply(spectrum, broadcast(weights, spectrum.type.shape, [spectrum.ndim - 1]))

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        opposite = self.replace(inverse=not self.inverse)
        if self.inverse:
            return [self._weighted(conjugate(opposite(cotangent)), 2)]
        return [opposite(self._weighted(conjugate(cotangent), 0.5))]

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(1, False, 6, 4), "f64[n,6]"),
            Sample(cls(2, False, 5, 3), "f32[n,2,5]"),
            Sample(cls(1, True, 7, 4), "c128[n,4]"),
            Sample(cls(2, True, 4, 3), "c128[n,3,3]"),
        ]
