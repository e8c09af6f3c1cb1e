"""Work that waits until the user's program imports some library."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable
from importlib.abc import MetaPathFinder
from typing import Any

_waiting: defaultdict[str, list[Callable[[], object]]] = defaultdict(list)


class _Watcher(MetaPathFinder):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _waiting:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec: Any = next(filter(None, (f.find_spec(name, path, target) for f in later)), None)
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_act(module: Any) -> None:
                load(module)
                for action in _waiting.pop(module.__name__, ()):
                    action()

            spec.loader.exec_module = load_and_act
        return spec


sys.meta_path.insert(0, _Watcher())


def after_import(name: str, action: Callable[[], object]) -> None:
    """Call `action` as soon as the module has been imported, which may be now."""
    if sys.modules.get(name) is None:
        _waiting[name].append(action)
    else:
        action()
