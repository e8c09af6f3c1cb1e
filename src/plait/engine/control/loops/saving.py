"""Reverse mode through a loop: what the forward loop saves, and how the linear loop reads it.

The forward loop counts its steps and saves its carries. The linear loop has that length and no
predicate, and recomputes each step. So inner loops and sizes may vary from step to step.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

from plait.engine import tuning
from plait.engine.base.lists import cut, merge, separate
from plait.engine.base.state import using
from plait.engine.control.loops.flags import settled, to_all_results
from plait.engine.control.loops.journal import (
    chain_of_writes,
    is_worth_a_journal,
    read_journal,
    rewritten,
    written,
)
from plait.engine.control.loops.staging import Outcome
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment, run
from plait.engine.core.primitive import not_linear
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import EAGER, Recording, dim_of
from plait.engine.ir import Equation, Var
from plait.engine.ir.types import estimate
from plait.engine.primitives.arithmetic import add
from plait.engine.primitives.reductions import Cumulative, reduce_sum
from plait.engine.primitives.shapes import reshape, zeros
from plait.engine.primitives.slices import UpdateSlice, axis_window, slice_axis
from plait.engine.transforms.halves import (
    Halves,
    Policy,
    Unzipped,
    is_read,
    save_costly,
)


def _saving_policy(body: Unzipped, captured: int, carries: Sequence[Var]) -> Policy:
    """Save what is costly, and what is read from a large carry that is updated in part."""
    varying, buffers = set(body.inputs[captured:]), set()
    versions: dict[Any, Var] = {
        var: var for var in carries if var.type.estimated_size > tuning.LARGEST_SAVED_READ
    }
    for equation in body.equations:
        operation = equation.operation
        if operation.has_effects or not varying.isdisjoint(equation.uses):
            varying.update(equation.results)
        if operation.updates_in_place or operation.subprograms:
            for old in equation.operands[: 1 if operation.updates_in_place else None]:
                for new in equation.results if old in versions else ():
                    if new.type == old.type:
                        versions[new] = versions[old]
                        buffers.add(versions[new])

    def saves(equation: Equation, needed: list[Var]) -> bool:
        if varying.isdisjoint(needed):
            return is_read(equation) and save_costly(equation, needed)
        if save_costly(equation, needed):
            return True
        sources = [x.type.estimated_size for x in equation.operands if versions.get(x) in buffers]
        if not sources or not (is_read(equation) or equation.operation.subprograms):
            return False
        skipped = 0 if is_read(equation) else 1  # An inner loop stacks what its steps have read.
        return all(
            var not in versions and 4 * estimate(var.type.shape[skipped:]) <= max(sources)
            for var in needed
        )

    return saves


def _offsets(lengths: Array, reverse: bool) -> Array:
    """Where each step's piece starts, among pieces that are joined in the order of execution."""
    return Cumulative(add, reverse)(lengths) - lengths


def _with_piece_lengths(primitive: Any) -> Any:
    """The body of a loop with one more stacked output for each joined one: its length."""
    if not primitive.joined:
        return primitive.body
    with using(Recording(EAGER, embed=True)) as recording:
        outputs = run(primitive.body, recording.new_inputs_like(primitive.body.inputs, {}))
        carries, stacked, joined = primitive.output_parts(outputs)
        lengths = [size_array(piece.type.shape[0]) for piece in joined]
        return recording.finish([*carries, *stacked, *lengths, *joined])[0]


