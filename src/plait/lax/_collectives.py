"""Reductions over the examples of a `vmap` that has an `axis_name`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait.api.vmap import named_axes
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array, user_size
from plait.engine.ir import BOOL, INDEX, Dim
from plait.engine.primitives.arithmetic import add, maximum, minimum
from plait.engine.primitives.collectives import AcrossExamples
from plait.engine.primitives.conversions import converted


def _names(axis_name: Any) -> Sequence[Any]:
    return axis_name if isinstance(axis_name, tuple | list) else [axis_name]


def _across(combine: Any, tree: Any, axis_name: Any) -> Any:
    def reduced(leaf: Any) -> Array:
        x = as_array(leaf)
        x = converted(x, INDEX) if x.dtype == BOOL and combine == add else x
        for name in _names(axis_name):
            x = AcrossExamples(combine)(x, named_axes(name)[0]).with_weak_type(x.weak_type)
        return x

    return pytrees.map_leaves(reduced, tree)


def axis_index(axis_name: Any) -> Array:
    """The number of this example of the `vmap` that has the name, or among those of several."""
    first, *others = _names(axis_name)
    index = named_axes(first)[0]
    for example, count in map(named_axes, others):
        index = index * user_size(count) + example
    return converted(index, np.int32)


def axis_size(axis_name: Any) -> Any:
    """The number of examples of the `vmap` that has the name, or of several."""
    count: Dim = 1
    for name in _names(axis_name):
        count = count * named_axes(name)[1]
    return user_size(count)


def psum(x: Any, axis_name: Any) -> Any:
    """The sum of the pytree `x` over the examples of the `vmap` that has the name, or of several.

    Example:
        >>> share = plait.vmap(lambda x: x / lax.psum(x, "batch"), axis_name="batch")
        >>> share(pnp.array([1.0, 3.0])).tolist()
        [0.25, 0.75]
    """
    return _across(add, x, axis_name)


def pmean(x: Any, axis_name: Any) -> Any:
    """As `psum`, for the mean."""
    return pytrees.map_leaves(lambda total: total / axis_size(axis_name), psum(x, axis_name))


def pmax(x: Any, axis_name: Any) -> Any:
    """As `psum`, for the maximum. It has no derivative inside the `vmap`."""
    return _across(maximum, x, axis_name)


def pmin(x: Any, axis_name: Any) -> Any:
    """As `psum`, for the minimum. It has no derivative inside the `vmap`."""
    return _across(minimum, x, axis_name)
