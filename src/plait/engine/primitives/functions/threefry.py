"""Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3")."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait.engine.core.primitive import Sample
from plait.engine.kernel.scalars import convert
from plait.engine.primitives.elementwise import Piecewise

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = 0x1BD11BDA


def _encrypt(key: Any, block: Any, cast: Callable[[Any, Any], Any]) -> Any:
    """Works alike on NumPy arrays and on kernel scalars. The first word is the high one."""
    high, low = cast(key >> 32, np.uint32), cast(key, np.uint32)
    schedule = (high, low, high ^ low ^ _KEY_PARITY)
    left, right = cast(block >> 32, np.uint32) + high, cast(block, np.uint32) + low
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            left = left + right
            right = (right << distance | right >> (32 - distance)) ^ left
        left, right = left + schedule[group % 3], right + (schedule[(group + 1) % 3] + group)
    return cast(left, np.uint64) << 32 | cast(right, np.uint64)


class Threefry(Piecewise):
    """The 64 random bits that a 64-bit key gives for a 64-bit counter."""

    arity, kinds = 2, "u"

    def evaluate(self, key: np.ndarray, counter: np.ndarray) -> Any:
        return _encrypt(key, counter, lambda x, dtype: x.astype(dtype))

    def emit(self, key: Any, counter: Any) -> Any:
        return _encrypt(key, counter, convert)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        return [Sample(cls(), spec, 0, 2.0**64) for spec in ("u64[] u64[n]", "u64[n,2] u64[n,2]")]


threefry = Threefry()
