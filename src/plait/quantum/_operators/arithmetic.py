"""Observables, and sums, multiples and products of operators."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, DTypeError, ShapeError
from plait.engine.core.array import Array, is_array_like
from plait.quantum._operators import dense as _dense
from plait.quantum._operators.base import Operator, as_parameter
from plait.quantum._operators.checks import check
from plait.quantum._operators.gates import Identity
from plait.quantum._operators.recording import retract, stop_recording
from plait.quantum._operators.wires import Wires


def _number(coefficient: Any) -> Any:
    """A Python number where the value is at hand, which keeps long sums out of programs."""
    is_concrete = isinstance(coefficient, Array) and coefficient.contents is not None
    return coefficient.contents.item() if is_concrete else coefficient


def times(a: Any, b: Any) -> Any:
    """The product of two coefficients, without an equation for a factor of one."""
    if not isinstance(a, Array) and a == 1:
        return b
    return a if not isinstance(b, Array) and b == 1 else a * b


def _checked(operands: Iterable[Any], merged: type | None = None) -> tuple[Operator, ...]:
    """The operands, with those of the type `merged` replaced by their own."""
    flat: list[Operator] = []
    for operand in operands:
        if not isinstance(operand, Operator):
            raise DTypeError(f"expected an operator, not {type(operand).__name__}.")
        flat += operand.operands if type(operand) is merged else [operand]  # type: ignore[attr-defined]
    return tuple(flat)


class Composite(Operator):
    """An operator that is computed from its `operands`."""

    operands: tuple[Operator, ...]
    id = None
    has_matrix = True

    @property
    def wires(self) -> Wires:
        return Wires.all_wires(operand.wires for operand in self.operands)

    @property
    def parameters(self) -> list[Array]:
        return [*self.data, *(x for operand in self.operands for x in operand.parameters)]

    def own_matrix(self) -> Array:
        wires, total = self.wires, pnp.zeros(())
        _dense.require_narrow(len(wires))
        for coefficient, operator in zip(*self.terms(), strict=True):
            total = total + coefficient * operator.matrix(wires)
        return pnp.broadcast_to(total, (2 ** len(wires),) * 2)

    def __iter__(self) -> Any:
        return iter(self.operands)

    def __getitem__(self, index: int) -> Operator:
        return self.operands[index]

    def __len__(self) -> int:
        return len(self.operands)


class Sum(Composite):
    """The sum of operators."""

    symbol = "𝓗"  # noqa: RUF001

    def __init__(self, *operands: Operator) -> None:
        self.operands = _checked(operands, Sum)

    def terms(self) -> tuple[list[Any], list[Operator]]:
        parts = [operand.terms() for operand in self.operands]
        return [c for cs, _ in parts for c in cs], [op for _, ops in parts for op in ops]

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.operands))


class SProd(Composite):
    """A scalar times an operator."""

    ndim_params = (0,)

    def __init__(self, scalar: Any, base: Operator) -> None:
        self.data, self.operands = (as_parameter(scalar),), _checked([base])
        if self.scalar.ndim > 1:
            raise ShapeError(f"an operator can be multiplied by a scalar, not {self.scalar.type}.")

    @property
    def scalar(self) -> Array:
        return self.data[0]

    @property
    def base(self) -> Operator:
        return self.operands[0]

    def terms(self) -> tuple[list[Any], list[Operator]]:
        coefficients, operators = self.base.terms()
        return [times(_number(self.scalar), c) for c in coefficients], operators

    def label(self, decimals: int | None = None, base_label: str | None = None) -> str:
        return (
            base_label
            or f"{self.scalar:.{2 if decimals is None else decimals}f}*{self.base.label()}"
        )

    def __repr__(self) -> str:
        return f"{self.scalar} * {_bracketed(self.base)}"


class Prod(Composite):
    """The product of operators. As a gate, the last acts first."""

    has_matrix, has_decomposition = False, True

    def __init__(self, *operands: Operator) -> None:
        self.operands = _checked(operands, Prod)

    def own_matrix(self) -> Array:
        return _dense.product_on(self.wires, self.operands[::-1])

    def decomposition(self) -> list[Operator]:
        return list(self.operands[::-1])

    def terms(self) -> tuple[list[Any], list[Operator]]:
        if not any(operand.overrides("terms") for operand in self.operands):
            return [1.0], [self]
        expanded = [list(zip(*operand.terms(), strict=True)) for operand in self.operands]
        choices = list(itertools.product(*expanded))
        with stop_recording():
            products: list[Operator] = [Prod(*(op for _, op in choice)) for choice in choices]
        return [reduce(times, [c for c, _ in choice]) for choice in choices], products

    def label(self, decimals: int | None = None, base_label: str | None = None) -> str:
        return base_label or "@".join(operand.label(decimals) for operand in self.operands)

    def __repr__(self) -> str:
        return " @ ".join(map(_bracketed, self.operands))


class Hamiltonian(Composite):
    """The sum of `coeffs[k] * observables[k]`. The coefficients may be traced and trained.

    With shots, terms that commute qubit-wise always share their samples, so PennyLane's options
    for grouping have nothing to add.
    """

    symbol = Sum.symbol

    def __init__(
        self,
        coeffs: Any,
        observables: Sequence[Operator],
        grouping_type: str | None = None,
        method: str | None = None,
        id: str | None = None,
    ) -> None:
        self.data, self.operands = (as_parameter(coeffs),), _checked(observables)
        retract(self.operands)
        if self.coeffs.shape != (len(self.operands),):
            raise ShapeError(
                f"a Hamiltonian of {len(self.operands)} terms got the coefficients "
                f"{self.coeffs.type}.",
                "Give one coefficient for each term.",
            )

    @property
    def coeffs(self) -> Array:
        return self.data[0]

    @property
    def ops(self) -> list[Operator]:
        return list(self.operands)

    def terms(self) -> tuple[list[Any], list[Operator]]:
        values = self.coeffs.contents
        scales = list(self.coeffs) if values is None else values.tolist()
        parts = [operand.terms() for operand in self.operands]
        scaled = [times(s, c) for s, (cs, _) in zip(scales, parts, strict=True) for c in cs]
        return scaled, [op for _, ops in parts for op in ops]

    def __repr__(self) -> str:
        return " + ".join(f"{c} * {_bracketed(op)}" for c, op in zip(*self.terms(), strict=True))


def _bracketed(operator: Operator) -> str:
    return f"({operator!r})" if isinstance(operator, Composite) else repr(operator)


class Hermitian(Operator):
    """The observable that is the Hermitian matrix `A`."""

    symbol, num_params, ndim_params = Sum.symbol, 1, (2,)

    def __init__(self, A: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(A, wires=wires, id=id)
        _dense.require_square(self.data[0], len(self.wires), "the matrix of Hermitian")
        cause = "the matrix of an observable must be Hermitian."
        check(_dense.is_hermitian, *self.data, cause=cause)

    @staticmethod
    def compute_matrix(A: Array) -> Array:
        return A

    def eigvals(self) -> Array:
        return pnp.linalg.eigvalsh(self.data[0])


class SparseHamiltonian(Operator):
    """The observable that is the Hermitian matrix `H`, one of SciPy's sparse ones.

    Its expectation and variance take time in proportion to its entries. With shots it is dense.
    """

    symbol, num_params, ndim_params = Sum.symbol, 1, (1,)
    has_matrix = True

    def __init__(self, H: Any, wires: Any, id: str | None = None) -> None:
        if not hasattr(H, "tocoo"):
            raise DTypeError(
                f"SparseHamiltonian takes a sparse matrix of SciPy's, not {type(H).__name__}.",
                "Use Hermitian for a dense one.",
            )
        entries, rows = H.tocoo(), H.tocsr()
        super().__init__(entries.data, wires=wires, id=id)
        if H.shape != (2 ** len(self.wires),) * 2:
            raise ShapeError(f"a sparse matrix of shape {H.shape} does not fit {self.wires}.")
        if abs(rows - rows.conj().T).max() > _dense.TOLERANCE * abs(rows).max():
            raise ArgumentError("the matrix of an observable must be Hermitian.")
        self.rows, self.columns = as_parameter(entries.row), as_parameter(entries.col)

    def own_matrix(self) -> Array:
        _dense.require_narrow(len(self.wires))
        zeros = pnp.zeros((2 ** len(self.wires),) * 2, self.data[0].dtype)
        return zeros.at[self.rows, self.columns].add(self.data[0])

    def __repr__(self) -> str:
        return f"SparseHamiltonian({len(self.rows)} entries, wires={list(self.wires)})"


class Projector(Operator):
    """`|state><state|`, for a bit on each wire or for a vector of amplitudes."""

    symbol, num_params, ndim_params = "P", 1, (1,)

    def __init__(self, state: Any, wires: Any, id: str | None = None) -> None:
        super().__init__(state, wires=wires, id=id)
        count = len(self.wires)
        if self.data[0].type.shape[-1] not in (count, 2**count):
            raise ShapeError(
                f"a projector on {count} wires takes {count} bits or {2**count} amplitudes, not "
                f"{self.data[0].type}."
            )
        if self.is_basis_state:
            cause = "a basis state has only the bits 0 and 1."
            check(lambda bits: (bits == 0) | (bits == 1), *self.data, cause=cause)

    @property
    def is_basis_state(self) -> bool:
        return self.data[0].type.shape[-1] == len(self.wires)

    has_matrix = True

    def own_matrix(self) -> Array:
        _dense.require_narrow(count := len(self.wires))
        (state,) = self.data
        if self.is_basis_state:
            index = pnp.sum(state.astype(int) << np.arange(count)[::-1])
            state = (pnp.arange(2**count) == index).astype(float)
        return pnp.outer(state, state.conj())


def plus(operator: Operator, other: Any) -> Any:
    if isinstance(other, Operator):
        return Sum(operator, other)
    if not is_array_like(other):
        return NotImplemented
    if isinstance(other, int | float) and other == 0:  # Where Python's `sum` starts.
        return operator
    return Sum(operator, SProd(other, Identity(operator.wires[:1])))


def sum(*summands: Operator, lazy: bool = True, grouping_type: str | None = None) -> Operator:
    """The sum of operators."""
    return Sum(*summands)


def prod(*ops: Operator, lazy: bool = True) -> Operator:
    """The product of operators."""
    return Prod(*ops)


def s_prod(scalar: Any, operator: Operator, lazy: bool = True) -> Operator:
    """`scalar * operator`."""
    return SProd(scalar, operator)


def dot(coeffs: Any, ops: Sequence[Operator], grouping_type: str | None = None) -> Operator:
    """The sum of `coeffs[k] * ops[k]`."""
    return Hamiltonian(coeffs, ops)
