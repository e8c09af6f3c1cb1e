"""Branches. A checkpoint is a branch without alternatives that saves only what its policy asks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import field
from functools import partial
from itertools import compress
from typing import Any, ClassVar

from plait.engine.base.lists import cut, expand, merge, present, separate
from plait.engine.base.state import state, using
from plait.engine.control.region import Region, SizedAxis, expose_sizes, last
from plait.engine.core.array import Array, scalar
from plait.engine.core.interpreter import Environment, run
from plait.engine.core.primitive import Sample, apply
from plait.engine.core.sizes import conform
from plait.engine.core.traces import capture_key, dim_of
from plait.engine.ir import INDEX, ArrayType, Dim, Equation, Program, Var, substitute
from plait.engine.primitives.conversions import converted
from plait.engine.primitives.shapes import or_zeros, zeros
from plait.engine.transforms.batching import batch_program, mapped_where
from plait.engine.transforms.forward import jvp_program, written_out
from plait.engine.transforms.halves import Halves, Unzipped, meets_python, save_costly, save_nothing
from plait.engine.transforms.reverse import fresh_linear, is_linear, transpose_program


class Branches:
    """Functions without arguments, each recorded, whose results can still be made to agree."""

    def __init__(
        self,
        functions: Sequence[Callable[[], Any]],
        is_checkpoint: bool = False,
        policy: Callable[..., bool] | None = None,
    ) -> None:
        self.is_checkpoint, self.policy = is_checkpoint, policy
        self.recordings = [state.trace.nested_recording() for _ in functions]
        self.results = []
        for recording, function in zip(self.recordings, functions, strict=True):
            with using(recording):
                self.results.append(function())

    def close(
        self, finish: Callable[[Any], Sequence[Array]] = list
    ) -> tuple[Cond, list[Array], int]:
        """The primitive, its operands after the index, and the number of `finish`'s outputs."""
        outputs = []
        for recording, result in zip(self.recordings, self.results, strict=True):
            with using(recording):
                outputs.append(finish(result))
        extended, sized = expose_sizes(self.recordings, outputs)
        finished = [r.finish(x) for r, x in zip(self.recordings, extended, strict=True)]
        operands = {capture_key(x): x for _, captured in finished for x in captured}
        programs = []
        for program, captured in finished:
            own = dict(zip(map(capture_key, captured), program.inputs, strict=True))
            # A traced value is its own key, and is bound under its own name.
            inputs = [
                own.get(key) or (key if isinstance(key, Var) else Var(x.type))
                for key, x in operands.items()
            ]
            programs.append(Program(inputs, program.equations, program.outputs))
        cond = Cond(sized, tuple(programs), self.is_checkpoint, self.policy)
        return cond, list(operands.values()), len(outputs[0])

    def select(self, index: Array, finish: Callable[[Any], Sequence[Array]] = list) -> list[Array]:
        """The outputs of branch `index`, which must be in range."""
        cond, operands, count = self.close(finish)
        return last(count, apply(cond, [index, *operands]))


def either(condition: Array, if_true: Callable[[], Array], if_false: Callable[[], Array]) -> Array:
    """The result of one of two functions. The other is traced, but does not run."""
    branches = Branches([lambda: [if_false()], lambda: [if_true()]])
    return branches.select(converted(condition, INDEX))[0]


def _union(flags: Sequence[Sequence[bool]]) -> list[bool]:
    return [any(column) for column in zip(*flags, strict=True)]


