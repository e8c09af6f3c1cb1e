"""Compiling ahead of the first call, in JAX's stages: `jit(f).trace(*args).lower().compile()`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.api.signatures import ShapeDtypeStruct
from plait.engine.base.config import require_cpu
from plait.engine.compiler.analysis.costs import work
from plait.engine.compiler.pipeline import TO_KERNELS, TO_TEXT, Compilation, Options
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array
from plait.engine.cpu import llvm
from plait.engine.ir import Program
from plait.engine.ir.caching import cached_property
from plait.engine.runtime.executable import Executable, executable_for


def with_stand_ins(arguments: Any) -> Any:
    """The pytree with an array, which takes no memory, in place of each `ShapeDtypeStruct`."""

    def stand_in(x: Any) -> Any:
        if not isinstance(x, ShapeDtypeStruct):
            return x
        return Array(np.broadcast_to(np.zeros((), x.dtype), x.shape), weak_type=x.weak_type)

    return pytrees.map_leaves(stand_in, arguments)


def call_with_places(function: Callable[..., Any], arguments: dict[Any, Any]) -> Any:
    """Call `function` on arguments that are keyed by position or by name."""
    named = dict(arguments)
    positional = [named.pop(k) for k in range(sum(isinstance(k, int) for k in arguments))]
    return function(*positional, **named)


class ArgInfo(ShapeDtypeStruct):
    """An argument of a traced function. plait never overwrites one, so none is `donated`."""

    donated = False


class Staged(NamedTuple):
    """`jitted` takes only `arguments` like these, which are keyed by position or by name."""

    jitted: Callable[..., Any]
    program: Program
    arguments: dict[Any, Any]
    static: dict[Any, Any]
    results: Any  # The tree of their `ShapeDtypeStruct`s.


class _Stage:
    """What all stages tell of the arguments that are not static, and of the result."""

    donate_argnums: tuple[int, ...] = ()

    def __init__(self, staged: Staged) -> None:
        self._staged = staged

    @property
    def args_info(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and the keyword arguments, with a shape and dtype for each array."""

        def info(leaf: Any) -> ArgInfo:
            x = as_array(leaf)
            return ArgInfo(x.shape, x.dtype, weak_type=x.weak_type)

        described = [(k, pytrees.map_leaves(info, x)) for k, x in self._staged.arguments.items()]
        positional = tuple(x for k, x in described if isinstance(k, int))
        return positional, {k: x for k, x in described if isinstance(k, str)}

    in_avals = args_info

    @property
    def in_tree(self) -> pytrees.TreeDef:
        return pytrees.flatten(self.args_info)[1]

    @property
    def out_info(self) -> Any:
        """The result, with a shape and dtype for each array. A run-time size is `None`."""
        return self._staged.results

    @property
    def out_tree(self) -> pytrees.TreeDef:
        return pytrees.flatten(self.out_info)[1]


class _WithCode(_Stage):
    @cached_property
    def _passes(self) -> dict[str, Any]:
        compilation = Compilation(Options(llvm.host()))
        compilation.run((*TO_KERNELS, *TO_TEXT), compilation.simplified(self._staged.program))
        return compilation.results

    def cost_analysis(self) -> dict[str, float]:
        """The compiler's estimate of the scalar operations, with guesses for run-time sizes."""
        return {"flops": float(work(self._passes["fuse"]))}


class Compiled(_WithCode):
    """Native code. Call it on the arguments that are not static, of the types that were traced."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        static = self._staged.static
        free = (k for k in range(len(args) + len(static)) if k not in static)
        positional = dict(zip(free, args, strict=False))
        return call_with_places(self._staged.jitted, positional | kwargs | static)

    def as_text(self) -> str:
        """The LLVM module."""
        return self._passes["print"]

    def memory_analysis(self) -> None:
        """`None`, which is JAX's answer where it has none. `explain` lists the buffers."""

    def runtime_executable(self) -> Executable:
        return executable_for(self._staged.program)


class Lowered(_WithCode):
    """A jitted function that is ready to be compiled for some arguments."""

    def as_text(self, dialect: str | None = None, *, debug_info: bool = False) -> str:
        """The program. plait has no other dialect."""
        return repr(self._staged.program)

    def compiler_ir(self, dialect: str | None = None) -> Program:
        return self._staged.program

    def compile(self, compiler_options: Any = None) -> Compiled:
        """Compile now. The options are XLA's, and change nothing."""
        executable_for(self._staged.program)
        return Compiled(self._staged)


class Traced(_Stage):
    """A jitted function that has been traced for some arguments."""

    @property
    def fun_name(self) -> str:
        return getattr(self._staged.jitted, "__name__", "<unknown>")

    @property
    def jaxpr(self) -> Program:
        return self._staged.program

    @property
    def out_avals(self) -> list[ShapeDtypeStruct]:
        return pytrees.flatten(self.out_info)[0]

    def lower(self, *, lowering_platforms: Sequence[str] | None = None) -> Lowered:
        require_cpu(",".join(lowering_platforms or ()))
        return Lowered(self._staged)
