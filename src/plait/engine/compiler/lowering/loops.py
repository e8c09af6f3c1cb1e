"""Code for the steps of a `Nest`, and for running them in order."""

from __future__ import annotations

import copy
from collections import ChainMap
from collections.abc import Sequence
from typing import Any

from plait.engine import tuning
from plait.engine.compiler.analysis.costs import work
from plait.engine.compiler.analysis.overwriting import overwritable_rows
from plait.engine.compiler.analysis.placement import stays_in_place
from plait.engine.compiler.lowering.branches import flat, hand_over, unflat, view_of_block
from plait.engine.compiler.lowering.columns import has_columns, in_blocks
from plait.engine.compiler.lowering.frames import (
    OWN_BLOCK,
    Context,
    LowerProgram,
    as_whole_block,
    borrowed,
    deliver,
    fills_its_block,
    lent,
    take_blocks,
    temporaries,
)
from plait.engine.compiler.lowering.packing import Packing
from plait.engine.compiler.lowering.parallel import run_independent
from plait.engine.ir import ArrayType, substitute
from plait.engine.ir.fingerprint import fingerprint, is_passed
from plait.engine.ir.types import is_small
from plait.engine.kernel import control, memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.scalars import constant, lift
from plait.engine.kernel.views import Buffer, Slot, View
from plait.engine.primitives.elementwise import Elementwise


def _scalar(value: Any) -> Any:
    return memory.tabulate((), lambda _: lift(value))


class _Growing:
    """An output whose final length is not known before the loop ends."""

    def __init__(self, context: Context, type: ArrayType) -> None:
        self.row, self.dtype = context.shape(type.shape[1:]), type.dtype
        self.slot = memory.take_slot()

    def view(self, length: Any) -> View:
        memory.reserve(self.slot, 0)  # Without a step it would have no block.
        return view_of_block(self.slot, (length, *self.row), self.dtype)

    def extend(self, start: Any, count: Any) -> View:
        sizes = [
            memory.byte_count((n, *self.row), self.dtype.itemsize) for n in (start + count, start)
        ]
        base = memory.reserve(self.slot, *sizes)
        return View(Buffer(), base, self.dtype, (start + count, *self.row)).along(0, start, count)


