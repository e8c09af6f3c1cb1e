"""Linear systems, and the factorizations that serve them.

SciPy's `overwrite_*` and `check_finite` arguments only trade safety for speed, and have no effect.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from plait import numpy as pnp
from plait.engine.core.array import Array
from plait.engine.primitives.conversions import conjugate
from plait.engine.primitives.linalg import lu as elimination
from plait.engine.primitives.linalg.matrices import (
    adjoint,
    hermitian_from_lower,
    transposed,
    triangle,
)
from plait.engine.primitives.linalg.triangular import TriangularSolve
from plait.lax import linalg as lax_linalg
from plait.numpy import linalg
from plait.numpy._arguments import check_choice
from plait.numpy._widening import in_float32
from plait.numpy.linalg._arguments import (
    checked_pivots,
    inexact,
    on_columns,
    square,
    with_common_stack,
    with_extent,
)

_TRANSPOSITIONS = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}
_STRUCTURES = {
    "gen": "general",
    "sym": "symmetric",
    "her": "hermitian",
    "pos": "positive definite",
}


def _transposition(trans: Any) -> str:
    return _TRANSPOSITIONS[check_choice("trans", trans, _TRANSPOSITIONS)]


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    debug: Any = None,
    check_finite: bool = True,
) -> Array:
    """`x` with `a @ x == b`, from one triangle; `trans` 1 transposes `a`, 2 also conjugates it."""
    trans = _transposition(trans)
    flags = {"transpose_a": trans != "N", "conjugate_a": trans == "C"}
    return lax_linalg.triangular_solve(
        a, b, left_side=True, lower=lower, unit_diagonal=unit_diagonal, **flags
    )


def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    """The upper or `lower` Cholesky factor, from that triangle of `a`; NaN if there is none."""
    return linalg.cholesky(a, upper=not lower, symmetrize_input=False)


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The Cholesky factor and `lower`, for `cho_solve`."""
    return cholesky(a, lower), lower


def _two_substitutions(factor: Array, b: Array) -> Array:
    return TriangularSolve(False)(adjoint(factor), TriangularSolve(True)(factor, b))


@in_float32
def cho_solve(
    c_and_lower: tuple[Any, Any], b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """`x` with `a @ x == b`, from the result of `cho_factor(a)`."""
    (factor, b), lower = inexact(c_and_lower[0], b), c_and_lower[1]
    factor = square("cho_solve", factor)
    if isinstance(lower, Array):  # The pair has passed through jit or a loop.
        factor = pnp.where(lower[..., None, None], factor, adjoint(factor))
    elif not lower:
        factor = adjoint(factor)
    return on_columns("cho_solve", _two_substitutions, [factor], b, stacked_vectors=True)


def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    """Both triangular factors in one matrix, and the row swaps, for `lu_solve`."""
    return lax_linalg.lu(a)[:2]


@in_float32
def lu_solve(
    lu_and_piv: tuple[Any, Any],
    b: Any,
    trans: int | str = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """`x` with `a @ x == b`, from `lu_factor(a)`; `trans` as in `solve_triangular`."""
    (packed, b), trans = inexact(lu_and_piv[0], b), _transposition(trans)
    packed = square("lu_solve", conjugate(packed) if trans == "C" else packed)
    pivots = checked_pivots(lu_and_piv[1], packed.shape[-1])
    pivots = with_extent(pivots, -1, packed.type.shape[-1], "lu_solve needs a pivot for each row")
    solver = partial(elimination.lu_solve, transpose=trans != "N")
    system = with_common_stack([packed, pivots], [2, 1])
    return on_columns("lu_solve", solver, system, b, stacked_vectors=True)


def lu(
    a: Any, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, ...]:
    """`P`, `L` and `U` with `P @ L @ U == a`; with `permute_l`, `P @ L` and `U`."""
    packed, pivots, order = lax_linalg.lu(a)
    lower, upper = elimination.unpacked(packed, pivots.type.shape[-1])
    if permute_l:
        return elimination.SwapRows(undo=True)(pivots, lower), upper
    chosen = pnp.arange(packed.shape[-2])[:, None] == order[..., None, :]
    return chosen.astype(pnp.real(packed).dtype), lower, upper


@in_float32
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    debug: bool = False,
    check_finite: bool = True,
    assume_a: str | None = "gen",
) -> Array:
    """`x` with `a @ x == b`.

    If `assume_a` is "sym", "her" or "pos", only the upper or `lower` triangle of `a` is read.
    """
    known = (None, *_STRUCTURES, *_STRUCTURES.values())
    structure = _STRUCTURES.get(check_choice("assume_a", assume_a, known), assume_a)
    a, b = inexact(a, b)
    a = square("solve", a)
    if structure == "positive definite":
        factor = cholesky(a if lower else adjoint(a), lower=True)
        return on_columns("solve", _two_substitutions, [factor], b)
    if structure == "hermitian":
        a = hermitian_from_lower(a if lower else adjoint(a))
    elif structure == "symmetric":
        a = triangle(a, lower) + transposed(triangle(a, lower, strict=True))
    return linalg.solve(a, b)


def inv(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The inverse."""
    return linalg.inv(a)


def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The determinant."""
    return linalg.det(a)
