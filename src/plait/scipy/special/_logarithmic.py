"""Logarithms and exponentials that are arranged not to overflow, cancel or give 0 * inf."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_complex
from plait.engine.primitives.functions import special
from plait.numpy._promotion import broadcast_together, elementwise_operands, promote_dtypes
from plait.numpy._widening import in_float32
from plait.scipy.special._building import horner, real_operands


def expit(x: Any) -> Array:
    """The logistic function, `1 / (1 + exp(-x))`."""
    (x,) = promote_dtypes(x, inexact=True)
    return 1 / (1 + pnp.exp(-x)) if is_complex(x.dtype) else special.logistic(x)


def logit(x: Any) -> Array:
    """The inverse of `expit`, `log(x / (1 - x))`."""
    return special.logit(*real_operands("logit", x))


def _peak(a: Array, axis: Any, counted: Any = None) -> Array:
    """The largest real part, with its axes kept, or 0 if that is not finite."""
    real = lax.stop_gradient(a.real)
    real = real if counted is None else pnp.where(counted, real, -math.inf)
    peak = pnp.max(real, axis, keepdims=True, initial=-math.inf)
    return pnp.where(pnp.isfinite(peak), peak, 0)


@in_float32
def logsumexp(
    a: Any,
    axis: Any = None,
    b: Any = None,
    keepdims: bool = False,
    return_sign: bool = False,
    where: Any = None,
) -> Any:
    """`log(sum(b * exp(a)))` over the elements that `where` selects, without overflow.

    With `return_sign`, the logarithm of the sum's modulus, and its sign. A sum of nothing gives
    `-inf`, with derivatives of zero.

    Example:
        >>> round(float(plait.scipy.special.logsumexp(pnp.array([1000.0, 1000.0]))), 4)
        1000.6931
    """
    a, *weights = promote_dtypes(*([a] if b is None else [a, b]), inexact=True)
    if where is not None:
        a = pnp.where(where, a, -math.inf)
        weights = [pnp.where(where, weight, 0) for weight in weights]
    a, *weights = broadcast_together([a, *weights])
    peak = _peak(a, axis, weights[0] != 0 if weights else None)
    shifted = a - peak

    def total_of(terms: Array) -> Array:
        return pnp.sum(terms, axis, keepdims=True)

    if weights or is_complex(a.dtype):
        if weights:  # A zero weight keeps its slope, unless that would overflow.
            fits = shifted.real < math.log(np.finfo(a.dtype).max) - 1
            shifted = pnp.where(fits | (weights[0] != 0), shifted, -math.inf)
        total = total_of(math.prod(weights, start=pnp.exp(shifted)))
        size = pnp.where(total == 0, 1, total)
        logarithm = pnp.log(abs(size) if return_sign else size)
    else:  # Leaving out the 1 of the largest term keeps the digits of the others.
        ones = (shifted == 0).astype(a.dtype)
        count, rest = total_of(ones), total_of(pnp.exp(shifted) - ones)
        total = count + rest
        logarithm = pnp.log1p(pnp.where(total == 0, 0, (count - 1) + rest))
    results = [pnp.where(total == 0, -math.inf, logarithm + peak)]
    if return_sign:
        results.append(pnp.sign(total))
    results = results if keepdims else [pnp.squeeze(x, axis) for x in results]
    return tuple(results) if return_sign else results[0]


@in_float32
def softmax(x: Any, /, *, axis: Any = None) -> Array:
    """`exp(x)`, scaled to sum to 1 over `axis`, which by default is the whole array."""
    (x,) = promote_dtypes(x, inexact=True)
    weights = pnp.exp(x - _peak(x, axis))
    return weights / pnp.sum(weights, axis, keepdims=True)


@in_float32
def log_softmax(x: Any, /, *, axis: Any = None) -> Array:
    """The logarithm of `softmax`, without its underflow."""
    (x,) = promote_dtypes(x, inexact=True)
    shifted = x - _peak(x, axis)
    return shifted - logsumexp(shifted, axis, keepdims=True)


def _is_singular(y: Array, pole: int) -> Array:
    """Where the logarithm of `y - pole` is not finite, although `y` is not NaN."""
    return pnp.isinf(y) | (y == pole if is_complex(y.dtype) else y <= pole)


def _times_logarithm(x: Array, logarithm: Callable[[Array], Array], y: Array, pole: int) -> Array:
    """The product, which is 0 where `x` is, although its slope in `x` may be infinite there."""
    is_edge, root = (x == 0) & _is_singular(y, pole), pole + 1
    steepness = logarithm(pnp.where(is_edge, y, root))
    return x * logarithm(pnp.where(is_edge, root, y)) - _zero_with_slope(x, -steepness)


def _zero_with_slope(x: Array, slope: Array) -> Array:
    return special.zero_with_slope(*elementwise_operands(x, slope))


def xlogy(x: Any, y: Any) -> Array:
    """`x * log(y)`, and 0 where `x` is 0."""
    x, y = elementwise_operands(x, y, inexact=True)
    return _times_logarithm(x, pnp.log, y, 0)


def xlog1py(x: Any, y: Any) -> Array:
    """`x * log1p(y)`, and 0 where `x` is 0."""
    x, y = elementwise_operands(x, y, inexact=True)
    return _times_logarithm(x, pnp.log1p, y, -1)


def entr(x: Any) -> Array:
    """`-x * log(x)`; 0 at 0, and `-inf` below."""
    (x,) = real_operands("entr", x)
    inside = pnp.where(x < 0, 1, x)
    return pnp.where(x < 0, -math.inf, 0 - xlogy(inside, inside))


@in_float32
def rel_entr(p: Any, q: Any) -> Array:
    """`p * log(p / q)`; 0 where `p` is 0 and `q` is not negative, and `inf` outside the domain."""
    p, q = real_operands("rel_entr", p, q)
    edge = ((p <= 0) | (q <= 0)) & ~pnp.isnan(p) & ~pnp.isnan(q)
    a, b = pnp.where(edge, 1, p), pnp.where(edge, 1, q)
    near = abs(a - b) < 0.5 * b
    close = pnp.log1p(pnp.where(near, a - b, 0) / pnp.where(near, b, 1))
    # The quotient is the more accurate, but it or its derivative can overflow.
    ratio, limit = lax.stop_gradient(a / b), math.sqrt(np.finfo(a.dtype).max)
    modest = (ratio < limit) & (ratio > 1 / limit)
    far = pnp.log(a / pnp.where(modest, b, 1)) - pnp.log(pnp.where(modest, 1, b))
    steepness = pnp.log(pnp.where((p == 0) & (q > 0), p, 1))
    at_edge = pnp.where((p == 0) & (q >= 0), _zero_with_slope(p, steepness), math.inf)
    return pnp.where(edge, at_edge, a * pnp.where(near, close, far))


@in_float32
def kl_div(p: Any, q: Any) -> Array:
    """`rel_entr(p, q) - p + q`."""
    p, q = real_operands("kl_div", p, q)
    entropy = rel_entr(p, q)
    return pnp.where(entropy == math.inf, math.inf, entropy + (q - p))


def _box_cox(logarithm: Array, power: Array) -> Array:
    """`expm1(power * logarithm) / power`, as a series near 0, where that has derivatives too."""
    product = power * logarithm
    near = (abs(product) < 0.2) | (power == 0)
    ratios = [1 / math.factorial(k) for k in range(1, 15)]
    series = horner(power * pnp.where(near & pnp.isfinite(logarithm), logarithm, 0), ratios)
    return pnp.where(near, logarithm * series, pnp.expm1(product) / pnp.where(near, 1, power))


@in_float32
def boxcox(x: Any, lmbda: Any) -> Array:
    """`(x**lmbda - 1) / lmbda`, which is `log(x)` where `lmbda` is 0."""
    x, lmbda = real_operands("boxcox", x, lmbda)
    return _box_cox(pnp.log(x), lmbda)


@in_float32
def boxcox1p(x: Any, lmbda: Any) -> Array:
    """`boxcox(1 + x, lmbda)`, accurate for small `x`."""
    x, lmbda = real_operands("boxcox1p", x, lmbda)
    return _box_cox(pnp.log1p(x), lmbda)
