"""Pure states and density matrices, and what can be computed from them exactly."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

import plait.numpy as pnp
from plait.engine.core.array import Array, as_array
from plait.engine.primitives.indexing import gather
from plait.quantum._circuits.tape import Adjustment, Tape
from plait.quantum._operators.wires import WireError
from plait.quantum._simulator.evolve import Evolve
from plait.quantum._simulator.pauli import ConjugateSum, Overlaps, phase_of
from plait.quantum._simulator.stepwise import multiplied


class Preparation(NamedTuple):
    """Amplitudes for the wires at `positions`, before any gate."""

    positions: Sequence[int]
    amplitudes: Array
    is_trained: bool


def _is_known(positions: Sequence[Any]) -> bool:
    return not any(isinstance(position, Array) for position in positions)


class State(NamedTuple):
    """The state of `wires` qubits, which need not be normalised.

    A density matrix is flattened, so its row's bits are the upper half of an index. Before any
    gate, `amplitudes` may leave out trailing zeros.
    """

    amplitudes: Array
    wires: int
    is_mixed: bool

    @classmethod
    def initial(
        cls, wires: int, is_mixed: bool, dtype: Any, preparations: Sequence[Preparation]
    ) -> State:
        if not preparations:
            return cls(as_array(np.ones(1, dtype)), wires, is_mixed)
        positions = [position for part in preparations for position in part.positions]
        values = preparations[0].amplitudes.astype(dtype)
        for part in preparations[1:]:
            values = pnp.outer(values, part.amplitudes.astype(dtype)).ravel()
        if positions != list(range(wires)):
            index = pnp.arange(len(values))
            bits = [index >> k & 1 for k in reversed(range(len(positions)))]
            places = sum(
                (bit << wires - 1 - p for bit, p in zip(bits, positions, strict=True)), 0 * index
            )
            values = pnp.zeros(2**wires, dtype).at[places].set(values, unique_indices=True)
        return cls(
            pnp.outer(values, values.conj()).ravel() if is_mixed else values, wires, is_mixed
        )

    @property
    def real(self) -> np.dtype:
        return np.finfo(self.amplitudes.dtype).dtype

    @property
    def _qubits(self) -> int:
        return self.wires * (2 if self.is_mixed else 1)

    def _with(self, amplitudes: Array) -> State:
        return self._replace(amplitudes=amplitudes)

    def after(self, tape: Tape, adjust: Adjustment | None = None) -> State:
        if not tape.kinds:
            missing = pnp.zeros(2**self._qubits - len(self.amplitudes), self.amplitudes.dtype)
            return self._with(pnp.concatenate([self.amplitudes, missing]))
        layout, rows, entries = tape.table(self.wires, self.is_mixed, self.amplitudes.dtype, adjust)
        return self._with(Evolve(layout).on(rows, entries, self.amplitudes))

    def bit(self, index: Array, position: Any) -> Array:
        """The value of a wire in the basis states `index`."""
        return index >> self.wires - 1 - position & 1

    def projected(self, position: Any, outcome: Array, weight: Any) -> State:
        """The part in which a wire has `outcome`, with its probability times `weight`, if given."""
        index = pnp.arange(len(self.amplitudes))
        is_kept = self.bit(index, position) == outcome
        if self.is_mixed:
            is_kept &= self.bit(index >> self.wires, position) == outcome
        scaled = self if weight is None else self.scaled(weight)
        return self._with(pnp.where(is_kept, scaled.amplitudes, 0))

    def scaled(self, weight: Any) -> State:
        """With its probabilities multiplied by `weight`."""
        factor = weight if self.is_mixed else pnp.sqrt(weight)
        factor = pnp.minimum(factor, float(np.finfo(self.real).max))
        return self._with(self.amplitudes * factor.astype(self.real))

    def _diagonal(self) -> Array:
        if self.is_mixed:
            return self.amplitudes[:: 2**self.wires + 1].real
        return self.amplitudes.real**2 + self.amplitudes.imag**2

    def trace(self) -> Array:
        return self._diagonal().sum()

    def _split(self, values: Array, positions: Sequence[int]) -> Array:
        """The last axis of `values` as two: for the wires at `positions`, and for the others."""
        ranks = {position: rank for rank, position in enumerate(positions)}
        # Neighbouring wires that stay neighbours share an axis.
        runs = [
            list(run)
            for _, run in groupby(range(self.wires), lambda p: ranks[p] - p if p in ranks else None)
        ]
        order = sorted(range(len(runs)), key=lambda axis: ranks.get(runs[axis][0], self.wires))
        lead = values.shape[:-1]
        axes = [*range(len(lead)), *(len(lead) + axis for axis in order)]
        moved = values.reshape(*lead, *(2 ** len(run) for run in runs)).transpose(axes)
        return moved.reshape(*lead, 2 ** len(positions), 2 ** (self.wires - len(positions)))

    def probabilities(self, positions: Sequence[Any]) -> Array:
        if _is_known(positions):
            return self._split(self._diagonal(), positions).sum(1)
        index = pnp.arange(2**self.wires)
        outcomes = sum(self.bit(index, p) << k for k, p in enumerate(reversed(positions)))
        return pnp.zeros(2 ** len(positions), self.real).at[outcomes].add(self._diagonal())

    def density_matrix(self, positions: Sequence[Any]) -> Array:
        if not _is_known(positions):
            raise WireError("a reduced density matrix needs fixed wires, not traced ones.")
        if not self.is_mixed:
            rows = self._split(self.amplitudes, positions)
            return rows @ rows.conj().T
        size = math.isqrt(len(self.amplitudes))
        rows = self._split(pnp.arange(size), positions)
        return gather(self.amplitudes, rows[:, None] * size + rows).sum(2)

    # An operator acts on a density matrix from the left.

    def times_matrix(self, matrix: Array, positions: Sequence[Any]) -> State:
        flips = [1 << self._qubits - 1 - position for position in reversed(positions)]
        matrix = matrix.astype(self.amplitudes.dtype)
        return self._with(multiplied(self.amplitudes, matrix, flips))

    def times_sparse(self, values: Array, rows: Array, columns: Array, positions: Any) -> State:
        if not _is_known(positions):
            raise WireError("a sparse matrix needs fixed wires, not traced ones.")
        whole = self._replace(wires=self._qubits)
        places = whole._split(pnp.arange(len(self.amplitudes)), positions)
        terms = values.astype(self.amplitudes.dtype)[:, None] * self.amplitudes[places[columns]]
        return self._with(pnp.zeros_like(self.amplitudes).at[places[rows]].add(terms))

    def times_paulis(self, words: Sequence[tuple[int, int]], coefficients: Array) -> State:
        shift = self._qubits - self.wires
        total = ConjugateSum(tuple((x << shift, z << shift) for x, z in words))
        return self._with(total.on(coefficients.astype(self.real), self.amplitudes).conj())

    def expectation(self, product: State) -> Array:
        """That of an operator, given its `product` with this state."""
        if self.is_mixed:
            return product.trace()
        return (self.amplitudes.conj() * product.amplitudes).real.sum()

    def pauli_expectations(self, words: Sequence[tuple[int, int]]) -> Array:
        """Those of words that are given as masks, as the simulator's `pauli` describes."""
        if not words:
            return pnp.zeros(0, self.real)
        if not self.is_mixed:
            return Overlaps(tuple(words)).on(self.amplitudes)
        (x, z), index = np.array(words).T[:, :, None], pnp.arange(2**self.wires)
        phases = np.array([phase_of(*word) for word in words], self.amplitudes.dtype)
        elements = gather(self.amplitudes, (index << self.wires) + (index ^ x))
        return (phases * pnp.where(is_odd(index & z), -elements, elements).sum(1)).real


def is_odd(masks: Array) -> Array:
    """Whether an odd number of bits is set."""
    return pnp.bitwise_count(masks) & 1 == 1
