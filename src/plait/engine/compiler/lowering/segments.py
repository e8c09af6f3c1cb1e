"""Runs of operations on small arrays that repeat, as from a Python loop, as calls of one function.

A long run is cut into segments at places that depend only on the operations nearby, so a period of
the program is cut alike each time. Constants that differ between equal segments come from a table.
The segments pass their values to one another through memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np

from plait.engine import tuning
from plait.engine.base.lists import cut
from plait.engine.compiler.analysis.costs import equation_work
from plait.engine.compiler.analysis.cuts import is_all_small
from plait.engine.compiler.lowering.frames import Frame, LowerProgram, Stored
from plait.engine.ir import INDEX, Equation, Literal, Program, Var
from plait.engine.ir.fingerprint import Fingerprint, varying_numbers, with_inputs_for
from plait.engine.kernel import memory
from plait.engine.kernel.access import offset_pointer
from plait.engine.kernel.builder import current
from plait.engine.kernel.functions import shared
from plait.engine.kernel.scalars import convert

_NEIGHBOURS_HASHED = 32
_WIDEST_ELEMENT = 16  # In bytes.


class Segment(NamedTuple):
    """`length` equations. `program` does what they do, given `numbers` and then `inputs`."""

    length: int
    program: Program
    numbers: list[Literal]
    inputs: list[Var]
    outputs: list[Var]
    dying: list[Var]


def _work(equation: Equation) -> int:
    """Zero for an equation that cannot be part of a segment."""
    operation = equation.operation
    if operation.subprograms or operation.size_variables or operation.calls_python:
        return 0
    return max(1, equation_work(equation)) if is_all_small(equation) else 0


def _hashes(equations: Sequence[Equation]) -> list[int]:
    """For each equation, a number that depends on its operation and on those just before it."""
    kinds: dict[type, int] = {}
    hashes, recent = [], 0
    for equation in equations:
        recent = (
            2 * recent + kinds.setdefault(type(equation.operation), len(kinds) * 0x9E3779B1)
        ) % (1 << _NEIGHBOURS_HASHED)
        hashes.append(recent * 0x9E3779B1 % (1 << _NEIGHBOURS_HASHED))
    return hashes


def _spans(run: Sequence[int], works: Sequence[int], hashes: Sequence[int]) -> Iterator[range]:
    """Each ends at the last of the least hashes that give it a fitting length."""
    start, stop = run[0], run[-1] + 1
    while start < stop:
        end, best, total = start, None, 0
        while end < stop and total < tuning.LONGEST_SEGMENT_WORK:
            total += works[end]
            if total >= tuning.SHORTEST_SEGMENT_WORK and (
                best is None or hashes[end] <= hashes[best]
            ):
                best = end
            end += 1
        if best is None:
            return
        yield range(start, start := best + 1)


class _Copy:
    def __init__(self, program: Program, span: range) -> None:
        self.start, self.equations = span.start, program.equations[span.start : span.stop]
        self.dying = {var for position in span for var in program.dying[position]}
        self.outputs = [var for e in self.equations for var in e.results if var not in self.dying]
        self.fingerprint = Fingerprint((), self.equations, self.outputs, numbers_apart=True)

    def program(self, places: Sequence[int]) -> Program:
        """It takes the numbers at `places` first."""
        key = self.fingerprint
        return with_inputs_for(
            key.numbers_at(places), Program(key.inputs, self.equations, self.outputs)
        )

    def segment(self, program: Program, places: Sequence[int]) -> Segment:
        inputs = self.fingerprint.inputs
        dying = [var for var in inputs if var in self.dying]
        return Segment(
            len(self.equations),
            program,
            self.fingerprint.numbers_at(places),
            inputs,
            self.outputs,
            dying,
        )


def _segments(program: Program) -> dict[int, Segment]:
    """Those that repeat, by the position of their first equation."""
    works = list(map(_work, program.equations))
    if sum(works) < tuning.FEWEST_SHARED_USES * tuning.LONGEST_SEGMENT_WORK:
        return {}
    hashes = _hashes(program.equations)
    alike: dict[Fingerprint, list[_Copy]] = defaultdict(list)
    for is_small, run in groupby(range(len(works)), lambda position: works[position] > 0):
        for span in _spans(list(run), works, hashes) if is_small else ():
            copy = _Copy(program, span)
            alike[copy.fingerprint].append(copy)
    segments: dict[int, Segment] = {}
    for copies in alike.values():
        if len(copies) >= tuning.FEWEST_SHARED_USES:
            places = varying_numbers([copy.fingerprint for copy in copies])
            common = copies[0].program(places)
            segments |= {copy.start: copy.segment(common, places) for copy in copies}
    return segments


def _bytes(variables: Iterable[Var]) -> list[int]:
    """Each array starts at a multiple of the widest element."""
    sizes = (var.type.estimated_size * var.type.dtype.itemsize for var in variables)
    return [-(-size // _WIDEST_ELEMENT) * _WIDEST_ELEMENT for size in sizes]


class Segmented:
    """The segments of a frame's program, and the memory through which they pass values."""

    def __init__(self, frame: Frame) -> None:
        self.frame, derived = frame, frame.program.derived
        if _segments not in derived:
            derived[_segments] = _segments(frame.program)
        self.at: dict[int, Segment] = (
            derived[_segments] if current.module.function.mask is None else {}
        )
        self._used = 0
        if self.at:
            ends = (x for s in self.at.values() for x in (*s.inputs, *s.outputs))
            self._memory = memory.empty([sum(_bytes(ends))], np.uint8)
            frame.hold(self._memory)

    def _new_places(self, variables: Sequence[Var]) -> dict[Var, Stored]:
        lanes = current.module.function.lanes
        base = offset_pointer(self._memory.base, self._used * lanes, self._memory.dtype)
        *starts, total = accumulate(_bytes(variables), initial=0)
        self._used += total
        pairs = zip(variables, starts, strict=True)
        return {var: Stored(base, start // var.type.dtype.itemsize) for var, start in pairs}

    def lower(self, segment: Segment, lower_program: LowerProgram) -> None:
        frame, program = self.frame, segment.program
        loose = [var for var in segment.inputs if not isinstance(frame.values[var], Stored)]
        fresh = self._new_places(loose) | self._new_places(segment.outputs)
        for var in loose:
            memory.copy(fresh[var].view(var.type), frame.read(var))
        ends = [*segment.inputs, *segment.outputs]
        places = [fresh.get(var) or frame.values[var] for var in ends]
        bases = {base: k for k, base in enumerate(dict.fromkeys(place.base for place in places))}
        layout = tuple((bases[place.base], place.start) for place in places)
        table = memory.table(np.array([x.value for x in segment.numbers], np.float64))

        def body(table: Any, own_bases: list[Any]) -> None:
            numbers = [
                memory.tabulate((), lambda _, k=k, x=x: convert(table[k], x.type.dtype))  # type: ignore[misc]
                for k, x in enumerate(segment.numbers)
            ]
            pairs = zip(ends, layout, strict=True)
            views = [Stored(own_bases[k], start).view(var.type) for var, (k, start) in pairs]
            inputs, outputs = cut(views, len(segment.inputs))
            values = lower_program(program, numbers + inputs, ()).outputs()
            for view, value in zip(outputs, values, strict=True):
                memory.copy(view, value)

        shared((program, layout), body, table, list(bases))
        for var in segment.outputs:
            frame.values[var] = fresh[var]
            if var.type.key == ((), INDEX):  # It may be a size.
                frame.bind(var, frame.read(var))
