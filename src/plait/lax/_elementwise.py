"""Elementwise functions under `jax.lax`'s names. Unlike JAX's, they promote and broadcast."""

from __future__ import annotations

import enum
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.base.dtypes import canonical_dtype
from plait.engine.base.errors import ArgumentError, DTypeError, ShapeError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import kind_of
from plait.engine.primitives import arithmetic, logic
from plait.engine.primitives.conversions import Bitcast, converted, make_complex, wrapped
from plait.engine.primitives.dims import as_index
from plait.engine.primitives.reductions import reduce_sum
from plait.engine.primitives.shapes import iota, reshape
from plait.numpy._promotion import elementwise_operands, promote_dtypes, to_array


def _spelling(name: str, target: str = "", module: str = "plait.numpy") -> Callable[..., Array]:
    """Another name for a function of `module`, which is only imported when it is needed."""
    target = target or name

    def function(*operands: Any, accuracy: Any = None) -> Array:
        return getattr(importlib.import_module(module), target)(*operands)

    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "plait.lax", f"The same as `{module}.{target}`."
    return function


def _special(name: str, target: str = "") -> Callable[..., Array]:
    return _spelling(name, target, "plait.scipy.special")


abs, neg, sign = _spelling("abs"), _spelling("neg", "negative"), _spelling("sign")
add, sub, mul = _spelling("add"), _spelling("sub", "subtract"), _spelling("mul", "multiply")
max, min = _spelling("max", "maximum"), _spelling("min", "minimum")
pow, square, reciprocal = _spelling("pow", "power"), _spelling("square"), _spelling("reciprocal")
sqrt, cbrt, floor, ceil = map(_spelling, ["sqrt", "cbrt", "floor", "ceil"])
exp, exp2, expm1, log, log1p = map(_spelling, ["exp", "exp2", "expm1", "log", "log1p"])
sin, cos, tan, sinh, cosh, tanh = map(_spelling, ["sin", "cos", "tan", "sinh", "cosh", "tanh"])
asin, acos, atan, atan2, asinh, acosh, atanh = (
    _spelling(f"a{name}", f"arc{name}")
    for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]
)
real, imag, conj, nextafter = map(_spelling, ["real", "imag", "conj", "nextafter"])
eq, ne = _spelling("eq", "equal"), _spelling("ne", "not_equal")
lt, le = _spelling("lt", "less"), _spelling("le", "less_equal")
gt, ge = _spelling("gt", "greater"), _spelling("ge", "greater_equal")
bitwise_and, bitwise_or, bitwise_xor = map(_spelling, ["bitwise_and", "bitwise_or", "bitwise_xor"])
bitwise_not, shift_left = _spelling("bitwise_not", "invert"), _spelling("shift_left", "left_shift")
is_finite = _spelling("is_finite", "isfinite")
erf, erfc, digamma, betainc, zeta = map(_special, ["erf", "erfc", "digamma", "betainc", "zeta"])
erf_inv, lgamma = _special("erf_inv", "erfinv"), _special("lgamma", "gammaln")
igamma, igammac = _special("igamma", "gammainc"), _special("igammac", "gammaincc")
bessel_i0e, bessel_i1e = _special("bessel_i0e", "i0e"), _special("bessel_i1e", "i1e")
logistic, polygamma = _special("logistic", "expit"), _special("polygamma")


def rsqrt(x: Any, *, accuracy: Any = None) -> Array:
    """`1 / sqrt(x)`."""
    return 1 / pnp.sqrt(x)


def integer_pow(x: Any, y: int) -> Array:
    """`x ** y` for a static integer `y`."""
    return arithmetic.integer_power(to_array(x), int(y))


def rem(x: Any, y: Any) -> Array:
    """The remainder that has the sign of `x`, as in C."""
    return pnp.fmod(x, y)


def div(x: Any, y: Any) -> Array:
    """`x / y`. Integers give an integer, rounded towards zero."""
    x, y = promote_dtypes(x, y)
    return x / y if x.type.is_inexact else (x - rem(x, y)) // y


class RoundingMethod(enum.IntEnum):
    """Where `round` takes a value that lies halfway between two integers."""

    AWAY_FROM_ZERO = 0
    TO_NEAREST_EVEN = 1


