"""The usual circuit of a training loop, run and differentiated without tracing or compiling.

It has named gates, perhaps an initial state, and exact results: expectations of Pauli sums,
probabilities or the state. NumPy computes the gates' entries and their slopes, and the simulator's
routines do the rest.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, compress
from typing import Any

import numpy as np

from plait import quantum
from plait.engine import tuning
from plait.engine.core.array import as_array
from plait.engine.ir import INDEX
from plait.engine.ir.kinds import is_complex
from plait.pennylane_plugin._interfaces import Back, Flags
from plait.pennylane_plugin._recipes import GateRecipe, Plan, Recipe, Slot, pauli_sum, prepare
from plait.quantum._circuits.kinds import Kind, WordRotation, analyse_built_in, word_placement
from plait.quantum._circuits.tape import Tape
from plait.quantum._operators.gates import FixedGate
from plait.quantum._operators.recording import stop_recording
from plait.quantum._operators.rotations import OneAngle
from plait.quantum._simulator.evolve import Evolve, Sweep
from plait.quantum._simulator.pauli import ConjugateSum, Overlaps

# Gates of several angles, as rotations in order, each with the number of its angle.
_SPLIT = {
    quantum.Rot: [(quantum.RZ, 0), (quantum.RY, 1), (quantum.RZ, 2)],
    quantum.CRot: [(quantum.CRZ, 0), (quantum.CRY, 1), (quantum.CRZ, 2)],
    quantum.U3: [(quantum.PhaseShift, 2), (quantum.RY, 0), (quantum.PhaseShift, 1)],
}


class _Family:
    """Gates of one kind. Their entries are `waves @ table`, for the cosines and then the sines of
    their angle times each of the `speeds`. Without an angle, the table has the entries."""

    def __init__(self, operator: Any, values: tuple[bool, ...], inverted: bool) -> None:
        kind = Kind.of(operator, analyse_built_in)._replace(controls=values, inverted=inverted)
        self.kind = kind
        if not kind.types:
            self.table = kind.entries(())
            return
        waves = kind.analysis.waves
        self.speeds = np.array(waves.speeds)
        self.table = kind.oriented(np.array(waves.tables[::2] + waves.tables[1::2], complex))

    def waves(self, angles: np.ndarray) -> np.ndarray:
        phases = angles[..., None] * self.speeds
        return np.concatenate([np.cos(phases), np.sin(phases)], axis=-1)

    def angle_cotangents(self, waves: np.ndarray, cotangents: np.ndarray) -> np.ndarray:
        count = len(self.speeds)
        weights = (cotangents.reshape(*waves.shape[:2], -1) @ self.table.T).real
        turned = (
            weights[..., count:] * waves[..., :count] - weights[..., :count] * waves[..., count:]
        )
        return turned @ self.speeds


@lru_cache(maxsize=1024)
def _family(make: Any, wires: int, settings: Any, values: Any, inverted: bool) -> _Family:
    with stop_recording():
        if make is WordRotation:
            operator = make(*settings).replace(data=(as_array(0.0),))
        else:
            operator = make(*[0.0] * issubclass(make, OneAngle), *settings, range(wires))
    return _Family(operator, values, inverted)


@lru_cache(maxsize=256)
def _is_direct_gate(make: Any) -> bool:
    return isinstance(make, type) and issubclass(make, (FixedGate, OneAngle, *_SPLIT))


def _is_direct_measurement(recipe: Recipe) -> bool:
    if recipe.make is quantum.expval:
        return getattr(recipe.arguments[0], "make", None) is pauli_sum
    return recipe.make is quantum.state or recipe.make is quantum.probs


def is_direct(plan: Plan) -> bool:
    gates = plan.operations[bool(plan.operations) and plan.operations[0].make is prepare :]
    if plan.shots or plan.is_mixed or not (plan.wires and gates):
        return False
    are_gates_direct = all(_is_direct_gate(gate.make) for gate in gates)
    return are_gates_direct and all(map(_is_direct_measurement, plan.measurements))


class _Table:
    """The simulator's rows for some gates. The angles of each family are at its `columns`."""

    def __init__(self, gates: Sequence[GateRecipe], wires: Sequence[Any], starts: Any) -> None:
        self._places, self._starts = {wire: k for k, wire in enumerate(wires)}, starts
        self._codes: dict[_Family, int] = {}
        self._columns: list[list[int]] = []
        self._rows: list[tuple[int, list[int]]] = []
        for gate in gates:
            if (parts := _SPLIT.get(gate.make)) is None:
                self._add(gate, gate.make, gate.parameters)
                continue
            for make, number in parts[:: -1 if gate.inverted else 1]:
                self._add(gate, make, gate.parameters[number : number + 1])
        self.families = list(self._codes)
        self.columns = [np.array(own, INDEX) for own in self._columns]
        kinds = tuple(family.kind for family in self.families)
        pairs = zip(kinds, self.columns, strict=True)
        sizes = [kind.entry_count * max(len(own), 1) for kind, own in pairs]
        self.ends = list(accumulate(sizes))
        width = max(len(positions) for _, positions in self._rows)
        codes = np.array([code for code, _ in self._rows], INDEX)
        positions = np.array([own + [0] * (width - len(own)) for _, own in self._rows], INDEX)
        self.layout, self.rows = Tape(kinds, codes, positions, ()).rows(len(wires), False, sizes)

    def _add(self, gate: GateRecipe, make: Any, slots: Sequence[Slot]) -> None:
        places, settings = self._places, gate.settings
        positions = [places[wire] for wire in gate.wires]
        if make is quantum.GlobalPhase:
            positions = []
        elif len(positions) > 2 and issubclass(make, quantum.PauliRot):
            word = settings[0] if settings else "Z" * len(positions)
            prototype, positions = word_placement(word, positions, len(places))
            make, settings = WordRotation, (prototype.hyperparameters["turns"],)
        family = _family(make, len(positions), settings, gate.values, gate.inverted)
        if (code := self._codes.get(family)) is None:
            code = self._codes[family] = len(self._codes)
            self._columns.append([])
        for operand, entry in slots:
            self._columns[code].append(self._starts[operand] + entry)
        self._rows.append((code, [places[wire] for wire in gate.controls] + positions))


