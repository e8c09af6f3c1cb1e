"""A Python integer on its way into a narrower dtype: a proof that it fits, or else a check."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from plait.engine.core.array import Array, out_of_range
from plait.engine.core.sizes import SizeValue
from plait.engine.core.traces import Recorded, definition
from plait.engine.ir import BOOL, INDEX, Dim, Size
from plait.engine.primitives import arithmetic, logic
from plait.engine.primitives.checks import require
from plait.engine.primitives.conversions import Convert, converted
from plait.engine.primitives.reductions import reduce_with
from plait.engine.primitives.shapes import Broadcast, Iota, Reshape

Bounds = tuple[int, int]  # The least and the greatest value that is possible.
_DEEPEST_PROOF = 8


def _limits(dtype: np.dtype) -> Bounds:
    return (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _within(inner: Bounds, outer: Bounds) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _at_corners(function: Callable[..., int], *operands: Bounds) -> Bounds:
    """For a function that is monotonic in each operand."""
    values = list(itertools.starmap(function, itertools.product(*operands)))
    return min(values), max(values)


def _masked(x: Bounds, y: Bounds) -> Bounds | None:
    masks = [greatest for least, greatest in (x, y) if least >= 0]
    return (0, min(masks)) if masks else None


# A rule takes the bounds of the operands. It gives `None` where it has nothing to say.
_RULES: dict[type, Callable[..., Bounds | None]] = {
    type(arithmetic.add): lambda x, y: _at_corners(int.__add__, x, y),
    type(arithmetic.subtract): lambda x, y: _at_corners(int.__sub__, x, y),
    type(arithmetic.multiply): lambda x, y: _at_corners(int.__mul__, x, y),
    type(arithmetic.negative): lambda x: _at_corners(int.__neg__, x),
    type(arithmetic.minimum): lambda x, y: _at_corners(min, x, y),
    type(arithmetic.maximum): lambda x, y: _at_corners(max, x, y),
    type(arithmetic.floor_divide): lambda x, y: (
        _at_corners(int.__floordiv__, x, y) if y[0] > 0 else None
    ),
    type(arithmetic.remainder): lambda x, y: (0, y[1] - 1) if y[0] > 0 else None,
    type(logic.bitwise_and): _masked,
    type(logic.where): lambda _, x, y: (min(x[0], y[0]), max(x[1], y[1])),
    Convert: lambda x: x,
    Broadcast: lambda x: x,
    Reshape: lambda x: x,
}


def size_bounds(size: Dim, depth: int = _DEEPEST_PROOF) -> Bounds:
    if not isinstance(size, Size):
        return size, size
    terms = [
        _at_corners(
            lambda *factors: math.prod(factors),
            (coefficient, coefficient),
            *(bounds(Recorded(var), depth) for var in monomial),
        )
        for monomial, coefficient in size.terms.items()
    ]
    return sum(least for least, _ in terms), sum(greatest for _, greatest in terms)


def _from_definition(x: Array, depth: int) -> Bounds | None:
    primitive, operands = definition(x)
    if isinstance(primitive, SizeValue):
        return size_bounds(primitive.size, depth)
    if isinstance(primitive, Iota):
        return 0, size_bounds(x.type.shape[0], depth)[1] - 1
    rule = _RULES.get(type(primitive))
    if rule is None or any(operand.type.is_inexact for operand in operands):
        return None
    return rule(*(bounds(operand, depth) for operand in operands))


def bounds(x: Array, depth: int = _DEEPEST_PROOF) -> Bounds:
    """Bounds on an array of integers, from its values or from how it was computed."""
    if x.contents is not None:
        return (int(x.contents.min()), int(x.contents.max())) if x.contents.size else (0, 0)
    if isinstance(x, Recorded) and x.variable.bounds is not None:
        return x.variable.bounds
    found, limits = _from_definition(x, depth - 1) if depth else None, _limits(x.dtype)
    least, greatest = found if found and _within(found, limits) else limits  # Or it may wrap.
    is_size = isinstance(x, Recorded) and x.variable.nonnegative
    return max(least, 0) if is_size else least, greatest


def provably_fits(x: Array, dtype: np.dtype) -> bool:
    return _within(bounds(x), _limits(dtype))


def clamped(x: Array, dtype: np.dtype, below: bool = True, above: bool = True) -> Array:
    """`x`, with values that are too small or too large for `dtype` moved to its limits."""
    (least, greatest), (floor, ceiling) = bounds(x), _limits(dtype)
    x = arithmetic.maximum(x, floor) if below and least < floor else x
    return arithmetic.minimum(x, ceiling) if above and greatest > ceiling else x


class _OutOfRange(NamedTuple):
    dtype: np.dtype

    def describe(self, least: Any, greatest: Any, *_: Any) -> str:
        return f"Python integers from {least} to {greatest} do not all fit {self.dtype}."

    def __call__(self, least: Any, greatest: Any) -> OverflowError:
        return out_of_range(int(least if least < _limits(self.dtype)[0] else greatest), self.dtype)


def require_fit(x: Array, dtype: np.dtype, error: Any = None) -> None:
    """Raise `error(least, greatest)` unless every element is in the range of `dtype`.

    The check is no part of the conversion, which therefore can still move out of a loop.
    """
    if provably_fits(x, dtype):
        return
    error = error or _OutOfRange(dtype)
    if x.contents is not None:
        raise error(*bounds(x))
    (lowest, highest), (floor, ceiling) = bounds(x), _limits(dtype)
    x = converted(x, INDEX)
    least, greatest = (
        reduce_with(extreme, x, range(x.ndim))
        for extreme in (arithmetic.minimum, arithmetic.maximum)
    )
    doubts = [least >= floor] if lowest < floor else []
    doubts += [greatest <= ceiling] if highest > ceiling else []
    require(reduce(operator.and_, doubts), error, least, greatest)
