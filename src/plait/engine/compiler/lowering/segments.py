"""Long runs of operations on small arrays, as functions of their own.

LLVM's time grows faster than a function's length, and so does the function's stack frame. So a
long run is cut into segments, which pass their values through the heap. Equal segments, as
from a Python loop, are generated once.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from plait.engine.base.lists import cut
from plait.engine.compiler.analysis.costs import equation_work
from plait.engine.compiler.analysis.cuts import is_all_small
from plait.engine.compiler.lowering.frames import Frame, LowerProgram, Stored
from plait.engine.ir import INDEX, Program, Var
from plait.engine.ir.fingerprint import fingerprint
from plait.engine.kernel import control, memory
from plait.engine.kernel.access import offset_pointer
from plait.engine.kernel.code import current

_LONGEST_UNCUT = 12_000
_LONGEST_SEGMENT = 2_500
_SHORTEST_SEGMENT = 8
_WIDEST_ELEMENT = 16


class Segment(NamedTuple):
    program: Program
    dying: list[Var]


def _segment(program: Program, span: range) -> Segment:
    equations = program.equations[span.start : span.stop]
    made = dict.fromkeys(var for equation in equations for var in equation.results)
    dying = dict.fromkeys(var for position in span for var in program.dying[position])
    inputs = dict.fromkeys(var for e in equations for var in e.uses if var not in made)
    outputs = [var for var in made if var not in dying]
    return Segment(Program(inputs, equations, outputs), [var for var in inputs if var in dying])


def _spans(lengths: list[int]) -> Iterator[range]:
    start = total = 0
    for position, length in enumerate([*lengths, 0]):
        if not length or total + length > _LONGEST_SEGMENT:
            yield range(start, position)
            start, total = position + (not length), 0
        total += length


def _segments(program: Program) -> dict[int, Segment]:
    """By the position of their first equation."""
    if _segments not in program.derived:
        lengths = [
            0
            if e.operation.subprograms or e.operation.size_variables or e.operation.calls_python
            else is_all_small(e) and max(1, equation_work(e))
            for e in program.equations
        ]
        spans = _spans(lengths) if sum(lengths) > _LONGEST_UNCUT else ()
        program.derived[_segments] = {
            span.start: _segment(program, span) for span in spans if len(span) >= _SHORTEST_SEGMENT
        }
    return program.derived[_segments]


def _bytes(variables: Iterable[Any]) -> list[int]:
    """Each array starts at a multiple of the widest element."""
    sizes = (var.type.estimated_size * var.type.dtype.itemsize for var in variables)
    return [-(-size // _WIDEST_ELEMENT) * _WIDEST_ELEMENT for size in sizes]


class Segmented:
    """The segments of a frame's program, and the memory through which they pass values."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.at = _segments(frame.program) if current.module.function.mask is None else {}
        self._used = 0
        if self.at:
            ends = (x for s in self.at.values() for x in (*s.program.inputs, *s.program.outputs))
            self._memory = memory.empty([sum(_bytes(ends))], np.uint8, on_heap=True)
            frame.hold(self._memory)

    def _new_places(self, variables: Sequence[Any]) -> dict[Var, Stored]:
        lanes = current.module.function.lanes
        base = offset_pointer(self._memory.base, self._used * lanes, self._memory.dtype)
        *starts, total = accumulate(_bytes(variables), initial=0)
        self._used += total
        pairs = zip(variables, starts, strict=True)
        return {var: Stored(base, start // var.type.dtype.itemsize) for var, start in pairs}

    def lower(self, program: Program, lower_program: LowerProgram) -> None:
        frame, lanes = self.frame, current.module.function.lanes
        loose = [var for var in program.inputs if not isinstance(frame.values[var], Stored)]
        fresh = self._new_places([*loose, *program.outputs])
        for var in loose:
            memory.copy(fresh[var].view(var.type), frame.read(var))
        ends: list[Any] = [*program.inputs, *program.outputs]
        places = [fresh.get(var) or frame.values[var] for var in ends]
        bases = list(dict.fromkeys(place.base for place in places))
        layout = tuple((bases.index(place.base), place.start) for place in places)

        def task(_: Any, *own_bases: Any) -> None:
            current.module.function.lanes = lanes
            pairs = zip(ends, layout, strict=True)
            views = [Stored(own_bases[k], start).view(var.type) for var, (k, start) in pairs]
            inputs, outputs = cut(views, len(program.inputs))
            for view, value in zip(
                outputs, lower_program(program, inputs, ()).outputs(), strict=True
            ):
                memory.copy(view, value)

        control.shared_tasks((fingerprint(program), lanes, layout), 1, task, bases, parallel=False)
        for var in ends[len(program.inputs) :]:
            frame.values[var] = fresh[var]
            if var.type.key == ((), INDEX):  # It may be a size.
                frame.bind(var, frame.read(var))
