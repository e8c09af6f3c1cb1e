"""Polynomials, as vectors of coefficients from the highest power down."""

from __future__ import annotations

import operator
from typing import Any

import plait.numpy as pnp
from plait.engine.base.dtypes import complex_dtype
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core.array import Array
from plait.engine.primitives.dims import at_least_zero
from plait.engine.primitives.shapes import iota
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import (
    as_inexact,
    broadcast_shapes,
    broadcast_to,
    promote_dtypes,
    to_array,
)
from plait.numpy._routines.arguments import demand, fold, of_rank, positions, with_shape
from plait.numpy._routines.assembly import vander
from plait.numpy._routines.editing import trim_zeros
from plait.numpy._routines.padding import pad
from plait.numpy._routines.signals import convolve
from plait.numpy._widening import in_float32


def _coefficients(p: Any) -> Array:
    return pnp.atleast_1d(of_rank(p, "a polynomial", 0, 1))


def _order(m: Any, name: str) -> int:
    if operator.index(m) < 0:
        raise ArgumentError(f"{name} must not be negative, but is {m}.")
    return operator.index(m)


def _trimmed(p: Array) -> Array:
    """`p` without leading zeros, though with at least one coefficient."""
    return pnp.concatenate([trim_zeros(p[:-1], "f"), p[-1:]])


@in_float32
def polyval(p: Any, x: Any, *, unroll: int = 16) -> Array:
    """The polynomial at `x`, by Horner's rule. Further axes of `p` broadcast against `x`.

    Example:
        >>> pnp.polyval(pnp.array([2.0, 0.0, 1.0]), 3.0).item()
        19.0
    """
    p, x = promote_dtypes(p, x)
    if not p.ndim:
        raise ShapeError("polyval needs a vector of coefficients, not a scalar.")
    first = pnp.sum(p[:1], 0, p.dtype)
    start = broadcast_to(first, broadcast_shapes(first.type.shape, x.type.shape))
    return fold(lambda total, coefficient: total * x + coefficient, start, p[1:])


def polyadd(a1: Any, a2: Any) -> Array:
    """The sum of two polynomials."""
    p, q = map(pnp.atleast_1d, promote_dtypes(a1, a2))
    longer = at_least_zero(q.type.shape[0] - p.type.shape[0])
    shorter = p.type.shape[0] + longer - q.type.shape[0]
    return (pad(p, {0: (longer, 0)}).T + pad(q, {0: (shorter, 0)}).T).T


def polysub(a1: Any, a2: Any) -> Array:
    """The difference of two polynomials."""
    p, q = promote_dtypes(a1, a2)
    return polyadd(p, -q)


def polymul(a1: Any, a2: Any, *, trim_leading_zeros: bool = False) -> Array:
    """The product of two polynomials."""
    factors = [_coefficients(p) for p in promote_dtypes(a1, a2, inexact=True)]
    factors = [pad(p, (at_least_zero(1 - p.type.size), 0)) for p in factors]
    return convolve(*(map(_trimmed, factors) if trim_leading_zeros else factors))


@in_float32
def polydiv(u: Any, v: Any, *, trim_leading_zeros: bool = False) -> tuple[Array, Array]:
    """Quotient and remainder. The remainder is as long as `u`, unless `trim_leading_zeros`."""
    dividend, divisor = map(_coefficients, promote_dtypes(u, v, inexact=True))
    demand(divisor.size > 0, "polydiv's divisor has no coefficients.", kind=ShapeError)
    count = at_least_zero(dividend.type.size - divisor.type.size + 1)

    def eliminate(work: Array, k: Array) -> Array:
        """Synthetic division keeps each term of the quotient where it has just made a zero."""
        term = work[k] / divisor[0]
        return work.at[k + positions(divisor)].add(-term * divisor).at[k].set(term)

    work = fold(eliminate, dividend, turns := iota((count,)))
    quotient = pad(work[turns], (at_least_zero(1 - count), 0))
    remainder = pnp.where(positions(work) < turns.size, 0, work)
    return quotient, _trimmed(remainder) if trim_leading_zeros else remainder


