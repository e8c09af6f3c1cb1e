"""Calls into the BLAS and LAPACK that SciPy ships."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.base.errors import Failure
from plait.engine.base.scipy_extensions import PRECISIONS
from plait.engine.ir.kinds import is_complex, is_signed
from plait.engine.kernel import control, memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.instructions import INT32
from plait.engine.kernel.scalars import (
    Complex,
    Scalar,
    call,
    constant,
    convert,
    greater,
    lift,
)
from plait.engine.kernel.views import View, same

SYMBOL_PREFIX = "plait_fortran_"
_TOO_LARGE = Failure(ValueError, "BLAS and LAPACK take extents below 2**31, not {}.")


def _by_reference(value: Any) -> Scalar:
    if isinstance(value, View):
        return value.pointer
    if isinstance(value, str):
        return memory.table(np.frombuffer(value.encode(), np.uint8)).pointer
    value = lift(value)
    if not isinstance(value, Complex) and is_signed(value.dtype):
        control.check(value < 2**31 if value.dtype != INT32 else True, _TOO_LARGE, value)
        value = convert(value, INT32)
    return memory.in_memory(memory.tabulate((), lambda _: value), value.dtype).pointer


def fortran(routine: str, dtype: np.dtype, *arguments: Any) -> None:
    """Call a routine, such as "gemm", in the precision of `dtype`.

    Arguments are views, one-letter strings, integers (passed in 32 bits) and typed constants.
    """
    name = PRECISIONS[dtype.name] + routine
    current.module.note("library", name)
    call(SYMBOL_PREFIX + name, None, *map(_by_reference, arguments))


def leading_dimension(matrix: View) -> Any | None:
    """The distance between columns, if Fortran can read `matrix` as it is."""
    (rows, columns), (down, across) = matrix.shape, matrix.strides
    if not (same(down, 1) or same(rows, 1)):
        return None
    if same(columns, 1) or same(across, rows):
        return greater(rows, 1)
    if isinstance(across, int) and isinstance(rows, int) and across >= max(rows, 1):
        return across
    return None


def column_major(matrix: View) -> tuple[View, str, Any]:
    """Memory that holds `matrix`, "N" or "T" for how Fortran must read it, and its stride."""
    for flag, view in (("N", matrix), ("T", matrix.T)):
        if (stride := leading_dimension(view)) is not None:
            return matrix, flag, stride
    return column_major(memory.duplicate(matrix))


def is_readable(matrix: View) -> bool:
    """Whether BLAS can take `matrix` as it is, by rows or by columns."""
    return any(leading_dimension(view) is not None for view in (matrix, matrix.T))


def readable(matrix: View) -> View:
    return matrix if is_readable(matrix) else memory.duplicate(matrix)


def with_stride(matrix: View) -> tuple[View, Any]:
    """The two arguments that pass a column-major matrix, or a window of one."""
    stride = leading_dimension(matrix)
    return matrix, greater(matrix.strides[1], 1) if stride is None else stride


def _is_column_major(matrix: View) -> bool:
    """For a readable matrix, or a window of one."""
    if is_readable(matrix):
        return leading_dimension(matrix) is not None
    return same(matrix.strides[0], 1)


def subtract_product(target: View, x: View, y: View) -> None:
    """`target -= x @ y`, for windows of row-major matrices."""
    (m, k), n, dtype = x.shape, y.shape[1], x.dtype
    factors = (constant(-1, dtype), *with_stride(y.T), *with_stride(x.T))
    fortran("gemm", dtype, "N", "N", n, m, k, *factors, constant(1, dtype), *with_stride(target.T))


def _apply_triangular(verb: str, a: View, b: View, lower: bool, unit: bool, adjoint: bool) -> None:
    """Fortran sees a row-major matrix as its transpose, so sides and triangles change with it."""
    a_direct, b_direct = _is_column_major(a), _is_column_major(b)
    if adjoint:  # BLAS cannot conjugate without transposing, so the two layouts must agree.
        a_direct = b_direct
    operation = "C" if adjoint else "N" if a_direct == b_direct else "T"
    flags = ("L" if lower == a_direct else "U", operation, "U" if unit else "N")
    matrix, target = with_stride(a if a_direct else a.T), b if b_direct else b.T
    if b_direct and same(b.shape[1], 1):
        fortran(f"tr{verb}v", a.dtype, *flags, b.shape[0], *matrix, b, 1)
    else:
        operands = (constant(1, a.dtype), *matrix, *with_stride(target))
        fortran(f"tr{verb}m", a.dtype, "L" if b_direct else "R", *flags, *target.shape, *operands)


def solve_triangular(
    a: View, b: View, lower: bool, unit: bool = False, adjoint: bool = False
) -> None:
    """Overwrite `b` with `inv(a) @ b`. Both are readable matrices, or windows of such."""
    _apply_triangular("s", a, b, lower, unit, adjoint)


def multiply_triangular(a: View, b: View, lower: bool, adjoint: bool = False) -> None:
    """Overwrite `b` with `a @ b`. Both are readable matrices, or windows of such."""
    _apply_triangular("m", a, b, lower, False, adjoint)


def lapack(routine: str, dtype: np.dtype, *arguments: Any) -> Scalar:
    """Call a routine whose last argument is its status, and return whether it failed."""
    info = memory.empty((), INT32)
    fortran(routine, dtype, *arguments, info)
    return ~info[()].equals(0)


def not_a_number(dtype: np.dtype) -> Any:
    return constant(complex(np.nan, np.nan) if is_complex(dtype) else np.nan, dtype)


def fill(target: View, value: Any) -> None:
    memory.for_each([target], lambda element: element.__setitem__((), value))


def copy_adjoint(target: View, source: View) -> None:
    memory.for_each([target, source.T], lambda to, x: to.__setitem__((), x[()].conjugate()))
