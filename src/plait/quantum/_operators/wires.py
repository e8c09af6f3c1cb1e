"""Wire labels, and their positions on a device."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.engine.base.errors import ArgumentError, Failure
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.ir import INDEX
from plait.engine.ir.kinds import is_integer
from plait.engine.primitives.checks import require
from plait.engine.primitives.conversions import converted


class WireError(ArgumentError):
    """A wire is unknown or repeated, or an operator got the wrong number of them."""


WireError.__module__ = "plait.quantum"

_SEQUENCES, _PLAIN_LABELS = frozenset({list, tuple, range}), frozenset({int, str})


def _label(wire: Any) -> Any:
    if isinstance(wire, Array | np.ndarray):
        if wire.ndim or (isinstance(wire, Array) and not is_integer(wire.dtype)):
            raise WireError(f"a wire must be a label or an integer scalar, not {wire!r}.")
        if isinstance(wire, Array):
            return int(wire) if wire.is_known() else converted(wire, INDEX)
    if isinstance(wire, np.ndarray | np.generic):
        return wire.item()
    if not isinstance(wire, Hashable):
        raise WireError(f"a wire label must be hashable, and {wire!r} is not.")
    return wire


class Wires(tuple):
    """Distinct wire labels, in order. A label is any hashable value, or a traced integer."""

    __module__ = "plait.quantum"

    def __new__(cls, wires: Any = ()) -> Wires:
        if type(wires) is cls:
            return wires
        if type(wires) is int:
            return tuple.__new__(cls, (wires,))
        if type(wires) in _SEQUENCES and _PLAIN_LABELS.issuperset(map(type, wires)):
            labels = known = wires
        else:
            several = isinstance(wires, Iterable) and not isinstance(wires, str)
            several = several and getattr(wires, "ndim", None) != 0
            labels = [_label(wire) for wire in (wires if several else [wires])]
            known = [label for label in labels if not isinstance(label, Array)]
        if len(known) > 1 and len(set(known)) < len(known):
            raise WireError(f"the wires {list(labels)} are not distinct.", "Name each wire once.")
        return tuple.__new__(cls, labels)

    @classmethod
    def all_wires(cls, groups: Iterable[Iterable[Any]]) -> Wires:
        """The wires of all `groups`, in order of first appearance."""
        seen = {(Array, id(w)) if isinstance(w, Array) else w: w for ws in groups for w in ws}
        return tuple.__new__(cls, seen.values())

    @property
    def labels(self) -> tuple[Any, ...]:
        return tuple(self)

    @property
    def is_static(self) -> bool:
        """Whether no wire is traced."""
        return _PLAIN_LABELS.issuperset(map(type, self)) or not any(
            isinstance(wire, Array) for wire in self
        )

    def tolist(self) -> list[Any]:
        return list(self)

    def __add__(self, other: Any) -> Wires:
        return Wires.all_wires([self, Wires(other)])

    def __radd__(self, other: Any) -> Wires:
        return Wires(other) + self

    def __repr__(self) -> str:
        return f"Wires({list(self)})"


def _rebuild_wires(labels: tuple[Any, ...], traced: Iterable[Any]) -> Wires:
    rest = (int(x) if isinstance(x, Array) and x.is_known() else x for x in traced)
    return tuple.__new__(Wires, [next(rest) if label is Array else label for label in labels])


pytrees.register(
    Wires,
    lambda wires: (
        [wire for wire in wires if isinstance(wire, Array)],
        tuple([Array if isinstance(wire, Array) else wire for wire in wires]),
    ),
    _rebuild_wires,
)


class _UnknownWire(NamedTuple):
    known: tuple[Any, ...]

    def describe(self, label: Any, *_: Any) -> str:
        return f"wire {label!r} is not among the wires {list(self.known)}."

    def __call__(self, label: Any) -> WireError:
        return WireError(
            self.describe(label),
            "Use one of those, or add it to the wires of the device.",
        )


_REPEATED_WIRE = Failure(
    WireError, "an operator got the same wire twice.", "Keep its traced wires distinct."
)


class OmittedWire(Exception):
    """A wire that seemed idle may be needed after all, as by the decomposition of a template."""


class Register:
    """The wires of a state, in order: the first is the most significant bit of an index.

    It may omit some of `all_wires`, which then stay in `|0>`. If so, it raises `OmittedWire` when
    it is asked for the position of any wire that it lacks.
    """

    def __init__(self, wires: Wires, all_wires: Wires | None = None) -> None:
        self.wires, self.all_wires = wires, wires if all_wires is None else all_wires
        self.omitted = set(self.all_wires).difference(wires)
        self._positions = {label: position for position, label in enumerate(wires)}

    def __len__(self) -> int:
        return len(self.wires)

    def omits(self, label: Any) -> bool:
        return not isinstance(label, Array) and label in self.omitted

    def position(self, label: Any) -> Any:
        if self.omitted and (isinstance(label, Array) or label not in self._positions):
            raise OmittedWire
        if not isinstance(label, Array):
            if label not in self._positions:
                raise _UnknownWire(self.wires.labels)(label)
            return self._positions[label]
        if self.wires == tuple(range(len(self))):
            position, found = label, (label >= 0) & (label < len(self))
        else:
            matches = [(label == w) * (p + 1) for w, p in self._positions.items() if type(w) is int]
            position = sum(matches, 0 * label) - 1
            found = position >= 0
        require(found, _UnknownWire(self.wires.labels), label)
        return position

    def positions(self, wires: Sequence[Any]) -> list[Any]:
        """Where `wires` are, checked now or, if they are traced, at run time."""
        if _PLAIN_LABELS.issuperset(map(type, wires)):
            found = list(map(self._positions.get, wires))
            if None not in found and len(set(found)) == len(found):
                return found
        positions = [self.position(label) for label in wires]
        for k, later in enumerate(positions):
            for earlier in positions[:k]:
                require(earlier != later, _REPEATED_WIRE)
        return positions
