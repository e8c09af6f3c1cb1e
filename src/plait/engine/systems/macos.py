"""macOS."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from plait.engine.systems.posix import Posix

_CLOCK_UPTIME_RAW = 8  # Its CLOCK_MONOTONIC counts only whole microseconds.
_ACL_TYPE_EXTENDED = 0x100


class MacOS(Posix):
    native_settings = {**Posix.native_settings, "CLOCK": _CLOCK_UPTIME_RAW}

    def loadable_code_model(self, triple: str) -> str:
        """An ARM call reaches 128 MB, and LLVM's loader for Mach-O adds no stub to go further."""
        return "small" if triple.startswith("x86") else "large"

    def largest_block(self) -> int:
        """Its `malloc` grants terabytes, and the process is killed when it has filled the swap."""
        return 4 * self.usable_memory()

    def is_private(self, folder: Path) -> bool:
        return super().is_private(folder) and not self._has_access_list(folder)

    def _has_access_list(self, folder: Path) -> bool:
        """Such a list can let others write, whatever the folder's mode says."""
        c = self.c_library()
        c.acl_get_file.restype = ctypes.c_void_p
        if access_list := c.acl_get_file(os.fsencode(folder), _ACL_TYPE_EXTENDED):
            c.acl_free(ctypes.c_void_p(access_list))
        return bool(access_list)
