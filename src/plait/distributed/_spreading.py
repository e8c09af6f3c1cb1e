"""From a function of one row to an operation that runs on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

import plait
import plait.numpy as pnp
from plait.api.signatures import Flattened, wraps
from plait.api.vmap import mapped_arguments
from plait.core.array import Array, Constant, as_array
from plait.core.derivatives import LinearRecording
from plait.core.errors import ArgumentError, RaggedError
from plait.core.extras import require_extra
from plait.core.interpreter import run
from plait.core.state import state, using
from plait.distributed._jobs import Job
from plait.interop._derivable import Derivable
from plait.interop._foreign import Foreign
from plait.ir import Program
from plait.primitives.conversions import real_part
from plait.transforms.lists import compact, cut, merge, present, separate


class OnCluster(Foreign):
    """A job for the workers."""

    function: Job

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        """In reverse mode, a real sum and its gradient take one trip to the workers."""
        (first, *others), tangents = self.types, list(tangents)
        is_real_scalar = not (others or first.shape) and first.dtype.kind == "f"
        if not (is_real_scalar and isinstance(state.trace, LinearRecording)):
            return super().jvp(primals, tangents)
        active = tuple(present(tangents))
        types = (first, *(x.type for x in compress(primals, active)))
        both = self.replace(function=self.function.with_gradient(active), types=types)
        value, *gradients = both(*primals)
        pairs = zip(gradients, compact(tangents), strict=True)
        terms = [real_part(pnp.sum(g * t)).astype(first.dtype) for g, t in pairs]
        return [value], [sum(terms[1:], terms[0])]


def _as_operand(leaf: Any) -> Any:
    """A float that is written into the program would have the workers compile for each value."""
    if not isinstance(leaf, float | complex | np.ndarray | Constant):
        return leaf
    x = as_array(leaf)
    return Array(x.contents, x.type, x.weak_type)


def _chunk_function(program: Program, captured: int, summed: bool) -> Callable[..., Any]:
    """`program` for any number of rows, which follow the `captured` values."""

    def chunk(*operands: Array) -> list[Array]:
        shared, rows = cut(operands, captured)
        results = plait.vmap(lambda *row: run(program, [*shared, *row]))(*rows)
        return [pnp.sum(x, axis=0) for x in results] if summed else results

    return chunk


def spread(
    fun: Callable[..., Any],
    client: Any,
    in_axes: Any,
    chunk_size: int | None,
    progress: bool | None,
    summed: bool,
) -> Callable[..., Any]:
    name = f"plait.distributed.{'sum' if summed else 'map'}"
    require_extra("distributed", "dask", name)
    from plait.distributed._cluster import Cluster

    if chunk_size is not None and not (hasattr(chunk_size, "__index__") and chunk_size > 0):
        raise ArgumentError(f"chunk_size must be a positive integer, not {chunk_size!r}.")
    cluster = Cluster(client, chunk_size, progress)

    @wraps(fun)
    def on_cluster(*args: Any, **kwargs: Any) -> Any:
        leaves, treedef, mapped, lanes = mapped_arguments(args, kwargs, in_axes, None)
        shared, rows = separate(mapped, leaves)
        shared = list(map(_as_operand, shared))
        flat = Flattened(lambda positional, named: fun(*positional, **named), treedef)
        with using(state.trace.nested_recording()) as recording:
            row = [recording.new_input(x.type.row(), x.weak_type) for x in rows]
            outputs = flat(*merge(mapped, shared, row))
            if any(v.scope is recording for x in outputs for v in x.type.variables):
                raise RaggedError(
                    f"the size of a result of {name} may differ from row to row.",
                    "Reduce it, or pad it to a fixed size.",
                )
            types = [
                pnp.sum(x[None], axis=0).type if summed else x.type.stacked(lanes) for x in outputs
            ]
            program, captured = recording.finish(outputs)
        chunk = _chunk_function(program, len(captured), summed)
        job = Job(
            cluster,
            Derivable(plait, chunk, getattr(fun, "__name__", "function")),
            (None,) * len(captured) + (0,) * len(rows),
            (None if summed else 0,) * len(outputs),
        )
        return flat.rebuild(OnCluster(job, tuple(types), program.has_effects)(*captured, *rows))

    return on_cluster
