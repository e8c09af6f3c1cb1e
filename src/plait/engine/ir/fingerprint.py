"""Keys that are equal for programs that do the same when run."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.ir.caching import overlooked
from plait.engine.ir.program import Atom, Program, Var
from plait.engine.ir.sizes import Size
from plait.engine.ir.types import ArrayType


class Fingerprint:
    """A program's structure, without the identity of its variables."""

    def __init__(self, program: Program) -> None:
        self._numbers = {var: i for i, var in enumerate(program.inputs)}
        parts: list[Any] = [self._of(tuple(var.type for var in program.inputs))]
        for equation in program.equations:
            operation = equation.operation
            operands = tuple(map(self._atom, equation.operands))
            # An error names its line, so lines that can fail are part of what a program does.
            line = equation.source if operation.can_fail or operation.calls_python else None
            parts.append((type(operation), self._of(operation.structure()), operands, line))
            for var in equation.results:
                self._numbers[var] = len(self._numbers)
        self._parts = (*parts, tuple(map(self._atom, program.outputs)))
        self._hash = hash(self._parts)
        self._numbers.clear()

    def _atom(self, atom: Atom) -> Any:
        return self._numbers[atom] if isinstance(atom, Var) else atom

    def _of(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self._of, value))
        if isinstance(value, Program):
            return fingerprint(value)
        if isinstance(value, ArrayType):
            return self._of(value.shape), value.dtype
        if isinstance(value, Size):
            return value.format(lambda var: f"v{self._numbers[var]}")
        return overlooked(value) if isinstance(value, float | complex | np.inexact) else value

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fingerprint) and self._parts == other._parts


def fingerprint(program: Program) -> Fingerprint:
    if Fingerprint not in program.derived:
        program.derived[Fingerprint] = Fingerprint(program)
    return program.derived[Fingerprint]
