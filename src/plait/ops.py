"""Reductions over segments, as in `jax.ops`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import plait.numpy as pnp
from plait.engine.base.errors import DTypeError, ShapeError
from plait.engine.base.namespaces import lazy_attributes
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree, size_array
from plait.engine.ir import INDEX
from plait.engine.ir.kinds import is_integer
from plait.engine.primitives import arithmetic
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.shapes import full
from plait.lax._gather import mode_name
from plait.numpy._promotion import to_array

__all__ = ["segment_max", "segment_min", "segment_prod", "segment_sum"]
__getattr__ = lazy_attributes(__name__)


def _over_segments(name: str, method: str, combine: Any) -> Callable[..., Array]:
    def function(
        data: Any,
        segment_ids: Any,
        num_segments: Any = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        bucket_size: int | None = None,
        mode: Any = None,
    ) -> Array:
        x, ids = to_array(data), to_array(segment_ids)
        if not is_integer(ids.dtype):
            raise DTypeError(f"segment_ids must be integers, not {ids.type}.")
        if not may_agree(ids.type.shape, x.type.shape[: ids.ndim]):
            raise ShapeError(
                f"segment_ids is {ids.type}, but data is {x.type}.",
                "Give one id for each entry along the first axis of data.",
            )
        ids = conform(
            converted(ids, INDEX), x.type.shape[: ids.ndim], "segment_ids and data differ"
        )
        count = as_size(ids.max(initial=-1) + 1 if num_segments is None else num_segments)
        clips = mode_name(mode) == "clip"
        # A negative id is out of range, and does not count from the end.
        ids = pnp.where(ids < 0, 0 if clips else size_array(count), ids)
        type = x.type.with_shape((count, *x.type.shape[ids.ndim :]))
        start = full(type, combine.identity(x.dtype))
        update = getattr(start.at[ids], method)
        return update(x, indices_are_sorted=indices_are_sorted, mode="clip" if clips else "drop")

    function.__name__ = function.__qualname__ = f"segment_{name}"
    function.__doc__ = (
        f"The {name} of the rows of `data` that share each id. Ids out of range are dropped.\n\n"
        "`num_segments` defaults to the largest id plus one, under `jit` too."
    )
    return function


segment_sum = _over_segments("sum", "add", arithmetic.add)
segment_prod = _over_segments("prod", "multiply", arithmetic.multiply)
segment_max = _over_segments("max", "max", arithmetic.maximum)
segment_min = _over_segments("min", "min", arithmetic.minimum)
