"""Checks of users' arrays that hold whether the values are known or traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait.engine.base.errors import ArgumentError, Failure, verbatim
from plait.engine.core.array import Array
from plait.engine.primitives.checks import require
from plait.quantum._operators.nodes import constant_value


def check(holds: Callable[..., Any], *arrays: Array, cause: str, remedy: str = "") -> None:
    """Raise unless `holds(*arrays)` everywhere: now if the values are known, else at run time.

    `holds` gets NumPy's arrays or plait's, so it may use only what both have.
    """
    values = list(map(constant_value, arrays))
    is_known = all(value is not None for value in values)
    verdict = holds(*(values if is_known else arrays))
    require(verdict.all(), Failure(ArgumentError, verbatim(cause), remedy))