class Cond(Region):
    """Run the branch that the first operand numbers, on the other operands.

    A checkpoint saves the results for which its `policy(primitive, *operand_types)` holds.
    """

    branches: tuple[Program, ...]
    is_checkpoint: bool = False
    policy: Callable[..., bool] | None = field(default=None, repr=False)
    own_operands: ClassVar[int] = 1

    @property
    def subprograms(self) -> tuple[Program, ...]:
        return self.branches

    def with_programs(self, programs: Sequence[Program], sized: tuple[SizedAxis, ...]) -> Cond:
        return self.replace(branches=tuple(programs), sized=sized)

    def each_branch(self, function: Callable[[Any], Any], items: Sequence[Any] = ()) -> Branches:
        functions = [partial(function, item) for item in items or self.branches]
        return Branches(functions, self.is_checkpoint, self.policy)

    def execute(self, index: Array, *operands: Array) -> Sequence[Array]:
        return run(self.branches[int(index)], operands)

    def simplify(self, producer: Any, index: Array, *operands: Array) -> Any:
        # A checkpoint stays closed, or its recomputation would be shared with the forward pass.
        if index.contents is not None and not self.is_checkpoint:
            return self.execute(index, *operands)
        cond, captured, count = self.each_branch(lambda branch: run(branch, operands)).close()
        return last(count, state.trace.record(cond.replace(policy=None), [index, *captured]))

    def jvp(self, primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        branches = self.each_branch(lambda branch: jvp_program(branch, primals[1:], tangents[1:]))
        active = _union([present(slopes) for _, slopes in branches.results])
        outputs = branches.select(primals[0], lambda r: r[0] + written_out(active, r[1], r[0]))
        results, slopes = cut(outputs, len(active))
        return results, expand(active, slopes)

    def is_costly(self, *operands: ArrayType) -> bool:
        return self.policy is not None  # A loop that recomputed it would undo what it saves.

    def _is_kept(self, equation: Equation) -> bool:
        types = (x.type for x in equation.operands)
        return meets_python(equation) or bool(
            self.policy and self.policy(equation.operation, *types)
        )

    def split(self, trace: Any, operands: Sequence[Array]) -> Sequence[Array]:
        index, flags = operands[0], list(map(trace.is_linear, operands[1:]))
        known, linear = separate(flags, operands[1:])
        unzipped = [Unzipped(branch, flags) for branch in self.branches]
        linear_outputs = _union([branch.linear_outputs for branch in unzipped])
        saves = save_nothing if self.is_checkpoint else save_costly
        halves = [branch.divide(linear_outputs, saves, (), self._is_kept) for branch in unzipped]
        count = linear_outputs.count(False)

        def placeholders(other: Halves) -> list[Array]:
            environment = Environment(other.known.inputs, known)
            for var in other.saved:
                environment.bind([var], [zeros(environment.type(var.type))])
            return list(map(environment.read, other.saved))

        def known_branch(own: Halves) -> list[Array]:
            results, saved = cut(run(own.known, known), count)
            return results + [x for h in halves for x in (saved if h is own else placeholders(h))]

        with using(trace.parent):
            outputs = self.each_branch(known_branch, halves).select(index)
        results, *saved = cut(outputs, count, *(len(half.saved) for half in halves))
        sizes = Environment(separate(flags, self.branches[0].inputs)[0], known)
        shapes = self._shapes(expand([not flag for flag in linear_outputs], results), sizes)

        def linear_branch(k: int) -> list[Array]:
            values = run(halves[k].linear, [*known, *saved[k], *linear])
            return list(map(conform, values, compress(shapes, linear_outputs)))

        with using(trace):
            cond, captured, count = self.each_branch(linear_branch, range(len(halves))).close()
        return merge(linear_outputs, results, last(count, trace.record(cond, [index, *captured])))

    def _shapes(self, results: Sequence[Any], sizes: Environment) -> list[tuple[Dim, ...]]:
        """The shapes of the results, given those results and operands that are sizes."""
        sized = {(result, axis): dim_of(results[size]) for result, axis, size in self.sized}
        return [
            tuple(
                sized[k, axis] if (k, axis) in sized else substitute(dim, sizes.dim)
                for axis, dim in enumerate(output.type.shape)
            )
            for k, output in enumerate(self.branches[0].outputs)
        ]

    def transpose(self, cotangents: Sequence[Any], index: Array, *operands: Any) -> Sequence[Any]:
        flags = is_linear(operands)
        totals = [x.take() for x in compress(operands, flags)]

        def backward(branch: Program) -> list[Array]:
            inner = fresh_linear(operands, totals)
            transpose_program(branch, inner, cotangents)
            return [or_zeros(x.total, x.type) for x in compress(inner, flags)]

        return [None, *expand(flags, self.each_branch(backward).select(index))]

    def batch_results(
        self, batch_size: Dim, mapped: Sequence[bool], operands: Sequence[Array]
    ) -> Any:
        if mapped[0]:
            return None  # Each example takes its own branch, and only that one.
        branches = self.each_branch(
            lambda branch: batch_program(branch, batch_size, operands[1:], mapped[1:])
        )
        flags = _union([own for _, own in branches.results])
        if any(flags[size] for _, _, size in self.sized):
            return None
        return branches.select(operands[0], lambda r: mapped_where(flags, batch_size, *r)), flags

    @classmethod
    def samples(cls) -> Sequence[Sample]:
        def choose(index: Array, x: Array, y: Array) -> Sequence[Array]:
            return Branches([lambda: [x * y, y], lambda: [x + 1, x * x]]).select(index)

        def checkpointed(x: Array) -> Sequence[Array]:
            return Branches([lambda: [x * x]], is_checkpoint=True).select(scalar(0, INDEX))

        return [Sample(choose, "i64[] f64[n] f64[n]", 0, 1), Sample(checkpointed, "f64[n,2]")]
