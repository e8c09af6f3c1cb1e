"""JAX's ways to steer its compiler. They change no result, so here they do the least they can."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait.engine.base.errors import ArgumentError


def optimization_barrier(operand: Any) -> Any:
    """`operand`. To keep reverse mode from saving values, use `checkpoint`."""
    return operand


def platform_dependent(
    *args: Any, default: Callable[..., Any] | None = None, **per_platform: Callable[..., Any]
) -> Any:
    """Call the function that is given for `cpu`, or else `default`."""
    chosen = per_platform.get("cpu", default)
    if chosen is None:
        raise ArgumentError("plait runs on the CPU.", "Pass a function as cpu= or default=.")
    return chosen(*args)


def composite(decomposition: Callable[..., Any], name: str, version: int = 0) -> Callable[..., Any]:
    """`decomposition`. XLA could put code of its own in its place by the `name`; plait has none."""
    return decomposition
