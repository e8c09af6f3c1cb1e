"""All that differs between operating systems: a class for each, and its native half in LLVM."""

from __future__ import annotations

import sys

from plait.engine.systems.base import System
from plait.engine.systems.linux import Linux
from plait.engine.systems.macos import MacOS
from plait.engine.systems.posix import Posix
from plait.engine.systems.windows import Windows

HOST: System = {"linux": Linux, "darwin": MacOS, "win32": Windows}.get(sys.platform, Posix)()


def system_of(triple: str) -> System:
    """The system that one of LLVM's target triples names."""
    if "-apple-" in triple:
        return MacOS()
    if "-windows" in triple:
        return Windows()
    return Linux() if "-linux" in triple else Posix()
