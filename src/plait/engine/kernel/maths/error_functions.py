"""The error function, its relatives for the normal distribution, and their inverses."""

from __future__ import annotations

import math

from plait.engine.kernel.maths.coefficients import (
    ERF,
    ERF_INV,
    ERF_INV_FAR_TAIL,
    ERF_INV_TAIL,
    ERFCX,
    LOG_ERFC,
    LOG_ERFC_SINGLE,
)
from plait.engine.kernel.maths.exponentials import exp, exp_of_square
from plait.engine.kernel.maths.floats import (
    INF,
    amended,
    at_most,
    by_width,
    copysign,
    multiply_add,
    square_root,
)
from plait.engine.kernel.maths.logarithms import log, log1p
from plait.engine.kernel.scalars import Scalar, select


def _small_erf(x: Scalar) -> Scalar:
    """For `|x| <= 1`."""
    return multiply_add(x, ERF(x * x), x)


def erf(x: Scalar) -> Scalar:
    size = abs(x)
    log_erfc, limit = by_width(x, (LOG_ERFC, 6.0), (LOG_ERFC_SINGLE, 4.0))
    far = 1 - exp(log_erfc(at_most(size, limit)))
    return copysign(select(size < 1, _small_erf(size), far), x)


def _positive_erfcx(x: Scalar) -> Scalar:
    """After Shepherd and Laframboise (1981)."""
    bounded = at_most(x, 1e20)
    excess = ERFCX((bounded - 4) / (bounded + 4))
    return select(x.equals(0), 1, multiply_add(excess, 0.5, 0.5) / (x + 0.5))


def erfcx(x: Scalar) -> Scalar:
    mirrored = _positive_erfcx(abs(x))
    return amended(mirrored, x < 0, lambda: 2 * exp_of_square(x, 1) - mirrored)


def erfc(x: Scalar) -> Scalar:
    tail = exp_of_square(x, -1, _positive_erfcx(abs(x)))
    return select(abs(x) < 0.5, 1 - _small_erf(x), select(x < 0, 2 - tail, tail))


def _scaled_normal_tail(x: Scalar) -> Scalar:
    """`ndtr(-|x|) * exp(x**2 / 2)`."""
    return _positive_erfcx(abs(x) * math.sqrt(0.5)) * 0.5


def ndtr(x: Scalar) -> Scalar:
    tail = exp_of_square(x, -0.5, _scaled_normal_tail(x))
    near = multiply_add(_small_erf(x * math.sqrt(0.5)), 0.5, 0.5)
    return select(abs(x) < 0.7, near, select(x < 0, tail, 1 - tail))


def log_ndtr(x: Scalar) -> Scalar:
    scaled = _scaled_normal_tail(x)
    left = multiply_add(x * -0.5, x, log(scaled))
    return select(x < 0, left, log1p(-exp_of_square(x, -0.5, scaled)))


def _inverse_ratio(complement: Scalar) -> Scalar:
    """`erfinv(x) / x` from `1 - x**2`, in the variable of Giles (2011)."""
    w = -log(complement)

    def in_tail() -> Scalar:
        v = log(w)
        factor = select(v < 3.6, ERF_INV_TAIL(v), ERF_INV_FAR_TAIL(v))
        return select(w.equals(INF), w, square_root(w) * factor)

    return amended(ERF_INV(w), w > 6.25, in_tail)


def erf_inv(x: Scalar) -> Scalar:
    return x * _inverse_ratio((1 - x) * (1 + x))


def ndtri(p: Scalar) -> Scalar:
    ratio = _inverse_ratio(p * 4 * (1 - p))
    return (p - 0.5) * math.sqrt(8) * ratio
