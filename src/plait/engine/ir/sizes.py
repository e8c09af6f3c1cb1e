"""Run-time sizes: polynomials in a program's integer scalars."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from plait.engine.ir.program import Var

Monomial: TypeAlias = "tuple[Var, ...]"


class Size:
    """A polynomial with at least one variable, in a normal form.

    `==` means "provably equal". Arithmetic that cancels every variable gives an `int`.
    """

    __slots__ = ("_hash", "lone_variable", "terms", "variables")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))
        self.variables = tuple(dict.fromkeys(chain.from_iterable(terms)))
        is_lone = len(terms) == 1 and terms.get(self.variables[:1]) == 1
        self.lone_variable = self.variables[0] if is_lone else None  # Most sizes are just that.

    @staticmethod
    def of(variable: Var) -> Size:
        return Size({(variable,): 1})

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self.terms == other.terms

    def __add__(self, other: Dim) -> Dim:
        return _collect([*self.terms.items(), *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        return _collect(
            (tuple(sorted(left + right, key=lambda var: var.number)), a * b)
            for left, a in self.terms.items()
            for right, b in _terms(other)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def format(self, name: Callable[[Var], str]) -> str:
        parts = []
        for monomial, coefficient in sorted(self.terms.items(), key=lambda term: -len(term[0])):
            factors = [name(var) for var in monomial]
            if abs(coefficient) != 1 or not factors:
                factors.insert(0, str(abs(coefficient)))
            parts.append(("-" if coefficient < 0 else "+") + "*".join(factors))
        return "".join(parts).removeprefix("+")

    def __repr__(self) -> str:
        return self.format(repr)


Dim: TypeAlias = int | Size
Shape: TypeAlias = tuple[Dim, ...]


def _terms(dim: Dim) -> Iterable[tuple[Monomial, int]]:
    return dim.terms.items() if isinstance(dim, Size) else [((), int(dim))]


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    total: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        total[monomial] = total.get(monomial, 0) + coefficient
    total = {monomial: c for monomial, c in total.items() if c}
    return Size(total) if any(total) else total.get((), 0)


def substitute(dim: Dim, value_of: Callable[[Var], Any]) -> Any:
    """Evaluate `dim` in any ring: other sizes, integers, or values of generated code."""
    if not isinstance(dim, Size):
        return dim
    if dim.lone_variable is not None:
        return value_of(dim.lone_variable)
    return sum(c * math.prod(map(value_of, monomial)) for monomial, c in dim.terms.items())


def size_variables(dims: Iterable[Dim]) -> tuple[Var, ...]:
    return tuple({var: None for dim in dims if isinstance(dim, Size) for var in dim.variables})


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def divide_exactly(dividend: Dim, divisor: Dim) -> Dim | None:
    """The quotient, if it is provably exact."""
    if divisor == 0:
        return None
    if dividend == divisor:
        return 1
    (factors, scale), *others = _terms(divisor)
    if others:
        return None
    quotient = []
    for monomial, coefficient in _terms(dividend):
        remaining = list(monomial)
        for factor in factors:
            if factor not in remaining:
                return None
            remaining.remove(factor)
        if coefficient % scale:
            return None
        quotient.append((tuple(remaining), coefficient // scale))
    return _collect(quotient)


def is_nonnegative(dim: Dim) -> bool:
    """Whether `dim >= 0` is provable."""
    return all(c >= 0 and all(v.nonnegative for v in monomial) for monomial, c in _terms(dim))
