"""Applying functions over the axes of arrays, by `vmap`."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import plait.numpy as pnp
from plait.api.vmap import vmap
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.ir import Dim
from plait.engine.primitives.dims import as_shape
from plait.engine.primitives.shapes import iota, move_axis, permute, reshape
from plait.numpy._promotion import broadcast_shapes, normalize_axis, to_array
from plait.numpy._routines.arguments import with_shape

_CORE = r"\((?:\w+(?:,\w+)*,?)?\)"
_SIDE = rf"{_CORE}(?:,{_CORE})*"


def _parse_signature(signature: str) -> list[list[list[str]]]:
    """The names of the core axes of each argument, and of each result."""
    text = "".join(signature.split())
    if not re.fullmatch(f"{_SIDE}->{_SIDE}", text):
        raise ArgumentError(f"{signature!r} is not a signature like '(m,n),(n)->(m)'.")
    return [
        [re.findall(r"\w+", core) for core in re.findall(_CORE, side)] for side in text.split("->")
    ]


def _with_core(x: Any, names: Sequence[str], sizes: dict[str, Dim], role: str) -> Array:
    """`x`, checked to end in the axes `names`, whose `sizes` are set when they are first seen."""
    x = to_array(x)
    rank = x.ndim - len(names)
    if rank < 0 or (rank and role == "result"):
        raise ShapeError(f"vectorize's {role} {x.type} does not fit the axes ({','.join(names)}).")
    core = map(sizes.setdefault, names, x.type.shape[rank:])
    return with_shape(x, (*x.type.shape[:rank], *core), f"vectorize's {role}")


def _over_loop_axes(function: Any, arrays: Sequence[Array], core_ranks: Sequence[int]) -> Any:
    """Map `function` over the axes before the cores. An axis that broadcasts is not mapped."""
    loops = [x.type.shape[: x.ndim - rank] for x, rank in zip(arrays, core_ranks, strict=True)]
    shape = broadcast_shapes(*loops)
    mapped = [[False] * (len(shape) - len(loop)) + [dim != 1 for dim in loop] for loop in loops]
    for axis in reversed(range(len(shape))):
        function = vmap(function, [0 if m[axis] else None for m in mapped], axis_size=shape[axis])
    slim = (
        reshape(x, [dim for axis, dim in enumerate(x.type.shape) if dim != 1 or axis >= len(loop)])
        for x, loop in zip(arrays, loops, strict=True)
    )
    return function(*slim)


def vectorize(
    pyfunc: Callable[..., Any], *, excluded: Collection[Any] = (), signature: str | None = None
) -> Callable[..., Any]:
    """Make a function of scalars, or of the core axes in `signature`, broadcast over the others.

    Keyword arguments, `None` and the positions in `excluded` are passed on as they are.

    Example:
        >>> dot = pnp.vectorize(lambda a, b: a @ b, signature="(n),(n)->()")
        >>> dot(pnp.ones((2, 3)), pnp.arange(3.0)).tolist()
        [3.0, 3.0]
    """
    if not all(isinstance(key, str) or (isinstance(key, int) and key >= 0) for key in excluded):
        raise ArgumentError(f"vectorize's excluded must hold positions and names, not {excluded}.")
    inputs, outputs = _parse_signature(signature) if signature is not None else (None, None)

    @functools.wraps(pyfunc)
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        places = [k for k in range(len(args)) if k not in excluded]
        if inputs is not None and len(inputs) != len(places):
            raise ArgumentError(f"{signature!r} takes {len(inputs)} arrays, not {len(places)}.")
        cores = dict(zip(places, inputs or [[]] * len(places), strict=True))
        cores = {k: names for k, names in cores.items() if names or args[k] is not None}
        sizes: dict[str, Dim] = {}
        arrays = [_with_core(args[k], names, sizes, "argument") for k, names in cores.items()]

        def on_cores(*values: Array) -> Any:
            given = dict(zip(cores, values, strict=True))
            result = pyfunc(*(given.get(k, arg) for k, arg in enumerate(args)), **kwargs)
            if outputs is None:  # It may be any pytree, whose axes follow those that are mapped.
                return pytrees.map_leaves(to_array, result)
            several = isinstance(result, tuple)
            results = result if several else (result,)
            if len(outputs) != len(results):
                raise ShapeError(f"{signature!r} has {len(outputs)} results, not {len(results)}.")
            named = zip(results, outputs, strict=True)
            checked = tuple(_with_core(y, names, sizes, "result") for y, names in named)
            return checked if several else checked[0]

        return _over_loop_axes(on_cores, arrays, [len(names) for names in cores.values()])

    return vectorized


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Array:
    """`func1d` of each vector along `axis`. The axes of its result take that axis's place."""
    x = to_array(arr)
    axis, last = normalize_axis(axis, x.ndim), x.ndim - 1
    result = _over_loop_axes(
        lambda row: to_array(func1d(row, *args, **kwargs)), [move_axis(x, axis, last)], [1]
    )
    return permute(result, [*range(axis), *range(last, result.ndim), *range(axis, last)])


def apply_over_axes(func: Callable[[Array, int], Any], a: Any, axes: Any) -> Array:
    """Apply `func(x, axis)` for each of `axes` in turn, putting back an axis that it removes."""
    x = to_array(a)
    for axis in [normalize_axis(k, x.ndim) for k in (axes if pnp.ndim(axes) else [axes])]:
        result = to_array(func(x, axis))
        if result.ndim not in (x.ndim, x.ndim - 1):
            raise ShapeError(f"apply_over_axes's function turns {x.type} into {result.type}.")
        x = result if result.ndim == x.ndim else pnp.expand_dims(result, axis)
    return x


def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kwargs: Any
) -> Any:
    """An array whose element at each index is `function(*index)`."""
    dims = as_shape(shape)
    vectors = [
        reshape(iota((dim,)).astype(dtype), (dim, *[1] * (len(dims) - axis - 1)))
        for axis, dim in enumerate(dims)
    ]
    return _over_loop_axes(functools.partial(function, **kwargs), vectors, [0] * len(dims))


def frompyfunc(func: Callable[..., Any], /, nin: int, nout: int, *, identity: Any = None) -> Any:
    """A `ufunc`, with `reduce`, `accumulate`, `outer` and `at`, from a function of scalars."""
    return pnp.ufunc(vectorize(func), nin, nout, identity=identity)
