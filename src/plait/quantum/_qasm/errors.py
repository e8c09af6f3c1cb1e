"""The error for a program that cannot be read, and the limits that keep reading quick."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from plait.engine.base.errors import ArgumentError, Failure
from plait.engine.core.array import Array
from plait.engine.primitives.checks import require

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


_place: ContextVar[tuple[Listing, int]] = ContextVar("The statement that is being run")


def refuse_unless(holds: Any, cause: str) -> None:
    """Refuse the current statement now or, if `holds` is traced, when the circuit runs."""
    if isinstance(holds, Array):
        listing, line = _place.get()
        text = listing.message(line, cause).replace("{", "{{").replace("}", "}}")
        require(holds, Failure(QasmError, text))
    elif not holds:
        raise Refusal(cause)


class Listing:
    """The text of a program, for quoting in errors."""

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")

    def message(self, line: int, cause: Any) -> str:
        quote = self.lines[min(line, len(self.lines)) - 1].strip()[:_LONGEST_QUOTE]
        return f"OpenQASM, line {line}: {cause}.\n    {quote}"

    def error(self, line: int, cause: Any) -> QasmError:
        error = QasmError(self.message(line, cause))
        error.line = line
        return error

    @contextmanager
    def blaming(self, statement: Any) -> Iterator[None]:
        outer = _place.set((self, statement.span.start_line))
        try:
            yield
        except (Refusal, ArithmeticError) as cause:
            raise self.error(statement.span.start_line, cause.args[-1]) from None
        except RecursionError:
            raise self.error(statement.span.start_line, "it is nested too deeply") from None
        finally:
            _place.reset(outer)
