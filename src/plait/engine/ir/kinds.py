"""Which kind of number a dtype holds.

No other file reads NumPy's `dtype.kind`, since bfloat16 has "V" there, as a record does.
"""

from __future__ import annotations

import numpy as np


def is_bfloat16(dtype: np.dtype) -> bool:
    """Asked by name, since importing `ml_dtypes` 0.7 takes longer than importing plait."""
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"


def is_half(dtype: np.dtype) -> bool:
    """Whether it is float16 or bfloat16."""
    return dtype.itemsize == 2 and is_floating(dtype)


def kind_of(dtype: np.dtype) -> str:
    """NumPy's letter: "b", "i", "u", "f" or "c" for a number. For tables with an entry a kind."""
    kind = dtype.kind
    return "f" if kind == "V" and is_bfloat16(dtype) else kind


def is_numeric(dtype: np.dtype) -> bool:
    """Whether it holds numbers or truth values, of any width."""
    return kind_of(dtype) in "biufc"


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
    kind = dtype.kind
    return kind == "f" or (kind == "V" and is_bfloat16(dtype))


def is_complex(dtype: np.dtype) -> bool:
    return dtype.kind == "c"


def is_inexact(dtype: np.dtype) -> bool:
    kind = dtype.kind
    return kind in "fc" or (kind == "V" and is_bfloat16(dtype))
