"""A tangent or cotangent, with the mask of its elements that count."""

from __future__ import annotations

from typing import Any

from plait.engine.core.array import Array
from plait.engine.primitives.logic import where
from plait.engine.primitives.shapes import zeros
from plait.engine.transforms.selections import masks
from plait.engine.transforms.selections.masks import NOTHING, Mask


class Change:
    """`raw` where `kept` holds, and zero elsewhere.

    Unless it `is_clean`, `raw` may hold anything elsewhere. So a chain of products takes one
    selection at its end, and not one for each factor.
    """

    __slots__ = ("_value", "is_clean", "kept", "raw")

    def __init__(self, raw: Array, kept: Mask = None, is_clean: bool = True) -> None:
        self.raw, self.kept, self.is_clean = raw, kept, is_clean or kept is None
        self._value = raw if self.is_clean else None

    def value(self) -> Array:
        if self._value is None:
            raw = self.raw
            value = zeros(raw.type) if self.kept is NOTHING else where(self.kept, raw, 0)
            self._value = value.with_weak_type(raw.weak_type)
        return self._value

    def cleaned(self) -> Change:
        return Change(self.value(), self.kept)

    def mask(self) -> Array:
        """`kept`, with an entry for each element."""
        return masks.written_out(self.kept, self.raw.type.shape)


def value_of(x: Any) -> Array:
    return x.value() if isinstance(x, Change) else x


def raw_of(x: Any) -> Array:
    return x.raw if isinstance(x, Change) else x


def as_change(x: Any) -> Change:
    """An operand that is added to changes, or joined to them. In a linear map it is zero."""
    if isinstance(x, Change):
        return x
    value = masks.known(masks.before_broadcast(x))
    return Change(x, NOTHING if value is not None and not value.any() else None)
