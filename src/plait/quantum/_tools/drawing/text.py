"""Circuit diagrams as text."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait.quantum._circuits.measurements import MeasurementProcess
from plait.quantum._tools.drawing.layout import Diagram, Mark, wires_and_script

_ELLIPSIS = "···"


def _bracket(row: int, mark: Mark, plain: str) -> str:
    span = mark.span
    is_of_all_wires = isinstance(mark.item, MeasurementProcess) and not mark.item.wires
    if len(span) == 1 or (is_of_all_wires and not mark.reads):
        return plain
    if row not in mark.targets and row not in mark.controls:
        return "│"
    return "╭" if row == span[0] else "╰" if row == span[-1] else "├"


def _fills(diagram: Diagram, column: int) -> list[str]:
    """What each row shows to the right of the marks of `column`."""
    fills = [" "] * diagram.height
    if column < diagram.gate_columns:
        fills[: len(diagram.wires)] = "─" * len(diagram.wires)
        for line in diagram.lines.values():
            if line.first <= column < line.last:
                fills[line.row] = "═"
    return fills


def _link(diagram: Diagram, column: int, mark: Mark, cells: list[str], before: list[str]) -> None:
    """Connect a gate to the rows of its outcomes."""
    lines = {diagram.lines[k].row: diagram.lines[k] for k in mark.reads + mark.writes}
    lowest = max(lines)
    for row in range(mark.span.stop, lowest + 1):
        if (line := lines.get(row)) is None:
            joint = "║"
        else:
            joints = "╚╠" if line.first == column else "╝╣" if line.last == column else "╩╬"
            joint = joints[row != lowest]
        cells[row] = before[row] + joint


def _column(diagram: Diagram, column: int) -> list[str]:
    is_gate, after = column < diagram.gate_columns, _fills(diagram, column)
    before = _fills(diagram, column - 1) if is_gate else after
    cells = [""] * diagram.height
    for mark in diagram.columns[column]:
        if not mark.span and mark.reads:
            mark = mark._replace(targets=[diagram.lines[k].row for k in mark.reads])
        for row in mark.span:
            dot = {True: "●", False: "○", None: ""}[mark.controls.get(row)]
            text = mark.label if row in mark.targets else dot
            cells[row] = _bracket(row, mark, before[row]) + text
        if is_gate and (mark.reads or mark.writes):
            _link(diagram, column, mark, cells, before)
    width = max(map(len, cells), default=0)
    return [a + cell.ljust(width, b) for a, cell, b in zip(before, cells, after, strict=True)]


def _blocks(diagram: Diagram) -> list[list[str]]:
    """The pieces between which a long diagram may be cut. The measurements stay together."""
    columns = [_column(diagram, k) for k in range(len(diagram.columns))]
    ends = {"─": "─┤", "═": "═╡", " ": "  "}
    end = [ends[fill] for fill in _fills(diagram, diagram.gate_columns - 1)]
    results = map("".join, zip(end, *columns[diagram.gate_columns :], strict=True))
    return [*columns[: diagram.gate_columns], list(results)]


def _text(diagram: Diagram, max_length: int, show_wire_labels: bool) -> str:
    if not diagram.wires:
        return ""
    names = [f"{wire}: " * show_wire_labels for wire in diagram.wires]
    names += [""] * (diagram.height - len(names))
    margin = [name.rjust(max(map(len, names))) for name in names]
    is_wire = [row < len(diagram.wires) for row in range(diagram.height)]
    dots = [_ELLIPSIS if flag else " " * len(_ELLIPSIS) for flag in is_wire]
    pages, rows, blocks = [], margin, _blocks(diagram)
    for block in blocks:
        reserve = 0 if block is blocks[-1] else len(_ELLIPSIS) + 1
        if rows is not margin and len(rows[0]) + len(block[0]) + reserve > max_length:
            pages.append([f"{row} {dot}" for row, dot in zip(rows, dots, strict=True)])
            rows = [f"{name}{dot} " for name, dot in zip(margin, dots, strict=True)]
        rows = [row + cell for row, cell in zip(rows, block, strict=True)]
    return "\n\n".join("\n".join(page) for page in [*pages, rows])


def draw(
    qnode: Any,
    wire_order: Any = None,
    show_all_wires: bool = False,
    decimals: int | None = 2,
    *,
    max_length: int = 100,
    show_matrices: bool = True,
    show_wire_labels: bool = True,
    level: Any = "gradient",
) -> Callable[..., str]:
    """A function with the arguments of a QNode or quantum function that draws it as text.

    Args:
        qnode: What to draw. It is not run.
        wire_order: The wires from top to bottom; by default, those of the device.
        show_all_wires: Whether idle wires are drawn too.
        decimals: The precision of angles, or `None` to leave them out.
        max_length: Longer diagrams continue below.
        show_matrices: Whether the array parameters `M0`, `M1`... are listed.
        show_wire_labels: Whether each row starts with its wire.
        level: With `"device"`, templates are drawn as their gates.

    Example:
        >>> import plait.quantum as qml
        >>> def bell(angle):
        ...     qml.RY(angle, 0), qml.CNOT([0, 1])
        ...     return qml.expval(qml.Z(0) @ qml.Z(1))
        >>> print(qml.draw(bell)(0.5))
        0: ──RY(0.50)─╭●─┤ ╭<Z@Z>
        1: ───────────╰X─┤ ╰<Z@Z>
    """

    def drawing(*args: Any, **kwargs: Any) -> str:
        parts = wires_and_script(qnode, args, kwargs, level, wire_order, show_all_wires)
        diagram = Diagram(*parts, decimals, names_arrays=True)
        listed = "".join(f"\nM{k} = \n{values}" for k, values in enumerate(diagram.arrays))
        text = _text(diagram, max_length, show_wire_labels)
        return f"{text}\n{listed}" if listed and show_matrices else text

    return drawing
