"""Singular values, by the QR iteration of Demmel and Kahan (1990) on a bidiagonal matrix.

It takes the steps that LAPACK's `gesdd` and `bdsqr` take, so its vectors have the signs of eager
code's. In each round, every lane works on the last block that it has left.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.cpu.looped import reflections
from plait.engine.cpu.looped.iteration import (
    finish,
    length,
    normalize,
    put,
    rotate,
    rotation,
    rounding,
    scratch_rows,
    view_at,
    where_any,
)
from plait.engine.cpu.looped.vectors import tail, update
from plait.engine.ir import BOOL
from plait.engine.kernel import control, maths, memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.functions import call_routine
from plait.engine.kernel.scalars import Scalar, constant, convert, greater, lesser, select
from plait.engine.kernel.views import View, either

_MOST_SWEEPS_PER_VALUE = 60  # About two are needed.


def _tolerance(dtype: np.dtype) -> float:
    """The relative error that is allowed in each value."""
    return max(10, rounding(dtype) ** -0.125) * rounding(dtype)


def _next_bound(bound: Scalar, e: Scalar, d: Scalar) -> Scalar:
    """A step of the recurrence whose least term estimates the smallest singular value."""
    return select(e.equals(0), abs(d), abs(d) * (bound / (bound + abs(e))))


class _Bidiagonal:
    """The diagonal `d`, and `e` above it. A block is a run of rows with no zero of `e` between.

    `sides` is empty, or has the left and the right vectors as rows, which are rotated along.
    """

    def __init__(self, d: View, e: View, sides: list[View]) -> None:
        self.d, self.e, self.sides, self.n = d, e, sides, d.shape[0]

    def _turn(self, i: Any, rotations: Any, wanted: Any) -> None:
        for x, (cosine, sine) in zip(self.sides, rotations, strict=False):
            rotate(x.at(i), x.at(i + 1), cosine, sine, wanted)

    def from_lower(self) -> None:
        """Take `e` to be below the diagonal, and rotate it to above."""
        d, e = self.d, self.e

        def step(i: Any) -> None:
            cosine, sine, d[i] = rotation(d[i], e[i])
            e[i], d[i + 1] = sine * d[i + 1], cosine * d[i + 1]
            self._turn(i, [(cosine, sine)], True)

        control.loop(self.n - 1, step)

    def _mirrored_if(self, flag: Scalar) -> _Bidiagonal:
        """The transpose with its rows and columns reversed, which is upper bidiagonal too."""

        def backwards(x: View) -> View:
            return x.restride(
                x.shape, [-x.strides[0], *x.strides[1:]], (x.shape[0] - 1) * x.strides[0]
            )

        pairs = zip([self.d, self.e, *self.sides], [self.d, self.e, *self.sides[::-1]], strict=True)
        d, e, *sides = (either(flag, backwards(other), own) for own, other in pairs)
        return _Bidiagonal(d, e, sides)

    def _threshold(self) -> Scalar:
        """An entry of `e` below this changes no value by more than the tolerance."""
        d, count = self.d, convert(self.n, self.d.dtype)

        def step(i: Any, bound: Any, least: Any) -> list[Any]:
            return [bound := _next_bound(bound, self.e[i], d[i + 1]), lesser(least, bound)]

        _, least = control.loop(self.n - 1, step, [abs(d[0])] * 2)
        floor = count * count * (6 * np.finfo(d.dtype).tiny)
        return greater(least / maths.sqrt(count) * _tolerance(d.dtype), floor)

    def _last_block(self, threshold: Scalar) -> list[Any]:
        """Clear what is negligible. Gives the ends of the last block of over two rows, or zeros,
        and whether its last diagonal entry is larger than its first.
        """
        d = self.d

        def step(i: Any, start: Any, top: Any, *found: Any) -> list[Any]:
            ends, below = abs(self.e[i]) <= threshold, abs(d[i + 1])
            put(self.e, i, 0, ends)
            start, top = select(ends, i + 1, start), select(ends, below, top)
            pairs = zip([start, i + 1, top < below], found, strict=True)
            return [start, top, *(select(start < i, new, old) for new, old in pairs)]

        return control.loop(self.n - 1, step, [0, abs(d[0]), 0, 0, constant(False, BOOL)])[2:]

    def _survey(self, first: Any, last: Any, wanted: Any) -> list[Any]:
        """Split a block where it has converged. Gives whether it has, its least and greatest
        values roughly, its first diagonal entry, and the three entries of its last two rows.
        """
        d, e, tolerance = self.d, self.e, _tolerance(self.d.dtype)

        def step(i: Any, *state: Any) -> list[Any]:
            def surveyed(inside: Any) -> list[Any]:
                starts, here, beside, below = first.equals(i), d[i], e[i], d[i + 1]
                bound, least, greatest = (select(starts, abs(here), x) for x in state[:3])
                room = select(last.equals(i + 1), greater(bound, abs(below)), bound)
                splits = abs(beside) <= room * tolerance
                put(e, i, 0, inside & splits)
                bound = _next_bound(bound, beside, below)
                greatest = greater(greatest, greater(abs(beside), abs(below)))
                top = select(starts, here, state[4])
                corner = here, beside, below
                return [bound, lesser(least, bound), greatest, state[3] | splits, top, *corner]

            return where_any(wanted & (first <= i) & (i < last), surveyed, state)

        one = constant(1, d.dtype)
        start = [one, one, one, constant(False, BOOL), one, one, one, one]
        _, least, greatest, has_split, *entries = control.loop(self.n - 1, step, start)
        return [has_split, least, greatest, *entries]

    def _shift(self, least: Any, greatest: Any, top: Any, f: Any, g: Any, h: Any) -> Scalar:
        """The smaller value of the last two rows, or zero if that would spoil the least value."""
        dtype = self.d.dtype
        larger = (length(abs(f) + abs(h), g) + length(abs(f) - abs(h), g)) * 0.5
        shift, error = abs(f) / larger * abs(h), rounding(dtype)
        spread = convert(self.n, dtype) * _tolerance(dtype) * (least / greatest)
        is_harmful = spread <= max(error, _tolerance(dtype) / 100)
        return select(is_harmful | (shift < abs(top) * error**0.5), 0, shift)

    def _sweep(self, first: Any, last: Any, top: Any, shift: Any, wanted: Any) -> None:
        """Chase a bulge from the first row of a block down to its last."""
        d, e, is_unshifted = self.d, self.e, shift.equals(0)

        def step(i: Any, *state: Any) -> list[Any]:
            def rotated(inside: Any) -> list[Any]:
                lead, cosine, sine = state
                here, beside, starts = d[i], cosine * e[i], first.equals(i)
                bulge = select(starts, beside, sine * e[i])
                # Without a shift, the two rows are parallel. The longer has the better direction.
                by_row = is_unshifted & (abs(sine) < cosine)
                c, s, _ = rotation(select(by_row, here, lead), select(by_row, beside, bulge))
                put(e, greater(i - 1, 0), c * lead + s * bulge, inside & ~starts)
                here, beside = c * here + s * beside, select(is_unshifted, 0, c * beside - s * here)
                cosine, sine, r = rotation(here, s * d[i + 1])
                below = c * d[i + 1]
                lead = cosine * beside + sine * below
                put(d, i, r, inside)
                put(d, i + 1, cosine * below - sine * beside, inside)
                put(e, i, lead, inside)
                self._turn(i, [(cosine, sine), (c, s)], inside)
                return [lead, cosine, sine]

            return where_any(wanted & (first <= i) & (i < last), rotated, state)

        lead = select(is_unshifted, top, (abs(top) - shift) * ((abs(top) + shift) / top))
        control.loop(self.n - 1, step, [lead, constant(1, d.dtype), constant(0, d.dtype)])

    def _advance(self, first: Any, last: Any, wanted: Any) -> Scalar:
        """Split the blocks or else, if none splits, sweep them. Gives whether it swept."""
        has_split, least, greatest, top, *corner = self._survey(first, last, wanted)
        sweeps = ~control.any_lane(has_split)

        def sweep() -> None:
            self._sweep(first, last, top, self._shift(least, greatest, top, *corner), wanted)

        control.branch(sweeps, sweep)
        return sweeps

    def _solve_pair(self, i: Any, wanted: Any) -> None:
        """Diagonalize a block of two rows. The larger value goes to its upper row."""
        d, g = self.d, self.e[i]
        is_mirrored = abs(d[i]) < abs(d[i + 1])
        f, h = (select(is_mirrored, d[i + k], d[i + 1 - k]) for k in (1, 0))
        total, gap = abs(f) + abs(h), abs(f) - abs(h)
        long, short = length(total, g), length(gap, g)
        slope = (g / (long + total) + g / (short + gap)) * (abs(f) + (long + short) * 0.5)
        c, s, _ = rotation(abs(f + f), select(f < 0, -slope, slope))
        cosine, sine, large = rotation(f * c + g * s, h * s)
        put(d, i, large, wanted)
        put(d, i + 1, f / large * h, wanted)
        left = select(is_mirrored, s, cosine), select(is_mirrored, c, sine)
        right = select(is_mirrored, sine, c), select(is_mirrored, cosine, s)
        self._turn(i, [left, right], wanted)

    def diagonalize(self) -> Scalar:
        """Gives whether that failed. The values may be negative."""
        threshold, n = self._threshold(), self.n

        def one_round(_: Any, __: Any, sweeps: Any, was_rising: Any, *swept: Any) -> list[Any]:
            first, last, is_rising = self._last_block(threshold)
            # A block is swept from its larger end. What is left of it keeps that direction.
            is_rising = select((swept[1] < first) | (last < swept[0]), is_rising, was_rising)
            is_open = (first < last) & (sweeps < _MOST_SWEEPS_PER_VALUE * n)

            def in_direction(turn: Any, *state: Any) -> list[Any]:
                def advanced(wanted: Any) -> list[Any]:
                    ends = [select(up, n - 1 - b, a) for a, b in ((first, last), (last, first))]
                    did = self._mirrored_if(up)._advance(ends[0], ends[1], wanted)
                    new = [sweeps + 1, is_rising, first, last]
                    return [select(did, *pair) for pair in zip(new, state, strict=True)]

                up = turn.equals(1)
                return where_any(is_open & ~(is_rising ^ up), advanced, state)

            state = control.loop(2, in_direction, [sweeps, was_rising, *swept])
            return [is_open, *state]

        start = [constant(True, BOOL), 0, constant(False, BOOL), -1, -1]
        _, state = control.repeat(
            lambda _, was_open, *__: control.any_lane(was_open), one_round, start
        )
        control.loop(
            n - 1, lambda i: where_any(~self.e[i].equals(0), lambda w: self._solve_pair(i, w))
        )
        return state[1] >= _MOST_SWEEPS_PER_VALUE * n


def _clear_signs(values: View, sides: list[View]) -> None:
    def step(i: Any) -> None:
        sign = select(values[i] < 0, -1, constant(1, values.dtype))
        values[i] = abs(values[i])
        for x in sides:
            row = x.at(i)
            control.loop(row.shape[0], lambda j, row=row: update(row.at(j), lambda v: v * sign))

    control.loop(values.shape[0], step)


def _triangle_of(a: View, taus: View, r: View) -> None:
    """Factorize `a` by QR, and copy its triangle."""
    reflections.householder(a, taus)

    def row(i: Any) -> None:
        control.loop(r.shape[1], lambda j: r.__setitem__((i, j), select(j < i, 0, a[i, j])))

    control.loop(r.shape[0], row)


def _routine(variant: Any, length: Scalar, n: Scalar, count: Scalar, *addresses: Scalar) -> None:
    """`a` is `length` by `n`, the transpose of a wide matrix. Its long side has `count` vectors."""
    dtype, current.module.function.lanes, is_wide, starts_with_qr = variant
    shapes = (n, length), (n, n), (n,), (count, length), (n, n)
    columns, square, values, *vectors = (
        view_at(address, dtype, *shape) for address, shape in zip(addresses, shapes, strict=False)
    )
    divisor, is_finite = normalize(columns)
    a, core, rows = columns.T, columns.T, scratch_rows(5, n, dtype)
    if starts_with_qr:
        core = square
        _triangle_of(a, rows.at(4), core.T if is_wide else core)
    reflections.bidiagonalize(core, rows, tail(rows, 2))
    for x in vectors:
        reflections.set_identity(x)
    if vectors:
        long, short = vectors
        left, right = (short, long) if is_wide and starts_with_qr else (long, short)
        if starts_with_qr:
            left, right = (x.window([0, 0], [n, n]) for x in (left, right))

        def form(side: Any) -> None:
            is_left = side.equals(0)
            packed, taus = either(is_left, core, tail(core.T, 1)), rows.at(2 + side)
            target = either(is_left, left, tail(right, 1, 1))
            reflections.apply_reflectors(target, packed, taus.along(0, 0, n - side))

        control.loop(2, form)
        if starts_with_qr:
            reflections.apply_reflectors(long, a, rows.at(4), from_identity=False)
    control.loop(n, lambda i: values.__setitem__(i, rows[0, i]))
    sides = [x.along(0, 0, n) for x in (vectors[::-1] if is_wide else vectors)]
    matrix = _Bidiagonal(values, rows.at(1).along(0, 0, n - 1), sides)
    if is_wide and not starts_with_qr:
        matrix.from_lower()
    failed = matrix.diagonalize()
    _clear_signs(values, [either(n.equals(1), *sides)] if sides else [])
    finish(values, vectors, divisor, failed | ~is_finite, descending=True)


def svd(a: View, values: View, *vectors: View) -> None:
    """The results, of which `vectors` are `U` and `V`, must fill new memory, column by column."""
    is_wide = a.shape[0] < a.shape[1]
    columns, vectors = (a, vectors[::-1]) if is_wide else (a.T, vectors)
    n, length = columns.shape
    starts_with_qr = length >= 11 * n // 6
    square = memory.empty([n, n] if starts_with_qr else [], a.dtype)
    arrays = memory.duplicate(columns), square, values, *vectors
    variant = a.dtype, current.module.function.lanes, is_wide, starts_with_qr
    sizes = length, n, vectors[0].shape[1] if vectors else 0
    call_routine(_routine, variant, *sizes, *(x.in_lane(0).pointer for x in arrays))
