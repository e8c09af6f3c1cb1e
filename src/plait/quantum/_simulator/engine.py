"""Generated code that takes a batch of states through the stages of a schedule.

A stage copies each block of the state into a buffer that fits the cache, applies its gates there,
and copies it back. The lanes of the buffer's vectors are spare qubits of one large state, or
several small states.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from plait.ir.types import estimate
from plait.kernel import control, memory
from plait.kernel.code import current
from plait.kernel.memory import View
from plait.kernel.scalars import Scalar, from_lanes, lesser, lift, quotient, real_dtype, select
from plait.quantum._simulator.kernels import Frame, Kernels, Row
from plait.quantum._simulator.planes import (
    MOST_TASKS,
    Planes,
    deposit_bits,
    in_chunks,
    lowest_bit,
    next_subset,
)
from plait.quantum._simulator.rows import FLIPS, Layout
from plait.quantum._simulator.schedule import Fusion, Stages

_BLOCK_BYTES = 1 << 17
_LARGEST_SMALL_STATE = 7  # In qubits. One more, if there is a batch to fill the lanes.
_SMALLEST_THREADED_STATE = 14
_WORTH_THREADS = 1 << 17  # Updates of amplitudes.
_STAGE_ROWS, _STAGE_ENTRIES = 256, 1024
# Without unitarity the sweep keeps a block for each row of a stage, so both are smaller.
_STORED_STAGE_ROWS, _STORED_BLOCK_BYTES = 32, 1 << 15


class _Job(NamedTuple):
    """The states of the batch that run together: `count` of them, from `first` on."""

    first: Any
    count: Any
    lanes: int

    def part(self, array: View) -> Planes:
        return Planes(array.at(self.first).pointer, real_dtype(array.dtype), 1)

    def offsets(self, stride: Any) -> list[Any]:
        """Where each lane's row is. Lanes that are left over repeat the last."""
        return [lesser(lane, self.count - 1) * stride if lane else 0 for lane in range(self.lanes)]

    def in_lanes(self, array: View) -> Planes:
        source, size = self.part(array), array.shape[1]
        if self.lanes == 1:
            return source
        planes, offsets = Planes.empty(size, source.real, self.lanes), self.offsets(size)
        planes.fill(size, lambda i: source.gather(i, offsets))
        return planes


class _Block(NamedTuple):
    """One block of a stage: the amplitudes at `start + offsets[lane]`, plus any subset of `bits`."""

    frame: Frame
    bits: Any
    start: Any
    offsets: list[Any]

    def _each(self, visit: Callable[[Scalar, Scalar], None]) -> None:
        def step(i: Scalar, subset: Scalar) -> list[Scalar]:
            visit(i, self.start + subset)
            return [next_subset(subset, self.bits)]

        control.loop(self.frame.size, step, [0])

    def read(self, state: Planes, buffer: Planes) -> None:
        self._each(lambda i, at: buffer.set(i, state.gather(at, self.offsets)))

    def write(self, state: Planes, buffer: Planes) -> None:
        self._each(lambda i, at: state.scatter(at, self.offsets, buffer.get(i)))


