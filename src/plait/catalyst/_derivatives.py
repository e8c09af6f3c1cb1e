"""Derivatives with Catalyst's signatures, and its finite differences."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import plait
import plait.numpy as pnp
from plait import lax
from plait.api.signatures import Flattened, arrays_of, positions, with_arguments, wraps
from plait.engine.base.errors import ArgumentError, DerivativeError, ShapeError
from plait.engine.base.lists import merge, separate
from plait.engine.control.custom import call_with_rule
from plait.engine.core import pytrees
from plait.engine.core.array import Array, is_array_like
from plait.engine.ir.kinds import is_floating
from plait.engine.primitives.arithmetic import add_cotangents

_DEFAULT_STEP = 1e-7


def _difference_terms(
    function: Any, primals: Sequence[Array], results: Any, place: int, tangent: Array, h: float
) -> list[Any]:
    """What one operand adds to each result's tangent, by forward differences."""
    x = primals[place]
    if not is_floating(x.dtype):
        raise DerivativeError(f'method="fd" needs real inputs, not {x.dtype}.')
    numbers = pnp.arange(x.size).reshape(x.shape)

    def quotients(k: Array) -> list[Array]:
        moved = pnp.where(numbers == k, x + h, x)
        ahead = function(*primals[:place], moved, *primals[place + 1 :])
        return [(a - b) / h for a, b in zip(ahead, results, strict=True) if b.type.is_inexact]

    columns = iter(lax.map(quotients, numbers.ravel()))
    return [
        pnp.tensordot(tangent.ravel(), next(columns), 1).astype(y.dtype)
        if y.type.is_inexact
        else None
        for y in results
    ]


def _by_differences(function: Callable[..., Any], h: float) -> Callable[..., Any]:
    """`function`, with derivatives from one more call for each element of its inputs."""

    @wraps(function)
    def differenced(*args: Any, **kwargs: Any) -> Any:
        leaves, treedef = pytrees.flatten(args)
        traced = [isinstance(leaf, Array) for leaf in leaves]
        others, arrays = separate(traced, leaves)
        whole = Flattened(partial(function, **kwargs), treedef)

        def flat(*values: Array) -> list[Array]:
            return whole(*merge(traced, others, values))

        def with_rule(*values: Array) -> Sequence[Array]:
            return call_with_rule(flat, rule, values)

        def rule(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
            results = with_rule(*primals)
            slopes = [None] * len(results)
            for place, tangent in enumerate(tangents):
                if tangent is not None:
                    terms = _difference_terms(with_rule, primals, results, place, tangent, h)
                    slopes = list(map(add_cotangents, slopes, terms))
            return results, slopes

        return whole.rebuild(with_rule(*arrays))

    return differenced


def _with_method(function: Callable[..., Any], method: str | None, h: float | None) -> Any:
    if method not in (None, "auto", "fd"):
        raise ArgumentError(f'method is "auto" or "fd", not {method!r}.')
    if h is not None and not (is_array_like(h) and math.isfinite(h) and h != 0):
        raise ArgumentError(f"the step h must be a number other than zero, not {h!r}.")
    return _by_differences(function, h or _DEFAULT_STEP) if method == "fd" else function


def _transformed(transform: Any, fn: Any, method: Any, h: Any, argnums: Any) -> Any:
    if fn is None:
        return lambda function: _transformed(transform, function, method, h, argnums)
    chosen = tuple(argnums) if isinstance(argnums, list) else 0 if argnums is None else argnums
    return transform(_with_method(fn, method, h), chosen)


def grad(fn: Any = None, *, method: Any = None, h: Any = None, argnums: Any = None) -> Any:
    """`plait.grad`, or with `method="fd"` forward differences of step `h`."""
    return _transformed(plait.grad, fn, method, h, argnums)


def value_and_grad(
    fn: Any = None, *, method: Any = None, h: Any = None, argnums: Any = None
) -> Any:
    """`plait.value_and_grad`, with the options of `grad`."""
    return _transformed(plait.value_and_grad, fn, method, h, argnums)


def jacobian(fn: Any = None, *, method: Any = None, h: Any = None, argnums: Any = None) -> Any:
    """`plait.jacobian`, with the options of `grad`."""
    return _transformed(plait.jacobian, fn, method, h, argnums)


def _restricted(f: Any, params: Any, argnums: Any) -> tuple[Any, tuple[Any, ...]]:
    """`f` as a function of the parameters `argnums`, and those parameters."""
    if not isinstance(params, tuple | list):
        raise ArgumentError(
            f"params must be a list or a tuple of arguments, not {type(params).__name__}."
        )
    chosen = positions(argnums, len(params), "argnums")
    return with_arguments(f, params, {}, chosen), tuple(params[k] for k in chosen)


def _shaped_like(values: Any, tree: Any, what: str) -> Any:
    """Catalyst matches tangents to arrays by their order alone."""
    leaves, treedef = arrays_of(values, what)[0], pytrees.flatten(tree)[1]
    if len(leaves) != treedef.num_leaves:
        raise ShapeError(
            f"expected {treedef.num_leaves} {what}, but got {len(leaves)}.",
            "Pass a list with one array for each; argnums chooses the parameters.",
        )
    return treedef.unflatten(leaves)


def jvp(
    f: Any, params: Any, tangents: Any, *, method: Any = None, h: Any = None, argnums: Any = None
) -> Any:
    """`f(*params)` and its tangent. By default `tangents` belong to the first parameters."""
    if argnums is None:
        argnums = list(range(len(tangents))) if isinstance(tangents, tuple | list) else 0
    function, primals = _restricted(_with_method(f, method, h), params, argnums)
    return plait.jvp(function, primals, _shaped_like(tangents, primals, "tangents"))


def vjp(
    f: Any, params: Any, cotangents: Any, *, method: Any = None, h: Any = None, argnums: Any = None
) -> Any:
    """`f(*params)`, and a tuple of cotangents for `argnums`: by default the first parameter."""
    function, primals = _restricted(_with_method(f, method, h), params, argnums or 0)
    results, pullback = plait.vjp(function, *primals)
    return results, pullback(_shaped_like(cotangents, results, "cotangents"))
