"""A quantum function as a list of steps, and such a list as a quantum function again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import plait.numpy as pnp
from plait import lax
from plait.api.signatures import wraps
from plait.engine.base.errors import ArgumentError
from plait.engine.core import pytrees
from plait.engine.core.array import Array
from plait.quantum._circuits.dynamic import MidMeasure, measure
from plait.quantum._circuits.listing import Conditional, Dependent, listed
from plait.quantum._circuits.measurements import flatten_results, is_measurement
from plait.quantum._execution.qnode import QNode
from plait.quantum._operators.base import Operator, apply
from plait.quantum._operators.modifiers import Adjoint, Controlled
from plait.quantum._operators.recording import (
    stop_recording,
    trace_circuit,
    with_traceable_arrays,
)
from plait.quantum._operators.wires import WireError
from plait.quantum._tools.inspection import Condition, sources_of, unjitted


class Step(NamedTuple):
    """`operator`, if the `conditions` hold. A mid-circuit measurement has a `number`."""

    operator: Any
    conditions: tuple[Condition, ...] = ()
    number: int | None = None

    @property
    def sources(self) -> list[int]:
        """The mid-circuit measurements that it depends on."""
        return sorted(
            {*sources_of(self.operator), *(k for c in self.conditions for k in c.sources)}
        )


Rewrite = Callable[[list[Step], list[Any]], Iterable[Step]]  # Of the steps and the measurements.


def _step(operator: Any) -> Step:
    if isinstance(operator, Conditional):
        inner, condition = _step(operator.base), Condition(operator.sources, operator.outcomes)
        return inner._replace(conditions=(condition, *inner.conditions))
    if isinstance(operator, Adjoint | Controlled) and (inner := _step(operator.base)).conditions:
        return inner._replace(operator=operator.replace(base=inner.operator))
    return Step(operator)


def steps_and_result(
    function: Callable[..., Any], args: Any, kwargs: Any
) -> tuple[list[Step], Any]:
    """What a quantum function applies, with loops written out, and what it returns."""
    args, kwargs = with_traceable_arrays((args, kwargs))

    def result() -> Any:
        leaves, outline = flatten_results(function(*args, **kwargs))
        return outline.unflatten(leaves)

    operations, returned = listed(trace_circuit(result))
    steps, count = [], 0
    for step in map(_step, operations):
        if not step.operator.wires.is_static:
            raise WireError("a circuit with traced wires cannot be rewritten.")
        is_measure = isinstance(step.operator, MidMeasure)
        steps.append(step._replace(number=count) if is_measure else step)
        count += is_measure
    return steps, returned


def given(tree: Any, outcomes: Mapping[int, Any]) -> Any:
    """With the values that these outcomes give to what depends on them."""
    return pytrees.map_leaves(lambda x: x.given(outcomes) if isinstance(x, Dependent) else x, tree)


def _holds(condition: Condition, outcomes: Mapping[int, Array]) -> Any:
    def is_case(bits: Sequence[int]) -> Any:
        pairs = zip(condition.sources, bits, strict=True)
        return reduce(pnp.logical_and, [outcomes[k] == bit for k, bit in pairs])

    return reduce(pnp.logical_or, map(is_case, condition.outcomes), False)


def replayed(steps: Iterable[Step], result: Any) -> Any:
    """Apply the steps in the circuit that is being recorded, and return `result` for that."""
    outcomes: dict[int, Array] = {}

    def run(operator: Any) -> Any:
        if isinstance(operator, MidMeasure):
            return measure(operator.wires, operator.reset, operator.postselect)
        apply(given(operator, outcomes) if outcomes else operator)
        return False

    for operator, conditions, number in steps:
        if conditions:
            holds = reduce(pnp.logical_and, [_holds(own, outcomes) for own in conditions])
            outcome = lax.cond(holds, partial(run, operator), lambda: False)
        else:
            outcome = run(operator)
        if number is not None:
            outcomes[number] = outcome
    return given(result, outcomes)


def transformed(target: Any, rewrite: Rewrite, name: str) -> Any:
    """A QNode or a quantum function whose steps are rewritten."""
    if isinstance(target, QNode):
        return target.update(func=transformed(target.func, rewrite, name))
    if unjitted(target) is not target and isinstance(unjitted(target), QNode):
        raise ArgumentError(
            f"{name} takes a QNode, not a jitted one.", "Put jit around the result."
        )
    if isinstance(target, Operator) or not callable(target):
        raise ArgumentError(f"{name} takes a QNode or a quantum function, not {target!r}.")

    @wraps(target)
    def function(*args: Any, **kwargs: Any) -> Any:
        steps, result = steps_and_result(target, args, kwargs)
        measurements = list(filter(is_measurement, flatten_results(result)[0]))
        with stop_recording():
            steps = list(rewrite(steps, measurements))
        return replayed(steps, result)

    return function
