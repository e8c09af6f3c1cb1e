"""Undoing XLA's setting of the processor while it calls plait.

XLA flushes subnormal numbers to zero on its threads. plait's own threads would inherit that if
they were first started from one of those.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_ROOM_FOR_FENV_T = 256


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


class FloatingPointMode:
    """The floating-point environment of the thread that makes it."""

    def __init__(self) -> None:
        self._saved = ctypes.create_string_buffer(_ROOM_FOR_FENV_T)
        _c_library().fegetenv(self._saved)

    @contextmanager
    def restored(self) -> Iterator[None]:
        current = FloatingPointMode()
        _c_library().fesetenv(self._saved)
        try:
            yield
        finally:
            _c_library().fesetenv(current._saved)
