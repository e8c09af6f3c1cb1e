"""Elementary functions of complex numbers, with the branch cuts of C99.

Roots and inverse functions follow Kahan, "Branch cuts for complex elementary functions" (1987).
"""

from __future__ import annotations

import math
from collections.abc import Callable

from plait.engine.kernel import control
from plait.engine.kernel.maths import circular, exponentials, logarithms
from plait.engine.kernel.maths.floats import (
    INF,
    NAN,
    at_most,
    by_width,
    copysign,
    exact_product,
    format_of,
    hypot,
    like,
    nearest_integer,
    square_root,
)
from plait.engine.kernel.scalars import Complex, Scalar, constant, select


def _times_i(z: Complex) -> Complex:
    return Complex(-z.imag, z.real)


def _over_i(z: Complex) -> Complex:
    return Complex(z.imag, -z.real)


def _product(wave: Scalar, growth: Scalar) -> Scalar:
    """A zero factor wins over an infinite or undefined one."""
    zero = copysign(1, wave) * copysign(0, growth)
    return select(wave.equals(0) | growth.equals(0), zero, wave * growth)


def _larger_part(z: Complex) -> Scalar:
    x, y = abs(z.real), abs(z.imag)
    return select(x < y, y, x)


def _excess(x: Scalar) -> tuple[Scalar, Scalar]:
    """`x` brought to where `exp` is finite, and the factor that makes up for that."""
    bounded = copysign(at_most(abs(x), by_width(x, 708.0, 87.0)), x)
    return bounded, exponentials.exp(abs(x) - abs(bounded))


def _scaled(z: Complex, factor: Scalar) -> Complex:
    return Complex(_product(z.real, factor), _product(z.imag, factor))


def _has_no_angle(z: Complex) -> Scalar:
    return ~(abs(z.imag) < INF)


def _exponential(z: Complex, real_version: Callable[[Scalar], Scalar], limit: float) -> Complex:
    """`real_version(z.real)` at the angle `z.imag`. Above `limit` that factor may overflow."""
    bounded = at_most(z.real, limit)
    rest = select(z.real > bounded, real_version(z.real - bounded), 1)
    turn = Complex(circular.cos(z.imag), circular.sin(z.imag))
    result = _scaled(_scaled(turn, real_version(bounded)), rest)
    # Without an angle, only the modulus of an infinite argument is known.
    is_lost = _has_no_angle(z) & ~z.real.equals(-INF)
    real = select(is_lost, select(z.real.equals(INF), z.real, NAN), result.real)
    return Complex(real, select(is_lost, NAN, result.imag))


def exp(z: Complex) -> Complex:
    return _exponential(z, exponentials.exp, by_width(z.real, 708.0, 87.0))


def exp2(z: Complex) -> Complex:
    turned = Complex(z.real, z.imag * math.log(2))
    return _exponential(turned, exponentials.exp2, by_width(z.real, 1022.0, 126.0))


def expm1(z: Complex) -> Complex:
    half_sine, whole = circular.sin(z.imag * 0.5), exp(z)
    near = exponentials.expm1(z.real) * circular.cos(z.imag) - 2 * half_sine * half_sine
    return Complex(select(abs(z.real) < 1, near, whole.real - 1), whole.imag)


def _rescaled(z: Complex) -> tuple[Complex, Scalar]:
    """`z / factor**2`, which is far from overflow and underflow, and `factor`."""
    form, size = format_of(z.real), _larger_part(z)
    huge, tiny = size > 2.0 ** (form.bias - 3), size < form.smallest_normal / form.epsilon

    def choose(power: int) -> Scalar:
        return select(huge, 4.0**power, select(tiny, 2.0 ** (-32 * power), like(size, 1)))

    return z * choose(-2), choose(1)


