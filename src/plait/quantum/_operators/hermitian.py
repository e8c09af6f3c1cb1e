"""Observables whose sum is Hermitian although a term may not be, as in `A + adjoint(A)`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_complex
from plait.quantum._operators import dense as _dense
from plait.quantum._operators.arithmetic import (
    Hermitian,
    Projector,
    SparseHamiltonian,
    SProd,
    times,
)
from plait.quantum._operators.base import Operator
from plait.quantum._operators.checks import check
from plait.quantum._operators.gates import Hadamard, Identity, Pauli
from plait.quantum._operators.nodes import constant_value
from plait.quantum._operators.paulis import factors_of, pauli_word
from plait.quantum._operators.wires import Wires
from plait.quantum._stacking import stack

SELF_ADJOINT = Pauli, Identity, Hadamard, Hermitian, Projector, SparseHamiltonian
_WIDEST_DENSE = 10
Term = tuple[Any, Operator]  # A coefficient, and the product that it multiplies.


def is_real(scale: Any) -> bool:
    """Whether a coefficient is known to be real."""
    if not isinstance(scale, Array):
        return not scale.imag
    if not is_complex(scale.dtype):
        return True
    value = constant_value(scale)
    return value is not None and not value.imag.any()


def _is_self_adjoint(factor: Operator) -> bool:
    if isinstance(factor, SELF_ADJOINT):
        return True
    values = constant_value(factor.matrix()) if factor.wires.is_static else None
    return values is not None and bool(_dense.is_hermitian(values))


def is_plainly_hermitian(term: Operator) -> bool:
    """Whether its factors are known to be Hermitian, and share no wire."""
    factors = factors_of(term)
    are_apart = sum(len(factor.wires) for factor in factors) == len(term.wires)
    return are_apart and all(map(_is_self_adjoint, factors))


def _is_doubtful(scale: Any, term: Operator) -> bool:
    return not (is_real(scale) and is_plainly_hermitian(term))


def _has_dense_form(wires: Wires) -> bool:
    return wires.is_static and len(wires) <= _WIDEST_DENSE


def _hermitian_part(scale: Any, term: Operator) -> Term:
    if pauli_word(term) is not None or not _is_doubtful(scale, term):
        return scale, term
    if not _has_dense_form(term.wires):
        return (scale, term) if is_real(scale) else (1.0, SProd(scale, term))
    matrix = scale * term.matrix()
    return 1.0, Hermitian((matrix + _dense.adjoint(matrix)) / 2, term.wires)


def hermitian_terms(observable: Operator) -> list[Term]:
    """Terms whose sum is the Hermitian part of `observable`, once coefficients are made real."""
    return [_hermitian_part(*pair) for pair in zip(*observable.terms(), strict=True)]


def _check_words(words: Sequence[tuple[Any, Any]], cause: str) -> None:
    """The imaginary parts must cancel among equal Pauli words."""
    numbers: dict[Any, int] = {}
    places = [numbers.setdefault(frozenset(word.items()), len(numbers)) for _, word in words]
    scales = stack([scale for scale, _ in words], complex)
    totals = pnp.zeros(len(numbers)).at[np.array(places)].add(scales.imag)
    check(lambda x, c: abs(x) <= _dense.TOLERANCE * (1 + abs(c).max()), totals, scales, cause=cause)


def _check_sum(terms: Sequence[Term], cause: str) -> None:
    wires = Wires.all_wires(term.wires for _, term in terms)
    if _has_dense_form(wires):
        total: Any = sum(scale * term.matrix(wires) for scale, term in terms)
        return check(_dense.is_hermitian, total, cause=cause)
    for _, term in terms:  # Without the whole matrix, only the factors can be checked.
        for factor in factors_of(term):
            if factor.wires.is_static and not isinstance(factor, SELF_ADJOINT):
                check(_dense.is_hermitian, factor.matrix(), cause=cause)


def require_hermitian(observable: Operator) -> None:
    """Refuse an observable that is not Hermitian: now if that is known, else at run time."""
    words, word_terms, others = [], [], []
    for scale, term in zip(*observable.terms(), strict=True):
        if (found := pauli_word(term)) is None:
            others += [(scale, term)] if _is_doubtful(scale, term) else []
        elif not is_real(total := times(found[0], scale)):
            words.append((total, found[1]))
            word_terms.append((scale, term))
    cause = f"the observable {observable.name} is not Hermitian, so it cannot be measured."
    if others and _has_dense_form(Wires.all_wires(term.wires for _, term in others + word_terms)):
        return _check_sum(others + word_terms, cause)
    if words:
        _check_words(words, cause)
    groups: dict[Any, list[Term]] = {}
    for scale, term in others:
        key = frozenset(term.wires) if term.wires.is_static else None
        groups.setdefault(key, []).append((scale, term))
    for group in groups.values():
        _check_sum(group, cause)
