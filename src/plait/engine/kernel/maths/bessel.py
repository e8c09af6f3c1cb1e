"""Bessel functions of whole order. Orders above 1 serve as derivatives, and come by recurrence."""

from __future__ import annotations

import math
from collections.abc import Callable

from plait.engine.kernel import control
from plait.engine.kernel.maths import coefficients as fits
from plait.engine.kernel.maths.circular import cos, sin
from plait.engine.kernel.maths.exponentials import exp, exp_of_sum
from plait.engine.kernel.maths.floats import (
    INF,
    Polynomial,
    at_most,
    in_double,
    like,
    multiply_add,
    sign_bit,
    square_root,
)
from plait.engine.kernel.maths.logarithms import log
from plait.engine.kernel.scalars import Scalar, select


def _near_zero(x: Scalar, order: int, fit: Polynomial) -> Scalar:
    square = x * x
    value = multiply_add(square, fit(square), 1)
    return value * (0.5 * x) if order else value


def _power_series(x: Scalar, order: int, sign: int) -> Scalar:
    """`I` for a positive `sign` and `J` for a negative one."""

    def step(_: Scalar, total: Scalar, term: Scalar, k: Scalar) -> list[Scalar]:
        term = term * (x * x * (sign / 4)) / (k * (k + order))
        return [total + term, term, k + 1]

    first = math.prod([x / (2 * k) for k in range(1, order + 1)], start=like(x, 1))
    start = [first, first, like(x, 1)]
    _, sums = control.repeat(lambda _, total, term, k: abs(term) > 1e-18 * abs(total), step, start)
    return sums[0]


def _upwards(
    lowest: Callable[[Scalar, int], Scalar], x: Scalar, order: int, signs: tuple[int, int]
) -> Scalar:
    """Follow `f[k + 1] = signs[0] * 2k / x * f[k] + signs[1] * f[k - 1]` up from orders 0 and 1."""
    if order == 0:
        return lowest(x, 0)
    value = lowest(x, 1)
    previous = lowest(x, 0) if order > 1 else value
    for k in range(1, order):
        previous, value = value, (signs[0] * 2 * k) / x * value + signs[1] * previous
    return value


def _with_parity(value: Scalar, x: Scalar, order: int) -> Scalar:
    return select(sign_bit(x), -value, value) if order % 2 else value


def _lowest_j(x: Scalar, order: int) -> Scalar:
    near, p_fit, q_fit = (
        (fits.J0, fits.J0_COSINE, fits.J0_SINE),
        (fits.J1, fits.J1_COSINE, fits.J1_SINE),
    )[order]
    p, q, sine, cosine = p_fit(1 / x), q_fit(1 / x), sin(x), cos(x)
    total, difference = sine + cosine, sine - cosine
    wave = p * difference + q * total if order else p * total - q * difference
    far = wave / math.sqrt(math.pi) / square_root(x)
    return select(x < 4, _near_zero(x, order, near), far)


@in_double
def bessel_j(x: Scalar, order: int) -> Scalar:
    size = abs(x)
    value = _upwards(_lowest_j, size, order, (1, -1))
    if order > 1:  # The recurrence is only stable beyond the turning point.
        value = select(size < order, _power_series(at_most(size, order), order, -1), value)
    return _with_parity(value, x, order)


def _near_i(x: Scalar, order: int) -> Scalar:
    return _near_zero(x, order, (fits.I0, fits.I1)[order])


def _far_scaled_i(x: Scalar, order: int) -> Scalar:
    return (fits.I0_FAR, fits.I1_FAR)[order](1 / x) / square_root(x)


@in_double
def bessel_i(x: Scalar, order: int, scaled: bool) -> Scalar:
    """If `scaled`, times `exp(-|x|)`."""
    size, boundary = abs(x), min(max(8, order**2), 700)
    far = _upwards(_far_scaled_i, size, order, (-1, 1))
    near = _near_i(size, order) if order < 2 else _power_series(at_most(size, boundary), order, 1)
    if scaled:
        near = near * exp(-size)
    else:
        far = select(size > 750, INF, exp_of_sum(size, like(x, 0), far))
    return _with_parity(select(size < boundary, near, far), x, order)


@in_double
def bessel_k(x: Scalar, order: int, scaled: bool) -> Scalar:
    """If `scaled`, times `exp(x)`."""

    def lowest(x: Scalar, order: int) -> Scalar:
        regular, singular = (fits.K0, fits.K1)[order](x * x), log(x) * _near_i(x, order)
        near = 1 / x + (singular + x * regular) if order else regular - singular
        inverse_root = 1 / square_root(x)
        far = (fits.K0_FAR, fits.K1_FAR)[order](inverse_root) * inverse_root
        return select(x < 1, near * exp(x), far) if scaled else select(x < 1, near, far * exp(-x))

    return select(x.equals(0), INF, _upwards(lowest, x, order, (1, 1)))
