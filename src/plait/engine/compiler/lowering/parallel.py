"""Running the independent steps of a `Nest` on threads and in SIMD lanes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from plait.engine import tuning
from plait.engine.compiler.analysis.costs import element_types, suits_lanes, work
from plait.engine.compiler.analysis.interleaving import interleaves
from plait.engine.ir.kinds import is_complex, is_floating
from plait.engine.kernel import control, memory
from plait.engine.kernel.builder import current
from plait.engine.kernel.functions import shared
from plait.engine.kernel.scalars import (
    Complex,
    constant,
    greater,
    lesser,
    quotient,
    real_dtype,
    select,
    shuffle,
)
from plait.engine.kernel.tasks import in_task, run_tasks, unordered_loop
from plait.engine.kernel.views import View, same
from plait.engine.primitives.arithmetic import add

if TYPE_CHECKING:
    from plait.engine.compiler.lowering.loops import Steps


def _neutral(fold: Any, dtype: np.dtype) -> Any:
    """Unlike +0, -0 leaves every number as it is."""
    if fold != add:
        return constant(fold.identity(dtype), dtype)
    return constant(complex(-0.0, -0.0) if is_complex(dtype) else -0.0, dtype)


def _half(x: Any, start: int, count: int) -> Any:
    if isinstance(x, Complex):
        return Complex(_half(x.real, start, count), _half(x.imag, start, count))
    return shuffle(x, range(start, start + count))


def _across_lanes(fold: Any, x: Any, lanes: int) -> Any:
    while lanes > 1:
        lanes //= 2
        x = fold.emit(_half(x, 0, lanes), _half(x, lanes, lanes))
    return x


def _lane_count(nest: Any, length: Any) -> int:
    if current.module.function.lanes > 1 or not suits_lanes(nest.body):
        return 1
    # Combining many totals across lanes would take longer than a short loop does.
    totals = sum(v.type.estimated_size for v in nest.carry_inputs)
    if isinstance(length, int) and length < 4 * totals:
        return 1
    dtypes = {real_dtype(type.dtype) for type in element_types(nest.body)}
    # Indices are 64 bits wide, but most never become vectors.
    computed = [dtype for dtype in dtypes if is_floating(dtype)] or dtypes or [np.dtype(bool)]
    lanes = min(8, *map(memory.lanes_for, computed))
    loops = any(equation.operation.subprograms for equation in nest.body.equations)
    each = work(nest.body)
    registers = (
        2 if loops else next((n for limit, n in tuning.REGISTERS_BY_WORK if each < limit), 1)
    )
    registers = 1 if totals > tuning.MOST_DOUBLED_TOTALS else registers
    if registers == 1:  # A long chain of operations needs a whole register to hide its latency.
        lanes = min(tuning.MOST_UNEVEN_LANES, *map(memory.lanes_for, computed))
    registers *= current.module.target.registers_per_stream
    is_even = isinstance(length, int) and length % (lanes * registers) == 0
    lanes = lanes * registers if is_even else min(lanes * registers, tuning.MOST_UNEVEN_LANES)
    while isinstance(length, int) and lanes > max(1, length):
        lanes //= 2
    return lanes


def _interleaved_lanes(nest: Any, length: Any) -> int:
    if current.module.function.lanes > 1 or not interleaves(nest):
        return 1
    dtypes = {type.dtype for type in element_types(nest.body) if is_floating(type.dtype)}
    lanes = max(4, min(map(memory.lanes_for, dtypes), default=1))
    while isinstance(length, int) and lanes > length:
        lanes //= 2
    return lanes


class _Independent:
    def __init__(self, steps: Steps) -> None:
        self.steps, self.nest = steps, steps.nest
        self.length = steps.context.size(self.nest.length)
        self.each = work(self.nest.body)
        self.lanes = _interleaved_lanes(self.nest, self.length)
        steps.interleaves = self.lanes > 1
        if not steps.interleaves:
            self.lanes = _lane_count(self.nest, self.length)
        self.folds = [
            self.nest.folds[k] for k in steps.small for _ in range(steps.types[k].estimated_size)
        ]
        self.neutral = [
            _neutral(f, x.dtype) for f, x in zip(self.folds, steps.initial, strict=True)
        ]

    def _merged(self, totals: Sequence[Any], parts: Sequence[Any]) -> list[Any]:
        return [fold.emit(a, b) for fold, a, b in zip(self.folds, totals, parts, strict=True)]

    def span(self, start: Any, count: Any, state: list[Any], homes: dict[int, View]) -> list[Any]:
        """Run `count` steps from `start`, a multiple of the number of lanes."""
        steps, lanes = self.steps, self.lanes
        if lanes == 1:
            return steps.one_by_one(start, count, state, homes, steps.polling_work())
        static = isinstance(self.length, int)
        in_place = any(x.base is y.base for x in steps.rows for y in steps.stacked)
        in_place = in_place or bool(steps.overwritten)
        is_even = static and self.length % lanes == 0
        # The last few lanes are filled up with some that are done already, if that does no harm.
        # A light step instead gets a second copy for them, so that the main loop stays simple.
        may_redo = static and not in_place
        repeatable = may_redo and (self.each >= tuning.HEAVY_STEP_WORK or not self.folds)
        is_light = self.each < tuning.MOST_WORK_COPIED and not steps.interleaves
        has_rest = not (is_even or repeatable) and is_light
        bulk = quotient(count, lanes) * lanes if has_rest else count

        def in_lanes(start: Any, count: Any, totals: list[Any], **options: Any) -> list[Any]:
            return control.vector_loop(
                start, count, lanes, lambda i, _, *s: steps.step(i, s, homes), totals, **options
            )

        totals = in_lanes(
            start,
            bulk,
            self.neutral,
            repeatable=repeatable,
            whole_steps=is_even or has_rest,
            work=steps.polling_work(lanes),
        )
        if has_rest and may_redo and self.length % lanes > tuning.MOST_SCALAR_STEPS:
            totals, has_rest = in_lanes(start + bulk, count - bulk, totals, repeatable=True), False
        parts = [_across_lanes(fold, x, lanes) for fold, x in zip(self.folds, totals, strict=True)]
        state = self._merged(state, parts)
        return steps.one_by_one(start + bulk, count - bulk, state, homes, 0) if has_rest else state

    @property
    def can_be_tasks(self) -> bool:
        is_dense = all(home.is_dense for home in self.steps.homes.values())
        return is_dense and not in_task() and current.module.function.lanes == 1

    def chunk_count(self) -> Any:
        if self.nest.on_one_thread or not self.can_be_tasks:
            return 1
        private = sum(home.size for home in self.steps.homes.values())
        needed = greater(tuning.WORK_PER_CHUNK, private * tuning.WORK_PER_PRIVATE_ELEMENT)
        chunks = quotient(self.length, quotient(needed, self.each) + 1)
        most = quotient(tuning.MOST_PRIVATE_ELEMENTS, greater(private, 1))
        chunks = greater(1, lesser(chunks, lesser(most, tuning.MOST_CHUNKS)))
        return 1 << int(math.log2(chunks)) if isinstance(chunks, int) else chunks

    def run(self) -> list[Any]:
        if same(chunks := self.chunk_count(), 1):
            return self.span(0, self.length, self.steps.initial, self.steps.homes)
        return self.in_chunks(chunks)

    def in_chunks(self, wanted: Any) -> list[Any]:
        steps, length = self.steps, self.length
        unit = tuning.COLUMNS_AT_ONCE if self.lanes == 1 and any(steps.columns()) else self.lanes
        size = greater(1, quotient(length + (wanted * unit - 1), wanted * unit)) * unit
        chunks = quotient(length + (size - 1), size)
        extra = greater(chunks - 1, 0)
        scalars = [memory.empty([chunks], x.dtype) for x in steps.initial]
        arrays = {k: memory.empty([extra, *x.shape], x.dtype) for k, x in steps.homes.items()}

        def own_home(k: int, chunk: Any) -> View:
            shared, private = steps.homes[k], arrays[k].at(chunk - 1)
            start = _neutral(self.nest.folds[k], shared.dtype)
            control.branch(
                chunk > 0, lambda: memory.for_each([private], lambda x: x.__setitem__((), start))
            )
            base = select(chunk > 0, private.pointer, shared.pointer)
            return View(shared.buffer, base, shared.dtype, shared.shape)

        def task(chunk: Any) -> None:
            even = isinstance(length, int) and isinstance(size, int) and length % size == 0
            count = size if even else lesser(size, length - chunk * size)
            homes = {k: own_home(k, chunk) for k in arrays}
            totals = self.span(chunk * size, count, self.neutral, homes)
            for parts, total in zip(scalars, totals, strict=True):
                parts[chunk] = total

        run_tasks(chunks, task)
        for k, parts in arrays.items():
            _fold_rows(self.nest.folds[k], steps.homes[k], parts)
        return control.loop(
            chunks if scalars else 0,
            lambda chunk, *totals: self._merged(totals, [x[chunk] for x in scalars]),
            steps.initial,
        )


def _fold_rows(fold: Any, total: View, rows: View) -> None:
    def merge(element: View, part: View) -> None:
        element[()] = fold.emit(element[()], part[()])

    def merge_all(line: View, lines: View) -> None:
        control.loop(lines.shape[0], lambda i: memory.for_each([line, lines.at(i)], merge))

    size, count = total.size, rows.shape[0]
    if not isinstance(size, int) or size < 2 * tuning.MERGED_AT_ONCE:
        return merge_all(total, rows)
    line, lines = total.restride([size], [1]), rows.restride([count, size], [size, 1])

    def block(k: Any) -> None:
        span = (
            k * tuning.MERGED_AT_ONCE,
            lesser(tuning.MERGED_AT_ONCE, size - k * tuning.MERGED_AT_ONCE),
        )
        merge_all(line.along(0, *span), lines.along(1, *span))

    each = memory.steps_per_task(count * tuning.MERGED_AT_ONCE)
    return unordered_loop(-(-size // tuning.MERGED_AT_ONCE), block, each)


def run_independent(steps: Steps) -> list[Any]:
    """Run all steps, and return the scalars of the small carries."""
    plan = _Independent(steps)
    chunks = plan.chunk_count()
    manner = [f"{steps.nest.length} rows"]
    manner += [f"{plan.lanes} at a time"] * (plan.lanes > 1) + ["on threads"] * (
        not same(chunks, 1)
    )
    current.module.note("kernel", ", ".join(manner), steps.nest.body)
    body = steps.nest.body
    if body in current.module.outlined_bodies and steps.can_be_shared:
        key = body, steps.nest.length, *steps.overwritten.items()
        return shared(
            key, lambda *operands: _Independent(steps.on(*operands)).run(), *steps.operands()
        )
    return plan.run()
