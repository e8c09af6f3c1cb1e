"""Functions from circuits to circuits, where PennyLane has them. `plait.quantum` has them too."""

from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes
from plait.quantum._transforms.compiling import compile
from plait.quantum._transforms.decomposing import decompose
from plait.quantum._transforms.measuring import defer_measurements

__all__ = ["compile", "decompose", "defer_measurements"]
__getattr__ = _lazy_attributes(__name__)
