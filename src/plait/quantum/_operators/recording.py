"""Operators as equations, so that plait's own loops, branches and calls can hold them."""

from __future__ import annotations

import importlib
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from types import FrameType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from plait.engine.base.errors import ArgumentError
from plait.engine.base.state import blaming, current_source, state, using
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array
from plait.engine.core.derivatives import LinearRecording
from plait.engine.core.interpreter import Environment
from plait.engine.core.primitive import Primitive
from plait.engine.core.traces import EAGER, Recording
from plait.engine.ir import BOOL, ArrayType, Equation, Program, Source
from plait.engine.ir.kinds import is_numeric

_IN_CIRCUIT = "circuit"
_LARGEST_FOLDED = 256


class Application(Primitive):
    """An equation that applies operators."""

    multiple_results: ClassVar[bool] = True

    @property
    def has_effects(self) -> bool:
        return True

    def evaluate(self, *leaves: Any) -> Any:
        raise ArgumentError("a gate ran outside a circuit.", "Call the function inside a QNode.")


class Apply(Application):
    """Apply the operator whose leaves are the operands. A measurement `has_outcome`."""

    operator: pytrees.TreeDef
    has_outcome: bool = False

    def result_type(self, *leaves: ArrayType) -> Sequence[ArrayType]:
        return [ArrayType((), BOOL)] * self.has_outcome

    def operator_on(self, leaves: Iterable[Array]) -> Any:
        return self.operator.unflatten(leaves)


class Run:
    """Gates in a row that hold nothing traced, and the user's line of each.

    It grows for as long as its equation is the last that has been recorded.
    """

    def __init__(self, recording: Recording) -> None:
        self.operators: list[Any] = []
        self.sources: list[Source | None] = []
        self.recording = recording
        self.undo = partial(_take_back, weakref.ref(self))  # Its gates must not keep it alive.
        self._lines: dict[tuple[int, int], Source | None] = {}

    def source_of(self, caller: FrameType | None) -> Source | None:
        """The user's line. It is looked up once for each call in their code that makes a gate."""
        if caller is None:
            return current_source()
        place = id(caller.f_code), caller.f_lasti
        if (source := self._lines.get(place)) is None:
            source = current_source()
            if source is not None and source.file == caller.f_code.co_filename:
                self._lines[place] = source
        return source


class ApplyRun(Application):
    run: Run

    def result_type(self) -> Sequence[ArrayType]:
        return ()


class _Context(threading.local):
    is_entered = False  # Whether plait has said if operators are applied: yes or no.
    queues: Any = None  # The bridge to PennyLane, as the latest circuit found it.


_context = _Context()


class _mode:
    def __init__(self, mode: str | None, is_entered: bool = True) -> None:
        self.mode, self.is_entered = mode, is_entered

    def __enter__(self) -> None:
        self.outer = state.mode, _context.is_entered
        state.mode, _context.is_entered = self.mode, self.is_entered

    def __exit__(self, *_: object) -> None:
        state.mode, _context.is_entered = self.outer


def stop_recording() -> Any:
    """A context in which making an operator does not apply it."""
    return _mode(None)


def outside_circuits() -> Any:
    """The same, but PennyLane is told of the operators that are made, as it is outside plait."""
    return _mode(None, is_entered=False)


def is_recording() -> bool:
    return state.mode is _IN_CIRCUIT


def _pennylane_queues() -> Any:
    """The bridge to PennyLane's own recording, if the user has imported PennyLane."""
    if sys.modules.get("pennylane") is None:
        return None
    return importlib.import_module("plait.pennylane_plugin._queues")


def is_pennylanes(value: Any) -> bool:
    """Whether it is an operator or a measurement of PennyLane's."""
    if (pennylane := sys.modules.get("pennylane")) is None:
        return False
    kinds = pennylane.operation.Operator, pennylane.measurements.MeasurementProcess
    return issubclass(type(value), kinds)


def adopted(value: Any) -> Any:
    """`value`, or a list or tuple, with plait's counterparts for what `is_pennylanes`."""
    if "pennylane" not in sys.modules:
        return value
    if type(value) in (list, tuple) and any(map(is_pennylanes, value)):
        return type(value)(map(adopted, value))
    return _pennylane_queues().adopted(value) if is_pennylanes(value) else value


def _is_collected_by_pennylane(operator: Any) -> bool:
    """As inside its `adjoint` of a function, which would not invert what plait had recorded."""
    operator.undo = _context.queues.report_to_pennylane(operator)
    return operator.undo is not None


def _erase(recording: Recording, equation: Equation, _: Any) -> None:
    for position in reversed(range(len(recording.equations))):
        if recording.equations[position] is equation:
            del recording.equations[position]
            return


def _take_back(reference: weakref.ref[Run], operator: Any) -> None:
    run = reference()
    if run is None or not run.recording.equations:  # The recording has ended.
        return
    for position in reversed(range(len(run.operators))):
        if run.operators[position] is operator:
            del run.operators[position], run.sources[position]
            return


