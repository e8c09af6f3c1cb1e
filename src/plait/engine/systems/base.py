"""What plait asks of an operating system."""

from __future__ import annotations

import ctypes
import string
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar


class System:
    """Any system can be described on any other, to generate code for it."""

    # The LLVM file with the functions that `posix.ll` describes, and the values of its `$NAME`s.
    native_file: ClassVar[str]
    native_settings: ClassVar[Mapping[str, int]] = {}
    has_openssl_command: ClassVar[bool]

    def native_text(self) -> str:
        text = Path(__file__).with_name(self.native_file).read_text("utf-8")
        return string.Template(text).substitute(self.native_settings)

    # What LLVM's loader needs of code that is to run in a process of Python

    def loadable_triple(self, triple: str) -> str:
        return triple

    def loadable_code_model(self, triple: str) -> str:
        return "small"

    def loadable_text(self, text: str) -> str:
        return text

    # The rest is asked only of the system that this process runs on

    def symbols(self) -> dict[str, int]:
        """The addresses of C functions that the loader would miss, or find in the wrong place."""
        return {}

    def c_library(self) -> ctypes.CDLL:
        raise NotImplementedError

    def usable_cores(self) -> int:
        raise NotImplementedError

    def usable_memory(self) -> int:
        """In bytes."""
        raise NotImplementedError

    def largest_block(self) -> int:
        """The most bytes to ask `malloc` for, if it does not itself refuse what cannot be had."""
        return sys.maxsize

    def user(self) -> str:
        """A name for the process's user that can be part of a file's name."""
        raise NotImplementedError

    def is_private(self, folder: Path) -> bool:
        """Whether only the process's user, and administrators, can change what is in `folder`."""
        raise NotImplementedError

    def register_at_fork(self, **handlers: Callable[..., Any]) -> None:
        """As `os.register_at_fork`. A system without `fork` never calls them."""

    def apart_from_ctrl_c(self) -> dict[str, Any]:
        """Options of `subprocess.Popen` for a child that the terminal's Ctrl-C does not reach."""
        raise NotImplementedError
