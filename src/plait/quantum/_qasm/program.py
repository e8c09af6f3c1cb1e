"""A program that has been read and checked, ready to be applied in circuits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from openqasm3 import ast

from plait.quantum._operators.recording import trace_circuit
from plait.quantum._qasm.classical import Value, number
from plait.quantum._qasm.errors import Listing
from plait.quantum._qasm.interpreter import Interpreter
from plait.quantum._qasm.parsing import parse
from plait.quantum._qasm.plain import Labeller, Results
from plait.quantum._qasm.survey import Survey


class Program:
    """Without inputs it is rehearsed at once, so that most faults show when it is loaded."""

    def __init__(self, text: str, label: Labeller) -> None:
        listing, self.label = Listing(text), label
        self.statements = parse(text, listing)
        self.survey = Survey(self.statements, listing)
        declared = [x for x in self.statements if isinstance(x, ast.IODeclaration)]
        self.inputs, self.outputs = (
            [x.identifier.name for x in declared if x.io_identifier.name == keyword]
            for keyword in ("input", "output")
        )
        self._rehearsal = None if self.inputs else self._rehearsed({})

    def _rehearsed(self, inputs: Mapping[str, Any]) -> Interpreter:
        rehearsal = Interpreter(self.survey, self.label, inputs, None)
        trace_circuit(lambda: rehearsal.run(self.statements))
        return rehearsal

    def qubit_count(self, inputs: Mapping[str, Any]) -> int:
        return len((self._rehearsal or self._rehearsed(inputs)).wires)

    def run(self, inputs: Mapping[str, Any], keeps_terminal: bool, wires: Any = None) -> Results:
        """Apply it, on `wires` in the order of declaration if those are given."""
        rehearsal = self._rehearsal or self._rehearsed(inputs)
        label = self.label if wires is None else lambda _, place: wires[place]
        dropped = () if keeps_terminal else rehearsal.terminal
        interpreter = Interpreter(self.survey, label, inputs, dropped)
        interpreter.run(self.statements)
        return Results(interpreter.outcomes, self._variables(interpreter))

    def _variables(self, run: Interpreter) -> dict[str, Any]:
        """The `output` variables or, if it declares none, all global ones."""
        variables = {name: x.value for name, x in run.names.items() if x.is_assignable}
        names = self.outputs or [name for name in variables if name not in self.inputs]
        return {name: _result(variables[name]) for name in names if name in variables}


def _result(value: Value) -> Any:
    return number(value) if value.kind == "angle" else value.data
