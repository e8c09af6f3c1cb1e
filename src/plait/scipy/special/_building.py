"""What special functions are built from: real arguments, series and continued fractions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.api.custom_rules import custom_jvp
from plait.api.derivatives import jvp
from plait.api.jitting.jit import jit
from plait.api.vmap import vmap
from plait.engine.base.errors import DTypeError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_complex
from plait.engine.primitives.shapes import reshape
from plait.numpy._promotion import broadcast_together, elementwise_operands, with_dtype

DOUBLE = np.dtype(np.float64)
NEGLIGIBLE = 2.0**-60  # Well below a rounding error, so that derivatives have converged as well.
MOST_STEPS = 1_000_000  # A sum that needs more gives NaN.


def real_operands(name: str, *values: Any) -> list[Array]:
    """The arguments of the function `name`, as floats that broadcast together."""
    operands = elementwise_operands(*values, inexact=True)
    if is_complex(operands[0].dtype):
        raise DTypeError(
            f"{name} takes real arguments, not {operands[0].dtype}.",
            "If the imaginary part is zero, drop it with x.real.",
        )
    return operands


def in_double(function: Callable[..., Array], operands: Sequence[Array]) -> Array:
    """`function` of operands with one dtype, computed in 64 bits and rounded to that dtype."""
    dtype = operands[0].dtype
    result = function(*(with_dtype(x, np.promote_types(dtype, DOUBLE)) for x in operands))
    return with_dtype(result, dtype, all(x.weak_type for x in operands))


def forward_slope(function: Callable[..., Array], k: int, *operands: Array) -> Array:
    """The derivative of a function of scalars in its operand `k`."""

    def of_one(x: Array) -> Array:
        return function(*operands[:k], x, *operands[k + 1 :])

    return jvp(of_one, (operands[k],), (pnp.ones_like(operands[k]),))[1]


def per_element(
    function: Callable[..., Array], slopes: Mapping[int, Callable[..., Array]] | None = None
) -> Callable[..., Array]:
    """Make a function of float64 scalars, which may loop and branch, into one of real arrays.

    `slopes[k](result, *operands)` is the derivative in operand `k`. The others come from forward
    mode, so that reverse mode does not have to save the steps of the loops.
    """

    def mapped(scalar_function: Callable[..., Array], *operands: Array) -> Array:
        return (vmap(scalar_function) if operands[0].ndim else scalar_function)(*operands)

    def rule(primals: Sequence[Array], tangents: Sequence[Array | None]) -> tuple[Array, Array]:
        result = with_rule(*primals)

        def slope(k: int) -> Array:
            if slopes and k in slopes:
                return slopes[k](result, *primals)
            return mapped(partial(forward_slope, function, k), *primals)

        terms = [t * slope(k) for k, t in enumerate(tangents) if t is not None]
        return result, reduce(pnp.add, terms)

    with_rule = custom_jvp(lambda *operands: mapped(function, *operands))
    with_rule.defjvp(rule, symbolic_zeros=True)

    @cache
    def compiled(count: int, ndim: int) -> Callable[..., Array]:
        """One program serves every shape, so eager calls compile once."""
        return jit(with_rule, dynamic_axes=dict.fromkeys(range(count), ("n",)) if ndim else None)

    def of_doubles(*operands: Array) -> Array:
        operands = tuple(x.with_weak_type(False) for x in broadcast_together(operands))
        type = operands[0].type
        flat = [reshape(x, (type.size,)) for x in operands] if type.ndim else operands
        return reshape(compiled(len(flat), flat[0].ndim)(*flat), type.shape)

    return lambda *operands: in_double(of_doubles, elementwise_operands(*operands))


def first_case(*cases: tuple[Any, Callable[[], Any]], otherwise: Callable[[], Any]) -> Any:
    """Run only the function of the first case whose scalar condition holds."""
    index: Any = len(cases)
    for k in reversed(range(len(cases))):
        index = pnp.where(cases[k][0], k, index)
    return lax.switch(index, [*(function for _, function in cases), otherwise])


def horner(x: Array, coefficients: Sequence[Any]) -> Array:
    """A polynomial of degree 1 or more, from the constant term up."""
    return reduce(lambda total, c: total * x + c, reversed(coefficients))


def series(
    first: Array,
    ratio: Callable[[Array], Array],
    weight: Callable[[Any], Any] = lambda k: 1,
    at_least: int = 0,
) -> Array:
    """The sum of `weight(k) * t[k]` over `k = 0, 1...`, where `t[k] = t[k - 1] * ratio(k)`.

    Where terms vanish and their derivatives do not, as at `x = 0`, these need `at_least` steps.
    """

    def unfinished(state: Any) -> Array:
        k, term, total = state
        return (abs(term) > NEGLIGIBLE * abs(total)) | (k <= at_least)

    def step(state: Any) -> Any:
        k, term, total = state
        term = term * ratio(k)
        return k + 1, term, total + weight(k) * term

    return lax.while_loop(unfinished, step, (1.0, first, weight(0.0) * first))[2]


def continued_fraction(first: Array, terms: Callable[[Array], tuple[Any, Any, Any]]) -> Array:
    """`first + a[1] / (b[1] + a[2] / ...)` by Lentz's method; `terms(k)` gives `c, d, b`.

    Here `a = c * d`, and `c` may be 0. That ends the fraction but not its derivatives, so the test
    for convergence follows what the change would have been without that zero.
    """

    def step(state: Any) -> Any:
        k, value, above, below, change = state
        vanishing, rest, b = terms(k)
        a = vanishing * rest
        following = 1 / (b + a * below)
        size = pnp.maximum(abs(vanishing), 1) * abs(rest * following / above)
        above = b + a / above
        return (
            k + 1,
            value * (above * following),
            above,
            following,
            change * lax.stop_gradient(size),
        )

    def unfinished(state: Any) -> Array:
        return (state[4] > NEGLIGIBLE) & (state[0] < MOST_STEPS)

    k, value, *_ = lax.while_loop(unfinished, step, (1.0, first, first, pnp.zeros_like(first), 1.0))
    return pnp.where(k < MOST_STEPS, value, math.nan)


def is_whole(x: Array) -> Array:
    return x == pnp.floor(x)


def minus_one_to(n: Array) -> Array:
    """`(-1)**n` for a whole float."""
    return pnp.where(is_whole(n / 2), 1, -pnp.ones_like(n))


def sin_pi(x: Array) -> Array:
    """`sin(pi * x)`, with exact zeros."""
    n = pnp.rint(x.real)
    return minus_one_to(n) * pnp.sin(math.pi * (x - n))
