"""Compiled code that XLA calls through its foreign function interface, with no Python between."""

from __future__ import annotations

import ctypes
import secrets
import traceback
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

from plait.engine.base.errors import PlaitError
from plait.engine.ir import Program
from plait.engine.runtime import linking
from plait.engine.runtime.executable import Executable
from plait.interop import _private as private

_TARGET = "plait"
_PROCESS = secrets.randbits(62)
PART = linking.Part(
    ("native/call", "python/hooks", str(Path(__file__).with_suffix(""))),
    ("plait_xla_handler",),
    {"MAJOR_VERSION": 0, "MINOR_VERSION": 3},
    lambda: {"plait_process": [_PROCESS]},
)


@cache
def _register() -> None:
    handler = ctypes.c_void_p(linking.address("plait_xla_handler", PART))
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(handler), platform="cpu")


def _described(error: BaseException) -> bytes:
    """XLA passes on only a message. Libraries look in it for what their callbacks have raised."""
    is_plaits = isinstance(error, PlaitError)
    lines = (traceback.format_exception_only if is_plaits else traceback.format_exception)(error)
    return "".join(lines).encode(errors="backslashreplace")


class XlaProgram:
    """A program with results of static shape, which XLA can call.

    XLA flushes subnormal numbers to zero. With `keeps_subnormals`, the program does not.
    """

    def __init__(self, program: Program, keeps_subnormals: bool) -> None:
        self.executable = code = Executable(program, fills_buffers=True)
        layout = code.layout
        self._constants = [np.require(x.value, None, ["C", "A"]) for x in layout.constants]
        self._cells = np.zeros(layout.size, np.int64)
        self._cells[len(program.inputs) :][: len(self._constants)] = [
            x.ctypes.data for x in self._constants
        ]
        self._result_cells = np.array([*layout.output_cells, 0], np.int64)
        tables = self._cells.ctypes.data, self._result_cells.ctypes.data
        words = code.code.address, id(code.handler), id(_described), layout.size, *tables
        self._description = np.array([*words, keeps_subnormals], np.int64)

    def lower(self, context: Any, *operands: Any, has_effects: bool) -> Any:
        """The lowering rule."""
        _register()
        private.keep_with_executable(context, lambda: self)
        call = jax.ffi.ffi_lowering(_TARGET, has_side_effect=has_effects)
        results = call(
            context, *operands, program=np.array([_PROCESS, self._description.ctypes.data])
        )
        private.pass_tokens_on(context)
        return results
