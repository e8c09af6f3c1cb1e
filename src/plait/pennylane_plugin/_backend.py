"""A PennyLane device behind a plait QNode."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane

import plait
from plait import random
from plait.engine.base.errors import UnsupportedError
from plait.engine.core import pytrees
from plait.engine.core.array import Array, as_array
from plait.pennylane_plugin._readings import Reading, reading_of
from plait.pennylane_plugin._translation import gates_of
from plait.quantum._execution.devices import Device, Experiment
from plait.quantum._execution.statistics import Moments, statistics_of


def _no_mid_circuit_measurements() -> UnsupportedError:
    return UnsupportedError(
        "a PennyLane device behind a plait QNode cannot run mid-circuit measurements.",
        "Use one of plait's devices, or control gates by the wire and measure it at the end.",
    )


class _Submission:
    """The callback: it sends a circuit for each example of its arrays, all in one batch."""

    __name__ = "pennylane.execute"

    def __init__(
        self, backend: Any, experiment: Experiment, shots: int | None, readings: Sequence[Reading]
    ) -> None:
        self.backend, self.shots, self.readings = backend, shots, readings
        self.labels = experiment.register.wires.labels
        self.prepared = [[self.labels[p] for p in x.positions] for x in experiment.preparations]
        self.tape = experiment.tape._replace(codes=None, positions=None, parameters=())
        self.subjects: Any = None

    def _script(self, tape: Any, amplitudes: Any, leaves: Any) -> tuple[Any, list[list[Any]]]:
        """One circuit, and the measurements that each reading asks for."""
        pairs = zip(amplitudes, self.prepared, strict=True)
        gates = [pennylane.StatePrep(values, wires) for values, wires in pairs]
        gates += gates_of(self.tape.with_arrays(tape), self.labels)
        subjects = self.subjects.unflatten(as_array(np.asarray(x)) for x in leaves)
        asked = [r.measurements(s) for r, s in zip(self.readings, subjects, strict=True)]
        measurements = [measurement for own in asked for measurement in own]
        return pennylane.tape.QuantumScript(gates, measurements, shots=self.shots), asked

    def _moments(self, results: Any, asked: list[list[Any]]) -> list[Any]:
        found = iter([results] if sum(map(len, asked)) == 1 else results)
        return [
            reading.moments([np.asarray(next(found)) for _ in own], own)
            for reading, own in zip(self.readings, asked, strict=True)
        ]

    def __call__(self, key: np.ndarray, *arrays: Any) -> Any:
        examples = list(np.ndindex(key.shape))
        with pennylane.QueuingManager.stop_recording():
            jobs = [
                self._script(*([x[example] for x in own] for own in arrays)) for example in examples
            ]
            results = pennylane.execute([job[0] for job in jobs], self.backend, cache=False)
        moments = [self._moments(own, job[1]) for own, job in zip(results, jobs, strict=True)]
        return [
            {
                name: np.array([own[k][name] for own in moments], like.dtype).reshape(
                    key.shape + like.shape
                )
                for name, like in reading.types.items()
            }
            for k, reading in enumerate(self.readings)
        ]


class PennyLaneDevice(Device):
    """Runs a plait QNode's circuits on `backend`, which may be a simulator or remote hardware.

    Derivatives come from shifted circuits. All of those, for all examples of `vmap`, are one call
    of the back end, and whatever it raises reaches the caller unchanged.
    """

    __module__ = "plait.pennylane_plugin"
    is_mixed = True  # The back end decides whether it takes channels.
    is_differentiable = False

    def __init__(self, backend: Any) -> None:
        shots = pennylane.measurements.Shots(backend.shots)
        wires = None if backend.wires is None else list(backend.wires)
        super().__init__(backend.name, wires, list(shots) or None, seed=None)
        self.backend = backend

    def require_room(self, wires: int) -> None:
        """Its states are not kept here."""

    def initial_state(self, wires: int, preparations: Any) -> Any:
        raise _no_mid_circuit_measurements()

    def run(self, experiment: Experiment, shots: int | None, key: Array | None) -> list[Moments]:
        if experiment.is_lossy:
            raise _no_mid_circuit_measurements()
        statistics = statistics_of(experiment.measurements, experiment.register, self.real_dtype)
        readings, subjects = zip(
            *(reading_of(s, shots, self.name) for s in statistics), strict=True
        )
        submission = _Submission(self.backend, experiment, shots, readings)
        leaves, submission.subjects = pytrees.flatten(subjects)
        # The key tells sampled runs apart, so that none is merged with another.
        return plait.pure_callback(
            submission,
            [reading.types for reading in readings],
            random.bits(random.key(0) if key is None else key),
            experiment.tape.arrays,
            [part.amplitudes for part in experiment.preparations],
            leaves,
            vmap_method="broadcast_all",
        )
