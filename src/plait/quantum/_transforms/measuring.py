"""Measurements in the middle of a circuit: deferred to its end, or taken as snapshots."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, product
from typing import Any

from plait.api.signatures import wraps
from plait.engine.base.errors import ArgumentError, UnsupportedError
from plait.quantum._circuits.measurements import Snapshot
from plait.quantum._execution.qnode import QNode
from plait.quantum._operators.channels import Channel
from plait.quantum._operators.gates import CNOT, Identity
from plait.quantum._operators.modifiers import Controlled
from plait.quantum._tools.inspection import peeled, sources_of
from plait.quantum._transforms.steps import Step, given, replayed, steps_and_result, transformed

_MOST_CONTROLLING_OUTCOMES = 16


def _controlled(step: Step, holders: dict[int, Any]) -> Iterator[Step]:
    """A controlled gate for each combination of outcomes under which the step is taken."""
    sources = step.sources
    if step.number is not None or isinstance(step.operator, Channel):
        raise UnsupportedError(
            f"{step.operator.name} depends on an outcome but cannot be controlled, so that "
            "measurement cannot be deferred."
        )
    if len(sources) > _MOST_CONTROLLING_OUTCOMES:
        raise UnsupportedError(f"a gate depends on {len(sources)} outcomes, too many to defer.")
    for bits in product((0, 1), repeat=len(sources)):
        outcomes = dict(zip(sources, bits, strict=True))
        if all(tuple(map(outcomes.get, c.sources)) in c.outcomes for c in step.conditions):
            yield Step(
                Controlled(given(step.operator, outcomes), [*map(holders.get, sources)], bits)
            )


def _deferred(steps: list[Step], measurements: list[Any]) -> Iterator[Step]:
    # The position of the last step on each wire, or one past the end if the circuit reads it.
    last = {
        wire: position
        for position, step in enumerate(steps)
        if not isinstance(step.operator, Identity)
        for wire in step.operator.wires
    } | {wire: len(steps) for m in measurements for wire in m.wires}
    named = [*last, *(wire for step in steps for wire in step.operator.wires)]
    spare = count(max((wire for wire in named if isinstance(wire, int)), default=-1) + 1)
    read = {k for m in measurements for k in sources_of(m)}
    holders: dict[int, Any] = {}  # The wire that holds each outcome.
    final = []
    for position, step in enumerate(steps):
        if step.sources:
            yield from _controlled(step, holders)
            continue
        if step.number is None:
            yield step
            continue
        measurement, (wire,) = step.operator, step.operator.wires
        is_reused = measurement.reset or last[wire] > position
        holder = holders[step.number] = next(spare) if is_reused else wire
        if is_reused:
            yield Step(CNOT([wire, holder]))
        if measurement.reset:
            yield Step(CNOT([holder, wire]))
        if step.number in read or measurement.postselect is not None:
            moved = measurement.map_wires({wire: holder}).replace(reset=False)
            final.append(step._replace(operator=moved))
    yield from final


def defer_measurements(tape: Any) -> Any:
    """A QNode or quantum function in which gates are controlled by wires, not by outcomes.

    A measured wire that is used again is first copied to a new one, numbered after the others.
    Only outcomes that are returned or postselected are still measured, at the very end.

    Example:
        >>> import plait.quantum as qml
        >>> def feedback():
        ...     qml.cond(qml.measure(0), qml.X)(1)
        >>> qml.recorded(qml.defer_measurements(feedback)).operations
        [Controlled(X(1), control_wires=[0])]
    """
    return transformed(tape, _deferred, "defer_measurements")


def snapshots(qnode: QNode) -> Callable[..., dict[Any, Any]]:
    """A function that gives the result of each `Snapshot` of a QNode, by its tag or its number.

    The QNode's own are under `"execution_results"`, and a tag that recurs has a list. The circuit
    runs up to each snapshot in turn, and without shots if that asks for a state.

    Example:
        >>> import plait.quantum as qml
        >>> @qml.qnode(qml.device("default.qubit", wires=1))
        ... def circuit():
        ...     qml.Snapshot("before", qml.expval(qml.Z(0))), qml.X(0)
        ...     return qml.expval(qml.Z(0))
        >>> {tag: float(x) for tag, x in qml.snapshots(circuit)().items()}
        {'before': 1.0, 'execution_results': -1.0}
    """
    if not isinstance(qnode, QNode):
        raise ArgumentError(f"snapshots takes a QNode, not {qnode!r}.")

    @wraps(qnode.func)
    def results(*args: Any, **kwargs: Any) -> dict[Any, Any]:
        steps, returned = steps_and_result(qnode.func, args, kwargs)
        found: dict[Any, list[Any]] = {}
        numbers = count()
        for position, step in enumerate(steps):
            if not isinstance(snapshot := peeled(step.operator).core, Snapshot):
                continue
            if snapshot is not step.operator or step.conditions:
                raise UnsupportedError("a Snapshot cannot be inverted, controlled or conditional.")
            number, measurement = next(numbers), snapshot.measurement
            shots = None if measurement.needs_state else qnode.shots
            node = qnode.update(func=partial(replayed, steps[:position], measurement), shots=shots)
            found.setdefault(number if snapshot.tag is None else snapshot.tag, []).append(node())
        own = qnode.update(func=partial(replayed, steps, returned))()
        return {tag: x if len(x) > 1 else x[0] for tag, x in found.items()} | {
            "execution_results": own
        }

    return results
