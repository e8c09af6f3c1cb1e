"""The discrete Fourier transform of one row, by Stockham's algorithm, which needs no reordering.

Real and imaginary parts lie in separate planes, so that every step works on whole vectors.
A length with a large prime factor becomes a convolution of a longer one (Bluestein, 1970).
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.kernel import control, memory
from plait.engine.kernel.functions import shared
from plait.engine.kernel.runs import store_runs
from plait.engine.kernel.scalars import Complex, constant, fused_product, multiply_add
from plait.engine.kernel.views import View

_RADICES = (4, 2, 3, 5, 7, 11, 13)


def has_code(length: Any) -> bool:
    return isinstance(length, int) and 1 <= length <= tuning.LONGEST_NATIVE_FFT


def _factors(length: int, radices: Sequence[int] = _RADICES) -> list[int] | None:
    factors = []
    for radix in radices:
        while length % radix == 0:
            factors.append(radix)
            length //= radix
    return factors if length == 1 else None


def _roots(count: int) -> np.ndarray:
    """exp(-2 pi i k / count). Turning by whole quarters first keeps every angle small."""
    quarters, rest = np.divmod(4 * np.arange(count) + count // 2, count)
    angles = (rest - count // 2) * (np.pi / 2 / count)
    return np.exp(-1j * angles) * np.array([1, -1j, -1, 1j])[quarters % 4]


def _butterfly(values: list[Complex]) -> list[Complex]:
    if len(values) == 2:
        return [values[0] + values[1], values[0] - values[1]]
    if len(values) == 4:
        (a, b), (c, d) = _butterfly(values[::2]), _butterfly(values[1::2])
        turned = Complex(d.imag, -d.real)
        return [a + c, b + turned, a - c, b - turned]
    return _odd_butterfly(values)


def _odd_butterfly(values: list[Complex]) -> list[Complex]:
    """Opposite inputs share their cosines and sines, and so do opposite outputs."""
    radix, first = len(values), values[0]
    roots, half = _roots(radix), range(1, radix // 2 + 1)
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
        even, odd = first + weighted(sums, roots.real, k), weighted(differences, roots.imag, k)
        turned = Complex(-odd.imag, odd.real)
        results[k], results[-k] = even + turned, even - turned
    return results


def _stage(source: View, target: View, roots: View, radix: int, stride: int) -> None:
    """Split each of `stride` interleaved transforms into `radix` shorter ones."""
    part = source.shape[1] // radix

    def outputs(group: Any, member: Any) -> list[Complex]:
        places = (group * stride + member + j * part for j in range(radix))
        first, *rest = _butterfly([Complex(source[0, i], source[1, i]) for i in places])
        turns = (group * (k * stride) for k in range(1, radix))
        twiddles = [Complex(roots[0, i], roots[1, i]) for i in turns]
        return [first, *map(fused_product, rest, twiddles)]

    def across_groups(group: Any, _: Any) -> None:
        values = outputs(group, 0)
        for plane, parts in enumerate(([x.real for x in values], [x.imag for x in values])):
            store_runs(target.at(plane).pointer, group * radix, parts)

    def within_group(group: Any, member: Any) -> None:
        for k, x in enumerate(outputs(group, member)):
            place = (group * radix + k) * stride + member
            target[0, place], target[1, place] = x.real, x.imag

    extent = part if stride == 1 else stride
    lanes = min(memory.lanes_for(source.dtype), 1 << extent.bit_length() - 1)
    if stride == 1 and lanes > 1:
        control.vector_loop(0, part, lanes, across_groups, repeatable=True)
    else:
        control.loop(
            part // stride,
            lambda group: control.vector_loop(
                0, stride, lanes, lambda member, _: within_group(group, member), repeatable=True
            ),
        )


def _planes(values: np.ndarray, dtype: np.dtype) -> View:
    return memory.table(np.array([values.real, values.imag], dtype))


def _in_stages(work: View, factors: Sequence[int]) -> View:
    length, dtype = work.shape[2], work.dtype

    def stages(own: View) -> None:
        roots, stride = _planes(_roots(length), dtype), 1
        for number, radix in enumerate(factors):
            _stage(own.at(number % 2), own.at(1 - number % 2), roots, radix, stride)
            stride *= radix

    shared(transform, stages, work)
    return work.at(len(factors) % 2)


def _multiply(target: View, source: View, factors: View) -> None:
    def one(to_real: View, to_imag: View, *parts: View) -> None:
        a, b, c, d = (part[()] for part in parts)
        product = fused_product(Complex(a, b), Complex(c, d))
        to_real[()], to_imag[()] = product.real, product.imag

    memory.for_each([x.at(plane) for x in (target, source, factors) for plane in (0, 1)], one)


def _exchanged(planes: View) -> View:
    return planes.window([1, 0], planes.shape, [-1, 1])


def _by_convolution(work: View) -> View:
    """As `2 j k = j**2 + k**2 - (j - k)**2`, it is a convolution with a chirp, between chirps."""
    length, dtype = work.shape[2], work.dtype
    # Whole vectors in every stage make up for a few more elements.
    candidates = itertools.count(-(-(2 * length - 1) // 16) * 16, 16)
    padded = next(n for n in candidates if _factors(n, (2, 3, 5)))
    chirp = _roots(2 * length)[np.arange(length) ** 2 % (2 * length)]
    taps = np.concatenate([chirp, np.zeros(padded - 2 * length + 1), chirp[:0:-1]]).conj()
    chirps, response = _planes(chirp, dtype), _planes(np.fft.fft(taps) / padded, dtype)

    longer = memory.empty([2, 2, padded], dtype)
    _multiply(longer.at(0).along(1, 0, length), work.at(0), chirps)
    memory.for_each(
        [longer.at(0).along(1, length, padded - length)], lambda x: x.__setitem__((), 0)
    )
    _multiply(_exchanged(longer.at(0)), transform(longer), response)
    _multiply(work.at(0), _exchanged(transform(longer)).along(1, 0, length), chirps)
    return work.at(0)


def transform(work: View) -> View:
    """Transform `work[0]`, a plane of real parts and one of imaginary parts, using `work[1]` too.

    Returns the one that holds the result. Exchanging the planes before and after gives the inverse.
    """
    factors = _factors(work.shape[2])
    return _by_convolution(work) if factors is None else _in_stages(work, factors)
