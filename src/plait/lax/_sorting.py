"""Sorting several arrays together, and picking the largest elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree
from plait.numpy._promotion import to_array


def sort(operand: Any, dimension: int = -1, is_stable: bool = True, num_keys: int = 1) -> Any:
    """Sort an array, or a sequence of arrays by its first `num_keys`. The sort is always stable."""
    if not isinstance(operand, Sequence):
        return sort([operand], dimension, is_stable, num_keys)[0]
    xs = list(map(to_array, operand))
    if not 1 <= num_keys <= len(xs):
        raise ArgumentError(f"num_keys={num_keys} does not fit {len(xs)} operands.")
    if len(xs) == 1:
        return (pnp.sort(xs[0], dimension),)
    shape = xs[0].type.shape
    if not all(may_agree(x.type.shape, shape) for x in xs):
        raise ShapeError(f"sort needs operands of one shape, not {[x.type for x in xs]}.")
    xs = [conform(x, shape, "sort's operands differ") for x in xs]
    order = pnp.lexsort(xs[num_keys - 1 :: -1], dimension)
    return tuple(pnp.take_along_axis(x, order, dimension) for x in xs)


def sort_key_val(
    keys: Any, values: Any, dimension: int = -1, is_stable: bool = True
) -> tuple[Array, Array]:
    """`keys` in order, and `values` in the order of their keys."""
    return sort((keys, values), dimension)


def approx_max_k(
    operand: Any, k: Any, reduction_dimension: int = -1, recall_target: float = 0.95
) -> tuple[Array, Array]:
    """`top_k`, which meets every `recall_target`."""
    return top_k(operand, k, axis=reduction_dimension)


def approx_min_k(
    operand: Any, k: Any, reduction_dimension: int = -1, recall_target: float = 0.95
) -> tuple[Array, Array]:
    """As `approx_max_k`, for the smallest elements."""
    return pnp.top_k(operand, k, axis=reduction_dimension, mode="smallest")


def top_k(operand: Any, k: Any, *, axis: int = -1) -> tuple[Array, Array]:
    """The `k` largest elements along `axis`, and their positions. The first of equals goes first.

    Example:
        >>> [x.tolist() for x in lax.top_k(pnp.array([1, 7, 3, 7]), 3)]
        [[7, 7, 3], [1, 3, 2]]
    """
    return pnp.top_k(operand, k, axis=axis)
