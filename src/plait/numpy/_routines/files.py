"""Printing, saving and loading, which NumPy does for plait."""

from __future__ import annotations

from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.base.dtypes import as_dtype, bfloat16
from plait.engine.core.array import Array
from plait.engine.ir.types import SHORT_NAMES
from plait.numpy._promotion import to_array

get_printoptions, set_printoptions = np.get_printoptions, np.set_printoptions
printoptions, save, savez = np.printoptions, np.save, np.savez


def array_repr(
    arr: Any,
    max_line_width: int | None = None,
    precision: int | None = None,
    suppress_small: bool | None = None,
) -> str:
    """`repr(arr)` under these print options."""
    with printoptions(precision, linewidth=max_line_width, suppress=suppress_small):
        return repr(to_array(arr))


def array_str(
    a: Any,
    max_line_width: int | None = None,
    precision: int | None = None,
    suppress_small: bool | None = None,
) -> str:
    """`str(a)` under these print options."""
    with printoptions(precision, linewidth=max_line_width, suppress=suppress_small):
        return str(to_array(a))


def load(file: Any, *args: Any, **kwargs: Any) -> Any:
    """As `numpy.load`. A single array of numbers comes back as a plait array."""
    found = np.load(file, *args, **kwargs)
    if isinstance(found, np.ndarray) and found.dtype == "V2":  # How NumPy saves bfloat16.
        return pnp.asarray(found.view(bfloat16()))
    is_numeric = isinstance(found, np.ndarray) and found.dtype.newbyteorder("=") in SHORT_NAMES
    return pnp.asarray(found) if is_numeric else found


def frombuffer(buffer: Any, dtype: Any = float, count: int = -1, offset: int = 0) -> Array:
    """A vector with a copy of the bytes of `buffer`."""
    return pnp.asarray(np.frombuffer(buffer, as_dtype(dtype), count, offset))


def fromfile(
    file: Any, dtype: Any = float, count: int = -1, sep: str = "", offset: int = 0
) -> Array:
    """A vector from a binary file, or from text if `sep` is given. It is read while tracing."""
    return pnp.asarray(np.fromfile(file, as_dtype(dtype), count, sep, offset=offset))


def fromiter(iter: Any, dtype: Any, count: int = -1) -> Array:
    """A vector of the numbers that `iter` yields. They are taken while tracing."""
    return pnp.asarray(np.fromiter(iter, as_dtype(dtype), count))


def fromstring(string: str, dtype: Any = float, count: int = -1, *, sep: str) -> Array:
    """A vector of the numbers in a text, between which stands `sep`."""
    return pnp.asarray(np.fromstring(string, as_dtype(dtype), count, sep=sep))