def polyder(p: Any, m: int = 1) -> Array:
    """The `m`-th derivative of a polynomial."""
    result = as_inexact(_coefficients(p))
    for _ in range(_order(m, "polyder's order")):
        result = result[:-1]
        result = result * (result.size - positions(result))
    return result


def polyint(p: Any, m: int = 1, k: Any = None) -> Array:
    """The `m`-th antiderivative, with `k` as the constant of each or every integration."""
    count = _order(m, "polyint's order")
    result, constants = promote_dtypes(_coefficients(p), 0 if k is None else k, inexact=True)
    for constant in broadcast_to(constants, (count,)):
        result = pnp.concatenate([result / (result.size - positions(result)), constant[None]])
    return result


@in_float32
def poly(seq_of_zeros: Any) -> Array:
    """The monic polynomial with these roots, or a square matrix's characteristic polynomial."""
    zeros = pnp.atleast_1d(as_inexact(of_rank(seq_of_zeros, "poly's argument", 0, 1, 2)))
    if zeros.ndim == 2:
        zeros = pnp.linalg.eigvals(zeros)
    one = pad(pnp.ones(1, zeros.dtype), (0, zeros.type.size))
    result = fold(lambda p, root: p - root * pnp.roll(p, 1), one, zeros)
    return result[0] if zeros.type.size == 0 else result


@in_float32
def roots(p: Any, *, strip_zeros: bool = True) -> Array:
    """The complex roots, as the eigenvalues of the companion matrix.

    Each leading zero of `p` means one root fewer or, without `strip_zeros`, a NaN at the end.
    """
    given = as_inexact(_coefficients(p))
    trimmed = trim_zeros(given, "f")
    top = -trimmed[1:] / pnp.sum(trimmed[:1])
    companion = pnp.where(
        positions(top)[:, None] == 0, top, pnp.eye(top.size, k=-1, dtype=top.dtype)
    )
    found = pnp.linalg.eigvals(companion).astype(complex_dtype(given.dtype))
    if strip_zeros:
        return found
    missing = complex("nan+nanj")
    return pnp.full(given[1:].shape, missing, found.dtype).at[positions(found)].set(found)


@in_float32
def polyfit(
    x: Any,
    y: Any,
    deg: int,
    rcond: Any = None,
    full: bool = False,
    w: Any = None,
    cov: bool | str = False,
) -> Any:
    """The polynomial of degree `deg` that fits `y`, or each of its columns, by least squares.

    `full` adds the residuals, rank, singular values and `rcond`; `cov` adds the covariance.
    """
    check_choice("cov", cov, (False, True, "unscaled"))
    terms = _order(deg, "polyfit's degree") + 1
    x, y = promote_dtypes(of_rank(x, "x", 1), of_rank(y, "y", 1, 2), inexact=True)
    demand(x.size > 0, "polyfit needs at least one point.", kind=ShapeError)
    y = with_shape(y, (x.type.size, *y.type.shape[1:]), "polyfit's y")
    design = vander(x, terms)
    if w is not None:
        weights = with_shape(to_array(w), x.type.shape, "polyfit's w")
        design, y = design * weights[:, None], (y.T * weights).T
    rcond = x.size * float(pnp.finfo(x.dtype).eps) if rcond is None else rcond
    scale = pnp.sqrt(pnp.sum(pnp.abs(design) ** 2, 0))  # Unit columns condition the problem.
    scale = pnp.where(scale == 0, 1, scale)
    design = design / scale
    solution, residuals, rank, singular_values = pnp.linalg.lstsq(design, y, rcond)
    fitted = (solution.T / scale).T
    if full:
        return fitted, residuals, rank, singular_values, to_array(rcond)
    if not cov:
        return fitted
    spread = pnp.linalg.inv(design.T @ design) / pnp.outer(scale, scale)
    if cov == "unscaled":
        return fitted, spread if y.ndim == 1 else spread[..., None]
    demand(x.size > terms, "polyfit needs more points than coefficients to scale the covariance.")
    noise = residuals / (x.size - terms)
    return fitted, spread * noise if y.ndim == 1 else spread[..., None] * noise
