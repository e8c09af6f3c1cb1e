"""A long loop as a loop over blocks of steps, so that reverse mode stays within its budget.

The outer loop keeps only checkpoints, and the backward pass runs each block again to save its
steps. If it is not known while tracing whether the steps fit, the first of them are a loop of their
own, which saves them as usual. A run that fits then never gets to the blocks.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from plait.engine import tuning
from plait.engine.base.config import config
from plait.engine.base.dtypes import FLOAT
from plait.engine.base.lists import cut
from plait.engine.control.loops.budget import Keeping
from plait.engine.control.loops.staging import Outcome
from plait.engine.core.array import Array
from plait.engine.core.interpreter import run
from plait.engine.core.sizes import conform, size_array
from plait.engine.core.traces import dim_of, mark_nonnegative
from plait.engine.ir import INDEX, Dim, Size, size_variables, substitute
from plait.engine.primitives.arithmetic import maximum, minimum
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.elementary import sqrt
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.logic import where
from plait.engine.primitives.slices import Concatenate, reversed_along, slice_axis


class Bytes(NamedTuple):
    """What a `step` saves and a `checkpoint` takes, in the sizes that are inputs of the body."""

    step: Dim
    checkpoint: Dim


def _size(x: Array) -> Dim:
    return int(x) if x.is_known() else mark_nonnegative(x)


class Blocks:
    """One use of a loop. A *turn* numbers its steps in the order in which they run.

    The `Outcome` of some of its steps has their stacked outputs in that order too.
    """

    def __init__(self, primitive: Any, operands: Sequence[Array], costs: Bytes) -> None:
        self.primitive, self.costs, self.length = primitive, costs, primitive.length
        self.captured, self.carries, self.rows = primitive.operand_parts(operands)
        self.is_asked_for = primitive.keeping.kind == "blocks"
        self.inner = primitive.replace(keeping=Keeping("steps"))
        is_resized = not set(primitive.carry_inputs).isdisjoint(size_variables([costs.step]))
        self.is_regular = self.length is not None and not is_resized

    def _in_sizes_of(self, carries: Sequence[Array], cost: Dim) -> Dim:
        inputs = dict(zip(self.primitive.body.inputs, self.captured, strict=False))
        inputs.update(zip(self.primitive.carry_inputs, carries, strict=True))
        return substitute(cost, lambda var: dim_of(inputs[var]))

    def _step_bytes(self, carries: Sequence[Array]) -> Array:
        return maximum(size_array(self._in_sizes_of(carries, self.costs.step)), 1)

    def _most_steps(self) -> int:
        """The length or a guess at it, which is higher for a step with few operations."""
        if isinstance(self.length, int):
            return self.length
        if self.primitive.keeping.is_derived:
            return tuning.ASSUMED_SAVED_STEPS
        operations = 1 + sum(1 for _ in self.primitive.body.walk())
        return max(tuning.LARGEST_ASSUMED_SIZE, tuning.MOST_ASSUMED_OPERATIONS // operations)

    def are_needed(self) -> bool:
        """Whether the loop asks for blocks, or saving every step may take too much memory."""
        keeping = self.primitive.keeping
        if keeping.kind != "budget" or self.costs.step == 0:
            return self.is_asked_for and self.costs.step != 0
        step, checkpoint = (
            keeping.at_most(self._in_sizes_of(self.carries, x) if self.is_regular else x)
            for x in self.costs
        )
        least = tuning.FEWEST_CHECKPOINTS * checkpoint + step
        return self._most_steps() * step > max(config.checkpoint_budget, least)

    # Some of the steps

    def _in_turn(self, x: Array) -> Array:
        return reversed_along(x, 0) if self.primitive.reverse else x

    def _step(self, index: Array, carries: Sequence[Array], row: Sequence[Array]) -> Any:
        inputs = [*self.captured, index, *carries, *row]
        return self.primitive.output_parts(run(self.primitive.body, inputs))

    def _counted(self, first: Array, count: Array, carries: Sequence[Array]) -> Outcome:
        """`count` steps from turn `first` on."""
        lowest = size_array(self.length) - first - count if self.primitive.reverse else first
        steps = _size(count)
        rows = [slice_axis(x, 0, _size(lowest), steps) for x in self.rows]
        staged = self.inner.restaged(
            lambda i, current, row: self._step(lowest + i, current, row), steps, carries, rows
        )
        outcome = staged.run(carries, rows)
        return outcome._replace(stacked=list(map(self._in_turn, outcome.stacked)))

    def _goes_on(self, turn: Array, carries: Sequence[Array]) -> Array:
        return carries[0] if self.length is None else turn < size_array(self.length)

    def _until_full(self, first: Array, room: Any, carries: Sequence[Array]) -> Outcome:
        """From turn `first` on, one step and then as many as fit in `room` bytes."""

        def step(i: Array, current: list[Array], _: Any) -> Any:
            (_, used), values = cut(current, 2)
            index = size_array(self.length - 1) - first - i if self.primitive.reverse else first + i
            following, stacked, joined = self._step(
                index, values, [gather(x, index) for x in self.rows]
            )
            used += self._step_bytes(values)
            fits = used + self._step_bytes(values) <= room
            return (
                [self._goes_on(first + i + 1, following) & fits, used, *following],
                stacked,
                joined,
            )

        initial = [self._goes_on(first, carries), size_array(0), *carries]
        like = [None, None, *range(len(carries))]
        staged = self.inner.replace(reverse=False).restaged(step, None, initial, (), like)
        outcome = staged.run(initial)
        return outcome._replace(carries=outcome.carries[2:])

    # The loop over blocks

    def _over_blocks(self, step: Any, count: Dim | None, carries: list[Array], room: int) -> Any:
        """`step` gives the carries that are its own, and the `Outcome` of a block."""

        def whole_block(number: Array, current: list[Array], _: Any) -> Any:
            own, block = step(number, current)
            return [*own, *block.carries], (), [*block.stacked, *block.joined]

        outer = self.primitive.replace(keeping=Keeping("checkpoints", room), reverse=False)
        like = [*[None] * (len(carries) - len(self.carries)), *range(len(self.carries))]
        outcome = outer.restaged(whole_block, count, carries, (), like).run(carries)
        stacked = len(outcome.joined) - self.primitive.joined
        return outcome.carries, *cut(outcome.joined, stacked)

    def _regular_blocks(self, first: Array, carries: list[Array], room: int) -> Outcome:
        """A block takes as much memory as all checkpoints, which makes their sum smallest."""
        steps, each = size_array(self.length) - first, self._step_bytes(carries)
        checkpoint = size_array(self._in_sizes_of(carries, self.costs.checkpoint))
        ratio = converted(checkpoint, FLOAT) / converted(each, FLOAT)
        balanced = converted(sqrt(converted(steps, FLOAT) * ratio), INDEX) + 1
        width = maximum(balanced, tuning.SMALLEST_BLOCK_BYTES // each)
        width = size_array(_size(maximum(minimum(width, room // each), 1)))

        def block(number: Array, current: list[Array]) -> Any:
            done = number * width
            return [], self._counted(first + done, minimum(width, steps - done), current)

        count = _size((steps + width - 1) // width)
        return Outcome(self.length, *self._over_blocks(block, count, carries, room))

    def _irregular_blocks(self, first: Array, carries: list[Array], room: int) -> Outcome:
        """Each block takes what fits. If they were asked for, blocks start short and grow."""

        def block(number: Array, current: list[Array]) -> Any:
            (_, turn), values = cut(current, 2)
            own: Any = room
            if self.is_asked_for:
                grown = maximum(number * self._step_bytes(values), tuning.SMALLEST_BLOCK_BYTES)
                own = minimum(grown, room)
            outcome = self._until_full(turn, own, values)
            turn += size_array(outcome.length)
            return [self._goes_on(turn, outcome.carries), turn], outcome

        initial = [self._goes_on(first, carries), first, *carries]
        (_, turn, *carries), stacked, joined = self._over_blocks(block, None, initial, room)
        length = mark_nonnegative(turn) if self.length is None else self.length
        return Outcome(length, carries, stacked, joined)

    def _head(self) -> tuple[Outcome | None, int]:
        """The first steps, which are saved, and the bytes that they leave for the others."""
        budget, zero = config.checkpoint_budget, size_array(0)
        each = self._in_sizes_of(self.carries, self.costs.step)
        is_static = self.is_regular and Size not in (type(self.length), type(each))
        if self.is_asked_for or is_static:
            return None, budget
        if not self.is_regular:
            return self._until_full(zero, budget // 2, self.carries), budget // 2
        steps = size_array(self.length)
        fits = steps <= budget // self._step_bytes(self.carries)
        return self._counted(zero, where(fits, steps, zero), self.carries), budget

    def results(self) -> list[Array]:
        head, budget = self._head()
        first, carries = (head.length, head.carries) if head else (0, self.carries)
        blocks = self._regular_blocks if self.is_regular else self._irregular_blocks
        length, carries, stacked, joined = blocks(size_array(first), carries, budget // 2)
        if head:
            stacked = list(map(Concatenate(0), head.stacked, stacked))
            joined = list(map(Concatenate(0), head.joined, joined))
        stacked = [self._in_turn(conform(x, (length, *x.type.shape[1:]))) for x in stacked]
        return self.primitive.results_of(Outcome(length, carries, stacked, joined))