class _Mean:
    """An expectation value, whose coefficients are the operand with the number `operand`."""

    def __init__(self, recipe: Recipe, wires: Sequence[Any]) -> None:
        (self.operand, _), words = recipe.arguments[0].arguments
        bits = {wire: 1 << k for k, wire in enumerate(reversed(wires))}
        masks = tuple(
            (sum(bits[w] for w, p in word if p != "Z"), sum(bits[w] for w, p in word if p != "X"))
            for word in words
        )
        self.overlaps, self.sum = Overlaps(masks), ConjugateSum(masks)

    def value(self, states: np.ndarray, operands: Any) -> np.ndarray:
        return self.overlaps.evaluate(states) @ operands[self.operand].real.astype(float)

    def pulled_back(self, states: np.ndarray, operands: Any, cotangent: np.ndarray) -> np.ndarray:
        weights = 2 * cotangent.real[:, None] * operands[self.operand].real
        return self.sum.evaluate(weights.astype(states.real.dtype), states)


class _Probabilities:
    def __init__(self, recipe: Recipe, wires: Sequence[Any]) -> None:
        own = [1 + wires.index(wire) for wire in recipe.arguments[0]]
        self.order = [0, *own, *(axis for axis in range(1, len(wires) + 1) if axis not in own)]
        self.width, self.shape = len(own), (-1, *[2] * len(wires))

    def value(self, states: np.ndarray, operands: Any) -> np.ndarray:
        chances = (states.real**2 + states.imag**2).reshape(self.shape).transpose(self.order)
        return chances.reshape(len(states), 2**self.width, -1).sum(2, float)

    def pulled_back(self, states: np.ndarray, operands: Any, cotangent: np.ndarray) -> np.ndarray:
        idle = [1] * (len(self.shape) - 1 - self.width)
        weights = cotangent.real.reshape(-1, *[2] * self.width, *idle)
        weighed = 2 * weights.transpose(np.argsort(self.order)) * states.conj().reshape(self.shape)
        return weighed.reshape(states.shape)


class _Amplitudes:
    def __init__(self, recipe: Recipe, wires: Sequence[Any]) -> None:
        """The state has the order of the plan's wires already."""

    def value(self, states: np.ndarray, operands: Any) -> np.ndarray:
        return states.astype(complex)

    def pulled_back(self, states: np.ndarray, operands: Any, cotangent: np.ndarray) -> np.ndarray:
        return cotangent


_READERS: dict[Any, Any] = {
    quantum.expval: _Mean,
    quantum.probs: _Probabilities,
    quantum.state: _Amplitudes,
}


def _places_of(prepared: Sequence[Any], wires: Sequence[Any]) -> np.ndarray:
    """The index of each basis state of the wires `prepared`, where all other wires are 0."""
    places: Any = np.zeros(1, INDEX)
    for wire in prepared:
        places = (places[:, None] + [0, 1 << len(wires) - 1 - wires.index(wire)]).ravel()
    return places


