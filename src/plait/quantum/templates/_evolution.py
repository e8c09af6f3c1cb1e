"""Time evolution by product formulas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, DTypeError
from plait.engine.core.array import Array
from plait.quantum._operators.arithmetic import times
from plait.quantum._operators.base import Operator
from plait.quantum._operators.checks import check
from plait.quantum._operators.dense import TOLERANCE
from plait.quantum._operators.hermitian import is_real
from plait.quantum._operators.modifiers import Evolution
from plait.quantum._operators.paulis import Word, all_commute, pauli_word
from plait.quantum._operators.rotations import PauliRot
from plait.quantum._operators.wires import Wires
from plait.quantum.templates._template import Template, positive_count, repeat


def _real(scale: Any) -> Any:
    if not is_real(scale):
        cause = "a Hamiltonian must be Hermitian, but has a complex coefficient."
        check(lambda x: abs(x.imag) <= TOLERANCE * (1 + abs(x)), pnp.asarray(scale), cause=cause)
    return scale.real


def pauli_terms(hamiltonian: Operator) -> list[tuple[Any, Word]]:
    """The coefficient of each distinct Pauli word but the identity, in order of appearance."""
    totals: dict[frozenset[Any], tuple[Any, Word]] = {}
    for scale, term in zip(*hamiltonian.terms(), strict=True):
        if (found := pauli_word(term)) is None:
            raise ArgumentError(
                f"the term {term!r} is no Pauli word on fixed wires.",
                "TrotterProduct takes any Hermitian terms.",
            )
        scale, key = times(found[0], scale), frozenset(found[1].items())
        totals[key] = (totals[key][0] + scale if key in totals else scale), found[1]
    return [(_real(scale), word) for scale, word in totals.values() if word]


class _ProductFormula(Template):
    ndim_params = (0,)

    def __init__(self, hamiltonian: Operator, time: Any, n: int, id: str | None) -> None:
        if not isinstance(hamiltonian, Operator):
            raise DTypeError(f"{self.name} takes an operator, not {type(hamiltonian).__name__}.")
        super().__init__(time, wires=hamiltonian.wires, id=id)
        self.hyperparameters.update(hamiltonian=hamiltonian, n=positive_count(n, "n"))


class ApproxTimeEvolution(_ProductFormula):
    """`exp(-i H time)` in `n` first-order steps, for a sum of Pauli words.

    A term that is the identity is left out, with its global phase.
    """

    def __init__(self, hamiltonian: Operator, time: Any, n: int, id: str | None = None) -> None:
        super().__init__(hamiltonian, time, n, id)
        pauli_terms(hamiltonian)

    @staticmethod
    def compute_decomposition(time: Array, wires: Wires, hamiltonian: Operator, n: int) -> None:
        turns = [(scale * (2 * time / n), word) for scale, word in pauli_terms(hamiltonian)]

        def step() -> None:
            for angle, word in turns:
                PauliRot(angle, "".join(word.values()), list(word))

        repeat(n, step)


class CommutingEvolution(ApproxTimeEvolution):
    """`exp(-i H time)` for Pauli words that commute. Its shift rules need no `frequencies`."""

    def __init__(
        self,
        hamiltonian: Operator,
        time: Any,
        frequencies: Any = None,
        shifts: Any = None,
        id: str | None = None,
    ) -> None:
        super().__init__(hamiltonian, time, 1, id)
        if not all_commute([word for _, word in pauli_terms(hamiltonian)]):
            raise ArgumentError(
                "the terms of the Hamiltonian do not commute.", "Use TrotterProduct."
            )


def _suzuki(order: int, terms: int) -> list[tuple[int, float]]:
    """Which term acts for what part of a step, in order (Suzuki 1991)."""
    if order == 1:
        return [(k, 1.0) for k in reversed(range(terms))]
    if order == 2:
        stages = [(k, 0.5) for k in (*range(terms), *reversed(range(terms)))]
    else:
        outer, lower = 1 / (4 - 4 ** (1 / (order - 1))), _suzuki(order - 2, terms)
        shares = (outer, outer, 1 - 4 * outer, outer, outer)
        stages = [(k, share * part) for share in shares for k, part in lower]
    return _merged(stages)


def _merged(stages: Sequence[tuple[int, float]]) -> list[tuple[int, float]]:
    result: list[tuple[int, float]] = []
    for k, part in stages:
        result.append((k, part + result.pop()[1] if result and result[-1][0] == k else part))
    return result


class TrotterProduct(_ProductFormula):
    """`exp(+i H time)` in `n` steps of the Suzuki formula of `order`, which is 1 or even.

    The sign is PennyLane's. The formula splits `H` into all of its `terms()`, and its error falls
    as `n ** -order`. The steps are one loop, so their number does not slow compilation.
    """

    def __init__(
        self,
        hamiltonian: Operator,
        time: Any,
        n: int = 1,
        order: int = 1,
        check_hermitian: bool = True,
        id: str | None = None,
    ) -> None:
        super().__init__(hamiltonian, time, n, id)
        if positive_count(order, "order") > 1 and order % 2:
            raise ArgumentError(f"the order of TrotterProduct is 1 or even, not {order}.")
        self.hyperparameters["order"] = int(order)

    @staticmethod
    def compute_decomposition(
        time: Array, wires: Wires, hamiltonian: Operator, n: int, order: int
    ) -> None:
        scales, terms = hamiltonian.terms()
        spans = [_real(scale) * (time / n) for scale in scales]

        def step() -> None:
            for k, part in _suzuki(order, len(terms)):
                Evolution(terms[k], -part * spans[k])

        repeat(n, step)
