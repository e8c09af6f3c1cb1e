"""The classes that new operators derive from, where PennyLane has them."""

from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes
from plait.quantum._operators.base import Operation, Operator
from plait.quantum._operators.channels import Channel

__all__ = ["Channel", "Operation", "Operator"]
__getattr__ = _lazy_attributes(__name__)
