"""Gates of one library in a circuit of the other: PennyLane's are applied, and plait's refused."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import pennylane
from pennylane.queuing import AnnotatedQueue, QueuingManager

from plait.engine.base.errors import UnsupportedError
from plait.engine.base.state import blaming, current_source, is_library_file
from plait.engine.ir import Source
from plait.pennylane_plugin._borrowed import PlaitGate, counterpart, counterpart_while_made
from plait.quantum._operators.recording import is_recording, record, retract, stop_recording


def _line_outside_pennylane() -> Source | None:
    frame: Any = sys._getframe(2)
    while frame is not None:
        is_theirs = frame.f_globals.get("__name__", "").partition(".")[0] == "pennylane"
        if not (is_theirs or is_library_file(frame.f_code.co_filename)):
            return Source(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
        frame = frame.f_back
    return current_source()


class ForeignGates(AnnotatedQueue):
    """A context around a plait circuit. What PennyLane queues is applied, until it is removed."""

    def append(self, obj: Any, **kwargs: Any) -> None:
        if not (is_recording() and isinstance(obj, pennylane.operation.Operator)) or obj in self:
            return
        with blaming(_line_outside_pennylane()):
            if isinstance(obj, pennylane.ops.MidMeasure):
                raise UnsupportedError(
                    "PennyLane's measure was called in a plait circuit.",
                    "Take measure and cond from plait.quantum.",
                )
            with stop_recording():
                gate = counterpart_while_made(obj)
            record(gate)
        super().append(obj, gate=gate, **kwargs)

    def remove(self, obj: Any) -> None:
        if obj in self:
            retract([self.get_info(obj)["gate"]])
            super().remove(obj)


def adopted(value: Any) -> Any:
    """plait's counterpart of an operator or a measurement of PennyLane's, which is taken back."""
    QueuingManager.remove(value)
    with stop_recording():
        return counterpart(value)


def report_to_pennylane(operator: Any) -> Callable[[Any], None] | None:
    """Note a plait operator if PennyLane is recording it. The result takes the note back."""
    queue = QueuingManager.active_context()
    if queue is None or isinstance(queue, ForeignGates):
        return None
    queue.append(note := PlaitGate(operator))
    return lambda _: queue.remove(note)
