"""Cutting long functions into parts, since LLVM's time grows faster than a function's length.

Runs of instructions move into functions of their own. A value that crosses from one function to
another is stored in the scratch memory of the function that was cut, and loaded where it is used.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from plait.engine import tuning
from plait.engine.ir import BOOL, INDEX
from plait.engine.kernel.builder import Function, Module
from plait.engine.kernel.control import CALL
from plait.engine.kernel.instructions import (
    INT32,
    NO_VALUE,
    POINTER,
    UNCHANGING,
    Compound,
    Instruction,
    Region,
    contents,
    length,
)

# These belong to the loop around them, and so stay in its function.
_OF_THE_LOOP = ("exit_unless", "spend")
# A value that crosses adds an address at each end, with a store at one and a load at the other.
_ROOM_FOR_CROSSINGS = 4


def _constant(number: int, dtype: Any = INDEX) -> Instruction:
    return Instruction("constant", dtype, detail=number)


class _Splitter:
    def __init__(self, function: Function) -> None:
        self.function = function
        if function.scratch is None:
            function.scratch = function.given(Instruction("scratch", POINTER))
        given = [function.scratch, function.slots, *function.parameters[:1]]
        self.frame = [x for x in given if x is not None]  # Each part gets these.
        self.cheap: dict[Instruction, Sequence[Instruction]] = {}  # With their operands.
        self.longest_part = tuning.LONGEST_FUNCTION // _ROOM_FOR_CROSSINGS
        self.parts: list[Function] = []
        self.opened: set[Instruction] = set()  # The branches and loops whose regions were cut.
        self.homes: dict[Instruction, Function] = {}
        self.places: dict[Instruction, int] = {}  # In the scratch memory, of values that cross.

    def _new_place(self, value: Instruction) -> int:
        start = -(-self.function.scratch_bytes // 8) * 8
        self.function.scratch_bytes = start + value.dtype.itemsize * value.lanes
        return start

    def _address(self, place: int, scratch: Instruction) -> Instruction:
        return Instruction("offset", POINTER, 1, [scratch, _constant(place)], 1)

    def _store(self, value: Instruction, place: int, scratch: Instruction) -> list[Instruction]:
        address = self._address(place, scratch)
        return [address, Instruction("store", NO_VALUE, 1, [address, value])]

    def _take_out_cheap(self, region: Region) -> None:
        """Fixed addresses in the frame, and words that stay there, are made where they are used."""
        kept = []
        for x in region.instructions:
            if x.op == "offset" and x.lanes == 1 and x.operands[1].op == "constant":
                is_cheap = x.operands[0] in self.frame
            else:
                is_cheap = x.detail is UNCHANGING and (
                    x.operands[0] in self.cheap or x.operands[0] in self.frame
                )
            if is_cheap:
                self.cheap[x] = x.operands
            else:
                kept.append(x)
                for inner in x.regions if isinstance(x, Compound) else ():
                    self._take_out_cheap(inner)
        region.instructions = kept

    # Moving runs of instructions into parts

    def _open(self, compound: Compound) -> list[Instruction]:
        """The compound, with its merged values passed through memory, and what that takes."""
        scratch, loads = self.function.scratch, []
        before: list[Instruction] = []
        is_loop = compound.op == "loop"
        ends = [before, compound.regions[0].instructions] if is_loop else None
        for value in compound.merged:
            place = self._new_place(value)
            targets = ends or [region.instructions for region in compound.regions]
            for source, instructions in zip(value.operands, targets, strict=True):
                instructions += self._store(source, place, scratch)
            address = self._address(place, scratch)
            value.op, value.operands, value.detail = "load", [address], None
            loads += [address, value]
        compound.merged = []
        if is_loop:
            compound.regions[0].instructions[:0] = loads
        self.opened.add(compound)
        for region in compound.regions:
            self._shorten(region, self.longest_part // 8)
        return [*before, compound, *([] if is_loop else loads)]

    def _call_of(self, instructions: list[Instruction]) -> list[Instruction]:
        part = Function()
        part.body.instructions, part.can_fail = instructions, True
        part.parameters = [Instruction("parameter", x.dtype, x.lanes) for x in self.frame]
        self.parts.append(part)
        status = Instruction("call", INT32, 1, [CALL, *self.frame], part)
        failed = Instruction("lt", BOOL, 1, [_constant(0, INT32), status])
        return [status, failed, Instruction("fail_if", operands=[failed])]

    def _runs(self, instructions: Sequence[Instruction]) -> Iterator[list[Instruction]]:
        """Runs that fit into a part. An instruction that must stay is a run of its own."""
        run: list[Instruction] = []
        total = 0
        for x in instructions:
            size, stays = length([x]), x.op in _OF_THE_LOOP
            if run and (stays or total + size > self.longest_part or run[0].op in _OF_THE_LOOP):
                yield run
                run, total = [], 0
            run.append(x)
            total += size
        yield run

    def _shorten(self, region: Region, limit: int) -> None:
        if length(region.instructions) <= limit:
            return
        instructions = []
        for x in region.instructions:
            is_long = isinstance(x, Compound) and length([x]) > self.longest_part
            instructions += self._open(x) if is_long else [x]  # type: ignore[arg-type]
        while length(instructions) > limit:
            instructions = [
                x
                for run in self._runs(instructions)
                for x in (run if run[0].op in _OF_THE_LOOP else self._call_of(run))
            ]
        region.instructions = instructions

    # Passing values between the functions

    def _find_crossings(self) -> None:
        functions = [self.function, *self.parts]
        for function in functions:
            self.homes.update(
                dict.fromkeys([*function.parameters, *function.body.walk()], function)
            )
        for given in self.frame:
            self.homes.pop(given, None)
        for function in functions:
            for value in (value for x in function.body.walk() for value in x.operands):
                if self.homes.get(value, function) is not function and value not in self.places:
                    self.places[value] = self._new_place(value)

    def _connect(self, region: Region, function: Function, known: dict[Any, Any]) -> None:
        """Add the loads and stores of the values that cross. `known` has those loaded so far."""
        scratch = known[self.function.scratch]
        instructions: list[Instruction] = []

        def local(value: Instruction) -> Instruction:
            if value in known:
                return known[value]
            if value in self.cheap:
                operands, detail = list(map(local, self.cheap[value])), value.detail
            elif self.homes.get(value, function) is function:
                return value
            else:
                instructions.append(self._address(self.places[value], scratch))
                operands, detail = instructions[-1:], None
            op = value.op if value in self.cheap else "load"
            instructions.append(Instruction(op, value.dtype, value.lanes, operands, detail))
            return known.setdefault(value, instructions[-1])

        for x in region.instructions:
            own = [x] if x in self.opened else list(contents(x))
            for user in own:
                user.operands = list(map(local, user.operands))
            for inner in x.regions if x in self.opened else ():  # type: ignore[attr-defined]
                self._connect(inner, function, dict(known))
            instructions.append(x)
            for value in own:
                if value in self.places:
                    instructions += self._store(value, self.places[value], scratch)
        region.instructions = instructions

    def split(self) -> list[Function]:
        function = self.function
        self._take_out_cheap(function.body)
        self._shorten(function.body, self.longest_part)
        self._find_crossings()
        for part in self.parts:
            self._connect(part.body, part, dict(zip(self.frame, part.parameters, strict=True)))
        self._connect(function.body, function, {x: x for x in self.frame})
        given = [x for x in function.parameters if x in self.places]
        function.body.instructions[:0] = [
            x for value in given for x in self._store(value, self.places[value], function.scratch)
        ]
        return self.parts


def split_long_functions(module: Module) -> Module:
    """The module, in which no function is longer than `tuning.LONGEST_FUNCTION`."""
    functions: list[Function] = []
    for function in module.functions:
        if function.is_too_long:
            functions += _Splitter(function).split()
        functions.append(function)
    module.functions = functions
    return module
