"""The discrete Fourier transform of one row, by Stockham's algorithm, which needs no reordering.

Real and imaginary parts lie in separate planes, so that every step works on whole vectors.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.cpu.fourier.butterflies import PRIMES, butterfly, factors, roots
from plait.engine.kernel import control, memory
from plait.engine.kernel.functions import shared
from plait.engine.kernel.runs import store_runs
from plait.engine.kernel.scalars import Complex, fused_product
from plait.engine.kernel.views import View


def _stage(source: View, target: View, table: View, radix: int, stride: int) -> None:
    """Split each of `stride` interleaved transforms into `radix` shorter ones."""
    part = source.shape[1] // radix

    def outputs(group: Any, member: Any) -> list[Complex]:
        places = (group * stride + member + j * part for j in range(radix))
        first, *rest = butterfly([Complex(source[0, i], source[1, i]) for i in places])
        turns = (group * (k * stride) for k in range(1, radix))
        twiddles = [Complex(table[0, i], table[1, i]) for i in turns]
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


def transform(work: View) -> View:
    """Transform `work[0]`, a plane of real parts and one of imaginary parts, using `work[1]` too.

    Returns the one that holds the result. Exchanging the planes before and after gives the inverse.
    """
    length = work.shape[2]
    radices = factors(length, (4, *PRIMES))

    def stages(own: View) -> None:
        turns, stride = roots(np.arange(length), length), 1
        table = memory.table(np.array([turns.real, turns.imag], work.dtype))
        for number, radix in enumerate(radices):
            _stage(own.at(number % 2), own.at(1 - number % 2), table, radix, stride)
            stride *= radix

    shared(transform, stages, work)
    return work.at(len(radices) % 2)
