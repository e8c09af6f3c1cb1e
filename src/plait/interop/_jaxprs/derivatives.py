"""JAX's own derivative of an equation, translated when plait needs it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp

from plait.engine.base.errors import DerivativeError
from plait.engine.base.lists import compact, cut, expand, merge, present, separate
from plait.engine.control.pullback import pullback
from plait.engine.core.array import Array
from plait.engine.primitives.shapes import or_zeros
from plait.interop import _private as private
from plait.interop._jaxprs.walk import Equation


def no_derivative(error: Exception) -> DerivativeError:
    return DerivativeError(
        f"JAX cannot take this derivative of a function from from_jax: {error}",
        "Write that part with plait's own functions, or give it a rule with custom_vjp.",
    )


class JaxDerivative:
    """A rule for `call_with_rule`.

    A `custom_jvp` is asked for its tangents. Other equations are asked for their pullback, since
    JAX can transpose their tangents in ways that their translation does not show.
    """

    def __init__(self, equation: Equation) -> None:
        self.equation, original = equation, equation.original
        self.avals = [x.aval for x in original.invars]
        self.wanted = [jnp.issubdtype(x.aval.dtype, jnp.inexact) for x in original.outvars]

    def __call__(self, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        is_forward = self.equation.original.primitive.name == "custom_jvp_call"
        try:
            results, slopes = (self._forward if is_forward else self._backward)(primals, tangents)
        except NotImplementedError as error:
            raise no_derivative(error) from error
        return results, expand(self.wanted, slopes)

    def _restricted(self, active: Sequence[bool], operands: Sequence[Any]) -> Any:
        """The function from the active operands to the inexact results, and to all as auxiliary."""
        function = private.equation_as_function(self.equation.original)
        fixed, chosen = separate(active, operands)

        def restricted(*values: Any) -> Any:
            results = function(*merge(active, fixed, values))
            return list(compress(results, self.wanted)), results

        return restricted, chosen

    def _forward(self, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        active = present(tangents)

        def push(*values: Any) -> Any:
            operands, changes = cut(values, len(active))
            function, chosen = self._restricted(active, operands)
            _, slopes, results = jax.jvp(function, chosen, changes, has_aux=True)
            return results, slopes

        jaxpr = self.equation.traced(push, [*self.avals, *compress(self.avals, active)])
        return cut(self.equation.run(jaxpr, [*primals, *compact(tangents)]), len(self.wanted))

    def _backward(self, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        equation = self.equation
        structure: list[Any] = []

        def forward(*operands: Any) -> Any:
            function, chosen = self._restricted(present(tangents), operands)
            _, pull, results = jax.vjp(function, *chosen, has_aux=True)
            residuals, treedef = jax.tree.flatten(pull)
            structure.append(treedef)
            return results, residuals

        def backward(*values: Any) -> Any:
            residuals, cotangents = cut(values, structure[0].num_leaves)
            return structure[0].unflatten(residuals)(cotangents)

        first = equation.traced(forward)
        results, residuals = cut(equation.run(first, primals), len(self.wanted))
        result_avals, residual_avals = cut(first.out_avals, len(self.wanted))
        second = equation.traced(backward, [*residual_avals, *compress(result_avals, self.wanted)])
        types = [x.type for x in compress(results, self.wanted)]

        def pull(saved: Sequence[Array], cotangents: Sequence[Array]) -> Sequence[Array]:
            return equation.run(second, [*saved, *map(or_zeros, cotangents, types)])

        return results, pullback(pull, residuals, compact(tangents), types)
