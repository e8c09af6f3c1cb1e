"""Making arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.core.array import Array, as_array
from plait.core.dtypes import FLOAT, canonical_dtype
from plait.numpy._promotion import broadcast_to, promote_dtypes, to_array
from plait.primitives.checks import as_shape
from plait.primitives.conversions import converted
from plait.primitives.shapes import repeat_over
from plait.primitives.slices import Concatenate


def _holds_arrays(value: Any) -> bool:
    return (
        any(map(_holds_arrays, value))
        if isinstance(value, list | tuple)
        else isinstance(value, Array)
    )


def array(object: Any, dtype: Any = None) -> Array:
    if isinstance(object, list | tuple) and _holds_arrays(object):
        rows = promote_dtypes(*object)
        result = Concatenate(0)(*(repeat_over(1, row) for row in rows))
    else:
        result = as_array(
            np.array(object, dtype) if isinstance(object, list | tuple | range) else object
        )
    return result if dtype is None else converted(result, canonical_dtype(dtype))


asarray = array


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    return broadcast_to(array(to_array(fill_value), dtype), as_shape(shape))


def zeros(shape: Any, dtype: Any = None) -> Array:
    return full(shape, 0, FLOAT if dtype is None else dtype)


def ones(shape: Any, dtype: Any = None) -> Array:
    return full(shape, 1, FLOAT if dtype is None else dtype)
