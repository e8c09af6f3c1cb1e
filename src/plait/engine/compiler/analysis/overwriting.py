"""Which results of a kernel can take the memory of one of its operands, element for element."""

from __future__ import annotations

from plait.engine import tuning
from plait.engine.compiler.analysis.costs import work
from plait.engine.compiler.analysis.interleaving import interleaves
from plait.engine.compiler.analysis.nests import Nest
from plait.engine.ir import Atom, Program
from plait.engine.ir.types import estimate


def _overwriting_pairs(body: Program) -> set[tuple[Atom, Atom]]:
    """Pairs of a result of an inner kernel, and an operand whose memory it can take."""
    if _overwriting_pairs not in body.derived:
        pairs: set[tuple[Atom, Atom]] = set()
        viewed: set[Atom] = set()
        for equation, dying in zip(body.equations, body.dying, strict=True):
            operation = equation.operation
            if isinstance(operation, Nest):
                taken = operation.operand_parts(equation.operands)[2]
                for k, j in overwritable_rows(operation):
                    if taken[j] in dying and taken[j] not in viewed:
                        pairs.add((equation.results[operation.carried + k], taken[j]))
            elif not all(var.type.is_small for var in equation.results):
                viewed.update(equation.operands)
        body.derived[_overwriting_pairs] = pairs
    return body.derived[_overwriting_pairs]


def overwritable_rows(nest: Nest) -> list[tuple[int, int]]:
    """Pairs `(k, j)`: the `k`th stacked result can overwrite the `j`th array that gives rows.

    This decides speed alone: a step that cannot write in place after all makes a copy.
    """
    body = nest.body
    if nest.length is None or not nest.is_independent or interleaves(nest):
        return []
    rows, stacked = body.inputs[nest.captured + 1 + nest.carried :], body.outputs[nest.carried :]
    is_long = estimate([nest.length]) >= tuning.SHORTEST_OVERWRITTEN_ROW
    is_light = is_long and work(body) < tuning.MOST_WORK_COPIED
    return [
        (k, j)
        for k, y in enumerate(stacked)
        for j, x in enumerate(rows)
        if x.type == y.type
        and (is_light if x.type.is_small else (y, x) in _overwriting_pairs(body))
    ]
