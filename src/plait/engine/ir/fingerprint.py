"""Keys that are equal for code that does the same when it is run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.ir.kinds import is_floating
from plait.engine.ir.operation import Operation
from plait.engine.ir.program import Atom, Equation, Literal, Program, Var
from plait.engine.ir.sizes import Size
from plait.engine.ir.types import ArrayType

_PLAIN = frozenset({int, bool, str, bytes, type(None)})


class Data:
    """A parameter that is plain data, and so can be a part of a fingerprint's form."""

    def form(self) -> tuple[Any, ...]:
        raise NotImplementedError


def is_passed(atom: object) -> bool:
    """Whether it is a constant too large to be part of the code."""
    return isinstance(atom, Literal) and atom.value.size > tuning.LARGEST_EMBEDDED


class Fingerprint:
    """Equations without the identity of their variables.

    Attributes:
        form: Nested tuples of numbers and strings, which are the same in any process.
        externals: What `form` only numbers, since compiled code does not depend on it: large
            constants, Python's functions, and the lines that an error can name.
        is_opaque: Whether the code depends on an external after all, as on a user's primitive.
        inputs: The given ones, and then the other variables that are used but not computed.
        numbers: With `numbers_apart`, the floating-point scalars, which `form` then only numbers.
    """

    def __init__(
        self,
        inputs: Iterable[Var],
        equations: Iterable[Equation],
        outputs: Iterable[Atom],
        numbers_apart: bool = False,
    ) -> None:
        self.inputs: list[Var] = []
        self.externals: dict[Any, int] = {}
        self.numbers: dict[Literal, int] = {}
        self.is_opaque = False
        self._numbers_apart, self._is_in_site = numbers_apart, False
        self._variables: dict[Atom, Any] = {}
        self._count = 0
        parts: list[Any] = list(map(self._new, inputs))
        known = self._variables
        for equation in equations:
            operation = equation.operation
            parts.append(operation.__dict__.get("_form") or self._operation(operation))
            parts.append(tuple([known.get(x) or self._new(x) for x in equation.operands]))
            if operation.can_fail or operation.calls_python:
                parts.append(self._external(equation.source))
            for var in equation.results:
                self._count = known[var] = self._count + 1
        self.form = (*parts, tuple([known.get(x) or self._new(x) for x in outputs]))
        self._key = self.form, tuple(self.externals)
        self._hash = hash(self._key)
        del self._variables

    def _new(self, atom: Atom) -> Any:
        """What stands for an atom where it is first used. Later a variable is just its number."""
        type = self._of(atom.type)
        if isinstance(atom, Var):
            self.inputs.append(atom)
            self._count = self._variables[atom] = self._count + 1
            return type
        if is_passed(atom):
            content: Any = self._external(atom)
        elif self._numbers_apart and is_floating(atom.type.dtype) and not atom.type.shape:
            content = self.numbers.setdefault(atom, len(self.numbers))
        else:
            content = atom.value.tobytes()
        return self._variables.setdefault(atom, (type, content))

    def _external(self, thing: Any) -> str:
        return f"#{self.externals.setdefault(thing, len(self.externals))}"

    def _operation(self, operation: Operation) -> Any:
        kind = type(operation)
        self._is_in_site = (
            operation.can_fail or operation.calls_python
        ) and not operation.subprograms
        self._is_plain = True
        if kind.__module__.startswith("plait."):
            name = f"{kind.__module__}.{kind.__qualname__}"
        else:  # A user's rules can change without notice.
            name, self.is_opaque, self._is_plain = self._external(kind), True, False
        form = name, *map(self._of, operation.structure())
        if self._is_plain:
            operation.__dict__["_form"] = form
        return form

    def _of(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if isinstance(value, tuple) and not callable(value):
            return tuple([x if type(x) is int else self._of(x) for x in value])
        if kind is ArrayType:
            return value.dtype.num, self._of(value.shape)
        if isinstance(value, np.dtype):
            return value.str
        if isinstance(value, float | complex | np.generic):
            return kind.__name__, np.asarray(value).tobytes()
        if isinstance(value, Operation):
            outer = self._is_in_site, self._is_plain
            form = self._operation(value)
            self._is_in_site, self._is_plain = outer[0], outer[1] and self._is_plain
            return form
        if isinstance(value, Data):
            return value.form()
        self._is_plain = False
        if kind is Size:
            return value.format(lambda var: f"v{self._variables.get(var) or self._new(var)}")
        if kind is Program:
            inner = fingerprint(value)
            self.is_opaque |= inner.is_opaque
            return inner.form, tuple(map(self._external, inner.externals))
        self.is_opaque |= not (self._is_in_site and callable(value))
        return self._external(value)

    def numbers_at(self, places: Sequence[int]) -> list[Literal]:
        numbers = list(self.numbers) if places else []
        return [numbers[k] for k in places]

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Fingerprint) and self._key == other._key)


def fingerprint(program: Program) -> Fingerprint:
    if Fingerprint not in program.derived:
        found = Fingerprint(program.inputs, program.equations, program.outputs)
        program.derived[Fingerprint] = found
    return program.derived[Fingerprint]


def with_inputs_for(numbers: Sequence[Literal], program: Program) -> Program:
    """`program`, which takes `numbers` as its first inputs where it had them as constants."""
    if not numbers:
        return program
    inputs: dict[Atom, Var] = {literal: Var(literal.type) for literal in numbers}
    equations = [
        Equation(e.operation, [inputs.get(x, x) for x in e.operands], e.results, e.source)
        for e in program.equations
    ]
    outputs = [inputs.get(x, x) for x in program.outputs]
    return Program([*inputs.values(), *program.inputs], equations, outputs)


def varying_numbers(copies: Sequence[Fingerprint]) -> list[int]:
    """The places in `numbers` at which equal fingerprints have different constants."""
    columns = zip(*(copy.numbers for copy in copies), strict=True)
    return [k for k, column in enumerate(columns) if len(set(column)) > 1]
