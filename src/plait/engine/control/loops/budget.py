"""How much reverse mode may keep of a loop, and what a forward loop says that it keeps."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from plait.engine import tuning
from plait.engine.ir import Atom, Dim, Size, substitute


class Keeping(NamedTuple):
    """What reverse mode is to keep of a loop.

    | kind | keeps |
    |---|---|
    | budget | every step, unless that may exceed `config.checkpoint_budget`; else as for "blocks" |
    | blocks | the carries at the start of each block of steps |
    | steps | every step. The loop is a block, or is traced for a target without run-time sizes |
    | checkpoints | only carries, in `allowance` bytes. Each step of the loop is a block |

    The code for blocks and tables is compiled even if a run never needs it, and each further
    derivative multiplies it. So a loop that reverse mode has made, which `is_derived`, gets it
    only on stronger evidence.
    """

    kind: Literal["budget", "blocks", "steps", "checkpoints"] = "budget"
    allowance: int = 0
    is_derived: bool = False

    def at_most(self, count: Dim) -> int:
        """`count`, with a guess for each size that is known only at run time."""
        guess = tuning.ASSUMED_DERIVED_SIZE if self.is_derived else tuning.LARGEST_ASSUMED_SIZE
        return substitute(count, lambda _: guess)

    def needs_table(self, length: Dim | None, each: Dim) -> bool:
        """Whether a checkpoint of `each` bytes for every step may exceed the allowance."""
        if not isinstance(length, int):
            length = tuning.ASSUMED_DERIVED_SIZE if self.is_derived else tuning.MOST_ASSUMED_BLOCKS
        is_long = self.kind == "checkpoints" and length > tuning.FEWEST_CHECKPOINTS
        return is_long and length * self.at_most(each) > self.allowance


class Saved(NamedTuple):
    """What a forward loop keeps: about how many bytes, in all and for a step, and in words."""

    bytes: int
    each: int
    description: str

    def times(self, examples: int) -> Saved:
        return Saved(examples * self.bytes, examples * self.each, self.description)


def bytes_of(atoms: Iterable[Atom]) -> Dim:
    total: Dim = 0
    for atom in atoms:
        total = total + atom.type.size * atom.type.dtype.itemsize
    return total


def in_units(count: Dim) -> str:
    """Such as "800 kB"."""
    if isinstance(count, Size):
        return "a run-time size"
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{count} bytes"
