"""vmap of a finished program. Mapped values have the axis of examples first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from plait.engine import tuning
from plait.engine.base.config import config
from plait.engine.base.errors import RaggedError
from plait.engine.base.lists import merge, separate
from plait.engine.base.state import blaming, state
from plait.engine.control.loops.staging import stage_loop
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment
from plait.engine.core.primitive import apply
from plait.engine.core.sizes import conform, size_array
from plait.engine.core.traces import Recording, stage
from plait.engine.ir import Dim, Equation, Program, Var
from plait.engine.ir.program import variables_of
from plait.engine.ir.prune import needed_equations
from plait.engine.ir.types import estimate
from plait.engine.primitives.arithmetic import minimum
from plait.engine.primitives.dims import as_size
from plait.engine.primitives.indexing import gather
from plait.engine.primitives.shapes import all_mapped, iota, repeat_over, reshape
from plait.engine.primitives.slices import slice_axis
from plait.engine.transforms.forward import Flat


def map_examples(
    function: Flat,
    batch_size: Dim,
    arguments: Sequence[Array],
    mapped: Sequence[bool],
    checks_sizes: bool = False,
) -> list[Array]:
    """Run `function` once for each example: the batching rule of last resort."""
    shared, rows = separate(mapped, arguments)

    def step(index: Array, carries: Any, row: Sequence[Array]) -> Any:
        return (), function(*merge(mapped, shared, row)), ()

    return stage_loop(step, batch_size, rows=rows, checks_sizes=checks_sizes).run((), rows).stacked


def _group_size(batch_size: Dim, most: int) -> int:
    """Groups are of one size, so that must come close to dividing the number of examples."""
    if not isinstance(batch_size, int):
        return min(most, tuning.LARGEST_GROUP_OF_UNKNOWN)
    return math.ceil(batch_size / math.ceil(batch_size / most))


def _map_groups(
    function: Flat,
    batch_size: Dim,
    together: int,
    arguments: Sequence[Array],
    mapped: Sequence[bool],
    checks_sizes: bool,
) -> list[Array]:
    """`map_examples`, for a function of so many examples `together`. The last may repeat."""
    count = as_size((size_array(batch_size) + (together - 1)) // together)
    examples = minimum(
        reshape(iota([count * together]), (count, together)), size_array(batch_size - 1)
    )
    groups = [gather(x, examples) if m else x for x, m in zip(arguments, mapped, strict=True)]
    results = map_examples(function, count, groups, mapped, checks_sizes)
    joined = [reshape(x, (count * together, *x.type.shape[2:])) for x in results]
    return [slice_axis(x, 0, 0, batch_size) for x in joined]


class _Batcher(Environment):
    def __init__(self, batch_size: Dim) -> None:
        super().__init__()
        self.batch_size = batch_size
        self.mapped: set[Var] = set()

    def assign(
        self, variables: Sequence[Var], values: Sequence[Array], flags: Sequence[bool]
    ) -> None:
        for var, value, is_mapped in zip(variables, values, flags, strict=True):
            if is_mapped:
                self.mapped.add(var)
            if not self.mapped.isdisjoint(var.type.variables):
                raise RaggedError("a size differs from example to example.")
            shape = self.type(var.type).shape
            self.values[var] = conform(value, (self.batch_size, *shape) if is_mapped else shape)

    def flags(self, atoms: Sequence[Any]) -> list[bool]:
        return [isinstance(atom, Var) and atom in self.mapped for atom in atoms]

    def step(self, equation: Equation) -> bool:
        """Batch one equation, unless a size in it differs from example to example."""
        sizes = [size for var in equation.results for size in var.type.variables]
        if not self.mapped.isdisjoint(sizes):
            return False
        if not self.mapped.isdisjoint(equation.operation.size_variables):
            # Only a position or a trip count differs, so the results can be stacked at once.
            if not set(equation.results).isdisjoint(sizes):
                return False
            self.map_rest([equation], equation.results)
            stacked = list(map(self.read, equation.results))
            self.assign(equation.results, stacked, [True] * len(stacked))
            return True
        primitive, flags = self.primitive(equation), self.flags(equation.operands)
        operands = list(map(self.read, equation.operands))
        if not (any(flags) or primitive.has_effects):
            self.bind(equation.results, apply(primitive, operands))
            return True
        try:
            batched = primitive.batch_results(self.batch_size, flags, operands)
            if batched is None:
                if not set(equation.results).isdisjoint(sizes):
                    return False
                results = map_examples(
                    lambda *xs: apply(primitive, xs), self.batch_size, operands, flags
                )
                batched = results, [True] * len(results)
        except RaggedError:
            return False
        self.assign(equation.results, *batched)
        return True

    def map_rest(
        self,
        equations: Sequence[Equation],
        outputs: Sequence[Any],
        checks_sizes: bool = False,
        together: int = 1,
    ) -> None:
        """Run equations example by example, each with sizes of its own, or so many `together`."""
        wanted = [var for var in dict.fromkeys(outputs) if isinstance(var, Var)]
        wanted = [var for var in wanted if var not in self.values]
        used = dict.fromkeys(var for equation in equations for var in equation.uses)
        inputs = [var for var in self.values if var in used]

        def example(*arguments: Array) -> list[Array]:
            environment = Environment(inputs, arguments)
            environment.run(equations)
            return list(map(environment.read, wanted))

        def group(*arguments: Array) -> list[Array]:
            program = Program(inputs, equations, wanted)
            results, own = batch_program(program, together, arguments, flags, checks_sizes)
            return all_mapped(together, own, results)

        values, flags, size = list(map(self.read, inputs)), self.flags(inputs), self.batch_size
        if together == 1:
            results = map_examples(example, size, values, flags, checks_sizes)
        else:
            results = _map_groups(group, size, together, values, flags, checks_sizes)
        self.values.update(zip(wanted, results, strict=True))
        self.mapped.update(wanted)

    def map_within_budget(self, program: Program, start: int, checks_sizes: bool) -> int:
        """From a loop that saves too much for all examples at once, run a few of them at a time.

        That goes on until examples have to meet. Returns how many equations it has run.
        """
        first, budget = program.equations[start], config.checkpoint_budget
        if not _saved_bytes(first) or self.mapped.isdisjoint(first.uses):
            return 0
        equations = list(takewhile(_keeps_examples_apart, program.equations[start:]))
        each = sum(map(_saved_bytes, equations))
        if self.batch_size == 1 or each * estimate([self.batch_size]) <= budget:
            return 0
        later = program.equations[start + len(equations) :]
        used = {*variables_of(program.outputs), *(var for e in later for var in e.uses)}
        leaving = [var for e in equations for var in e.results if var in used]
        if later and not set(leaving).isdisjoint(v for x in leaving for v in x.type.variables):
            return 0
        if 2 * sum(x.type.estimated_size * x.type.dtype.itemsize for x in leaving) > each:
            return 0  # What is saved outlives these equations.
        has_effects = any(equation.operation.has_effects for equation in equations)
        most = budget // (tuning.GROUPS_WITHIN_BUDGET * each)
        together = 1 if has_effects else _group_size(self.batch_size, max(most, 1))
        self.map_rest(equations, leaving if later else program.outputs, checks_sizes, together)
        return len(equations)


def _saved_bytes(equation: Equation) -> int:
    saved = getattr(equation.operation, "saved", None)
    return saved.bytes if saved else 0


def _keeps_examples_apart(equation: Equation) -> bool:
    inside = (e for program in equation.operation.subprograms for e in program.walk())
    return not any(e.operation.joins_examples for e in (equation, *inside))


def batch_program(
    program: Program,
    batch_size: Dim,
    arguments: Sequence[Array],
    mapped: Sequence[bool],
    checks_sizes: bool = False,
) -> tuple[list[Array], list[bool]]:
    """The outputs for all examples, and which are mapped. `checks_sizes` is `stage_loop`'s."""
    batcher = _Batcher(batch_size)
    batcher.assign(program.inputs, arguments, mapped)
    position = 0
    while position < len(program.equations):
        with blaming(program.equations[position].source):
            done = batcher.map_within_budget(program, position, checks_sizes)
            if not done and not batcher.step(program.equations[position]):
                batcher.map_rest(program.equations[position:], program.outputs, checks_sizes)
                break
        position += done or 1
    return list(map(batcher.read, program.outputs)), batcher.flags(program.outputs)