def _log_modulus(z: Complex, excess: Scalar) -> Scalar:
    """`log|z|`, from `excess = |z|**2 - 1` near the unit circle."""
    scaled, factor = _rescaled(z)
    far = logarithms.log(hypot(scaled.real, scaled.imag))
    far = far + select(
        factor > 1, math.log(16), select(factor < 1, -64 * math.log(2), like(far, 0))
    )
    return select(abs(excess) < 0.7, 0.5 * logarithms.log1p(excess), far)


def log(z: Complex) -> Complex:
    x, y = abs(z.real), abs(z.imag)
    larger, smaller = select(x < y, y, x), select(x < y, x, y)
    (a, a_low), (b, b_low) = exact_product(larger, larger), exact_product(smaller, smaller)
    excess = a - 1 + b + (a_low + b_low)
    return Complex(_log_modulus(z, excess), circular.arctan2(z.imag, z.real))


def log2(z: Complex) -> Complex:
    return log(z) * math.log2(math.e)


def log10(z: Complex) -> Complex:
    return log(z) * math.log10(math.e)


def log1p(z: Complex) -> Complex:
    x, y = z.real, z.imag
    return Complex(_log_modulus(z + 1, x * (x + 2) + y * y), circular.arctan2(y, x + 1))


def sqrt(z: Complex) -> Complex:
    scaled, factor = _rescaled(z)
    larger = square_root(0.5 * (abs(scaled.real) + hypot(scaled.real, scaled.imag))) * factor
    smaller = select(larger.equals(0), 0, abs(z.imag) / (2 * larger))
    endless, left = abs(z.imag).equals(INF), z.real < 0
    real, imag = select(left, smaller, larger), select(left, larger, smaller)
    return Complex(select(endless, INF, real), copysign(select(endless, INF, imag), z.imag))


def _direction(z: Complex) -> tuple[Complex, Scalar]:
    """`z` with 0 for NaN, cut down to its direction if it is infinite, and whether it is."""
    is_infinite = abs(z.real).equals(INF) | abs(z.imag).equals(INF)

    def part(x: Scalar) -> Scalar:
        return select(abs(x).equals(INF), copysign(1, x), select(is_infinite | x.is_nan(), 0, x))

    return Complex(part(z.real), part(z.imag)), is_infinite


def _endless_product(z: Complex, w: Complex) -> Complex:
    """`z * w`, which stays infinite where both of its parts would be NaN, as in C99."""
    (a, a_is_infinite), (b, b_is_infinite), plain = _direction(z), _direction(w), z * w
    is_lost = plain.real.is_nan() & plain.imag.is_nan() & (a_is_infinite | b_is_infinite)
    turn = a * b
    return select(is_lost, Complex(turn.real * INF, turn.imag * INF), plain)


def power(z: Complex, w: Complex) -> Complex:
    """Small whole powers are products, as in NumPy, so that `1j**2` is exactly -1."""

    def step(_: Scalar, result: Complex, square: Complex, left: Scalar) -> list[Complex | Scalar]:
        half = nearest_integer(0.5 * left - 0.25)
        return [select(left > 2 * half, result * square, result), square * square, half]

    one = constant(1, z.dtype)
    whole = w.imag.equals(0) & nearest_integer(w.real).equals(w.real) & (abs(w.real) < 100)
    start = [one, z, select(whole, abs(w.real), 0)]
    product = control.repeat(lambda _, result, square, left: left > 0, step, start)[1][0]
    # The loop's first factor, 1, would turn an infinite part into NaN.
    square = z * z
    product = select(w.equals(1), z, select(w.equals(2), square, product))
    product = select(w.equals(3), z * square, product)
    general = exp(_endless_product(w, log(z)))
    result = select(whole, select(w.real < 0, one / product, product), general)
    at_zero = select(w.real > 0, 0, constant(complex(NAN, NAN), z.dtype))
    return select(z.equals(0) & ~w.equals(0), at_zero, result)


