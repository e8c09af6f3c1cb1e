"""Elementwise primitives and checks in JAX."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from jax import lax

from plait.engine.core.pins import Pinned
from plait.engine.core.sizes import Cast, SizeValue
from plait.engine.ir import INDEX
from plait.engine.ir.kinds import is_bool, is_complex, is_floating
from plait.engine.primitives import arithmetic, conversions
from plait.engine.primitives.checks import Require
from plait.engine.primitives.elementary import Expm1, Log1p, SechSquared
from plait.engine.primitives.elementwise import Elementwise
from plait.engine.primitives.functions import special
from plait.engine.primitives.functions.bessel import BesselI
from plait.engine.primitives.functions.fused import FusedMultiplyAdd
from plait.engine.primitives.functions.sinc import Sinc
from plait.engine.primitives.functions.threefry import Threefry
from plait.engine.primitives.indexing import CheckIndex
from plait.engine.primitives.kinks import PoleProduct
from plait.engine.primitives.logic import Where
from plait.interop._to_jax.rules import CHECKS, TRANSLATIONS, translates

TRANSLATIONS |= {
    Cast: Cast.evaluate,
    CheckIndex: lambda _, index, extent: jnp.where(index < 0, index + extent, index),
    Pinned: Pinned.evaluate,
    FusedMultiplyAdd: lambda _, x, y, z: x * y + z,
    Require: lambda *_: (),
    PoleProduct: lambda p, x, y: p._formula(x, y, jnp.where, x.dtype.type),
    Sinc: lambda sinc, t: sinc._formula(t, t.dtype.type(1), jnp, jnp.where, t == 0),
    Threefry: lambda cipher, key, counter: cipher.evaluate(jnp.asarray(key), jnp.asarray(counter)),
    Where: lambda _, *operands: jnp.where(*operands),
    arithmetic.FixedPower: lambda power, x: jnp.power(x, np.array(power.exponent, x.dtype)),
    arithmetic.IntegerPower: lambda power, x: lax.integer_pow(x, power.exponent),
    conversions.Bitcast: lambda cast, x: lax.bitcast_convert_type(x, cast.dtype),
    conversions.ImaginaryPart: lambda _, x: jnp.imag(x),
    conversions.MakeComplex: lambda _, x, y: lax.complex(*jnp.broadcast_arrays(x, y)),
    conversions.StopGradient: lambda _, x: x,
    special.Logistic: lambda _, x: lax.logistic(x),
}
CHECKS |= {
    CheckIndex: lambda _, index, extent: (-extent <= index) & (index < extent),
    Require: lambda _, holds, *values: holds,
    arithmetic.WholePower: lambda _, x, y: y >= 0,
}


@translates(SizeValue)
def _size(primitive: Any) -> Any:
    return np.array(primitive.size, INDEX) if isinstance(primitive.size, int) else primitive.size


@translates(Elementwise, Expm1, Log1p)
def _ufunc(primitive: Any, *operands: Any) -> Any:
    ufunc = getattr(type(primitive), "ufunc", None)
    if not (isinstance(ufunc, np.ufunc) and hasattr(jnp, ufunc.__name__)):
        return NotImplemented
    if all(isinstance(x, np.ndarray) and not x.shape for x in operands):
        with np.errstate(all="ignore"):  # A size that is computed from static ones stays static.
            return np.asarray(ufunc(*operands))
    return getattr(jnp, ufunc.__name__)(*operands)


@translates(arithmetic.FloorDivide, arithmetic.Remainder)
def _division(primitive: Any, x: Any, y: Any) -> Any:
    """NumPy's answers for a divisor of zero."""
    result = _ufunc(primitive, x, y)
    if isinstance(result, np.ndarray):
        return result
    is_quotient = is_floating(x.dtype) and isinstance(primitive, arithmetic.FloorDivide)
    by_zero = jnp.divide(x, y) if is_quotient else np.nan if is_floating(x.dtype) else 0
    return jnp.where(y == 0, by_zero, result)


@translates(arithmetic.WholePower)
def _whole_power(_: Any, x: Any, y: Any) -> Any:
    """JAX's own looks only at the low bits of the exponent."""

    def step(state: Any) -> Any:
        result, square, bits = state
        return jnp.where(bits & 1, result * square, result), square * square, bits >> 1

    x, y = jnp.broadcast_arrays(x, y)
    return lax.while_loop(lambda state: (state[2] > 0).any(), step, (jnp.ones_like(x), x, y))[0]


@translates(conversions.Convert)
def _convert(primitive: Any, x: Any) -> Any:
    if is_bool(primitive.dtype):
        return jnp.not_equal(x, 0)
    return lax.convert_element_type(x if is_complex(primitive.dtype) else x.real, primitive.dtype)


@translates(SechSquared)
def _sech_squared(_: Any, x: Any) -> Any:
    return jnp.where(jnp.isinf(x), 0, jnp.square(1 / jnp.cosh(x)))


@translates(special.SpecialFunction, special.Lgamma)
def _special(primitive: Any, x: Any) -> Any:
    name = {"psi": "digamma"}.get(primitive.ufunc, primitive.ufunc)
    function = getattr(jax.scipy.special, name, None)
    return NotImplemented if function is None else function(x)


@translates(special.Polygamma)
def _polygamma(primitive: Any, x: Any) -> Any:
    return jax.scipy.special.polygamma(primitive.order, x)


@translates(BesselI)
def _bessel_i(primitive: Any, x: Any) -> Any:
    function = getattr(jax.scipy.special, f"i{primitive.order}{'e' * primitive.scaled}", None)
    return NotImplemented if function is None else function(x)
