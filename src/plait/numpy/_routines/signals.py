"""Sampled signals: convolution, interpolation, unwrapping and window functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.ir.kinds import is_integer, is_unsigned
from plait.engine.primitives.contractions.correlation import Correlation
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.contractions.windows import Windows
from plait.engine.primitives.dims import as_dim, as_size, at_least_zero
from plait.engine.primitives.functions.bessel import BesselI
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.ordering.sorting import sort_together
from plait.engine.primitives.shapes import iota
from plait.engine.primitives.slices import slice_axis
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import as_inexact, normalize_axis, promote_dtypes, to_array
from plait.numpy._routines.arguments import as_real, between, demand, of_rank, with_shape
from plait.numpy._routines.padding import pad
from plait.numpy._routines.sorting import searchsorted
from plait.numpy._widening import in_float32


def _slide(signal: Array, kernel: Array, before: Any, count: Any) -> Array:
    """`count` sums of `kernel` times a window of `signal`, from `before` places before it."""
    taps, count = kernel.type.size, as_size(count)
    after = at_least_zero(count + taps - 1 - as_dim(before) - signal.type.size)
    padded = pad(signal, (before, after))
    if not (padded.type.variables or kernel.type.variables):
        return Correlation(1)(slice_axis(padded, 0, 0, count + taps - 1), kernel)
    return Dot(0, 1)(Windows(0, (count, taps), (1, 1))(padded), kernel)


def _correlation(a: Any, v: Any, mode: str, dtype: Any, is_convolution: bool) -> Array:
    check_choice("mode", mode, ("full", "same", "valid"))
    x, y = promote_dtypes(
        *(pnp.atleast_1d(of_rank(z, "each of the two signals", 0, 1)) for z in (a, v)),
        inexact=dtype is None,
    )
    if dtype is not None:
        x, y = x.astype(dtype), y.astype(dtype)
    m, n = x.size, y.size
    demand(pnp.minimum(m, n) > 0, "cannot convolve or correlate an empty signal.", kind=ShapeError)
    y = y if is_convolution else pnp.flip(pnp.conj(y))
    static = isinstance(m, int) and isinstance(n, int)
    short = min(m, n) if static else pnp.minimum(m, n)
    skipped = {"full": 0, "same": (short - 1) // 2, "valid": short - 1}[mode]
    if mode == "same" and not is_convolution:  # NumPy centres on the longer signal.
        skipped = (short - 1 + (m < n)) // 2
    count = m + n - {"full": 1, "same": short, "valid": 2 * short - 1}[mode]
    if x.type.estimated_size < y.type.estimated_size:
        x, y = y, x
    return _slide(x, pnp.flip(y), y.size - 1 - skipped, count)


def convolve(
    a: Any, v: Any, mode: str = "full", *, precision: Any = None, preferred_element_type: Any = None
) -> Array:
    """The discrete convolution of two vectors, in time proportional to both their lengths."""
    return _correlation(a, v, mode, preferred_element_type, is_convolution=True)


def correlate(
    a: Any,
    v: Any,
    mode: str = "valid",
    *,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """The sums of `a[n + k] * conj(v[n])` over `n`, for each shift `k`."""
    return _correlation(a, v, mode, preferred_element_type, is_convolution=False)


def _periodic(xp: Array, fp: Array, period: Array) -> tuple[Array, Array]:
    """One period of the points, and one more point at either end."""
    xp, fp = sort_together([xp % period, fp], 0)
    return (
        pnp.concatenate([xp[-1:] - period, xp, xp[:1] + period]),
        pnp.concatenate([fp[-1:], fp, fp[:1]]),
    )


@in_float32
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Array:
    """Linear interpolation at `x` between the points `(xp, fp)`, where `xp` rises.

    Beyond the points the value is that of the nearest one, unless `left` or `right` gives another
    or is `"extrapolate"`.

    Example:
        >>> pnp.interp(pnp.array([1.5, 9.0]), pnp.array([1.0, 2.0]), pnp.array([10, 20])).tolist()
        [15.0, 20.0]
    """
    xp = as_real(of_rank(xp, "interp's xp", 1), "interp's xp")
    x, xp = promote_dtypes(as_real(x, "interp's x"), xp, inexact=True)
    fp = as_inexact(with_shape(fp, xp.type.shape, "interp's fp"))
    demand(xp.size > 0, "interp needs at least one point.", kind=ShapeError)
    if period is not None:
        period = pnp.abs(of_rank(period, "interp's period", 0))
        demand(period != 0, "interp's period must not be zero.")
        x, (xp, fp), left, right = x % period, _periodic(xp, fp, period), None, None
    upper = pnp.minimum(pnp.maximum(searchsorted(xp, x, "right"), 1), xp.size - 1)
    lower = pnp.maximum(upper - 1, 0)
    x0, x1, f0, f1 = (gather(table, k) for table in (xp, fp) for k in (lower, upper))
    beyond = {"left": (x < xp[0], left, fp[0]), "right": (x > xp[-1], right, fp[-1])}
    inner, constants = x, []
    for name, (outside, given, nearest) in beyond.items():
        if isinstance(given, str):
            check_choice(f"interp's {name}", given, ("extrapolate",))
        else:  # An infinite `x` must not reach the arithmetic, where it would spoil derivatives.
            inner = pnp.where(outside, x0, inner)
            constants.append((outside, nearest if given is None else given))
    is_step = x1 == x0
    share = pnp.where(is_step, x >= x1, (inner - x0) / pnp.where(is_step, 1, x1 - x0))
    result = between(f0, f1, share)
    for outside, value in constants:
        result = pnp.where(outside, value, result)
    return result


@in_float32
def unwrap(p: Any, discont: Any = None, axis: int = -1, period: Any = 2 * math.pi) -> Array:
    """`p`, with multiples of `period` added so that no step exceeds `discont` or half of it."""
    x, cycle = as_real(p, "unwrap's p"), to_array(period)
    is_whole = is_integer(x.dtype) and is_integer(cycle.dtype)
    if not is_whole:
        x = as_inexact(x)
    elif is_unsigned(x.dtype):  # It has no room for the steps down, nor for what is added.
        x = x.astype(int)
    axis = normalize_axis(axis, x.ndim)
    x, half = pnp.moveaxis(x, axis, 0), period // 2 if is_whole else period / 2
    steps = x - gather(x, pnp.maximum(iota(x.type.shape[:1]) - 1, 0))
    wrapped = (steps + half) % period - half
    is_ambiguous = (wrapped == -half) & (steps > 0) & (2 * half == period)
    wrapped = pnp.where(is_ambiguous, half, wrapped)
    small = pnp.abs(steps) < (half if discont is None else discont)
    corrections = pnp.where(small, 0, wrapped - steps)
    return pnp.moveaxis(x + pnp.cumsum(corrections, 0, corrections.dtype), 0, axis)


def _window(points: Any, profile: Callable[[Array], Array]) -> Array:
    """`profile` at even steps from -1 to 1, or at 0 for a single point."""
    length = at_least_zero(as_dim(points))
    last = size_array(length) - 1
    return profile((2 * iota((length,)) - last) / pnp.maximum(last, 1))


def bartlett(M: Any) -> Array:
    """The triangular window of `M` points."""
    return _window(M, lambda t: 1 - pnp.abs(t))


def blackman(M: Any) -> Array:
    """The Blackman window of `M` points."""
    return _window(M, lambda t: 0.42 + 0.5 * pnp.cos(math.pi * t) + 0.08 * pnp.cos(math.tau * t))


def hamming(M: Any) -> Array:
    """The Hamming window of `M` points."""
    return _window(M, lambda t: 0.54 + 0.46 * pnp.cos(math.pi * t))


def hanning(M: Any) -> Array:
    """The Hann window of `M` points."""
    return _window(M, lambda t: 0.5 + 0.5 * pnp.cos(math.pi * t))


def i0(x: Any) -> Array:
    """The modified Bessel function of the first kind and order 0."""
    return BesselI(0, False)(as_real(x, "i0's x"))


@in_float32
def kaiser(M: Any, beta: Any) -> Array:
    """The Kaiser window of `M` points, which narrows as `beta` grows."""
    return _window(M, lambda t: i0(beta * pnp.sqrt(1 - t * t)) / i0(beta))
