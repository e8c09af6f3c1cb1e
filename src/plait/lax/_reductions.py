"""Reductions, over axes or over windows, and running totals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import plait.numpy as pnp
from plait.api.signatures import arrays_of, matching, require_structure
from plait.api.vmap import vmap
from plait.engine.base.errors import ShapeError
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree
from plait.engine.core.traces import stage
from plait.engine.ir import BOOL, Program
from plait.engine.ir.sizes import product
from plait.engine.primitives.arithmetic import add, maximum, minimum, multiply
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_shape
from plait.engine.primitives.logic import bitwise_and, bitwise_or
from plait.engine.primitives.precision import sum_dtype
from plait.engine.primitives.reductions import Cumulative, reduce_with
from plait.engine.primitives.shapes import broadcast, move_axis, permute, reshape
from plait.lax._elementwise import convert_element_type
from plait.lax._loops import associative_scan, scan
from plait.lax._windows import padded_windows
from plait.numpy._promotion import normalize_axes, normalize_axis, to_array, with_dtype
from plait.numpy._widening import in_float32


def _fold(combine: Any, x: Array, axes: Sequence[int]) -> Array:
    if combine == multiply and x.type.is_inexact:
        return pnp.prod(x, tuple(axes))
    return reduce_with(combine, x, axes)


def _known_combination(program: Program) -> Any:
    """The primitive that `program` applies to its two inputs, if `Reduce` can fold with it."""
    if len(program.equations) != 1 or len(program.inputs) != 2:
        return None
    (equation,) = program.equations
    if set(equation.operands) != set(program.inputs) or equation.results != program.outputs:
        return None
    if equation.results[0].type.dtype == BOOL:
        return {bitwise_and: minimum, bitwise_or: maximum}.get(equation.operation)
    return equation.operation if equation.operation in (add, multiply, maximum, minimum) else None


def _operands(operands: Any, init_values: Any) -> tuple[list[Array], list[Array], pytrees.TreeDef]:
    """Arrays of one shape, and a scalar of the same dtype for each."""
    (xs, treedef), (starts, outline) = (
        arrays_of(operands, "operands"),
        arrays_of(init_values, "init"),
    )
    require_structure(outline, treedef, "init_values", "operands")
    shape = xs[0].type.shape
    if any(x.ndim for x in starts) or not all(may_agree(x.type.shape, shape) for x in xs):
        raise ShapeError(
            f"cannot reduce {[x.type for x in xs]} from {[x.type for x in starts]}.",
            "The operands must have one shape, and the initial values must be scalars.",
        )
    starts = [converted(start, x.dtype) for start, x in zip(starts, xs, strict=True)]
    return [conform(x, shape) for x in xs], starts, treedef


def reduce(
    operands: Any, init_values: Any, computation: Callable[[Any, Any], Any], dimensions: Any
) -> Any:
    """Combine along `dimensions` with `computation`, a function of two pytrees of scalars.

    Example:
        >>> int(lax.reduce(pnp.array([12, 18, 27]), 0, pnp.gcd, (0,)))
        3
    """
    xs, starts, treedef = _operands(operands, init_values)
    shape, count = xs[0].type.shape, len(xs)
    axes = normalize_axes(tuple(dimensions), len(shape))

    def combine(*scalars: Array) -> list[Array]:
        result = computation(treedef.unflatten(scalars[:count]), treedef.unflatten(scalars[count:]))
        pairs = zip(arrays_of(result, "result")[0], starts, strict=True)
        return [
            matching(x, old.type, "the computation's result", "its operand") for x, old in pairs
        ]

    known = _known_combination(stage(combine, [x.type for x in starts] * 2)[0])
    if known is not None:
        return treedef.unflatten([known(starts[0], _fold(known, xs[0], axes))])
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    steps, others = (product(shape[axis] for axis in part) for part in (axes, kept))
    rows = [reshape(permute(x, [*sorted(axes), *kept]), (steps, others)) for x in xs]
    initial = [broadcast(start, (others,)) for start in starts]
    totals = scan(lambda total, row: (vmap(combine)(*total, *row), None), initial, rows)[0]
    return treedef.unflatten(reshape(x, [shape[axis] for axis in kept]) for x in totals)


def reduce_window(
    operand: Any,
    init_value: Any,
    computation: Callable[[Any, Any], Any],
    window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None = None,
    padding: Any = "VALID",
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
) -> Any:
    """`reduce` over each window. Equal maxima of a window share its derivative.

    Example:
        >>> lax.reduce_window(pnp.array([1, 5, 2, 3]), 0, lax.max, (2,), (2,)).tolist()
        [5, 3]
    """
    xs, starts, treedef = _operands(operand, init_value)
    sizes, rank = as_shape(window_dimensions), xs[0].ndim
    if len(sizes) != rank:
        raise ShapeError(f"window_dimensions must have one entry for each axis of {xs[0].type}.")
    placement = window_strides, padding, (base_dilation, window_dilation)
    parts = [padded_windows(x, s, 0, sizes, *placement) for x, s in zip(xs, starts, strict=True)]
    return reduce(treedef.unflatten(parts), init_value, computation, range(rank, 2 * rank))


def _reduction(combine: Any, name: str) -> Callable[..., Array]:
    def function(operand: Any, axes: Sequence[int]) -> Array:
        x = to_array(operand)
        return _fold(combine, x, normalize_axes(tuple(axes), x.ndim))

    function.__name__ = function.__qualname__ = f"reduce_{name}"
    function.__doc__ = f"The {name} along `axes`, in the dtype of `operand`."
    return function


reduce_sum, reduce_prod = _reduction(add, "sum"), _reduction(multiply, "prod")
reduce_max, reduce_min = _reduction(maximum, "max"), _reduction(minimum, "min")


def reduce_and(operand: Any, axes: Sequence[int]) -> Array:
    """The bitwise and along `axes`."""
    x = to_array(operand)
    return reduce(x, ~pnp.zeros((), x.dtype), bitwise_and, axes)


def reduce_or(operand: Any, axes: Sequence[int]) -> Array:
    """The bitwise or along `axes`."""
    return reduce(to_array(operand), False, bitwise_or, axes)


def reduce_xor(operand: Any, axes: Sequence[int]) -> Array:
    """The bitwise exclusive or along `axes`."""
    return reduce(to_array(operand), False, pnp.bitwise_xor, axes)


def argmax(operand: Any, axis: int, index_dtype: Any) -> Array:
    """The position of the first maximum along `axis`."""
    return convert_element_type(pnp.argmax(operand, axis), index_dtype)


def argmin(operand: Any, axis: int, index_dtype: Any) -> Array:
    """The position of the first minimum along `axis`."""
    return convert_element_type(pnp.argmin(operand, axis), index_dtype)


def cumsum(operand: Any, axis: int = 0, reverse: bool = False) -> Array:
    """The running sum along `axis`, from its end if `reverse`."""
    x = to_array(operand)
    axis, last = normalize_axis(axis, x.ndim), x.ndim - 1
    return move_axis(Cumulative(add, bool(reverse))(move_axis(x, axis, last)), last, axis)


@in_float32
def cumprod(operand: Any, axis: int = 0, reverse: bool = False) -> Array:
    """The running product along `axis`, from its end if `reverse`."""
    return associative_scan(multiply, to_array(operand), reverse, axis)


def cummax(operand: Any, axis: int = 0, reverse: bool = False) -> Array:
    """The running maximum along `axis`, from its end if `reverse`."""
    return associative_scan(maximum, to_array(operand), reverse, axis)


def cummin(operand: Any, axis: int = 0, reverse: bool = False) -> Array:
    """The running minimum along `axis`, from its end if `reverse`."""
    return associative_scan(minimum, to_array(operand), reverse, axis)


@in_float32
def cumlogsumexp(operand: Any, axis: int = 0, reverse: bool = False) -> Array:
    """`log(cumsum(exp(operand)))`, without overflow."""
    x = to_array(operand)
    x = x if x.type.is_inexact else x * 1.0
    wide = converted(x, sum_dtype(x.dtype, x.type.shape[normalize_axis(axis, x.ndim)]))
    return with_dtype(associative_scan(pnp.logaddexp, wide, reverse, axis), x.dtype, x.weak_type)
