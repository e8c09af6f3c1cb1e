"""What to ask a PennyLane device, for the moments from which plait finishes each measurement.

The *subject* of a reading is its observables or wires. It may hold traced values, so it passes
through the callback, and a reading keeps nothing that is traced.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane

from plait import ShapeDtypeStruct, quantum
from plait.engine.base.errors import UnsupportedError
from plait.pennylane_plugin._translation import observable_of
from plait.quantum._circuits.measurements import DensityMatrixMP, ShadowMP
from plait.quantum._execution.statistics import Statistic, Terms


def _target(subject: Any) -> dict[str, Any]:
    is_wires = isinstance(subject, quantum.Wires)
    return {"wires": list(subject)} if is_wires else {"op": observable_of(subject)}


class Reading:
    """The moment `name` is the result of one of PennyLane's measurements."""

    def __init__(self, make: Any, name: str, shape: tuple[int, ...], dtype: type = float) -> None:
        self.make, self.types = make, {name: ShapeDtypeStruct(shape, dtype)}

    def measurements(self, subject: Any) -> list[Any]:
        return [self.make(**_target(subject))]

    def moments(self, results: list[np.ndarray], asked: list[Any]) -> dict[str, Any]:
        return dict.fromkeys(self.types, results[0])


class _Terms(Reading):
    """The expectation of each term. That of the identity takes no measurement."""

    def __init__(self, terms: list[Any]) -> None:
        super().__init__(pennylane.expval, "total", (len(terms),))
        self.is_asked = np.array([term is not None for term in terms], bool)

    def measurements(self, subject: Any) -> list[Any]:
        return [pennylane.expval(observable_of(term)) for term in subject if term is not None]

    def moments(self, results: list[np.ndarray], asked: list[Any]) -> dict[str, Any]:
        total = np.ones(len(self.is_asked))
        total[self.is_asked] = np.real(results)
        return {"total": total}


class _FirstTwoMoments(Reading):
    def measurements(self, subject: Any) -> list[Any]:
        return [pennylane.expval(**_target(subject)), pennylane.var(**_target(subject))]

    def moments(self, results: list[np.ndarray], asked: list[Any]) -> dict[str, Any]:
        mean, variance = np.real(results)
        return {"total": [mean, variance + mean**2]}


class _Tally(Reading):
    """Counts that list every outcome."""

    def __init__(self, size: int, shots: int, is_of_bits: bool) -> None:
        super().__init__(pennylane.probs, "tally", (size,), int)
        self.shots = shots
        if not is_of_bits:
            self.types["labels"] = ShapeDtypeStruct((size,), float)

    def moments(self, results: list[np.ndarray], asked: list[Any]) -> dict[str, Any]:
        return {"tally": np.rint(results[0] * self.shots), "labels": np.real(asked[0].eigvals())}


def _state(wires: list[Any]) -> Any:
    return pennylane.measurements.StateMP(pennylane.wires.Wires(wires))


def _word(masks: tuple[int, int], labels: Sequence[Any]) -> Any:
    """The Pauli word with these masks of X and Z, or `None` for the identity."""
    gates, (x, z) = (None, quantum.X, quantum.Z, quantum.Y), masks
    shifts = zip(reversed(range(len(labels))), labels, strict=True)
    factors = [
        gate([wire]) for k, wire in shifts if (gate := gates[(x >> k & 1) + 2 * (z >> k & 1)])
    ]
    return quantum.Prod(*factors) if len(factors) > 1 else factors[0] if factors else None


def reading_of(statistic: Statistic, shots: Any, device_name: str) -> tuple[Reading, Any]:
    """The reading, and its subject."""
    measurement, observable, size = statistic.measurement, statistic.observable, 2**statistic.width
    subject = statistic.wires if observable is None else observable
    if isinstance(measurement, ShadowMP):
        raise UnsupportedError(
            f"a PennyLane device behind a plait QNode has no {measurement.name}."
        )
    if measurement.name == "expval":
        terms = Terms(observable, statistic.register)
        subject = [_word(masks, statistic.register.wires) for masks in terms.words] + terms.others
        return _Terms(subject), subject
    if measurement.name == "var":
        reading: Reading = _FirstTwoMoments(None, "total", (2,))
    elif measurement.name == "probs":
        reading = Reading(pennylane.probs, "total", (size,))
    elif measurement.name == "state":
        reading = Reading(_state, "total", (size,) * (1 + ("mixed" in device_name)), complex)
    elif isinstance(measurement, DensityMatrixMP):
        reading = Reading(pennylane.density_matrix, "total", (size, size), complex)
    elif getattr(measurement, "all_outcomes", False):
        reading = _Tally(size, shots, statistic.is_of_bits)
    elif statistic.is_of_bits:
        reading = Reading(pennylane.sample, "values", (shots, statistic.width), int)
    else:
        reading = Reading(pennylane.sample, "values", (shots,))
    return reading, subject
