"""Functions that choose elements, by position or by condition."""

from __future__ import annotations

from typing import Any

from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array
from plait.engine.ir import BOOL, INDEX
from plait.engine.primitives import logic
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.reductions import reduce_sum
from plait.engine.primitives.shapes import Iota, reshape
from plait.numpy._access import read, write
from plait.numpy._arguments import refuse_in_place, reject_out, with_rank
from plait.numpy._joining import stack
from plait.numpy._promotion import broadcast_together, normalize_axis, promote_dtypes, to_array
from plait.numpy._replay import replayed
from plait.numpy._selections import integer_index, true_positions, unravelled
from plait.numpy._shapes import atleast_1d, ravel

__all__ = [
    "argwhere", "flatnonzero", "nonzero", "put_along_axis", "select", "take", "take_along_axis",
    "where",
]  # fmt: skip


@replayed
def where(
    condition: Any, x: Any = None, y: Any = None, /, *, size: Any = None, fill_value: Any = None
) -> Any:
    """`x` where the condition holds and `y` elsewhere. Without them, as `nonzero`."""
    if x is None and y is None:
        return nonzero(condition, size=size, fill_value=fill_value)
    if x is None or y is None or size is not None or fill_value is not None:
        raise ArgumentError("where takes either both of x and y, or size and fill_value.")
    operands = [converted(to_array(condition), BOOL), *promote_dtypes(x, y)]
    return logic.where(*broadcast_together(operands, keep_scalars=True))


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    """The choice of the first condition that holds, or `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ArgumentError(
            "select needs one choice for each condition, and at least one; it got "
            f"{len(condlist)} conditions and {len(choicelist)} choices."
        )
    *choices, result = promote_dtypes(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result


def nonzero(a: Any, *, size: Any = None, fill_value: Any = None) -> tuple[Array, ...]:
    """The indices of the non-zero elements, one array for each axis.

    Their number is a run-time size, unless `size` cuts them or pads them with `fill_value`.

    >>> plait.jit(lambda x: pnp.nonzero(x > 0)[0])(np.array([1.0, -2.0, 3.0]))
    Array([0, 2], dtype=int64)
    """
    mask = converted(with_rank(a, 1, "nonzero"), BOOL)
    count = None if size is None else as_size(size)
    indices = unravelled(true_positions(mask, count), mask.type.shape)
    if count is None or fill_value is None:
        return tuple(indices)
    fills = fill_value if isinstance(fill_value, tuple | list) else [fill_value] * mask.ndim
    if len(fills) != mask.ndim:
        raise ArgumentError(f"fill_value must be a scalar, or one for each axis of {mask.type}.")
    found = Iota(count)() < reduce_sum(converted(ravel(mask), INDEX), [0])
    return tuple(where(found, index, fill) for index, fill in zip(indices, fills, strict=True))


def flatnonzero(a: Any, *, size: Any = None, fill_value: Any = None) -> Array:
    """The flat positions of the non-zero elements."""
    return nonzero(ravel(a), size=size, fill_value=fill_value)[0]


def argwhere(a: Any, *, size: Any = None, fill_value: Any = None) -> Array:
    """The indices of the non-zero elements, one row for each."""
    x = to_array(a)
    rows = stack(nonzero(atleast_1d(x), size=size, fill_value=fill_value), axis=1)
    return rows if x.ndim else rows[:, :0]


def _flat_or_axis(a: Any, axis: Any) -> tuple[Array, int]:
    x = to_array(a)
    return (ravel(x), 0) if axis is None else (x, normalize_axis(axis, x.ndim))


def take(
    a: Any,
    indices: Any,
    axis: int | None = None,
    out: None = None,
    mode: Any = None,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    fill_value: Any = None,
) -> Array:
    """The elements at `indices` along `axis`. Out of range is an error, unless `mode` allows it."""
    reject_out(out)
    x, axis = _flat_or_axis(a, axis)
    is_boolean = not isinstance(indices, list | tuple) and to_array(indices).dtype == BOOL
    index = (*[slice(None)] * axis, integer_index(indices * 1 if is_boolean else indices))
    return read(x, index, mode, fill_value, wraps=mode != "clip")


def _along_axis(x: Array, indices: Any, axis: int) -> tuple[Array, ...]:
    """The index that takes `indices` along `axis`, and every position along the other axes."""
    chosen = integer_index(indices)
    if chosen.ndim != x.ndim:
        raise ShapeError(f"the indices {chosen.type} must have as many axes as the array {x.type}.")
    return tuple(
        chosen if k == axis else reshape(Iota(n)(), (n, *[1] * (x.ndim - 1 - k)))
        for k, n in enumerate(x.type.shape)
    )


def take_along_axis(
    arr: Any,
    indices: Any,
    axis: int | None = -1,
    mode: Any = None,
    fill_value: Any = None,
    *,
    wrap_negative_indices: bool = True,
) -> Array:
    """From each line along `axis`, the elements at that line's `indices`."""
    x, axis = _flat_or_axis(arr, axis)
    return read(x, _along_axis(x, indices, axis), mode, fill_value, wrap_negative_indices)


def put_along_axis(
    arr: Any, indices: Any, values: Any, axis: int | None, inplace: bool = True, *, mode: Any = None
) -> Array:
    """A copy with `values` at the places that `take_along_axis` reads. Needs `inplace=False`."""
    refuse_in_place("put_along_axis", inplace)
    whole = to_array(arr)
    x, axis = _flat_or_axis(whole, axis)
    return reshape(write(x, _along_axis(x, indices, axis), values, mode=mode), whole.type.shape)
