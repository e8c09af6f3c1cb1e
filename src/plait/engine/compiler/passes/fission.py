"""Moving costly work out of a sequential loop, into maps that can use SIMD lanes and threads.

What depends on no carry goes before the loop, and what no later step depends on goes after it.
The values that pass between take a row each step, so they must be few.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

from plait.engine import tuning
from plait.engine.base.lists import cut, separate
from plait.engine.compiler.analysis.costs import equation_work
from plait.engine.compiler.analysis.cuts import is_all_small
from plait.engine.compiler.analysis.nests import as_nest
from plait.engine.control.loops.loop import Loop
from plait.engine.ir import Atom, Equation, Program, Var
from plait.engine.ir.program import append_equation
from plait.engine.ir.prune import needed_equations
from plait.engine.ir.types import estimate
from plait.engine.primitives.arithmetic import add
from plait.engine.primitives.contractions.products import Dot
from plait.engine.primitives.shapes import Transpose


def _is_movable(equation: Equation) -> bool:
    operation = equation.operation
    is_special = operation.subprograms or operation.has_effects or operation.calls_python
    is_plain = not (is_special or operation.can_fail or operation.size_variables)
    return is_plain and is_all_small(equation)


def _elements(atoms: Iterable[Atom]) -> int:
    return sum(atom.type.estimated_size for atom in atoms)


class _Carry(NamedTuple):
    input: Var
    initial: Atom
    output: Atom
    result: Var
    fold: Any


class _Parts:
    """A loop's variables, as pairs of the one inside its body and the one outside."""

    def __init__(self, equation: Equation) -> None:
        self.source, self.nest = equation.source, equation.operation
        nest = self.nest
        captured, (self.index,), carries, rows = cut(
            nest.body.inputs, nest.captured, 1, nest.carried
        )
        given, initial, arrays = nest.operand_parts(equation.operands)
        self.captured = list(zip(captured, given, strict=True))
        self.rows = list(zip(rows, arrays, strict=True))
        ends = list(zip(nest.body.outputs, equation.results, strict=True))
        self.carries = [
            _Carry(var, start, *end, fold)
            for var, start, end, fold in zip(carries, initial, ends, nest.folds, strict=False)
        ]
        self.stacked = ends[nest.carried :]
        self.elements_per_step = _elements(inner for inner, _ in (*self.rows, *self.stacked))

    def passing(self, variables: Sequence[Any]) -> list[tuple[Var, Var]]:
        return [(var, Var(var.type.stacked(self.nest.length))) for var in variables]

    def is_worth(self, moved: Iterable[Equation], passed: Sequence[Var]) -> bool:
        """Memory grows with the steps only in a loop where it did so anyway."""
        gain, cost = sum(map(equation_work, moved)), _elements(passed)
        is_light = all(var.type.is_small for var in passed) and cost <= 4 * self.elements_per_step
        return is_light and gain >= tuning.WORK_PER_PASSED_ELEMENT * (cost + 1)

    def loop(self, carries: Any, rows: Any, stacked: Any, keep_checks: bool = False) -> Equation:
        nest, outputs = self.nest, [*(c.output for c in carries), *(inner for inner, _ in stacked)]
        equations, live = needed_equations(
            nest.body.equations, outputs, keep_checks=keep_checks, given={var for var, _ in rows}
        )
        rows = [pair for pair in rows if pair[0] in live]
        inputs, operands = ([pair[k] for pair in (*self.captured, *carries, *rows)] for k in (0, 1))
        inputs.insert(nest.captured, self.index)
        folds = tuple(c.fold for c in carries)
        part = nest.replace(
            body=Program(inputs, equations, outputs), carried=len(folds), folds=folds
        )
        return Equation(
            part, operands, [*(c.result for c in carries), *(x for _, x in stacked)], self.source
        )


def _split_before(parts: _Parts) -> list[Equation] | None:
    body = parts.nest.body
    varying: set[Any] = {carry.input for carry in parts.carries}
    costly: set[Any] = set()
    wanted = list(body.outputs)
    for equation in body.equations:
        if len(equation.results) != 1 or not (
            _is_movable(equation) and varying.isdisjoint(equation.uses)
        ):
            varying.update(equation.results)
            wanted += equation.uses
        elif not costly.isdisjoint(equation.uses) or (
            equation_work(equation) >= tuning.WORK_PER_PASSED_ELEMENT * _elements(equation.results)
        ):
            costly.update(equation.results)
    passed: Any = [var for var in dict.fromkeys(wanted) if var in costly]
    early = parts.passing(passed)
    rest = parts.loop(parts.carries, parts.rows + early, parts.stacked, keep_checks=True)
    kept = set(rest.operation.body.equations)
    if not parts.is_worth((e for e in body.equations if e not in kept), passed):
        return None
    return [parts.loop((), parts.rows, early), rest]


