"""Types for annotations, as in `jax.typing`."""

import numpy as np
from numpy.typing import DTypeLike

from plait.core.array import Array
from plait.core.namespaces import lazy_attributes

__all__ = ["ArrayLike", "DTypeLike"]
__getattr__ = lazy_attributes(__name__)

ArrayLike = Array | np.ndarray | np.bool_ | np.number | bool | int | float | complex
