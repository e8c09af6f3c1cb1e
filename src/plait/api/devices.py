"""JAX's functions for devices, of which plait has one: the CPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from plait.engine.base.config import require_cpu
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array


class Device:
    """The CPU, which is plait's only device."""

    __module__ = "plait"
    id = process_index = 0
    platform = device_kind = "cpu"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "CpuDevice(id=0)"


def devices(backend: str | None = None) -> list[Device]:
    """The one device. As in JAX, a back end that is missing is a `RuntimeError`."""
    require_cpu(backend)
    return [Device()]


def local_devices(process_index: int | None = None, backend: str | None = None) -> list[Device]:
    """The same as `devices`."""
    return devices(backend)


def device_count(backend: str | None = None) -> int:
    """1. Compiled code uses all cores of that device."""
    return len(devices(backend))


def process_index(backend: str | None = None) -> int:
    """0."""
    return devices(backend)[0].process_index


def default_backend() -> str:
    """The string "cpu"."""
    return Device.platform


def device_put(
    x: Any, device: Any = None, *, src: Any = None, donate: Any = False, may_alias: Any = None
) -> Any:
    """The pytree `x`, with plait's arrays as its leaves."""
    return pytrees.map_leaves(as_array, x)


def device_get(x: Any) -> Any:
    """The pytree `x`, with NumPy's arrays in place of plait's."""
    return pytrees.map_leaves(lambda leaf: np.asarray(leaf) if isinstance(leaf, Array) else leaf, x)


def block_until_ready(x: Any) -> Any:
    """Return `x`. plait's calls are synchronous, so every result is ready."""
    return x


def effects_barrier() -> None:
    """Do nothing. A call's effects are complete when it returns."""


@contextmanager
def default_device(device: Any) -> Iterator[None]:
    """A context that changes nothing, for a `Device` or the name of its platform."""
    require_cpu(getattr(device, "platform", device))
    yield
