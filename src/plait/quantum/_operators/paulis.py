"""Products of Pauli operators, as a phase and a letter for each wire."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from plait.quantum._operators.arithmetic import Prod
from plait.quantum._operators.base import Operator
from plait.quantum._operators.gates import Identity, Pauli

Word = dict[Any, str]


def factors_of(operator: Operator) -> tuple[Operator, ...]:
    return operator.operands if isinstance(operator, Prod) else (operator,)


def pauli_word(operator: Operator) -> tuple[complex, Word] | None:
    """The phase and letters of `operator`, if it is a product of Paulis on known wires."""
    phase: complex = 1
    letters: Word = {}
    for factor in factors_of(operator):
        if isinstance(factor, Identity):
            continue
        if not (isinstance(factor, Pauli) and factor.wires.is_static):
            return None
        (wire,), right = factor.wires, factor.symbol
        left = letters.pop(wire, None)
        if left is None:
            letters[wire] = right
        elif left != right:
            (letters[wire],) = set("XYZ") - {left, right}
            phase *= 1j if left + right in "XYZX" else -1j
    return phase, letters


def all_commute(words: Sequence[Word]) -> bool:
    """Two words commute if their letters differ on an even number of shared wires."""
    return not any(
        sum(letter != b.get(wire, letter) for wire, letter in a.items()) % 2
        for a, b in combinations(words, 2)
    )
