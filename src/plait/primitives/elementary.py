"""Exponentials, logarithms, roots, and circular and hyperbolic functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.core.array import Array
from plait.kernel import maths
from plait.primitives.elementwise import Elementwise


class Sqrt(Elementwise):
    ufunc, domain = np.sqrt, (0.1, 4.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return 0.5 / result

    def emit(self, x: Any) -> Any:
        return maths.sqrt(x)


class Exp(Elementwise):
    ufunc = np.exp

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return result

    def emit(self, x: Any) -> Any:
        return maths.exp(x)


class Log(Elementwise):
    ufunc, domain = np.log, (0.1, 4.0)

    def term(self, position: int, tangent: Array, result: Array, x: Array) -> Array:
        return tangent / x

    def emit(self, x: Any) -> Any:
        return maths.log(x)


class Sin(Elementwise):
    ufunc = np.sin

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return cos(x)

    def emit(self, x: Any) -> Any:
        return maths.sin(x)


class Cos(Elementwise):
    ufunc = np.cos

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return -sin(x)

    def emit(self, x: Any) -> Any:
        return maths.cos(x)


class Tanh(Elementwise):
    ufunc, domain = np.tanh, (-1.0, 1.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return (1 - result) * (1 + result)

    def emit(self, x: Any) -> Any:
        return maths.tanh(x)


sqrt, exp, log, sin, cos, tanh = Sqrt(), Exp(), Log(), Sin(), Cos(), Tanh()
