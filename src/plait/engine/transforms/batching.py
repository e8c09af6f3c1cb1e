"""vmap of a finished program. Mapped values have the axis of examples first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.engine.base.errors import RaggedError
from plait.engine.base.lists import merge, separate
from plait.engine.base.state import blaming, state
from plait.engine.control.loops.staging import stage_loop
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment
from plait.engine.core.primitive import apply
from plait.engine.core.sizes import conform
from plait.engine.core.traces import Recording, stage
from plait.engine.ir import Dim, Equation, Program, Var
from plait.engine.ir.prune import needed_equations
from plait.engine.primitives.shapes import repeat_over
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
        self, equations: Sequence[Equation], outputs: Sequence[Any], checks_sizes: bool = False
    ) -> None:
        """Run the remaining equations example by example, each example with sizes of its own."""
        wanted = [var for var in dict.fromkeys(outputs) if isinstance(var, Var)]
        wanted = [var for var in wanted if var not in self.values]
        used = dict.fromkeys(var for equation in equations for var in equation.uses)
        inputs = [var for var in self.values if var in used]

        def example(*arguments: Array) -> list[Array]:
            environment = Environment(inputs, arguments)
            environment.run(equations)
            return list(map(environment.read, wanted))

        values = list(map(self.read, inputs))
        results = map_examples(example, self.batch_size, values, self.flags(inputs), checks_sizes)
        self.values.update(zip(wanted, results, strict=True))
        self.mapped.update(wanted)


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
    for position, equation in enumerate(program.equations):
        with blaming(equation.source):
            if not batcher.step(equation):
                batcher.map_rest(program.equations[position:], program.outputs, checks_sizes)
                break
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
