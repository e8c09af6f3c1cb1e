"""A circuit as columns of labelled marks, on a row for each wire."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.quantum._circuits.dynamic import MidMeasure
from plait.quantum._operators.arithmetic import Hamiltonian
from plait.quantum._operators.base import Operator
from plait.quantum._operators.matrix_gates import BasisState, StatePrep
from plait.quantum._operators.wires import Wires
from plait.quantum._tools.inspection import (
    device_of,
    in_natural_order,
    peeled,
    script_of,
    sources_of,
)

_MEASUREMENTS = {
    "expval": "<{}>",
    "var": "Var[{}]",
    "density_matrix": "DensityMatrix",
    "vn_entropy": "vnentropy",
    "mutual_info": "MutualInfo",
}


class Mark(NamedTuple):
    """`label` on the rows `targets`, and a dot on each row of `controls`.

    It `reads` or `writes` the outcomes of the mid-circuit measurements with these numbers.
    """

    label: str
    targets: list[int]
    controls: dict[int, bool]
    reads: list[int]
    writes: list[int]
    item: Any

    @property
    def span(self) -> range:
        rows = [*self.targets, *self.controls]
        return range(min(rows, default=0), max(rows, default=-1) + 1)


class Line(NamedTuple):
    """An outcome, from the column `first` to `last`, on a `row` below the wires."""

    row: int
    first: int
    last: int


class Diagram:
    """`columns` holds the gates and, from `gate_columns` on, the measurements."""

    def __init__(
        self, wires: Wires, script: Any, decimals: int | None, names_arrays: bool = False
    ) -> None:
        self.wires, self.decimals, self.names_arrays = wires, decimals, names_arrays
        self._rows = {wire: row for row, wire in enumerate(wires)}
        self.arrays: list[np.ndarray] = []
        self._measured = 0
        gates = list(map(self._gate, script.operations))
        results = list(map(self._measurement, script.measurements))
        read = {k for mark in gates + results for k in mark.reads}
        gates = [mark if set(mark.writes) <= read else mark._replace(writes=[]) for mark in gates]
        self.columns = self._packed(gates)
        self.gate_columns = len(self.columns)
        self.columns += self._packed(results)
        self.lines = self._lines()
        self.height = max([len(wires), *(line.row + 1 for line in self.lines.values())])

    def _array_name(self, values: np.ndarray) -> str:
        same = (k for k, known in enumerate(self.arrays) if np.array_equal(known, values))
        if (number := next(same, len(self.arrays))) == len(self.arrays):
            self.arrays.append(values)
        return f"M{number}"

    def _label(self, operator: Operator) -> str:
        if isinstance(operator, MidMeasure):
            kept = {None: "", 0: "₀", 1: "₁"}[operator.postselect]
            return f"┤↗{kept}│  │0⟩" if operator.reset else f"┤↗{kept}├"
        if not all(x.is_known() for x in operator.parameters):
            return operator.symbol or operator.name
        label, arrays = operator.label(self.decimals), operator.data
        is_bare = isinstance(operator, BasisState | StatePrep | Hamiltonian)
        if not self.names_arrays or is_bare or not any(x.ndim for x in arrays):
            return label
        return f"{label}({','.join(self._array_name(np.asarray(x)) for x in arrays)})"

    def _targets(self, wires: Wires) -> list[int]:
        return [self._rows[wire] for wire in wires]

    def _gate(self, operator: Operator) -> Mark:
        core, controls, _, inverted = peeled(operator)
        rows = {self._rows[wire]: value for wire, value in controls.items()}
        targets = self._targets(core.wires) or [r for r in self._rows.values() if r not in rows]
        writes = [self._measured] * isinstance(core, MidMeasure)
        self._measured += len(writes)
        label = self._label(core) + "†" * inverted
        return Mark(label, targets, rows, sources_of(operator), writes, core)

    def _measurement(self, measurement: Any) -> Mark:
        name, reads = measurement.name, sources_of(measurement)
        if measurement.obs is not None:
            subject = self._label(measurement.obs)
        else:
            subject = "" if measurement.mv is None else "MCM"
        pattern = _MEASUREMENTS.get(name, name.capitalize() + "[{}]" * bool(subject))
        targets = [] if reads else self._targets(measurement.wires or self.wires)
        return Mark(pattern.format(subject), targets, {}, reads, [], measurement)

    def _packed(self, marks: Sequence[Mark]) -> list[list[Mark]]:
        """Each mark goes as far left as it can. One with outcomes reaches down to their rows."""
        columns: list[list[Mark]] = []
        free = [0] * (len(self.wires) + 1)
        for mark in marks:
            rows = mark.span
            if mark.reads or mark.writes:
                rows = range(rows.start if rows else len(self.wires), len(free))
            column = max((free[row] for row in rows), default=0)
            for row in rows:
                free[row] = column + 1
            if column == len(columns):
                columns.append([])
            columns[column].append(mark)
        return columns

    def _lines(self) -> dict[int, Line]:
        uses: dict[int, list[int]] = {}
        for column, marks in enumerate(self.columns):
            for number in (k for mark in marks for k in mark.writes + mark.reads):
                uses.setdefault(number, []).append(column)
        lines, ends = {}, []  # type: ignore[var-annotated]
        for number, (first, *_, last) in uses.items():
            row = next((row for row, end in enumerate(ends) if end < first), len(ends))
            ends[row : row + 1] = [last]
            lines[number] = Line(len(self.wires) + row, first, last)
        return lines


def wires_and_script(
    function: Any, args: Any, kwargs: Any, level: Any, wire_order: Any, show_all_wires: bool
) -> tuple[Wires, Any]:
    script, device = script_of(function, args, kwargs, level), device_of(function)
    if wire_order is None:
        wire_order = (device and device.wires) or ()
    used = script.wires
    listed = [wire for wire in Wires(wire_order) if show_all_wires or wire in used]
    return Wires(listed) + in_natural_order(used) or Wires(wire_order), script
