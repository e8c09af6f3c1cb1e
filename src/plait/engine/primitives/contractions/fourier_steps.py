"""Transforms of the last axis, of any static length, in terms of simpler ones.

Each function takes `fft(x, inverse)`, the complex transform of the last axis.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np

from plait.engine.base.dtypes import complex_dtype
from plait.engine.core.array import Array
from plait.engine.cpu.fourier.butterflies import is_smooth, real_turns, roots
from plait.engine.primitives.conversions import (
    conjugate,
    converted,
    imaginary_part,
    make_complex,
    real_part,
)
from plait.engine.primitives.logic import equal, where
from plait.engine.primitives.shapes import broadcast, iota, move_axis, reshape, zeros
from plait.engine.primitives.slices import Concatenate, reversed_along, slice_axis

Transform = Callable[[Array, bool], Array]


def _times(x: Array, table: np.ndarray, *axes: int) -> Array:
    """`x` times a table that runs along these axes, counted from the end."""
    places = [x.ndim + axis for axis in axes]
    return x * broadcast(Array(table.astype(x.dtype)), x.type.shape, places)


def _part(x: Array, start: int, count: int) -> Array:
    return slice_axis(x, x.ndim - 1, start, count)


def _joined(*parts: Array) -> Array:
    return Concatenate(parts[0].ndim - 1)(*parts)


def _mirrored(x: Array) -> Array:
    return conjugate(reversed_along(x, x.ndim - 1))


def _sides(size: int) -> tuple[int, int]:
    """Those of the squarest rectangle of this size, the shorter first."""
    short = next(n for n in range(math.isqrt(size), 0, -1) if size % n == 0)
    return short, size // short


def in_two_rounds(fft: Transform, x: Array, inverse: bool, length: int) -> Array:
    """A long row as a matrix, whose columns and then rows are transformed (Bailey, 1990)."""
    leading = x.type.shape[:-1]
    (height, width), last = _sides(length), x.ndim
    columns = move_axis(reshape(x, (*leading, height, width)), last - 1, last)
    matrix = move_axis(fft(columns, inverse), last, last - 1)
    # The twiddles are the products of two small tables, and not one as large as the row.
    runs, run = _sides(width)
    matrix = reshape(matrix, (*leading, height, runs, run))
    frequencies = np.arange(height) * (-1 if inverse else 1)
    matrix = _times(matrix, roots(np.outer(frequencies, np.arange(runs) * run), length), -3, -2)
    matrix = _times(matrix, roots(np.outer(frequencies, np.arange(run)), length), -3, -1)
    matrix = fft(reshape(matrix, (*leading, height, width)), inverse)
    return reshape(move_axis(matrix, last - 1, last), x.type.shape)


def by_convolution(fft: Transform, x: Array, inverse: bool, length: int) -> Array:
    """For a length with a large prime factor (Bluestein, 1970).

    As `2 j k = j**2 + k**2 - (j - k)**2`, it is a convolution with a chirp, between chirps.
    """
    leading = x.type.shape[:-1]
    # Whole vectors in every stage make up for a few more elements.
    candidates = itertools.count(-(-(2 * length - 1) // 16) * 16, 16)
    padded = next(n for n in candidates if is_smooth(n, (2, 3, 5)))
    squares = np.arange(length) ** 2 % (2 * length)
    chirp = roots(-squares if inverse else squares, 2 * length)
    taps = np.concatenate([chirp, np.zeros(padded - 2 * length + 1), chirp[:0:-1]]).conj()
    longer = _joined(_times(x, chirp, -1), zeros(x.type.with_shape((*leading, padded - length))))
    spectrum = _times(fft(longer, False), np.fft.fft(taps) / padded, -1)
    return _times(_part(fft(spectrum, True), 0, length), chirp, -1)


def _with_real_start(x: Array) -> Array:
    """The imaginary part of a frequency that is its own mirror image does not count."""
    is_first = equal(iota(x.type.shape, x.ndim - 1), 0)
    return make_complex(real_part(x), where(is_first, 0, imaginary_part(x)))


def as_complex(fft: Transform, x: Array, inverse: bool, length: int) -> Array:
    """A real transform of odd length."""
    if not inverse:
        return _part(fft(converted(x, complex_dtype(x.dtype)), False), 0, length // 2 + 1)
    whole = _joined(_with_real_start(x), _mirrored(_part(x, 1, length // 2)))
    return real_part(fft(whole, True))


def by_pairs(fft: Transform, x: Array, inverse: bool, length: int) -> Array:
    """A real transform of even length, through a complex one of its pairs of samples."""
    leading, half = x.type.shape[:-1], length // 2
    turns = real_turns(half, inverse)
    if not inverse:
        pairs = reshape(x, (*leading, half, 2))
        even, odd = (reshape(_part(pairs, k, 1), (*leading, half)) for k in (0, 1))
        z = fft(make_complex(even, odd), False)
        a = _joined(z, _part(z, 0, 1))
        b = _mirrored(a)
        total = a + b
        mean = make_complex(real_part(total) * 0.5, imaginary_part(total) * 0.5)
        return mean + _times(a - b, turns, -1)
    a, b = _with_real_start(_part(x, 0, half)), _with_real_start(_mirrored(_part(x, 1, half)))
    z = reshape(fft(a + b + _times(a - b, turns[:half], -1), True), (*leading, half, 1))
    return reshape(_joined(real_part(z), imaginary_part(z)), (*leading, length))
