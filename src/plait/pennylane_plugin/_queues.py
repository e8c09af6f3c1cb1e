"""Gates of one library in a circuit of the other. They would vanish, so they are refused."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from pennylane.queuing import AnnotatedQueue, QueuingManager

from plait.engine.base.errors import PlaitError, UnsupportedError
from plait.engine.base.state import blaming, current_source
from plait.engine.ir import Source
from plait.quantum._operators.recording import is_recording


def _line_outside_pennylane() -> Source | None:
    frame: Any = sys._getframe(2)
    while frame is not None:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("pennylane", "plait"):
            return Source(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
        frame = frame.f_back
    return None


class ForeignGates(AnnotatedQueue):
    """A context around a plait circuit, which collects what PennyLane would apply there."""

    def append(self, obj: Any, **kwargs: Any) -> None:
        if is_recording():
            super().append(obj, source=_line_outside_pennylane(), **kwargs)

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        super().__exit__(kind, error, traceback)
        if len(self) and (error is None or isinstance(error, PlaitError)):
            operator, notes = self.items()[0]
            with blaming(notes["source"]):
                raise UnsupportedError(
                    f"PennyLane's {type(operator).__name__} was made in a plait circuit, "
                    "which cannot apply it.",
                    'Take it from plait.quantum, or run a PennyLane QNode on "plait.qubit". '
                    "If it is not meant as a gate, make it outside the circuit.",
                )


class _PlaitGate:
    """Stands for a plait operator in PennyLane's queue, and objects to becoming part of a tape."""

    def __init__(self, name: str) -> None:
        self.name, self.source = name, current_source()

    @property
    def _queue_category(self) -> str:
        with blaming(self.source):
            raise UnsupportedError(
                f"plait's {self.name} was made in a PennyLane circuit, which cannot apply it.",
                "Take it from pennylane, or use plait's QNode. "
                "If it is not meant as a gate, make it outside the circuit.",
            )


def report_to_pennylane(name: str) -> Callable[[Any], None] | None:
    """Note a plait operator in the PennyLane circuit, if any. The result takes the note back."""
    queue = QueuingManager.active_context()
    if queue is None or isinstance(queue, ForeignGates):
        return None
    queue.append(note := _PlaitGate(name))
    return lambda _: queue.remove(note)
