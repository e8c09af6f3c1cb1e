"""Questions about dtypes, as in `jax.dtypes`."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.base.dtypes import canonical_dtype
from plait.engine.base.namespaces import lazy_attributes
from plait.numpy import finfo, iinfo, issubdtype, result_type

__all__ = ["canonicalize_dtype", "finfo", "float0", "iinfo", "issubdtype", "result_type"]
__getattr__ = lazy_attributes(__name__)

# NumPy arrays of this dtype are accepted as the tangents and cotangents of integers.
float0 = np.dtype([("float0", np.void, 0)])


def canonicalize_dtype(dtype: Any, allow_extended_dtype: bool = False) -> np.dtype:
    """The dtype of an array that is asked to have `dtype`. Python's `float` gives float64."""
    return canonical_dtype(dtype)
