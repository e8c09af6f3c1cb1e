"""NumPy's functions for plait's arrays, as in `jax.numpy`."""

# ruff: noqa: F403

import importlib as _importlib
import sys as _sys
import typing as _typing

from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes
from plait.numpy import (
    _arithmetic,
    _creation,
    _diagonals,
    _dtypes,
    _exchange,
    _indexing,
    _joining,
    _logic,
    _methods,
    _products,
    _ranges,
    _reductions,
    _shapes,
    _transcendental,
)
from plait.numpy._arithmetic import *
from plait.numpy._creation import *
from plait.numpy._diagonals import *
from plait.numpy._dtypes import *
from plait.numpy._indexing import *
from plait.numpy._joining import *
from plait.numpy._logic import *
from plait.numpy._products import *
from plait.numpy._ranges import *
from plait.numpy._reductions import *
from plait.numpy._shapes import *
from plait.numpy._transcendental import *
from plait.numpy._ufuncs import ufunc as ufunc

if _typing.TYPE_CHECKING:
    from plait.numpy._routines import *

__array_api_version__ = _exchange.API_VERSION
__array_namespace_info__ = _exchange.NamespaceInfo

_BASIC_NAMES = [
    "ufunc",
    *_arithmetic.__all__,
    *_creation.__all__,
    *_diagonals.__all__,
    *_dtypes.__all__,
    *_indexing.__all__,
    *_joining.__all__,
    *_logic.__all__,
    *_products.__all__,
    *_ranges.__all__,
    *_reductions.__all__,
    *_shapes.__all__,
    *_transcendental.__all__,
]
_SUBMODULES = ("fft", "linalg")
_submodule = _lazy_attributes(__name__, _SUBMODULES)


def __getattr__(name: str) -> _typing.Any:
    """Loads the routines on first use, which keeps `import plait` quick."""
    if name == "__all__" or not (name.startswith("_") or name in _SUBMODULES):
        routines = _importlib.import_module("plait.numpy._routines")
        names = vars(routines).get("__all__", ())
        if name == "__all__":
            return sorted({*_BASIC_NAMES, *names})
        if name in names:
            return globals().setdefault(name, getattr(routines, name))
    return _submodule(name)


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), *_SUBMODULES]


_methods.install(_sys.modules[__name__])
