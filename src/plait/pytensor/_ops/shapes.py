"""Ops that make arrays, or read or change their shape."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import Failure, ShapeError
from plait.engine.core.array import Array, as_array
from plait.engine.core.sizes import conform, size_array
from plait.engine.core.traces import mark_nonnegative
from plait.engine.ir import INDEX, ArrayType, Dim, Size
from plait.engine.ir.sizes import is_nonnegative, product
from plait.engine.primitives.checks import require
from plait.engine.primitives.dims import as_dim, as_shape, as_size
from plait.engine.primitives.shapes import permute, reshape, zeros
from plait.engine.primitives.slices import Concatenate, slice_axis
from plait.numpy._promotion import broadcast_to, normalize_axis
from plait.pytensor._rules import Site, translate_plainly, translates
from plait.pytensor._values import cast, dims, elements, is_array

translate_plainly(
    dict.fromkeys(["CpuContiguous", "ScalarFromTensor", "TensorFromScalar"], as_array)
)


@translates("TypeCastingOp", "ViewOp", takes_handles=True)
def identity(site: Site, x: Any) -> Any:
    return [x]


@translates("DeepCopyOp", takes_handles=True)
def deep_copy(site: Site, x: Any) -> Any:
    """The arrays that a program returns never share memory with anything else."""
    return x if is_array(site.node.inputs[0]) else site.perform(x)


def static_axis(site: Site, axis: Any, ndim: int) -> int:
    """An axis that is an attribute of the Op or, in some versions of PyTensor, an input."""
    return normalize_axis(site.op.axis if axis is None else int(axis), ndim)


@translates("DimShuffle")
def shuffle(site: Site, x: Array) -> Array:
    order, shape = site.op.new_order, x.type.shape
    kept = [axis for axis in order if axis != "x"]
    dropped = [axis for axis in range(x.ndim) if axis not in kept]
    ones = tuple(1 if axis in dropped else dim for axis, dim in enumerate(shape))
    x = permute(conform(x, ones, "cannot drop an axis"), [*kept, *dropped])
    return reshape(x, [1 if axis == "x" else shape[axis] for axis in order])


@translates("MakeVector")
def make_vector(site: Site, *scalars: Array) -> Array:
    if not scalars:
        return zeros(ArrayType((0,), site.dtype))
    return Concatenate(0)(*(reshape(cast(x, site.dtype), (1,)) for x in scalars))


@translates("Shape")
def shape_of(site: Site, x: Array) -> Array:
    return make_vector(site, *map(size_array, x.type.shape))


@translates("Shape_i")
def extent(site: Site, x: Array) -> Array:
    return size_array(x.type.shape[site.op.i])


_NOT_AS_SPECIFIED = Failure(AssertionError, "SpecifyShape: axis {} has size {}, expected {}.")


@translates("SpecifyShape")
def specify_shape(site: Site, x: Array, *sizes: Array | None) -> Array:
    shape = list(x.type.shape)
    for axis, size in enumerate(sizes):
        if size is not None and (expected := as_dim(size)) != shape[axis]:
            pair = size_array(shape[axis]), size_array(expected)
            require(pair[0] == pair[1], _NOT_AS_SPECIFIED, axis, *pair)
            shape[axis] = expected if isinstance(shape[axis], Size) else shape[axis]
    return conform(x, tuple(shape))


def _resolved(total: Dim, shape: list[Dim]) -> list[Dim]:
    """`shape`, in which a run-time size may turn out to be the -1 that stands for the rest."""
    doubtful = [isinstance(dim, Size) and not is_nonnegative(dim) for dim in shape]
    if not any(doubtful) or -1 in shape:
        return shape
    rest = size_array(total) // pnp.maximum(-size_array(product(shape)), 1)
    return [
        mark_nonnegative(pnp.where(size_array(dim) < 0, rest, size_array(dim))) if doubt else dim
        for dim, doubt in zip(shape, doubtful, strict=True)
    ]


@translates("Reshape")
def reshape_to(site: Site, x: Array, shape: Array) -> Array:
    shape = conform(shape, (site.op.ndim,), "the new shape has the wrong length")
    return pnp.reshape(x, _resolved(x.type.size, dims(shape)))


@translates("JoinDims")
def join_dims(site: Site, x: Array) -> Array:
    shape, start, stop = x.type.shape, site.op.start_axis, site.op.start_axis + site.op.n_axes
    return reshape(x, (*shape[:start], product(shape[start:stop]), *shape[stop:]))


@translates("SplitDims")
def split_dims(site: Site, x: Array, parts: Array) -> Array:
    shape, axis = x.type.shape, site.op.axis
    return pnp.reshape(x, (*shape[:axis], *_resolved(shape[axis], dims(parts)), *shape[axis + 1 :]))


@translates("Alloc")
def allocate(site: Site, value: Array, *shape: Array) -> Array:
    return broadcast_to(value, as_shape(shape))


@translates("AllocEmpty")
def allocate_empty(site: Site, *shape: Array) -> Array:
    return zeros(ArrayType(as_shape(shape), site.dtype))


@translates("ARange")
def arange(site: Site, start: Array, stop: Array, step: Array) -> Array:
    return pnp.arange(start, stop, step, site.dtype)


@translates("Eye")
def eye(site: Site, rows: Array, columns: Array, offset: Array) -> Array:
    return pnp.arange(as_size(rows))[:, None] + cast(offset, INDEX) == pnp.arange(as_size(columns))


@translates("Join")
def join(site: Site, *parts: Array) -> Array:
    axis, parts = (None, parts) if hasattr(site.op, "axis") else (parts[0], parts[1:])
    arrays = [cast(x, site.dtype) for x in parts]
    return pnp.concatenate(arrays, static_axis(site, axis, parts[0].ndim))


_WRONG_TOTAL = Failure(ShapeError, "the sizes of a split sum to {}, but the axis has size {}.")


@translates("Split")
def split(site: Site, x: Array, *operands: Array) -> list[Array]:
    axis = static_axis(site, operands[0] if len(operands) > 1 else None, x.ndim)
    given = conform(operands[-1], (site.op.len_splits,), "a split has the wrong number of sizes")
    lengths = list(map(as_size, elements(given)))
    *starts, total = accumulate(lengths, initial=0)
    if total != x.type.shape[axis]:
        pair = size_array(total), size_array(x.type.shape[axis])
        require(pair[0] == pair[1], _WRONG_TOTAL, *pair)
    return [slice_axis(x, axis, *span) for span in zip(starts, lengths, strict=True)]
