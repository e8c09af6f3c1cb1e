"""The pass that turns a recorded circuit into classical code that yields a tape."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from plait.engine.base.errors import ArgumentError, Failure, UnsupportedError
from plait.engine.base.lists import cut
from plait.engine.base.state import blaming
from plait.engine.control.call import Call
from plait.engine.control.cond import Branches, Cond
from plait.engine.control.loops.loop import Loop
from plait.engine.control.loops.staging import Outcome
from plait.engine.core.array import Array, as_array, scalar
from plait.engine.core.derivatives import Dual
from plait.engine.core.primitive import apply
from plait.engine.core.traces import Recorded, definition
from plait.engine.ir import BOOL, Equation, Program, Var
from plait.engine.primitives.checks import require
from plait.quantum._circuits.census import branches_on_outcomes, postselects
from plait.quantum._circuits.dynamic import MidMeasure
from plait.quantum._circuits.kinds import Kind, new_analyser, prototype_of, word_placement
from plait.quantum._circuits.states import Preparation
from plait.quantum._circuits.tape import Gate, Tape, is_traced, kinds_of
from plait.quantum._operators.arithmetic import Composite, Hermitian, Projector, SparseHamiltonian
from plait.quantum._operators.base import Operation, Operator
from plait.quantum._operators.channels import Channel, PhaseFlip, ResetError
from plait.quantum._operators.dense import TOLERANCE
from plait.quantum._operators.gates import Identity, PauliX
from plait.quantum._operators.matrix_gates import FlipIf, QubitUnitary, StatePrep
from plait.quantum._operators.modifiers import Adjoint, Begin, Controlled, End
from plait.quantum._operators.recording import (
    Apply,
    ApplyRun,
    Circuit,
    FoldingRecording,
    Run,
    applications,
    holds_gates,
    stop_recording,
    trace_circuit,
    walk,
)
from plait.quantum._operators.rotations import GlobalPhase, PauliRot
from plait.quantum._operators.wires import Register, WireError, Wires

_WIDEST_CHECKED_GATE = 10
_WIDEST_MASK = 62


class Postselect(Operation):
    """Drop the part of the state in which a wire does not have the value `outcome`."""

    num_wires = 1

    def __init__(self, wires: Any, outcome: int) -> None:
        super().__init__(wires=wires)
        self.hyperparameters["outcome"] = outcome

    @staticmethod
    def compute_matrix(outcome: int) -> Any:
        return np.diag([1.0 - outcome, outcome])


def _prefers_decomposition(operator: Operator) -> bool:
    if not operator.has_decomposition:
        return False
    is_small = len(operator.wires) <= 2 and not isinstance(operator, GlobalPhase)
    is_shiftable = not operator.data or operator.spectra() is not None
    return not (operator.has_matrix and is_small and is_shiftable)


def _decomposition(operator: Operator) -> Circuit:
    circuit = trace_circuit(operator.expand)
    if any(equation.results for equation in applications(circuit.program)):
        raise UnsupportedError(
            f"a mid-circuit measurement is hidden in the decomposition of {operator.name}.",
            "Call measure from the quantum function itself.",
        )
    return circuit


_NOT_UNITARY = Failure(
    ArgumentError,
    "an observable was made in a circuit, which applies it, but it is not unitary or is too "
    "wide to check.",
    "Pass it to a measurement, or make it outside the circuit.",
)


_CONTROL_IS_TARGET = Failure(WireError, "a controlled function acts on one of its control wires.")

with stop_recording():
    _INVERTING = Begin(inverts=True)


class Walker:
    """Replays a circuit's program, and collects its gates in `items` instead of applying them.

    `example` picks one of the values that parameters are broadcast over. With a `path`, mid-circuit
    measurements follow that path through the tree of outcomes.
    """

    def __init__(self, register: Register, is_mixed: bool, example: Any, path: Any = None) -> None:
        self.register, self.is_mixed, self.example, self.path = register, is_mixed, example, path
        self.items: list[Gate | Tape] = []
        self.scopes: list[tuple[Begin, int]] = []
        self.preparations: list[Preparation] = []
        self.unsettled = 0  # The postselections among `items`.
        self.analyse = new_analyser()
        self.trained: dict[Var, bool] = {}
        self.fresh = set(range(len(register)))  # Positions that certainly still hold `|0>`.
        # The kind and the positions of known gates, by their class, wires and types.
        self._placed: dict[Any, Any] = {}
        self._kinds: dict[Any, Kind] = {}

    def _nested(self, path: Any = None) -> Walker:
        inner = copy.copy(self)
        inner.items, inner.scopes, inner.fresh, inner.path = [], list(self.scopes), set(), path
        return inner

    def tape(self) -> Tape:
        """Take the gates so far."""
        items, self.items = self.items, []
        return Tape.of(items)

    def walk(self, circuit: Circuit) -> Any:
        """Collect the gates of `circuit`, and return its result."""
        with stop_recording():
            return circuit.result(self._run(circuit.program, circuit.captured))

    def _run(self, program: Program, arguments: Sequence[Array]) -> list[Array]:
        return walk(program, arguments, self._step)

    def _step(self, equation: Equation, primitive: Any, operands: list[Array]) -> Sequence[Array]:
        if isinstance(primitive, Apply):
            operator = primitive.operator_on(operands)
            if isinstance(operator, MidMeasure):
                if primitive.has_outcome:
                    return [self._measure(operator)]
                operator = self._unread(operator)
            self.add(operator if self.example is None else operator.example(self.example))
            return ()
        if isinstance(primitive, ApplyRun):
            self._add_run(primitive.run)
            return ()
        if not holds_gates(equation):
            return apply(primitive, operands)
        if isinstance(primitive, Call):
            return self._run(primitive.program, operands)
        if isinstance(primitive, Cond) and operands[0].contents is not None:
            return self._run(primitive.branches[int(operands[0])], operands[1:])
        if not isinstance(primitive, Loop | Cond):
            raise UnsupportedError(
                f"gates cannot be applied inside {primitive.name}.",
                "Give the custom rule to a function that calls the QNode.",
            )
        self.fresh.clear()
        measures = branches_on_outcomes(equation) or (self._rescales and postselects(equation))
        if isinstance(primitive, Loop):
            return (self._measuring_loop if measures else self._loop)(primitive, operands)
        return (self._measuring_branch if measures else self._branch)(primitive, *operands)

    # Operators

    def _add_run(self, run: Run) -> None:
        """A gate of angles that is like an earlier one, on the same wires, needs no more checks."""
        items, new = self.items, tuple.__new__
        placed = {} if any(begin.wires for begin, _ in self.scopes) else self._placed
        for operator, source in zip(run.operators, run.sources, strict=True):
            key = None
            if operator.angle_count is not None:
                data = operator.data
                types = data and (data[0].type.key if len(data) == 1 else _types_of(data))
                key = type(operator), operator.wires, types
                if (known := placed.get(key)) is not None:
                    items.append(new(Gate, (known[0], known[1], data)))
                    continue
            before = len(items)
            with blaming(source):
                self.add(operator)
            if key is not None and len(items) == before + 1:
                placed[key] = items[-1][:2]

    def add(self, operator: Operator) -> None:
        if operator.is_plain and operator.wires.is_static and self._is_one_gate(operator):
            self._add_gate(operator)
        elif isinstance(operator, Begin):
            self.scopes.append((operator, len(self.items)))
        elif isinstance(operator, End):
            self._close_scope()
        elif isinstance(operator, Adjoint | Controlled):
            if isinstance(operator, Adjoint):
                self.add(_INVERTING)
            else:
                wires, values = operator.control_wires, operator.control_values
                self.add(_INVERTING.replace(wires=wires, values=values, inverts=False))
            self.add(operator.base)
            self._close_scope()
        elif isinstance(operator, Identity) and self.register.omitted:
            return  # A barrier across the whole device leaves its idle wires idle.
        elif _prefers_decomposition(operator):
            self._add_decomposed(operator)
        else:
            self._add_gate(self._as_gate(operator))

    def _add_decomposed(self, operator: Operator) -> None:
        wires = Wires() if isinstance(operator, Composite) else operator.wires
        positions = self.register.positions(wires)
        is_fresh = wires.is_static and not self.scopes and self.fresh >= set(positions)
        if is_fresh and (preparation := operator.preparation()) is not None:
            self._add_gate(preparation)
        else:
            self.walk(_decomposition(operator))

    def _is_one_gate(self, operator: Operator) -> bool:
        """Whether a plain operator on fixed wires goes to the simulator as it is."""
        if isinstance(operator, PauliRot):
            return len(self.register) <= _WIDEST_MASK
        if isinstance(operator, Channel):
            return self.is_mixed and not self.scopes
        return not _prefers_decomposition(operator)

    def _as_gate(self, operator: Operator) -> Operator:
        """An operator whose matrix depends on nothing but its `data`."""
        if isinstance(operator, Channel | Postselect):
            if self.scopes:
                raise ArgumentError(f"{operator.name} cannot be controlled or inverted.")
            if isinstance(operator, Channel) and not self.is_mixed:
                raise ArgumentError(
                    f"the channel {operator.name} needs a density matrix.",
                    'Use the device "default.mixed".',
                )
            return operator
        if isinstance(operator, Composite | Hermitian | Projector | SparseHamiltonian):
            require(len(operator.wires) <= _WIDEST_CHECKED_GATE, _NOT_UNITARY)
            matrix = operator.matrix()
            error = abs(matrix @ matrix.conj().T - np.eye(len(matrix))).max()
            require(error < TOLERANCE, _NOT_UNITARY)
            return QubitUnitary(matrix, operator.wires)
        if not prototype_of(operator).is_static:
            return QubitUnitary(operator.matrix(), operator.wires)
        return operator

    def _add_gate(self, operator: Operator) -> None:
        positions = self.register.positions(operator.wires)
        for begin, _ in self.scopes:
            if begin.wires.is_static and operator.wires.is_static:
                require(set(begin.wires).isdisjoint(operator.wires), _CONTROL_IS_TARGET)
                continue
            for control in self.register.positions(begin.wires):
                for position in positions:
                    require(control != position, _CONTROL_IS_TARGET)
        is_trained = any(x.contents is None and self._is_trained(x) for x in operator.data)
        if not operator.wires.is_static:
            self.fresh.clear()
        elif isinstance(operator, StatePrep) and not self.scopes and self.fresh >= set(positions):
            self.fresh -= set(positions)
            return self.preparations.append(Preparation(positions, operator.data[0], is_trained))
        else:
            self.fresh.difference_update(positions)
        if operator.is_plain and isinstance(operator, PauliRot) and len(positions) > 2:
            prototype, positions = word_placement(operator.word, positions, len(self.register))
            operator = prototype.replace(data=operator.data)
        self.items.append(Gate(self._kind_of(operator, is_trained), positions, operator.data))

    def _kind_of(self, operator: Operator, is_trained: bool) -> Kind:
        if not operator.is_plain:
            return Kind.of(operator, self.analyse, is_trained)
        data = [(x.type.key, x.contents is None) for x in operator.data]
        settings = operator.hyperparameters.values()
        key = type(operator), len(operator.wires), is_trained, *data, *settings
        if (kind := self._kinds.get(key)) is None:
            kind = Kind.of(operator, self.analyse, is_trained)
            if kind.analysis.is_unitary or kind.is_channel:  # Else it depends on the values.
                self._kinds[key] = kind
        return kind

    def _is_trained(self, value: Array) -> bool:
        """Whether it may depend on a value that is being differentiated around the circuit."""

        def verdict(x: Array) -> bool | None:
            if not (isinstance(x, Recorded) and x.type.is_inexact):
                return isinstance(x, Dual)
            if not any(isinstance(trace, FoldingRecording) for trace in x.variable.scope.chain()):
                return False
            return True if definition(x)[0] is None else self.trained.get(x.variable)

        pending: list[Any] = [value]
        while pending:
            if verdict(pending[-1]) is None:
                operands = definition(pending[-1])[1]
                if unknown := [x for x in operands if verdict(x) is None]:
                    pending += unknown
                    continue
                self.trained[pending[-1].variable] = any(map(verdict, operands))
            pending.pop()
        return bool(verdict(value))

    def _close_scope(self) -> None:
        begin, start = self.scopes.pop()
        if begin.inverts:
            self.items[start:] = [item.inverted() for item in reversed(self.items[start:])]
            return
        outer = [wire for scope, _ in self.scopes for wire in scope.wires]
        positions = self.register.positions([*begin.wires, *outer])[: len(begin.wires)]
        self.fresh = self.fresh - set(positions) if begin.wires.is_static else set()
        inside, self.items[start:] = self.items[start:], []
        values = tuple(isinstance(value, Array) or value for value in begin.values)
        self._flip_traced_controls(begin)
        self.items += [item.controlled(positions, values) for item in inside]
        self._flip_traced_controls(begin)

    def _flip_traced_controls(self, begin: Begin) -> None:
        """Between two flips, a control on 1 is a control on 0."""
        for wire, value in zip(begin.wires, begin.values, strict=True):
            if isinstance(value, Array):
                self._add_gate(FlipIf(~value, wires=[wire]))

    # Control flow

    def _loop(self, primitive: Any, operands: list[Array]) -> Sequence[Array]:
        captured, carries, rows = primitive.operand_parts(operands)
        tapes = []

        def step(index: Array, current: list[Array], row: list[Array]) -> Any:
            inner = self._nested()
            outputs = inner._run(primitive.body, [*captured, index, *current, *row])
            following, stacked, joined = primitive.output_parts(outputs)
            tapes.append(tape := inner.tape())
            if _has_run_time_length(tape):
                return following, stacked, joined + list(map(as_array, tape.arrays))
            return following, stacked + list(filter(is_traced, tape.arrays)), joined

        outcome = primitive.restaged(step, primitive.length, carries, rows).run(carries, rows)
        _, own_stacked, own_joined = map(len, primitive.output_parts(primitive.body.outputs))
        stacked, steps = cut(outcome.stacked, own_stacked)
        joined, pieces = cut(outcome.joined, own_joined)
        if pieces:
            self.items.append(tapes[0].with_arrays(pieces))
        else:
            self.items.append(tapes[0].repeated(outcome.length, iter(steps), primitive.reverse))
        return primitive.results_of(outcome._replace(stacked=stacked, joined=joined))

    def _branch(self, primitive: Any, index: Array, *operands: Array) -> Sequence[Array]:
        def branch(program: Program) -> tuple[list[Array], Tape]:
            inner = self._nested()
            return inner._run(program, operands), inner.tape()

        branches = Branches([partial(branch, program) for program in primitive.branches])
        kinds = kinds_of([tape for _, tape in branches.results])
        outputs = branches.select(
            index, lambda result: [*result[0], *map(as_array, result[1].with_kinds(kinds).arrays)]
        )
        results, arrays = cut(outputs, len(primitive.branches[0].outputs))
        self.items.append(Tape(kinds, None, None, ()).with_arrays(arrays))
        return results

    # Mid-circuit measurements

    @property
    def _rescales(self) -> bool:
        return self.path is not None and self.path.rescales

    def _require_no_scope(self) -> None:
        if self.scopes:
            raise ArgumentError("a mid-circuit measurement cannot be controlled or inverted.")

    def _unread(self, measurement: MidMeasure) -> Channel:
        """The average over the outcomes of a measurement."""
        self._require_no_scope()
        wires = measurement.wires
        return ResetError(1.0, 0.0, wires) if measurement.reset else PhaseFlip(0.5, wires)

    def settle(self) -> Any:
        """Run the gates so far, and return the path with the state that they lead to."""
        self._require_no_scope()
        self.fresh.clear()
        self.unsettled = 0
        self.path = self.path.after(self.preparations, self.tape())
        return self.path

    def _measure(self, measurement: MidMeasure) -> Array:
        wires = measurement.wires
        if measurement.postselect is not None:
            self.add(Postselect(wires, measurement.postselect))
            if measurement.reset and measurement.postselect:
                self.add(PauliX(wires))
            self.unsettled += 1
            if self._rescales and self.unsettled >= self.path.tree.safe_postselections:
                self.settle()
            return scalar(measurement.postselect, BOOL)
        self.path, outcome = self.settle().measured(*self.register.positions(wires))
        if measurement.reset:
            self.add(FlipIf(outcome, wires=wires))
        return outcome

    def _measuring_loop(self, primitive: Any, operands: list[Array]) -> Sequence[Array]:
        captured, carries, rows = primitive.operand_parts(operands)
        path = self.settle()

        def step(index: Array, current: list[Array], row: list[Array]) -> Any:
            own, position = cut(current, len(carries))
            inner = self._nested(path.with_arrays(position))
            outputs = inner._run(primitive.body, [*captured, index, *own, *row])
            following, stacked, joined = primitive.output_parts(outputs)
            reached = inner.settle()
            if primitive.length is None:
                reached, following[0] = reached.looping(following[0])
            return following + reached.arrays, stacked, joined

        initial = carries + path.arrays
        outcome = primitive.restaged(step, primitive.length, initial, rows).run(initial, rows)
        own, position = cut(outcome.carries, len(carries))
        self.path = path.with_arrays(position)
        return primitive.results_of(Outcome(outcome.length, own, *outcome[2:]))

    def _measuring_branch(self, primitive: Any, index: Array, *operands: Array) -> Sequence[Array]:
        path = self.settle()

        def branch(program: Program) -> list[Array]:
            inner = self._nested(path)
            return inner._run(program, operands) + inner.settle().arrays

        outputs = Branches([partial(branch, p) for p in primitive.branches]).select(index)
        results, position = cut(outputs, len(primitive.branches[0].outputs))
        self.path = path.with_arrays(position)
        return results


def _types_of(arrays: Sequence[Array]) -> tuple[Any, ...]:
    return tuple([x.type.key for x in arrays])


def _has_run_time_length(tape: Tape) -> bool:
    return any(isinstance(x, Array) and x.type.variables for x in tape.arrays)
