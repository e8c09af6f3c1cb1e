"""Products with a vector and triangular solves, for real matrices of a static, middling size.

They are too large for registers, and so small that a call of BLAS would take longer than the work.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from plait.engine import tuning
from plait.engine.ir.kinds import is_floating
from plait.engine.kernel import control, memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.functions import is_frequent, shared
from plait.engine.kernel.runs import pieces
from plait.engine.kernel.scalars import (
    Scalar,
    constant,
    lane_numbers,
    lesser,
    multiply_add,
    select,
    shuffle,
    spread,
)
from plait.engine.kernel.tasks import unordered_loop
from plait.engine.kernel.views import View, same

_SUMS = 8  # So many run side by side, which hides their latency.


def _by_panels(matrices: Sequence[View], visit: Callable[..., None], work: int) -> None:
    """Call `visit` with the lanes of vectors that cover some columns, and with those columns.

    `work` is that of one column.
    """
    columns, lanes = matrices[0].shape[-1], memory.lanes_for(matrices[0].dtype)

    def panel(first: Any, width: int) -> None:
        count, starts = pieces(width, lanes)
        parts = [start + lane_numbers(count) for start in starts]
        visit(parts, *(x.along(x.ndim - 1, first, width) for x in matrices))

    widest = _SUMS * lanes
    whole, rest = divmod(columns, widest)
    each = -(-tuning.MIDSIZE_WORK_PER_TASK // (work * widest))
    unordered_loop(whole, lambda k: panel(k * widest, widest), each)
    if rest:
        panel(columns - rest, rest)


def _add_rows(sums: list[Any], weights: View, rows: View, parts: Sequence[Any], sign: int) -> Any:
    def step(k: Any, *totals: Any) -> list[Any]:
        weight = weights[k] if sign > 0 else -weights[k]
        pairs = zip(totals, parts, strict=True)
        return [multiply_add(weight, rows[k, part], total) for total, part in pairs]

    return control.loop(weights.shape[0], step, sums)


def _weigh_rows(weights: View, matrix: View, result: View) -> None:
    def panel(parts: Sequence[Any], rows: View, target: View) -> None:
        zeros = [spread(constant(0, rows.dtype), part.lanes) for part in parts]
        for part, total in zip(parts, _add_rows(zeros, weights, rows, parts, 1), strict=True):
            target[part] = total

    _by_panels([matrix, result], panel, matrix.shape[0])


def _totals(vectors: Sequence[Scalar]) -> Scalar:
    """A vector with the sum of each vector's lanes. Both counts are powers of two."""
    count = len(vectors)
    while len(vectors) > 1:
        halves = [range(k, 2 * vectors[0].lanes, 2) for k in (0, 1)]
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle(a, halves[0], b) + shuffle(a, halves[1], b) for a, b in pairs]
    (total,) = vectors
    while total.lanes > count:
        total = shuffle(total, range(0, total.lanes, 2)) + shuffle(total, range(1, total.lanes, 2))
    return total


