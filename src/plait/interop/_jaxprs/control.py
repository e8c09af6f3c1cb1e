"""Rules for calls, loops and branches."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from plait.engine.base.lists import cut
from plait.engine.control.cond import Branches
from plait.engine.control.linear_solve import linear_solve
from plait.engine.control.loops.staging import loop
from plait.engine.core.array import Array, scalar
from plait.engine.ir import INDEX, Dim
from plait.engine.primitives.arithmetic import maximum, minimum
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.logic import where
from plait.engine.primitives.reductions import reduce_with
from plait.engine.primitives.shapes import broadcast
from plait.interop import _private as private
from plait.interop._jaxprs.rules import rule
from plait.interop._jaxprs.walk import Equation, expanded


@rule(
    "jit",
    "call",
    "closed_call",
    "eval_jaxpr",
    "composite",
    "xla_metadata_call",
    takes_equation=True,
)
def _call(
    equation: Equation, *operands: Array, jaxpr: Any = None, call_jaxpr: Any = None, **_: Any
) -> Any:
    return equation.run(jaxpr or call_jaxpr, operands)


@rule("custom_jvp_call", "custom_vjp_call", takes_equation=True)
def _with_rule(equation: Equation, *operands: Array, call_jaxpr: Any, **_: Any) -> Any:
    return equation.walk.with_jax_derivative(
        equation, lambda *xs: equation.run(call_jaxpr, xs), operands
    )


@rule("remat2", takes_equation=True)
def _checkpoint(equation: Equation, *operands: Array, jaxpr: Any, **options: Any) -> Any:
    """Once JAX has differentiated it, this is the recomputation, which must not be shared."""
    if not (
        equation.walk.is_differentiable or (options["differentiated"] and options["prevent_cse"])
    ):
        return equation.run(jaxpr, operands)
    return Branches([partial(equation.run, jaxpr, operands)], True).select(scalar(0, INDEX))


@rule("cond", takes_equation=True)
def _branch(
    equation: Equation,
    index: Array,
    *operands: Array,
    branches: Any,
    branches_platforms: Any = None,
) -> Any:
    if branches_platforms:
        return equation.run(branches[_for_the_cpu(branches_platforms)], operands)
    chosen = minimum(maximum(converted(index, INDEX), 0), len(branches) - 1)
    return Branches([partial(equation.run, branch, operands) for branch in branches]).select(chosen)


def _for_the_cpu(platforms: Sequence[Sequence[str] | None]) -> int:
    return next(k for k, names in enumerate(platforms) if names is None or "cpu" in names)


@rule("platform_index")
def _platform(*, platforms: Any) -> Array:
    return scalar(_for_the_cpu(platforms), INDEX)


@rule("scan", takes_equation=True)
def _scan(
    equation: Equation, *operands: Array, jaxpr: Any, length: Dim, reverse: bool, **layout: Any
) -> Any:
    constants, carries, rows = cut(operands, *private.scan_counts(layout))

    def step(_: Array, current: list[Array], row: list[Array]) -> Any:
        return *cut(equation.run(jaxpr, [*constants, *current, *row]), len(carries)), ()

    outcome = loop(step, length, carries, rows, bool(reverse))
    return [*outcome.carries, *outcome.stacked]


@rule("while", takes_equation=True)
def _while(
    equation: Equation,
    *operands: Array,
    cond_jaxpr: Any,
    body_jaxpr: Any,
    cond_nconsts: int,
    body_nconsts: int,
) -> Any:
    """Under JAX's `vmap` the condition is an array. Examples that are done keep their values."""
    for_condition, for_body, initial = cut(operands, cond_nconsts, body_nconsts)

    def with_condition(values: list[Array]) -> list[Array]:
        (active,) = equation.run(cond_jaxpr, [*for_condition, *values])
        return [reduce_with(maximum, active, range(active.ndim)), active, *values]

    def step(_: Array, current: list[Array], row: list[Array]) -> Any:
        active, *old = current[1:]
        new = equation.run(body_jaxpr, [*for_body, *old])
        if active.ndim:
            masks = (broadcast(active, x.type.shape, range(active.ndim)) for x in old)
            new = list(map(where, masks, new, old))
        return with_condition(new), (), ()

    return loop(step, None, with_condition(initial)).carries[2:]


@rule("custom_linear_solve", takes_equation=True)
def _linear_solve(equation: Equation, *operands: Array, const_lengths: Any, jaxprs: Any) -> Any:
    *constants, b = cut(operands, *const_lengths)
    matvec, vecmat, solve, transposed_solve = (
        jaxpr and (lambda *v, jaxpr=jaxpr, own=own: equation.run(jaxpr, [*own, *v]))
        for jaxpr, own in zip(jaxprs, constants, strict=True)
    )
    if not equation.walk.is_differentiable:
        return solve(*b)
    if len(equation.types) > len(b):  # The solver has further results.
        return expanded(equation, operands)
    return linear_solve(
        [solve, matvec, *([transposed_solve, vecmat] if transposed_solve else ())], b
    )
