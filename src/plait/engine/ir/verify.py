"""The check that a program is closed and well typed."""

from __future__ import annotations

from collections.abc import Iterable

from plait.engine.ir.program import Program, Var, variables_of
from plait.engine.ir.sizes import Size


class IllFormedProgram(AssertionError):
    """A pass has made a wrong program: a fault in plait or in a user's primitive."""


def verify(program: Program) -> None:
    """Raise `IllFormedProgram` unless every variable is bound once, before use, at its type."""
    bound: set[Var] = set()

    def require(condition: bool, problem: str) -> None:
        if not condition:
            raise IllFormedProgram(f"{problem} in\n{program}")

    def use(variables: Iterable[Var], place: str) -> None:
        require(bound.issuperset(variables), f"{place} uses an unbound variable")

    def bind(variables: Iterable[Var], place: str) -> None:
        for var in variables:
            use(var.type.variables, f"a type of {place}")
            require(var not in bound, f"{place} binds a variable again")
            bound.add(var)

    bind(program.inputs, "the inputs")
    for position, equation in enumerate(program.equations):
        place = f"equation {position} ({equation.operation.name})"
        use(equation.uses, place)
        expected = equation.operation.result_vars(equation.operands)
        require(len(expected) == len(equation.results), f"{place} has the wrong number of results")
        renamed = dict(zip(expected, equation.results, strict=True))
        for fresh, actual in renamed.items():
            sizes = {var: Size.of(renamed.get(var, var)) for var in fresh.type.variables}
            wanted = fresh.type.substitute(sizes.__getitem__)
            require(wanted == actual.type, f"{place} yields {wanted}, not {actual.type}")
        bind(equation.results, place)
        for inner in equation.operation.subprograms:
            verify(inner)
    use(variables_of(program.outputs), "the output")
