"""Functions with a batching rule of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from plait.engine.base.lists import compact, cut, expand, present
from plait.engine.base.state import state, using
from plait.engine.control.region import WithRule, expose_sizes, last
from plait.engine.core.array import Array
from plait.engine.core.interpreter import run
from plait.engine.core.primitive import Sample, apply
from plait.engine.core.traces import EAGER, Recording
from plait.engine.ir import Dim
from plait.engine.primitives.shapes import all_mapped
from plait.engine.transforms.batching import batch_program, mapped_where
from plait.engine.transforms.forward import Flat, jvp, jvp_program, written_out

# (batch size, which operands are mapped, operands) -> (results, which are mapped), or `None`.
BatchingRule = Callable[[Dim, Sequence[bool], Sequence[Array]], Any]


class CustomBatching(WithRule):
    """Run `body` or, under `vmap`, `rule`. Where that gives `None`, `body` is batched as usual.

    Forward mode keeps the rule. Reverse mode keeps it for the results, and transposes `body`.
    """

    rule: BatchingRule

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        if self.sized or self.body.has_effects:  # The tangents would run the body a second time.
            return jvp_program(self.body, primals, tangents)
        active, count = present(tangents), len(primals)
        with using(Recording(EAGER, embed=True)) as recording:
            inputs = recording.new_inputs_like(self.body.inputs, {})
            given = [recording.new_input(x.type) for x in compress(inputs, active)]
            slopes = jvp_program(self.body, inputs, expand(active, given))[1]
            body, nonzero = recording.finish(compact(slopes))[0], present(slopes)

        def rule(batch_size: Dim, mapped: Sequence[bool], operands: Sequence[Array]) -> Any:
            (xs, dxs), (by_xs, by_dxs) = cut(operands, count), cut(mapped, count)
            if not any(by_xs):
                return None
            flags = [a or bool(b) for a, b in zip(by_xs, expand(active, by_dxs), strict=True)]
            xs = mapped_where(flags, batch_size, xs, by_xs)
            dxs = mapped_where(list(compress(flags, active)), batch_size, dxs, by_dxs)

            def batched(*arguments: Array) -> list[Array]:
                results, own = self.batch_results(batch_size, flags, arguments)
                return all_mapped(batch_size, own, results)

            results, slopes = jvp(batched, xs, expand(active, dxs))
            return written_out(nonzero, slopes, results), [True] * sum(nonzero)

        results = apply(self, primals)
        slopes = apply(CustomBatching((), body, rule), [*primals, *compact(tangents)])
        return results, expand(nonzero, slopes)

    def batch_results(
        self, batch_size: Dim, mapped: Sequence[bool], operands: Sequence[Array]
    ) -> Any:
        if self.sized:
            return None
        found = self.rule(batch_size, mapped, operands) if any(mapped) else None
        return found or batch_program(self.body, batch_size, operands, mapped)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def doubled(x: Array) -> Sequence[Array]:
            return call_with_batching_rule(
                lambda y: [y + y], lambda _, m, ys: ([2 * ys[0]], m), [x]
            )

        return [Sample(doubled, "f64[n]")]


def call_with_batching_rule(
    function: Flat, rule: BatchingRule, arguments: Sequence[Array]
) -> Sequence[Array]:
    """`function(*arguments)`, batched by `rule`, unless what it closes over is mapped."""
    if not state.trace.is_staged:  # So no `vmap` is in progress.
        return function(*arguments)
    with using(Recording(state.trace, embed=True)) as recording:
        outputs = function(*(recording.new_input(x.type, x.weak_type) for x in arguments))
        (extended,), sized = expose_sizes([recording], [outputs])
        for output in extended:
            recording.atom(output)
        revived = dict(recording.captures)
        body, captured = recording.finish(extended)

    def closed_rule(batch_size: Dim, mapped: Sequence[bool], operands: Sequence[Array]) -> Any:
        """The traces that `rule` closes over may have ended, so operands stand for their values."""
        (shared, own), (by_shared, by_own) = cut(operands, len(revived)), cut(mapped, len(revived))
        if any(by_shared):
            return None
        with using(Recording(state.trace, embed=True, revived=revived)) as again:
            results, flags = rule(batch_size, by_own, [again.new_input(x.type) for x in own])
            program, values = again.finish(results)
        return run(program, [*shared, *values[len(shared) :], *own]), flags

    results = apply(CustomBatching(sized, body, closed_rule), [*captured, *arguments])
    return list(
        map(Array.with_weak_type, last(len(outputs), results), (x.weak_type for x in outputs))
    )
