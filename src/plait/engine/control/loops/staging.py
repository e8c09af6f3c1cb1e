"""Making a `Loop` from a Python function for its step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from plait.engine.base.errors import Failure, RaggedError
from plait.engine.base.state import state, using
from plait.engine.control.loops.budget import Keeping
from plait.engine.control.region import SizedAxis
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment
from plait.engine.core.primitive import apply
from plait.engine.core.sizes import conform, size_array
from plait.engine.core.traces import Recording, dim_of, mark_nonnegative
from plait.engine.ir import INDEX, ArrayType, Dim, Shape, Size, Var, size_variables, substitute
from plait.engine.ir.prune import needed_equations
from plait.engine.ir.sizes import product
from plait.engine.primitives.arithmetic import maximum, minimum
from plait.engine.primitives.checks import require
from plait.engine.primitives.logic import less_equal
from plait.engine.primitives.reductions import reduce_with
from plait.engine.primitives.shapes import reshape
from plait.engine.primitives.slices import Concatenate, reversed_along, slice_axis

# (index, carries, rows) -> (next carries, values to stack, values to concatenate)
Step = Callable[[Array, list[Array], list[Array]], tuple[Any, Any, Any]]


class Outcome(NamedTuple):
    length: Dim
    carries: list[Array]
    stacked: list[Array]
    joined: list[Array]


def _ragged(difference: str) -> Failure:
    return Failure(
        RaggedError,
        f"the results are ragged: among the examples of a vmap or the steps of a loop, a size "
        f"{difference}, so they cannot be stacked.",
        "Reduce over the axis of varying size first, or pad it: pass size= to nonzero or "
        "unique, or use where in place of a mask.",
    )


class UnprovenStack(NamedTuple):
    """An output to stack whose `shape` has `None` for each size that may differ between steps.

    The loop stacks those sizes in its place, and joins its elements.
    """

    position: int
    shape: list[Dim | None]

    def restore(self, extents: Array, flat: Array, reverse: bool) -> Array:
        steps, found = extents.type.shape[0], []
        for k in range(self.shape.count(None)):
            column = slice_axis(extents, 1, k, 1)
            least, most = (reduce_with(fold, column, [0, 1]) for fold in (minimum, maximum))
            require(less_equal(most, least), _ragged("is {} in one and {} in another"), least, most)
            found.append(mark_nonnegative(maximum(most, 0)))
        shape = [steps, *(found.pop(0) if dim is None else dim for dim in self.shape)]
        stack = reshape(conform(flat, (product(shape),)), shape)
        return reversed_along(stack, 0) if reverse else stack


class StagedLoop(NamedTuple):
    """A loop that only waits for its initial carries and the arrays that it takes rows of."""

    primitive: Any
    captured: list[Array]
    unproven: Sequence[UnprovenStack] = ()

    def replace(self, **parameters: Any) -> StagedLoop:
        """The same loop, with other values for parameters of its primitive."""
        return self._replace(primitive=self.primitive.replace(**parameters))

    def run(
        self, carries: Sequence[Array], rows: Sequence[Array] = (), via: Any = apply
    ) -> Outcome:
        outcome = self.primitive.outcome(via(self.primitive, [*self.captured, *carries, *rows]))
        return self.restored(outcome)

    def restored(self, outcome: Outcome) -> Outcome:
        """The primitive's `outcome`, with the unproven stacks checked and put together."""
        stacked, joined = list(outcome.stacked), list(outcome.joined)
        for stack in reversed(self.unproven):
            extents, flat = stacked[stack.position], joined.pop()
            stacked[stack.position] = stack.restore(extents, flat, self.primitive.reverse)
        return outcome._replace(stacked=stacked, joined=joined)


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
        raise _ragged("differs")()
    with using(recording.parent):
        outside = Environment()
        outside.values.update(recording.captures)
        outside.run(equations)

    def outer(var: Var) -> Dim:
        return outside.dim(var) if var in local else Size.of(var)

    return tuple(substitute(dim, outer) for dim in shape)


def outer_dim(recording: Recording, dim: Dim) -> Dim | None:
    """`dim` as a size outside the loop, unless it may depend on the step."""
    try:
        return outer_shape(recording, (dim,))[0]
    except RaggedError:
        return None


def _set_aside_unproven(recording: Recording, stacked: list[Array], joined: list[Array]) -> Any:
    """Replace the outputs that `UnprovenStack`s stand for, and return those."""
    unproven = []
    for position, x in enumerate(stacked):
        shape = [outer_dim(recording, dim) for dim in x.type.shape]
        if own := [d for d, outer in zip(x.type.shape, shape, strict=True) if outer is None]:
            unproven.append(UnprovenStack(position, shape))
            stacked[position] = Concatenate(0)(*(reshape(size_array(d), [1]) for d in own))
            joined.append(reshape(x, [x.type.size]))
    return unproven


