"""Uniform and normal samples, on which all others build, and how samplers read parameters."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from plait.engine.base.dtypes import FLOAT32, canonical_dtype, float_info
from plait.engine.base.errors import DTypeError
from plait.engine.core.array import Array, scalar
from plait.engine.ir import Shape
from plait.engine.ir.kinds import is_complex, is_floating, is_half
from plait.engine.kernel.scalars import real_dtype
from plait.engine.primitives.conversions import Bitcast, converted, make_complex
from plait.engine.primitives.dims import as_shape
from plait.engine.primitives.functions.special import erf_inv
from plait.engine.primitives.logic import bitwise_or, shift_right, where
from plait.numpy._promotion import broadcast_shapes, broadcast_to, to_array
from plait.random._keys import one_key, random_bits, sample_dtype, subkeys

Sampler = TypeVar("Sampler", bound=Callable[..., Array])


def sample_shape(shape: Any, *parameter_shapes: Shape) -> Shape:
    """The shape that a sampler is asked for; by default, the common one of its parameters."""
    return broadcast_shapes(*parameter_shapes) if shape is None else as_shape(shape)


def real_parameters(
    shape: Any, dtype: Any, *parameters: Any
) -> tuple[Shape, np.dtype, list[Array]]:
    """A real sampler's shape and dtype, and its parameters with that dtype and shape, or scalar."""
    dtype = sample_dtype(dtype, float, "f")
    arrays = list(map(to_array, parameters))
    if any(is_complex(x.dtype) for x in arrays):
        raise DTypeError("the parameters of a distribution must be real, not complex.")
    shape = sample_shape(shape, *(x.type.shape for x in arrays))
    arrays = [converted(x, dtype) for x in arrays]
    return shape, dtype, [broadcast_to(x, shape) if x.ndim else x for x in arrays]


def drawn_in_float32(sampler: Sampler) -> Sampler:
    """`sampler`, which rounds float32 samples if its last argument, `dtype`, has 16 bits."""
    position = len(inspect.signature(sampler).parameters) - 1

    @wraps(sampler)
    def draw(*args: Any, **named: Any) -> Array:
        dtype = args[position] if len(args) > position else named.get("dtype")
        if dtype is None or not is_half(canonical_dtype(dtype)):
            return sampler(*args, **named)
        samples = sampler(*args[:position], **named | {"dtype": FLOAT32})
        return converted(samples, canonical_dtype(dtype))

    return cast(Sampler, draw)


def unit_uniform(key: Array, shape: Shape, dtype: Any) -> Array:
    """Samples from [0, 1): random bits as the mantissa of a number from [1, 2), less 1."""
    info, unsigned = float_info(dtype), np.dtype(f"u{np.dtype(dtype).itemsize}")
    # For bfloat16, JAX takes the mantissa from a byte.
    drawn = unsigned if info.nmant >= 8 else np.dtype(np.uint8)
    mantissa = shift_right(random_bits(key, shape, drawn), 8 * drawn.itemsize - info.nmant)
    mantissa = converted(mantissa, unsigned)
    one = scalar(np.ones((), dtype).view(unsigned), unsigned)
    return Bitcast(np.dtype(dtype))(bitwise_or(mantissa, one)) - 1


def uniform_above(key: Array, shape: Shape, dtype: np.dtype, low: Any) -> Array:
    """Samples from [low, 1), for a constant `low`."""
    low = dtype.type(low)
    return unit_uniform(key, shape, dtype) * scalar(1 - low, dtype) + scalar(low, dtype)


def standard_normal(key: Array, shape: Shape, dtype: np.dtype) -> Array:
    return math.sqrt(2) * erf_inv(uniform_above(key, shape, dtype, float_info(dtype).epsneg - 1))


def uniform(
    key: Any, shape: Any = (), dtype: Any = None, minval: Any = 0.0, maxval: Any = 1.0
) -> Array:
    """Uniform samples from [minval, maxval). Where `maxval < minval` they are `minval`."""
    is_unit = (
        all(isinstance(x, int | float) for x in (minval, maxval)) and minval == 0 == maxval - 1
    )
    shape, dtype, (low, high) = real_parameters(shape, dtype, minval, maxval)
    unit = unit_uniform(one_key(key), shape, dtype)
    return unit if is_unit else unit * where(high < low, 0, high - low) + low


def normal(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Normal samples with mean 0 and variance 1, which complex ones share between their parts."""
    key, shape, dtype = one_key(key), as_shape(shape), sample_dtype(dtype, float, "fc")
    if is_floating(dtype):
        return standard_normal(key, shape, dtype)
    parts = (standard_normal(k, shape, real_dtype(dtype)) / math.sqrt(2) for k in subkeys(key))
    return make_complex(*parts)
