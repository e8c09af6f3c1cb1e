"""A large carry that each step reads whole and writes in part is saved as a journal of its writes.

The linear loop carries the array too, and repeats the writes. Its transpose starts from the final
array, and undoes them.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any, NamedTuple

from plait.engine import tuning
from plait.engine.base.lists import positions
from plait.engine.control.loops.staging import loop
from plait.engine.core.array import Array
from plait.engine.core.interpreter import Environment
from plait.engine.core.primitive import Linear
from plait.engine.ir import Atom, Equation, Program, Var
from plait.engine.primitives.indexing import Scatter, gather
from plait.engine.primitives.slices import UpdateSlice


class Write(NamedTuple):
    values: Array
    indices: Sequence[Array]


def rewritten(x: Array, writes: Sequence[Write]) -> Array:
    for write in writes:
        x = Scatter()(x, write.values, *write.indices)
    return x


def read_journal(row: Sequence[Array], index_counts: Sequence[Sequence[int]]) -> list[list[Write]]:
    """One step's writes to each array, given how many indices each write has."""
    entries = iter(row)
    return [
        [Write(next(entries), list(islice(entries, count))) for count in counts]
        for counts in index_counts
    ]


def chain_of_writes(program: Program, start: Var, end: Atom) -> list[Equation]:
    """The updates in place that lead from `start` to `end`; none if anything else lies between."""
    chain = []
    for equation in reversed(program.equations):
        if end in equation.results:
            if not isinstance(equation.operation, Scatter | UpdateSlice):
                return []
            chain.append(equation)
            end = equation.operands[0]
    return chain[::-1] if end is start else []


def is_worth_a_journal(chain: Sequence[Equation], fixed_sizes: Collection[Var]) -> bool:
    """Whether the writes are small, and of the same size at every step."""
    parts = [equation.operands[1].type for equation in chain]
    if not chain or not all(var in fixed_sizes for part in parts for var in part.variables):
        return False
    written, whole = sum(part.estimated_size for part in parts), chain[0].results[0].type
    return whole.estimated_size > max(
        tuning.LARGEST_SAVED_READ, tuning.LEAST_SAVING_OF_A_JOURNAL * written
    )


def written(equation: Equation, values: Environment) -> Write:
    """What an equation that has run has left in its array."""
    operation, result = values.primitive(equation), values.read(equation.results[0])
    if isinstance(operation, UpdateSlice):
        cut_axes = [a for a, whole in enumerate(operation.whole_axes(result.type)) if whole is None]
        leading = (part[: max(cut_axes, default=0) + 1] for part in operation.window)
        indices = UpdateSlice(*leading).indices()
    else:
        indices = list(map(values.read, equation.operands[2:]))
    return Write(gather(result, *indices), indices)


class Rewinding:
    """The carries of a linear loop that follow a journal, and how to step them backwards.

    `places` says which they are, `final` has their last values, and `rows` what each step's writes
    have overwritten, and where.
    """

    def __init__(self, primitive: Any, operands: Sequence[Any]) -> None:
        (_, carries, rows), body = primitive.operand_parts(operands), primitive.body
        variables = body.inputs[primitive.captured + 1 :]
        pairs = zip(variables[len(carries) :], rows, strict=True)
        known: dict[Any, Array] = {var: x for var, x in pairs if not isinstance(x, Linear)}

        def journal(carry: Any, start: Var, end: Atom) -> list[Equation]:
            chain = [] if isinstance(carry, Linear) else chain_of_writes(body, start, end)
            plain = all(e.operation == Scatter() for e in chain)
            return chain if plain and all(x in known for e in chain for x in e.operands[1:]) else []

        chains = list(map(journal, carries, variables, body.outputs))
        self.places, self._chains = positions(map(bool, chains)), list(filter(None, chains))
        self.final: list[Array] = []
        self.rows: list[Array] = []

        def step(index: Array, current: list[Array], row: list[Array]) -> Any:
            read, overwritten = dict(zip(known, row, strict=True)), []
            for k, chain in enumerate(self._chains):
                for equation in chain:
                    values, *indices = (read[x] for x in equation.operands[1:])
                    overwritten += [gather(current[k], *indices), *indices]
                    current[k] = rewritten(current[k], [Write(values, indices)])
            return current, overwritten, ()

        if self._chains:
            initial = [carries[k] for k in self.places]
            outcome = loop(step, primitive.length, initial, list(known.values()), primitive.reverse)
            self.final, self.rows = outcome.carries, outcome.stacked

    def before(self, index: Array, arrays: Sequence[Array], row: Sequence[Array]) -> Any:
        """The backward loop's next carries and the known ones: both, the arrays before the step."""
        writes = read_journal(row, [[len(e.operands) - 2 for e in chain] for chain in self._chains])
        undone = [rewritten(x, chain[::-1]) for x, chain in zip(arrays, writes, strict=True)]
        return undone, undone
