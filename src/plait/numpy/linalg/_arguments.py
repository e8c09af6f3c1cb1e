"""Checks and broadcasting for the arguments of linear algebra."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from plait.engine.base.errors import DTypeError, Failure, IndexingError, ShapeError
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree
from plait.engine.ir import Dim
from plait.engine.ir.kinds import is_integer
from plait.engine.primitives.checks import require
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.linalg.base import PIVOT
from plait.engine.primitives.shapes import iota, move_axis
from plait.numpy._promotion import broadcast_shapes, broadcast_to, promote_dtypes, to_array


def inexact(*values: Any) -> list[Array]:
    """The values in their common floating or complex dtype."""
    return [x.with_weak_type(False) for x in promote_dtypes(*values, inexact=True)]


def check_rank(name: str, a: Array, exactly: int | None = None) -> None:
    if exactly is not None and a.ndim != exactly:
        raise ShapeError(
            f"{name} needs a {exactly}-d array, not {a.type}.", "Use vmap for a stack of them."
        )
    if exactly is None and a.ndim < 2:
        raise ShapeError(
            f"{name} needs a matrix or a stack of matrices, not {a.type}.",
            "Add an axis with x[:, None] or atleast_2d.",
        )


def matrices(name: str, a: Any) -> Array:
    (array,) = inexact(a)
    check_rank(name, array)
    return array


def with_extent(x: Array, axis: int, extent: Dim, need: str) -> Array:
    """`x`, checked now or at run time to have `extent` along `axis`, as `need` explains."""
    shape = list(x.type.shape)
    shape[axis] = extent
    if not may_agree(x.type.shape, tuple(shape)):
        raise ShapeError(f"{need}, but axis {axis} of {x.type} does not have size {extent}.")
    return conform(x, tuple(shape), need)


def square(name: str, a: Array) -> Array:
    check_rank(name, a)
    rows, columns = a.type.shape[-2:]
    axis, extent = (-1, rows) if isinstance(rows, int) else (-2, columns)
    return with_extent(a, axis, extent, f"{name} needs square matrices")


def square_matrices(name: str, a: Any) -> Array:
    return square(name, *inexact(a))


_BAD_PIVOTS = Failure(
    IndexingError,
    "these are not the pivots of {} rows: entry k must be from k to {}.",
    "Pass the pivots that lu_factor returns, which count from 0.",
)


def checked_pivots(pivots: Any, rows: Any) -> Array:
    pivots = to_array(pivots)
    if not is_integer(pivots.dtype) or not pivots.ndim:
        raise DTypeError(f"pivots must be an array of integers, not {pivots.type}.")
    steps = iota(pivots.type.shape, pivots.ndim - 1)
    require(((steps <= pivots) & (pivots < rows)).all(), _BAD_PIVOTS, rows, rows - 1)
    return converted(pivots, PIVOT)


def with_common_stack(arrays: Sequence[Array], core_ranks: Sequence[int]) -> list[Array]:
    """The arrays, broadcast along all but their last `core_ranks` axes."""
    splits = [x.ndim - rank for x, rank in zip(arrays, core_ranks, strict=True)]
    pairs = list(zip(arrays, splits, strict=True))
    stack = broadcast_shapes(*[x.type.shape[:split] for x, split in pairs])
    return [broadcast_to(x, (*stack, *x.type.shape[split:])) for x, split in pairs]


def on_columns(
    name: str,
    solver: Callable[..., Array],
    system: Sequence[Array],
    b: Array,
    stacked_vectors: bool = False,
) -> Array:
    """`solver(*system, b)` with the stacks broadcast, where `system` starts with square matrices.

    `b` is a vector or holds matrices. SciPy's solvers also take one vector for each matrix.
    """
    if b.ndim == 0:
        raise ShapeError(f"{name} needs a vector or matrices on the right, not {b.type}.")
    *stack, n, _ = system[0].type.shape
    vectors = b.ndim == 1 or (stacked_vectors and may_agree(b.type.shape, (*stack, n)))
    core = 1 if vectors else 2
    b = with_extent(b, -core, n, f"{name} needs a row on the right for each row of the matrix")
    if not stack:  # One matrix serves all columns of all right-hand sides at once.
        rows = b.ndim - core
        return move_axis(solver(*system, move_axis(b, rows, 0)), 0, rows)
    return solver(*with_common_stack([*system, b], [*(x.ndim - len(stack) for x in system), core]))
