"""`custom_jvp` and `custom_vjp`."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import compress
from typing import Any

from plait.api.signatures import (
    Flattened,
    arrays_of,
    by_position,
    matching,
    matching_tangents,
    positions,
    require_structure,
    with_arguments,
    wraps,
)
from plait.engine.base.errors import ArgumentError, DerivativeError
from plait.engine.base.lists import compact, merge, present, separate
from plait.engine.base.state import blaming
from plait.engine.control.custom import call_with_rule
from plait.engine.control.pullback import pullback
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.engine.primitives.shapes import or_zeros


class _Call:
    """One call of a function with a rule: its arguments, and the form of its result."""

    def __init__(
        self, function: Callable[..., Any], args: Sequence[Any], nondiff: Sequence[int]
    ) -> None:
        self.args = args
        self.fixed = [args[k] for k in sorted(nondiff)]
        self.chosen = [k for k in range(len(args)) if k not in nondiff]
        self.leaves, self.arguments = arrays_of(tuple(args[k] for k in self.chosen), "arguments")
        self._function = Flattened(with_arguments(function, args, {}, self.chosen), self.arguments)
        self.results: Any = None
        self._types: Any = None

    def function(self, *leaves: Array) -> list[Array]:
        outputs = self._function(*leaves)
        self.results = self._function.results
        self._types = [x.type for x in outputs]
        return outputs

    def rule_outputs(self, returned: Any, rule: str, second: str) -> tuple[list[Array], Any]:
        """The leaves of the result that a rule returned, and the other half of its pair."""
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise DerivativeError(f"the {rule} rule must return a pair (result, {second}).")
        outputs, treedef = arrays_of(returned[0], "result")
        what, like = f"the result of the {rule} rule", "that of the function"
        self.results = treedef if self.results is None else self.results
        require_structure(treedef, self.results, what, like)
        for k, type in enumerate(self._types or ()):
            outputs[k] = matching(
                outputs[k],
                outputs[k].type.with_dtype(type.dtype) if type.variables else type,
                what,
                like,
            )
        return outputs, returned[1]


class _CustomFunction:
    def __init__(
        self,
        fun: Callable[..., Any],
        nondiff_argnums: Sequence[int] = (),
        nondiff_argnames: Sequence[str] = (),
    ) -> None:
        wraps(fun)(self)
        self.fun = fun
        names = list(inspect.signature(fun).parameters) if nondiff_argnames else []
        if unknown := set(nondiff_argnames).difference(names):
            raise ArgumentError(
                f"nondiff_argnames has {sorted(unknown)}, which the function does not take.",
                f"Its parameters are ({', '.join(names)}).",
            )
        self.nondiff_argnums = (*nondiff_argnums, *map(names.index, nondiff_argnames))

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _rule(self, call: _Call, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        raise NotImplementedError

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args = tuple(by_position(self.fun, args, kwargs))
        call = _Call(self.fun, args, positions(self.nondiff_argnums, len(args), "nondiff_argnums"))
        outputs = call_with_rule(call.function, lambda p, t: self._rule(call, p, t), call.leaves)
        return call.results.unflatten(outputs)

    def _no_rule(self, method: str) -> DerivativeError:
        name = getattr(self.fun, "__name__", "the function")
        return DerivativeError(f"{name} has no derivative rule yet.", f"Give it one with {method}.")


class custom_jvp(_CustomFunction):
    """A function with a forward rule of its own, which reverse mode transposes.

    The function and the rule may close over traced values. Derivatives for those go through the
    function's body.

    Example:
        >>> @plait.custom_jvp
        ... def halved_slope(x):
        ...     return x
        >>> @halved_slope.defjvp
        ... def _(primals, tangents):
        ...     return primals[0], tangents[0] / 2
        >>> float(plait.grad(halved_slope)(3.0))
        0.5
    """

    jvp: Callable[..., Any] | None = None
    symbolic_zeros = False

    def defjvp(self, jvp: Callable[..., Any], symbolic_zeros: bool = False) -> Callable[..., Any]:
        """Set the rule: `jvp(*nondiff_args, primals, tangents) -> (result, tangent)`.

        With `symbolic_zeros`, a tangent that is known to be zero arrives as `None`.
        """
        self.jvp, self.symbolic_zeros = jvp, symbolic_zeros
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """Set the rule as one term for each argument: `jvp(tangent, result, *primals)`."""
        if self.nondiff_argnums:
            raise ArgumentError("defjvps does not go with nondiff_argnums.", "Use defjvp.")

        def rule(primals: Any, tangents: Any) -> Any:
            result, terms = self(*primals), []
            for term, primal, tangent in zip(jvps, primals, tangents, strict=False):
                if term is not None and pytrees.flatten(tangent)[0]:
                    whole = pytrees.map_leaves(lambda p, t: or_zeros(t, p.type), primal, tangent)
                    terms.append(term(whole, result, *primals))

            def total(value: Any, *parts: Any) -> Any:
                start = or_zeros(None, value.type)
                summed = reduce(lambda a, b: a + b, parts) if parts else start
                return summed if getattr(summed, "type", None) == value.type else start + summed

            return result, pytrees.map_leaves(total, result, *terms)

        self.defjvp(rule, symbolic_zeros=True)

    def _rule(self, call: _Call, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        if self.jvp is None:
            raise self._no_rule("defjvp")
        if not self.symbolic_zeros:
            tangents = [or_zeros(t, p.type) for p, t in zip(primals, tangents, strict=True)]
        tangents = [
            t if t is None else t.with_weak_type(p.weak_type)
            for p, t in zip(primals, tangents, strict=True)
        ]
        with blaming(None):
            returned = self.jvp(*call.fixed, *map(call.arguments.unflatten, (primals, tangents)))
        outputs, slopes = call.rule_outputs(returned, "jvp", "tangent")
        types = [x.type for x in outputs]
        return outputs, matching_tangents(
            slopes, call.results, types, "the rule's tangent", "its result"
        )


@dataclass(frozen=True)
class CustomVJPPrimal:
    """An argument of a `fwd` rule with `symbolic_zeros`, and whether it is differentiated."""

    value: Array
    perturbed: bool


class custom_vjp(_CustomFunction):
    """A function with a backward rule of its own, which forward mode transposes.

    Example:
        >>> @plait.custom_vjp
        ... def clipped_slope(x):
        ...     return x
        >>> clipped_slope.defvjp(lambda x: (x, None), lambda _, g: (pnp.clip(g, -1, 1),))
        >>> float(plait.grad(lambda x: 5 * clipped_slope(x))(3.0))
        1.0
    """

    fwd: Callable[..., Any] | None = None
    bwd: Callable[..., Any]
    symbolic_zeros = False

    def defvjp(
        self,
        fwd: Callable[..., Any],
        bwd: Callable[..., Any],
        symbolic_zeros: bool = False,
        optimize_remat: bool = False,
    ) -> None:
        """Set the rule. Residuals are any pytree, and `None` is a zero cotangent.

        `fwd(*args) -> (result, residuals)`, and
        `bwd(*nondiff_args, residuals, cotangent) -> (a cotangent for each other argument)`.
        With `symbolic_zeros`, each array reaches `fwd` as a `CustomVJPPrimal`; `bwd` still gets
        its zeros as arrays.
        """
        self.fwd, self.bwd, self.symbolic_zeros = fwd, bwd, symbolic_zeros

    def _rule(self, call: _Call, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        if self.fwd is None:
            raise self._no_rule("defvjp")
        types, active = [x.type for x in primals], present(tangents)
        given = list(map(CustomVJPPrimal, primals, active)) if self.symbolic_zeros else primals
        with blaming(None):
            returned = with_arguments(self.fwd, call.args, {}, call.chosen)(
                *call.arguments.unflatten(given)
            )
        outputs, residuals = call.rule_outputs(returned, "fwd", "residuals")
        leaves, outline = pytrees.flatten(residuals)
        is_array = [isinstance(leaf, Array) for leaf in leaves]
        others, arrays = separate(is_array, leaves)

        def backward(saved: Sequence[Array], cotangents: Sequence[Array]) -> Sequence[Any]:
            kept = outline.unflatten(merge(is_array, others, saved))
            outgoing = self.bwd(*call.fixed, kept, call.results.unflatten(cotangents))
            if not isinstance(outgoing, tuple | list) or len(outgoing) != len(call.chosen):
                raise DerivativeError(
                    f"the bwd rule must return a tuple of {len(call.chosen)}: one cotangent for "
                    "each argument.",
                    "For a single argument return (cotangent,).",
                )
            whole = tuple(
                part.unflatten([None] * part.num_leaves) if x is None else x
                for x, part in zip(outgoing, call.arguments.children(), strict=True)
            )
            slopes = matching_tangents(
                whole, call.arguments, types, "the cotangent from bwd", "its argument"
            )
            return list(compress(slopes, active))

        return outputs, pullback(backward, arrays, compact(tangents), [x.type for x in outputs])