def _split_after(parts: _Parts) -> list[Equation] | None:
    body = parts.nest.body
    ordered, folded = separate(
        [c.fold is not None and c.input.type.is_small for c in parts.carries], parts.carries
    )
    if not ordered:
        return None
    core = needed_equations(body.equations, [carry.output for carry in ordered])[0]
    known = {*(carry.input for carry in ordered), *(var for e in core for var in e.results)}
    late = [inner not in known for inner, _ in parts.stacked]
    direct, derived = separate(late, parts.stacked)
    outputs = [*(carry.output for carry in folded), *(inner for inner, _ in derived)]
    moved, live = needed_equations(body.equations, outputs, keep_checks=False, given=known)
    if not all(map(_is_movable, moved)) or any(known.intersection(e.results) for e in moved):
        return None
    stored = dict(direct)
    candidates = [*body.inputs, *(var for e in core for var in e.results)]
    passed = list(compress(candidates, (v in known and v in live for v in candidates)))
    fresh = parts.passing([var for var in passed if var not in stored])
    if not parts.is_worth(moved, [var for var, _ in fresh]):
        return None
    rows = [*parts.rows, *stored.items(), *fresh]
    after = parts.loop(folded, rows, derived)
    # A sum that keeps its order stays a loop, but its terms can still be computed in a map.
    later = None if after.operation.is_independent else _split_before(_Parts(after))
    return [parts.loop(ordered, parts.rows, direct + fresh, keep_checks=True), *(later or [after])]


def _gather_products(parts: _Parts) -> list[Equation]:
    """A sum of thin products over the steps, such as a weight's gradient, as one product after."""
    makers: dict[Any, Equation] = {var: e for e in parts.nest.body.equations for var in e.results}
    carries, stacked = [], list(parts.stacked)
    after: list[Equation] = []
    is_free = parts.nest.sums_in_any_order
    for carry in parts.carries:
        total = makers.get(carry.output) if carry.fold == add and is_free else None
        terms = [x for x in total.operands if x is not carry.input] if total else []
        product = makers.get(terms[0]) if len(terms) == 1 and total.operation == add else None  # type: ignore[union-attr]
        if product is None or not _is_thin_product(product, parts):
            carries.append(carry)
            continue
        stacked += (factors := parts.passing(product.operands))
        lefts, rights = cut([rows for _, rows in factors], len(factors) // 2)
        summed, rank = product.operation.summed_rank, lefts[0].type.ndim
        steps_last = Transpose((*range(1, rank - summed), 0, *range(rank - summed, rank)))
        whole = product.operation.replace(summed_rank=summed + 1)
        transposed = [append_equation(after, steps_last, [x], parts.source) for x in lefts]
        operands = carry.initial, append_equation(after, whole, transposed + rights, parts.source)
        after.append(Equation(add, operands, [carry.result], parts.source))
    return [parts.loop(carries, parts.rows, stacked, keep_checks=True), *after] if after else []


def _is_thin_product(equation: Equation, parts: _Parts) -> bool:
    if not isinstance(equation.operation, Dot) or equation.operation.batch_rank:
        return False
    factors = equation.operation.factors_and_masks(equation.operands)[:2]
    passed, (result,) = _elements(factors), equation.results
    is_static = not any(x.type.variables for x in equation.operands)
    is_thin = not result.type.is_small and 4 * passed <= result.type.estimated_size
    return is_static and is_thin and passed <= 8 * parts.elements_per_step


def _split_loop(equation: Equation) -> list[Equation]:
    """The equation, or several that do the same."""
    loop = equation.operation
    if not isinstance(loop, Loop) or loop.size_count or loop.sized:
        return [equation]
    if loop.has_effects or loop.calls_python:
        return [equation]
    nest = as_nest(loop)
    if nest.is_independent or estimate([nest.length]) < tuning.FEWEST_STEPS_FOR_FISSION:  # type: ignore[list-item]
        return [equation]
    equation = equation.with_operation(nest)
    rest, *products = _gather_products(_Parts(equation)) or [equation]
    *before, rest = _split_before(_Parts(rest)) or [rest]
    return [*before, *(_split_after(_Parts(rest)) or [rest]), *products]


def split_loops(program: Program) -> Program:
    equations = []
    for equation in program.equations:
        if equation.operation.subprograms:
            inside = equation.operation.map_programs(split_loops)
            equations += _split_loop(equation.with_operation(inside))
        else:
            equations.append(equation)
    return Program(program.inputs, equations, program.outputs)
