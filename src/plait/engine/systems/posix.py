"""What Linux and macOS have in common."""

from __future__ import annotations

import ctypes
import mmap
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from plait.engine.systems.base import System


class Posix(System):
    native_file = "posix.ll"
    # These are this process's numbers. Exported code, which may run elsewhere, uses none of them.
    native_settings = {
        "CLOCK": getattr(time, "CLOCK_MONOTONIC", 0),
        "PRIVATE_PAGES": getattr(mmap, "MAP_PRIVATE", 0) | getattr(mmap, "MAP_ANON", 0),
        "HUGE_PAGE_ADVICE": getattr(mmap, "MADV_HUGEPAGE", 0),
    }
    has_openssl_command = True

    def c_library(self) -> ctypes.CDLL:
        return ctypes.CDLL(None)

    def usable_cores(self) -> int:
        return os.cpu_count() or 1

    def usable_memory(self) -> int:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")

    def user(self) -> str:
        return str(os.getuid())

    def is_private(self, folder: Path) -> bool:
        status = folder.lstat()
        return status.st_uid == os.getuid() and not status.st_mode & 0o022

    def register_at_fork(self, **handlers: Callable[..., Any]) -> None:
        os.register_at_fork(**handlers)

    def apart_from_ctrl_c(self) -> dict[str, Any]:
        return {"start_new_session": True}
