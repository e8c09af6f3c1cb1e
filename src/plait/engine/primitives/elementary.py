"""Exponentials, logarithms, roots, and circular and hyperbolic functions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_complex, is_floating, is_half
from plait.engine.kernel import maths
from plait.engine.kernel.maths import half_precision
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.kinks import Even, length_tangent, nonzero, through_kink


class MathsFunction(Elementwise):
    """An elementwise primitive whose code is the function `kernel` of the kernel language."""

    kernel: ClassVar[Any]

    def emit(self, *operands: Any) -> Any:
        return type(self).kernel(*operands)


class Sqrt(MathsFunction):
    """The root of a sum of `squared_size`s is `flat_at_zero`: its slope there counts as 0."""

    flat_at_zero: bool = False
    ufunc, kernel, domain = np.sqrt, maths.sqrt, (0.1, 4.0)
    exact_kinds: ClassVar[str] = "biuf"

    def term(self, position: int, tangent: Array, result: Array, x: Array) -> Array:
        if self.flat_at_zero:
            return through_kink(self.tangent_off_zero(result, [x], [tangent]), result)
        return tangent * (0.5 / result)

    def tangent_off_zero(self, result: Array, primals: Any, tangents: Any) -> Array:
        return tangents[0] * (0.5 / nonzero(result))

    def is_root(self, x: Array) -> bool:
        return True

    def square(self, x: Array) -> Array:
        return x


class Cbrt(MathsFunction):
    ufunc, kernel, kinds, domain = np.cbrt, maths.cbrt, "f", (0.1, 4.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return (1 / 3) / (result * result)


class Hypot(MathsFunction):
    """At the origin its slopes are zero, like that of a complex number's modulus."""

    ufunc, kernel, arity, kinds = np.hypot, maths.hypot, 2, "f"

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Array:
        return through_kink(length_tangent(result, primals, tangents), result)

    tangent_off_zero = staticmethod(length_tangent)

    def is_root(self, x: Array, y: Array) -> bool:
        return True

    def square(self, x: Array, y: Array) -> Array:
        return x * x + y * y


class NextAfter(MathsFunction):
    ufunc, kernel, arity, kinds = np.nextafter, maths.nextafter, 2, "f"
    takes_halves = True

    def emit(self, x: Any, towards: Any) -> Any:
        return (half_precision if is_half(x.dtype) else maths).nextafter(x, towards)

    def term(self, position: int, tangent: Array, result: Array, *primals: Array) -> Any:
        return None if position else tangent


class Exp(MathsFunction):
    ufunc, kernel = np.exp, maths.exp

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return result


class Exp2(MathsFunction):
    ufunc, kernel = np.exp2, maths.exp2

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return result * math.log(2)


class Expm1(MathsFunction):
    ufunc, kernel = np.expm1, maths.expm1

    def evaluate(self, x: np.ndarray) -> Any:
        if not is_complex(x.dtype):
            return np.expm1(x)
        return np.where(np.abs(x.real) < 1, np.expm1(x), np.exp(x) - 1)  # NumPy overflows early.

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return exp(x)


class Log(MathsFunction):
    ufunc, kernel, domain = np.log, maths.log, (0.1, 4.0)

    def term(self, position: int, tangent: Array, result: Array, x: Array) -> Array:
        return tangent / x


