"""Forward derivatives, computed at once or recorded as a linear program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

from plait.engine.base.lists import compact, present
from plait.engine.base.state import state, using
from plait.engine.core.array import Array
from plait.engine.core.derivatives import Differentiation, LinearRecording
from plait.engine.core.interpreter import run
from plait.engine.core.traces import EAGER, Recording
from plait.engine.ir import ArrayType, Equation, Program
from plait.engine.ir.prune import keep_inputs, prune
from plait.engine.primitives.shapes import or_zeros

Flat = Callable[..., Sequence[Any]]


def jvp(function: Flat, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[list, list]:
    """Results and their tangents, where `None` is a zero. Results need not be arrays."""
    with using(Differentiation(state.trace)) as trace:
        with using(trace.parent):
            duals = [trace.join(*pair) for pair in zip(primals, tangents, strict=True)]
        pairs = [trace.separate(result) for result in function(*duals)]
    return [primal for primal, _ in pairs], [tangent for _, tangent in pairs]


def replay(program: Program) -> Flat:
    return lambda *arguments: run(program, arguments)


def jvp_program(program: Program, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
    return jvp(replay(program), primals, tangents)


def gets_tangents(equation: Equation, given: Sequence[bool]) -> list[bool]:
    """Which results of an equation get a tangent, if the flagged operands have one."""
    atoms = list(dict.fromkeys(equation.uses))
    program = Program(atoms, [equation], equation.results)
    active = set(compress(equation.operands, given))
    with using(Recording(EAGER, embed=True)) as recording:
        inputs = recording.new_inputs_like(atoms, {})
        pairs = zip(atoms, inputs, strict=True)
        tangents = [recording.new_input(x.type) if var in active else None for var, x in pairs]
        return present(jvp_program(program, inputs, tangents)[1])


def written_out(flags: Sequence[bool], tangents: Sequence[Any], primals: Sequence[Any]) -> list:
    """The flagged tangents, with zeros as arrays."""
    pairs = compress(zip(tangents, primals, strict=True), flags)
    return [or_zeros(tangent, primal.type) for tangent, primal in pairs]


class LinearMap(NamedTuple):
    """`program` takes `residuals` and then the linear inputs, and gives the `nonzero` outputs."""

    program: Program
    residuals: list[Array]
    nonzero: list[bool]


def record_linear(function: Flat, types: Sequence[ArrayType]) -> LinearMap:
    """Run `function`, and record only what depends on its arguments. It may return `None`s."""
    with using(LinearRecording(state.trace)) as recording:
        outputs = function(*map(recording.new_input, types))
        program, captured = recording.finish(compact(outputs))
    program, read = prune(program, keep_checks=False)
    (program,), kept = keep_inputs([program], [*read[: len(captured)], *[True] * len(types)])
    return LinearMap(program, list(compress(captured, kept)), present(outputs))


def linearize(function: Flat, primals: Sequence[Array]) -> tuple[list[Any], LinearMap]:
    """The results of `function`, and its derivative there as a function of tangents."""
    results: list[Any] = []

    def push(*tangents: Array) -> list[Any]:
        results[:], slopes = jvp(function, primals, tangents)
        return slopes

    return results, record_linear(push, [primal.type for primal in primals])
