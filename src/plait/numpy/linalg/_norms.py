"""Norms and condition numbers."""

from __future__ import annotations

import math
import numbers
from typing import Any

from plait import numpy as pnp
from plait.engine.base.errors import ArgumentError, AxisError, ShapeError
from plait.engine.base.state import state
from plait.engine.core.array import Array
from plait.engine.core.derivatives import Dual
from plait.engine.primitives.arithmetic import absolute
from plait.engine.primitives.elementary import root_of_squares
from plait.engine.primitives.kinks import nonzero, squared_size
from plait.engine.primitives.logic import equal, where
from plait.engine.primitives.reductions import reduce_sum
from plait.engine.primitives.shapes import reshape
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import normalize_axes, promote_dtypes
from plait.numpy._replay import replayed
from plait.numpy._widening import in_float32
from plait.numpy.linalg._arguments import matrices, square
from plait.numpy.linalg._factorizations import svdvals
from plait.numpy.linalg._solving import inv

_MATRIX_ORDERS = (None, "fro", "f", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def _length(x: Array, axes: tuple[int, ...], keepdims: bool = False) -> Array:
    """The root comes last, so that a power or an even function of the result can see it."""
    return root_of_squares(pnp.sum(squared_size(x), axes, keepdims=keepdims))


def _vector_norm(x: Array, order: Any, axes: tuple[int, ...]) -> Array:
    if not isinstance(order, numbers.Real):
        raise ArgumentError(f"the order of a vector norm must be a Python number, not {order!r}.")
    sizes = absolute(x)
    if order == math.inf:
        return pnp.max(sizes, axis=axes, initial=0)
    if order == -math.inf:
        return pnp.min(sizes, axis=axes)
    if order in (0, 1):
        return reduce_sum(sizes if order else (x != 0).astype(sizes.dtype), axes)
    total = reduce_sum(sizes ** float(order), axes)
    root = 1 / float(order)
    if root < 0:
        return total**root
    # At the origin it takes its derivatives from the 2-norm. The total may also underflow.
    length = _length(x, axes)
    return where(equal(total, 0), where(equal(length, 0), length, 0), nonzero(total) ** root)


def _matrix_norm(x: Array, order: Any, axes: tuple[int, ...]) -> Array:
    check_choice("the order of a matrix norm", order, _MATRIX_ORDERS)
    x = pnp.moveaxis(x, axes, (-2, -1))
    if order == "nuc":
        return pnp.sum(svdvals(x), axis=-1)
    values = svdvals(x) if abs(order) == 2 else pnp.sum(abs(x), axis=-2 if abs(order) == 1 else -1)
    return pnp.max(values, axis=-1, initial=0) if order > 0 else pnp.min(values, axis=-1)


def _reduced(measure: Any, x: Any, order: Any, axis: Any, keepdims: bool) -> Array:
    (x,) = promote_dtypes(x, inexact=True)
    axes = normalize_axes(axis, x.ndim)
    if order is None or order in (("fro", "f") if measure is _matrix_norm else (2,)):
        if isinstance(x, Dual) and x.owner is state.trace:  # `norm(x) * norm(x)` is a square.
            return x.owner.shared(_length, x, axes, keepdims)
        return _length(x, axes, keepdims)
    result = measure(x, order, axes)
    kept = [1 if axis in axes else n for axis, n in enumerate(x.type.shape)]
    return reshape(result, kept) if keepdims else result


@replayed
@in_float32
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """A norm of vectors or matrices, as in NumPy. The gradient of the 2-norm at zero is zero."""
    (x,) = promote_dtypes(x, inexact=True)
    count = len(normalize_axes(axis, x.ndim))
    if count not in (1, 2) and not (axis is None and ord is None):
        raise AxisError(
            f"norm measures vectors or matrices, not {count} axes of {x.type}.",
            "Give one or two axes, or use vector_norm.",
        )
    return _reduced(_matrix_norm if count == 2 else _vector_norm, x, ord, axis, keepdims)


@in_float32
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    """The norm of the entries along any axes, by default all of them."""
    return _reduced(_vector_norm, x, ord, axis, keepdims)


@in_float32
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """The norm of each matrix."""
    return _reduced(_matrix_norm, matrices("matrix_norm", x), ord, (-2, -1), keepdims)


@in_float32
def cond(x: Any, p: Any = None) -> Array:
    """The condition number in the norm of order `p`, by default 2; inf for a singular matrix."""
    x = matrices("cond", x)
    if 0 in x.type.shape[-2:]:
        raise ShapeError(f"the empty matrix {x.type} has no condition number.")
    if check_choice("p", p, _MATRIX_ORDERS) in (None, 2, -2):
        s = svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        ratio = matrix_norm(x, ord=p) * matrix_norm(inv(square("cond", x)), ord=p)
    singular = pnp.isnan(ratio) & ~pnp.any(pnp.isnan(x), axis=(-2, -1))
    return pnp.where(singular, math.inf, ratio)
