"""How many threads the pool has."""

from __future__ import annotations

import os

from plait.engine.base.errors import ArgumentError
from plait.engine.systems import HOST

MOST_THREADS = 1024


def _is_thread_count(setting: str) -> bool:
    return setting.isdecimal() and 1 <= int(setting) <= MOST_THREADS


def thread_count() -> int:
    """`PLAIT_NUM_THREADS`, or else `OMP_NUM_THREADS`, or else the cores that may be used."""
    if setting := os.environ.get("PLAIT_NUM_THREADS", "").strip():
        if not _is_thread_count(setting):
            raise ArgumentError(
                f"PLAIT_NUM_THREADS is {setting!r}.",
                f"Set it to a whole number from 1 to {MOST_THREADS}, or unset it.",
            )
        return int(setting)
    # OpenMP takes a count for each level of nesting. A bad value is for OpenMP to report.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if _is_thread_count(outermost):
        return int(outermost)
    return min(HOST.usable_cores(), MOST_THREADS)
