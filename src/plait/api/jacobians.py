"""Jacobians. The function runs once, and only its linear part is batched."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

from plait.api.derivatives import Differentiable, check_inputs, check_outputs, chosen_arguments
from plait.api.signatures import wraps
from plait.engine.core.array import Array
from plait.engine.core.sizes import size_array
from plait.engine.ir import ArrayType
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.logic import equal
from plait.engine.primitives.shapes import all_mapped, iota, move_axis, or_zeros, reshape
from plait.engine.primitives.slices import slice_axis
from plait.engine.transforms.batching import batch
from plait.engine.transforms.selections import pull_back, push_forward


def _images(function: Any, sources: Sequence[ArrayType], targets: Sequence[ArrayType]) -> Any:
    """For each source and target, the images of the source's unit vectors, along the first axis.

    `function` takes a vector for each source, and the masks of their nonzero elements.
    """
    *starts, total = accumulate((type.size for type in sources), initial=0)
    units = []
    for type, start in zip(sources, starts, strict=True):
        shape = (total, type.size)
        hits = equal(iota(shape, 0), iota(shape, 1) + size_array(start))
        units.append(reshape(hits, (total, *type.shape)))

    def image(*kept: Array) -> list[Array]:
        seeds = [converted(mask, type.dtype) for mask, type in zip(kept, sources, strict=True)]
        return list(map(or_zeros, function(seeds, () if total == 1 else kept), targets))

    values, mapped = batch(image, total, units, [True] * len(units))
    images = all_mapped(total, mapped, values)
    return [
        [slice_axis(x, 0, start, t.size) for x in images]
        for t, start in zip(sources, starts, strict=True)
    ]


def _assemble(flat: Differentiable, outputs: Sequence[Array], block: Any, argnums: Any) -> Any:
    """The result's tree, with the arguments' tree of blocks at each leaf."""
    rows = []
    for i, y in enumerate(outputs):
        blocks = [
            reshape(block(i, j), y.type.shape + x.type.shape) for j, x in enumerate(flat.primals)
        ]
        row = flat.arguments.unflatten(blocks)
        rows.append(row if isinstance(argnums, Sequence) else row[0])
    return flat.results.unflatten(rows)


def _types(arrays: Sequence[Array]) -> list[ArrayType]:
    return [x.type for x in arrays]


def jacfwd(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """The Jacobian of `fun`, a column at a time: best with few inputs. Result axes come first."""

    @wraps(fun)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        flat = chosen_arguments(fun, args, kwargs, argnums, has_aux)
        check_inputs("jacfwd", flat.primals, "f", holomorphic)
        outputs, linear, aux = flat.linearize()
        columns = _images(partial(push_forward, linear), _types(flat.primals), _types(outputs))
        tree = _assemble(
            flat, outputs, lambda i, j: move_axis(columns[j][i], 0, outputs[i].ndim), argnums
        )
        return (tree, *aux) if has_aux else tree

    return jacobian


def jacrev(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """The Jacobian of `fun`, a row at a time: best with few outputs. Result axes come first."""

    @wraps(fun)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        flat = chosen_arguments(fun, args, kwargs, argnums, has_aux)
        check_inputs("jacrev", flat.primals, "biufc" if allow_int else "fc", holomorphic)
        outputs, linear, aux = flat.linearize()
        check_outputs("jacrev", outputs, holomorphic)
        rows = _images(partial(pull_back, linear), _types(outputs), _types(flat.primals))
        tree = _assemble(flat, outputs, lambda i, j: rows[i][j], argnums)
        return (tree, *aux) if has_aux else tree

    return jacobian


jacobian = jacrev


def hessian(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """The second derivatives of `fun`, by forward mode over reverse mode."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)
