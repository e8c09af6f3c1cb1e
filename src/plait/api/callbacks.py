"""Calling Python from transformed and compiled code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait.api.signatures import type_of
from plait.core import pytrees
from plait.core.array import as_array, is_array_like
from plait.core.errors import ArgumentError, ShapeError
from plait.transforms.callbacks import VMAP_METHODS, Callback
from plait.transforms.lists import merge, separate


def call_back(
    callback: Callable[..., Any],
    declared: Any,
    arguments: tuple[Any, Any],
    is_effect: bool,
    vmap_method: str | None = None,
) -> Any:
    """Call `callback(*args, **kwargs)` when the program runs. Other leaves than arrays stay fixed."""
    leaves, treedef = pytrees.flatten(arguments)
    is_array = [is_array_like(leaf) for leaf in leaves]
    others, arrays = separate(is_array, leaves)
    examples, results = pytrees.flatten(declared)

    def flat(*values: Any) -> Any:
        args, kwargs = treedef.unflatten(merge(is_array, others, values))
        returned = callback(*args, **kwargs)
        if not examples:
            return ()
        if isinstance(declared, tuple | list) and type(returned) in (tuple, list):
            returned = list(returned) if isinstance(declared, list) else tuple(returned)
        try:
            return results.flatten_up_to(returned)
        except ValueError:
            raise ShapeError(
                f"a callback returned {pytrees.describe(pytrees.flatten(returned)[1])}, but "
                f"{pytrees.describe(results)} was declared.",
                "Change what it returns, or correct result_shape_dtypes.",
            ) from None

    flat.__name__ = getattr(callback, "__name__", "callback")
    primitive = Callback(flat, tuple(map(type_of, examples)), is_effect, vmap_method)
    return results.unflatten(primitive(*map(as_array, arrays)))


def pure_callback(
    callback: Callable[..., Any],
    result_shape_dtypes: Any,
    *args: Any,
    vmap_method: str | None = None,
    **kwargs: Any,
) -> Any:
    """Call a Python function without side effects on NumPy arrays, also from compiled code.

    It has no derivative unless `custom_jvp` or `custom_vjp` gives it one. Under `vmap` it is
    called once per lane, or once in all if `vmap_method` is "broadcast_all" (shared arguments are
    repeated) or "expand_dims" (they gain an axis of size 1).

    Example:
        >>> like = plait.ShapeDtypeStruct((), float)
        >>> float(plait.jit(lambda x: plait.pure_callback(np.median, like, x))(pnp.arange(4.0)))
        1.5
    """
    if vmap_method not in VMAP_METHODS:
        raise ArgumentError(f"vmap_method must be one of {VMAP_METHODS}, not {vmap_method!r}.")
    return call_back(callback, result_shape_dtypes, (args, kwargs), False, vmap_method)


def io_callback(
    callback: Callable[..., Any],
    result_shape_dtypes: Any,
    *args: Any,
    ordered: bool = False,
    **kwargs: Any,
) -> Any:
    """Call a Python function that has side effects: always in order, and once per lane."""
    return call_back(callback, result_shape_dtypes, (args, kwargs), True)
