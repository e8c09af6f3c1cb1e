"""The table of gates that the simulator reads, and what it means, on NumPy.

A row acts on groups of `2**ARITY` amplitudes. A group starts at each index `i` for which
`i & FIXED == VALUE`, and its element `j` is at `i` with the bits `FLIPS[b]` toggled for each bit
`b` of `j`. So controls cost nothing, and a gate that mixes two basis states of many wires is as
cheap as one on a single wire. The row's matrix, or its diagonal, is at `OFFSET` among the entries.

A rotation about a Pauli word is one row too. Its first flip has the wires with X or Y, of which
only the highest bit is among `FIXED`. The wires with Y or Z are its `PARITY`. A row with any such
bits has a second matrix after the first, for the groups in which `i & PARITY` has an odd number.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

FORM, ARITY, OFFSET, FIXED, VALUE, PARITY, FLIPS = range(7)
# An EXCHANGE is a DENSE row whose matrix is X, and has no derivative.
DENSE, DIAGONAL, EXCHANGE, NOTHING = range(4)


class Layout(NamedTuple):
    """What is known about a table before it runs."""

    qubits: int
    forms: tuple[tuple[int, int], ...]  # Each form and arity that may occur.
    widest_span: int  # The most bits that a row that is not diagonal flips; 1 for a Pauli word.
    widest_diagonal_span: int
    is_unitary: bool
    has_words: bool  # Whether a row may be that of a Pauli word.

    @property
    def widest_dense(self) -> int:
        return max([arity for form, arity in self.forms if form != DIAGONAL], default=0)


class Gate:
    """The groups of a row that use one of its matrices. States and entries have a batch axis."""

    def __init__(self, row: np.ndarray, index: np.ndarray, is_odd: bool) -> None:
        self.form, arity, offset, fixed, value, parity, *flips = row.tolist()
        members = [0]
        for flip in flips[:arity]:
            members += [member ^ flip for member in members]
        starts = index[index & fixed == value]
        starts = starts[np.bitwise_count(starts & parity) % 2 == is_odd]
        self.groups = np.bitwise_xor.outer(members, starts)
        count = len(members) ** (1 if self.form == DIAGONAL else 2)
        self.span = slice(offset + is_odd * count, offset + (is_odd + 1) * count)

    def product(
        self, entries: np.ndarray, state: np.ndarray, transposed: bool = False
    ) -> np.ndarray:
        """The groups of `state`, multiplied by the row's matrix."""
        own, size = entries[:, self.span], len(self.groups)
        if self.form == DIAGONAL:
            return own[:, :, None] * state[:, self.groups]
        matrix = own.reshape(len(own), size, size)
        return (matrix.swapaxes(1, 2) if transposed else matrix) @ state[:, self.groups]

    def apply(self, entries: np.ndarray, state: np.ndarray, transposed: bool = False) -> None:
        state[:, self.groups] = self.product(entries, state, transposed)

    def correlate(self, after: np.ndarray, before: np.ndarray) -> np.ndarray:
        """The cotangent of the row's entries."""
        left, right = after[:, self.groups], before[:, self.groups]
        if self.form == DIAGONAL:
            return (left * right).sum(2)
        return (left @ right.swapaxes(1, 2)).reshape(len(left), len(self.groups) ** 2)


def _gates(layout: Layout, rows: np.ndarray, reverse: bool = False) -> Iterator[Gate]:
    index, step = np.arange(2**layout.qubits), -1 if reverse else 1
    for row in rows[rows[:, FORM] != NOTHING][::step]:
        for is_odd in (False, True)[::step] if row[PARITY] else (False,):
            yield Gate(row, index, is_odd)


def _padded(layout: Layout, initial: np.ndarray) -> np.ndarray:
    state = np.zeros((len(initial), 2**layout.qubits), initial.dtype)
    state[:, : initial.shape[1]] = initial
    return state


def evolve(
    layout: Layout, rows: np.ndarray, entries: np.ndarray, initial: np.ndarray
) -> np.ndarray:
    state = _padded(layout, initial)
    for gate in _gates(layout, rows):
        gate.apply(entries, state)
    return state


def tangent(layout: Layout, rows: np.ndarray, *operands: np.ndarray) -> np.ndarray:
    entries, initial, _, entry_slopes, initial_slopes = operands
    state, slopes = _padded(layout, initial), _padded(layout, initial_slopes)
    for gate in _gates(layout, rows):
        gate.apply(entries, slopes)
        if gate.form != EXCHANGE:
            slopes[:, gate.groups] += gate.product(entry_slopes, state)
        gate.apply(entries, state)
    return slopes


def sweep(layout: Layout, rows: np.ndarray, *operands: np.ndarray) -> list[np.ndarray]:
    entries, initial, final, cotangent = operands
    state, saved = final.copy() if layout.is_unitary else _padded(layout, initial), []
    for gate in () if layout.is_unitary else _gates(layout, rows):
        saved.append(state[:, gate.groups])
        gate.apply(entries, state)
    totals, cotangent, conjugates = np.zeros_like(entries), cotangent.copy(), entries.conj()
    for gate in _gates(layout, rows, reverse=True):
        if layout.is_unitary:
            gate.apply(conjugates, state, transposed=True)
        else:
            state[:, gate.groups] = saved.pop()
        if gate.form != EXCHANGE:
            totals[:, gate.span] += gate.correlate(cotangent, state)
        gate.apply(entries, cotangent, transposed=True)
    return [totals, cotangent[:, : initial.shape[1]]]
