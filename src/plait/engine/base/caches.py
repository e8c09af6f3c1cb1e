"""Caches that go when the function they are about goes, and that `clear_caches` can find."""

from __future__ import annotations

import itertools
import weakref
from functools import partial
from types import FunctionType
from typing import Any

from plait.engine.ir.caching import overlooked

_ATTRIBUTE = "_plait_caches"
_FOREIGN_OWNERS_KEPT = 8
_numbers = itertools.count()
_every: weakref.WeakValueDictionary[int, Cache] = weakref.WeakValueDictionary()


class Cache(dict[Any, Any]):
    """A dict of bounded size. A later cache has a higher `number`."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.number = capacity, next(_numbers)
        _every[self.number] = self

    def __reduce__(self) -> Any:
        return Cache, (self.capacity,)  # Compiled code does not travel with a pickled function.

    def remember(self, key: Any, value: Any) -> Any:
        """Store `value` as the newest entry, and return it. The oldest entry may have to go."""
        self.pop(key, None)
        self[key] = value
        for oldest in list(self)[: -self.capacity]:
            self.pop(oldest, None)
        return value


class _Attached(dict[Any, Cache]):
    """An owner's caches. `functools.wraps` copies attributes, so they say whose they are."""

    def __init__(self, owner: Any) -> None:
        self.owner = weakref.ref(owner)

    def __reduce__(self) -> Any:
        return dict, ()


_of_foreign_owners: weakref.WeakKeyDictionary[Any, dict[Any, Cache]] = weakref.WeakKeyDictionary()


def _attached_to(owner: Any) -> dict[Any, Cache]:
    found = vars(owner).get(_ATTRIBUTE)
    if not (isinstance(found, _Attached) and found.owner() is owner):
        found = vars(owner)[_ATTRIBUTE] = _Attached(owner)
    return found


def _kept_for(owner: Any) -> dict[Any, Cache]:
    try:
        found = _of_foreign_owners[owner] = _of_foreign_owners.pop(owner, {})
    except TypeError:  # It cannot be hashed or weakly referenced.
        return {}
    for reference in _of_foreign_owners.keyrefs()[:-_FOREIGN_OWNERS_KEPT]:
        if (oldest := reference()) is not None:
            _of_foreign_owners.pop(oldest, None)
    return found


def cache_of(owner: Any, purpose: str, capacity: int) -> Cache:
    """The cache for `purpose` that belongs to `owner`.

    An entry often refers back to its owner, through a custom rule or a callback. A global table
    would then keep both alive, even with weak keys. So a function, or an object of plait's, holds
    its caches in an attribute. The attributes of other objects are their users' business, so those
    get the global table, which keeps only the latest few.
    """
    is_plaits = type(owner).__module__.startswith("plait.") and hasattr(owner, "__dict__")
    can_hold = isinstance(owner, FunctionType | partial) or is_plaits
    caches = _attached_to(owner) if can_hold else _kept_for(owner)
    key = purpose, overlooked(owner)  # Equal owners share an entry of the global table.
    if key not in caches:
        caches[key] = Cache(capacity)
    return caches[key]


def clear_caches() -> None:
    """Forget every trace, so that jitted functions are traced again, and free their constants."""
    for reference in _every.valuerefs():
        if (cache := reference()) is not None:
            cache.clear()
