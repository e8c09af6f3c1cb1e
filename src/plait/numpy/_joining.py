"""Joining and splitting arrays."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from plait.engine.base.dtypes import canonical_dtype
from plait.engine.base.errors import ArgumentError, Failure, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree, size_array
from plait.engine.ir import Dim, Shape
from plait.engine.ir.sizes import divide_exactly
from plait.engine.primitives.arithmetic import minimum
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.shapes import move_axis, reshape, without
from plait.engine.primitives.slices import Concatenate, slice_axis
from plait.numpy._arguments import (
    counted,
    quotient,
    reject_out,
    require_equal,
    with_rank,
)
from plait.numpy._promotion import normalize_axis, promote_dtypes, to_array
from plait.numpy._selections import span_of
from plait.numpy._shapes import atleast_1d, atleast_2d, atleast_3d, moveaxis, ravel

__all__ = [
    "array_split", "column_stack", "concat", "concatenate", "dsplit", "dstack", "hsplit", "hstack",
    "split", "stack", "unstack", "vsplit", "vstack",
]  # fmt: skip


def _operands(arrays: Any, dtype: Any, purpose: str) -> list[Array]:
    values = list(arrays)
    if not values:
        raise ArgumentError(f"{purpose} needs at least one array.")
    if dtype is None:
        return promote_dtypes(*values)
    return [converted(to_array(x), canonical_dtype(dtype)) for x in values]


def _agreed(shapes: Sequence[Shape], arrays: Sequence[Array], purpose: str, rule: str) -> Shape:
    """The one shape that `shapes` must all be, with static sizes where any has them."""
    common = shapes[0]
    for shape, x in zip(shapes, arrays, strict=True):
        if shape != common:
            if not may_agree(shape, common):
                raise ShapeError(f"cannot {purpose} {arrays[0].type} and {x.type}.", rule)
            common = tuple(n if type(n) is int else m for m, n in zip(common, shape, strict=True))
    return common


def _inserted(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis:])


def concatenate(arrays: Any, axis: int | None = 0, dtype: Any = None) -> Array:
    """Join along an existing axis, or flattened if `axis` is `None`."""
    if isinstance(arrays, Array | np.ndarray) and axis is not None:
        x = with_rank(arrays, 2, "concatenate")
        axis = normalize_axis(axis, x.ndim - 1)
        dims = x.type.shape
        joined = _inserted(without(dims[1:], axis), axis, dims[0] * dims[axis + 1])
        return _operands([reshape(move_axis(x, 0, axis), joined)], dtype, "concatenate")[0]
    parts = _operands(arrays, dtype, "concatenate")
    if axis is None:
        parts, axis = [ravel(x) for x in parts], 0
    if any(x.ndim != parts[0].ndim or not x.ndim for x in parts):
        raise ShapeError(
            f"cannot concatenate {', '.join(dict.fromkeys(str(x.type) for x in parts))}.",
            "All must have the same number of axes, and at least one. Use stack for scalars.",
        )
    axis = normalize_axis(axis, parts[0].ndim)
    rule = f"All axes but axis {axis} must have equal sizes."
    rest = _agreed([without(x.type.shape, axis) for x in parts], parts, "concatenate", rule)
    parts = [
        conform(x, _inserted(rest, axis, x.type.shape[axis]), "cannot concatenate") for x in parts
    ]
    return Concatenate(axis)(*parts) if len(parts) > 1 else parts[0]


def concat(arrays: Any, /, *, axis: int | None = 0) -> Array:
    """Join along an existing axis."""
    return concatenate(arrays, axis)


def stack(arrays: Any, axis: int = 0, out: None = None, dtype: Any = None) -> Array:
    """Join arrays of one shape along a new axis."""
    reject_out(out)
    if isinstance(arrays, Array | np.ndarray):
        return moveaxis(_operands([arrays], dtype, "stack")[0], 0, axis)
    parts = _operands(arrays, dtype, "stack")
    shape = _agreed([x.type.shape for x in parts], parts, "stack", "All must have one shape.")
    axis = normalize_axis(axis, len(shape) + 1)
    rows = [reshape(conform(x, shape, "cannot stack"), _inserted(shape, axis, 1)) for x in parts]
    return Concatenate(axis)(*rows) if len(rows) > 1 else rows[0]


def vstack(tup: Any, dtype: Any = None) -> Array:
    """Join along the first axis; vectors become rows."""
    return concatenate(map(atleast_2d, tup), 0, dtype)


def hstack(tup: Any, dtype: Any = None) -> Array:
    """Join along the second axis, or vectors end to end."""
    parts = [atleast_1d(x) for x in tup]
    return concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0, dtype)


def dstack(tup: Any, dtype: Any = None) -> Array:
    """Join along the third axis."""
    return concatenate(map(atleast_3d, tup), 2, dtype)


def column_stack(tup: Any) -> Array:
    """Join along the second axis; vectors become columns."""
    parts = [to_array(x) for x in tup]
    return concatenate([x if x.ndim > 1 else reshape(x, (x.type.size, 1)) for x in parts], 1)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The slices along `axis`."""
    return tuple(moveaxis(with_rank(x, 1, "unstack"), axis, 0))


def _sections(x: Array, count: int, axis: int, equal: bool) -> list[Array]:
    if count <= 0:
        raise ArgumentError(f"cannot split an array into {count} sections.")
    n = x.type.shape[axis]
    exact = divide_exactly(n, count)
    length = quotient(n, count) if exact is None else exact
    if equal:
        cause = f"an axis of size {{}} does not split into {count} equal sections."
        require_equal(n, length * count, Failure(ShapeError, cause, "Use array_split."), n)
    spare = 0 if equal else n - length * count
    longer = [
        min(spare, k) if isinstance(spare, int) else counted(minimum(size_array(spare), k))
        for k in range(count + 1)
    ]
    edges = [k * length + extra for k, extra in enumerate(longer)]
    return [slice_axis(x, axis, start, stop - start) for start, stop in pairwise(edges)]


def _split(ary: Any, cuts: Any, axis: int, equal: bool) -> list[Array]:
    x = to_array(ary)
    axis = normalize_axis(axis, x.ndim)
    if not isinstance(cuts, list | tuple) and np.ndim(cuts) == 0:
        return _sections(x, range(cuts).stop, axis, equal)
    spans = (span_of(slice(*ends), x.type.shape[axis]) for ends in pairwise([None, *cuts, None]))
    return [slice_axis(x, axis, *span) for span in spans]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Cut into a number of equal sections, or at positions, which may be traced."""
    return _split(ary, indices_or_sections, axis, equal=True)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """As `split`, but the first sections may be longer by one."""
    return _split(ary, indices_or_sections, axis, equal=False)


def vsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split the first axis."""
    return split(ary, indices_or_sections, 0)


def hsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split the second axis, or a vector."""
    x = to_array(ary)
    return split(x, indices_or_sections, 1 if x.ndim > 1 else 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    """Split the third axis."""
    return split(ary, indices_or_sections, 2)
