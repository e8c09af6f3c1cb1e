"""The matrix exponential, by scaling and squaring its Taylor series.

Only products and sums are used. Their rounding errors are in proportion to each entry, so the
result does not depend on the units of the rows and columns, as it would after a pivoted solve.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.api.derivatives import jvp
from plait.api.vmap import vmap
from plait.engine.core.array import Array
from plait.engine.primitives.linalg.matrices import on_diagonal, triangle
from plait.numpy import linalg
from plait.numpy._arguments import check_choice
from plait.numpy._widening import in_float32
from plait.numpy.linalg._arguments import (
    inexact,
    square,
    square_matrices,
    with_common_stack,
    with_extent,
)

# By bytes of precision: the series has so many blocks of so many powers.
_BLOCKS = {4: (3, 4), 8: (4, 5)}
_REACH = 1.3  # Up to this size of the matrix, those terms are exact to rounding.
# By bytes of precision: the 1-norm that `max_squarings=0` allows, as in JAX.
_UNSQUARED_NORM = {4: 3.9, 8: 5.3}


def _log2_size(a: Array) -> Array:
    """A bound on `norm(a**k) ** (1 / k)` for high powers, from the fourth and fifth of `abs(a)`.

    For a badly scaled matrix it is far below the norm (Al-Mohy and Higham, 2009).
    """
    sizes, tiny = abs(a).astype(np.float64), np.finfo(np.float64).tiny
    column_sums, log_norms = pnp.ones(a.shape[-1]), []
    for _ in range(5):
        column_sums = column_sums @ sizes
        largest = pnp.max(column_sums, initial=tiny)
        column_sums = pnp.maximum(column_sums / largest, tiny)
        log_norms.append(pnp.log2(largest))
    return pnp.maximum(sum(log_norms[:4]) / 4, sum(log_norms) / 5)


def _expm1_series(a: Array) -> Array:
    """`expm(a) - I`, as a polynomial in a power of `a` (Paterson and Stockmeyer, 1973)."""
    count, length = _BLOCKS[a.real.dtype.itemsize]
    powers = [a]
    while len(powers) < length:
        powers.append(powers[-1] @ a)

    def block(number: int) -> Array:
        first, *rest = (
            x * (1 / math.factorial(k)) for k, x in enumerate(powers, number * length + 1)
        )
        return sum(rest[::-1]) + first

    total = block(count - 1)
    for number in reversed(range(count - 1)):
        total = block(number) + powers[-1] @ total
    return total


def _diagonal(x: Array) -> Array:
    return pnp.sum(pnp.where(on_diagonal(x.type), x, 0), 0)


def _squared(_: Any, state: tuple[Array, Array]) -> tuple[Array, Array]:
    """The square of `x`, and the `excess` of its diagonal over 1.

    A slow rate beside a fast one changes the diagonal by less than a rounding error at first, so
    near 1 the diagonal follows from its excess.
    """
    (x, excess), is_diagonal = state, on_diagonal(state[0].type)
    excess = excess * (2 + excess) + pnp.sum(pnp.where(is_diagonal, 0, x * x.T), 0)
    x, is_near_one = x @ x, abs(excess) < 0.5
    return (
        pnp.where(is_diagonal & is_near_one, 1 + excess, x),
        pnp.where(is_near_one, excess, _diagonal(x) - 1),
    )


def _scale_and_square(a: Array, limit: int | None) -> Array:
    fixed = lax.stop_gradient(a)
    needed = pnp.maximum(pnp.ceil(_log2_size(fixed) - math.log2(_REACH)), 0)
    feasible = pnp.isfinite(needed)
    if limit is not None:
        allowed = _UNSQUARED_NORM[a.real.dtype.itemsize] * pnp.exp2(limit)
        feasible &= linalg.matrix_norm(fixed, ord=1) <= allowed
    squarings = pnp.where(feasible, needed, 0)
    factor = pnp.where(feasible, pnp.exp2(-squarings), np.nan)
    change = _expm1_series(a * factor.astype(a.real.dtype))
    start = pnp.where(on_diagonal(a.type), 1 + change, change), _diagonal(change)
    return lax.fori_loop(0, squarings.astype(int), _squared, start)[0]


@in_float32
def expm(A: Any, *, upper_triangular: bool = False, max_squarings: int | None = None) -> Array:
    """The matrix exponential. Badly scaled rows and columns cost it no accuracy.

    With `max_squarings`, the result is NaN if the 1-norm exceeds about `5 * 2**max_squarings`.

    >>> print(plait.scipy.linalg.expm(pnp.array([[0.0, 3.0], [0.0, 0.0]])))
    [[1. 3.]
     [0. 1.]]
    """
    a = square_matrices("expm", A)
    function: Any = partial(_scale_and_square, limit=max_squarings)
    for _ in range(a.ndim - 2):
        function = vmap(function)
    return function(triangle(a, lower=False) if upper_triangular else a)


@in_float32
def expm_frechet(A: Any, E: Any, *, method: str | None = None, compute_expm: bool = True) -> Any:
    """`expm(A)`, unless `compute_expm` is false, and its derivative in the direction `E`."""
    check_choice("method", method, (None, "SPS", "blockEnlarge"))
    a, e = (square("expm_frechet", x) for x in inexact(A, E))
    for axis in (-2, -1):
        e = with_extent(e, axis, a.type.shape[-1], "expm_frechet needs matrices of one shape")
    a, e = with_common_stack([a, e], [2, 2])
    results = jvp(expm, (a,), (e,))
    return results if compute_expm else results[1]
