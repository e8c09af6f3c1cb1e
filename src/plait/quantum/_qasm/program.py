"""A program that has been read and checked, ready to be applied in circuits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from openqasm3 import ast

from plait.engine.base.errors import ArgumentError
from plait.quantum._operators.recording import is_recording, trace_circuit
from plait.quantum._qasm.classical import Value, number
from plait.quantum._qasm.errors import Listing
from plait.quantum._qasm.interpreter import Interpreter, Labeller
from plait.quantum._qasm.parsing import parse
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

    def run(
        self, inputs: Mapping[str, Any], keeps_terminal: bool, wires: Any = None
    ) -> Interpreter:
        """Apply it, on `wires` in the order of declaration if those are given."""
        if not is_recording():
            raise ArgumentError(
                "an OpenQASM program was called outside a circuit.", "Call it inside a QNode."
            )
        if inputs.keys() != set(self.inputs):
            raise ArgumentError(
                f"the OpenQASM program has the inputs {self.inputs}, but got {list(inputs)}.",
                "Pass each by keyword.",
            )
        rehearsal = self._rehearsal or self._rehearsed(inputs)
        if wires is not None and len(wires) != len(rehearsal.wires):
            raise ArgumentError(
                f"the OpenQASM program has {len(rehearsal.wires)} qubits, but got {list(wires)}."
            )
        label = self.label if wires is None else lambda _, place: wires[place]
        dropped = () if keeps_terminal else rehearsal.terminal
        interpreter = Interpreter(self.survey, label, inputs, dropped)
        interpreter.run(self.statements)
        return interpreter

    def results(self, run: Interpreter) -> dict[str, Any]:
        """The `output` variables or, if it declares none, all global ones."""
        variables = {name: x.value for name, x in run.names.items() if x.is_assignable}
        names = self.outputs or [name for name in variables if name not in self.inputs]
        return {name: _result(variables[name]) for name in names if name in variables}


def _result(value: Value) -> Any:
    return number(value) if value.kind == "angle" else value.data
