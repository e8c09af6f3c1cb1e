"""Log-probabilities whose terms would cancel, as sums of Poisson terms that do not (Loader, 2000).

Counts here need not be whole: the shapes of gamma, beta and Dirichlet densities count too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_integer
from plait.numpy._promotion import with_dtype
from plait.scipy.special._building import DOUBLE
from plait.scipy.special._incomplete import log_poisson_of_many

MANY = 1000  # Up to this count the plain formulas keep eleven digits.


def may_hold(condition: Array) -> bool:
    """False only if `condition` is known to hold nowhere. Then a formula can be skipped."""
    return not condition.is_known() or bool(pnp.any(condition))


def both_many(first: Array, second: Array) -> Array:
    """Where both counts exceed `MANY`. It is known to be nowhere if that is known of either."""
    flags = [first > MANY, second > MANY]
    return next((flag for flag in flags if not may_hold(flag)), flags[0] & flags[1])


def log_poisson(count: Array, mean: Array) -> Array:
    """For a count above `MANY` and a positive mean. Anything else gives a harmless number."""
    return log_poisson_of_many(pnp.where(count > MANY, count, MANY), pnp.where(mean > 0, mean, 1))


def log_binomial(successes: Array, failures: Array, p: Array) -> Array:
    """Two Poisson counts, given their sum."""
    n = successes + failures
    return log_poisson(successes, n * p) + log_poisson(failures, n * (1 - p)) - log_poisson(n, n)


def in_double_keeping_integers(
    function: Callable[..., Array], given: Sequence[Any], operands: Sequence[Array]
) -> Array:
    """`function` of the `operands` as doubles, rounded to their dtype.

    Where an integer was `given`, that is used instead, since float32 may have rounded it.
    """
    dtype = operands[0].dtype
    if dtype == DOUBLE:
        return function(*operands)
    originals = (pnp.asarray(x) for x in given)
    wide = [
        pnp.broadcast_to(x, rounded.shape) if is_integer(x.dtype) else rounded
        for x, rounded in zip(originals, operands, strict=True)
    ]
    result = function(*(with_dtype(x, DOUBLE) for x in wide))
    return with_dtype(result, dtype, all(x.weak_type for x in operands))
