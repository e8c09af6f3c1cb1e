"""Real circular functions and their inverses."""

from __future__ import annotations

import math

from plait.engine.kernel import control
from plait.engine.kernel.maths.coefficients import ARCTAN, COS, HALF_PI, SIN
from plait.engine.kernel.maths.floats import (
    INF,
    amended,
    bits_of,
    by_width,
    copysign,
    format_of,
    from_bits,
    has_fma,
    libm,
    like,
    multiply_add,
    nearest_integer,
    sign_bit,
    square_root,
)
from plait.engine.kernel.scalars import Scalar, lane_of, select, with_lane


def _reduction(x: Scalar) -> tuple[float, list[float]]:
    """The largest argument that is reduced in line, and the pieces of pi/2 that this takes."""
    if has_fma():
        limit, widths = by_width(x, (2.0**40, [53] * 3), (2.0**16, [24] * 3))
    else:  # The products with all but the last piece must be exact.
        limit, widths = by_width(x, (2.0**20, [33, 33, 33, 53]), (2.0**9, [15, 15, 15, 24]))
    return limit, HALF_PI.pieces(*widths)


def _reduce(x: Scalar) -> tuple[Scalar, Scalar]:
    """Bits that end in the number of quarter turns, and the rest of the angle (Cody and Waite)."""
    rounder = format_of(x).rounder
    held = multiply_add(x, 2 / math.pi, rounder)
    turns = held - rounder
    for piece in _reduction(x)[1]:
        x = multiply_add(turns, -piece, x)
    return bits_of(held), x


def _small_sin_cos(r: Scalar) -> tuple[Scalar, Scalar]:
    square = r * r
    excess = multiply_add(square, SIN(square), 0)  # Adding 0 keeps sin(-0) negative.
    return multiply_add(r, excess, r), multiply_add(square, COS(square), 1)


def _sin_after_turns(turns: Scalar, r: Scalar, extra: int = 0) -> Scalar:
    """`sin(r + (turns + extra) * pi / 2)`."""
    sine, cosine = _small_sin_cos(r)
    even, width = (turns & 1).equals(0), 8 * r.dtype.itemsize
    value = select(even, cosine, sine) if extra else select(even, sine, cosine)
    return from_bits(bits_of(value) ^ (((turns + extra) << width - 2) & 1 << width - 1))


def _for_any_size(name: str, x: Scalar, usual: Scalar) -> Scalar:
    """Leave huge angles to the C library, which has the thousand bits of pi that they need."""

    def one_example(lane: Scalar, values: Scalar) -> list[Scalar]:
        return [with_lane(values, lane, libm(name, lane_of(x, lane)))]

    def slowly() -> Scalar:
        return libm(name, x) if x.lanes == 1 else control.loop(x.lanes, one_example, [x])[0]

    return amended(usual, abs(x) > _reduction(x)[0], slowly)


def sin(x: Scalar) -> Scalar:
    return _for_any_size("sin", x, _sin_after_turns(*_reduce(x)))


def cos(x: Scalar) -> Scalar:
    return _for_any_size("cos", x, _sin_after_turns(*_reduce(x), extra=1))


def tan(x: Scalar) -> Scalar:
    turns, r = _reduce(x)
    (sine, cosine), even = _small_sin_cos(r), (turns & 1).equals(0)
    return _for_any_size("tan", x, select(even, sine, -cosine) / select(even, cosine, sine))


def sin_cos_pi(x: Scalar) -> tuple[Scalar, Scalar]:
    """`sin(pi * x)` and `cos(pi * x)`, with exact zeros."""
    x = x - nearest_integer(x * 0.5) * 2
    rounder = format_of(x).rounder
    held = multiply_add(x, 2, rounder)
    r = multiply_add(held - rounder, -0.5, x) * math.pi
    return _sin_after_turns(bits_of(held), r), _sin_after_turns(bits_of(held), r, extra=1)


def _first_quadrant_angle(y: Scalar, x: Scalar, mirrored: Scalar | None = None) -> Scalar:
    """The angle of a point with `x, y >= 0`, or of its mirror image in the y axis."""
    steep = y > x
    low, high = select(steep, x, y), select(steep, y, x)
    diagonal = low > high * math.tan(math.pi / 8)
    # Halving keeps the sum finite; it would cost subnormal numbers a bit.
    half = select(high > 2, 0.5, like(x, 1))
    rise = select(diagonal, (low - high) * half, low)
    run = select(diagonal, multiply_add(low, half, high * half), high)
    t = select(low.equals(high), 0, rise / run)
    eighths = select(diagonal | low.equals(INF), 1, like(x, 0))
    eighths, t = select(steep, 2 - eighths, eighths), select(steep, -t, t)
    if mirrored is not None:
        eighths, t = select(mirrored, 4 - eighths, eighths), select(mirrored, -t, t)
    square = t * t
    lead, rest = HALF_PI.pair(x, spare_bits=2)
    small = multiply_add(t * square, ARCTAN(square), eighths * (rest / 2)) + t
    return multiply_add(eighths, lead / 2, small)


def arctan2(y: Scalar, x: Scalar) -> Scalar:
    return copysign(_first_quadrant_angle(abs(y), abs(x), sign_bit(x)), y)


def arctan(x: Scalar) -> Scalar:
    return copysign(_first_quadrant_angle(abs(x), like(x, 1)), x)


def _other_side(x: Scalar) -> Scalar:
    square = multiply_add(-x, x, 1) if has_fma() else (1 - x) * (1 + x)
    return square_root(square)


def arcsin(x: Scalar) -> Scalar:
    return copysign(_first_quadrant_angle(abs(x), _other_side(x)), x)


def arccos(x: Scalar) -> Scalar:
    return _first_quadrant_angle(_other_side(x), abs(x), x < 0)
