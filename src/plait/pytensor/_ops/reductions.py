"""Reductions, and what is built on one."""

from __future__ import annotations

from typing import Any

import numpy as np

import plait.numpy as pnp
from plait.engine.base.errors import UnsupportedError
from plait.engine.core.array import Array
from plait.engine.ir.sizes import product
from plait.engine.primitives.shapes import permute, reshape
from plait.pytensor._rules import Site, host_name, translates
from plait.pytensor._values import cast
from plait.scipy import special


def _product_without_zeros(x: Array, axis: Any) -> Array:
    return pnp.where(pnp.any(x, axis), pnp.prod(pnp.where(x == 0, 1, x), axis), 0)


_REDUCTIONS: dict[str, Any] = {
    "AND": pnp.bitwise_and.reduce,
    "Add": pnp.sum,
    "Maximum": pnp.max,
    "Minimum": pnp.min,
    "Mul": pnp.prod,
    "MulWithoutZeros": _product_without_zeros,
    "OR": pnp.bitwise_or.reduce,
    "XOR": pnp.bitwise_xor.reduce,
}


@translates("CAReduce", "NonZeroDimsCAReduce")
def reduction(site: Site, x: Array) -> Array:
    op = site.op
    function = _REDUCTIONS.get(host_name(type(op.scalar_op)) or "")
    if function is None:
        raise UnsupportedError(f"there is no reduction by {op.scalar_op}.")
    options = {"initial": op.initial_value(site.dtype)} if getattr(op, "initial", False) else {}
    return function(cast(x, op.acc_dtype or site.dtype), axis=op.axis, **options)


@translates("All")
def all_true(site: Site, x: Array) -> Array:
    return pnp.all(x, site.op.axis)


@translates("Any")
def any_true(site: Site, x: Array) -> Array:
    return pnp.any(x, site.op.axis)


@translates("Argmax")
def argmax(site: Site, x: Array) -> Array:
    reduced = range(x.ndim) if site.op.axis is None else site.op.axis
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    x = permute(x, [*kept, *reduced])
    outer, inner = x.type.shape[: len(kept)], x.type.shape[len(kept) :]
    return pnp.argmax(reshape(x, (*outer, product(inner))), axis=-1)


@translates("CumOp", widens=True)
def cumulative(site: Site, x: Array) -> Array:
    function = pnp.cumsum if site.op.mode == "add" else pnp.cumprod
    # NumPy counts in 64 bits.
    dtype = site.dtype if x.type.is_inexact else np.cumsum(np.zeros(0, x.dtype)).dtype
    return function(cast(x, dtype), axis=site.op.axis)


@translates("Softmax", widens=True)
def softmax(site: Site, x: Array) -> Array:
    return special.softmax(cast(x, site.dtype), axis=site.op.axis)


@translates("LogSoftmax", widens=True)
def log_softmax(site: Site, x: Array) -> Array:
    return special.log_softmax(cast(x, site.dtype), axis=site.op.axis)


@translates("SoftmaxGrad")
def softmax_gradient(site: Site, cotangent: Array, weights: Array) -> Array:
    weighted = cotangent * weights
    return weighted - weighted.sum(site.op.axis, keepdims=True) * weights
