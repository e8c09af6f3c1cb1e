"""Keys and properties for what is computed once."""

from __future__ import annotations

import dataclasses
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from plait.engine.ir.kinds import is_inexact

_PLAIN = frozenset({int, bool, str, type(None)})

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property:
        """Python 3.11's has a lock, on which a child would hang if it were held at the fork."""

        def __init__(self, compute: Any) -> None:
            self.compute, self.__doc__ = compute, compute.__doc__

        def __set_name__(self, owner: type, name: str) -> None:
            self.name = name

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.name, self.compute(instance))


def is_inexact_number(value: Any) -> bool:
    """Whether it is a floating-point or complex scalar of Python's or NumPy's."""
    if isinstance(value, np.generic):
        return is_inexact(value.dtype)
    return isinstance(value, float | complex)


def overlooked(value: Any) -> Any:
    """What `==` overlooks in `value`, as a key: 1, 1.0 and True are equal, as are 0.0 and -0.0."""
    kind = type(value)
    if kind in _PLAIN:
        return kind
    if isinstance(value, tuple | list):
        return kind, *map(overlooked, value)
    if isinstance(value, np.generic) and is_inexact(value.dtype):
        return kind, value.tobytes()
    if isinstance(value, float | complex):
        return kind, repr(value)
    if isinstance(value, range):  # Ranges with the same elements are equal.
        return kind, value.start, value.stop, value.step
    if isinstance(value, dict):
        return kind, tuple(value), *map(overlooked, value.items())
    if isinstance(value, frozenset):
        return kind, frozenset((item, overlooked(item)) for item in value)
    if dataclasses.is_dataclass(kind) and kind.__eq__ is not object.__eq__:
        compared = [field.name for field in dataclasses.fields(kind) if field.compare]
        return kind, *(overlooked(getattr(value, name, None)) for name in compared)
    return kind


def exact_key(value: Any) -> Any:
    """A key that is equal only for values that behave alike. A NaN's equals another's."""
    if isinstance(value, tuple):
        return type(value), *map(exact_key, value)
    return overlooked(value), None if is_inexact_number(value) else value


__all__ = ["cached_property", "exact_key", "is_inexact_number", "overlooked"]
