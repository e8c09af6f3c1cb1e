"""The logistic, error and gamma functions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from plait.engine.core.array import Array
from plait.engine.core.primitive import Sample
from plait.engine.kernel import maths
from plait.engine.primitives.elementary import MathsFunction, exp
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.logic import where
from plait.engine.primitives.shapes import zeros


class SpecialFunction(MathsFunction):
    """A real function that SciPy evaluates eagerly, under the name `ufunc`."""

    kinds: ClassVar[str] = "f"

    def evaluate(self, *operands: np.ndarray) -> Any:
        import scipy.special

        return getattr(scipy.special, self.ufunc)(*operands)


class Logistic(MathsFunction):
    kernel, kinds = maths.logistic, "f"

    @staticmethod
    def ufunc(x: np.ndarray) -> Any:
        decay = np.exp(-np.abs(x))
        return np.maximum(decay, x >= 0) / (1 + decay)  # Several times quicker than `where`.

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return result * self(-x)  # 1 - result would lose the right tail.


class Logit(SpecialFunction):
    ufunc, kernel, domain = "logit", maths.logit, (0.05, 0.95)

    def slope(self, position: int, result: Array, p: Array) -> Array:
        return 1 / (p * (1 - p))


class ZeroWithSlope(Elementwise):
    """Zero, whose slope in the first operand is the second: for a value of `0 * inf` that is 0."""

    arity = 2

    @staticmethod
    def ufunc(x: np.ndarray, slope: np.ndarray) -> Any:
        return np.zeros(np.broadcast(x, slope).shape, x.dtype)

    def slope(self, position: int, result: Array, x: Array, slope: Array) -> Array | None:
        return None if position else slope

    def simplify(self, producer: Any, x: Array, slope: Array) -> Array:
        return zeros(self.result_type(x.type, slope.type))

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(lambda x: cls()(x, 0 * x), "f64[n]")]


class Erf(SpecialFunction):
    ufunc, kernel = "erf", maths.erf

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return 2 / math.sqrt(math.pi) * exp(-x * x)


class Erfc(SpecialFunction):
    ufunc, kernel = "erfc", maths.erfc

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return -2 / math.sqrt(math.pi) * exp(-x * x)


class Erfcx(SpecialFunction):
    ufunc, kernel, domain = "erfcx", maths.erfcx, (-1.0, 20.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        # The two terms of the closed form cancel for large x, where the asymptotic series serves.
        far = x > 12
        inverse = 1 / where(far, x, 12)
        step = -0.5 * inverse * inverse
        series = 1 + 25 * step
        for odd in range(23, 1, -2):
            series = 1 + odd * step * series
        near = where(far, 0, x) * result - 1 / math.sqrt(math.pi)
        return 2 * where(far, step * series / math.sqrt(math.pi), near)


class ErfInv(SpecialFunction):
    ufunc, kernel, domain = "erfinv", maths.erf_inv, (-0.95, 0.95)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return math.sqrt(math.pi) / 2 * exp(result * result)


def _normal_density(x: Array) -> Array:
    return exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


class Ndtr(SpecialFunction):
    ufunc, kernel = "ndtr", maths.ndtr

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return _normal_density(x)


class LogNdtr(SpecialFunction):
    ufunc, kernel, domain = "log_ndtr", maths.log_ndtr, (-9.0, 3.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        left = x < 0
        on_left = math.sqrt(2 / math.pi) / erfcx(where(left, x, 0) * -math.sqrt(0.5))
        return where(left, on_left, _normal_density(x) * exp(-where(left, 0, result)))


class Ndtri(SpecialFunction):
    ufunc, kernel, domain = "ndtri", maths.ndtri, (0.02, 0.98)

    def term(self, position: int, tangent: Array, result: Array, p: Array) -> Array:
        return tangent / _normal_density(result)


class Gamma(SpecialFunction):
    ufunc, kernel, domain = "gamma", maths.gamma, (0.2, 6.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return result * digamma(x)


class Lgamma(SpecialFunction):
    ufunc, kernel, domain = "gammaln", maths.lgamma, (0.2, 12.0)

    def evaluate(self, x: np.ndarray) -> Any:
        return super().evaluate(np.maximum(x, -np.finfo(x.dtype).max))  # Positive at `-inf` too.

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return digamma(x)


class Digamma(SpecialFunction):
    ufunc, kernel, domain = "psi", maths.digamma, (0.2, 12.0)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return Polygamma(1)(x)


class Polygamma(SpecialFunction):
    """A derivative of `digamma`, of an `order` of 1 or more."""

    order: int

    def evaluate(self, x: np.ndarray) -> Any:
        from scipy.special import gamma, zeta

        # SciPy would sum one term for each unit that x lies below 0.
        s, wide = self.order + 1, x.astype(np.float64)
        total = zeta(s, np.where(wide < 0, 1 - wide, wide))
        if (wide < 0).any():
            floor = np.floor(wide)
            both_sides = zeta(s, wide - floor) + (-1) ** s * zeta(s, floor + 1 - wide)
            reflected = both_sides - (-1) ** s * total
            total = np.where(wide < 0, np.where(floor == wide, np.inf, reflected), total)
        return ((-1) ** s * gamma(s) * total).astype(x.dtype)

    def slope(self, position: int, result: Array, x: Array) -> Array:
        return Polygamma(self.order + 1)(x)

    def emit(self, x: Any) -> Any:
        return maths.polygamma(x, self.order)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(1), "f64[n]", 0.3, 12.0), Sample(cls(2), "f32[n]", 0.3, 12.0)]


logistic, logit, zero_with_slope = Logistic(), Logit(), ZeroWithSlope()
erf, erfc, erfcx, erf_inv = Erf(), Erfc(), Erfcx(), ErfInv()
ndtr, log_ndtr, ndtri = Ndtr(), LogNdtr(), Ndtri()
gamma, lgamma, digamma = Gamma(), Lgamma(), Digamma()
