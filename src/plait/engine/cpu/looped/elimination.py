"""Cholesky, LU and substitution. Each entry is summed in one go, in a register."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.cpu.looped.vectors import (
    add_products,
    exchange_rows,
    in_strips,
    tail,
    update,
)
from plait.engine.kernel import control, maths
from plait.engine.kernel.scalars import constant, convert, multiply_add, select
from plait.engine.kernel.views import View


def cholesky(a: View, entry: Callable[[Any, Any], Any]) -> None:
    """Overwrite `a` with the lower factor of the matrix that has `entry(a[i, j], a[j, i])`."""
    n = a.shape[0]

    def column(j: Any) -> None:
        done = a.along(1, 0, j)
        (pivot,) = add_products([a[j, j]], [done.at(j)], done.at(j), negated=True)
        a[j, j] = root = maths.sqrt(pivot)
        scale = 1 / root

        def strip(numbers: list[Any]) -> None:
            rows = [j + 1 + i for i in numbers]
            starts = [entry(a[i, j], a[j, i]) for i in rows]
            totals = add_products(starts, [done.at(i) for i in rows], done.at(j), negated=True)
            for i, total in zip(rows, totals, strict=True):
                a[i, j], a[j, i] = total * scale, 0

        in_strips(n - 1 - j, strip)

    def spoil_row(i: Any) -> None:
        nan = constant(float("nan"), a.dtype)
        control.loop(i + 1, lambda j: a.__setitem__((i, j), select(is_sound, a[i, j], nan)))

    control.loop(n, column)
    # Any pivot that is not positive leaves the last root zero or NaN.
    is_sound = a[n - 1, n - 1] > 0
    control.branch(control.any_lane(~is_sound), lambda: control.loop(n, spoil_row), rare=True)


def _eliminate(target: View, matrix: View, vector: View) -> None:
    """`target -= matrix @ vector`. It is not fused, so that proportional rows cancel."""

    def strip(numbers: list[Any]) -> None:
        def step(k: Any, *totals: Any) -> list[Any]:
            weight = vector[k]
            return [x - matrix[i, k] * weight for i, x in zip(numbers, totals, strict=True)]

        totals = control.loop(vector.shape[0], step, [target[i] for i in numbers])
        for i, total in zip(numbers, totals, strict=True):
            target[i] = total

    in_strips(target.shape[0], strip)


def lu(a: View, pivots: View) -> None:
    """Overwrite `a` with its two factors, in Crout's order, with partial pivoting."""

    def step(k: Any) -> None:
        left, above = a.along(1, 0, k), a.along(0, 0, k).T
        column = tail(a.T.at(k), k)
        _eliminate(column, tail(left, k), above.at(k))

        def compare(i: Any, best: Any, largest: Any) -> list[Any]:
            is_larger = largest < (size := abs(column[i + 1]))
            return [select(is_larger, k + i + 1, best), select(is_larger, size, largest)]

        best, _ = control.loop(column.shape[0] - 1, compare, [k, abs(column[0])])
        pivots[k] = convert(best, pivots.dtype)
        exchange_rows([a], k, best)
        # The inverse of a subnormal pivot may overflow, so its column is magnified first.
        pivot, info, below = column[0], np.finfo(a.dtype), tail(column, 1)
        factor = select(abs(pivot) < info.tiny, 1 / info.eps, constant(1, a.dtype))
        # Below a pivot of zero there are only zeros.
        scale = select(pivot.equals(0), 1, 1 / (pivot * factor))
        control.loop(below.shape[0], lambda i: update(below.at(i), lambda x: x * factor * scale))
        _eliminate(tail(a.at(k), k + 1), tail(above, k + 1), left.at(k))

    control.loop(pivots.shape[0], step)


def substitute(a: View, b: View, lower: bool, unit: bool) -> None:
    """Overwrite the matrix `b` with `inv(a) @ b`, for a triangular `a`."""
    order = a.shape[0]
    if not lower:  # With rows and columns reversed, it is.
        a = a.window([order - 1] * 2, a.shape, (-1, -1))
        b = b.window([order - 1, 0], b.shape, (-1, 1))

    def solve_rows(top: Any, count: int) -> None:
        rows = [a.at(top + r) for r in range(count)]
        scales = [1 if unit else 1 / row[top + r] for r, row in enumerate(rows)]

        def column(j: Any) -> None:
            x = b.T.at(j)
            starts, known = [x[top + r] for r in range(count)], x.along(0, 0, top)
            totals = add_products(starts, rows, known, negated=True)
            for r, scale in enumerate(scales):
                x[top + r] = value = totals[r] * scale
                for later in range(r + 1, count):
                    totals[later] = multiply_add(-value, rows[later][top + r], totals[later])

        control.loop(b.shape[1], column)

    strips, rest = divmod(order, height := tuning.SUMS_SIDE_BY_SIDE)
    if rest:
        solve_rows(0, rest)
    control.loop(strips, lambda strip: solve_rows(rest + strip * height, height))
