"""PennyLane, both ways.

`pennylane.device("plait.qubit")` makes a `PlaitQubit`, and `"plait.mixed"` a `PlaitMixed`. A plait
QNode that is given a PennyLane device wraps it in a `PennyLaneDevice`.
"""

from plait.engine.base.extras import require_extra as _require_extra

_require_extra("pennylane", "pennylane", "plait.pennylane_plugin")

# ruff: noqa: E402
from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes
from plait.pennylane_plugin._backend import PennyLaneDevice
from plait.pennylane_plugin._device import PlaitMixed, PlaitQubit

__all__ = ["PennyLaneDevice", "PlaitMixed", "PlaitQubit"]
__getattr__ = _lazy_attributes(__name__)
