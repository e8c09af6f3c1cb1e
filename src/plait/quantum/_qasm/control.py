"""Branches, loops and subroutines. Those that depend on an outcome become the circuit's own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from functools import partial, reduce
from typing import Any

from openqasm3 import ast

from plait.quantum._circuits.dynamic import cond, while_loop
from plait.quantum._qasm.calls import Expander
from plait.quantum._qasm.classical import BOOL, INT, Value, as_arrays, cast, known, truth
from plait.quantum._qasm.errors import MOST_STEPS, MOST_WHILE_STEPS, Refusal, too_many_steps
from plait.quantum._qasm.operators import binary
from plait.quantum._qasm.survey import Survey, children
from plait.quantum._qasm.values import Qubits, Variable, name_of

Action = Callable[[], Any]
_ZERO = Value(INT, 0)


class Jump(IntEnum):
    BREAK, CONTINUE, RETURN = 1, 2, 3


JUMPS = {
    ast.BreakStatement: Jump.BREAK,
    ast.ContinueStatement: Jump.CONTINUE,
    ast.ReturnStatement: Jump.RETURN,
}


class Ended(Exception):
    """The program has reached `end`."""


def _jumps_out_of(nodes: Sequence[Any]) -> set[Jump]:
    found: set[Jump] = set()
    for node in nodes:
        inner = _jumps_out_of(list(children(node)))
        is_loop = isinstance(node, ast.ForInLoop | ast.WhileLoop)
        found |= inner & {Jump.RETURN} if is_loop else inner
        found |= {JUMPS[type(node)]} if type(node) in JUMPS else set()
    return found


def _descendants(nodes: Sequence[Any]) -> Iterator[Any]:
    for node in nodes:
        yield node
        yield from _descendants(list(children(node)))


def _assigned(nodes: Sequence[Any]) -> Iterator[str]:
    for node in _descendants(nodes):
        if isinstance(node, ast.ClassicalAssignment):
            yield name_of(node.lvalue)
        elif isinstance(node, ast.QuantumMeasurementStatement) and node.target is not None:
            yield name_of(node.target)


def _store(variables: Sequence[Variable], data: Sequence[Any] | None) -> None:
    for variable, own in zip(variables, data or (), strict=True):
        variable.value = variable.value._replace(data=own)


class Control(Expander):
    """Runs blocks of statements. `jump` holds the `Jump` that is under way, or 0; it is a variable,
    since an outcome may decide it. So is the value that a subroutine has `returned`."""

    def __init__(self, survey: Survey) -> None:
        super().__init__(survey)
        self.jump, self.returned = Variable(_ZERO), Variable(_ZERO)
        self.is_conditional = False  # Whether an outcome decides if the current statement runs.
        self._repeats, self._while_steps = 1, 0

    def statement(self, node: Any) -> None:
        raise NotImplementedError

    def run_block(self, statements: Sequence[Any]) -> None:
        for position, node in enumerate(statements):
            if self.jump.value is not _ZERO and known(self.jump.value) != 0:
                rest = statements[position:]
                return self._unless_jumping(rest, partial(self.run_block, rest))
            with self.survey.listing.blaming(node):
                self.charge(1)
                self.statement(node)

    def nested(self, statements: Sequence[Any], **names: Variable) -> None:
        with self.block(names):
            self.run_block(statements)

    def start_jump(self, node: Any) -> None:
        if (given := getattr(node, "expression", None)) is not None:
            self.returned.assign(self.classical(given))
        self.jump.value = Value(INT, int(JUMPS[type(node)]))

    # What depends on outcomes

    def _globals_changed_by(self, nodes: Sequence[Any]) -> set[str]:
        """The names that the subroutines which `nodes` call may assign to."""
        names: set[str] = set()
        called, pending = set(), [nodes]
        while pending:
            for node in _descendants(pending.pop()):
                name = node.name.name if isinstance(node, ast.FunctionCall) else None
                if name in self.survey.definitions and name not in called:
                    called.add(name)
                    pending.append(body := self.survey.definitions[name].body)
                    names.update(_assigned(body))
        return names

    def _changed_by(self, nodes: Sequence[Any], *others: Variable) -> list[Variable]:
        found = [self.names.get(name) for name in _assigned(nodes)]
        found += map(self.names.maps[-1].get, sorted(self._globals_changed_by(nodes)))
        jumps = _jumps_out_of(nodes)
        found += [self.jump] * bool(jumps) + [self.returned] * (Jump.RETURN in jumps)
        return list({id(x): x for x in [*found, *others] if x and x.is_assignable}.values())

    def _traced(self, variables: list[Variable], data: Sequence[Any], action: Action) -> Any:
        """Do `action` in a branch or loop of the circuit, in which `variables` have `data`."""
        _store(variables, data)
        outer, self.is_conditional = self.is_conditional, True
        try:
            action()
        except Ended:
            raise Refusal("end is not supported where it depends on an outcome") from None
        finally:
            self.is_conditional = outer
        return [as_arrays(variable.value) for variable in variables]

    def _either(
        self, condition: Value, actions: Sequence[Action], nodes: Sequence[Any], *others: Variable
    ) -> None:
        """The first action if `condition` holds, and else the second. They run `nodes`."""
        holds = Value(BOOL, truth(condition))
        if (verdict := known(holds)) is not None:
            return actions[not verdict]()
        variables = self._changed_by(nodes, *others)
        before = [variable.value.data for variable in variables]
        branches = (partial(self._traced, variables, before, action) for action in actions)
        return _store(variables, cond(holds.data, *branches)())

    def _unless_jumping(self, nodes: Sequence[Any], action: Action, *others: Variable) -> None:
        def proceed() -> None:
            self.jump.value = _ZERO
            action()

        self._either(self.jump.value, [lambda: None, proceed], nodes, self.jump, *others)

    def _end_jumps_but(self, kept: set[Jump]) -> None:
        code = self.jump.value.data
        self.jump.value = (
            Value(INT, sum((code == int(k)) * int(k) for k in kept)) if kept else _ZERO
        )

    # Statements and expressions

    def short_circuit(self, symbol: str, left: Value, right: Any) -> Value:
        def is_plain(node: Any) -> bool:
            """Whether it can neither fail nor have an effect."""
            if isinstance(node, ast.BinaryExpression):
                return node.op.name not in ("/", "%", "**", "<<", ">>")
            return not isinstance(node, ast.FunctionCall)

        result = Variable(cast(left, BOOL))
        if known(result.value) is None and all(map(is_plain, _descendants([right]))):
            return binary(symbol, left, self.classical(right))
        actions = [lambda: result.assign(self.classical(right)), lambda: None]
        self._either(left, actions if symbol == "&&" else actions[::-1], [right], result)
        return result.value

    def branch(self, node: Any, cases: Sequence[tuple[Value, Any]], otherwise: Any) -> None:
        if not cases:
            return self.nested(otherwise)
        (condition, statements), *rest = cases
        actions = partial(self.nested, statements), partial(self.branch, node, rest, otherwise)
        return self._either(condition, actions, [node])

    def switch(self, node: ast.SwitchStatement) -> None:
        target, cases = self.classical(node.target), []
        for labels, body in node.cases:
            matches = [binary("==", target, self.classical(label)) for label in labels]
            cases.append((reduce(partial(binary, "||"), matches), body.statements))
        self.branch(node, cases, node.default.statements if node.default else [])

    def _step(self, body: Sequence[Any], jumps: set[Jump], **names: Variable) -> None:
        self.nested(body, **names)
        self._end_jumps_but(jumps - {Jump.CONTINUE})

    def _members(self, source: Any) -> Iterator[Value]:
        if isinstance(source, ast.DiscreteSet):
            members: Any = list(map(self.classical, source.values))
        elif isinstance(source, ast.RangeDefinition):
            members = self.range(source)
        elif (register := self.classical(source)).kind == "bits":
            members = register.data
        else:
            raise Refusal("a for loop runs over a range, a set or a register of bits")
        if self._repeats * len(members[: MOST_STEPS + 1]) > MOST_STEPS:
            raise too_many_steps()
        self._repeats *= len(members)
        return (x if isinstance(x, Value) else Value(INT, x) for x in members)

    def for_loop(self, node: ast.ForInLoop) -> None:
        type, jumps, outer = self.type(node.type), _jumps_out_of(node.block), self._repeats
        for member in self._members(node.set_declaration):
            if known(self.jump.value):
                break
            counter = {node.identifier.name: Variable(cast(member, type))}
            self._unless_jumping(node.block, partial(self._step, node.block, jumps, **counter))
        self._repeats = outer
        self._end_jumps_but(jumps & {Jump.RETURN})

    def while_loop(self, node: ast.WhileLoop) -> None:
        goes_on, jumps = Variable(Value(BOOL, False)), _jumps_out_of(node.block)

        def test() -> None:
            goes_on.assign(_ZERO)
            condition = node.while_condition
            self._unless_jumping(
                [condition], lambda: goes_on.assign(self.classical(condition)), goes_on
            )

        def step() -> None:
            self.jump.value = _ZERO
            self._step(node.block, jumps)
            test()

        test()
        while holds := known(goes_on.value):
            self._while_steps += 1
            if self._while_steps > MOST_WHILE_STEPS:
                raise Refusal(f"while loops have not ended after {MOST_WHILE_STEPS:,} steps")
            step()
        if holds is None:
            variables = self._changed_by([node.while_condition, *node.block], goes_on)
            loop = while_loop(lambda data: data[-1])(partial(self._traced, variables, action=step))
            _store(variables, loop([as_arrays(variable.value) for variable in variables]))
        self._end_jumps_but(jumps & {Jump.RETURN})

    def _argument(self, name: str, formal: Any, node: Any, is_real: bool) -> Variable:
        if isinstance(formal, ast.ClassicalArgument):
            return Variable(self.converted(node, self.type(formal.type), is_real))
        size, qubits = 1 if formal.size is None else self.integer(formal.size), self.qubits(node)
        if len(qubits.wires) != size:
            raise Refusal(f"{name} takes {size} qubits as {formal.name.name}")
        return Variable(Qubits(qubits.wires, formal.size is not None), is_assignable=False)

    def call(self, name: str, arguments: Sequence[Any], is_real: bool) -> Value | None:
        if name not in self.survey.definitions:
            return super().call(name, arguments, is_real)
        definition, outer = self.survey.definitions[name], self.returned
        pairs = zip(definition.arguments, arguments, strict=True)
        names = {formal.name.name: self._argument(name, formal, x, is_real) for formal, x in pairs}
        has_result = definition.return_type is not None
        result = Variable(cast(_ZERO, self.type(definition.return_type) if has_result else INT))
        self.returned = result
        with self.block(names, is_closed=True):
            self.run_block(definition.body)
        has_returned = known(self.jump.value) != 0
        self.returned, self.jump.value = outer, _ZERO
        return result.value if has_result and has_returned else None
