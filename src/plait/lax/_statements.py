"""Results that only stand for an effect, such as the gate that `lambda: RX(x, 0)` has applied."""

from __future__ import annotations

from typing import Any

from plait.engine.base.state import state
from plait.engine.core import pytrees


class Statement:
    """An object that can take effect by being made."""

    __slots__ = ()

    @property
    def has_taken_effect(self) -> bool:
        raise NotImplementedError


def _is_done(value: Any) -> bool:
    return isinstance(value, Statement) and value.has_taken_effect


def without_statements(result: Any) -> Any:
    """`None` for a result of nothing but statements that have taken effect, and else `result`."""
    if state.mode is None:
        return result
    leaves = pytrees.flatten(result, _is_done)[0]
    return None if leaves and all(map(_is_done, leaves)) else result
