"""Matrices with a pattern. Leading axes of a vector argument make a stack."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from plait import numpy as pnp
from plait.engine.base.errors import ArgumentError, Failure, ShapeError
from plait.engine.core.array import Array
from plait.engine.ir.kinds import is_complex, is_unsigned
from plait.engine.primitives.checks import require
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.shapes import iota
from plait.numpy._arguments import check_choice
from plait.numpy._promotion import promote_dtypes
from plait.numpy.linalg._arguments import (
    inexact,
    with_common_stack,
    with_extent,
)


def block_diag(*arrs: Any) -> Array:
    """The blocks along the diagonal, with zeros elsewhere. A vector is one row."""
    blocks = [pnp.atleast_2d(x) for x in promote_dtypes(*arrs)] if arrs else [pnp.zeros((1, 0))]
    blocks = with_common_stack(blocks, [2] * len(blocks))
    widths = [x.shape[-1] for x in blocks]

    def row(k: int, x: Array) -> Array:
        left, right = (
            pnp.zeros((*x.shape[:-1], sum(w)), x.dtype) for w in (widths[:k], widths[k + 1 :])
        )
        return pnp.concatenate([left, x, right], axis=-1)

    return pnp.concatenate([row(k, x) for k, x in enumerate(blocks)], axis=-2)


def _grid(rows: Any, columns: Any) -> tuple[Array, Array]:
    shape = (as_size(rows), as_size(columns))
    return iota(shape, 0), iota(shape, 1)


def _from_edges(c: Any, r: Any, position: Callable[[Array, Array, Any], Array]) -> Array:
    """Entry `i, j` is at `position(i, j, len(c))` in the column followed by the row."""
    c, r = with_common_stack([pnp.atleast_1d(x) for x in promote_dtypes(c, r)], [1, 1])
    i, j = _grid(c.shape[-1], r.shape[-1])
    return pnp.concatenate([c, r], axis=-1)[..., position(i, j, c.shape[-1])]


def toeplitz(c: Any, r: Any = None) -> Array:
    """Constant diagonals, from the first column and the first row, by default its conjugate."""
    r = pnp.conj(pnp.asarray(c)) if r is None else r
    return _from_edges(c, r, lambda i, j, m: pnp.where(i >= j, i - j, m + j - i))


def hankel(c: Any, r: Any = None) -> Array:
    """Constant antidiagonals, from the first column and the last row, by default zeros."""
    r = pnp.zeros_like(pnp.asarray(c)) if r is None else r
    return _from_edges(c, r, lambda i, j, m: i + j + (i + j >= m))


def circulant(c: Any) -> Array:
    """Each column is the one before it, rolled down by one."""
    c = pnp.atleast_1d(pnp.asarray(c))
    i, j = _grid(c.shape[-1], c.shape[-1])
    return c[..., i - j]


def convolution_matrix(a: Any, n: Any, mode: str = "full") -> Array:
    """The matrix whose product with a vector of `n` entries is `convolve(a, vector, mode)`."""
    a = _vectors(a, 1)
    m, mode = a.shape[-1], check_choice("mode", mode, ("full", "same", "valid"))
    overlap = (min(m, n) if isinstance(m + n, int) else pnp.minimum(m, n)) - 1
    skipped, lost = {
        "full": (0, 0),
        "same": (overlap // 2, overlap),
        "valid": (overlap, 2 * overlap),
    }[mode]
    i, j = _grid(m + n - 1 - lost, n)
    lag = i + skipped - j
    return pnp.where(
        (lag >= 0) & (lag < m), a[..., pnp.clip(lag, 0, m - 1)], pnp.zeros((), a.dtype)
    )


_TOO_SHORT = Failure(ShapeError, "this matrix needs a vector of at least {1} entries, not {0}.")


def _vectors(a: Any, least: int) -> Array:
    a = pnp.atleast_1d(pnp.asarray(a))
    require(a.shape[-1] >= least, _TOO_SHORT, a.shape[-1], least)
    return a


def companion(a: Any) -> Array:
    """The matrix whose eigenvalues are the roots of the polynomial with the coefficients `a`."""
    (a,) = inexact(_vectors(a, 2))
    top = -a[..., 1:] / a[..., 0, None]
    return leslie(top, pnp.ones_like(top[..., 1:]))


def fiedler_companion(a: Any) -> Array:
    """A pentadiagonal matrix with the eigenvalues of `companion(a)`."""
    (a,) = inexact(_vectors(a, 1))
    scaled = -a[..., 1:] / a[..., 0, None]
    n = scaled.shape[-1]
    i, j = _grid(n, n)
    even = i % 2 == 0
    weighted = even & ((j == i + 1) | (j == pnp.maximum(i - 1, 0)))
    ones = pnp.where(even, j == i + 2, j == pnp.maximum(i - 2, 0))
    return pnp.where(weighted, scaled[..., pnp.where(j > i, j, i)], ones)


def leslie(f: Any, s: Any) -> Array:
    """The fecundities `f` in the first row, and the survival rates `s` below the diagonal."""
    f, s = promote_dtypes(f, s)
    f, s = with_common_stack([_vectors(f, 1), pnp.atleast_1d(s)], [1, 1])
    n = f.type.shape[-1]
    s = with_extent(s, -1, n - 1, "leslie needs one survival rate fewer than fecundities")
    i, j = _grid(n, n)
    rates = pnp.concatenate([f[..., 0, None], s], axis=-1)[..., :, None]
    return pnp.where(i == 0, f[..., None, :], pnp.where(i == j + 1, rates, 0))


def fiedler(a: Any) -> Array:
    """The distances between the entries of `a`."""
    a = pnp.atleast_1d(pnp.asarray(a))
    x, y = a[..., :, None], a[..., None, :]
    return pnp.maximum(x, y) - pnp.minimum(x, y) if is_unsigned(a.dtype) else abs(x - y)


def hilbert(n: Any) -> Array:
    """The matrix with the entries `1 / (i + j + 1)`."""
    i, j = _grid(n, n)
    return 1 / (i + j + 1)


def dft(n: Any, scale: str | None = None, *, dtype: Any = None) -> Array:
    """The matrix of the discrete Fourier transform, perhaps over "sqrtn" or "n"."""
    power = {None: 0, "sqrtn": 0.5, "n": 1}[check_choice("scale", scale, (None, "sqrtn", "n"))]
    if not is_complex(np.dtype(dtype or complex)):
        raise ArgumentError(f"dft needs a complex dtype, not {np.dtype(dtype)}.")
    i, j = _grid(n, n)
    return (pnp.exp(-2j * math.pi * (i * j % n / n)) / n**power).astype(dtype or complex)


def helmert(n: Any, full: bool = False) -> Array:
    """Orthonormal contrasts as rows; if `full`, after a constant row."""
    i, j = _grid(n, n)
    contrasts = pnp.where(j == i, -i, j < i) / pnp.sqrt(pnp.maximum(i * (i + 1), 1))
    return (
        pnp.where(i == 0, 1 / pnp.sqrt(pnp.asarray(n, float)), contrasts) if full else contrasts[1:]
    )


def _tabulated(n: int, entry: Callable[[int, int], int]) -> Array:
    """A matrix of integers that are computed exactly, and then rounded."""
    order = range(as_size(n))  # type: ignore[arg-type]
    rows = [[entry(i, j) for j in order] for i in order]
    return pnp.asarray(np.array(rows, float).reshape(len(order), len(order)))


def hadamard(n: int, dtype: Any = int) -> Array:
    """Sylvester's matrix of 1 and -1 with orthogonal rows, for a power of two."""
    if n < 1 or n & (n - 1):
        raise ArgumentError(f"hadamard needs a power of two, not {n}.")
    i, j = np.ogrid[:n, :n]
    return pnp.asarray(np.where(np.bitwise_count(i & j) % 2, -1, 1), dtype)


def invhilbert(n: int) -> Array:
    """The inverse of `hilbert(n)`, correctly rounded."""

    def entry(i: int, j: int) -> int:
        sides = math.comb(n + i, n - j - 1) * math.comb(n + j, n - i - 1)
        return (-1) ** (i + j) * (i + j + 1) * sides * math.comb(i + j, i) ** 2

    return _tabulated(n, entry)


def _pascal_kind(kind: str | None) -> str:
    return check_choice("kind", kind, (None, "symmetric", "lower", "upper")) or "symmetric"


def pascal(n: int, kind: str | None = None) -> Array:
    """Binomial coefficients, as a "symmetric", "lower" or "upper" matrix of floats."""
    if _pascal_kind(kind) == "symmetric":
        return _tabulated(n, lambda i, j: math.comb(i + j, i))
    lower = _tabulated(n, math.comb)
    return lower if kind == "lower" else lower.T


def invpascal(n: int, kind: str | None = None) -> Array:
    """The inverse of `pascal(n, kind)`."""
    signs = _tabulated(n, lambda i, j: (-1) ** (i + j))
    if _pascal_kind(kind) == "symmetric":
        return signs * (pascal(n, "upper") @ pascal(n, "lower"))
    return signs * pascal(n, kind)
