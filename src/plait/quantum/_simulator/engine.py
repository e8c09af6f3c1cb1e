"""Generated code that takes a batch of states through the stages of a schedule.

A stage copies each block of the state into a buffer that fits the cache, applies its gates there,
and copies it back. The lanes of the buffer's vectors are spare qubits of one large state, or
several small states. All sizes are run-time values, so a few variants serve every circuit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from plait.engine import tuning
from plait.engine.ir import INDEX, Shape
from plait.engine.ir.types import estimate
from plait.engine.kernel import control
from plait.engine.kernel.scalars import Scalar, from_lanes, lesser, lift, quotient, real_dtype
from plait.engine.kernel.views import Buffer, View
from plait.quantum._simulator.kernels import Frame, Kernels, Row
from plait.quantum._simulator.planes import (
    MOST_TASKS,
    Planes,
    count_bits,
    deposit_bits,
    either,
    in_chunks,
    lowest_bit,
    next_subset,
    position_of,
)
from plait.quantum._simulator.routines import arguments_in, vector_bytes
from plait.quantum._simulator.rows import FLIPS, Layout
from plait.quantum._simulator.schedule import Fusion, Stages


class Variant(NamedTuple):
    """What the code depends on. `widest` bounds the arity of rows that are not diagonal."""

    real: np.dtype
    lanes: int
    across_batch: bool
    columns: int
    widest: int
    has_words: bool


class Settings(NamedTuple):
    """What the code is told at run time. The batch and each state are cut into so many tasks."""

    qubits: Any
    block_qubits: Any
    spare_size: Any
    stage_rows: Any
    stage_entries: Any
    batch_tasks: Any
    block_tasks: Any


def spare_qubits(layout: Layout, dtype: np.dtype) -> int:
    """How many qubits a state has beyond those that the lanes and the widest row take."""
    lanes = vector_bytes() // real_dtype(dtype).itemsize
    return layout.qubits - (lanes.bit_length() - 1) - max(layout.widest_span, 2)


def configure(
    layout: Layout, rows: Shape, entries: Shape, dtype: np.dtype, stores: bool, in_blocks: bool
) -> tuple[Variant, Settings]:
    """For operands of these shapes. A sweep `stores` states if it cannot undo the gates.

    A small state runs `in_blocks` only if asked to, which takes `spare_qubits` of at least 0.
    """
    qubits, real, columns = layout.qubits, real_dtype(dtype), estimate(rows[1:])
    gates, batch = estimate(rows[:1]), estimate(entries[:1])
    lanes = vector_bytes() // real.itemsize
    span, spare = max(layout.widest_span, 2), spare_qubits(layout, dtype)
    is_small = qubits <= tuning.LARGEST_SMALL_STATE + (batch >= lanes)
    across_batch = spare < 0 or (is_small and not in_blocks)
    widest, block_qubits, blocks = max(layout.widest_dense, 1 if across_batch else 2), qubits, 1
    if layout.has_words and not layout.is_unitary and layout.widest_dense > 1:
        widest = max(widest, 3)  # A doubled word has a parity and two flips.
    if not across_batch:
        room = tuning.STORED_STATE_BLOCK_BYTES if stores else tuning.STATE_BLOCK_BYTES
        fitting = (room // (lanes * dtype.itemsize)).bit_length() - 1
        block_qubits = min(max(fitting, span), spare + span)
        blocks = 2 ** (spare + span - block_qubits)
    elif batch == 1:
        lanes = 1
    is_large = qubits >= tuning.SMALLEST_THREADED_STATE
    threads_blocks = is_large and (batch < MOST_TASKS or blocks >= MOST_TASKS)
    block_tasks = min(blocks, MOST_TASKS) if threads_blocks else 1
    threads_batch = block_tasks == 1 and gates * batch << qubits >= tuning.AMPLITUDES_WORTH_THREADS
    settings = Settings(
        qubits,
        block_qubits,
        2**widest,
        tuning.STORED_STAGE_ROWS if stores else tuning.STAGE_ROWS,
        max(tuning.STAGE_ENTRIES, 2 * 4**widest, 2 ** (columns - FLIPS)),
        MOST_TASKS if threads_batch else 1,
        block_tasks,
    )
    has_words = layout.has_words or not across_batch
    return Variant(real, lanes, across_batch, columns, min(widest, 3), has_words), settings


class _Array(NamedTuple):
    """A dense matrix with a row for each state of the batch."""

    planes: Planes
    width: Any


class _Job(NamedTuple):
    """The states of the batch that run together: `count` of them, from `first` on."""

    first: Any
    count: Any
    lanes: int

    def part(self, array: _Array) -> Planes:
        return array.planes.after(self.first * array.width)

    def offsets(self, stride: Any) -> list[Any]:
        """Where each lane's row is. Lanes that are left over repeat the last."""
        return [lesser(lane, self.count - 1) * stride if lane else 0 for lane in range(self.lanes)]

    def in_lanes(self, array: _Array) -> Planes:
        source = self.part(array)
        if self.lanes == 1:
            return source
        planes = Planes.empty(array.width, source.real, self.lanes)
        offsets = self.offsets(array.width)
        planes.fill(array.width, lambda i: source.gather(i, offsets))
        return planes


