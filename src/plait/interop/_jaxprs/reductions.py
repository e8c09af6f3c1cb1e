"""Rules for reductions, running totals, windows and sorting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.engine.core.array import Array, scalar
from plait.engine.ir import BOOL
from plait.engine.ir.kinds import is_complex
from plait.engine.ir.sizes import product
from plait.engine.primitives.arithmetic import add, maximum, minimum
from plait.engine.primitives.logic import equal, where
from plait.engine.primitives.ordering.sorting import sort_together
from plait.engine.primitives.reductions import reduce_sum, reduce_with
from plait.engine.primitives.shapes import broadcast, iota, or_zeros, reshape
from plait.engine.transforms.selections import transpose
from plait.interop._jaxprs.elementwise import total_order
from plait.interop._jaxprs.rules import rule
from plait.interop._jaxprs.values import Untranslatable
from plait.interop._jaxprs.walk import Equation
from plait.lax._windows import padded_windows

_FOLDS = {"sum": add, "max": maximum, "min": minimum}


@rule(
    *(f"reduce_{kind}" for kind in ["sum", "prod", "max", "min", "and", "or", "xor"]),
    takes_equation=True,
)
def _reduction(equation: Equation, x: Array, *, axes: Sequence[int]) -> Array:
    name, axes = equation.original.primitive.name, list(map(int, axes))
    if x.dtype == BOOL and name in ("reduce_and", "reduce_or"):
        return reduce_with(minimum if name == "reduce_and" else maximum, x, axes)
    if name in ("reduce_max", "reduce_min") and is_complex(x.dtype):
        return getattr(pnp, name[-3:])(x, tuple(axes))
    return getattr(lax, name)(x, axes)


@rule("argmax", "argmin", takes_equation=True)
def _position(equation: Equation, x: Array, *, axes: Sequence[int], index_dtype: Any) -> Array:
    return getattr(pnp, equation.original.primitive.name)(x, int(axes[0]))


@rule("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp", takes_equation=True)
def _running(equation: Equation, x: Array, *, axis: int, reverse: bool) -> Array:
    return getattr(lax, equation.original.primitive.name)(x, int(axis), reverse)


@rule("reduce", takes_equation=True)
def _general(
    equation: Equation, *operands: Array, jaxpr: Any, dimensions: Any, computation: Any
) -> Any:
    xs, starts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    return lax.reduce(list(xs), list(starts), lambda a, b: equation.run(jaxpr, a + b), dimensions)


def _placement(parameters: dict[str, Any]) -> list[Any]:
    """The arguments of `lax.reduce_window` after the computation."""
    names = "window_dimensions", "window_strides", "padding", "base_dilation", "window_dilation"
    return [parameters.get(name) for name in names]


@rule(*(f"reduce_window_{kind}" for kind in _FOLDS), takes_equation=True)
def _pooling(equation: Equation, x: Array, **parameters: Any) -> Array:
    fold: Any = _FOLDS[equation.original.primitive.name[-3:]]
    parts = _windows(x, scalar(fold.identity(x.dtype), x.dtype), parameters)
    return reduce_with(fold, parts, range(x.ndim, 2 * x.ndim))


@rule("reduce_window", takes_equation=True)
def _over_windows(
    equation: Equation, *operands: Array, jaxpr: Any, consts: Any, **parameters: Any
) -> Any:
    if consts:
        raise Untranslatable("it uses reduce_window with a function that has constants")
    xs, starts = list(operands[: len(operands) // 2]), list(operands[len(operands) // 2 :])
    return lax.reduce_window(
        xs, starts, lambda a, b: equation.run(jaxpr, a + b), *_placement(parameters)
    )


def _windows(x: Array, fill: Any, parameters: dict[str, Any]) -> Array:
    sizes, strides, padding, *dilations = _placement(parameters)
    return padded_windows(x, fill, 0, sizes, strides, padding, dilations)


def _selected(x: Array, select_prim: Any, parameters: dict[str, Any]) -> Array:
    """In each window of `x`, where its first extreme is."""
    fold: Any = {"ge": maximum, "le": minimum}[select_prim.name]
    parts, rank = _windows(x, scalar(fold.identity(x.dtype), x.dtype), parameters), x.ndim
    shape, inner = parts.type.shape, range(rank, 2 * rank)
    count = product(shape[rank:])
    turn = broadcast(reshape(iota([count]), shape[rank:]), shape, inner).astype(np.int32)
    best = broadcast(reduce_with(fold, parts, inner), shape, range(rank))
    first = reduce_with(minimum, where(equal(parts, best) | pnp.isnan(parts), turn, count), inner)
    return equal(turn, broadcast(first, shape, range(rank)))


@rule("select_and_gather_add")
def _from_extremes(tangent: Array, x: Array, *, select_prim: Any, **parameters: Any) -> Array:
    kept = where(_selected(x, select_prim, parameters), _windows(tangent, False, parameters), 0)
    return reduce_sum(kept, range(x.ndim, 2 * x.ndim))


@rule("select_and_scatter_add")
def _to_extremes(source: Array, x: Array, *, select_prim: Any, **parameters: Any) -> Array:
    chosen = _selected(x, select_prim, parameters)
    parts = where(chosen, broadcast(source, chosen.type.shape, range(x.ndim)), 0)
    (total,) = transpose(lambda y: [_windows(y, False, parameters)], [x.type], [parts])
    return or_zeros(total, x.type)


@rule("sort")
def _sort(*operands: Array, dimension: int, num_keys: int) -> Sequence[Array]:
    if len(operands) == 1 or any(is_complex(x.dtype) for x in operands):
        return lax.sort(operands, int(dimension), num_keys=num_keys)
    return sort_together(operands, int(dimension), num_keys)


@rule("top_k")
def _top_k(x: Array, *, k: int, axis: int) -> Sequence[Array]:
    positions = lax.top_k(total_order(x), k, axis=axis)[1]
    return pnp.take_along_axis(x, positions, axis), positions


@rule("approx_top_k", takes_equation=True)
def _approximate(
    equation: Equation, x: Array, *, reduction_dimension: int, is_max_k: bool, **_: Any
) -> Any:
    best = lax.approx_max_k if is_max_k else lax.approx_min_k
    return tuple(best(x, equation.types[0].shape[reduction_dimension], reduction_dimension))
