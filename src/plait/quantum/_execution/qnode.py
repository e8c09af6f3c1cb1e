"""Quantum functions that run on a device."""

from __future__ import annotations

import importlib
import inspect
import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from plait.api.signatures import wraps
from plait.engine.base.collector import collector_paused
from plait.engine.base.errors import ArgumentError, UnsupportedError
from plait.quantum._execution.devices import Device, Shots
from plait.quantum._execution.run import Execution
from plait.quantum._execution.shifts import Rules, finite_differences, parameter_shift

_DIFF_METHODS = ("best", "adjoint", "backprop", "parameter-shift", "finite-diff", None)
_MCM_METHODS = (None, "deferred", "one-shot", "tree-traversal", "device")
_POSTSELECT_MODES = (None, "hw-like", "fill-shots")
# PennyLane's options that choose how a result is computed or cached, but not what it is.
_IDLE_OPTIONS = {
    "interface",
    "cache",
    "cachesize",
    "max_diff",
    "grad_on_execution",
    "device_vjp",
    "mcm_method",
}
_FINITE_STEP = 1e-5
_UNSET: Any = object()


class QNode:
    """The quantum function `func`, as a function that runs on `device`.

    Args:
        func: Applies gates, and returns measurements in any pytree.
        device: What `device` has made, or any PennyLane device.
        diff_method: `"adjoint"` and `"backprop"` give exact derivatives, by a sweep through the
            circuit. `"parameter-shift"` and `"finite-diff"` run shifted circuits, each with shots
            of its own. `"best"` is the sweep without shots, and parameter-shift with them.
        shots: Replaces the device's.
        postselect_mode: Shots that fail a postselection are dropped, or with `"fill-shots"`
            drawn again.
        gradient_kwargs: The step `h` of the central differences of `"finite-diff"`.
        options: PennyLane's `interface`, `cache`, `max_diff` and the like change nothing here.

    Example:
        >>> import plait.quantum as qml
        >>> @qml.qnode(qml.device("default.qubit"))
        ... def circuit(angle):
        ...     qml.RX(angle, wires=0)
        ...     return qml.expval(qml.Z(0))
        >>> round(float(plait.grad(circuit)(np.pi / 2)), 6)
        -1.0
    """

    __module__ = "plait.quantum"

    def __init__(
        self,
        func: Callable[..., Any],
        device: Device,
        interface: Any = None,
        diff_method: str | None = "best",
        *,
        shots: Any = _UNSET,
        postselect_mode: str | None = None,
        gradient_kwargs: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        wraps(func)(self)
        device = _as_device(device)
        self.func, self.device, self.diff_method = func, device, diff_method
        self.shots = device.shots if shots is _UNSET else Shots(shots)
        self.postselect_mode, self.gradient_kwargs = postselect_mode, dict(gradient_kwargs or {})
        _require_choice("diff_method", diff_method, _DIFF_METHODS)
        _require_choice("postselect_mode", postselect_mode, _POSTSELECT_MODES)
        _require_choice("mcm_method", options.get("mcm_method"), _MCM_METHODS)
        if unknown := (options.keys() - _IDLE_OPTIONS) | (self.gradient_kwargs.keys() - {"h"}):
            raise UnsupportedError(f"a QNode has no option {', '.join(sorted(unknown))}.")

    def shift_rules(self) -> Rules | None:
        """How gates are shifted for derivatives, or `None` if the simulator is differentiated."""
        if self.diff_method == "finite-diff":
            # The cube root of the noise balances it against the error of a central difference.
            noise = min(self.shots) ** -0.5 if self.shots else np.finfo(self.device.c_dtype).eps
            step = max(_FINITE_STEP, float(noise) ** (1 / 3))
            return finite_differences(self.gradient_kwargs.get("h", step))
        is_exact = self.device.is_differentiable and not self.shots
        if self.diff_method in ("adjoint", "backprop") and not is_exact:
            raise ArgumentError(
                f"diff_method={self.diff_method!r} needs the exact results of a simulator.",
                'With shots, use "parameter-shift" or "best".',
            )
        return None if is_exact and self.diff_method != "parameter-shift" else parameter_shift

    def update(self, **settings: Any) -> QNode:
        """A QNode with other settings, or another `func`."""
        names = ("func", "device", "diff_method", "shots", "postselect_mode", "gradient_kwargs")
        return QNode(**{name: getattr(self, name) for name in names} | settings)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if "shots" in kwargs and "shots" not in inspect.signature(self.func).parameters:
            return self.update(shots=kwargs.pop("shots"))(*args, **kwargs)
        with collector_paused():
            return Execution(self, args, kwargs).result()

    def __repr__(self) -> str:
        return f"<QNode: {self.device!r}, diff_method={self.diff_method!r}>"


def _as_device(device: Any) -> Device:
    if isinstance(device, Device):
        return device
    if any(kind.__module__.startswith("pennylane.devices.") for kind in type(device).__mro__):
        return importlib.import_module("plait.pennylane_plugin").PennyLaneDevice(device)
    raise ArgumentError(f"a QNode needs a device, not {device!r}.", "Make one with device.")


def _require_choice(option: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ArgumentError(f"{option} is one of {', '.join(map(repr, choices))}, not {value!r}.")


def qnode(device: Device, *args: Any, **options: Any) -> Callable[[Callable[..., Any]], QNode]:
    """A decorator that makes a `QNode`."""
    return lambda func: QNode(func, device, *args, **options)


def set_shots(qnode: Any = None, shots: Any = _UNSET) -> Any:
    """The QNode with other shots or, given only the shots, a decorator that sets them."""
    if not isinstance(qnode, QNode):
        if callable(qnode):
            raise ArgumentError("set_shots takes a QNode.", "Put it above the qnode decorator.")
        return partial(set_shots, shots=qnode if shots is _UNSET else shots)
    return qnode.update(shots=shots)
