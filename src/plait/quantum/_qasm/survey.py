"""The checks that need no run: which statements occur, and how far definitions expand."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from openqasm3 import ast

from plait.quantum._qasm.errors import DEEPEST, MOST_STEPS, Listing, Refusal, too_many_steps
from plait.quantum._qasm.library import GATES, INCLUDES
from plait.quantum._qasm.operators import FUNCTIONS
from plait.quantum._qasm.parsing import PlainGate

_UNSUPPORTED = {
    "ArrayLiteral": "an array",
    "ArrayReferenceType": "an array",
    "ArrayType": "an array",
    "CalibrationDefinition": "defcal",
    "CalibrationGrammarDeclaration": "defcalgrammar",
    "CalibrationStatement": "cal",
    "ComplexType": "a complex number",
    "DurationLiteral": "a duration outside delay and box",
    "DurationOf": "durationof",
    "ExternDeclaration": "extern",
    "ImaginaryLiteral": "a complex number",
    "Pragma": "pragma",
    "QuantumCallExpression": "a custom measurement",
    "SizeOf": "sizeof",
}
TIMES = ast.DurationType, ast.StretchType
Definition = ast.QuantumGateDefinition | ast.SubroutineDefinition


def children(node: Any) -> Iterator[Any]:
    """The nodes directly inside `node`, but for timing, which changes no ideal result."""
    if isinstance(getattr(node, "type", None), TIMES):
        return
    pending = [value for name, value in vars(node).items() if name != "duration"][::-1]
    while pending:
        if isinstance(value := pending.pop(), list | tuple):
            pending += reversed(value)
        elif isinstance(value, ast.QASMNode):
            yield value


class Extent(NamedTuple):
    """How many statements something has with its calls written out, and how deep those go."""

    steps: int
    depth: int


class Survey:
    """A definition can only use earlier ones, so one pass knows the extent of each."""

    def __init__(self, statements: Sequence[Any], listing: Listing) -> None:
        self.listing = listing
        self.definitions: dict[str, Any] = {}
        self.extents: dict[str, Extent] = {}
        self._inside: Any = None
        self._used: set[str] = set()
        checked = set()
        for statement in statements:
            if not isinstance(statement, PlainGate):
                self._visit(statement)
            elif (use := (statement.call.name, len(statement.call.angles))) not in checked:
                self._visit(statement.tree())
                checked.add(use)

    def _visit(self, node: Any) -> Extent:
        if not isinstance(node, ast.Statement | ast.Pragma):
            return self._extent(node)
        with self.listing.blaming(node):
            return self._define(node) if isinstance(node, Definition) else self._extent(node)

    def _extent(self, node: Any) -> Extent:
        self._check(node)
        parts = [self._visit(child) for child in children(node)]
        if isinstance(node, ast.QuantumGate | ast.FunctionCall):
            parts.append(self._called(node))
        steps = sum(part.steps for part in parts) + isinstance(node, ast.Statement)
        if steps > MOST_STEPS:
            raise too_many_steps()
        return Extent(steps, max((part.depth for part in parts), default=0))

    def _check(self, node: Any) -> None:
        if what := _UNSUPPORTED.get(type(node).__name__):
            raise Refusal(f"{what} is not supported")
        if isinstance(node, ast.Include) and node.filename not in INCLUDES:
            raise Refusal(
                f"include supports only {' and '.join(INCLUDES)}; paste in {node.filename}"
            )
        is_in_gate = isinstance(self._inside, ast.QuantumGateDefinition)
        allowed = ast.QuantumGate | ast.QuantumPhase | ast.QuantumBarrier | Definition
        if is_in_gate and isinstance(node, ast.Statement) and not isinstance(node, allowed):
            raise Refusal("only gates and barriers are supported in the definition of a gate")

    def _define(self, node: Any) -> Extent:
        if (name := node.name.name) in self.definitions or name in self._used:
            raise Refusal(f"{name} is defined twice, or after it was used")
        self._inside = node
        steps, depth = self._extent(node)
        if depth >= DEEPEST:
            raise Refusal(f"definitions are nested more than {DEEPEST} deep")
        self.definitions[name], self.extents[name] = node, Extent(steps, depth + 1)
        self._inside = None
        return Extent(0, 0)

    def _called(self, call: Any) -> Extent:
        name, is_gate = call.name.name, isinstance(call, ast.QuantumGate)
        if self._inside is not None and name == self._inside.name.name:
            raise Refusal(f"the definition of {name} is recursive, which is not supported")
        self._used.add(name)
        definition = self.definitions.get(name)
        if definition is None and not is_gate and name in FUNCTIONS:
            expected = FUNCTIONS[name][0]
        elif definition is None and is_gate and name in GATES:
            expected = GATES[name].angles
        elif isinstance(
            definition, ast.QuantumGateDefinition if is_gate else ast.SubroutineDefinition
        ):
            expected = len(definition.arguments)
        elif is_gate:
            raise Refusal(f"the gate {name} is opaque, or has not been defined")
        else:
            raise Refusal(f"the function {name} is not supported, or has not been defined")
        if len(call.arguments) != expected:
            raise Refusal(f"{name} takes {expected} parameters, not {len(call.arguments)}")
        return self.extents.get(name, Extent(0, 0))
