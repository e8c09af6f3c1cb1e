"""Routines for products from which masks leave out some terms, whose factors are zero."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.ir import BOOL, INDEX
from plait.engine.ir.kinds import is_complex
from plait.engine.kernel import control, memory
from plait.engine.kernel.access import store
from plait.engine.kernel.functions import call_routine, shared, view_from, words_of
from plait.engine.kernel.scalars import (
    Scalar,
    constant,
    convert,
    greater,
    lesser,
    multiply_add,
    quotient,
    real_dtype,
    select,
)
from plait.engine.kernel.tasks import in_task, run_tasks
from plait.engine.kernel.views import Buffer, View

_SUMMED_AT_ONCE = 256


def as_line(view: View) -> View | None:
    """Its elements in any order as a matrix of one row, if it is static and has no gaps."""
    if not all(isinstance(number, int) for number in (*view.shape, *view.strides)):
        return None
    ordered = view.transpose(sorted(range(view.ndim), key=lambda axis: -view.strides[axis]))
    return ordered.restride([1, view.size], [0, 1]) if ordered.is_dense else None


def _is_not_finite(line: View) -> list[Scalar]:
    """Whether an entry of a contiguous vector of real numbers is not finite."""

    def look(j: Any, _: Any, found: Any) -> list[Any]:
        return [found | ~(abs(line[j]) < np.inf)]

    count, lanes = line.shape[0], 2 * memory.lanes_for(line.dtype)
    whole, none = count & -lanes, [constant(False, BOOL)]
    (found,) = control.vector_loop(0, whole, lanes, look, none, whole_steps=True)
    return control.loop(
        count - whole, lambda j, f: look(whole + j, None, f), [control.any_lane(found)]
    )


def any_is_not_finite(matrices: Sequence[View]) -> Scalar:
    """For matrices whose rows are contiguous."""
    found = constant(False, BOOL)
    for matrix in matrices:
        line, parts = as_line(matrix), 1 + is_complex(matrix.dtype)
        x, dtype = line or matrix, real_dtype(matrix.dtype)
        layout = x.pointer, x.shape[0], x.shape[1] * parts, x.strides[0] * parts
        if line is not None and line.size < tuning.COPIED_PER_TASK:
            found |= shared(
                _is_not_finite, _is_not_finite, View(Buffer(), x.pointer, dtype, layout[2:3])
            )[0]
            continue
        flag = memory.empty((), INDEX)
        flag[()] = 0
        call_routine(_look_through, dtype, int(not in_task()), flag.pointer, *layout)
        found |= flag[()] > 0
    return found


def _look_through(dtype: np.dtype, parallel: Any, flag: Any, base: Any, *layout: Any) -> None:
    """Set `flag` if an entry is not finite. A task takes several rows, or a part of one."""
    (rows, columns, stride), size = layout, tuning.COPIED_PER_TASK
    across, height = quotient(columns + (size - 1), size), greater(1, quotient(size, columns))

    def task(number: Any) -> None:
        band = quotient(number, across)
        top, first = band * height, (number - band * across) * size
        width = lesser(size, columns - first)

        def row(i: Any) -> None:
            (found,) = _is_not_finite(
                View(Buffer(), base, dtype, [width], [1], (top + i) * stride + first)
            )
            control.branch(found, lambda: store(flag, 0, constant(1)), rare=True)

        control.loop(lesser(height, rows - top), row, work=1)

    run_tasks(quotient(rows + height - 1, height) * across, task, parallel)


def keeps_few(mask: View) -> Scalar:
    """Whether it is quicker to pick out the terms that a matrix keeps than to multiply it whole."""
    (rows, columns), most = mask.shape, mask.size // tuning.TERMS_PER_PICKED_TERM

    def count_row(i: Any, count: Any) -> list[Any]:
        return control.loop(columns, lambda k, n: [n + convert(mask[i, k], INDEX)], [count])

    _, (count,) = control.repeat(lambda i, n: (i < rows) & (n <= most), count_row, [0], columns)
    return count <= most


def sum_kept_terms(matrices: Sequence[View], every_row: Any) -> None:
    """Compute every row of a product, or those with a NaN, term by term in double precision.

    `matrices` are the left factor, its mask, the right factor, its mask, and the result.
    """
    options = convert(every_row, INDEX), int(not in_task())
    call_routine(_sum_rows, matrices[0].dtype, *options, *words_of(*matrices))


def _sum_rows(dtype: np.dtype, every_row: Scalar, parallel: Scalar, *words: Scalar) -> None:
    wide, rest = np.result_type(dtype, np.float64), iter(words)
    dtypes = dtype, BOOL, dtype, BOOL, dtype
    x, x_kept, y, y_kept, result = (view_from(rest, each, 2) for each in dtypes)
    (rows, columns), depth = result.shape, x.shape[1]
    height = greater(1, quotient(tuning.COPIED_PER_TASK, columns + depth))

    def sum_part(i: Any, row: View, room: View, number: Any) -> None:
        first = number * _SUMMED_AT_ONCE
        span = first, lesser(_SUMMED_AT_ONCE, columns - first)
        totals = room.along(0, 0, span[1])

        def add_row(k: Any) -> None:
            def add_term(j: Any) -> None:
                factors = convert(x[i, k], wide), convert(y[k, first + j], wide)
                total = totals[j]
                totals[j] = select(y_kept[k, first + j], multiply_add(*factors, total), total)

            control.branch(x_kept[i, k], lambda: control.loop(span[1], add_term))

        def hand_over(to: View, total: View) -> None:
            to[()], total[()] = convert(total[()], dtype), 0

        control.loop(depth, add_row, work=1)
        memory.for_each([row.along(0, *span), totals], hand_over)

    def task(number: Any) -> None:
        room = memory.empty([_SUMMED_AT_ONCE], wide)
        memory.for_each([room], lambda total: total.__setitem__((), 0))

        def visit(turn: Any) -> None:
            i = number * height + turn
            row = result.at(i).restride([columns], [1])  # The rows of a product are contiguous.
            start, count = [every_row > 0], select(every_row > 0, 0, columns)
            (wanted,) = control.loop(count, lambda j, found: [found | row[j].is_nan()], start)
            parts = select(wanted, quotient(columns + (_SUMMED_AT_ONCE - 1), _SUMMED_AT_ONCE), 0)
            control.loop(parts, lambda k: sum_part(i, row, room, k))

        control.loop(lesser(height, rows - number * height), visit, work=1)

    run_tasks(quotient(rows + height - 1, height), task, parallel)
