"""Contexts that change how functions are traced and run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from plait.engine.base.overrides import overriding
from plait.engine.base.state import state, using
from plait.engine.core.array import Array
from plait.engine.core.traces import EAGER, Recording, Trace


def debug_nans(new_val: bool = True) -> AbstractContextManager[None]:
    """A context in which, in every thread, an operation that makes a NaN raises `NanError`."""
    return overriding("debug_nans", new_val)


def log_compiles(new_val: bool = True) -> AbstractContextManager[None]:
    """A context in which, in every thread, `jit` logs why it compiles a function."""
    return overriding("log_compiles", new_val)


def disable_jit(disable: bool = True) -> AbstractContextManager[None]:
    """A context in which, in every thread, nothing is compiled and `jit` does not trace.

    Loops and branches run as plain Python. Under `vmap` they are still traced, and `debug.print`
    shows their values.
    """
    return overriding("disable_jit", disable)


class _EagerWherePossible(Trace):
    """Computes operations on actual values now, and passes the others down."""

    is_staged = computes_constants = True

    def __init__(self, parent: Trace) -> None:
        self.parent: Trace = parent

    def nested_recording(self, embed: bool = False, is_loop: bool = False) -> Recording:
        return self.parent.nested_recording(embed, is_loop)

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        waits = primitive.has_effects or primitive.size_variables
        is_ready = not waits and all(x.contents is not None for x in operands)
        with using(EAGER if is_ready else self.parent) as trace:
            return trace.apply(primitive, operands)


@contextmanager
def ensure_compile_time_eval() -> Iterator[None]:
    """A context whose operations on constants give actual arrays, which may outlive the trace."""
    with using(_EagerWherePossible(state.trace) if state.trace.is_staged else state.trace):
        yield
