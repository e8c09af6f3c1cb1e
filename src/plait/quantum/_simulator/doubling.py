"""A state with its tangent, as a state of one more qubit. Repeating this gives any derivative.

A matrix `M` with the tangent `dM` becomes `[[M, 0], [dM, M]]`, where the new qubit, the most
significant, picks the block.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.core.array import Array, as_array
from plait.engine.core.traces import dim_of
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.slices import slice_axis
from plait.quantum._simulator.rows import DENSE, DIAGONAL, EXCHANGE, FLIPS, Layout


class Doubling:
    """The doubled `layout` and `rows` of a table whose rows have `entry_count` entries."""

    def __init__(self, layout: Layout, rows: Array, entry_count: Any) -> None:
        self.size, self.entry_count = 2**layout.qubits, entry_count
        forms = {(DENSE, k + 1) if form < EXCHANGE else (form, k) for form, k in layout.forms}
        span = max(layout.widest_span, layout.widest_diagonal_span) + 1
        self.layout = Layout(
            layout.qubits + 1, tuple(sorted(forms)), span, 0, False, layout.has_words
        )
        known = rows.known_value()
        self.rows, self.sources = map(as_array, self._table(rows if known is None else known))

    def _table(self, rows: Any) -> tuple[Any, Any]:
        """The new rows, and where their entries are among the old, their tangents and a zero."""
        library: Any = np if isinstance(rows, np.ndarray) else pnp
        form, arity, offset, fixed, value, parity = (rows[:, column] for column in range(FLIPS))
        grows = (form < EXCHANGE).astype(int)  # The other forms have no derivative.
        counts = 1 << 2 * (arity + grows) + (parity != 0)
        starts = counts.cumsum() - counts
        width = max(self.layout.widest_dense, rows.shape[1] - FLIPS)
        flips = library.pad(rows[:, FLIPS:], [(0, 0), (0, FLIPS + width - rows.shape[1])])
        flips = flips + (np.arange(width) == arity[:, None]) * (grows * self.size)[:, None]
        leading = [
            form * (1 - grows) + DENSE * grows,
            arity + grows,
            starts,
            fixed + grows * self.size,
            value,
            parity,
        ]
        table = library.concatenate([library.stack(leading, axis=1), flips], axis=1)

        owner = library.repeat(library.arange(rows.shape[0]), counts)
        bits, number = arity[owner], library.arange(owner.shape[0]) - starts[owner]
        is_odd, number = divmod(number, 1 << 2 * (bits + grows[owner]))
        row, column = divmod(number, 1 << bits + grows[owner])
        (lower, row), (right, column) = divmod(row, 1 << bits), divmod(column, 1 << bits)
        is_diagonal = form[owner] == DIAGONAL
        old_row = (is_odd << bits) + row  # Counted through both matrices.
        place = offset[owner] + library.where(is_diagonal, old_row, (old_row << bits) + column)
        is_zero = (lower < right) | is_diagonal & (row != column) | (form[owner] > EXCHANGE)
        source = place + (lower - right) * self.entry_count
        return table, library.where(is_zero, 2 * self.entry_count, source)

    def entries(self, values: Array, slopes: Array) -> Array:
        pool = pnp.concatenate([values, slopes, pnp.zeros((values.shape[0], 1), values.dtype)], 1)
        return gather(pool.T, self.sources).T

    def entry_cotangents(self, doubled: Array) -> Array:
        """Those of the first argument of `entries`."""
        totals = pnp.zeros((2 * self.entry_count + 1, doubled.shape[0]), doubled.dtype)
        totals = totals.at[self.sources].add(doubled.T, mode="promise_in_bounds")
        # Indexing would clamp a run-time count, and so give a size not provably the operand's.
        return slice_axis(totals, 0, 0, dim_of(as_array(self.entry_count))).T

    def states(self, values: Array, slopes: Array) -> Array:
        """Both may leave out trailing zeros."""
        halves = [pnp.pad(x, [(0, 0), (0, self.size - x.shape[1])]) for x in (values, slopes)]
        return pnp.concatenate(halves, axis=1)
