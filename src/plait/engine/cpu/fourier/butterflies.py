"""Roots of unity, and the shortest transforms, from which the others are put together."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from plait.engine.kernel.scalars import Complex, constant, multiply_add

# A butterfly's code grows with the square of its length. A larger one would slow the first call.
PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23)


def factors(length: int, radices: Sequence[int]) -> list[int]:
    """Those of `length` among `radices`. What they leave over is not listed."""
    found = []
    for radix in radices:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found


def is_smooth(length: int, primes: Sequence[int] = PRIMES) -> bool:
    """Whether it has no other prime factors."""
    return math.prod(factors(length, primes)) == length


def roots(powers: np.ndarray, count: int) -> np.ndarray:
    """exp(-2 pi i powers / count). Turning by whole quarters first keeps every angle small."""
    quarters, rest = np.divmod(4 * powers + count // 2, count)
    angles = (rest - count // 2) * (np.pi / 2 / count)
    return np.exp(-1j * angles) * np.array([1, -1j, -1, 1j])[quarters % 4]


def real_turns(half: int, inverse: bool) -> np.ndarray:
    """Factors between the spectrum `x` of `2 * half` reals, and that of their pairs, `z`.

    With `a = z[k]` and `b = conj(z[half - k])`, `x[k]` is `(a + b) / 2 + turns[k] * (a - b)`.
    The inverse has the same form, without the halving.
    """
    turns = roots(np.arange(half + 1), 2 * half)
    return 1j * turns.conj() if inverse else -0.5j * turns


def butterfly(values: list[Complex]) -> list[Complex]:
    """The transform of 1, 2, 4, 8 or an odd number of values."""
    if len(values) % 2:
        return _odd_butterfly(values)
    evens, odds = butterfly(values[::2]), butterfly(values[1::2])
    turned = [_turned(x, 8 * k // len(values)) for k, x in enumerate(odds)]
    pairs = list(zip(evens, turned, strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in pairs]


def _turned(x: Complex, eighths: int) -> Complex:
    """Clockwise, by less than half a turn."""
    if eighths % 2:
        x = Complex(x.real + x.imag, x.imag - x.real) * 0.5**0.5
    return Complex(x.imag, -x.real) if eighths >= 2 else x


def _odd_butterfly(values: list[Complex]) -> list[Complex]:
    """Opposite inputs share their cosines and sines, and so do opposite outputs."""
    radix, first = len(values), values[0]
    turns, half = roots(np.arange(radix), radix), range(1, radix // 2 + 1)
    sums, differences = (
        [values[j] + values[-j] for j in half],
        [values[j] - values[-j] for j in half],
    )

    def weighted(terms: list[Complex], weights: np.ndarray, k: int) -> Complex:
        scales = (constant(weights[j * k % radix], first.real.dtype) for j in half)
        (x, w), *rest = zip(terms, scales, strict=True)
        real, imag = x.real * w, x.imag * w
        for x, w in rest:
            real, imag = multiply_add(x.real, w, real), multiply_add(x.imag, w, imag)
        return Complex(real, imag)

    results = [sum(sums, first)] * radix
    for k in half:
        even, odd = first + weighted(sums, turns.real, k), weighted(differences, turns.imag, k)
        turned = Complex(-odd.imag, odd.real)
        results[k], results[-k] = even + turned, even - turned
    return results
