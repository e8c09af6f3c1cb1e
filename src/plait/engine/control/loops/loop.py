"""The one loop behind `scan`, `while_loop`, `fori_loop` and `map`."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from itertools import compress
from typing import Any, ClassVar

import numpy as np

from plait.engine import tuning
from plait.engine.base.config import config
from plait.engine.base.lists import compact, cut, expand, merge, positions, present, separate
from plait.engine.base.state import state
from plait.engine.control.call import call_of
from plait.engine.control.loops.budget import Keeping, Saved
from plait.engine.control.loops.flags import settled, to_all_results, with_sources
from plait.engine.control.loops.saving import split_loop
from plait.engine.control.loops.staging import Outcome, StagedLoop, Step, loop, stage_loop
from plait.engine.control.loops.transposing import transpose_loop
from plait.engine.control.region import SizedAxis, input_sizes
from plait.engine.core.array import Array, scalar
from plait.engine.core.interpreter import Environment, run
from plait.engine.core.primitive import Primitive, Sample, apply
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import dim_of
from plait.engine.ir import INDEX, ArrayType, Atom, Dim, Program, Size, Var
from plait.engine.ir.caching import cached_property
from plait.engine.ir.operation import RunsPrograms
from plait.engine.ir.prune import fixed_point, keep_inputs, prune
from plait.engine.ir.types import estimate
from plait.engine.primitives.shapes import iota, move_axis
from plait.engine.transforms.batching import batch_program, mapped_where
from plait.engine.transforms.forward import Flat, gets_tangents, jvp, jvp_program, written_out


class Loop(Primitive, RunsPrograms):
    """Run `body` `length` times or, without a length, while the first carry is true.

    The operands are the captured values, the initial carries, and arrays whose rows the steps take.
    `body` maps (captured, index, carries, rows) to (carries, stacked, joined). The results are the
    number of steps if there is no `length`, the length of each joined output, the last carries,
    the stacked outputs, and the joined ones, concatenated in the order of execution.
    Without carries the steps are independent examples: a map.

    A carry may change its size. Its type in `body` then names an earlier carry, which holds that
    size.

    Floating-point carries keep the order of the steps. Only in a loop that plait made for a
    gradient, which has `sums_in_any_order`, may a carry that is just a sum be reordered.

    The other parameters serve reverse mode, and change no result.

    Attributes:
        keeping: What reverse mode is to keep of this loop.
        saved: What it keeps, if it is the forward loop that reverse mode has made of another.
        final_sizes: In a linear loop, the last value of each carry that holds a size. A linear
            program cannot bind sizes of its own.
        recalled: In a linear loop, how many of the first carries are those of `Recalling`.
    """

    body: Program
    length: Dim | None
    captured: int
    carried: int
    joined: int = 0
    reverse: bool = False
    sums_in_any_order: bool = False
    keeping: Keeping = field(default=Keeping(), repr=False)
    saved: Saved | None = field(default=None, repr=False)
    final_sizes: tuple[Dim | None, ...] = field(default=(), repr=False)
    recalled: int = field(default=0, repr=False)
    multiple_results: ClassVar[bool] = True

    @property
    def subprograms(self) -> tuple[Program, ...]:
        return (self.body,)

    @property
    def size_count(self) -> int:
        return (self.length is None) + self.joined

    @property
    def carry_inputs(self) -> tuple[Var, ...]:
        return self.body.inputs[self.captured + 1 :][: self.carried]

    @cached_property
    def sized(self) -> list[SizedAxis]:
        """The axes of carries that may change, and the carry that holds the size of each."""
        carries = self.carry_inputs
        if not any(var.type.variables for var in carries):
            return []
        holders: dict[Dim, int] = {Size.of(var): k for k, var in enumerate(carries)}
        return [
            SizedAxis(k, axis, holders[dim])
            for k, var in enumerate(carries)
            for axis, dim in enumerate(var.type.shape)
            if dim in holders
        ]

    def sized_for(self, carries: Sequence[Any], like: Iterable[int | None]) -> list[SizedAxis]:
        """`sized` for another loop, whose first `carries` are `like` these of this one.

        A tangent or a mask is like its value, and may have more axes in front. Of several holders
        of one size, a carry takes the last before it.
        """
        places, inputs = defaultdict(list), self.carry_inputs
        for place, k in enumerate(like if self.sized else ()):
            places[k].append(place)
        return [
            SizedAxis(place, axis + added, max(p for p in places[size] if p < place))
            for k, axis, size in self.sized
            for place in places[k]
            if places[size] and (added := carries[place].type.ndim - inputs[k].type.ndim) >= 0
        ]

    def restaged(
        self,
        step: Step,
        length: Dim | None,
        carries: Sequence[Any],
        rows: Sequence[Any],
        like: Iterable[int | None] | None = None,
        more_sized: Sequence[SizedAxis] = (),
    ) -> StagedLoop:
        """A loop with another step, whose order is that of this one.

        Its first carries stand for this loop's, unless they are `like` others: see `sized_for`.
        """
        sized = self.sized_for(carries, range(self.carried) if like is None else like)
        staged = stage_loop(step, length, carries, rows, self.reverse, sized=[*sized, *more_sized])
        return staged.replace(
            sums_in_any_order=self.sums_in_any_order, keeping=self.keeping, saved=self.saved
        )

    def has_free_order(self, *operands: ArrayType) -> bool:
        return self.sums_in_any_order

    def as_repeatable(self) -> Loop:
        return self.replace(sums_in_any_order=False)

    def operand_parts(self, operands: Sequence[Any]) -> list[list[Any]]:
        return cut(operands, self.captured, self.carried)

    def output_parts(self, outputs: Sequence[Any]) -> list[list[Any]]:
        return cut(outputs, self.carried, len(outputs) - self.carried - self.joined)

    def outcome(self, results: Sequence[Array]) -> Outcome:
        length = dim_of(results[0]) if self.length is None else self.length
        return Outcome(length, *self.output_parts(results[self.size_count :]))

    def results_of(self, outcome: Outcome) -> list[Array]:
        """The inverse of `outcome`, for the leading outputs of a loop that may have more."""
        sizes = [outcome.length] * (self.length is None) + [x.type.shape[0] for x in outcome.joined]
        return [*map(size_array, sizes), *outcome.carries, *outcome.stacked, *outcome.joined]

    def result_vars(self, operands: Sequence[Atom]) -> tuple[Var, ...]:
        sizes = [Var(ArrayType((), INDEX)) for _ in range(self.size_count)]
        for size in sizes:
            size.nonnegative = True
        outer = input_sizes(self.body.inputs, operands[: self.captured])
        length = Size.of(sizes[0]) if self.length is None else self.length
        _, stacked, joined = self.output_parts([x.type for x in self.body.outputs])
        totals = map(Size.of, sizes[self.length is None :])
        types = [type.substitute(outer).stacked(length) for type in stacked]
        types += [t.row().substitute(outer).stacked(n) for t, n in zip(joined, totals, strict=True)]
        return (*sizes, *self._final_carries(outer), *map(Var, types))

    def _final_carries(self, outer: Callable[[Var], Dim]) -> list[Var]:
        holders, results = {size for _, _, size in self.sized}, []
        last: dict[Var, Any] = {}
        for k, var in enumerate(self.carry_inputs):
            results.append(Var(var.type.substitute(lambda v: last[v] if v in last else outer(v))))
            if k in holders:
                results[k].nonnegative = True
                last[var] = self.final_sizes[k] if self.final_sizes else Size.of(results[k])
        return results

    def prune(self, used: Sequence[bool], keep_checks: bool) -> Any:
        sizes, wanted = cut(used, self.size_count)
        carries, stacked, joined = self.output_parts(wanted)
        counted = self.length is None
        joined = [a or b for a, b in zip(joined, sizes[counted:], strict=True)]
        if counted:
            carries[0] = True
        carries[: self.recalled] = [True] * self.recalled

        def reads(flags: list[bool]) -> list[bool]:
            return prune(self.body, [*flags, *stacked, *joined], keep_checks)[1]

        def needed(flags: list[bool]) -> list[bool]:
            read = reads(flags)[self.captured + 1 :][: self.carried]
            for k, _, size in self.sized:
                read[size] = read[size] or flags[k]
            is_final = all(flag or not is_read for flag, is_read in zip(flags, read, strict=True))
            return flags if is_final else with_sources(self.body, self.captured + 1, read)

        carries = fixed_point(carries, needed)
        body = prune(self.body, [*carries, *stacked, *joined], keep_checks)[0]
        captured, _, _, rows = cut(reads(carries), self.captured, 1, self.carried)
        (body,), kept = keep_inputs([body], [*captured, True, *carries, *rows])
        captured = kept[: self.captured]
        slimmer = self.replace(
            body=body,
            captured=sum(captured),
            carried=sum(carries),
            joined=sum(joined),
            saved=self.saved if any(stacked + joined) or self.keeping.allowance else None,
            final_sizes=tuple(compress(self.final_sizes, carries)),
        )
        results = [*[True] * counted, *joined, *carries, *stacked, *joined]
        return slimmer, [*captured, *carries, *rows], results

    # Running it without an enclosing program

    def _compiled(self, operands: Sequence[Array]) -> tuple[Flat, list[bool]]:
        """The loop as a compiled function of the operands that are not sizes."""
        mentioned = {v for x in (*self.body.inputs, *self.body.outputs) for v in x.type.variables}
        passed = [var not in mentioned for var in self.body.inputs[: self.captured]]
        passed += [True] * (len(operands) - self.captured)
        sizes, others = separate(passed, operands)
        types = [x.type for x in others]
        return call_of(lambda *xs: apply(self, merge(passed, sizes, xs)), types), passed

    def execute(self, *operands: Array) -> Sequence[Array]:
        steps = self.length if isinstance(self.length, int) else tuning.MOST_INTERPRETED_EQUATIONS
        work = (
            sum(1 for _ in itertools.islice(self.body.walk(), tuning.MOST_INTERPRETED_EQUATIONS))
            + 1
        )
        if (
            config.disable_jit
            or state.trace.interprets
            or steps * work <= tuning.MOST_INTERPRETED_EQUATIONS
        ):
            return self._interpret(*self.operand_parts(operands))
        function, passed = self._compiled(operands)
        return function(*compress(operands, passed))

    def _interpret(self, captured: list[Array], carries: list[Array], rows: list[Array]) -> Any:
        order: Any = itertools.count() if self.length is None else range(self.length)  # type: ignore[arg-type]
        steps = []
        for i in reversed(order) if self.reverse else order:
            if self.length is None and not carries[0]:
                break
            row = [Array(x.contents[i, ...]) for x in rows]
            outputs = run(self.body, [*captured, scalar(i, INDEX), *carries, *row])
            carries, *rest = self.output_parts(outputs)
            steps.append(rest)
        sizes = Environment(self.body.inputs[: self.captured], captured)

        def concatenated(pieces: list[np.ndarray], row: ArrayType) -> Array:
            shape: Any = (0, *sizes.type(row).shape)
            return Array(np.concatenate([np.empty(shape, row.dtype), *pieces]))

        _, stacked, joined = self.output_parts([x.type for x in self.body.outputs])
        by_index = steps[::-1] if self.reverse else steps
        stacked = [
            concatenated([s[0][k].contents[None] for s in by_index], t)
            for k, t in enumerate(stacked)
        ]
        joined = [
            concatenated([s[1][k].contents for s in steps], t.row()) for k, t in enumerate(joined)
        ]
        return self.results_of(Outcome(len(steps), carries, stacked, joined))

    # Rules

    def simplify(self, producer: Any, *operands: Array) -> Any:
        captured, carries, rows = self.operand_parts(operands)

        pairs = zip(self.body.inputs[self.captured + 1 :], self.body.outputs, strict=False)
        changes = [old is not new for old, new in pairs][: self.carried]
        changes[:1] = [True] if self.length is None else changes[:1]
        fixed, carries = separate(changes, carries)

        def step(index: Array, current: list[Array], row: list[Array]) -> Any:
            inputs = [*captured, index, *merge(changes, fixed, current), *row]
            following, stacked, joined = self.output_parts(run(self.body, inputs))
            return list(compress(following, changes)), stacked, joined

        staged = self.restaged(step, self.length, carries, rows, positions(changes))
        outcome = staged.run(carries, rows, via=state.trace.record)
        return self.results_of(outcome._replace(carries=merge(changes, fixed, outcome.carries)))

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        if not state.trace.is_staged:  # Inside a call, trip counts stay run-time values.
            function, passed = self._compiled(primals)
            return jvp(function, list(compress(primals, passed)), list(compress(tangents, passed)))
        captured, carries, rows = self.operand_parts(primals)
        dcaptured, dcarries, drows = self.operand_parts(tangents)
        found: dict[str, Any] = {}

        def attempt(active: list[bool]) -> list[bool]:
            def step(index: Array, current: list[Array], row: list[Array]) -> Any:
                (values, slopes), (xs, dxs) = cut(current, len(carries)), cut(row, len(rows))
                inputs = [*dcaptured, None, *expand(active, slopes), *expand(present(drows), dxs)]
                outputs = jvp_program(self.body, [*captured, index, *values, *xs], inputs)
                (values, ys, pieces), (slopes, dys, dpieces) = map(self.output_parts, outputs)
                found["nonzero"] = present(slopes), present(dys), present(dpieces)
                return (
                    values + written_out(active, slopes, values),
                    ys + compact(dys),
                    pieces + compact(dpieces),
                )

            found["carries"] = carries + written_out(active, dcarries, carries)
            like = [*range(self.carried), *positions(active)]
            found["loop"] = self.restaged(
                step, self.length, found["carries"], rows + compact(drows), like
            )
            return found["nonzero"][0]

        active = settled(self, "tangent", present(tangents), attempt, gets_tangents)
        flags = [active, *found["nonzero"][1:]]
        length, *parts = found["loop"].run(found["carries"], rows + compact(drows))
        results = self.results_of(
            Outcome(length, *(x[: len(f)] for x, f in zip(parts, flags, strict=True)))
        )
        slopes = [t for x, f in zip(parts, flags, strict=True) for t in expand(f, x[len(f) :])]
        return results, [None] * self.size_count + slopes

    def split(self, trace: Any, operands: Sequence[Array]) -> Sequence[Array]:
        return split_loop(self, trace, operands)

    def transpose(self, cotangents: Sequence[Any], *operands: Any) -> Sequence[Any]:
        return transpose_loop(self, cotangents, operands)

    def _is_map_of_small_steps(self) -> bool:
        """Such a map is better kept inside the map over examples: memory is then read in order."""
        variables = (var for equation in self.body.walk() for var in equation.results)
        small = all(var.type.estimated_size <= tuning.LARGEST_IN_A_NESTED_MAP for var in variables)
        return small and not (self.carried or self.joined or self.body.calls_python)

    def _is_uneven(self, mapped: Sequence[bool]) -> bool:
        """Whether, with these `mapped` carries, examples differ in their steps or sizes."""
        return (self.length is None and mapped[0]) or any(mapped[k] for _, _, k in self.sized)

    def batch_results(
        self, batch_size: Dim, mapped: Sequence[bool], operands: Sequence[Array]
    ) -> Any:
        if self._is_map_of_small_steps():
            return None
        captured, carries, rows = self.operand_parts(operands)
        by_captured, by_carries, by_rows = self.operand_parts(mapped)
        found: dict[str, Any] = {}
        batched = self.replace(saved=self.saved and self.saved.times(estimate([batch_size])))

        def swapped(values: Sequence[Array], flags: Sequence[bool]) -> list[Array]:
            return [move_axis(x, 1, 0) if f else x for x, f in zip(values, flags, strict=True)]

        def attempt(flags: list[bool]) -> list[bool]:
            if self._is_uneven(flags):
                return flags

            def step(index: Array, current: list[Array], row: list[Array]) -> Any:
                inputs, by_inputs = (
                    [*captured, index, *current, *row],
                    [*by_captured, False, *flags, *by_rows],
                )
                outputs: Any = batch_program(self.body, batch_size, inputs, by_inputs)
                (values, ys, pieces), found["flags"] = map(self.output_parts, outputs)
                own = found["flags"][0]
                # Until the flags settle, the old carry stands in for one that gained an axis.
                values = [
                    old if o and not f else new
                    for new, old, o, f in zip(values, current, own, flags, strict=True)
                ]
                return (
                    mapped_where(flags, batch_size, values, own),
                    ys,
                    swapped(pieces, found["flags"][2]),
                )

            found["carries"] = mapped_where(flags, batch_size, carries, by_carries)
            found["loop"] = batched.restaged(step, self.length, found["carries"], rows)
            return found["flags"][0]

        rows = swapped(rows, by_rows)
        flags = settled(self, "mapped", mapped, attempt, to_all_results)
        if self._is_uneven(flags):
            return None
        outcome, (_, by_stacked, by_joined) = (
            found["loop"].run(found["carries"], rows),
            found["flags"],
        )
        sizes = self.results_of(outcome)[: self.size_count]
        results = [
            *outcome.carries,
            *swapped(outcome.stacked, by_stacked),
            *swapped(outcome.joined, by_joined),
        ]
        return sizes + results, [*[False] * self.size_count, *flags, *by_stacked, *by_joined]

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def scan(scale: Array, start: Array, xs: Array) -> Sequence[Array]:
            def step(index: Array, carries: list[Array], row: list[Array]) -> Any:
                return [carries[0] * scale + row[0]], [carries[0] * row[0]], ()

            outcome = loop(step, xs.type.shape[0], [start], [xs], reverse=True)
            return [*outcome.carries, *outcome.stacked]

        def triangle(x: Array) -> Sequence[Array]:
            def step(index: Array, carries: list[Array], row: list[Array]) -> Any:
                piece = carries[1].sum() * iota([dim_of(index)])
                return [index < 3, carries[1] * x], (), [piece]

            outcome = loop(step, None, [scalar(True, np.dtype(bool)), x])
            return [outcome.carries[1], outcome.joined[0].sum()]

        return [Sample(scan, "f64[] f64[3] f64[n,3]", -1, 1), Sample(triangle, "f64[n]", -1, 1)]
