"""Any function of a matrix, by Parlett's recurrence on its Schur form.

The recurrence divides by the gaps between eigenvalues. Where those are too small, the eigenvalues
are moved apart along circles: an analytic function's value is its mean over a circle.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from plait import lax
from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.engine.primitives.linalg import rare
from plait.engine.primitives.linalg.matrices import adjoint
from plait.numpy._widening import in_float32
from plait.numpy.linalg._arguments import check_rank, square_matrices
from plait.scipy.linalg._factorizations import schur

_CIRCLE = np.exp(2j * np.pi * np.arange(32) / 32)
_RADII = 4.0 ** -np.arange(-1, 7)


def _largest(x: Array) -> Array:
    return pnp.max(abs(x), initial=np.finfo(x.dtype).tiny ** 0.5)


def _recurrence(coupling: Array, diagonal: Array, values: Array) -> tuple[Array, Array]:
    """The function of `coupling + diag(diagonal)` with these `values`, and its likely error."""
    positions, limits = pnp.arange(values.shape[0]), np.finfo(values.dtype)
    distance, gaps = positions - positions[:, None], diagonal - diagonal[:, None]
    phases = pnp.exp(1j * (positions + 0.4 * positions[:, None]) ** 1.5).astype(values.dtype)

    def with_rounding(f: Array, error: Array) -> Array:
        """Rounding is imitated by an error in each entry, which the recurrence carries along."""
        return pnp.stack([f, error + limits.eps * (abs(f) + limits.tiny**0.5) * phases])

    def superdiagonal(k: Array, pair: Array) -> Array:
        commutator = pair @ coupling - coupling @ pair
        solved = pnp.where(commutator == 0, 0, -commutator / gaps)
        return pnp.where(distance == k, with_rounding(*solved), pair)

    start = pnp.where(distance == 0, with_rounding(pnp.diag(values), pnp.zeros_like(gaps)), 0)
    f, error = lax.fori_loop(1, values.shape[0], superdiagonal, start)
    return f, pnp.max(abs(error), initial=0)


def _mean_over_circle(coupling: Array, diagonals: Array, values: Array) -> tuple[Array, Array]:
    """The mean and its relative error, which counts the negative powers that a singularity has."""
    fs, errors = lax.map(lambda point: _recurrence(coupling, *point), (diagonals, values))
    turns = (_CIRCLE ** np.arange(4)[:, None] / _CIRCLE.size).astype(fs.dtype)
    mean, *negative_powers = pnp.tensordot(turns, fs, 1)
    error = pnp.max(errors) + pnp.max(abs(pnp.stack(negative_powers)), initial=0)
    return mean, error / _largest(mean)


def _coupling(t: Array) -> Array:
    """The upper triangle, less the rounding errors that couple the members of a repeated value."""
    eigenvalues = pnp.diagonal(t)
    noise = 32 * np.finfo(t.dtype).eps * _largest(eigenvalues)
    return pnp.where(abs(t) + abs(eigenvalues - eigenvalues[:, None]) < noise, 0, pnp.triu(t, 1))


def _on_circles(t: Array) -> Array:
    """Each eigenvalue, moved in a direction of its own by shares of its size, or else of 1."""
    eigenvalues, count = pnp.diagonal(t), t.shape[0]
    is_nonzero = abs(eigenvalues) > np.finfo(t.dtype).eps ** 0.125 * _largest(t)
    directions = pnp.exp(2j * np.pi * pnp.arange(count) / pnp.maximum(count, 1))
    moves = directions * pnp.where(is_nonzero, abs(eigenvalues), 1)
    return (eigenvalues + np.outer(_RADII, _CIRCLE)[..., None] * moves).astype(t.dtype)


@in_float32
def funm(A: Any, func: Callable[[Array], Array], disp: bool = True) -> Any:
    """An elementwise function, extended to a matrix.

    If eigenvalues coincide and their vectors do too, `func` must be analytic there. The result is
    NaN if half of its digits may be wrong. Without `disp`, its estimated relative error follows.
    """
    a = square_matrices("funm", A)
    check_rank("funm", a, 2)
    (scales,) = rare.BalancingScales()(lax.stop_gradient(a))
    t, z = schur(a * scales / scales[:, None], "complex")
    coupling, eigenvalues, moved = _coupling(t), pnp.diagonal(t), _on_circles(t)
    plain, error = _recurrence(coupling, eigenvalues, pnp.asarray(func(eigenvalues), t.dtype))
    plain_error, epsilon = error / _largest(plain), float(np.finfo(t.dtype).eps)
    with np.errstate(all="ignore"):  # Outside the branch, `func` may be NumPy's.
        circles = moved, pnp.asarray(func(moved.ravel()), t.dtype).reshape(moved.shape)

    def most_accurate() -> tuple[Array, Array]:
        fs, errors = lax.map(lambda circle: _mean_over_circle(coupling, *circle), circles)
        fs, errors = pnp.concatenate([fs, plain[None]]), pnp.append(errors, plain_error)
        best = pnp.argmin(pnp.where(pnp.isnan(errors), np.inf, errors))
        return fs[best], errors[best]

    f, error = lax.cond(plain_error < epsilon**0.8, lambda: (plain, plain_error), most_accurate)
    result = pnp.where(error < epsilon**0.5, z @ f @ adjoint(z), np.nan) * scales[:, None] / scales
    return result if disp else (result, pnp.fmin(pnp.maximum(error, epsilon), 1))
