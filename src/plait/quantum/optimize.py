"""The optimisers, where PennyLane has them. `plait.quantum` has the same names."""

from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes
from plait.quantum._tools.optimizers import (
    AdagradOptimizer,
    AdamOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    NesterovMomentumOptimizer,
    QNGOptimizer,
    RMSPropOptimizer,
)

__all__ = [
    "AdagradOptimizer",
    "AdamOptimizer",
    "GradientDescentOptimizer",
    "MomentumOptimizer",
    "NesterovMomentumOptimizer",
    "QNGOptimizer",
    "RMSPropOptimizer",
]
__getattr__ = _lazy_attributes(__name__)
