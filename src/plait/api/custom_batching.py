"""`custom_vmap`."""

from __future__ import annotations

import types
from collections.abc import Callable, Sequence
from typing import Any

from plait.api.signatures import (
    Flattened,
    arrays_of,
    by_position,
    matching,
    require_structure,
    wraps,
)
from plait.engine.base.errors import ArgumentError
from plait.engine.base.state import blaming
from plait.engine.control.custom_batching import call_with_batching_rule
from plait.engine.core import pytrees
from plait.engine.core.array import Array, user_size
from plait.engine.ir import ArrayType, Dim
from plait.engine.transforms.batching import map_examples


def _like(x: Array, type: ArrayType, batch_size: Dim, is_mapped: bool) -> Array:
    """A result of the rule, if it suits the function's. Run-time sizes are checked later."""
    expected = type.stacked(batch_size) if is_mapped else type
    if type.variables and x.ndim == expected.ndim:
        expected = expected.with_shape(x.type.shape)
    like = "that of the function" + " for all examples" * is_mapped
    return matching(x, expected, "a result of the vmap rule", like)


class custom_vmap:
    """A function with a rule of its own for `vmap`, such as one that calls a batched routine.

    The rule should give what the function gives for each example. It serves for the results under
    every transformation, and for the tangents of forward mode. Reverse mode goes through `fun`.

    Example:
        >>> @plait.custom_batching.custom_vmap
        ... def length(x):
        ...     return pnp.sqrt(x @ x)
        >>> @length.def_vmap
        ... def _(axis_size, in_batched, xs):
        ...     return pnp.linalg.norm(xs, axis=1), True
        >>> plait.vmap(length)(pnp.array([[3.0, 4.0], [0.0, 2.0]])).tolist()
        [5.0, 2.0]
    """

    def __init__(self, fun: Callable[..., Any]) -> None:
        wraps(fun)(self)
        self.fun = fun
        self.vmap_rule: Callable[..., Any] | None = None

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def def_vmap(self, vmap_rule: Callable[..., Any]) -> Callable[..., Any]:
        """Set the rule: `vmap_rule(axis_size, in_batched, *args) -> (result, out_batched)`.

        `in_batched` and `out_batched` have a boolean for each array of the arguments and of the
        result. An array for which it is true has the examples along its first axis.
        """
        self.vmap_rule = vmap_rule
        return vmap_rule

    def _batched(self, flat: Flattened, size: Dim, mapped: Sequence[bool], operands: Any) -> Any:
        """The leaves of the rule's result, and which of them are mapped."""
        assert self.vmap_rule is not None
        flags, args = map(flat.arguments.unflatten, (mapped, operands))
        with blaming(None):
            returned = self.vmap_rule(user_size(size), list(flags), *args)
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise ArgumentError("the vmap rule must return a pair (result, out_batched).")
        results, treedef = arrays_of(returned[0], "result")
        what = "the result of the vmap rule"
        require_structure(treedef, flat.results, what, "that of the function")
        by_results, outline = pytrees.flatten(returned[1])
        require_structure(outline, treedef, "out_batched", what)
        return results, list(map(bool, by_results))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.vmap_rule is None:
            name = getattr(self.fun, "__name__", "the function")
            raise ArgumentError(f"{name} has no batching rule yet.", "Give it one with def_vmap.")
        leaves, treedef = arrays_of(tuple(by_position(self.fun, args, kwargs)), "arguments")
        flat, weak = Flattened(self.fun, treedef), [x.weak_type for x in leaves]
        result_types: list[ArrayType] = []

        def function(*arguments: Array) -> list[Array]:
            results = flat(*arguments)
            result_types[:] = [x.type for x in results]
            return results

        def rule(size: Dim, mapped: Sequence[bool], operands: Sequence[Array]) -> Any:
            given = list(map(Array.with_weak_type, operands, weak))
            results, flags = self._batched(flat, size, mapped, given)
            triples = zip(results, result_types, flags, strict=True)
            return [_like(x, type, size, flag) for x, type, flag in triples], flags

        results = call_with_batching_rule(function, rule, leaves)
        return flat.rebuild(results)


def sequential_vmap(f: Callable[..., Any]) -> custom_vmap:
    """`f`, which under `vmap` runs in a loop over the examples."""
    looped = custom_vmap(f)

    @looped.def_vmap
    def _(axis_size: Any, in_batched: Any, *args: Any) -> Any:
        leaves, treedef = pytrees.flatten(args)
        flat, mapped = Flattened(looped, treedef), pytrees.flatten(in_batched)[0]
        results = map_examples(flat, leaves[mapped.index(True)].type.shape[0], leaves, mapped)
        return flat.rebuild(results), flat.results.unflatten([True] * len(results))

    return looped
