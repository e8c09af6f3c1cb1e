"""Discrete Fourier transforms. Neither direction is normalised.

Lengths that `kernel.fft` has no code for call SciPy back.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.dtypes import complex_dtype
from plait.engine.base.errors import DTypeError, ShapeError
from plait.engine.core.array import Array, scalar
from plait.engine.core.primitive import Axes, Linear, Primitive, Sample
from plait.engine.core.sizes import size_array
from plait.engine.cpu import fft
from plait.engine.ir import ArrayType, Dim
from plait.engine.ir.kinds import is_complex, kind_of
from plait.engine.kernel import memory
from plait.engine.kernel.scalars import Complex, convert, real_dtype
from plait.engine.kernel.views import View
from plait.engine.primitives.arithmetic import multiply
from plait.engine.primitives.conversions import conjugate
from plait.engine.primitives.logic import bitwise_or, equal, where
from plait.engine.primitives.shapes import broadcast, iota, move_axis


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

    def batch(self, batch_size: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return self(x)

    def is_costly(self, x: ArrayType) -> bool:
        return True

    def _is_native(self, x: ArrayType) -> bool:
        lengths = (*x.shape[-self.rank : -1], getattr(self, "length", x.shape[-1]))
        return all(map(fft.has_code, lengths))

    def simplify(self, producer: Any, x: Array) -> Any:
        """One axis at a time. The last, which may be real, is first on the way to frequencies."""
        if self.rank == 1 or not self._is_native(x.type):
            return None
        last = self.replace(rank=1)
        x = x if self.inverse else last(x)
        for axis in range(x.ndim - self.rank, x.ndim - 1):
            along = Fft(1, self.inverse)(move_axis(x, axis, x.ndim - 1))
            x = move_axis(along, x.ndim - 1, axis)
        return last(x) if self.inverse else x

    def axes(self, x: ArrayType) -> Axes | None:
        labels = [*range(x.ndim - 1), None]
        return Axes([labels], [labels]) if self.rank == 1 and self._is_native(x) else None

    def lower(self, context: Any, x: View) -> Any:
        if self.rank > 1 or not self._is_native(context.operand_types[0]):
            return NotImplemented
        result = context.new_result()
        length = getattr(self, "length", x.shape[-1])
        work = memory.empty([2, 2, length], real_dtype(x.dtype))
        real, imag = (1, 0) if self.inverse else (0, 1)

        def row(source: View, target: View) -> None:
            _split_parts(source, work.at(0, real), work.at(0, imag))
            planes = fft.transform(work).along(1, 0, target.shape[0])
            memory.for_each([target, planes.at(real), planes.at(imag)], _join_parts)

        memory.for_each_core(x.ndim - 1, [x, result], row)
        return result


def _split_parts(source: View, real: View, imag: View) -> None:
    """A source that is too short is half the spectrum of a real signal, and gets mirrored."""

    def split(to_real: View, to_imag: View, element: View, sign: int = 1) -> None:
        value = convert(element[()], complex_dtype(real.dtype))
        to_real[()], to_imag[()] = value.real, value.imag if sign > 0 else -value.imag

    length, given = real.shape[0], source.shape[0]
    memory.for_each([real.along(0, 0, given), imag.along(0, 0, given), source], split)
    rest = [plane.along(0, given, length - given) for plane in (real, imag)]
    mirrored = source.window([length - given], [length - given], [-1])
    memory.for_each([*rest, mirrored], partial(split, sign=-1))


def _join_parts(element: View, real: View, imag: View) -> None:
    element[()] = convert(Complex(real[()], imag[()]), element.dtype)


class Fft(_Transform):
    def result_type(self, x: ArrayType) -> ArrayType:
        if not is_complex(x.dtype):
            raise DTypeError(f"{self.name} takes complex numbers, not {x}.")
        return x

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return self._compute("fft", x)

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        return [self(cotangent)]  # The transform's matrix is symmetric.

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(1, False), "c128[n,6]"), Sample(cls(2, True), "c64[n,3,17]")]


class RealFft(_Transform):
    """Between `length` real samples and their first `bins = length // 2 + 1` frequencies."""

    length: Dim
    bins: Dim

    def result_type(self, x: ArrayType) -> ArrayType:
        before, after = (self.bins, self.length) if self.inverse else (self.length, self.bins)
        if x.shape[-1] != before or kind_of(x.dtype) != ("c" if self.inverse else "f"):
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
