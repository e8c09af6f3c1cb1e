"""Rules for elementwise primitives, with XLA's results where NumPy's differ."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.engine.core.array import Array, scalar
from plait.engine.ir import BOOL, Shape
from plait.engine.ir.kinds import is_complex, is_inexact, is_signed
from plait.engine.primitives import arithmetic, logic
from plait.engine.primitives.conversions import (
    Bitcast,
    conjugate,
    converted,
    make_complex,
    stop_gradient,
)
from plait.engine.primitives.functions.fused import FusedMultiplyAdd
from plait.engine.primitives.logic import equal, invert, less, less_equal, where
from plait.engine.primitives.shapes import broadcast, reshape
from plait.interop import _private as private
from plait.interop._jaxprs.rules import rule
from plait.interop._jaxprs.walk import Equation


def stretched(x: Array, shape: Shape, axes: Any) -> Array:
    """`x` under `shape`, where its own axes become `axes`. Those of size 1 are repeated."""
    if x.type.shape == shape:
        return x
    pairs = [(n, axis) for n, axis in zip(x.type.shape, axes, strict=True) if n == shape[axis]]
    return broadcast(reshape(x, [n for n, _ in pairs]), shape, [axis for _, axis in pairs])


def lined_up(operands: Sequence[Array], shape: Shape) -> list[Array]:
    """JAX's elementwise primitives broadcast axes of size 1, where plait's take only scalars."""
    return [stretched(x, shape, range(x.ndim)) if x.ndim else x for x in operands]


def _register(name: str, function: Callable[..., Array]) -> None:
    def translate(equation: Equation, *operands: Array) -> Array:
        shape = equation.types[0].shape
        return function(*lined_up(operands, shape))

    rule(name, takes_equation=True)(translate)


def _divide(x: Array, y: Array) -> Array:
    """Integers round towards zero, and give all ones for a divisor of zero."""
    if x.type.is_inexact:
        return arithmetic.divide(x, y)
    whole = arithmetic.floor_divide(x, y)
    if is_signed(x.dtype):
        whole = whole + converted(_rounds_down(x, y), x.dtype)
    return where(equal(y, 0), invert(scalar(0, x.dtype)), whole)


def _rounds_down(x: Array, y: Array) -> Array:
    return invert(equal(arithmetic.remainder(x, y), 0)) & less(x ^ y, 0)


def _remainder(x: Array, y: Array) -> Array:
    return pnp.fmod(x, y) if x.type.is_inexact else x - _divide(x, y) * y


def _sign(x: Array) -> Array:
    """-0 stays -0."""
    return where(equal(x, 0), stop_gradient(x), pnp.sign(x)) if x.type.is_inexact else pnp.sign(x)


def total_order(x: Array) -> Array:
    """Integers in whose order -0 comes before +0, and a NaN at the end that its sign says."""
    if not is_inexact(x.dtype):
        return x
    dtype = np.dtype(f"i{x.dtype.itemsize}")
    bits = Bitcast(dtype)(stop_gradient(x))
    return where(less(bits, 0), bits ^ np.iinfo(dtype).max, bits)


def _in_total_order(compare: Callable[..., Array], *operands: Array) -> Array:
    return compare(*map(total_order, operands))


def _high_half(x: Array, y: Array) -> Array:
    """That of the whole product of two integers."""
    width, has_sign = 8 * x.dtype.itemsize, is_signed(x.dtype)
    if width < 64:
        wide = np.int64 if has_sign else np.uint64
        return (converted(x, wide) * converted(y, wide)) >> width
    (a, b), (c, d) = ((v >> 32, v & 0xFFFFFFFF) for v in (converted(v, np.uint64) for v in (x, y)))
    middle = a * d + (b * d >> 32)
    high = converted(a * c + (middle >> 32) + ((middle & 0xFFFFFFFF) + b * c >> 32), x.dtype)
    return high - where(x < 0, y, 0) - where(y < 0, x, 0) if has_sign else high


def _sine_of_half_turns(x: Array, shift: int) -> Array:
    """`sin(pi * (x + shift / 2))`, which is exact at the multiples of 1/2."""
    quarters = pnp.rint(2 * x)
    angle, quadrant = math.pi * (x - quarters / 2), (quarters % 4 + shift) % 4
    value = where(equal(quadrant % 2, 0), pnp.sin(angle), pnp.cos(angle))
    return where(less(quadrant, 2), value, -value)


def _digamma(x: Array) -> Array:
    if private.HAS_OWN_DIGAMMA:
        return lax.digamma(x)
    return where(equal(x, 0), np.nan, lax.digamma(x))


_SAME_NAME = """
    abs acos acosh asin asinh atan atan2 atanh bessel_i0e bessel_i1e cbrt ceil clz cos cosh erf
    erf_inv erfc exp exp2 expm1 floor imag is_finite lgamma log1p logistic max min nextafter
    population_count real rsqrt shift_right_arithmetic shift_right_logical sin sinh sqrt square tan
    tanh zeta
