"""Rules for products, convolutions, Fourier transforms and factorizations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait import lax
from plait import numpy as pnp
from plait.engine.base.dtypes import promote
from plait.engine.core.array import Array
from plait.engine.ir import BOOL, INDEX
from plait.engine.primitives.conversions import conjugate, converted
from plait.engine.primitives.linalg import lu, qr
from plait.engine.primitives.linalg.matrices import transposed
from plait.engine.primitives.shapes import iota
from plait.interop._jaxprs.rules import rule
from plait.interop._jaxprs.values import Untranslatable
from plait.interop._jaxprs.walk import Equation
from plait.lax import linalg


def _factors(equation: Equation, *operands: Array) -> list[Array]:
    """In a dtype that holds both them and the result."""
    dtypes = [equation.types[0].dtype, *(x.dtype for x in operands)]
    common = promote(*[(dtype, False) for dtype in dtypes])[0]
    return [converted(x, INDEX if common == BOOL else common) for x in operands]


@rule("dot_general", takes_equation=True)
def _product(equation: Equation, x: Array, y: Array, *, dimension_numbers: Any) -> Array:
    return lax.dot_general(*_factors(equation, x, y), dimension_numbers)  # type: ignore[call-arg]


@rule("conv_general_dilated", takes_equation=True)
def _convolution(
    equation: Equation,
    *operands: Array,
    window_strides: Any,
    padding: Any,
    lhs_dilation: Any,
    rhs_dilation: Any,
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
) -> Array:
    x, kernel = _factors(equation, *operands)
    placement = window_strides, padding, lhs_dilation, rhs_dilation
    numbers = lax.ConvDimensionNumbers(*dimension_numbers)
    return lax.conv_general_dilated(
        x, kernel, *placement, numbers, feature_group_count, batch_group_count
    )


@rule("fft")
def _fourier(x: Array, *, fft_type: Any, fft_lengths: Sequence[int]) -> Array:
    transform = getattr(pnp.fft, f"{fft_type.name.lower()}n")
    return transform(x, fft_lengths, tuple(range(-len(fft_lengths), 0)))


@rule("cholesky")
def _cholesky(a: Array) -> Array:
    return linalg.cholesky(a, symmetrize_input=False)


@rule("triangular_solve")
def _triangular_solve(a: Array, b: Array, **options: bool) -> Array:
    return linalg.triangular_solve(a, b, **options)


@rule("lu")
def _lu(a: Array) -> Sequence[Array]:
    return linalg.lu(a)


@rule("lu_pivots_to_permutation", takes_equation=True)
def _permutation(equation: Equation, pivots: Array, *, permutation_size: Any) -> Array:
    (type,) = equation.types
    within = pnp.clip(pivots, 0, type.shape[-1] - 1)
    return lu.SwapRows()(within, converted(iota(type.shape, type.ndim - 1), pivots.dtype))


@rule("qr")
def _qr(a: Array, *, pivoting: bool, full_matrices: bool) -> Sequence[Array]:
    return linalg.qr(a, pivoting=pivoting, full_matrices=full_matrices)


@rule("geqrf")
def _reflectors(a: Array) -> Sequence[Array]:
    return qr.householder(a)


@rule("householder_product")
def _householder_product(a: Array, taus: Array) -> Array:
    return qr.ReflectorProduct(a.type.shape[-1])(a, taus)


@rule("ormqr")
def _times_reflectors(a: Array, taus: Array, c: Array, *, left: bool, transpose: bool) -> Array:
    """One reflector at a time, so that their product is never formed."""
    c, rows = c if left else transposed(c), iota([a.type.shape[-2]])

    def reflect(c: Array, reflector: Any) -> tuple[Array, None]:
        k, column, tau = reflector
        v = pnp.where(rows > k, column, converted(rows == k, a.dtype))[..., None]
        v = v if left else conjugate(v)
        scale = (conjugate(tau) if transpose else tau)[..., None, None]
        return c - scale * v * (conjugate(v) * c).sum(-2, keepdims=True), None

    count = taus.type.shape[-1]
    reflectors = iota([count]), pnp.moveaxis(a[..., :count], -1, 0), pnp.moveaxis(taus, -1, 0)
    c = lax.scan(reflect, c, reflectors, reverse=left != transpose)[0]
    return c if left else transposed(c)


@rule("eigh")
def _eigh(a: Array, *, lower: bool, sort_eigenvalues: bool, subset_by_index: Any) -> Any:
    return linalg.eigh(a, lower=lower, symmetrize_input=False, subset_by_index=subset_by_index)


@rule("eig")
def _eig(
    a: Array,
    *,
    compute_left_eigenvectors: bool,
    compute_right_eigenvectors: bool,
    enable_eigvec_derivs: bool = False,
) -> Any:
    if compute_left_eigenvectors:  # plait's come from an inverse, which a defective matrix lacks.
        raise Untranslatable("it uses eig for left eigenvectors")
    return linalg.eig(
        a, compute_left_eigenvectors=False, compute_right_eigenvectors=compute_right_eigenvectors
    )


@rule("svd")
def _svd(a: Array, *, full_matrices: bool, compute_uv: bool, subset_by_index: Any) -> Any:
    results = pnp.linalg.svd(a, full_matrices, compute_uv, subset_by_index=subset_by_index)
    return (results[1], results[0], results[2]) if compute_uv else results


@rule("tridiagonal_solve")
def _tridiagonal_solve(*operands: Array, perturb_singular: bool) -> Array:
    if perturb_singular:
        raise Untranslatable("it uses tridiagonal_solve with perturb_singular")
    return linalg.tridiagonal_solve(*operands)
