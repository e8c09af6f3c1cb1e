"""Which operations must stay behind the checks that come before them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.engine.primitives.indexing import Gather, Scatter


def trusts_checks(primitive: Any, operands: Sequence[Any]) -> bool:
    """Whether it may be safe only because of a check before it, whose result it does not use."""
    sized = primitive.size_variables or any(x.type.variables for x in operands)
    return bool(sized or primitive.subprograms or isinstance(primitive, Gather | Scatter))
