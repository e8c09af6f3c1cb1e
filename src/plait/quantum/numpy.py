"""Stands in for `pennylane.numpy`: NumPy's functions, which also take `requires_grad`.

On actual values they are NumPy's own, `random` too, and give mutable `tensor`s. Under `grad` or
`jit`, those that get a traced value are `plait.numpy`'s. New code is better off with that module.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.core import pytrees
from plait.engine.core.array import Tracer
from plait.quantum._tools.training import marks, tensor

__all__ = ["tensor"]


def _marking(function: Callable[..., Any], traced: Callable[[], Any]) -> Callable[..., Any]:
    @wraps(function)
    def marked(*args: Any, requires_grad: bool | None = None, **kwargs: Any) -> Any:
        if any(isinstance(x, Tracer) for x in pytrees.flatten((args, kwargs))[0]):
            return traced()(*args, **kwargs)
        result = function(*args, **kwargs)
        is_number = isinstance(result, float | np.inexact) and requires_grad is not None
        if not (isinstance(result, np.ndarray) or is_number):
            return result
        view: Any = np.asarray(result).view(tensor)
        inherited = any(marks((args, kwargs)) or [True])
        view.requires_grad = inherited if requires_grad is None else requires_grad
        return view

    return marked


def _attribute(source: Any, twin: Any, name: str) -> Any:
    """`name` in `source`, a part of NumPy. `twin` is the same part of plait, if there is one."""
    if name.startswith("_"):
        raise AttributeError(name)
    found = getattr(source, name)
    if not callable(found) or isinstance(found, type):
        return found
    if name == "default_rng":
        return lambda *args, **kwargs: _Part(found(*args, **kwargs), None, "Generator")
    return _marking(found, lambda: getattr(twin or source, name))


class _Part(ModuleType):
    def __init__(self, source: Any, twin: Any, name: str) -> None:
        super().__init__(f"{__name__}.{name}")
        self._source, self._twin = source, twin

    def __getattr__(self, name: str) -> Any:
        return _attribute(self._source, self._twin, name)


fft = _Part(np.fft, pnp.fft, "fft")
linalg = _Part(np.linalg, pnp.linalg, "linalg")
random = _Part(np.random, None, "random")
sys.modules.update({part.__name__: part for part in (fft, linalg, random)})


def __getattr__(name: str) -> Any:
    return _attribute(np, pnp, name)
