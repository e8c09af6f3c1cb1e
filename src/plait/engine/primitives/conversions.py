"""Changes of dtype, the parts of complex numbers, and identities with a purpose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.base.dtypes import FLOAT32, complex_dtype, computing_dtype, to_half
from plait.engine.core.array import Array, Constant, scalar
from plait.engine.core.primitive import Linear, Sample
from plait.engine.ir.kinds import is_complex, is_floating, is_half, is_integer, kind_of
from plait.engine.kernel.maths.half_precision import convert
from plait.engine.kernel.scalars import Complex, bitcast, real_dtype
from plait.engine.primitives.elementwise import Elementwise, Piecewise, for_operand
from plait.engine.primitives.shapes import broadcast


class Convert(Elementwise):
    """Complex to real keeps the real part. Float to integer saturates, and turns NaN into 0."""

    dtype: np.dtype
    is_linear: ClassVar[bool] = True
    follows_roots: ClassVar[bool] = True
    takes_halves: ClassVar[bool] = True
    exact_kinds: ClassVar[str] = "biufc"

    def result_dtype(self, *dtypes: np.dtype) -> np.dtype:
        return self.dtype

    def evaluate(self, x: np.ndarray) -> Any:
        if is_complex(x.dtype) and kind_of(self.dtype) in "iuf":
            x = x.real
        if is_half(self.dtype):
            return to_half(x, self.dtype)
        if is_half(x.dtype):
            x = x.astype(FLOAT32)
        if is_floating(x.dtype) and is_integer(self.dtype):
            limits = np.iinfo(self.dtype)
            above = x >= float(limits.max + 1)
            inside = np.where(above | np.isnan(x), 0, np.maximum(x, float(limits.min)))
            return np.where(above, self.dtype.type(limits.max), inside.astype(self.dtype))
        return x.astype(self.dtype)

    def of_roots(self, roots: Sequence[Any], x: Array) -> Array | None:
        """A root stays one while a 16-bit float stores it between two operations."""
        if not computing_dtype(x.dtype) == computing_dtype(self.dtype) == FLOAT32:
            return None
        (result,) = roots[0].trace.by_jvp_rule(self, [x])
        result.root = roots[0].scaled(self)
        return result

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        return [converted(cotangent, x.type.dtype)]

    def emit(self, x: Any) -> Any:
        return convert(x, self.dtype)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        uses = (
            "f64>f4 f32>c16 c128>f8 c64>c16 f64>i1 f32>u4 i8>f8 u32>i8 i64>u1 bool>f4 f64>? bool>i4"
        )
        pairs = [use.split(">") for use in uses.split()]
        return [Sample(cls(np.dtype(to)), f"{start}[n]", -200, 200) for start, to in pairs]


def would_narrow(x: Array, dtype: np.dtype) -> bool:
    """Whether `x` stands for Python integers, and `dtype` is an integer type that lacks some."""
    are_integers = is_integer(x.dtype) and is_integer(dtype)
    return x.weak_type and are_integers and not np.can_cast(x.dtype, dtype)


def converted(x: Array, dtype: Any) -> Array:
    """`x` as a strongly typed array of `dtype`. Weak integers must fit, and others wrap."""
    dtype = np.dtype(dtype)
    if x.dtype == dtype:
        return x.with_weak_type(False)
    if x.weak_type and would_narrow(x, dtype):
        from plait.engine.primitives.narrowing import require_fit

        require_fit(x, dtype)
    if isinstance(x, Constant):
        with np.errstate(all="ignore"):
            return scalar(Convert(dtype).evaluate(x.contents), dtype)
    return Convert(dtype)(x)


def wrapped(x: Array, dtype: Any) -> Array:
    """As `converted`, for a cast that the user has asked for: weak integers wrap too."""
    return converted(x.with_weak_type(False), dtype)


class Bitcast(Piecewise):
    """The same bits as another real or integer dtype of the same width."""

    dtype: np.dtype
    takes_halves: ClassVar[bool] = True
    exact_kinds: ClassVar[str] = "biufc"

    def result_dtype(self, *dtypes: np.dtype) -> np.dtype:
        return self.dtype

    def evaluate(self, x: np.ndarray) -> Any:
        return x.view(self.dtype)

    def emit(self, x: Any) -> Any:
        return bitcast(x, self.dtype)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda x: cls(np.dtype("u4"))(x), "i32[n]")]


class ImaginaryPart(Elementwise):
    ufunc, kinds, is_linear = np.imag, "c", True
    exact_kinds = "biufc"

    def result_dtype(self, *dtypes: np.dtype) -> np.dtype:
        return real_dtype(super().result_dtype(*dtypes))

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        return [make_complex(0, -cotangent)]

    def emit(self, x: Complex) -> Any:
        return x.imag


class MakeComplex(Elementwise):
    """A complex number from its two parts."""

    arity, kinds = 2, "f"
    exact_kinds = "biufc"

    @staticmethod
    def ufunc(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
        result = np.empty(np.broadcast(real, imag).shape, complex_dtype(real.dtype))
        result.real, result.imag = real, imag
        return result

    def result_dtype(self, *dtypes: np.dtype) -> np.dtype:
        return complex_dtype(super().result_dtype(*dtypes))

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        return broadcast(self(*(0 if t is None else t for t in tangents)), result.type.shape)

    def transpose(self, cotangent: Array, real: Any, imag: Any) -> Sequence[Array | None]:
        parts = real_part(cotangent), -imaginary_part(cotangent)
        if is_half(dtype := real.type.dtype):
            parts = converted(parts[0], dtype), converted(parts[1], dtype)
        return for_operand(parts[0], real), for_operand(parts[1], imag)

    def emit(self, real: Any, imag: Any) -> Any:
        return Complex(real, imag)


class Conjugate(Elementwise):
    ufunc, kinds, is_linear = np.conjugate, "c", True
    exact_kinds = "biufc"

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        return [self(cotangent)]

    def emit(self, x: Complex) -> Any:
        return x.conjugate()


class StopGradient(Piecewise):
    """The identity, with a zero derivative."""

    ufunc, kinds = np.asarray, "biufc"
    exact_kinds, takes_halves = "biufc", True

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return [self(*primals)], [None]

    def transpose(self, cotangent: Array, x: Linear) -> Sequence[Array]:
        return [cotangent]

    def simplify(self, producer: Any, x: Array) -> Array:
        return x

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(), "i32[n]")]


imaginary_part, make_complex, stop_gradient = ImaginaryPart(), MakeComplex(), StopGradient()


def real_part(x: Array) -> Array:
    return converted(x, real_dtype(x.dtype)).with_weak_type(x.weak_type)


def conjugate(x: Array) -> Array:
    return Conjugate()(x) if is_complex(x.dtype) else x