def _dot_rows(matrix: View, vectors: View, results: View) -> None:
    """`results = vectors @ matrix.T`. The rows of both factors are contiguous."""
    (rows, depth), dtype, count = matrix.shape, matrix.dtype, vectors.shape[0]
    lanes = pieces(depth, memory.lanes_for(dtype))[0]
    most = min(_SUMS, lanes, current.module.target.vector_registers // 2 // count)
    height, numbers = pieces(rows, most)[0], lane_numbers(lanes)

    def strip(number: Any) -> None:
        top = lesser(number * height, rows - height)

        def added(start: Any, totals: Sequence[Any]) -> list[Any]:
            xs = [vectors[v, start + numbers] for v in range(count)]
            weights = [matrix[top + r, start + numbers] for r in range(height)]
            pairs = zip(product(xs, weights), totals, strict=True)
            return [multiply_add(weight, x, total) for (x, weight), total in pairs]

        zeros = [spread(constant(0, dtype), lanes)] * (height * count)
        sums = control.loop(depth // lanes, lambda k, *totals: added(k * lanes, totals), zeros)
        if rest := depth % lanes:
            pairs = zip(added(depth - lanes, sums), sums, strict=True)
            sums = [select(numbers >= lanes - rest, new, old) for new, old in pairs]
        for v in range(count):
            results[v, top + lane_numbers(height)] = _totals(sums[v * height :][:height])

    each = -(-tuning.MIDSIZE_WORK_PER_TASK // (height * depth * count))
    unordered_loop(-(-rows // height), strip, each)


def _dot_columns(matrix: View, vector: View, result: View) -> None:
    """`result = matrix @ vector` for contiguous columns, with the very sums of `_dot_rows`."""
    (rows, depth), dtype = matrix.shape, matrix.dtype
    count, height = (pieces(extent, memory.lanes_for(dtype))[0] for extent in (depth, rows))

    def strip(number: Any) -> None:
        part = lesser(number * height, rows - height) + lane_numbers(height)

        def added(start: Any, totals: Sequence[Any]) -> list[Any]:
            return [
                multiply_add(matrix[part, start + k], vector[start + k], total)
                for k, total in enumerate(totals)
            ]

        zeros = [spread(constant(0, dtype), height)] * count
        sums = control.loop(depth // count, lambda k, *totals: added(k * count, totals), zeros)
        if rest := depth % count:
            sums = [*sums[:-rest], *added(depth - rest, sums[-rest:])]
        while len(sums) > 1:
            sums = [a + b for a, b in zip(sums[::2], sums[1::2], strict=True)]
        result[part] = sums[0]

    unordered_loop(-(-rows // height), strip, -(-tuning.MIDSIZE_WORK_PER_TASK // (height * depth)))


def can_dot_rows(matrix: View, vectors: View) -> bool:
    """Whether the vectors are too few to fill SIMD lanes, and long enough to."""
    if not all(isinstance(extent, int) for extent in (*matrix.shape, *vectors.shape)):
        return False
    is_long = matrix.shape[1] >= 4 * memory.lanes_for(matrix.dtype) and same(matrix.strides[1], 1)
    return is_long and vectors.shape[0] <= min(tuning.MOST_DOTTED_VECTORS, matrix.shape[0])


def dot_rows(matrix: View, vectors: View, results: View) -> None:
    """`results = vectors @ matrix.T`, summed in an order that depends on the CPU."""
    sides = [*matrix.shape, vectors.shape[0]]
    current.module.note("product", f"{matrix.dtype}{memory.describe(sides)}")
    vectors = vectors if same(vectors.strides[1], 1) else memory.duplicate(vectors)
    shared(_dot_rows, _dot_rows, matrix, vectors, results)


def apply_matrix(matrix: View, vector: View, result: View, in_order: bool) -> None:
    """`result = matrix @ vector`, where the matrix has more than one row and column.

    With `in_order`, the order of the sums does not depend on how the matrix lies in memory.
    """
    current.module.note("product", f"{matrix.dtype}{memory.describe([*matrix.shape, 1])}")
    apply = _dot_columns if in_order and same(matrix.strides[0], 1) else _apply
    if is_frequent((apply, matrix.shape, matrix.strides)):
        shared(apply, apply, matrix, vector, result)
    else:
        apply(matrix, vector, result)


def _apply(matrix: View, vector: View, result: View) -> None:
    if same(matrix.strides[0], 1):
        return _weigh_rows(vector, matrix.T, result)
    matrix = matrix if same(matrix.strides[1], 1) else memory.duplicate(matrix)
    rows = (x.restride([1, *x.shape], [0, *x.strides]) for x in (memory.dense(vector), result))
    return _dot_rows(matrix, *rows)


def can_substitute(b: View) -> bool:
    is_static = all(isinstance(extent, int) for extent in b.shape)
    return (
        is_static
        and is_floating(b.dtype)
        and b.shape[0] <= tuning.LARGEST_SUBSTITUTED_ORDER
        and b.shape[1] > 1
    )


def substitute(a: View, b: View, lower: bool, unit: bool) -> None:
    """Overwrite `b`, whose rows should be contiguous, with `inv(a) @ b` for a triangular `a`."""
    order = a.shape[0]
    if not lower:  # With rows and columns reversed, it is.
        a = a.window([order - 1] * 2, a.shape, (-1, -1))
        b = b.window([order - 1, 0], b.shape, (-1, 1))

    def panel(parts: Sequence[Any], x: View) -> None:
        def solve_row(i: Any) -> None:
            sums = _add_rows([x[i, part] for part in parts], a.at(i).along(0, 0, i), x, parts, -1)
            scale = 1 if unit else 1 / a[i, i]
            for part, total in zip(parts, sums, strict=True):
                x[i, part] = total * scale

        control.loop(order, solve_row, work=order * len(parts))

    _by_panels([b], panel, order * (order + 1) // 2)
