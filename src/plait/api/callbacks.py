"""Calling Python from transformed and compiled code."""

from __future__ import annotations

import types
from collections.abc import Callable
from itertools import compress
from typing import Any

from plait.api.signatures import type_of
from plait.engine.base.errors import ArgumentError, ShapeError
from plait.engine.base.lists import merge, separate
from plait.engine.control.callbacks import VMAP_METHODS, Callback
from plait.engine.core import pytrees
from plait.engine.core.array import as_array, is_array_like


def _identity(value: Any) -> Any:
    """Equal for what must behave alike. A method is a new object at each look-up."""
    is_method = isinstance(value, types.MethodType | types.BuiltinMethodType)
    return value if is_method or type(value) is str else id(value)


class _FlatCallback:
    """`callback` on flat arrays. Equal uses compare equal, so that they share compiled code."""

    def __init__(self, callback: Callable[..., Any], arguments: Any, results: Any) -> None:
        leaves, self.arguments = pytrees.flatten(arguments)
        self.is_array = [is_array_like(leaf) for leaf in leaves]
        self.callback, self.results = callback, results
        self.others = separate(self.is_array, leaves)[0]
        self.__name__ = getattr(callback, "__name__", "callback")
        self.parts = [callback, *self.others]
        node_data = pytrees.overlooked_in(self.arguments)
        self._key = (*map(_identity, self.parts), tuple(self.is_array), node_data)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, _FlatCallback) and all(
            getattr(self, part) == getattr(other, part) for part in ("_key", "arguments", "results")
        )

    def __repr__(self) -> str:
        return self.__name__

    def __call__(self, *values: Any) -> Any:
        args, kwargs = self.arguments.unflatten(merge(self.is_array, self.others, values))
        returned = self.callback(*args, **kwargs)
        if not self.results.num_leaves:
            return ()
        if self.results.type in (tuple, list) and isinstance(returned, tuple | list):
            returned = self.results.type(returned)
        try:
            return self.results.flatten_up_to(returned)
        except ValueError:
            raise ShapeError(
                f"a callback returned {pytrees.describe(pytrees.flatten(returned)[1])}, but "
                f"{pytrees.describe(self.results)} was declared.",
                "Change what it returns, or correct result_shape_dtypes.",
            ) from None


def call_back(
    callback: Callable[..., Any],
    declared: Any,
    arguments: tuple[Any, Any],
    is_effect: bool,
    vmap_method: str | None = None,
) -> Any:
    """Call `callback(*args, **kwargs)` when the program runs. Leaves but arrays stay fixed."""
    if not callable(callback):
        raise ArgumentError(f"a callback must be a function, not {type(callback).__name__}.")
    examples, results = pytrees.flatten(declared)
    flat = _FlatCallback(callback, arguments, results)
    arrays = compress(pytrees.flatten(arguments)[0], flat.is_array)
    primitive = Callback(flat, tuple(map(type_of, examples)), is_effect, vmap_method)
    return results.unflatten(primitive(*map(as_array, arrays)))


def pure_callback(
    callback: Callable[..., Any],
    result_shape_dtypes: Any,
    *args: Any,
    sharding: Any = None,
    vmap_method: str | None = None,
    **kwargs: Any,
) -> Any:
    """Call a Python function without side effects on NumPy arrays, also from compiled code.

    It has no derivative unless `custom_jvp` or `custom_vjp` gives it one. Under `vmap` it is
    called for each example, or once in all if `vmap_method` is "broadcast_all" (shared arguments
    are repeated) or "expand_dims" (they gain an axis of size 1).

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
    sharding: Any = None,
    ordered: bool = False,
    **kwargs: Any,
) -> Any:
    """Call a Python function that has side effects: always in order, and once per example."""
    return call_back(callback, result_shape_dtypes, (args, kwargs), True)
