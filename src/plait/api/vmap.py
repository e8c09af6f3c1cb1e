"""`vmap`: a function of one example, applied to many."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from plait.api.signatures import Flattened, named_arrays, wraps
from plait.engine.base.errors import ArgumentError, AxisError, ShapeError
from plait.engine.base.lists import present
from plait.engine.base.state import naming, state
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform, may_agree
from plait.engine.ir import Dim
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.shapes import iota, move_axis, repeat_over
from plait.engine.transforms.batching import batch, varies_by_example
from plait.engine.transforms.forward import Flat


def named_axes(axis_name: Any) -> tuple[Array, Dim]:
    if axis_name not in state.named_axes:
        raise ArgumentError(
            f"no vmap in progress has the axis name {axis_name!r}.",
            f"Call the function through vmap(..., axis_name={axis_name!r}).",
        )
    return state.named_axes[axis_name]


def _naming(axis_name: Any, batch_size: Dim, function: Flat) -> Flat:
    """`function` with one more argument, the example number, which it can find by `axis_name`."""

    def named(*arguments: Array) -> Sequence[Any]:
        with naming({**state.named_axes, axis_name: (arguments[-1], batch_size)}):
            return function(*arguments[:-1])

    return named


def _axes(option: str, prefix: Any, treedef: pytrees.TreeDef) -> list[int | None]:
    try:
        axes = pytrees.broadcast_prefix(prefix, treedef)
    except ValueError:
        raise ArgumentError(
            f"vmap's {option} {prefix!r} does not fit {pytrees.describe(treedef)}.",
            "Give one integer or None for everything, or one for each entry.",
        ) from None
    if not all(axis is None or hasattr(axis, "__index__") for axis in axes):
        raise ArgumentError(f"vmap's {option} must hold integers and None, not {prefix!r}.")
    return axes


def _position(axis: int, ndim: int, what: str) -> int:
    if not -ndim <= axis < ndim:
        raise AxisError(
            f"vmap cannot map axis {axis} of {what}, which has {ndim} axes.",
            "Use None for a value that all examples share.",
        )
    return axis % ndim


def _common_size(arrays: Sequence[Array], names: Sequence[str], axis_size: Any) -> Dim:
    sizes = {name: x.type.shape[0] for name, x in zip(names, arrays, strict=True)}
    if axis_size is not None:
        sizes["axis_size"] = as_size(axis_size)
    if not sizes:
        raise ArgumentError("vmap has nothing to map.", "Map an argument, or pass axis_size.")
    batch_size = min(sizes.values(), key=lambda size: not isinstance(size, int))
    if not all(may_agree((size,), (batch_size,)) for size in sizes.values()):
        found = ", ".join(f"{size} for {name}" for name, size in sizes.items())
        raise ShapeError(
            f"vmap got inconsistent sizes for the mapped axis: {found}.",
            "Set in_axes to None for arguments that all examples share.",
        )
    return batch_size


def mapped_arguments(
    args: Any, kwargs: Any, in_axes: Any, axis_size: Any
) -> tuple[list[Any], pytrees.TreeDef, list[bool], Dim]:
    """The leaves, their structure, which of them are now mapped along axis 0, and its size."""
    leaves, treedef = pytrees.flatten((args, kwargs))
    prefix = tuple(in_axes) if isinstance(in_axes, list) else in_axes
    axes: list[Any] = _axes("in_axes", prefix, treedef.child(0)) + [0] * treedef.child(1).num_leaves
    places = [k for k, axis in enumerate(axes) if axis is not None]
    every = [
        *pytrees.leaf_names(treedef.child(0), "args"),
        *pytrees.leaf_names(treedef.child(1), "kwargs"),
    ]
    names = [every[k] for k in places]
    arrays = named_arrays([leaves[k] for k in places], lambda: names)
    arrays = [
        move_axis(x, _position(axes[k], x.ndim, name), 0)
        for x, k, name in zip(arrays, places, names, strict=True)
    ]
    batch_size = _common_size(arrays, names, axis_size)
    for k, x in zip(places, arrays, strict=True):
        leaves[k] = conform(x, (batch_size, *x.type.shape[1:]), "vmap's arguments differ")
    return leaves, treedef, present(axes), batch_size


def vmap(
    fun: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    axis_name: Any = None,
    axis_size: Any = None,
) -> Callable[..., Any]:
    """Map `fun` over an axis of its arguments. Each example behaves as if it ran alone.

    `in_axes` and `out_axes` give an axis, or `None` for a shared value, for everything or for each
    part of the positional arguments and the result. Keyword arguments are mapped along axis 0.
    With an `axis_name`, `lax.psum` and its kin combine values across the examples.

    Raises:
        RaggedError: If the size of a result differs from example to example.

    Example:
        >>> plait.vmap(lambda row: row[row > 0].sum())(pnp.array([[1, -2], [3, 4]])).tolist()
        [1, 7]
    """

    @wraps(fun)
    def mapped_function(*args: Any, **kwargs: Any) -> Any:
        leaves, treedef, mapped, batch_size = mapped_arguments(args, kwargs, in_axes, axis_size)
        flat = Flattened(lambda positional, named: fun(*positional, **named), treedef)
        axes: list[int | None] = []
        may_vary: list[bool] = []

        def example(*arguments: Any) -> list[Array]:
            results = flat(*arguments)
            axes.extend(_axes("out_axes", out_axes, flat.results))
            may_vary.extend(
                a is not None or varies_by_example(x) for x, a in zip(results, axes, strict=True)
            )
            return results

        function: Flat = example
        if axis_name is not None:
            function = _naming(axis_name, batch_size, example)
            leaves, mapped = [*leaves, iota([batch_size])], [*mapped, True]
        values, flags = batch(function, batch_size, leaves, mapped, checks_sizes=True)
        outputs = []
        for x, is_mapped, axis, varies in zip(values, flags, axes, may_vary, strict=True):
            if axis is None and is_mapped:
                if varies:
                    raise ArgumentError(
                        "out_axes is None for a result that differs from example to example.",
                        "Give it an axis, or compute it from shared arguments alone.",
                    )
                x = x[0]  # It was computed example by example, along with others.
            if axis is not None:
                x = x if is_mapped else repeat_over(batch_size, x)
                x = move_axis(x, 0, _position(axis, x.ndim, "a result"))
            outputs.append(x)
        return flat.rebuild(outputs)

    return mapped_function