def record_known(operator: Any, caller: FrameType | None = None) -> None:
    """`record` for a gate that `is_known`. It joins a `Run`, and needs no equation of its own."""
    trace = state.trace
    if state.mode is not _IN_CIRCUIT or type(trace) not in _PLAIN_RECORDINGS:
        _record_apart(operator, False)
        return
    if _context.queues and _is_collected_by_pennylane(operator):
        return
    equations = trace.equations
    latest = equations[-1].operation if equations else None
    if type(latest) is not ApplyRun or (run := latest.run).recording is not trace:
        trace.record(ApplyRun(run := Run(trace)), ())
    run.operators.append(operator)
    run.sources.append(run.source_of(caller))
    operator.undo = run.undo


def record(operator: Any, has_outcome: bool = False) -> Sequence[Array]:
    """Apply `operator` in the circuit that is being recorded, if there is one."""
    if is_recording() and operator.is_known:
        record_known(operator)
        return ()
    return _record_apart(operator, has_outcome)


def _record_apart(operator: Any, has_outcome: bool) -> Sequence[Array]:
    if not is_recording():
        if not _context.is_entered and (queues := _pennylane_queues()):
            operator.undo = queues.report_to_pennylane(operator)
        return ()
    if _context.queues and not has_outcome and _is_collected_by_pennylane(operator):
        return ()
    leaves, treedef = pytrees.flatten(operator)
    outcomes = Apply(treedef, has_outcome)(*map(as_array, leaves))
    for trace in state.trace.chain():
        if isinstance(trace, Recording) and not isinstance(trace, LinearRecording):
            operator.undo = partial(_erase, trace, trace.equations[-1])
            break
    return outcomes


def retract(operators: Iterable[Any]) -> None:
    """Take back what making `operators` recorded, as they have become part of something else."""
    for operator in reversed(list(operators)):
        if operator.undo is not None:
            operator.undo(operator)
            operator.undo = None


class Circuit(NamedTuple):
    """A recorded quantum function: `program` maps `captured` to the arrays in its result."""

    program: Program
    captured: list[Array]
    outline: pytrees.TreeDef
    constants: list[Any]  # The result's leaves, with `Array` in place of each array.

    def result(self, outputs: Sequence[Array]) -> Any:
        arrays = iter(outputs)
        return self.outline.unflatten(next(arrays) if x is Array else x for x in self.constants)


class FoldingRecording(Recording):
    """Computes at once what is small and depends on nothing traced, such as `angles[3]` outside
    `jit`. Gates then see those values, and can check them."""

    def apply(self, primitive: Any, operands: Sequence[Array]) -> Sequence[Array]:
        is_plain = not (primitive.multiple_results or primitive.size_variables)
        if is_plain and all(x.contents is not None for x in operands) and not primitive.has_effects:
            types = [x.type for x in operands]
            types = [primitive.result_type(*types), *([] if primitive.is_view else types)]
            if all(type.estimated_size <= _LARGEST_FOLDED for type in types):
                return EAGER.apply(primitive, operands)
        return self.record(primitive, operands)


_PLAIN_RECORDINGS = frozenset({Recording, FoldingRecording})


def with_traceable_arrays(arguments: Any) -> Any:
    """`arguments` with plait's arrays for NumPy's, which the counter of a loop cannot index."""

    def is_numpys(value: Any) -> bool:
        return isinstance(value, np.ndarray) and is_numeric(value.dtype)

    leaves, outline = pytrees.flatten(arguments)
    if not any(map(is_numpys, leaves)):
        return arguments
    return outline.unflatten(as_array(x) if is_numpys(x) else x for x in leaves)


def trace_circuit(function: Callable[[], Any]) -> Circuit:
    queues = _context.queues = _pennylane_queues()
    foreign = queues.ForeignGates() if queues else nullcontext()
    with using(FoldingRecording(state.trace)) as recording, _mode(_IN_CIRCUIT), foreign:
        leaves, outline = pytrees.flatten(function())
        program, captured = recording.finish([x for x in leaves if isinstance(x, Array)])
    if queues is None and _pennylane_queues():  # The function imported it, so gates were missed.
        return trace_circuit(function)
    return Circuit(
        program, captured, outline, [Array if isinstance(x, Array) else x for x in leaves]
    )


def applications(program: Program) -> Iterator[Equation]:
    """The equations that apply an operator. A run may have lost all of its own."""
    for equation in program.walk():
        operation = equation.operation
        if type(operation) is Apply or (type(operation) is ApplyRun and operation.run.operators):
            yield equation


def holds_gates(equation: Equation) -> bool:
    """Whether `equation` is control flow with an operator somewhere inside."""
    return any(next(applications(p), None) for p in equation.operation.subprograms)


def walk(
    program: Program, arguments: Sequence[Array], step: Callable[..., Sequence[Array]]
) -> list[Array]:
    """Run `program`, with `step(equation, primitive, operands)` in place of each operation."""
    environment = Environment(program.inputs, arguments)
    for equation in program.equations:
        operands = list(map(environment.read, equation.operands))
        with blaming(equation.source):
            results = step(equation, environment.primitive(equation), operands)
            environment.bind(equation.results, results)
    return list(map(environment.read, program.outputs))


def outline_of(equation: Equation) -> Any:
    """The operator of an `Apply`, with arrays that have types but no values."""
    return equation.operation.operator_on(Array(None, x.type) for x in equation.operands)


def outlines_of(equation: Equation) -> Iterable[Any]:
    """The operators of an application, but only one of those with the same class and wires."""
    if isinstance(equation.operation, Apply):
        return [outline_of(equation)]
    return {(type(x), x.wires): x for x in equation.operation.run.operators}.values()
