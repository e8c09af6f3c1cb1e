"""The discrete Fourier transform of one row, by Stockham's algorithm, which needs no reordering.

Real and imaginary parts lie in separate planes, so that every step works on whole vectors.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.kernel import control, memory
from plait.kernel.runs import store_runs
from plait.kernel.scalars import Complex, constant
from plait.kernel.views import Buffer, View

_RADICES = (4, 2, 3, 5)
_LONGEST = 1 << 14  # The table of roots is part of the code.


def radices(length: Any) -> list[int] | None:
    """The factors of a length that there is code for."""
    if not isinstance(length, int) or not 1 <= length <= _LONGEST:
        return None
    factors = []
    for radix in _RADICES:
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
    roots, (first, *rest) = _roots(len(values)), values
    return [
        sum(
            (
                x * constant(roots[j * k % len(values)], x.dtype) if k else x
                for j, x in enumerate(rest, 1)
            ),
            first,
        )
        for k in range(len(values))
    ]


def _stage(source: View, target: View, roots: View, radix: int, stride: int) -> None:
    """Split each of `stride` interleaved transforms into `radix` shorter ones."""
    part = source.shape[1] // radix

    def outputs(group: Any, member: Any) -> list[Complex]:
        places = (group * stride + member + j * part for j in range(radix))
        first, *rest = _butterfly([Complex(source[0, i], source[1, i]) for i in places])
        turns = (group * (k * stride) for k in range(1, radix))
        twiddles = [Complex(roots[0, i], roots[1, i]) for i in turns]
        return [first, *(x * w for x, w in zip(rest, twiddles, strict=True))]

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


def transform(work: View) -> View:
    """Transform `work[0]`, a plane of real parts and one of imaginary parts, using `work[1]` too.

    Returns the one that holds the result. Exchanging the planes before and after gives the inverse.
    """
    length, dtype = work.shape[2], work.dtype
    factors: Any = radices(length)

    def stages(_: Any, base: Any) -> None:
        own, values = View(Buffer(), base, dtype, work.shape), _roots(length)
        roots, stride = memory.table(np.array([values.real, values.imag], dtype)), 1
        for number, radix in enumerate(factors):
            _stage(own.at(number % 2), own.at(1 - number % 2), roots, radix, stride)
            stride *= radix

    control.shared_tasks((transform, length, dtype), 1, stages, [work.pointer], parallel=False)
    return work.at(len(factors) % 2)
