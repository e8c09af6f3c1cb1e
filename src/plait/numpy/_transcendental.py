"""Exponentials, logarithms, trigonometry, and the bits of floating-point numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from plait.engine.base.dtypes import float_info
from plait.engine.base.errors import DTypeError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_complex
from plait.engine.primitives import arithmetic, elementary
from plait.engine.primitives.conversions import Bitcast, make_complex, stop_gradient
from plait.engine.primitives.functions.sinc import Sinc
from plait.numpy._arithmetic import clip
from plait.numpy._indexing import where
from plait.numpy._logic import isfinite, isinf
from plait.numpy._promotion import as_inexact, to_array
from plait.numpy._ufuncs import binary, binary_ufunc, operand_pair, smooth_unary
from plait.numpy._widening import in_float32

__all__ = [
    "acos", "acosh", "angle", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cos", "cosh", "deg2rad",
    "degrees", "exp", "exp2", "expm1", "frexp", "hypot", "ldexp", "log", "log1p", "log2", "log10",
    "logaddexp", "logaddexp2", "nextafter", "rad2deg", "radians", "sin", "sinc", "sinh", "spacing",
    "sqrt", "tan", "tanh",
]  # fmt: skip

sqrt = smooth_unary(elementary.sqrt, "The square root.")
cbrt = smooth_unary(elementary.cbrt, "The real cube root.")
exp = smooth_unary(elementary.exp, "`e ** x`.")
exp2 = smooth_unary(elementary.exp2, "`2 ** x`.")
expm1 = smooth_unary(elementary.expm1, "`exp(x) - 1`, accurate near 0.")
log = smooth_unary(elementary.log, "The natural logarithm.")
log2 = smooth_unary(elementary.log2, "The logarithm to base 2.")
log10 = smooth_unary(elementary.log10, "The logarithm to base 10.")
log1p = smooth_unary(elementary.log1p, "`log(1 + x)`, accurate near 0.")
sin = smooth_unary(elementary.sin, "The sine.")
cos = smooth_unary(elementary.cos, "The cosine.")
tan = smooth_unary(elementary.tan, "The tangent.")
sinh = smooth_unary(elementary.sinh, "The hyperbolic sine.")
cosh = smooth_unary(elementary.cosh, "The hyperbolic cosine.")
tanh = smooth_unary(elementary.tanh, "The hyperbolic tangent.")
arcsin = asin = smooth_unary(elementary.arcsin, "The inverse sine.")
arccos = acos = smooth_unary(elementary.arccos, "The inverse cosine.")
arctan = atan = smooth_unary(elementary.arctan, "The inverse tangent.")
arcsinh = asinh = smooth_unary(elementary.arcsinh, "The inverse hyperbolic sine.")
arccosh = acosh = smooth_unary(elementary.arccosh, "The inverse hyperbolic cosine.")
arctanh = atanh = smooth_unary(elementary.arctanh, "The inverse hyperbolic tangent.")
arctan2 = atan2 = binary(elementary.arctan2, "The angle of the point `(x2, x1)`.", inexact=True)
hypot = binary(elementary.hypot, "`sqrt(x1**2 + x2**2)`, without overflow.", inexact=True)
nextafter = binary(elementary.nextafter, "The float next to `x1` towards `x2`.", inexact=True)


@in_float32
def sinc(x: Any, /) -> Array:
    """`sin(pi x) / (pi x)`. Its derivatives of every order are accurate at and near 0.

    >>> round(float(plait.grad(plait.grad(pnp.sinc))(0.0)), 6)  # -pi**2 / 3
    -3.289868
    """
    return Sinc(0)(as_inexact(x) * math.pi)


def deg2rad(x: Any, /) -> Array:
    """Degrees as radians."""
    return as_inexact(x) * (math.pi / 180)


def rad2deg(x: Any, /) -> Array:
    """Radians as degrees."""
    return as_inexact(x) * (180 / math.pi)


radians, degrees = deg2rad, rad2deg


def angle(z: Any, deg: bool = False) -> Array:
    """The argument of a complex number."""
    x = as_inexact(z)
    result = arctan2(x.imag, x.real)
    return rad2deg(result) if deg else result


def _log_of_sum(x1: Any, x2: Any, power: Any, unit: float) -> Array:
    x, y = operand_pair(x1, x2, inexact=True)
    # Either order is the same smooth function, so a tie has the right derivatives.
    first = x.real > y.real
    high, low = where(first, x, y), where(first, y, x)
    excess = log1p(power(where(isinf(high) & (low == high), 0, low - high)))
    result = high + (excess if unit == 1 else excess / unit)
    if not is_complex(x.dtype):
        return result
    turn = 2 * math.pi / unit
    return make_complex(result.real, result.imag - turn * arithmetic.rint(result.imag / turn))


@binary_ufunc(identity=-np.inf, is_sum=True)
def logaddexp(x1: Any, x2: Any, /) -> Array:
    """`log(exp(x1) + exp(x2))`, without overflow."""
    return _log_of_sum(x1, x2, exp, 1)


@binary_ufunc(identity=-np.inf, is_sum=True)
def logaddexp2(x1: Any, x2: Any, /) -> Array:
    """`log2(2**x1 + 2**x2)`, without overflow."""
    return _log_of_sum(x1, x2, exp2, math.log(2))


def _real(x: Any, name: str) -> tuple[Array, np.finfo, np.dtype]:
    """A real array, the limits of its dtype, and the integer dtype that is as wide."""
    x = as_inexact(x)
    if is_complex(x.dtype):
        raise DTypeError(f"{name} takes real numbers, not {x.dtype}.")
    return x, float_info(x.dtype), np.dtype(f"i{x.dtype.itemsize}")


@in_float32
def ldexp(x1: Any, x2: Any, /) -> Array:
    """`x1 * 2**x2` for integers `x2`, rounded once."""
    (x, info, integer), exponent = _real(x1, "ldexp"), to_array(x2)
    if exponent.type.is_inexact:
        raise DTypeError(f"the exponent of ldexp must be an integer, not {exponent.dtype}.")
    # Three normal factors reach from any float to any other. Steps down leave room for all the
    # digits, and the remainder goes first, so that only the last product can be rounded.
    up, down = info.maxexp - 1, info.minexp + info.nmant + 1
    rest, steps = clip(exponent.astype(np.float64), 3 * down, 3 * up).astype(integer), []
    for lowest in (info.minexp, down, down):
        steps.append(clip(rest, lowest, up))
        rest = rest - steps[-1]
    for step in reversed(steps):
        x = x * Bitcast(x.dtype)((step + up) << info.nmant)
    return x


@in_float32
def frexp(x: Any, /) -> tuple[Array, Array]:
    """A mantissa of size in [0.5, 1) and an exponent, such that `ldexp` gives `x`."""
    x, info, integer = _real(x, "frexp")
    size = abs(stop_gradient(x))
    lift = where(size < info.tiny, info.nmant + 1, 0)
    biased = Bitcast(integer)(ldexp(size, lift)) >> info.nmant
    exponent = where(isfinite(x) & (x != 0), biased + info.minexp - lift, 0).astype(np.int32)
    return ldexp(x, -exponent), exponent


def spacing(x: Any, /) -> Array:
    """The step from `x` to the next float away from zero."""
    x = stop_gradient(_real(x, "spacing")[0])
    return nextafter(x, where(x < 0, -np.inf, np.inf)) - x
