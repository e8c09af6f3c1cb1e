"""The error function and its relatives."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from plait import numpy as pnp
from plait.api.custom_rules import custom_jvp
from plait.engine.core.array import Array
from plait.engine.primitives.functions import special
from plait.numpy._promotion import broadcast_together, promote_dtypes
from plait.scipy.special._building import (
    first_case,
    horner,
    in_double,
    per_element,
    real_operands,
    series,
)


def erf(x: Any) -> Array:
    """The error function."""
    return special.erf(*real_operands("erf", x))


def erfc(x: Any) -> Array:
    """`1 - erf(x)`, accurate in the right tail."""
    return special.erfc(*real_operands("erfc", x))


def erfcx(x: Any) -> Array:
    """`exp(x**2) * erfc(x)`, which does not underflow."""
    return special.erfcx(*real_operands("erfcx", x))


def erfinv(x: Any) -> Array:
    """The inverse of `erf`."""
    return special.erf_inv(*real_operands("erfinv", x))


def ndtr(x: Any) -> Array:
    """The standard normal distribution function."""
    return special.ndtr(*real_operands("ndtr", x))


def log_ndtr(x: Any, series_order: int = 3) -> Array:
    """The logarithm of `ndtr`. It has full precision everywhere, whatever `series_order` is."""
    return special.log_ndtr(*real_operands("log_ndtr", x))


def ndtri(p: Any) -> Array:
    """The inverse of `ndtr`."""
    return special.ndtri(*real_operands("ndtri", p))


@per_element
def _dawson(x: Array) -> Array:
    def near() -> Array:
        total = series(x, lambda k: x * x / k, lambda k: 1 / (2 * k + 1), at_least=4)
        return pnp.exp(-x * x) * total

    def far() -> Array:
        return series(0.5 / x, lambda k: pnp.where(k < 45, (k - 0.5) / x / x, 0))

    return first_case((abs(x) < 6.7, near), otherwise=far)


def dawsn(x: Any) -> Array:
    """Dawson's integral: `exp(-x**2)` times that of `exp(t**2)` from 0 to `x`."""
    return _dawson(*real_operands("dawsn", x))


@cache
def _faddeeva_fit(terms: int = 42) -> tuple[float, list[float]]:
    """The length scale and the coefficients of Weideman's (1994) rational approximation."""
    length, points = math.sqrt(terms / math.sqrt(2)), 2 * terms
    angles = np.pi * np.arange(1 - points, points) / points
    squares = (length * np.tan(angles / 2)) ** 2
    values = np.exp(-squares) * (length**2 + squares)
    waves = np.cos(np.outer(np.arange(1, terms + 1), angles))
    return length, (waves @ values / (2 * points)).tolist()


@custom_jvp
def _faddeeva(z: Array) -> Array:
    length, coefficients = _faddeeva_fit()
    below = z.imag < 0
    iz = 1j * pnp.where(below, -z, z)
    inverse = 1 / (length - iz)
    above = inverse * (2 * inverse * horner((length + iz) * inverse, coefficients) + math.pi**-0.5)
    above = pnp.where(pnp.isinf(z), 0, above)
    return pnp.where(below, 2 * pnp.exp(-z * z) - above, above)


_faddeeva.defjvps(lambda tangent, w, z: tangent * (2j / math.sqrt(math.pi) - 2 * z * w))


def _wofz(z: Array) -> Array:
    """Far out the asymptotic series serves, whose derivatives do not cancel as the rule's would."""
    is_far = (abs(z) > 12) & pnp.isfinite(z)
    far = pnp.where(is_far, z, 12)
    coefficients = [math.prod(range(1, 2 * k, 2)) / 2**k for k in range(14)]
    tail = 1j / math.sqrt(math.pi) / far * horner(1 / far / far, coefficients)
    bell = pnp.exp(-pnp.square(pnp.where((far.imag > 0) | (abs(far.real) > 1e150), 30, far)))
    tail = tail + pnp.where(far.imag < 0, 2, 1) * bell
    return pnp.where(is_far, tail, _faddeeva(pnp.where(is_far, 0, z)))


def wofz(z: Any) -> Array:
    """The Faddeeva function, `exp(-z**2) * erfc(-1j * z)`."""
    return in_double(_wofz, promote_dtypes(z, 1j, inexact=True)[:1])


def _narrow_owens_t(h: Array, a: Array) -> Array:
    """For `h >= 0` and `|a| <= 1`, by Gauss quadrature where the integrand is not negligible."""
    nodes, weights = np.polynomial.legendre.leggauss(32)
    cut = abs(a) * h > 9
    end = pnp.where(cut, 9 * pnp.sign(a) / h, a)
    t = end[..., None] * ((nodes + 1) / 2)
    total = pnp.sum(weights * pnp.exp(-0.5 * (h[..., None] * t) ** 2) / (1 + t * t), -1)
    return pnp.where(h > 40, 0, pnp.exp(-0.5 * h * h) * end * total / (4 * math.pi))


@custom_jvp
def _owens_t(h: Array, a: Array) -> Array:
    h, size = abs(h), abs(a)
    wide, other = size > 1, pnp.where(h == 0, 0, size * h)
    narrow = _narrow_owens_t(pnp.where(wide, other, h), pnp.where(wide, 1 / size, size))
    p, q = ndtr(-h), ndtr(-other)
    return pnp.sign(a) * pnp.where(wide, (p + q) / 2 - p * q - narrow, narrow)


_owens_t.defjvps(
    lambda dh, _, h, a: (
        dh * (pnp.exp(-0.5 * h * h) * erf(a * h / 2**0.5) / -math.sqrt(8 * math.pi))
    ),
    lambda da, _, h, a: da * (pnp.exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a))),
)


def owens_t(h: Any, a: Any) -> Array:
    """Owen's T function, from which bivariate normal probabilities follow."""
    return in_double(_owens_t, broadcast_together(real_operands("owens_t", h, a)))
