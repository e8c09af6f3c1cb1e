"""The gamma function, and the products and quotients of it."""

from __future__ import annotations

import math
import operator
from fractions import Fraction
from typing import Any

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.engine.base.errors import ArgumentError, UnsupportedError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_complex
from plait.engine.kernel.maths.gamma_functions import EULER_MACLAURIN
from plait.engine.primitives.functions import special
from plait.numpy._promotion import promote_dtypes
from plait.scipy.special._building import (
    horner,
    in_double,
    is_whole,
    minus_one_to,
    real_operands,
    sin_pi,
)

LARGE = 10  # From here on, `stirling_rest` has full precision.
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_STIRLING = [c * math.factorial(2 * k) for k, c in enumerate(EULER_MACLAURIN)]


def stirling_rest(x: Array) -> Array:
    """What Stirling's formula leaves of `gammaln(x)`, for a `LARGE` argument."""
    inverse = 1 / x
    return inverse * horner(inverse * inverse, _STIRLING)


def gammaln(x: Any) -> Array:
    """The logarithm of the gamma function's modulus."""
    return special.lgamma(*real_operands("gammaln", x))


def gamma(x: Any) -> Array:
    """The gamma function, of real or complex numbers."""
    (x,) = promote_dtypes(x, inexact=True)
    if is_complex(x.dtype):
        return in_double(lambda z: pnp.exp(_complex_loggamma(z)), [x])
    return special.gamma(x)


def gammasgn(x: Any) -> Array:
    """The sign of the gamma function, and NaN at its poles below 0."""
    (x,) = real_operands("gammasgn", x)
    negative = pnp.where(is_whole(x), math.nan, minus_one_to(pnp.floor(x)))
    return pnp.where(x < 0, negative, pnp.where(x == 0, pnp.copysign(1, x), pnp.sign(x)))


def digamma(x: Any) -> Array:
    """The derivative of `gammaln`."""
    return special.digamma(*real_operands("digamma", x))


def _complex_loggamma(z: Array) -> Array:
    """After Hare (1997): reflect into the right half plane, and step out to Stirling's series."""
    left, lower = z.real < 0, pnp.signbit(z.imag)
    z = pnp.where(lower, pnp.conj(z), z)
    w = pnp.where(left, 1 - z, z)
    far = w + LARGE
    result = (far - 0.5) * pnp.log(far) - far + HALF_LOG_TWO_PI + stirling_rest(far)
    for k in range(0, LARGE, 2):  # Two factors turn by less than pi, so no cut is crossed.
        result = result - pnp.log((w + k) * (w + (k + 1)))
    # Above the real axis this is a logarithm of sin(pi z) without jumps.
    turn = pnp.where(left, z - pnp.rint(z.real), 0.5)
    log_sine = pnp.log(-pnp.expm1(2j * math.pi * turn)) - 1j * math.pi * (z - 0.5) - math.log(2)
    result = pnp.where(left, math.log(math.pi) - log_sine - result, result)
    pole = (z.imag == 0) & (z.real <= 0) & is_whole(z.real)
    return pnp.where(pole, complex(math.nan, math.nan), pnp.where(lower, pnp.conj(result), result))


def loggamma(x: Any) -> Array:
    """The logarithm of the gamma function that is analytic but for the negative real axis."""
    (x,) = promote_dtypes(x, inexact=True)
    if is_complex(x.dtype):
        return in_double(_complex_loggamma, [x])
    return pnp.where(x < 0, math.nan, special.lgamma(x))


def multigammaln(a: Any, d: int) -> Array:
    """The logarithm of the gamma function of the static dimension `d`."""
    (a,) = real_operands("multigammaln", a)
    if d != int(d) or d < 0:
        raise ArgumentError(f"multigammaln needs a whole dimension of 0 or more, not {d}.")
    halves = np.arange(int(d), dtype=a.dtype) / 2
    constant = int(d) * (int(d) - 1) / 4 * math.log(math.pi)
    return pnp.sum(gammaln(a[..., None] - halves), -1) + constant


def log_rising(x: Array, step: Array) -> Array:
    """`gammaln(x + step) - gammaln(x)`, without the cancellation for large `x`."""
    large = (x >= LARGE) & (x + step >= LARGE) & (x < math.inf)
    start, rise = pnp.where(large, x, LARGE), pnp.where(large, step, 0)
    end = start + rise
    far = (start - 0.5) * pnp.log1p(rise / start) + rise * (pnp.log(end) - 1)
    far = far + (stirling_rest(end) - stirling_rest(start))
    return pnp.where(large, far, gammaln(x + step) - gammaln(x))


def _is_pole(x: Array) -> Array:
    return (x <= 0) & is_whole(x)


