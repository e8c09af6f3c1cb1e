"""Reverse mode through a loop: what the forward loop saves, and how the linear loop reads it.

The forward loop counts its steps and saves its carries. The linear loop has that length and no
predicate, and recomputes each step. So inner loops and sizes may vary from step to step.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

from plait.engine import tuning
from plait.engine.base.config import config
from plait.engine.base.lists import cut, merge, positions, separate
from plait.engine.base.state import using
from plait.engine.control.loops.blocks import Blocks, Bytes
from plait.engine.control.loops.budget import Saved, bytes_of, in_units
from plait.engine.control.loops.checkpoints import Filling, turn_of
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
from plait.engine.core.sizes import conform, size_array
from plait.engine.core.traces import EAGER, Recording, dim_of
from plait.engine.ir import ArrayType, Dim, Equation, Program, Size, Var, substitute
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
    save_nothing,
)


def _may_be_next_version(new: ArrayType, old: ArrayType) -> bool:
    is_resized = bool(new.variables and old.variables) and new.ndim == old.ndim
    return new == old or (is_resized and new.dtype == old.dtype)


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
                    if _may_be_next_version(new.type, old.type):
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


def _is_kept_beside_checkpoints(equation: Equation) -> bool:
    """A pure callback with large results is called again, or no budget could be met."""
    size = sum(var.type.estimated_size for var in equation.results)
    is_light = equation.operation.calls_python and size <= tuning.LARGEST_SAVED_READ
    return equation.operation.has_effects or is_light


def _with_lengths(primitive: Any, holders: Sequence[int]) -> Program:
    """The body of a loop that also stacks the next `holders`, and the length of each piece."""
    if not (primitive.joined or holders):
        return primitive.body
    with using(Recording(EAGER, embed=True)) as recording:
        outputs = run(primitive.body, recording.new_inputs_like(primitive.body.inputs, {}))
        carries, stacked, joined = primitive.output_parts(outputs)
        lengths = [carries[k] for k in holders] + [size_array(x.type.shape[0]) for x in joined]
        return recording.finish([*carries, *stacked, *lengths, *joined])[0]


class _Kept(NamedTuple):
    """What the forward loop leaves: arrays with a row a step, flat ones, and checkpoints."""

    rows: list[Array]
    flat: list[Array]
    table: list[Array]


class _SplitLoop:
    """A loop's step in two halves, and how each value that passes between them gets there.

    Such a value is `saved` at each step, follows one of the `journals`, or is a carry that is
    `recalled` from checkpoints.
    """

    def __init__(self, primitive: Any, flags: Sequence[bool], operands: Sequence[Array]) -> None:
        self.primitive = primitive
        self.derived = primitive.replace(keeping=primitive.keeping._replace(is_derived=True))
        self.holders = sorted({size for _, _, size in primitive.sized})
        by_captured, by_carries, by_rows = primitive.operand_parts(flags)
        program, attempts = _with_lengths(primitive, self.holders), []

        def attempt(carries: list[bool]) -> list[bool]:
            attempts.append(Unzipped(program, [*by_captured, False, *carries, *by_rows]))
            return attempts[-1].linear_outputs[: primitive.carried]

        by_carries = settled(primitive, "linear", flags, attempt, to_all_results)
        if (primitive.length is None and by_carries[0]) or any(by_carries[k] for k in self.holders):
            raise not_linear(primitive)
        body = attempts[-1]
        self.flags = [by_carries, *primitive.output_parts(body.linear_outputs)[1:]]
        parts = zip(
            (by_captured, by_carries, by_rows), primitive.operand_parts(operands), strict=True
        )
        self.known, self.linear = zip(*(separate(*part) for part in parts), strict=True)
        self.known_places = positions(not flag for flag in by_carries)
        self.shared, _, self.carried, _ = cut(
            body.inputs, len(self.known[0]), 1, len(self.known[1])
        )
        originals = separate([*by_captured, False, *by_carries, *by_rows], primitive.body.inputs)[0]
        self._originals = dict(zip(body.inputs, originals, strict=True))
        self.halves = self._divided(body)
        self.journals = self._journals()
        self.recalled = self._recalled()
        elsewhere = {*self.journals, *(self.carried[k] for k in self.recalled)}
        self.saved = [var for var in self.halves.saved if var not in elsewhere]
        # A value whose size may vary is saved flat, with the pieces of all steps joined.
        self.ragged = [not set(var.type.variables) <= set(self.shared) for var in self.saved]
        self._index_counts: list[list[int]] = []

    # What is kept, and how

    @property
    def _keeps_checkpoints(self) -> bool:
        return self.primitive.keeping.kind == "checkpoints"

    def _divided(self, body: Unzipped) -> Halves:
        outputs = [flag for part in self.flags for flag in part]
        if self._keeps_checkpoints:
            is_kept = _is_kept_beside_checkpoints
            return body.divide(outputs, save_nothing, self.carried, is_kept, advances=True)
        policy = _saving_policy(body, len(self.shared), self.carried)
        return body.divide(outputs, policy, self.carried)

    def _journals(self) -> dict[Var, list[Equation]]:
        known, found = self.halves.known, {}
        for var, end in zip(self.carried, known.outputs, strict=False):
            is_fixed = set(var.type.variables) <= set(self.shared)
            chain = chain_of_writes(known, var, end) if var in self.halves.saved else []
            if is_fixed and not self._keeps_checkpoints and is_worth_a_journal(chain, self.shared):
                found[var] = chain
        return found

    def _recalled(self) -> list[int]:
        """The known carries that need a table, since those of all steps may not fit."""
        needed = positions(var in self.halves.saved for var in self.carried)
        each = bytes_of(self.carried[k] for k in needed)
        return needed if self.primitive.keeping.needs_table(self.primitive.length, each) else []

    def _in_sizes_of_body(self, count: Dim) -> Dim:
        """A size that only the step itself works out has to be guessed."""
        given = {*self.primitive.body.inputs[: self.primitive.captured]}
        given.update(self.primitive.carry_inputs[k] for k in self.holders)

        def translated(var: Var) -> Dim:
            original: Any = self._originals.get(var)
            return Size.of(original) if original in given else tuning.ASSUMED_EXTENT

        return substitute(count, translated)

    def costs(self) -> Bytes:
        writes = [x for chain in self.journals.values() for e in chain for x in e.operands[1:]]
        counts = bytes_of([*self.saved, *writes]), bytes_of(self.carried)
        return Bytes(*map(self._in_sizes_of_body, counts))

    def _summary(self) -> Saved | None:
        length, (kind, allowance, _) = self.primitive.length, self.primitive.keeping
        count = bytes_of(self.carried[k] for k in self.recalled) or self.costs().step
        each, size = substitute(count, lambda _: tuning.ASSUMED_EXTENT), in_units(count)
        if self.recalled:
            schedule = f"checkpoints of {size} in {in_units(allowance)}, on a binomial schedule"
            return Saved(2 * allowance, each, schedule)
        if count == 0:
            return None
        steps = length if isinstance(length, int) else tuning.ASSUMED_EXTENT
        how_many = length if isinstance(length, int) else "all"
        if kind == "checkpoints":
            return Saved(2 * steps * each, each, f"{how_many} checkpoints of {size}")
        if kind == "steps":
            total = min(config.checkpoint_budget, tuning.ASSUMED_SAVED_STEPS * each)
            return Saved(total, each, f"one block of steps of {size}")
        return Saved(steps * each, each, f"{how_many} steps of {size}")

    # The forward loop

    def _known_step(self, index: Array, current: list[Array], row: list[Array]) -> Any:
        known = self.halves.known
        values = Environment(known.inputs, [*self.known[0], index, *current, *row])
        values.run(known.equations)
        counts = [flags.count(False) for flags in self.flags]
        following, stacked, joined, _ = cut(map(values.read, known.outputs), *counts)
        regular, ragged = separate(self.ragged, list(map(values.read, self.saved)))
        writes = [[written(e, values) for e in chain] for chain in self.journals.values()]
        self._index_counts = [[len(write.indices) for write in chain] for chain in writes]
        entries = [x for chain in writes for w in chain for x in (w.values, *w.indices)]
        lengths = [size_array(x.type.size) for x in ragged]
        flat = [reshape(x, [x.type.size]) for x in ragged]
        return following, stacked + lengths + regular + entries, joined + flat

    def _run_filling(self, forward: Any) -> tuple[Outcome, list[Array]]:
        """The forward loop, with a table of checkpoints among its carries."""
        _, carries, rows = self.known
        state = [carries[k] for k in self.recalled]
        sized = forward.sized_for(state, [self.known_places[k] for k in self.recalled])
        filling = Filling(state, sized, forward.keeping.allowance)

        def step(index: Array, current: list[Array], row: list[Array]) -> Any:
            values, table = cut(current, len(carries))
            table = filling.after(
                table, turn_of(forward, index), [values[k] for k in self.recalled]
            )
            following, stacked, joined = self._known_step(index, values, row)
            return following + table, stacked, joined

        empty, growing = filling.initial(len(carries))
        staged = forward.restaged(
            step, forward.length, carries + empty, rows, self.known_places, growing
        )
        outcome = staged.run(carries + empty, rows)
        final, filled = cut(outcome.carries, len(carries))
        turns, arrays = filling.table(filled)
        return outcome._replace(carries=final), [turns, *arrays]

    def run_known(self) -> tuple[Outcome, _Kept]:
        _, carries, rows = self.known
        forward = self.derived.replace(saved=self._summary() or self.primitive.saved)
        if self.recalled:
            outcome, table = self._run_filling(forward)
        else:
            like = self.known_places
            staged = forward.restaged(self._known_step, forward.length, carries, rows, like)
            outcome, table = staged.run(carries, rows), []
        counts = [flags.count(False) for flags in self.flags]
        stacked, lengths, regular = cut(outcome.stacked, counts[1], sum(self.ragged))
        joined, flat = cut(outcome.joined, counts[2])
        starts = [_offsets(x, self.primitive.reverse) for x in lengths]
        return outcome._replace(stacked=stacked, joined=joined), _Kept(
            starts + regular, flat, table
        )

    # The linear loop

    def restore(
        self, at_hand: list[Array], row: list[Array], flat: list[Array], carried: list[Array]
    ) -> tuple[list[Array], list[Array]]:
        """One step's saved values, and the journalled arrays after that step.

        `carried` has the recalled carries, or else the journalled ones.
        """
        environment = Environment(self.halves.linear.inputs[: len(at_hand)], at_hand)
        starts, regular, journal = cut(row, sum(self.ragged), self.ragged.count(False))
        environment.bind([*(self.carried[k] for k in self.recalled), *self.journals], carried)
        sources = merge(self.ragged, regular, zip(flat, starts, strict=True))
        for var, source in zip(self.saved, sources, strict=True):
            if isinstance(source, tuple):
                type = environment.type(var.type)
                source = reshape(slice_axis(source[0], 0, dim_of(source[1]), type.size), type.shape)
            environment.bind([var], [source])
        writes = read_journal(journal, self._index_counts)
        return list(map(environment.read, self.halves.saved)), list(map(rewritten, carried, writes))


class _LinearLoop:
    """Its carries are a table, known values, sizes, the linear carries, and buffers for pieces.

    The known values are the recalled or the journalled carries.
    """

    def __init__(self, split: _SplitLoop, operands: Sequence[Array]) -> None:
        self.split, primitive = split, split.primitive
        self.known, self.kept = split.run_known()
        added = len(split.holders) + primitive.joined
        self.stacked, sizes, lengths = cut(
            self.known.stacked, len(self.known.stacked) - added, len(split.holders)
        )
        self.linear_places = positions(split.flags[0])
        self.sized = [axis for axis in primitive.sized if split.flags[0][axis.result]]
        self.holders = sorted({size for _, _, size in self.sized})
        next_sizes = [sizes[split.holders.index(k)] for k in self.holders]
        # Linear pieces are written into a buffer, now that their places are known.
        lengths = list(compress(lengths, split.flags[2]))
        outer = Environment()
        outer.values.update(
            zip(primitive.body.inputs[: primitive.captured], operands, strict=False)
        )
        pieces = compress(primitive.output_parts(primitive.body.outputs)[2], split.flags[2])
        buffers = [
            zeros(outer.type(piece.type.row()).stacked(dim_of(reduce_sum(x, [0]))))
            for piece, x in zip(pieces, lengths, strict=True)
        ]
        starts = [_offsets(x, primitive.reverse) for x in lengths]
        self.rows = [split.known[2], self.kept.rows, next_sizes, starts, split.linear[2]]
        followed = split.recalled or positions(var in split.journals for var in split.carried)
        self.followed_places = [split.known_places[k] for k in followed]
        initial = primitive.operand_parts(operands)[1]
        self.carries = [
            self.kept.table,
            *([initial[k] for k in part] for part in self._places()),
            buffers,
        ]

    def _places(self) -> list[list[int]]:
        """Which of the original carries its known values, sizes and linear carries are."""
        return [self.followed_places, self.holders, self.linear_places]

    def _step(self, index: Array, current: list[Array], row: list[Array]) -> Any:
        split = self.split
        table, followed, _, values, targets, _ = cut(current, *map(len, self.carries))
        xs, saved, sizes, places, dxs, _ = cut(row, *map(len, self.rows))
        at_hand = [*split.known[0], index, *xs]
        saved, journalled = split.restore(at_hand, saved, self.kept.flat, followed)
        outputs = run(split.halves.linear, [*at_hand, *saved, *split.linear[0], *values, *dxs])
        values, ys, parts, advanced = cut(outputs, *map(sum, split.flags))
        # With its next sizes in a row, the transpose finds them without running the step.
        for carry, axis, holder in self.sized:
            k = self.linear_places.index(carry)
            shape = list(values[k].type.shape)
            shape[axis] = dim_of(sizes[self.holders.index(holder)])
            values[k] = conform(values[k], tuple(shape))
        for target, part, place in zip(targets, parts, places, strict=True):
            window = axis_window(target.type.shape, 0, dim_of(place), part.type.shape[0])
            values.append(UpdateSlice(*window)(target, part))
        return [*table, *(advanced if split.recalled else journalled), *sizes, *values], ys, ()

    def _final_sizes(self, like: Sequence[int | None]) -> tuple[Dim | None, ...]:
        final = dict(zip(self.split.known_places, self.known.carries, strict=True))
        sizes = [dim_of(final[k]) if k in self.split.holders else None for k in like]  # type: ignore[index]
        return tuple(sizes) if self.split.holders else ()

    def record(self, trace: Any) -> Outcome:
        split, (by_carries, by_stacked, by_joined) = self.split, self.split.flags
        initial, rows = ([x for part in parts for x in part] for parts in (self.carries, self.rows))
        like: list[Any] = [None] * len(self.kept.table) + [k for p in self._places() for k in p]
        like += [None] * len(self.carries[-1])
        staged = split.derived.replace(saved=None).restaged(
            self._step, self.known.length, initial, rows, like
        )
        staged = staged.replace(
            final_sizes=self._final_sizes(like),
            recalled=len(self.kept.table) + len(split.recalled),
        )
        linear = staged.run(initial, rows, via=trace.record)
        *_, final, joined, _ = cut(linear.carries, *map(len, self.carries))
        count = len(by_stacked) - len(split.holders) - split.primitive.joined
        return Outcome(
            self.known.length,
            merge(by_carries, self.known.carries, final),
            merge(by_stacked[:count], self.stacked, linear.stacked),
            merge(by_joined, self.known.joined, joined),
        )


def split_loop(primitive: Any, trace: Any, operands: Sequence[Array]) -> list[Array]:
    """Run the known part of a loop in the trace below `trace`, and record the linear part."""
    split = _SplitLoop(primitive, list(map(trace.is_linear, operands)), operands)
    with using(trace):
        if (blocks := Blocks(primitive, operands, split.costs())).are_needed():
            return blocks.results()
    with using(trace.parent):
        linear = _LinearLoop(split, operands)
    with using(trace):
        outcome = linear.record(trace)
    with using(trace.parent):
        return primitive.results_of(outcome)