class Steps:
    """One loop's operands and results.

    A carry is in registers (`small`), in memory that it keeps (`homes`), or in the block of one of
    `slots`, which each step exchanges for the block of its result.
    """

    def __init__(self, context: Context, lower_program: LowerProgram) -> None:
        self.context, self.lower_program = context, lower_program
        self.nest = nest = context.equation.operation
        self.first = nest.size_count
        self.types, stacked, joined = nest.output_parts(context.result_types[self.first :])
        self.small = [k for k, type in enumerate(self.types) if type.is_small]
        self.resized = {axis.result for axis in nest.sized}
        self.interleaves = False  # Whether its steps run in lanes, on copies of their large rows.
        self.homes: dict[int, View] = {}
        self.slots: dict[int, Slot] = {}
        for k, type in enumerate(self.types):
            if not type.is_small:
                self._house_carry(k)
        first_row = nest.captured + nest.carried
        self.overwritten: dict[int, int] = {}  # For a stacked result, the rows that it replaces.
        for k, j in overwritable_rows(nest) if current.module.function.lanes == 1 else ():
            is_new = k not in self.overwritten and j not in self.overwritten.values()
            if is_new and context.can_reuse(first_row + j, self.first + nest.carried + k):
                self.overwritten[k] = j
        self.initial = flat([context.value(nest.captured + k) for k in self.small])
        self.captured = [context.value(k) for k in range(nest.captured)]
        self.rows = [context.operand(k) for k in range(first_row, len(context.operand_types))]
        self.stacked: list[Any] = [
            _Growing(context, type)
            if nest.length is None
            else self.rows[self.overwritten[k]]
            if k in self.overwritten
            else context.new_result(self.first + nest.carried + k)
            for k, type in enumerate(stacked)
        ]
        self.joined = [_Growing(context, type) for type in joined]

    @property
    def can_be_shared(self) -> bool:
        """Whether its code depends on nothing but `operands`, and gives only scalars."""
        equation, body = self.context.equation, self.nest.body
        is_static = not (
            self.nest.size_variables or any(x.type.variables for x in equation.operands)
        )
        has_constants = any(map(is_passed, fingerprint(body).externals))
        return is_static and not has_constants and current.module.function.lanes == 1

    def operands(self) -> list[Any]:
        return [self.captured, self.initial, list(self.homes.values()), self.rows, self.stacked]

    def on(self, *operands: list[Any]) -> Steps:
        """The same steps, on other `operands`."""
        twin = copy.copy(self)
        twin.captured, twin.initial, homes, twin.rows, twin.stacked = operands
        twin.homes = dict(zip(self.homes, homes, strict=True))
        return twin

    def _house_carry(self, k: int) -> None:
        context, type, position = self.context, self.types[k], self.nest.captured + k
        is_light = not type.variables and type.estimated_size <= tuning.LARGEST_COPIED_CARRY
        if is_light or stays_in_place(self.nest, k) or control.in_lanes():
            self.homes[k] = context.claim(position, self.first + k)
        else:
            value = self._block(k, context.value(position))
            is_mine = fills_its_block(value) and context.owns(position)
            (self.slots[k],) = take_blocks([value if is_mine else borrowed(value)], [type.dtype])

    def _block(self, k: int, value: Any) -> Any:
        return as_whole_block(value) if k in self.resized else value

    def _carries(self, scalars: Sequence[Any], homes: dict[int, View]) -> list[Any]:
        rest, context = iter(scalars), self.context
        carries: dict[int, Any] = {k: unflat(rest, self.types[k]) for k in self.small} | homes
        results = context.equation.results[self.first :]
        sizes = ChainMap({results[k]: carries[k] for k in self.small}, context.frame.values)
        for k, slot in self.slots.items():
            shape = [substitute(dim, lambda var: sizes[var][()]) for dim in self.types[k].shape]
            carries[k] = view_of_block(slot, shape, self.types[k].dtype)
        return [carries[k] for k in range(len(self.types))]

    def step(self, index: Any, state: Sequence[Any], homes: dict[int, View]) -> list[Any]:
        """`state` has the scalars of the small carries, then the length of each joined output."""
        nest = self.nest
        homes = {k: lent(home) for k, home in homes.items()}
        places = [
            lent(x.extend(index, 1).at(0) if isinstance(x, _Growing) else x.at(index))
            for x in self.stacked
        ]
        inputs = [*map(borrowed, self.captured), _scalar(index), *self._carries(state, homes)]
        reused = {j: places[k] for k, j in self.overwritten.items()}
        inputs += [reused.get(j) or borrowed(x.at(index)) for j, x in enumerate(self.rows)]
        # A fold reads each element of its carry just once, before it writes it.
        wanted = [
            OWN_BLOCK if k in self.slots else homes.get(k) if fold else None
            for k, fold in enumerate(nest.folds)
        ]
        for k, place in enumerate(places):
            is_copied = self.interleaves and not is_small(place.shape)
            wanted.append(None if is_copied or k in self.overwritten else place)
        with temporaries():
            current.module.depth += 1
            for k in range(-len(self.rows), 0) if self.interleaves else ():
                if not is_small(inputs[k].shape):
                    inputs[k] = memory.duplicate(inputs[k])
            frame = self.lower_program(nest.body, inputs, wanted)
            carries, stacked, pieces = nest.output_parts(frame.outputs())
            lengths = list(state[len(self.initial) :])
            for k, (output, piece) in enumerate(zip(self.joined, pieces, strict=True)):
                memory.copy(output.extend(lengths[k], piece.shape[0]), piece)
                lengths[k] += piece.shape[0]
            blocks = [self._block(k, carries[k]) for k in self.slots]
            deliver([*places, *homes.values()], [*stacked, *(carries[k] for k in homes)], blocks)
            sources = take_blocks(blocks, [self.types[k].dtype for k in self.slots])
            frame.close()
            current.module.depth -= 1
        hand_over(list(self.slots.values()), sources)
        return [*flat([carries[k] for k in self.small]), *lengths]

    def polling_work(self, lanes: int = 1) -> int:
        """The work that each step counts towards a look for Ctrl-C; none if the loop is brief."""
        length, each = self.nest.length, work(self.nest.body)
        return (
            0
            if isinstance(length, int) and length * each < tuning.WORK_BETWEEN_POLLS
            else each * lanes
        )

    def _packing(self) -> Packing:
        """Carries that come from elementwise work stay in SIMD vectors."""
        body = self.nest.body
        made = {e.results[0] for e in body.equations if isinstance(e.operation, Elementwise)}
        also = {position for position, k in enumerate(self.small) if body.outputs[k] in made}
        return Packing([self.types[k] for k in self.small], also)

    def columns(self) -> list[list[View]]:
        """The operands, and the results, whose rows are columns in memory."""
        each = work(self.nest.body) if current.module.function.lanes == 1 else 0
        return [[x for x in side if has_columns(x, each)] for side in (self.rows, self.stacked)]

    def one_by_one(
        self, start: Any, count: Any, state: list[Any], homes: dict[int, View], work: int
    ) -> list[Any]:
        """Run `count` steps, for the rows from `start` on."""
        reverse, packing = self.nest.reverse and not self.nest.is_independent, self._packing()

        def run(first: Any, size: Any, stand_ins: dict[View, View], state: list[Any]) -> list[Any]:
            twin = copy.copy(self)
            twin.rows = [stand_ins.get(x, x) for x in self.rows]
            twin.stacked = [stand_ins.get(x, x) for x in self.stacked]

            def step(i: Any, *vectors: Any) -> list[Any]:
                index = first + (size - 1 - i if reverse else i)
                return packing.pack(twin.step(index, packing.unpack(vectors), homes))

            return packing.unpack(control.loop(size, step, packing.pack(state), work))

        read, written = self.columns()
        if read or written:
            return in_blocks(start, count, reverse, read, written, run, state)
        return run(start, count, {}, state)

    def _in_order(self) -> tuple[Any, list[Any]]:
        nest, state = self.nest, [*self.initial, *[constant(0)] * len(self.joined)]
        current.module.note(
            "loop", "while" if nest.length is None else f"{nest.length} steps", nest.body
        )
        if nest.length is None:
            packing = self._packing()

            # SIMD lanes stop one by one, so each counts its own steps.
            def step(i: Any, count: Any, *vectors: Any) -> list[Any]:
                return [count + 1, *packing.pack(self.step(i, packing.unpack(vectors), self.homes))]

            _, (count, *vectors) = control.repeat(
                lambda i, count, goes_on, *_: goes_on,
                step,
                [constant(0), *packing.pack(state)],
                self.polling_work(),
            )
            return count, packing.unpack(vectors)
        length = self.context.size(nest.length)
        return length, self.one_by_one(0, length, state, self.homes, self.polling_work())

    def run(self) -> list[Any]:
        if self.nest.is_independent:
            length, state = None, run_independent(self)
        else:
            length, state = self._in_order()
        lengths = state[len(self.initial) :]
        return [
            *map(_scalar, [length] * (self.nest.length is None) + lengths),
            *self._carries(state, self.homes),
            *(x.view(length) if isinstance(x, _Growing) else x for x in self.stacked),
            *(x.view(total) for x, total in zip(self.joined, lengths, strict=True)),
        ]


def lower_nest(context: Context, lower_program: LowerProgram) -> list[Any]:
    return Steps(context, lower_program).run()
