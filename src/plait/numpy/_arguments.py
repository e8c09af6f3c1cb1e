"""Checks and conversions of arguments that many functions share."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from plait.engine.base.dtypes import FLOAT, canonical_dtype
from plait.engine.base.errors import ArgumentError, Failure, ShapeError
from plait.engine.base.state import state
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import EAGER, mark_nonnegative
from plait.engine.ir import Dim
from plait.engine.ir.sizes import is_nonnegative
from plait.engine.primitives.checks import require
from plait.numpy._promotion import to_array


def reject_out(out: Any) -> None:
    if out is not None:
        raise ArgumentError("arrays are immutable, so out= must be None.", "Use the result.")


def refuse_in_place(name: str, inplace: bool) -> None:
    if inplace:
        raise ArgumentError(
            f"{name} cannot work in place, since arrays are immutable.",
            "Pass inplace=False, and use the result.",
        )


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    """The one of `choices` that equals `value`."""
    options = list(choices)
    is_comparable = not isinstance(value, Array) or (value.is_known() and not value.ndim)
    if not (is_comparable and value in options):
        listed = ", ".join(map(repr, options))
        raise ArgumentError(f"{name} must be one of {listed}, not {value!r}.")
    return options[options.index(value)]


def dtype_or(dtype: Any, default: Any = FLOAT) -> Any:
    return default if dtype is None else canonical_dtype(dtype)


def with_rank(a: Any, least: int, purpose: str) -> Array:
    """`a` as an array, which must have `least` dimensions or more."""
    x = to_array(a)
    if x.ndim < least:
        raise ShapeError(f"{purpose} needs an array of dimension {least} or more, not {x.type}.")
    return x


def is_computed(x: Array) -> bool:
    """Whether no transformation is watching, so that NumPy may take a short cut on `x.contents`."""
    return state.trace is EAGER and x.contents is not None


def counted(count: Array) -> Dim:
    """An int64 scalar that cannot be negative, as a size: a static one if its value is known."""
    return int(count) if count.is_known() else mark_nonnegative(count)


def quotient(dividend: Dim, divisor: Dim) -> Dim:
    """The floor of the quotient of two sizes."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    return dividend if divisor == 1 else counted(size_array(dividend) // size_array(divisor))


def quotient_rounded_up(dividend: Dim, divisor: int) -> Dim:
    """The ceiling of the quotient. Adding `divisor - 1` first could overflow."""
    if isinstance(dividend, int):
        return -(-dividend // divisor)
    return dividend if divisor == 1 else counted(-(size_array(-dividend) // divisor))


def require_equal(a: Dim, b: Dim, complaint: Failure, *shown: Dim) -> None:
    if a != b:
        static = isinstance(a, int) and isinstance(b, int)
        holds = False if static else size_array(a) == size_array(b)
        require(holds, complaint, *map(size_array, shown))


def require_elements(size: Dim, purpose: str, remedy: str = "") -> None:
    if not is_nonnegative(size - 1):
        complaint = Failure(ShapeError, f"{purpose} of a zero-size array has no value.", remedy)
        require(size != 0 and size_array(size) > 0, complaint)
