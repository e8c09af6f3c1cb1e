"""Other forms of an operator: simpler, sparse, or as Pauli words."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.base.errors import ShapeError
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array
from plait.quantum._operators import dense as _dense
from plait.quantum._operators.arithmetic import (
    Hamiltonian,
    Prod,
    SparseHamiltonian,
    SProd,
    Sum,
    times,
)
from plait.quantum._operators.base import Operator, as_parameter
from plait.quantum._operators.checks import check
from plait.quantum._operators.gates import PAULI_GATES, FixedGate, Identity
from plait.quantum._operators.hermitian import SELF_ADJOINT
from plait.quantum._operators.modifiers import Adjoint, Controlled, Pow
from plait.quantum._operators.nodes import constant_value
from plait.quantum._operators.paulis import factors_of, pauli_word
from plait.quantum._operators.recording import stop_recording
from plait.quantum._operators.rotations import OneAngle
from plait.quantum._operators.wires import Register, Wires
from plait.quantum._simulator.pauli import phase_of

_NEGLIGIBLE = 1e-12


def _known(value: Any) -> np.ndarray | None:
    return constant_value(as_array(value))


def _is_zero(value: Any) -> bool:
    known = _known(value)
    return known is not None and bool((abs(known) < _NEGLIGIBLE).all())


def _are_same(a: Operator, b: Operator) -> bool:
    """Traced parameters count as equal only if they are one array."""
    (first, outline), (second, other) = pytrees.flatten(a), pytrees.flatten(b)

    def are_equal(x: Array, y: Array) -> bool:
        return x is y or ((known := _known(x)) is not None and np.array_equal(known, _known(y)))  # type: ignore[arg-type]

    return outline == other and all(map(are_equal, first, second))


def inverse(gate: Any) -> Operator:
    """The adjoint, without `Adjoint` where there is a plainer way to write it."""
    if isinstance(gate, Adjoint):
        return gate.base
    if isinstance(gate, OneAngle):
        return gate.replace(data=(-gate.data[0],))
    if isinstance(gate, Controlled):
        return gate.replace(base=inverse(gate.base))
    is_own_inverse = isinstance(gate, FixedGate) and _dense.is_hermitian(gate.unitary)
    return gate if is_own_inverse or isinstance(gate, SELF_ADJOINT) else Adjoint(gate)


def merged(first: Any, second: Any) -> list[Operator] | None:
    """One gate or none that does what two gates do, if there is such."""
    if type(first) is type(second) and isinstance(first, OneAngle):
        if first.wires != second.wires or first.hyperparameters != second.hyperparameters:
            return None
        total = first.data[0] + second.data[0]
        return [] if _is_zero(total) else [first.replace(data=(total,))]
    if isinstance(first, Controlled) and isinstance(second, Controlled):
        if not _are_same(first.replace(base=None), second.replace(base=None)):
            return None
        bases = merged(first.base, second.base)
        return bases and [first.replace(base=bases[0])]
    is_gate = not isinstance(first, SELF_ADJOINT) or isinstance(first, FixedGate)
    return [] if is_gate and _are_same(inverse(first), second) else None


def _simple_factor(factor: Any) -> Operator:
    if isinstance(factor, Adjoint):
        return inverse(simplified(factor.base))
    if isinstance(factor, Pow) and isinstance(factor.base, OneAngle) and type(factor) is Pow:
        return factor.base.replace(data=(factor.base.data[0] * factor.z,))
    return factor.replace(base=simplified(factor.base)) if type(factor) is Controlled else factor


def _product(factors: Sequence[Operator], wires: Wires) -> Operator:
    return Prod(*factors) if len(factors) > 1 else factors[0] if factors else Identity(wires[:1])


def _simple_term(term: Operator) -> tuple[complex, Any, Operator]:
    """A phase, what equal terms have in common, and the term."""
    factors: list[Operator] = []
    for factor in map(_simple_factor, factors_of(term)):
        if isinstance(factor, Identity) or (
            isinstance(factor, OneAngle) and _is_zero(*factor.data)
        ):
            continue
        both = merged(factors[-1], factor) if factors else None
        factors = [*factors, factor] if both is None else factors[:-1] + both
    simple = _product(factors, term.wires)
    if (found := pauli_word(simple)) is not None:
        paulis = [PAULI_GATES[letter]([wire]) for wire, letter in found[1].items()]
        return found[0], frozenset(found[1].items()), _product(paulis, term.wires)
    is_known = all(_known(x) is not None for x in pytrees.flatten(simple)[0])
    return 1, simple if is_known else object(), simple


def simplified(operator: Operator) -> Operator:
    """As `Operator.simplify`."""
    totals: dict[Any, tuple[Any, Operator]] = {}
    with stop_recording():
        for scale, term in zip(*operator.terms(), strict=True):
            phase, key, simple = _simple_term(term)
            so_far, simple = totals.get(key, (None, simple))
            totals[key] = times(phase, scale) if so_far is None else so_far + phase * scale, simple
        terms = []
        for scale, term in totals.values():
            scale = scale.real if isinstance(scale, complex) and not scale.imag else scale
            if not _is_zero(scale):
                terms.append(term if _is_zero(scale - 1) else SProd(scale, term))
        if not terms:
            return SProd(0.0, Identity(operator.wires))
        return Sum(*terms) if len(terms) > 1 else terms[0].replace()


def _basis_states(positions: Sequence[int], wires: int) -> np.ndarray:
    """The index of each basis state of the wires at `positions`, where all others are 0."""
    bits = [[0, 1 << wires - 1 - position] for position in positions]
    return reduce(lambda high, low: np.add.outer(high, low).ravel(), bits, np.zeros(1, int))


def _sparse_factor(factor: Operator, register: Register) -> Any:
    from scipy import sparse

    if isinstance(factor, SparseHamiltonian):
        rows, columns, values = map(np.asarray, (factor.rows, factor.columns, *factor.data))
    else:
        matrix = np.asarray(factor.matrix())
        rows, columns = matrix.nonzero()
        values = matrix[rows, columns]
    positions, count = register.positions(factor.wires), len(register)
    own = _basis_states(positions, count)
    rest = _basis_states([p for p in range(count) if p not in positions], count)
    places = [np.add.outer(own[x], rest).ravel() for x in (rows, columns)]
    return sparse.csr_matrix((values.repeat(len(rest)), places), (2**count,) * 2, complex)


def sparse_matrix(operator: Operator, wire_order: Any, format: str) -> Any:
    """As `Operator.sparse_matrix`. Pauli words that flip the same bits are added as vectors."""
    from scipy import sparse

    if operator.batch_size is not None:
        raise ShapeError("an operator with broadcast parameters has no sparse matrix.")
    register = Register(operator.wires if wire_order is None else Wires(wire_order))
    index = np.arange(2 ** len(register))
    total = sparse.csr_matrix((len(index),) * 2, dtype=complex)
    by_flip: dict[int, list[tuple[complex, int]]] = {}
    for scale, term in zip(*operator.terms(), strict=True):
        if (found := pauli_word(term)) is None:
            factors = [_sparse_factor(factor, register) for factor in factors_of(term)]
            total += complex(scale) * reduce(lambda a, b: a @ b, factors)
            continue
        bits = {1 << len(register) - 1 - register.position(w): p for w, p in found[1].items()}
        x, z = (sum(bit for bit, letter in bits.items() if letter != other) for other in "ZX")
        by_flip.setdefault(x, []).append((complex(scale) * found[0] * phase_of(x, z), z))
    parts = [(np.zeros(0), index[:0], index[:0])]
    for x, words in by_flip.items():
        values: Any = sum(np.where(np.bitwise_count(index & z) & 1, -c, c) for c, z in words)
        (columns,) = values.nonzero()
        parts.append((values[columns], columns ^ x, columns))
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return (total + sparse.csr_matrix((values, (rows, columns)), total.shape)).asformat(format)


def pauli_decompose(
    H: Any, hide_identity: bool = False, wire_order: Any = None, check_hermitian: bool = True
) -> Operator:
    """A matrix as a sum of Pauli words. If it is traced, the sum has all `4**n` of them.

    Example:
        >>> import plait.quantum as qml
        >>> qml.pauli_decompose(np.array([[3.0, 2.0], [2.0, -3.0]]))
        2.0 * X(0) + 3.0 * Z(0)
    """
    from scipy.linalg import hadamard

    matrix = as_parameter(H.toarray() if hasattr(H, "toarray") else H) * 1.0
    if matrix.ndim != 2:
        raise ShapeError(f"pauli_decompose takes one matrix, not {matrix.type}.")
    wires = Wires(range(len(matrix).bit_length() - 1) if wire_order is None else wire_order)
    _dense.require_square(matrix, len(wires), "the matrix of pauli_decompose")
    if check_hermitian:
        remedy = "Pass check_hermitian=False for complex coefficients."
        check(_dense.is_hermitian, matrix, cause="the matrix is not Hermitian.", remedy=remedy)
    # A word with the masks x and z has the entry `i**|x & z| (-1)**|k & z|` at `[k ^ x, k]`.
    index, known = np.arange(len(matrix)), _known(matrix)
    diagonals = (matrix if known is None else known)[index[:, None] ^ index, index]
    turns = np.bitwise_count(index[:, None] & index) % 4
    table = diagonals @ hadamard(len(index)) * np.array([1, -1j, -1, 1j])[turns] / len(index)
    words = list(product("IXYZ", repeat=len(wires)))
    x, z = (np.not_equal(words, "I") & np.not_equal(words, other) for other in "ZX")
    x, z = (flags @ (1 << np.arange(len(wires))[::-1]) for flags in (x, z))
    scales = table[x, z].real if check_hermitian else table[x, z]
    kept = np.arange(len(words))
    if known is not None:
        kept = np.flatnonzero(abs(scales) > _NEGLIGIBLE * abs(known).max())

    def word(letters: Sequence[str]) -> Operator:
        pairs = zip(letters, wires, strict=True)
        factors = [PAULI_GATES[p]([wire]) for p, wire in pairs if p != "I" or not hide_identity]
        return _product(factors, wires)

    with stop_recording():
        return Hamiltonian(pnp.asarray(scales[kept]), [word(words[k]) for k in kept])
