"""The module `__getattr__` of public namespaces."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection
from typing import Any


def lazy_attributes(module: str, submodules: Collection[str] = ()) -> Callable[[str], Any]:
    """Loads `submodules` on first use, and says plainly that any other name is missing."""

    def __getattr__(name: str) -> Any:
        if name in submodules:
            return importlib.import_module(f"{module}.{name}")
        peer = "PennyLane" if module.startswith("plait.quantum") else "JAX"
        raise AttributeError(
            f"module {module!r} has no attribute {name!r}. If {peer} has it, plait does not: "
            f"the manual's page on coming from {peer} lists what is missing."
        )

    return __getattr__
