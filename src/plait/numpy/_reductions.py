"""Reductions and running totals."""

from __future__ import annotations

from typing import Any

import numpy as np

from plait.engine.base.dtypes import FLOAT32, inexact_dtype
from plait.engine.base.errors import ArgumentError, DTypeError
from plait.engine.core.array import Array, user_size
from plait.engine.core.widening import widened
from plait.engine.ir import BOOL, INDEX
from plait.engine.ir.kinds import is_complex, is_half, is_integer, is_unsigned
from plait.engine.ir.sizes import product
from plait.engine.kernel.scalars import real_dtype
from plait.engine.primitives import logic
from plait.engine.primitives.arithmetic import add, maximum, minimum, multiply
from plait.engine.primitives.conversions import converted, make_complex, stop_gradient
from plait.engine.primitives.elementary import root_of_squares
from plait.engine.primitives.kinks import squared_size
from plait.engine.primitives.reductions import Cumulative, reduce_with
from plait.engine.primitives.shapes import iota, move_axis, reshape
from plait.engine.primitives.slices import Concatenate
from plait.numpy import _arithmetic
from plait.numpy._arguments import dtype_or, is_computed, reject_out, require_elements, with_rank
from plait.numpy._creation import array, full
from plait.numpy._multiplied import Product, RunningProduct
from plait.numpy._promotion import (
    as_inexact,
    broadcast_to,
    normalize_axes,
    normalize_axis,
    to_array,
    with_dtype,
)
from plait.numpy._replay import replayed
from plait.numpy._shapes import ravel

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "max", "mean", "min", "minmax", "prod", "ptp", "std",
    "sum", "var",
]  # fmt: skip

_FOR_TRUTH_VALUES = {add: maximum, multiply: minimum}


def _mask(where: Any, x: Array) -> Array:
    mask = to_array(where)
    if mask.dtype != BOOL:
        raise DTypeError(f"where= must hold booleans, not {mask.dtype}.")
    return broadcast_to(mask, x.type.shape)


def _reduce(
    combine: Any, x: Array, axis: Any, keepdims: bool, initial: Any = None, where: Any = None
) -> Array:
    axes = normalize_axes(axis, x.ndim)
    if x.dtype == BOOL:
        combine = _FOR_TRUTH_VALUES.get(combine, combine)
    if where is not None:
        x = logic.where(_mask(where, x), x, combine.identity(x.dtype))
    if combine is multiply and axes:
        result = Product(multiply, tuple(sorted(axes)))(x)
    else:
        result = reduce_with(combine, x, axes)
    if initial is not None:
        result = combine(broadcast_to(array(initial, x.dtype), ()), result)
    if keepdims:
        return reshape(result, [1 if k in axes else n for k, n in enumerate(x.type.shape)])
    return result


def _accumulator(a: Any, dtype: Any, widen: bool = True) -> Array:
    """`a` in the dtype of its sum. Truth values, and narrow integers if `widen`, take 64 bits."""
    x = to_array(a)
    if dtype is not None:
        return array(x, dtype)
    if x.dtype == BOOL or (widen and is_integer(x.dtype) and x.dtype.itemsize < 8):
        return converted(x, np.uint64 if is_unsigned(x.dtype) else INDEX)
    return x


@replayed
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
    promote_integers: bool = True,
) -> Array:
    """The sum along `axis`, which is one axis, several, or `None` for all."""
    reject_out(out)
    return _reduce(add, _accumulator(a, dtype, promote_integers), axis, keepdims, initial, where)


@replayed
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
    promote_integers: bool = True,
) -> Array:
    """The product along `axis`. Its derivatives are right where factors are zero, too."""
    reject_out(out)
    x = _accumulator(a, dtype, promote_integers)
    return _reduce(multiply, x, axis, keepdims, initial, where)


