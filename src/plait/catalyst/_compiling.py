"""`qjit` and `vmap`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

import plait
from plait.api.signatures import wraps
from plait.engine.base.errors import ArgumentError, UnsupportedError
from plait.engine.core import pytrees
from plait.interop import as_jax

# These steer Catalyst's compiler, and change no result.
_WITHOUT_EFFECT = {
    "async_qnodes",
    "autograph",
    "autograph_include",
    "dialect_plugins",
    "disable_assertions",
    "keep_intermediate",
    "logfile",
    "pass_plugins",
    "pipelines",
    "target",
    "verbose",
}


def _names_axes(entry: Any) -> bool:
    """Whether it is `{axis: name}`, or a name or `None` for each leading axis."""
    names = entry.values() if isinstance(entry, Mapping) else entry
    return isinstance(entry, Mapping | tuple) and all(isinstance(n, str | None) for n in names)


def _axis_names(entry: Any, leaf: Any) -> tuple[str | None, ...]:
    names = entry if isinstance(entry, Mapping) else dict(enumerate(entry or ()))
    return tuple(names.get(axis) for axis in range(np.ndim(leaf)))


def _dynamic_axes(abstracted_axes: Any, args: Sequence[Any]) -> dict[int | str, Any]:
    """Catalyst's `abstracted_axes` as `jit`'s `dynamic_axes`."""
    leaves, treedef = pytrees.flatten(tuple(args))
    try:
        entries = pytrees.broadcast_prefix(abstracted_axes, treedef, _names_axes)
    except ValueError:
        raise ArgumentError(
            f"abstracted_axes {abstracted_axes!r} does not fit {pytrees.describe(treedef)}.",
            "Give {axis: name} for all arguments, or one entry for each of them.",
        ) from None
    names = list(map(_axis_names, entries, leaves))
    named = treedef.unflatten(axes if any(axes) else None for axes in names)
    return {k: axes for k, axes in enumerate(named) if axes is not None}


def is_traced_by_jax(args: Any, kwargs: Any) -> bool:
    jax = sys.modules.get("jax")
    leaves = jax.tree.leaves((args, kwargs)) if jax else ()
    return any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)  # type: ignore[union-attr]


def qjit(
    fn: Callable[..., Any] | None = None,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Sequence[str] | None = None,
    abstracted_axes: Any = None,
    **options: Any,
) -> Any:
    """`plait.jit` with Catalyst's options. JAX's transformations can call the result too.

    Python's `if`, `while` and `for` are not converted, even with `autograph`: on a traced value
    they raise an error. Use `cond`, `while_loop` and `for_loop`.
    """
    for name, value in options.items():
        if name not in _WITHOUT_EFFECT and value is not None:
            raise UnsupportedError(
                f"qjit has no option {name!r}.",
                "Give the device a seed." if name == "seed" else "",
            )
    static = {"static_argnums": static_argnums, "static_argnames": static_argnames}
    if fn is None:
        return partial(qjit, abstracted_axes=abstracted_axes, **static)  # type: ignore[arg-type]
    jitted = plait.jit(fn, **static)  # type: ignore[arg-type]

    @wraps(fn)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        if is_traced_by_jax(args, kwargs):
            return as_jax(jitted)(*args, **kwargs)
        if abstracted_axes is None:
            return jitted(*args, **kwargs)
        axes = _dynamic_axes(abstracted_axes, args)
        return plait.jit(fn, dynamic_axes=axes, **static)(*args, **kwargs)  # type: ignore[arg-type]

    return compiled


def vmap(
    fn: Callable[..., Any] | None = None,
    in_axes: Any = 0,
    out_axes: Any = 0,
    axis_size: Any = None,
) -> Any:
    """`plait.vmap`, also as a decorator with options."""
    if fn is None:
        return partial(plait.vmap, in_axes=in_axes, out_axes=out_axes, axis_size=axis_size)
    return plait.vmap(fn, in_axes, out_axes, axis_size=axis_size)
