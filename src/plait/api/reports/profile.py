"""`profile`: where a compiled function spends its time."""

from __future__ import annotations

import linecache
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from plait.api.reports.explain import place, traced_program
from plait.engine.base.tracebacks import boundary
from plait.engine.compiler.lowering.timing import Clocks, work_by_line
from plait.engine.ir import Source
from plait.engine.runtime.executable import Executable


class KernelTime(NamedTuple):
    """`seconds` leaves out the kernels inside this one that are listed themselves."""

    name: str
    seconds: float
    runs: int
    sources: list[Source]


class Profile:
    """The times of one call, with the longest first. Print it for a table.

    Attributes:
        seconds: The whole call.
        kernels: Each loop and library call that is long enough to time.
        lines: Seconds by source line. A kernel that fuses several lines is measured whole, and
            its time is divided by their estimated work.
    """

    __module__ = "plait"

    def __init__(self, seconds: float, clocks: Clocks) -> None:
        self.seconds = seconds
        own = {clock: float(clock.readings[0]) / 1e9 for clock in clocks.all.values()}
        for clock in own:
            if clock.outer is not None:
                own[clock.outer] -= float(clock.readings[0]) / 1e9
        self.kernels: list[KernelTime] = []
        lines: dict[Source, float] = defaultdict(float)
        for clock, spent in sorted(own.items(), key=lambda entry: -entry[1]):
            shares = work_by_line(clock.equation, clocks.all) or {clock.equation.source: 1}
            sources = sorted(filter(None, shares))
            self.kernels.append(KernelTime(clock.name, spent, int(clock.readings[1]), sources))
            for source in sources:
                lines[source] += spent * shares[source] / max(1, sum(shares.values()))
        self.lines = dict(sorted(lines.items(), key=lambda entry: -entry[1]))

    def __repr__(self) -> str:
        rows = [f"{self.seconds * 1e3:10.3f} ms in all", "by kernel:"]
        for name, seconds, runs, sources in self.kernels:
            rows.append(f"{seconds * 1e3:10.3f} ms  {runs:6} x {name:34} {place(*sources)}")
        rows.append("by line:")
        for source, seconds in self.lines.items():
            code = linecache.getline(source.file, source.line).strip()
            rows.append(f"{seconds * 1e3:10.3f} ms  {place(source):20} {code}")
        return "\n".join(rows)


def profile(fun: Callable[..., Any]) -> Callable[..., Profile]:
    """A function that compiles `fun` with clocks, runs it once, and returns a `Profile`.

    Example:
        >>> report = plait.profile(lambda x: pnp.sum(pnp.sin(x)))(pnp.ones(100_000))
        >>> [kernel.name for kernel in report.kernels]
        ['kernel over 100000']
    """

    @boundary
    def timed(*args: Any, **kwargs: Any) -> Profile:
        program, operands = traced_program(fun, args, kwargs)
        clocks = Clocks()
        executable = Executable(program, clocks)
        values = [x.read("plait.profile") for x in operands]
        start = time.perf_counter()
        executable.run(values)
        return Profile(time.perf_counter() - start, clocks)

    return timed
