"""Initial weights, as in `jax.nn.initializers`: functions `(key, shape, dtype=None) -> array`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from plait import numpy as pnp
from plait import random
from plait.engine.base.dtypes import canonical_dtype
from plait.engine.base.errors import ShapeError
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.ir import Shape
from plait.engine.ir.kinds import is_complex
from plait.engine.kernel.scalars import real_dtype
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_shape
from plait.engine.primitives.shapes import reshape, without
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import normalize_axes, normalize_axis

__all__ = [
    "Initializer",
    "constant",
    "delta_orthogonal",
    "glorot_normal",
    "glorot_uniform",
    "he_normal",
    "he_uniform",
    "kaiming_normal",
    "kaiming_uniform",
    "lecun_normal",
    "lecun_uniform",
    "normal",
    "ones",
    "orthogonal",
    "truncated_normal",
    "uniform",
    "variance_scaling",
    "xavier_normal",
    "xavier_uniform",
    "zeros",
]
__getattr__ = lazy_attributes(__name__)

_Axes = int | Sequence[int]
# The standard deviations of real and complex normal samples that are cut off at a size of 2.
_CUT_REAL = math.sqrt(1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / math.erf(math.sqrt(2)))
_CUT_COMPLEX = math.sqrt(1 - 5 * math.exp(-4))  # JAX's value; the exact one is 1% larger.


class Initializer(Protocol):
    """What the functions of this module return, apart from `zeros` and `ones`, which are such."""

    def __call__(self, key: Any, shape: Any, dtype: Any = None) -> Array: ...


def _initializer(draw: Callable[[Any, Shape, np.dtype], Array], default: Any) -> Initializer:
    def initialize(key: Any, shape: Any, dtype: Any = default) -> Array:
        dtype = canonical_dtype(float if dtype is None else dtype)
        return converted(draw(key, as_shape(shape), dtype), dtype)

    return initialize


def constant(value: Any, dtype: Any = None) -> Initializer:
    """`value` everywhere."""
    return _initializer(lambda key, shape, dtype: pnp.full(shape, value, dtype), dtype)


def zeros(key: Any, shape: Any, dtype: Any = None) -> Array:
    """An initializer that gives zeros."""
    return constant(0)(key, shape, dtype)


def ones(key: Any, shape: Any, dtype: Any = None) -> Array:
    """An initializer that gives ones."""
    return constant(1)(key, shape, dtype)


def uniform(scale: Any = 0.01, dtype: Any = None) -> Initializer:
    """Uniform weights from [0, scale)."""
    return _initializer(lambda *form: random.uniform(*form) * scale, dtype)


def normal(stddev: Any = 0.01, dtype: Any = None) -> Initializer:
    """Normal weights with mean 0."""
    return _initializer(lambda *form: random.normal(*form) * stddev, dtype)


def truncated_normal(
    stddev: Any = 0.01, dtype: Any = None, lower: Any = -2.0, upper: Any = 2.0
) -> Initializer:
    """`stddev` times standard normal samples from between `lower` and `upper`."""
    return _initializer(
        lambda key, *form: random.truncated_normal(key, lower, upper, *form) * stddev, dtype
    )


def _unit_variance(distribution: str, key: Any, shape: Shape, dtype: np.dtype) -> Array:
    if distribution == "normal":
        return random.normal(key, shape, dtype)
    if not is_complex(dtype):
        if distribution == "uniform":
            return random.uniform(key, shape, dtype, -1, 1) * math.sqrt(3)
        return random.truncated_normal(key, -2, 2, shape, dtype) / _CUT_REAL
    quantile, turn = (random.uniform(k, shape, real_dtype(dtype)) for k in random.split(key))
    if distribution == "uniform":
        radius = pnp.sqrt(2 * quantile)
    else:
        radius = pnp.sqrt(-pnp.log1p(math.expm1(-4) * quantile)) / _CUT_COMPLEX
    return radius * pnp.exp(2j * math.pi * turn)


def _require_rank(shape: Shape, least: int) -> None:
    if len(shape) < least:
        raise ShapeError(
            f"this initializer needs weights with {least} or more axes, not the shape {shape}.",
            "Initialize a bias with zeros or normal.",
        )


def _fan(shape: Shape, others: _Axes, batch_axis: _Axes) -> Array:
    """The number of weights for each element along the `others` and batch axes."""
    left_out = {*normalize_axes(others, len(shape)), *normalize_axes(batch_axis, len(shape))}
    sizes: list[Any] = [size for axis, size in enumerate(shape) if axis not in left_out]
    return size_array(math.prod(sizes))


def variance_scaling(
    scale: Any,
    mode: str,
    distribution: str,
    in_axis: _Axes = -2,
    out_axis: _Axes = -1,
    batch_axis: _Axes = (),
    dtype: Any = None,
) -> Initializer:
    """Weights with mean 0 and the variance `scale / fan`.

    Args:
        mode: The fan is the number of inputs to a unit ("fan_in"), of outputs ("fan_out"), or their
            mean ("fan_avg") or geometric mean ("fan_geo_avg"). Axes that no argument names, such as
            those of a convolution's window, count for both.
        distribution: "normal", "uniform", or "truncated_normal" for a cut at two deviations.
    """
    check_choice("mode", mode, ("fan_in", "fan_out", "fan_avg", "fan_geo_avg"))
    check_choice("distribution", distribution, ("normal", "uniform", "truncated_normal"))

    def draw(key: Any, shape: Shape, dtype: np.dtype) -> Array:
        _require_rank(shape, 2 if in_axis == -2 else 0)
        inputs, outputs = _fan(shape, out_axis, batch_axis), _fan(shape, in_axis, batch_axis)
        fan = {
            "fan_in": inputs,
            "fan_out": outputs,
            "fan_avg": (inputs + outputs) / 2,
            "fan_geo_avg": pnp.sqrt(inputs * outputs),
        }[mode]
        deviation = converted(pnp.sqrt(scale / fan), dtype)
        return _unit_variance(distribution, key, shape, dtype) * deviation

    return _initializer(draw, dtype)


def _preset(name: str, scale: float, mode: str, distribution: str) -> Callable[..., Initializer]:
    def preset(
        in_axis: _Axes = -2, out_axis: _Axes = -1, batch_axis: _Axes = (), dtype: Any = None
    ) -> Initializer:
        return variance_scaling(scale, mode, distribution, in_axis, out_axis, batch_axis, dtype)

    preset.__name__ = preset.__qualname__ = name
    preset.__doc__ = f"`variance_scaling({scale}, {mode!r}, {distribution!r})`."
    return preset


glorot_normal = xavier_normal = _preset("glorot_normal", 1, "fan_avg", "truncated_normal")
glorot_uniform = xavier_uniform = _preset("glorot_uniform", 1, "fan_avg", "uniform")
he_normal = kaiming_normal = _preset("he_normal", 2, "fan_in", "truncated_normal")
he_uniform = kaiming_uniform = _preset("he_uniform", 2, "fan_in", "uniform")
lecun_normal = _preset("lecun_normal", 1, "fan_in", "truncated_normal")
lecun_uniform = _preset("lecun_uniform", 1, "fan_in", "uniform")


def orthogonal(scale: Any = 1.0, column_axis: int = -1, dtype: Any = None) -> Initializer:
    """`scale` times a random orthogonal matrix, whose rows are spread over the other axes."""

    def draw(key: Any, shape: Shape, dtype: np.dtype) -> Array:
        _require_rank(shape, 2)
        axis = normalize_axis(column_axis, len(shape))
        rows = without(shape, axis)
        matrix = random.orthogonal(key, math.prod(rows), (), dtype, shape[axis])
        return scale * pnp.moveaxis(reshape(matrix, (*rows, shape[axis])), -1, axis)

    return _initializer(draw, dtype)


def delta_orthogonal(scale: Any = 1.0, column_axis: int = -1, dtype: Any = None) -> Initializer:
    """A convolution's kernel that is `orthogonal` at the centre of its window, and 0 elsewhere."""

    def draw(key: Any, shape: Any, dtype: np.dtype) -> Array:
        _require_rank(shape, 3)
        if shape[-2] > shape[-1]:
            raise ShapeError(f"delta_orthogonal needs no more inputs than outputs, unlike {shape}.")
        centre = tuple((size - 1) // 2 for size in shape[:-2])
        matrix = orthogonal(scale, column_axis)(key, shape[-2:], dtype)
        return pnp.zeros(shape, dtype).at[centre].set(matrix)

    return _initializer(draw, dtype)
