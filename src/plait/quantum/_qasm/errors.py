"""The error for a program that cannot be read, and the limits that keep reading quick."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from plait.core.errors import ArgumentError

MOST_QUBITS = MOST_BITS = 10_000
MOST_STEPS = 1_000_000
MOST_WHILE_STEPS = 10_000
DEEPEST = 50
_LONGEST_QUOTE = 120


class QasmError(ArgumentError):
    """An OpenQASM program is malformed, or uses what plait lacks, on its `line`."""

    line: int | None = None


QasmError.__module__ = "plait.quantum"


class Refusal(Exception):
    """Why the current statement cannot be read. `Listing.blaming` adds its line."""


def too_many_steps() -> Refusal:
    return Refusal(f"written out, the program has more than {MOST_STEPS:,} steps")


class Listing:
    """The text of a program, for quoting in errors."""

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")

    def error(self, line: int, cause: Any) -> QasmError:
        quote = self.lines[min(line, len(self.lines)) - 1].strip()[:_LONGEST_QUOTE]
        error = QasmError(f"OpenQASM, line {line}: {cause}.\n    {quote}")
        error.line = line
        return error

    @contextmanager
    def blaming(self, statement: Any) -> Iterator[None]:
        try:
            yield
        except (Refusal, ArithmeticError) as cause:
            raise self.error(statement.span.start_line, cause.args[-1]) from None
        except RecursionError:
            raise self.error(statement.span.start_line, "it is nested too deeply") from None
