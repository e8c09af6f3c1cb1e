"""Windows, on x86-64."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterator
from ctypes import byref, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from plait.engine.systems.base import System

# Other loaded libraries, such as msvcrt and ntdll, have functions of the same names: with another
# heap, or with less accurate maths.
_MATHS = ("sin", "cos", "tan", "fmod", "floor", "ceil", "trunc", "nearbyint")
_FROM_THE_C_LIBRARY = (
    *("malloc", "realloc", "free", "memcpy", "memmove", "memset", "fegetenv", "fesetenv"),
    *("rand_s", "_i64toa", "_ui64toa", "_gcvt", "strlen"),
    *(name + width for name in _MATHS for width in ("", "f")),
)
# A frame of more than a page calls `__chkstk`, which touches each page so that the stack grows.
# LLVM calls it directly, which would need a stub: see `_DECLARATION` in `cpu/llvm.py`.
_STACK_PROBE = '\nmodule asm "__chkstk: jmpq *windows_chkstk@GOTPCREL(%rip)"'

_OWN_PROCESS, _OWN_TOKEN = c_void_p(-1), c_void_p(-4)
_TOKEN_USER, _FILE_OBJECT, _OWNER_AND_ACCESS_LIST = 1, 1, 5
_DENYING_ENTRY = 1
# To write, append, delete a child, delete, change the list or the owner, and the generic rights.
_CHANGING_RIGHTS = 0x2 | 0x4 | 0x40 | 0x10000 | 0x40000 | 0x80000 | 0x50000000
# The system, the administrators, and two that stand for a file's owner.
_TRUSTED = frozenset({"S-1-5-18", "S-1-5-32-544", "S-1-3-0", "S-1-3-4"})
_NEW_PROCESS_GROUP = 0x200


@cache
def _library(name: str) -> Any:
    return ctypes.CDLL(name)


def _name_of(identifier: Any) -> str:
    """A user's or group's security identifier, as text."""
    text = ctypes.c_wchar_p()
    if not _library("advapi32").ConvertSidToStringSidW(c_void_p(identifier), byref(text)):
        raise OSError("Windows gave no valid security identifier")
    name = str(text.value)
    _library("kernel32").LocalFree(text)
    return name


def _writers(access_list: int) -> Iterator[str]:
    """Those whom the list lets change a folder, or the files that are made in it."""
    (count,) = struct.unpack("4xH", ctypes.string_at(access_list, 6))
    entry = access_list + 8
    for _ in range(count):
        kind, size, rights = struct.unpack("BxHI", ctypes.string_at(entry, 8))
        if kind != _DENYING_ENTRY and rights & _CHANGING_RIGHTS:
            yield _name_of(entry + 8)
        entry += size


class Windows(System):
    native_file = "windows.ll"
    has_openssl_command = False

    def loadable_triple(self, triple: str) -> str:
        """LLVM's loader takes ELF files, with Windows's calling convention."""
        return f"{triple}-elf"

    def loadable_text(self, text: str) -> str:
        return text + _STACK_PROBE

    def symbols(self) -> dict[str, int]:
        functions = {name: self.c_library()[name] for name in _FROM_THE_C_LIBRARY}
        functions["windows_chkstk"] = _library("ntdll")["__chkstk"]
        return {name: ctypes.cast(f, c_void_p).value or 0 for name, f in functions.items()}

    def c_library(self) -> ctypes.CDLL:
        return _library("ucrtbase")

    def usable_cores(self) -> int:
        """A process that is not confined may use more cores than one mask can hold."""
        own, every = c_size_t(), c_size_t()
        _library("kernel32").GetProcessAffinityMask(_OWN_PROCESS, byref(own), byref(every))
        return own.value.bit_count() if 0 < own.value < every.value else os.cpu_count() or 1

    def usable_memory(self) -> int:
        status = (ctypes.c_uint64 * 8)(64)  # It starts with its own size, and then the total.
        _library("kernel32").GlobalMemoryStatusEx(status)
        return status[1]

    def user(self) -> str:
        answer, size = (c_void_p * 16)(), ctypes.c_uint32()
        _library("advapi32").GetTokenInformation(
            _OWN_TOKEN, _TOKEN_USER, answer, ctypes.sizeof(answer), byref(size)
        )
        return _name_of(answer[0])

    def is_private(self, folder: Path) -> bool:
        owner, access_list, block = c_void_p(), c_void_p(), c_void_p()
        answers = byref(owner), None, byref(access_list), None, byref(block)
        is_link = getattr(folder.lstat(), "st_reparse_tag", 0)
        if is_link or _library("advapi32").GetNamedSecurityInfoW(
            str(folder), _FILE_OBJECT, _OWNER_AND_ACCESS_LIST, *answers
        ):
            return False
        try:
            if access_list.value is None:  # Everyone may do anything.
                return False
            return {_name_of(owner.value), *_writers(access_list.value)} <= {self.user(), *_TRUSTED}
        finally:
            _library("kernel32").LocalFree(block)

    def apart_from_ctrl_c(self) -> dict[str, Any]:
        return {"creationflags": _NEW_PROCESS_GROUP}
