"""Static libraries of one object file, with the index that linkers look for."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import accumulate

_MAGIC = b"!<arch>\n"
_HEADER_BYTES = 60
_MACH_O = b"\xcf\xfa\xed\xfe"


def _padded(content: bytes, unit: int) -> bytes:
    return content + bytes(-len(content) % unit)


def _member(name: str, content: bytes) -> bytes:
    """It has no date and no owner, so that equal code gives equal files."""
    header = f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n"
    return header.encode() + content + b"\n" * (len(content) % 2)


def _gnu(name: str, code: bytes, symbols: Sequence[str]) -> bytes:
    """The linkers of Linux and Windows read this."""
    names = _padded(b"".join(symbol.encode() + b"\0" for symbol in symbols), 2)
    place = len(_MAGIC) + _HEADER_BYTES + 4 + 4 * len(symbols) + len(names)
    index = struct.pack(f">{1 + len(symbols)}I", len(symbols), *[place] * len(symbols)) + names
    return _MAGIC + _member("/", index) + _member(f"{name[:13]}.o/", code)


def _bsd(name: str, code: bytes, symbols: Sequence[str]) -> bytes:
    """Apple's linker reads this. Contents start at multiples of 8, after their padded names."""

    def member(title: str, content: bytes) -> bytes:
        return _member("#1/20", title.encode().ljust(20, b"\0") + _padded(content, 8))

    names = [f"_{symbol}\0".encode() for symbol in symbols]
    strings = _padded(b"".join(names), 8)

    def index(place: int) -> bytes:
        starts = list(accumulate(map(len, names), initial=0))[:-1]
        entries = b"".join(struct.pack("<2I", start, place) for start in starts)
        parts = (struct.pack("<I", len(part)) + part for part in (entries, strings))
        return member("__.SYMDEF", b"".join(parts))

    return _MAGIC + index(len(_MAGIC) + len(index(0))) + member(f"{name[:13]}.o", code)


def archive(name: str, code: bytes, symbols: Sequence[str]) -> bytes:
    """`symbols` are the C names that the object file `code` defines."""
    return (_bsd if code.startswith(_MACH_O) else _gnu)(name, code, symbols)
