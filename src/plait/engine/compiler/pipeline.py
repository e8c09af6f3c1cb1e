"""The passes from a traced program to machine code, in order, and the driver that runs them."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from plait.engine.base.collector import collector_paused
from plait.engine.base.config import config
from plait.engine.compiler.lowering.entry import Layout, lower
from plait.engine.compiler.lowering.timing import Clocks
from plait.engine.compiler.passes.appending import append_in_place
from plait.engine.compiler.passes.fission import split_loops
from plait.engine.compiler.passes.fuse import fuse
from plait.engine.compiler.passes.layouts import choose_layouts
from plait.engine.compiler.passes.simplify import simplify
from plait.engine.compiler.passes.sinking import sink_rows
from plait.engine.compiler.passes.tiling import tile_stencils
from plait.engine.cpu import llvm
from plait.engine.cpu.printer import llvm_text
from plait.engine.ir import Program
from plait.engine.ir.verify import IllFormedProgram, verify
from plait.engine.kernel.glue import mark_glue
from plait.engine.kernel.splitting import split_long_functions
from plait.engine.kernel.target import Target


class Options(NamedTuple):
    target: Target
    layout: Any = None  # Known once the program is simplified.
    clocks: Clocks | None = None  # For `profile`.
    entry_name: str = "program"
    fills_buffers: bool = False  # Whether the caller provides the memory of all results.


class Pass(NamedTuple):
    name: str
    run: Callable[[Any, Options], Any]


# These run for every program. Their result is the key of the disk cache.
BEFORE_THE_CACHE = (
    # Inline calls, widen 16-bit floats, fold constants, share repeated work, and move work out of
    # loops. Widening cannot come first, since inlining a custom rule makes new operations.
    Pass("simplify", lambda program, _: simplify(program)),
)
TO_KERNELS = (
    # Before fusion, which would cut a concatenation into rows.
    Pass("append", lambda program, _: append_in_place(program)),
    # Before fusion, which hides that a step works row by row.
    Pass("tile", lambda program, _: tile_stencils(program)),
    Pass("sink", lambda program, _: sink_rows(program)),
    # After sinking, which decides what a loop captures.
    Pass("layout", lambda program, _: choose_layouts(program)),
    # Before fusion, so that the maps that it makes can join their neighbours.
    Pass("fission", lambda program, _: split_loops(program)),
    Pass("fuse", lambda program, _: fuse(program)),
    # From here on it is a module of the kernel language.
    Pass("lower", lambda program, to: lower(program, to.layout, to.target, to.clocks)),
)
TO_TEXT = (
    Pass("split", lambda module, _: split_long_functions(module)),
    Pass("glue", lambda module, _: mark_glue(module)),
    Pass("print", lambda module, options: llvm_text(module, options.entry_name)),
)
TO_MACHINE_CODE = (Pass("llvm", lambda text, options: llvm.machine_code(text, options.target)),)

_compilations = itertools.count()


class Compilation:
    """Runs passes. It keeps the `results` and the `seconds` of each, by its name."""

    def __init__(self, options: Options) -> None:
        self.options, self.number = options, next(_compilations)
        self.results: dict[str, Any] = {}
        self.seconds: dict[str, float] = {}

    def simplified(self, program: Program) -> Program:
        """Run the passes before the cache. Their result fixes how a call passes its arrays."""
        program = self.run(BEFORE_THE_CACHE, program)
        with collector_paused():
            self.options = self.options._replace(
                layout=Layout.of(program, self.options.fills_buffers)
            )
        return program

    def run(self, passes: Sequence[Pass], value: Any) -> Any:
        with collector_paused():
            for name, function in passes:
                start = time.perf_counter()
                value = self.results[name] = function(value, self.options)
                self.seconds[name] = time.perf_counter() - start
                if isinstance(value, Program | str):
                    self._dump(name, value)
                if isinstance(value, Program) and config.verify:
                    _verify_after(name, value)
        return value

    def _dump(self, name: str, value: Program | str) -> None:
        if folder := os.environ.get("PLAIT_DUMP_DIR"):
            Path(folder).mkdir(parents=True, exist_ok=True)
            stem = f"{os.getpid()}-{self.number}-{len(self.results)}-{name}"
            Path(folder, stem + (".ll" if isinstance(value, str) else ".txt")).write_text(
                str(value), "utf-8"
            )


def _verify_after(name: str, program: Program) -> None:
    try:
        verify(program)
    except IllFormedProgram as error:
        error.add_note(f"The pass {name!r} made this program.")
        raise
