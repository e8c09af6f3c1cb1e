"""Bessel functions of whole order.

Their slopes are sums of the neighbouring orders, so derivatives of any order are right at 0 too.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.core.array import Array
from plait.core.primitive import Sample
from plait.kernel import maths
from plait.primitives.arithmetic import sign
from plait.primitives.elementwise import Elementwise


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


class BesselJ(_Bessel):
    def evaluate(self, x: np.ndarray) -> Any:
        return self._from_scipy("j", "", x)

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
        return slope - sign(x) * result if self.scaled else slope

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
        return slope + result if self.scaled else slope

    def emit(self, x: Any) -> Any:
        return maths.bessel_k(x, self.order, self.scaled)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(0, False), "f32[n]", 0.3, 4.0), Sample(cls(2, True), "f64[n]", 0.3, 4.0)]
