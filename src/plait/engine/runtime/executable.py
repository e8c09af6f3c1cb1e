"""A program as native code that can be called."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from plait.engine import tuning
from plait.engine.base.collector import collector_paused
from plait.engine.compiler.lowering.timing import Clocks
from plait.engine.compiler.pipeline import (
    TO_KERNELS,
    TO_MACHINE_CODE,
    TO_TEXT,
    Compilation,
    Options,
)
from plait.engine.core.array import Array
from plait.engine.cpu import llvm
from plait.engine.ir import Program
from plait.engine.ir.caching import cached_property
from plait.engine.ir.fingerprint import fingerprint
from plait.engine.kernel.functions import Routine
from plait.engine.runtime import linking, sites
from plait.engine.runtime.python.entry import Entry, make_entry

_library = lru_cache(maxsize=64)(linking.load)


class _Code:
    def __init__(self, object_file: bytes, routines: Sequence[Routine], program: Program) -> None:
        self.library = _library(object_file, tuple(routines))
        self.address = self.library.address("program")
        self.is_brief = not (routines or b"plait_run_tasks" in object_file) and _is_light(program)


def _is_light(program: Program) -> bool:
    size = 0
    for equation in program.equations:
        types = [x.type for x in (*equation.operands, *equation.results)]
        size += sum(type.estimated_size for type in types)
        is_static = not (equation.operation.subprograms or any(type.variables for type in types))
        if not is_static or size >= tuning.MOST_ELEMENTS_WITH_GIL:
            return False
    return True


class Executable:
    """`program` is the simplified one, and `layout` says how a call passes its arrays."""

    def __init__(
        self, program: Program, clocks: Clocks | None = None, fills_buffers: bool = False
    ) -> None:
        with collector_paused():
            compilation = Compilation(
                Options(llvm.host(), clocks=clocks, fills_buffers=fills_buffers)
            )
            self.program = compilation.simplified(program)
            self.layout = compilation.options.layout
            is_opaque = clocks is not None or fingerprint(self.program).is_opaque
            build = self._cached_by_text if is_opaque else self._cached_by_program
            object_file, routines, known_sites = build(compilation)
        self.code = _Code(object_file, routines, self.program)
        self.handler = sites.Handler(known_sites, self.program)

    def _cached_by_program(self, compilation: Compilation) -> Any:
        def compiled() -> bytes:
            module = compilation.run(TO_KERNELS, self.program)
            object_file = compilation.run((*TO_TEXT, *TO_MACHINE_CODE), module)
            stored_sites = sites.stored(list(module.sites), self.program)
            return pickle.dumps((object_file, list(module.routines), stored_sites))

        return pickle.loads(
            linking.cached(
                repr((fingerprint(self.program).form, self.layout.preallocated)), compiled
            )
        )

    def _cached_by_text(self, compilation: Compilation) -> Any:
        """For code that depends on more than the fingerprint's form, only LLVM's work is saved."""
        module = compilation.run(TO_KERNELS, self.program)
        text = compilation.run(TO_TEXT, module)
        object_file = linking.cached(text, lambda: compilation.run(TO_MACHINE_CODE, text))
        return object_file, list(module.routines), list(module.sites)

    def checked_entry(self, weak_inputs: Sequence[bool] | None, weak_outputs: Any = None) -> Entry:
        """See `make_entry`."""
        given = self.program, self.layout, self.code, self.handler
        return make_entry(*given, weak_inputs, weak_outputs)

    @cached_property
    def _trusting_entry(self) -> Entry:
        return self.checked_entry(None)

    def run(self, operands: Sequence[Any]) -> list[np.ndarray]:
        """`operands` are NumPy arrays that are known to have the program's types."""
        dense = [x if x.flags.carray else np.require(x, None, ["C", "A"]) for x in operands]
        return self._trusting_entry(dense)


def executable_for(program: Program) -> Executable:
    if Executable not in program.derived:
        program.derived[Executable] = Executable(program)
    return program.derived[Executable]


def run_natively(program: Program, operands: Sequence[Array]) -> list[Array]:
    return list(map(Array, executable_for(program).run([x.contents for x in operands])))
