"""Custom rules that are written with closures."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait.api.custom_rules import custom_vjp
from plait.api.signatures import Flattened, arrays_of, matching, require_structure, wraps
from plait.engine.base.errors import ArgumentError, DerivativeError
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array
from plait.engine.core.interpreter import run
from plait.engine.core.traces import stage


def closure_convert(fun: Callable[..., Any], *example_args: Any) -> tuple[Any, list[Array]]:
    """`fun` as a function of its arguments and then the traced values that it closes over.

    The second result is the list of those values. Passing them as arguments of a function with a
    custom rule lets that rule give their derivatives, in place of the function's body.
    """
    examples, arguments = arrays_of(example_args, "example_args")
    flat = Flattened(fun, arguments)
    weak = [x.weak_type for x in examples]
    program, captured = stage(
        lambda *xs: flat(*map(Array.with_weak_type, xs, weak)),
        [x.type for x in examples],
        embed=True,
    )
    count, total = len(example_args), len(example_args) + len(captured)
    types = [x.type for x in examples]

    def converted(*args: Any) -> Any:
        if len(args) != total:
            raise ArgumentError(
                f"the converted function takes {total} arguments, not {len(args)}.",
                "Pass the function's own, and then the values that closure_convert returned.",
            )
        leaves, found = arrays_of(args[:count], "args")
        require_structure(found, arguments, "the arguments", "that of the examples")
        inputs = [
            matching(
                x, x.type.with_dtype(t.dtype) if t.variables else t, "an argument", "its example"
            )
            for x, t in zip(leaves, types, strict=True)
        ]
        return flat.rebuild(run(program, [*map(as_array, args[count:]), *inputs]))

    return converted, captured


def custom_gradient(fun: Callable[..., Any]) -> Callable[..., Any]:
    """A `custom_vjp` from a function that returns its result and its pullback.

    Example:
        >>> @plait.custom_gradient
        ... def square(x):
        ...     return x**2, lambda cotangent: 10 * x * cotangent
        >>> float(plait.grad(square)(3.0))
        30.0
    """

    def forward(*args: Any) -> Any:
        returned = fun(*args)
        if not (
            isinstance(returned, tuple | list) and len(returned) == 2 and callable(returned[1])
        ):
            raise DerivativeError("a custom_gradient must return a pair (result, function).")
        result, rule = returned
        arguments = pytrees.flatten(args)[1]

        def backward(cotangent: Any) -> Any:
            outgoing = rule(cotangent)
            if len(args) > 1:
                return outgoing
            # For a single argument, the rule may leave out the tuple.
            is_wrapped = arguments.is_prefix(pytrees.flatten(outgoing)[1])
            return outgoing if is_wrapped else (outgoing,)

        return result, backward

    function = custom_vjp(wraps(fun)(lambda *args: forward(*args)[0]))
    function.defvjp(forward, lambda backward, cotangent: backward(cotangent))
    return function
