"""A text that is equal, in any process, for simplified programs that compile to the same code."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.compiler.lowering.entry import is_passed
from plait.engine.ir import ArrayType, Literal, Operation, Program, Size, Var

_PLAIN = (int, float, complex, str, bytes, bool, type(None), np.dtype, np.generic)


class _Opaque(Exception):
    """The code depends on something that has no stable description."""


def _is_handler(parameter: Any) -> bool:
    """Whether only Python runs it, so that the code does not depend on what it is."""
    return callable(parameter) and not isinstance(parameter, Operation)


class _Describer:
    def __init__(self) -> None:
        self.numbers: dict[Any, int] = {}

    def number(self, thing: Any) -> str:
        return f"#{self.numbers.setdefault(thing, len(self.numbers))}"

    def program(self, program: Program) -> str:
        lines = [self.typed(program.inputs)]
        for equation in program.equations:
            operation = equation.operation
            # Equal checks on one line share a site, so which lines are equal is part of the code.
            line = self.number(equation.source)
            lines += [self.operation(operation), self.of(equation.operands), line]
            lines.append(self.typed(equation.results))
        return f"{{{' '.join(lines)} {self.of(program.outputs)}}}"

    def typed(self, variables: tuple[Var, ...]) -> str:
        return ",".join([self.number(var) + self.of(var.type) for var in variables])

    def operation(self, operation: Operation) -> str:
        kind = type(operation)
        if not kind.__module__.startswith("plait."):
            raise _Opaque  # A user's rules can change without notice.
        is_site = (operation.can_fail or operation.calls_python) and not operation.subprograms
        parts = [
            self.number(value) if is_site and _is_handler(value) else self.of(value)
            for value in operation.parameters
        ]
        return f"{kind.__module__}.{kind.__qualname__}({','.join(parts)})"

    def of(self, value: Any) -> str:
        if isinstance(value, Var):
            return self.number(value)
        if isinstance(value, tuple):
            return f"({','.join(map(self.of, value))})"
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, ArrayType | Size):
            return value.format(self.number)
        if isinstance(value, Literal):
            content = self.number(value) if is_passed(value) else value.value.tobytes().hex()
            return f"{self.of(value.type)}={content}"
        if isinstance(value, Program):
            return self.program(value)
        if isinstance(value, Operation):
            return self.operation(value)
        raise _Opaque


def describe(program: Program) -> str | None:
    try:
        return _Describer().program(program)
    except _Opaque:
        return None
