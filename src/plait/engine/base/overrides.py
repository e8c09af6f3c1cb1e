"""Changing a setting of the whole process for a while, when other threads may do the same."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from plait.engine.base.config import config
from plait.engine.systems import HOST

# For each option, its value outside all contexts and then that of each open context, by a token.
_layers: dict[str, dict[object, bool]] = {}
_options_lock: Any = threading.Lock()
_warnings_lock: Any = threading.RLock()
for _lock in (_options_lock, _warnings_lock):
    HOST.register_at_fork(after_in_child=lambda lock=_lock: lock._at_fork_reinit())


@contextmanager
def overriding(option: str, value: bool) -> Iterator[None]:
    """Contexts of different threads may end in any order. The latest that is open decides."""
    token = object()
    with _options_lock:
        layers = _layers.setdefault(option, {None: getattr(config, option)})
        layers[token] = value
        setattr(config, option, value)
    try:
        yield
    finally:
        with _options_lock:
            del layers[token]
            setattr(config, option, next(reversed(layers.values())))
            if len(layers) == 1:
                del _layers[option]


@contextmanager
def ignoring_warnings(message: str = "") -> Iterator[None]:
    """Threads take turns, since `catch_warnings` leaves a filter behind if two of them overlap."""
    with _warnings_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message)
        yield
