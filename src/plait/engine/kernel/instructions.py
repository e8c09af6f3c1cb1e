"""The typed instructions of the kernel language. Only `cpu/printer.py` turns them into text.

| opcode | operands | `detail` |
|---|---|---|
| `constant`, `undefined` | | the number, or a tuple with one for each lane |
| `symbol` | | the name, `Function` or bytes whose address it is; `None` for null |
| `parameter`, `scratch`, `slots` | | for a parameter, its position |
| `add`, `sub`, `mul`, `div`, `udiv`, `urem`, `and`, `or`, `xor`, `shl`, `shr` | two of one type | |
| `lt`, `le`, `eq` | two of one type | |
| `neg`, `convert`, `bitcast`, `any` | one | |
| `select` | the two choices, then the condition | |
| `builtin`, `libm` | of the result's type | the function's name |
| `shuffle` | two vectors | the lanes that it picks |
| `extract`, `insert` | a vector, the value to insert, the lane | |
| `offset` | an address and a count | the bytes of an element |
| `load` | an address or one a lane, perhaps a mask | `UNCHANGING`, if nothing writes there |
| `store` | an address or one a lane, the value, perhaps a mask | |
| `atomic_add` | an address and an integer | |
| `call` | the arguments | the name or `Function` that it calls |
| `spend` | | estimated work, which counts towards the next look for Ctrl-C |
| `fail_if` | a condition | |
| `branch`, `loop`, `exit_unless` | a condition, except for `loop` | see `Compound` |
| `result`, `carried` | see `Compound` | the `Compound` |
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from plait.engine.kernel.builder import Function

Opcode: TypeAlias = Literal[
    "constant", "undefined", "symbol", "parameter", "scratch", "slots",
    "add", "sub", "mul", "div", "udiv", "urem", "and", "or", "xor", "shl", "shr", "lt", "le", "eq",
    "neg", "convert", "bitcast", "any", "select", "builtin", "libm", "shuffle", "extract", "insert",
    "offset", "load", "store", "atomic_add", "call", "spend", "fail_if",
    "branch", "loop", "exit_unless", "result", "carried",
]  # fmt: skip

POINTER = np.dtype(object)
INT32 = np.dtype(np.int32)
UNCHANGING = "unchanging"
NO_VALUE: Any = None  # The dtype of an instruction that only has an effect.


class Instruction:
    """An operation and its result, which has `lanes` elements of `dtype`.

    Constants and symbols belong to no `region`. `name` is the printer's.
    """

    __slots__ = ("detail", "dtype", "is_live", "lanes", "name", "op", "operands", "region")

    def __init__(
        self,
        op: Opcode,
        dtype: np.dtype = NO_VALUE,
        lanes: int = 1,
        operands: Sequence[Any] = (),
        detail: Any = None,
    ) -> None:
        self.op: Opcode = op
        self.dtype = dtype
        self.lanes = lanes
        self.operands = operands
        self.detail = detail
        self.region: Any = None
        self.is_live = False
        self.name = ""


class Region:
    """The body of a function or a loop, or an arm of a branch."""

    __slots__ = ("depth", "floor", "function", "instructions", "is_open", "owner")

    def __init__(self, function: Function, owner: Compound | None, outer: Region | None) -> None:
        self.function, self.owner = function, owner
        self.instructions: list[Instruction] = []
        self.depth: int = outer.depth + 1 if outer else 0
        # Pure instructions move out of loops, but not out of the innermost branch.
        self.floor: Region = outer.floor if outer and owner and owner.op == "loop" else self
        self.is_open = True

    def walk(self) -> Iterator[Instruction]:
        """Every instruction, those of inner regions and the values that they merge included."""
        for instruction in self.instructions:
            yield instruction
            if isinstance(instruction, Compound):
                yield from instruction.merged
                for region in instruction.regions:
                    yield from region.walk()


class Compound(Instruction):
    """A branch, with a region for each arm, or a loop, whose one region has its `exit_unless`.

    `merged` has a branch's `result`s, whose operands are those of its two arms, or a loop's
    `carried` values, whose operands are the first value and the next. A branch's `detail` says
    whether its first arm is rare. A loop's is its `exit_unless`.
    """

    __slots__ = ("merged", "regions")

    def __init__(self, op: Opcode, operands: Sequence[Any] = (), detail: Any = None) -> None:
        super().__init__(op, NO_VALUE, 1, operands, detail)
        self.regions: list[Region] = []
        self.merged: list[Any] = []


def contents(x: Instruction) -> Iterator[Instruction]:
    """The instruction and, for a branch or loop, its merged values and all that is in it."""
    yield x
    if isinstance(x, Compound):
        yield from x.merged
        for region in x.regions:
            yield from region.walk()


def length(instructions: Sequence[Instruction]) -> int:
    """The number of instructions, those of inner regions included. A long call counts for more."""
    total = 0
    for x in instructions:
        total += 1 + len(x.operands) // 4
        if type(x) is Compound:
            total += len(x.merged) + sum(length(region.instructions) for region in x.regions)
    return total
