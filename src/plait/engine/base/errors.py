"""Errors that say what happened, where in the user's code, and what to do."""

from __future__ import annotations

import linecache
from dataclasses import dataclass
from typing import Any

from plait.engine.base.state import current_source
from plait.engine.ir import Source
from plait.engine.ir.fingerprint import Data


def format_source(source: Source) -> str:
    heading = f'  File "{source.file}", line {source.line}, in {source.function}'
    code = linecache.getline(source.file, source.line).strip()
    return f"{heading}\n    {code}" if code else heading


class PlaitError(Exception):
    """The base of plait's errors. Each also subclasses the builtin that NumPy or JAX raises."""

    __module__ = "plait"

    def __init_subclass__(cls) -> None:
        cls.__module__ = "plait"

    def __init__(self, cause: str, remedy: str = "") -> None:
        self.source = current_source()
        place = format_source(self.source) if self.source else ""
        super().__init__("\n".join(filter(None, [cause, place, remedy])))

    def __reduce__(self) -> Any:
        return _restore, (type(self), self.args), self.__dict__


def _restore(kind: type[PlaitError], args: tuple[Any, ...]) -> PlaitError:
    return kind.__new__(kind, *args)


@dataclass(frozen=True)
class Failure(Data):
    """What a failed run-time check raises. The check's integers fill the gaps of `cause`."""

    kind: type[BaseException]
    cause: str
    remedy: str = ""

    def form(self) -> tuple[str, ...]:
        return repr(self.kind), self.cause, self.remedy

    def describe(self, *values: Any) -> str:
        return self.cause.format(*values)

    def __call__(self, *values: int) -> BaseException:
        cause = self.describe(*map(int, values))
        if issubclass(self.kind, PlaitError):
            return self.kind(cause, self.remedy)
        error = self.kind(cause)
        if source := current_source():
            error.add_note(format_source(source))
        return error


def verbatim(text: str) -> str:
    """`text` as a part of a `Failure`'s cause that has no gaps."""
    return text.replace("{", "{{").replace("}", "}}")


class ShapeError(PlaitError, TypeError, ValueError):
    """Shapes, run-time sizes or tree structures that must agree do not."""


class RaggedError(ShapeError):
    """The examples of a `vmap` or the steps of a loop give results of different sizes."""


class DTypeError(PlaitError, TypeError, ValueError):
    """A value is not an array, or its dtype does not suit the operation."""


class ArgumentError(PlaitError, ValueError, TypeError):
    """An option has a value that makes no sense."""


class AxisError(ArgumentError, IndexError):
    """An axis that the array does not have."""


class IndexingError(PlaitError, IndexError, TypeError):
    """An index is out of range or malformed."""


class IntegerOverflowError(PlaitError, OverflowError):
    """A Python integer does not fit the dtype that it meets."""


class TooLargeError(PlaitError, MemoryError, OverflowError, ValueError):
    """A number of elements or steps does not fit in 64 bits."""


class ConcretizationError(PlaitError, TypeError):
    """Python needs a value that is not known while the function is being traced."""


class EscapedTracerError(PlaitError, RuntimeError):
    """A traced value was used after its transformation had ended."""


class DerivativeError(PlaitError, TypeError, ValueError):
    """A derivative is needed that is not defined."""

    culprit: type = object  # The kind of primitive that could not be transposed, if that is why.


class CheckError(PlaitError, RuntimeError, ValueError):
    """The condition of a `debug.check` was false."""


class NanError(PlaitError, FloatingPointError):
    """An operation made a NaN while `config.debug_nans` was on."""


class UnsupportedError(PlaitError, NotImplementedError):
    """Something that JAX or NumPy offers and plait does not."""
