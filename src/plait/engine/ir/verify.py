"""The check that a program is closed and well typed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from plait.engine.ir.program import Equation, Program, Var, variables_of
from plait.engine.ir.sizes import Size


class IllFormedProgram(AssertionError):
    """A pass has made a wrong program: a fault in plait or in a user's primitive."""


def verify(program: Program) -> None:
    """Raise `IllFormedProgram` unless every variable is bound once, before use, at its type."""
    if verify not in program.derived:  # Otherwise each level of nesting would check it again.
        for problem in _problems(program):
            raise IllFormedProgram(f"{problem} in\n{program}")
        program.derived[verify] = True


def _problems(program: Program) -> Iterator[str]:
    bound: set[Var] = set()
    if problem := _bind(program.inputs, bound):
        yield f"an input {problem}"
    for position, equation in enumerate(program.equations):
        if not bound.issuperset(equation.uses):
            problem = "uses an unbound variable"
        if problem := problem or _wrong_results(equation) or _bind(equation.results, bound):
            yield f"equation {position} ({equation.operation.name}) {problem}"
        for inner in equation.operation.subprograms:
            verify(inner)
    if not bound.issuperset(variables_of(program.outputs)):
        yield "the output uses an unbound variable"


def _bind(variables: Iterable[Var], bound: set[Var]) -> str | None:
    """Add `variables` to `bound`, or say why that is wrong."""
    for var in variables:
        if not bound.issuperset(var.type.variables):
            return "has a type that uses an unbound variable"
        if var in bound:
            return "binds a variable again"
        bound.add(var)
    return None


def _wrong_results(equation: Equation) -> str | None:
    expected = equation.operation.result_vars(equation.operands)
    if len(expected) != len(equation.results):
        return "has the wrong number of results"
    renamed = dict(zip(expected, equation.results, strict=True))
    for fresh, actual in renamed.items():
        wanted = fresh.type.substitute(lambda var: Size.of(renamed.get(var) or var))
        if wanted != actual.type:
            return f"yields {wanted}, not {actual.type}"
    return None
