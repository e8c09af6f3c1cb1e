"""When a sum is carried out with more precision than its terms have."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.base.dtypes import computing_dtype

# So many equal terms, added one by one in single precision, lose about 5e-5 of their sum.
LONGEST_NARROW_SUM = 4096


def sum_dtype(dtype: np.dtype, terms: Any) -> np.dtype:
    """The dtype of the running total of a sum or product. `terms` may be a run-time size."""
    if terms not in (0, 1):
        dtype = computing_dtype(dtype)
    is_short = isinstance(terms, int) and terms <= LONGEST_NARROW_SUM
    return dtype if is_short or dtype.char not in "fF" else np.result_type(dtype, np.float64)