class Direct:
    """A plan that `is_direct`. Inside, all arrays have a row for each example."""

    def __init__(self, plan: Plan) -> None:
        self.plan, gates, self.prepared = plan, plan.operations, None
        if gates[0].make is prepare:
            self.prepared = gates[0].parameters[0].operand
            self.places, gates = _places_of(gates[0].wires, plan.wires), gates[1:]
        self.sources = sorted({slot.operand for gate in gates for slot in gate.parameters})
        starts = accumulate((plan.sizes[k] for k in self.sources), initial=0)
        self.starts = dict(zip(self.sources, starts, strict=False))
        self.table = _Table(gates, plan.wires, self.starts)
        self.readers = [_READERS[m.make](m, plan.wires) for m in plan.measurements]

    def takes(self, operands: Sequence[np.ndarray]) -> bool:
        """Complex angles are left to the gates, which refuse them."""
        return not any(is_complex(operands[k].dtype) for k in self.sources)

    def _angles(self, operands: Sequence[np.ndarray], count: int) -> np.ndarray:
        sizes = self.plan.sizes
        angles = np.empty((count, sum(sizes[k] for k in self.sources)))
        for k, start in self.starts.items():
            angles[:, start : start + sizes[k]] = operands[k].reshape(-1, sizes[k])
        return angles

    def _initial(self, operands: Sequence[np.ndarray], count: int) -> np.ndarray:
        if self.prepared is None:
            return np.ones((count, 1), self.plan.c_dtype)
        initial = np.zeros((count, 2 ** len(self.plan.wires)), self.plan.c_dtype)
        initial[:, self.places] = operands[self.prepared]
        return initial

    def vjp(self, operands: Sequence[np.ndarray], trained: Flags) -> tuple[list[Any], Back]:
        """As `Function.vjp`."""
        table, batches = self.table, list(compress(operands, self.plan.batched))
        count = len(batches[0]) if batches else 1
        angles, entries = self._angles(operands, count), np.empty((count, table.ends[-1]), complex)
        waves, start = {}, 0
        for family, columns, end in zip(table.families, table.columns, table.ends, strict=True):
            if len(columns):
                waves[family] = family.waves(angles[:, columns])
                entries[:, start:end] = (waves[family] @ family.table).reshape(count, -1)
            else:
                entries[:, start:end] = family.table
            start = end
        entries = entries.astype(self.plan.c_dtype, copy=False)
        final = Evolve(table.layout).evaluate(table.rows, entries, self._initial(operands, count))
        results = [reader.value(final, operands) for reader in self.readers]
        kept = final if final.nbytes <= tuning.LARGEST_KEPT_FINAL_STATE else None

        def back(given: Sequence[np.ndarray]) -> list[np.ndarray]:
            cotangents = [x if batches else x[None] for x in given]
            found = self._pulled_back(operands, trained, entries, waves, kept, cotangents)
            return [
                self._summed(found[k], k, operands[k]) for k, flag in enumerate(trained) if flag
            ]

        return [x if batches else x[0, ...] for x in results], back

    def _pulled_back(
        self, operands: Any, trained: Flags, entries: Any, waves: Any, final: Any, cotangents: Any
    ) -> dict[int, np.ndarray]:
        """By the number of an operand, its cotangent for each example."""
        table, count, found = self.table, len(entries), {}
        arguments = table.rows, entries, self._initial(operands, count)
        final = Evolve(table.layout).evaluate(*arguments) if final is None else final
        weights: Any = 0
        for reader, cotangent in zip(self.readers, cotangents, strict=True):
            weights = weights + reader.pulled_back(final, operands, cotangent)
            if isinstance(reader, _Mean) and trained[reader.operand]:
                found[reader.operand] = cotangent.real[:, None] * reader.overlaps.evaluate(final)
        weights = weights.astype(final.dtype, copy=False)
        by_entry, by_amplitude = Sweep(table.layout).evaluate(*arguments, final, weights)
        by_angle, start = np.zeros((sum(self.plan.sizes[k] for k in self.sources), count)), 0
        for family, columns, end in zip(table.families, table.columns, table.ends, strict=True):
            if len(columns):
                own = family.angle_cotangents(waves[family], by_entry[:, start:end])
                np.add.at(by_angle, columns, own.T)
            start = end
        for k, start in self.starts.items():
            found[k] = by_angle[start : start + self.plan.sizes[k]].T
        if self.prepared is not None:
            found[self.prepared] = by_amplitude[:, self.places]
        return {k: found.get(k, np.zeros((count, size))) for k, size in enumerate(self.plan.sizes)}

    def _summed(self, rows: np.ndarray, number: int, operand: np.ndarray) -> np.ndarray:
        total = (rows if self.plan.batched[number] else rows.sum(0)).reshape(operand.shape)
        return total.astype(complex) if is_complex(operand.dtype) else total.real
