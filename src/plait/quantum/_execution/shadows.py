"""Classical shadows (Huang, Kueng and Preskill 2020): each shot reads each wire in a random basis.

A *recipe* names the basis: 0 for X, 1 for Y and 2 for Z. A bit of 0 stands for the eigenvalue 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait import lax, random
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array
from plait.quantum._execution.sampling import TO_Z, Sampler, Setting, Turn, draw
from plait.quantum._operators import dense as _dense
from plait.quantum._operators.arithmetic import times
from plait.quantum._operators.base import Operator
from plait.quantum._operators.paulis import pauli_word
from plait.quantum._operators.recording import adopted
from plait.quantum._operators.wires import Register, Wires
from plait.quantum._stacking import stack

_LETTERS = "XYZ"


def draw_shadow(
    sampler: Sampler, positions: Sequence[Any], seed: int | None
) -> tuple[Array, Array, Array]:
    """For each shot, its bits, its recipes, and whether postselection keeps it."""
    state, budget, keys = sampler.state, sampler.budget, random.split(sampler.spare_key())
    shape = budget.count, len(positions)
    recipes = random.randint(keys[0] if seed is None else random.key(seed), shape, 0, 3)
    matrices = pnp.asarray(np.array([TO_Z[letter] for letter in _LETTERS], complex))

    def shot(row: Any) -> tuple[Array, Array]:
        setting = Setting([Turn((p,), matrices[row[0][k]]) for k, p in enumerate(positions)])
        chances = setting.turned(state).probabilities(positions)
        found = draw(chances, budget._replace(count=1), row[1], one_by_one=True)
        return found.outcomes[0], found.tally[0]

    outcomes, kept = lax.map(shot, (recipes, random.split(keys[1], budget.count)))
    return outcomes[:, None] >> np.arange(len(positions))[::-1] & 1, recipes, kept


def pauli_recipes(observable: Operator, wires: Wires) -> tuple[Array, np.ndarray]:
    """The coefficient of each term, and its recipe on each wire, or -1 where it has none."""
    scales, rows, register = [], [], Register(wires)
    for scale, term in zip(*observable.terms(), strict=True):
        if (found := pauli_word(term)) is None:
            raise ArgumentError(
                f"a classical shadow estimates Pauli words, and {term!r} is none.",
                "Use pauli_decompose.",
            )
        scales.append(times(found[0], scale).real)
        rows.append(row := np.full(len(wires), -1))
        for wire, letter in found[1].items():
            row[register.position(wire)] = _LETTERS.index(letter)
    return stack(scales, float), np.array(rows, int).reshape(len(rows), len(wires))


def estimates(bits: Array, recipes: Array, words: np.ndarray) -> Array:
    """For each shot and word, an unbiased estimate of the word's expectation."""
    is_used = words >= 0
    matches = ((recipes[:, None] == words) | ~is_used).all(2)
    parity = (bits[:, None] * is_used).sum(2) & 1
    return pnp.where(matches, (1 - 2 * parity) * 3.0 ** is_used.sum(1), 0)


class ClassicalShadow:
    """Estimates from the `bits` and `recipes` of `classical_shadow`, on the wires `wire_map`.

    Example:
        >>> import plait.quantum as qml
        >>> shadow = qml.ClassicalShadow(np.array([[0], [1], [1]]), np.array([[0], [1], [2]]))
        >>> float(shadow.expval(qml.X(0) + 0.5 * qml.Z(0)))
        0.5
    """

    __module__ = "plait.quantum"

    def __init__(self, bits: Any, recipes: Any, wire_map: Any = None) -> None:
        self.bits, self.recipes = pnp.asarray(bits, int), pnp.asarray(recipes, int)
        if self.bits.ndim != 2 or self.bits.shape != self.recipes.shape:
            raise ShapeError(
                "bits and recipes both have a row for each shot and a column for each wire, but "
                f"are {self.bits.type} and {self.recipes.type}."
            )
        self.wire_map = Wires(range(self.bits.shape[1]) if wire_map is None else wire_map)
        if len(self.wire_map) != self.bits.shape[1]:
            raise ShapeError(f"wire_map must name {self.bits.shape[1]} wires, not {wire_map}.")

    @property
    def snapshots(self) -> int:
        """The number of shots."""
        return self.bits.shape[0]

    def local_snapshots(self, wires: Any = None, snapshots: Any = None) -> Array:
        """For each shot and wire, a 2 by 2 matrix whose mean is that wire's density matrix.

        `snapshots` picks shots by their indices, or so many from the start.
        """
        own = self.wire_map if wires is None else Wires(wires)
        columns = np.array(Register(self.wire_map).positions(own))
        is_listed = np.ndim(snapshots) > 0
        rows: Any = pnp.asarray(snapshots) if is_listed else slice(snapshots)
        bits, recipes = (x[rows][:, columns] for x in (self.bits, self.recipes))
        paulis = pnp.asarray(np.array([_dense.PAULIS[letter] for letter in _LETTERS]))
        return (3 * (1 - 2 * bits)[..., None, None] * paulis[recipes] + np.eye(2)) / 2

    def global_snapshots(self, wires: Any = None, snapshots: Any = None) -> Array:
        """For each shot, a matrix whose mean is the density matrix of `wires`."""
        local = self.local_snapshots(wires, snapshots)
        _dense.require_narrow(local.shape[1])
        total = local[:, 0]
        for k in range(1, local.shape[1]):
            blocks = total[:, :, None, :, None] * local[:, k, None, :, None, :]
            total = blocks.reshape(-1, 2 << k, 2 << k)
        return total

    def expval(self, H: Any, k: int = 1) -> Array:
        """For a sum of Pauli words, or each of a list of them, the median of `k` means."""
        if isinstance(H, list | tuple):
            return pnp.stack([self.expval(own, k) for own in H])
        scales, words = pauli_recipes(adopted(H), self.wire_map)
        groups = pnp.array_split(estimates(self.bits, self.recipes, words), k)
        return pnp.median(pnp.stack([group.mean(0) for group in groups]), axis=0) @ scales
