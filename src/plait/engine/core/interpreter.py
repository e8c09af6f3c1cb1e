"""Replaying a program in the current trace, which computes, records or differentiates it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from plait.engine.base.state import state
from plait.engine.core.array import Array
from plait.engine.core.sizes import conform
from plait.engine.core.traces import dim_of, literal_array
from plait.engine.ir import ArrayType, Atom, Dim, Equation, Program, Var


class Environment:
    """The values of a program's variables during a walk over it."""

    def __init__(self, variables: Iterable[Var] = (), values: Iterable[Array] = ()) -> None:
        self.values: dict[Var, Any] = {}
        self.bind(variables, values)

    def bind(self, variables: Iterable[Var], values: Iterable[Array]) -> None:
        """Assign, with a run-time check for each size that is not provably the expected one."""
        for var, value in zip(variables, values, strict=True):
            if var.type.variables or value.type.variables:
                value = conform(value, self.type(var.type).shape)
            self.values[var] = value

    def read(self, atom: Atom) -> Array:
        return self.values[atom] if isinstance(atom, Var) else literal_array(atom)

    def dim(self, var: Var) -> Dim:
        return dim_of(self.values[var])

    def type(self, type: ArrayType) -> ArrayType:
        return type.substitute(self.dim)

    def primitive(self, equation: Equation) -> Any:
        return equation.operation.substitute(self.dim)

    def run(self, equations: Iterable[Equation], dying: Sequence[Iterable[Var]] = ()) -> None:
        trace, outer = state.trace, state.source
        try:
            for position, equation in enumerate(equations):
                state.source = equation.source
                operands = [self.read(atom) for atom in equation.operands]
                self.bind(equation.results, trace.apply(self.primitive(equation), operands))
                for var in dying[position] if dying else ():
                    del self.values[var]
        finally:
            state.source = outer


def run(program: Program, arguments: Sequence[Array]) -> list[Array]:
    environment = Environment(program.inputs, arguments)
    environment.run(program.equations, () if state.trace.is_staged else program.dying)
    return [environment.read(atom) for atom in program.outputs]
