"""`pure_callback` as a decorator, and `accelerate`."""

from __future__ import annotations

import inspect
import sys
import typing
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

import plait
from plait.api.signatures import wraps
from plait.catalyst._compiling import is_traced_by_jax
from plait.engine.base.errors import ArgumentError, DerivativeError
from plait.engine.core import pytrees
from plait.interop import as_jax, from_jax


def accelerate(func: Callable[..., Any] | None = None, *, dev: Any = None) -> Any:
    """`plait.interop.from_jax`: plait translates `func`, or JAX runs it on the device `dev`."""
    return partial(accelerate, dev=dev) if func is None else from_jax(func, device=dev)


def _annotated_result(function: Callable[..., Any]) -> Any:
    try:
        annotation = inspect.signature(function).return_annotation
    except ValueError:  # A builtin.
        annotation = inspect.Signature.empty
    if annotation is inspect.Signature.empty:
        raise ArgumentError(
            "pure_callback needs the type of the callback's result.",
            "Annotate it, as in `-> float` or `-> ShapeDtypeStruct((2,), float)`, or pass "
            "result_type.",
        )
    if not isinstance(annotation, str):
        return annotation
    # Only this annotation is evaluated: the others may name what is not imported.
    holder = partial(function)
    holder.__annotations__ = {"return": annotation}
    names = getattr(inspect.unwrap(function), "__globals__", {})
    return inspect.get_annotations(holder, globals=names, eval_str=True)["return"]


def _described(kind: Any) -> Any:
    """A type such as `float` or `tuple[float, int]` as `ShapeDtypeStruct`s."""
    if (container := typing.get_origin(kind)) in (tuple, list):
        return container(map(_described, typing.get_args(kind)))
    if isinstance(kind, type | np.dtype):
        try:
            return plait.ShapeDtypeStruct((), kind)
        except plait.DTypeError:
            raise ArgumentError(
                f"the result type {kind!r} gives no shape and dtype.",
                "Use float, int, complex, bool or a ShapeDtypeStruct, or a tuple of them.",
            ) from None
    return kind


class PureCallback:
    """What `pure_callback` returns. `fwd` and `bwd` give it a derivative."""

    def __init__(self, function: Callable[..., Any], result_type: Any) -> None:
        wraps(function)(self)
        self._function = function
        self._results = pytrees.map_leaves(_described, result_type)
        self._rules: dict[str, Callable[..., Any]] = {}

    def fwd(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """Set `rule(*args) -> (result, residuals)`. It is traced, like any plait function."""
        self._rules["fwd"] = rule
        return rule

    def bwd(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """Set `rule(residuals, cotangent)`, which returns a cotangent for each argument."""
        self._rules["bwd"] = rule
        return rule

    def _on_host(self, *args: Any, **kwargs: Any) -> Any:
        # Catalyst turns on JAX's 64 bits for the whole process, and its callbacks count on them.
        jax = sys.modules.get("jax")
        with jax.enable_x64(True) if jax else nullcontext():
            return self._function(*args, **kwargs)

    def _rule(self, name: str) -> Callable[..., Any]:
        if name not in self._rules:
            raise DerivativeError(
                f"the callback {self.__name__} has no {name} rule.",  # type: ignore[attr-defined]
                "A derivative needs both .fwd and .bwd.",
            )
        return self._rules[name]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if is_traced_by_jax(args, kwargs):
            return as_jax(self)(*args, **kwargs)
        call = partial(plait.pure_callback, self._on_host, self._results, **kwargs)
        if not self._rules:
            return call(*args)
        arguments = pytrees.flatten(args)[1]

        def backward(residuals: Any, cotangent: Any) -> Any:
            returned = self._rule("bwd")(residuals, cotangent)
            is_bare = len(args) == 1 and pytrees.flatten((returned,))[1] == arguments
            return (returned,) if is_bare else returned

        function = plait.custom_vjp(lambda *values: call(*values))
        function.defvjp(lambda *values: self._rule("fwd")(*values, **kwargs), backward)
        return function(*args)


def pure_callback(callback_fn: Callable[..., Any] | None = None, result_type: Any = None) -> Any:
    """Make a Python function on NumPy arrays callable from compiled code.

    `result_type`, or else the return annotation, is `float`, `int`, `complex`, `bool` or anything
    with a shape and a dtype, or a pytree of those.

    Example:
        >>> @plait.catalyst.pure_callback
        ... def sine(x) -> float:
        ...     return np.sin(x)
        >>> _ = sine.fwd(lambda x: (sine(x), pnp.cos(x)))
        >>> _ = sine.bwd(lambda slope, dy: slope * dy)
        >>> float(plait.catalyst.qjit(plait.grad(sine))(0.0))
        1.0
    """
    if callback_fn is None:
        return partial(pure_callback, result_type=result_type)
    if result_type is None:
        result_type = _annotated_result(callback_fn)
    return PureCallback(callback_fn, result_type)
