"""Counting the circuits that a device runs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from plait import debug
from plait.engine.base.caches import clear_caches
from plait.engine.base.errors import ArgumentError
from plait.quantum._execution.devices import Device

_active: list[Tracker] = []


class Tracker:
    """A context that counts the `executions` and `shots` of `dev`, also those of compiled code.

    Each shifted circuit and each example of `vmap` counts. The counting is part of the compiled
    code, so functions are traced again on entering and on leaving. After each execution,
    `callback` gets `totals`, `history` and `latest` by keyword. A `persistent` tracker keeps its
    counts when it is entered again.

    Example:
        >>> import plait.quantum as qml
        >>> dev = qml.device("default.qubit", shots=100)
        >>> circuit = qml.QNode(lambda x: (qml.RX(x, 0), qml.expval(qml.Z(0)))[1], dev)
        >>> with qml.Tracker(dev) as tracker:
        ...     slope = plait.grad(circuit)(0.3)
        >>> tracker.totals["executions"], tracker.totals["shots"]
        (3, 300)
    """

    __module__ = "plait.quantum"

    def __init__(self, dev: Device, callback: Any = None, persistent: bool = False) -> None:
        if not isinstance(dev, Device):
            raise ArgumentError(
                f"Tracker takes a device of plait.quantum, not {dev!r}.",
                "For a PennyLane device, use PennyLane's Tracker.",
            )
        self.device, self.callback, self.persistent = dev, callback, persistent
        self.reset()

    def reset(self) -> None:
        """Forget the counts so far."""
        self.totals: dict[str, int] = {}
        self.history: dict[str, list[int]] = {}
        self.latest: dict[str, int] = {}

    @property
    def active(self) -> bool:
        return self in _active

    def __enter__(self) -> Tracker:
        if not self.persistent:
            self.reset()
        _active.append(self)
        clear_caches()
        return self

    def __exit__(self, *_: object) -> None:
        _active.remove(self)
        clear_caches()

    def _count(self, shots: int | None) -> None:
        self.latest = {"simulations": 1, "executions": 1} | ({"shots": shots} if shots else {})
        for name, value in self.latest.items():
            self.history.setdefault(name, []).append(value)
            self.totals[name] = self.totals.get(name, 0) + value
        if self.callback is not None:
            self.callback(totals=self.totals, history=self.history, latest=self.latest)


def _count(device: Device, shots: int | None) -> None:
    for tracker in _active:
        if tracker.device is device:
            tracker._count(shots)


def counter(device: Device, shots: int | None) -> Callable[[], None]:
    """A function to call, traced or not, for each run of a circuit."""
    if not any(tracker.device is device for tracker in _active):
        return lambda: None
    return partial(debug.callback, partial(_count, device, shots))
