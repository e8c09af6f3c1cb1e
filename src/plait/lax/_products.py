"""Contractions."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

from plait.engine.base.dtypes import canonical_dtype, promote
from plait.engine.base.errors import ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.shapes import permute
from plait.numpy._promotion import normalize_axes, promote_dtypes, to_array


class Precision(enum.Enum):
    """JAX's levels of precision. plait computes in the operands' full precision at every level."""

    DEFAULT = "default"
    HIGH = "high"
    HIGHEST = "highest"


def dot_general(
    lhs: Any,
    rhs: Any,
    dimension_numbers: Any,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """Contract by `((lhs_summed, rhs_summed), (lhs_batch, rhs_batch))`.

    The result has the batch axes, then the other axes of `lhs`, then those of `rhs`.
    """
    x, y = promote_dtypes(lhs, rhs)
    if preferred_element_type is not None:
        dtype = canonical_dtype(preferred_element_type)
        wide = promote((x.dtype, x.weak_type), (dtype, False))[0]
        return converted(
            dot_general(converted(x, wide), converted(y, wide), dimension_numbers), dtype
        )
    (x_summed, y_summed), (x_batch, y_batch) = dimension_numbers
    x_paired = normalize_axes((*x_batch, *x_summed), x.ndim)
    y_paired = normalize_axes((*y_batch, *y_summed), y.ndim)
    extents = tuple(x.type.shape[axis] for axis in x_paired)
    if len(x_batch) != len(y_batch) or not may_agree(
        extents, tuple(y.type.shape[axis] for axis in y_paired)
    ):
        raise ShapeError(
            f"cannot contract {x.type} with {y.type} by {dimension_numbers}.",
            "The axes that are paired must have equal sizes.",
        )

    def others(z: Array, paired: Sequence[int]) -> list[int]:
        return [axis for axis in range(z.ndim) if axis not in paired]

    batch = len(x_batch)
    x = permute(x, [*x_paired[:batch], *others(x, x_paired), *x_paired[batch:]])
    y = permute(y, [*y_paired, *others(y, y_paired)])
    y = conform(y, (*extents, *y.type.shape[len(extents) :]), "cannot contract")
    return Dot(batch, len(x_summed))(x, y)


def dot(
    lhs: Any,
    rhs: Any,
    precision: Any = None,
    preferred_element_type: Any = None,
    *,
    dimension_numbers: Any = None,
) -> Array:
    """The product of vectors and matrices or, with `dimension_numbers`, `dot_general`."""
    x, y = to_array(lhs), to_array(rhs)
    if dimension_numbers is None:
        if not (1 <= x.ndim <= 2 and 1 <= y.ndim <= 2):
            raise ShapeError(
                f"dot takes vectors and matrices, not {x.type} and {y.type}.", "Use dot_general."
            )
        dimension_numbers = ((x.ndim - 1,), (0,)), ((), ())
    return dot_general(x, y, dimension_numbers, precision, preferred_element_type)


def batch_matmul(lhs: Any, rhs: Any, precision: Any = None) -> Array:
    """The product of two stacks of matrices with one batch shape."""
    x, y = to_array(lhs), to_array(rhs)
    if x.ndim != y.ndim or x.ndim < 2:
        raise ShapeError(f"batch_matmul needs matrices of one rank, not {x.type} and {y.type}.")
    batch = tuple(range(x.ndim - 2))
    return dot_general(x, y, (((x.ndim - 1,), (x.ndim - 2,)), (batch, batch)))
