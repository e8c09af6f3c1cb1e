"""The von Neumann entropy, with derivatives where eigenvalues vanish or coincide."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import plait.numpy as pnp
from plait.api.custom_rules import custom_jvp
from plait.core.array import Array


def significant(eigenvalues: Array) -> Array:
    """Which eigenvalues of a density matrix are more than rounding errors."""
    return eigenvalues > 4 * np.finfo(eigenvalues.dtype).eps


def _counted(eigenvalues: Array) -> Array:
    return pnp.where(significant(eigenvalues), eigenvalues, 1)


def _entropy_slopes(eigenvalues: Array) -> Array:
    return -pnp.log(_counted(eigenvalues)) - significant(eigenvalues)


@custom_jvp
def _entropy_gradient(matrix: Array) -> Array:
    eigenvalues, vectors = pnp.linalg.eigh(matrix)
    return vectors * _entropy_slopes(eigenvalues)[..., None, :] @ vectors.conj().mT


@_entropy_gradient.defjvp
def _(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    """Daleckii and Krein's divided differences, which exist where eigenvalues coincide too."""
    eigenvalues, vectors = pnp.linalg.eigh(primals[0])
    slopes, inverse = _entropy_slopes(eigenvalues), vectors.conj().mT
    rows, columns = eigenvalues[..., None], eigenvalues[..., None, :]
    middle = (rows + columns) / 2
    is_close = abs(rows - columns) <= np.finfo(middle.dtype).eps ** (1 / 3) * abs(middle)
    secants = (slopes[..., None] - slopes[..., None, :]) / pnp.where(is_close, 1, rows - columns)
    weights = pnp.where(is_close, -1.0 * significant(middle) / _counted(middle), secants)
    change = vectors @ (weights * (inverse @ tangents[0] @ vectors)) @ inverse
    return _entropy_gradient(primals[0]), change


@custom_jvp
def _entropy(matrix: Array) -> Array:
    counted = _counted(pnp.linalg.eigvalsh(matrix))
    return -(counted * pnp.log(counted)).sum(-1)


@_entropy.defjvp
def _(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
    slope = (_entropy_gradient(primals[0]).conj() * tangents[0]).real.sum((-2, -1))
    return _entropy(primals[0]), slope


def entropy(matrix: Array, base: float | None) -> Array:
    return _entropy(matrix) / float(np.log(base or np.e))
