"""Functions with a derivative rule of their own.

A `rule` is a Python function from primals and tangents (`None` for zero) to results and tangents.
`custom_vjp` is the case whose rule computes the tangents with a `Pullback`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress
from typing import Any

from plait.engine.base.errors import DerivativeError, EscapedTracerError
from plait.engine.base.lists import compact, cut, expand, present
from plait.engine.base.state import blaming, naming, state, using
from plait.engine.control.region import WithRule, expose_sizes, last
from plait.engine.core.array import Array
from plait.engine.core.derivatives import Differentiation, LinearRecording
from plait.engine.core.interpreter import run
from plait.engine.core.primitive import Sample, apply
from plait.engine.core.sizes import conform, size_array
from plait.engine.core.traces import EAGER, Recording, dim_of
from plait.engine.ir import INDEX, ArrayType, Dim, Program, Size
from plait.engine.ir.prune import needed_equations
from plait.engine.primitives.arithmetic import add_cotangents
from plait.engine.primitives.shapes import all_mapped
from plait.engine.transforms.batching import batch, batch_program, mapped_inputs
from plait.engine.transforms.forward import Flat, jvp_program
from plait.engine.transforms.selections.changes import Change, value_of
from plait.engine.transforms.selections.trace import Masking

Rule = Callable[[Sequence[Array], Sequence[Any]], tuple[Sequence[Array], Sequence[Any]]]


def _shaped_like(results: Sequence[Array], tangents: Sequence[Any]) -> list[Any]:
    """Tangents from another run of the function, which bound run-time sizes of its own."""
    pairs = zip(results, tangents, strict=True)
    return [None if tangent is None else conform(tangent, x.type.shape) for x, tangent in pairs]


class Custom(WithRule):
    """Run `body`, whose first `captured` inputs are what it or its rule closes over.

    `rule` takes all the operands as primals, and tangents for those that are not captured.
    """

    rule: Rule
    captured: int

    def _with_sizes(self, results: Sequence[Array]) -> list[Array]:
        """The rule's results, after the sizes that the body yields too."""
        added = len(self.body.outputs) - len(results)
        sizes = {size: results[r - added].type.shape[axis] for r, axis, size in self.sized}
        return [*(size_array(sizes[k]) for k in range(added)), *results]

    def _quiet_body(self) -> Program:
        """The body without the effects that its results do not need."""
        body = self.body
        equations = needed_equations(body.equations, body.outputs, keep_effects=False)[0]
        return Program(body.inputs, equations, body.outputs)

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        closed_over, own = cut(tangents, self.captured)
        if not any(present(closed_over)):
            results, slopes = self.rule(primals, own)
        else:  # No rule covers captured values, so their part comes from the body.
            body, moved = self._quiet_body(), closed_over + [None] * len(own)
            if body.has_effects and not any(present(own)):  # Those must not be repeated.
                return jvp_program(self.body, primals, moved)
            through_body = jvp_program(body, primals, moved)[1]
            if not any(present(own)):  # The results keep their rule, for an outer derivative.
                values = apply(self, primals)
                return values, _shaped_like(values, through_body)
            results, slopes = self.rule(primals, own)
            through_body = _shaped_like(results, last(len(slopes), through_body))
            slopes = list(map(add_cotangents, slopes, through_body))
        extended = self._with_sizes(results)
        return extended, [*[None] * (len(extended) - len(slopes)), *slopes]

    def batch_results(
        self, batch_size: Dim, mapped: Sequence[bool], operands: Sequence[Array]
    ) -> Any:
        """Every result is mapped, since the rule may depend on inputs that the body ignores."""
        if self.sized:
            return None
        count, shared = len(operands), self.captured

        def body(*inputs: Array) -> list[Array]:
            values, flags = batch_program(self.body, dim(inputs), inputs[1:], mapped)
            return all_mapped(dim(inputs), flags, values)

        def rule(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
            active = present(tangents)
            nonzero: list[bool] = []

            def example(*inputs: Array) -> list[Array]:
                results, slopes = self.rule(inputs[:count], expand(active, inputs[count:]))
                nonzero[:] = present(slopes)
                return [*results, *compact(slopes)]

            inputs = [*primals[1:], *compact(tangents)]
            flags = [*mapped, *compress(mapped[shared:], active)]
            values, flags = batch(example, dim(primals), inputs, flags)
            results, slopes = cut(all_mapped(dim(primals), flags, values), len(nonzero))
            return results, expand(nonzero, slopes)

        def dim(inputs: Sequence[Array]) -> Dim:
            return dim_of(inputs[0]) if isinstance(batch_size, Size) else batch_size

        with using(Recording(EAGER, embed=True)) as recording:
            inputs: list[Array] = [recording.new_input(ArrayType((), INDEX))]
            inputs += mapped_inputs(recording, self.body.inputs, mapped, dim(inputs))
            program = recording.finish(body(*inputs))[0]
        results = apply(Custom((), program, rule, shared + 1), [size_array(batch_size), *operands])
        return results, [True] * len(results)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def scaled_square(scale: Array, x: Array) -> Sequence[Array]:
            def rule(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
                return [scale * primals[0] ** 2], [2 * scale * primals[0] * tangents[0]]

            return call_with_rule(lambda y: [scale * y**2], rule, [x])

        return [Sample(scaled_square, "f64[] f64[n]")]


def _record_rule(recording: Recording, rule: Rule, primals: Sequence[Array], active: Any) -> Any:
    """The rule's results and nonzero tangents, on new inputs of `recording`."""
    inputs = [recording.new_input(x.type, x.weak_type) for x in primals]
    tangents = [recording.new_input(x.type) for x in compress(primals, active)]
    with blaming(None):
        return rule(inputs, expand(active, tangents))


def _discover_captures(recording: Recording, rule: Rule, arguments: Sequence[Array]) -> None:
    """Make `recording` capture what `rule` closes over."""
    active = [x.type.is_inexact for x in arguments]
    state.is_discovering = True
    try:
        with using(Recording(recording, embed=True)) as trial:
            results, slopes = _record_rule(trial, rule, arguments, active)
            for value in (*results, *compact(slopes)):
                trial.atom(value)
    except Exception:  # A rule that fails matters only once it is needed, and raises again then.
        pass
    finally:
        state.is_discovering = False
    for value in trial.captures.values():
        recording.atom(value)
    trial.close()


def _stage(function: Flat, rule: Rule, arguments: Sequence[Array], is_closed: bool) -> list[Array]:
    with using(Recording(state.trace, embed=True)) as recording:
        inputs = [recording.new_input(x.type, x.weak_type) for x in arguments]
        outputs = list(function(*inputs))
        if not (is_closed or state.is_discovering):
            _discover_captures(recording, rule, arguments)
        (extended,), sized = expose_sizes([recording], [outputs])
        for output in extended:
            recording.atom(output)
        revived = dict(recording.captures)
        body, captured = recording.finish(extended)
    # Only types are kept, so that the rule does not hold the arguments' data.
    examples = [Array(None, x.type, x.weak_type) for x in arguments]

    batch_size = (
        state.named_axes
    )  # The rule may be traced after a `vmap` that it asks about has ended.

    @cache
    def traced(active: tuple[bool, ...]) -> tuple[Program, list[bool]]:
        with using(Recording(EAGER, embed=True, revived=revived)) as again, naming(batch_size):
            results, slopes = _record_rule(again, rule, examples, active)
            return again.finish([*results, *compact(slopes)])[0], present(slopes)

    def replayed(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        program, nonzero = traced(tuple(present(tangents)))
        results, slopes = cut(run(program, [*primals, *compact(tangents)]), len(nonzero))
        return results, expand(nonzero, slopes)

    results = apply(Custom(sized, body, replayed, len(captured)), [*captured, *arguments])
    return [
        x.with_weak_type(y.weak_type)
        for x, y in zip(last(len(outputs), results), outputs, strict=True)
    ]


def _can_call_now(arguments: Sequence[Array]) -> bool:
    """Whether nothing is staged, or they are constants under `ensure_compile_time_eval`."""
    trace = state.trace
    while trace.is_staged and isinstance(trace, Differentiation | LinearRecording):
        if isinstance(trace, Differentiation):
            arguments = [trace.separate(x)[0] for x in arguments]
        trace = trace.parent
    are_constants = all(x.contents is not None for x in arguments)
    return not trace.is_staged or (trace.computes_constants and are_constants)


def _call_now(function: Flat, rule: Rule, arguments: Sequence[Array]) -> Sequence[Array]:
    """Where no value is staged, the user's functions run as they are, on actual values."""
    trace = state.trace
    is_linear = isinstance(trace, LinearRecording) and any(map(trace.is_linear, arguments))
    if trace is EAGER or trace.computes_constants or is_linear:
        return function(*arguments)
    with using(trace.parent):
        if isinstance(trace, Masking) and any(map(trace.owns, arguments)):
            results = call_with_rule(function, rule, [value_of(trace.unwrap(x)) for x in arguments])
            return [trace.wrap(Change(x)) if x.type.is_inexact else x for x in results]
        if not (isinstance(trace, Differentiation) and any(map(trace.owns, arguments))):
            return call_with_rule(function, rule, arguments)
        results, slopes = rule(*zip(*map(trace.separate, arguments), strict=True))
        if any(map(trace.owns, [*results, *compact(slopes)])):
            raise EscapedTracerError("a rule returned a differentiated value that it closes over.")
        return list(map(trace.join, results, slopes))


def call_with_rule(
    function: Flat, rule: Rule, arguments: Sequence[Array], is_closed: bool = False
) -> Sequence[Array]:
    """`function(*arguments)`, differentiated by `rule`. One that `is_closed` captures nothing."""

    def checked(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        results, slopes = rule(primals, tangents)
        if isinstance(state.trace, LinearRecording) and any(map(state.trace.is_linear, results)):
            raise DerivativeError(
                "the result of a custom rule depends on the tangents.",
                "Return (result, tangent), and compute the result from the primals alone.",
            )
        return results, slopes

    if _can_call_now(arguments):
        try:
            return _call_now(function, checked, arguments)
        except EscapedTracerError:
            if state.trace is EAGER:
                raise
            # It closes over a differentiated value, which only a recording can capture.
    return _stage(function, checked, arguments, is_closed)
