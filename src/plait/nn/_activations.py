"""Activation functions. At a kink the derivative is the one that JAX gives."""

from __future__ import annotations

import math
from typing import Any

from plait import numpy as pnp
from plait.api.custom_rules import custom_jvp
from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.numpy._promotion import as_inexact, normalize_axis, promote_dtypes, to_array
from plait.numpy._widening import in_float32
from plait.scipy.special import expit, ndtr

_GELU_LINEAR = math.sqrt(8 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


def identity(x: Any) -> Array:
    """`x`, as an array."""
    return to_array(x)


def relu(x: Any) -> Array:
    """`maximum(x, 0)`, with a derivative of 0 at 0."""
    x = to_array(x)
    return pnp.where(x <= 0, 0, x)


def relu6(x: Any) -> Array:
    """`clip(x, 0, 6)`, with a derivative of 0 at both ends."""
    x = to_array(x)
    return pnp.where(x >= 6, 6.0, relu(x))


def leaky_relu(x: Any, negative_slope: Any = 0.01) -> Array:
    """`x`, times `negative_slope` below 0."""
    x = to_array(x)
    return pnp.where(x >= 0, x, negative_slope * x)


def hard_tanh(x: Any) -> Array:
    """`clip(x, -1, 1)`, with a derivative of 1 at both ends."""
    x = to_array(x)
    return pnp.where(abs(x) > 1, pnp.sign(x), x)


def sigmoid(x: Any) -> Array:
    """`1 / (1 + exp(-x))`."""
    return expit(x)


def hard_sigmoid(x: Any) -> Array:
    """`relu6(x + 3) / 6`."""
    return relu6(as_inexact(x) + 3) / 6


def sparse_sigmoid(x: Any) -> Array:
    """`clip((x + 1) / 2, 0, 1)`, the derivative of `sparse_plus`."""
    return pnp.clip((as_inexact(x) + 1) / 2, 0, 1)


def softplus(x: Any) -> Array:
    """`log(1 + exp(x))`."""
    return pnp.logaddexp(x, 0)


def sparse_plus(x: Any) -> Array:
    """`relu`, with the parabola `(x + 1)**2 / 4` between -1 and 1."""
    x = as_inexact(x)
    return pnp.where(x >= 1, x, (hard_tanh(x) + 1) ** 2 / 4)


@in_float32
def squareplus(x: Any, b: Any = 4) -> Array:
    """`(x + sqrt(x**2 + b)) / 2`."""
    x, b = promote_dtypes(x, b, inexact=True)
    root, is_negative = pnp.sqrt(x * x + b), x < 0
    # For negative x the sum would cancel, so it is written as a quotient.
    return pnp.where(is_negative, b / pnp.where(is_negative, root - x, 1), root + x) / 2


def log_sigmoid(x: Any) -> Array:
    """`log(sigmoid(x))`."""
    return -softplus(-as_inexact(x))


def soft_sign(x: Any) -> Array:
    """`x / (1 + abs(x))`."""
    x = as_inexact(x)
    return x / (1 + abs(x))


def silu(x: Any) -> Array:
    """`x * sigmoid(x)`, also called `swish`."""
    x = as_inexact(x)
    return x * expit(x)


def hard_silu(x: Any) -> Array:
    """`x * hard_sigmoid(x)`, also called `hard_swish`."""
    x = as_inexact(x)
    return x * hard_sigmoid(x)


def mish(x: Any) -> Array:
    """`x * tanh(softplus(x))`."""
    x = as_inexact(x)
    return x * pnp.tanh(softplus(x))


def elu(x: Any, alpha: Any = 1.0) -> Array:
    """`x` above 0, and `alpha * expm1(x)` elsewhere."""
    x = as_inexact(x)
    return pnp.where(x > 0, x, alpha * pnp.expm1(pnp.where(x > 0, 0, x)))


def celu(x: Any, alpha: Any = 1.0) -> Array:
    """`x` above 0, and `alpha * expm1(x / alpha)` elsewhere."""
    x = as_inexact(x)
    return pnp.where(x > 0, x, alpha * pnp.expm1(pnp.where(x > 0, 0, x) / alpha))


def selu(x: Any) -> Array:
    """`elu`, scaled so that it keeps a mean of 0 and a variance of 1 (Klambauer et al., 2017)."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


def _gelu_gate(x: Array) -> Array:
    """(1 + tanh(u)) / 2 is sigmoid(2 u), which costs less and does not cancel below 0."""
    return expit(x * (_GELU_LINEAR + _GELU_CUBIC * x**2))


@custom_jvp
def _approximate_gelu(x: Array) -> Array:
    return x * _gelu_gate(x)


@_approximate_gelu.defjvp
def _approximate_gelu_jvp(primals: Any, tangents: Any) -> Any:
    """One slope, from the gate alone, is all that reverse mode has to keep."""
    (x,), gate = primals, _gelu_gate(*primals)
    result = x * gate
    steepness = _GELU_LINEAR + 3 * _GELU_CUBIC * x**2
    return result, tangents[0] * (gate + result * (1 - gate) * steepness)


@in_float32
def gelu(x: Any, approximate: bool = True) -> Array:
    """`x` times the normal distribution function or, by default, its `tanh` approximation."""
    x = as_inexact(x)
    return _approximate_gelu(x) if approximate else x * ndtr(x)


def glu(x: Any, axis: int = -1) -> Array:
    """The first half of `x` along `axis`, times the `sigmoid` of the second."""
    x = as_inexact(x)
    size = x.type.shape[normalize_axis(axis, x.ndim)]
    if isinstance(size, int) and size % 2:
        raise ShapeError(f"glu needs an even size along axis {axis}, which {x.type} lacks.")
    values, gates = pnp.split(x, 2, axis)
    return values * expit(gates)


def log1mexp(x: Any) -> Array:
    """`log(1 - exp(-x))` for `x >= 0`, accurate at both ends (Mächler, 2012)."""
    x = as_inexact(x)
    is_small = x < math.log(2)
    small, large = pnp.where(is_small, x, 1), pnp.where(is_small, 1, x)
    return pnp.where(is_small, pnp.log(-pnp.expm1(-small)), pnp.log1p(-pnp.exp(-large)))
