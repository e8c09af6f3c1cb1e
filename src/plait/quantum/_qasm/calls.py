"""The operators that a gate statement stands for."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from openqasm3 import ast

from plait.quantum._operators.arithmetic import Prod
from plait.quantum._operators.base import Operator
from plait.quantum._operators.gates import Barrier
from plait.quantum._operators.modifiers import Adjoint, Controlled, PrincipalPower
from plait.quantum._qasm.classical import FLOAT, Value, known
from plait.quantum._qasm.errors import MOST_STEPS, Refusal, too_many_steps
from plait.quantum._qasm.library import GATES
from plait.quantum._qasm.survey import Survey
from plait.quantum._qasm.values import Qubits, Scope, Variable


class Modifier(NamedTuple):
    """`inv`; `pow` with its exponent; or `ctrl` or `negctrl` with their number of wires."""

    name: str
    amount: Any

    @property
    def controls(self) -> int:
        return self.amount if self.name.endswith("ctrl") else 0


class Call(NamedTuple):
    name: str
    angles: list[Any]
    modifiers: list[Modifier]
    wires: list[Any]


def _broadcast(operands: Sequence[Qubits]) -> Iterator[list[Any]]:
    sizes = {len(operand.wires) for operand in operands if operand.is_register}
    if len(sizes) > 1:
        raise Refusal(f"the registers of a gate differ in size: {sorted(sizes)}")
    for k in range(sizes.pop() if sizes else 1):
        wires = [operand.wires[k * operand.is_register] for operand in operands]
        if len(set(wires)) < len(wires):
            raise Refusal("a gate got the same qubit twice")
        yield wires


class Expander(Scope):
    """A scope that also knows the program's gates. `steps` counts what it has written out."""

    def __init__(self, survey: Survey) -> None:
        super().__init__()
        self.survey, self.steps = survey, 0

    def charge(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise too_many_steps()

    @contextmanager
    def block(self, names: dict[str, Variable], is_closed: bool = False) -> Iterator[None]:
        """A scope of its own. That of a definition `is_closed` to all but global names."""
        outer = self.names
        self.names = ChainMap(names, *outer.maps[-1 if is_closed else 0 :])
        try:
            yield
        finally:
            self.names = outer

    def _modifier(self, node: ast.QuantumGateModifier) -> Modifier:
        if (name := node.modifier.name) == "pow":
            return Modifier(name, self.gate_argument(node.argument))
        if (count := 1 if node.argument is None else self.integer(node.argument)) < 1:
            raise Refusal(f"{name} needs a positive number of qubits, not {count}")
        return Modifier(name, count)

    def calls(self, node: Any) -> list[Call]:
        """One for each wire of the registers that a gate statement names."""
        modifiers, is_phase = list(map(self._modifier, node.modifiers)), not hasattr(node, "name")
        name = "gphase" if is_phase else node.name.name
        angles = list(map(self.gate_argument, [node.argument] if is_phase else node.arguments))
        definition = self.survey.definitions.get(name)
        wanted = len(definition.qubits) if definition else GATES[name].wires
        wanted += sum(modifier.controls for modifier in modifiers)
        if len(node.qubits) < wanted or (len(node.qubits) > wanted and not is_phase):
            raise Refusal(f"{name} takes {wanted} qubits here, not {len(node.qubits)}")
        operands = list(map(self.qubits, node.qubits[:wanted]))
        return [Call(name, angles, modifiers, wires) for wires in _broadcast(operands)]

    def size_of(self, call: Call) -> int:
        """A lower bound on the steps of `operators`, which is quick to find."""
        steps = self.survey.extents[call.name].steps if call.name in self.survey.extents else 1
        for name, amount in call.modifiers:
            steps *= max(int(abs(known(Value(FLOAT, amount)) or 0)), 1) if name == "pow" else 1
        return steps

    def barrier(self, node: ast.QuantumBarrier) -> Operator:
        return Barrier(dict.fromkeys(wire for x in node.qubits for wire in self.qubits(x).wires))

    def operators(self, call: Call) -> list[Operator]:
        if not call.modifiers:
            self.charge(1)
            if call.name in self.survey.definitions:
                return self._defined(self.survey.definitions[call.name], call)
            return GATES[call.name].make(call.angles, call.wires)
        modifier, *rest = call.modifiers
        controls, targets = call.wires[: modifier.controls], call.wires[modifier.controls :]
        before = self.steps
        inner = self.operators(call._replace(modifiers=rest, wires=targets))
        if modifier.name == "pow":
            return self._power(inner, modifier.amount, self.steps - before)
        if modifier.name == "inv":
            return [Adjoint(operator) for operator in reversed(inner)]
        values = [modifier.name == "ctrl"] * len(controls)
        return [Controlled(operator, controls, values) for operator in inner]

    def _power(self, operators: list[Operator], exponent: Any, steps: int) -> list[Operator]:
        if (value := known(Value(FLOAT, exponent))) is not None:
            self.charge(steps * max(int(abs(value)) - 1, 0))
        if not operators:
            return []
        base = operators[0] if len(operators) == 1 else Prod(*operators[::-1])
        return [PrincipalPower(base, exponent if value is None else value)]

    def _defined(self, definition: ast.QuantumGateDefinition, call: Call) -> list[Operator]:
        formal = [x.name for x in (*definition.arguments, *definition.qubits)]
        actual = [
            *(Value(FLOAT, x) for x in call.angles),
            *(Qubits([x], False) for x in call.wires),
        ]
        operators = []
        with self.block(dict(zip(formal, map(Variable, actual), strict=True)), is_closed=True):
            for node in definition.body:
                with self.survey.listing.blaming(node):
                    if isinstance(node, ast.QuantumBarrier):
                        operators.append(self.barrier(node))
                    else:
                        operators += [x for own in self.calls(node) for x in self.operators(own)]
        return operators
