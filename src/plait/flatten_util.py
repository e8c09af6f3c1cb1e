"""A pytree as one vector, for code that knows only vectors."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

from plait import numpy as pnp
from plait.api.signatures import arrays_of
from plait.engine.base.errors import DTypeError, ShapeError
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree
from plait.engine.ir import Dim
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.shapes import reshape
from plait.engine.primitives.slices import slice_axis
from plait.numpy._promotion import to_array

__all__ = ["ravel_pytree"]
__getattr__ = lazy_attributes(__name__)


def ravel_pytree(pytree: Any) -> tuple[Array, Callable[[Any], Any]]:
    """All leaves in one vector of their common dtype, and the function that undoes this.

    If the leaves have one dtype, the way back takes a vector of any dtype and keeps it. Otherwise
    it takes the common dtype, and gives each leaf its own back.

    Example:
        >>> vector, unravel = plait.flatten_util.ravel_pytree({"a": 1.0, "b": pnp.ones((1, 2))})
        >>> unravel(2 * vector)["b"].tolist()
        [[2.0, 2.0]]
    """
    leaves, treedef = arrays_of(pytree, "pytree")
    types = [leaf.type for leaf in leaves]
    pieces = [converted(leaf, leaf.dtype).ravel() for leaf in leaves]
    vector = pnp.concatenate(pieces) if pieces else pnp.zeros(0, pnp.float32)
    whole, is_mixed = vector.type, len({type.dtype for type in types}) > 1
    edges: list[Dim] = list(accumulate((type.size for type in types), initial=0))

    def unravel(flat: Any) -> Any:
        flat = to_array(flat)
        if not may_agree(flat.type.shape, whole.shape):
            raise ShapeError(f"cannot unravel {flat.type}: the tree was ravelled to {whole}.")
        if is_mixed and flat.dtype != whole.dtype:
            raise DTypeError(
                f"cannot unravel {flat.type}: leaves of several dtypes were ravelled to {whole}.",
                "Convert the vector with astype.",
            )
        flat = conform(flat, whole.shape, "cannot unravel")
        parts = [slice_axis(flat, 0, start, stop - start) for start, stop in pairwise(edges)]
        return treedef.unflatten(
            converted(reshape(part, type.shape), type.dtype if is_mixed else flat.dtype)
            for part, type in zip(parts, types, strict=True)
        )

    return vector, unravel