def _reflected_beta(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """The smaller and larger argument, and a sign. A pole that cancels is reflected away."""
    low, high = pnp.where(a < b, a, b), pnp.where(a < b, b, a)
    cancels = _is_pole(low) & _is_pole(low + high) & (high > 0) & is_whole(high)
    sign = pnp.where(cancels, minus_one_to(high), 1)
    return pnp.where(cancels, 1 - low - high, low), high, sign


def _betaln(a: Array, b: Array) -> Array:
    low, high, _ = _reflected_beta(a, b)
    result = pnp.where(
        (high == math.inf) & (low > 0), -math.inf, gammaln(low) - log_rising(high, low)
    )
    return pnp.where(_is_pole(low), math.inf, result)


def betaln(a: Any, b: Any) -> Array:
    """The logarithm of the beta function's modulus."""
    return in_double(_betaln, real_operands("betaln", a, b))


def _beta(a: Array, b: Array) -> Array:
    low, high, sign = _reflected_beta(a, b)
    ordinary = gammasgn(low) * gammasgn(high) * gammasgn(low + high)
    sign = sign * pnp.where(_is_pole(low) | _is_pole(high) | _is_pole(low + high), 1, ordinary)
    return sign * pnp.exp(_betaln(a, b))


def beta(a: Any, b: Any) -> Array:
    """`gamma(a) * gamma(b) / gamma(a + b)`."""
    return in_double(_beta, real_operands("beta", a, b))


def _positive_rising(x: Array, step: Array) -> Array:
    small = (x < 170) & (x + step < 170)
    start, end = pnp.where(small, x, 1), pnp.where(small, x + step, 1)
    lost = lax.stop_gradient(pnp.where(small & (x > abs(step)), step - (end - x), 0) * pnp.log(end))
    return pnp.where(small, gamma(end) / gamma(start) * (1 + lost), pnp.exp(log_rising(x, step)))


def _poch(z: Array, m: Array) -> Array:
    """Arguments below 1/2 are reflected, which turns the poles of gamma into zeros of a sine."""
    end = z + m
    start_left, end_left = z < 0.5, end < 0.5
    both, mixed = start_left & end_left, start_left != end_left
    ratio = _positive_rising(
        pnp.where(mixed, 1, pnp.where(both, 1 - end, z)), pnp.where(mixed, 0, m)
    )
    # The quotient of the sines of z and end, in a form that is finite at their common zeros.
    poles = both & is_whole(z) & is_whole(m)
    sine = pnp.where(both & ~poles, sin_pi(end), 1)
    turned = pnp.where(both, pnp.where(poles, minus_one_to(m), sin_pi(z) / sine), 1)
    left, right = (pnp.where(mixed, x, 0.5) for x in (pnp.minimum(z, end), pnp.maximum(z, end)))
    across = gamma(right) * gamma(1 - left) * sin_pi(left) / math.pi
    across = pnp.where(start_left, across, 1 / pnp.where(start_left, 1, across))
    result = pnp.where(mixed, across, ratio * turned)
    result = pnp.where(mixed & _is_pole(z) & (end - z > 170), 0, result)  # Not 0 * inf.
    return pnp.where(_is_pole(end) & ~_is_pole(z), math.inf, result)


def poch(z: Any, m: Any) -> Array:
    """The rising factorial, `gamma(z + m) / gamma(z)`."""
    return in_double(_poch, real_operands("poch", z, m))


def factorial(n: Any, exact: bool = False) -> Array:
    """`gamma(n + 1)`, and 0 for negative `n`."""
    if exact:
        raise UnsupportedError("factorial has no exact mode.", "Use math.factorial.")
    (n,) = real_operands("factorial", n)
    return pnp.where(n < 0, 0, gamma(pnp.where(n < 0, 0, n) + 1))


def _comb(n: Array, k: Array) -> Array:
    outside = (k < 0) | (k > n)
    n, k = pnp.where(outside, 1, n), pnp.where(outside, 1, k)
    fewer = pnp.where(2 * k < n, k, n - k)
    small = n < 170
    top = _positive_rising(pnp.where(small, n - fewer + 1, 1), pnp.where(small, fewer, 0))
    far = pnp.exp(log_rising(n - fewer + 1, fewer) - gammaln(fewer + 1))
    result = pnp.where(small, top / gamma(pnp.where(small, fewer, 0) + 1), far)
    rounding = pnp.where(is_whole(n) & is_whole(k) & (result < 2**53), pnp.rint(result) - result, 0)
    return pnp.where(outside, 0, result + lax.stop_gradient(rounding))


def comb(N: Any, k: Any, *, repetition: bool = False) -> Array:
    """The number of ways to choose `k` of `N` things, as a float."""
    n, k = real_operands("comb", N, k)
    if repetition:
        n = pnp.where((n == 0) & (k == 0), 0, n + k - 1)
    return in_double(_comb, [n, k])


def bernoulli(n: int) -> Array:
    """The Bernoulli numbers from the zeroth to the `n`th, for a static `n`."""
    if operator.index(n) < 0:
        raise ArgumentError(f"bernoulli needs a count of 0 or more, not {n}.")
    numbers, values = [Fraction(1)], np.zeros(n + 1)
    for m in range(1, min(n, 258) + 1):  # Later ones overflow.
        numbers.append(-sum(math.comb(m + 1, k) * numbers[k] for k in range(m)) / Fraction(m + 1))
    values[260::4], values[262::4] = -math.inf, math.inf
    values[: len(numbers)] = [float(number) for number in numbers]
    return pnp.asarray(values)