class Log2(MathsFunction):
    ufunc, kernel, domain = np.log2, maths.log2, (0.1, 4.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return (1 / math.log(2)) / x


class Log10(MathsFunction):
    ufunc, kernel, domain = np.log10, maths.log10, (0.1, 4.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return (1 / math.log(10)) / x


class Log1p(MathsFunction):
    ufunc, kernel, domain = np.log1p, maths.log1p, (-0.5, 4.0)

    def evaluate(self, x: np.ndarray) -> Any:
        result = np.asarray(np.log1p(x))
        if is_complex(x.dtype):  # NumPy rounds `1 + x` first.
            excess = x.real * (x.real + 2) + x.imag * x.imag
            result.real = np.where(np.abs(excess) < 0.7, np.log1p(excess) / 2, np.log(1 + x).real)
        return result

    def term(self, position: int, tangent: Array, result: Array, x: Array) -> Array:
        return tangent / (1 + x)


class Sin(MathsFunction):
    ufunc, kernel = np.sin, maths.sin

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return cos(x)


class Cos(MathsFunction, Even):
    ufunc, kernel = np.cos, maths.cos

    def even_series(self) -> tuple[float, float]:
        return -1 / 2, 1 / 24

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return -sin(x)


class Tan(MathsFunction):
    ufunc, kernel, domain = np.tan, maths.tan, (-1.0, 1.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return sech_squared(x * 1j) if is_complex(x.dtype) else 1 + result * result


class Sinh(MathsFunction):
    ufunc, kernel = np.sinh, maths.sinh

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return cosh(x)


class Cosh(MathsFunction, Even):
    ufunc, kernel = np.cosh, maths.cosh

    def even_series(self) -> tuple[float, float]:
        return 1 / 2, 1 / 24

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return sinh(x)


class Tanh(MathsFunction):
    ufunc, kernel, domain = np.tanh, maths.tanh, (-1.0, 1.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return sech_squared(x)


class SechSquared(MathsFunction):
    """The slope of `tanh`. As `1 - tanh(x)**2` it would lose all of its digits in the tails."""

    kernel, domain = maths.sech_squared, (-1.0, 1.0)

    @staticmethod
    def ufunc(x: np.ndarray) -> Any:
        decay = np.exp(np.where(x.real < 0, x + x, -x - x))
        return 4 * decay / np.square(1 + decay)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return -2 * tanh(x) * result


def _root_of_one_minus_square(x: Array) -> Array:
    if is_floating(x.dtype):
        return sqrt((1 - x) * (1 + x))
    # Subtraction keeps the sign of a zero imaginary part, and so the side of the branch cut.
    return sqrt(-(x - 1)) * sqrt(x - -1)


class Arcsin(MathsFunction):
    ufunc, kernel, domain = np.arcsin, maths.arcsin, (-0.9, 0.9)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return 1 / _root_of_one_minus_square(x)


class Arccos(MathsFunction):
    ufunc, kernel, domain = np.arccos, maths.arccos, (-0.9, 0.9)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return -1 / _root_of_one_minus_square(x)


class Arctan(MathsFunction):
    ufunc, kernel, domain = np.arctan, maths.arctan, (-0.8, 0.8)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return 1 / (1 + x * x)


class Arctan2(MathsFunction):
    ufunc, kernel, arity, kinds = np.arctan2, maths.arctan2, 2, "f"

    def slope(self, position: int, result: Array, y: Array, x: Array) -> Array:
        radius = hypot(y, x)
        return (-y if position else x) / radius / radius


class Arcsinh(MathsFunction):
    ufunc, kernel, domain = np.arcsinh, maths.arcsinh, (-0.9, 0.9)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return 1 / (cosh(result) if is_complex(x.dtype) else hypot(x, 1))


class Arccosh(MathsFunction):
    ufunc, kernel, domain = np.arccosh, maths.arccosh, (1.1, 4.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return 1 / (sqrt(x - 1) * sqrt(x - -1))


class Arctanh(MathsFunction):
    ufunc, kernel, domain = np.arctanh, maths.arctanh, (-0.8, 0.8)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return 1 / ((1 - x) * (1 + x))


sqrt, cbrt, hypot, nextafter = Sqrt(), Cbrt(), Hypot(), NextAfter()
root_of_squares = Sqrt(flat_at_zero=True)
exp, exp2, expm1 = Exp(), Exp2(), Expm1()
log, log2, log10, log1p = Log(), Log2(), Log10(), Log1p()
sin, cos, tan = Sin(), Cos(), Tan()
sinh, cosh, tanh, sech_squared = Sinh(), Cosh(), Tanh(), SechSquared()
arcsin, arccos, arctan, arctan2 = Arcsin(), Arccos(), Arctan(), Arctan2()
arcsinh, arccosh, arctanh = Arcsinh(), Arccosh(), Arctanh()
