"""Runs the statements of a program inside a circuit."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from openqasm3 import ast

from plait.quantum._circuits.dynamic import measure
from plait.quantum._operators.base import apply
from plait.quantum._operators.recording import stop_recording
from plait.quantum._qasm.calls import Call
from plait.quantum._qasm.classical import BIT, Type, Value, cast, value_of
from plait.quantum._qasm.control import JUMPS, Control, Ended
from plait.quantum._qasm.errors import MOST_QUBITS, Refusal
from plait.quantum._qasm.library import DELAY
from plait.quantum._qasm.operators import binary
from plait.quantum._qasm.parsing import PlainGate
from plait.quantum._qasm.plain import Labeller
from plait.quantum._qasm.survey import TIMES, Survey
from plait.quantum._qasm.values import Qubits, Variable, name_of


def _outcome_value(bits: list[Any], is_register: bool) -> Value:
    return Value(Type("bits", len(bits)), bits) if is_register else Value(BIT, bits[0])


class Interpreter(Control):
    """One run. A rehearsal applies no gates: it checks and counts them, and finds the `terminal`
    measurements, on which nothing later depends. A run leaves out those that are `dropped`."""

    def __init__(
        self,
        survey: Survey,
        label: Labeller,
        inputs: Mapping[str, Any],
        dropped: Collection[int] | None,
    ) -> None:
        super().__init__(survey)
        self.label, self.inputs, self.dropped = label, inputs, dropped
        self.wires: list[Any] = []
        self.outcomes: list[Any] = []
        self.terminal: set[int] = set()
        self._since_last_gate: dict[Any, list[int]] = {}
        self._measured = 0
        self._plain_calls: dict[Any, list[Call]] = {}

    def run(self, statements: Sequence[Any]) -> None:
        with suppress(Ended):
            self.run_block(statements)

    def statement(self, node: Any) -> None:
        match node:
            case PlainGate():
                self._gate(self._calls_of_plain(node))
            case ast.QuantumGate() | ast.QuantumPhase():
                self._gate(self.calls(node))
            case ast.QuantumBarrier():
                self.barrier(node)
            case ast.QuantumReset():
                for wire in self._acted_on(self.qubits(node.qubits).wires):
                    measure([wire], reset=True)
            case ast.QuantumMeasurementStatement():
                self._measurement(node)
            case ast.QubitDeclaration():
                self._qubits(node)
            case ast.ClassicalDeclaration() | ast.ConstantDeclaration() | ast.IODeclaration():
                self._classical(node)
            case ast.AliasStatement():
                self._declare(node.target.name, self.qubits(node.value), is_assignable=False)
            case ast.ClassicalAssignment():
                value, symbol = self.classical(node.rvalue), node.op.name[:-1]
                if symbol == "~":
                    raise Refusal("~= is no operator; write x = ~y or x != y")
                if symbol:
                    value = binary(symbol, self.classical(node.lvalue), value)
                self._assign(node.lvalue, value)
            case ast.ExpressionStatement():
                self.value(node.expression)
            case ast.BranchingStatement():
                cases = [(self.classical(node.condition), node.if_block)]
                self.branch(node, cases, node.else_block)
            case ast.SwitchStatement():
                self.switch(node)
            case ast.ForInLoop():
                self.for_loop(node)
            case ast.WhileLoop():
                self.while_loop(node)
            case ast.Box(body=body) | ast.CompoundStatement(statements=body):
                self.nested(body)
            case ast.EndStatement():
                raise Ended
            case _ if type(node) in JUMPS:
                self.start_jump(node)
        # The rest are includes, definitions and delays, which leave nothing to do.

    # Variables

    def read(self, variable: Variable) -> Any:
        self.terminal.difference_update(variable.measurements)
        variable.measurements.clear()
        return variable.value

    def value(self, node: Any, is_real: bool = False) -> Any:
        if not isinstance(node, ast.QuantumMeasurement):
            return super().value(node, is_real)
        wires, is_register = self.qubits(node.qubit)
        return _outcome_value(list(map(self._measure, self._acted_on(wires))), is_register)

    def _declare(self, name: str, value: Any, is_assignable: bool) -> None:
        if name in self.names.maps[0]:
            raise Refusal(f"{name} is declared twice")
        self.names[name] = Variable(value, is_assignable)

    def _qubits(self, node: ast.QubitDeclaration) -> None:
        names, start = [node.qubit.name], len(self.wires)
        if node.size is not None:
            size = self.size(node.size, MOST_QUBITS - start, "qubits")
            names = [f"{node.qubit.name}[{k}]" for k in range(size)]
        self.wires += [self.label(name, k) for k, name in enumerate(names, start)]
        qubits = Qubits(self.wires[start:], node.size is not None)
        self._declare(node.qubit.name, qubits, is_assignable=False)

    def _classical(self, node: Any) -> None:
        if isinstance(node.type, TIMES):
            return
        name, type = node.identifier.name, self.type(node.type)
        if (given := getattr(node, "init_expression", None)) is not None:
            value = self.classical(given)
        else:
            value = value_of(self.inputs.get(name, 0) if isinstance(node, ast.IODeclaration) else 0)
            if value.kind == "bits" and type.kind in ("float", "angle"):
                raise Refusal(f"the input {name} is one number; use vmap for several")
        self._declare(name, cast(value, type), not isinstance(node, ast.ConstantDeclaration))

    def _assign(self, target: Any, value: Value) -> Variable:
        variable = self.variable(name := name_of(target))
        if not variable.is_assignable:
            raise Refusal(f"{name} is no classical variable")
        variable.value = self.with_part(variable.value, getattr(target, "indices", ()), value)
        return variable

    # Gates and measurements

    def _acted_on(self, wires: Sequence[Any]) -> Sequence[Any]:
        self.charge(len(wires) // 2)
        for wire in wires:
            self.terminal.difference_update(self._since_last_gate.pop(wire, ()))
        return wires

    def _calls_of_plain(self, node: PlainGate) -> list[Call]:
        """Only the first use of a gate on some qubits has to be checked."""
        name, angles, operands = node.call
        if (name, operands) not in self._plain_calls:
            self._plain_calls[name, operands] = self.calls(node.tree())
        return [Call(name, angles, [], x.wires) for x in self._plain_calls[name, operands]]

    def _gate(self, calls: Sequence[Call]) -> None:
        for call in calls:
            if call.name != DELAY or DELAY in self.survey.definitions:
                self._acted_on(call.wires)
            if self.dropped is None:
                self.charge(self.size_of(call))
                continue
            with stop_recording():
                operators = self.operators(call)
            for operator in operators:
                apply(operator)

    def _measure(self, wire: Any) -> Any:
        outcome = measure([wire])
        self.outcomes += [outcome] * (not self.is_conditional)
        return outcome.astype(int)

    def _measurement(self, node: Any) -> None:
        if self.is_conditional:
            value, numbers = self.value(node.measure), []
        else:
            wires, is_register = self.qubits(node.measure.qubit)
            numbers = list(range(self._measured, self._measured + len(wires)))
            self._measured += len(wires)
            self.charge(len(wires))
            bits = []
            for k, wire in zip(numbers, wires, strict=True):
                self.terminal.add(k)
                self._since_last_gate.setdefault(wire, []).append(k)
                bits.append(0 if k in (self.dropped or ()) else self._measure(wire))
            value = _outcome_value(bits, is_register)
        if node.target is not None:
            self._assign(node.target, value).measurements.extend(numbers)