"""
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    name: getattr(lax, name) for name in _SAME_NAME.split()
}
_FUNCTIONS |= {
    "add": arithmetic.add,
    "add_any": pnp.add,
    "stop_gradient": stop_gradient,
    "sub": arithmetic.subtract,
    "neg": arithmetic.negative,
    "div": _divide,
    "rem": _remainder,
    "sign": _sign,
    "mulhi": _high_half,
    "fma": FusedMultiplyAdd(),
    "fmuladd": FusedMultiplyAdd(),
    "pow": lambda x, y: arithmetic.power(x, converted(y, x.dtype)),
    "clamp": lax.clamp,
    "complex": make_complex,
    "digamma": _digamma,
    "polygamma": lambda n, x: lax.polygamma(converted(n, np.int32), x),
    "and": logic.bitwise_and,
    "or": logic.bitwise_or,
    "xor": logic.bitwise_xor,
    "not": invert,
    "shift_left": logic.shift_left,
    "eq": equal,
    "ne": lambda x, y: invert(equal(x, y)),
    "lt": lax.lt,
    "le": lax.le,
    "gt": lax.gt,
    "ge": lax.ge,
    "eq_to": partial(_in_total_order, equal),
    "lt_to": partial(_in_total_order, less),
    "le_to": partial(_in_total_order, less_equal),
    "log2": pnp.log2,
    "log2p1": lambda x: pnp.log1p(x) / math.log(2),
    "exp2m1": lambda x: where(less(abs(x), 1), pnp.expm1(x * math.log(2)), pnp.exp2(x) - 1),
    "sinpi": partial(_sine_of_half_turns, shift=0),
    "cospi": partial(_sine_of_half_turns, shift=1),
    "tanpi": lambda x: _sine_of_half_turns(x, 0) / _sine_of_half_turns(x, 1),
    "asinpi": lambda x: pnp.arcsin(x) / math.pi,
    "acospi": lambda x: pnp.arccos(x) / math.pi,
    "atanpi": lambda x: pnp.arctan(x) / math.pi,
    "atan2pi": lambda y, x: pnp.arctan2(y, x) / math.pi,
}
for _name, _function in _FUNCTIONS.items():
    _register(_name, _function)


@rule("mul", takes_equation=True)
def _multiply(equation: Equation, *operands: Array) -> Array:
    """XLA selects where a factor is a mask, so `inf * False` is 0. NumPyro relies on that."""
    (type,) = equation.types
    factors = [converted(x, type.dtype) for x in lined_up(operands, type.shape)]
    for x, other in zip(operands, reversed(factors), strict=True):
        mask = equation.walk.operand_of("convert_element_type", x)
        if mask is not None and mask.type.key == (type.shape, BOOL):
            return where(mask, other, scalar(0, type.dtype))
    return arithmetic.multiply(*factors)


@rule("log", takes_equation=True)
def _logarithm(equation: Equation, x: Array) -> Array:
    """`log(exp(y))` is `y`, as under JAX 0.10, so that a density with a log link stays finite."""
    exponent = equation.walk.operand_of("exp", x)
    return lax.log(x) if exponent is None or is_complex(x.dtype) else exponent


@rule("conj")
def _conjugate(x: Array, *, input_dtype: Any) -> Array:
    return conjugate(x)


@rule("select_n")
def _select(which: Array, *cases: Array) -> Array:
    if which.dtype == BOOL and len(cases) == 2:
        return where(which, cases[1], cases[0])
    return lax.select_n(which, *cases)


@rule("integer_pow")
def _integer_power(x: Array, *, y: int) -> Array:
    return arithmetic.integer_power(x, int(y))


@rule("round")
def _round(x: Array, *, rounding_method: int) -> Array:
    return lax.round(x, int(rounding_method))


@rule("convert_element_type", takes_equation=True)
def _convert(equation: Equation, x: Array) -> Array:
    return converted(x, equation.types[0].dtype)


@rule("bitcast_convert_type", takes_equation=True)
def _bitcast(equation: Equation, x: Array) -> Array:
    dtype = equation.types[0].dtype
    return x if x.dtype == dtype else lax.bitcast_convert_type(x, dtype)


@rule("reduce_precision")
def _reduce_precision(x: Array, *, exponent_bits: int, mantissa_bits: int) -> Array:
    """Round to a narrower format, ties to even. What is subnormal in it becomes zero."""
    own = pnp.finfo(x.dtype)
    if mantissa_bits >= own.nmant and exponent_bits >= own.nexp:
        return x
    result = x
    if (dropped := own.nmant - mantissa_bits) > 0:
        bits = Bitcast(np.dtype(f"u{x.dtype.itemsize}"))(x)
        bits = bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1)
        result = Bitcast(x.dtype)(bits >> dropped << dropped)
    if exponent_bits < own.nexp:
        greatest = 2 ** (exponent_bits - 1)
        result = where(abs(result) < 2.0 ** (2 - greatest), x * 0, result)
        result = where(abs(result) >= 2.0**greatest, x * np.inf, result)
    # The derivative is that of the identity.
    return where(pnp.isfinite(x), stop_gradient(result) - (stop_gradient(x) - x), x)
