"""Checks and small building blocks that the routines share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, DTypeError, Failure, ShapeError
from plait.engine.control.loops.staging import loop
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree
from plait.engine.ir import Shape
from plait.engine.ir.kinds import is_complex, is_integer_or_bool
from plait.engine.primitives.checks import require
from plait.engine.primitives.conversions import stop_gradient
from plait.engine.primitives.dims import as_index
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.shapes import full, iota, move_axis, reshape
from plait.engine.primitives.slices import Concatenate
from plait.numpy._promotion import normalize_axis, promote_dtypes, to_array

_LONGEST_UNROLLED = 32


def demand(
    holds: Any, cause: str, *values: Any, remedy: str = "", kind: Any = ArgumentError
) -> None:
    """Raise unless all of `holds` is true, now or at run time. `cause` formats the integers."""
    if isinstance(holds, Array):
        holds = pnp.all(holds) if holds.ndim else holds
        holds = bool(holds) if holds.is_known() and not values else holds
    require(holds, Failure(kind, cause, remedy), *values)


def of_rank(x: Any, name: str, *ranks: int) -> Array:
    array = to_array(x)
    if array.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ShapeError(f"{name} must have {wanted} dimensions, but is {array.type}.")
    return array


def with_shape(x: Any, shape: Shape, name: str) -> Array:
    array = to_array(x)
    if not may_agree(array.type.shape, shape):
        raise ShapeError(f"{name} must have the shape {shape}, but is {array.type}.")
    return conform(array, shape, f"{name} has the wrong size")


def as_real(x: Any, name: str) -> Array:
    array = to_array(x)
    if is_complex(array.dtype):
        raise DTypeError(f"{name} must be real, but is {array.type}.")
    return array


def as_indices(x: Any, name: str) -> Array:
    array = to_array(x)
    if not is_integer_or_bool(array.dtype) and array.type.size != 0:  # An empty list is floating.
        raise DTypeError(f"{name} must hold integers, but is {array.type}.")
    return as_index(array)


def comparable(*values: Any) -> list[Array]:
    """The values in one dtype. A Python integer does not narrow, as it might wrap around."""
    arrays = map(to_array, values)
    return promote_dtypes(*(x.with_weak_type(x.weak_type and x.type.is_inexact) for x in arrays))


def flat(x: Any) -> Array:
    array = to_array(x)
    return reshape(array, (array.type.size,))


def along(x: Any, axis: Any) -> tuple[Array, int]:
    """The array and the position of `axis` in it. `None` is the only axis of the flat array."""
    array = flat(x) if axis is None else to_array(x)
    return array, 0 if axis is None else normalize_axis(axis, array.ndim)


def positions(x: Array, axis: int = 0) -> Array:
    return iota((x.type.shape[axis],))


def pick(x: Array, indices: Array, axis: int = 0) -> Array:
    """`take`, for a vector of indices that is known to be in range."""
    return move_axis(gather(move_axis(x, axis, 0), indices), 0, axis)


def never_empty(x: Array, value: Any = 0, axis: int = 0) -> Array:
    """`x`, followed by `value` if it could be empty, so that position 0 can be read."""
    if isinstance(length := x.type.shape[axis], int) and length:
        return x
    shape = [1 if a == axis else dim for a, dim in enumerate(x.type.shape)]
    return Concatenate(axis)(x, full(x.type.with_shape(shape), value))


def between(low: Array, high: Array, share: Array) -> Array:
    """Linear interpolation that is exact at both ends, also next to an infinity."""
    finite = pnp.isfinite(high - low)
    gap, fixed = pnp.where(finite, high - low, 0), stop_gradient(share)
    usual = pnp.where(share < 0.5, low + gap * share, high - gap * (1 - share))
    return pnp.where(finite | (share == 0) | (share == 1), usual, low * (1 - fixed) + high * fixed)


def fold(
    step: Callable[[Array, Array], Array], total: Array, rows: Array, unroll: bool = True
) -> Array:
    """`total = step(total, row)` for each row. Short loops are written out, so that they fuse."""
    length = rows.type.shape[0]
    if not (unroll and isinstance(length, int) and length <= _LONGEST_UNROLLED):
        outcome = loop(lambda _, c, row: ([step(*c, *row)], (), ()), length, [total], [rows])
        return outcome.carries[0]
    for k in range(length):
        total = step(total, rows[k])
    return total
