"""Which kind of number a dtype holds. No other file reads NumPy's `dtype.kind`."""

from __future__ import annotations

import numpy as np


def kind_of(dtype: np.dtype) -> str:
    """NumPy's letter: "b", "i", "u", "f" or "c" for a number. For tables with an entry a kind."""
    return dtype.kind


def is_numeric(dtype: np.dtype) -> bool:
    """Whether it holds numbers or truth values, of any width."""
    return dtype.kind in "biufc"


def is_bool(dtype: np.dtype) -> bool:
    return dtype.kind == "b"


def is_signed(dtype: np.dtype) -> bool:
    """Whether it is a signed integer type."""
    return dtype.kind == "i"


def is_unsigned(dtype: np.dtype) -> bool:
    return dtype.kind == "u"


def is_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu"


def is_integer_or_bool(dtype: np.dtype) -> bool:
    return dtype.kind in "biu"


def is_floating(dtype: np.dtype) -> bool:
    """Whether it is a real floating-point type."""
    return dtype.kind == "f"


def is_complex(dtype: np.dtype) -> bool:
    return dtype.kind == "c"


def is_inexact(dtype: np.dtype) -> bool:
    return dtype.kind in "fc"