def round(x: Any, rounding_method: int = RoundingMethod.AWAY_FROM_ZERO) -> Array:
    """The nearest integer, as a float."""
    if RoundingMethod(rounding_method) == RoundingMethod.TO_NEAREST_EVEN:
        return pnp.rint(x)
    whole = pnp.trunc(x)
    return pnp.where(pnp.abs(x - whole) == 0.5, whole + pnp.sign(x), pnp.rint(x))


def complex(x: Any, y: Any) -> Array:
    """`x + iy`."""
    return make_complex(*elementwise_operands(x, y, inexact=True))


def clamp(min: Any, x: Any, max: Any) -> Array:
    """`x`, raised to `min` and then lowered to `max`."""
    return pnp.minimum(pnp.maximum(x, min), max)


def select(pred: Any, on_true: Any, on_false: Any) -> Array:
    """`on_true` where `pred` holds, and `on_false` elsewhere."""
    return pnp.where(pred, on_true, on_false)


def select_n(which: Any, *cases: Any) -> Array:
    """`cases[which]`, element by element, with `which` clamped into range."""
    if not cases:
        raise ArgumentError("select_n needs at least one case.")
    which, result = _integers(which, "select_n", "biu"), to_array(cases[0])
    for number, case in enumerate(cases[1:], 1):
        result = pnp.where(as_index(which) >= number, case, result)
    return result


def convert_element_type(operand: Any, new_dtype: Any) -> Array:
    """`operand.astype(new_dtype)`."""
    return wrapped(to_array(operand), canonical_dtype(new_dtype))


def _integers(x: Any, name: str, kinds: str = "iu") -> Array:
    x = to_array(x)
    if kind_of(x.dtype) not in kinds:
        raise DTypeError(f"{name} does not take {x.dtype}.", "Convert the operand with astype.")
    return x


def _as_kind(x: Array, kind: str) -> Array:
    return _reinterpreted(x, np.dtype(f"{kind}{x.dtype.itemsize}"))


def _reinterpreted(x: Array, dtype: np.dtype) -> Array:
    return x if x.dtype == dtype else Bitcast(dtype)(x)


def bitcast_convert_type(operand: Any, new_dtype: Any) -> Array:
    """The same bits as another dtype. A narrower one adds a last axis; a wider one consumes it."""
    x, dtype = _integers(operand, "bitcast_convert_type", "iuf"), canonical_dtype(new_dtype)
    if kind_of(dtype) not in "iuf":
        raise DTypeError(f"bitcast_convert_type cannot yield {dtype}.", "Use astype.")
    old, new = x.dtype.itemsize, dtype.itemsize
    bits, unsigned = _as_kind(x, "u"), np.dtype(f"u{new}")
    if new < old:
        shifts = converted(iota([old // new]) * (8 * new), bits.dtype)
        bits = converted(reshape(bits, (*x.type.shape, 1)) >> shifts, unsigned)
    elif new > old:
        if x.type.shape[-1:] != (new // old,):
            raise ShapeError(
                f"cannot read {x.type} as {dtype}.", f"Its last axis must have size {new // old}."
            )
        shifts = converted(iota([new // old]) * (8 * old), unsigned)
        bits = reduce_sum(converted(bits, unsigned) << shifts, [x.ndim - 1])
    return _reinterpreted(bits, dtype)


def _shift_right(x: Any, y: Any, kind: str) -> Array:
    x, y = (_integers(v, "a shift") for v in elementwise_operands(x, y))
    return _reinterpreted(logic.shift_right(_as_kind(x, kind), _as_kind(y, kind)), x.dtype)


def shift_right_logical(x: Any, y: Any) -> Array:
    """`x >> y`, filling with zeros."""
    return _shift_right(x, y, "u")


def shift_right_arithmetic(x: Any, y: Any) -> Array:
    """`x >> y`, filling with the highest bit."""
    return _shift_right(x, y, "i")


def population_count(x: Any) -> Array:
    """The number of bits that are set."""
    x = _integers(x, "population_count")
    return converted(pnp.bitwise_count(_as_kind(x, "u")), x.dtype)


def clz(x: Any) -> Array:
    """The number of leading bits that are zero."""
    x = _integers(x, "clz")
    for power in range(x.dtype.itemsize.bit_length() + 2):
        x = x | shift_right_logical(x, 1 << power)
    return population_count(~x)