class _SplitLoop:
    def __init__(self, primitive: Any, flags: Sequence[bool], operands: Sequence[Array]) -> None:
        self.primitive = primitive
        by_captured, by_carries, by_rows = primitive.operand_parts(flags)
        program, attempts = _with_piece_lengths(primitive), []

        def attempt(carries: list[bool]) -> list[bool]:
            attempts.append(Unzipped(program, [*by_captured, False, *carries, *by_rows]))
            return attempts[-1].linear_outputs[: primitive.carried]

        by_carries = settled(primitive, "linear", flags, attempt, to_all_results)
        if primitive.length is None and by_carries[0]:
            raise not_linear(primitive)
        body = attempts[-1]
        self.flags = [by_carries, *primitive.output_parts(body.linear_outputs)[1:]]
        parts = zip(
            (by_captured, by_carries, by_rows), primitive.operand_parts(operands), strict=True
        )
        self.known, self.linear = zip(*(separate(*part) for part in parts), strict=True)
        shared, _, carried, _ = cut(body.inputs, len(self.known[0]), 1, len(self.known[1]))
        policy = _saving_policy(body, len(shared), carried)
        self.halves: Halves = body.divide(
            [flag for part in self.flags for flag in part], policy, transient=carried
        )
        self.journals: dict[Var, list[Equation]] = {}
        self.journal_starts: list[Array] = []
        for var, end, start in zip(carried, self.halves.known.outputs, self.known[1], strict=False):
            chain = chain_of_writes(self.halves.known, var, end) if var in self.halves.saved else []
            if is_worth_a_journal(chain, shared):
                self.journals[var] = chain
                self.journal_starts.append(start)
        self.saved = [var for var in self.halves.saved if var not in self.journals]
        # A value whose size may vary is saved flat, with the pieces of all steps joined.
        self.ragged = [not set(var.type.variables) <= set(shared) for var in self.saved]
        self._index_counts: list[list[int]] = []

    def run_known(self) -> tuple[Outcome, list[Array], list[Array]]:
        """The known outputs, the arrays that hold a row of saved values a step, and flat ones."""
        captured, carries, rows = self.known
        counts = [flags.count(False) for flags in self.flags]

        def step(index: Array, current: list[Array], row: list[Array]) -> Any:
            values = Environment(self.halves.known.inputs, [*captured, index, *current, *row])
            values.run(self.halves.known.equations)
            following, stacked, joined, _ = cut(
                map(values.read, self.halves.known.outputs), *counts
            )
            regular, ragged = separate(self.ragged, list(map(values.read, self.saved)))
            writes = [[written(e, values) for e in chain] for chain in self.journals.values()]
            self._index_counts = [[len(write.indices) for write in chain] for chain in writes]
            entries = [x for chain in writes for w in chain for x in (w.values, *w.indices)]
            lengths = [size_array(x.type.size) for x in ragged]
            flat = [reshape(x, [x.type.size]) for x in ragged]
            return following, stacked + lengths + regular + entries, joined + flat

        outcome = self.primitive.restaged(step, self.primitive.length, carries, rows).run(
            carries, rows
        )
        stacked, lengths, regular = cut(outcome.stacked, counts[1], sum(self.ragged))
        joined, flat = cut(outcome.joined, counts[2])
        starts = [_offsets(x, self.primitive.reverse) for x in lengths]
        return outcome._replace(stacked=stacked, joined=joined), starts + regular, flat

    def restore(
        self, at_hand: list[Array], row: list[Array], flat: list[Array], arrays: list[Array]
    ) -> tuple[list[Array], list[Array]]:
        """One step's saved values, and the journalled `arrays` after that step."""
        environment = Environment(self.halves.linear.inputs[: len(at_hand)], at_hand)
        starts, regular, journal = cut(row, sum(self.ragged), self.ragged.count(False))
        sources = merge(self.ragged, regular, zip(flat, starts, strict=True))
        for var, source in zip(self.saved, sources, strict=True):
            if isinstance(source, tuple):
                type = environment.type(var.type)
                source = reshape(slice_axis(source[0], 0, dim_of(source[1]), type.size), type.shape)
            environment.bind([var], [source])
        environment.bind(self.journals, arrays)
        writes = read_journal(journal, self._index_counts)
        return list(map(environment.read, self.halves.saved)), list(map(rewritten, arrays, writes))


def split_loop(primitive: Any, trace: Any, operands: Sequence[Array]) -> list[Array]:
    """Run the known part of a loop in the trace below `trace`, and record the linear part."""
    halves = _SplitLoop(primitive, list(map(trace.is_linear, operands)), operands)
    (captured, _, known_rows), (linear_captured, carries, linear_rows) = halves.known, halves.linear
    by_carries, by_stacked, by_joined = halves.flags
    with using(trace.parent):
        known, saved_rows, flat = halves.run_known()
        stacked, lengths = cut(known.stacked, len(known.stacked) - primitive.joined)
        # Linear pieces are written into a buffer, now that their places are known.
        lengths = list(compress(lengths, by_joined))
        starts = [_offsets(x, primitive.reverse) for x in lengths]
        sizes = Environment()
        sizes.values.update(
            zip(primitive.body.inputs[: primitive.captured], operands, strict=False)
        )
        pieces = compress(primitive.output_parts(primitive.body.outputs)[2], by_joined)
        buffers = [
            zeros(sizes.type(piece.type.row()).stacked(dim_of(reduce_sum(x, [0]))))
            for piece, x in zip(pieces, lengths, strict=True)
        ]

    def step(index: Array, current: list[Array], row: list[Array]) -> Any:
        values, arrays, targets = cut(current, len(carries), len(halves.journals))
        xs, saved, places, dxs = cut(row, len(known_rows), len(saved_rows), len(starts))
        at_hand = [*captured, index, *xs]
        saved, arrays = halves.restore(at_hand, saved, flat, arrays)
        inputs = [*at_hand, *saved, *linear_captured, *values, *dxs]
        values, ys, parts = cut(run(halves.halves.linear, inputs), len(carries), sum(by_stacked))
        values += arrays
        for target, part, place in zip(targets, parts, places, strict=True):
            window = axis_window(target.type.shape, 0, dim_of(place), part.type.shape[0])
            values.append(UpdateSlice(*window)(target, part))
        return values, ys, ()

    rows = [*known_rows, *saved_rows, *starts, *linear_rows]
    initial = [*carries, *halves.journal_starts, *buffers]
    with using(trace):
        staged = primitive.restaged(step, known.length, initial, rows)
        linear = staged.run(initial, rows, via=trace.record)
    final, _, joined = cut(linear.carries, len(carries), len(halves.journals))
    outcome = Outcome(
        known.length,
        merge(by_carries, known.carries, final),
        merge(by_stacked[: len(by_stacked) - primitive.joined], stacked, linear.stacked),
        merge(by_joined, known.joined, joined),
    )
    with using(trace.parent):
        return primitive.results_of(outcome)
