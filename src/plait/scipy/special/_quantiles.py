"""Quantiles that have no closed form, by Newton's method on the logarithm of the smaller tail.

Each is found in a variable whose density is log-concave. Its tails then are too, so the method
converges from anywhere.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from plait import lax
from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.scipy.special._building import forward_slope, in_double, per_element, real_operands
from plait.scipy.special._gamma import betaln, gammaln
from plait.scipy.special._incomplete import (
    beta_tail,
    gamma_tail,
    log_beta_front,
    log_gamma_front,
    log_of_side,
    student_tail,
)
from plait.scipy.special._logarithmic import expit

_REACH = 740.0  # Beyond this, the exponential of the variable is out of range.
_MOST_ITERATIONS = 1000
_WITHOUT_SPREAD = 1e28  # With such shapes, the variable cannot tell a quantile from the mode.


def _inverse(
    count: int,
    tail: Callable[..., Any],
    log_density: Callable[..., Array],
    mode: Callable[..., Any],
    is_exponential: bool = True,
) -> Callable[..., Array]:
    """The variable `u` from `(q, side, *shapes)`, with `count` shapes.

    `side` is 1 if `q` is the lower tail and -1 if it is the upper one. `tail` and `log_density`
    take `(u, *shapes)`.
    """

    def smaller_tail(q: Array, side: Array) -> tuple[Array, Array]:
        return pnp.where(q > 0.5, 1 - q, q), pnp.where(q > 0.5, -side, side)

    def excess(u: Array, q: Array, side: Array, *shapes: Array) -> Array:
        """It rises with `u`, and is 0 at the quantile."""
        (q, side), (found, is_upper) = smaller_tail(q, side), tail(u, *shapes)
        return side * (log_of_side(found, is_upper == (side < 0)) - pnp.log(q))

    def solve(q: Array, side: Array, *shapes: Array) -> Array:
        start = pnp.clip(mode(*shapes), -_REACH, _REACH)
        target, direction = smaller_tail(q, side)

        def step(state: Any) -> Any:
            k, u, _ = state
            missing = excess(u, q, side, *shapes)
            log_tail = direction * missing + pnp.log(target)
            limit = 1 + abs(u - start)
            move = pnp.clip(missing * pnp.exp(log_tail - log_density(u, *shapes)), -limit, limit)
            following = pnp.clip(u - move, -_REACH, _REACH)
            # Beside rounding in `u`, its exponential is coarse near 1 and where it is subnormal.
            resolution = 4e-15 * (abs(u) + is_exponential) + pnp.exp(abs(u) - 743)
            is_moving = abs(following - u) > resolution
            return k + 1, following, (abs(missing) > 1e-9) & is_moving

        def unfinished(state: Any) -> Array:
            return state[2] & (state[0] < _MOST_ITERATIONS)

        is_point = is_exponential & (reduce(pnp.minimum, shapes) > _WITHOUT_SPREAD)
        _, u, has_failed = lax.while_loop(unfinished, step, (0, start, ~is_point))
        return pnp.where(has_failed, math.nan, pnp.where(abs(u) == _REACH, u * math.inf, u))

    def in_probability(u: Array, q: Array, side: Array, *shapes: Array) -> Array:
        return side * per_density(u, 0, *shapes)

    def in_shape(k: int, u: Array, q: Array, side: Array, *shapes: Array) -> Array:
        rise = excess_slopes[k](pnp.where(pnp.isinf(u), 0, u), q, side, *shapes)
        return -rise * per_density(u, pnp.log(smaller_tail(q, side)[0]), *shapes)

    def per_density(u: Array, logarithm: Any, *shapes: Array) -> Array:
        """`exp(logarithm)` over the density; 0 for a quantile that is out of range."""
        is_beyond = pnp.isinf(u)
        ratio = pnp.exp(logarithm - log_density(pnp.where(is_beyond, 0, u), *shapes))
        return pnp.where(is_beyond, 0, ratio)

    excess_slopes = [per_element(partial(forward_slope, excess, k + 3)) for k in range(count)]
    slopes: dict[int, Any] = {k + 2: partial(in_shape, k) for k in range(count)}
    return per_element(solve, {0: in_probability, **slopes})


log_gamma_quantile = _inverse(
    1, lambda u, a: gamma_tail(a, pnp.exp(u)), lambda u, a: log_gamma_front(a, pnp.exp(u)), pnp.log
)
logit_beta_quantile = _inverse(
    2,
    lambda u, a, b: beta_tail(a, b, expit(u), expit(-u)),
    lambda u, a, b: log_beta_front(a, b, expit(u), expit(-u)),
    lambda a, b: pnp.log(a) - pnp.log(b),
)
arcsinh_student_quantile = _inverse(  # Of t / sqrt(df).
    1,
    lambda u, df: student_tail(df, pnp.sqrt(df) * pnp.sinh(u)),
    lambda u, df: -df * pnp.log1p(2 * pnp.sinh(u / 2) ** 2) - betaln(df / 2, 0.5),
    pnp.zeros_like,
    is_exponential=False,
)


def _tail_probabilities(q: Array, side: float) -> tuple[Array, Array]:
    """The lower and the upper tail, where `q` is the one on this `side`."""
    return (q, 1 - q) if side > 0 else (1 - q, q)


def _gamma_point(side: float, a: Array, q: Array) -> Array:
    (lower, upper), is_valid = _tail_probabilities(q, side), (a > 0) & (a < math.inf)
    is_inside = is_valid & (q > 0) & (q < 1)
    inside = pnp.exp(
        log_gamma_quantile(pnp.where(is_inside, q, 0.5), side, pnp.where(is_inside, a, 1))
    )
    # At each end the leading term stands in, for its slope.
    at_zero = (pnp.where(is_inside, 1, lower)) ** (1 / a) * pnp.exp(gammaln(a + 1) / a)
    at_end = pnp.where(lower == 0, at_zero, -pnp.log(pnp.where(upper == 0, upper, 1)))
    return pnp.where(
        is_inside, inside, pnp.where(is_valid & ((q == 0) | (q == 1)), at_end, math.nan)
    )


def _beta_point(side: float, a: Array, b: Array, q: Array) -> Array:
    (lower, upper), is_valid = _tail_probabilities(q, side), (a > 0) & (b > 0) & (a + b < math.inf)
    is_inside = is_valid & (q > 0) & (q < 1)
    shapes = (pnp.where(is_inside, shape, 1) for shape in (a, b))
    inside = expit(logit_beta_quantile(pnp.where(is_inside, q, 0.5), side, *shapes))
    # At each end the leading term stands in, for its slope.
    tail, shape = pnp.where(lower == 0, lower, upper), pnp.where(lower == 0, a, b)
    log_scale = pnp.minimum((pnp.log(shape) + betaln(a, b)) / shape, 700)
    distance = pnp.where(is_inside, 1, tail) ** (1 / shape) * pnp.exp(log_scale)
    at_end = pnp.where(lower == 0, distance, 1 - distance)
    return pnp.where(
        is_inside, inside, pnp.where(is_valid & ((q == 0) | (q == 1)), at_end, math.nan)
    )


def gammaincinv(a: Any, y: Any) -> Array:
    """The `x` with `gammainc(a, x) == y`, differentiable in `a` too."""
    return in_double(partial(_gamma_point, 1.0), real_operands("gammaincinv", a, y))


def gammainccinv(a: Any, y: Any) -> Array:
    """The `x` with `gammaincc(a, x) == y`, accurate in the right tail."""
    return in_double(partial(_gamma_point, -1.0), real_operands("gammainccinv", a, y))


def betaincinv(a: Any, b: Any, y: Any) -> Array:
    """The `x` with `betainc(a, b, x) == y`, differentiable in `a` and `b` too."""
    return in_double(partial(_beta_point, 1.0), real_operands("betaincinv", a, b, y))


def betainccinv(a: Any, b: Any, y: Any) -> Array:
    """The `x` with `betaincc(a, b, x) == y`, accurate in the right tail."""
    return in_double(partial(_beta_point, -1.0), real_operands("betainccinv", a, b, y))
