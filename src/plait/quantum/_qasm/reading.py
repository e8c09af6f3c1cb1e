"""OpenQASM programs as quantum functions."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from plait.engine.base.collector import collector_paused
from plait.engine.base.errors import ArgumentError
from plait.engine.base.extras import require_extra
from plait.engine.base.state import blaming, current_source
from plait.quantum._operators.recording import is_recording
from plait.quantum._operators.wires import WireError, Wires
from plait.quantum._qasm.errors import QasmError
from plait.quantum._qasm.plain import Labeller, PlainProgram


def _text_of(source: Any) -> str:
    if isinstance(source, os.PathLike):
        source = Path(source).read_bytes()
    if isinstance(source, bytes):
        try:
            source = source.decode()
        except UnicodeDecodeError as error:
            raise QasmError(f"the program is not UTF-8: {error}.", "Save it as UTF-8.") from None
    if not isinstance(source, str) or (source.endswith(".qasm") and "\n" not in source):
        raise ArgumentError(
            f"expected the text of an OpenQASM program, not {source!r}.",
            "Pass a file as a pathlib.Path.",
        )
    text = source.removeprefix("\N{BYTE ORDER MARK}").replace("\N{NO-BREAK SPACE}", " ")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _program(source: Any, label: Labeller) -> Any:
    text = _text_of(source)
    if (plain := PlainProgram.read(text, label)) is not None:
        return plain
    for package in ("openqasm3", "antlr4"):
        require_extra(package, "qasm", "Reading OpenQASM")
    from plait.quantum._qasm.program import Program

    return Program(text, label)


def _run(program: Any, inputs: Mapping[str, Any], keeps_terminal: bool, wires: Any = None) -> Any:
    if not is_recording():
        raise ArgumentError(
            "an OpenQASM program was called outside a circuit.", "Call it inside a QNode."
        )
    if inputs.keys() != set(program.inputs):
        raise ArgumentError(
            f"the OpenQASM program has the inputs {list(program.inputs)}, but got {list(inputs)}.",
            "Pass each by keyword.",
        )
    if wires is not None and len(wires) != (count := program.qubit_count(inputs)):
        raise ArgumentError(f"the OpenQASM program has {count} qubits, but got {list(wires)}.")
    with blaming(current_source()):  # All gates have this line, so it is looked up once.
        return program.run(inputs, keeps_terminal, wires)


def _returned(measurements: Any) -> Any:
    if not isinstance(measurements, list | tuple):
        return measurements
    return measurements[0] if len(measurements) == 1 else tuple(measurements)


def from_qasm(quantum_circuit: Any, measurements: Any = None) -> Callable[..., Any]:
    """The quantum function of an OpenQASM 2 or 3 program, given as text or as a `Path`.

    Its qubits are the wires 0, 1, ... in the order of their declaration, or the function's
    argument `wires`. The function returns the outcomes of the program's measurements. Given
    `measurements`, even `[]`, it returns those instead and leaves out the program's final ones.

    Raises:
        QasmError: With the line of a statement that is malformed or not supported.

    Example:
        >>> import plait.quantum as qml
        >>> text = "OPENQASM 2.0; qreg q[2]; h q[0]; cx q[0], q[1];"
        >>> bell = qml.QNode(qml.from_qasm(text, qml.probs()), qml.device("default.qubit"))
        >>> bell().round(6).tolist()
        [0.5, 0.0, 0.0, 0.5]
    """
    with collector_paused():
        program = _program(quantum_circuit, lambda _, place: place)

    def circuit(wires: Any = None, **inputs: Any) -> Any:
        run = _run(program, inputs, measurements is None, None if wires is None else Wires(wires))
        return tuple(run.outcomes) if measurements is None else _returned(measurements)

    return circuit


def from_qasm3(
    quantum_circuit: Any, wire_map: Mapping[str, Any] | None = None, *, measurements: Any = None
) -> Callable[..., Any]:
    """Like `from_qasm`, with wires that are named as in the program: `"a"` or `"q[0]"`.

    `wire_map` maps all of those names to other wires. The function takes the program's `input`
    variables by keyword, which may be traced, and returns a dictionary of its `output` variables.
    """
    if wire_map is not None:
        Wires(list(wire_map.values()))  # They must be distinct.

    def label(name: str, _: int) -> Any:
        if wire_map is not None and name not in wire_map:
            raise WireError(f"wire_map lacks the qubit {name!r}.", "Give each qubit a wire.")
        return name if wire_map is None else wire_map[name]

    with collector_paused():
        program = _program(quantum_circuit, label)

    def circuit(**inputs: Any) -> Any:
        run = _run(program, inputs, measurements is None)
        return run.variables if measurements is None else _returned(measurements)

    return circuit
