"""From a function of one row to an operation that runs on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress, islice, repeat
from typing import Any

import numpy as np

import plait
import plait.numpy as pnp
from plait.api.signatures import Flattened, wraps
from plait.api.vmap import mapped_arguments
from plait.distributed._jobs import Job
from plait.engine.base.errors import ArgumentError, RaggedError
from plait.engine.base.extras import require_extra
from plait.engine.base.lists import compact, cut, expand, merge, present, separate
from plait.engine.base.state import state, using
from plait.engine.core.array import Array, Constant, as_array
from plait.engine.core.derivatives import LinearRecording
from plait.engine.core.interpreter import run
from plait.engine.ir import Program
from plait.engine.ir.kinds import is_floating
from plait.engine.primitives.conversions import real_part
from plait.engine.transforms.forward import Flat, replay
from plait.interop._derivable import Derivable
from plait.interop._effects import split_at_effects
from plait.interop._foreign import Foreign


class OnCluster(Foreign):
    """A job for the workers."""

    function: Job

    def _jvp_with_effects_once(self, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        job, active = self.function, tuple(present(tangents))
        assert job.row is not None
        halves = split_at_effects(job.row, active)
        mapped, summed = present(job.inward), [axis is None for axis in job.outward]
        wanted = [type.is_inexact for type in self.types]

        def apply_to_rows(half: Program, operands: Any, mapped: Any, summed: Any) -> Any:
            return _over_rows(job.cluster, repr(job), replay(half), operands, mapped, summed)

        outputs = apply_to_rows(halves[0], primals, mapped, chain(summed, repeat(False)))
        results, saved = cut(outputs, len(wanted))
        operands = [*primals, *saved, *compact(tangents)]
        mapped = [*mapped, *[True] * len(saved), *compress(mapped, active)]
        slopes = apply_to_rows(halves[1], operands, mapped, compress(summed, wanted))
        return results, expand(wanted, slopes)

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        """In reverse mode, a real sum and its gradient take one trip to the workers."""
        if self.is_effect and any(type.is_inexact for type in self.types):
            return self._jvp_with_effects_once(primals, tangents)
        (first, *others), tangents = self.types, list(tangents)
        is_real_scalar = not (others or first.shape) and is_floating(first.dtype)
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


def _chunk_function(program: Program, captured: int, summed: Sequence[bool]) -> Flat:
    """`program` for any number of rows, which follow the `captured` values."""

    def chunk(*operands: Array) -> list[Array]:
        shared, rows = cut(operands, captured)
        results = plait.vmap(lambda *row: run(program, [*shared, *row]))(*rows)
        return [pnp.sum(x, axis=0) if s else x for x, s in zip(results, summed, strict=True)]

    return chunk


def _over_rows(
    cluster: Any,
    name: str,
    function: Flat,
    operands: Sequence[Any],
    mapped: Sequence[bool],
    summed: Iterable[bool],
) -> Sequence[Array]:
    """`function` for each row of the `mapped` operands. Each result is `summed`, or stacked."""
    shared, rows = separate(mapped, operands)
    with using(state.trace.nested_recording()) as recording:
        row = [recording.new_input(x.type.row(), x.weak_type) for x in rows]
        outputs = function(*merge(mapped, shared, row))
        if any(v.scope is recording for x in outputs for v in x.type.variables):
            raise RaggedError(
                f"the size of a result of {name}, or of what its derivative must keep of an "
                "effect, may differ from row to row.",
                "Reduce it, or pad it to a fixed size.",
            )
        summed, batch_size = list(islice(summed, len(outputs))), rows[0].type.shape[0]
        types = [
            pnp.sum(x[None], axis=0).type if s else x.type.stacked(batch_size)
            for x, s in zip(outputs, summed, strict=True)
        ]
        program, captured = recording.finish(outputs)
    job = Job(
        cluster,
        Derivable(plait, _chunk_function(program, len(captured), summed), name),
        (None,) * len(captured) + (0,) * len(rows),
        tuple(None if s else 0 for s in summed),
        program,
    )
    return OnCluster(job, tuple(types), program.has_effects)(*captured, *rows)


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
        leaves, treedef, mapped, _ = mapped_arguments(args, kwargs, in_axes, None)
        leaves = [x if m else _as_operand(x) for x, m in zip(leaves, mapped, strict=True)]
        flat = Flattened(lambda positional, named: fun(*positional, **named), treedef)
        label = getattr(fun, "__name__", "function")
        return flat.rebuild(_over_rows(cluster, label, flat, leaves, mapped, repeat(summed)))

    return on_cluster
