"""What became of JAX's programs while the switch was on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple


class Compiled(NamedTuple):
    """`seconds` is the time that plait took to translate and compile the program."""

    name: str
    seconds: float


class LeftToXla(NamedTuple):
    name: str
    reason: str


class Log:
    """What `enable` returns. Print it for a report. A `with` block ends what `enable` began.

    Attributes:
        compiled: The programs that run as plait's code, each with its `name`.
        left_to_xla: Those that plait could not take, each with its `name` and the `reason`.
        trivial: The number of short programs without a loop, which neither list has. Either
            compiler's code is as fast for them, so they go to the one that compiles sooner.
    """

    __module__ = "plait.interop"

    def __init__(self, end: Callable[[], None] = lambda: None) -> None:
        self.compiled: list[Compiled] = []
        self.left_to_xla: list[LeftToXla] = []
        self.trivial = 0
        self._end = end

    def __enter__(self) -> Log:
        return self

    def __exit__(self, *_: object) -> None:
        self._end()

    def __repr__(self) -> str:
        seconds = sum(entry.seconds for entry in self.compiled)
        names = Counter(entry.name for entry in self.compiled)
        left = Counter(f"{name}: {reason}" for name, reason in self.left_to_xla)
        return "\n".join(
            [
                f"compiled by plait, in {seconds:.2f} s: {len(self.compiled)}",
                *_listed(names),
                f"left to XLA: {len(self.left_to_xla)}",
                *_listed(left),
                f"trivial, and so not listed: {self.trivial}",
            ]
        )


def _listed(entries: Counter[str]) -> list[str]:
    return [f"  {entry}{f' ({count} times)' * (count > 1)}" for entry, count in entries.items()]