class Engine:
    """Lowers one of the primitives of `evolve`, whose operands are in `context`."""

    def __init__(self, layout: Layout, context: Any) -> None:
        self.layout, self.context, self.size = layout, context, 2**layout.qubits
        self.dtype = context.operand_types[1].dtype
        self.real = real_dtype(self.dtype)
        vector = current.module.target.vector_bytes // self.real.itemsize
        gates, batch = (estimate(type.shape[:1]) for type in context.operand_types[:2])
        lane_qubits, widest = vector.bit_length() - 1, max(layout.widest_dense, 2)
        span = max(widest, layout.widest_span)
        is_small = layout.qubits <= _LARGEST_SMALL_STATE + (batch >= vector)
        self.across_batch = is_small or layout.qubits - lane_qubits < span
        if self.across_batch:
            self.lanes = self.job_lanes = min(vector, 1 << (max(batch, 1) - 1).bit_length())
            self.block_qubits, self.blocks = layout.qubits, 1
        else:
            self.lanes, self.job_lanes = vector, 1
            room = _BLOCK_BYTES if layout.is_unitary else _STORED_BLOCK_BYTES
            fitting = (room // (vector * self.dtype.itemsize)).bit_length() - 1
            self.block_qubits = min(max(fitting, span), layout.qubits - lane_qubits)
            self.blocks = self.size >> self.block_qubits + lane_qubits
        self.block_size, self.spare_size = 2**self.block_qubits, 2**widest
        self.stage_rows = _STAGE_ROWS if layout.is_unitary else _STORED_STAGE_ROWS
        is_large = layout.qubits >= _SMALLEST_THREADED_STATE and self.blocks > 1
        self.threads_blocks = is_large and (batch < MOST_TASKS or self.blocks >= MOST_TASKS)
        self.threads_jobs = not self.threads_blocks and gates * batch * self.size >= _WORTH_THREADS
        current.module.note("kernel", f"simulator of {layout.qubits} qubits")

    def _operands(self, *positions: int) -> list[View]:
        return [memory.dense(self.context.operand(position)) for position in positions]

    def _result(self, position: int = 0) -> View:
        return self.context.new_result(position, accept=lambda view: view.is_dense)

    def _plan(self, rows: View, entries: View) -> None:
        table, count, self.fusion = rows, rows.shape[0], None
        self.forms: Any = self.layout.forms
        if not self.across_batch:
            self.fusion = Fusion(self.layout, rows, entries.shape[1])
            table, count, self.forms = self.fusion.table, self.fusion.count, self.fusion.forms
        largest = max(self.spare_size**2, 2 ** (rows.shape[1] - FLIPS))
        self.stage_entries = max(_STAGE_ENTRIES, largest)
        limits = self.stage_rows, self.stage_entries
        self.stages = Stages(table, count, self.layout.qubits, self.block_qubits, limits)

    def _each_job(self, batch: Any, run: Callable[[_Job], None]) -> None:
        lanes = self.job_lanes

        def one(number: Any) -> None:
            first = number * lanes
            run(_Job(first, lesser(lanes, batch - first) if lanes > 1 else 1, lanes))

        def chunk(_: Scalar, first: Scalar, length: Scalar) -> None:
            control.loop(length, lambda k: one(first + k))

        jobs = quotient(batch + (lanes - 1), lanes)
        if memory.same(jobs, 1):
            one(0)
        else:
            in_chunks(jobs, self.threads_jobs, chunk)

    def _each_block(self, job: _Job, stage: Any, buffers: int, visit: Callable[..., None]) -> None:
        """Call `visit(task, block, kernels, scratch)`, where `scratch` holds `buffers` blocks."""

        def chunk(task: Scalar, first: Scalar, length: Scalar) -> None:
            scratch = Planes.empty(
                buffers * self.block_size + self.spare_size, self.real, self.lanes
            )
            kernels = Kernels(self.forms, scratch.after(buffers * self.block_size), unrolled=True)
            if self.across_batch:
                whole = _Block(Frame(None, self.size), self.size - 1, 0, job.offsets(self.size))
                return visit(task, whole, kernels, scratch)
            bits = self.stages.bits[stage]
            outer, offsets = ~bits & (self.size - 1), [lift(0)]
            while len(offsets) < self.lanes:
                offsets += [offset + lowest_bit(outer) for offset in offsets]
                outer = outer & (outer - 1)

            def step(_: Scalar, start: Scalar) -> list[Scalar]:
                frame = Frame(bits, self.block_size, rest=from_lanes(offsets) | start)
                visit(task, _Block(frame, bits, start, offsets), kernels, scratch)
                return [next_subset(start, outer)]

            work = self.block_size * self.lanes * self.stage_rows
            control.loop(length, step, [deposit_bits(first, outer)], work)

        in_chunks(self.blocks, self.threads_blocks, chunk)

    def _each_stage(self, visit: Callable[[Scalar], None], reverse: bool = False) -> None:
        count = self.stages.count
        work = self.size * self.stage_rows
        control.loop(count, lambda k: visit(count - 1 - k if reverse else k), work=work)

    def _start(self, job: _Job, initial: View, states: Planes) -> None:
        """Copy the job's initial amplitudes to `states`, and fill up with zeros."""
        given, source = initial.shape[1], job.part(initial)

        def one(k: Scalar) -> None:
            state = states.after(k * self.size)
            state.fill(given, source.after(k * given).get)
            rest = state.after(given)
            if self.threads_blocks and given < self.size:
                in_chunks(self.size - given, True, lambda _, at, n: rest.after(at).clear(n))
            else:
                rest.clear(self.size - given)

        control.loop(job.count, one)

    def _pool(self, job: _Job, entries: View, keep_factors: bool = False) -> tuple[Planes, Any]:
        own = job.in_lanes(entries)
        return self.fusion.multiply(own, keep_factors) if self.fusion else (own, None)

    def _advance(self, job: _Job, stage: Any, pool: Planes, source: Planes, target: Planes) -> None:
        def visit(_: Scalar, block: _Block, kernels: Kernels, state: Planes) -> None:
            block.read(source, state)
            self.stages.rows(stage, lambda _, row, __: kernels.apply(block.frame, row, pool, state))
            block.write(target, state)

        self._each_block(job, stage, 1, visit)

    def evolve(self) -> View:
        result, (rows, entries, initial) = self._result(), self._operands(0, 1, 2)
        self._plan(rows, entries)

        def run(job: _Job) -> None:
            states, (pool, _) = job.part(result), self._pool(job, entries)
            self._start(job, initial, states)
            self._each_stage(lambda stage: self._advance(job, stage, pool, states, states))

        self._each_job(entries.shape[0], run)
        return result

    def tangent(self) -> View:
        result = self._result()
        rows, entries, initial, entry_slopes, initial_slopes = self._operands(0, 1, 2, 4, 5)
        self._plan(rows, entries)

        def run(job: _Job) -> None:
            pools = [job.in_lanes(entries), job.in_lanes(entry_slopes)]
            pools = self.fusion.multiply_with_tangents(*pools) if self.fusion else pools
            states = [Planes.empty(job.lanes * self.size, self.real, 1), job.part(result)]
            self._start(job, initial, states[0])
            self._start(job, initial_slopes, states[1])

            def advance(stage: Scalar) -> None:
                def visit(_: Scalar, block: _Block, kernels: Kernels, scratch: Planes) -> None:
                    pair = [scratch, scratch.after(self.block_size)]

                    def step(_: Scalar, row: Row, __: Scalar) -> None:
                        kernels.apply_with_tangent(block.frame, row, pools, pair)

                    _transfer(block.read, states, pair)
                    self.stages.rows(stage, step)
                    _transfer(block.write, states, pair)

                self._each_block(job, stage, 2, visit)

            self._each_stage(advance)

        self._each_job(entries.shape[0], run)
        return result

    def sweep(self) -> list[View]:
        final = memory.dense(self.context.claim(3)) if self.layout.is_unitary else None
        cotangent, result = memory.dense(self.context.claim(4)), self._result()
        rows, entries, initial = self._operands(0, 1, 2)
        self._plan(rows, entries)

        def run(job: _Job) -> None:
            pool, factors = self._pool(job, entries, keep_factors=True)
            count = self.fusion.pool_size if self.fusion else entries.shape[1]
            totals = Planes.empty(count, self.real, job.lanes)
            totals.clear(count)
            states = job.part(final) if final else self._stage_inputs(job, pool, initial)
            self._sweep_stages(job, pool, states, job.part(cotangent), totals)
            if self.fusion:
                self.fusion.distribute(pool, factors, totals)
            target, offsets = job.part(result), job.offsets(entries.shape[1])
            control.loop(entries.shape[1], lambda i: target.scatter(i, offsets, totals.get(i)))

        self._each_job(entries.shape[0], run)
        if initial.shape[1] == self.size:
            return [result, cotangent]
        return [result, memory.duplicate(cotangent.along(1, 0, initial.shape[1]))]

    def _stage_inputs(self, job: _Job, pool: Planes, initial: View) -> Planes:
        """The states before each stage, one after another."""
        stride = job.lanes * self.size
        states = Planes.empty((self.stages.count + 1) * stride, self.real, 1)
        self._start(job, initial, states)

        def advance(stage: Scalar) -> None:
            source = states.after(stage * stride)
            self._advance(job, stage, pool, source, source.after(stride))

        self._each_stage(advance)
        return states

    def _sweep_stages(
        self, job: _Job, pool: Planes, states: Planes, cotangents: Planes, totals: Planes
    ) -> None:
        is_unitary, stages = self.layout.is_unitary, self.stages
        tasks = min(self.blocks, MOST_TASKS) if self.threads_blocks else 1
        partial = Planes.empty(tasks * self.stage_entries, self.real, job.lanes)

        def share(task: Any) -> Planes:
            return partial.after(task * self.stage_entries)

        def go_back(stage: Scalar) -> None:
            source = states if is_unitary else states.after(stage * (job.lanes * self.size))

            def visit(task: Scalar, block: _Block, kernels: Kernels, later: Planes) -> None:
                frame, state = block.frame, later.after(self.block_size)

                def before(number: Any) -> Planes:
                    return state if is_unitary else state.after(number * self.block_size)

                def replay(number: Scalar, row: Row, _: Scalar) -> None:
                    before(number + 1).fill(self.block_size, before(number).get)
                    kernels.apply(frame, row, pool, before(number + 1))

                def step(number: Scalar, row: Row, place: Scalar) -> None:
                    if is_unitary:
                        kernels.apply(frame, row, pool, state, transposed=True, conjugated=True)
                    kernels.correlate(frame, row, later, before(number), share(task).after(place))
                    kernels.apply(frame, row, pool, later, transposed=True)

                _transfer(block.read, [cotangents, source], [later, state])
                if not is_unitary:
                    stages.rows(stage, replay)
                stages.rows(stage, step, reverse=True)
                _transfer(block.write, [cotangents, source], [later, state])

            def collect(_: Scalar, row: Row, place: Scalar) -> None:
                def total(i: Scalar) -> Any:
                    def add(task: Scalar, so_far: Any) -> list[Any]:
                        return [so_far + share(task).get(place + i)]

                    return control.loop(tasks, add, [totals.get(row.offset + i)])[0]

                totals.after(row.offset).fill(row.entry_count, total)

            control.loop(tasks, lambda task: share(task).clear(stages.sizes[stage]))
            self._each_block(job, stage, 2 if is_unitary else 2 + self.stage_rows, visit)
            stages.rows(stage, collect)

        self._each_stage(go_back, reverse=True)


def _transfer(
    move: Callable[..., None], states: Sequence[Planes], buffers: Sequence[Planes]
) -> None:
    """`move` for two pairs of a state and a buffer, in one copy of the code."""

    def either(which: Scalar, pair: Sequence[Planes]) -> Planes:
        return pair[0]._replace(base=select(which.equals(0), pair[0].base, pair[1].base))

    control.loop(2, lambda which: move(either(which, states), either(which, buffers)))
