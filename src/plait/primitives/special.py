"""The error and gamma functions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.core.array import Array
from plait.core.primitive import Sample
from plait.kernel import maths
from plait.primitives.elementary import exp
from plait.primitives.elementwise import Elementwise


class SpecialFunction(Elementwise):
    """A real function that SciPy evaluates eagerly, under the name `ufunc`."""

    kinds: ClassVar[str] = "f"

    def evaluate(self, *operands: np.ndarray) -> Any:
        import scipy.special

        return getattr(scipy.special, self.ufunc)(*operands)


class Erf(SpecialFunction):
    ufunc = "erf"

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return 2 / math.sqrt(math.pi) * exp(-x * x)

    def emit(self, x: Any) -> Any:
        return maths.libm("erf", x)


class Erfc(SpecialFunction):
    ufunc = "erfc"

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return -2 / math.sqrt(math.pi) * exp(-x * x)

    def emit(self, x: Any) -> Any:
        return maths.libm("erfc", x)


class ErfInv(SpecialFunction):
    ufunc, domain = "erfinv", (-0.95, 0.95)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return math.sqrt(math.pi) / 2 * exp(result * result)


class Lgamma(SpecialFunction):
    ufunc, domain = "gammaln", (0.2, 12.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return digamma(x)

    def emit(self, x: Any) -> Any:
        return maths.libm("lgamma", x)


class Digamma(SpecialFunction):
    ufunc, domain = "psi", (0.2, 12.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return Polygamma(1)(x)


class Polygamma(SpecialFunction):
    order: int

    def evaluate(self, x: np.ndarray) -> Any:
        import scipy.special

        return scipy.special.polygamma(self.order, x).astype(x.dtype)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return Polygamma(self.order + 1)(x)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(1), "f64[n]", 0.3, 12.0), Sample(cls(2), "f32[n]", 0.3, 12.0)]


erf, erfc, erf_inv, lgamma, digamma = Erf(), Erfc(), ErfInv(), Lgamma(), Digamma()
