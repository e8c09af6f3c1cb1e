"""Pausing Python's garbage collector while the compiler runs.

A compilation makes millions of objects that live until it ends. The collector would scan them again
and again, and find nothing.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from plait.engine.systems import HOST

_pauses: list[None] = []  # An entry while some thread has turned the collector off.


@contextmanager
def collector_paused() -> Iterator[None]:
    """Whoever found the collector on turns it on again, even if other threads still compile."""
    if not gc.isenabled():
        yield
        return
    _pauses.append(None)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        _pauses.pop()


# The thread that would have turned it on again does not exist in a child.
HOST.register_at_fork(after_in_child=lambda: gc.enable() if _pauses else None)
