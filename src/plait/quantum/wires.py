"""Wire labels, where PennyLane has them."""

from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes
from plait.quantum._operators.wires import WireError, Wires

__all__ = ["WireError", "Wires"]
__getattr__ = _lazy_attributes(__name__)
