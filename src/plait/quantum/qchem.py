"""Reference states and excitations of molecules. Even orbitals have spin up, and odd ones down."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from plait.engine.base.errors import ArgumentError
from plait.engine.base.namespaces import lazy_attributes

__all__ = ["excitations", "excitations_to_wires", "hf_state"]
__getattr__ = lazy_attributes(__name__)


def _require_electrons(electrons: int, most: int) -> None:
    if not 0 < electrons <= most:
        raise ArgumentError(f"these orbitals allow 1 to {most} electrons, not {electrons}.")


def hf_state(electrons: int, orbitals: int, basis: str = "occupation_number") -> np.ndarray:
    """The bits of the Hartree-Fock state; `basis` may also be `"parity"` or `"bravyi_kitaev"`.

    Example:
        >>> import plait.quantum as qml
        >>> qml.qchem.hf_state(2, 6)
        array([1, 1, 0, 0, 0, 0])
    """
    _require_electrons(electrons, orbitals)
    # Each qubit holds the parity of the orbitals from its start up to its own.
    ends = np.arange(1, orbitals + 1)
    starts = {"occupation_number": ends - 1, "parity": 0, "bravyi_kitaev": ends & (ends - 1)}
    if basis not in starts:
        raise ArgumentError(f"basis is one of {', '.join(map(repr, starts))}, not {basis!r}.")
    return (np.minimum(ends, electrons) - np.minimum(starts[basis], electrons)) % 2  # type: ignore[call-overload]


def excitations(
    electrons: int, orbitals: int, delta_sz: int = 0
) -> tuple[list[list[int]], list[list[int]]]:
    """The single and the double excitations that change the spin projection by `delta_sz`.

    Each lists the orbitals that it empties, and then those that it fills.

    Example:
        >>> import plait.quantum as qml
        >>> qml.qchem.excitations(2, 4)
        ([[0, 2], [1, 3]], [[0, 1, 2, 3]])
    """
    _require_electrons(electrons, orbitals - 1)
    if delta_sz not in range(-2, 3):
        raise ArgumentError(f"delta_sz is an integer from -2 to 2, not {delta_sz!r}.")

    def moving(count: int) -> list[list[int]]:
        choices = product(
            combinations(range(electrons), count), combinations(range(electrons, orbitals), count)
        )
        return [
            [*emptied, *filled]
            for emptied, filled in choices
            if sum(k % 2 for k in emptied) - sum(k % 2 for k in filled) == delta_sz
        ]

    return moving(1), moving(2)


def excitations_to_wires(
    singles: Sequence[Sequence[int]], doubles: Sequence[Sequence[int]], wires: Any = None
) -> tuple[list[Any], list[Any]]:
    """The runs of wires that `UCCSD` takes for these excitations. `wires` labels the orbitals."""
    if any(len(x) != 2 for x in singles) or any(len(x) != 4 for x in doubles):
        raise ArgumentError("a single excitation has two orbitals, and a double one has four.")

    def run(first: int, last: int) -> list[Any]:
        return [k if wires is None else wires[k] for k in range(first, last + 1)]

    return [run(*x) for x in singles], [[run(*x[:2]), run(*x[2:])] for x in doubles]
