"""Types for annotations, as in `jax.typing`."""

import numpy as np
from numpy.typing import DTypeLike

from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core.array import Array

__all__ = ["ArrayLike", "DTypeLike"]
__getattr__ = lazy_attributes(__name__)

ArrayLike = Array | np.ndarray | np.bool_ | np.number | bool | int | float | complex
