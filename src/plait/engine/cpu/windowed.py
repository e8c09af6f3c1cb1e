"""Overlapping windows as the left matrix of a product, without a copy of each window."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from plait.engine.ir import INDEX
from plait.engine.kernel import control, memory
from plait.engine.kernel.views import View


def overlaps_itself(view: View) -> bool:
    """Whether it has more elements than the memory that it spans. Run-time layouts do not count."""
    if not all(isinstance(number, int) for number in (*view.shape, *view.strides)):
        return False
    reach = sum((n - 1) * abs(stride) for n, stride in zip(view.shape, view.strides, strict=True))
    return view.size > reach + 1


def _offsets(shape: Any, strides: Any) -> View:
    """How far each element of such axes lies from the first, in C order."""
    table = memory.empty(shape, INDEX)

    def fill(part: View, offset: Any) -> None:
        if not part.ndim:
            part[()] = offset
            return
        stride = strides[-part.ndim]
        control.loop(part.shape[0], lambda i: fill(part.at(i), offset + i * stride))

    fill(table, 0)
    return table.restride([table.size], [1])


class Windowed(NamedTuple):
    """A matrix whose element `[i, k]` lies `rows[i] + columns[k]` places after `matrix[i, k]`."""

    matrix: View
    rows: View
    columns: View

    @classmethod
    def of(cls, view: View, row_rank: int) -> Windowed:
        """`view` with its first `row_rank` axes as rows, and the others as columns."""
        parts = slice(row_rank), slice(row_rank, None)
        rows, columns = (_offsets(view.shape[part], view.strides[part]) for part in parts)
        return cls(view.restride([rows.size, columns.size], [0, 0]), rows, columns)

    @classmethod
    def plain(cls, matrix: View) -> Windowed:
        zero = memory.table(np.zeros(1, INDEX))
        return cls(matrix, *(zero.restride([extent], [0]) for extent in matrix.shape))

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.matrix.shape

    @property
    def dtype(self) -> np.dtype:
        return self.matrix.dtype

    def along(self, axis: int, start: Any, extent: Any) -> Windowed:
        tables = [self.rows, self.columns]
        tables[axis] = tables[axis].along(0, start, extent)
        return Windowed(self.matrix.along(axis, start, extent), *tables)
