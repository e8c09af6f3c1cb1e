"""Operations on the last two axes of an array."""

from __future__ import annotations

from plait.engine import tuning
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import mark_nonnegative
from plait.engine.ir import ArrayType, Dim
from plait.engine.primitives.arithmetic import minimum
from plait.engine.primitives.conversions import conjugate, converted
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.logic import equal, less_equal, where
from plait.engine.primitives.shapes import Iota, broadcast, iota, move_axis, permute, reshape, zeros
from plait.engine.primitives.slices import UpdateSlice, slice_axis


def smaller(m: Dim, n: Dim) -> Dim:
    if m == n or 0 in (m, n):
        return m if m == n else 0
    if isinstance(m, int) and isinstance(n, int):
        return min(m, n)
    return mark_nonnegative(minimum(size_array(m), size_array(n)))


def transposed(x: Array) -> Array:
    return move_axis(x, x.ndim - 1, x.ndim - 2)


def adjoint(x: Array) -> Array:
    return conjugate(transposed(x))


def hermitian_part(x: Array) -> Array:
    return x * 0.5 + adjoint(x) * 0.5


def _positions(x: ArrayType) -> tuple[Array, Array]:
    return iota(x.shape, x.ndim - 2), iota(x.shape, x.ndim - 1)


def on_diagonal(x: ArrayType) -> Array:
    return equal(*_positions(x))


def identity(x: ArrayType) -> Array:
    return converted(on_diagonal(x), x.dtype)


def triangle(x: Array, lower: bool, strict: bool = False) -> Array:
    """`x` with zeros outside one triangle. A `strict` one lacks the diagonal."""
    row, column = _positions(x.type)
    low, high = (column, row) if lower else (row, column)
    return where(less_equal(high, low), 0, x) if strict else where(less_equal(low, high), x, 0)


def hermitian_from_lower(x: Array) -> Array:
    """The Hermitian matrix that has the lower triangle of `x`."""
    below = triangle(x, lower=True, strict=True)
    return where(on_diagonal(x.type), hermitian_part(x), below + adjoint(below))


def diagonal(x: Array) -> Array:
    """The diagonals of square matrices."""
    *stack, _, n = x.type.shape
    if isinstance(n, int) and n * n <= tuning.LARGEST_LOOPED_MATRIX:
        # As a view, it lets one loop over the stack make the matrices and use their diagonals.
        return slice_axis(reshape(x, (*stack, n * n)), len(stack), 0, n, n + 1)
    positions, rank = Iota(n)(), len(stack)
    entries = gather(permute(x, [rank, rank + 1, *range(rank)]), positions, positions)
    return move_axis(entries, 0, rank)


def per_column(x: Array, rows: Dim) -> Array:
    """Matrices with `x[j]` throughout column `j`."""
    *stack, columns = x.type.shape
    return broadcast(x, (*stack, rows, columns), [*range(len(stack)), x.ndim])


def per_row(x: Array, columns: Dim) -> Array:
    """Matrices with `x[i]` throughout row `i`."""
    return broadcast(x, (*x.type.shape, columns), range(x.ndim))


def first_rows(x: Array, count: Dim) -> Array:
    return slice_axis(x, x.ndim - 2, 0, count)


def first_columns(x: Array, count: Dim) -> Array:
    return slice_axis(x, x.ndim - 1, 0, count)


def overlaid(x: Array, corner: Array) -> Array:
    """`x` with `corner` at the top left."""
    if corner.type == x.type:
        return corner
    return UpdateSlice((0,) * x.ndim, corner.type.shape, (1,) * x.ndim)(x, corner)


def padded(corner: Array, type: ArrayType) -> Array:
    return overlaid(zeros(type), corner)


def well_conditioned(x: Array) -> Array:
    """For samples: a diagonally dominant matrix, from square `x` with parts between -2 and 2."""
    return x / converted(size_array(x.type.shape[-1] + 1), x.dtype) + identity(x.type) * 4
