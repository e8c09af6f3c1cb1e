"""Running a stencil's loop over arrays that exceed the cache, several steps to a band of rows.

A band runs the loop's body as if it were the whole array. That spoils some more rows at its ends
with each step, so bands overlap by that halo. This is known as overlapped tiling.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from plait.engine import tuning
from plait.engine.base.lists import cut
from plait.engine.base.state import blaming, using
from plait.engine.compiler.analysis.costs import equation_work
from plait.engine.compiler.analysis.halos import EDGE, Rows
from plait.engine.compiler.passes.simplify import Simplifier
from plait.engine.control.loops.loop import Loop
from plait.engine.control.loops.staging import loop
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment, run
from plait.engine.core.primitive import apply
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import EAGER, Recording, mark_nonnegative
from plait.engine.ir import Atom, Dim, Program
from plait.engine.ir.prune import prune
from plait.engine.ir.types import estimate
from plait.engine.primitives.arithmetic import maximum, minimum
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.shapes import zeros
from plait.engine.primitives.slices import UpdateSlice, axis_window, slice_axis


class _Plan(NamedTuple):
    """A round takes `steps` steps on each of `bands`, which keep `kept` rows between two halos."""

    rows: Rows
    steps: int
    bands: int
    kept: int
    halo: int

    @property
    def left_out(self) -> int:
        """How much shorter a band of any tall array is than the array."""
        return self.rows.height - self.kept - 2 * self.halo


def _divided_up(total: Any, part: int) -> Any:
    return (total + (part - 1)) // part


def _plan(whole: Any) -> _Plan | None:
    if not isinstance(whole, Loop) or whole.length is None:
        return None
    length = estimate([whole.length])
    if length < tuning.FEWEST_TILED_STEPS or (rows := Rows.of(whole)) is None:
        return None
    touched = sum(x.type.estimated_size * x.type.dtype.itemsize for x in rows.in_memory)
    band_height = rows.height * tuning.BAND_BYTES // max(touched, 1)
    if touched < tuning.FEWEST_BANDS * tuning.BAND_BYTES or band_height < 8 * EDGE:
        return None
    # Each band repeats what is not tall.
    work = sum(
        equation_work(e)
        * (1 if any(map(rows.is_tall, e.results)) else touched // tuning.BAND_BYTES)
        for e in whole.body.equations
    )
    if not tuning.LEAST_TILED_WORK_PER_BYTE <= work / touched <= tuning.MOST_TILED_WORK_PER_BYTE:
        return None
    halos = [
        halo
        for halo in rows.halos(tuning.MOST_TILED_STEPS)
        if halo * tuning.ROWS_PER_HALO_ROW <= band_height
    ]
    if len(halos) < tuning.FEWEST_TILED_STEPS:
        return None
    steps = _divided_up(length, _divided_up(length, len(halos)))
    halo, tallest = halos[steps - 1], rows.height + EDGE
    bands = _divided_up(tallest, band_height - 2 * halo)
    return _Plan(rows, steps, bands, _divided_up(tallest, bands), halo)


class _Round:
    """Steps `first` to `first + count` of a loop, band by band."""

    def __init__(
        self, whole: Loop, plan: _Plan, operands: Sequence[Array], first: Array, count: Dim
    ) -> None:
        self.whole, self.plan, self.first, self.count = whole, plan, first, count
        self.captured, self.carries, self.scanned = whole.operand_parts(operands)

    def _band_of(self, x: Array, top: Dim) -> Array:
        is_tall = self.plan.rows.is_tall(x)
        return slice_axis(x, 0, top, x.type.shape[0] - self.plan.left_out) if is_tall else x

    def _step(self, top: Dim, turn: Array, carries: list[Array]) -> list[Array]:
        whole, body, index = self.whole, self.whole.body, self.first + turn
        if whole.reverse:
            index = size_array(whole.length - 1) - index  # type: ignore[operator]
        captured, (counter,), current, scanned = cut(body.inputs, whole.captured, 1, whole.carried)
        rows = [gather(x, index) for x in self.scanned]
        outside = Environment([*captured, counter, *scanned], [*self.captured, index, *rows])
        bands: dict[Atom, Array] = dict(zip(current, carries, strict=True))

        def read(atom: Atom) -> Array:
            return bands[atom] if atom in bands else self._band_of(outside.read(atom), top)

        for equation in body.equations:
            with blaming(equation.source):
                primitive = self.plan.rows.shortened(equation, self.plan.left_out)
                results = apply(primitive, list(map(read, equation.operands)))
            bands.update(zip(equation.results, results, strict=True))
        return list(map(read, body.outputs))

    def _band(self, number: Array, results: list[Array], _: Any) -> Any:
        plan = self.plan
        top = mark_nonnegative(minimum(maximum(number * plan.kept - plan.halo, 0), plan.left_out))
        starts = [self._band_of(x, top) for x in self.carries]
        ends = loop(lambda i, now, _: (self._step(top, i, now), (), ()), self.count, starts).carries

        def with_band(result: Array, band: Array) -> Array:
            if not plan.rows.is_tall(result):
                return band
            last: Any = result.type.shape[0] - plan.kept
            start = mark_nonnegative(minimum(number * plan.kept, last))
            write = UpdateSlice(*axis_window(result.type.shape, 0, start, plan.kept))
            return write(result, slice_axis(band, 0, start - top, plan.kept))

        return list(map(with_band, results, ends)), (), ()

    def run(self) -> list[Array]:
        return loop(self._band, self.plan.bands, [zeros(x.type) for x in self.carries]).carries


def _in_rounds(whole: Loop, plan: _Plan, operands: Sequence[Array]) -> list[Array]:
    captured, carries, scanned = whole.operand_parts(operands)
    length = size_array(whole.length)  # type: ignore[arg-type]

    def one_round(number: Array, current: list[Array], _: Any) -> Any:
        first = number * plan.steps
        count = mark_nonnegative(minimum(length - first, plan.steps))
        return _Round(whole, plan, [*captured, *current, *scanned], first, count).run(), (), ()

    return loop(one_round, mark_nonnegative(_divided_up(length, plan.steps)), carries).carries


class _Tiler(Simplifier):
    def nested_recording(self, embed: bool = False, is_loop: bool = False) -> Recording:
        return _Tiler(self, is_loop)

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        if (plan := _plan(primitive)) is None:
            return super().apply(primitive, operands)
        with using(self):
            return _in_rounds(primitive, plan, operands)


def tile_stencils(program: Program) -> Program:
    """A simplified program, in which such loops run band by band."""
    if not any(_plan(equation.operation) for equation in program.walk()):
        return program
    with using(_Tiler(EAGER)) as recording, blaming(None):
        outputs = run(program, recording.new_inputs_like(program.inputs, {}))
        return prune(recording.finish(outputs)[0])[0]
