"""What each thread is in the middle of, and the hooks that higher layers fill."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from plait.engine.ir import Dim, Source

PACKAGE_FOLDER = str(Path(__file__).parents[2]) + os.sep


class _State(threading.local):
    trace: Any = None  # The innermost trace. The class holds the default, eager execution.
    source: Source | None = None  # The line to blame while a recorded program is replayed.
    mode: Any = None  # Whatever else changes how a function traces; part of `jit`'s cache key.
    # For each `vmap` with an `axis_name` that is being traced: the example's number, and the count.
    named_axes: Mapping[Any, tuple[Any, Dim]] = {}
    is_discovering = False  # Whether a custom rule is being traced only to learn what it captures.
    ignores_budget = False  # Whether reverse mode is to save every step of the loops now traced.


state = _State()


class using:
    """A context in which operations go to `trace`."""

    __slots__ = ("outer", "trace")

    def __init__(self, trace: Any) -> None:
        self.trace = trace

    def __enter__(self) -> Any:
        self.outer, state.trace = state.trace, self.trace
        return self.trace

    def __exit__(self, *_: object) -> None:
        state.trace = self.outer


class blaming:
    """A context whose operations and errors belong to `source`; `None` means the caller's line."""

    __slots__ = ("outer", "source")

    def __init__(self, source: Source | None) -> None:
        self.source = source

    def __enter__(self) -> None:
        self.outer, state.source = state.source, self.source

    def __exit__(self, *_: object) -> None:
        state.source = self.outer


@contextmanager
def naming(named_axes: Mapping[Any, tuple[Any, Dim]]) -> Iterator[None]:
    """A context in which these are the named axes."""
    outer, state.named_axes = state.named_axes, named_axes
    try:
        yield
    finally:
        state.named_axes = outer


@contextmanager
def ignoring_budget(ignores: bool) -> Iterator[None]:
    outer, state.ignores_budget = state.ignores_budget, ignores
    try:
        yield
    finally:
        state.ignores_budget = outer


_LIBRARY_FOLDERS = (PACKAGE_FOLDER, "<frozen", *(
    os.path.join(os.path.dirname(os.__file__), name) for name in ("functools", "contextlib")
))  # fmt: skip
# Eager operations run inside NumPy's `errstate` decorator, and the bridge's rules inside JAX.
_LIBRARY_PARTS = (
    f"{os.sep}optree{os.sep}",
    f"{os.sep}_ufunc_config.py",
    os.path.join(f"{os.sep}jax", "_src", ""),
)


@cache
def is_library_file(file: str) -> bool:
    return file.startswith(_LIBRARY_FOLDERS) or any(part in file for part in _LIBRARY_PARTS)


def current_source() -> Source | None:
    """The innermost line that is the user's."""
    if state.source is not None:
        return state.source
    frame: Any = sys._getframe(1)
    while frame is not None:
        file = frame.f_code.co_filename
        if not is_library_file(file):
            return Source(file, frame.f_lineno, frame.f_code.co_name)
        frame = frame.f_back
    return None


class Hooks:
    """Filled by `import plait`."""

    run_natively: Callable[..., Any]  # (program, arrays) -> arrays


hooks = Hooks()
