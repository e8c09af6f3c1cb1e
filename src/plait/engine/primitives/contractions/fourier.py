"""Discrete Fourier transforms. Neither direction is normalised.

`cpu.fourier` has code for short lengths with small prime factors. Other static lengths are reduced
to those (`fourier_steps`), and run-time lengths call SciPy back.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from plait.engine import tuning
from plait.engine.base.dtypes import complex_dtype
from plait.engine.base.errors import DTypeError, ShapeError
from plait.engine.core.array import Array, scalar
from plait.engine.core.primitive import Axes, Linear, Primitive, Sample
from plait.engine.core.sizes import size_array
from plait.engine.cpu.fourier import many_rows, one_row
from plait.engine.cpu.fourier.butterflies import is_smooth
from plait.engine.ir import ArrayType, Dim
from plait.engine.ir.kinds import is_complex, kind_of
from plait.engine.ir.types import estimate
from plait.engine.kernel import memory
from plait.engine.kernel.scalars import Complex, convert, real_dtype
from plait.engine.kernel.views import View, dense_strides, plain
from plait.engine.primitives.arithmetic import multiply
from plait.engine.primitives.contractions import fourier_steps
from plait.engine.primitives.conversions import conjugate
from plait.engine.primitives.logic import bitwise_or, equal, where
from plait.engine.primitives.shapes import Transpose, broadcast, iota, move_axis


class _Transform(Primitive):
    """A transform of the last `rank` axes, none of which is empty.

    A transform of one axis may have `inner` axes after it. Only the compiler makes those.
    """

    rank: int
    inverse: bool
    is_linear: ClassVar[bool] = True

    @property
    def _axis(self) -> int:
        return -1 - getattr(self, "inner", 0)

    def _length(self, x: ArrayType) -> Any:
        return getattr(self, "length", x.shape[self._axis])

    def _compute(self, name: str, x: np.ndarray, length: Any = None) -> np.ndarray:
        import scipy.fft

        name, norm = (f"i{name}", "forward") if self.inverse else (name, "backward")
        if self.rank == 1:  # The functions for one axis take less time to call.
            return getattr(scipy.fft, name)(x, length, self._axis, norm=norm)
        lengths = (*x.shape[-self.rank : -1], length or x.shape[-1])
        return getattr(scipy.fft, f"{name}n")(x, lengths, norm=norm)

    def batch(self, batch_size: Dim, mapped: Sequence[bool], x: Array) -> Array:
        return self(x)

    def is_costly(self, x: ArrayType) -> bool:
        return True

    def _is_native(self, x: ArrayType) -> bool:
        return all(isinstance(n, int) for n in (*x.shape[-self.rank : -1], self._length(x)))

    def _has_many_rows(self, x: ArrayType) -> bool:
        are_many = self._axis < -1 or estimate(x.shape[:-1]) >= tuning.FEWEST_FFT_ROWS
        return are_many and self._length(x) > 1

    def simplify(self, producer: Any, x: Array) -> Any:
        if not self._is_native(x.type) or self._axis < -1:
            return None
        if self.rank > 1:
            return self._axis_by_axis(x)
        in_steps = self._in_steps(x)
        return self._down_columns(*producer(x)) if in_steps is None else in_steps

    def _in_steps(self, x: Array) -> Array | None:
        """The transform of the last axis through others, unless there is code for it."""
        raise NotImplementedError

    def _axis_by_axis(self, x: Array) -> Array:
        """The last, which may be real, is first on the way to frequencies."""
        last = self.replace(rank=1)
        x = x if self.inverse else last(x)
        for axis in range(x.ndim - self.rank, x.ndim - 1):
            along = Fft(1, self.inverse)(move_axis(x, axis, x.ndim - 1))
            x = move_axis(along, x.ndim - 1, axis)
        return last(x) if self.inverse else x

    def _down_columns(self, maker: Any, operands: Sequence[Array]) -> Array | None:
        """An axis is transformed where it lies, if enough rows lie side by side there."""
        if not isinstance(maker, Transpose):
            return None
        (x,) = operands
        inner = x.type.shape[maker.order[-1] + 1 :]
        is_wide = (
            all(isinstance(n, int) for n in inner) and estimate(inner) >= tuning.FEWEST_FFT_ROWS
        )
        along = self.replace(inner=len(inner))
        return maker(along(x)) if is_wide and along._has_many_rows(x.type) else None

    def axes(self, x: ArrayType) -> Axes | None:
        if self.rank > 1 or not self._is_native(x) or self._has_many_rows(x):
            return None
        labels = [*range(x.ndim - 1), None]
        return Axes([labels], [labels])

    def lower(self, context: Any, x: View) -> Any:
        (type,) = context.operand_types
        if self.rank > 1 or not (self._is_native(type) and is_smooth(self._length(type))):
            return NotImplemented
        if self._has_many_rows(type):
            return self._in_lanes(context, x)
        result = context.new_result()
        work = memory.empty([2, 2, self._length(type)], real_dtype(x.dtype))
        real, imag = (1, 0) if self.inverse else (0, 1)

        def row(source: View, target: View) -> None:
            _split_parts(source, work.at(0, real), work.at(0, imag))
            planes = one_row.transform(work).along(1, 0, target.shape[0])
            memory.for_each([target, planes.at(real), planes.at(imag)], _join_parts)

        memory.for_each_core(x.ndim - 1, [x, result], row)
        return result

    def _stack(self, x: View) -> View | None:
        """`x` as a stack of matrices whose rows are transformed, if its strides suit that."""
        outer, inner = x.ndim + self._axis, -1 - self._axis
        if x.is_dense:  # With run-time sizes, `merged` cannot prove this.
            parts = x.shape[:outer], x.shape[outer : outer + 1], x.shape[outer + 1 :]
            shape = [plain(math.prod(part)) for part in parts]
            merged: View | None = x.restride(shape, dense_strides(shape))
        else:
            merged = x.merged(outer, 1, inner)
        if merged is None:
            return None
        stack = merged.transpose([0, 2, 1] if inner else [2, 0, 1])
        return stack if many_rows.is_movable(stack) else None

    def _in_lanes(self, context: Any, x: View) -> View:
        if (source := self._stack(x)) is None:
            source = self._stack(x := memory.duplicate(x))
        assert source is not None
        # Columns are far apart, so the lines that were just read are the cheapest to write.
        suits = isinstance(self, Fft) and self.inner and many_rows.may_overwrite(source)
        result = x if suits and context.owns(0) else context.new_result(accept=self._stack)
        target = self._stack(result)
        assert target is not None
        many_rows.transform(source, target, self.inverse)
        return result


def _has_code(length: int) -> bool:
    return length <= tuning.LONGEST_WHOLE_FFT and is_smooth(length)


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


def _complex_fft(x: Array, inverse: bool) -> Array:
    return Fft(1, inverse)(x)


class Fft(_Transform):
    inner: int = 0

    def result_type(self, x: ArrayType) -> ArrayType:
        if not is_complex(x.dtype):
            raise DTypeError(f"{self.name} takes complex numbers, not {x}.")
        return x

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return self._compute("fft", x)

    def _in_steps(self, x: Array) -> Array | None:
        length = self._length(x.type)
        if _has_code(length):
            return None
        steps = fourier_steps.in_two_rounds if is_smooth(length) else fourier_steps.by_convolution
        return steps(_complex_fft, x, self.inverse, length)

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        return [self(cotangent)]  # The transform's matrix is symmetric.

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [
            Sample(cls(1, False), "c128[n,6]"),
            Sample(cls(2, True), "c64[n,3,37]"),
            Sample(cls(1, True, inner=1), "c128[n,6,9]"),
        ]


class RealFft(_Transform):
    """Between `length` real samples and their first `bins = length // 2 + 1` frequencies."""

    length: Dim
    bins: Dim
    inner: int = 0

    def result_type(self, x: ArrayType) -> ArrayType:
        before, after = (self.bins, self.length) if self.inverse else (self.length, self.bins)
        if x.shape[self._axis] != before or kind_of(x.dtype) != ("c" if self.inverse else "f"):
            raise ShapeError(f"{self!r} cannot transform {x}.")
        dtype = real_dtype(x.dtype) if self.inverse else complex_dtype(x.dtype)
        shape = list(x.shape)
        shape[self._axis] = after
        return ArrayType(shape, dtype)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return self._compute("rfft", x, self.length)

    def _in_steps(self, x: Array) -> Array | None:
        length = self._length(x.type)
        if length % 2:
            if _has_code(length):
                return None
            return fourier_steps.as_complex(_complex_fft, x, self.inverse, length)
        is_halved = self._has_many_rows(x.type)
        if _has_code(length // 2) and (is_halved or length < tuning.SHORTEST_HALVED_FFT):
            return None
        return fourier_steps.by_pairs(_complex_fft, x, self.inverse, length)

    def _weighted(self, spectrum: Array, paired: float) -> Array:
        """Scale the frequencies that also stand for their mirror image."""
        k = iota((self.bins,))
        alone = bitwise_or(equal(k, 0), equal(multiply(k, 2), size_array(self.length)))
        weights = where(alone, 1, scalar(paired, spectrum.dtype))
        return multiply(
            spectrum, broadcast(weights, spectrum.type.shape, [spectrum.ndim + self._axis])
        )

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
            Sample(cls(1, False, 6, 4, inner=2), "f64[n,6,3,3]"),
        ]
