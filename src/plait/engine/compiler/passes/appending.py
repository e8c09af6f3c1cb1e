"""Growing a loop's carry in place, so that a step which appends takes amortised constant time.

Memory can be extended only along the first axis. So a carry that changes along one other axis, as
under `vmap`, is kept with that axis first.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

from plait.engine.base.state import blaming, state, using
from plait.engine.compiler.passes.simplify import Simplifier
from plait.engine.control.loops.loop import Loop
from plait.engine.control.region import SizedAxis
from plait.engine.core.array import Array
from plait.engine.core.interpreter import run
from plait.engine.core.primitive import Primitive
from plait.engine.core.sizes import Cast
from plait.engine.core.traces import EAGER, Recording, definition
from plait.engine.ir import ArrayType, Atom, Program, Size
from plait.engine.ir.prune import prune
from plait.engine.kernel import memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.views import View
from plait.engine.primitives.shapes import Transpose, move_axis
from plait.engine.primitives.slices import Concatenate, Slice


class Append(Primitive):
    """`Concatenate(0)`, in the first operand's own block if nothing else needs that."""

    updates_in_place: ClassVar[bool] = True

    def result_type(self, *operands: ArrayType) -> ArrayType:
        return Concatenate(0).result_type(*operands)

    def lower(self, context: Any, first: View, *others: View) -> View:
        shape = context.shape(context.result_types[0].shape)
        if first.starts_its_block and context.owns(0):
            sizes = (memory.byte_count(x, first.dtype.itemsize) for x in (shape, first.shape))
            base = memory.reserve(first.buffer.slot, *sizes)  # type: ignore[arg-type]
            result = View(first.buffer, base, first.dtype, shape)
        else:
            result = memory.empty(shape, first.dtype, on_heap=True)
            current.module.note("copy", f"{first.dtype}{memory.describe(first.shape)}")
            memory.copy(result.along(0, 0, first.shape[0]), first)
        start = first.shape[0]
        for k in range(1, 1 + len(others)):
            part = context.operand(k)  # A part of `first` has moved out of its block by now.
            memory.copy(result.along(0, start, part.shape[0]), part)
            start += part.shape[0]
        return result


def _resizes(operation: Any) -> bool:
    return isinstance(operation, Loop) and bool(operation.sized)


def _axes_to_lead(loop: Loop) -> dict[int, int]:
    """For a carry that the body lengthens or shortens along its only changing axis, that axis."""
    counts = Counter(carry for carry, _, _ in loop.sized)
    edited: set[Atom] = set()
    for equation in reversed(loop.body.equations):
        operation = equation.operation
        passes_on = isinstance(operation, Cast) and equation.results[0] in edited
        if passes_on or isinstance(operation, Concatenate | Slice):
            edited.add(equation.operands[0])
        elif _resizes(operation):
            edited.update(operation.operand_parts(equation.operands)[1])
    return {
        k: axis for k, axis, _ in loop.sized if counts[k] == 1 and loop.carry_inputs[k] in edited
    }


class _Appender(Simplifier):
    is_resizing = False  # Whether it records a part of a loop with a carry that changes its size.

    def nested_recording(self, embed: bool = False, is_loop: bool = False) -> Recording:
        inner = _Appender(self, is_loop, self.folder)
        inner.is_resizing = self.is_resizing
        return inner

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        with using(self):
            if _resizes(primitive):
                return self._resizing_loop(primitive, operands)
            if self.is_resizing and _can_extend(primitive, operands):
                parts = [move_axis(x, primitive.axis, 0) for x in operands]
                return [move_axis(Append()(*parts), 0, primitive.axis)]
        return super().apply(primitive, operands)

    def _resizing_loop(self, loop: Loop, operands: Sequence[Array]) -> list[Array]:
        captured, carries, rows = loop.operand_parts(operands)
        leading = _axes_to_lead(loop)

        def stored(values: Sequence[Array]) -> list[Array]:
            return [
                move_axis(x, leading[k], 0) if k in leading else x for k, x in enumerate(values)
            ]

        def seen(values: Sequence[Array]) -> list[Array]:
            return [
                move_axis(x, 0, leading[k]) if k in leading else x for k, x in enumerate(values)
            ]

        def step(index: Array, values: list[Array], row: list[Array]) -> Any:
            state.trace.is_resizing = True
            outputs = run(loop.body, [*captured, index, *seen(values), *row])
            following, stacked, joined = loop.output_parts(outputs)
            return stored(following), stacked, joined

        sized = [SizedAxis(k, 0 if k in leading else axis, size) for k, axis, size in loop.sized]
        initial = stored(carries)
        staged = loop.restaged(step, loop.length, initial, rows, (), sized)
        outcome = staged.run(initial, rows, via=self.record)
        return loop.results_of(outcome._replace(carries=seen(outcome.carries)))


def _can_extend(primitive: Any, operands: Sequence[Array]) -> bool:
    """Whether it joins arrays to one whose run-time length is outermost in memory."""
    if not isinstance(primitive, Concatenate):
        return False
    maker = definition(operands[0])[0]
    outermost = maker.order.index(0) if isinstance(maker, Transpose) else 0
    return primitive.axis == outermost and isinstance(operands[0].type.shape[outermost], Size)


def append_in_place(program: Program) -> Program:
    """A simplified program, with `Append` in the loops whose carries change their size."""
    if not any(_resizes(equation.operation) for equation in program.walk()):
        return program
    with using(_Appender(EAGER)) as recording, blaming(None):
        outputs = run(program, recording.new_inputs_like(program.inputs, {}))
        return prune(recording.finish(outputs)[0])[0]