def _hyperbolic(z: Complex, odd: bool) -> Complex:
    x, rest = _excess(z.real)
    first, second = exponentials.cosh(x), exponentials.sinh(x)
    if odd:
        first, second = second, first
    real, imag = _product(circular.cos(z.imag), first), _product(circular.sin(z.imag), second)
    real = select(abs(z.real).equals(INF) & _has_no_angle(z), first, real)
    return _scaled(Complex(real, imag), rest)


def sinh(z: Complex) -> Complex:
    return _hyperbolic(z, odd=True)


def cosh(z: Complex) -> Complex:
    return _hyperbolic(z, odd=False)


def tanh(z: Complex) -> Complex:
    t, sech2 = exponentials.tanh(z.real), exponentials.sech_squared(z.real)
    sine, cosine = circular.sin(z.imag), circular.cos(z.imag)
    divisor = t * t + select(sech2.equals(0), 0, sech2 * cosine * cosine)
    imag = _product(sine * cosine, sech2) / divisor
    is_lost = _has_no_angle(z) & (abs(z.real) < INF)
    real = select(z.real.equals(0), z.real, select(is_lost, NAN, t / divisor))
    return Complex(real, select(z.imag.equals(0), z.imag, select(is_lost, NAN, imag)))


def sech_squared(z: Complex) -> Complex:
    decay = exp(select(z.real < 0, z, -z))
    secant = 2 * decay / (1 + decay * decay)
    return secant * secant


def sin(z: Complex) -> Complex:
    return _over_i(sinh(_times_i(z)))


def cos(z: Complex) -> Complex:
    return cosh(_times_i(z))


def tan(z: Complex) -> Complex:
    return _over_i(tanh(_times_i(z)))


def _arcsin_parts(z: Complex) -> tuple[Scalar, Scalar, Scalar]:
    """The real parts of `arcsin(z)` and `arccos(z)`, and the imaginary part of the former."""
    a, b = sqrt(Complex(1 - z.real, -z.imag)), sqrt(z + 1)
    huge = _larger_part(z) > 1 / format_of(z.real).epsilon
    side = select(huge, abs(z.imag), a.real * b.real - a.imag * b.imag)
    near = logarithms.arcsinh(a.real * b.imag - a.imag * b.real)
    far = logarithms.log(hypot(0.25 * z.real, 0.25 * z.imag)) + math.log(8)
    imag = copysign(select(huge, far, near), z.imag)
    side = select(z.real.equals(0), 1, side)  # The real parts are known even beside a NaN.
    return circular.arctan2(z.real, side), circular.arctan2(side, z.real), imag


def arcsin(z: Complex) -> Complex:
    real, _, imag = _arcsin_parts(z)
    return Complex(real, imag)


def arccos(z: Complex) -> Complex:
    _, real, imag = _arcsin_parts(z)
    return Complex(real, -imag)


def arcsinh(z: Complex) -> Complex:
    return _over_i(arcsin(_times_i(z)))


def arccosh(z: Complex) -> Complex:
    _, angle, size = _arcsin_parts(z)
    return Complex(abs(size), copysign(angle, z.imag))


def arctanh(z: Complex) -> Complex:
    x, y = abs(z.real), z.imag
    gap = hypot(1 - x, y)
    beside_pole = 0.5 * (logarithms.log(hypot(1 + x, y)) - logarithms.log(gap))
    elsewhere = 0.25 * logarithms.log1p(x / gap / gap * 4)
    real = select(gap < 0.25, beside_pole, select(gap.equals(INF) | x.equals(0), 0, elsewhere))
    huge = _larger_part(z) > 1 / format_of(x).epsilon
    angle = circular.arctan2(2 * y, (1 - x) * (1 + x) - y * y)
    is_right_angle = (huge & ~y.is_nan()) | abs(y).equals(INF)
    imag = select(is_right_angle, copysign(math.pi / 2, y), 0.5 * angle)
    return Complex(copysign(real, z.real), imag)


def arctan(z: Complex) -> Complex:
    return _over_i(arctanh(_times_i(z)))
