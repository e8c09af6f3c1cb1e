"""Variables, equations and programs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from plait.engine.ir.caching import cached_property
from plait.engine.ir.printer import format_program
from plait.engine.ir.sizes import Dim, Size
from plait.engine.ir.types import ArrayType

if TYPE_CHECKING:
    from plait.engine.ir.operation import Operation

_numbers = itertools.count()
# Larger literals are compared by identity, so that hashing them costs nothing.
_COMPARED_BY_VALUE = 256


class Source(NamedTuple):
    """The user's line that gave rise to an equation."""

    file: str
    line: int
    function: str


class Var:
    """A value that a program computes or takes.

    A sub-program may bind the same `Var` object as the program around it, so a variable means
    something only within one program.
    """

    __slots__ = ("bounds", "equals", "label", "nonnegative", "number", "scope", "type")

    def __init__(self, type: ArrayType, label: str | None = None) -> None:
        self.type = type
        self.label = label
        self.number = next(_numbers)
        self.equals: Dim | None = None  # The size whose value this is.
        self.nonnegative = False
        self.bounds: tuple[int, int] | None = None  # A loop counter's, while the body is traced.
        self.scope: Any = None  # The trace that made it.

    def __repr__(self) -> str:
        return self.label or f"n{self.number}"


class Literal:
    """A constant written into a program."""

    __slots__ = ("key", "type", "value")

    def __init__(self, value: np.ndarray) -> None:
        self.value = value
        self.type = ArrayType(value.shape, value.dtype)
        self.key = (self.type.key, id(value) if self.is_large else value.tobytes())

    @property
    def is_large(self) -> bool:
        return self.value.size > _COMPARED_BY_VALUE

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"constant:{self.type}" if self.value.ndim else str(self.value)


Atom: TypeAlias = Var | Literal


def dim_of_atom(atom: Atom) -> Dim:
    """An integer scalar, as a size."""
    if isinstance(atom, Literal):
        return int(atom.value)
    return Size.of(atom) if atom.equals is None else atom.equals


class Equation:
    """`results = operation(*operands)`."""

    __slots__ = ("operands", "operation", "results", "source", "uses")

    def __init__(
        self,
        operation: Operation,
        operands: Iterable[Atom],
        results: Iterable[Var],
        source: Source | None,
    ) -> None:
        self.operation: Any = operation
        self.operands = tuple(operands)
        self.results = tuple(results)
        self.source = source
        uses = variables_of(self.operands)
        uses += operation.size_variables
        for result in self.results:
            if result.type.variables:
                uses += [var for var in result.type.variables if var not in self.results]
        self.uses = uses  # A size that a type or parameter mentions counts as a use.

    def with_operation(self, operation: Operation) -> Equation:
        return Equation(operation, self.operands, self.results, self.source)


def append_equation(
    equations: list[Equation], operation: Operation, operands: Sequence[Atom], source: Source | None
) -> Var:
    """Append an equation of one result, and return that result."""
    (result,) = operation.result_vars(operands)
    equations.append(Equation(operation, operands, [result], source))
    return result


def variables_of(atoms: Iterable[Atom]) -> list[Var]:
    """The variables among `atoms`, each after the sizes that its type mentions."""
    found: list[Var] = []
    for atom in atoms:
        if type(atom) is Var:
            found += atom.type.variables
            found.append(atom)
    return found


class Program:
    """A closed list of equations. Programs are immutable and compare by identity."""

    def __init__(
        self, inputs: Iterable[Var], equations: Iterable[Equation], outputs: Iterable[Atom]
    ) -> None:
        self.inputs = tuple(inputs)
        self.equations = tuple(equations)
        self.outputs = tuple(outputs)
        self.derived: dict[Any, Any] = {}  # What passes have made of it.

    @cached_property
    def has_effects(self) -> bool:
        return any(equation.operation.has_effects for equation in self.equations)

    @cached_property
    def calls_python(self) -> bool:
        return any(equation.operation.calls_python for equation in self.equations)

    @cached_property
    def can_fail(self) -> bool:
        return any(equation.operation.can_fail for equation in self.equations)

    @cached_property
    def dying(self) -> list[list[Var]]:
        """For each equation, the variables that nothing needs after it."""
        seen = set(variables_of(self.outputs))
        dying = []
        for equation in reversed(self.equations):
            last = [v for v in dict.fromkeys((*equation.uses, *equation.results)) if v not in seen]
            seen.update(last)
            dying.append(last)
        return dying[::-1]

    def walk(self) -> Iterator[Equation]:
        """Every equation, those of sub-programs included."""
        for equation in self.equations:
            yield equation
            for program in equation.operation.subprograms:
                yield from program.walk()

    def __repr__(self) -> str:
        return format_program(self)
