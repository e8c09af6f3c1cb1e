"""`export_c`, and what it returns."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from plait.api.export.header import Origins, header_text, link_flags
from plait.api.export.names import checked_function_name
from plait.api.jitting.jit import Jitted
from plait.api.jitting.lowering import with_stand_ins
from plait.engine.base.errors import ArgumentError
from plait.engine.base.tracebacks import boundary
from plait.engine.core import pytrees
from plait.engine.cpu import llvm
from plait.engine.export.archives import archive
from plait.engine.export.code import SUFFIXES, ExportedCode
from plait.engine.export.interface import Role
from plait.engine.export.targets import export_target
from plait.engine.ir import Program
from plait.engine.ir.caching import cached_property
from plait.engine.kernel.target import Target


def _write(path: Path, content: bytes) -> None:
    """A build that reads the file meanwhile sees the old one or the new one."""
    draft = path.with_name(f"{path.name}.{os.urandom(4).hex()}")
    try:
        draft.write_bytes(content)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


class CExport:
    """A function that has been compiled to be called from C."""

    __module__ = "plait"

    def __init__(self, program: Program, size_count: int, target: Target, origins: Origins) -> None:
        self._program, self._size_count, self._origins = program, size_count, origins
        self._code = ExportedCode(program, size_count, target, is_loaded=False)

    @property
    def scratch_bytes(self) -> int:
        """The memory that a caller of the saved function provides."""
        return self._code.scratch_bytes

    @property
    def allocates(self) -> bool:
        """Whether a call can use `malloc`, because some size is known only at run time."""
        return self._code.allocates

    @property
    def link_flags(self) -> list[str]:
        """What a linker needs after the library, such as `["-llapack", "-lblas", "-lm"]`."""
        return link_flags(self._code)

    @boundary
    def header(self, name: str) -> str:
        """The header that `save` writes for a function of this name."""
        return header_text(checked_function_name(name), self._code, self._origins)

    @boundary
    def save(self, path: str | os.PathLike[str]) -> tuple[Path, Path]:
        """For `build/kalman`, write `kalman.h` and `libkalman.a` in `build`, and give their paths.

        The C function is then called `kalman`.
        """
        folder, name = os.path.split(os.path.expanduser(path))
        header = self.header(name).encode("ascii")
        symbols = [name + suffix for suffix in SUFFIXES]
        library = archive(name, self._code.object_file(name), symbols)
        paths = Path(folder, f"{name}.h"), Path(folder, f"lib{name}.a")
        if paths[0].exists() and f"#define PLAIT_{name}_H".encode() not in paths[0].read_bytes():
            raise ArgumentError(
                f"{paths[0]} exists, and plait did not write it.",
                "Choose another name or folder, or remove that file.",
            )
        Path(folder).mkdir(parents=True, exist_ok=True)
        _write(paths[1], library)
        _write(paths[0], header)
        return paths

    @boundary
    def cfunc(self) -> Any:
        """The function as a `ctypes` pointer, compiled for this process and all of its CPU.

        It takes the header's parameters, with `c_void_p` for each pointer. Its attributes are
        `scratch_bytes`, which may differ from the saved function's, and the pointers `message`
        and `free`. All of them stay valid until the process ends.
        """
        return self._loaded

    @cached_property
    def _loaded(self) -> Any:
        code = ExportedCode(self._program, self._size_count, llvm.host(), is_loaded=True)
        addresses, pointer = code.load(), ctypes.c_void_p
        types = [
            np.ctypeslib.as_ctypes_type(type.dtype) if role in (Role.SIZE, Role.NUMBER) else pointer
            for role, _, type in code.parameters
        ]
        function: Any = ctypes.CFUNCTYPE(ctypes.c_int, pointer, *types)(addresses[""])
        function.scratch_bytes = code.scratch_bytes
        function.message = ctypes.CFUNCTYPE(ctypes.c_char_p, pointer)(addresses["_message"])
        function.free = ctypes.CFUNCTYPE(None, pointer)(addresses["_free"])
        return function


@boundary
def export_c(
    fun: Callable[..., Any],
    /,
    *args: Any,
    target: str | None = None,
    cpu: str | None = None,
    **kwargs: Any,
) -> CExport:
    """Compile `fun` to a C function, which needs only the C library and no Python.

    Args:
        fun: A function of pytrees of arrays. If it is jitted, its static arguments are fixed at
            the given values, and each of its dynamic axes becomes a parameter.
        args: Examples of the arguments, or `ShapeDtypeStruct`s. Only their types matter.
        target: A target triple, such as "aarch64-linux-gnu". The default is this system.
        cpu: A name that Clang knows, such as "cortex-a72", or "native". By default the code runs
            on any CPU of the `target`. Without a `target` it uses AVX2, if this machine has that.

    Raises:
        UnsupportedError: If `fun` calls back into Python.

    Example:
        >>> exported = plait.export_c(lambda x, gain: gain * x.sum(), pnp.ones(3), 1.0)
        >>> function, x, result = exported.cfunc(), np.arange(3.0), np.empty(())
        >>> scratch = np.empty(function.scratch_bytes, np.uint8)
        >>> function(scratch.ctypes, x.ctypes, 2.0, result.ctypes), float(result)
        (0, 6.0)
    """
    machine = export_target(target, cpu)
    jitted = fun if isinstance(fun, Jitted) else Jitted(fun, (), None)
    args, kwargs = with_stand_ins((args, kwargs))
    traced, _ = jitted.prepare(args, kwargs)
    if traced.captured:
        raise ArgumentError(
            "the function uses a value that is being traced, so it cannot be exported.",
            "Call export_c outside jit, grad and vmap.",
        )
    whole = traced.call.program
    outputs = whole.outputs[len(whole.outputs) - traced.results.num_leaves :]  # Without sizes.
    leaves = [name.removeprefix("argument ") for name in jitted.leaf_names(args, kwargs)]
    sizes = [str(var.label) for var in whole.inputs[: len(whole.inputs) - len(leaves)]]
    name = getattr(fun, "__name__", type(fun).__name__)
    origins = Origins(name, [*sizes, *leaves], pytrees.leaf_names(traced.results, "result"))
    return CExport(Program(whole.inputs, whole.equations, outputs), len(sizes), machine, origins)
