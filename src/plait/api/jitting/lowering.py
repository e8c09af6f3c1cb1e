"""Compiling ahead of the first call, in JAX's two stages: `jit(f).lower(*args).compile()`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from plait.api.signatures import ShapeDtypeStruct
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.ir import Program
from plait.engine.runtime.executable import executable_for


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


class Lowered:
    """A jitted function that has been traced for some arguments."""

    def __init__(self, jitted: Callable[..., Any], program: Program, static: dict[Any, Any]):
        self._jitted, self._program, self._static = jitted, program, static

    def as_text(self) -> str:
        return repr(self._program)

    def compile(self) -> Callable[..., Any]:
        """The compiled function. It takes the arguments that are not static, of the same types."""
        executable_for(self._program)

        def compiled(*args: Any, **kwargs: Any) -> Any:
            free = (k for k in range(len(args) + len(self._static)) if k not in self._static)
            positional = dict(zip(free, args, strict=False))
            return call_with_places(self._jitted, positional | kwargs | self._static)

        return compiled
