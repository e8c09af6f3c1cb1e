"""Calls into the BLAS and LAPACK that SciPy ships."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.kernel import control, memory
from plait.kernel.code import current
from plait.kernel.memory import View, same
from plait.kernel.scalars import INT32, Complex, Scalar, call, convert, greater, lift

SYMBOL_PREFIX = "plait_fortran_"
_PRECISIONS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}


def _too_large(extent: int) -> BaseException:
    return ValueError(f"BLAS and LAPACK take extents below 2**31, not {extent}")


def _by_reference(value: Any) -> Scalar:
    if isinstance(value, View):
        return value.pointer
    if isinstance(value, str):
        return memory.table(np.frombuffer(value.encode(), np.uint8)).pointer
    value = lift(value)
    if not isinstance(value, Complex) and value.dtype.kind == "i":
        control.check(value < 2**31 if value.dtype != INT32 else True, _too_large, value)
        value = convert(value, INT32)
    return memory.in_memory(memory.tabulate((), lambda _: value), value.dtype).pointer


def fortran(routine: str, dtype: np.dtype, *arguments: Any) -> None:
    """Call a routine, such as "gemm", in the precision of `dtype`.

    Arguments are views, one-letter strings, integers (passed in 32 bits) and typed constants.
    """
    name = _PRECISIONS[dtype.name] + routine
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


def fortran_copy(matrix: View) -> tuple[View, Any]:
    """A column-major copy for LAPACK to overwrite, and its leading dimension."""
    return memory.duplicate(matrix.T).T, greater(matrix.shape[0], 1)
