"""The messages of an exported function's checks, as a table that `support.ll` reads.

The table starts with each site's offset, in 32 bits. A message ends with a zero byte. In place of
a number it has three bytes: 255, which UTF-8 never uses, which of the check's values it is, and
that value's kind.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from plait.engine.ir import INDEX
from plait.engine.ir.kinds import is_half
from plait.engine.kernel.builder import Site
from plait.engine.kernel.control import FAILURE_VALUES
from plait.engine.kernel.memory import NO_MEMORY

_KINDS = {"uint64": 1, "float32": 2, "float64": 3}  # Any other is a signed integer.
_GAP = re.compile(f"\0([0-{FAILURE_VALUES - 1}])\0")
_LONGEST_NUMBER = 32


@dataclass(frozen=True)
class _Gap:
    """Stands for a value while a message is formatted. C has no way to print a 16-bit float."""

    position: int | None

    def __repr__(self) -> str:
        return "?" if self.position is None else f"\0{self.position}\0"

    def __format__(self, _: str) -> str:
        return repr(self)


def _message(site: Site) -> bytes:
    handler, source = site
    dtypes = getattr(handler, "dtypes", [INDEX] * FAILURE_VALUES)
    gaps = [_Gap(None if is_half(dtype) else k) for k, dtype in enumerate(dtypes)]
    text = handler.describe(*gaps) if hasattr(handler, "describe") else "a check failed."
    if source is not None:
        file = os.path.basename(source.file)
        text += f'\n  File "{file}", line {source.line}, in {source.function}'
    message = b""
    for k, part in enumerate(_GAP.split(text)):
        if k % 2 and int(part) < len(dtypes):
            message += bytes([255, int(part), _KINDS.get(dtypes[int(part)].name, 0)])
        else:
            message += part.replace("\0", "").encode(errors="backslashreplace")
    return message + b"\0"


def message_table(sites: Iterable[Site]) -> tuple[bytes, int]:
    """The table, and the most bytes that a message takes once its numbers are written out."""
    messages = list(map(_message, [Site(NO_MEMORY, None), *sites]))
    offsets = list(accumulate(map(len, messages), initial=4 * len(messages)))[:-1]
    longest = max(len(text) + _LONGEST_NUMBER * text.count(255) for text in messages)
    return np.array(offsets, "<u4").tobytes() + b"".join(messages), longest
