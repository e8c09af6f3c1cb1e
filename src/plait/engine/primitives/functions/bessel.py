"""Bessel functions of whole order.

Their slopes are sums of the neighbouring orders, so derivatives of any order are right at 0 too.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from plait.engine.core.array import Array
from plait.engine.core.primitive import Sample
from plait.engine.kernel import maths
from plait.engine.primitives.arithmetic import absolute, sign
from plait.engine.primitives.elementary import sqrt
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.logic import where

_FAR = 200.0  # From here on Hankel's asymptotic series is exact, for the orders of derivatives.


def _hankel_coefficients(order: int) -> list[float]:
    """The series' coefficients of `x**-k`, for `K`. Those of `I` and `J` differ in sign only."""
    ratios = ((4 * order**2 - (2 * k - 1) ** 2) / (8 * k) for k in range(1, 10))
    return [1.0, *accumulate(ratios, operator.mul)]


class _Bessel(Elementwise):
    order: int
    kinds = "f"

    def _from_scipy(self, letter: str, suffix: str, x: np.ndarray) -> Any:
        import scipy.special

        if self.order < 2:
            return getattr(scipy.special, f"{letter}{self.order}{suffix}")(x)
        function = getattr(scipy.special, f"{letter}v{suffix}")
        return function(self.order, x.astype(np.float64)).astype(x.dtype)

    def _slope(self, x: Array, below: int, above: int) -> Array:
        """Half the sum of the neighbouring orders, with these signs."""
        higher = self.replace(order=self.order + 1)(x)
        if self.order == 0:
            return above * higher
        return below / 2 * self.replace(order=self.order - 1)(x) + above / 2 * higher

    def _scaled_slope(self, x: Array, near: Array, size: float, turn: int) -> Array:
        """Far out the `near` slope cancels, and the series of `size / sqrt(x)` serves."""
        is_far = absolute(x) > _FAR
        inverse = 1 / where(is_far, absolute(x), _FAR)
        terms = [-(k + 0.5) * turn**k * c for k, c in enumerate(_hankel_coefficients(self.order))]
        series = reduce(lambda total, c: total * inverse + c, terms[::-1])
        far = series * (size * inverse * sqrt(inverse))
        return where(is_far, far if self.order % 2 else far * sign(x), near)


class BesselJ(_Bessel):
    def evaluate(self, x: np.ndarray) -> Any:
        value, is_far = self._from_scipy("j", "", x), np.abs(x) > _FAR
        if not is_far.any():
            return value
        # SciPy subtracts the phase from a large `x`, which loses it.
        size = np.abs(x).astype(np.float64)
        series = np.polyval(_hankel_coefficients(self.order)[::-1], 1j / size)
        wave = (series * np.exp(1j * size) * (1 - 1j) * (-1j) ** self.order).real
        far = wave / math.sqrt(math.pi) / np.sqrt(size) * np.sign(x) ** self.order
        return np.where(is_far, far.astype(x.dtype), value)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return self._slope(x, 1, -1)

    def emit(self, x: Any) -> Any:
        return maths.bessel_j(x, self.order)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(0), "f32[n]", -9.0, 9.0), Sample(cls(3), "f64[n]", -9.0, 9.0)]


class BesselI(_Bessel):
    """If `scaled`, times `exp(-|x|)`."""

    scaled: bool

    def evaluate(self, x: np.ndarray) -> Any:
        value = self._from_scipy("i", "e", x)
        if self.scaled:
            return value
        root = np.exp(np.abs(x) / 2)  # The whole overflows before the result does.
        return np.where(np.isinf(x), x if self.order % 2 else np.inf, value * root * root)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        slope = self._slope(x, 1, 1)
        if not self.scaled:
            return slope
        return self._scaled_slope(x, slope - sign(x) * result, (2 * math.pi) ** -0.5, -1)

    def emit(self, x: Any) -> Any:
        return maths.bessel_i(x, self.order, self.scaled)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(0, False), "f32[n]"), Sample(cls(2, True), "f64[n]", -12.0, 12.0)]


class BesselK(_Bessel):
    """If `scaled`, times `exp(x)`."""

    scaled: bool

    def evaluate(self, x: np.ndarray) -> Any:
        return self._from_scipy("k", "e" if self.scaled else "", x)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        slope = self._slope(x, -1, -1)
        if not self.scaled:
            return slope
        return self._scaled_slope(x, slope + result, (math.pi / 2) ** 0.5, 1)

    def emit(self, x: Any) -> Any:
        return maths.bessel_k(x, self.order, self.scaled)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(0, False), "f32[n]", 0.3, 4.0), Sample(cls(2, True), "f64[n]", 0.3, 4.0)]
