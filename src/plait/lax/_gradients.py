"""Cutting derivatives off."""

from __future__ import annotations

from typing import Any

from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.primitives import conversions


def stop_gradient(x: Any) -> Any:
    """`x`, which may be any pytree, as a constant for every derivative."""

    def cut_off(leaf: Any) -> Any:
        return conversions.stop_gradient(leaf) if isinstance(leaf, Array) else leaf

    return pytrees.map_leaves(cut_off, x)
