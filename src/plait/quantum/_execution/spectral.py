"""Entropy and fidelity, with derivatives where eigenvalues vanish or coincide.

Eigenvectors have no derivative there, but functions of the whole matrix do. Eigenvalues that are
mere rounding errors are left out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

import plait.numpy as pnp
from plait.api.custom_rules import custom_jvp
from plait.engine.core.array import Array

Function = Callable[[Array], Array]


def _rounding(eigenvalues: Array) -> float:
    return 4 * float(np.finfo(eigenvalues.dtype).eps)


def _where_significant(function: Function, eigenvalues: Array) -> Array:
    counts = eigenvalues > _rounding(eigenvalues)
    return pnp.where(counts, function(pnp.where(counts, eigenvalues, 1)), 0)


def _matrix_function(values_of: Function, derivative: Function) -> Function:
    """The positive matrix with `values_of(eigenvalues)` for its eigenvalues."""

    @custom_jvp
    def of_matrix(matrix: Array) -> Array:
        eigenvalues, vectors = pnp.linalg.eigh(matrix)
        return vectors * values_of(eigenvalues)[..., None, :] @ vectors.conj().mT

    @of_matrix.defjvp
    def _(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
        """Daleckii and Krein's divided differences."""
        eigenvalues, vectors = pnp.linalg.eigh(primals[0])
        values, inverse = values_of(eigenvalues), vectors.conj().mT
        rows, columns = eigenvalues[..., None], eigenvalues[..., None, :]
        middle = (rows + columns) / 2
        is_close = abs(rows - columns) <= np.finfo(middle.dtype).eps ** (1 / 3) * abs(middle)
        gaps = pnp.where(is_close, 1, rows - columns)
        secants = (values[..., None] - values[..., None, :]) / gaps
        weights = pnp.where(is_close, _where_significant(derivative, middle), secants)
        change = vectors @ (weights * (inverse @ tangents[0] @ vectors)) @ inverse
        return of_matrix(primals[0]), change

    return of_matrix


def _entropy_slopes(eigenvalues: Array) -> Array:
    """The slope at 0 is infinite, and would make NaN of an eigenvalue that stays 0."""
    return -pnp.log(pnp.maximum(eigenvalues, _rounding(eigenvalues))) - 1


def _power(exponent: float) -> Function:
    """Of a positive matrix on its support."""
    values_of = partial(_where_significant, lambda x: x**exponent)
    return _matrix_function(values_of, lambda x: exponent * x ** (exponent - 1))


_entropy_gradient = _matrix_function(_entropy_slopes, lambda x: -1 / x)
_root, _inverse_root = _power(0.5), _power(-0.5)


def _inner(gradient: Array, tangent: Array) -> Array:
    return (gradient.conj() * tangent).real.sum((-2, -1))


@custom_jvp
def _entropy(matrix: Array) -> Array:
    return -_where_significant(lambda x: x * pnp.log(x), pnp.linalg.eigvalsh(matrix)).sum(-1)


@_entropy.defjvp
def _(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    return _entropy(primals[0]), _inner(_entropy_gradient(primals[0]), tangents[0])


def entropy(matrix: Array, base: float | None) -> Array:
    return _entropy(matrix) / float(np.log(base or np.e))


@custom_jvp
def fidelity(a: Array, b: Array) -> Array:
    root = _root(a)
    return _where_significant(pnp.sqrt, pnp.linalg.eigvalsh(root @ b @ root)).sum(-1) ** 2


def _fidelity_gradient(other: Array, own: Array) -> Array:
    """By `own`. It takes the root of `other` alone, so `own` may be pure and becoming mixed."""
    root = _root(other)
    product = root @ own @ root
    inverse = _inverse_root(product)
    overlap = _inner(inverse, product)[..., None, None]
    # Between orthogonal states the fidelity grows as the trace of their product.
    return pnp.where(overlap > 0, overlap * (root @ inverse @ root), other)


@fidelity.defjvp
def _(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    (a, b), (da, db) = primals, tangents
    slope = _inner(_fidelity_gradient(b, a), da) + _inner(_fidelity_gradient(a, b), db)
    return fidelity(a, b), slope
