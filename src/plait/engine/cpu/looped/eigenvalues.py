"""Eigenvalues of a symmetric matrix, by the implicit QL iteration with Wilkinson's shift.

It takes the steps that LAPACK's `steqr` takes, so its vectors have the signs of eager code's.
Lanes work on the same eigenvalue, until all have found it.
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
from plait.engine.cpu.looped.vectors import exchange_rows, tail
from plait.engine.ir import BOOL
from plait.engine.kernel import control, memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.functions import call_routine
from plait.engine.kernel.scalars import Scalar, constant, greater, select
from plait.engine.kernel.views import View

# An eigenvalue takes about two sweeps. After the first number, it need only be accurate beside the
# matrix's norm, and not beside its neighbours. After the second, the iteration has failed.
_STRICT_SWEEPS = 15
_MOST_SWEEPS = 60


class _Tridiagonal:
    """The diagonal `d`, and `e` beside it. A block is a run of rows with no zero of `e` between.

    `vectors` is empty, or has one matrix whose rows are rotated along.
    """

    def __init__(self, d: View, e: View, vectors: list[View]) -> None:
        self.d, self.e, self.vectors, self.n = d, e, vectors, d.shape[0]

    def _is_coupled(self, i: Any, floor: Any = 0) -> Scalar:
        """Whether `e[i]` counts beside its neighbours, and its square exceeds `floor`."""
        d, dtype = self.d, self.d.dtype
        bound = abs(d[i]) * rounding(dtype) ** 2 * abs(d[i + 1]) + np.finfo(dtype).tiny
        return greater(bound, floor) < self.e[i] * self.e[i]

    def _block_end(self, first: Any, floor: Any = 0) -> list[Any]:
        """Clear what is negligible. Gives the last row of the block, and its diagonal entry."""

        def step(turn: Any, last: Any, corner: Any) -> list[Any]:
            i = self.n - 2 - turn
            ends = ~self._is_coupled(i, floor)
            put(self.e, i, 0, ends)
            return [select(ends, i, last), select(ends, self.d[i], corner)]

        return control.loop(self.n - 1 - first, step, [self.n - 1, self.d[self.n - 1]])

    def _orient(self, first: Any, wanted: Any) -> list[Any]:
        """Reverse a new block if its smaller end is last. Gives its last row, and whether so."""
        last, corner = self._block_end(first)
        reverses = wanted & (abs(corner) < abs(self.d[first]))

        def exchange(turn: Any) -> None:
            low, high = first + turn, last - turn
            exchange_rows([self.d, *self.vectors], low, select(reverses & (low < high), high, low))
            exchange_rows([self.e], low, select(reverses & (low < high), high - 1, low))

        control.repeat(lambda k: control.any_lane(reverses & (first + k < last - k)), exchange)
        return [last, reverses]

    def _solve_pair(self, i: Any, is_reversed: Any, wanted: Any) -> None:
        """Diagonalize a block of two rows. The value of the larger size goes to its upper row."""
        d, b = self.d, self.e[i]
        upper, lower = (select(is_reversed, d[i + k], d[i + 1 - k]) for k in (1, 0))
        total, gap = upper + lower, upper - lower
        root = length(gap, b + b)
        large = (total + select(total < 0, -root, root)) * 0.5
        upper_leads = abs(lower) < abs(upper)
        outer, inner = select(upper_leads, upper, lower), select(upper_leads, lower, upper)
        small = select(total.equals(0), -large, outer / large * inner - b / large * b)
        leg = gap + select(gap < 0, -root, root)
        y, x, _ = rotation(leg, -(b + b))
        flips = (abs(leg) <= abs(b + b)) & (x < 0)
        x, y = select(flips, -x, x), select(flips, -y, y)
        is_other = (total < 0) ^ (gap < 0)  # Whether `(x, y)` is the large value's vector.
        cosine, sine = select(is_other, x, -y), select(is_other, y, x)
        put(d, i, select(is_reversed, small, large), wanted)
        put(d, i + 1, select(is_reversed, large, small), wanted)
        put(self.e, i, 0, wanted)
        for z in self.vectors:
            rotate(z.at(i), z.at(i + 1), cosine, select(is_reversed, -sine, sine), wanted)

    def _sweep(self, first: Any, last: Any, corner: Any, wanted: Any) -> None:
        """Chase a bulge from the last row of a block up to its first."""
        d, e, one = self.d, self.e, constant(1, self.d.dtype)
        half_gap = (d[first + 1] - d[first]) * 0.5
        root = length(half_gap, e[first])
        offset = e[first] / (half_gap + select(half_gap < 0, -root, root)) * e[first]

        def step(turn: Any, *state: Any) -> list[Any]:
            i = self.n - 2 - turn

            def rotated(inside: Any) -> list[Any]:
                cosine, sine, lead, moved = state
                b = cosine * e[i]
                cosine, sine, r = rotation(lead, sine * e[i])
                put(e, i + 1, r, inside & (i + 1 < last))
                below = d[i + 1] - moved
                r = (d[i] - below) * sine + (b + b) * cosine
                put(d, i + 1, below + sine * r, inside)
                for z in self.vectors:
                    rotate(z.at(i + 1), z.at(i), cosine, sine, inside)
                return [cosine, sine, cosine * r - b, sine * r]

            return where_any(wanted & (i < last), rotated, state)

        start = [one, one, corner - d[first] + offset, constant(0, d.dtype)]
        *_, lead, moved = control.loop(self.n - 1 - first, step, start)
        put(d, first, d[first] - moved, wanted)
        put(e, first, lead, wanted)

    def diagonalize(self) -> Scalar:
        """Gives whether that failed."""

        def find(i: Any, failed: Any, *block: Any) -> list[Any]:
            is_new = block[0] < i
            end, is_reversed = where_any(is_new, lambda wanted: self._orient(i, wanted), block)

            def goes_on(sweeps: Any) -> Scalar:
                return control.any_lane(self._is_coupled(i)) & (sweeps < _MOST_SWEEPS)

            def iterate(sweeps: Any) -> None:
                is_slow = self._is_coupled(i) & (sweeps >= _STRICT_SWEEPS)
                floor = constant(rounding(self.d.dtype) ** 2, self.d.dtype)
                last, corner = self._block_end(i, select(is_slow, floor, 0))
                where_any(last.equals(i + 1), lambda w: self._solve_pair(i, is_reversed, w))
                where_any(i + 1 < last, lambda wanted: self._sweep(i, last, corner, wanted))

            control.repeat(goes_on, iterate)
            return [failed | self._is_coupled(i), end, is_reversed]

        no = constant(False, BOOL)
        return control.loop(self.n - 1, find, [no, -1, no])[0]


def _routine(variant: Any, n: Scalar, *addresses: Scalar) -> None:
    dtype, current.module.function.lanes = variant
    a, values = view_at(addresses[0], dtype, n, n), view_at(addresses[1], dtype, n)
    vectors = [view_at(address, dtype, n, n) for address in addresses[2:]]
    control.loop(n, lambda i: control.loop(i, lambda j: a.__setitem__((j, i), a[i, j])))
    divisor, is_finite = normalize(a)
    rows = scratch_rows(3, n, dtype)
    taus = rows.at(2).along(0, 0, n - 1)
    reflections.tridiagonalize(a, rows, taus, spare=values)
    for z in vectors:
        reflections.set_identity(z)
        reflections.apply_reflectors(tail(z, 1, 1), tail(a.T, 1), taus)
    control.loop(n, lambda i: values.__setitem__(i, rows[0, i]))
    failed = _Tridiagonal(values, rows.at(1), vectors).diagonalize()
    finish(values, vectors, divisor, failed | ~is_finite, descending=False)


def eigh(a: View, values: View, *vectors: View) -> None:
    """Those of the lower triangle of `a`. The results must fill new memory, column by column."""
    arrays = memory.duplicate(a), values, *vectors
    variant = a.dtype, current.module.function.lanes
    call_routine(_routine, variant, a.shape[0], *(x.in_lane(0).pointer for x in arrays))