def batch(
    function: Flat,
    batch_size: Dim,
    arguments: Sequence[Array],
    mapped: Sequence[bool],
    checks_sizes: bool = False,
) -> tuple[list[Array], list[bool]]:
    """`batch_program` for a Python function, which sees the unmapped arguments as they are."""
    shared, rows = separate(mapped, arguments)

    def example(*row: Array) -> Sequence[Array]:
        weak = [x.with_weak_type(whole.weak_type) for x, whole in zip(row, rows, strict=True)]
        return function(*merge(mapped, shared, weak))

    program, captured = stage(example, [x.type.row() for x in rows])
    flags = [False] * len(captured) + [True] * len(rows)
    return batch_program(program, batch_size, [*captured, *rows], flags, checks_sizes)


def varies_by_example(x: Array) -> bool:
    """Whether a value inside the function that `batch` records can differ between examples."""
    recording = state.trace
    equations, live = needed_equations(
        recording.equations, [recording.atom(x)], keep_checks=False, keep_effects=False
    )
    return not live.isdisjoint(recording.inputs) or any(e.operation.has_effects for e in equations)


def mapped_where(
    wanted: Sequence[bool], batch_size: Dim, values: Sequence[Array], mapped: Sequence[bool]
) -> list[Array]:
    """`values`, with an axis of examples added where it is `wanted` and missing."""
    triples = zip(values, mapped, wanted, strict=True)
    return [repeat_over(batch_size, x) if want and not has else x for x, has, want in triples]


def mapped_inputs(
    recording: Recording, variables: Sequence[Var], mapped: Sequence[bool], batch_size: Dim
) -> list[Array]:
    """Inputs of `recording` for the batched form of a program with the inputs `variables`."""
    sizes: dict[Var, Dim] = {}
    inputs: list[Array] = []
    for var, is_mapped in zip(variables, mapped, strict=True):
        if is_mapped:
            inputs.append(
                recording.new_input(var.type.substitute(sizes.__getitem__).stacked(batch_size))
            )
        else:
            inputs += recording.new_inputs_like([var], sizes)
    return inputs
