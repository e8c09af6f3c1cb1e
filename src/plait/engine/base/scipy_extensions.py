"""SciPy's BLAS and LAPACK without the rest of `scipy.linalg`, which takes 0.2 s to import."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import threading
from functools import cache
from importlib.machinery import PathFinder
from typing import Any

import numpy as np

from plait.engine.base.imports import after_import

PRECISIONS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
_PACKAGE = "scipy.linalg"
_loading = threading.RLock()


def _load_alone(name: str) -> Any:
    """An extension module of the package, or `None` if it is not in the package's folder."""
    import scipy

    folders = [os.path.join(folder, "linalg") for folder in scipy.__path__]
    spec: Any = PathFinder.find_spec(f"{_PACKAGE}.{name}", folders)
    if spec is None:
        return None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.modules[spec.name] = module
    # Python sets a package's attribute only for a module that it loads after the package.
    after_import(_PACKAGE, lambda: setattr(sys.modules[_PACKAGE], name, module))
    return module


def extension(name: str, public_name: str | None = None) -> Any:
    """The compiled module `scipy.linalg.<name>`, or the public one that exports its contents."""
    if _PACKAGE not in sys.modules:
        with _loading:
            if module := sys.modules.get(f"{_PACKAGE}.{name}") or _load_alone(name):
                return module
    return importlib.import_module(f"{_PACKAGE}.{public_name or name}")


@cache
def blas(routine: str, dtype: np.dtype) -> Any:
    """SciPy's wrapper of a routine, such as "trsm"."""
    return getattr(extension("_fblas", "blas"), PRECISIONS[dtype.name] + routine)


@cache
def lapack(routine: str, dtype: np.dtype) -> Any:
    """SciPy's wrapper of a routine, such as "getrf"."""
    return getattr(extension("_flapack", "lapack"), PRECISIONS[dtype.name] + routine)
