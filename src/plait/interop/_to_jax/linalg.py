"""Linear algebra in JAX. Each rule is written for one matrix."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import linalg

from plait.engine.primitives.linalg.base import OnColumns
from plait.engine.primitives.linalg.cholesky import Cholesky, CholeskyCotangent, CholeskyTangent
from plait.engine.primitives.linalg.lu import Lu, SwapRows
from plait.engine.primitives.linalg.qr import Householder, ReflectorProduct
from plait.engine.primitives.linalg.spectral import Eig, Eigh, Svd
from plait.engine.primitives.linalg.triangular import TriangularSolve
from plait.engine.primitives.linalg.tridiagonal import TridiagonalSolve
from plait.interop._to_jax.rules import TRANSLATIONS, Rule

_product = partial(jnp.matmul, precision="highest")


def _on_columns(rule: Rule, primitive: Any, *operands: Any) -> Any:
    *coefficients, b = operands
    return rule(primitive, *coefficients, b.reshape(len(b), -1)).reshape(b.shape)


def _each_matrix(kind: type) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        def on_stack(primitive: Any, *operands: Any) -> Any:
            one = partial(_on_columns, rule) if isinstance(primitive, OnColumns) else rule
            function = partial(one, primitive)
            for _ in range(primitive.stack_rank(operands[0])):
                function = jax.vmap(function)
            return function(*map(jnp.asarray, operands))

        TRANSLATIONS[kind] = on_stack
        return rule

    return register


def _substitute(a: Any, b: Any, lower: bool, unit: bool = False) -> Any:
    return linalg.triangular_solve(a, b, left_side=True, lower=lower, unit_diagonal=unit)


@_each_matrix(TriangularSolve)
def _triangular_solve(primitive: Any, a: Any, b: Any) -> Any:
    return _substitute(a, b, primitive.lower_triangle, primitive.unit)


@_each_matrix(TridiagonalSolve)
def _tridiagonal_solve(_: Any, below: Any, middle: Any, above: Any, b: Any) -> Any:
    return linalg.tridiagonal_solve(below.at[0].set(0), middle, above.at[-1].set(0), b)


@_each_matrix(Lu)
def _lu(_: Any, a: Any) -> Any:
    return linalg.lu(a)[:2]


@_each_matrix(SwapRows)
def _swap_rows(primitive: Any, pivots: Any, b: Any) -> Any:
    order = linalg.lu_pivots_to_permutation(pivots, len(b))
    return b[jnp.argsort(order) if primitive.undo else order]


@_each_matrix(Cholesky)
def _cholesky(primitive: Any, a: Any) -> Any:
    return linalg.cholesky(a, symmetrize_input=primitive.symmetrize)


def _real_diagonal(x: Any) -> Any:
    return jnp.diag(x.diagonal().real)


@_each_matrix(CholeskyTangent)
def _cholesky_tangent(_: Any, factor: Any, x: Any) -> Any:
    half = _substitute(factor, x + x.conj().T, lower=True)
    inner = _substitute(factor, half.conj().T, lower=True)
    return _product(factor, jnp.tril(inner, -1) + _real_diagonal(inner) / 2)


@_each_matrix(CholeskyCotangent)
def _cholesky_cotangent(_: Any, factor: Any, g: Any) -> Any:
    upper = factor.conj().T
    inner = jnp.tril(_product(upper, jnp.tril(g)))
    half = _substitute(upper, inner + inner.conj().T - _real_diagonal(inner), lower=False)
    return _substitute(upper, half.conj().T, lower=False)


@_each_matrix(Householder)
def _householder(_: Any, a: Any) -> Any:
    transposed, scales = jnp.linalg.qr(a, mode="raw")
    return transposed.T, scales


@_each_matrix(ReflectorProduct)
def _reflector_product(primitive: Any, packed: Any, scales: Any) -> Any:
    q = jnp.eye(len(packed), primitive.columns, dtype=packed.dtype)
    if not scales.size:
        return q
    return linalg.householder_product(q.at[:, : len(scales)].set(packed[:, : len(scales)]), scales)


@_each_matrix(Eigh)
def _eigh(primitive: Any, a: Any) -> Any:
    vectors, values = linalg.eigh(a, lower=True, symmetrize_input=False)
    return [values, vectors][: 1 + primitive.vectors]


@_each_matrix(Eig)
def _eig(primitive: Any, a: Any) -> Any:
    return jnp.linalg.eig(a) if primitive.vectors else [jnp.linalg.eigvals(a)]


@_each_matrix(Svd)
def _svd(primitive: Any, a: Any) -> Any:
    if not primitive.vectors:
        return [linalg.svd(a, compute_uv=False)]
    u, values, vh = linalg.svd(a, full_matrices=primitive.complete)
    return values, u, vh.conj().T
