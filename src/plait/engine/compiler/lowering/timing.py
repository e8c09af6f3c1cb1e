"""Clocks around the equations that take most of a program's time, for `plait.profile`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.compiler.analysis.costs import equation_work
from plait.engine.compiler.analysis.nests import Nest
from plait.engine.ir import INDEX, Equation, Source
from plait.engine.kernel.builder import current
from plait.engine.kernel.instructions import POINTER, Instruction
from plait.engine.kernel.scalars import call, constant, convert
from plait.engine.kernel.tasks import in_task


def work_by_line(equation: Equation, excluded: Any = ()) -> Counter[Source | None]:
    """The estimated work of the lines that make up an equation."""
    programs = equation.operation.subprograms
    if not programs:
        return Counter({equation.source: equation_work(equation)})
    lines: Counter[Source | None] = Counter()
    for inner in (e for program in programs for e in program.equations if e not in excluded):
        lines.update(work_by_line(inner, excluded))
    scale = equation_work(equation) / max(1, sum(lines.values()))
    return Counter({line: round(share * scale) for line, share in lines.items()})


class Clock:
    """The nanoseconds that an equation has taken, and how often it has run."""

    def __init__(self, equation: Equation, outer: Clock | None) -> None:
        self.equation, self.outer = equation, outer
        self.readings = np.zeros(2, INDEX)

    @property
    def name(self) -> str:
        operation = self.equation.operation
        if not isinstance(operation, Nest):
            return f"{operation.name} {' '.join(str(x.type) for x in self.equation.results)}"
        kind = "kernel" if operation.is_independent else "loop"
        return f"{kind} over {operation.length}" if operation.length is not None else "while loop"


class Clocks:
    """Work on threads is timed as a whole, from the calling thread."""

    def __init__(self) -> None:
        self.all: dict[Equation, Clock] = {}
        self._running: Clock | None = None

    @contextmanager
    def around(self, equation: Equation) -> Iterator[None]:
        function, outer = current.module.function, self._running
        if in_task() or function.lanes > 1 or equation_work(equation) < tuning.WORK_WORTH_TIMING:
            yield
            return
        self._running = clock = self.all.setdefault(equation, Clock(equation, outer))
        start = call("plait_nanoseconds", INDEX)
        yield
        for k, amount in enumerate([call("plait_nanoseconds", INDEX) - start, constant(1)]):
            place = convert(constant(clock.readings[k:].ctypes.data), POINTER)
            function.effect(Instruction("atomic_add", INDEX, 1, [place, amount]))
        self._running = outer
