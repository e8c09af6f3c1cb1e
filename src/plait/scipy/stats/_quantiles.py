"""Quantiles that have no closed form, by Newton's method on the logarithm of the smaller tail.

Each is found in a variable whose density is log-concave. Its tails then are too, so the method
converges from anywhere.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from plait import lax
from plait import numpy as pnp
from plait.core.array import Array
from plait.scipy.special import betaln, expit
from plait.scipy.special._building import forward_slope, per_element
from plait.scipy.special._incomplete import (
    beta_tail,
    gamma_tail,
    log_beta_front,
    log_gamma_front,
    log_of_side,
    student_tail,
)

_REACH = 740.0  # Beyond this, the exponential of the variable is out of range.


def _inverse(
    count: int,
    tail: Callable[..., Any],
    log_density: Callable[..., Array],
    mode: Callable[..., Any],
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
        start, (target, direction) = mode(*shapes), smaller_tail(q, side)

        def step(state: Any) -> Any:
            k, u, _ = state
            missing = excess(u, q, side, *shapes)
            log_tail = direction * missing + pnp.log(target)
            limit = 1 + abs(u - start)
            move = pnp.clip(missing * pnp.exp(log_tail - log_density(u, *shapes)), -limit, limit)
            following = pnp.clip(u - move, -_REACH, _REACH)
            return k + 1, following, (abs(missing) > 1e-9) & (following != u)

        u = lax.while_loop(lambda state: state[2] & (state[0] < 1000), step, (0, start, True))[1]
        return pnp.where(abs(u) == _REACH, u * math.inf, u)

    def implicit_slope(k: int, *operands: Array) -> Array:
        return -forward_slope(excess, k + 1, *operands) / forward_slope(excess, 0, *operands)

    return per_element(
        solve, {k: per_element(partial(implicit_slope, k)) for k in range(count + 2)}
    )


log_gamma_quantile = _inverse(
    1, lambda u, a: gamma_tail(a, pnp.exp(u)), lambda u, a: log_gamma_front(a, pnp.exp(u)), pnp.log
)
logit_beta_quantile = _inverse(
    2,
    lambda u, a, b: beta_tail(a, b, expit(u), expit(-u)),
    lambda u, a, b: log_beta_front(a, b, expit(u), expit(-u)),
    lambda a, b: pnp.log(a / b),
)
arcsinh_student_quantile = _inverse(  # Of t / sqrt(df).
    1,
    lambda u, df: student_tail(df, pnp.sqrt(df) * pnp.sinh(u)),
    lambda u, df: -df * pnp.log1p(2 * pnp.sinh(u / 2) ** 2) - betaln(df / 2, 0.5),
    pnp.zeros_like,
)
