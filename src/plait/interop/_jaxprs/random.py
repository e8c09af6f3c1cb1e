"""Rules for random keys and bits. plait's generator is JAX's default one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from plait.engine.core.array import Array
from plait.engine.ir import Shape
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.functions.threefry import threefry
from plait.engine.primitives.shapes import broadcast
from plait.interop import _private as private
from plait.interop._jaxprs.elementwise import lined_up
from plait.interop._jaxprs.rules import rule
from plait.interop._jaxprs.values import PACKED_KEY, from_stored, is_key, stored_type, to_stored
from plait.interop._jaxprs.walk import Equation, expanded
from plait.random import key_data, wrap_key_data
from plait.random._keys import positions


def _halves(wide: Array) -> tuple[Array, Array]:
    return converted(wide >> 32, np.uint32), converted(wide, np.uint32)


def _joined(high: Array, low: Array) -> Array:
    return converted(high, PACKED_KEY) << 32 | converted(low, PACKED_KEY)


def _hashed_positions(keys: Array, shape: Shape) -> Array:
    """For each key, 64 bits for each element of `shape`."""
    whole, rank = (*keys.type.shape, *shape), keys.ndim
    counters = broadcast(positions(shape), whole, range(rank, len(whole)))
    return threefry(broadcast(keys, whole, range(rank)) if rank else keys, counters)


@rule("random_seed", "raw_bits", "random_gamma", "random_poisson", takes_equation=True)
def _as_jax_lowers_it(equation: Equation, *operands: Array, **_: Any) -> Sequence[Array]:
    original = equation.original
    if (function := private.lowering_on_key_data(original)) is None:
        return expanded(equation, operands)
    avals = [x.aval for x in original.invars]
    stored = [jax.ShapeDtypeStruct(*stored_type(x).key) if is_key(x) else x for x in avals]
    jaxpr = equation.traced(function, stored)

    def run(*values: Array) -> list[Array]:
        results = equation.run(jaxpr, list(map(to_stored, values, avals)))
        return [from_stored(x, var.aval) for x, var in zip(results, original.outvars, strict=True)]

    return equation.walk.with_jax_derivative(equation, run, operands)


@rule("random_bits", takes_equation=True)
def _bits(
    equation: Equation, keys: Array, *, bit_width: int, shape: Shape, num_streams: int = 1
) -> Any:
    if num_streams > 1 or not jax.threefry_partitionable.value:
        return _as_jax_lowers_it(equation, keys)
    wide = _hashed_positions(keys, shape)
    return wide if bit_width == 64 else (wide >> 32) ^ wide


@rule("random_split", takes_equation=True)
def _split(equation: Equation, keys: Array, *, shape: Shape) -> Any:
    if not jax.threefry_partitionable.value:
        return _as_jax_lowers_it(equation, keys)
    return _hashed_positions(keys, shape)


@rule("random_fold_in", takes_equation=True)
def _fold_in(equation: Equation, keys: Array, data: Array) -> Array:
    shape, counters = equation.types[0].shape, converted(converted(data, np.uint32), PACKED_KEY)
    return threefry(*lined_up((keys, counters), shape))


@rule("random_wrap")
def _wrap(words: Array, *, impl: Any) -> Array:
    return wrap_key_data(words)


@rule("random_unwrap")
def _unwrap(keys: Array) -> Array:
    return key_data(keys)


@rule("threefry2x32", takes_equation=True)
def _threefry(equation: Equation, *words: Array) -> Sequence[Array]:
    shape = equation.types[0].shape
    a, b, c, d = lined_up(words, shape)
    return _halves(threefry(_joined(a, b), _joined(c, d)))


@rule("iota_2x32_shape")
def _counters(*, shape: Shape) -> Sequence[Array]:
    return _halves(positions(shape))
