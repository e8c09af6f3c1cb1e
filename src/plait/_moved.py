"""Where the modules are now that older pickles of arrays, operators and the like name."""

from __future__ import annotations

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_QUANTUM = {
    "_operators": "arithmetic channels gates matrix_gates modifiers nodes rotations wires",
    "_circuits": "dynamic measurements",
    "_execution": "counts devices qnode",
    "_tools": "optimizers specs training",
}
_MOVED = {
    "plait.api.jit": "plait.api.jitting.jit",
    "plait.core.array": "plait.engine.core.array",
    "plait.core.errors": "plait.engine.base.errors",
    "plait.core.pytrees": "plait.engine.core.pytrees",
    "plait.ir": "plait.engine.ir",
    "plait.ir.program": "plait.engine.ir.program",
    "plait.ir.types": "plait.engine.ir.types",
    "plait.quantum._operator": "plait.quantum._operators.base",
} | {
    f"plait.quantum._{name}": f"plait.quantum.{folder}.{name}"
    for folder, names in _QUANTUM.items()
    for name in names.split()
}


class MovedModules(MetaPathFinder, Loader):
    """`pickle` imports a module by the name that it stored. This gives it the successor."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_MOVED[module.__name__])
