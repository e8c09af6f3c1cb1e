"""Rearranging the elements and axes of one array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from plait.engine.base.errors import ArgumentError, Failure, ShapeError
from plait.engine.core.array import Array, user_size
from plait.engine.core.sizes import conform, size_array
from plait.engine.ir import Dim, Shape
from plait.engine.ir.sizes import divide_exactly, product
from plait.engine.primitives import shapes
from plait.engine.primitives.dims import as_dim, as_shape, as_size, require_countable
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.slices import Concatenate, reversed_along, slice_axis
from plait.numpy import _promotion
from plait.numpy._arguments import check_choice, quotient, require_equal, with_rank
from plait.numpy._promotion import normalize_axes, normalize_axis, to_array

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes",
    "broadcast_to", "expand_dims", "flip", "fliplr", "flipud", "matrix_transpose", "moveaxis",
    "ndim", "permute_dims", "ravel", "reshape", "roll", "rollaxis", "shape", "size", "squeeze",
    "swapaxes", "tile", "transpose",
]  # fmt: skip


def shape(a: Any) -> tuple[Any, ...]:
    """The size of each axis. One that is known only at run time is a traced integer."""
    return a.shape if hasattr(a, "shape") else to_array(a).shape


def ndim(a: Any) -> int:
    """The number of axes."""
    return a.ndim if hasattr(a, "ndim") else to_array(a).ndim


def size(a: Any, axis: Any = None) -> Any:
    """The number of elements, in all or along `axis`."""
    sizes = as_shape(shape(a))
    return user_size(product(sizes[k] for k in normalize_axes(axis, len(sizes))))


def _listed(value: Any) -> list[Any]:
    """One integer or a sequence of them, as a list."""
    return list(value) if isinstance(value, list | tuple | range) or np.ndim(value) else [value]


def _resolved(x: Array, requested: Any) -> Shape:
    """The `requested` shape, with a size in place of -1."""
    dims = [as_dim(value) for value in _listed(requested)]
    known = product(as_size(dim) for dim in dims if dim != -1)
    require_countable(known)
    if -1 not in dims:
        return tuple(dims)
    if dims.count(-1) > 1 or known == 0:
        raise ShapeError(
            f"cannot reshape {x.type} to {tuple(dims)}: the size that -1 stands for is ambiguous.",
            "Give all sizes but one, and all of them if one is 0.",
        )
    rest = divide_exactly(x.type.size, known)
    missing = quotient(x.type.size, known) if rest is None else rest
    return tuple(missing if dim == -1 else dim for dim in dims)


def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    """The same elements under another shape, in which one size may be -1."""
    x = to_array(a)
    dims = _resolved(x, shape)
    if order != "C":
        check_choice("order", order, ("C", "F"))
        return transpose(reshape(transpose(x), dims[::-1]))
    have, want = x.type.size, product(dims)
    if have != want:
        if isinstance(have, int) and isinstance(want, int):
            raise ShapeError(f"cannot reshape {x.type}, of size {have}, to the shape {shape}.")
        complaint = Failure(ShapeError, "cannot reshape an array of size {} to a shape of size {}.")
        require_equal(have, want, complaint, have, want)
        x = conform(shapes.reshape(x, (have,)), (want,), "cannot reshape")
    return shapes.reshape(x, dims)


def ravel(a: Any, order: str = "C") -> Array:
    """The elements along one axis."""
    x = to_array(a)
    return shapes.reshape(x, (x.type.size,)) if order == "C" else reshape(x, -1, order)


def transpose(a: Any, axes: Any = None) -> Array:
    """The axes in the given order, or reversed."""
    x = to_array(a)
    order = range(x.ndim)[::-1] if axes is None else normalize_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ArgumentError(f"the axes {axes} are no permutation of those of {x.type}.")
    return shapes.permute(x, order)


def permute_dims(a: Any, /, axes: Any) -> Array:
    """The axes in the given order."""
    return transpose(a, axes)


def swapaxes(a: Any, axis1: int, axis2: int) -> Array:
    """Exchange two axes."""
    x = to_array(a)
    order, i, j = list(range(x.ndim)), normalize_axis(axis1, x.ndim), normalize_axis(axis2, x.ndim)
    order[i], order[j] = j, i
    return shapes.permute(x, order)


def matrix_transpose(x: Any, /) -> Array:
    """Exchange the last two axes."""
    return swapaxes(with_rank(x, 2, "matrix_transpose"), -1, -2)


def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    """Move axes to new places; the others keep their order."""
    x = to_array(a)
    sources, places = normalize_axes(source, x.ndim), normalize_axes(destination, x.ndim)
    if len(sources) != len(places):
        raise ArgumentError(f"cannot move the axes {source} to {destination}: their counts differ.")
    moved = dict(zip(places, sources, strict=True))
    others = (axis for axis in range(x.ndim) if axis not in sources)
    return shapes.permute(x, [moved[k] if k in moved else next(others) for k in range(x.ndim)])


def rollaxis(a: Any, axis: int, start: int = 0) -> Array:
    """Move `axis` to just before the axis `start`."""
    x = to_array(a)
    source = normalize_axis(axis, x.ndim)
    before = start if start == x.ndim else normalize_axis(start, x.ndim)
    return shapes.move_axis(x, source, before - (before > source))


def squeeze(a: Any, axis: Any = None) -> Array:
    """Remove axes of size 1. A run-time size goes only if `axis` names it."""
    x = to_array(a)
    dims = x.type.shape
    axes = [k for k in normalize_axes(axis, x.ndim) if axis is not None or dims[k] == 1]
    if any(isinstance(dims[k], int) and dims[k] != 1 for k in axes):
        raise ShapeError(f"cannot squeeze axis {axis} of {x.type}: its size is not 1.")
    x = conform(x, tuple(1 if k in axes else n for k, n in enumerate(dims)), "cannot squeeze")
    return shapes.reshape(x, [n for k, n in enumerate(dims) if k not in axes])


def expand_dims(a: Any, axis: Any = 0) -> Array:
    """Insert axes of size 1, at these places of the result."""
    x, places = to_array(a), _listed(axis)
    rank, dims = x.ndim + len(places), iter(x.type.shape)
    new = normalize_axes(places, rank)
    return shapes.reshape(x, [1 if k in new else next(dims) for k in range(rank)])


def _padded(arrays: tuple[Any, ...], *forms: Callable[..., Shape]) -> Any:
    """Each array, reshaped by the form for its rank if there is one."""
    results = [
        shapes.reshape(x, forms[x.ndim](*x.type.shape)) if x.ndim < len(forms) else x
        for x in map(to_array, arrays)
    ]
    return results[0] if len(results) == 1 else results


def atleast_1d(*arys: Any) -> Any:
    """Each argument with one axis or more."""
    return _padded(arys, lambda: (1,))


def atleast_2d(*arys: Any) -> Any:
    """Each argument with two axes or more."""
    return _padded(arys, lambda: (1, 1), lambda n: (1, n))


def atleast_3d(*arys: Any) -> Any:
    """Each argument with three axes or more."""
    return _padded(arys, lambda: (1, 1, 1), lambda n: (1, n, 1), lambda m, n: (m, n, 1))


def broadcast_shapes(*shapes: Any) -> tuple[Any, ...]:
    """The shape to which all of these broadcast."""
    return tuple(map(user_size, _promotion.broadcast_shapes(*map(as_shape, shapes))))


def broadcast_to(array: Any, shape: Any) -> Array:
    """Repeat along new axes and those of size 1."""
    return _promotion.broadcast_to(to_array(array), as_shape(shape))


def broadcast_arrays(*args: Any) -> list[Array]:
    """The arrays under their common shape."""
    return _promotion.broadcast_together([to_array(x) for x in args])


def flip(m: Any, axis: Any = None) -> Array:
    """Reverse the order of the elements along `axis`, or along all axes."""
    x = to_array(m)
    for k in normalize_axes(axis, x.ndim):
        x = reversed_along(x, k)
    return x


def fliplr(m: Any) -> Array:
    """Reverse the second axis."""
    return flip(with_rank(m, 2, "fliplr"), 1)


def flipud(m: Any) -> Array:
    """Reverse the first axis."""
    return flip(with_rank(m, 1, "flipud"), 0)


def _rolled(x: Array, shift: Dim, axis: int) -> Array:
    n = x.type.shape[axis]
    if n == 0 or shift == 0:
        return x
    if isinstance(shift, int) and isinstance(n, int):
        cut = -shift % n
        return Concatenate(axis)(slice_axis(x, axis, cut, n - cut), slice_axis(x, axis, 0, cut))
    sources = (shapes.Iota(n)() - size_array(shift) % size_array(n)) % size_array(n)
    return shapes.move_axis(gather(shapes.move_axis(x, axis, 0), sources), 0, axis)


def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    """Shift the elements along `axis`; those that leave at one end enter at the other."""
    x, shifts = to_array(a), _listed(shift)
    if axis is None:
        return shapes.reshape(roll(ravel(x), shifts, 0), x.type.shape)
    axes = _listed(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ArgumentError(f"cannot pair {len(shifts)} shifts with {len(axes)} axes.")
    for k in range(len(axes) if len(shifts) == 1 else len(shifts)):
        x = _rolled(x, as_dim(shifts[k % len(shifts)]), normalize_axis(axes[k % len(axes)], x.ndim))
    return x


def tile(A: Any, reps: Any) -> Array:
    """Copies of `A` side by side, `reps` of them along each axis."""
    x, counts = to_array(A), as_shape(reps)
    rank = max(x.ndim, len(counts))
    dims, counts = ((1,) * (rank - len(s)) + s for s in (x.type.shape, counts))
    pairs = list(zip(counts, dims, strict=True))
    require_countable(product(counts) * x.type.size)
    spread = shapes.broadcast(
        shapes.reshape(x, dims), [n for pair in pairs for n in pair], range(1, 2 * rank, 2)
    )
    return shapes.reshape(spread, [count * n for count, n in pairs])
