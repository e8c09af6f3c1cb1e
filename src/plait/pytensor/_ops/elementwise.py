"""Scalar Ops, whose rules work on whole arrays, and `Elemwise`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

import plait.numpy as pnp
from plait import lax
from plait.api.vmap import vmap
from plait.engine.core.array import Array, as_array
from plait.engine.core.traces import definition
from plait.engine.ir import BOOL
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.shapes import Broadcast, Reshape, reshape
from plait.numpy._promotion import broadcast_shapes, broadcast_to
from plait.pytensor._rules import Site, translate_plainly, translates
from plait.pytensor._values import cast
from plait.scipy import special, stats


def _folded(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *operands: reduce(function, operands)


def _log1mexp(x: Array) -> Array:
    return pnp.where(x < -math.log(2), pnp.log1p(-pnp.exp(x)), pnp.log(-pnp.expm1(x)))


def _round_half_away(x: Array) -> Array:
    whole = pnp.trunc(x)
    return pnp.where(abs(x - whole) >= 0.5, whole + pnp.sign(x), whole)


def _ndtri_exp(y: Array) -> Array:
    """Where exp(y) would underflow, Newton's method refines the tail's leading term."""
    tail = -math.sqrt(2) * pnp.sqrt(-y)
    for _ in range(4):
        inverse_slope = math.sqrt(math.pi / 2) * special.erfcx(-tail / math.sqrt(2))
        step = (special.log_ndtr(tail) - y) * inverse_slope
        tail = pnp.where(pnp.isfinite(step), tail - step, tail)
    upper = y > -math.log(2)
    middle = special.ndtri(pnp.where(upper, -pnp.expm1(y), pnp.exp(y)))
    return pnp.where(y < -80, tail, pnp.where(upper, -middle, middle))


_NUMPY_NAMES = {
    "Sub": "subtract", "TrueDiv": "divide", "IntDiv": "floor_divide", "Pow": "power",
    "Neg": "negative", "Sqr": "square", "AND": "bitwise_and", "OR": "bitwise_or",
    "XOR": "bitwise_xor", "RoundHalfToEven": "round",
} | {
    name: name.lower()
    for name in (
        "ArcCos", "ArcCosh", "ArcSin", "ArcSinh", "ArcTan", "ArcTan2", "ArcTanh", "Ceil", "Conj",
        "Cos", "Cosh", "Deg2Rad", "Exp", "Exp2", "Expm1", "Floor", "Invert", "Log", "Log10",
        "Log1p", "Log2", "Mod", "Rad2Deg", "Reciprocal", "Sin", "Sinh", "Sqrt", "Tan", "Tanh",
        "Trunc",
    )
}  # fmt: skip
_SCIPY_NAMES = {"Psi": "digamma", "Sigmoid": "expit"} | {
    name: name.lower()
    for name in (
        "BetaInc", "Erf", "Erfc", "Erfcx", "Erfinv", "Gamma", "GammaInc", "GammaIncC", "GammaLn",
        "Hyp2F1", "I0", "I0e", "I1", "I1e", "J0", "J1", "Owens_t",
    )
}  # fmt: skip

# These compute in the dtype of their output.
_UNIFORM: dict[str, Callable[..., Array]] = {
    **{name: getattr(pnp, ours) for name, ours in _NUMPY_NAMES.items()},
    **{name: getattr(special, ours) for name, ours in _SCIPY_NAMES.items()},
    "Add": _folded(pnp.add),
    "BetaIncInv": lambda a, b, q: stats.beta.ppf(q, a, b),
    "Clip": lambda x, low, high: pnp.where(x < low, low, pnp.where(x > high, high, x)),
    "ComplexFromPolar": lambda radius, angle: radius * pnp.exp(1j * angle),
    "Erfcinv": lambda x: special.ndtri(x / 2) / -math.sqrt(2),
    "GammaIncCInv": lambda a, q: stats.gamma.isf(q, a),
    "GammaIncInv": lambda a, q: stats.gamma.ppf(q, a),
    "GammaL": lambda a, x: special.gammainc(a, x) * special.gamma(a),
    "GammaU": lambda a, x: special.gammaincc(a, x) * special.gamma(a),
    "Log1mexp": _log1mexp,
    "Maximum": _folded(pnp.maximum),
    "Minimum": _folded(pnp.minimum),
    "Mul": _folded(pnp.multiply),
    "MulWithoutZeros": lambda x, y: pnp.where(x == 0, y, pnp.where(y == 0, x, x * y)),
    "NdtriExp": _ndtri_exp,
    "RoundHalfAwayFromZero": _round_half_away,
    "Softplus": lambda x: pnp.maximum(x, 0) + pnp.log1p(pnp.exp(-abs(x))),
    "TriGamma": partial(special.polygamma, 1),
    "XlogX": lambda x: pnp.where(x == 0, 0, x * pnp.log(x)),
    "XlogY0": lambda x, y: pnp.where(x == 0, 0, x * pnp.log(y)),
}
_COMPARISONS = {
    "EQ": pnp.equal,
    "GE": pnp.greater_equal,
    "GT": pnp.greater,
    "LE": pnp.less_equal,
    "LT": pnp.less,
    "NEQ": pnp.not_equal,
}


def _in_output_dtype(function: Callable[..., Array], site: Site, *operands: Array) -> Array:
    return function(*(cast(x, site.dtype) for x in operands))


def _in_common_dtype(function: Callable[..., Array], site: Site, x: Array, y: Array) -> Array:
    dtype = np.promote_types(x.dtype, y.dtype)
    return function(cast(x, dtype), cast(y, dtype))


for _wrapper, _table in ((_in_output_dtype, _UNIFORM), (_in_common_dtype, _COMPARISONS)):
    for _name, _function in _table.items():
        translates(_name)(partial(_wrapper, _function))

translate_plainly(
    {
        "Abs": pnp.abs,
        "Angle": pnp.angle,
        "Cast": as_array,
        "Identity": as_array,
        "Imag": pnp.imag,
        "IsInf": pnp.isinf,
        "IsNan": pnp.isnan,
        "Real": pnp.real,
        "Second": lambda _, x: x,
        "Sign": pnp.sign,
    }
)


@translates("Switch")
def switch(site: Site, condition: Array, x: Array, y: Array) -> Array:
    return pnp.where(condition, cast(x, site.dtype), cast(y, site.dtype))


@translates("Complex")
def complex_from_parts(site: Site, *parts: Array) -> Array:
    return lax.complex(*pnp.broadcast_arrays(*(cast(x, np.finfo(site.dtype).dtype) for x in parts)))


@translates("PolyGamma")
def polygamma(site: Site, order: Array, x: Array) -> Array:
    return special.polygamma(order, cast(x, site.dtype))


@translates("Composite")
def composite(site: Site, *operands: Array) -> list[Array]:
    return site.translation.graph(site.op.fgraph.inputs, site.op.fgraph.outputs, operands)


def _scalar_loop(site: Site, steps: Array, *operands: Array) -> list[Array]:
    count = len(site.node.outputs) - site.op.is_while
    carries, constants = list(operands[:count]), operands[count:]

    def advance(current: Sequence[Array]) -> list[Array]:
        return composite(site, *current, *constants)

    if not site.op.is_while:
        return lax.fori_loop(0, as_size(steps), lambda _, current: advance(current), carries)

    def step(current: Any) -> Any:
        *following, done = advance(current[1])
        return current[0] + 1, following, cast(done, BOOL)

    start = (0, carries, False)
    _, carries, done = lax.while_loop(lambda s: (s[0] < steps) & ~s[2], step, start)
    return [*carries, done]


@translates("ScalarLoop")
def scalar_loop(site: Site, *operands: Array) -> list[Array]:
    shape = broadcast_shapes(*(x.type.shape for x in operands))
    loop: Callable[..., list[Array]] = partial(_scalar_loop, site)
    for _ in shape:
        loop = vmap(loop, [0 if x.ndim else None for x in operands])
    return loop(*(broadcast_to(x, shape) if x.ndim else x for x in operands))


def _scalar_if_uniform(x: Array) -> Array:
    """Rules have short cuts for scalars, such as the exponent in `x**2`."""
    primitive, operands = definition(x)
    if isinstance(primitive, Broadcast | Reshape) and not operands[0].ndim:
        return operands[0]
    return reshape(x, ()) if x.type.size == 1 else x


@translates("Elemwise")
def elemwise(site: Site, *operands: Array) -> list[Array]:
    shape = broadcast_shapes(*(x.type.shape for x in operands))
    # Broadcasting checks sizes, also those of operands that the scalar Op then ignores.
    checked = [(_scalar_if_uniform(x), broadcast_to(x, shape)) for x in operands]
    inputs = [whole if brief.ndim else brief for brief, whole in checked]
    results = site.translation.by_rule(site.node, inputs, site.op.scalar_op)
    return [broadcast_to(x, shape) for x in results]
