"""The conversion of users' integers into sizes."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from plait.engine.base.dtypes import FLOAT
from plait.engine.base.errors import DTypeError, Failure, TooLargeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import definition, dim_of, mark_nonnegative
from plait.engine.ir import INDEX, Dim, Shape, Size
from plait.engine.ir.kinds import is_integer
from plait.engine.ir.sizes import is_nonnegative, product
from plait.engine.primitives.arithmetic import add, maximum, minimum, multiply, negative, subtract
from plait.engine.primitives.checks import NEGATIVE_SIZE, require
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.narrowing import size_bounds

_POLYNOMIAL: dict[Any, Any] = {
    add: operator.add,
    subtract: operator.sub,
    multiply: operator.mul,
    negative: operator.neg,
}
_DEEPEST_POLYNOMIAL = 6
_LARGEST_COUNT = 2**63 - 1
_MODEST_FACTOR = 1 << 20


def _polynomial(x: Array, depth: int) -> Dim:
    primitive, operands = definition(x)
    if depth and primitive in _POLYNOMIAL:
        return _POLYNOMIAL[primitive](*(_polynomial(operand, depth - 1) for operand in operands))
    return int(x) if x.is_known() else dim_of(x)


def as_index(x: Array) -> Array:
    """Integers as int64. A uint64 that is too large becomes the largest, and not negative."""
    return converted(minimum(x, _LARGEST_COUNT) if x.dtype == np.uint64 else x, INDEX)


_TOO_LARGE = Failure(
    TooLargeError,
    "a number of elements or steps does not fit in 64 bits.",
    "Check the sizes and bounds that it comes from.",
)


def _may_overflow(count: Size) -> bool:
    """Sizes that need no check of their sign are those of actual arrays, and far from the limit."""
    is_modest = all(abs(coefficient) < _MODEST_FACTOR for coefficient in count.terms.values())
    is_one_integer = [(len(m), abs(c)) for m, c in count.terms.items() if m] == [(1, 1)]
    if is_modest and (is_one_integer or is_nonnegative(count)):
        return False
    least, greatest = size_bounds(count)
    return least < -1 - _LARGEST_COUNT or greatest > _LARGEST_COUNT


def require_countable(count: Dim) -> None:
    """Raise unless `count`, which is computed in int64, is what it would be without wrapping."""
    if not isinstance(count, Size):
        require(abs(count) <= _LARGEST_COUNT, _TOO_LARGE)
    elif _may_overflow(count):
        sizes: Any = {var: converted(size_array(Size.of(var)), FLOAT) for var in count.variables}
        rough = sum(float(c) * math.prod(map(sizes.get, m)) for m, c in count.terms.items())
        # A wrapped count is off by a multiple of 2**64, which no rounding error comes near.
        require(abs(rough - converted(size_array(count), FLOAT)) < 2.0**63, _TOO_LARGE)


def as_dim(value: Any) -> Dim:
    """An integer, traced or not, as a polynomial; so `n + 1` and `1 + n` are one size."""
    if type(value) is int or isinstance(value, Size):
        return value
    if not isinstance(value, Array):
        try:
            return operator.index(value)
        except TypeError:
            raise DTypeError(f"a size must be an integer, not {value!r}.") from None
    if value.ndim or not is_integer(value.dtype):
        raise DTypeError(f"a size must be an integer scalar, not {value.type}.")
    return _polynomial(as_index(value), _DEEPEST_POLYNOMIAL)


def as_size(value: Any) -> Dim:
    """As `as_dim`, with a check that it is not negative."""
    dim = as_dim(value)
    require_countable(dim)
    if not is_nonnegative(dim):
        number = size_array(dim) if isinstance(dim, Size) else dim
        require(number >= 0, NEGATIVE_SIZE, number)
    return dim


def as_shape(shape: Any) -> Shape:
    """A user's shape: an integer, or a sequence of them."""
    is_scalar = isinstance(shape, int | np.integer | Size) or getattr(shape, "ndim", 1) == 0
    if not is_scalar and not hasattr(shape, "__iter__"):
        raise DTypeError(f"a shape must be an integer or a sequence of integers, not {shape!r}.")
    dims = (as_size(shape),) if is_scalar else tuple(map(as_size, shape))
    if len(dims) > 1:
        require_countable(product(dims))
    return dims


def at_least_zero(dim: Dim) -> Dim:
    if isinstance(dim, int):
        return max(dim, 0)
    return dim if is_nonnegative(dim) else mark_nonnegative(maximum(size_array(dim), 0))
