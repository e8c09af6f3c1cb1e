"""`explain`: what the compiler makes of a function."""

from __future__ import annotations

import html
import os
import time
from collections.abc import Callable
from itertools import groupby
from typing import Any

from plait.api.jitting.jit import Jitted
from plait.api.reports.drawing import draw_program
from plait.engine.base.tracebacks import boundary
from plait.engine.compiler.pipeline import (
    TO_KERNELS,
    TO_MACHINE_CODE,
    TO_TEXT,
    Compilation,
    Options,
)
from plait.engine.control.loops.loop import Loop
from plait.engine.cpu import llvm
from plait.engine.ir import Equation, Program, Source
from plait.engine.ir.caching import cached_property
from plait.engine.kernel.builder import Note


def traced_program(fun: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Program, Any]:
    """The program that `jit(fun)` runs for these arguments, and its operands."""
    jitted = fun if isinstance(fun, Jitted) else Jitted(fun, (), None)
    traced, operands = jitted.prepare(args, kwargs)
    return traced.call.program, [*traced.captured, *operands]


def place(*sources: Source) -> str:
    """Such as "fit.py:12,14 model.py:3"."""
    by_file = groupby(sorted(sources), lambda source: os.path.basename(source.file))
    return " ".join(
        f"{file}:{','.join(dict.fromkeys(str(source.line) for source in same))}"
        for file, same in by_file
    )


class Explanation:
    """The code that a call compiles to. Print it for an outline.

    Attributes:
        program: The program after simplification.
        fused: The same, with operations on large arrays joined into loops.
        steps: The outline: entries with a `kind`, a `description`, the lines that are its
            `sources`, and the `depth` of the loops around them.
        llvm: The LLVM module.
    """

    __module__ = "plait"

    def __init__(self, program: Program, tracing: float = 0.0) -> None:
        self._compilation = compilation = Compilation(Options(llvm.host()))
        self.program = compilation.simplified(program)
        self.llvm: str = compilation.run((*TO_KERNELS, *TO_TEXT), self.program)
        self.fused: Program = compilation.results["fuse"]
        self.steps: list[Note] = compilation.results["lower"].notes
        self._tracing = tracing

    def _described(self, kind: str) -> list[str]:
        return [step.description for step in self.steps if step.kind == kind]

    @property
    def kernels(self) -> list[str]:
        """The loops whose steps are independent, and so can use SIMD lanes and threads."""
        return self._described("kernel")

    @property
    def loops(self) -> list[str]:
        """The loops whose steps run in order."""
        return self._described("loop")

    @property
    def library_calls(self) -> list[str]:
        """The BLAS and LAPACK routines."""
        return self._described("library")

    @property
    def products(self) -> list[str]:
        """The matrix products that run on plait's own blocked kernel."""
        return self._described("product")

    @property
    def callbacks(self) -> list[str]:
        """The operations that call back into Python."""
        return self._described("callback")

    @property
    def buffers(self) -> list[str]:
        """The arrays in memory, but for tiny ones. Those that are not alive together share it."""
        return self._described("buffer")

    @property
    def copies(self) -> list[str]:
        """The arrays that are moved without being computed on."""
        return self._described("copy")

    @cached_property
    def _saving_loops(self) -> list[Equation]:
        loops = (e for e in self.program.walk() if isinstance(e.operation, Loop))
        # The backward pass may hold a copy of a forward loop, to run it again.
        return list({(e.operation.saved, e.source): e for e in loops if e.operation.saved}.values())

    @property
    def saved(self) -> list[str]:
        """What reverse mode keeps of each loop: all of its steps, or checkpoints."""
        return [equation.operation.saved.description for equation in self._saving_loops]

    @cached_property
    def seconds(self) -> dict[str, float]:
        """The time that tracing and each of the compiler's passes took, in their order."""
        self._compilation.run(TO_MACHINE_CODE, self.llvm)
        return {"trace": self._tracing} | self._compilation.seconds

    @cached_property
    def assembly(self) -> str:
        return llvm.machine_code(self.llvm, llvm.host(), as_assembly=True)

    def __repr__(self) -> str:
        kinds = ("kernels", "loops", "products", "library_calls", "callbacks", "buffers", "copies")
        lines = [
            ", ".join(f"{kind.replace('_', ' ')}: {len(getattr(self, kind))}" for kind in kinds)
        ]
        for step in self.steps:
            entry = f"{'  ' * step.depth}{step.kind}: {step.description}"
            lines.append(f"{entry:60} {place(*step.sources)}".rstrip())
        for description, equation in zip(self.saved, self._saving_loops, strict=True):
            sources = filter(None, [equation.source])
            lines.append(f"{f'saved: {description}':60} {place(*sources)}".rstrip())
        times = (f"{name} {1e3 * seconds:.0f}" for name, seconds in self.seconds.items())
        return "\n".join([*lines, f"ms to compile: {', '.join(times)}"])

    def _repr_html_(self) -> str:
        listings = {"outline": repr(self), "program": repr(self.program), "LLVM": self.llvm}
        return draw_program(self.fused) + "".join(
            f"<details><summary>{title}</summary><pre>{html.escape(text)}</pre></details>"
            for title, text in listings.items()
        )


def explain(fun: Callable[..., Any]) -> Callable[..., Explanation]:
    """A function that takes `fun`'s arguments, and returns an `Explanation` without running it.

    Example:
        >>> report = plait.explain(lambda x: pnp.sum(pnp.exp(x) * x))(pnp.ones(1000))
        >>> len(report.kernels), report.buffers, report.callbacks
        (1, [], [])
    """

    @boundary
    def explained(*args: Any, **kwargs: Any) -> Explanation:
        start = time.perf_counter()
        program, _ = traced_program(fun, args, kwargs)
        return Explanation(program, time.perf_counter() - start)

    return explained
