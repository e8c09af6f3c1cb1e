"""Code for `Cond`."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from plait.engine.compiler.analysis.placement import shared_origin, shortens_an_input
from plait.engine.compiler.lowering.frames import (
    OWN_BLOCK,
    Context,
    LowerProgram,
    as_whole_block,
    borrowed,
    deliver,
    lent,
    take_blocks,
    temporaries,
)
from plait.engine.compiler.lowering.packing import Packing
from plait.engine.ir import ArrayType, substitute
from plait.engine.kernel import control, memory
from plait.engine.kernel.views import Buffer, Slot, View


def flat(arrays: Sequence[Any]) -> list[Any]:
    return [x for array in arrays for x in memory.in_registers(array).flat]


def unflat(scalars: Iterator[Any], type: ArrayType) -> np.ndarray:
    return memory.tabulate(type.shape, lambda _: next(scalars))  # type: ignore[arg-type]


def view_of_block(slot: Slot, shape: Sequence[Any], dtype: np.dtype) -> View:
    return View(Buffer(slot, writable=True), slot.read()[0], dtype, shape)


def hand_over(targets: Sequence[Slot], sources: Sequence[Slot]) -> None:
    """Move each source's block to its target, which is then in use, as the source is no longer."""
    memory.move_blocks(targets, sources)
    for slot in sources:
        slot.release()
    for slot in targets:
        del slot.function.free_slots[slot]


class _Branching:
    """Results are in registers, in memory that all branches write, or in a block of their own."""

    def __init__(self, context: Context, lower_program: LowerProgram) -> None:
        self.context, self.cond = context, context.equation.operation
        self.lower_program = lower_program
        self.small: list[int] = []
        self.homes: dict[int, View] = {}
        self.slots: dict[int, Slot] = {}
        self.updated: dict[int, int] = {}  # For an input that branches update in place, the result.
        for k, var in enumerate(context.equation.results):
            if var.type.is_small:
                self.small.append(k)
            elif not context.frame.knows_shape(var) or (
                var.type.variables and shortens_an_input(self.cond, k)
            ):
                self.slots[k] = memory.take_slot()
            elif (origin := shared_origin(self.cond, k)) is None or origin in self.updated:
                self.homes[k] = context.new_result(k)
            else:
                self.homes[k], self.updated[origin] = context.claim(1 + origin, k), k
        self.packing = Packing([context.result_types[k] for k in self.small])
        # A block that an operand no longer needs waits in a result's slot, for a branch to extend.
        self.given: dict[int, tuple[int, View]] = {}
        for k, position in zip(self.slots, self._spare_blocks(), strict=False):
            self.slots[k].release()
            value = as_whole_block(context.value(1 + position))
            (self.slots[k],), self.given[position] = take_blocks([value], [value.dtype]), (k, value)

    def _spare_blocks(self) -> Iterator[int]:
        for k, type in enumerate(self.context.operand_types[1:]):
            is_free = type.variables and k not in self.updated
            if is_free and self.context.value(1 + k).starts_its_block and self.context.owns(1 + k):
                yield k

    def _input(self, k: int, homes: dict[int, View]) -> Any:
        if k in self.given:
            result, value = self.given[k]
            return view_of_block(self.slots[result], value.shape, value.dtype)
        return homes[self.updated[k]] if k in self.updated else borrowed(self.context.value(1 + k))

    def _run(self, number: int) -> list[Any]:
        context, program = self.context, self.cond.branches[number]
        homes = {k: lent(home) for k, home in self.homes.items()}
        inputs = [self._input(k, homes) for k in range(len(program.inputs))]
        free = {k: home for k, home in homes.items() if k not in self.updated.values()}
        wanted = [
            OWN_BLOCK if k in self.slots else free.get(k) for k in range(len(program.outputs))
        ]
        with temporaries():
            frame = self.lower_program(program, inputs, wanted)
            outputs = frame.outputs()
            scalars, blocks = (
                flat([outputs[k] for k in self.small]),
                [as_whole_block(outputs[k]) for k in self.slots],
            )
            deliver(list(homes.values()), [outputs[k] for k in homes], blocks)
            sources = take_blocks(blocks, [context.result_types[k].dtype for k in self.slots])
            frame.close()
        for slot in self.slots.values():
            slot.release()
        hand_over(list(self.slots.values()), sources)
        return self.packing.pack(scalars)

    def _choose(self, index: Any, low: int, high: int) -> list[Any]:
        if high - low == 1:
            return self._run(low)
        middle = (low + high) // 2
        return control.branch(
            index < middle,
            lambda: self._choose(index, low, middle),
            lambda: self._choose(index, middle, high),
        )

    def results(self) -> list[Any]:
        context, variables = self.context, self.context.equation.results
        vectors = self._choose(context.registers(0)[()], 0, len(self.cond.branches))
        scalars = iter(self.packing.unpack(vectors))
        results: dict[int, Any] = {k: unflat(scalars, variables[k].type) for k in self.small}
        known = ChainMap({variables[k]: results[k] for k in self.small}, context.frame.values)
        for k, slot in self.slots.items():
            type = variables[k].type
            shape = [substitute(dim, lambda var: known[var][()]) for dim in type.shape]
            results[k] = view_of_block(slot, shape, type.dtype)
        return [(self.homes if k in self.homes else results)[k] for k in range(len(variables))]


def lower_cond(context: Context, lower_program: LowerProgram) -> list[Any]:
    return _Branching(context, lower_program).results()