class _Block(NamedTuple):
    """A block of a stage: the amplitudes that the `frame` reaches from `start + offsets[lane]`."""

    frame: Frame
    start: Any
    offsets: list[Any]

    def _each(self, state: Planes, visit: Callable[[Scalar, Any, list[Any]], None]) -> None:
        """Call `visit(i, at, offsets)`, where the lanes of element `i` are at `at + offsets`."""
        frame, distance = self.frame, tuning.PREFETCHED_VECTORS
        if (steps := frame.steps) is None:
            control.loop(frame.size, lambda i: visit(i, i, self.offsets))
            return

        def following(i: Scalar, at: Scalar) -> Scalar:
            return at ^ steps[position_of(lowest_bit(i + 1 | frame.size))]

        def step(i: Scalar, at: Scalar, ahead: Scalar) -> list[Scalar]:
            for offset in self.offsets[:: max(len(self.offsets) // 4, 1)]:
                state.prefetch(ahead ^ offset)
            visit(i, 0, [at ^ offset for offset in self.offsets])
            return [following(i, at), following(i + distance, ahead)]

        (ahead,) = control.loop(distance, lambda i, at: [following(i, at)], [self.start])
        control.loop(frame.size, step, [self.start, ahead])

    def read(self, state: Planes, buffer: Planes) -> None:
        self._each(state, lambda i, at, offsets: buffer.set(i, state.gather(at, offsets)))

    def write(self, state: Planes, buffer: Planes) -> None:
        self._each(state, lambda i, at, offsets: state.scatter(at, offsets, buffer.get(i)))


def _for_both(action: Callable[..., None], *pairs: Sequence[Planes]) -> None:
    """`action` on the first of each pair and then on the second, in one copy of the code."""
    control.loop(2, lambda which: action(*(either(which, pair) for pair in pairs)))


class Engine:
    """The arrays are the rows, the entries, the initial states, and then those of each method.

    The integers are the numbers of rows, states, entries and initial amplitudes, then `Settings`.
    """

    def __init__(self, variant: Variant, cells: Scalar) -> None:
        self.variant, self.real = variant, variant.real
        integers, pointers = arguments_in(cells)
        count, self.batch, entry_count, given = islice(integers, 4)
        self.settings = settings = Settings(*islice(integers, len(Settings._fields)))
        self.size, self.block_size = 1 << settings.qubits, 1 << settings.block_qubits
        table = View(Buffer(), next(pointers), INDEX, [count, variant.columns])
        self.arrays = (Planes(x, self.real, 1) for x in pointers)
        entries, initial = islice(self.arrays, 2)
        self.entries, self.initial = _Array(entries, entry_count), _Array(initial, given)
        self.fusion: Any = None
        if not variant.across_batch:
            self.fusion = Fusion(table, settings.qubits, entry_count)
            table, count = self.fusion.table, self.fusion.count
        limits = settings.stage_rows, settings.stage_entries
        sizes = settings.qubits, settings.block_qubits
        self.stages = Stages(table, count, *sizes, limits, in_blocks=not variant.across_batch)

    def _each_job(self, run: Callable[[_Job], None]) -> None:
        lanes = self.variant.lanes if self.variant.across_batch else 1

        def one(number: Scalar) -> None:
            first = number * lanes
            run(_Job(first, lesser(lanes, self.batch - first) if lanes > 1 else 1, lanes))

        def chunk(_: Scalar, first: Scalar, length: Scalar) -> None:
            control.loop(length, lambda k: one(first + k))

        in_chunks(quotient(self.batch + (lanes - 1), lanes), self.settings.batch_tasks, chunk)

    def _each_block(
        self, job: _Job, stage: Any, buffers: Any, visit: Callable[..., None], in_place: bool = True
    ) -> None:
        """Call `visit(task, block, kernels, scratch)`, where `scratch` holds `buffers` blocks.

        Work `in_place` skips the blocks that no gate has reached yet, as they are still zero.
        """
        lanes, room = self.variant.lanes, buffers * self.block_size

        def prepare() -> tuple[Kernels, Planes]:
            scratch = Planes.empty(room + self.settings.spare_size, self.real, lanes)
            widest, has_words = self.variant.widest, self.variant.has_words
            return Kernels(scratch.after(room), widest, True, has_words), scratch

        if self.variant.across_batch:
            whole = _Block(Frame(None, self.size), 0, job.offsets(self.size))
            return visit(0, whole, *prepare())
        bits, steps = self.stages.bits[stage], self.stages.steps.at(stage)
        outer, offsets = ~bits & (self.size - 1), [lift(0)]
        while len(offsets) < lanes:
            offsets += [offset + lowest_bit(outer) for offset in offsets]
            outer = outer & (outer - 1)
        if in_place:
            outer = outer & (self.stages.reached[stage] | (self.initial.width - 1))

        def chunk(task: Scalar, first: Scalar, length: Scalar) -> None:
            tools = prepare()

            def step(_: Scalar, start: Scalar) -> list[Scalar]:
                frame = Frame(bits, self.block_size, 0, from_lanes(offsets) | start, steps)
                visit(task, _Block(frame, start, offsets), *tools)
                return [next_subset(start, outer)]

            control.loop(length, step, [deposit_bits(first, outer)], work=tuning.WORK_BETWEEN_POLLS)

        in_chunks(1 << count_bits(outer), self.settings.block_tasks, chunk)

    def _each_stage(self, visit: Callable[[Scalar], None], reverse: bool = False) -> None:
        count = self.stages.count
        control.loop(
            count, lambda k: visit(count - 1 - k if reverse else k), work=tuning.STAGE_ENTRIES
        )

    def _start(self, job: _Job, source: Planes, states: Planes) -> None:
        """Copy the job's initial amplitudes to `states`, and fill up with zeros."""
        given = self.initial.width

        def one(k: Scalar) -> None:
            states.after(k * self.size).fill(given, source.after(k * given).get)
            rest = states.after(k * self.size + given)
            tasks = self.settings.block_tasks
            in_chunks(self.size - given, tasks, lambda _, at, count: rest.after(at).clear(count))

        control.loop(job.count, one)

    def _pool(self, job: _Job, keep_factors: bool = False) -> tuple[Planes, Any]:
        own = job.in_lanes(self.entries)
        return self.fusion.multiply(own, keep_factors) if self.fusion else (own, None)

    def _advance(self, job: _Job, stage: Any, pool: Planes, source: Planes, target: Planes) -> None:
        def visit(_: Scalar, block: _Block, kernels: Kernels, state: Planes) -> None:
            block.read(source, state)
            self.stages.rows(stage, lambda _, row, __: kernels.apply(block.frame, row, pool, state))
            block.write(target, state)

        self._each_block(job, stage, 1, visit, in_place=source is target)

    def evolve(self) -> None:
        """The further array is the result."""
        result = _Array(next(self.arrays), self.size)

        def run(job: _Job) -> None:
            states, (pool, _) = job.part(result), self._pool(job)
            self._start(job, job.part(self.initial), states)
            self._each_stage(lambda stage: self._advance(job, stage, pool, states, states))

        self._each_job(run)

    def tangent(self) -> None:
        """The further arrays are the tangents of the entries, the initial states and the result."""
        widths = self.entries.width, self.initial.width, self.size
        entry_slopes, initial_slopes, result = map(_Array, islice(self.arrays, 3), widths)

        def run(job: _Job) -> None:
            pools = [job.in_lanes(self.entries), job.in_lanes(entry_slopes)]
            pools = self.fusion.multiply_with_tangents(*pools) if self.fusion else pools
            states = [Planes.empty(job.lanes * self.size, self.real, 1), job.part(result)]
            sources = [job.part(self.initial), job.part(initial_slopes)]
            _for_both(lambda source, state: self._start(job, source, state), sources, states)

            def advance(stage: Scalar) -> None:
                def visit(_: Scalar, block: _Block, kernels: Kernels, scratch: Planes) -> None:
                    pair = [scratch, scratch.after(self.block_size)]

                    def step(_: Scalar, row: Row, __: Scalar) -> None:
                        kernels.apply_with_tangent(block.frame, row, pools, pair)

                    _for_both(block.read, states, pair)
                    self.stages.rows(stage, step)
                    _for_both(block.write, states, pair)

                self._each_block(job, stage, 2, visit)

            self._each_stage(advance)

        self._each_job(run)

    def sweep(self, is_unitary: bool) -> None:
        """The further arrays are the final states and their cotangents, which are overwritten,
        and the cotangents of the entries."""
        widths = self.size, self.size, self.entries.width
        final, cotangents, result = map(_Array, islice(self.arrays, 3), widths)

        def run(job: _Job) -> None:
            pool, factors = self._pool(job, keep_factors=True)
            count = self.fusion.pool_size if self.fusion else result.width
            totals = Planes.empty(count, self.real, job.lanes)
            totals.clear(count)
            states = job.part(final) if is_unitary else self._stage_inputs(job, pool)
            self._sweep_stages(job, is_unitary, pool, [job.part(cotangents), states], totals)
            if self.fusion:
                self.fusion.distribute(pool, factors, totals)
            target, offsets = job.part(result), job.offsets(result.width)
            control.loop(result.width, lambda i: target.scatter(i, offsets, totals.get(i)))

        self._each_job(run)

    def _stage_inputs(self, job: _Job, pool: Planes) -> Planes:
        """The states before each stage, one after another."""
        stride = job.lanes * self.size
        states = Planes.empty((self.stages.count + 1) * stride, self.real, 1)
        self._start(job, job.part(self.initial), states)

        def advance(stage: Scalar) -> None:
            source = states.after(stage * stride)
            self._advance(job, stage, pool, source, source.after(stride))

        self._each_stage(advance)
        return states

    def _sweep_stages(
        self, job: _Job, is_unitary: bool, pool: Planes, pair: Sequence[Planes], totals: Planes
    ) -> None:
        """Take a `pair` of cotangents and states backwards. Each task has sums of its own."""
        stages, tasks = self.stages, self.settings.block_tasks
        partial = Planes.empty(tasks * self.settings.stage_entries, self.real, job.lanes)

        def share(task: Any) -> Planes:
            return partial.after(task * self.settings.stage_entries)

        def go_back(stage: Scalar) -> None:
            sources = [pair[0], pair[1].after(0 if is_unitary else stage * job.lanes * self.size)]

            def visit(task: Scalar, block: _Block, kernels: Kernels, later: Planes) -> None:
                frame, state = block.frame, later.after(self.block_size)

                def before(number: Any) -> Planes:
                    return state if is_unitary else state.after(number * self.block_size)

                def replay(number: Scalar, row: Row, _: Scalar) -> None:
                    before(number + 1).fill(self.block_size, before(number).get)
                    kernels.apply(frame, row, pool, before(number + 1))

                def step(number: Scalar, row: Row, place: Scalar) -> None:
                    def correlate() -> None:
                        kernels.correlate(
                            frame, row, later, before(number), share(task).after(place)
                        )

                    def half(which: Scalar) -> None:
                        """Undo the gate on the state, and then pull the cotangent back."""
                        control.branch(which > 0, correlate)
                        target = either(which, [state, later])
                        kernels.apply(
                            frame, row, pool, target, transposed=True, conjugated=which < 1
                        )

                    control.loop(2, half) if is_unitary else half(lift(1))

                _for_both(block.read, sources, [later, state])
                if not is_unitary:
                    stages.rows(stage, replay)
                stages.rows(stage, step, reverse=True)
                _for_both(block.write, sources, [later, state])

            def collect(_: Scalar, row: Row, place: Scalar) -> None:
                def total(i: Scalar) -> Any:
                    def add(task: Scalar, so_far: Any) -> list[Any]:
                        return [so_far + share(task).get(place + i)]

                    return control.loop(tasks, add, [totals.get(row.offset + i)])[0]

                totals.after(row.offset).fill(row.entry_count, total)

            control.loop(tasks, lambda task: share(task).clear(stages.sizes[stage]))
            self._each_block(job, stage, 2 if is_unitary else 2 + self.settings.stage_rows, visit)
            stages.rows(stage, collect)

        self._each_stage(go_back, reverse=True)
