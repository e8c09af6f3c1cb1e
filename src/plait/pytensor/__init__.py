"""A back end for PyTensor and PyMC. Importing this module makes `mode="PLAIT"` available."""

from plait.engine.base.extras import require_extra as _require_extra

_require_extra("pytensor", "pytensor", "plait.pytensor")

# ruff: noqa: E402
from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes
from plait.pytensor._linker import PLAIT, FallbackWarning, PlaitLinker
from plait.pytensor._rules import register

__all__ = ["PLAIT", "FallbackWarning", "PlaitLinker", "register"]
__getattr__ = _lazy_attributes(__name__)
