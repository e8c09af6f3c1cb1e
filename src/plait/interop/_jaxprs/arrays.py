"""Rules for primitives that make, rearrange and index arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait import lax
from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.ir import Dim
from plait.engine.primitives import arithmetic
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.shapes import inverse_order, iota, permute, reshape, zeros
from plait.engine.primitives.slices import Concatenate, Slice
from plait.interop._jaxprs.elementwise import stretched
from plait.interop._jaxprs.rules import rule
from plait.interop._jaxprs.values import Untranslatable
from plait.interop._jaxprs.walk import Equation
from plait.lax._gather import gather_slices, scatter_slices

_COMBINATIONS = {
    "scatter": None,
    "scatter-add": arithmetic.add,
    "scatter-sub": arithmetic.subtract,
    "scatter-mul": pnp.multiply,
    "scatter-min": arithmetic.minimum,
    "scatter-max": arithmetic.maximum,
}


@rule(
    *[
        "copy",
        "device_put",
        "layout_constraint",
        "name",
        "optimization_barrier",
        "pvary",
        "random_clone",
        "relayout",
        "reshard",
        "sharding_constraint",
        "stage",
        "with_memory_space_constraint",
        "xla_metadata_value",
    ]
)
def _identity(*operands: Array, **_: Any) -> Sequence[Array]:
    return operands


@rule("tie")
def _second(x: Array, y: Array) -> Array:
    return y


@rule("empty", "empty2", "create_token", "after_all", "dce_sink", takes_equation=True)
def _anything(equation: Equation, *operands: Array, **_: Any) -> list[Array]:
    return list(map(zeros, equation.types))


@rule("dim_as_value")
def _size(*, dim: Dim) -> Array:
    return size_array(dim)


@rule("iota", takes_equation=True)
def _iota(equation: Equation, *, shape: Any, dimension: int) -> Array:
    (type,) = equation.types
    return converted(iota(type.shape, dimension), type.dtype)


@rule("broadcast_in_dim")
def _broadcast(x: Array, *, shape: Any, broadcast_dimensions: Sequence[int]) -> Array:
    ordered = permute(x, inverse_order(broadcast_dimensions))
    return stretched(ordered, tuple(shape), sorted(broadcast_dimensions))


@rule("reshape", "squeeze", takes_equation=True)
def _reshape(equation: Equation, x: Array, *, dimensions: Any, new_sizes: Any = None) -> Array:
    ordered = x if new_sizes is None or dimensions is None else permute(x, dimensions)
    return (
        lax.reshape(ordered, equation.types[0].shape)
        if x.type.variables
        else reshape(ordered, equation.types[0].shape)
    )


@rule("transpose")
def _transpose(x: Array, *, permutation: Sequence[int]) -> Array:
    return permute(x, map(int, permutation))  # type: ignore[arg-type]


@rule("rev")
def _reverse(x: Array, *, dimensions: Sequence[int]) -> Array:
    return lax.rev(x, dimensions)


@rule("concatenate")
def _concatenate(*parts: Array, dimension: int) -> Array:
    return Concatenate(int(dimension))(*parts)


@rule("stack")
def _stack(*parts: Array, axis: int) -> Array:
    return lax.stack(parts, axis)


@rule("unstack")
def _unstack(x: Array, *, axis: int) -> Sequence[Array]:
    return lax.unstack(x, axis)


@rule("split")
def _split(x: Array, *, sizes: Sequence[Dim], axis: int) -> Sequence[Array]:
    return lax.split(x, sizes, axis)


@rule("tile")
def _tile(x: Array, *, reps: Sequence[int]) -> Array:
    return lax.tile(x, reps)


@rule("pad")
def _pad(x: Array, value: Array, *, padding_config: Any) -> Array:
    return lax.pad(x, value, padding_config)


@rule("slice", takes_equation=True)
def _slice(
    equation: Equation, x: Array, *, start_indices: Any, limit_indices: Any, strides: Any
) -> Array:
    starts = start_indices if x.type.variables else map(int, start_indices)
    steps = (1,) * x.ndim if strides is None else tuple(map(int, strides))
    return Slice(tuple(starts), equation.types[0].shape, steps)(x)


@rule("dynamic_slice")
def _dynamic_slice(x: Array, *starts: Array, slice_sizes: Sequence[Dim]) -> Array:
    return lax.dynamic_slice(x, starts, slice_sizes, allow_negative_indices=False)


@rule("dynamic_update_slice")
def _dynamic_update_slice(x: Array, update: Array, *starts: Array) -> Array:
    return lax.dynamic_update_slice(x, update, starts, allow_negative_indices=False)


@rule("gather")
def _gather(
    x: Array,
    starts: Array,
    *,
    dimension_numbers: Any,
    slice_sizes: Sequence[Dim],
    mode: Any,
    fill_value: Any,
    unique_indices: bool,
) -> Array:
    """XLA clamps a start that breaks the promise to be in bounds."""
    fills = mode.name in ("FILL_OR_DROP", "ONE_HOT")
    if fills and not hasattr(fill_value, "__float__") and not isinstance(fill_value, complex):
        fill_value = 0  # A key.
    mode = "fill" if fills else "clip"
    return gather_slices(x, starts, dimension_numbers, slice_sizes, mode, fill_value)


@rule(*_COMBINATIONS, takes_equation=True)
def _scatter(
    equation: Equation,
    x: Array,
    starts: Array,
    updates: Array,
    *,
    dimension_numbers: Any,
    mode: Any,
    unique_indices: bool,
    indices_are_sorted: bool,
    update_jaxpr: Any,
    update_consts: Any,
) -> Array:
    """XLA drops a slice that breaks the promise to be in bounds."""
    name = equation.original.primitive.name
    combine: Any = _COMBINATIONS[name]
    if update_consts:
        raise Untranslatable(f"it uses {name} with a function that has constants")
    if name == "scatter" and update_jaxpr is not None and update_jaxpr.eqns:

        def combine(*operands: Array) -> Array:
            return equation.on_elements(update_jaxpr, operands)[0]

    mode = "clip" if mode.name == "CLIP" else "fill"
    return scatter_slices(
        x, starts, updates, dimension_numbers, mode, combine, unique_indices, indices_are_sorted
    )
