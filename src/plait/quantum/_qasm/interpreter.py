"""Runs the statements of a program inside a circuit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from openqasm3 import ast

from plait.core import pytrees
from plait.core.array import as_array
from plait.quantum._dynamic import cond, measure, while_loop
from plait.quantum._operator import apply
from plait.quantum._qasm.calls import Expander
from plait.quantum._qasm.errors import (
    MOST_QUBITS,
    MOST_STEPS,
    MOST_WHILE_STEPS,
    Refusal,
    too_many_steps,
)
from plait.quantum._qasm.survey import TIMES, Survey, children
from plait.quantum._qasm.values import Qubits, Variable, known, number
from plait.quantum._recording import stop_recording

# From the name of a qubit, such as "q[3]", and its place among all qubits, to its wire.
Labeller = Callable[[str, int], Any]
_JUMPS = {
    ast.BreakStatement: "break",
    ast.ContinueStatement: "continue",
    ast.EndStatement: "end",
    ast.ReturnStatement: "return",
}


class _Jump(Exception):
    def __init__(self, keyword: str, value: Any) -> None:
        self.keyword, self.value = keyword, value


def _assigned(node: Any) -> Iterator[str]:
    target = getattr(node, "lvalue", None)
    if isinstance(node, ast.QuantumMeasurementStatement):
        target = node.target
    if target is not None:
        yield _name_of(target)
    for child in children(node):
        yield from _assigned(child)


def _name_of(target: Any) -> str:
    return target.name.name if isinstance(target, ast.IndexedIdentifier) else target.name


class Interpreter(Expander):
    """One run. A rehearsal applies no gates: it checks and counts them, and finds the `terminal`
    measurements, on which nothing later depends. A run leaves out those that are `dropped`."""

    def __init__(
        self,
        version: int,
        survey: Survey,
        label: Labeller,
        inputs: Mapping[str, Any],
        dropped: Collection[int] | None,
    ) -> None:
        super().__init__(version, survey)
        self.label, self.inputs, self.dropped = label, inputs, dropped
        self.wires: list[Any] = []
        self.outcomes: list[Any] = []
        self.terminal: set[int] = set()
        self._since_last_gate: dict[Any, list[int]] = {}
        self._measured, self._repeats, self._while_steps = 0, 1, 0
        self._is_conditional = False

    def run(self, statements: Sequence[Any]) -> None:
        try:
            self._run(statements)
        except _Jump:  # Only `end` gets this far.
            return

    def _run(self, statements: Sequence[Any]) -> None:
        for node in statements:
            with self.survey.listing.blaming(node):
                self.charge(1)
                self._statement(node)

    def _nested(self, statements: Sequence[Any], **names: Variable) -> None:
        with self.block(names):
            self._run(statements)

    def _statement(self, node: Any) -> None:
        match node:
            case ast.QuantumGate() | ast.QuantumPhase():
                self._gate(node)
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
                self._declare(node.target.name, Variable(self.qubits(node.value)))
            case ast.ClassicalAssignment():
                value, symbol = self.value(node.rvalue), node.op.name[:-1]
                if symbol:
                    value = self.binary(symbol, self.value(node.lvalue), value)
                self._assign(node.lvalue, value)
            case ast.ExpressionStatement():
                self.value(node.expression)
            case ast.BranchingStatement():
                self._branch(node, [(self.value(node.condition), node.if_block)], node.else_block)
            case ast.SwitchStatement():
                self._switch(node)
            case ast.ForInLoop():
                self._for(node)
            case ast.WhileLoop():
                self._while(node)
            case ast.Box(body=body) | ast.CompoundStatement(statements=body):
                self._nested(body)
            case _ if type(node) in _JUMPS:
                self._jump(node)
        # The rest are includes, definitions and delays, which leave nothing to do.

    # Variables

    def read(self, variable: Variable) -> Any:
        self.terminal.difference_update(variable.measurements)
        variable.measurements.clear()
        return variable.value

    def value(self, node: Any) -> Any:
        if not isinstance(node, ast.QuantumMeasurement):
            return super().value(node)
        wires, is_register = self.qubits(node.qubit)
        bits = list(map(self._measure, self._acted_on(wires)))
        return bits if is_register else bits[0]

    def _declare(self, name: str, variable: Variable) -> None:
        if name in self.names.maps[0]:
            raise Refusal(f"{name} is declared twice")
        self.names[name] = variable

    def _qubits(self, node: ast.QubitDeclaration) -> None:
        names, start = [node.qubit.name], len(self.wires)
        if node.size is not None:
            size = self.size(node.size, MOST_QUBITS - start, "qubits")
            names = [f"{node.qubit.name}[{k}]" for k in range(size)]
        self.wires += [self.label(name, k) for k, name in enumerate(names, start)]
        self._declare(node.qubit.name, Variable(Qubits(self.wires[start:], node.size is not None)))

    def _classical(self, node: Any) -> None:
        if isinstance(node.type, TIMES):
            return
        name, convert = node.identifier.name, self.converter(node.type)
        given = getattr(node, "init_expression", None)
        value = convert(self.inputs.get(name, 0) if given is None else self.value(given))
        is_constant = isinstance(node, ast.ConstantDeclaration)
        self._declare(name, Variable(value, None if is_constant else convert))

    def _assign(self, target: Any, value: Any) -> Variable:
        variable = self.variable(name := _name_of(target))
        if variable.convert is None:
            raise Refusal(f"{name} is no classical variable")
        if isinstance(target, ast.IndexedIdentifier):
            if not isinstance(variable.value, list) or len(target.indices) > 1:
                raise Refusal("only a register of bits can be assigned in part")
            at = self.positions(target.indices[0], len(variable.value))
            places = at if isinstance(at, list) else [at]
            bits = value if isinstance(value, list) else [self.binary("&", value, 1)]
            if len(bits) != len(places):
                raise Refusal(f"{len(bits)} bits do not fit {len(places)} places")
            changed = dict(zip(places, bits, strict=True))
            value = [changed.get(k, bit) for k, bit in enumerate(variable.value)]
        variable.value = variable.convert(value)
        return variable

    # Gates and measurements

    def _acted_on(self, wires: Sequence[Any]) -> Sequence[Any]:
        self.charge(len(wires) // 2)
        for wire in wires:
            self.terminal.difference_update(self._since_last_gate.pop(wire, ()))
        return wires

    def _gate(self, node: Any) -> None:
        for call in self.calls(node):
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
        self.outcomes += [outcome] * (not self._is_conditional)
        return outcome.astype(int)

    def _measurement(self, node: Any) -> None:
        if self._is_conditional:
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
            value = bits if is_register else bits[0]
        if node.target is not None:
            self._assign(node.target, value).measurements.extend(numbers)

    # Control flow

    def call(self, name: str, arguments: list[Any]) -> Any:
        definition, names = self.survey.definitions[name], {}
        for formal, value in zip(definition.arguments, arguments, strict=True):
            if isinstance(formal, ast.ClassicalArgument):
                convert = self.converter(formal.type)
                names[formal.name.name] = Variable(convert(value), convert)
                continue
            size = 1 if formal.size is None else self.integer(formal.size)
            if not isinstance(value, Qubits) or len(value.wires) != size:
                raise Refusal(f"{name} takes {size} qubits as {formal.name.name}")
            names[formal.name.name] = Variable(Qubits(value.wires, formal.size is not None))
        with self.block(names, is_closed=True):
            try:
                self._run(definition.body)
            except _Jump as jump:
                if jump.keyword != "return":
                    raise
                if definition.return_type is not None:
                    return self.converter(definition.return_type)(jump.value)
        return None

    def _jump(self, node: Any) -> None:
        given = getattr(node, "expression", None)
        raise _Jump(_JUMPS[type(node)], None if given is None else self.value(given))

    def _changed_by(self, node: Any) -> list[Variable]:
        return [self.names[name] for name in dict.fromkeys(_assigned(node)) if name in self.names]

    def _traced(self, variables: list[Variable], values: Any, action: Callable[[], Any]) -> Any:
        """Do `action` in a branch or loop of the circuit, in which `variables` have `values`."""
        _store(variables, values)
        outer, self._is_conditional = self._is_conditional, True
        try:
            action()
        except _Jump as jump:
            raise Refusal(
                f"{jump.keyword} is not supported where it depends on an outcome"
            ) from None
        finally:
            self._is_conditional = outer
        return _as_arrays(variables)

    def _branch(self, node: Any, cases: Sequence[tuple[Any, Any]], otherwise: Any) -> None:
        if not cases:
            return self._nested(otherwise)
        (condition, statements), *rest = cases
        actions = partial(self._nested, statements), partial(self._branch, node, rest, otherwise)
        if (holds := known(condition)) is not None:
            return actions[not holds]()
        variables = self._changed_by(node)
        before = [variable.value for variable in variables]
        branches = (partial(self._traced, variables, before, action) for action in actions)
        return _store(variables, cond(number(condition) != 0, *branches)())

    def _switch(self, node: ast.SwitchStatement) -> None:
        target, cases = self.value(node.target), []
        for labels, body in node.cases:
            matches = [self.binary("==", target, self.value(label)) for label in labels]
            cases.append((reduce(partial(self.binary, "||"), matches), body.statements))
        self._branch(node, cases, node.default.statements if node.default else [])

    def _goes_on_after(self, statements: Sequence[Any], **names: Variable) -> bool:
        try:
            self._nested(statements, **names)
        except _Jump as jump:
            if jump.keyword not in ("break", "continue"):
                raise
            return jump.keyword == "continue"
        return True

    def _for(self, node: ast.ForInLoop) -> None:
        source, convert, outer = node.set_declaration, self.converter(node.type), self._repeats
        is_literal = isinstance(source, ast.DiscreteSet | ast.RangeDefinition)
        members = self.sequence(source) if is_literal else self.value(source)
        if not isinstance(members, list | range):
            raise Refusal("a for loop runs over a range, a set or a register of bits")
        if outer * len(members[: MOST_STEPS + 1]) > MOST_STEPS:
            raise too_many_steps()
        self._repeats = outer * len(members)
        try:
            for member in members:
                counter = {node.identifier.name: Variable(convert(member), convert)}
                if not self._goes_on_after(node.block, **counter):
                    break
        finally:
            self._repeats = outer

    def _while(self, node: ast.WhileLoop) -> None:
        while holds := known(self.value(node.while_condition)):
            self._while_steps += 1
            if self._while_steps > MOST_WHILE_STEPS:
                raise Refusal(f"while loops have not ended after {MOST_WHILE_STEPS:,} steps")
            if not self._goes_on_after(node.block):
                return
        if holds is not None:
            return
        variables = self._changed_by(node)

        def condition(values: Any) -> Any:
            _store(variables, values)
            return number(self.value(node.while_condition)) != 0

        body = partial(self._traced, variables, action=partial(self._nested, node.block))
        _store(variables, while_loop(condition)(body)(_as_arrays(variables)))


def _store(variables: Sequence[Variable], values: Any) -> None:
    for variable, value in zip(variables, values or (), strict=True):
        variable.value = value


def _as_arrays(variables: Sequence[Variable]) -> list[Any]:
    values = [variable.value for variable in variables]
    return pytrees.map_leaves(lambda x: as_array(x).with_weak_type(False), values)
