"""Products, and the Array API's stricter spellings of functions of `plait.numpy`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from plait import numpy as pnp
from plait.engine.base.errors import ArgumentError, DTypeError, ShapeError
from plait.engine.control.cond import either
from plait.engine.control.loops.staging import loop
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_integer
from plait.engine.ir.types import estimate
from plait.engine.primitives.arithmetic import NEGATIVE_POWER
from plait.engine.primitives.checks import require
from plait.engine.primitives.linalg.matrices import identity
from plait.numpy._promotion import normalize_axis, to_array
from plait.numpy._widening import in_float32
from plait.numpy.linalg._arguments import check_rank, square, with_extent
from plait.numpy.linalg._solving import inv


def matmul(
    x1: Any, x2: Any, /, *, precision: Any = None, preferred_element_type: Any = None
) -> Array:
    """The matrix product."""
    return pnp.matmul(x1, x2, precision=precision, preferred_element_type=preferred_element_type)


def vecdot(
    x1: Any,
    x2: Any,
    /,
    *,
    axis: int = -1,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """The inner product along `axis`, with `x1` conjugated."""
    options = {"precision": precision, "preferred_element_type": preferred_element_type}
    return pnp.vecdot(x1, x2, axis=axis, **options)


def tensordot(
    x1: Any, x2: Any, /, *, axes: Any = 2, precision: Any = None, preferred_element_type: Any = None
) -> Array:
    """The sum of products over `axes`."""
    options = {"precision": precision, "preferred_element_type": preferred_element_type}
    return pnp.tensordot(x1, x2, axes, **options)


def matrix_transpose(x: Any, /) -> Array:
    """`x` with its last two axes exchanged."""
    return pnp.matrix_transpose(x)


def diagonal(x: Any, /, *, offset: int = 0) -> Array:
    """A diagonal of each matrix in the last two axes."""
    return pnp.diagonal(x, offset, axis1=-2, axis2=-1)


def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sum along a diagonal of each matrix in the last two axes."""
    return pnp.trace(x, offset, axis1=-2, axis2=-1, dtype=dtype)


def outer(x1: Any, x2: Any, /) -> Array:
    """The outer product of two vectors."""
    for x in (x1, x2):
        check_rank("linalg.outer", to_array(x), 1)
    return pnp.outer(x1, x2)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """The cross product of 3-vectors along `axis`."""
    need = "linalg.cross needs vectors of 3 entries"
    a, b = (with_extent(x, normalize_axis(axis, x.ndim), 3, need) for x in map(to_array, (x1, x2)))
    return pnp.cross(a, b, axis=axis)


def _traced_power(a: Array, n: Array) -> Array:
    if n.ndim or not is_integer(n.dtype):
        raise DTypeError(f"matrix_power needs an integer exponent, not {n.type}.")
    if a.type.is_inexact:
        a = either(n < 0, lambda: inv(a), lambda: a)
    else:
        require(n >= 0, NEGATIVE_POWER)

    def step(_: Array, current: list[Array], row: list[Array]) -> Any:
        result, base, bits = current[1:]
        product = either(bits % 2 == 1, lambda: result @ base, lambda: result)
        square = either(bits > 1, lambda: base @ base, lambda: base)
        return [bits > 1, product, square, bits // 2], (), ()

    return loop(step, None, [n != 0, identity(a.type), a, abs(n)]).carries[1]


@in_float32
def matrix_power(a: Any, n: Any) -> Array:
    """`a` to an integer power, which may be negative or traced, by repeated squaring."""
    a = square("matrix_power", to_array(a))
    if isinstance(n, Array) and not n.is_known():
        return _traced_power(a, n)
    try:
        n = operator.index(n)
    except TypeError:
        raise DTypeError(f"matrix_power needs an integer exponent, not {n!r}.") from None
    if n == 0:
        return identity(a.type)
    base = result = inv(a) if n < 0 else a
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


@in_float32
def multi_dot(arrays: Sequence[Any], *, precision: Any = None) -> Array:
    """The product of a chain of matrices, in the cheapest order. Its ends may be vectors."""
    chain = [to_array(x) for x in arrays]
    if len(chain) < 2:
        raise ArgumentError("multi_dot needs at least two arrays.")
    if any(x.ndim != 2 for x in chain[1:-1]) or not {chain[0].ndim, chain[-1].ndim} <= {1, 2}:
        raise ShapeError(f"multi_dot needs matrices, not {[x.type for x in chain]}.")
    inner = [x.type.shape[:1] for x in chain[1:]]
    extents = list(map(estimate, [chain[0].type.shape[:-1], *inner, chain[-1].type.shape[1:]]))
    # For each run of the chain, its least cost and where to cut it for that.
    best = {(i, i + 1): (0, i) for i in range(len(chain))}
    for length in range(2, len(chain) + 1):
        for i in range(len(chain) - length + 1):
            j = i + length
            best[i, j] = min(
                (best[i, k][0] + best[k, j][0] + extents[i] * extents[k] * extents[j], k)
                for k in range(i + 1, j)
            )

    def product(i: int, j: int) -> Array:
        cut = best[i, j][1]
        return (
            chain[i]
            if j == i + 1
            else matmul(product(i, cut), product(cut, j), precision=precision)
        )

    return product(0, len(chain))
