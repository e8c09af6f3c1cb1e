"""Objects that are pytrees of whatever arrays their attributes hold."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from plait.engine.base.errors import ConcretizationError
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.quantum._operators.wires import Wires


class _Table:
    """A NumPy array among static attributes, compared by value."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values.copy()
        self.key = (values.shape, values.dtype, values.tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Table) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


def _is_part(value: Any) -> bool:
    return isinstance(value, Node | Wires)


def _is_dynamic(value: Any) -> bool:
    return isinstance(value, Array) or (_is_part(value) and not value.is_static)


def is_built_in(kind: type) -> bool:
    """Whether a class is plait's own. A user's may read anything, so nothing about it is cached."""
    return kind.__module__.startswith("plait.")


class Node:
    """An immutable object. Its leaves are its `data` and the arrays among its other attributes."""

    __slots__ = ("__dict__", "_data", "_parts", "undo")
    data: tuple[Any, ...] = ()
    _is_built_in = True
    _parts: Any  # What `_split` last gave,
    _data: Any  # and the `data` that it saw.
    undo: Any  # While it is applied in a circuit, a function of it that takes it back.

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        node = super().__new__(cls)
        node._parts = node.undo = None
        return node

    def __init_subclass__(cls) -> None:
        cls._is_built_in = is_built_in(cls)
        pytrees.register(cls, cls._split, cls._join)

    def _split(self) -> tuple[list[Any], Any]:
        # Programs replace `data`, and a user's class may change any attribute.
        if self._parts is None or self._data is not self.data or not self._is_built_in:
            attributes = {name: value for name, value in vars(self).items() if name != "data"}
            values, outline = pytrees.flatten(attributes, _is_part)
            static = tuple(
                Array if _is_dynamic(x) else _Table(x) if isinstance(x, np.ndarray) else x
                for x in values
            )
            dynamic = [x for x, entry in zip(values, static, strict=True) if entry is Array]
            self._data = self.data
            self._parts = [*self.data, *dynamic], (len(self.data), outline, static)
        return self._parts

    @classmethod
    def _join(cls, structure: Any, children: Iterable[Any]) -> Self:
        count, outline, static = structure
        node, children = cls.__new__(cls), list(children)
        rest = iter(children[count:])
        values = (
            next(rest) if x is Array else x.values if type(x) is _Table else x for x in static
        )
        vars(node).update(outline.unflatten(values), data=tuple(children[:count]))
        node._parts, node._data = (children, structure), node.data
        return node

    @property
    def is_static(self) -> bool:
        """Whether it holds no arrays."""
        return not self._split()[0]

    def replace(self, **attributes: Any) -> Self:
        """A copy with other attributes. Making it applies nothing."""
        node = type(self).__new__(type(self))
        vars(node).update(vars(self) | attributes)
        return node

    def __eq__(self, other: Any) -> bool:
        if type(other) is not type(self) or self._split()[1] != other._split()[1]:
            return False
        pairs = zip(self._split()[0], other._split()[0], strict=True)
        return all(a is b or (a == b if _is_part(a) else np.array_equal(a, b)) for a, b in pairs)

    def __hash__(self) -> int:
        return hash((type(self), self._split()[1]))

    def __reduce__(self) -> Any:
        return _restore, (type(self), vars(self))


def _restore(kind: type[Node], attributes: dict[str, Any]) -> Node:
    return kind.__new__(kind).replace(**attributes)


def constant_value(array: Array) -> np.ndarray | None:
    """The value of `array`, if it is known now and no derivative depends on it."""
    try:
        return array.read("A constant", smooth=True) if array.is_known() else None
    except ConcretizationError:
        return None
