"""Making a `Loop` from a Python function for its step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from plait.core.array import Array
from plait.core.errors import RaggedError
from plait.core.interpreter import Environment
from plait.core.primitive import apply
from plait.core.sizes import conform
from plait.core.state import state, using
from plait.core.traces import Recording
from plait.ir import INDEX, ArrayType, Dim, Shape, Size, Var, size_variables, substitute
from plait.ir.prune import needed_equations

# (index, carries, rows) -> (next carries, values to stack, values to concatenate)
Step = Callable[[Array, list[Array], list[Array]], tuple[Any, Any, Any]]


class Outcome(NamedTuple):
    length: Dim
    carries: list[Array]
    stacked: list[Array]
    joined: list[Array]


class StagedLoop(NamedTuple):
    """A loop that only waits for its initial carries and the arrays that it takes rows of."""

    primitive: Any
    captured: list[Array]

    def run(
        self, carries: Sequence[Array], rows: Sequence[Array] = (), via: Any = apply
    ) -> Outcome:
        return self.primitive.outcome(via(self.primitive, [*self.captured, *carries, *rows]))


def outer_shape(recording: Recording, shape: Shape) -> Shape:
    """`shape` in terms of the enclosing program, if it is the same at every step."""
    inputs = set(recording.inputs)
    local = [v for v in size_variables(shape) if v in recording.definitions or v in inputs]
    if not local:
        return shape
    equations, live = needed_equations(
        recording.equations, local, keep_checks=False, keep_effects=False
    )
    if live & inputs or any(equation.operation.has_effects for equation in equations):
        raise RaggedError(
            "the results would be ragged: a size differs between the lanes of a vmap or the "
            "steps of a loop, so they cannot be stacked.",
            "Reduce over the axis of varying size first, or pad it: pass size= to nonzero or "
            "unique, or use where in place of a mask.",
        )
    with using(recording.parent):
        outside = Environment()
        outside.values.update(recording.captures)
        outside.run(equations)

    def outer(var: Var) -> Dim:
        return outside.dim(var) if var in local else Size.of(var)

    return tuple(substitute(dim, outer) for dim in shape)


def stage_loop(
    step: Step,
    length: Dim | None,
    carries: Sequence[Any] = (),
    rows: Sequence[Any] = (),
    reverse: bool = False,
) -> StagedLoop:
    """Record `step`. Without a `length`, the loop goes on while the first carry is true."""
    from plait.transforms.loop import Loop

    with using(state.trace.nested_recording(is_loop=True)) as recording:
        index = recording.new_input(ArrayType((), INDEX), weak_type=True)
        index.variable.nonnegative = True
        current = [recording.new_input(x.type, x.weak_type) for x in carries]
        row = [recording.new_input(x.type.row(), x.weak_type) for x in rows]
        following, stacked, joined = step(index, current, row)
        outputs = [
            conform(new, old.type.shape, "a loop's carry changed its size")
            for new, old in zip(following, carries, strict=True)
        ]
        outputs += [conform(x, outer_shape(recording, x.type.shape)) for x in stacked]
        for x in joined:
            outputs.append(
                conform(x, (x.type.shape[0], *outer_shape(recording, x.type.shape[1:])))
            )
        body, captured = recording.finish(outputs)
    primitive = Loop(body, length, len(captured), len(carries), len(joined), reverse)
    return StagedLoop(primitive, captured)


def loop(
    step: Step,
    length: Dim | None,
    carries: Sequence[Array] = (),
    rows: Sequence[Array] = (),
    reverse: bool = False,
) -> Outcome:
    return stage_loop(step, length, carries, rows, reverse).run(carries, rows)
