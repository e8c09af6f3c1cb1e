"""A program as native code that can be called."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from plait.engine.base.errors import format_source
from plait.engine.base.state import blaming, using
from plait.engine.compiler.lowering.entry import generate
from plait.engine.compiler.lowering.timing import Clocks
from plait.engine.compiler.passes.simplify import simplify
from plait.engine.core.array import Array
from plait.engine.core.traces import EAGER
from plait.engine.cpu import llvm
from plait.engine.ir import Program
from plait.engine.ir.caching import cached_property
from plait.engine.kernel.code import Site
from plait.engine.runtime import support
from plait.engine.runtime.digest import describe
from plait.engine.runtime.entry import Entry, make_entry

# Code that reads and writes fewer elements, without a loop, is over before the GIL would be.
_MOST_BRIEF_ELEMENTS = 4096

_library = lru_cache(maxsize=64)(support.load)


class _Code:
    def __init__(self, object_file: bytes, program: Program) -> None:
        self.library = _library(object_file)
        self.address = self.library.address("program")
        types = [x.type for e in program.equations for x in (*e.operands, *e.results)]
        is_plain = not any(e.operation.subprograms for e in program.equations)
        is_static = not any(type.variables for type in types)
        size = sum(type.estimated_size for type in types)
        has_tasks = b"plait_run_" in object_file
        self.is_brief = is_plain and is_static and size < _MOST_BRIEF_ELEMENTS and not has_tasks


class _Sites:
    """Raises a failed check's error, or calls back. Cached code finds its sites on first need."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.sites: list[Site] | None = None

    def generate(self, clocks: Clocks | None = None) -> str:
        module = generate(self.program, llvm.host(), clocks)[1]
        self.sites = list(module.sites)
        return module.text()

    def __call__(self, number: int, address: int, count: int) -> None:
        if self.sites is None:
            self.generate()
        handler, source = self.sites[number]  # type: ignore[index]
        with blaming(source), using(EAGER):
            error = handler(*(ctypes.c_int64 * count).from_address(address))
        if isinstance(error, MemoryError) and source:  # Unlike plait's errors, it names no line.
            error.add_note(format_source(source))
        if error is not None:
            raise error


class Executable:
    def __init__(self, program: Program, clocks: Clocks | None = None) -> None:
        self.program = simplify(program)
        self.sites = _Sites(self.program)
        if clocks is None:
            object_file = self._object_file()
        else:
            object_file = llvm.machine_code(self.sites.generate(clocks), llvm.host())
        self.code = _Code(object_file, self.program)

    def _object_file(self) -> bytes:
        if (description := describe(self.program)) is not None:
            return support.cached_code(description, self.sites.generate)
        text = self.sites.generate()
        return support.cached_code(text, lambda: text)

    def checked_entry(self, weak_inputs: Sequence[bool], weak_outputs: Any = None) -> Entry:
        """See `make_entry`."""
        return make_entry(self.program, self.code, self.sites, weak_inputs, weak_outputs)

    @cached_property
    def _trusting_entry(self) -> Entry:
        return make_entry(self.program, self.code, self.sites, None, None)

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