def _extreme(combine: Any, a: Any, axis: Any, keepdims: bool, initial: Any, where: Any) -> Array:
    x = to_array(a)
    if initial is None:
        if where is not None:
            raise ArgumentError(f"the {combine.name} has no identity, so where= needs initial=.")
        for k in normalize_axes(axis, x.ndim):
            require_elements(x.type.shape[k], f"the {combine.name}", "Pass initial=.")
    if not is_complex(x.dtype):
        return _reduce(combine, x, axis, keepdims, initial, where)
    real = _reduce(combine, x.real, axis, True, None, where)
    leading = x.real == real if where is None else (x.real == real) & where
    imag = _reduce(combine, x.imag, axis, keepdims, None, leading)
    result = make_complex(reshape(real, imag.type.shape), imag)
    choose = _arithmetic.maximum if combine is maximum else _arithmetic.minimum
    return result if initial is None else choose(array(initial, x.dtype), result)


@replayed
def max(
    a: Any,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Array:
    """The greatest value along `axis`, or NaN if there is one. Ties share the derivative."""
    reject_out(out)
    return _extreme(maximum, a, axis, keepdims, initial, where)


@replayed
def min(
    a: Any,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Array:
    """The least value along `axis`, or NaN if there is one. Ties share the derivative."""
    reject_out(out)
    return _extreme(minimum, a, axis, keepdims, initial, where)


amax, amin = max, min


def minmax(
    a: Any,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> tuple[Array, Array]:
    """`min` and `max`. `initial` serves both, or is a tuple with a value for each."""
    initials = initial if isinstance(initial, tuple) else (initial, initial)
    if len(initials) != 2:
        raise ArgumentError(f"minmax takes one initial value or two, not {len(initials)}.")
    low, high = initials
    return min(a, axis, out, keepdims, low, where), max(a, axis, out, keepdims, high, where)


def ptp(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Array:
    """The greatest value less the least."""
    return max(a, axis, out, keepdims) - min(a, axis, out, keepdims)


@replayed
def all(
    a: Any, axis: Any = None, out: None = None, keepdims: bool = False, *, where: Any = None
) -> Array:
    """Whether every element along `axis` is non-zero."""
    reject_out(out)
    return _reduce(minimum, array(a, BOOL), axis, keepdims, None, where)


@replayed
def any(
    a: Any, axis: Any = None, out: None = None, keepdims: bool = False, *, where: Any = None
) -> Array:
    """Whether some element along `axis` is non-zero."""
    reject_out(out)
    return _reduce(maximum, array(a, BOOL), axis, keepdims, None, where)


def count_nonzero(a: Any, axis: Any = None, keepdims: bool = False) -> Array:
    """The number of non-zero elements along `axis`."""
    return sum(array(a, BOOL), axis, keepdims=keepdims)


def _count(x: Array, axis: Any, keepdims: bool, where: Any) -> Any:
    """The number of elements that a reduction combines, as a weak integer."""
    if where is not None:
        return sum(_mask(where, x), axis, keepdims=keepdims).with_weak_type(True)
    return user_size(product(x.type.shape[k] for k in normalize_axes(axis, x.ndim)))


def _averaged(a: Any, dtype: Any) -> tuple[Array, np.dtype]:
    """`a` in a dtype that loses nothing to the sum, and the dtype of its mean."""
    x = to_array(a)
    result = dtype_or(dtype, inexact_dtype(x.dtype))
    if not x.type.is_inexact:
        return converted(x, np.float64), result
    x = widened(x)
    return x if dtype is None else converted(x, np.promote_types(x.dtype, result)), result


@replayed
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = None,
) -> Array:
    """The average along `axis`."""
    x, dtype = _averaged(a, dtype)
    total = sum(x, axis, None, out, keepdims, None, where)
    return with_dtype(total / _count(x, axis, keepdims, where), dtype, x.weak_type)


_mean = mean


@replayed
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = None,
    mean: Any = None,
    correction: Any = None,
) -> Array:
    """The sum of squared deviations from the mean, over the count less `ddof`."""
    if correction is not None:
        if not isinstance(ddof, int) or ddof:
            raise ArgumentError("ddof and correction mean the same: give only one.")
        ddof = correction
    x, result = _averaged(a, dtype)
    deviation = x - (_mean(x, axis, keepdims=True, where=where) if mean is None else mean)
    if where is not None:  # What is left out must not put NaN in the derivative.
        deviation = logic.where(_mask(where, deviation), deviation, 0)
    squares = squared_size(deviation)
    freedom = maximum(to_array(_count(x, axis, keepdims, where) - ddof), 0)
    variance = sum(squares, axis, None, out, keepdims) / converted(freedom, squares.dtype)
    return with_dtype(variance, real_dtype(result) if dtype is None else result, x.weak_type)


@replayed
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = None,
    mean: Any = None,
    correction: Any = None,
) -> Array:
    """The root of `var`. Where that is 0, its derivative is 0, as that of `norm` is."""
    x = to_array(a)
    result = dtype_or(dtype, x.dtype)
    working = FLOAT32 if is_half(result) else dtype  # The variance may exceed float16's range.
    variance = var(
        x, axis, working, out, ddof, keepdims, where=where, mean=mean, correction=correction
    )
    root = root_of_squares(as_inexact(variance))
    return with_dtype(root, result if is_half(result) else variance.dtype, variance.weak_type)


def _position_of(combine: Any, name: str, a: Any, axis: Any, keepdims: Any) -> Array:
    whole = to_array(a)
    x, along = (ravel(whole), 0) if axis is None else (whole, normalize_axis(axis, whole.ndim))
    require_elements(x.type.shape[along], name)
    if is_computed(x):
        first = array(getattr(x.contents, name)(along, keepdims=bool(keepdims)), INDEX)
    else:
        x = stop_gradient(x)
        hit = x == _extreme(combine, x, along, True, None, None)
        hit = hit | (x != x) if x.type.is_inexact else hit
        places = logic.where(hit, iota(x.type.shape, along), minimum.identity(INDEX))
        first = _reduce(minimum, places, along, keepdims)
    return reshape(first, (1,) * whole.ndim) if keepdims and axis is None else first


def argmax(a: Any, axis: Any = None, out: None = None, keepdims: bool | None = None) -> Array:
    """The position of the first greatest value, or of the first NaN."""
    reject_out(out)
    return _position_of(maximum, "argmax", a, axis, keepdims)


def argmin(a: Any, axis: Any = None, out: None = None, keepdims: bool | None = None) -> Array:
    """The position of the first least value, or of the first NaN."""
    reject_out(out)
    return _position_of(minimum, "argmin", a, axis, keepdims)


def _running(combine: Any, x: Array, axis: Any) -> Array:
    x, axis = (ravel(x), 0) if axis is None else (x, normalize_axis(axis, x.ndim))
    if x.dtype == BOOL:
        combine = _FOR_TRUTH_VALUES[combine]
    primitive = RunningProduct(multiply) if combine is multiply else Cumulative(combine)
    return move_axis(primitive(move_axis(x, axis, x.ndim - 1)), x.ndim - 1, axis)


@replayed
def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    """The running sum along `axis`, or of all elements."""
    reject_out(out)
    return _running(add, _accumulator(a, dtype, widen=False), axis)


@replayed
def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    """The running product along `axis`, or of all elements."""
    reject_out(out)
    return _running(multiply, _accumulator(a, dtype, widen=False), axis)


def _cumulative(combine: Any, a: Any, axis: Any, dtype: Any, include_initial: bool) -> Array:
    x = _accumulator(with_rank(a, 1, "a cumulative sum or product"), dtype)
    if axis is None and x.ndim > 1:
        raise ArgumentError(f"a cumulative sum or product of {x.type} needs axis=.")
    axis = normalize_axis(axis or 0, x.ndim)
    totals = _running(combine, x, axis)
    if not include_initial:
        return totals
    shape = [1 if k == axis else n for k, n in enumerate(x.type.shape)]
    return Concatenate(axis)(full(shape, combine.identity(x.dtype), x.dtype), totals)


def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """The running sum along `axis`, which can start with the empty sum."""
    return _cumulative(add, x, axis, dtype, include_initial)


def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """The running product along `axis`, which can start with the empty product."""
    return _cumulative(multiply, x, axis, dtype, include_initial)
