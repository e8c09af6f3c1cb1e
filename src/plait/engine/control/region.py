"""What primitives that run one of their programs once have in common."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple

from plait.engine.base.state import using
from plait.engine.core.array import Array
from plait.engine.core.interpreter import run
from plait.engine.core.primitive import Primitive
from plait.engine.core.sizes import size_array
from plait.engine.core.traces import Recording, dim_of
from plait.engine.ir import INDEX, Atom, Dim, Program, Size, Var, dim_of_atom, substitute
from plait.engine.ir.operation import RunsPrograms
from plait.engine.ir.prune import keep_inputs, prune


class SizedAxis(NamedTuple):
    """An axis of a result whose extent is the value of the earlier result `size`."""

    result: int
    axis: int
    size: int


def input_sizes(inputs: Sequence[Var], operands: Sequence[Atom]) -> Any:
    """Translates a program's size variables into those of the equation that runs it."""
    passed = dict(zip(inputs, operands, strict=False))
    return lambda var: dim_of_atom(passed[var])


class Region(Primitive, RunsPrograms):
    """A size that is bound inside, or that differs between the programs, is an extra result."""

    sized: tuple[SizedAxis, ...]
    multiple_results: ClassVar[bool] = True
    own_operands: ClassVar[int] = 0  # How many operands come before those of the programs.

    def result_vars(self, operands: Sequence[Atom]) -> tuple[Var, ...]:
        program = self.subprograms[0]
        dim_of_input = input_sizes(program.inputs, operands[self.own_operands :])
        sized = {(result, axis): size for result, axis, size in self.sized}
        results: list[Var] = []
        for k, output in enumerate(program.outputs):
            shape = [
                Size.of(results[sized[k, axis]])
                if (k, axis) in sized
                else substitute(d, dim_of_input)
                for axis, d in enumerate(output.type.shape)
            ]
            results.append(Var(output.type.with_shape(shape)))
        for size in sized.values():
            results[size].nonnegative = True
        return tuple(results)

    def with_programs(self, programs: Sequence[Program], sized: tuple[SizedAxis, ...]) -> Any:
        raise NotImplementedError

    def prune(self, used: Sequence[bool], keep_checks: bool) -> Any:
        results = list(used)
        for result, _, size in self.sized:
            results[size] = results[size] or results[result]
        pruned = [prune(program, results, keep_checks) for program in self.subprograms]
        read = [any(flags) for flags in zip(*(flags for _, flags in pruned), strict=True)]
        programs, operands = keep_inputs([program for program, _ in pruned], read)
        place = list(accumulate(results, initial=0))
        sized = tuple(
            SizedAxis(place[r], axis, place[s]) for r, axis, s in self.sized if results[r]
        )
        return self.with_programs(programs, sized), [True] * self.own_operands + operands, results


def expose_sizes(
    recordings: Sequence[Recording], outputs: Sequence[Sequence[Array]]
) -> tuple[list[list[Array]], tuple[SizedAxis, ...]]:
    """Each recording's outputs, after any that must be added to give their sizes."""

    def is_local(recording: Recording, dim: Dim) -> bool:
        return isinstance(dim, Size) and any(v in recording.definitions for v in dim.variables)

    offered: dict[tuple[Dim, ...], int] = {}  # Added sizes count backwards from -1.
    added: list[tuple[Dim, ...]] = []
    found = []
    for position, values in enumerate(zip(*outputs, strict=True)):
        for axis, dims in enumerate(zip(*(x.type.shape for x in values), strict=True)):
            if len(set(dims)) > 1 or any(map(is_local, recordings, dims)):
                if dims not in offered:
                    added.insert(0, dims)
                    offered[dims] = -len(added)
                found.append((position, axis, offered[dims]))
        if values[0].type.key == ((), INDEX):
            offered.setdefault(tuple(map(dim_of, values)), position)
    extended = []
    for k, recording in enumerate(recordings):
        with using(recording):
            extended.append([*(size_array(dims[k]) for dims in added), *outputs[k]])
    shift = len(added)
    return extended, tuple(SizedAxis(r + shift, axis, s + shift) for r, axis, s in found)


def last(count: int, results: Sequence[Array]) -> list[Array]:
    """A region's results without the sizes that `expose_sizes` added."""
    return list(results[len(results) - count :])


class WithRule(Region):
    """A `body` with a user's rule for one transformation. For all else it is just the body."""

    body: Program
    has_custom_rule: ClassVar[bool] = True

    @property
    def subprograms(self) -> tuple[Program, ...]:
        return (self.body,)

    def structure(self) -> tuple[Any, ...]:
        return self.sized, self.body

    def prune(self, used: Sequence[bool], keep_checks: bool) -> None:
        return None

    def execute(self, *operands: Array) -> Sequence[Array]:
        return run(self.body, operands)

    def simplify(self, producer: Any, *operands: Array) -> Any:
        return run(self.body, operands)

    def split(self, trace: Any, operands: Sequence[Array]) -> Sequence[Array]:
        with using(trace):
            return run(self.body, operands)
