"""Which generated code or library computes a matrix product."""

from __future__ import annotations

from typing import Any

from plait.engine import tuning
from plait.engine.cpu import gemm, libraries, midsize
from plait.engine.cpu.windowed import Windowed, overlaps_itself
from plait.engine.ir.kinds import is_floating
from plait.engine.kernel import control, memory
from plait.engine.kernel.scalars import constant, convert, lesser, quotient
from plait.engine.kernel.tasks import unordered_loop
from plait.engine.kernel.views import View, same
from plait.engine.primitives.precision import LONGEST_NARROW_SUM, sum_dtype


def _are_static(*extents: Any) -> bool:
    return all(isinstance(extent, int) for extent in extents)


def as_matrix(view: View, row_rank: int) -> View:
    """`view` with its first axes as rows. A copy keeps the contiguous axis innermost, if it can."""
    ranks = row_rank, view.ndim - row_rank
    if matrix := view.merged(*ranks):
        return matrix
    if row_rank and same(view.strides[row_rank - 1], 1) and not same(view.strides[-1], 1):
        flipped = view.transpose([*range(row_rank, view.ndim), *range(row_rank)])
        return as_matrix(memory.duplicate(flipped), ranks[1]).T
    return as_matrix(memory.duplicate(view), row_rank)


def left_factor(view: View, row_rank: int, right: View) -> View | Windowed:
    """`view` as a matrix. Overlapping windows stay in place, unless the product is narrow."""
    is_wide = _are_static(*right.shape) and right.shape[1] > memory.lanes_for(view.dtype)
    is_window = overlaps_itself(view) and not view.merged(row_rank, view.ndim - row_rank)
    if is_window and is_wide and is_floating(view.dtype) and view.size > right.shape[0]:
        return Windowed.of(view, row_rank)
    return as_matrix(view, row_rank)


def multiply_matrices(x: Any, y: View, result: View, in_order: bool) -> None:
    """`result = x @ y`. With `in_order`, two matrices are summed in an order that their shapes fix.

    A long sum goes in parts: for the threads, and to add them in double precision.
    """
    (m, depth), n = x.shape, y.shape[1]
    wide, is_split = sum_dtype(x.dtype, depth), False
    if _are_static(m, depth, n) and is_floating(x.dtype) and min(m, n) > 1:
        is_split = depth > LONGEST_NARROW_SUM and m * n <= tuning.LARGEST_SPLIT_PRODUCT
    if wide == x.dtype and not is_split:
        return _at_once(x, y, result, in_order)
    size = tuning.TERMS_PER_PART if is_split else LONGEST_NARROW_SUM
    count = quotient(depth + (size - 1), size)

    def part(number: Any, target: View) -> View:
        is_even = isinstance(depth, int) and depth % size == 0
        span = number * size, size if is_even else lesser(size, depth - number * size)
        _at_once(x.along(1, *span), y.along(0, *span), target, in_order=True)
        return target

    def add_to(total: View, value: View) -> None:
        total[()] = total[()] + convert(value[()], wide)

    def add_up(part_at: Any) -> None:
        totals = memory.empty(result.shape, wide)
        libraries.fill(totals, 0)
        control.loop(count, lambda k: memory.for_each([totals, part_at(k)], add_to))
        memory.for_each([result, totals], lambda to, v: to.__setitem__((), convert(v[()], x.dtype)))

    def in_turn() -> None:
        add_up(lambda k: part(k, result))

    if not is_split:
        control.branch(depth > size, in_turn, lambda: _at_once(x, y, result, in_order))
        return None
    parts = memory.empty([count, m, n], x.dtype)

    def compute(k: Any) -> None:
        part(k, parts.at(k))

    unordered_loop(count, compute, -(-tuning.PRODUCT_WORTH_THREADS // (4 * m * n * size)))
    return add_up(parts.at)


def _at_once(x: Any, y: View, result: View, in_order: bool) -> None:
    (m, k), n = x.shape, y.shape[1]
    if not is_floating(x.dtype):
        return _by_blas(x, y, result)
    if isinstance(x, Windowed) or not _are_static(m, k, n):
        return gemm.multiply(x, y, result)
    if min(m, n) == 1 < min(m * n, k):
        matrix, vector, total = (x, y.T, result.T) if n == 1 else (y.T, x, result)
        return midsize.apply_matrix(matrix, vector.at(0), total.at(0), in_order)
    for matrix, few, totals in ((y.T, x, result), (x, y.T, result.T)):
        if not in_order and midsize.can_dot_rows(matrix, few):
            return midsize.dot_rows(matrix, few, totals)
    if min(m, k, n) >= tuning.SMALLEST_SIDE_FOR_BLAS and (in_order or not gemm.is_symmetric(x, y)):
        return _by_blas(x, y, result)
    return gemm.multiply(x, y, result)


def _by_blas(x: View, y: View, result: View) -> None:
    """BLAS is column-major, so it computes the transposed product."""
    (m, k), n = x.shape, y.shape[1]
    (a, a_flag, a_stride), (b, b_flag, b_stride) = map(libraries.column_major, (y.T, x.T))
    one, zero = constant(1, x.dtype), constant(0, x.dtype)
    stride = libraries.leading_dimension(result.T)
    operands = (one, a, a_stride, b, b_stride, zero, result, stride)
    libraries.fortran("gemm", x.dtype, a_flag, b_flag, n, m, k, *operands)
