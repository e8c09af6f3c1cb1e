"""`config.debug_nans`: which operation made a NaN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.engine.base.errors import NanError
from plait.engine.core.array import Array, Constant


def has_nan(x: Array) -> bool:
    return x.type.is_inexact and bool(np.isnan(x.contents).any())


def error_if_made(primitive: Any, operands: Sequence[Array], results: Sequence[Array]) -> Any:
    """An error if the results have a NaN that no operand passed on. Choosing `nan` makes one."""
    chooses = primitive.name == "where"
    passed_on = any(has_nan(x) for x in operands if not (chooses and isinstance(x, Constant)))
    if primitive.is_view or passed_on or not any(map(has_nan, results)):
        return None
    first = next(filter(has_nan, results)).contents
    index = np.unravel_index(np.isnan(first).argmax(), first.shape)
    values = [
        x.contents[index if x.ndim else ()] for x in operands if x.type.shape in ((), first.shape)
    ]
    arguments = values if len(values) == len(operands) else [x.type for x in operands]
    where = f" at index {tuple(map(int, index))}" if index else ""
    return NanError(
        f"{primitive.name}({', '.join(map(str, arguments))}) made a NaN{where}.",
        "In a derivative, the line is that of the operation being differentiated. If a later "
        "`where` should hide the value, guard the operand with a `where` too.",
    )
