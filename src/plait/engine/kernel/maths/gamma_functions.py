"""The gamma function, its logarithm and that logarithm's derivatives.

Small arguments are shifted into the range of one polynomial, large ones use Stirling's series, and
negative ones are reflected.
"""

from __future__ import annotations

import math

from plait.engine.kernel import control
from plait.engine.kernel.maths.circular import sin_cos_pi
from plait.engine.kernel.maths.coefficients import (
    DIGAMMA,
    DIGAMMA_FAR,
    DIGAMMA_ROOT,
    LOG_GAMMA,
    STIRLING,
)
from plait.engine.kernel.maths.exponentials import exp
from plait.engine.kernel.maths.floats import (
    INF,
    NAN,
    amended,
    at_most,
    in_double,
    like,
    nearest_integer,
    polynomial,
)
from plait.engine.kernel.maths.logarithms import log, power
from plait.engine.kernel.scalars import Scalar, builtin, select

# B(2k) / (2k)! for k = 1, 2..., the coefficients of the Euler-Maclaurin formula.
EULER_MACLAURIN = tuple(
    bernoulli / math.factorial(2 * k)
    for k, bernoulli in enumerate(
        (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798), 1
    )
)
SUMMED_TERMS = 12  # With these summed one by one, it gives the rest of any zeta series.
_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def _stirling_rest(x: Scalar) -> Scalar:
    inverse = 1 / x
    return inverse * STIRLING(inverse * inverse)


def _shifted_to_two(x: Scalar, limit: int) -> tuple[Scalar, Scalar]:
    """`lgamma(2 + t)` for the `t = x - round(x)`, and the factors between `2 + t` and `x`."""
    n = nearest_integer(x)
    t = x - n
    product = select(n < 1, x * (1 + x), select(n < 2, x, 1))
    for k in range(2, limit):
        product = select(n > k, product * (t + k), product)
    return t * LOG_GAMMA(t), product


@in_double
def lgamma(x: Scalar) -> Scalar:
    size = abs(x)
    near, product = _shifted_to_two(size, 7)
    logarithm = log(select(size < 7.5, product, size))
    far = (size - 0.5) * (logarithm - 1) + (_stirling_rest(size) + (_HALF_LOG_TWO_PI - 0.5))
    result = select(size < 7.5, near + select(size < 1.5, -logarithm, logarithm), far)

    def reflected() -> Scalar:
        value = -log(abs(sin_cos_pi(x)[0] * x) / math.pi) - result
        return select(nearest_integer(x).equals(x), INF, value)

    return amended(result, x < -1e-17, reflected)


@in_double
def gamma(x: Scalar) -> Scalar:
    """Factorials are exact as far as a float can hold them."""
    size = at_most(abs(x), 200)
    near, product = _shifted_to_two(size, 23)
    near = select(size < 1.5, exp(near) / product, exp(near) * product)
    # The result is the product of two factors, either of which is finite.
    root = select(size < 23.5, 1, power(size, 0.5 * size - 0.25))
    far = root * exp(-size) * (math.sqrt(2 * math.pi) * exp(_stirling_rest(size)))
    rest = select(size < 23.5, near, far)

    def reflected() -> Scalar:
        value = math.pi / (sin_cos_pi(x)[0] * size) / rest / root
        return select(x > -1e-17, 1 / x, select(nearest_integer(x).equals(x), NAN, value))

    return amended(rest * root, x <= 0, reflected)


@in_double
def digamma(x: Scalar) -> Scalar:
    size = select(x < 0, 1 - x, x)
    n = builtin("floor", size)
    fraction = size - n
    base = fraction + 1
    root, root_low = DIGAMMA_ROOT.pair(x)
    # The reciprocals that lie between are summed as one fraction.
    top, bottom = (fraction - (root - 1) - root_low) * DIGAMMA(base), base
    for k in range(1, 7):
        step = fraction + k
        top, bottom = select(n > k, top * step + bottom, top), select(n > k, bottom * step, bottom)
    inverse = 1 / size
    near = top / bottom - select(n < 1, inverse, 0)
    far = log(size) - inverse * (0.5 + inverse * DIGAMMA_FAR(inverse * inverse))
    result = select(size < 8, near, far)

    def reflected() -> Scalar:
        sine, cosine = sin_cos_pi(x)
        return select(sine.equals(0), NAN, result - math.pi * cosine / sine)

    return amended(result, x < 0, reflected)


def _inverse_power(x: Scalar, exponent: int) -> Scalar:
    if exponent > 4:
        return power(x, like(x, -exponent))
    return 1 / math.prod([x] * (exponent - 1), start=x)


def _hurwitz_zeta(x: Scalar, exponent: int) -> Scalar:
    """The sum of `(x + k)**-exponent` for `x >= 0`, by the Euler-Maclaurin formula."""

    def add_term(_: Scalar, total: Scalar, k: Scalar) -> list[Scalar]:
        return [total + _inverse_power(x + k, exponent), k - 1]

    series = [
        coefficient * math.prod(map(float, range(exponent, exponent + 2 * k + 1)))
        for k, coefficient in enumerate(EULER_MACLAURIN)
    ]
    inverse = 1 / (x + SUMMED_TERMS)
    tail = 1 / (exponent - 1) + inverse * (0.5 + inverse * polynomial(inverse * inverse, series))
    start = [tail * _inverse_power(x + SUMMED_TERMS, exponent - 1), like(x, SUMMED_TERMS - 1)]
    return control.loop(SUMMED_TERMS, add_term, start)[0]


@in_double
def polygamma(x: Scalar, order: int) -> Scalar:
    """For an `order` of 1 or more."""
    exponent = order + 1
    total = _hurwitz_zeta(select(x < 0, 1 - x, x), exponent)

    def reflected() -> Scalar:
        # The terms below 0 are all those to the left of the fraction, less those left of x.
        floor = builtin("floor", x)
        right, left = _hurwitz_zeta(x - floor, exponent), _hurwitz_zeta((floor + 1) - x, exponent)
        # Halfway between two poles the large sums cancel exactly, so they meet first.
        value = right - left + total if exponent % 2 else right + left - total
        return select(floor.equals(x), INF, value)

    factorial = math.prod(map(float, range(1, exponent)))
    return amended(total, x < 0, reflected) * (factorial if order % 2 else -factorial)
