"""The solution of a linear system, differentiated through the system and not through its solver."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.engine.base.errors import DerivativeError
from plait.engine.base.lists import cut, present
from plait.engine.base.state import state, using
from plait.engine.control.region import Region, expose_sizes, last
from plait.engine.core.array import Array
from plait.engine.core.interpreter import run
from plait.engine.core.primitive import Sample, apply, not_linear
from plait.engine.core.traces import stage
from plait.engine.ir import Dim, Program
from plait.engine.primitives.arithmetic import add_cotangents
from plait.engine.primitives.shapes import all_mapped, or_zeros
from plait.engine.transforms.batching import batch_program
from plait.engine.transforms.forward import Flat, jvp_program
from plait.engine.transforms.reverse import is_linear


class LinearSolve(Region):
    """Run the first of `programs`, which solves `A x = b` for a `b` of `count` arrays.

    Derivatives use the programs from `first_general` on, which solve and multiply with `A` and, if
    they are there, with its transpose. A solver before them suits only this `b`, as one with a
    guess does. The operands are what each program captures and then `b`. The results end with `x`.
    """

    programs: tuple[Program, ...]
    count: int
    first_general: int = 0

    @property
    def subprograms(self) -> tuple[Program, ...]:
        return self.programs[:1]

    def prune(self, used: Sequence[bool], keep_checks: bool) -> None:
        return None

    def _parts(self, operands: Sequence[Any]) -> list[list[Any]]:
        return cut(operands, *(len(program.inputs) - self.count for program in self.programs))

    def _functions(self, operands: Sequence[Any]) -> list[Flat]:
        """The general programs, as functions from a vector to a vector."""

        def bound(program: Program, captured: list[Array]) -> Flat:
            return lambda *vector: last(self.count, run(program, [*captured, *vector]))

        return list(map(bound, self.programs, self._parts(operands)))[self.first_general :]

    def execute(self, *operands: Array) -> Sequence[Array]:
        captured, *_, b = self._parts(operands)
        return run(self.programs[0], [*captured, *b])

    def simplify(self, producer: Any, *operands: Array) -> Any:
        return self.execute(*operands)

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        """`A dx = db - dA x`. What only the solver captures, such as a guess, has no effect."""
        results = apply(self, primals)
        x, matvec = last(self.count, results), self.first_general + 1
        dmatrix, db = self._parts(tangents)[matvec], last(self.count, tangents)
        if any(present(dmatrix)):
            inputs = [*self._parts(primals)[matvec], *x]
            moved = jvp_program(self.programs[matvec], inputs, dmatrix + [None] * self.count)[1]
            db = [
                add_cotangents(a, None if b is None else -b) for a, b in zip(db, moved, strict=True)
            ]
        if any(present(db)):
            db = linear_solve(self._functions(primals), _written_out(db, x))
        return results, [*[None] * (len(results) - self.count), *db]

    def transpose(self, cotangents: Sequence[Any], *operands: Any) -> Sequence[Any]:
        if any(is_linear(operands[: len(operands) - self.count])):
            raise not_linear(self)
        functions = self._functions(operands)
        if len(functions) == 2:
            raise DerivativeError(
                "reverse mode needs the transpose of this linear solve, which has none.",
                "Pass transpose_solve or symmetric=True to custom_linear_solve, with a matvec "
                "that is linear and has no callback.",
            )
        incoming = _written_out(last(self.count, cotangents), last(self.count, operands))
        outgoing = linear_solve(functions[2:] + functions[:2], incoming)
        return [*[None] * (len(operands) - self.count), *outgoing]

    def batch_results(
        self, batch_size: Dim, mapped: Sequence[bool], operands: Sequence[Array]
    ) -> Any:
        if self.sized:
            return None
        (*captured, b), (*by_captured, by_b) = self._parts(operands), self._parts(mapped)

        def batched(program: Program, values: list[Array], flags: list[bool]) -> Flat:
            def function(*vector: Array) -> list[Array]:
                inputs, by_inputs = [*values, *vector], flags + [True] * self.count
                outputs, by_outputs = batch_program(program, batch_size, inputs, by_inputs)
                return all_mapped(batch_size, by_outputs, outputs)

            return function

        functions = list(map(batched, self.programs, captured, by_captured))
        results = linear_solve(functions, all_mapped(batch_size, by_b, b), self.first_general)
        return results, [True] * len(results)

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def diagonal(scale: Array, b: Array) -> Sequence[Array]:
            return linear_solve([lambda v: [v / scale], lambda v: [v * scale]] * 2, [b])

        return [Sample(diagonal, "f64[n] f64[n]", 1, 2)]


def _written_out(tangents: Sequence[Any], like: Sequence[Any]) -> list[Array]:
    return [or_zeros(tangent, x.type) for tangent, x in zip(tangents, like, strict=True)]


def linear_solve(
    functions: Sequence[Flat], b: Sequence[Array], first_general: int = 0
) -> list[Array]:
    """`functions[0](*b)`, for functions that are ordered as the programs of a `LinearSolve`."""
    types = [x.type for x in b]
    with using(state.trace.nested_recording()) as recording:
        outputs = functions[0](*map(recording.new_input, types))
        (extended,), sized = expose_sizes([recording], [outputs])
        staged = [recording.finish(extended)]
    staged += [stage(function, types) for function in functions[1:]]
    primitive = LinearSolve(sized, tuple(program for program, _ in staged), len(b), first_general)
    operands = [x for _, captured in staged for x in captured]
    return last(len(outputs), apply(primitive, [*operands, *b]))
