"""The trace that carries a mask along with each tangent or cotangent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine.base.state import state, using
from plait.engine.core.array import Array
from plait.engine.core.traces import Trace
from plait.engine.core.undefined import Undefined
from plait.engine.transforms.forward import Flat
from plait.engine.transforms.selections.changes import Change, value_of
from plait.engine.transforms.selections.rules import with_changes


class Masked(Array):
    """A `Change`, as other code sees it. Outside any recording it is also an ordinary array."""

    __slots__ = ("change", "identity", "owner")

    def __init__(self, owner: Masking, change: Change, weak_type: bool) -> None:
        self.type, self.weak_type = change.raw.type, weak_type
        self.owner, self.change, self.identity = owner, change, object()
        is_computed = change.raw.contents is not None and not owner.is_staged
        self.contents = self._value().contents if is_computed else None

    def _value(self) -> Array:
        with using(self.owner.parent):
            return self.change.value()

    def is_known(self) -> bool:
        return not self.owner.is_staged and self._value().is_known()

    def known_value(self) -> np.ndarray | None:
        return self._value().known_value()

    def read(self, purpose: str, smooth: bool = False) -> np.ndarray:
        return self._value().read(purpose, smooth)

    def __repr__(self) -> str:
        return repr(self._value())


class Masking(Trace):
    def __init__(self, parent: Trace) -> None:
        self.parent: Trace = parent
        self.is_staged = parent.is_staged

    def owns(self, array: Array) -> bool:
        return type(array) is Masked and array.owner is self

    def wrap(self, x: Any) -> Any:
        if not isinstance(x, Change):
            return x
        return x.raw if isinstance(x.raw, Undefined) else Masked(self, x, x.raw.weak_type)

    def unwrap(self, x: Any) -> Any:
        if not self.owns(x):
            return x
        change = x.change
        if change.raw.weak_type == x.weak_type:
            return change
        return Change(change.raw.with_weak_type(x.weak_type), change.kept, change.is_clean)

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        outer, state.trace = state.trace, self.parent
        try:
            if not any(map(self.owns, operands)):
                return self.parent.apply(primitive, operands)
            given = [x.change if self.owns(x) else x for x in operands]
            if Undefined in map(type, operands):
                return self.parent.apply(primitive, list(map(value_of, given)))
            results = with_changes(primitive, *given)
            return list(map(self.wrap, results if primitive.multiple_results else [results]))
        finally:
            state.trace = outer


def follow(function: Flat, arguments: Sequence[Any]) -> list[Any]:
    """Run `function`. Its results are `Change`s if they depend on those among the arguments."""
    with using(Masking(state.trace)) as trace:
        return list(map(trace.unwrap, function(*map(trace.wrap, arguments))))