def with_sizes(
    sized: Iterable[SizedAxis], carries: Sequence[Any], size_of: Callable[[int], Dim]
) -> list[ArrayType]:
    """The types of `carries`, with `size_of` the carry that holds it for each `sized` axis."""
    shapes = [list(x.type.shape) for x in carries]
    for carry, axis, size in sized:
        shapes[carry][axis] = size_of(size)
    return [x.type.with_shape(shape) for x, shape in zip(carries, shapes, strict=True)]


def with_holders(
    carries: Sequence[Array], free: Sequence[Iterable[int]], first: int = 0
) -> tuple[list[Array], list[SizedAxis]]:
    """`carries` after a holder of the size of each `free` axis, and those axes for `stage_loop`.

    The loop has `first` other carries before these.
    """
    axes = [(k, axis) for k, own in enumerate(free) for axis in own]
    holders = [size_array(carries[k].type.shape[axis]) for k, axis in axes]
    sized = [SizedAxis(first + len(axes) + k, a, first + n) for n, (k, a) in enumerate(axes)]
    return [*holders, *carries], sized


def _carry_inputs(
    recording: Recording, carries: Sequence[Any], sized: Sequence[SizedAxis]
) -> list[Array]:
    inputs: list[Array] = []
    holders = {(carry, axis): size for carry, axis, size in sized}
    for k, x in enumerate(carries):
        shape = [
            mark_nonnegative(inputs[holders[k, axis]]) if (k, axis) in holders else dim
            for axis, dim in enumerate(x.type.shape)
        ]
        inputs.append(recording.new_input(x.type.with_shape(shape), x.weak_type))
    return inputs


def _carry_outputs(
    current: Sequence[Array], following: Sequence[Array], sized: Sequence[SizedAxis]
) -> list[Array]:
    """`following`, in which a carry that holds a size gets that of the first axis that has it."""
    sizes = {size: following[carry].type.shape[axis] for carry, axis, size in reversed(sized)}
    types = with_sizes(sized, current, sizes.__getitem__)
    outputs = [
        conform(x, type.shape, "a loop's carry changed its size")
        for x, type in zip(following, types, strict=True)
    ]
    for k, dim in sizes.items():
        outputs[k] = current[k] if dim == dim_of(current[k]) else size_array(dim)
    return outputs


def stage_loop(
    step: Step,
    length: Dim | None,
    carries: Sequence[Any] = (),
    rows: Sequence[Any] = (),
    reverse: bool = False,
    checks_sizes: bool = False,
    sums_in_any_order: bool = False,
    sized: Sequence[SizedAxis] = (),
) -> StagedLoop:
    """Record `step`. Without a `length`, the loop goes on while the first carry is true.

    A size of a stacked output that may differ between steps raises `RaggedError` now or, with
    `checks_sizes`, when it does differ. Only the `sized` axes of carries may change: the extent of
    each is in an earlier carry, whose next value `step` need not work out.
    """
    from plait.engine.control.loops.loop import Loop

    with using(state.trace.nested_recording(is_loop=True)) as recording:
        index = recording.new_input(ArrayType((), INDEX), weak_type=True)
        index.variable.nonnegative = True
        current = _carry_inputs(recording, carries, sized)
        row = [recording.new_input(x.type.row(), x.weak_type) for x in rows]
        following, stacked, joined = map(list, step(index, current, row))
        unproven = _set_aside_unproven(recording, stacked, joined) if checks_sizes else ()
        outputs = _carry_outputs(current, following, sized)
        outputs += [conform(x, outer_shape(recording, x.type.shape)) for x in stacked]
        for x in joined:
            outputs.append(conform(x, (x.type.shape[0], *outer_shape(recording, x.type.shape[1:]))))
        body, captured = recording.finish(outputs)
    keeping = Keeping("steps" if state.ignores_budget else "budget")
    primitive = Loop(
        body, length, len(captured), len(carries), len(joined), reverse, sums_in_any_order, keeping
    )
    return StagedLoop(primitive, captured, unproven)


def loop(
    step: Step,
    length: Dim | None,
    carries: Sequence[Array] = (),
    rows: Sequence[Array] = (),
    reverse: bool = False,
) -> Outcome:
    return stage_loop(step, length, carries, rows, reverse).run(carries, rows)
