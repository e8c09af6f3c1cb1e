"""Householder's reflections, stored and signed as in LAPACK.

A reflector is `I - tau v v.T`. The first entry of `v` is 1, and is not stored.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.cpu.looped.vectors import add_products, in_strips, tail, update
from plait.engine.kernel import control, maths
from plait.engine.kernel.scalars import builtin, constant, greater, multiply_add, quotient, select
from plait.engine.kernel.views import View, either


def _make_reflector(x: View) -> Any:
    """Turn `x` into the length that it is reflected to, followed by `v`, and give `tau`."""
    head, rest, zero = x[0], tail(x, 1), constant(0, x.dtype)

    def measure(i: Any, largest: Any, is_aligned: Any) -> list[Any]:
        return [greater(largest, abs(value := rest[i])), is_aligned & value.equals(0)]

    least = greater(abs(head), constant(np.finfo(x.dtype).tiny, x.dtype))
    largest, is_aligned = control.loop(rest.shape[0], measure, [least, constant(True, bool)])
    shrink = 1 / largest  # No square then overflows or vanishes.

    def add_square(i: Any, total: Any) -> list[Any]:
        return [multiply_add(value := rest[i] * shrink, value, total)]

    first = head * shrink
    (squares,) = control.loop(rest.shape[0], add_square, [first * first])
    length = builtin("copysign", maths.sqrt(squares), -head)
    scale = select(is_aligned, 1, 1 / (first - length))
    control.loop(rest.shape[0], lambda i: update(rest.at(i), lambda v: v * shrink * scale))
    x[0] = select(is_aligned, head, length * largest)
    return select(is_aligned, zero, (length - first) / length)


def _reflect(vectors: View, v: View, tau: Any) -> None:
    """Reflect each row of `vectors`. `v` lacks its first entry."""

    def strip(numbers: list[Any]) -> None:
        heads, rows = [vectors[i, 0] for i in numbers], [tail(vectors.at(i), 1) for i in numbers]
        overlaps = [total * -tau for total in add_products(heads, rows, v)]
        for i, head, overlap in zip(numbers, heads, overlaps, strict=True):
            vectors[i, 0] = head + overlap

        def step(k: Any) -> None:
            weight = v[k]
            moved = [multiply_add(weight, x, row[k]) for row, x in zip(rows, overlaps, strict=True)]
            for row, value in zip(rows, moved, strict=True):
                row[k] = value

        control.loop(v.shape[0], step)

    in_strips(vectors.shape[0], strip)


def _clear_column(a: View) -> Any:
    """Reflect `a` so that its first column has one entry. `v` goes below it. Gives `tau`."""
    tau = _make_reflector(a.T.at(0))
    _reflect(tail(a.T, 1), tail(a.T.at(0), 1), tau)
    return tau


def householder(a: View, taus: View) -> None:
    """Overwrite `a` with `R`, and the reflectors below it."""
    control.loop(taus.shape[0], lambda k: taus.__setitem__(k, _clear_column(tail(a, k, k))))


def set_identity(a: View) -> None:
    zero = constant(0, a.dtype)

    def row(i: Any) -> None:
        control.loop(a.shape[1], lambda j: a.__setitem__((i, j), select(i.equals(j), 1, zero)))

    control.loop(a.shape[0], row)


def apply_reflectors(vectors: View, packed: View, taus: View, from_identity: bool = True) -> None:
    """Multiply each row of `vectors` by the product of the reflectors in the columns of `packed`.

    If the rows are those of an identity, the early ones are skipped.
    """

    def step(turn: Any) -> None:
        k = taus.shape[0] - 1 - turn
        _reflect(tail(vectors, k if from_identity else 0, k), tail(packed.T.at(k), k + 1), taus[k])

    control.loop(taus.shape[0], step)


def bidiagonalize(a: View, bands: View, taus: View) -> None:
    """Reflect columns and rows in turn, until `a`, which is not wide, has two diagonals.

    `bands` gets the diagonal and the one above it. `taus` has a row for the reflectors of columns,
    which go below the diagonal, and one for those of rows, which go above the second diagonal.
    """

    def step(turn: Any) -> None:
        k, side = quotient(turn, 2), turn & 1
        rest = either(side.equals(0), tail(a, k, k), tail(a, k, k + 1).T)
        taus[side, k] = _clear_column(rest)
        bands[side, k] = rest[0, 0]

    control.loop(2 * a.shape[1] - 1, step)


def tridiagonalize(a: View, bands: View, taus: View, spare: View) -> None:
    """Reflect the symmetric `a` from both sides, until it has three diagonals.

    `bands` gets the diagonal and the one beside it. The reflectors go above that one.
    """
    n, zero = a.shape[0], constant(0, a.dtype)

    def step(k: Any) -> None:
        v, rest, count = tail(a.at(k), k + 1), tail(a, k + 1, k + 1), n - 1 - k
        taus[k] = tau = _make_reflector(v)
        bands[0, k], bands[1, k], v[0] = a[k, k], v[0], 1
        w = spare.along(0, 0, count)

        def strip(numbers: list[Any]) -> None:
            totals = add_products([zero] * len(numbers), [rest.at(i) for i in numbers], v)
            for i, total in zip(numbers, totals, strict=True):
                w[i] = total * tau

        in_strips(count, strip)
        shift = add_products([zero], [w], v)[0] * tau * -0.5
        control.loop(count, lambda i: w.__setitem__(i, multiply_add(shift, v[i], w[i])))

        def update_row(i: Any) -> None:
            p, q = v[i], w[i]  # The products are not fused, so that `rest` stays symmetric.
            update(rest.at(i), lambda x, v, w: x - (p * w + q * v), v, w)

        control.loop(count, update_row)

    control.loop(n - 1, step)
    bands[0, n - 1], bands[1, n - 1] = a[n - 1, n - 1], 0
