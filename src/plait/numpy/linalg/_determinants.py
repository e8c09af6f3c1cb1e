"""Determinants, with derivatives of every order at every rank.

These primitives stand outside the engine, because their rules need `roll` and `einsum`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations, permutations
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.engine.core.expanded import Expanded
from plait.engine.core.primitive import Linear, Sample, not_linear
from plait.engine.ir import ArrayType, Dim
from plait.engine.primitives.arithmetic import add_cotangents, multiply
from plait.engine.primitives.linalg.base import OnMatrices
from plait.engine.primitives.linalg.lu import LogDeterminant, SwapRows, factored, signed_pivots
from plait.engine.primitives.linalg.matrices import (
    adjoint,
    diagonal,
    on_diagonal,
    per_column,
    per_row,
    well_conditioned,
)
from plait.engine.primitives.linalg.spectral import svd
from plait.engine.primitives.linalg.triangular import TriangularSolve
from plait.engine.primitives.reductions import Cumulative, reduce_with
from plait.engine.primitives.shapes import broadcast, iota
from plait.numpy._arguments import check_choice
from plait.numpy._widening import in_float32
from plait.numpy.linalg._arguments import square_matrices

_LARGEST_WRITTEN_OUT = 3
_MOST_PLAIN_FACTORS = 8  # For so few, logarithms would cost as much as the factorization.


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@in_float32
def slogdet(a: Any, *, method: str | None = None) -> SlogdetResult:
    """The sign or phase of the determinant, and the logarithm of its modulus.

    Both of JAX's methods give this result, which plait always takes from an LU factorization.
    """
    check_choice("method", method, (None, "lu", "qr"))
    return SlogdetResult(*LogDeterminant()(*factored(square_matrices("slogdet", a))))


@in_float32
def det(a: Any) -> Array:
    """The determinant. Its derivatives are finite at singular matrices too.

    >>> print(plait.grad(pnp.linalg.det)(pnp.array([[1.0, 2.0], [2.0, 4.0]])))
    [[ 4. -2.]
     [-2.  1.]]
    """
    return Determinant()(*factored(square_matrices("det", a)))


def _product(factors: Array) -> Array:
    """Along the last axis, by logarithms where a partial product might overflow or underflow."""
    plain = reduce_with(multiply, factors, [factors.ndim - 1])
    if factors.type.shape[-1] in range(_MOST_PLAIN_FACTORS + 1):
        return plain
    logarithms = pnp.log(pnp.abs(factors).astype(np.float64))
    is_safe = pnp.sum(pnp.abs(logarithms), -1) < -np.log(np.finfo(factors.dtype).tiny)
    far = pnp.prod(pnp.sign(factors), -1) * pnp.exp(pnp.sum(logarithms, -1))
    return pnp.where(is_safe, plain, far.astype(factors.dtype))


class Determinant(Expanded, OnMatrices):
    """The operands are `factored(a)`."""

    def result_type(self, a: ArrayType, *_: ArrayType) -> ArrayType:
        return a.with_shape(a.shape[:-2])

    def expand(self, a: Array, packed: Array, pivots: Array) -> Array:
        return _product(signed_pivots(packed, pivots)) + 0  # Not -0.

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        a, da = primals[0], tangents[0]
        small = a.type.shape[-1] in range(_LARGEST_WRITTEN_OUT + 1)
        cofactors = _written_out_cofactors(a) if small else Cofactors()(*primals)
        return pnp.sum(cofactors * da, axis=(-2, -1))

    def is_costly(self, *operands: ArrayType) -> bool:
        return False

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        specs = "f64[n,n]", "c128[n,2,2]", "f32[n,3,3]", "f64[2,5,5]"
        return [Sample(lambda a: cls()(*factored(_near_identity(a))), spec) for spec in specs]


def _near_identity(x: Array) -> Array:
    """For samples: a matrix whose determinant is moderate at every size."""
    return well_conditioned(x) / 4


def _written_out_cofactors(a: Array) -> Array:
    n: Any = a.type.shape[-1]
    if n < 2:
        return pnp.ones_like(a)

    def cofactor(i: int, j: int) -> Array:
        if n == 2:
            return a[..., 1 - i, 1 - j] * (-1) ** (i + j)
        (p, q), (r, s) = (((k + 1) % 3, (k + 2) % 3) for k in (i, j))
        return a[..., p, r] * a[..., q, s] - a[..., p, s] * a[..., q, r]

    return pnp.stack([pnp.stack([cofactor(i, j) for j in range(n)], -1) for i in range(n)], -2)


class Cofactors(Expanded, OnMatrices):
    """The gradient of the determinant, differentiated along each of some directions.

    The operands are `factored(a)` and the directions. Derivatives are symmetric in their
    directions, so a transpose only puts the cotangent in the place of one.
    """

    def result_type(self, a: ArrayType, *_: ArrayType) -> ArrayType:
        return a

    def expand(self, a: Array, packed: Array, pivots: Array, *directions: Array) -> Array:
        if directions:
            return _cofactors_by_svd(a, directions)
        return _cofactors_by_lu(packed, pivots)

    def tangent(self, result: Array, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        total = None if tangents[0] is None else self(*primals, tangents[0])
        for k, tangent in enumerate(tangents[3:], 3):
            if tangent is not None:
                total = add_cotangents(total, self(*primals[:k], tangent, *primals[k + 1 :]))
        return total

    def transpose(self, cotangent: Array, *operands: Any) -> Sequence[Array | None]:
        linear = [isinstance(x, Linear) for x in operands]
        if any(linear[:3]) or sum(linear) > 1:
            raise not_linear(self)
        result = self(*[cotangent if isinstance(x, Linear) else x for x in operands])
        return [result if flag else None for flag in linear]

    def batch(self, batch_size: Dim, mapped: Sequence[bool], *operands: Array) -> Any:
        # As a loop over the directions, the examples share one SVD.
        return super().batch(batch_size, mapped, *operands) if mapped[0] else NotImplemented

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def along(a: Array, *directions: Array) -> Array:
            return cls()(*factored(_near_identity(a)), *directions)

        def singular(a: Array) -> Array:
            return cls()(*factored(_near_identity(a).at[..., 0].set(0)))

        return [
            Sample(along, "f64[n,n]"),
            Sample(along, "f32[n,4,4]"),
            Sample(along, "c128[n,4,4] c128[n,4,4]"),
            Sample(singular, "f64[n,4,4]"),
        ]


def _cofactors_by_lu(packed: Array, pivots: Array) -> Array:
    """The determinant times the inverse's transpose, in a form that holds at every rank.

    The errors of those two factors cancel, however close to singular the matrix is. Where dividing
    by the pivots is unsafe, each division is multiplied out: an entry of `U` takes the pivots
    between its row and column as factors, and an entry of its inverse takes those outside.
    """
    n, last = packed.type.shape[-1], packed.ndim - 2
    signed, entries = signed_pivots(packed, pivots), diagonal(packed)
    determinant = _product(signed)[..., None]
    least = np.sqrt(np.finfo(packed.dtype).tiny)
    divides = pnp.all(pnp.abs(entries) >= least, -1, keepdims=True)
    divides &= pnp.isfinite(determinant) & (pnp.abs(determinant) >= least)
    factors, place = pnp.where(divides, 1, entries), iota(entries.type.shape, last)
    previous = pnp.where(place == 0, 1, pnp.roll(factors, 1, -1))
    following = pnp.roll(pnp.where(place == 0, 1, factors), -1, -1)
    is_odd = pnp.sum(pivots != place, -1, keepdims=True) & 1
    scale = pnp.where(divides, determinant, 1 - 2 * is_odd)
    row, column = iota(packed.type.shape, last), iota(packed.type.shape, last + 1)
    between = Cumulative(multiply)(pnp.where(column > row + 1, per_column(previous, n), 1))
    divisors = per_row(pnp.where(divides, entries, 1), n)
    upper = pnp.where(row == column, divisors, packed * between)
    before = pnp.where(row == column, per_row(Cumulative(multiply)(previous), n), 0)
    after = per_row(Cumulative(multiply, reverse=True)(following) * scale, n)
    halfway = TriangularSolve(True)(upper.mT, before) * after
    return SwapRows(undo=True)(pivots, TriangularSolve(False, unit=True)(packed.mT, halfway))


def _products_without(s: Array, count: int) -> Array:
    """For each choice of `count` distinct positions, the product of the other entries of `s`."""
    rank = s.ndim - 1
    shape = (*s.type.shape, *s.type.shape[-1:] * count)
    *chosen, position = (iota(shape, rank + axis) for axis in range(count + 1))
    factors = broadcast(s, shape, [*range(rank), rank + count])
    for index in chosen:
        factors = pnp.where(position == index, 1, factors)
    products = reduce_with(multiply, factors, [rank + count])
    for p, q in combinations(range(rank, rank + count), 2):
        products = pnp.where(iota(shape[:-1], p) == iota(shape[:-1], q), 0, products)
    return products


def _cofactors_by_svd(a: Array, directions: Sequence[Array]) -> Array:
    """Between its singular vectors the matrix is diagonal, and Leibniz's formula applies."""
    s, u, v = svd(a)
    turned = [adjoint(u) @ x @ v for x in directions]
    rows = ascii_letters[: len(turned) + 1]
    weights, total = _products_without(s, len(rows)).astype(a.dtype), pnp.zeros_like(a)
    for columns in permutations(rows):
        pairs = [row + column for row, column in zip(rows, columns, strict=True)]
        free = "".join(dict.fromkeys(pairs[0]))
        term = pnp.einsum(f"...{',...'.join([rows, *pairs[1:]])}->...{free}", weights, *turned)
        if len(free) == 1:
            term = pnp.where(on_diagonal(a.type), per_row(term, a.type.shape[-1]), 0)
        inversions = sum(p > q for p, q in combinations(columns, 2))
        total = total - term if inversions % 2 else total + term
    phase = slogdet(u @ adjoint(v)).sign[..., None, None]
    return phase * (pnp.conj(u) @ total @ v.mT)
