"""Programs as text."""

from __future__ import annotations

import itertools
import string
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from plait.engine.ir.sizes import Size
from plait.engine.ir.types import ArrayType, short_name

if TYPE_CHECKING:
    from plait.engine.ir.program import Atom, Program, Var


def format_program(program: Program) -> str:
    return "\n".join(_Printer().lines(program))


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Atom, str] = {}
        self.fresh = (
            "".join(letters)
            for length in itertools.count(1)
            for letters in itertools.product(string.ascii_lowercase, repeat=length)
        )

    def name(self, atom: Atom) -> str:
        if hasattr(atom, "value"):  # A literal.
            return repr(atom)
        if atom not in self.names:
            self.names[atom] = next(self.fresh)
        return self.names[atom]

    def binders(self, variables: Iterable[Var]) -> str:
        return ", ".join(f"{self.name(v)}: {v.type.format(self.name)}" for v in variables)

    def parameter(self, value: Any) -> str:
        if isinstance(value, Size | ArrayType):
            return value.format(self.name)
        if isinstance(value, np.dtype):
            return short_name(value)
        if isinstance(value, tuple):
            return f"({','.join(map(self.parameter, value))})"
        if hasattr(value, "equations"):
            return "..."
        return getattr(value, "__name__", None) or getattr(value, "name", None) or str(value)

    def lines(self, program: Program) -> Iterator[str]:
        yield f"program({self.binders(program.inputs)}):"
        for equation in program.equations:
            operation = equation.operation
            settings = " ".join(
                f"{field}={self.parameter(value)}"
                for field, value in zip(operation.fields, operation.parameters, strict=True)
                if not (hasattr(value, "equations") or value is operation.subprograms)
                and value is not False
                and operation.__dataclass_fields__[field].repr
            )
            head = f"{operation.name}[{settings}]" if settings else operation.name
            call = " ".join([head, *map(self.name, equation.operands)])
            yield (
                f"  {self.binders(equation.results)} = {call}" if equation.results else f"  {call}"
            )
            for inner in operation.subprograms:
                yield from (f"    {line}" for line in self.lines(inner))
        yield f"  return {', '.join(map(self.name, program.outputs))}"
