"""Removal of dead code, and the fixed points that loops need."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from itertools import compress

from plait.engine.ir.program import Atom, Equation, Program, Var, variables_of


def needed_equations(
    equations: Sequence[Equation],
    wanted: Iterable[Atom],
    *,
    keep_checks: bool = True,
    keep_effects: bool = True,
    given: Container[Var] = (),
) -> tuple[list[Equation], set[Var]]:
    """The equations that compute `wanted` from `given`, and every variable that they use."""
    live = set(variables_of(wanted))
    kept = []
    for equation in reversed(equations):
        operation = equation.operation
        used = [var in live and var not in given for var in equation.results]
        if not (
            any(used)
            or (keep_effects and operation.has_effects)
            or (keep_checks and operation.can_fail)
        ):
            continue
        if pruned := operation.prune(used, keep_checks):
            operation, operands, results = pruned
            equation = Equation(
                operation,
                compress(equation.operands, operands),
                compress(equation.results, results),
                equation.source,
            )
        live.update(equation.uses)
        kept.append(equation)
    return kept[::-1], live


def prune(
    program: Program, used: Sequence[bool] | None = None, keep_checks: bool = True
) -> tuple[Program, list[bool]]:
    """The part of `program` that yields the `used` outputs, and which inputs that part reads."""
    flags = (True,) * len(program.outputs) if used is None else tuple(used)
    key = ("prune", flags, keep_checks)
    if key not in program.derived:
        outputs = list(compress(program.outputs, flags))
        equations, live = needed_equations(program.equations, outputs, keep_checks=keep_checks)
        read = [var in live for var in program.inputs]
        program.derived[key] = Program(program.inputs, equations, outputs), read
    return program.derived[key]


def keep_inputs(programs: Sequence[Program], wanted: Sequence[bool]) -> tuple[list[Program], list]:
    """Drop the other inputs of programs that share a signature, but keep the sizes of the rest."""
    kept = list(wanted)
    for program in programs:
        needed = set(variables_of(compress(program.inputs, wanted)))
        kept = [keep or var in needed for keep, var in zip(kept, program.inputs, strict=True)]
    return [Program(compress(p.inputs, kept), p.equations, p.outputs) for p in programs], kept


def fixed_point(flags: Iterable[bool], step: Callable[[list[bool]], Iterable[bool]]) -> list[bool]:
    """Raise flags until `step` raises no more. The last call of `step` sees the result."""
    current = list(flags)
    while True:
        following = [old or new for old, new in zip(current, step(current), strict=True)]
        if following == current:
            return current
        current = following
