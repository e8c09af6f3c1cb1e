"""Maps and sums over the leading axis, on a Dask cluster. Dask is imported on first use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait.distributed._spreading import spread as _spread
from plait.engine.base.namespaces import lazy_attributes as _lazy_attributes

__all__ = ["map", "sum"]
__getattr__ = _lazy_attributes(__name__)


def map(
    fun: Callable[..., Any],
    client: Any = None,
    *,
    in_axes: Any = 0,
    chunk_size: int | None = None,
    progress: bool | None = None,
) -> Callable[..., Any]:
    """`vmap(fun, in_axes)`, with the examples split over the workers of a cluster.

    The result works under `jit`, `vmap` and all derivatives, also for what `fun` closes over.

    Args:
        fun: A function of one row. It is traced here, and compiled once on each worker.
        client: A `distributed.Client`. Without one, plait starts a cluster on this machine, which
            only this user can reach, and which lasts as long as the process.
        in_axes: As for `vmap`. `None` marks an argument that every row shares.
        chunk_size: The rows in one task. By default each worker's thread gets about four tasks.
        progress: Whether to count finished rows on standard error. By default only long runs do.
    """
    return _spread(fun, client, in_axes, chunk_size, progress, summed=False)


def sum(
    fun: Callable[..., Any],
    client: Any = None,
    *,
    in_axes: Any = 0,
    chunk_size: int | None = None,
    progress: bool | None = None,
) -> Callable[..., Any]:
    """The sum over the rows of what `map` gives. Workers add up their own rows."""
    return _spread(fun, client, in_axes, chunk_size, progress, summed=True)
